"""The first NaN or Inf: where it arose, and copies of the tensors around it."""

from __future__ import annotations

import itertools
import json
import math
import os
import sys
import tempfile
from collections.abc import Callable, Iterator

from .copies import Budget, Copies
from .document import document_of, inline_values
from .errors import Contained, describe, say
from .frames import Json
from .moments import statistics
from .names import numbered
from .places import stack_of, trail_of
from .probe import Probe
from .settings import rank_and_world
from .target import Entry, Target
from .tensor_file import write_tensors
from .values import Value

REPORT_VERSION = 1
MOST_TENSORS = 16  # of the op, and as many of the batch
MOST_NAMED = 3  # arrays that are not finite after a step, besides the first
MOST_NAME_BYTES = 48  # of a tensor of the batch
MOST_REPORTED_VALUES = 1 << 20  # of one tensor; a larger one goes in a file beside the report


class Fault:
    stem = "nan"  # in the name of its report

    def __init__(self, summary: Json, values: dict[str, Value], budget: Budget) -> None:
        self._copies = Copies(budget)
        self.kept = self._copies.kept
        self.summary: Json = {**summary, "rank": rank_and_world()[0], "batch": []}
        names = list(values)
        if len(names) > MOST_TENSORS:
            del names[MOST_TENSORS - 1 : -1]  # the last is the output
        self.summary["tensors"] = [self._keep(name, values[name]) for name in names]
        self.summary["text"] = self._sentence()

    def _keep(self, name: str, value: Value) -> str:
        path = f"@fault:{name}"
        stamp = {"step": self.summary["step"], "settled": True}
        if value.absence:
            self._copies.keep_stats(path, value, stamp, {})
        elif not self._copies.keep(path, value, stamp):
            self._copies.keep_stats(path, value, stamp, statistics(value))
        return path

    def add_batch(self, values: list[tuple[str, Value]], suffix: str = "") -> None:
        for name, value in values[:MOST_TENSORS]:
            stem = "batch:" + name.encode()[:MOST_NAME_BYTES].decode(errors="ignore") + suffix
            free = next(one for one in numbered(stem, ":") if f"@fault:{one}" not in self.kept)
            self.summary["batch"].append(self._keep(free, value))

    def sample(self) -> Json | None:
        """The modules' norms in its step, as the protocol has them, if it took those."""
        return None

    def close(self) -> None:
        self._copies.close()

    def _sentence(self) -> str:
        get = self.summary.get
        if get("phase") == "step":
            text = f"{get('kind')} in {get('tensor')} after step {get('step')}"
            if get("others"):
                text += f"; also not finite: {', '.join(self.summary['others'])}"
            return text + (" and more" if get("has_more") else "")
        phase = "optimizer" if get("phase") == "optimizer" else f"{get('phase')} pass"
        verb = "came into" if get("inherited") else "made by"
        op = get("op")
        if get("forward_op"):
            op = f"the gradient of {get('forward_op')}"
            op += "" if "backward" in str(get("op")) else f" ({get('op')})"
        words = [f"{get('kind')} {verb} {op} in the {phase} of step {get('step')}"]
        if get("argument"):
            words.append(f"given {get('argument')}")
        if get("origin"):
            words.append(f"from {get('origin')}")
        if get("module") is not None:
            words.append(f"in {get('module') or 'the root module'} ({get('module_type')})")
        if get("place"):
            words.append(f"at {get('place')}")
        if rank_and_world()[1] > 1:
            words.append(f"on rank {get('rank')}")
        return ", ".join(words) + (f": {get('source')}" if get("source") else "")

    def stack_lines(self) -> list[str]:
        lines = []
        for frame in self.summary.get("stack", ()):
            if frame.get("skipped"):
                lines.append(f"({frame['skipped']} more)")
            quote = f": {frame['source']}" if frame["source"] else ""
            place = frame["place"].rpartition("-packages/")[2]
            lines.append(f"{place} in {frame['function']}{quote}")
        return lines

    def tell(self, ending: str) -> None:
        report = self.summary.get("report")
        lines = [self.summary["text"], *self.stack_lines()]
        lines += [f"see tenscope {report}" if report else "", ending]
        say("\n  ".join(filter(None, lines)))

    def write(self, path: str | None, target: Target | None, facts: Json) -> None:
        """The evidence is too dear to lose to a folder that is missing or not ours to write in."""
        document = None
        with Contained("describing the model"):
            document = self._document(target, facts)
        document = document or self._document(None, facts)
        name = f"tenscope-{self.stem}-{os.getpid()}.json"
        choices = [_of_rank(path)] if path else []
        choices += [
            _unused(_of_rank(os.path.join(at, name))) for at in (".", tempfile.gettempdir())
        ]
        for choice in choices:
            try:
                self._save(os.path.abspath(choice), document)
                return
            except OSError as error:
                say(f"cannot write {choice}: {error.strerror or describe(error)}")

    def _document(self, target: Target | None, facts: Json) -> Json:
        """A model document: the model's structure, and the values of the fault's tensors."""
        entries = [Entry(name, kept.value) for name, kept in self.kept.items()]
        entries += target.entries() if target else []
        document = document_of(target, entries, facts, target.parts() if target else [])
        stats = {}
        for tensor, (name, kept) in zip(document["tensors"], self.kept.items()):
            stats[name] = statistics(kept.value) if kept.stats is None else kept.stats
            if kept.stats is None and kept.value.count <= MOST_REPORTED_VALUES:
                tensor.update(shape=tuple(kept.value.data.shape), values=inline_values(kept.value))
        document["metadata"]["fault"] = {"version": REPORT_VERSION, **self.summary, "stats": stats}
        return document

    def _save(self, path: str, document: Json) -> None:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        document["notes"] = [self.summary["text"], *self.stack_lines()]
        values = {name: kept.value for name, kept in self.kept.items() if kept.stats is None}
        if any(value.count > MOST_REPORTED_VALUES for value in values.values()):
            with Contained("writing the large tensors"):
                beside = f"{path}.safetensors"
                with open(beside, "wb") as large:
                    write_tensors(large, values)
                document["metadata"]["fault"]["values_file"] = os.path.basename(beside)
                document["notes"].append(f"the values of large tensors are in {beside}")
        with open(f"{path}~", "w") as file:
            file.write(json.dumps(document, allow_nan=False))
        os.replace(f"{path}~", path)
        self.summary = {**self.summary, "report": path}


