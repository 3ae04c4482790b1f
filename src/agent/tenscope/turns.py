"""The one way to the program's objects. A viewer's thread touches none: it posts an Errand, which
is run during a Turn, when the program cannot change what is read."""

from __future__ import annotations

import contextlib
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from .errors import describe, is_for_the_program
from .frames import Json

STARTING_SECONDS = 0.5  # of a turn, after which no errand starts
MOST_HOLD_SECONDS = 1.0  # of a turn, after which the errand under way is put off to the next
SWITCH_SECONDS = 5e-5
UNFINISHED = object()  # what an errand's work returns to go on in the next turn


class OwnThread(threading.Thread):
    """A thread of the agent's, and not of the program's."""


class OutOfReach(BaseException):
    """Why an errand must wait for the program's own thread. Nothing but the errand may catch it."""


@dataclass
class Turn:
    step: int
    settled: bool  # between two steps
    plain_only: bool = False  # nothing that a wrapper manages, or that runs code when it is read
    discreet: bool = False  # the program's classes are not asked to describe themselves
    most_seconds: float = MOST_HOLD_SECONDS
    is_over: Callable[[], bool] = lambda: False
    began: float = field(default_factory=time.monotonic)

    @property
    def stamp(self) -> Json:
        return {"step": self.step, "settled": self.settled}

    def seconds(self) -> float:
        return time.monotonic() - self.began

    def has_time(self) -> bool:
        return self.seconds() < self.most_seconds and not self.is_over()


_current = threading.local()


def _turn() -> Turn | None:
    return getattr(_current, "turn", None)


def check_turn() -> None:
    """Guards each way from the agent to a model."""
    if isinstance(threading.current_thread(), OwnThread) and not _turn():
        raise RuntimeError("the agent reached for the model out of turn")


def not_plain(what: str) -> None:
    """Comes before the first touch of what only the program's own thread may touch."""
    turn = _turn()
    if turn and turn.plain_only:
        raise OutOfReach(f"only the program's own thread may read {what}")


def is_mid_step() -> bool:
    turn = _turn()
    return bool(turn and not turn.settled)


def is_discreet() -> bool:
    turn = _turn()
    return bool(turn and turn.discreet)


@contextlib.contextmanager
def briskly() -> Iterator[None]:
    """Each op gives Python's lock away, and a busy thread would keep it for 5 ms every time."""
    usual = sys.getswitchinterval()
    if usual > SWITCH_SECONDS:
        sys.setswitchinterval(SWITCH_SECONDS)
    try:
        yield
    finally:
        if sys.getswitchinterval() <= SWITCH_SECONDS < usual:
            sys.setswitchinterval(math.nextafter(usual, math.inf))  # Python rounds it down


class Errand:
    """Its work returns UNFINISHED, or a result that holds nothing of the program's. It looks its
    tensors up afresh in each turn, since their memory may be gone by the next."""

    def __init__(
        self, work: Callable[[Turn], Any], patience: float, at: int = 0, linger: float = 0
    ) -> None:
        self._work = work
        self.patience = patience  # how long it takes nothing but the end of a step that is coming
        self.at = at  # the first step that will do
        self.linger = linger  # seconds that the program then waits for the viewer's next request
        self.follows: Errand | None = None  # that viewer's last, until this one is posted
        self.since = time.monotonic()  # it was posted, or last made progress
        self.done = threading.Event()
        self.spent = 0.0  # seconds of a processor
        self.result: Any = None
        self.error: str | None = None
        self.obstacle: str | None = None  # why a turn that is `plain_only` is of no use

    def waited(self) -> float:
        return time.monotonic() - self.since

    def run(self, turn: Turn) -> None:
        outer = _turn()
        _current.turn = turn
        began = time.thread_time()
        try:
            self.result = self._work(turn)
            self.spent += time.thread_time() - began
            self.since = time.monotonic()
            if self.result is not UNFINISHED:
                self.done.set()
        except OutOfReach as obstacle:
            self.obstacle = str(obstacle)
        except Exception as error:
            if is_for_the_program(error):
                raise
            self.error = describe(error)  # its traceback would keep tensors alive
            self.done.set()
        finally:
            _current.turn = outer
