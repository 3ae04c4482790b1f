"""Gathers what is known of an op that has given a NaN or Inf, while it is still under way."""

from __future__ import annotations

import contextlib
import math
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from ..copies import Budget
from ..errors import Contained, Refusal
from ..fault import Fault
from ..frames import Json
from ..names import joined
from ..places import Trail, stack_of, trail_of
from ..settings import rank_and_world
from ..values import Value
from .finite import Span, dense_part, has_nan, is_finite, storage_of
from .masks import Operand
from .ops import Call
from .origins import Origins, forward_op_of, function_of
from .target import ModuleTarget, own_tensors, walk
from .values import TorchValue


def _value_of(tensor: Any) -> Value:
    if not tensor.is_sparse:
        return TorchValue(tensor)
    value = TorchValue(dense_part(tensor))
    value.note = f"the stored values of a sparse {list(tensor.shape)}"
    return value


def describe_memory(trail: Trail, is_unwritten: bool) -> str:
    """For memory from torch.empty that holds a NaN which no op has put there."""
    how = "written outside PyTorch's ops" + (" or never" if is_unwritten else "")
    for frame in stack_of(trail)[-1:]:
        return f"memory of {frame['function']} ({os.path.basename(frame['place'])}) that was {how}"
    return f"memory of torch.empty that was {how}"


class Evidence:
    def __init__(self, target: Callable[[], Any], origins: Origins) -> None:
        self._target = target
        self._origins = origins

    def fault(
        self,
        call: Call,
        result: tuple[Any, Span],
        operands: list[Operand],
        known: Json,
        budget: Budget,
    ) -> Fault:
        """`known` has the keys of the summary that only the sentinel knows."""
        output, span = result
        inputs = [tensor for tensor, _ in operands]
        if has_nan(span):
            carriers = [tensor for tensor, before in operands if has_nan(before)]
        else:
            carriers = [tensor for tensor, before in operands if not is_finite(before)]
        summary: Json = {
            "kind": "NaN" if has_nan(span) else "Inf",
            "op": str(call.op),
            "module": None,
            "module_type": None,
            "node": call.node.name() if call.node else None,
            "inherited": bool(carriers),
            **self._places(call),
            **known,
        }
        with Contained("naming the module"), contextlib.suppress(Refusal):
            summary["module"], summary["module_type"] = self._module_of(call, inputs)
        with Contained("tracing a NaN back"), contextlib.suppress(Refusal):
            if carriers and not summary["origin"]:
                summary["origin"] = next(filter(None, map(self._name_of, carriers)), None)
        if carriers and call.is_gradient and rank_and_world()[1] > 1:
            origins = ["perhaps another rank", summary["origin"]]  # no op sees a collective write
            summary["origin"] = " or ".join(filter(None, origins))
        for slot, given in call.arguments:
            if isinstance(given, float) and not math.isfinite(given):
                summary["argument"] = f"{slot.name}={given}"
        values = {f"input{i}": _value_of(tensor) for i, tensor in enumerate(inputs)}
        written = set(map(id, call.written()))
        for tensor, value in zip(inputs, values.values()):
            if id(tensor) in written:
                value.note = "as the op overwrote it"
        return Fault(summary, {**values, "output": _value_of(output)}, budget)

    def _places(self, call: Call) -> Json:
        """A backward op is placed at its forward op, unless the backward code is the user's."""
        origin = call.origin
        forward = stack_of(origin.trail()) if origin else []
        stack = forward
        if call.place or not forward:
            trail = trail_of(sys._getframe())
            if call.backward and threading.get_ident() != self._origins.thread:
                trail += trail_of(sys._current_frames().get(self._origins.thread))
            stack = stack_of(trail)
        is_of_node = call.node and call.is_gradient and (not call.place or function_of(call.node))
        return {
            "place": stack[-1]["place"] if stack else None,
            "source": stack[-1]["source"] if stack else None,
            "stack": stack,
            "forward_op": forward_op_of(call.node, origin) if is_of_node else None,
            "forward_place": forward[-1]["place"] if forward else None,
            "forward_source": forward[-1]["source"] if forward else None,
        }

    def _module_of(self, call: Call, inputs: list[Any]) -> tuple[str | None, str | None]:
        """The one that runs, or else the one whose parameter, gradient or state the op takes."""
        target: ModuleTarget = self._target()
        modules = list(walk(target.root))
        named = {id(module): (path, type(module).__name__) for path, module in modules}
        for running in call.modules:
            if running in named:
                return named[running]
        used = {id(tensor) for tensor in [*inputs, getattr(call.node, "variable", None)]}
        for path, module in modules:
            for _, one in own_tensors(module, "_parameters"):
                kin = [one, one.grad if one.is_leaf else None, *target.state_of(one).values()]
                if any(tensor is not None and id(tensor) in used for tensor in kin):
                    return path, type(module).__name__
        return None, None

    def _name_of(self, tensor: Any) -> str | None:
        """What the user knows an input by, which had a NaN or Inf that no op was seen to make."""
        storage = storage_of(tensor)
        for name, given in self._origins.batch.tensors():
            if storage_of(given) is storage:
                return f"the batch's {name}"
        for path, module in walk(self._target().root):
            for kind in ("parameter", "buffer"):
                for name, own in own_tensors(module, f"_{kind}s"):
                    if storage_of(own) is storage and _overlap(own, tensor):
                        return f"the {kind} {joined(path, name)}"
        base = tensor if tensor._base is None else tensor._base
        function = function_of(base.grad_fn)
        return f"the result of {function}" if function else None


def _overlap(whole: Any, view: Any) -> bool:
    """Parameters may lie side by side in one storage."""
    whole = dense_part(whole)
    return bool(0 <= dense_part(view).data_ptr() - whole.data_ptr() < whole.nbytes)
