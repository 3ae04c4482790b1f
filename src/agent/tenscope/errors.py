"""The agent's own errors never reach the program that it watches."""

from __future__ import annotations

import contextlib
import sys
from types import TracebackType


class Refusal(Exception):
    """Why a request cannot be met, worded for the viewer's user."""


def say(text: str) -> None:
    with contextlib.suppress(OSError, ValueError, AttributeError):
        sys.stderr.write(f"tenscope: {text}\n")
        sys.stderr.flush()


def describe(error: BaseException) -> str:
    if isinstance(error, Refusal):
        return str(error)
    return f"{type(error).__name__}: {error}".partition("\n")[0]


_reported: set[str] = set()


class Contained:
    """Swallows an error, and logs the first one of each activity."""

    def __init__(self, activity: str) -> None:
        self.activity = activity

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        if not isinstance(error, Exception):
            return False
        if self.activity not in _reported:
            _reported.add(self.activity)
            say(f"{self.activity} failed, and the run goes on: {describe(error)}")
        return True
