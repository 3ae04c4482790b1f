"""Which errand is run when, and by whom.

The program's own thread runs them at its safe points: the end of a step, which is best; the end of
a call of the model; and the end of a layer's call, if the model's is long in coming. It also runs
them while it is paused. Only for a program that stands still does a viewer's thread stand in."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from .brake import Brake
from .errors import Refusal
from .framework import framework
from .gate import Accepts
from .standin import is_at_prompt, why_no_stand_in
from .turns import Errand, Turn, briskly

if TYPE_CHECKING:
    from .agent import Agent

# How long an errand waits for a better turn, before it takes one...
STAND_IN_SECONDS = 0.1  # from the viewer's thread
LAYER_SECONDS = 0.5  # after a layer
STUCK_SECONDS = 2.0  # from the viewer's thread, though the program has stopped inside the model

POLL_SECONDS = 0.02


class NoTurn(Refusal):
    """An errand's time has run out."""


class Handover:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._gate = agent.gate
        self._clock = agent.clock
        self._brake = Brake()
        self._stands_still = False  # the latest turn was a stand-in's
        self._standing_thread: int | None = None
        self._calls_wanted: set[Errand] = set()
        self._why_not = ""

    def _is_step_coming(self) -> bool:
        return self._clock.is_running() and self._agent.sees_steps()

    def _takes_less(self, errand: Errand) -> bool:
        """Than the end of a step."""
        return errand.waited() >= errand.patience or not self._is_step_coming()

    def wants_calls(self) -> bool:
        return bool(self._calls_wanted)

    # In the program's threads.

    def _serve(self, settled: bool, accepts: Accepts) -> None:
        with self._agent.unseen():
            self._gate.serve(Turn(self._clock.step, settled), accepts)

    def step_ended(self) -> None:
        """An errand for this very step is run in any case, as the other ranks run theirs."""
        self._stands_still = False
        gate = self._gate
        step = self._clock.step
        if not gate.errands:
            return
        is_named = gate.has_errand(lambda errand: errand.at == step)
        if is_named or (not gate.is_shut() and gate.has_errand(lambda errand: errand.at <= step)):
            self._serve(True, lambda errand: errand.at <= step)

    def call_ended(self, is_outermost: Callable[[], bool]) -> None:
        gate = self._gate
        if gate.is_shut() or not gate.has_errand(self._takes_less):
            return
        is_overdue = gate.has_errand(
            lambda one: one.waited() > LAYER_SECONDS and self._takes_less(one)
        )
        if is_overdue or is_outermost():
            self._stands_still = False
            began = time.monotonic()
            self._serve(False, self._takes_less)
            self._agent.leave_out(time.monotonic() - began)

    def call_began(self) -> None:
        """The brake holds only the main thread. Any other is held here."""
        if self._standing_thread not in (None, threading.get_ident()):
            with self._gate.alone(wait=True):
                pass

    def hold(self, step: int, settled: bool, announce: Callable[[], None]) -> None:
        gate = self._gate

        def turn() -> Turn:
            return Turn(step, settled, most_seconds=60, is_over=lambda: not gate.is_due(step))

        with self._agent.unseen():
            gate.hold(step, announce, turn)

    # In a viewer's thread.

    def post(self, errand: Errand) -> None:
        self._gate.post(errand)

    def withdraw(self, errand: Errand) -> None:
        self._gate.withdraw(errand)
        if errand in self._calls_wanted:
            self._calls_wanted.discard(errand)
            self._agent.rehook()

    def run(self, errand: Errand, seconds: float, tick: Callable[[], None]) -> Any:
        """Its result. Raises NoTurn once it has made no progress for `seconds`."""
        self.post(errand)
        try:
            while not self.advance(errand):
                if errand.waited() > seconds and not self._is_served():
                    raise NoTurn(self._why_no_turn(errand))
                tick()
                if errand.waited() > POLL_SECONDS or not self._stands_still:
                    errand.done.wait(POLL_SECONDS)
                else:
                    time.sleep(0.001)
        finally:
            self.withdraw(errand)
        if errand.error is not None:
            raise Refusal(errand.error)
        result, errand.result = errand.result, None  # the turn keeps the errand until it ends
        return result

    def _is_served(self) -> bool:
        """The wait is then for other errands, or for the program to get its share of the time."""
        with self._gate.alone() as is_free:
            return not is_free or self._gate.is_shut() or self._gate.held_at is not None

    def advance(self, errand: Errand) -> bool:
        """Does what this thread can for a posted errand. Returns whether it is done."""
        if errand.done.is_set() or self._gate.held_at is not None:
            return errand.done.is_set()
        at_prompt = is_at_prompt()
        if not at_prompt and not self._takes_less(errand):
            return False
        if errand not in self._calls_wanted:
            self._calls_wanted.add(errand)
            self._agent.rehook()
        is_time = self._stands_still or errand.waited() > STAND_IN_SECONDS
        # Between slow steps the program may well be asleep, but it is about to hand things over.
        is_running = self._is_step_coming() and errand.waited() < max(
            errand.patience, STUCK_SECONDS
        )
        if at_prompt or (is_time and not is_running and not errand.obstacle):
            self._stand_in_for(errand)
        return errand.done.is_set()

    @contextlib.contextmanager
    def _standing_in(self) -> Iterator[bool]:
        with self._gate.alone() as has_turn:
            if not has_turn:
                yield False
                return
            self._standing_thread = threading.get_ident()
            try:
                yield True
            finally:
                self._standing_thread = None

    def _stand_in_for(self, errand: Errand) -> None:
        even_in_a_call = self._stands_still or errand.waited() > STUCK_SECONDS
        self._why_not = why_no_stand_in(even_in_a_call) or ""
        if self._why_not or self._gate.is_shut():
            return
        with self._standing_in() as has_turn:
            if not has_turn or errand.done.is_set():
                return
            with self._brake.applied() as stands_still:
                began = time.monotonic()
                self._why_not = why_no_stand_in(even_in_a_call) or ""
                if stands_still and not self._why_not and not framework().is_deferring():
                    self._run_here(errand)
            if self._brake.is_waiting():
                self._gate.charge(time.monotonic() - began)
                self._agent.stopwatch.lose_step()

    def _run_here(self, errand: Errand) -> None:
        """Between two cells nothing is half done, unless another thread trains."""
        driver = self._agent.driver
        is_driven_aside = driver is not threading.main_thread() and driver.is_alive()
        is_careful = is_driven_aside or not is_at_prompt()
        turn = Turn(self._clock.step, False, plain_only=is_careful, discreet=is_careful)
        turn.is_over = lambda: self._brake.is_waiting() and turn.seconds() > LAYER_SECONDS
        framework().prepare_reader()
        with self._agent.unseen(), briskly():
            errand.run(turn)
        self._stands_still = True

    def _why_no_turn(self, errand: Errand) -> str:
        why = errand.obstacle or self._why_not or "it is in the middle of an op"
        place = self._agent.place()
        where = f", and is at {place}" if place else ""
        return (
            f"nothing can be read now, since {why}: the process has ended no step and no call of "
            f"the model for {errand.waited():.0f} s{where}"
        )
