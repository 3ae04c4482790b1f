"""Calls back when one of PyTorch's functions starts or returns, through sys.monitoring.

Unlike a hook or a patch, that changes nothing which the compiler guards or a pickle holds, adds no
frame to a stack, and costs nothing while it is off."""

# mypy: allow-untyped-calls
from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from types import CodeType, FrameType
from typing import Any

from ..errors import Contained
from .aside import CAN_KEEP_ASIDE, keep_from_compiler

TOOL = 4  # Python sets 0, 1, 2 and 5 aside for debuggers, coverage, profilers and optimizers

Handler = Callable[[FrameType], None]

_monitoring: Any = getattr(sys, "monitoring", None)
CONTAINED = Contained("timing the phases of a step")


def are_available() -> bool:
    """It takes Python 3.12 and PyTorch 2.7."""
    is_free = _monitoring is not None and _monitoring.get_tool(TOOL) is None
    return is_free and CAN_KEEP_ASIDE


class Tripwires:
    def __init__(self) -> None:
        # By id(): to hash code takes longer than all the rest.
        self._wires: dict[int, tuple[CodeType, int, Handler | None, Handler | None]] = {}
        keep_from_compiler(self._started)
        keep_from_compiler(self._returned)
        _monitoring.use_tool_id(TOOL, "tenscope")
        _monitoring.register_callback(TOOL, _monitoring.events.PY_START, self._started)
        _monitoring.register_callback(TOOL, _monitoring.events.PY_RETURN, self._returned)

    def lay(
        self, code: CodeType, started: Handler | None = None, returned: Handler | None = None
    ) -> CodeType:
        """It is off at first. Handlers are given the function's frame, and must not keep it."""
        events = _monitoring.events
        wanted = (events.PY_START if started else 0) | (events.PY_RETURN if returned else 0)
        self._wires[id(code)] = code, wanted, started, returned
        return code

    def turn(self, codes: Iterable[CodeType], on: bool) -> None:
        for code in codes:
            wire = self._wires.get(id(code))
            _monitoring.set_local_events(TOOL, code, wire[1] if on and wire else 0)

    def remove(self) -> None:
        wires, self._wires = self._wires, {}
        self.turn((wire[0] for wire in wires.values()), False)
        _monitoring.free_tool_id(TOOL)

    # These run in every step, and a `try` costs less than a `with`.

    def _started(self, code: CodeType, offset: int) -> None:
        try:
            if (wire := self._wires.get(id(code))) and wire[2]:
                wire[2](sys._getframe(1))
        except Exception:
            with CONTAINED:
                raise

    def _returned(self, code: CodeType, offset: int, result: object) -> None:
        try:
            if (wire := self._wires.get(id(code))) and wire[3]:
                wire[3](sys._getframe(1))
        except Exception:
            with CONTAINED:
                raise
