"""What a break on a spike or a rule has found: the step's batch, and each module's norms."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from .copies import Budget
from .fault import Fault
from .frames import Json, real
from .rules import SPIKE
from .settings import rank_and_world
from .suspects import by_module, medians, suspects
from .target import Target
from .witness import Batch, Norms

MOST_LOSSES = 64  # of micro-batches, in the summary


class RuleFault(Fault):
    stem = "break"

    def __init__(
        self, rule: str, step: int, finding: str, scalars: Mapping[str, float], budget: Budget
    ) -> None:
        summary = {
            "kind": SPIKE if rule == SPIKE else "rule",
            "phase": "step",
            "step": step,
            "rule": rule,
            "finding": f"{rule} in step {step}: {finding}",
            "scalars": {name: real(one) for name, one in scalars.items() if name != "step"},
            "module": None,
            "suspects": [],
            "remarks": [],
        }
        super().__init__(summary, {}, budget)
        self._norms: dict[str, dict[str, float]] = {}  # by measure, and then by module
        self._is_sharded = False

    def _sentence(self) -> str:
        get = self.summary.get
        words = [get("finding", "")]
        for first in get("suspects", [])[:1]:
            kind = f" ({get('module_type')})" if get("module_type") else ""
            words.append(f"in {first['module'] or 'the root module'}{kind}, {first['text']}")
        if rank_and_world()[1] > 1:
            words.append(f"on rank {get('rank')}")
        return "; ".join(words)

    def stack_lines(self) -> list[str]:
        others = [
            f"then {one['module'] or '(root)'}: {one['text']}"
            for one in self.summary["suspects"][1:]
        ]
        return [*others, *self.summary["remarks"]]

    def remark(self, text: str) -> None:
        self.summary["remarks"].append(text)

    def _weights(self, target: Target) -> dict[str, float]:
        """Of tied ones, the first."""
        entries = [one for one in target.entries() if one.kind != "buffer" and one.value.is_real]
        self._is_sharded = target.learns_in_parts() or any(one.value.offsets for one in entries)
        unique = {one.value.identity: one for one in reversed(entries)}
        return {one.path: float(one.value.norm()) for one in reversed(unique.values())}

    def add_modules(self, target: Target, now: Norms, past: Sequence[Norms]) -> None:
        past = [one for one in past if one.may_be_clipped == now.may_be_clipped]
        self._norms = {
            "weight": by_module(self._weights(target), with_inner=True),
            "gradient": by_module(now.gradients, with_inner=True),
            "activation": now.activations,
            "recent_gradient": medians(by_module(one.gradients, with_inner=True) for one in past),
            "recent_activation": medians(one.activations for one in past),
        }
        found, remark = suspects(now, past)
        if found:
            types = {part.path: part.type for part in target.parts()}
            self.summary.update(module=found[0].module, module_type=types.get(found[0].module))
            self.summary["suspects"] = [one.record() for one in found]
            self.summary["text"] = self._sentence()
        remarks = [
            (remark, remark),
            (now.may_be_clipped, "gradients are those that the optimizer got, after any clipping"),
            (self._is_sharded, "norms of weights and gradients are of this rank's shards"),
        ]
        self.summary["remarks"] += [text for holds, text in remarks if holds]

    def add_batches(self, batches: list[Batch], losses: list[float]) -> None:
        """The micro-batch with the highest loss has the plain names, the others their numbers."""
        batches = batches[-len(losses) :] if losses else batches
        has_losses = len(batches) == len(losses)
        kept = [i for i, batch in enumerate(batches) if batch]
        if not kept:
            self.remark("no module was seen to be called, so there is no batch")
            return
        first = kept[-1]
        if has_losses:
            first = max(kept, key=lambda i: math.inf if math.isnan(losses[i]) else losses[i])
        for i in sorted(kept, key=lambda i: i != first):
            which = f"micro-batch {i + 1} of {len(batches)}"
            which += f", with loss {losses[i]:.3g}" if has_losses else ""
            if len(batches) > 1:
                for _, value in batches[i]:
                    value.add_note(which)
                if i == first:
                    self.remark(f"@fault:batch:NAME is {which}; NAME:N is the Nth")
            self.add_batch(batches[i], "" if i == first else f":{i + 1}")
        if len(kept) < len(batches):
            self.remark(f"only {len(kept)} of {len(batches)} micro-batches were kept")
        if has_losses and len(losses) > 1:
            self.summary["losses"] = [real(loss) for loss in losses[:MOST_LOSSES]]

    def sample(self) -> Json | None:
        """Shards would have to come from all ranks."""
        if not self._norms or self._is_sharded:
            return None

        def square(measure: str, path: str) -> object:
            norm = self._norms.get(measure, {}).get(path)
            return None if norm is None else real(norm * norm)

        columns = ("weight", "gradient", "update", "activation")
        rows = [[path, *(square(one, path) for one in columns)] for path in self._paths()]
        return {"event": "sample", "step": self.summary["step"], "sharded": False, "modules": rows}

    def _paths(self) -> list[str]:
        return list({path: None for norms in self._norms.values() for path in norms})

    def _document(self, target: Target | None, facts: Json) -> Json:
        document = super()._document(target, facts)
        document["metadata"]["fault"]["modules"] = {
            path: {name: real(norms[path]) for name, norms in self._norms.items() if path in norms}
            for path in self._paths()
        }
        return document
