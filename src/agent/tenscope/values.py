"""One face for the arrays of every library. Nothing here writes to one."""

from __future__ import annotations

import copy
import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .boxes import Box, boxes, position_of, sizes_of
from .errors import Refusal
from .frames import MOST_DATA_BYTES, Json
from .framework import framework
from .names import joined
from .turns import OutOfReach

DONATED = "the program has donated or deleted it"
MOST_NESTING = 64
COPIED_AT_ONCE = 1 << 22  # elements
PROBED_ELEMENTS = 4096  # of each tensor, to tell how far a step moves it


class Tally(NamedTuple):
    """The statistics of a part of an array, as a device has worked them out."""

    size: int
    odd: dict[str, int]  # how many are "nan" and "inf"; the rest is of the others
    at: dict[str, int]  # where in the array the first "nan", "inf", "min" and "max" of the part are
    zeros: int
    low: float
    high: float
    scale: float  # the unit of what follows
    mean: float
    powers: Sequence[float]  # the sums of the deviations' second, third and fourth


class Value(ABC):
    """An array, of which this process may hold only a shard."""

    data: Any  # what is here
    dtype: str | None
    item_bytes: int
    shape: tuple[int, ...]  # of the whole
    shapeless = False  # `shape` then only stands in
    device: str
    identity: Hashable  # equal for tied arrays
    offsets: tuple[int, ...] | None = None  # of a shard in the whole
    start: int | None = None  # `data` is flat: the run of the whole from this row-major position
    shards = 1
    copies = 1  # of what is here, on this process's devices
    packed: tuple[str, int] | None = None  # the type and the bytes that it is decoded from
    undecoded = False  # it is packed, and shown as stored
    scale = 1.0  # that a gradient is still multiplied by
    note: str | None = None
    absence: str | None = None  # why it cannot be read
    is_gone = False  # the program has donated or freed it
    returns = False  # another will be in its place when the step ends
    is_weightless = False  # by its type: a counter, or a key for random numbers
    placement: Hashable = None  # differs if tallies() comes in another order
    why_no_ops: str | None = None  # in the programs that such arrays belong to
    compiles = False  # the first read of its kind takes far longer than the next

    @abstractmethod
    def raw(self, part: Any) -> bytes:
        """A part of `data`, row-major and little-endian."""

    @abstractmethod
    def reals(self, part: Any) -> Any:
        """A flat float64 copy of a part, where it lives: of complex values, the magnitudes."""

    @abstractmethod
    def room_on_host(self) -> Any:
        """An array in main memory that `data` can be copied into."""

    @abstractmethod
    def norm(self) -> Any:
        """The 2-norm of `data`, as something that float() takes. It need not wait for a GPU."""

    @abstractmethod
    def distance(self, reals: Any, others: Any) -> float:
        """The 2-norm of the difference between two results of reals()."""

    @property
    def count(self) -> int:
        return math.prod(self.data.shape)

    @property
    def held_bytes(self) -> int:
        return self.count * self.item_bytes

    @property
    def is_real(self) -> bool:
        return not self.absence and (self.dtype or "").startswith(("f", "bf"))

    def wait(self) -> None:  # noqa: B027
        """Until the program's own work on it is done, where that runs behind the program."""

    def tallies(self, skipped: int) -> Iterator[Tally] | None:
        """Of all but so many values. None where they are to be made from reals()."""
        return None

    def probed(self) -> Any:
        """As reals(): a few values from all over it, and always the same ones."""
        stride = self.count // PROBED_ELEMENTS | 1  # odd, or it would keep to a few columns
        return self.reals(self.data.reshape(-1)[::stride])

    def number_waits(self) -> bool:
        """Whether number() would make the program wait for a device."""
        return self.device != "cpu"

    def number(self) -> Callable[[], float | None]:
        """The only value, as it is now. What is returned gives None until a GPU has sent it."""
        number = float(self.reals(self.data)[0])
        return lambda: number

    def frozen(self, has_time: Callable[[], bool]) -> Value | None:
        """The same values, safe from what the program does next. None if the time runs out."""
        kept = copy.copy(self)
        kept.data = self.room_on_host()
        for index, box in enumerate(boxes(self.data.shape, most=COPIED_AT_ONCE)):
            if index and not has_time():
                return None
            kept.data[box] = self.data[box]
        return kept

    def add_note(self, note: str) -> None:
        self.note = f"{self.note}; {note}" if self.note else note

    def check_readable(self) -> None:
        if self.returns:
            raise OutOfReach("the step under way has taken the array")
        if self.absence:
            raise Refusal(f"no data: {self.absence}")

    def shaped(self, first: int, sizes: tuple[int, ...]) -> Any:
        """A view of flat `data`."""
        return self.data[first : first + math.prod(sizes)].reshape(sizes)

    def _pieces(self) -> Iterator[tuple[Sequence[int], Any]]:
        """What is here, as boxes of the whole in row-major order: their corners and values."""
        if self.start is None:
            yield self.offsets or [0] * len(self.shape), self.data
            return
        for box in boxes(self.shape, self.start, self.start + self.count):
            corner = [one.start for one in box]
            yield corner, self.shaped(position_of(corner, self.shape) - self.start, sizes_of(box))

    def window(self, ranges: Any, takes_runs: bool = False) -> tuple[Json, bytes]:
        """What is here of a window on the whole, and where in that window it belongs."""
        self.check_readable()
        if not _is_window(ranges, self.shape):
            raise Refusal(f"the window does not lie inside the shape {list(self.shape)}")
        cuts = [(cut_of(ranges, offsets, data.shape), data) for offsets, data in self._pieces()]
        cuts = [(cut, data) for cut, data in cuts if all(cut.counts)]
        count = sum(math.prod(cut.counts) for cut, _ in cuts)
        if count * self.item_bytes > MOST_DATA_BYTES:
            raise Refusal(f"the window is over the limit of {MOST_DATA_BYTES:,} bytes")
        place = _place_of([cut for cut, _ in cuts], [one[1] for one in ranges])
        if "run" in place and not takes_runs:
            raise Refusal("the window lies across flat shards, which takes a newer tenscope")
        return place, b"".join(self.raw(data[cut.slices]) for cut, data in cuts)


