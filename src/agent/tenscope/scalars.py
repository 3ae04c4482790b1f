"""The numbers of the step under way. They stay as they were given until a viewer is told them,
since reading one may wait for a GPU."""

from __future__ import annotations

from typing import Any

from .errors import Contained, Refusal
from .frames import Json, real
from .values import value_of

MOST_SCALARS = 65  # one more than tenscope follows, so that it can say what it leaves out
MOST_LOSSES = 1024  # that add up to one step's


def _number(scalar: Any) -> float:
    value = value_of(scalar)
    if not value:
        return float(scalar)
    value.check_readable()
    if value.count != 1:
        raise Refusal(f"it has {value.count} values")
    return float(value.reals(value.data)[0])


class Scalars:
    def __init__(self) -> None:
        self.named: dict[str, Any] = {}
        self.losses: list[Any] = []  # what backward() was called on
        self.has_all_losses = False  # the sum of only some would look like a fall in the loss

    def begin_step(self, watched: bool) -> None:
        self.named = {}
        self.losses = []
        self.has_all_losses = watched

    def add_loss(self, loss: Any) -> None:
        if self.has_all_losses and len(self.losses) < MOST_LOSSES:
            self.losses.append(loss)
        else:
            self.has_all_losses = False

    def read(self) -> Json:
        terms = {"loss": self.losses} if self.losses and self.has_all_losses else {}
        terms.update({name: [scalar] for name, scalar in list(self.named.items())})
        numbers = {}
        for name in list(terms)[:MOST_SCALARS]:
            with Contained(f"reading the scalar '{name}'"):
                numbers[name] = real(sum(map(_number, terms[name])))
        return numbers
