"""Keeps what a paused process would otherwise have lost: the inputs of the step before the pause,
and every module's output if a viewer has stepped it. All of it goes when the process moves on."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from .calls import Calls
from .copies import MOST_KEPT_BYTES, Copies
from .errors import Contained, Refusal
from .fault import Fault
from .frames import Json
from .generation import Stage
from .ports import Leaf, Port, leaves_of
from .probe import Probe
from .target import Target
from .turns import briskly

if TYPE_CHECKING:
    from .agent import Agent

MOST_BYTES = MOST_KEPT_BYTES * 3 // 4  # the rest is for what viewers ask for meanwhile
QUICK_SECONDS = 1.0  # of a step that a pause waits for, so as to see it from its start
BATCH = "@fault:batch:"


@dataclass
class Side:
    """What went into or came out of one call."""

    leaves: list[Leaf] = field(default_factory=list)  # one that did not fit has no data
    closed: list[str] = field(default_factory=list)  # objects that were not looked into
    why_no_map: str = ""

    def leave_closed(self, path: str) -> bool:
        self.closed.append(path)
        return False

    def can_answer(self, port: Port) -> bool:
        if any(map(port.opens, self.closed)):
            return False
        chosen = (leaf.value for _, leaf in port.choose(self.leaves))
        return all(value.absence or value.data is not None for value in chosen)


@dataclass
class Given:
    """The step's first call of a model, with the program's own tensors, and no copies."""

    module: Callable[[], Any]
    side: Side
    is_evaluation: bool


@dataclass
class KeptStep:
    sides: dict[tuple[str, str], Side] = field(default_factory=dict)  # as they were made
    called: dict[str, None] = field(default_factory=dict)  # modules, as they were entered
    has_ended: bool = False  # so what has not been called will not be
    stage: Stage | None = None
    left_out: int = 0  # tensors

    def can_answer(self, ports: Mapping[tuple[str, str], list[Port]], when: str | None) -> bool:
        if when and not (self.stage and self.stage.answers(when)):
            return False
        for (path, name), wanted in ports.items():
            if side := self.sides.get((path, name)):
                if not all(map(side.can_answer, wanted)):
                    return False
            elif path in self.called or not self.has_ended:
                return False
        return bool(ports)


class _Collector(Probe):
    """For one step. Like a capture it takes each module's first call, but it prefers a training
    batch to an evaluation."""

    def __init__(self, agent: Agent, target: Target, with_outputs: bool) -> None:
        super().__init__()
        self._target = target
        self._with_outputs = with_outputs
        self._calls = Calls(target, agent.clock)
        self._outermost: dict[str, bool] = {}  # and whether its call was an evaluation
        self._bytes = 0
        self.copies = Copies(agent.budget)
        self.kept = KeptStep()
        self.wants_modules = True
        self.wants_eager = target.is_compiled()

    def _start_again(self) -> None:
        for name in list(self.copies.kept):
            self.copies.drop(name)
        self.kept = KeptStep()
        self._outermost = {}
        self._bytes = 0

    def _copied(self, leaf: Leaf) -> Leaf:
        value = leaf.value
        name = str(len(self.copies.kept))
        is_there = not value.absence and value.data is not None
        fits = is_there and self._bytes + value.held_bytes <= MOST_BYTES
        if fits and self.copies.keep(name, value, {}):
            self._bytes += value.held_bytes
            return leaf._replace(value=self.copies.kept[name].value)
        if not value.absence:
            self.kept.left_out += 1
        value.data = None
        return leaf

    def _keep(self, module: Any, path: str, port: str, tree: Any) -> None:
        """Of the KV cache, only that which the model returns."""
        side = Side(why_no_map=self._target.why_no_map(module))
        opens = (lambda inside: True) if (path, port) == ("", "output") else side.leave_closed
        with briskly():
            for leaf in leaves_of(tree, opens):
                self._calls.add_notes(leaf.value, module, path)
                side.leaves.append(self._copied(leaf))
        self.kept.sides[path, port] = side

    def module_entered(self, module: Any, inputs: Any) -> None:
        calls = self._calls
        calls.evaluation.module_entered(module)
        for path in reversed(calls.paths_of(module)):
            if self._outermost.get(path) and not calls.evaluation.is_under_way():
                self._start_again()
            if path in self.kept.called:
                continue
            self.kept.called[path] = None
            if calls.is_outermost():
                self._outermost[path] = calls.evaluation.is_under_way()
                if not self.kept.stage and calls.generation.module_entered(module, inputs):
                    self.kept.stage = calls.generation.stage
                self._keep(module, path, "input", self._target.arguments(module, inputs))

    def module_left(self, module: Any, inputs: Any, output: Any) -> None:
        for path in self._calls.paths_of(module) if self._with_outputs else []:
            if path in self.kept.called and (path, "output") not in self.kept.sides:
                self._keep(module, path, "output", output)
        self._calls.evaluation.module_left(module)

    def adopt(self, given: Given) -> None:
        """In place of having looked on."""
        if not self._calls.is_whole_model(given.module()):
            return
        for leaf in given.side.leaves if given.is_evaluation else []:
            leaf.value.add_note("of a call with gradients off")
        leaves = list(map(self._copied, given.side.leaves))
        self.kept.sides["", "input"] = replace(given.side, leaves=leaves)
        self.kept.called[""] = None

    def step_ended(self, step: int) -> None:
        self.kept.has_ended = True


def _batch_of(fault: Fault) -> KeptStep | None:
    """A break has kept the batch already."""
    names = fault.summary["batch"]
    leaves = [
        Leaf(name.removeprefix(BATCH).replace(":", "."), number, fault.kept[name].value)
        for number, name in enumerate(names)
    ]
    return KeptStep({("", "input"): Side(leaves)}) if leaves else None


class Keeper:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._collector: _Collector | None = None
        self._choice = 0  # of the model that it is for
        self._asked = (0, False)  # the choice of the viewer who paused, and whether it has stepped
        self.given: Given | None = None

    def wants_inputs(self) -> bool:
        agent = self._agent
        return not self._collector and (bool(agent.feeds) or agent.gate.stop_at is not None)

    def viewer_left(self) -> None:
        """The program may never end another step."""
        if not self.wants_inputs():
            self.given = None

    def expect(self, choice: int, is_stepped: bool) -> None:
        self._asked = choice, is_stepped

    def lead(self) -> int:
        """How many steps later than it could a new pause should come."""
        clock = self._agent.clock
        is_quick = clock.is_running() and (clock.seconds or math.inf) < QUICK_SECONDS
        may_have_missed = self._agent.hooks and clock.sign != "calls" and not self.given
        return 1 if is_quick and may_have_missed else 0

    def begin_step(self) -> None:
        """Compiled code is left alone, unless it runs uncompiled in this step anyway."""
        agent = self._agent
        if self._collector or not agent.gate.is_due(agent.clock.step + 1):
            return
        is_eager = any(probe.wants_eager or probe.wants_ops for probe in agent.probes)
        self._choice, is_stepped = self._asked
        with_outputs = is_stepped and not any(probe.together for probe in agent.probes)
        with Contained("keeping a step's tensors"), contextlib.suppress(Refusal), agent.unseen():
            target = agent.target(self._choice)
            if target.has_ops and (is_eager or not target.is_compiled()):
                self._collector = _Collector(agent, target, with_outputs)
                agent.add_probe(self._collector)

    def before_pause(self) -> None:
        agent = self._agent
        given = self.given
        if self._collector or not given:
            return
        self._choice = self._asked[0]
        with Contained("keeping a step's inputs"), contextlib.suppress(Refusal), agent.unseen():
            collector = _Collector(agent, agent.target(self._choice), with_outputs=False)
            self._collector = collector
            collector.adopt(given)

    def end_step(self) -> None:
        """After any pause."""
        self.given = None
        collector, self._collector = self._collector, None
        if collector:
            self._agent.remove_probe(collector)
            collector.copies.close()

    def kept(self, choice: int) -> KeptStep | None:
        """Of the step at which the process is held."""
        collector = self._collector
        if self._agent.gate.held_at is None:
            return None
        if collector and choice == self._choice and not collector.error and collector.kept.called:
            return collector.kept
        fault = self._agent.fault
        return _batch_of(fault) if fault and self._agent.is_broken() else None

    def summary(self) -> Json | None:
        kept = self.kept(self._choice)
        if not kept:
            return None
        sides = [port for _, port in list(kept.sides)]
        counts = {f"{port}s": sides.count(port) for port in ("input", "output")}
        return {**counts, "left_out": kept.left_out}
