"""Events on their way to one viewer. The program only ever appends to a short queue."""

from __future__ import annotations

import collections
import threading
import time
from collections.abc import Callable

from .frames import Json, real
from .scalars import OVERFLOW, Pending

MOST_EVENTS = 64
MOST_STEPS = 1024  # in one event
STEP_SECONDS = 0.02  # for which steps are gathered into one event
HEARTBEAT_SECONDS = 1.0
POLL_SECONDS = 0.002


def _awaited(pending: Pending, beat: Callable[[], None]) -> Json:
    """A GPU that hangs must not make the process look frozen."""
    last_beat = time.monotonic()
    while (scalars := pending()) is None:
        time.sleep(POLL_SECONDS)
        if time.monotonic() > last_beat + HEARTBEAT_SECONDS:
            beat()
            last_beat = time.monotonic()
    return {name: real(number) for name, number in scalars.items() if name != OVERFLOW}


class _Steps:
    """The event of the latest, with the scalars of all."""

    def __init__(self) -> None:
        self.event: Json = {}
        self.scalars: list[tuple[int, Pending]] = []

    def completed(self, beat: Callable[[], None]) -> Json:
        steps = [{"step": step, "scalars": _awaited(one, beat)} for step, one in self.scalars]
        event = {**self.event, "scalars": steps.pop()["scalars"]}
        return {**event, "earlier": steps} if steps else event


class Feed:
    def __init__(self) -> None:
        self._queue: collections.deque[Json | _Steps] = collections.deque()
        self._changed = threading.Condition()
        self._closed = False
        self._steps_due = 0.0

    def put(self, event: Json | _Steps) -> None:
        """A viewer that falls behind loses its oldest events."""
        with self._changed:
            self._queue.append(event)
            if len(self._queue) > MOST_EVENTS:
                self._queue.popleft()
            self._changed.notify()

    def put_step(self, event: Json, scalars: Pending) -> None:
        with self._changed:
            steps = self._queue[-1] if self._queue else None
            if not isinstance(steps, _Steps) or len(steps.scalars) >= MOST_STEPS:
                steps = _Steps()
                self.put(steps)
            steps.event = event
            steps.scalars.append((event["status"]["step"], scalars))

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()

    def _take(self) -> Json | _Steps | None:
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._closed, HEARTBEAT_SECONDS)
            if self._queue and isinstance(self._queue[0], _Steps):
                seconds = self._steps_due - time.monotonic()
                self._changed.wait_for(lambda: len(self._queue) > 1 or self._closed, seconds)
                self._steps_due = time.monotonic() + STEP_SECONDS
            return self._queue.popleft() if self._queue else None

    def deliver(self, send: Callable[[Json], None], heartbeat: Callable[[], Json]) -> None:
        """Returns once the feed is closed and empty."""
        while (event := self._take()) or not self._closed:
            if isinstance(event, _Steps):
                event = event.completed(lambda: send(heartbeat()))
            send(event or heartbeat())
