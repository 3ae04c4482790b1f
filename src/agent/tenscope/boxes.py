"""Runs of an array's elements in row-major order, as slices."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

Box = tuple[slice, ...]


def index_of(position: int, shape: Sequence[int]) -> tuple[int, ...]:
    index = []
    for size in reversed(shape):
        position, at = divmod(position, size)
        index.append(at)
    return tuple(reversed(index))


def position_of(index: Sequence[int], shape: Sequence[int]) -> int:
    position = 0
    for at, size in zip(index, shape):
        position = position * size + at
    return position


def sizes_of(box: Box) -> tuple[int, ...]:
    return tuple(one.stop - one.start for one in box)


def boxes(
    shape: Sequence[int], start: int = 0, stop: int | None = None, most: int | None = None
) -> Iterator[Box]:
    """The fewest boxes, each of at most `most` elements, that cover a run in its order."""
    stop = math.prod(shape) if stop is None else stop
    while start < stop:
        room = min(stop - start, most or stop)
        corner = index_of(start, shape)
        sizes = [1] * len(shape)
        for axis in reversed(range(len(shape))):
            sizes[axis] = min(shape[axis] - corner[axis], room)
            if sizes[axis] < shape[axis]:
                break
            room //= shape[axis]
        yield tuple(slice(at, at + size) for at, size in zip(corner, sizes))
        start += math.prod(sizes)