def _of_rank(path: str) -> str:
    rank, world = rank_and_world()
    stem, extension = os.path.splitext(path)
    return f"{stem}.rank{rank}{extension}" if world > 1 else path


def _unused(path: str) -> str:
    """A process that is armed again keeps its earlier reports."""
    stem, extension = os.path.splitext(path)
    return next(one for one in numbered(stem, "-", extension) if not os.path.lexists(one))


class ArraySentinel(Probe):
    """Plain arrays have no ops to follow, so they are checked after each step."""

    def __init__(self, target: Target, budget: Budget, found: Callable[[Fault], None]) -> None:
        super().__init__()
        self._target = target
        self._budget = budget
        self._found = found

    def _suspects(self) -> list[Entry]:
        """Those whose norm is not finite. All norms are asked for before one is waited for."""
        gradients = self._target.gradients(None).items()
        entries = [Entry(f"{path}@grad", value, "parameter") for path, value in gradients]
        entries += sorted(self._target.entries(), key=lambda one: one.kind != "parameter")
        norms = [(one, one.value.norm()) for one in entries if one.value.is_real]
        return [one for one, norm in norms if not math.isfinite(float(norm))]

    def _faults(self, suspects: list[Entry]) -> Iterator[tuple[Entry, str]]:
        """Beside the weights, a mask or the best loss so far may well be infinite."""
        for entry in suspects:
            stats = statistics(entry.value)
            if stats["nan"]:
                yield entry, "NaN"
            elif stats["inf"] and (entry.kind == "parameter" or entry.is_moment):
                yield entry, "Inf"

    def step_ended(self, step: int) -> None:
        found = list(itertools.islice(self._faults(self._suspects()), MOST_NAMED + 2))
        if not found:
            return
        (first, kind), *others = found
        summary: Json = {"kind": kind, "phase": "step", "step": step, "tensor": first.path}
        if others:
            summary["others"] = [entry.path for entry, _ in others[:MOST_NAMED]]
            summary["has_more"] = len(others) > MOST_NAMED
        summary["stack"] = stack_of(trail_of(sys._getframe()))
        self._found(Fault(summary, {"output": first.value}, self._budget))
