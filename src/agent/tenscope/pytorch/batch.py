"""The step's batch: what the program has given to its outermost modules, the loss included."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import re
import weakref
from collections.abc import Iterator, Mapping
from types import FrameType
from typing import Any

import torch

from ..values import Value
from .target import unwrapped, walk
from .values import TorchValue

MOST_TENSORS = 16
MOST_NESTING = 4
MOST_ITEMS = 64  # that are looked at, of one list or dict
SEEN = "tenscope_seen"  # among a frame's variables. Its id() may come again, in the next call
Path = tuple[Any, ...]  # an argument's position or name, and then the keys inside it


@dataclasses.dataclass
class _Given:
    module: weakref.ref[Any]
    path: Path
    tensor: Any
    version: int


def _tensors(thing: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if isinstance(thing, torch.Tensor):
        yield path, thing
    elif len(path) <= MOST_NESTING:
        for _, (key, item) in zip(range(MOST_ITEMS), _items(thing)):
            yield from _tensors(item, (*path, key))


def _items(thing: Any) -> Any:
    if isinstance(thing, (list, tuple)):
        return zip(getattr(thing, "_fields", range(len(thing))), thing)
    if dataclasses.is_dataclass(thing):
        return getattr(thing, "__dict__", {}).items()
    return thing.items() if isinstance(thing, Mapping) else ()


def _version(tensor: Any) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)


def _takes_batches(module: Any) -> bool:
    """A transform of one sample is a module too, but has no parameters."""
    if isinstance(module, torch.nn.modules.loss._Loss):
        return True
    return any(len(vars(one).get("_parameters", ())) for _, one in walk(module))


def _name(given: _Given) -> str:
    first, *rest = given.path
    if isinstance(first, int):
        with contextlib.suppress(AttributeError, IndexError, TypeError, ValueError):
            slots = inspect.signature(unwrapped(given.module()).forward).parameters
            slot = list(slots.values())[first]
            if slot.kind in (slot.POSITIONAL_ONLY, slot.POSITIONAL_OR_KEYWORD):
                first = slot.name
    return ":".join(re.sub(r"\W", "_", str(key)) for key in (first, *rest))


class Batch:
    """It holds the tensors themselves, no copies, and only until the next batch or step."""

    def __init__(self) -> None:
        self.calls = 0  # of outermost modules, ever
        self.is_over = True  # a backward pass has begun, so the next call opens another
        self._given: list[_Given] = []
        self._evaluated: set[int] = set()  # the modules that were called with gradients off

    def clear(self) -> None:
        self._given = []
        self._evaluated = set()

    def note_call(self, frame: FrameType) -> None:
        """The frame of Module.__call__ has the keyword arguments, which no global hook gets."""
        variables = frame.f_locals
        if SEEN in variables:
            return
        variables[SEEN] = True
        self.calls += 1
        module = variables["self"]
        if not _takes_batches(module):
            return
        if self.is_over or id(module) in self._evaluated:
            self.clear()
        self.is_over = False
        if not torch.is_grad_enabled():
            self._evaluated.add(id(module))
        is_first = not self._given
        for key, argument in [*enumerate(variables["args"]), *variables["kwargs"].items()]:
            for path, tensor in _tensors(argument, (key,)):
                is_data = is_first or not tensor.requires_grad or tensor.is_leaf
                is_new = all(tensor is not one.tensor for one in self._given)
                if is_data and is_new and len(self._given) < MOST_TENSORS:
                    self._given.append(_Given(weakref.ref(module), path, tensor, _version(tensor)))

    def detach(self) -> None:
        """So that it keeps no graph alive."""
        for given in self._given:
            given.tensor = given.tensor.detach() if given.tensor.requires_grad else given.tensor

    def held_bytes(self) -> int:
        return sum(given.tensor.numel() * given.tensor.element_size() for given in self._given)

    def tensors(self) -> list[tuple[str, Any]]:
        return [(_name(given), given.tensor) for given in self._given]

    def name_of(self, tensor: Any) -> str | None:
        return next((_name(given) for given in self._given if given.tensor is tensor), None)

    def values(self) -> list[tuple[str, Value]]:
        values: list[tuple[str, Value]] = []
        for given in self._given:
            value = TorchValue(given.tensor)
            if _version(given.tensor) != given.version:
                value.note = "as the program has overwritten it since"
            values.append((_name(given), value))
        return values
