"""A module, with the optimizers that train it, as a Target."""

# mypy: allow-untyped-calls
from __future__ import annotations

import itertools
import sys
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import torch

from ..errors import Contained, Refusal
from ..frames import Json
from ..imports import loaded
from ..names import joined
from ..target import Entry, Part, Profiler, Recorder, Target
from ..values import Value
from . import cuda, fsdp, memory, zero
from .arguments import arguments_of, calls_under_way
from .attention import why_no_map
from .descriptions import as_json, config_line, configuration
from .fields import check_plain, fields_of, groups_of, parameters_in, state_of, table_of
from .values import TorchValue
from .weights import Slot, Weight

# What wraps a part of a model and leaves no trace in its state_dict(), and where it keeps the part.
CLEAR_WRAPPERS = {
    "FullyShardedDataParallel": fsdp.WRAPPED,
    "CheckpointWrapper": "_checkpoint_wrapped_module",
    "OffloadWrapper": "_checkpoint_wrapped_module",
}
# What wraps a whole model without being part of it.
WRAPPERS = {
    **CLEAR_WRAPPERS,
    "DistributedDataParallel": "module",
    "DataParallel": "module",
    "OptimizedModule": "_orig_mod",
    "DeepSpeedEngine": "module",
    "DeepSpeedHybridEngine": "module",
    "PipelineEngine": "module",
}


def unwrapped(module: Any, wrappers: dict[str, str] = WRAPPERS) -> Any:
    while name := next(filter(None, (wrappers.get(k.__name__) for k in type(module).__mro__)), ""):
        inner = dict(table_of(module, "_modules")).get(name)
        if inner is None:
            break
        fsdp.note_wrapper(module, name)
        module = inner
    return module


def _children(module: Any) -> list[tuple[str, Any]]:
    return [(name, unwrapped(one, CLEAR_WRAPPERS)) for name, one in table_of(module, "_modules")]


def is_compiled() -> bool:
    return bool(loaded("torch._dynamo.convert_frame", "FRAME_COUNTER"))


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
        for name, child in reversed(_children(module)):
            pending.append((joined(path, name), child, (*above, id(module))))


def own_tensors(module: Any, table: str) -> list[tuple[str, Any]]:
    tensors = table_of(module, table)
    for _, tensor in tensors:
        check_plain(tensor)
    return tensors


class Finder:
    """Finds what the wrappers have made of a module's weights. It lasts for one look."""

    def __init__(self, modules: Iterable[Any]) -> None:
        self._shards: dict[int, Any] = {}
        for module in modules:
            self._shards.update(fsdp.shards_of(module))
        self._flattened = fsdp.flattened()

    def _weight(self, tensor: Any) -> Weight:
        tensor = self._shards.get(id(tensor), tensor)
        weight = zero.weight_of(tensor) or Weight(Slot(tensor), tensor.requires_grad)
        if fsdp.is_flattened(tensor):
            weight.absence = "FSDP has flattened it; give tenscope.watch() the wrapped model"
        return weight

    def own(self, module: Any, table: str) -> dict[str, Weight]:
        found = {}
        if table == "_parameters":
            found = fsdp.weights_of(self._flattened.get(id(module), []))
        for name, tensor in own_tensors(module, table):
            if name not in found and id(tensor) not in self._flattened:
                found[name] = self._weight(tensor)
        for name, weight in found.items():
            weight.find_packing(module, name)
        return found


