"""What a probe that takes inputs and outputs has to know of each call of a module."""

from __future__ import annotations

import os
from typing import Any

from .clock import Clock
from .evaluation import Evaluation
from .generation import Generation
from .target import Target
from .values import Value


def _wrapped_paths(target: Target) -> set[str]:
    """Those of the modules that hold all of the model's parameters."""
    owners = [path.split(".") if path else [] for path in target.paths_with_parameters()]
    shared = list(os.path.commonprefix(owners))
    return {".".join(shared[: depth + 1]) for depth in range(len(shared))}


class Calls:
    """Lightning, and an adapter's `generate`, call the model inside a wrapper and not the wrapper.
    That call then stands for the root's."""

    def __init__(self, target: Target, clock: Clock) -> None:
        self._target = target
        self.paths = target.paths_by_id()
        self.evaluation = Evaluation(target, self.paths, clock)
        self.generation = Generation(target, self.paths)
        self._wrapped = _wrapped_paths(target)

    def is_outermost(self) -> bool:
        return self._target.is_outermost(self.paths)

    def is_whole_model(self, module: Any) -> bool:
        return self.paths.get(id(module)) in {"", *self._wrapped}

    def paths_of(self, module: Any) -> list[str]:
        """Its own, and then the root's if it stands for that. None for another model's module."""
        path = self.paths.get(id(module))
        if path is None:
            return []
        return [path, ""] if path in self._wrapped and self.is_outermost() else [path]

    def add_notes(self, value: Value, module: Any, path: str) -> None:
        if path != self.paths[id(module)]:
            value.add_note(f"of {self.paths[id(module)]}, which is called in the model's place")
        if self.evaluation.is_under_way():
            value.add_note("of an evaluation batch")
        if self.generation.stage:
            value.add_note(self.generation.stage.note())
