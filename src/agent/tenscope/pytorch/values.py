"""A tensor as a Value. Of a DTensor only the local part is touched, so no collective starts."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable
from typing import Any

import torch

from ..boxes import index_of
from ..values import DTYPES, Value
from .cuda import Download

# On the CPU PyTorch sums squares one after another, which spoils the third digit of a large norm.
SUMMED_AT_ONCE = 1 << 12


def local_part(tensor: Any) -> Any:
    return tensor._local_tensor if hasattr(type(tensor), "_local_tensor") else tensor


def dtype_of(tensor: Any) -> str | None:
    return DTYPES.get(str(tensor.dtype).removeprefix("torch."))


def shape_of(tensor: Any) -> tuple[int, ...] | None:
    return None if torch.nn.parameter.is_lazy(tensor) or tensor.is_nested else tuple(tensor.shape)


def why_unreadable(tensor: Any) -> str | None:
    if torch.nn.parameter.is_lazy(tensor):
        return "it has not been initialized"
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return f"a {type(tensor).__name__} holds no plain values"
    if tensor.is_meta:
        return "it is on the meta device"
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
        return "it is sparse, nested or quantized"
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return "it is inside a function transform"
    if tensor.numel() and not tensor.untyped_storage().nbytes():
        return "its memory has been freed for now"
    return None


def _cutting_order(placements: Any, mesh: Any) -> list[int] | None:
    """The mesh's axes that cut a DTensor, in the order that they do. None unless that leaves a box.
    FSDP over tensor parallelism cuts last but is listed first, and so is marked as strided."""
    order: list[int] = []
    for axis in reversed(range(len(placements))):
        placement = placements[axis]
        kind = type(placement).__name__
        if kind == "Shard":
            order.insert(0, axis)
        elif kind == "_StridedShard":
            earlier = [mesh.size(one) for one in order if placements[one].dim == placement.dim]
            if math.prod(earlier) != placement.split_factor:
                return None
            order.append(axis)
        elif not placement.is_replicate():
            return None
    return order


class TorchValue(Value):
    def __init__(self, tensor: Any) -> None:
        local = local_part(tensor)
        self.absence = why_unreadable(local)
        self.dtype = dtype_of(local)
        self.item_bytes = local.dtype.itemsize
        self.device = str(local.device)
        self.shapeless = shape_of(local) is None
        self.shape = (0,) if self.shapeless else tuple(tensor.shape)
        if not self.dtype:
            self.absence = self.absence or f"values of type {local.dtype} cannot be sent"
        self.identity = id(tensor)
        if self.absence:
            self.data = torch.empty(0)
            return
        self.data = torch.Tensor.as_subclass(local.data, torch.Tensor)
        if local is not tensor:
            self._place(tensor.placements, tensor.device_mesh)
        elif local.numel():
            self.identity = self.device, local.data_ptr(), self.shape, local.stride(), self.dtype

    def _place(self, placements: Any, mesh: Any) -> None:
        offsets = [0] * len(self.shape)
        sizes = list(self.shape)
        coordinate = mesh.get_coordinate()
        order = _cutting_order(placements, mesh)
        for axis in order if order is not None and coordinate else []:
            cut = placements[axis].dim
            piece = -(-sizes[cut] // mesh.size(axis))
            start = min(sizes[cut], piece * coordinate[axis])
            offsets[cut] += start
            sizes[cut] = min(piece, sizes[cut] - start)
            self.shards *= mesh.size(axis)
        fits = tuple(sizes) == tuple(self.data.shape) or not (self.count or math.prod(sizes))
        if any(placement.is_partial() for placement in placements):
            self._lose("each rank has a term of it, and only a collective could add them up")
        elif not coordinate:
            self._lose("it lies on other ranks")
        elif order is None or not fits:
            self._lose(f"its shards cannot be put together: they are placed as {placements}")
        elif self.shards > 1:
            self.offsets = tuple(offsets)
            if not self.count:
                self.data = self.data.new_empty(sizes)
                self.offsets = self.shape
            held = (f"{at}:{at + size}" for at, size in zip(offsets, sizes))
            self.note = f"in {self.shards} shards; this rank holds [{', '.join(held)}]"

    def _lose(self, why: str) -> None:
        self.absence = why
        self.data = torch.empty(0)

    def keep_run(
        self, shape: tuple[int, ...], start: int, length: int, offset: int, shards: int
    ) -> None:
        """Narrows a flat tensor, in which a wrapper keeps its parts of several, down to one."""
        self.shape = shape
        self.shards = shards
        if not self.absence and self.count < offset + length:
            self._lose("it is not in memory now")
        if self.absence:
            return
        self.data = self.data.reshape(-1)[offset : offset + length]
        if shards == 1 and length == math.prod(shape):
            self.data = self.data.reshape(shape)
            return
        self.start = start
        past_the_end = shape or (1,)  # so that it is taken for no other rank's shard
        self.offsets = index_of(start, shape) if length else past_the_end
        held = f"values {start:,} to {start + length - 1:,}" if length else "none of it"
        self.note = f"flattened over {shards} ranks; this rank holds {held}"

    def raw(self, part: Any) -> bytes:
        dense = part.resolve_conj().resolve_neg().contiguous().cpu()
        return ctypes.string_at(dense.data_ptr(), dense.numel() * self.item_bytes)

    def reals(self, part: Any) -> Any:
        part = part.cpu() if part.device.type == "mps" else part  # it has no float64
        if part.is_complex():
            wide = part.to(torch.complex128).reshape(-1)
            return wide.abs().masked_fill(wide.isnan(), math.nan)
        return part.to(torch.float64, copy=True).reshape(-1)

    def number_waits(self) -> bool:
        return not self.data.is_cpu and not self.data.is_cuda

    def number(self) -> Callable[[], float | None]:
        return Download(self.reals(self.data)) if self.data.is_cuda else super().number()

    def room_on_host(self) -> Any:
        return torch.empty(self.data.shape, dtype=self.data.dtype, device="cpu")

    def norm(self) -> Any:
        data = self.data.float() if self.item_bytes == 1 else self.data
        summed_as = torch.float32 if self.item_bytes < 4 else None
        if not data.is_cpu or data.numel() <= SUMMED_AT_ONCE:
            return torch.linalg.vector_norm(data, dtype=summed_as)
        if data.is_contiguous():
            data = data.view(-1)
            whole = len(data) - len(data) % SUMMED_AT_ONCE
            blocks = [data[:whole].view(-1, SUMMED_AT_ONCE), data[None, whole:]]
            norms = torch.cat([torch.linalg.vector_norm(b, dim=1, dtype=summed_as) for b in blocks])
        else:
            norms = torch.linalg.vector_norm(data, dim=-1, dtype=summed_as)
        return torch.linalg.vector_norm(norms, dtype=torch.float64)

    def distance(self, reals: Any, others: Any) -> float:
        return float(torch.dist(reals, others))
