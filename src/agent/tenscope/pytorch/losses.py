"""Finds the loss and the loss scale of a script that reports neither, while someone looks."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch

from ..errors import Contained
from .ops import in_backward


class Losses:
    def __init__(self, found: Callable[[Any], None], scaler_updated: Callable[[], None]) -> None:
        self._found = found
        self._scaler_updated = scaler_updated
        self.scaling = False  # the op under way multiplies the loss by its scale
        self._patches: list[tuple[Any, str, Any, Any]] = []
        self._scaler: Callable[[], Any] = lambda: None
        self._scaled: tuple[int, Any] = (0, None)  # the id() of a scaled loss, and the plain one

    def scale(self) -> float:
        scaler = self._scaler()
        return float(scaler.get_scale()) if scaler else 1.0

    def look(self, wanted: bool) -> None:
        if wanted and not self._patches:
            self._patch(torch.autograd, "backward", self._backward)
            self._patch(torch.amp.GradScaler, "scale", self._scale)
            self._patch(torch.amp.GradScaler, "update", self._update)
        while self._patches and not wanted:
            owner, name, original, patched = self._patches.pop()
            if getattr(owner, name) is patched:
                setattr(owner, name, original)

    def _patch(self, owner: Any, name: str, around: Callable[[Any, Any], Any]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def patched(*args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_compiling():
                return original(*args, **kwargs)
            return around(args, functools.partial(original, *args, **kwargs))

        setattr(owner, name, patched)
        self._patches.append((owner, name, original, patched))

    def _scale(self, args: Any, call: Callable[[], Any]) -> Any:
        self._scaler = weakref.ref(args[0])
        self.scaling = True
        try:
            scaled = call()
        finally:
            self.scaling = False
        if len(args) == 2 and isinstance(args[1], torch.Tensor):
            self._scaled = id(scaled), args[1]
        return scaled

    def _update(self, args: Any, call: Callable[[], Any]) -> Any:
        with Contained("following the loss scale"):
            if args[0].is_enabled():
                self._scaler_updated()
        return call()

    def _backward(self, args: Any, call: Callable[[], Any]) -> Any:
        (scaled, plain) = self._scaled
        self._scaled = (0, None)
        loss = args[0] if args else None
        with Contained("finding the loss"):
            again = in_backward() or torch.overrides.has_torch_function((loss,))
            if isinstance(loss, torch.Tensor) and not again and loss.numel() == 1:
                self._found(plain if id(loss) == scaled else loss)
        return call()
