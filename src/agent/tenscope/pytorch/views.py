"""Which values of a recorded graph lie in which memory, so that writes through a view count."""

from __future__ import annotations

import weakref
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .values import local_part, why_unreadable


class View(NamedTuple):
    """In elements."""

    offset: int = 0
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    dtype: Any = None

    def end(self) -> int:
        return self.offset + 1 + sum((n - 1) * s for n, s in zip(self.shape, self.strides))

    def may_overlap(self, other: View) -> bool:
        """Exact for the pieces that one tensor is split into."""
        if self.dtype != other.dtype:
            return True
        if self.end() <= other.offset or other.end() <= self.offset:
            return False
        if self.strides != other.strides:
            return True
        gaps = {other.offset - self.offset}
        for stride, own, others in sorted(zip(self.strides, self.shape, other.shape), reverse=True):
            if stride:
                moves = ((gap, gap // stride + up) for gap in gaps for up in (0, 1))
                gaps = {gap - move * stride for gap, move in moves if -others < move < own}
        return 0 in gaps


@dataclass
class Memory:
    owner: weakref.ref[Any]
    values: dict[View, tuple[str, int]] = field(default_factory=dict)  # with the writes it knew
    writes: list[tuple[View, str]] = field(default_factory=list)

    def name(self, view: View, name: str, written: bool = False) -> None:
        if written:
            self.writes.append((view, name))
        self.values[view] = name, len(self.writes)

    def writes_over(self, view: View) -> list[str]:
        """The values that have been written over this view's, through other views."""
        name, known = self.values[view]
        self.name(view, name)
        latest = dict(self.writes[known:])
        return [writer for other, writer in latest.items() if view.may_overlap(other)]


class Memories:
    """It keeps no tensor alive."""

    def __init__(self) -> None:
        self._by_id: dict[int, Memory] = {}

    def locate(self, tensor: Any) -> tuple[Memory, View]:
        local = local_part(tensor)
        owner = tensor
        view = View()
        if type(local).__name__ == "FakeTensor" or not why_unreadable(local):
            owner = local.untyped_storage()
            view = View(local.storage_offset(), tuple(local.shape), local.stride(), local.dtype)
        memory = self._by_id.get(id(owner))
        if not memory or memory.owner() is not owner:
            memory = self._by_id[id(owner)] = Memory(weakref.ref(owner))
        return memory, view
