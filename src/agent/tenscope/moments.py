"""Exact statistics, computed in float64 where the array lives, a small part at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from .boxes import index_of, position_of
from .frames import Json, real
from .values import Tally, Value, parts

AT_ONCE_ON_CPU = 1 << 18  # elements
AT_ONCE_ELSEWHERE = 1 << 21


def _first(mask: Any) -> int:
    return int((mask * 1).argmax())


def _bounds(reals: Any) -> tuple[float, float]:
    if not len(reals):
        return 0.0, 0.0
    return float(reals.min()), float(reals.max())


class _Shape(NamedTuple):
    """Of some values: the 2-norm of their deviations, whose square might overflow, and their
    standardized third and fourth moments, which are zero if that is."""

    size: int = 0
    spread: float = 0.0
    skew: float = 0.0
    kurtosis: float = 0.0

    def powers(self, offset: float, unit: float) -> tuple[float, float]:
        """The sums of third and fourth powers, in `unit`, around `offset` units below the mean."""
        if not self.size:
            return 0.0, 0.0
        own = self.spread / unit / math.sqrt(self.size)
        second, third, fourth = own**2, self.skew * own**3, self.kurtosis * own**4
        return (
            self.size * (third + offset * (3 * second + offset**2)),
            self.size * (fourth + offset * (4 * third + offset * (6 * second + offset**2))),
        )

    def joined(self, more: _Shape, half_gap: float) -> _Shape:
        """The mean of `more` is twice `half_gap` above this one's."""
        size = self.size + more.size
        share = more.size / size
        spread = math.hypot(self.spread, more.spread, half_gap * math.sqrt(4 * self.size * share))
        if not 0 < spread < math.inf:
            return _Shape(size, spread)
        gap = half_gap / spread * 2
        ours = self.powers(-gap * share, spread)
        theirs = more.powers(gap * (1 - share), spread)
        skew = (ours[0] + theirs[0]) * math.sqrt(size)
        return _Shape(size, spread, skew, (ours[1] + theirs[1]) * size)


def _powers_of(deviations: Any) -> list[float]:
    """The sums of the second, third and fourth. Overwrites the deviations."""
    squares = deviations * deviations
    second = float(squares.sum())
    deviations *= squares
    squares *= squares
    return [second, float(deviations.sum()), float(squares.sum())]


def _shape_of(size: int, powers: Sequence[float], scale: float) -> _Shape:
    second, third, fourth = powers
    if not second:
        return _Shape(size)
    skew = third * math.sqrt(size) / second**1.5
    return _Shape(size, math.sqrt(second) * scale, skew, fourth * size / second**2)


class _Moments:
    def __init__(self) -> None:
        self.count = 0
        self.finite = 0
        self.zeros = 0
        self.odd = {"nan": 0, "inf": 0}
        self.at: dict[str, int] = {}
        self.low = math.inf
        self.high = -math.inf
        self.mean = 0.0
        self.shape = _Shape()

    def add(self, reals: Any) -> None:
        finite = reals
        low, high = _bounds(reals)
        if not math.isfinite(low) or not math.isfinite(high):
            finite = self._set_aside(reals)
            low, high = _bounds(finite)
        if len(finite):
            if low < self.low:
                self.low = low
                self.at["min"] = self.count + _first(reals == low)
            if high > self.high:
                self.high = high
                self.at["max"] = self.count + _first(reals == high)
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
        scale = 1.0
        powers_are_safe = largest == 0 or 1e-50 < largest < 1e50
        if not powers_are_safe:
            scale = largest
            finite = finite / scale
        mean = float(finite.sum()) / len(finite)  # on a GPU, mean() multiplies by a rounded 1/n
        finite -= mean
        self._join(len(finite), mean, _powers_of(finite), scale)

    def _join(self, size: int, mean: float, powers: Sequence[float], scale: float) -> None:
        share = size / (self.finite + size)
        half_gap = mean * scale / 2 - self.mean / 2
        self.shape = self.shape.joined(_shape_of(size, powers, scale), half_gap)
        self.mean = self.mean + half_gap * share + half_gap * share
        self.finite += size

    def add_tally(self, tally: Tally) -> None:
        """Tallies come shard by shard, so a later one may hold an earlier place."""
        self.count += tally.size
        for kind, count in tally.odd.items():
            self.odd[kind] += count
            if count:
                self.at[kind] = min(tally.at[kind], self.at.get(kind, tally.at[kind]))
        finite = tally.size - sum(tally.odd.values())
        if not finite:
            return
        if (tally.low, tally.at["min"]) < (self.low, self.at.get("min", 0)):
            self.low, self.at["min"] = tally.low, tally.at["min"]
        if (-tally.high, tally.at["max"]) < (-self.high, self.at.get("max", 0)):
            self.high, self.at["max"] = tally.high, tally.at["max"]
        self.zeros += tally.zeros
        self._join(finite, tally.mean, tally.powers, tally.scale)


def _place_in_whole(value: Value, position: int) -> int:
    if value.start is not None:
        return value.start + position
    if not value.offsets:
        return position
    index = index_of(position, value.data.shape)
    return position_of([at + offset for at, offset in zip(index, value.offsets)], value.shape)


class Scan:
    """The statistics of one tensor, which may take several turns."""

    def __init__(self) -> None:
        self._sums = _Moments()
        self._form: object = None
        self.stamp: Json = {}

    @property
    def count(self) -> int:
        return self._sums.count

    def advance(self, value: Value, stamp: Json, has_time: Callable[[], bool]) -> bool:
        """Reads at least one part. Returns whether that was all."""
        value.check_readable()
        form = value.shape, tuple(value.data.shape), value.offsets, value.dtype, value.placement
        if form != self._form:
            self._sums = _Moments()
            self._form = form
            self.stamp = stamp
        elif stamp != self.stamp:
            first = self.stamp.get("first_step", self.stamp["step"])
            self.stamp = {"step": stamp["step"], "first_step": first, "settled": False}
        for _ in self._add_parts(value):
            if not has_time():
                break
        return self.count == value.count

    def _add_parts(self, value: Value) -> Iterator[None]:
        tallies = value.tallies(self.count)
        if tallies is not None:
            return map(self._sums.add_tally, tallies)
        at_once = AT_ONCE_ON_CPU if value.device == "cpu" else AT_ONCE_ELSEWHERE
        return map(self._sums.add, map(value.reals, parts(value.data, at_once, self.count)))

    def result(self, value: Value) -> Json:
        """The "stats" object of the protocol."""
        sums = self._sums
        known = sums.finite > 0
        spread = sums.shape.spread
        has_shape = sums.low < sums.high and 0 < spread < math.inf
        length = math.hypot(spread, sums.mean * math.sqrt(sums.finite))
        return {
            "count": sums.count,
            **sums.odd,
            "zeros": sums.zeros,
            "min": sums.low if known else None,
            "max": sums.high if known else None,
            "mean": real(sums.mean) if known else None,
            "std": real(spread / math.sqrt(sums.finite - 1)) if sums.finite > 1 else None,
            "l2": real(length) if known else None,
            "skew": real(sums.shape.skew) if has_shape else None,
            "kurtosis": real(sums.shape.kurtosis) if has_shape else None,
            **{f"{kind}_at": _place_in_whole(value, at) for kind, at in sums.at.items()},
        }


def statistics(value: Value, tick: Callable[[], object] = lambda: None) -> Json:
    """All at once. `tick` is called between parts, and may raise."""

    def has_time() -> bool:
        tick()
        return True

    scan = Scan()
    scan.advance(value, {}, has_time)
    return scan.result(value)
