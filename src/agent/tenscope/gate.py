"""Where the program's threads meet the viewers': the errands that wait for a turn, and pauses."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from .turns import STARTING_SECONDS, Errand, Turn, briskly

Accepts = Callable[[Errand], bool]


class Gate:
    """For as long as turns have held the program, it then runs undisturbed."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._changed = threading.Condition(self.lock)
        self._in_turn = threading.Lock()
        self._shut_until = 0.0
        self._holders: set[object] = set()  # the viewers on whom a pause depends
        self.errands: tuple[Errand, ...] = ()  # replaced whole
        self.stop_at: int | None = None
        self.held_at: int | None = None

    # Errands.

    def post(self, errand: Errand) -> None:
        with self._changed:
            self.errands = (*self.errands, errand)
            self.stop_lingering(errand.follows)
            errand.follows = None
            self._changed.notify_all()

    def withdraw(self, errand: Errand) -> None:
        with self._changed:
            self.errands = tuple(other for other in self.errands if other is not errand)

    def is_shut(self) -> bool:
        return time.monotonic() < self._shut_until

    def charge(self, seconds: float) -> None:
        """The program has been held for so long."""
        self._shut_until = max(self._shut_until, time.monotonic()) + seconds

    @contextlib.contextmanager
    def alone(self, wait: bool = False) -> Iterator[bool]:
        """There is one turn at a time. Yields whether this thread has it."""
        has_it = self._in_turn.acquire(wait)
        try:
            yield has_it
        finally:
            if has_it:
                self._in_turn.release()

    def _next(self, accepts: Accepts) -> Errand | None:
        return next((one for one in self.errands if not one.done.is_set() and accepts(one)), None)

    def has_errand(self, accepts: Accepts) -> bool:
        return self._next(accepts) is not None

    def _run(self, errand: Errand, turn: Turn) -> None:
        errand.run(turn)
        with self._changed:
            if errand in self.errands:  # a long one must not keep the others waiting
                self.errands = (*(other for other in self.errands if other is not errand), errand)

    def _following(self, served: list[Errand], turn: Turn, accepts: Accepts) -> Errand | None:
        """A viewer's next request is waited for, so that its reads come from one step."""
        since = turn.seconds()
        with self._changed:
            while turn.seconds() < STARTING_SECONDS:
                until = min(since + max(one.linger for one in served), STARTING_SECONDS)
                errand = self._next(accepts)
                if errand or turn.seconds() >= until:
                    return errand
                self._changed.wait(until - turn.seconds())
        return None

    def stop_lingering(self, errand: Errand | None) -> None:
        with self._changed:
            if errand:
                errand.linger = 0
                self._changed.notify_all()

    def serve(self, turn: Turn, accepts: Accepts) -> None:
        """Runs errands in a thread of the program's, until none comes or the time is up."""
        with self.alone() as has_turn, briskly():
            errand = self._next(accepts) if has_turn else None
            served = []
            while errand:
                self._run(errand, turn)
                served.append(errand)
                errand = self._following(served, turn, accepts)
        self.charge(turn.seconds())

    # Pauses.

    def is_due(self, step: int) -> bool:
        stop_at = self.stop_at
        return stop_at is not None and step >= stop_at

    def stops_after(self, step: int) -> bool:
        """Under the lock, so that a pause which has been promised for this step is not missed."""
        with self.lock:
            return self.is_due(step)

    def soonest(self, ended: int) -> int:
        """The first step after which the program can still be held. It may be about to stop, and
        must not then be sent on: it would wait for ever for the other ranks, which stop there."""
        if self.held_at is not None:
            return self.held_at
        return ended if ended and self.stop_at == ended else ended + 1

    def hold(self, step: int, announce: Callable[[], None], turn: Callable[[], Turn]) -> None:
        """Keeps the program here for as long as the pause lasts, running errands."""
        try:
            with self._changed:
                self.held_at = step
                if self.is_due(step):
                    self.stop_at = step
                announce()
            while errand := self._next_in_pause(step):
                with self.alone(wait=True), briskly():
                    if not errand.done.is_set():
                        self._run(errand, turn())
        finally:
            self.held_at = None

    def _next_in_pause(self, step: int) -> Errand | None:
        with self._changed:
            while self.is_due(step):
                if errand := self._next(lambda _: True):
                    return errand
                self._changed.wait()
            self.held_at = None
            return None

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
