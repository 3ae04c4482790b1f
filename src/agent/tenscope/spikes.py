"""Tells a run's events from its figures. docs/runs.md has the rules."""

from __future__ import annotations

import math
from collections.abc import Mapping

JUDGED = ("loss", "grad_norm")


class Judge:
    def __init__(self) -> None:
        self._is_broken = False

    def step(self, scalars: Mapping[str, float]) -> dict[str, str]:
        """The texts of a step's events, by kind."""
        broken = [name for name in JUDGED if not math.isfinite(scalars.get(name, 0))]
        was_broken, self._is_broken = self._is_broken, bool(broken)
        if broken and not was_broken:
            return {"nan": ", ".join(f"{name} is {scalars[name]}" for name in broken)}
        return {}
