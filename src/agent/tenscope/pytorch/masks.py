"""Tells the infinities that a forward pass means to have, such as those of attention masks."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch

from .finite import Span, has_nan
from .ops import Call

Operand = tuple[Any, Span]  # an input, and its values before the op

# An infinity that these are asked to write is a mask.
FILLS = {
    "fill",
    "full",
    "full_like",
    "new_full",
    "masked_fill",
    "index_fill",
    "index_put",
    "scatter",
    "where",
    "scalar_tensor",
    "constant_pad_nd",
}


def _asks_for_infinity(call: Call) -> bool:
    name = call.traits.name
    inputs = call.inputs()
    if name in FILLS:
        return True
    if any(slot.name == "zero_infinity" and given for slot, given in call.arguments):
        return True
    if any(tensor.requires_grad for tensor in inputs):
        return False
    if name == "log":  # of a mask, or of a distance of zero, as in T5's relative positions
        return True
    bounds = (given for _, given in call.arguments if isinstance(given, float))
    return all(t.numel() == 1 for t in inputs) and math.inf in bounds  # as in clipping to no norm


def is_meant(
    call: Call, span: Span, operands: list[Operand], was_meant: Callable[[Any], bool]
) -> bool:
    """Whether what is not finite in this result is healthy."""
    if has_nan(span) or any(has_nan(before) for _, before in operands):
        return False
    if _asks_for_infinity(call):
        return True
    if any(high == math.inf and was_meant(tensor) for tensor, (_, high) in operands):
        return True
    if span[1] == math.inf:
        return any(low == -math.inf for _, (low, _) in operands)  # a mask, turned round
    lows = [(low, t.dtype) for t, (low, _) in operands if t.is_floating_point()]
    if lows and call.traits.name.startswith("add"):
        lows += [(n, lows[0][1]) for _, n in call.arguments if isinstance(n, float)]
    return any(low <= torch.finfo(dtype).min for low, dtype in lows)  # a mask, passed on
