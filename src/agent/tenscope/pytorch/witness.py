"""Notes each step's batches, outputs and gradients for the break on a rule. It runs in every step,
so it has hooks of its own, which do far less than those that serve probes."""

# mypy: allow-untyped-calls
from __future__ import annotations

import collections
import contextlib
import math
import sys
import threading
import time
import weakref
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import torch
from torch.nn.modules import module as modules

from ..errors import Contained, Refusal
from ..names import joined
from ..witness import Batch as Values
from ..witness import Norms, Witness
from .aside import keep_from_compiler
from .batch import Batch
from .cuda import is_capturing
from .fields import fields_of, table_of
from .ops import in_backward
from .patches import Patches
from .target import walk
from .values import TorchValue, local_part, why_unreadable

if TYPE_CHECKING:
    from ..agent import Agent
    from .hooks import TorchHooks

RELIST_SECONDS = 5.0  # between looks at the model's structure
MOST_MICRO_BATCHES = 64
MOST_BATCH_BYTES = 256 << 20  # that are held of a step's micro-batches, besides the latest
MOST_OUTPUTS = 50_000  # in one step

_CALL = torch.nn.Module._wrapped_call_impl.__code__
_is_compiling = torch.compiler.is_compiling
# True between the graphs of compiled code, where the compiler would take up what a hook calls.
_is_in_compiled_code = getattr(torch._C._dynamo.eval_frame, "get_eval_frame_callback", bool)

Norm = Any  # a number, or a tensor of one value that a GPU has yet to compute
Measured = tuple[list[str], Any]  # paths, and a tensor of their norms
# A parameter's path, its module and its name there. A weak reference to the tensor itself would
# make Module.to() fail where that swaps tensors, as it does under FSDP2.
Place = tuple[str, "weakref.ref[Any]", str]


def _norm(tensor: Any) -> Norm:
    """On the CPU a dot product takes a fraction of the time of PyTorch's norm."""
    if not tensor.is_cpu:
        return TorchValue(tensor).norm()
    if tensor.dtype in (torch.float32, torch.float64) and tensor.is_contiguous():
        flat = tensor.view(-1)
        return math.sqrt(flat.dot(flat).item())
    return float(TorchValue(tensor).norm())


def _norms(tensors: list[Any]) -> Any:
    """They have one device and one type."""
    if tensors[0].is_cpu:
        norms = [_norm(tensor) for tensor in tensors]
        return torch.tensor(norms, dtype=torch.float64, device="cpu")
    summed_as = torch.float32 if tensors[0].dtype.itemsize < 4 else None
    return torch.stack(torch._foreach_norm(tensors, 2, dtype=summed_as))


def _numbers(norms: list[Norm]) -> list[float]:
    """With one wait for each device."""
    numbers = list(norms)
    places: dict[Any, list[int]] = {}
    for i, norm in enumerate(norms):
        if not isinstance(norm, float):
            places.setdefault(norm.device, []).append(i)
    for indices in places.values():
        for i, number in zip(indices, torch.stack([norms[i] for i in indices]).tolist()):
            numbers[i] = number
    return numbers


def _first_output(output: Any) -> Any:
    """The first tensor of reals that is no loss, or None."""
    if not isinstance(output, (torch.Tensor, tuple)) and isinstance(output, Mapping):
        output = [one for key, one in output.items() if "loss" not in str(key)]
    for one in output if isinstance(output, (list, tuple)) else (output,):
        if isinstance(one, torch.Tensor) and one.is_floating_point() and one.dim():
            return one
    return None


def _places(root: Any, paths: set[str]) -> list[Place]:
    places = (
        (joined(path, name), weakref.ref(module), name)
        for path, module in walk(root)
        for name, _ in table_of(module, "_parameters")
    )
    return [place for place in places if place[0] in paths]