class Cut(NamedTuple):
    """Where a window and a box of the whole meet."""

    corner: list[int]  # in the window
    counts: list[int]
    slices: Box  # of the box


def cut_of(ranges: Any, offsets: Sequence[int], sizes: Sequence[int]) -> Cut:
    corner = []
    counts = []
    slices = []
    for (start, count, step), offset, size in zip(ranges, offsets, sizes):
        start -= offset
        first = min(count, max(0, _divided_up(-start, step)))
        end = min(count, max(first, _divided_up(size - start, step)))
        corner.append(first)
        counts.append(end - first)
        slices.append(slice(start + first * step, start + (end - 1) * step + 1, step))
    return Cut(corner, counts, tuple(slices))


def _place_of(cuts: list[Cut], window: list[int]) -> Json:
    """The cuts of a run of the whole are a run of the window. It is told as a box if it is one."""
    if len(cuts) == 1:
        return {"corner": cuts[0].corner, "counts": cuts[0].counts}
    origin = [0] * len(window)
    count = sum(math.prod(cut.counts) for cut in cuts)
    if window and count in (0, math.prod(window)):
        return {"corner": origin, "counts": window if count else origin}
    return {"run": [position_of(cuts[0].corner, window) if cuts else 0, count]}


def _divided_up(number: int, divisor: int) -> int:
    return -(-number // divisor)


def _is_window(ranges: Any, shape: tuple[int, ...]) -> bool:
    if not isinstance(ranges, list) or len(ranges) != len(shape):
        return False
    for one, size in zip(ranges, shape):
        if not isinstance(one, list) or [type(number) for number in one] != [int] * 3:
            return False
        start, count, step = one
        if start < 0 or count < 1 or not 1 <= step <= size or start + (count - 1) * step >= size:
            return False
    return True


# By the names that NumPy, ml_dtypes and the frameworks share.
DTYPES = {
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
    **{f"complex{bits}": f"c{bits}" for bits in (32, 64, 128)},
    "bool": "bool",
    "bfloat16": "bf16",
    "float8_e4m3fn": "f8e4m3",
    "float8_e4m3fnuz": "f8e4m3fnuz",
    "float8_e5m2": "f8e5m2",
    "float8_e5m2fnuz": "f8e5m2fnuz",
    "float8_e8m0fnu": "f8e8m0",
}


class NumpyValue(Value):
    """An array of NumPy, or of a library that NumPy can convert."""

    def __init__(self, array: Any) -> None:
        self.numpy = sys.modules["numpy"]
        plain = isinstance(array, (self.numpy.ndarray, self.numpy.generic))
        self.data = self.numpy.asarray(array) if plain else array
        self.identity = id(array)
        self.shape = tuple(array.shape)
        is_deleted = hasattr(type(array), "is_deleted") and array.is_deleted()
        self.device = "cpu" if plain or is_deleted else str(getattr(array, "device", "cpu"))
        self.dtype = DTYPES.get(getattr(array.dtype, "name", ""))
        self.item_bytes = getattr(array.dtype, "itemsize", 0)
        if not self.dtype:
            self.absence = f"values of type {array.dtype} cannot be sent"
        elif is_deleted:
            self.absence = DONATED
            self.is_gone = True

    def number_waits(self) -> bool:
        return type(self.data) is not self.numpy.ndarray

    def raw(self, part: Any) -> bytes:
        part = self.numpy.asarray(part)
        return bytes((part.byteswap() if part.dtype.byteorder == ">" else part).tobytes())

    def reals(self, part: Any) -> Any:
        numpy = self.numpy
        flat = self.numpy.asarray(part).reshape(-1)
        with numpy.errstate(all="ignore"):
            if flat.dtype.kind == "c":
                return numpy.where(numpy.isnan(flat), math.nan, abs(flat.astype("c16")))
            return flat.astype("f8")

    def room_on_host(self) -> Any:
        return self.numpy.empty(self.data.shape, self.data.dtype)

    def norm(self) -> Any:
        with self.numpy.errstate(all="ignore"):
            return math.hypot(*(self.numpy.linalg.norm(self.reals(p)) for p in parts(self.data)))

    def distance(self, reals: Any, others: Any) -> float:
        with self.numpy.errstate(all="ignore"):
            return float(self.numpy.linalg.norm(reals - others))


def parts(data: Any, most: int = 1 << 18, start: int = 0) -> Iterator[Any]:
    """Views that cover an array in row-major order, each of at most `most` elements."""
    if not start and math.prod(data.shape) <= most:
        yield data
    else:
        yield from (data[box] for box in boxes(data.shape, start, most=most))


def value_of(thing: Any) -> Value | None:
    """None for what is no array. Only libraries that the program has imported are used."""
    value = framework().value_of(thing)
    if value:
        return value
    if "numpy" in sys.modules and all(hasattr(thing, a) for a in ("__array__", "shape", "dtype")):
        return NumpyValue(thing)
    return None


def branches_of(tree: Any) -> list[tuple[Any, Any]]:
    if isinstance(tree, Mapping):
        return list(tree.items())
    keys = getattr(tree, "_fields", None) or range(len(tree))  # a named tuple has fields
    return list(zip(keys, tree))


def leaves(tree: Any, path: str = "", above: tuple[int, ...] = ()) -> Iterator[tuple[str, Value]]:
    """The arrays in nested dicts, lists and tuples, with their dotted paths."""
    if not isinstance(tree, (Mapping, list, tuple)):
        value = value_of(tree)
        if value:
            yield path, value
    elif id(tree) not in above and len(above) < MOST_NESTING:
        for key, branch in branches_of(tree):
            yield from leaves(branch, joined(path, str(key)), (*above, id(tree)))
