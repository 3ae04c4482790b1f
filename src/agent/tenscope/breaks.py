"""The break on a spike or a rule. It is judged when a step has ended, from the run's history."""

from __future__ import annotations

import collections
import math
import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from .errors import Contained, say
from .frames import Json
from .history import is_event
from .rule_fault import RuleFault
from .rules import SPIKE, Rules, parse
from .witness import Norms, Witness

if TYPE_CHECKING:
    from .agent import Agent

RECENT_STEPS = 16  # that a module is held against
PATIENCE_SECONDS = 60.0  # for a GPU to send a step's scalars
STEPS_TO_DOUBT = 20  # after which a rule that has had nothing to judge is pointed out
MOST_EARLY_CALLS = 256  # that may be the micro-batches of the first step


class Finding(NamedTuple):
    rule: str
    step: int
    text: str
    scalars: Mapping[str, float]


def _numbers(record: Json) -> dict[str, float]:
    phases = {f"phases.{name}": one for name, one in record.get("phases", {}).items()}
    flat = {**record, **phases}
    return {name: float(number) for name, number in flat.items() if name != "phases"}


class _Armed:
    """From the arming of some rules to their break."""

    def __init__(self, rules: Rules, witness: Witness) -> None:
        self.rules = rules
        self.witness = witness
        self.is_whole = False  # the witness has seen all of the step under way
        self.past: collections.deque[Norms] = collections.deque(maxlen=RECENT_STEPS)
        self.cursor: int | None = None  # in the history
        self.steps = 0
        self.names: set[str] = set()  # of the scalars that have come
        self.doubt: str | None = None

    def missing(self) -> list[str]:
        needed = [bound.scalar for bound in self.rules.bounds]
        if self.rules.spike and "grad_norm" not in self.names:
            needed.append("loss")
        return [name for name in needed if name not in self.names]


class Breaks:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._lock = threading.RLock()
        self._armed: _Armed | None = None
        self._has_hooks = False

    # From any thread.

    def arm(self, text: str) -> None:
        """No rules disarm it. The NaN break is armed by its word, and otherwise left as it is."""
        rules = parse(text)
        if rules.nan:
            self._agent.arm(True)
        with self._lock:
            if rules.text() != (self._armed.rules.text() if self._armed else ""):
                self._replace(rules)

    def arm_as_set(self) -> None:
        if text := self._agent.settings.break_on:
            with Contained(f"arming the break on {text}"):
                self.arm(text)

    def follow_framework(self) -> None:
        """The rules may have come before the program imported it."""
        with self._lock:
            if self._armed and not self._has_hooks:
                self._replace(self._armed.rules)

    def _replace(self, rules: Rules) -> None:
        agent = self._agent
        with self._lock:
            old, self._armed = self._armed, None
            if old:
                agent.remove_probe(old.witness)
            if rules.text():
                self._has_hooks = agent.hooks is not None
                witness = agent.hooks.witness() if agent.hooks else Witness(agent.target)
                self._armed = _Armed(rules, witness)
                self._armed.is_whole = not agent.clock.seen
                agent.add_probe(witness)

    def is_armed(self) -> bool:
        return self._armed is not None

    def status(self) -> Json:
        armed = self._armed
        if not armed:
            return {}
        return {"break_on": armed.rules.text(), "break_doubt": armed.doubt}

    # In the program's thread.

    def step_ended(self) -> RuleFault | None:
        """What it breaks for, after which it is disarmed."""
        armed = self._armed
        if not armed:
            return None
        fault = None
        is_sound = False
        with Contained("the break on a rule"), self._agent.unseen():
            fault = self._judge(armed)
            is_sound = not armed.witness.error
        with self._lock:
            if (fault or not is_sound) and armed is self._armed:
                self._replace(Rules())
        return fault

    def _judge(self, armed: _Armed) -> RuleFault | None:
        clock = self._agent.clock
        if clock.sign == "calls":
            if clock.seen > MOST_EARLY_CALLS:
                armed.witness.forget()
                self._doubt(armed, "only an optimizer's step or tenscope.step() is judged")
            return None
        try:
            finding = self._finding(armed)
            if not armed.is_whole:
                return None
            norms = armed.witness.norms()
            if finding:
                return self._fault(armed, finding, norms)
            armed.past.append(norms)
            return None
        finally:
            armed.is_whole = True
            armed.witness.forget()

    def _doubt(self, armed: _Armed, text: str | None) -> None:
        if text and not armed.doubt:
            say(f"the break on {armed.rules.text()}: {text}")
        armed.doubt = text

    def _finding(self, armed: _Armed) -> Finding | None:
        """What a trainer logs after a step is judged with the next."""
        history = self._agent.history
        latest = history.latest(PATIENCE_SECONDS)
        records, cursor = history.since(history.cursor() if armed.cursor is None else armed.cursor)
        armed.cursor = cursor
        if not latest or "skipped" in latest.events:
            return None
        steps = [_numbers(record) for record in records if not is_event(record)]
        self._note_names(armed, steps)
        if armed.rules.spike and SPIKE in latest.events:
            scalars = steps[-1] if steps else latest.scalars
            return Finding(SPIKE, latest.step, latest.events[SPIKE], scalars)
        for scalars in reversed(steps):
            for bound in armed.rules.bounds:
                if text := bound.finding(scalars):
                    return Finding(bound.text, int(scalars["step"]), text, scalars)
        return None

    def _note_names(self, armed: _Armed, steps: list[dict[str, float]]) -> None:
        armed.steps += 1
        if missing := armed.missing():
            armed.names.update(*steps)
            missing = armed.missing()
        doubt = None
        if missing and armed.steps >= STEPS_TO_DOUBT:
            known = ", ".join(sorted(armed.names - {"step"}))
            doubt = f"no step has had '{missing[0]}' yet, only {known or 'a number'}"[:250]
        self._doubt(armed, doubt)

    def _fault(self, armed: _Armed, finding: Finding, norms: Norms) -> RuleFault:
        agent = self._agent
        fault = RuleFault(finding.rule, finding.step, finding.text, finding.scalars, agent.budget)
        if finding.step != agent.clock.step:
            fault.remark("that was logged after the step had ended, so its batch is gone")
            return fault
        with Contained("finding the module that stands out"):
            fault.add_modules(agent.target(), norms, list(armed.past))
        with Contained("copying the batch"):
            terms = agent.scalars.losses if agent.scalars.is_whole else []
            losses = [math.nan if one is None else float(one) / float(by) for one, by in terms]
            fault.add_batches(armed.witness.batches(), losses)
        return fault
