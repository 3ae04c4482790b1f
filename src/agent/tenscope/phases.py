"""Splits a step's seconds into phases, from the moments at which the framework passes from one to
the next. docs/runs/timing.md has the rules."""

from __future__ import annotations

import collections
import threading
from collections.abc import Callable
from time import monotonic
from typing import NamedTuple

NAMES = ("data", "forward", "backward", "optimizer", "other")
DATA, FORWARD, BACKWARD, OPTIMIZER, OTHER = range(5)
# Time whose phase depends on what comes next.
BETWEEN = 5  # data if the model is called next, else other
CLOSURE = 6  # in an optimizer that was given one: data if the model is called next
EVALUATION = 7  # forward if the step trains nothing, else other
STATES = 8
PHASES_OF_STATES = (*NAMES, None, None, "evaluation")

RECENT_STEPS = 32
HOST_TIME = "host_time"  # among the phases, it says which clock they are on


class Timed(NamedTuple):
    step: int
    seconds: float
    phases: dict[str, float]
    # When it first called the model, last began a backward pass, and had its own gradients.
    arrivals: list[float | None]


class Stopwatch:
    """It belongs to the thread that ended the last step; others may read `recent` and `phase`."""

    def __init__(self) -> None:
        self.recent: collections.deque[Timed] = collections.deque(maxlen=RECENT_STEPS)
        self.is_host_time = False  # the model is on a device that runs behind its calls
        self.sees_calls = True  # of the model. If not, it is told of the loader and of autograd
        self.thread: int | None = None
        self.began: Callable[[], None] | None = None  # set by whatever drives it
        self._reset()

    def _reset(self) -> None:
        self.state = BETWEEN
        self.has_gradients = False  # of its own, in the backward pass that is under way
        self._spent = [0.0] * STATES
        self._arrivals: list[float | None] = [None, None, None]
        self._has_evaluated = False  # since the last backward pass
        self._has_trained = False
        self._has_loaded = False
        self._in_optimizer = False
        self._is_lost = False
        self._mark = monotonic()

    def phase(self) -> str | None:
        """That which is under way."""
        is_early = self.state == BETWEEN and not self._has_trained and self.thread is not None
        if is_early and self.sees_calls:
            return "data"
        return PHASES_OF_STATES[self.state]

    def _switch(self, state: int) -> float:
        now = monotonic()
        self._spent[self.state] += now - self._mark
        self._mark = now
        self.state = state
        return now

    def _settle(self, undecided: int, phase: int) -> None:
        self._spent[phase] += self._spent[undecided]
        self._spent[undecided] = 0.0

    def leave_out(self, seconds: float) -> None:
        """They were a viewer's."""
        self._mark += seconds

    def lose_step(self) -> None:
        """A viewer has held it on the way, so it will have no phases."""
        self._is_lost = True

    # Steps.

    def begin_step(self) -> None:
        if self.began:
            self._reset()
            self.thread = threading.get_ident()
            self.began()

    def end_step(self, step: int, seconds: float) -> dict[str, float]:
        """They add up to `seconds`, unless some are unknown."""
        if self.thread != threading.get_ident() or self._is_lost or self.state == BACKWARD:
            return {}
        self._spent[self.state] += max(seconds - sum(self._spent), 0.0)
        phases = self._phases(seconds)
        if phases:
            self.recent.append(Timed(step, seconds, phases, self._arrivals))
        return {**phases, HOST_TIME: 1.0} if phases and self.is_host_time else phases

    def _phases(self, seconds: float) -> dict[str, float]:
        data, forward, backward, optimizer, _, _, _, evaluation = self._spent
        called, went_back, _ = self._arrivals
        hides_data = not self.sees_calls and not self._has_loaded
        if hides_data or (called is None and (went_back is not None or not evaluation)):
            return {"backward": backward, "optimizer": optimizer} if self._has_trained else {}
        if called is None:
            forward += evaluation
        other = max(seconds - data - forward - backward - optimizer, 0.0)
        return dict(zip(NAMES, (data, forward, backward, optimizer, other)))

    # What the framework tells.

    def model_called(self, with_gradients: bool) -> None:
        now = self._switch(FORWARD if with_gradients else EVALUATION)
        fed = OTHER if self._has_evaluated and not with_gradients else DATA
        self._settle(BETWEEN, fed)
        self._settle(CLOSURE, fed)
        self._has_evaluated = not with_gradients
        if with_gradients and self._arrivals[0] is None:
            self._arrivals[0] = now

    def loader_began(self) -> int:
        before = self.state
        self._switch(DATA)
        return before

    def loader_ended(self, before: int) -> None:
        self._has_loaded = True
        self._switch(before)

    def graph_made(self) -> None:
        """The time since the last news was a forward pass."""
        if self._arrivals[0] is None:
            self._arrivals[0] = self._mark
        state, self.state = self.state, FORWARD
        self._switch(state)

    def evaluation_ended(self) -> None:
        self._switch(OPTIMIZER if self._in_optimizer and self._has_trained else BETWEEN)

    def backward_began(self) -> None:
        self._is_lost |= self.state == BACKWARD  # the last one raised, at an unknown time
        self._arrivals[1:] = self._switch(BACKWARD), None
        self._settle(BETWEEN, OTHER)
        self._has_evaluated = False
        self._has_trained = True

    def gradients_made(self) -> None:
        """What is left of the backward pass is the wait for other ranks."""
        self._arrivals[2] = monotonic()
        self.has_gradients = True

    def backward_ended(self, forward_goes_on: bool) -> None:
        self.has_gradients = False
        afterwards = OPTIMIZER if self._in_optimizer else BETWEEN
        self._switch(FORWARD if forward_goes_on else afterwards)

    def gradients_reduced(self) -> None:
        """The time since the backward pass was still part of it."""
        if self.state == BETWEEN:
            self._switch(BETWEEN)
            self._settle(BETWEEN, BACKWARD)

    def optimizer_began(self, with_closure: bool) -> None:
        self._is_lost |= self.state == BACKWARD
        if not self._in_optimizer:
            self._in_optimizer = True
            self._switch(CLOSURE if with_closure else OPTIMIZER)
            if not with_closure:
                self._settle(BETWEEN, OTHER)

    def optimizer_ended(self) -> None:
        self._in_optimizer = False
        self._has_trained = True
        self._switch(BETWEEN)
        self._settle(CLOSURE, OPTIMIZER)
