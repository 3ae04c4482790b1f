"""Hooks into PyTorch. All are global, since hooks on a module would travel with its copies.
With nobody attached, only the optimizers' are in place, and the wrappers of figures.py."""

# mypy: allow-untyped-calls
from __future__ import annotations

import contextlib
import sys
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import torch
from torch.nn.modules import module as modules
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)
from torch.utils._python_dispatch import _disable_current_modes

from ..errors import Contained, Refusal
from ..fault import Fault
from ..framework import Hooks
from ..imports import after_import, loaded
from ..probe import Probe
from ..standin import codes_of, is_another_thread_in_model
from ..target import Target
from ..turns import briskly
from . import PyTorch, fsdp, tripwires, zero
from .aside import keep_from_compiler
from .counts import Counts
from .cuda import is_capturing
from .eager import uncompiled
from .figures import Figures
from .inputs import hold_inputs
from .loader_phases import LoaderPhases
from .ops import OpMode, in_backward
from .origins import count_calls
from .patches import Patches
from .phases import Phases
from .roots import Roots
from .sentinel import Sentinel
from .target import ModuleTarget, is_compiled, unwrapped
from .witness import TorchWitness

if TYPE_CHECKING:
    from ..agent import Agent

HOOK_WARNING = r"Using `torch.compile\(module\)` when there"  # are global hooks
EXPORT = "torch.export._trace"
RELIST_SECONDS = 1.0  # between looks for a new model, while the old one is not called


def _guarded(method: Callable[..., None]) -> Callable[..., None]:
    """A hook that is never compiled, traced or captured, and never raises into the program."""

    def hook(*arguments: Any) -> None:
        if torch.compiler.is_compiling() or torch._C._get_tracing_state():
            return
        with Contained("a PyTorch hook"):
            if not is_capturing():
                method(*arguments)

    return hook


def _is_inner_step() -> bool:
    """A subclass's super().step(), or one optimizer inside another, calls the hooks again."""
    step = sys._getframe(3)
    frame = step.f_back
    while frame and frame.f_code is not step.f_code:
        frame = frame.f_back
    return frame is not None


def _is_outermost_call() -> bool:
    activity = PyTorch().activity
    return sum(activity(code) is not None for code in codes_of(sys._getframe())) <= 1


def _silence_hook_warning() -> None:
    """Only if need be: each change of the filters lets every warning be shown once more."""
    if not any(getattr(one[1], "pattern", None) == HOOK_WARNING for one in warnings.filters[:1]):
        warnings.filterwarnings("ignore", HOOK_WARNING)


@contextlib.contextmanager
def _out_of_all_modes() -> Iterator[None]:
    with _disable_current_modes(), torch._C.DisableTorchFunction():
        yield


def _has_closure(args: Any, kwargs: Any) -> bool:
    return any(map(callable, [*args[1:], kwargs.get("closure")]))


