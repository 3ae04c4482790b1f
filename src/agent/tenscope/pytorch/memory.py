"""What training a model holds on each device of this process. It runs no op."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch

from ..frames import Json
from .fields import check_plain
from .values import local_part, shape_of
from .weights import Weight


class _Tally:
    """Counts each tensor once."""

    def __init__(self) -> None:
        self.devices: dict[str, Json] = {}
        self._seen: set[tuple[str, int]] = set()

    def add(self, use: str, tensor: Any, count: int | None = None) -> None:
        check_plain(tensor)
        local = local_part(tensor)
        shape = shape_of(local)
        if (use, id(tensor)) in self._seen or shape is None or local.is_meta:
            return
        self._seen.add((use, id(tensor)))
        uses = self.devices.setdefault(str(local.device), {})
        elements = math.prod(shape) if count is None else count
        uses[use] = uses.get(use, 0) + elements * local.dtype.itemsize


def _is_sharded(weight: Weight) -> bool:
    tensor = weight.stored.tensor
    return weight.stored.run is not None or local_part(tensor) is not tensor


def held(
    weights: Iterable[Weight], trained: set[int], state_of: Callable[[Any], dict[str, Any]]
) -> dict[str, Json]:
    """Bytes by device and use. A gradient counts even while zero_grad() has freed it. `weights`
    are given only where they are shards, since the structure has the size of the whole."""
    weights = list(weights)
    tally = _Tally()
    has_shards = any(_is_sharded(weight) for weight in weights)
    for weight in weights:
        stored = weight.stored.tensor
        learner = weight.learner.tensor
        state = state_of(learner)
        if has_shards:
            tally.add("weights", stored)
        if weight.is_deepspeeds:
            tally.add("gradients", stored)
            tally.add("optimizer", learner)  # the master copy
        elif state or (weight.trainable and weight.is_among(trained)):
            is_flat = learner is weight.flat  # which has its whole size during a step
            tally.add("gradients", learner, weight.trained_size if is_flat else None)
        elif learner.is_leaf and isinstance(learner.grad, torch.Tensor):
            tally.add("gradients", learner)
        for tensor in state.values():
            if shape_of(tensor):  # not the count of steps
                tally.add("optimizer", tensor)
    return tally.devices
