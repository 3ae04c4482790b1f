"""The agent's own small programs, each on an array that lies on one device.

Only their results ever reach NumPy. Its view of one of the program's buffers would keep that from
being donated, and on an accelerator JAX would keep a copy of it in main memory."""

from __future__ import annotations

import contextlib
import functools
import math
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import numpy
from jax import lax
from jax import numpy as jnp
from jax._src import config

from ..boxes import Box, sizes_of
from ..errors import Refusal
from ..standin import codes_of
from ..values import Tally

FEW = 1 << 12  # elements, which are copied whole: that is quicker than to compile anything
CALLBACK_FILES = ("jax/_src/callback.py", "jax/_src/debugging.py")
# The program's settings that would refuse, log or change a kernel. Each is set for one thread, and
# an older JAX lacks some.
SETTINGS = {
    "enable_x64": True,
    "transfer_guard": "allow",
    "debug_nans": False,
    "debug_infs": False,
    "debug_key_reuse": False,
    "disable_jit": False,
    "no_tracing": False,
    "log_compiles": False,
    "explain_cache_misses": False,
    "numpy_dtype_promotion": "standard",
    "numpy_rank_promotion": "allow",
}


def check_thread() -> None:
    """A device that waits for a callback takes no other work, so both would wait for ever."""
    if any(code.co_filename.endswith(CALLBACK_FILES) for code in codes_of(sys._getframe())):
        raise Refusal("no array can be read in a callback of JAX's; call step() in the loop")


@contextlib.contextmanager
def _aside() -> Iterator[None]:
    check_thread()
    with contextlib.ExitStack() as stack:
        for name, value in SETTINGS.items():
            if hasattr(config, name):
                stack.enter_context(getattr(config, name)(value))
        if hasattr(jax, "set_mesh") and not jax.sharding.get_abstract_mesh().empty:
            stack.enter_context(jax.set_mesh(None))
        yield


def copy_of(array: Any) -> Any:
    """On the same device. It neither waits nor compiles."""
    with jax.transfer_guard("allow"):
        return jax.device_put(array, array.sharding, may_alias=False)


def fetch(own: Any) -> Any:
    with jax.transfer_guard_device_to_host("allow"):
        return numpy.asarray(own)


def _run(kernel: Any, array: Any, *arguments: Any) -> Any:
    """An array that is committed to no device would be moved to the program's default."""
    with jax.default_device(array.device):
        return kernel(array, *arguments)


# What is traced.


def _bits(array: Any) -> Any:
    """XLA may widen a whole array of a narrow type before it takes a part, and flush subnormals."""
    if not jnp.issubdtype(array.dtype, jnp.floating):
        return array
    return lax.bitcast_convert_type(array, f"uint{array.dtype.itemsize * 8}")


def _part(array: Any, starts: Any, sizes: tuple[int, ...]) -> Any:
    return lax.dynamic_slice(_bits(array), [starts[axis] for axis in range(array.ndim)], sizes)


def _widened(bits: Any) -> Any:
    """Of float32. A CPU takes its subnormal numbers for zero."""
    fraction = (bits & 0x7FFFFFFF).astype("float64") * 2.0**-149
    subnormal = jnp.where(bits >> 31 == 1, -fraction, fraction)
    normal = lax.bitcast_convert_type(bits, "float32").astype("float64")
    return jnp.where(bits & 0x7F800000 == 0, subnormal, normal)


def _reals(array: Any, starts: Any, sizes: tuple[int, ...]) -> Any:
    part = _part(array, starts, sizes).reshape(-1)
    if array.dtype == jnp.bfloat16:
        return _widened(part.astype("uint32") << 16)
    if array.dtype == jnp.float32:
        return _widened(part)
    if jnp.issubdtype(array.dtype, jnp.complexfloating):
        return jnp.where(jnp.isnan(part), math.nan, abs(part.astype("complex128")))
    if jnp.issubdtype(array.dtype, jnp.floating):
        part = lax.bitcast_convert_type(part, array.dtype)
    return part.astype("float64")


_with_sizes = functools.partial(jax.jit, static_argnums=2)


@_with_sizes
def _tenscope_box(array: Any, starts: Any, sizes: tuple[int, ...]) -> Any:
    return _part(array, starts, sizes)


@_with_sizes
def _tenscope_grid(array: Any, ranges: Any, sizes: tuple[int, ...]) -> Any:
    axes = [ranges[axis, 0] + ranges[axis, 1] * jnp.arange(n) for axis, n in enumerate(sizes)]
    return _bits(array).at[jnp.ix_(*axes)].get(mode="clip")


@functools.partial(jax.jit, static_argnums=1)
def _tenscope_every(array: Any, stride: int) -> Any:
    return _bits(array).reshape(-1)[::stride]


