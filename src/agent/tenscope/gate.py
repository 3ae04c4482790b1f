"""Where the program's thread meets the viewers': between two steps, when nothing is changing."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

LINGER_SECONDS = 0.01  # for a reader's next request, so that its reads come from one step
MOST_HOLD_SECONDS = 0.5  # after which no new read starts; the program then runs for as long


class Gate:
    """Readers wait here for the end of a step. A pause is the gate held open."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._open = False
        self._waiting = 0
        self._reading = 0
        self._shut_until = 0.0
        self._holders: set[object] = set()  # the viewers on whom a pause depends
        self.stop_at: int | None = None
        self.held_at: int | None = None

    @contextlib.contextmanager
    def reading(self, expected: Callable[[], bool], tick: Callable[[], object]) -> Iterator[bool]:
        """Yields True between two steps, or False once no end of a step is `expected`."""
        with self._changed:
            self._waiting += 1
        settled = False
        try:
            while True:
                with self._changed:
                    if not self._open and expected():
                        self._changed.wait_for(self._is_open, 0.1)
                    if self._open:
                        settled = True
                        self._reading += 1
                        break
                    if not expected():
                        break
                tick()
        finally:
            with self._changed:
                self._waiting -= 1
        try:
            yield settled
        finally:
            with self._changed:
                if settled:
                    self._reading -= 1
                self._changed.notify_all()

    def _is_open(self) -> bool:
        return self._open

    def has_readers(self) -> bool:
        return self._waiting > 0 and time.monotonic() >= self._shut_until

    def let_readers_in(self) -> None:
        with self._opened():
            start = time.monotonic()
            while time.monotonic() < start + MOST_HOLD_SECONDS:
                woken = self._changed.wait(LINGER_SECONDS)
                if not woken and not self._waiting and not self._reading:
                    break
        now = time.monotonic()
        held_seconds = now - start
        self._shut_until = now + held_seconds

    @contextlib.contextmanager
    def _opened(self) -> Iterator[None]:
        with self._changed:
            self._open = True
            self._changed.notify_all()
            try:
                yield
            finally:
                self._open = False
                self.held_at = None
            self._changed.wait_for(lambda: not self._reading)

    def is_due(self, step: int) -> bool:
        stop_at = self.stop_at
        return stop_at is not None and step >= stop_at

    def hold(self, step: int, announce: Callable[[], None]) -> None:
        """Keeps the program here for as long as the pause lasts."""
        with self._opened():
            self.held_at = step
            if self.is_due(step):
                self.stop_at = step
            announce()
            self._changed.wait_for(lambda: not self.is_due(step))

    def pause(self, holders: set[object], at: int) -> None:
        with self._changed:
            self._holders |= holders
            self.stop_at = at if self._holders else None
            self._changed.notify_all()

    def resume(self) -> None:
        with self._changed:
            self._holders.clear()
            self.pause(set(), 0)

    def leave(self, viewer: object) -> None:
        with self._changed:
            self._holders.discard(viewer)
            if not self._holders:
                self.resume()