def _is_laid_out_like(state: Any, weight: Weight) -> bool:
    """As a step count is not."""
    return bool(state.dim() and state.numel() == weight.trained_size)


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

    def weights(self, table: str = "_parameters") -> Iterator[tuple[str, Weight]]:
        modules = list(walk(self.root, repeats=True))
        finder = Finder(module for _, module in modules)
        for path, module in modules:
            for name, weight in finder.own(module, table).items():
                yield joined(path, name), weight

    def entries(self) -> list[Entry]:
        return [
            Entry(path, weight.value(), kind, weight.trainable)
            for kind in ("parameter", "buffer")
            for path, weight in self.weights(f"_{kind}s")
        ]

    def layout(self) -> Hashable:
        """It runs no op, each of which would have to win Python's lock back from the program."""
        weights = [*self.weights("_parameters"), *self.weights("_buffers")]
        return (
            *((path, type(module).__name__) for path, module in walk(self.root)),
            *(
                (path, one.shape, one.stored.tensor.dtype, one.stored.tensor.device, one.trainable)
                for path, one in weights
            ),
        )

    def _lookup(self, path: str) -> Weight | None:
        *above, name = path.split(".")
        modules = [self.root]
        for label in above:
            child = dict(table_of(modules[-1], "_modules")).get(label)
            if child is None:
                return None
            modules.append(unwrapped(child, CLEAR_WRAPPERS))
        finder = Finder(modules)
        owned = {**finder.own(modules[-1], "_parameters"), **finder.own(modules[-1], "_buffers")}
        return owned.get(name)

    def tensor(self, path: str) -> Value | None:
        weight = self._lookup(path)
        return weight.value() if weight else None

    # The optimizer's state, and gradients.

    def state_of(self, parameter: Any) -> dict[str, Any]:
        return {
            str(name): tensor
            for optimizer in list(self._optimizers.values())
            for name, tensor in state_of(optimizer, parameter)
            if isinstance(tensor, torch.Tensor)
        }

    def _state(self, weight: Weight, name: str) -> Value | None:
        slot = weight.learner
        state = self.state_of(slot.tensor).get(name)
        if state is None and slot.run and not slot.run.length and weight.trainable:
            state = self._any_state(name)
            if state is not None and state.dim():
                return slot.value_in(state)
        if state is None:
            return None
        if not slot.run or not _is_laid_out_like(state, weight):
            return TorchValue(state)
        value = slot.value_in(state)
        value.absence = weight.absence or value.absence
        return value

    def _any_state(self, name: str) -> Any:
        """It tells the type of what lies wholly on other ranks."""
        found = (self.state_of(one).get(name) for one in parameters_in(self._optimizers.values()))
        return next((one for one in found if one is not None), None)

    def companion(self, path: str, name: str) -> Value | None:
        weight = self._lookup(path)
        return self._state(weight, name) if weight else None

    def companions(self, name: str) -> dict[str, Value]:
        found = ((path, self._state(weight, name)) for path, weight in self.weights())
        return {path: value for path, value in found if value}

    def companion_names(self) -> set[str]:
        return {name for _, one in self.weights() for name in self.state_of(one.learner.tensor)}

    def paths_with_state(self) -> set[str]:
        return {path for path, one in self.weights() if self.state_of(one.learner.tensor)}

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
            elif (scale := zero.engines.divisor) != 1:
                note = f"as the optimizer got it, to divide by {scale:g} as it unscales and clips"
        found = {}
        for path, weight in self.weights():
            if weight.is_deepspeeds and not zero.engines.is_stepping:
                continue  # with CPU offload a buffer of zeros is left in the gradient's place
            is_used = used is None or id(weight.learner.tensor) in used
            if is_used and (value := weight.gradient()):
                value.add_note(note)
                value.scale = scale
                found[path] = value
        has_values = any(value.count or value.absence for value in found.values())
        return found if has_values or optimizer is not None else {}

    def why_no_gradient(self, path: str) -> str:
        weight = self._lookup(path)
        if weight and weight.trained:
            return "it got no gradient, or the step was skipped"
        given = set(map(id, parameters_in(self._optimizers.values())))
        if weight and given and id(weight.stored.tensor) not in given:
            return "it got no gradient that an optimizer takes: none was given this tensor itself"
        return super().why_no_gradient(path)

    def learns_in_parts(self) -> bool:
        if "deepspeed" not in sys.modules:
            return False
        return any(weight.learns_in_parts for _, weight in self.weights())

    def recorder(self) -> Recorder:
        from .recorder import OpRecorder

        return OpRecorder(self)

    def profiler(self, unseen: Callable[[], AbstractContextManager[None]]) -> Profiler:
        from .profile import StepProfiler

        return StepProfiler(self, unseen)

    def is_compiled(self) -> bool:
        return is_compiled()

    def is_training(self) -> bool:
        return bool(fields_of(self.root).get("training", True))

    def has_gradients_on(self) -> bool:
        return torch.is_grad_enabled()

    def parts(self) -> list[Part]:
        modules = list(walk(self.root, repeats=True))
        finder = Finder(module for _, module in modules)
        parts = []
        for path, module in modules:
            runs = {name: one.stored.run for name, one in finder.own(module, "_parameters").items()}
            shapes = {name: run.shape for name, run in runs.items() if run}
            parts.append(Part(path, type(module).__name__, config_line(module, shapes)))
        return parts

    def paths_by_id(self) -> dict[int, str]:
        return {id(module): path for path, module in walk(self.root)}

    def paths_with_parameters(self) -> list[str]:
        tables = ((path, table_of(module, "_parameters")) for path, module in walk(self.root))
        return [path for path, table in tables if table]

    def arguments(self, module: Any, inputs: Any) -> dict[str, Any]:
        return arguments_of(module, inputs)

    def is_outermost(self, paths: dict[int, str]) -> bool:
        ours = (call for call in calls_under_way() if id(call["self"]) in paths)
        return next(itertools.islice(ours, 1, None), None) is None

    def why_no_map(self, module: Any) -> str:
        return why_no_map(module)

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

    def memory(self) -> Json:
        found: Json = {}
        with Contained("adding up memory"):
            trained = set(map(id, parameters_in(self._optimizers.values())))
            found = memory.held((weight for _, weight in self.weights()), trained, self.state_of)
            for device, peak in cuda.peaks().items():
                found.setdefault(device, {})["peak"] = peak
        return found
