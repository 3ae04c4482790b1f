"""Tells the stopwatch when PyTorch passes from one phase of a step to the next.

Calls of modules are watched only while the model's next call is awaited, so a forward pass costs
one callback however many modules it has."""

# mypy: allow-untyped-calls
from __future__ import annotations

import inspect
from collections.abc import Iterator
from threading import get_ident
from types import CodeType, FrameType
from typing import Any

import torch

from ..imports import loaded
from ..phases import BACKWARD, EVALUATION, Stopwatch
from ..settings import rank_and_world
from . import tripwires
from .fields import fields_of
from .target import is_compiled
from .zero import ENGINE

DEEPEST = 32  # levels of modules in which a weight is looked for

_graph_task = torch._C._current_graph_task_id
_is_compiling = torch.compiler.is_compiling


def _first_weight(module: Any, depth: int = 0) -> Any:
    """None for a transform in the loader: it is a module too, but has none."""
    fields = fields_of(module)
    weights, children = fields.get("_parameters"), fields.get("_modules")
    if not isinstance(weights, dict) or not isinstance(children, dict):
        is_scripted = issubclass(type(module), torch.jit.ScriptModule)
        return next(module.parameters(), None) if is_scripted else None
    for weight in dict.values(weights):
        if weight is not None:
            return weight
    for child in dict.values(children) if depth < DEEPEST else ():
        if (weight := _first_weight(child, depth + 1)) is not None:
            return weight
    return None


def _codes_of_compiled_calls() -> Iterator[CodeType]:
    """What torch.compile() returns is made from one of these."""
    context = loaded("torch._dynamo.eval_frame", "_TorchDynamoContext")
    for constant in context.__call__.__code__.co_consts if context else ():
        if isinstance(constant, CodeType) and constant.co_name == "compile_wrapper":
            yield constant


def _codes_that_turn_gradients_on() -> list[CodeType]:
    functions = (
        torch.set_grad_enabled.__init__,  # which no_grad ends with
        torch.set_grad_enabled.__exit__,
        torch.enable_grad.__enter__,
        torch.inference_mode.__exit__,
    )
    return [function.__code__ for function in functions]


