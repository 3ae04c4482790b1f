"""Exact statistics, computed in float64 where the array lives, a small part at a time."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from .frames import Json, real
from .values import Value, parts


def _first(mask: Any) -> int:
    return int((mask * 1).argmax())


class _Moments:
    def __init__(self) -> None:
        self.count = self.finite = self.zeros = 0
        self.odd = {"nan": 0, "inf": 0}
        self.at: dict[str, int] = {}
        self.low, self.high = math.inf, -math.inf
        self.mean = 0.0
        self.spread = 0.0  # the 2-norm of the deviations, whose square might overflow

    def add(self, reals: Any) -> None:
        finite = reals
        if len(reals):
            low, high = float(reals.min()), float(reals.max())
            if not math.isfinite(low) or not math.isfinite(high):
                finite = self._set_aside(reals)
                low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0, 0)
        if len(finite):
            if low < self.low:
                self.low, self.at["min"] = low, self.count + _first(reals == low)
            if high > self.high:
                self.high, self.at["max"] = high, self.count + _first(reals == high)
            self._add_finite(finite, max(-low, high))
        self.count += len(reals)

    def _set_aside(self, reals: Any) -> Any:
        masks = {"nan": reals != reals, "inf": abs(reals) == math.inf}
        for kind, mask in masks.items():
            self.odd[kind] += int(mask.sum())
            if self.odd[kind] and kind not in self.at:
                self.at[kind] = self.count + _first(mask)
        return reals[~(masks["nan"] | masks["inf"])]

    def _add_finite(self, finite: Any, largest: float) -> None:
        self.zeros += int((finite == 0).sum())
        scale = largest if largest and not 1e-100 < largest < 1e100 else 1.0
        if scale != 1:
            finite = finite / scale
        mean = finite.mean()
        finite -= mean
        finite *= finite
        spread = math.sqrt(float(finite.sum())) * scale
        share = len(finite) / (self.finite + len(finite))
        half_gap = float(mean) * scale / 2 - self.mean / 2
        self.spread = math.hypot(self.spread, spread, half_gap * math.sqrt(4 * self.finite * share))
        self.mean = self.mean + half_gap * share + half_gap * share
        self.finite += len(finite)


def _place_in_whole(value: Value, position: int) -> int:
    whole, stride = 0, 1
    for axis in reversed(range(len(value.shape))):
        position, index = divmod(position, value.data.shape[axis])
        whole += (index + (value.offsets[axis] if value.offsets else 0)) * stride
        stride *= value.shape[axis]
    return whole


def statistics(value: Value, tick: Callable[[], object] = bool) -> Json:
    """The "stats" object of the protocol. `tick` is called between parts, and may raise."""
    value.check_readable()
    sums = _Moments()
    for part in parts(value.data, 1 << 18 if value.device == "cpu" else 1 << 21):
        tick()
        sums.add(value.reals(part))
    known = sums.finite > 0
    return {
        "count": sums.count,
        **sums.odd,
        "zeros": sums.zeros,
        "min": sums.low if known else None,
        "max": sums.high if known else None,
        "mean": real(sums.mean) if known else None,
        "std": real(sums.spread / math.sqrt(sums.finite - 1)) if sums.finite > 1 else None,
        "l2": real(math.hypot(sums.spread, sums.mean * math.sqrt(sums.finite))) if known else None,
        **{f"{kind}_at": _place_in_whole(value, at) for kind, at in sums.at.items()},
    }
