"""Copies of tensors that are kept for a viewer, within one budget for the whole process."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace

from .frames import Json
from .values import Value

MOST_KEPT_BYTES = 2 << 30


@dataclass
class Kept:
    value: Value
    stamp: Json  # when it was taken
    stats: Json | None = None  # set where the values were not kept
    replaceable: bool = False
    cost: int = 0


class Budget:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.used = 0

    def take(self, size: int) -> bool:
        with self._lock:
            if self.used + size > MOST_KEPT_BYTES:
                return False
            self.used += size
            return True

    def give_back(self, size: int) -> None:
        with self._lock:
            self.used -= size


class Copies:
    """One connection's copies, which go when it closes."""

    MOST_REPLACEABLE_BYTES = 1 << 26  # besides the latest copy

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._lock = threading.Lock()
        self._closed = False
        self.kept: dict[str, Kept] = {}

    def keep(
        self,
        name: str,
        value: Value,
        stamp: Json,
        replaceable: bool = False,
        has_time: Callable[[], bool] = lambda: True,
    ) -> bool:
        """False if the budget or the time does not allow it."""
        with self._lock:
            self._drop(name)
            spare = [key for key, kept in self.kept.items() if kept.replaceable]
            size = sum(self.kept[key].cost for key in spare)
            for key in spare:
                if size > self.MOST_REPLACEABLE_BYTES:
                    size -= self._drop(key)
            if self._closed or not self._budget.take(value.held_bytes):
                return False
            frozen = None
            try:
                frozen = value.frozen(has_time)
            finally:
                if frozen:
                    self.kept[name] = Kept(frozen, stamp, None, replaceable, value.held_bytes)
                else:
                    self._budget.give_back(value.held_bytes)
            return frozen is not None

    def keep_stats(self, name: str, value: Value, stamp: Json, stats: Json) -> None:
        with self._lock:
            self._drop(name)
            value.data = None
            self.kept[name] = Kept(value, stamp, stats)

    def lend(self, others: dict[str, Kept]) -> None:
        """Adds copies that are paid for elsewhere."""
        with self._lock:
            for name, kept in others.items():
                self._drop(name)
                self.kept[name] = replace(kept, cost=0)

    def drop(self, name: str) -> None:
        with self._lock:
            self._drop(name)

    def _drop(self, name: str) -> int:
        size = self.kept.pop(name).cost if name in self.kept else 0
        self._budget.give_back(size)
        return size

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for name in list(self.kept):
                self._drop(name)
