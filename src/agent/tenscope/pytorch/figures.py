"""The scalars of a script that reports none: its loss, gradient norm and learning rates."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from ..errors import Contained
from ..imports import after_import
from ..scalars import MOST_TERMS, Term, root_of_squares
from .counts import trainers_count
from .cuda import is_capturing
from .fields import fields_of, groups_of, state_of
from .logs import Logs
from .losses import Losses
from .norms import Clip, Clips, measure
from .patches import Patches
from .values import local_part
from .zero import ENGINE

if TYPE_CHECKING:
    from ..agent import Agent

SHRUNK = 0.999  # of a norm, below which the cause is clipping and not rounding


def _is_whole(norm: Any) -> bool:
    """Not so if each rank has only a term of it."""
    if type(norm) is torch.Tensor:
        return True
    return all(one.is_replicate() for one in getattr(norm, "placements", ()))


def _waited_for(norms: list[Term]) -> float:
    return root_of_squares([float(norm.value) / float(norm.scale) for norm in norms])


def _evaluations(optimizer: Any) -> Any:
    """How many calls of its closure have ended, if it counts them as LBFGS does."""
    first = next((one for group in groups_of(optimizer) for one in group["params"]), None)
    return dict(state_of(optimizer, first)).get("func_evals", 0)


class _Norm(NamedTuple):
    term: Term
    parameters: frozenset[int]
    backward: int  # the pass that it came after

    def overlaps(self, other: _Norm) -> bool:
        are_known = bool(self.parameters and other.parameters)
        return not are_known or not self.parameters.isdisjoint(other.parameters)

    def covers(self, other: _Norm) -> bool:
        return not self.parameters or bool(other.parameters and other.parameters <= self.parameters)


class Figures:
    """Its patches are for good: compiled code would be compiled again whenever a viewer came."""

    def __init__(self, agent: Agent, unseen: Callable[[], AbstractContextManager[None]]) -> None:
        self._scalars = agent.scalars
        self._clock = agent.clock
        self._events = agent.events
        self._tell = agent.tell
        self._unseen = unseen
        self.losses = Losses(self._patch_imports, self._after_backward, self._after_scaler, unseen)
        self._clips = Clips(self._after_clip)
        self._logs = Logs(agent, self._kept)
        self._patches = Patches()
        self._imports: int | None = 0  # how many there were when they were last patched
        self.is_asked = False  # for a norm, even if it must be measured or waited for
        self._backward = 0  # how many passes there have been
        self._is_used = True  # an optimizer has stepped since the latest
        self._step_began = 0  # after this pass
        self._passes = 0  # in the last step
        # The leader, and those that have stepped since it did, each with the pass before that.
        self._optimizers: list[tuple[weakref.ref[Any], int]] = []
        self._norms: list[_Norm] = []  # of the program's own
        self._had_norms = False  # in the last step
        # The optimizer that is calling a closure, and how often it had before.
        self._caller: tuple[weakref.ref[Any], Any] | None = None
        self._rates: set[str] = set()  # those that have been shown

    def patch(self) -> None:
        self._patches.add(torch.nn.Module, "eval", self._eval)
        self._patches.add(torch.amp.GradScaler, "__init__", self._new_scaler)
        self._patch_imports()
        after_import(ENGINE, self._patch_imports)

    def remove(self) -> None:
        self._imports = None
        self._patches.undo()
        self.losses.forget()

    def _patch_imports(self) -> None:
        """Before each thing that a library of the program's may do first."""
        if self._imports is not None and self._imports != len(sys.modules):
            self._imports = len(sys.modules)
            with Contained("following the program's libraries"):
                for part in (self.losses, self._clips, self._logs):
                    part.patch(self._patches)

    def _new_scaler(self, call: Any) -> Any:
        with Contained("following the loss scale"):
            self.losses.patch(self._patches)  # it may be of a new subclass
        return call()

    def _eval(self, call: Any) -> Any:
        self._events.has_evaluated = True
        self._patch_imports()
        return call()

    def _kept(self, number: Any) -> Any:
        """A scaler, a scheduler and the replay of a CUDA graph all write to their numbers in place.
        None, unless it is asked for, on a device from which nothing comes without a wait."""
        if type(number) is float or not isinstance(number, torch.Tensor):
            return number
        local = number if type(number) is torch.Tensor else local_part(number)
        is_plain = type(local) is torch.Tensor and local.numel() == 1
        if is_plain and local.is_cpu and type(value := local.item()) is float:
            return value
        is_free = is_plain and (local.is_cpu or local.is_cuda)
        return local.detach().clone() if is_free or self.is_asked else None

    def _is_looking(self) -> bool:
        return not is_capturing() and not self._is_searching()

    def _is_searching(self) -> bool:
        """A step's figures are those of the closure's first call, which is what step() returns."""
        caller = self._caller
        optimizer = caller[0]() if caller else None
        return bool(caller and optimizer is not None and _evaluations(optimizer) != caller[1])

    # The loss and the norm.

    def _after_backward(self, losses: list[Any], scale: Any) -> None:
        if not self._is_looking():
            return
        self._backward += 1
        self._is_used = False
        with self._unseen():
            for loss in losses:
                self._scalars.add_loss(Term(self._kept(loss), self._kept(scale)))
            may_be_last = self._backward - self._step_began >= self._passes
            self._tell(lambda probe: probe.backward_ended(may_be_last))
            if not self._norms:
                is_measured = self.is_asked and may_be_last and not self._had_norms
                self._scalars.norms = self._measured() if is_measured else []

    def _measured(self) -> list[Term]:
        """Where the program works out no norm. It may yet clip by value, or by code of its own."""
        takers = (one() for one, backward in self._optimizers if backward == self._step_began)
        norms = measure(filter(None, takers))
        return [
            Term(self._kept(norm), self._kept(self.losses.scale_of_gradients())) for norm in norms
        ]

    def _after_clip(self, clip: Clip) -> None:
        if not self._is_looking() or clip.norm is None or not _is_whole(clip.norm):
            return
        with self._unseen():
            term = Term(self._kept(clip.norm), self._kept(self.losses.scale_of_gradients()))
            self._add_norm(_Norm(term, clip.parameters, self._backward), clip.limit)

    def _add_norm(self, norm: _Norm, limit: Any) -> None:
        """Gradients that are clipped twice count once, as they were at first."""
        value = norm.term.value
        if self._scalars.is_sampled and value is not None and float(value) > float(limit):
            self._scalars.is_clipped = True
        if not self._norms:
            self._norms = [norm]
        elif not any(one.backward == norm.backward and one.covers(norm) for one in self._norms):
            self._norms = [*(one for one in self._norms if not one.overlaps(norm)), norm]
        if len(self._norms) > MOST_TERMS:
            self._scalars.is_whole = False
            self._norms = []
        self._scalars.norms = [one.term for one in self._norms]

    def _after_scaler(self, found: list[Any]) -> None:
        """It has skipped the update if no optimizer has stepped since the last backward pass."""
        if self._is_used or is_capturing():
            return
        self._is_used = True
        with self._unseen():
            overflows = [Term(self._kept(one)) for one in found]
            if self._clock.sign == "marks":
                self._scalars.overflows = overflows
                return
            count = trainers_count()
            step = (self._clock.updates() if count is None else count) + 1
            self._events.update_skipped(step, self._scalars.take_skipped(overflows))
        self._norms = []
        self._optimizers = [(one, self._backward) for one, _ in self._optimizers]
        self._step_began = self._backward

    def gradients_ready(self) -> None:
        scalars = self._scalars
        if self._is_searching():
            return
        if scalars.is_sampled and scalars.norms and not self._norms and not self._is_used:
            with self._unseen():
                now = self._measured()
                if now and _waited_for(now) < SHRUNK * _waited_for(scalars.norms):
                    scalars.is_clipped = True

    # Steps.

    def before_closure(self, optimizer: Any) -> None:
        self._caller = weakref.ref(optimizer), _evaluations(optimizer)

    def after_optimizer(self, optimizer: Any, leads: bool) -> None:
        self._caller = None
        if leads:
            self._note_overflow(fields_of(optimizer).get("found_inf"))
            self._note_rates([optimizer, *(one() for one, _ in self._optimizers[1:])])
            self._end_step(optimizer)
        else:
            self._optimizers.append((weakref.ref(optimizer), self._backward))
        self._is_used = True

    def before_engine(self, engine: Any) -> None:
        """Its scheduler will have stepped by the time that it returns."""
        self._note_rates([fields_of(engine).get("optimizer")])

    def after_engine(self, engine: Any) -> None:
        fields = fields_of(engine)
        self._note_overflow(fields_of(fields["optimizer"]).get("overflow"))
        if (norm := fields.get("_global_grad_norm")) is not None:
            with self._unseen():
                self._norms = []
                own = _Norm(Term(self._kept(norm)), frozenset(), self._backward)
                self._add_norm(own, engine.gradient_clipping() or float("inf"))
        self._end_step(fields["optimizer"])
        self._is_used = True

    def _note_overflow(self, overflow: Any) -> None:
        """A fused optimizer, and DeepSpeed's, are stepped in any case, and do the skipping."""
        if overflow is not None:
            with self._unseen():
                self._scalars.overflows = [Term(self._kept(overflow))]

    def _end_step(self, optimizer: Any) -> None:
        self._passes = self._backward - self._step_began
        self._step_began = self._backward
        self._optimizers = [(weakref.ref(optimizer), self._backward)]
        self._had_norms = bool(self._norms)
        self._norms = []

    def _note_rates(self, optimizers: list[Any]) -> None:
        """That of the first group, and of each that has ever differed from all before it."""
        rates: dict[str, Any] = {}
        seen = set()
        groups = (group for one in optimizers for group in getattr(one, "param_groups", ()))
        for index, group in enumerate(groups):
            rate = group.get("lr")
            if rate is None:
                continue
            name = _name_of_rate(index, group, rates)
            rate = key = float(rate) if type(rate) is int else rate
            if isinstance(rate, torch.Tensor):
                with self._unseen():
                    key = float(rate) if rate.is_cpu else ("on a device", id(rate))
                    rate = self._kept(rate)
            if key not in seen or name in self._rates:
                rates[name] = rate
            seen.add(key)
        self._rates.update(rates)
        self._scalars.rates = rates


def _name_of_rate(index: int, group: dict[str, Any], taken: dict[str, Any]) -> str:
    if not index:
        return "lr"
    label = group.get("name")
    return f"lr.{label}" if isinstance(label, str) and f"lr.{label}" not in taken else f"lr.{index}"
