"""Finds the op that makes the first NaN or Inf, and lets those pass that a healthy run has."""

# mypy: allow-untyped-calls
from __future__ import annotations

import math
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary, WeakSet

import torch

from ..clock import Clock
from ..copies import Budget
from ..errors import Contained
from ..fault import Fault
from ..places import Trail, trail_of
from ..probe import Probe
from .evidence import Evidence, describe_memory
from .finite import FINITE, Span, count_odd, dense_part, has_nan, is_finite, span_of, storage_of
from .masks import Operand, is_meant
from .ops import Call, tensors_in
from .origins import Origins
from .values import why_unreadable

if TYPE_CHECKING:
    from .hooks import TorchHooks

# Past the first result of their forward ops comes scratch space for the backward pass.
SCRATCH = ("_scaled_dot_product", "_flash_attention", "_efficient_attention", "_ctc", "_cudnn")
# What their first argument held plays no part.
OVERWRITE = {"copy", "_foreach_copy", "fill", "normal", "uniform"}
READ_NUMBER = "_local_scalar_dense"  # item()
UNSCALE = "_amp_foreach_non_finite_check_and_unscale"
# They compute nothing from the values that they move, or leave in place.
MOVE = {
    *("copy", "_foreach_copy", "_to_copy", "clone", "repeat", READ_NUMBER),
    *("cat", "stack", "_chunk_cat", "split_with_sizes_copy", "constant_pad_nd"),
    *("index", "index_select", "gather", "masked_select", "tril", "triu"),
    *("index_put", "_index_put_impl", "index_copy", "index_fill", "put"),
    *("masked_fill", "masked_scatter", "scatter", "slice_scatter", "select_scatter"),
}


@dataclass
class Allocation:
    """Memory that no op has filled. A kernel may write to it unseen."""

    trail: Trail
    leftovers: float  # how many values that are not finite may be left from its earlier use
    is_scratch: bool = False


@dataclass
class Suspect:
    """A NaN or Inf in the backward pass. Many formulas make one and mask it, as that of a norm
    does at zero, so it counts only once it has left its node."""

    fault: Fault | None  # None under a loss scale
    node: tuple[int, str]
    may_be_saved: bool  # for a second derivative, so that its living on proves nothing


def _node_of(call: Call) -> tuple[int, str]:
    return (call.node._sequence_nr(), call.node.name()) if call.node else (0, "")


def _accumulates(call: Call) -> bool:
    return hasattr(call.node, "variable")


def _fills_storage(tensor: Any) -> bool:
    local = dense_part(tensor)
    return not why_unreadable(local) and local.untyped_storage().nbytes() == local.nbytes


def _inputs_of(call: Call, output: Any) -> list[Any]:
    """An optimizer's op on lists of tensors is many ops in one."""
    if not call.traits.name.startswith(("_foreach", "_fused_ad", "_fused_sgd", "_amp_foreach")):
        return call.inputs()
    lists = [list(tensors_in(given)) for _, given in call.arguments]
    lists.append(list(tensors_in(call.result)))
    at = next(i for items in lists for i, item in enumerate(items) if item is output)
    return [items[min(at, len(items) - 1)] for items in lists[:-1] if items]


