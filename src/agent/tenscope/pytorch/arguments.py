"""What a module is being called with. A global hook is given no keywords, and no names."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator, Mapping, Sequence
from types import FrameType
from typing import Any

import torch

_CALL = torch.nn.Module._call_impl.__code__
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def calls_under_way() -> Iterator[Mapping[str, Any]]:
    """The `self`, `args` and `kwargs` of this thread's calls of modules, from the innermost."""
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_code is _CALL:
            yield frame.f_locals
        frame = frame.f_back


def by_name(module: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """As `forward` calls them. One that it has no name for has its position."""
    try:
        slots = inspect.signature(module.forward).parameters.values()
        names = [slot.name for slot in slots if slot.kind in _POSITIONAL]
    except (AttributeError, TypeError, ValueError):
        names = []
    names += map(str, range(len(names), len(args)))
    return {**dict(zip(names, args)), **kwargs}


def arguments_of(module: Any, args: Sequence[Any]) -> dict[str, Any]:
    """From a hook of that module's."""
    call = next((call for call in calls_under_way() if call["self"] is module), None)
    return by_name(module, args, call["kwargs"] if call else {})
