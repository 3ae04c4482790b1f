"""Which exit of a module is its output.

Where the graph and the shapes leave one, that is saved, whatever its values. Where they leave a
doubt, only an exit that agrees with the run is saved. So a guess is never blamed for a divergence,
and a real one shows at the next module that is certain."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy

from .exits import Exit
from .reference import Stored

NO_OPS = "no ops of their own are in the graph"
NO_FIT = "nothing of their shape leaves them"
AGREEMENT = {"F16": 1e-2, "BF16": 8e-2}  # a relative L2 error, by the coarser type
USUAL_AGREEMENT = 5e-5


@dataclass
class Choices:
    arrays: dict[str, Any] = field(default_factory=dict)  # by path
    names: dict[str, str] = field(default_factory=dict)  # of their values in the graph
    left_out: dict[str, list[str]] = field(default_factory=dict)  # paths, by the reason


def _fits(way: Exit, array: Any, stored: Stored) -> bool:
    if not isinstance(array, numpy.ndarray) or (array.dtype.kind in "fc") != stored.is_floating:
        return False
    is_reshaped = way.is_reshaped_next and array.size == math.prod(stored.shape)
    return array.shape == stored.shape or is_reshaped


def _error(array: Any, expected: Any) -> float:
    ours = array.reshape(-1).astype(numpy.result_type(array, "float64"))
    theirs = expected.reshape(-1).astype(numpy.result_type(expected, "float64"))
    with numpy.errstate(all="ignore"):
        gap = numpy.linalg.norm(numpy.where(ours == theirs, 0, ours - theirs))
        error = gap / numpy.linalg.norm(theirs[numpy.isfinite(theirs)]) if gap else 0.0
    return math.inf if math.isnan(error) else float(error)


def _closest(ways: list[Exit], values: Mapping[str, Any], stored: Stored) -> tuple[Exit, bool]:
    """And whether it agrees with the run."""
    expected = stored.read()
    errors = [_error(values[way.name], expected) for way in ways]
    best = ways[errors.index(min(errors))]
    types = (stored.dtype, "F16" if values[best.name].dtype == "float16" else "F32")
    return best, min(errors) <= max(AGREEMENT.get(one, USUAL_AGREEMENT) for one in types)


def _choose(
    ways: list[Exit], values: Mapping[str, Any], stored: Stored, has_twin: bool, is_root: bool
) -> Exit | str:
    """The exit, or why there is none. No module follows the root, so its closest is always kept."""
    fitting = [way for way in ways if _fits(way, values[way.name], stored)]
    if not fitting:
        return NO_FIT if ways else NO_OPS
    doubt = "several values could be it" if len(fitting) > 1 or has_twin else fitting[0].doubt
    if not doubt:
        return fitting[0]
    closest, agrees = _closest(fitting, values, stored)
    is_kept = agrees or (is_root and not has_twin)
    return closest if is_kept else f"no value agrees with the run, and {doubt}"


def choose(
    outputs: Mapping[str, Mapping[str, Stored]],
    exits: Mapping[str, list[Exit]],
    values: Mapping[str, Any],
) -> Choices:
    """`outputs` and `exits` are by module. The result is in the order of the graph."""
    choices = Choices()
    chosen = []
    for module, tensors in outputs.items():
        for path, stored in tensors.items():
            has_twin = sum(other.shape == stored.shape for other in tensors.values()) > 1
            way = _choose(exits[module], values, stored, has_twin, not module)
            if isinstance(way, str):
                choices.left_out.setdefault(way, []).append(path)
            else:
                chosen.append((way, path, stored))
    for way, path, stored in sorted(chosen, key=lambda one: one[0].place):
        choices.arrays[path] = values[way.name].reshape(stored.shape)
        choices.names[path] = way.name
    return choices
