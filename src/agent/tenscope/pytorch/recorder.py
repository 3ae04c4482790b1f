"""Records the forward and backward ops of one step, as the graph of a model document."""

from __future__ import annotations

import sys
from typing import Any

import torch

from ..errors import Refusal
from ..frames import Json, real
from ..names import joined, modules_above
from ..recording import Recording, Seen
from ..target import Entry, Recorder
from .fields import fields_of
from .ops import Call, tensors_in
from .origins import in_forward_hook
from .target import ModuleTarget, own_tensors, walk
from .values import dtype_of, shape_of
from .views import Memories

MOST_OPS = 300_000
ALIASES = {"detach", "alias", "lift_fresh"}  # autograd's own bookkeeping, mostly


def _attribute(given: Any) -> Any:
    if isinstance(given, (list, tuple)):
        whole = all(type(item) in (int, bool) for item in given)
        return [int(item) for item in given] if whole else str(list(given))
    if isinstance(given, float):
        return {"type": "real", "value": real(given)}
    return int(given) if isinstance(given, int) and abs(given) < 1 << 53 else str(given)


class OpRecorder(Recorder):
    wants_ops = True

    def __init__(self, target: ModuleTarget) -> None:
        super().__init__()
        self.target = target
        self.step = 0
        self.entries: list[Entry] = []
        self._has_begun = False
        self._in_model = False
        self._modules: dict[int, tuple[str, Any]] = {}
        self._weights: dict[int, str] = {}
        self._stand_ins: dict[int, str] = {}  # that a wrapper has put in their place
        self._paths: set[str] = set()
        self._forward_places: set[tuple[str | None, str]] = set()  # with the module
        self._memories = Memories()
        self.recording = Recording(joins=frozenset({"aten.cat.default"}))
        self._values = self.recording.values
        self._seen = self.recording.seen

    def step_began(self) -> None:
        self._has_begun = True
        self._modules = {id(module): (path, module) for path, module in walk(self.target.root)}
        for table in ("_parameters", "_buffers"):
            for path, weight in self.target.weights(table):
                self._paths.add(path)
                if not weight.stored.run:
                    self._weights.setdefault(id(weight.stored.tensor), path)

    def step_ended(self, step: int) -> None:
        if self._seen:
            self.step = step
            self.entries = [entry.described() for entry in self.target.entries()]
            self.finished.set()

    def gradients_ready(self, optimizer: Any) -> None:
        self._in_model = False

    def graph(self) -> Json:
        return self.recording.graph(f"step {self.step}", self._paths)

    def add_output(self, tensor: Any, title: str) -> None:
        memory, view = self._memories.locate(tensor)
        if view in memory.values:
            name = memory.values[view][0]
            self.recording.outputs[name] = name
            self.recording.titles.setdefault(name, title)

    def _module_of(self, call: Call) -> tuple[str, Any] | None:
        """The model's innermost. It may call one that is no part of it, such as a loss."""
        return next((self._modules[one] for one in call.modules if one in self._modules), None)

    # Values.

    def _define(self, tensor: Any, stem: str, written: bool = False) -> str:
        name = f"{stem}_{len(self._values)}"
        self._values[name] = {
            "name": name,
            "dtype": dtype_of(tensor),
            "shape": shape_of(tensor),
            "device": str(tensor.device),
        }
        memory, view = self._memories.locate(tensor)
        memory.name(view, name, written)
        return name

    def _weight_named(self, tensor: Any, call: Call) -> str | None:
        """FSDP puts a gathered parameter in place of each shard while its module runs."""
        if id(tensor) not in self._weights and (around := self._module_of(call)):
            path, module = around
            for name, own in [*own_tensors(module, "_parameters"), *fields_of(module).items()]:
                own_path = joined(path, name)
                if own is tensor and own_path in self._paths:
                    return own_path
        return self._weights.get(id(tensor))

    def _define_given(self, tensor: Any, call: Call) -> None:
        """What no recorded op has made is an input, or else a constant."""
        _, module = self._module_of(call) or ("", self)
        is_cached = any(tensor is own for own in vars(module).values())
        is_literal = call.traits.name == "lift_fresh"  # as in torch.tensor([1, 2])
        if call.backward or is_cached or is_literal or not tensor.numel():
            self._define(tensor, "constant")
            return
        title = call.batch.name_of(tensor)
        if any(given is tensor and slot.name == "target" for slot, given in call.arguments):
            title = title or "target"  # of a loss that is no module
        if not title and not tensor.dim():
            self._define(tensor, "constant")
            return
        name = self._define(tensor, "input")
        self.recording.inputs.append(name)
        if title:
            self.recording.titles[name] = title

    def _name_of(self, tensor: Any, call: Call) -> str:
        memory, view = self._memories.locate(tensor)
        weight = self._weight_named(tensor, call)
        is_parameter = isinstance(tensor, torch.nn.Parameter)
        if weight and (view not in memory.values or tensor.requires_grad or is_parameter):
            memory.name(view, weight)
            self._stand_ins[id(tensor)] = weight
        elif view not in memory.values:
            self._define_given(tensor, call)
        name = memory.values[view][0]
        if writes := memory.writes_over(view):
            inputs = [name, *writes]
            name = self._define(tensor, "updated")
            self._add(call, "tenscope", "view_update", inputs, [name], {})
        return name

    # Ops.

    def _is_wanted(self, call: Call) -> bool:
        """Leaves out the loading of data, and all from the end of backward to the next forward."""
        if call.backward:
            self._in_model = False
            return bool(self._seen)
        inputs = call.inputs()
        # Before the first op, what is no leaf is left from the last step: its loss, being logged.
        current = (tensor for tensor in inputs if self._seen or tensor.is_leaf)
        trained = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in current)
        if trained or self._module_of(call):
            self._in_model = True
            return True
        return self._in_model and any(self._memories.locate(one)[0].values for one in inputs)

    def op_started(self, call: Call) -> None:
        """Inputs are named first, since an op may change their shapes."""
        if self._has_begun and self._is_wanted(call):
            call.names[id(self)] = [self._name_of(tensor, call) for tensor in call.inputs()]

    def op_ended(self, call: Call) -> None:
        inputs = call.names.get(id(self))
        stem = call.op.overloadpacket.__name__
        if inputs is None:
            return
        self._note_loss(call)
        if stem in ALIASES:
            self._note_gradient(call, stem, inputs)
            for memory, view in map(self._memories.locate, call.outputs()):
                if view not in memory.values:
                    memory.name(view, inputs[0])
            return
        if len(self._seen) >= MOST_OPS:
            raise Refusal(f"the step has more than {MOST_OPS:,} ops")
        written = set(map(id, call.written()))
        outputs = [self._define(t, stem.strip("_"), id(t) in written) for t in call.outputs()]
        attributes = {
            slot.name: _attribute(given)
            for slot, given in call.arguments
            if given is not None and next(tensors_in(given), None) is None
        }
        self._add(call, call.op.namespace, str(call.op), inputs, outputs, attributes)
        self._note_gradient(call, stem, outputs)

    def _note_loss(self, call: Call) -> None:
        """A backward pass starts from the loss's own gradient."""
        latest = self._seen[-1].op if call.backward else None
        if latest and not latest["backward"] and latest["type"] == "aten.ones_like.default":
            loss = latest["inputs"][0]
            self.recording.outputs[loss] = loss
            self.recording.titles[loss] = "loss"

    def _note_gradient(self, call: Call, stem: str, names: list[str]) -> None:
        """A parameter takes its first gradient as it is or as a copy, and adds later ones to it."""
        variable = getattr(call.node, "variable", None)
        if variable is None or not names or stem not in ("detach", "clone", "copy_", "add_", "add"):
            return
        adds = stem.startswith("add") and call.inputs()[0] is variable.grad
        if call.place or not (adds or variable.grad is None):
            return  # a hook's, such as DDP's copy into a bucket
        path = self._parameter_of(call)
        memory, view = self._memories.locate(variable)
        is_given = memory.values.get(view, ("",))[0] in self.recording.inputs
        if not (path or is_given or isinstance(variable, torch.nn.Parameter)):
            return  # a reentrant checkpoint's own copy of its input
        self.recording.outputs[path or id(variable)] = names[0]
        if path:
            self.recording.titles[names[0]] = f"{path}@grad"

    def _parameter_of(self, call: Call) -> str | None:
        """The one whose gradient is being accumulated."""
        variable = getattr(call.node, "variable", None)
        return self._weights.get(id(variable)) or self._stand_ins.get(id(variable))

    def _module_that_ran(self, place: str | None, inner: str) -> str:
        """A checkpointed function is in no module when it runs again, and would get that of the
        gradient that has asked for it."""
        paths = (inner, *modules_above(inner))
        return next((path for path in paths if (place, path) in self._forward_places), inner)

    def _add(
        self, call: Call, domain: str, kind: str, inputs: list[str], outputs: list[str], more: Json
    ) -> None:
        around = self._module_of(call)
        owner = (self._parameter_of(call) or "").rpartition(".")[0]
        devices = (
            self._values[name]["device"] for name in outputs + inputs if name in self._values
        )
        op: Json = {
            "name": outputs[0] if outputs else f"op_{len(self._seen)}",
            "type": kind,
            "domain": domain,
            "module": around[0] if around else owner,
            "device": next(devices, None),
            "inputs": inputs,
            "outputs": outputs,
            "attributes": more,
            "backward": call.backward,
            "source": call.place or call.forward_place,
        }
        if not call.backward:
            self._forward_places.add((op["source"], op["module"]))
        elif not call.is_gradient:
            op["recomputed"] = True
            op["module"] = self._module_that_ran(op["source"], op["module"])
        # Of what hooks run, only collectives matter for their own sake.
        is_called_back = call.is_gradient and bool(call.place)
        shapes = [self._values[name]["shape"] or () for name in outputs]
        is_empty = bool(shapes) and all(0 in shape for shape in shapes)
        is_aside = is_called_back or is_empty or in_forward_hook(sys._getframe())
        self._seen.append(
            Seen(op, call.batch.calls, bool(around), is_aside and "c10d" not in domain)
        )
