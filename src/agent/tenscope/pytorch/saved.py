"""What autograd's graph keeps for the backward pass. It is read off the nodes, with nothing
unpacked: hooks on saved tensors would displace the program's own, and torch.func refuses them."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterable, Iterator
from typing import Any, cast

import torch

from .origins import function_of
from .values import local_part, why_unreadable

Storage = tuple[int, int]  # its identity, and its bytes


def nodes_below(roots: Iterable[Any]) -> dict[Any, Any]:
    """Every node that the backward pass may run, each with one that comes just before it."""
    pending: list[Any] = [
        getattr(root, "grad_fn", None) or getattr(root, "node", None) for root in roots
    ]
    found = {node: None for node in pending if node is not None}
    pending = list(found)
    while pending:
        node = pending.pop()
        for below, _ in node.next_functions:
            if below is not None and below not in found:
                found[below] = node
                pending.append(below)
    return found


def hides_what_it_keeps(node: Any) -> bool:
    """An op in place on a view, or a function that was written in C++."""
    name: str = node.name()
    return name.endswith("CopySlices") or "CppNode" in name


def storage_of(tensor: Any) -> Storage | None:
    local = local_part(tensor)
    if why_unreadable(local):
        return None
    storage = local.untyped_storage()
    return storage._cdata, storage.nbytes()


@functools.lru_cache(maxsize=1024)
def _slots(kind: type) -> list[str]:
    return [name for name in dir(kind) if name.startswith("_raw_saved_")]


def _inputs_of_checkpoint(saved: Any) -> list[Any]:
    """A checkpoint keeps these in place of all that its ops would."""
    frame = inspect.getclosurevars(saved.unpack_hook).nonlocals.get("frame")
    if hasattr(frame, "saved_args"):
        return list(getattr(frame, "saved_args", ()))
    return _held_by(getattr(getattr(frame, "input_saver", None), "grad_fn", None))


def _held_by(node: Any) -> list[Any]:
    """A function of the program's own may also keep tensors as attributes of its context."""
    held = list(vars(node).values()) if function_of(node) else []
    for name in _slots(type(node)):  # type: ignore[arg-type]
        try:
            held.append(getattr(node, name))
        except RuntimeError:
            continue  # an earlier pass has freed it
    return held


def _is_python_number(data: Any) -> bool:
    """As autograd keeps the 2 of x * 2."""
    is_scalar = type(data) is torch.Tensor and not data.dim() and data.is_cpu
    return is_scalar and data.dtype in (torch.float64, torch.int64)


class Keepers:
    """For one look at a graph, during which nothing is freed."""

    def __init__(self) -> None:
        self._checkpoints: set[Any] = set()

    def _tensors(self, held: Any, depth: int = 0) -> Iterator[Any]:
        """What a hook of the program's has packed counts as it is stored."""
        if isinstance(held, torch.Tensor):
            yield held
        elif isinstance(held, (list, tuple)) and depth < 8:
            for item in held:
                yield from self._tensors(item, depth + 1)
        elif isinstance(held, torch._C._autograd.SavedTensor):
            data = getattr(held, "data", None)
            if _is_python_number(data):
                return
            if type(data).__module__ != "torch.utils.checkpoint":
                yield from self._tensors(data, depth + 1)
            elif (unpack := cast(Any, held).unpack_hook) not in self._checkpoints:
                self._checkpoints.add(unpack)
                yield from self._tensors(_inputs_of_checkpoint(held), depth + 1)

    def storages(self, node: Any) -> Iterator[Storage]:
        return filter(None, map(storage_of, self._tensors(_held_by(node))))


def can_be_read() -> bool:
    """Older versions of PyTorch give no way to a saved tensor but to unpack it."""
    return hasattr(torch._C._autograd.SavedTensor, "data")
