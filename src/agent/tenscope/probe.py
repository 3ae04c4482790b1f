"""Something that looks on for a while. The program is hooked only as far as its probes need."""

from __future__ import annotations

import threading
from typing import Any


class Probe:
    """Its methods run in the program's threads. One that raises is finished, with its error."""

    wants_modules = False  # calls of module_entered and module_left
    wants_eager = False  # compiled code to run uncompiled, from the next step on
    wants_norm = False  # `grad_norm` to be measured where the program works out none
    wants_ops = False  # calls of op_started and op_ended, from the next step on
    is_capture = False  # a viewer waits for the tensors that it takes
    together = False  # it fails unless all that it wants fits the budget for copies

    def __init__(self) -> None:
        self.finished = threading.Event()
        self.error: str | None = None

    def why_waiting(self) -> str:
        """If it knows better than the agent why nothing has come. From any thread."""
        return ""

    def step_began(self) -> None: ...

    def module_entered(self, module: Any, inputs: Any) -> None: ...

    def module_left(self, module: Any, inputs: Any, output: Any) -> None: ...

    def op_started(self, call: Any) -> None: ...

    def op_ended(self, call: Any) -> None: ...

    def backward_ended(self, may_be_last: bool) -> None: ...

    def gradients_ready(self, optimizer: Any) -> None: ...

    def step_ended(self, step: int) -> None: ...
