"""Holds on to the model's inputs until the step ends, in case a viewer pauses it meanwhile.
It needs no hook on modules, so compiled code goes on as it is, and it waits for no GPU."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import FrameType
from typing import Any

import torch

from ..keeper import Given, Keeper, Side
from ..ports import leaves_of
from ..values import Value
from .arguments import by_name
from .cuda import is_capturing
from .target import unwrapped
from .values import TorchValue

MOST_BYTES = 64 << 20  # that stay on their device for the rest of a step


class _Held(TorchValue):
    """It shares the tensor's memory and its count of changes, but not its graph."""

    def __init__(self, tensor: Any) -> None:
        super().__init__(tensor)
        self._alias = None if self.absence or tensor.is_inference() else tensor.detach()
        self._version = 0 if self._alias is None else self._alias._version

    def let_go(self) -> None:
        self.data = self._alias = None

    def frozen(self, has_time: Callable[[], bool]) -> Value | None:
        if self._alias is not None and self._alias._version != self._version:
            self.add_note("as the program has overwritten it since")
        self._alias = None
        return super().frozen(has_time)


def _held(thing: Any) -> Value | None:
    return _Held(thing) if isinstance(thing, torch.Tensor) else None


def _side_of(arguments: dict[str, Any]) -> Side:
    side = Side()
    side.leaves = leaves_of(arguments, side.leave_closed, _held)
    room = MOST_BYTES
    for _, _, value, _ in side.leaves:
        if value.held_bytes <= room:
            room -= value.held_bytes
        elif isinstance(value, _Held):
            value.let_go()
    return side


def hold_inputs(
    keeper: Keeper, unseen: Callable[[], AbstractContextManager[None]], frame: FrameType
) -> None:
    """`frame` is that of Module.__call__."""
    if not keeper.wants_inputs() or is_capturing() or torch._C._get_tracing_state():
        return
    is_evaluation = not torch.is_grad_enabled()
    if (given := keeper.given) and (is_evaluation or not given.is_evaluation):
        return
    call = frame.f_locals
    module = unwrapped(call["self"])
    with unseen():
        side = _side_of(by_name(module, call["args"], call["kwargs"]))
    keeper.given = Given(weakref.ref(module), side, is_evaluation)
