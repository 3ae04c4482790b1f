"""What changes without a step: the memory in use, and the model's structure. It is looked at only
for a viewer that asks, so a process that nobody watches pays nothing."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable

from .frames import Json
from .framework import framework
from .handover import Handover
from .target import Target
from .turns import Errand

SHARE_OF_TIME = 0.005
LEAST_SECONDS = 0.9  # between two surveys: just under a heartbeat


class Revisions:
    """Numbers the structures that each of the process's models has been seen to have."""

    def __init__(self) -> None:
        self._latest: dict[int, tuple[int, int]] = {}  # the hash of a layout, and its number

    def of(self, choice: int, target: Target) -> int:
        """It needs a turn."""
        layout = hash(target.layout())
        known, number = self._latest.get(choice, (None, 0))
        if layout != known:
            number += 1
        self._latest[choice] = layout, number
        return number


def _resident_bytes() -> int:
    with open("/proc/self/statm", "rb") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGESIZE")


class Survey:
    """For the thread that sends a viewer's events, which must never wait for the program."""

    def __init__(self, handover: Handover, ask_revision: Callable[[], Errand]) -> None:
        self._handover = handover
        self._ask_revision = ask_revision
        self._errand: Errand | None = None
        self._revision: int | None = None
        self._next_errand = 0.0
        self._next_event = 0.0
        self._is_closed = False

    def close(self) -> None:
        self._is_closed = True
        if errand := self._errand:
            self._handover.withdraw(errand)

    def _has_looked(self) -> bool:
        """False for a moment, while the first look at the structure is awaited."""
        if not self._errand and time.monotonic() >= self._next_errand:
            self._errand = self._ask_revision()
            self._handover.post(self._errand)
        errand = self._errand
        if errand and (self._handover.advance(errand) or self._is_closed):
            self._handover.withdraw(errand)
            self._errand = None
            self._revision = None if errand.error else errand.result
            self._next_errand = time.monotonic() + max(errand.spent / SHARE_OF_TIME, LEAST_SECONDS)
        return not self._errand or bool(self._next_event) or self._errand.waited() > LEAST_SECONDS

    def take(self) -> Json | None:
        """None if none is due. What cannot be had is left out: a request for it says why."""
        if not self._has_looked() or time.monotonic() < self._next_event:
            return None
        self._next_event = time.monotonic() + LEAST_SECONDS
        event: Json = {"event": "survey", "memory": {}}
        with contextlib.suppress(OSError):
            event["memory"]["cpu"] = _resident_bytes()
        with contextlib.suppress(Exception):
            counted = (one for one in framework().devices() if "used" in one)
            event["memory"].update({one["name"]: one["used"] for one in counted})
        if self._revision is not None:
            event["revision"] = self._revision
        return event
