"""Measures one step: each module's time in the forward and the backward pass, and what it keeps.

Autograd numbers its nodes as it makes them, so the numbers at each call and return say which module
made which node. Hooks on those nodes change nothing, as hooks on modules' backward passes would."""

# mypy: allow-untyped-calls
from __future__ import annotations

import bisect
import collections
import functools
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch

from ..errors import Contained, Refusal, describe, is_for_the_program
from ..frames import Json
from ..names import modules_above
from ..target import Profiler
from . import cuda, saved
from .ops import in_backward
from .origins import modules_running
from .patches import Patches
from .target import ModuleTarget, is_compiled

Owner = Any  # a module's path, or None for what lies outside the model
_next_number = torch._C._autograd._get_sequence_nr


def _with_modules_above(own: dict[str, Any]) -> collections.Counter[str]:
    totals: collections.Counter[str] = collections.Counter()
    for path, amount in own.items():
        for module in (path, *modules_above(path)):
            totals[module] += amount
    return totals


class _Makers(threading.local):
    """Each thread numbers its nodes by itself."""

    def __init__(self) -> None:
        self.numbers: list[int] = [0]
        self.owners: list[Owner] = [None]

    def note(self, owner: Owner) -> None:
        self.numbers.append(_next_number())
        self.owners.append(owner)

    def of(self, node: Any) -> Owner:
        return self.owners[bisect.bisect_right(self.numbers, node._sequence_nr()) - 1]


