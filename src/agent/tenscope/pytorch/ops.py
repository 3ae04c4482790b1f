"""Sees each op that PyTorch runs, with the module and the source line that it belongs to."""

# mypy: allow-untyped-calls
from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ..errors import Contained
from ..places import place_in, place_of
from .cuda import is_capturing
from .finite import Span, is_tame
from .inference import keep_modes_past_blocks
from .origins import ENGINE, Origin, Origins, modules_running

# Their results hold whatever was in memory.
ALLOCATE = {
    "empty",
    "empty_like",
    "empty_strided",
    "empty_permuted",
    "new_empty",
    "new_empty_strided",
    "resize",
    "resize_as",
}
# They change no value, though their schemas do not call them views.
INERT = {"_unsafe_view", "set", "record_stream", "_efficientzerotensor", "resize_storage_bytes"}

_count_modes = torch._C._len_torch_dispatch_stack
_has_function_mode = torch._C._is_torch_function_mode_enabled


def in_backward() -> bool:
    return bool(torch._C._current_graph_task_id() != -1)


def tensors_in(thing: Any) -> Iterator[Any]:
    if isinstance(thing, torch.Tensor):
        yield thing
    elif isinstance(thing, (list, tuple)):
        for item in thing:
            yield from tensors_in(item)


class Traits:
    """What holds for every call of an op."""

    def __init__(self, op: Any) -> None:
        self.op = op
        self.name: str = op.overloadpacket.__name__.rstrip("_")
        self.slots = op._schema.arguments
        self.writes = [
            (index, slot.name)
            for index, slot in enumerate(self.slots)
            if slot.alias_info and slot.alias_info.is_write
        ]
        self.allocates = self.name in ALLOCATE
        self.detaches = self.name == "detach" and not self.writes
        reshapes = op.is_view or torch.Tag.inplace_view in op.tags or self.name in INERT
        is_collective = "c10d" in op.namespace  # its results come later
        self.is_inert = (reshapes or is_collective) and not self.allocates

    def written(self, args: Any, kwargs: Any) -> list[Any]:
        return [args[i] if i < len(args) else kwargs.get(name) for i, name in self.writes]


class Call:
    """An op under way. What is dear to find out is read off the stack when it is first asked for,
    so a call is of no use once its op has returned."""

    def __init__(self, traits: Traits, args: Any, kwargs: Any, origins: Origins) -> None:
        self.traits = traits
        self.op = traits.op
        slots = traits.slots
        # The schema's argument, and what was given for it.
        self.arguments = [*zip(slots, args)]
        self.arguments += [(slot, kwargs[slot.name]) for slot in slots if slot.name in kwargs]
        self.backward = in_backward()
        self.differentiable = torch.is_grad_enabled()
        self.node = torch._C._current_autograd_node() if self.backward else None
        self.result: Any = None
        self.names: dict[int, list[str]] = {}  # of the inputs, by recorder
        self.before: dict[int, Span] = {}  # of what the op overwrites, by id()
        self._written = traits.written(args, kwargs)
        self._origins = origins
        self.batch = origins.batch

    @cached_property
    def origin(self) -> Origin | None:
        """The forward op that a backward op belongs to."""
        return self._origins.of(self.node) if self.node else None

    @cached_property
    def modules(self) -> list[int]:
        """Their id()s, from the innermost."""
        return list(modules_running(sys._getframe())) or (
            self.origin.modules if self.origin else []
        )

    @property
    def module(self) -> int | None:
        return self.modules[0] if self.modules else None

    @cached_property
    def place(self) -> str | None:
        return place_of(sys._getframe(), ENGINE)

    @cached_property
    def forward_place(self) -> str | None:
        return place_in(self.origin.trail()) if self.origin else None

    @cached_property
    def is_gradient(self) -> bool:
        """It runs in the backward pass, and is no forward op that a checkpoint recomputes."""
        if not self.backward or any(modules_running(sys._getframe())):
            return False
        return not (self.differentiable and self.place)

    def inputs(self) -> list[Any]:
        return [t for slot, given in self.arguments if not slot.is_out for t in tensors_in(given)]

    def written(self) -> list[Any]:
        return list(tensors_in(self._written))

    def outputs(self) -> list[Any]:
        return list({id(t): t for t in [*tensors_in(self.result), *self.written()]}.values())


class OpMode(TorchDispatchMode):
    """It lies at the bottom of the thread's modes, so that the program's own come and go above."""

    supports_higher_order_operators = True

    def __init__(self, started: Callable[[Call], None], ended: Callable[[Call], None]) -> None:
        super().__init__()
        self._started = started
        self._ended = ended
        self._traits: dict[int, Traits] = {}  # by the id() of the op, whose hash is slow
        self.origins = Origins()
        self.active = False
        self.screens = False  # ops whose values are all finite need not be told

    def place_in_thread(self) -> None:
        """Puts it in this thread's modes if it is active, and else takes it out."""
        self.origins.begin_step(is_followed=self.active)
        self._place(self.active)

    @contextlib.contextmanager
    def aside(self) -> Iterator[None]:
        """Out of this thread's modes, where the program's own stay."""
        was_placed = self._place(False)
        try:
            yield
        finally:
            self._place(was_placed)

    def _place(self, wanted: bool) -> bool:
        """Returns whether it was among them."""
        stack = [torch._C._get_dispatch_stack_at(i) for i in range(_count_modes())]
        others = [mode for mode in stack if mode is not self]
        is_placed = len(others) < len(stack)
        if is_placed == wanted:
            return is_placed
        if any(hasattr(mode, "_mode_key") for mode in stack):
            return is_placed  # PyTorch is tracing
        keep_modes_past_blocks()
        for _ in stack:
            torch._C._pop_torch_dispatch_stack(None)
        for mode in [self, *others] if wanted else others:
            torch._C._push_on_torch_dispatch_stack(mode)
        return is_placed

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """On autograd's own threads, this may be the only frame there is."""
        kwargs = kwargs or {}
        traits = self._follow(func) if self.active else None
        if not traits:
            return func(*args, **kwargs)
        # Autograd hands a parameter its gradient by detaching it.
        if self.screens and traits.is_inert and not (traits.detaches and in_backward()):
            return func(*args, **kwargs)
        # Any other mode would see the screen's own ops.
        quiet = self.screens and not (traits.allocates or _count_modes() or _has_function_mode())
        written = traits.written(args, kwargs) if traits.writes else None
        call = None
        if not quiet or (written and not is_tame(written)):
            call = self._call(traits, args, kwargs)
            if call:
                self._started(call)
        result = func(*args, **kwargs)
        if quiet and not call:
            is_written = written and result is written[0]
            if (is_written or is_tame(result)) and (not written or is_tame(written)):
                return result
            call = self._call(traits, args, kwargs)
        if call:
            call.result = result
            self._ended(call)
        return result

    def _follow(self, op: Any) -> Traits | None:
        """None for what is let by unseen."""
        try:
            traits = self._traits.get(id(op))
            if not traits:
                if not hasattr(op, "_schema") or op.namespace in ("prim", "profiler"):
                    return None
                traits = self._traits[id(op)] = Traits(op)
            if is_capturing():
                return None
            if not traits.detaches:  # a checkpoint does that between an op's node and the op
                self.origins.note(op)
            return traits
        except Exception:
            with Contained("following an op"):
                raise
        return self._traits.get(id(op))

    def _call(self, traits: Traits, args: Any, kwargs: Any) -> Call | None:
        with Contained("following an op"):
            return Call(traits, args, kwargs, self.origins)
        return None
