"""The numbers of the step under way. They stay as they were given until it ends, and are taken
when a GPU has sent them: the program does not wait for that."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple, Optional

from .errors import Contained, Refusal
from .framework import framework
from .values import value_of

MOST_SCALARS = 65  # one more than tenscope follows, so that it can say what it leaves out
MOST_TERMS = 1024  # that make up one scalar
OVERFLOW = "\0overflow"  # goes with a step's scalars to be judged, and is shown nowhere

Coming = Callable[[], Optional[float]]  # gives None until the number has arrived
Pending = Callable[[], Optional[dict[str, float]]]  # and until all of a step's have
Combine = Callable[[list[float]], float]


class Term(NamedTuple):
    """Each is a number, or an array of one value that nothing will write to. None is unknown."""

    value: Any
    scale: Any = 1.0  # that it is still multiplied by


Sums = dict[str, tuple[list[Term], Combine]]


def is_scalar(thing: Any) -> bool:
    return isinstance(thing, Real) or getattr(thing, "ndim", None) == 0


def root_of_squares(numbers: list[float]) -> float:
    return math.nan if any(map(math.isnan, numbers)) else math.hypot(*numbers)


def _number(scalar: Any, is_asked: bool) -> Coming:
    """Unless a viewer has asked for it, the program must not wait for a device."""
    number = float(scalar) if isinstance(scalar, Real) else framework().number_of(scalar)
    if number is not None:
        return lambda: number
    value = value_of(scalar)
    if not is_asked and (not value or value.number_waits()):
        raise Refusal("it is not at hand")
    if not value:
        converted = float(scalar)
        return lambda: converted
    value.check_readable()
    if value.count != 1:
        raise Refusal(f"it has {value.count} values")
    return value.number()


def _plain(terms: list[Term]) -> list[float] | None:
    """Nearly always they are numbers already, and each step pays for what is done with them."""
    numbers = []
    for value, scale in terms:
        if type(value) is not float or type(scale) is not float or not scale:
            return None
        numbers.append(value / scale)
    return numbers


def _coming(terms: list[Term], combine: Combine, is_asked: bool) -> Coming:
    pairs = [(_number(value, is_asked), _number(scale, is_asked)) for value, scale in terms]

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


def _arrived(scalars: dict[str, float | Coming]) -> dict[str, float] | None:
    numbers = {}
    for name, scalar in scalars.items():
        number = scalar() if callable(scalar) else scalar
        if number is None:
            return None
        numbers[name] = number
    return numbers


def coming(sums: Sums, is_asked: bool) -> Pending:
    """One that cannot be read is left out. Only a viewer's coming makes that worth a message."""
    scalars: dict[str, float | Coming] = {}
    for name, (terms, combine) in itertools.islice(sums.items(), MOST_SCALARS):
        numbers = _plain(terms)
        if numbers is not None:
            scalars[name] = float(combine(numbers))
        elif all(term.value is not None for term in terms):
            with Contained(f"reading the scalar '{name}'" if is_asked else None):
                scalars[name] = _coming(terms, combine, is_asked)
    return lambda: _arrived(scalars)


class Scalars:
    def __init__(self, is_late: bool = False) -> None:
        # The losses since the start, for as long as calls of the model are all that ends a step.
        self._early: list[Term] | None = None if is_late else []
        self._skipped = 0  # how many of them came to nothing
        self.begin_step(is_whole=False)

    def begin_step(self, is_whole: bool) -> None:
        self.named: dict[str, Any] = {}  # by the program
        self.rates: dict[str, Any] = {}  # "lr", and then the others
        self.losses: list[Term] = []  # what backward() was called on
        self.norms: list[Term] = []  # of gradients before clipping, which have none in common
        self.overflows: list[Term] = []  # not all 0 if a loss scaler skipped the update
        self.is_whole = is_whole  # the sum of only some losses would look like a fall in the loss
        self.is_sampled = False  # so that a GPU may be waited for
        self.is_clipped = False  # known only of a sampled step

    def add_loss(self, loss: Term) -> None:
        if self._early is not None:
            self._early = [*self._early, loss] if len(self._early) < MOST_TERMS else None
        if self.is_whole and len(self.losses) < MOST_TERMS:
            self.losses.append(loss)
        else:
            self.is_whole = False

    def take_skipped(self, overflows: list[Term]) -> Pending:
        """The figures of an update that is skipped must not be added to those of the next."""
        if self._early is None:
            losses, self.losses, self.norms = self.losses, [], []
        else:
            losses, self._skipped = self._early[self._skipped :], len(self._early)
            self.overflows = overflows
        return coming({"loss": (losses, sum), OVERFLOW: (overflows, sum)}, is_asked=False)

    def change_sign(self, sign: str) -> None:
        """The first step by a better sign than calls is all that the program has done so far."""
        self.is_whole = self._early is not None
        self.losses = self._early or []
        self._early = None
        if sign == "optimizer" and self._skipped:
            del self.losses[: self._skipped]
            self.overflows = []

    def _sums(self) -> Sums:
        """The first come before the program's own, and further learning rates after them."""
        sums: Sums = {}
        if self.is_whole and self.losses:
            sums["loss"] = self.losses, sum
        if self.is_whole and self.norms:
            sums["grad_norm"] = self.norms, root_of_squares
        if self.overflows:
            sums[OVERFLOW] = self.overflows, sum
        rates = list(self.rates.items())
        for name, scalar in [*rates[:1], *list(self.named.items())]:
            sums[name] = [Term(scalar)], sum
        for name, scalar in rates[1:]:
            sums.setdefault(name, ([Term(scalar)], sum))
        return sums

    def read(self, is_asked: bool) -> Pending:
        return coming(self._sums(), is_asked)
