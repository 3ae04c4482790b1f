"""Where an array's shards lie, and reads of them. Each is read on its own device, alone: nothing is
gathered, and no collective starts."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy

from ..boxes import Box, boxes, index_of, position_of, sizes_of
from ..frames import Json
from ..values import PROBED_ELEMENTS, Tally, cut_of
from . import kernels

# Elements for one kernel, which may allocate 8 bytes for each.
AT_ONCE_ON_CPU = 1 << 19
AT_ONCE_ELSEWHERE = 1 << 23

Index = tuple[int, ...]


class Place(NamedTuple):
    """What this process holds of an array."""

    device: str
    note: str | None
    absence: str | None
    is_on_host: bool
    copies: int  # of each shard
    corner: Index  # of the box that its shards fill, in the whole
    sizes: Index
    boxes: tuple[
        tuple[Any, Index], ...
    ]  # a device for each different shard, and its corner in that


def _platform_of(device: Any) -> str:
    """JAX calls CUDA's and ROCm's both "gpu", except where it prints one."""
    return str(device).partition(":")[0] if device.platform == "gpu" else str(device.platform)


def _number_of(device: Any) -> int:
    """As this machine counts them."""
    return int(device.client.local_devices().index(device))


def _name_of(devices: Sequence[Any]) -> str:
    """As in cuda:0, cuda:0-7 or cuda:0,2."""
    platform = _platform_of(devices[0])
    if platform == "cpu" and len(devices[0].client.local_devices()) == 1:
        return "cpu"
    numbers = sorted(map(_number_of, devices))
    if len(numbers) > 1 and numbers[-1] - numbers[0] == len(numbers) - 1:
        return f"{platform}:{numbers[0]}-{numbers[-1]}"
    return f"{platform}:{','.join(map(str, numbers))}"


def accelerators() -> list[Json]:
    found = []
    for device in jax.local_devices():
        if stats := device.platform != "cpu" and device.memory_stats():
            sizes = {"used": stats.get("bytes_in_use"), "capacity": stats.get("bytes_limit")}
            known = {key: size for key, size in sizes.items() if size is not None}
            found.append({"name": _name_of([device]), **known})
    return found


def _note_on(sharding: Any, shape: Index, held: str) -> str | None:
    devices = len(sharding.device_set)
    piece = sharding.shard_shape(shape)
    shards = math.prod(shape) // max(math.prod(piece), 1)
    if shards <= 1:
        return f"the same on {devices} devices" if devices > 1 else None
    note = f"in {shards} shards of {list(piece)}"
    spec = getattr(sharding, "spec", None)
    if "pmap" in f"{type(sharding).__name__} {spec}".lower():
        note += "; as under pmap, axis 0 is the device, so a copy on each counts each time"
    elif spec:
        note += f", as P({', '.join(map(repr, spec))})"
    if devices > shards:
        note += f", each on {devices // shards} devices"
    return note + (f"; this rank holds [{held}]" if held else "")


@functools.lru_cache(maxsize=1024)
def place_of(sharding: Any, shape: Index) -> Place:
    indices = sharding.addressable_devices_indices_map(shape)
    if not indices:
        return Place("remote", None, "it lies on other ranks", False, 1, (), (), ())
    corners: dict[Index, Any] = {}
    for device, index in indices.items():
        corners.setdefault(tuple(one.start or 0 for one in index), device)
    piece = sharding.shard_shape(shape)
    corner = tuple(map(min, zip(*corners)))
    sizes = tuple(max(at) - min(at) + size for at, size in zip(zip(*corners), piece))
    fills_box = len(corners) * math.prod(piece) == math.prod(sizes)
    held = ", ".join(f"{at}:{at + size}" for at, size in zip(corner, sizes))
    devices = list(indices)
    return Place(
        _name_of(devices),
        _note_on(sharding, shape, held if sizes != shape and fills_box else ""),
        None if fills_box else "this rank's shards do not lie side by side",
        devices[0].platform == "cpu",
        len(devices) // len(corners),
        corner,
        sizes,
        tuple((one, tuple(a - b for a, b in zip(at, corner))) for at, one in corners.items()),
    )


class Norm:
    """Devices work on it until float() is called."""

    def __init__(self, squares: list[Any], divisor: float = 1.0) -> None:
        self._squares = squares
        self._divisor = divisor

    def __truediv__(self, divisor: float) -> Norm:
        return Norm(self._squares, self._divisor * divisor)

    def __float__(self) -> float:
        return math.sqrt(sum(float(kernels.fetch(one)) for one in self._squares)) / self._divisor


class Shards:
    """This process's part of an array. Slices of it are copies in main memory."""

    def __init__(self, array: Any, place: Place) -> None:
        self._array = array
        self._place = place
        self._at_once = AT_ONCE_ON_CPU if place.is_on_host else AT_ONCE_ELSEWHERE
        self.shape = place.sizes
        self.dtype = array.dtype

    def first(self) -> Any:
        return self._array.addressable_data(0)

    def _pieces(self) -> list[tuple[Index, Any]]:
        """Each different shard, as an array on one device, with its corner."""
        by_device = {shard.device: shard.data for shard in self._array.addressable_shards}
        return [(corner, by_device[device]) for device, corner in self._place.boxes]

    def wait(self) -> None:
        kernels.check_thread()
        self._array.block_until_ready()

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return self[tuple(slice(0, size) for size in self.shape)]

    def __getitem__(self, box: Box) -> Any:
        spans = [range(*one.indices(size)) for one, size in zip(box, self.shape)]
        ranges = [(span.start, len(span), span.step) for span in spans]
        window = numpy.empty([len(span) for span in spans], self.dtype)
        for corner, piece in self._pieces():
            cut = cut_of(ranges, corner, piece.shape)
            if all(cut.counts):
                there = tuple(slice(at, at + count) for at, count in zip(cut.corner, cut.counts))
                window[there] = kernels.window(piece, cut.slices)
        return window

    def _position(self, corner: Index, box: Box, position: int) -> int:
        """In all of this, of a position in a box of a shard."""
        index = index_of(position, sizes_of(box))
        return position_of([a + b.start + c for a, b, c in zip(corner, box, index)], self.shape)

    def tallies(self, skipped: int) -> Iterator[Tally]:
        for corner, piece in self._pieces():
            for box in boxes(piece.shape, min(skipped, piece.size), most=self._at_once):
                tally = kernels.tally(piece, box)
                at = {name: self._position(corner, box, one) for name, one in tally.at.items()}
                yield tally._replace(at=at)
            skipped = max(skipped - piece.size, 0)

    def norm(self) -> Norm:
        pieces = [piece for _, piece in self._pieces()]
        parts = [(one, box) for one in pieces for box in boxes(one.shape, most=self._at_once)]
        return Norm(kernels.sums_of_squares(parts))

    def probed(self) -> Any:
        pieces = [piece for _, piece in self._pieces()]
        stride = math.prod(self.shape) // PROBED_ELEMENTS | 1
        return numpy.concatenate([kernels.every(piece, stride) for piece in pieces])
