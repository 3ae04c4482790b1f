"""A JAX array as a Value. Making one touches no buffer, and so never waits for a device."""

# mypy: allow-untyped-calls
from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy
from jax._src.array import ArrayImpl

from ..values import DONATED, DTYPES, NumpyValue, Tally
from . import kernels
from .shards import Shards, place_of

FREED = "the program no longer has it"


class Gone:
    """Stands in a tree for an array that has been freed."""

    at = None  # as arrays that cannot change have

    def __init__(self, form: Any, sharding: Any) -> None:
        self.shape = form.shape
        self.dtype = form.dtype
        self.sharding = sharding


def unwrapped(thing: Any) -> Any:
    """The array with the buffers, which for a typed key is that of its bits. Else None."""
    if type(thing) is ArrayImpl:
        return thing
    inside = getattr(thing, "_base_array", None) if isinstance(thing, jax.Array) else None
    return inside if type(inside) is ArrayImpl else None


def value_of(thing: Any) -> JaxValue | None:
    if isinstance(thing, (jax.Array, Gone, jax.ShapeDtypeStruct)):
        array = unwrapped(thing)
        return JaxValue(thing if array is None else array)
    return None


def number_of(thing: Any) -> float | None:
    """In the program's thread, which cannot donate the array meanwhile."""
    array = unwrapped(thing)
    if array is None or array.ndim or array.is_deleted() or not array.is_ready():
        return None
    if not place_of(array.sharding, ()).is_on_host or array.dtype.kind == "c":
        return None
    with jax.transfer_guard_device_to_host("allow"):
        return float(array.addressable_data(0))


def count_of(thing: Any) -> int | None:
    """From one device's copy, so that nothing is compiled. Under pmap that has an axis."""
    if type(thing) is not ArrayImpl or _why_unreadable(thing) or not thing.addressable_shards:
        return None
    own = thing.addressable_data(0)
    if own.size != 1 or own.dtype.kind not in "iu":
        return None
    with jax.transfer_guard_device_to_host("allow"):
        return int(own.item())


def _why_unreadable(array: Any) -> str | None:
    if isinstance(array, Gone):
        return FREED
    if isinstance(array, jax.ShapeDtypeStruct):
        return "it is only a shape, as from jax.eval_shape"
    if type(array) is not ArrayImpl:
        return "it is a tracer, which has no values"
    if array.is_deleted():
        return DONATED
    if array.sharding.memory_kind == "pinned_host":
        return "it is offloaded to pinned host memory"
    return None


def _is_weightless(dtype: str | None, shape: tuple[int, ...]) -> bool:
    is_key = dtype == "u32" and shape[-1:] == (2,)
    return is_key or (not shape and (dtype or "").startswith(("i", "u", "bool")))


class JaxValue(NumpyValue):
    """`data` is `Shards`, whose parts are NumPy's arrays; or in a copy, one of NumPy's itself."""

    compiles = True
    why_no_ops = "a JAX step is one compiled program, of which only the results can be seen"

    def __init__(self, array: Any) -> None:
        self.numpy = numpy
        self.identity = object()  # two leaves of a pytree are two weights, whatever they hold
        self.shape = tuple(array.shape)
        self.dtype = DTYPES.get(getattr(array.dtype, "name", ""))
        self.item_bytes = array.dtype.itemsize
        self.is_weightless = _is_weightless(self.dtype, self.shape)
        self.absence = _why_unreadable(array)
        self.is_gone = self.absence in (DONATED, FREED)
        if not self.dtype:
            self.absence = f"values of type {array.dtype} cannot be sent"
        self.data = numpy.empty(0)
        self.device = "meta"
        if type(array) in (ArrayImpl, Gone):
            self._place(array)

    def _place(self, array: Any) -> None:
        place = place_of(array.sharding, self.shape)
        self.device = place.device
        self.note = place.note
        self.copies = place.copies
        self.placement = place.boxes
        self.absence = self.absence or place.absence
        if place.sizes != self.shape and not place.absence:
            self.offsets = place.corner
            self.shards = math.prod(self.shape) // max(math.prod(place.sizes), 1)
        if not self.absence:
            self.data = Shards(array, place)

    def wait(self) -> None:
        if isinstance(self.data, Shards):
            self.data.wait()

    def tallies(self, skipped: int) -> Iterator[Tally] | None:
        is_on_device = isinstance(self.data, Shards) and self.count > kernels.FEW
        return self.data.tallies(skipped) if is_on_device else None

    def probed(self) -> Any:
        return self.reals(self.data.probed()) if isinstance(self.data, Shards) else super().probed()

    def norm(self) -> Any:
        return self.data.norm() if isinstance(self.data, Shards) else super().norm()

    def number_waits(self) -> bool:
        return False

    def number(self) -> Callable[[], float | None]:
        """JAX runs behind the program, which must not wait for it. The copy is the agent's own,
        since the program may donate its array to the next step."""
        if not isinstance(self.data, Shards):
            return super().number()
        kept = kernels.copy_of(self.data.first())
        return lambda: float(self.reals(kernels.fetch(kept))[0]) if kept.is_ready() else None
