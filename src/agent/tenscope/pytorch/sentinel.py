"""Finds the op that makes the first NaN or Inf, and lets those pass that a healthy run has."""

from __future__ import annotations

import contextlib
import math
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

from ..clock import Clock
from ..copies import Budget
from ..errors import Refusal
from ..fault import Fault
from ..probe import Probe
from .ops import Call, tensors_in
from .target import ModuleTarget, own_tensors, walk
from .values import TorchValue, local_part, why_unreadable

if TYPE_CHECKING:
    from .hooks import TorchHooks

# Their results hold whatever was in memory.
UNINITIALIZED = {
    "empty",
    "empty_like",
    "empty_strided",
    "empty_permuted",
    "new_empty",
    "new_empty_strided",
    "resize_",
    "set_",
}
# An infinity that these are asked to write is a mask.
FILLS = {
    "fill",
    "full",
    "full_like",
    "new_full",
    "masked_fill",
    "index_fill",
    "scatter",
    "where",
    "scalar_tensor",
    "constant_pad_nd",
}
# Past their first result comes scratch space for the backward pass.
SCRATCH = ("_scaled_dot_product", "_flash_attention", "_efficient_attention", "_ctc", "_cudnn")


def _range_of(tensor: Any) -> tuple[float, float]:
    """Both are NaN if any value is."""
    local = local_part(tensor)
    if not (local.is_floating_point() or local.is_complex()) or why_unreadable(local):
        return 0.0, 0.0
    if not local.numel():
        return 0.0, 0.0
    if local.is_complex():
        local = torch.view_as_real(local.resolve_conj())
    low, high = torch.aminmax(local.float() if local.dtype.itemsize == 1 else local)
    return float(low), float(high)


def _is_finite(span: tuple[float, float]) -> bool:
    return math.isfinite(span[0]) and math.isfinite(span[1])


def _storage(tensor: Any) -> Any:
    return local_part(tensor).untyped_storage()


def _fills_storage(tensor: Any) -> bool:
    local = local_part(tensor)
    return not why_unreadable(local) and _storage(local).nbytes() == local.nbytes


def _asks_for_infinity(call: Call) -> bool:
    """Whether one in the result of this forward op is meant."""
    name = call.op.overloadpacket.__name__.rstrip("_")
    inputs = call.inputs()
    if name in FILLS:
        return True
    if any(tensor.requires_grad for tensor in inputs):
        return False
    if name == "log":  # of a mask, or of a distance of zero, as in T5's relative positions
        return True
    bounds = (given for _, given in call.arguments if isinstance(given, float))
    return all(t.numel() == 1 for t in inputs) and math.inf in bounds  # as in clipping to no norm


