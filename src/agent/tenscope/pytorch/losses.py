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
    def __init__(self, found: Callable[[Any], None]) -> None:
        self._found = found
        self._patches: list[tuple[Any, str, Any, Any]] = []
        self._scaler: Callable[[], Any] = lambda: None
        self._scaled: tuple[int, Any] = (0, None)  # the id() of a scaled loss, and the plain one

    def scale(self) -> float:
        scaler = self._scaler()
        return float(scaler.get_scale()) if scaler else 1.0

    def look(self, wanted: bool) -> None:
        if wanted and not self._patches:
            self._patch(torch.autograd, "backward", self._after_backward)
            self._patch(torch.amp.GradScaler, "scale", self._after_scale)
        while self._patches and not wanted:
            owner, name, original, patched = self._patches.pop()
            if getattr(owner, name) is patched:
                setattr(owner, name, original)

    def _patch(self, owner: Any, name: str, after: Callable[[Any, Any], None]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def patched(*args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            if not torch.compiler.is_compiling():
                with Contained("finding the loss"):
                    after(args, result)
            return result

        setattr(owner, name, patched)
        self._patches.append((owner, name, original, patched))

    def _after_scale(self, args: Any, result: Any) -> None:
        self._scaler = weakref.ref(args[0])
        if len(args) == 2 and isinstance(args[1], torch.Tensor):
            self._scaled = id(result), args[1]

    def _after_backward(self, args: Any, result: Any) -> None:
        (scaled, plain), self._scaled = self._scaled, (0, None)
        loss = args[0] if args else None
        overridden = torch.overrides.has_torch_function((loss,))  # it then comes here twice
        if (
            isinstance(loss, torch.Tensor)
            and loss.numel() == 1
            and not in_backward()
            and not overridden
        ):
            self._found(plain if id(loss) == scaled else loss)