class Phases:
    """It takes sys.monitoring. loader_phases.py does without."""

    def __init__(self, stopwatch: Stopwatch, called: tripwires.Handler) -> None:
        self._called = called  # is told of the model's calls too
        self._watch = stopwatch
        self._wires: tripwires.Tripwires | None = None
        self._calls: list[CodeType] = []
        self._modes: list[CodeType] = []
        self._awaited: list[CodeType] | None = None  # one of those two
        self._model = 0  # the id() of the module that was last found to be one
        self._knows_compiler = False
        self._knows_engine = False
        self._has_peers: bool | None = None
        self._hook: Any = None  # on the backward pass that is under way
        with tripwires.CONTAINED:
            self._start()

    def _start(self) -> None:
        wires = self._wires = tripwires.Tripwires()
        call = torch.nn.Module._wrapped_call_impl.__code__
        self._calls = [wires.lay(call, started=self._module_called)]
        for code in _codes_that_turn_gradients_on():
            self._modes.append(wires.lay(code, returned=self._mode_changed))
        backward = torch.autograd.graph._engine_run_backward.__code__
        wires.turn([wires.lay(backward, self._backward_began, self._backward_ended)], True)
        self._watch.began = self._step_began

    def remove(self) -> None:
        self._watch.began = None
        self._watch.thread = None
        if self._wires:
            self._wires.remove()
            self._wires = None

    def _await(self, codes: list[CodeType] | None) -> None:
        if codes is not self._awaited and self._wires:
            if self._awaited:
                self._wires.turn(self._awaited, False)
            if codes:
                self._wires.turn(codes, True)
            self._awaited = codes

    def _step_began(self) -> None:
        if not self._knows_compiler and self._wires and loaded("torch._dynamo.eval_frame"):
            self._knows_compiler = True
            for code in _codes_of_compiled_calls():  # for good: long code is slow to switch
                self._wires.turn([self._wires.lay(code, started=self._compiled_called)], True)
        if self._has_peers is None:
            self._has_peers = rank_and_world()[1] > 1
        self._watch.is_host_time |= torch.cuda.is_initialized()
        self._await(self._calls)

    def _is_of_step(self) -> bool:
        """Not what another thread does, nor what a backward pass or the compiler runs again."""
        return get_ident() == self._watch.thread and _graph_task() == -1 and not _is_compiling()

    # The forward pass.

    def _module_called(self, frame: FrameType) -> None:
        if not self._is_of_step():
            return
        module = frame.f_locals["self"]
        if id(module) != self._model:
            weight = _first_weight(module)
            if weight is None:
                return
            self._model = id(module)
            self._note_device(weight)
        self._model_called()
        self._called(frame)

    def _note_device(self, tensor: Any) -> None:
        with torch._C.DisableTorchFunction():
            self._watch.is_host_time |= not tensor.is_cpu and not tensor.is_meta

    def _compiled_called(self, frame: FrameType) -> None:
        if self._awaited is self._calls and self._is_of_step():
            self._model_called()

    def _model_called(self) -> None:
        with_gradients = torch.is_grad_enabled()
        self._watch.model_called(with_gradients)
        self._await(None if with_gradients else self._modes)

    def _mode_changed(self, frame: FrameType) -> None:
        if torch.is_grad_enabled() and self._watch.state == EVALUATION and self._is_of_step():
            self._watch.evaluation_ended()
            self._await(self._calls)

    # The backward pass.

    def _backward_began(self, frame: FrameType) -> None:
        if self._is_of_step():
            self._begin_pass(frame.f_locals["t_outputs"] if self._has_peers else ())

    def _begin_pass(self, losses: Any) -> None:
        self._await(None)
        self._watch.backward_began()
        if self._has_peers and not self._watch.is_host_time and not is_compiled():
            self._hook_last_gradient(losses)

    def _hook_last_gradient(self, losses: Any) -> None:
        """DDP waits for the other ranks in a callback at the end. Ours is queued before that."""
        if losses and type(losses[0]) is torch.Tensor:
            with torch._C.DisableTorchFunction():
                node = losses[0].grad_fn
            self._hook = node.register_prehook(self._queue_callback) if node else None

    def _queue_callback(self, gradients: Any) -> None:
        with tripwires.CONTAINED:
            torch.autograd.Variable._execution_engine.queue_callback(self._watch.gradients_made)

    def _backward_ended(self, frame: FrameType) -> None:
        """A gradient that has a graph of its own goes into the loss, as a penalty does."""
        if self._watch.state != BACKWARD or not self._is_of_step():
            return
        caller = frame.f_back
        self._end_pass(bool(caller and caller.f_code.co_name == "grad" and _makes_graph(frame)))

    def _end_pass(self, is_inner: bool) -> None:
        if self._hook:
            self._hook.remove()
            self._hook = None
        self._watch.backward_ended(forward_goes_on=is_inner)
        self._await(None if is_inner else self._calls)

    def _engine_reduced(self, frame: FrameType) -> None:
        if self._is_of_step():
            self._watch.gradients_reduced()

    # The optimizer, of which hooks.py tells.

    def optimizer_began(self, with_closure: bool) -> None:
        if self._is_of_step():
            self._watch.optimizer_began(with_closure)
            self._await(self._calls)

    def optimizer_ended(self) -> None:
        if self._is_of_step():
            self._watch.optimizer_ended()
            self._await(self._calls)

    def engine_began(self) -> None:
        if not self._knows_engine:
            self._knows_engine = True
            self._follow_engine()
        self.optimizer_began(with_closure=False)

    def _follow_engine(self) -> None:
        """DeepSpeed may reduce the gradients after autograd has returned."""
        if self._wires:
            code = inspect.unwrap(loaded(ENGINE, "DeepSpeedEngine").backward).__code__
            self._wires.turn([self._wires.lay(code, returned=self._engine_reduced)], True)


def _makes_graph(frame: FrameType) -> bool:
    """After the outputs come their gradients, retain_graph and create_graph."""
    return any(frame.f_locals["args"][2:3])