class TorchHooks(Hooks):
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self.roots = Roots()
        self._figures = Figures(agent, self.unseen)
        self.losses = self._figures.losses
        self._counts = Counts(agent.renumber, self._is_leader)
        self._patches = Patches()  # those that stay
        self._figures.patch()
        keep_from_compiler(type(agent).mark_step)
        self._counts.patch(self._patches, torch.optim.Optimizer)
        self._phases = (Phases if tripwires.are_available() else LoaderPhases)(
            agent.stopwatch, lambda frame: hold_inputs(agent.keeper, self.unseen, frame)
        )
        self.optimizing = False
        self._may_be_in_update = agent.settings.is_late  # whose number was then never read
        self._mode = OpMode(
            lambda call: agent.tell(lambda probe: probe.op_started(call)),
            lambda call: agent.tell(lambda probe: probe.op_ended(call)),
        )
        self._lock = threading.RLock()
        self._eager = contextlib.ExitStack()
        self._eager_lock = threading.RLock()  # the compiler's stance is that of all threads
        self._is_eager = False
        self._compiling = False
        self._is_removed = False
        self._just_watched = False  # no step has begun since watch()
        self._module_hooks: list[Any] = []
        self._witness: TorchWitness | None = None
        self._leader: Callable[[], Any] = lambda: None  # the optimizer whose steps count
        self._followers: set[int] = set()  # those that have stepped since it did
        self._order: dict[int, int] = {}  # of the model's modules, from the root
        self._listed = 0.0  # when that was
        self._opener: int | None = None  # the module whose calls count
        self._in_call = False
        self._counts_calls = False
        # Last, since the program's thread may call these at once when the agent is injected.
        self._optimizer_hooks = [
            register_optimizer_step_pre_hook(_guarded(self._before_optimizer)),
            register_optimizer_step_post_hook(_guarded(self._after_optimizer)),
            modules.register_module_module_registration_hook(fsdp.note_wrapper),
        ]
        zero.engines.follow(_guarded(self._before_engine), _guarded(self._after_engine))
        after_import(EXPORT, lambda: self._patches.add(loaded(EXPORT), "_export", self._export))

    def watch(self, module: Any, optimizer: Any) -> ModuleTarget:
        for one in optimizer if isinstance(optimizer, (list, tuple)) else [optimizer]:
            if one is not None and id(one) not in self.roots.optimizers:
                self.roots.optimizers[id(one)] = one
                self._counts.note(one)
        self._order = {}
        self._opener = None
        self._just_watched = True
        return ModuleTarget(module, self.roots.optimizers)

    def collect_models(self) -> None:
        self.roots.start_collecting()
        if self._agent.settings.is_late:
            self.roots.adopt()

    def collected_models(self) -> list[Target]:
        return list(self.roots.targets())

    def sentinel(self, found: Callable[[Fault], None]) -> Probe:
        agent = self._agent
        return Sentinel(self, self._mode.origins, agent.target, agent.clock, agent.budget, found)

    def witness(self) -> TorchWitness:
        after_import("torch._dynamo", self._follow_compiler)
        return TorchWitness(self._agent, self)

    def _hook_witness(self, is_wanted: bool) -> None:
        probes = self._agent.probes if is_wanted else ()
        witness = next((one for one in probes if isinstance(one, TorchWitness)), None)
        if witness:
            self._follow_compiler()
        if witness is self._witness:
            return
        if self._witness:
            self._witness.look(False)
        self._witness = witness
        if witness:
            witness.look(True)

    def remove(self) -> None:
        self._is_removed = True  # in a forked child, the lock may be held for good
        self._hook_witness(False)
        for hook in self._optimizer_hooks:
            hook.remove()
        zero.engines.leave()
        self._phases.remove()
        self._unhook_modules()
        self._mode.active = False
        self._figures.remove()
        self._patches.undo()

    # Fitting the hooks to what is wanted.

    def counts_calls(self) -> bool:
        return self._counts_calls and bool(self._module_hooks)

    def adjust(self) -> None:
        """From any thread. The compiler fails if hooks that it has seen go before it is done, so
        while another thread compiles, this is left to the end of that."""
        compiler_lock = loaded("torch._dynamo.convert_frame", "compile_lock") or threading.Lock()
        with self._lock:
            if not compiler_lock.acquire(blocking=False):
                self._follow_compiler()
                return
            try:
                self._fit()
            finally:
                compiler_lock.release()

    def _fit(self) -> None:
        agent = self._agent
        others = [one for one in agent.probes if not isinstance(one, TorchWitness)]
        watched = bool(agent.feeds or others) or agent.gate.stop_at is not None
        self._figures.is_asked = bool(agent.feeds) or any(one.wants_norm for one in agent.probes)
        if not any(probe.wants_ops for probe in agent.probes):
            self._mode.active = False
        self._hook_witness(not self._compiling)
        calls_count = agent.clock.sign == "calls"
        modules_wanted = any(p.wants_modules for p in agent.probes) or self._awaits_call()
        next_call_ends_eager = self._is_eager and calls_count
        self._counts_calls = calls_count and (watched or next_call_ends_eager)
        if not self._counts_calls and not self._compiling:
            self._order = {}
            self._opener = None
            self._in_call = False
        if modules_wanted or (watched and calls_count) or agent.handover.wants_calls():
            self._hook_modules()
        elif not next_call_ends_eager:
            self._unhook_modules()

    def _awaits_call(self) -> bool:
        """A program that was armed at rest, as between two cells of a notebook, is checked from
        its next call of a module on. One in mid-step must keep its course until the step ends."""
        agent = self._agent
        if self._mode.active or not any(isinstance(probe, Sentinel) for probe in agent.probes):
            return False
        return self._just_watched or not is_compiled() or not agent.clock.is_running()

    def _check_from_this_call(self, module: Any) -> None:
        clock = self._agent.clock
        is_at_rest = self._just_watched or not clock.is_running()
        is_of_model = clock.sign != "calls" or id(unwrapped(module)) in self._order
        if is_at_rest and is_of_model and count_calls(sys._getframe()) <= 1:
            self.begin_step()

    def _hook_modules(self) -> None:
        if not self._module_hooks and not self._compiling:
            _silence_hook_warning()
            self._module_hooks = [
                modules.register_module_forward_pre_hook(_guarded(self._entered)),
                modules.register_module_forward_hook(_guarded(self._left), with_kwargs=True),
            ]
        self._follow_compiler()

    def _unhook_modules(self) -> None:
        for hook in self._module_hooks:
            hook.remove()
            modules._global_forward_hooks_with_kwargs.pop(hook.id, None)  # remove() forgets it
        self._module_hooks = []

    def _follow_compiler(self) -> None:
        """Code that was compiled with our hooks in place is compiled again when they go."""
        callbacks = loaded("torch._dynamo.callback", "callback_handler")
        if callbacks and self._compiler_began not in callbacks.start_callbacks:  # reset() drops it
            callbacks.register_start_callback(self._compiler_began)
            callbacks.register_end_callback(self._compiler_ended)

    def _compiler_began(self, *_: object) -> None:
        self._set_compiling(True)

    def _compiler_ended(self, *_: object) -> None:
        self._set_compiling(False)

    # They are called under a lock that the compiler would take again if it took them up.
    keep_from_compiler(_compiler_began)
    keep_from_compiler(_compiler_ended)

    def _export(self, call: Any) -> Any:
        """A strict export calls no callback, and fails on any global hook."""
        self._set_compiling(True)
        try:
            return call()
        finally:
            self._set_compiling(False)

    def _set_compiling(self, compiling: bool) -> None:
        if self._is_removed:
            return
        with Contained("making way for the compiler"), self._lock:
            self._compiling = compiling
            if compiling:
                self._hook_witness(False)
                self._unhook_modules()
            else:
                self.adjust()

    def begin_step(self) -> None:
        """Modes belong to a thread, and compiled code must not change course within a step."""
        probes = self._agent.probes
        self._just_watched = False
        if not probes and not self._is_eager and not self._module_hooks:
            return
        self._mode.screens = all(isinstance(p, Sentinel) for p in probes if p.wants_ops)
        self._set_course(
            any(probe.wants_ops for probe in probes),
            is_compiled() and any(probe.wants_eager for probe in probes),
        )
        self.adjust()

    def _set_course(self, ops: bool, eager: bool) -> None:
        eager = eager or ops
        with self._eager_lock:
            if eager != self._is_eager:
                self._eager.close()
                if eager:
                    self._eager.enter_context(uncompiled(self._mode.aside))
                self._is_eager = eager
        self._mode.active = ops
        self._mode.place_in_thread()

    def unseen(self) -> contextlib.AbstractContextManager[None]:
        """Keeps our own ops out of the program's modes, such as its count of FLOPs."""
        has_modes = torch._C._len_torch_dispatch_stack()
        return _out_of_all_modes() if has_modes else torch._C.DisableTorchFunction()

    # Steps by the optimizer.

    def _before_optimizer(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        self._may_be_in_update = False
        has_closure = _has_closure(args, kwargs)
        self._phases.optimizer_began(has_closure)
        if has_closure:
            self._figures.before_closure(optimizer)
        if (not self._agent.probes and self._counts.is_settled(optimizer)) or _is_inner_step():
            return
        if not zero.engines.is_stepping and not in_backward():
            self._counts.before_optimizer(optimizer)
        if self._agent.probes:
            self.optimizing = True
            zero.engines.note_divisor(kwargs)
            if not has_closure:
                self._gradients_ready(optimizer)

    def _gradients_ready(self, optimizer: Any) -> None:
        with briskly():
            self._agent.tell(lambda probe: probe.gradients_ready(optimizer))
        if self._is_leader(optimizer) or zero.engines.is_stepping:
            with Contained("finding out whether gradients are clipped"):
                self._figures.gradients_ready()

    def _after_optimizer(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        if _is_inner_step() or self._may_be_in_update:
            return
        self.optimizing = False
        self.roots.optimizers.setdefault(id(optimizer), optimizer)
        if self._agent.probes and _has_closure(args, kwargs):
            self._gradients_ready(optimizer)
        if zero.engines.is_stepping:
            return
        self._phases.optimizer_ended()
        leads = self._leads(optimizer)
        with Contained("reading the learning rates"):
            self._figures.after_optimizer(optimizer, leads)
        if leads:
            self._end_step()

    def _before_engine(self, engine: Any) -> None:
        self._phases.engine_began()
        if self._is_leader(engine):
            self._counts.before_engine(engine)
            self._figures.before_engine(engine)

    def _after_engine(self, engine: Any) -> None:
        """DeepSpeed steps the optimizer once for each group, and only then updates the model."""
        self._phases.optimizer_ended()
        if self._leads(engine):
            with Contained("reading DeepSpeed's gradient norm"):
                self._figures.after_engine(engine)
            self._end_step()

    def _is_leader(self, optimizer: Any) -> bool:
        """Whether its next step will count."""
        leader = self._leader()
        return leader is None or leader is optimizer or id(optimizer) in self._followers

    def _leads(self, optimizer: Any) -> bool:
        """Of several that take turns, one counts."""
        if not self._is_leader(optimizer):
            self._followers.add(id(optimizer))
            return False
        if self._leader() is not optimizer:
            if id(optimizer) in self._followers and self._agent.clock.sign == "optimizer":
                self._agent.scalars.is_whole = False  # they span two of its steps
            self._leader = weakref.ref(optimizer)
        self._followers.clear()
        return True

    def _end_step(self) -> None:
        agent = self._agent
        if agent.clock.accepts("optimizer") and not in_backward():
            agent.end_step("optimizer")
            agent.begin_step()

    # Steps by calls, where nothing better marks them.

    def _list_modules(self) -> None:
        with contextlib.suppress(Refusal):
            order = {key: i for i, key in enumerate(self._agent.target().paths_by_id())}
            if order != self._order:
                self._order = order
                self._opener = None
        self._listed = time.monotonic()

    def _opens_step(self, module: Any) -> bool:
        """The root's calls count. Where only its forward() is called, its first child's do."""
        is_old = time.monotonic() - self._listed > RELIST_SECONDS
        if not self._order or (is_old and not self._agent.clock.is_running()):
            self._list_modules()
        place = self._order.get(id(unwrapped(module)))
        if place is None:
            return False
        if id(module) == self._opener:
            return True
        if self._opener is not None and place >= self._order.get(self._opener, 0):
            return False
        self._opener = id(module)
        return place == 0

    def _entered(self, module: Any, args: Any) -> None:
        agent = self._agent
        if in_backward():
            return
        self._follow_compiler()
        agent.handover.call_began()
        if self._counts_calls and agent.clock.sign == "calls" and self._opens_step(module):
            if self._in_call:
                agent.end_step("calls")
            agent.begin_step()
            self._in_call = True
        if self._awaits_call():
            self._check_from_this_call(module)
        agent.tell(lambda probe: probe.module_entered(module, args))

    def _left(self, module: Any, args: Any, *rest: Any) -> None:
        agent = self._agent
        if in_backward():
            return
        agent.tell(lambda probe: probe.module_left(module, (args, rest[:-1]), rest[-1]))
        is_root = id(module) == self._opener and self._order.get(id(unwrapped(module))) == 0
        ends_counted_call = is_root and self._in_call and agent.clock.sign == "calls"
        if ends_counted_call and not torch.is_grad_enabled():
            self._in_call = False  # no backward pass will follow
            agent.end_step("calls")
            self._set_course(ops=False, eager=False)
            self.adjust()
        elif agent.handover.wants_calls() and self._has_the_model(module):
            agent.handover.call_ended(_is_outermost_call)

    def _has_the_model(self, module: Any) -> bool:
        """A thread that only prepares data may well call modules of its own meanwhile."""
        if is_another_thread_in_model():
            return False
        if threading.current_thread() is self._agent.driver:
            return True
        return any(id(module) in target.paths_by_id() for target in self._agent.targets())
