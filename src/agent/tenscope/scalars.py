"""The numbers of the step under way. They stay as they were given until a viewer is to be told
them, and then it is the viewer's thread that waits for a GPU to send them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .errors import Contained, Refusal
from .frames import Json, real
from .values import value_of

MOST_SCALARS = 65  # one more than tenscope follows, so that it can say what it leaves out
MOST_LOSSES = 1024  # that add up to one step's


def _number(scalar: Any) -> Callable[[], float | None]:
    value = value_of(scalar)
    if not value:
        number = float(scalar)
        return lambda: number
    value.check_readable()
    if value.count != 1:
        raise Refusal(f"it has {value.count} values")
    return value.number()


def _sums(terms: dict[str, list[Callable[[], float | None]]]) -> Json | None:
    sums = {}
    for name, coming in terms.items():
        numbers = [number for term in coming if (number := term()) is not None]
        if len(numbers) < len(coming):
            return None
        sums[name] = real(sum(numbers))
    return sums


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

    def read(self) -> Callable[[], Json | None]:
        """What is returned gives None until all have arrived."""
        terms = {"loss": self.losses} if self.losses and self.has_all_losses else {}
        terms.update({name: [scalar] for name, scalar in list(self.named.items())})
        coming = {}
        for name in list(terms)[:MOST_SCALARS]:
            with Contained(f"reading the scalar '{name}'"):
                coming[name] = [_number(term) for term in terms[name]]
        return lambda: _sums(coming)
