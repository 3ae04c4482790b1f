"""Finds the loss and the loss scale of a script that reports neither."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import torch

from ..errors import Contained
from ..imports import loaded
from .fields import fields_of
from .ops import in_backward
from .patches import Patches, argument
from .zero import ENGINE


def _nothing() -> None:
    return None


def _with_subclasses(kind: Any) -> Iterator[Any]:
    yield kind
    for subclass in kind.__subclasses__():
        yield from _with_subclasses(subclass)


def _is_loss(thing: Any) -> bool:
    return isinstance(thing, torch.Tensor) and thing.numel() == 1


def _overflows(scaler: Any) -> list[Any]:
    """A number for each optimizer and device, which is 0 if its gradients were finite."""
    states = fields_of(scaler).get("_per_optimizer_states", {}).values()
    return [found for state in states for found in state["found_inf_per_device"].values()]


class Losses:
    """After each backward pass it gives `found` the losses, and the scale that is still in them."""

    def __init__(
        self,
        before_backward: Callable[[], None],
        found: Callable[[list[Any], Any], None],
        scaler_updated: Callable[[list[Any]], None],
        unseen: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._unseen = unseen
        self._before_backward = before_backward
        self._found = found
        self._scaler_updated = scaler_updated
        self.scaling = False  # the op under way multiplies the loss by its scale
        self._scaler: Callable[[], Any] = _nothing
        self._has_scaled = False  # since the scaler's last update
        self._scaled: Callable[[], Any] = _nothing  # the latest loss that was
        self._plain: Any = None  # and what it was before
        self._in_engine = False

    def patch(self, patches: Patches) -> None:
        patches.add(torch.autograd, "backward", self._backward)
        for kind in _with_subclasses(torch.amp.GradScaler):
            patches.add(kind, "scale", self._scale)
            patches.add(kind, "update", self._update)
        engine = loaded(ENGINE, "DeepSpeedEngine")
        patches.add(engine, "backward", self._engine_backward)
        patches.add(engine, "scale", self._scale_for_engine)
        scaler = loaded("deepspeed.runtime.fp16.loss_scaler", "LossScalerBase")
        patches.add(scaler, "scale_loss", self._scale)

    def forget(self) -> None:
        self._has_scaled = False
        self._scaled = _nothing
        self._plain = None

    # The scale.

    def scale(self) -> float:
        """It may wait for a GPU."""
        scaler = self._scaler()
        if isinstance(scaler, torch.amp.GradScaler):
            return float(scaler.get_scale())
        return float(scaler.loss_scale) if scaler else 1.0

    def _scale_in_use(self) -> Any:
        """A number, or a tensor that the scaler will write to."""
        scaler = self._scaler() if self._has_scaled else None
        if not isinstance(scaler, torch.amp.GradScaler):
            return scaler.loss_scale if scaler else 1.0
        scale = fields_of(scaler).get("_scale")
        return scale if scaler.is_enabled() and scale is not None else 1.0

    def scale_of_gradients(self) -> Any:
        if not self._has_scaled:
            return 1.0
        states = fields_of(self._scaler()).get("_per_optimizer_states", {})
        is_unscaled = any(state["stage"].name != "READY" for state in states.values())
        return 1.0 if is_unscaled else self._scale_in_use()

    def _scale(self, call: Any) -> Any:
        self._scaler = weakref.ref(call.args[0])
        self._has_scaled = True
        return self._scale_for_engine(call)

    def _scale_for_engine(self, call: Any) -> Any:
        was_scaling = self.scaling
        self.scaling = True
        try:
            scaled = call()
        finally:
            self.scaling = was_scaling
        is_new = len(call.args) == 2 and scaled is not call.args[1]
        if is_new and isinstance(scaled, torch.Tensor) and not self._in_engine:
            with Contained("following the loss scale"), self._unseen():
                self._plain = call.args[1].detach()  # no backward pass may come to free its graph
                self._scaled = weakref.ref(scaled)
        return scaled

    def _update(self, call: Any) -> Any:
        with Contained("following the loss scale"):
            if call.args[0].is_enabled():
                self._scaler_updated(_overflows(call.args[0]))
                self.forget()
        return call()

    # The loss.

    def _backward(self, call: Any) -> Any:
        given = argument(call, 0, "tensors")
        losses = list(given) if isinstance(given, (list, tuple)) else [given]
        comes_again = in_backward() or torch.overrides.has_torch_function(losses)
        if comes_again or self._in_engine:
            return call()
        plain = self._plain if len(losses) == 1 and losses[0] is self._scaled() else None
        self._plain = None
        self._before_backward()
        result = call()
        with Contained("finding the loss"):
            if _is_loss(plain):
                self._found([plain], 1.0)
            else:
                self._found(list(filter(_is_loss, losses)), self._scale_in_use())
        return result

    def _engine_backward(self, call: Any) -> Any:
        """DeepSpeed returns the loss divided by the number of batches in a step, and not scaled."""
        self._in_engine = True
        try:
            loss = call()
        finally:
            self._in_engine = False
        with Contained("finding the loss"):
            self._found([loss] if _is_loss(loss) else [], 1.0)
        return loss
