"""Tells an evaluation batch from one that the model learns from."""

from __future__ import annotations

from typing import Any

from .clock import Clock
from .target import Target


class Evaluation:
    """A frozen part may run without gradients in a training batch, and a model may be trained in
    its evaluation mode. So gradients must be off for the root's whole call, or in that mode."""

    def __init__(self, target: Target, paths: dict[int, str], clock: Clock) -> None:
        self._target = target
        self._paths = paths
        self._clock = clock
        self._is_call_without_gradients = False

    def module_entered(self, module: Any) -> None:
        if self._paths.get(id(module)) == "":
            self._is_call_without_gradients = not self._target.has_gradients_on()

    def module_left(self, module: Any) -> None:
        if self._paths.get(id(module)) == "":
            self._is_call_without_gradients = False

    def is_under_way(self) -> bool:
        """Never in a program that only calls its model."""
        if self._clock.sign == "calls" or self._target.has_gradients_on():
            return False
        return self._is_call_without_gradients or not self._target.is_training()