class Sentinel(Probe):
    wants_ops = True

    def __init__(
        self,
        hooks: TorchHooks,
        target: Callable[[], Any],
        clock: Clock,
        budget: Budget,
        found: Callable[[Fault], None],
    ) -> None:
        super().__init__()
        self._hooks = hooks
        self._target = target
        self._clock = clock
        self._budget = budget
        self._found = found
        self._excused: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._before: dict[int, tuple[float, float]] = {}  # of what the op overwrites
        self._overflowed = False  # under a loss scale, so that this step will be skipped

    @staticmethod
    def _computes(call: Call) -> bool:
        """A view changes no value, and a collective's results come later."""
        return not call.op.is_view and "c10d" not in call.op.namespace

    def op_started(self, call: Call) -> None:
        if self._computes(call):
            self._before.update({id(tensor): _range_of(tensor) for tensor in call.written()})

    def op_ended(self, call: Call) -> None:
        if not self._computes(call):
            return
        before = {id(t): self._before.pop(id(t), (0.0, 0.0)) for t in call.written()}
        name = call.op.overloadpacket.__name__
        outputs = call.outputs()
        in_next_forward = not call.backward and call.module is not None
        if in_next_forward:
            self._overflowed = False
        if self._overflowed:
            return
        for index, output in enumerate(outputs):
            if name in UNINITIALIZED or (index and name.startswith(SCRATCH)):
                self._excuse(output)
            elif not _is_finite(span := _range_of(output)):
                losses = self._hooks.losses
                if (call.backward or losses.scaling) and losses.scale() > 1:
                    self._overflowed = True
                    return
                inputs = self._inputs_of(call, output)
                spans = [before.get(id(one)) or _range_of(one) for one in inputs]
                if not self._is_healthy(call, span, list(zip(inputs, spans))):
                    self._found(self._fault(call, output, span, inputs, spans))
                    return
                self._excuse(output)
            elif id(output) in before and self._excused and _fills_storage(output):
                self._excused.pop(id(_storage(output)), None)

    def _excuse(self, tensor: Any) -> None:
        if not why_unreadable(local_part(tensor)):
            self._excused[id(_storage(tensor))] = _storage(tensor)

    @staticmethod
    def _inputs_of(call: Call, output: Any) -> list[Any]:
        """An optimizer's op on lists of tensors is many ops in one."""
        if not call.op.overloadpacket.__name__.startswith(("_foreach", "_fused")):
            return call.inputs()
        lists = [list(tensors_in(given)) for _, given in call.arguments]
        lists.append(list(tensors_in(call.result)))
        at = next(i for items in lists for i, item in enumerate(items) if item is output)
        return [items[min(at, len(items) - 1)] for items in lists[:-1] if items]

    def _is_healthy(
        self, call: Call, span: tuple[float, float], inputs: list[tuple[Any, tuple[float, float]]]
    ) -> bool:
        def excused(tensor: Any) -> bool:
            return id(_storage(tensor)) in self._excused

        is_forward = call.differentiable or not call.backward
        with_nan = [tensor for tensor, (low, _) in inputs if math.isnan(low)]
        if with_nan or math.isnan(span[0]):
            return bool(with_nan) and all(map(excused, with_nan))
        if is_forward and _asks_for_infinity(call):
            return True
        if any(high == math.inf and excused(tensor) for tensor, (_, high) in inputs):
            return True
        if span[1] == math.inf:
            return any(low == -math.inf for _, (low, _) in inputs)  # a mask, turned round
        lows = [(low, t.dtype) for t, (low, _) in inputs if t.is_floating_point()]
        if lows and call.op.overloadpacket.__name__.startswith("add") and is_forward:
            lows += [(n, lows[0][1]) for _, n in call.arguments if isinstance(n, float)]
        return any(low <= torch.finfo(dtype).min for low, dtype in lows)  # a mask, passed on

    def _module_of(self, call: Call, inputs: list[Any]) -> tuple[str | None, str | None]:
        """The one that runs, or else the one whose parameter, gradient or state the op takes."""
        target: ModuleTarget = self._target()
        modules = list(walk(target.root))
        for path, module in modules:
            if id(module) == call.module:
                return path, type(module).__name__
        used = {id(tensor) for tensor in [*inputs, getattr(call.node, "variable", None)]}
        for path, module in modules:
            for _, one in own_tensors(module, "_parameters"):
                kin = [one, one.grad if one.is_leaf else None, *target.state_of(one).values()]
                if any(tensor is not None and id(tensor) in used for tensor in kin):
                    return path, type(module).__name__
        return None, None

    def _phase_of(self, call: Call) -> str:
        if call.backward:
            return "backward"
        # With gradients on, it is the closure that the optimizer was given.
        optimizing = self._hooks.optimizing and call.module is None and not call.differentiable
        return "optimizer" if optimizing else "forward"

    def _fault(
        self,
        call: Call,
        output: Any,
        span: tuple[float, float],
        inputs: list[Any],
        spans: list[tuple[float, float]],
    ) -> Fault:
        is_nan = math.isnan(span[0])
        if is_nan:
            inherited = any(math.isnan(low) for low, _ in spans)
        else:
            inherited = not all(map(_is_finite, spans))
        module = None
        kind = None
        with contextlib.suppress(Refusal):
            module, kind = self._module_of(call, inputs)
        values = {f"input{i}": TorchValue(tensor) for i, tensor in enumerate(inputs)}
        written = set(map(id, call.written()))
        for tensor, value in zip(inputs, values.values()):
            if id(tensor) in written:
                value.note = "as the op overwrote it"
        summary = {
            "kind": "NaN" if is_nan else "Inf",
            "phase": self._phase_of(call),
            "step": self._clock.step + 1,
            "op": str(call.op),
            "module": module,
            "module_type": kind,
            "place": call.place or call.forward_place,
            "forward_place": call.forward_place,
            "node": call.node.name() if call.node else None,
            "inherited": inherited,
        }
        for slot, given in call.arguments:
            if isinstance(given, float) and not math.isfinite(given):
                summary["argument"] = f"{slot.name}={given}"
        return Fault(summary, {**values, "output": TorchValue(output)}, self._budget)
