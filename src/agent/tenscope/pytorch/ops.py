"""Sees each op that PyTorch runs, with the module and the source line that it belongs to."""

# mypy: allow-untyped-calls
from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, Optional

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ..errors import Contained
from ..places import place_of
from .cuda import is_capturing

ENGINE = "_engine_run_backward"
MOST_REMEMBERED = 100_000  # forward ops, for the backward ops that come of them
Origin = tuple[Optional[int], Optional[str]]  # the id() of a module, and FILE:LINE
_CALL = torch.nn.Module._call_impl.__code__


def in_backward() -> bool:
    return bool(torch._C._current_graph_task_id() != -1)


def tensors_in(thing: Any) -> Iterator[Any]:
    if isinstance(thing, torch.Tensor):
        yield thing
    elif isinstance(thing, (list, tuple)):
        for item in thing:
            yield from tensors_in(item)


@dataclass
class Call:
    op: Any
    arguments: list[tuple[Any, Any]]  # the schema's argument, and what was given for it
    backward: bool
    differentiable: bool  # in the backward pass, that makes it a recomputed forward op
    module: int | None = None  # its id()
    place: str | None = None
    forward_place: str | None = None  # of a backward op
    node: Any = None  # of autograd, which a backward op runs for
    result: Any = None
    names: dict[int, list[str]] = field(default_factory=dict)  # of the inputs, by recorder

    def inputs(self) -> list[Any]:
        return [t for slot, given in self.arguments if not slot.is_out for t in tensors_in(given)]

    def written(self) -> list[Any]:
        slots = (pair for pair in self.arguments if pair[0].alias_info)
        return [t for slot, given in slots if slot.alias_info.is_write for t in tensors_in(given)]

    def outputs(self) -> list[Any]:
        return list({id(t): t for t in [*tensors_in(self.result), *self.written()]}.values())


def _module_running(frame: FrameType | None) -> int | None:
    while frame and frame.f_code.co_name != ENGINE:
        if frame.f_code is _CALL:
            return id(frame.f_locals["self"])
        frame = frame.f_back
    return None


def _called_backward(frame: FrameType | None) -> bool:
    while frame and frame.f_code.co_name != ENGINE:
        frame = frame.f_back
    return frame is not None


class OpMode(TorchDispatchMode):
    """It lies at the bottom of the thread's modes, so that the program's own come and go above."""

    supports_higher_order_operators = True

    def __init__(self, started: Callable[[Call], None], ended: Callable[[Call], None]) -> None:
        super().__init__()
        self._started = started
        self._ended = ended
        self._thread = 0  # that takes the steps
        self._origins: dict[tuple[int, int], Origin] = {}  # by thread and number of the node
        self._older = self._origins
        self.active = False

    def place_in_thread(self) -> None:
        """Puts it in this thread's modes if it is active, and else takes it out."""
        self._thread = threading.get_ident()
        stack = [
            torch._C._get_dispatch_stack_at(i) for i in range(torch._C._len_torch_dispatch_stack())
        ]
        others = [mode for mode in stack if mode is not self]
        is_placed = len(others) < len(stack)
        if is_placed == self.active:
            return
        if any(hasattr(mode, "_mode_key") for mode in stack):
            return  # PyTorch is tracing
        for _ in stack:
            torch._C._pop_torch_dispatch_stack(None)
        for mode in [self, *others] if self.active else others:
            torch._C._push_on_torch_dispatch_stack(mode)
        if not self.active:
            self._origins = {}
            self._older = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        call = None
        if self.active and getattr(func, "namespace", "prim") not in ("prim", "profiler"):
            with Contained("following an op"):
                if hasattr(func, "_schema") and not is_capturing():
                    call = self._describe(func, args, kwargs)
        if call:
            self._started(call)
        result = func(*args, **kwargs)
        if call:
            call.result = result
            self._ended(call)
        return result

    def _describe(self, op: Any, args: Any, kwargs: Any) -> Call:
        slots = op._schema.arguments
        given = [*zip(slots, args), *((s, kwargs[s.name]) for s in slots if s.name in kwargs)]
        frame = sys._getframe(1)  # autograd's own threads may have no frame above this one
        call = Call(op, given, in_backward(), torch.is_grad_enabled())
        call.module = _module_running(frame)
        call.place = place_of(frame, ENGINE)
        if call.differentiable or not call.backward:
            self._remember(call)
        if call.backward and (node := torch._C._current_autograd_node()):
            call.node = node
            module, call.forward_place = self._origin_of(node, frame)
            call.module = call.module or module
        return call

    def _remember(self, call: Call) -> None:
        """Autograd has numbered this op's node already, if it gets one."""
        if len(self._origins) > MOST_REMEMBERED:
            self._origins, self._older = {}, self._origins
        key = threading.get_ident(), torch._C._autograd._get_sequence_nr() - 1
        self._origins.setdefault(key, (call.module, call.place))

    def _origin_of(self, node: Any, frame: FrameType) -> Origin:
        """Each thread numbers its nodes by itself. A GPU's backward pass has a thread of its own,
        which makes nodes too when it recomputes a checkpoint, and then calls backward() itself."""
        thread = threading.get_ident() if _called_backward(frame) else self._thread
        key = thread, node._sequence_nr()
        return self._origins.get(key) or self._older.get(key, (None, None))