class StepProfiler(Profiler):
    wants_eager = True

    def __init__(
        self, target: ModuleTarget, unseen: Callable[[], AbstractContextManager[None]]
    ) -> None:
        super().__init__()
        self._target = target
        self._unseen = unseen
        self._patches = Patches()
        self._closing = threading.Lock()
        self._thread = 0  # that takes the step
        self._paths: dict[int, str] = {}
        self._makers = _Makers()
        self._running: list[Owner] = [None]
        self._began_inside: list[int] = []  # calls that were under way when the step began
        self._mark = 0.0  # all time before it has been charged
        self._in_node = 0.0  # of the node under way, before it began to recompute modules
        self._forward: dict[str, float] = collections.defaultdict(float)  # without those inside
        self._backward: dict[str, float] = collections.defaultdict(float)
        self._saved: collections.Counter[str] = collections.Counter()  # with them
        self._passes = 0
        self._hidden = 0
        self._devices: set[str] = set()
        self._weights: set[int] = set()  # their storages

    def step_began(self) -> None:
        if self._thread:
            return
        self._thread = threading.get_ident()
        self._paths = self._target.paths_by_id()
        for table in ("_parameters", "_buffers"):
            for _, weight in self._target.weights(table):
                self._devices.add(weight.stored.tensor.device.type)
                self._note_weight(weight.stored.tensor)
        with self._closing:
            if not self.finished.is_set():
                self._patches.add(torch.nn.Module, "__call__", self._call)
                self._patches.add(torch.autograd, "_engine_run_backward", self._run_backward)
        self._began_inside = [one for one in modules_running(sys._getframe()) if one in self._paths]
        self._began_inside.reverse()
        self.wants_modules = bool(self._began_inside)
        for module in self._began_inside:
            self._switch([*self._running, self._paths[module]])

    def module_left(self, module: Any, inputs: Any, output: Any) -> None:
        if self._began_inside and self._began_inside[-1] == id(module):
            self._began_inside.pop()
            self._switch(self._running[:-1])

    def step_ended(self, step: int) -> None:
        if not self._thread:
            return
        self.step = step
        self.close()
        if not self._forward:
            raise Refusal(f"no module of the model was called in step {step:,}")

    def close(self) -> None:
        with self._closing:
            self.finished.set()
            self._patches.undo()

    @contextmanager
    def _own_work(self) -> Iterator[None]:
        """It is in no module's time, and a failure ends the profile only."""
        try:
            with self._unseen():
                yield
        except Exception as error:
            if is_for_the_program(error):
                raise
            self.error = f"the step cannot be profiled: {describe(error)}"
            self.close()
        self._mark = time.perf_counter()

    # Time.

    def _lap(self) -> float:
        if "cuda" in self._devices:
            cuda.wait_for_kernels()
        now = time.perf_counter()
        seconds, self._mark = now - self._mark, now
        return seconds

    def _switch(self, running: list[Owner]) -> None:
        """A module that a checkpoint runs again is part of the backward pass."""
        seconds = self._lap()
        owner = self._running[-1]
        if owner is not None:
            (self._backward if in_backward() else self._forward)[owner] += seconds
        elif in_backward():
            self._in_node += seconds
        self._running = running
        self._makers.note(running[-1])
        self._mark = time.perf_counter()

    def _is_of_step(self) -> bool:
        """A GPU's backward pass has a thread of its own."""
        is_in_thread = threading.get_ident() == self._thread or in_backward()
        return is_in_thread and not cuda.is_capturing()

    def _call(self, call: functools.partial[Any]) -> Any:
        path = self._paths.get(id(call.args[0]))
        if path is None or not self._is_of_step():
            return call()
        outer = self._running
        with Contained("profiling a module"):
            self._switch([*outer, path])
        try:
            return call()
        finally:
            with Contained("profiling a module"):
                self._switch(outer)

    def _node_ended(self, owner: Owner, *_: Any) -> None:
        with Contained("profiling the backward pass"):
            seconds = self._lap() + self._in_node
            self._in_node = 0.0
            if owner is not None:
                self._backward[owner] += seconds
            self._mark = time.perf_counter()

    def _run_backward(self, call: functools.partial[Any]) -> Any:
        if not self._is_of_step():
            return call()
        outer = self._running
        hooks = []
        with self._own_work():
            self._switch([None])
            owners = self._owners(call.args[0])
            if not in_backward():
                self._count_saved(owners)
            for node, owner in owners.items():
                hooks.append(node.register_hook(functools.partial(self._node_ended, owner)))
            owners = {}
            node = None
        try:
            return call()
        finally:
            with self._own_work():
                for hook in hooks:
                    hook.remove()
                self._running = outer
                self._makers.note(outer[-1])

    def _owners(self, roots: Any) -> dict[Any, Owner]:
        """The node that adds to a parameter's gradient has no number: it goes with its user."""
        owners: dict[Any, Owner] = {}
        for node, above in saved.nodes_below(roots).items():
            leaf = getattr(node, "variable", None)
            owners[node] = self._makers.of(node) if leaf is None else owners.get(above)
            if isinstance(leaf, torch.nn.Parameter):  # FSDP has gathered it for this step
                self._note_weight(leaf)
        return owners

    # Memory.

    def _note_weight(self, tensor: Any) -> None:
        if storage := saved.storage_of(tensor):
            self._weights.add(storage[0])

    def _count_saved(self, owners: dict[Any, Owner]) -> None:
        """A storage counts once, for the first module to keep it. Each pass frees what it kept, so
        of several the largest counts."""
        inside = [node for node, owner in owners.items() if owner is not None]
        self._passes += bool(inside)
        counted = set(self._weights)
        own: collections.Counter[str] = collections.Counter()
        keepers = saved.Keepers()
        for node in sorted(inside, key=lambda node: node._sequence_nr()):
            self._hidden += saved.hides_what_it_keeps(node)
            for identity, size in keepers.storages(node):
                if identity not in counted:
                    counted.add(identity)
                    own[owners[node]] += size
        self._saved |= _with_modules_above(own)

    # The result.

    def figures(self) -> dict[str, Json]:
        forward = _with_modules_above(self._forward)
        backward = _with_modules_above(self._backward)
        figures: dict[str, Json] = {}
        for path, seconds in forward.items():
            figures[path] = {"forward_ms": round(1000 * seconds, 4)}
            if self._passes:
                figures[path]["backward_ms"] = round(1000 * backward[path], 4)
            if self._passes and saved.can_be_read():
                figures[path]["saved_bytes"] = self._saved[path]
        return figures

    def remarks(self) -> list[str]:
        others = ", ".join(sorted(self._devices - {"cpu", "cuda", "meta"}))
        remarks = [
            (not self._passes, "it had no backward pass"),
            (self._passes > 1, f"times add up {self._passes} passes; bytes are of the largest"),
            (is_compiled(), "compiled code ran uncompiled"),
            ("cuda" in self._devices, "it waited for the GPU at each module and node"),
            (others, f"times are the host's, not those of {others}"),
            (self._hidden, f"bytes leave out {self._hidden:,} ops that hide what they keep"),
        ]
        return [remark for holds, remark in remarks if holds]
