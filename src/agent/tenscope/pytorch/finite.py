"""Whether a tensor's values are finite: a quick screen, and the exact answer."""

from __future__ import annotations

import math
from typing import Any

import torch

from ..errors import is_for_the_program
from ..values import parts
from .values import local_part, why_unreadable

Span = tuple[float, float]  # the least value and the greatest; both are NaN if any value is
FINITE: Span = (0.0, 0.0)

_PLAIN = (torch.Tensor, torch.nn.Parameter)
# A sum below its floor may hold the type's lowest number, which is a mask.
_FLOORS = {
    dtype: torch.finfo(dtype).min / 2
    for dtype in (torch.float64, torch.float32, torch.bfloat16, torch.float16)
}


def is_tame(thing: Any) -> bool:
    """True only if all that an op takes or gives here is finite. One sum tells, since a NaN or an
    Inf spoils it. False means no more than that span_of() has to look."""
    if type(thing) in _PLAIN:
        dtype = thing.dtype
        floor = _FLOORS.get(dtype)
        if floor is None:
            return not (dtype.is_floating_point or dtype.is_complex)
        try:
            if not thing.untyped_storage().nbytes():
                return False
            total = thing.sum(dtype=torch.float32) if dtype is torch.float16 else thing.sum()
            return bool(floor < total.item() < math.inf)
        except Exception as error:  # it is sparse, nested or on the meta device
            if is_for_the_program(error):
                raise
            return False
    if isinstance(thing, (list, tuple)):
        return all(map(is_tame, thing))
    if isinstance(thing, torch.Tensor):
        local = local_part(thing)
        return local is not thing and is_tame(local)
    return not isinstance(thing, float) or math.isfinite(thing)


def dense_part(tensor: Any) -> Any:
    local = local_part(tensor)
    return local._values() if type(local) in _PLAIN and local.is_sparse else local


def _reals(tensor: Any) -> Any:
    """None if it has no values that could be other than finite."""
    local = dense_part(tensor)
    if not (local.is_floating_point() or local.is_complex()) or why_unreadable(local):
        return None
    if not local.numel() or local._is_zerotensor() or "float4" in str(local.dtype):
        return None
    if local.is_complex():
        return torch.view_as_real(local.resolve_conj())
    return local.float() if local.dtype.itemsize == 1 else local


def span_of(tensor: Any) -> Span:
    reals = _reals(tensor)
    if reals is None:
        return FINITE
    low, high = torch.aminmax(reals)
    return float(low), float(high)


def is_finite(span: Span) -> bool:
    return math.isfinite(span[0]) and math.isfinite(span[1])


def has_nan(span: Span) -> bool:
    return math.isnan(span[0])


def count_odd(tensor: Any) -> int:
    """How many values are NaN or infinite."""
    reals = _reals(tensor)
    if reals is None:
        return 0
    return sum(part.numel() - int(part.isfinite().sum()) for part in parts(reals, 1 << 24))


def storage_of(tensor: Any) -> Any:
    """What a tensor and its views share. It serves as a weak key."""
    local = dense_part(tensor)
    return _Nothing() if why_unreadable(local) else local.untyped_storage()


class _Nothing:
    """Stands in for a storage that cannot be had, and equals no other."""
