"""A module, with the optimizers that train it, as a Target."""

# mypy: allow-untyped-calls
from __future__ import annotations

import sys
import weakref
from collections.abc import Hashable, Iterator
from typing import Any

import torch

from ..errors import Contained, Refusal
from ..frames import Json
from ..target import Entry, Part, Recorder, Target
from ..turns import not_plain
from ..values import Value
from . import cuda
from .descriptions import as_json, config_line, configuration
from .fields import check_plain, fields_of, groups_of, state_of, table_of
from .values import TorchValue, shape_of

# What wraps a model without being part of it, and where it keeps the model.
WRAPPERS = {
    "DistributedDataParallel": "module",
    "DataParallel": "module",
    "OptimizedModule": "_orig_mod",
}


def unwrapped(module: Any) -> Any:
    while name := WRAPPERS.get(type(module).__name__):
        inner = dict(table_of(module, "_modules")).get(name)
        if inner is None:
            break
        module = inner
    return module


def is_compiled() -> bool:
    return bool(getattr(sys.modules.get("torch._dynamo.convert_frame"), "FRAME_COUNTER", 0))


def walk(root: Any, repeats: bool = False) -> Iterator[tuple[str, Any]]:
    """As named_modules(), but safe while another thread changes the tree."""
    pending: list[tuple[str, Any, tuple[int, ...]]] = [("", root, ())]
    seen = set()
    while pending:
        path, module, above = pending.pop()
        if module is None or id(module) in above or (id(module) in seen and not repeats):
            continue
        seen.add(id(module))
        yield path, module
        for name, child in reversed(table_of(module, "_modules")):
            pending.append((f"{path}.{name}" if path else name, child, (*above, id(module))))


def own_tensors(module: Any, table: str) -> list[tuple[str, Any]]:
    tensors = table_of(module, table)
    for _, tensor in tensors:
        check_plain(tensor)
        if "ds_tensor" in fields_of(tensor) or "_fsdp_flattened" in fields_of(tensor):
            not_plain("a sharded model")
    return tensors


def _shards_of(module: Any) -> dict[int, Any]:
    """The shards behind the parameters that FSDP gathers during a step, by their id(). Those are
    not safe to read: their memory may be freed at any time."""
    if not hasattr(type(module), "_get_fsdp_state"):
        return {}
    not_plain("a model under FSDP")
    state = module._get_fsdp_state()
    groups = getattr(state, "_fsdp_param_groups", None) or [state._fsdp_param_group]
    owned = (one for group in groups if group for one in group.fsdp_params)
    return {id(getattr(one, "_unsharded_param", one)): one.sharded_param for one in owned}


def _with_note(value: Value, note: str) -> Value:
    value.note = f"{value.note}; {note}" if value.note else note
    return value


class ModuleTarget(Target):
    """It keeps neither the module nor the optimizers alive."""

    has_ops = True

    def __init__(self, module: Any, optimizers: weakref.WeakValueDictionary[int, Any]) -> None:
        self._root = weakref.ref(unwrapped(module))
        self._optimizers = optimizers
        self.name = type(self.root).__name__

    @property
    def root(self) -> Any:
        root = self._root()
        if root is None:
            raise Refusal(f"the program has freed its {self.name}")
        return root

    def tensors(self, table: str) -> Iterator[tuple[str, Any]]:
        shards: dict[int, Any] = {}
        for path, module in walk(self.root, repeats=True):
            shards.update(_shards_of(module))
            for name, tensor in own_tensors(module, table):
                yield f"{path}.{name}" if path else name, shards.get(id(tensor), tensor)

    def entries(self) -> list[Entry]:
        return [
            Entry(path, TorchValue(tensor), kind, tensor.requires_grad)
            for kind in ("parameter", "buffer")
            for path, tensor in self.tensors(f"_{kind}s")
        ]

    def layout(self) -> Hashable:
        """It runs no op, each of which would have to win Python's lock back from the program."""
        tensors = [*self.tensors("_parameters"), *self.tensors("_buffers")]
        return (
            *((path, type(module).__name__) for path, module in walk(self.root)),
            *((path, shape_of(t), t.dtype, t.device, t.requires_grad) for path, t in tensors),
        )

    def _lookup(self, path: str) -> Any:
        *above, name = path.split(".")
        module = self.root
        shards = _shards_of(module)
        for label in above:
            module = dict(table_of(module, "_modules")).get(label)
            if module is None:
                return None
            shards.update(_shards_of(module))
        owned = dict(own_tensors(module, "_parameters") + own_tensors(module, "_buffers"))
        return shards.get(id(owned.get(name)), owned.get(name))

    def tensor(self, path: str) -> Value | None:
        tensor = self._lookup(path)
        return None if tensor is None else TorchValue(tensor)

    def state_of(self, parameter: Any) -> dict[str, Any]:
        return {
            str(name): tensor
            for optimizer in list(self._optimizers.values())
            for name, tensor in state_of(optimizer, parameter)
            if isinstance(tensor, torch.Tensor)
        }

    def companion(self, path: str, name: str) -> Value | None:
        tensor = self.state_of(self._lookup(path)).get(name)
        return None if tensor is None else TorchValue(tensor)

    def companions(self, name: str) -> dict[str, Value]:
        found = ((path, self.state_of(one).get(name)) for path, one in self.tensors("_parameters"))
        return {path: TorchValue(tensor) for path, tensor in found if tensor is not None}

    def companion_names(self) -> set[str]:
        return {name for _, one in self.tensors("_parameters") for name in self.state_of(one)}

    def gradients(self, optimizer: Any) -> dict[str, Value]:
        note = "as it stood when no optimizer was using it"
        scale = 1.0
        used = None
        if optimizer is not None:
            note = "as the optimizer got it, after any clipping"
            used = {id(one) for group in optimizer.param_groups for one in group["params"]}
            if getattr(optimizer, "grad_scale", None) is not None:
                scale = float(optimizer.grad_scale)
                note += f", and still multiplied by the loss scale of {scale:g}"
        found = {}
        for path, parameter in self.tensors("_parameters"):
            gradient = parameter.grad if parameter.is_leaf else None
            if gradient is not None and (used is None or id(parameter) in used):
                found[path] = _with_note(TorchValue(gradient), note)
                found[path].scale = scale
        return found

    def recorder(self) -> Recorder:
        from .recorder import OpRecorder

        return OpRecorder(self)

    def is_compiled(self) -> bool:
        return is_compiled()

    def parts(self) -> list[Part]:
        modules = walk(self.root, repeats=True)
        return [Part(path, type(one).__name__, config_line(one)) for path, one in modules]

    def paths_by_id(self) -> dict[int, str]:
        return {id(module): path for path, module in walk(self.root)}

    def metadata(self) -> Json:
        found: Json = {
            "pytorch": str(torch.__version__),
            "training": fields_of(self.root).get("training"),
        }
        with Contained("reading the configuration"):
            if config := configuration(self.root):
                found["config"] = config
            optimizers = [
                {
                    "type": type(optimizer).__name__,
                    "groups": [{**g, "params": len(g["params"])} for g in groups_of(optimizer)],
                }
                for optimizer in list(self._optimizers.values())
            ]
            if optimizers:
                found["optimizers"] = as_json(optimizers)
        return found

    def devices(self) -> list[Json]:
        return cuda.devices()