class TorchWitness(Witness):
    def __init__(self, agent: Agent, hooks: TorchHooks) -> None:
        super().__init__(agent.target)
        self._agent = agent
        self._torch = hooks
        self._patches = Patches()
        self._hooks: list[Any] = []
        self._paths: dict[int, str] = {}
        self._parameters: list[Place] = []  # none if a wrapper has them
        self._listed = -math.inf  # when
        self._listed_at = 0  # after so many steps
        self._outermost = 0  # the id() of that module, during its call
        self._thread = 0
        self._learns = False  # that call has gradients on
        self.forget()
        for hook in (self._entered, self._left):
            keep_from_compiler(hook, with_callees=False)

    def forget(self) -> None:
        super().forget()
        self._outermost = 0
        self._batch = Batch()
        self._passes: collections.deque[Batch | None] = collections.deque()
        self._outputs: list[tuple[str, Norm, int]] = []  # each with its norm and its size
        self._gradients: list[Measured] = []

    def look(self, on: bool) -> None:
        """Whether its hooks are in place. From any thread."""
        if on and not self._hooks:
            self._hooks = [
                modules.register_module_forward_pre_hook(self._entered),
                modules.register_module_forward_hook(self._left, always_call=True),
            ]
            self._patches.add(modules, "_has_any_global_hook", self._has_other_hooks)
        elif not on:
            self._patches.undo()
            while self._hooks:
                self._hooks.pop().remove()

    def _has_other_hooks(self, call: Any) -> bool:
        """A compiled module warns of hooks, and the program may have made warnings errors."""
        own = {hook.id for hook in self._hooks}
        forward = {*modules._global_forward_pre_hooks, *modules._global_forward_hooks}
        backward = modules._global_backward_pre_hooks or modules._global_backward_hooks
        return bool(call() and (forward - own or backward))

    def _list(self) -> None:
        """Only the first step shows which model the optimizer trains."""
        seen = min(self._agent.clock.seen, 2)
        if time.monotonic() < self._listed + RELIST_SECONDS and seen == self._listed_at:
            return
        with contextlib.suppress(Refusal):
            target: Any = self._find_target()
            self._paths = target.paths_by_id()
            weights = dict(target.weights()) if target.has_ops else {}
            are_plain = not any(one.trained or one.stored.run for one in weights.values())
            unique = {one.key: path for path, one in reversed(weights.items())}
            is_listed = unique and are_plain
            self._parameters = _places(target.root, set(unique.values())) if is_listed else []
            self._listed = time.monotonic()
            self._listed_at = seen

    # The forward pass.

    def _entered(self, module: Any, args: Any) -> None:
        if _is_compiling() or self._outermost or _is_in_compiled_code():
            return
        with Contained("noting a step's batch"):
            is_of_step = threading.current_thread() is self._agent.driver and not in_backward()
            if is_of_step and not is_capturing() and not torch._C._get_tracing_state():
                with self._torch.unseen():
                    self._enter_outermost(module)

    def _enter_outermost(self, module: Any) -> None:
        self._outermost = id(module)
        self._thread = threading.get_ident()
        self._learns = torch.is_grad_enabled()
        self._list()
        frame = sys._getframe()
        while frame.f_code is not _CALL and frame.f_back:
            frame = frame.f_back
        if frame.f_code is _CALL and not torch._C._are_functorch_transforms_active():
            self._batch.note_call(frame)

    def _left(self, module: Any, args: Any, output: Any) -> None:
        if _is_compiling() or not self._outermost or _is_in_compiled_code():
            return
        if threading.get_ident() != self._thread:
            return
        if id(module) == self._outermost:
            self._outermost = 0
        path = self._paths.get(id(module))
        if path is not None and self._learns and len(self._outputs) < MOST_OUTPUTS:
            with Contained("noting a module's output"), self._torch.unseen():
                self._note_output(path, output)

    def _note_output(self, path: str, output: Any) -> None:
        tensor = _first_output(output)
        if tensor is None or in_backward() or is_capturing() or torch._C._get_tracing_state():
            return
        local = local_part(tensor)
        if not why_unreadable(local) and local.numel():
            self._outputs.append((path, _norm(local.detach()), local.numel()))

    # The backward pass.

    def backward_ended(self, may_be_last: bool) -> None:
        self._outermost = 0
        self._close_batch()
        self._gradients = self._measure() if may_be_last else []

    def _close_batch(self) -> None:
        self._batch.detach()
        self._passes.append(self._batch)
        self._batch = Batch()
        held = [i for i, batch in enumerate(self._passes) if batch]
        size = 0
        for count, i in enumerate(reversed(held[:-1]), 2):
            size += self._passes[i].held_bytes()  # type: ignore[union-attr]
            if size > MOST_BATCH_BYTES or count > MOST_MICRO_BATCHES:
                self._passes[i] = None
        if len(self._passes) > 16 * MOST_MICRO_BATCHES:
            self._passes.popleft()

    def _measure(self) -> list[Measured]:
        """Before the program clips them, and without its loss scale."""
        self._list()
        alike: dict[tuple[Any, Any], dict[str, Any]] = {}
        for path, module, name in self._parameters:
            table = fields_of(module()).get("_parameters")
            parameter = dict.get(table, name) if isinstance(table, dict) else None
            if parameter is not None and parameter.is_leaf and parameter.grad is not None:
                local = local_part(parameter.grad)
                if not why_unreadable(local) and local.is_floating_point() and local.numel():
                    alike.setdefault((local.device, local.dtype), {})[path] = local
        scale = self._torch.losses.scale_of_gradients()
        measured = []
        with torch.no_grad():
            for gradients in alike.values():
                norms = _norms(list(gradients.values()))
                divisor = scale.to(norms.device) if isinstance(scale, torch.Tensor) else scale
                measured.append((list(gradients), norms / divisor))
        return measured

    def gradients_ready(self, optimizer: Any) -> None:
        if not self._gradients:
            super().gradients_ready(optimizer)

    # The step's end.

    def _activations(self) -> dict[str, float]:
        """Over all calls of a module."""
        sums: dict[str, tuple[float, int]] = {}
        norms = _numbers([norm for _, norm, _ in self._outputs])
        for (path, _, size), norm in zip(self._outputs, norms):
            squares, count = sums.get(path, (0.0, 0))
            sums[path] = squares + norm * norm, count + size
        return {path: math.sqrt(squares / count) for path, (squares, count) in sums.items()}

    def norms(self) -> Norms:
        found = Norms() if self._gradients else super().norms()
        for paths, norms in self._gradients:
            found.gradients.update(zip(paths, norms.tolist()))
        found.activations = self._activations()
        return found

    def batches(self) -> list[Values]:
        return [batch.values() if batch else [] for batch in self._passes or [self._batch]]
