"""The first NaN or Inf: where it arose, and copies of the tensors around it."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Callable

from .copies import Budget, Copies
from .document import document_of, inline_values
from .frames import Json
from .moments import statistics
from .probe import Probe
from .settings import rank_and_world
from .target import Entry, Target
from .values import Value

REPORT_VERSION = 1
MOST_TENSORS = 16
MOST_REPORTED_VALUES = 1 << 20  # of one tensor


class Fault:
    def __init__(self, summary: Json, values: dict[str, Value], budget: Budget) -> None:
        self._copies = Copies(budget)
        self.kept = self._copies.kept
        stamp = {"step": summary["step"], "settled": True}
        names = list(values)
        if len(names) > MOST_TENSORS:
            del names[MOST_TENSORS - 1 : -1]  # the last is the output
        for name in names:
            path = f"@fault:{name}"
            value = values[name]
            if value.absence:
                self._copies.keep_stats(path, value, stamp, {})
            elif not self._copies.keep(path, value, stamp):
                self._copies.keep_stats(path, value, stamp, statistics(value))
        self.summary: Json = {**summary, "rank": rank_and_world()[0], "tensors": list(self.kept)}
        self.summary["text"] = self._sentence()

    def close(self) -> None:
        self._copies.close()

    def _sentence(self) -> str:
        get = self.summary.get
        if get("phase") == "step":
            return f"{get('kind')} in {get('tensor')} after step {get('step')}"
        phase = "optimizer" if get("phase") == "optimizer" else f"{get('phase')} pass"
        verb = "came into" if get("inherited") else "made by"
        words = [f"{get('kind')} {verb} {get('op')} in the {phase} of step {get('step')}"]
        if get("argument"):
            words.append(f"given {get('argument')}")
        if get("module") is not None:
            words.append(f"in {get('module') or 'the root module'} ({get('module_type')})")
        if get("place"):
            words.append(f"at {get('place')}")
        if rank_and_world()[1] > 1:
            words.append(f"on rank {get('rank')}")
        return ", ".join(words)

    def write(self, path: str | None, target: Target | None, facts: Json) -> None:
        """A model document: the model's structure, and the values of the fault's tensors."""
        rank, world = rank_and_world()
        stem, extension = os.path.splitext(path or f"tenscope-nan-{os.getpid()}.json")
        path = os.path.abspath(stem + (f".rank{rank}" if world > 1 else "") + extension)
        entries = [Entry(name, kept.value) for name, kept in self.kept.items()]
        entries += target.entries() if target else []
        document = document_of(target, entries, facts, target.parts() if target else [])
        stats = {}
        for tensor, (name, kept) in zip(document["tensors"], self.kept.items()):
            stats[name] = statistics(kept.value) if kept.stats is None else kept.stats
            if kept.stats is None and kept.value.count <= MOST_REPORTED_VALUES:
                tensor.update(shape=tuple(kept.value.data.shape), values=inline_values(kept.value))
        document["metadata"]["fault"] = {"version": REPORT_VERSION, **self.summary, "stats": stats}
        document["notes"] = [self.summary["text"]]
        with open(f"{path}~", "w") as file:
            json.dump(document, file, allow_nan=False)
        os.replace(f"{path}~", path)
        self.summary = {**self.summary, "report": path}


class ArraySentinel(Probe):
    """Plain arrays have no ops to follow, so they are checked after each step."""

    def __init__(self, target: Target, budget: Budget, found: Callable[[Fault], None]) -> None:
        super().__init__()
        self._target = target
        self._budget = budget
        self._found = found

    def step_ended(self, step: int) -> None:
        values = {f"{path}@grad": value for path, value in self._target.gradients(None).items()}
        values.update({entry.path: entry.value for entry in self._target.entries()})
        for path, value in values.items():
            if value.is_real and not math.isfinite(float(value.norm())):
                stats = statistics(value)
                if stats["nan"] or stats["inf"]:
                    kind = "NaN" if stats["nan"] else "Inf"
                    summary = {"kind": kind, "phase": "step", "step": step, "tensor": path}
                    self._found(Fault(summary, {"output": value}, self._budget))
                    return
