"""Which module stands out in a step, against the steps before it. docs/runs/breaks.md has the
rule."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from .frames import Json, real
from .names import modules_above
from .scalars import root_of_squares
from .witness import Norms

MOST_SUSPECTS = 5
ACTIVATION_FACTOR = 4.0  # over its recent level, from which an output counts as blown up
GRADIENT_FACTOR = 2.0
LEAST_SHARE = 0.05  # of the largest module's gradient: smaller ones scatter, and move nothing
JUMP = 4.0  # between the rises of the modules before and after the one at which they begin

Levels = dict[str, float]


class Suspect(NamedTuple):
    module: str
    measure: str
    value: float
    recent: float | None

    @property
    def factor(self) -> float:
        if not math.isfinite(self.value):
            return math.inf
        return self.value / self.recent if self.recent else 0.0

    def text(self) -> str:
        if not math.isfinite(self.value):
            return f"{self.measure} is {'NaN' if math.isnan(self.value) else 'infinite'}"
        words = f"{self.measure} {self.value:.3g}"
        if not self.recent:
            return words
        factor = f"{self.factor:,.0f}" if 10 <= self.factor < 1e6 else f"{self.factor:.2g}"
        return f"{words}, {factor}× its recent {self.recent:.3g}"

    def record(self) -> Json:
        numbers = {"value": real(self.value), "recent": self.recent}
        return {"module": self.module, "measure": self.measure, **numbers, "text": self.text()}


def by_module(norms: Mapping[str, float], with_inner: bool) -> Levels:
    """Puts those of tensors together."""
    parts: dict[str, list[float]] = {}
    for path, norm in norms.items():
        for module in modules_above(path):
            parts.setdefault(module, []).append(norm)
            if not with_inner:
                break
    return {path: root_of_squares(own) for path, own in parts.items()}


def medians(steps: Iterable[Levels]) -> Levels:
    values: dict[str, list[float]] = {}
    for step in steps:
        for path, value in step.items():
            if math.isfinite(value):
                values.setdefault(path, []).append(value)
    return {path: statistics.median(own) for path, own in values.items()}


def _blown_up(now: Norms, past: Sequence[Norms]) -> list[Suspect]:
    """What follows the cause is spoilt too, so the first comes first."""
    recent = medians(one.activations for one in past)
    found = [Suspect(p, "activation", rms, recent.get(p)) for p, rms in now.activations.items()]
    # A module that makes a mask has never been finite.
    found = [one for one in found if one.recent is not None and one.factor >= ACTIVATION_FACTOR]
    greatest = max((one.factor for one in found), default=0.0)
    return [one for one in found if one.factor >= math.sqrt(greatest)]


def _gradients(now: Norms, past: Sequence[Norms]) -> list[Suspect]:
    """From the one nearest to the loss."""
    recent = medians(by_module(one.gradients, with_inner=False) for one in past)
    own = by_module(now.gradients, with_inner=False)
    order = [path for path in dict.fromkeys([*now.activations, *own]) if path in own]
    return [Suspect(path, "gradient", own[path], recent.get(path)) for path in reversed(order)]


def _source(gradients: list[Suspect]) -> Suspect | None:
    """A rise that begins inside the model reaches all that comes before it, and nothing after."""
    factors = [one.factor for one in gradients]
    greatest_after = 1.0
    for at, one in enumerate(gradients):
        is_jump = at > 0 and one.factor >= JUMP * greatest_after
        if is_jump and statistics.median(factors[at:]) >= JUMP * greatest_after:
            return one
        greatest_after = max(greatest_after, one.factor)
    return None


def suspects(now: Norms, past: Sequence[Norms]) -> tuple[list[Suspect], str]:
    """The likeliest first, and a remark on them or ""."""
    if blown_up := _blown_up(now, past):
        is_first = blown_up[0].module == next(iter(now.activations))
        remark = "that is the first output of the step: look at the batch" if is_first else ""
        return blown_up[:MOST_SUSPECTS], remark
    gradients = _gradients(now, past)
    largest = max((one.value for one in gradients if math.isfinite(one.value)), default=0.0)
    risen = [one for one in gradients if one.factor >= GRADIENT_FACTOR]
    ranked = [one for one in risen if not one.value < LEAST_SHARE * largest]
    ranked.sort(key=lambda one: one.factor, reverse=True)
    if not ranked:
        ranked = sorted(gradients, key=lambda one: one.value, reverse=True)[:MOST_SUSPECTS]
        has_past = any(one.recent for one in ranked)
        why = "no module stands out from its past" if has_past else "no earlier step was seen"
        return ranked, f"{why}: these have the largest gradients" if ranked else ""
    remark = ""
    if source := _source(gradients):
        ranked = [source, *(one for one in ranked if one is not source)]
        remark = "the rise begins there: the gradients of the modules after it rose far less"
    elif 2 * len(risen) > len(gradients) > 1:
        remark = f"gradients rose in {len(risen)} of {len(gradients)} modules: look at the batch"
    return ranked[:MOST_SUSPECTS], remark
