"""A run's steps, in bounded memory: the latest whole, and the extremes of the rest."""

from __future__ import annotations

import functools
import math
from array import array
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from .frames import Json, real
from .phases import HOST_TIME

WHOLE_STEPS = 10_000
THINNED_STEPS = 10_000  # that stand for all older ones
SPAN = 64  # steps that are thinned at once
MOST_NAMES = 96  # in one step: its scalars, seconds and phases, and what a trainer logs
PHASE = "phases\0"  # begins the name of a phase among the figures


@functools.lru_cache(maxsize=256)
def _shared(names: tuple[str, ...]) -> tuple[str, ...]:
    return names


class Row:
    """A step. Its serial orders it among all that is recorded, and grows if the row does."""

    __slots__ = ("figures", "serial", "step")

    def __init__(self, serial: int, step: int, figures: Mapping[str, float]) -> None:
        self.step = step
        self.fill(serial, figures)

    def fill(self, serial: int, figures: Mapping[str, float]) -> None:
        names = _shared(tuple(figures)[:MOST_NAMES])
        self.figures = names, array("d", figures.values())[:MOST_NAMES]  # a reader sees a pair
        self.serial = serial

    def numbers(self) -> dict[str, float]:
        return dict(zip(*self.figures))

    def record(self) -> Json:
        record: Json = {"step": self.step}
        for name, number in zip(*self.figures):
            if name == PHASE + HOST_TIME:
                record[HOST_TIME] = True
            elif name.startswith(PHASE):
                record.setdefault("phases", {})[name[len(PHASE) :]] = real(number)
            else:
                record[name] = real(number)
        return record


def extremes(rows: list[Row]) -> list[Row]:
    """Those with the least and the greatest finite value of each scalar, and its first other."""
    least: dict[str, tuple[float, Row]] = {}
    greatest: dict[str, tuple[float, Row]] = {}
    broken: dict[str, Row] = {}
    for row in rows:
        for name, number in zip(*row.figures):
            if not math.isfinite(number):
                broken.setdefault(name, row)
            elif name not in least:
                least[name] = greatest[name] = number, row
            elif number < least[name][0]:
                least[name] = number, row
            elif number > greatest[name][0]:
                greatest[name] = number, row
    names = [name for name in least if not name.startswith(PHASE)][:MOST_NAMES]
    kept = {rows[0], *list(broken.values())[:MOST_NAMES]}
    kept.update(ends[name][1] for name in names for ends in (least, greatest))
    return [row for row in rows if row in kept]


class _Span(NamedTuple):
    width: int  # how many steps it stands for
    rows: list[Row]


def later_than(serial: int, rows: Iterable[Row]) -> list[Row]:
    """Of rows that come newest first."""
    found = []
    for row in rows:
        if row.serial <= serial:
            break
        found.append(row)
    return found


class Steps:
    """It thins a little at a time, so that no step of the program's waits long."""

    def __init__(self) -> None:
        self.whole: list[Row] = []
        self._spans: list[_Span] = []
        self._thinned = 0  # rows in those

    def add(self, row: Row) -> None:
        self.whole.append(row)
        if len(self.whole) < WHOLE_STEPS + SPAN:
            return
        span = _Span(SPAN, extremes(self.whole[:SPAN]))
        del self.whole[:SPAN]
        self._spans.append(span)
        self._thinned += len(span.rows)
        while self._thinned > THINNED_STEPS and len(self._spans) > 1:
            self._join_narrowest()

    def _join_narrowest(self) -> None:
        """So that all of the past is about equally thin."""
        widths = [span.width for span in self._spans]
        joined = list(map(int.__add__, widths, widths[1:]))
        at = joined.index(min(joined))
        rows = self._spans[at].rows + self._spans[at + 1].rows
        span = _Span(joined[at], extremes(rows))
        self._spans[at : at + 2] = [span]
        self._thinned -= len(rows) - len(span.rows)

    def thinned_before(self, serial: int) -> int | None:
        """The first whole step, if some that came after `serial` are thinned."""
        is_thinned = self._spans and serial < self.whole[0].serial - 1
        return self.whole[0].step if is_thinned else None

    def since(self, serial: int) -> list[Row]:
        """Newest first."""
        rows = later_than(serial, reversed(self.whole))
        if len(rows) == len(self.whole):
            older = (row for span in reversed(self._spans) for row in reversed(span.rows))
            rows += later_than(serial, older)
        return rows
