"""The numbers of the step under way. They stay as they were given until it ends, and then it is the
viewer's thread that waits for a GPU to send them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Optional

from .errors import Contained, Refusal
from .values import value_of

MOST_SCALARS = 65  # one more than tenscope follows, so that it can say what it leaves out
MOST_TERMS = 1024  # that make up one scalar

Coming = Callable[[], Optional[float]]  # gives None until the number has arrived
Pending = Callable[[], Optional[dict[str, float]]]  # and until all of a step's have
Combine = Callable[[list[float]], float]


class Term(NamedTuple):
    """Each is a number, or an array of one value that nothing will write to."""

    value: Any
    scale: Any = 1.0  # that it is still multiplied by


def root_of_squares(numbers: list[float]) -> float:
    return math.nan if any(map(math.isnan, numbers)) else math.hypot(*numbers)


def _number(scalar: Any) -> Coming:
    value = None if type(scalar) in (float, int) else value_of(scalar)
    if not value:
        number = float(scalar)
        return lambda: number
    value.check_readable()
    if value.count != 1:
        raise Refusal(f"it has {value.count} values")
    return value.number()


def _is_plain(term: Term) -> bool:
    return type(term.value) is float and type(term.scale) is float and term.scale == 1


def _coming(terms: list[Term], combine: Combine) -> Coming:
    if all(map(_is_plain, terms)):
        number = combine([term.value for term in terms])
        return lambda: number
    pairs = [(_number(term.value), _number(term.scale)) for term in terms]

    def arrived() -> float | None:
        numbers = []
        for get_value, get_scale in pairs:
            value = get_value()
            scale = get_scale()
            if value is None or scale is None:
                return None
            numbers.append(value / scale if scale else math.nan)
        return combine(numbers)

    return arrived


def _arrived(scalars: dict[str, Coming]) -> dict[str, float] | None:
    numbers = {}
    for name, scalar in scalars.items():
        number = scalar()
        if number is None:
            return None
        numbers[name] = number
    return numbers


class Scalars:
    def __init__(self) -> None:
        self.begin_step(watched=False)

    def begin_step(self, watched: bool) -> None:
        self.named: dict[str, Any] = {}  # by the program
        self.rates: dict[str, Any] = {}  # "lr", and then the others
        self.losses: list[Term] = []  # what backward() was called on
        self.norms: list[Term] = []  # of gradients before clipping, which have none in common
        self.is_whole = watched  # the sum of only some losses would look like a fall in the loss
        self.is_sampled = False  # so that a GPU may be waited for
        self.is_clipped = False  # known only of a sampled step

    def add_loss(self, loss: Term) -> None:
        if self.is_whole and len(self.losses) < MOST_TERMS:
            self.losses.append(loss)
        else:
            self.is_whole = False

    def _terms(self) -> dict[str, tuple[list[Term], Combine]]:
        """The first come before the program's own, and further learning rates after them."""
        terms: dict[str, tuple[list[Term], Combine]] = {}
        if self.is_whole and self.losses:
            terms["loss"] = self.losses, sum
        if self.is_whole and self.norms:
            terms["grad_norm"] = self.norms, root_of_squares
        rates = list(self.rates.items())
        for name, scalar in [*rates[:1], *list(self.named.items())]:
            terms[name] = [Term(scalar)], sum
        for name, scalar in rates[1:]:
            terms.setdefault(name, ([Term(scalar)], sum))
        return terms

    def read(self) -> Pending:
        """What is returned gives None until all have arrived."""
        scalars = {}
        for name, (terms, combine) in list(self._terms().items())[:MOST_SCALARS]:
            with Contained(f"reading the scalar '{name}'"):
                scalars[name] = _coming(terms, combine)
        return lambda: _arrived(scalars)
