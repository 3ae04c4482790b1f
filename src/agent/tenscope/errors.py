"""The agent's own errors never reach the program that it watches."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from traceback import walk_tb
from types import FrameType, TracebackType

HERE = os.path.dirname(__file__) + os.sep


class Refusal(Exception):
    """Why a request cannot be met, worded for the viewer's user."""


def say(text: str) -> None:
    with contextlib.suppress(OSError, ValueError, AttributeError):
        sys.stderr.write(f"tenscope: {text}\n")
        sys.stderr.flush()


@functools.cache
def say_once(text: str) -> None:
    say(text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def describe(error: BaseException) -> str:
    if isinstance(error, Refusal):
        return str(error)
    return f"{type(error).__name__}: {error}".partition("\n")[0]


def _has_interrupted(frame: FrameType, caller: FrameType) -> bool:
    """Python gives a signal's handler, and a debugger, the frame that they interrupt."""
    if frame.f_code.co_filename.startswith(HERE):
        return False
    given = (one if type(one) is tuple else (one,) for one in frame.f_locals.values())
    return any(one is caller for group in given for one in group)


def is_for_the_program(error: BaseException) -> bool:
    """Whether it only passes through the agent, as when a handler of SIGTERM raises it."""
    frames = [frame for frame, _ in walk_tb(error.__traceback__)]
    return not isinstance(error, Exception) or any(map(_has_interrupted, frames[1:], frames))


_reported: set[tuple[str, type]] = set()


class Contained:
    """Swallows an error of the agent's, and logs the first of each type in a named activity."""

    def __init__(self, activity: str | None) -> None:
        self.activity = activity

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        if error is None or is_for_the_program(error):
            return False
        if self.activity and (self.activity, type(error)) not in _reported:
            _reported.add((self.activity, type(error)))
            say(f"{self.activity} failed, and the run goes on: {describe(error)}")
        return True