def _sums(*terms: Any) -> Any:
    """One reduction of several arrays is one loop, which stores none of them."""
    return lax.reduce(terms, (0.0,) * len(terms), lambda a, b: tuple(map(lax.add, a, b)), [0])


@_with_sizes
def _tenscope_squares(array: Any, starts: Any, sizes: tuple[int, ...]) -> Any:
    return jnp.square(_reals(array, starts, sizes)).sum()


def _least(one: Any, other: Any) -> tuple[Any, Any]:
    """Of two values with their places."""
    wins = (one[0] < other[0]) | ((one[0] == other[0]) & (one[1] < other[1]))
    return lax.select(wins, one[0], other[0]), lax.select(wins, one[1], other[1])


def _joined(one: Any, other: Any) -> tuple[Any, ...]:
    """Of four sums, two places, and two values with their places."""
    sums = map(lax.add, one[:4], other[:4])
    places = map(lax.min, one[4:6], other[4:6])
    return (*sums, *places, *_least(one[6:8], other[6:8]), *_least(one[8:], other[8:]))


def _scale(array: Any, finite: Any) -> Any:
    """Only the fourth powers of 64-bit numbers can overflow or vanish."""
    if array.dtype not in (jnp.float64, jnp.complex128):
        return 1.0
    largest = abs(finite).max()
    return jnp.where((largest > 1e-50) & (largest < 1e50), 1.0, jnp.clip(largest, 1e-300, 1e300))


@_with_sizes
def _tenscope_tally(array: Any, starts: Any, sizes: tuple[int, ...]) -> Any:
    reals = _reals(array, starts, sizes)
    odd = reals != reals, abs(reals) == math.inf
    is_finite = lax.is_finite(reals)
    finite = jnp.where(is_finite, reals, 0.0)
    scale = _scale(array, finite)
    places, last = lax.iota("int32", reals.size), numpy.int32(reals.size - 1)
    counted = [(mask.astype("int32"), numpy.int32(0)) for mask in (*odd, reals == 0)]
    terms = [*counted, (finite / scale, 0.0)]
    terms += [(jnp.where(mask, places, last), last) for mask in odd]
    for signed in (reals, -reals):
        terms += [(jnp.where(is_finite, signed, math.inf), math.inf), (places, last)]
    operands, initial = zip(*terms)
    found = lax.reduce(operands, initial, _joined, [0])
    nan, inf, zeros, total, nan_at, inf_at, low, low_at, high, high_at = found
    mean = total / lax.max(reals.size - nan - inf, numpy.int32(1))
    deviations = jnp.where(is_finite, finite / scale - mean, 0.0)
    powers = _sums(*(deviations**power for power in (2, 3, 4)))
    figures = nan, inf, zeros, nan_at, inf_at, low_at, high_at, low, -high, scale, mean, *powers
    return jnp.array(figures, "float64")


# What is called.


def _starts(box: Box) -> Any:
    return numpy.array([one.start for one in box], "int64")


def window(array: Any, box: Box) -> Any:
    """Sizes are rounded up to powers of two, so that a few kernels serve all windows."""
    with _aside():
        if array.size <= FEW:
            return fetch(copy_of(array))[box]
        counts = [len(range(one.start, one.stop, one.step)) for one in box]
        sizes = tuple(min(1 << (n - 1).bit_length(), size) for n, size in zip(counts, array.shape))
        if all(one.step == 1 for one in box):
            starts = numpy.minimum(_starts(box), numpy.subtract(array.shape, sizes))
            padded = _run(_tenscope_box, array, starts, sizes)
            margins = _starts(box) - starts
        else:
            ranges = numpy.array([(one.start, one.step) for one in box], "int64")
            padded = _run(_tenscope_grid, array, ranges, sizes)
            margins = [0] * len(box)
        wanted = tuple(slice(margin, margin + n) for margin, n in zip(margins, counts))
        return fetch(padded).view(array.dtype)[wanted]


def every(array: Any, stride: int) -> Any:
    with _aside():
        if array.size <= FEW:
            return fetch(copy_of(array)).reshape(-1)[::stride]
        return fetch(_run(_tenscope_every, array, stride)).view(array.dtype)


def sums_of_squares(parts: Iterable[tuple[Any, Box]]) -> list[Any]:
    """They stay on their devices, and are not waited for."""
    with _aside():
        return [_run(_tenscope_squares, one, _starts(box), sizes_of(box)) for one, box in parts]


def tally(array: Any, box: Box) -> Tally:
    """Its positions are in the box."""
    with _aside():
        figures = fetch(_run(_tenscope_tally, array, _starts(box), sizes_of(box))).tolist()
    nan, inf, zeros, *firsts = map(int, figures[:7])
    low, high, scale, mean, *powers = figures[7:]
    at = dict(zip(("nan", "inf", "min", "max"), firsts))
    size = math.prod(sizes_of(box))
    return Tally(size, {"nan": nan, "inf": inf}, at, zeros, low, high, scale, mean, powers)
