"""What changes without a step: the memory in use, and the model's structure. It is looked at in a
viewer's own thread, so a process that nobody watches pays nothing."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Callable

from .frames import Json
from .target import Target

SHARE_OF_TIME = 0.005
LEAST_SECONDS = 0.9  # between two surveys: just under a heartbeat


class Revisions:
    """Numbers the structures that each of the process's models has been seen to have."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest: dict[int, tuple[int, int]] = {}  # the hash of a layout, and its number

    def of(self, choice: int, target: Target) -> int:
        with self._lock:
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
    def __init__(self, target: Callable[[], Target], revision: Callable[[Target], int]) -> None:
        self._target = target
        self._revision = revision
        self._next = 0.0

    def is_due(self) -> bool:
        return time.monotonic() >= self._next

    def take(self) -> Json:
        """What cannot be had is left out. A request for the structure says why."""
        start = time.thread_time()
        event: Json = {"event": "survey", "memory": {}}
        with contextlib.suppress(OSError):
            event["memory"]["cpu"] = _resident_bytes()
        with contextlib.suppress(Exception):
            target = self._target()
            counted = (one for one in target.devices() if "used" in one)
            event["memory"].update({one["name"]: one["used"] for one in counted})
            event["revision"] = self._revision(target)
        spent = time.thread_time() - start
        self._next = time.monotonic() + max(spent / SHARE_OF_TIME, LEAST_SECONDS)
        return event
