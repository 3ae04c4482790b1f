"""What a viewer is told of the models' structure, and the latest that the program handed over. That
stands in for a process that hangs, or takes too long over a step for a listing to wait."""

from __future__ import annotations

import resource
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from .document import document_of, tensors_of
from .frames import Json
from .target import Entry, Target
from .turns import Errand, Turn, briskly

if TYPE_CHECKING:
    from .agent import Agent


def _memory(target: Target) -> Json:
    """The host's peak is that of the whole process."""
    found = target.memory()
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return {**found, "cpu": {**found.get("cpu", {}), "peak": peak}}


def with_tensors(reply: Json, entries: Sequence[Entry]) -> Json:
    """It touches no values."""
    packed = {entry.path: entry.value.packed[0] for entry in entries if entry.value.packed}
    absent = [entry for entry in entries if entry.value.absence and not entry.value.returns]
    return {
        **reply,
        **({"packed": packed} if packed else {}),
        "document": {**reply["document"], "tensors": tensors_of(entries)},
        "sharded": [entry.path for entry in entries if entry.value.offsets is not None],
        "absent": {entry.path: entry.value.absence for entry in absent},
    }


class Census:
    """Its methods need a turn."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self.latest_models: list[Json] | None = None
        self.latest_structures: dict[int, Json] = {}

    def forget(self) -> None:
        self.latest_models = None
        self.latest_structures = {}

    def models(self) -> list[Json]:
        found = [{"name": t.name, "params": t.parameter_count()} for t in self._agent.targets()]
        self.latest_models = found or None
        return found

    def outline(self, target: Target, step: int, choice: int | None = None) -> Json:
        """A reply without its tensors. For a `choice` of model, with its modules and revision."""
        parts = [] if choice is None else target.parts()
        facts = self._agent.facts(step)
        if choice is not None:
            facts = {**facts, "memory": _memory(target)}
        reply: Json = {"step": step, "document": document_of(target, [], facts, parts)}
        if target.learns_in_parts():
            reply["sharded_state"] = True
        if choice is not None:
            reply["revision"] = self._agent.revisions.of(choice, target)
            if why := target.why_no_ops():
                reply["why_no_ops"] = why
            if target.is_unordered():
                reply["document"]["unordered"] = True
        return reply

    def structure(self, target: Target, step: int, choice: int) -> Json:
        reply = with_tensors(self.outline(target, step, choice), target.entries())
        self.latest_structures[choice] = reply
        return reply

    def take(self, step: int) -> None:
        """After the first step. Nobody has asked, so what fails is left for a viewer to find."""

        def work(turn: Turn) -> None:
            self.models()
            self.structure(self._agent.target(), step, 0)

        with self._agent.unseen(), briskly():
            Errand(work, 0).run(Turn(step, True, discreet=True))
