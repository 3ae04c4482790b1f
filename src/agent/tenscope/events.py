"""Keeps the history as steps end, with the events that no scalar shows: a stall, a skipped update
and a resume. docs/runs/history.md has the rules."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .history import Figures
from .scalars import Pending, Sums, Term, coming
from .spikes import Window
from .standin import is_at_prompt, notebook_cell

if TYPE_CHECKING:
    from .agent import Agent

STALL_SECONDS = 1.0
STALL_TIMES = 5  # the usual step
FEWEST_STEPS = 5  # that tell what is usual
HANG_SECONDS = 30.0  # of a step that has not ended
MOST_GAP = 16  # in the count, that is no resume: Lightning counts each optimizer's step


def _duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.3g} ms"
    return f"{seconds:.3g} s" if seconds < 100 else f"{seconds:,.0f} s"


class Events:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._history = agent.history
        self._history.before_reading = self._look_for_hang
        # A step is held against its like: by whether it evaluates, and whether a viewer slows it.
        self._usual = {(one, other): Window() for one in (False, True) for other in (False, True)}
        self.has_evaluated = False  # in the step under way
        self._is_slowed = False
        self._cell = 0  # of a notebook, in which the last step ended
        self._last: int | None = None  # the step that ended last
        self._skips = 0  # since then
        self._hung_after = 0  # so many steps

    # In the program's thread.

    def count_restarted(self) -> None:
        """Calls of the model were taken for steps, until a better sign came."""
        self._history.forget()
        self._last = None

    def step_ended(self, scalars: Pending, seconds: float | None, phases: Figures) -> None:
        step = self._agent.clock.step
        has_resumed = step - 1 != self._last and self._note_resume(step, self._last)
        self._history.add(step, scalars, seconds, phases)
        if seconds is not None and not has_resumed:
            self._judge_pace(step, seconds)
        self._last = step
        self._skips = 0
        self.has_evaluated = False

    def step_began(self) -> None:
        probes = self._agent.probes
        self._is_slowed = bool(probes) and any(one.wants_ops or one.wants_eager for one in probes)

    def _note_resume(self, step: int, last: int | None) -> bool:
        if self._agent.clock.sign == "calls" or (step == last and self._agent.clock.seen == 1):
            return False
        if last is None and self._agent.settings.is_late:
            text = "the agent was loaded; what came before is not known"
        elif last is not None and step <= last:
            text = f"the count goes back from {last:,} to {step:,}"
        elif step - 1 - (last or 0) > self._skips + (MOST_GAP if last else 0):
            text = f"the run goes on from step {step - 1:,}"
        else:
            return False
        self._history.note(step, "resume", text)
        return True

    def _window(self) -> Window:
        return self._usual[self.has_evaluated, self._is_slowed]

    def _usual_if_stalled(self, seconds: float) -> float | None:
        values = self._window().sorted
        if len(values) < FEWEST_STEPS:
            return None
        usual = values[len(values) // 2]
        return usual if seconds > max(STALL_SECONDS, STALL_TIMES * usual) else None

    def _judge_pace(self, step: int, seconds: float) -> None:
        cell, self._cell = self._cell, notebook_cell()
        if cell != self._cell or self._agent.clock.sign == "calls":
            return  # it has waited for its user, or for a request
        if seconds > STALL_SECONDS and (usual := self._usual_if_stalled(seconds)) is not None:
            text = f"the step took {_duration(seconds)}, against a usual {_duration(usual)}"
            self._history.note(step, "stall", text)
        self._window().add(seconds)

    def update_skipped(self, step: int, scalars: Pending) -> None:
        """A loss scaler has kept the optimizer from stepping, so no step ends."""
        self._skips += 1
        self._history.skip(step, scalars)

    def logged(self, step: int, scalars: Mapping[str, Any]) -> None:
        """What a trainer has logged of a step that has ended."""
        terms: Sums = {name: ([Term(scalar)], sum) for name, scalar in scalars.items()}
        self._history.amend(step, coming(terms, is_asked=False))

    # In any thread.

    def _look_for_hang(self) -> None:
        agent = self._agent
        clock = agent.clock
        if agent.is_held() or clock.sign == "calls":  # first: the clock restarts as a pause ends
            return
        seen, step, seconds = clock.seen, clock.step, clock.quiet()
        if seconds < HANG_SECONDS or seen == self._hung_after:
            return
        if self._usual_if_stalled(seconds) is None or is_at_prompt():
            return
        self._hung_after = seen
        where = f", and it is at {place}" if (place := agent.place()) else ""
        text = f"no step has followed for {_duration(seconds)}{where}"
        self._history.note(step, "stall", text)
