"""Remembers where each node of autograd was made, for the backward ops that come of it."""

# mypy: allow-untyped-calls
from __future__ import annotations

import functools
import inspect
import re
import sys
from collections.abc import Iterator
from threading import get_ident
from types import CodeType, FrameType
from typing import Any, NamedTuple

import torch

from ..places import Trail, trail_of
from .batch import Batch

ENGINE = "_engine_run_backward"
# Forward ops. As many older ones are kept besides, since a graph may outlive its step.
LEAST_REMEMBERED = 2_000
MOST_REMEMBERED = 100_000

_CALL = torch.nn.Module._wrapped_call_impl.__code__
_next_number = torch._C._autograd._get_sequence_nr
_graph_task = torch._C._current_graph_task_id


class Origin(NamedTuple):
    """Its stack is in two lists, since a pair for each frame would keep the collector busy."""

    op: Any
    modules: list[int]  # the id()s of the innermost
    codes: list[CodeType]
    offsets: list[int]

    def trail(self) -> Trail:
        return list(zip(self.codes, self.offsets))


def modules_running(frame: FrameType | None) -> Iterator[int]:
    """Their id()s, from the innermost out to where a backward pass has begun."""
    while frame and frame.f_code.co_name != ENGINE:
        if frame.f_code is _CALL:
            yield id(frame.f_locals["self"])
        frame = frame.f_back


def _code_of(hook: Any) -> Any:
    while isinstance(hook, functools.partial):
        hook = hook.func
    function = hook if inspect.isroutine(hook) else type(hook).__call__
    return getattr(function, "__code__", None)


def in_forward_hook(frame: FrameType | None) -> bool:
    """Whether a module is running one of its hooks, and not its forward()."""
    called = None
    while frame and frame.f_code.co_name != ENGINE:
        code = frame.f_code
        if code.co_filename == _CALL.co_filename and "hook" in code.co_varnames:
            hook = frame.f_locals.get("hook")
            if hook is not None and _code_of(hook) is called:
                return True
        called = code
        frame = frame.f_back
    return False


def count_calls(frame: FrameType | None) -> int:
    """Of modules, one inside the other."""
    return sum(code is _CALL for code, _ in trail_of(frame))


def _called_backward(frame: FrameType | None) -> bool:
    while frame and frame.f_code.co_name != ENGINE:
        frame = frame.f_back
    return frame is not None


def _stem(node: Any) -> str:
    """log_softmax, for LogSoftmaxBackward0."""
    name = re.sub(r"Backward\d*$", "", node.name().rpartition("::")[2])
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()


def _made(origin: Origin, node: Any) -> bool:
    name = origin.op.overloadpacket.__name__
    return bool(name.replace("_", "").lower() == _stem(node).replace("_", ""))


def function_of(node: Any) -> str | None:
    """The name of its autograd.Function, if that is not one of PyTorch's own."""
    function = getattr(node, "_forward_cls", None)
    if function is None or function.__module__.partition(".")[0] == "torch":
        return None
    return str(function.__name__)


def forward_op_of(node: Any, origin: Origin | None) -> str | None:
    if hasattr(node, "_forward_cls"):
        return function_of(node)
    if hasattr(node, "variable"):
        return None  # it adds to a parameter's gradient
    if origin and (_made(origin, node) or node.name().endswith("CopySlices")):
        return str(origin.op)
    return _stem(node)


class Origins:
    def __init__(self) -> None:
        self.batch = Batch()
        self.thread = 0  # that takes the steps
        self._recent: dict[tuple[int, int], Origin] = {}  # by thread and number of the node
        self._older: dict[tuple[int, int], Origin] = {}

    def begin_step(self, is_followed: bool) -> None:
        self.thread = get_ident()
        if not is_followed or len(self._recent) > LEAST_REMEMBERED:
            self._older = self._recent if is_followed else {}
            self._recent = {}
        self.batch.clear()

    def note(self, op: Any) -> None:
        """Before every op, so it has to be quick. Autograd has numbered the op's node already."""
        key = get_ident(), _next_number() - 1
        is_backward = _graph_task() != -1
        if is_backward:
            self.batch.is_over = True
            if key in self._recent:
                return
        frame: FrameType | None = sys._getframe(1)
        outermost = None
        if key in self._recent:
            while frame:
                if frame.f_code is _CALL:
                    outermost = frame
                frame = frame.f_back
        else:
            outermost = self._remember(key, op, frame)
        if outermost and not is_backward:
            self.batch.note_call(outermost)

    def _remember(self, key: tuple[int, int], op: Any, frame: FrameType | None) -> FrameType | None:
        """Returns the outermost call of a module, which it passes on its way."""
        codes = []
        offsets = []
        modules: list[int] = []
        outermost = None
        while frame:
            code = frame.f_code
            if code is _CALL:
                if len(modules) < 2:  # the innermost may be a loss that is no part of the model
                    modules.append(id(frame.f_locals["self"]))
                outermost = frame
            else:
                codes.append(code)
                offsets.append(frame.f_lasti)
            frame = frame.f_back
        if len(self._recent) > MOST_REMEMBERED:
            self._recent, self._older = {}, self._recent
        self._recent[key] = Origin(op, modules, codes, offsets)
        return outermost

    def of(self, node: Any) -> Origin | None:
        """Each thread numbers its nodes by itself. A GPU's backward pass has a thread of its own,
        which makes nodes too when it recomputes a checkpoint, and then calls backward() itself."""
        thread = get_ident() if _called_backward(sys._getframe()) else self.thread
        number = node._sequence_nr()
        if node.name().endswith("CopySlices"):
            number -= 1  # it wraps the node of an op that wrote to a view
        # An op in place may first clone its input, and the clone's node then comes in between.
        for key in (thread, number), (thread, number + 1):
            if origin := self._older.get(key) or self._recent.get(key):
                return origin
        return None
