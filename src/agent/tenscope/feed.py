"""Events on their way to one viewer. The program only ever appends to a short queue."""

from __future__ import annotations

import collections
import threading
import time
from collections.abc import Callable
from typing import Optional, Union

from .frames import Json

MOST_EVENTS = 64
HEARTBEAT_SECONDS = 1.0
POLL_SECONDS = 0.002

Pending = Callable[[], Optional[Json]]  # gives None until the event is complete
Event = Union[Json, Pending]


def _awaited(pending: Pending, beat: Callable[[], None]) -> Json:
    """A GPU that hangs must not make the process look frozen."""
    last_beat = time.monotonic()
    while (event := pending()) is None:
        time.sleep(POLL_SECONDS)
        if time.monotonic() > last_beat + HEARTBEAT_SECONDS:
            beat()
            last_beat = time.monotonic()
    return event


class Feed:
    def __init__(self) -> None:
        self._queue: collections.deque[Event] = collections.deque()
        self._changed = threading.Condition()
        self._closed = False

    def put(self, event: Event) -> None:
        """A viewer that falls behind loses its oldest events."""
        with self._changed:
            self._queue.append(event)
            if len(self._queue) > MOST_EVENTS:
                self._queue.popleft()
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()

    def deliver(self, send: Callable[[Json], None], heartbeat: Callable[[], Json]) -> None:
        """Returns once the feed is closed and empty."""
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._queue or self._closed, HEARTBEAT_SECONDS)
                if self._closed and not self._queue:
                    return
                event = self._queue.popleft() if self._queue else None
            if callable(event):
                event = _awaited(event, lambda: send(heartbeat()))
            send(event or heartbeat())