class Sentinel(Probe):
    """Unless a recorder runs too, it is told only of the ops that OpMode's screen holds up."""

    wants_ops = True

    def __init__(
        self,
        hooks: TorchHooks,
        origins: Origins,
        target: Callable[[], Any],
        clock: Clock,
        budget: Budget,
        found: Callable[[Fault], None],
    ) -> None:
        super().__init__()
        self._hooks = hooks
        self._batch = origins.batch
        self._evidence = Evidence(target, origins)
        self._clock = clock
        self._budget = budget
        self._found = found
        self._once = threading.Lock()  # each GPU's backward pass has a thread
        # These three are by storage.
        self._masks: WeakSet[Any] = WeakSet()
        self._allocations: WeakKeyDictionary[Any, Allocation] = WeakKeyDictionary()
        self._suspects: WeakKeyDictionary[Any, Suspect] = WeakKeyDictionary()
        self._overflowed_call: int | None = None  # under a loss scale, so its step will be skipped

    def op_started(self, call: Call) -> None:
        if not call.traits.is_inert and not call.traits.allocates:
            call.before = {id(tensor): span_of(tensor) for tensor in call.written()}

    def op_ended(self, call: Call) -> None:
        if call.traits.allocates:
            self._note_allocation(call)
            return
        name = call.traits.name
        has_scratch = name.startswith(SCRATCH) and "backward" not in name
        for index, output in enumerate(self._to_check(call)):
            if self.finished.is_set() or self._overflowed_call == self._batch.calls:
                return
            if index and has_scratch:
                self._allocations[storage_of(output)] = Allocation([], math.inf, is_scratch=True)
            elif not is_finite(span := span_of(output)):
                self._judge(call, output, span)
            elif id(output) in call.before:
                self._note_cleaned(output)

    def _to_check(self, call: Call) -> list[Any]:
        """What a kernel has written may meet no op before it is a gradient, or is printed."""
        if call.traits.name == READ_NUMBER:
            storage = storage_of(call.inputs()[0])
            return call.inputs() if storage in self._allocations else []
        if call.traits.is_inert and not (call.traits.detaches and _accumulates(call)):
            return []
        return call.outputs()

    def _note_allocation(self, call: Call) -> None:
        trail = trail_of(sys._getframe())
        for output in call.outputs():
            if output.is_floating_point() or output.is_complex():
                leftovers = 0 if is_finite(span_of(output)) else count_odd(output)
                self._allocations[storage_of(output)] = Allocation(trail, leftovers)
        if call.is_gradient:  # a kernel may be about to take a suspect, and be blamed for it
            self._convict_survivor(_node_of(call))

    def _note_cleaned(self, tensor: Any) -> None:
        storage = storage_of(tensor)
        if _fills_storage(tensor):
            self._suspects.pop(storage, None)
            self._masks.discard(storage)
            if allocation := self._allocations.get(storage):
                allocation.leftovers = 0

    # A result that is not finite.

    def _judge(self, call: Call, output: Any, span: Span) -> None:
        operands = self._operands(call, output)
        carriers = [(tensor, before) for tensor, before in operands if not is_finite(before)]
        suspects = (self._suspects.get(storage_of(tensor)) for tensor, _ in carriers)
        if suspect := next(filter(None, suspects), None):
            if suspect.node == _node_of(call):
                self._suspects[storage_of(output)] = suspect
            else:
                self._convict(suspect.fault)
            return
        is_mask = not call.is_gradient and is_meant(call, span, operands, self._is_mask)
        if is_mask:
            self._masks.add(storage_of(output))
        if self._passes_leftovers(call, output, carriers) or is_mask:
            return
        is_final = not call.is_gradient or not call.node or _accumulates(call)
        fault = None
        if not self._is_scaled(call):
            known = {
                "phase": self._phase_of(call),
                "step": self._clock.step + 1,
                "origin": self._unseen_writer(carriers),
            }
            budget = self._budget if is_final else Budget()  # most suspects are just dropped
            fault = self._evidence.fault(call, (output, span), operands, known, budget)
        if is_final:
            self._convict(fault)
            return
        self._suspects[storage_of(output)] = Suspect(fault, _node_of(call), call.differentiable)
        torch.autograd.Variable._execution_engine.queue_callback(self._backward_ended)

    def _operands(self, call: Call, output: Any) -> list[Operand]:
        operands = []
        for tensor in _inputs_of(call, output):
            is_written = any(tensor is one for one in call.written())
            if self._only_assists(call, tensor) or (is_written and call.traits.name in OVERWRITE):
                operands.append((tensor, FINITE))
            elif is_written:  # the screen has passed it, if nothing is noted
                operands.append((tensor, call.before.get(id(tensor), FINITE)))
            else:
                operands.append((tensor, span_of(tensor)))
        return operands

    def _only_assists(self, call: Call, tensor: Any) -> bool:
        """Attention's mask and scratch space neither explain a bad gradient nor excuse it."""
        allocation = self._allocations.get(storage_of(tensor))
        masks = (given for slot, given in call.arguments if slot.name in ("attn_mask", "attn_bias"))
        is_scratch = allocation is not None and allocation.is_scratch
        return call.is_gradient and (is_scratch or any(tensor is mask for mask in masks))

    def _is_mask(self, tensor: Any) -> bool:
        return storage_of(tensor) in self._masks

    def _is_scaled(self, call: Call) -> bool:
        losses = self._hooks.losses
        has_scale = call.backward or losses.scaling or call.traits.name == UNSCALE
        return has_scale and losses.scale() > 1

    def _phase_of(self, call: Call) -> str:
        if call.backward:
            return "backward"
        # With gradients on, it is the closure that the optimizer was given.
        optimizing = self._hooks.optimizing and call.module is None and not call.differentiable
        return "optimizer" if optimizing else "forward"

    # Memory from torch.empty.

    def _leftovers_in(self, call: Call, tensor: Any) -> Allocation | None:
        """Its allocation, if that may explain all in the tensor that is not finite."""
        allocation = self._allocations.get(storage_of(tensor))
        if not allocation:
            return None
        if id(tensor) in call.before:  # it is being filled, or can no longer be counted
            return allocation if call.traits.name in MOVE or allocation.leftovers else None
        return allocation if count_odd(tensor) <= allocation.leftovers else None

    def _passes_leftovers(self, call: Call, output: Any, carriers: list[Operand]) -> bool:
        """They may be moved, and padding may be computed with. But they must not make up a whole
        result, such as the loss, nor reach a gradient or the optimizer."""
        found = [self._leftovers_in(call, tensor) for tensor, _ in carriers]
        others = [before for (_, before), one in zip(carriers, found) if not one]
        allocation = next(filter(None, found), None)
        if not allocation or any(map(has_nan, others)):
            return False
        if _accumulates(call) and call.traits.name in ("detach", "add"):
            return False
        if call.traits.name not in MOVE:
            is_spoilt = count_odd(output) >= dense_part(output).numel()
            if is_spoilt or self._phase_of(call) == "optimizer":
                return False
        storage = storage_of(output)
        is_in_place = all(storage_of(t) is storage for (t, _), one in zip(carriers, found) if one)
        if not is_in_place or (allocation.leftovers and call.traits.name not in MOVE):
            self._allocations[storage] = replace(allocation, leftovers=math.inf)
        return True

    def _unseen_writer(self, carriers: list[Operand]) -> str | None:
        for tensor, before in sorted(carriers, key=lambda carrier: not has_nan(carrier[1])):
            allocation = self._allocations.get(storage_of(tensor))
            is_mask = self._is_mask(tensor) and not has_nan(before)
            if allocation and not allocation.is_scratch and not is_mask:
                return describe_memory(allocation.trail, count_odd(tensor) <= allocation.leftovers)
        return None

    # The break.

    def _backward_ended(self) -> None:
        """autograd.grad() gives its results to no op."""
        with Contained("checking the gradients"), self._hooks.unseen():
            self._convict_survivor(None)

    def _convict_survivor(self, running: tuple[int, str] | None) -> None:
        for suspect in list(self._suspects.values()):
            if suspect.node != running and not suspect.may_be_saved:
                self._convict(suspect.fault)
                return

    def _convict(self, fault: Fault | None) -> None:
        self._suspects.clear()
        if not fault:
            self._overflowed_call = self._batch.calls
            return
        if self.finished.is_set() or not self._once.acquire(blocking=False):
            fault.close()
            return
        is_between_batches = fault.summary["phase"] == "forward" and self._batch.is_over
        if not is_between_batches:
            with Contained("copying the batch"):
                fault.add_batch(self._batch.values())
        self._batch.clear()
        self._found(fault)
