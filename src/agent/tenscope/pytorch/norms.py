"""The norm of the gradients before clipping. Where the program works it out, it is the program's
own figure: that costs nothing, equals its log, and is already put together from the ranks."""

# mypy: allow-untyped-calls
from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch

from ..errors import Contained
from ..imports import loaded
from . import fsdp
from .fields import parameters_in
from .patches import Patches, argument
from .values import TorchValue

SUMMED_PLAINLY = 1 << 16  # elements on the CPU, before rounding would show


class Clipper(NamedTuple):
    """A function that clips, and the places of its arguments."""

    module: str
    kind: str | None
    name: str
    max_norm: int
    parameters: int | None = None
    total_norm: int | None = None  # None if it returns that


# clip_grad_norm_ looks the first up in each call, so it is seen however it was imported.
PYTORCHS = [
    Clipper("torch.nn.utils.clip_grad", None, "_clip_grads_with_norm_", 1, 0, 2),
    Clipper("torch.nn.utils", None, "clip_grads_with_norm_", 1, 0, 2),
]
OLDER_PYTORCHS = [
    Clipper("torch.nn.utils.clip_grad", None, "clip_grad_norm_", 1, 0),
    Clipper("torch.nn.utils", None, "clip_grad_norm_", 1, 0),
]
TRAINERS = [
    Clipper("torch.distributed.fsdp", "FullyShardedDataParallel", "clip_grad_norm_", 1),
    Clipper("accelerate.accelerator", "Accelerator", "_clip_grad_norm_dtensor_aware", 2, 1),
    Clipper("transformers.trainer", "Trainer", "_mixed_mesh_grad_norm", 2),
]


class Clip(NamedTuple):
    norm: Any
    limit: Any
    parameters: frozenset[int]  # by id(); empty if they are not known, and then taken for all


class Clips:
    """Tells of each clipping, but not of those that it is made of."""

    def __init__(self, found: Callable[[Clip], None]) -> None:
        self._found = found
        self._is_inside = False

    def patch(self, patches: Patches) -> None:
        is_recent = hasattr(torch.nn.utils, "clip_grads_with_norm_")
        for one in [*(PYTORCHS if is_recent else OLDER_PYTORCHS), *TRAINERS]:
            patches.add(loaded(one.module, one.kind), one.name, functools.partial(self._clip, one))

    def _clip(self, clipper: Clipper, call: Any) -> Any:
        if self._is_inside:
            return call()
        self._is_inside = True
        try:
            result = call()
        finally:
            self._is_inside = False
        with Contained("finding the gradient norm"):
            self._found(_clip_of(clipper, call, result))
        return result


def _clip_of(clipper: Clipper, call: Any, norm: Any) -> Clip:
    if clipper.total_norm is not None:
        norm = argument(call, clipper.total_norm, "total_norm")
    parameters = None
    if clipper.parameters is not None:
        parameters = argument(call, clipper.parameters, "parameters")
    if isinstance(parameters, torch.Tensor):
        parameters = [parameters]
    known = parameters if isinstance(parameters, (list, tuple)) else []
    return Clip(norm, argument(call, clipper.max_norm, "max_norm"), frozenset(map(id, known)))


def measure(optimizers: Iterable[Any]) -> list[Any]:
    """A norm for each device, of all their gradients. None at all if they may be shards, which only
    a collective could put together."""
    parameters = {id(one): one for one in parameters_in(optimizers)}
    alike: dict[tuple[Any, Any], list[Any]] = {}
    for parameter in parameters.values():
        gradient = parameter.grad
        if gradient is None:
            continue
        is_plain = type(gradient) is torch.Tensor and gradient.layout == torch.strided
        if not is_plain or gradient.is_meta or fsdp.is_flattened(parameter):
            return []
        alike.setdefault((gradient.device, gradient.dtype), []).append(gradient)
    with torch.no_grad():
        return [_norm_of(gradients) for gradients in alike.values()]


def _norm_of(gradients: list[Any]) -> Any:
    """They have one device and one type."""
    first = gradients[0]
    most = SUMMED_PLAINLY if first.is_cpu else float("inf")
    small = [one for one in gradients if one.numel() <= most]
    norms = [TorchValue(one).norm() for one in gradients if one.numel() > most]
    if small:
        summed_as = torch.float32 if first.dtype.itemsize < 4 else None
        norms += torch._foreach_norm(small, 2, dtype=summed_as)
    return torch.linalg.vector_norm(torch.stack(norms))
