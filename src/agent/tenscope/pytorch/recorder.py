"""Records the forward and backward ops of one step, as the graph of a model document."""

from __future__ import annotations

from typing import Any

import torch

from ..errors import Refusal
from ..frames import Json, real
from ..target import Entry, Recorder
from .fields import fields_of
from .ops import Call, tensors_in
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
        self._recording = False
        self._in_model = False
        self._modules: dict[int, tuple[str, Any]] = {}
        self._weights: dict[int, str] = {}
        self._paths: set[str] = set()
        self._memories = Memories()
        self._values: dict[str, Json] = {}
        self._ops: list[Json] = []
        self._inputs: list[str] = []
        self._outputs: dict[str, None] = {}

    def step_began(self) -> None:
        self._recording = True
        self._modules = {id(module): (path, module) for path, module in walk(self.target.root)}
        for table in ("_parameters", "_buffers"):
            for path, weight in self.target.weights(table):
                self._paths.add(path)
                if not weight.stored.run:
                    self._weights.setdefault(id(weight.stored.tensor), path)

    def step_ended(self, step: int) -> None:
        if self._ops:
            self.step = step
            self.entries = [entry.described() for entry in self.target.entries()]
            self.finished.set()

    def gradients_ready(self, optimizer: Any) -> None:
        self._in_model = False

    def graph(self) -> Json:
        used = {name for op in self._ops for name in op["inputs"]}
        forward = [op for op in self._ops if not op["backward"]]
        ends = [name for op in forward[-1:] for name in op["outputs"]]
        return {
            "name": f"step {self.step}",
            "inputs": [name for name in self._inputs if name in used],
            "outputs": list(self._outputs) or ends,
            "values": list(self._values.values()),
            "ops": self._ops,
        }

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
        if id(tensor) not in self._weights and call.module in self._modules:
            path, module = self._modules[call.module]
            for name, own in [*own_tensors(module, "_parameters"), *fields_of(module).items()]:
                own_path = f"{path}.{name}" if path else name
                if own is tensor and own_path in self._paths:
                    return own_path
        return self._weights.get(id(tensor))

    def _name_of(self, tensor: Any, call: Call) -> str:
        memory, view = self._memories.locate(tensor)
        weight = self._weight_named(tensor, call)
        is_parameter = isinstance(tensor, torch.nn.Parameter)
        if weight and (view not in memory.values or tensor.requires_grad or is_parameter):
            memory.name(view, weight)
        elif view not in memory.values:
            _, module = self._modules.get(call.module or 0, ("", self))
            cached = any(tensor is own for own in vars(module).values())
            is_input = not call.backward and tensor.dim() > 0 and not cached
            name = self._define(tensor, "input" if is_input else "constant")
            if is_input:
                self._inputs.append(name)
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
            return bool(self._ops)
        inputs = call.inputs()
        # Before the first op, what is no leaf is left from the last step: its loss, being logged.
        current = (tensor for tensor in inputs if self._ops or tensor.is_leaf)
        trained = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in current)
        if trained or call.module in self._modules:
            self._in_model = True
            return True
        return self._in_model and any(self._memories.locate(one)[0].values for one in inputs)

    def op_started(self, call: Call) -> None:
        """Inputs are named first, since an op may change their shapes."""
        if self._recording and self._is_wanted(call):
            call.names[id(self)] = [self._name_of(tensor, call) for tensor in call.inputs()]

    def op_ended(self, call: Call) -> None:
        inputs = call.names.get(id(self))
        stem = call.op.overloadpacket.__name__
        if inputs is None:
            return
        self._note_outputs(call, stem, inputs)
        if stem in ALIASES:
            for memory, view in map(self._memories.locate, call.outputs()):
                if view not in memory.values:
                    memory.name(view, inputs[0])
            return
        if len(self._ops) >= MOST_OPS:
            raise Refusal(f"the step has more than {MOST_OPS:,} ops")
        written = set(map(id, call.written()))
        outputs = [self._define(t, stem.strip("_"), id(t) in written) for t in call.outputs()]
        attributes = {
            slot.name: _attribute(given)
            for slot, given in call.arguments
            if given is not None and next(tensors_in(given), None) is None
        }
        self._add(call, call.op.namespace, str(call.op), inputs, outputs, attributes)

    def _note_outputs(self, call: Call, stem: str, inputs: list[str]) -> None:
        """The graph's outputs are the loss, and each gradient as its parameter receives it."""
        if call.backward and not self._outputs:
            latest = self._ops[-1]
            if latest["type"] == "aten.ones_like.default":  # the loss's own gradient
                loss = latest["inputs"][0]
                self._outputs[loss] = None
        accumulates = getattr(call.node, "variable", None) is not None
        if accumulates and inputs and stem in ("detach", "add_", "copy_"):
            self._outputs[inputs[-1]] = None

    def _add(
        self, call: Call, domain: str, kind: str, inputs: list[str], outputs: list[str], more: Json
    ) -> None:
        owner = self._weights.get(id(getattr(call.node, "variable", None)), "").rpartition(".")[0]
        devices = (
            self._values[name]["device"] for name in outputs + inputs if name in self._values
        )
        op = {
            "name": outputs[0] if outputs else f"op_{len(self._ops)}",
            "type": kind,
            "domain": domain,
            "module": self._modules.get(call.module or 0, (owner,))[0],
            "device": next(devices, None),
            "inputs": inputs,
            "outputs": outputs,
            "attributes": more,
            "backward": call.backward,
            "source": call.place or call.forward_place,
        }
        self._ops.append(op)
