"""The weights of bitsandbytes, decoded a part at a time on the device where they are."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import torch

from ..boxes import Box, index_of, position_of
from ..values import parts
from .fields import fields_of, table_of
from .values import TorchValue

PANEL_ROWS = 32  # of the layout that it changes to for inference on some CPUs


def _bytes_of(*tensors: Any) -> int:
    return sum(one.numel() * one.element_size() for one in tensors if one is not None)


class Packing(ABC):
    name: str
    shape: tuple[int, ...] | None = None  # None: that of the codes
    scale_bytes: int

    @abstractmethod
    def codes(self, stored: Any) -> Any:
        """Flat."""

    @abstractmethod
    def values_in(self, item_bytes: int) -> int:
        """One stored element."""

    @abstractmethod
    def decode(self, codes: Any, base: int, positions: Any, shape: tuple[int, ...]) -> Any:
        """The values at row-major positions. `codes` begin with those of position `base`."""

    def decode_run(
        self, codes: Any, base: int, start: int, stop: int, shape: tuple[int, ...]
    ) -> Any:
        return self.decode(codes, base, torch.arange(start, stop, device=codes.device), shape)


class FourBits(Packing):
    def __init__(self, state: Any) -> None:
        self._state = fields_of(state)
        self._nested = fields_of(self._state["state2"]) if self._state["nested"] else {}
        self._block: int = self._state["blocksize"]
        self._is_in_panels = self._state.get("packing_format_for_cpu", False)
        self.name = self._state["quant_type"]
        self.shape = tuple(self._state["shape"])
        tables = (one.get(key) for one in (self._state, self._nested) for key in ("absmax", "code"))
        self.scale_bytes = _bytes_of(*tables)

    def codes(self, stored: Any) -> Any:
        return stored.reshape(-1).view(torch.uint8)

    def values_in(self, item_bytes: int) -> int:
        return 2 * item_bytes

    def _table(self, fields: dict[str, Any], key: str, at: Any) -> Any:
        table = fields[key].data.reshape(-1)
        return table[at.to(table.device)].to(at.device)

    def _scales(self, blocks: Any) -> Any:
        scales = self._table(self._state, "absmax", blocks)
        if not self._nested:
            return scales.float()
        outer = self._table(self._nested, "absmax", blocks // self._nested["blocksize"])
        offset = torch.as_tensor(self._state["offset"]).to(blocks.device)
        return self._table(self._nested, "code", scales.long()) * outer + offset

    def decode(self, codes: Any, base: int, positions: Any, shape: tuple[int, ...]) -> Any:
        if self._is_in_panels:
            rows, columns = positions // shape[1], positions % shape[1]
            pair = rows // PANEL_ROWS * (shape[1] // 2) + columns // 2
            within = rows % PANEL_ROWS * 2 + columns % 2
            places = pair * PANEL_ROWS + within % PANEL_ROWS
            shifts = within // PANEL_ROWS * 4
            blocks = columns // self._block * shape[0] + rows
        else:
            places = (positions - base) // 2
            shifts = 4 - positions % 2 * 4
            blocks = positions // self._block
        nibbles = codes[places].long() >> shifts & 15
        return self._table(self._state, "code", nibbles) * self._scales(blocks)

    def decode_run(
        self, codes: Any, base: int, start: int, stop: int, shape: tuple[int, ...]
    ) -> Any:
        """Whole blocks take a few times less work than single values."""
        block = self._block
        if self._is_in_panels or start % block or stop % block:
            return super().decode_run(codes, base, start, stop, shape)
        every = torch.arange(256, device=codes.device)
        pairs = self._table(self._state, "code", torch.stack([every >> 4, every & 15], 1))
        own = codes[(start - base) // 2 : (stop - base) // 2]
        scales = self._scales(torch.arange(start // block, stop // block, device=codes.device))
        return pairs.index_select(0, own.int()).view(-1, block).mul_(scales[:, None]).view(-1)


class EightBits(Packing):
    name = "int8"

    def __init__(self, scales: Any) -> None:
        self._scales = scales
        self.scale_bytes = _bytes_of(scales)

    def codes(self, stored: Any) -> Any:
        return stored.reshape(-1)

    def values_in(self, item_bytes: int) -> int:
        return 1

    def decode(self, codes: Any, base: int, positions: Any, shape: tuple[int, ...]) -> Any:
        scales = self._scales.data.to(codes.device)[positions // shape[-1]]
        return codes[positions - base].float() * scales * (1 / 127)


def packing_of(module: Any, name: str, tensor: Any) -> Packing | None:
    """A layer keeps the scales too, or only, since a wrapper may replace its parameter."""
    holders = [fields_of(tensor)]
    if name == "weight":
        holders += [fields_of(module), fields_of(fields_of(module).get("state"))]
    elif name == "original":  # a parametrization decodes it
        holders += [fields_of(child) for _, child in table_of(module, "_modules")]
    for fields in holders:
        state = fields.get("quant_state")
        if type(state).__module__.startswith("bitsandbytes"):
            return FourBits(state)
        if fields.get("SCB") is not None and tensor.dtype == torch.int8:
            return EightBits(fields["SCB"])
    return None


class _Source(NamedTuple):
    packing: Packing
    codes: Any
    base: int  # the position of the first of them
    shape: tuple[int, ...]  # of the whole


class Decoded:
    """Stands for the values of a run, in some shape. Slicing it decodes the slice."""

    def __init__(self, source: _Source, first: int, shape: tuple[int, ...]) -> None:
        self._source = source
        self._first = first
        self.shape = shape

    def reshape(self, shape: Any) -> Decoded:
        flat = (math.prod(self.shape),)
        return Decoded(self._source, self._first, flat if shape == -1 else tuple(shape))

    def narrowed(self, first: int, shape: tuple[int, ...]) -> Decoded:
        return Decoded(self._source, self._first + first, shape)

    def __getitem__(self, cut: Box | slice) -> Any:
        source = self._source
        slices = cut if isinstance(cut, tuple) else (cut,)
        slices += (slice(None),) * (len(self.shape) - len(slices))
        ranges = [range(*one.indices(size)) for one, size in zip(slices, self.shape)]
        counts = [len(one) for one in ranges]
        if not all(counts):
            return source.codes.new_empty(counts, dtype=torch.float32)
        start = self._first + position_of([one[0] for one in ranges], self.shape)
        stop = self._first + position_of([one[-1] for one in ranges], self.shape) + 1
        if stop - start == math.prod(counts):
            run = source.packing.decode_run(source.codes, source.base, start, stop, source.shape)
            return run.view(counts)
        device = source.codes.device
        positions = torch.zeros((), dtype=torch.int64, device=device)
        for one, size in zip(ranges, self.shape):
            along = torch.arange(one.start, one.stop, one.step, device=device)
            positions = positions[..., None] * size + along
        return source.packing.decode(
            source.codes, source.base, positions + self._first, source.shape
        )


class PackedValue(TorchValue):
    """The decoded values of `stored`, which may be a shard."""

    def __init__(self, stored: TorchValue, packing: Packing) -> None:
        vars(self).update(vars(stored))
        self.shape = packing.shape or stored.shape
        self.dtype = "f32"
        self.item_bytes = 4
        stored_bytes = math.prod(stored.shape) * stored.item_bytes
        self.packed = packing.name, stored_bytes + packing.scale_bytes
        self.note = f"decoded from {packing.name}"
        if self.absence:
            return
        start = stored.start
        if start is None and stored.offsets is not None:
            start = position_of(stored.offsets, stored.shape)
            if stored.count and tuple(stored.data.shape[1:]) != stored.shape[1:]:
                self._lose("it is packed, and cut other than by rows")
                return
        each = packing.values_in(stored.item_bytes)
        whole = math.prod(self.shape)
        base = min((start or 0) * each, whole)
        source = _Source(packing, packing.codes(stored.data), base, self.shape)
        self.data = Decoded(source, base, self.shape)
        if start is not None:
            count = min(stored.count * each, whole - base)
            self.data = Decoded(source, base, (count,))
            self.start = base
            self.offsets = index_of(base, self.shape) if count else self.shape
            self.note += f"; in {self.shards} shards"

    def shaped(self, first: int, sizes: tuple[int, ...]) -> Any:
        if isinstance(self.data, Decoded):
            return self.data.narrowed(first, sizes)
        return super().shaped(first, sizes)

    def reals(self, part: Any) -> Any:
        return super().reals(part[:] if isinstance(part, Decoded) else part)

    def room_on_host(self) -> Any:
        return torch.empty(self.data.shape, dtype=torch.float32, device="cpu")

    def norm(self) -> Any:
        norms = [TorchValue(part[:]).norm().double() for part in parts(self.data, 1 << 22)]
        return torch.linalg.vector_norm(torch.stack(norms))
