"""Events on their way to one viewer. The program only ever appends to a short queue."""

from __future__ import annotations

import collections
import threading
from collections.abc import Callable

from .frames import Json

MOST_EVENTS = 64
HEARTBEAT_SECONDS = 1.0


class Feed:
    def __init__(self) -> None:
        self._queue: collections.deque[Json] = collections.deque()
        self._changed = threading.Condition()
        self._closed = False

    def put(self, event: Json) -> None:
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
            send(event or heartbeat())
