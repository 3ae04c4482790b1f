"""One part of a checkpoint: built, run once, and told in the names of its file."""

from __future__ import annotations

import collections
import itertools
import math
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch._subclasses.fake_tensor import DynamicOutputShapeException

from ...errors import Refusal, counted, describe
from ...frames import Json
from ...recording import Recording
from ..ops import OpMode
from ..recorder import OpRecorder
from ..target import ModuleTarget
from ..values import dtype_of
from .confinement import forbid
from .fakes import Faking, build, in_whole_ops
from .libraries import Inputs, Library
from .remarks import Remarks
from .sizes import Sizes
from .ties import Ties

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16, "f64": torch.float64}
MOST_ALLOCATED = 1 << 28  # elements of one weight
MOST_IDLE = 0.01  # of the weights may take no part in a pass, without a doubt


@dataclass
class Attempt:
    sizes: Sizes
    graph: Json = field(default_factory=lambda: {"ops": []})
    started: dict[str, float] = field(default_factory=dict)  # each module, counted in ops
    guesses: int = 0
    failure: str | None = None


def _dtype_of_most(tensors: list[Any]) -> Any:
    counts: collections.Counter[str] = collections.Counter()
    for _, dtype, shape in tensors:
        if dtype in DTYPES:
            counts[dtype] += math.prod(shape)
    return DTYPES[counts.most_common(1)[0][0]] if counts else torch.float32


def _results(thing: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(thing, torch.Tensor):
        yield name or "output", thing
    elif isinstance(thing, (Mapping, list, tuple)):
        for key, item in thing.items() if isinstance(thing, Mapping) else enumerate(thing):
            is_named = not name and isinstance(key, str)
            yield from _results(item, str(key) if is_named else f"{name or 'output'}:{key}")


def _why(error: Exception) -> str:
    if isinstance(error, DynamicOutputShapeException):
        return f"the size that {error.func} gives depends on the values of the weights"
    return describe(error)


def _starts(
    recording: Recording, entered: dict[int, int], paths: dict[int, str]
) -> dict[str, float]:
    """A module starts when it or one inside it is called, or when a weight of theirs is used."""
    times = [
        (ops - 1 / (rank + 2), paths.get(module, ""))
        for rank, (module, ops) in enumerate(entered.items())
    ]
    called = {path for _, path in times}
    for index, seen in enumerate(recording.seen):
        weights = (name for name in seen.op["inputs"] if name not in recording.values)
        owners = {name.rpartition(".")[0] for name in weights} - called
        times += [(index - 0.75, owner) for owner in owners]  # before the module that uses it
    starts: dict[str, float] = {}
    for time, path in sorted(times):
        while path and path not in starts:
            starts[path] = time
            path = path.rpartition(".")[0]
    return starts


class DryRun:
    def __init__(self, library: Library, part: Json, sizes: dict[str, int]) -> None:
        for module, function in (("torch", "load"), ("torch.hub", "load"), ("torch.jit", "load")):
            forbid(module, function, "load weights")
        self._library = library
        self._prefix: str = part["prefix"]
        self._file = {name: shape for name, _, shape in part["tensors"]}
        self._dtype = _dtype_of_most(part["tensors"])
        self._first_failure: str | None = None
        # Some models compute as they are made, or keep sizes in buffers that no file has.
        can_afford = max(map(math.prod, self._file.values()), default=0) <= MOST_ALLOCATED
        try:
            self._build(real_buffers=False)
        except Refusal:
            if not can_afford:
                raise
            self._build(real_buffers=True)
        self._best = self._run(sizes)
        if self._best.guesses and can_afford:
            self._build(real_buffers=True)
            self._best = self._run(sizes)
        if not self._best.graph["ops"]:
            raise Refusal(f"{self._name} does not run on fake inputs: {self._best.failure}")
        self.sizes = self._best.sizes.chosen

    def _build(self, real_buffers: bool) -> None:
        """Where the config names no class, the one that fits the tensors best."""
        built = []
        failure = None
        for maker in self._library.makers():
            try:
                model = build(maker, self._dtype, real_buffers)
            except Exception as error:
                failure = failure or f"{self._library.title()} cannot build it: {_why(error)}"
                continue
            built.append((model, Ties(model, self._file, self._library)))
        if not built:
            raise Refusal(failure)
        self._model, self._ties = min(built, key=lambda pair: pair[1].faults())
        self._name = type(self._model).__name__
        self._target = ModuleTarget(self._model, weakref.WeakValueDictionary())

    # Running.

    def _attempt(self, inputs: Inputs, sizes: Sizes, guess: bool) -> Attempt:
        attempt = Attempt(sizes)
        recorder = OpRecorder(self._target)
        recorder.step_began()
        mode = OpMode(recorder.op_started, recorder.op_ended)
        mode.active = True
        faking = Faking(guess)
        entered: dict[int, int] = {}

        def enter(module: Any, _: Any) -> None:
            entered.setdefault(id(module), len(recorder.recording.seen))

        try:
            arguments = inputs(sizes)
            hook = torch.nn.modules.module.register_module_forward_pre_hook(enter)
            with hook, faking, mode, in_whole_ops():
                result = self._model(**arguments)
            for name, tensor in _results(result, ""):
                recorder.add_output(tensor, name)
        except Exception as error:
            attempt.failure = _why(error)
            self._first_failure = self._first_failure or attempt.failure
        attempt.started = _starts(recorder.recording, entered, self._target.paths_by_id())
        if not attempt.failure:
            recorder.recording.drop_checks()
        attempt.graph = recorder.graph()
        attempt.guesses = faking.guesses
        return attempt

    def _run(self, sizes: dict[str, int]) -> Attempt:
        """The first attempt that reaches the end, or else the one that gets furthest."""
        best = Attempt(Sizes(sizes), failure="it takes no inputs of a kind that is known")
        for index, inputs in enumerate(self._library.inputs(self._model, self._dtype)):
            attempt = self._attempt(inputs, Sizes(sizes), guess=False)
            if attempt.failure and attempt.guesses:
                attempt = self._attempt(inputs, Sizes(sizes), guess=True)
            if not attempt.failure:
                return attempt
            if not index or len(attempt.graph["ops"]) > len(best.graph["ops"]):
                best = attempt
        return best

    # Telling.

    def _in_file(self, path: str) -> str:
        return f"{self._prefix}{path}".rstrip(".")

    def _in_running_order(self, paths: list[str]) -> list[str]:
        """Parents first. A module that never runs follows the one that was defined before it."""
        starts = self._best.started
        keys: dict[str, tuple[float, ...]] = {"": ()}
        latest: dict[str, float] = {}
        for index, path in enumerate(paths[1:]):
            parent = path.rpartition(".")[0]
            latest[parent] = starts.get(path, latest.get(parent, -math.inf))
            keys[path] = (*keys[parent], latest[parent], index)
        return sorted(paths, key=keys.__getitem__)

    def _modules(self) -> tuple[list[Json], dict[str, str]]:
        parts = {part.path: part for part in self._target.parts()}
        paths = self._in_running_order(list(parts))
        places = self._ties.places(paths)
        modules: dict[str, Json] = {}
        for path in paths:
            if "parametrizations" in path.split("."):
                places[path] = places[path.rpartition(".")[0]]
                continue
            part = parts[path]
            place = places[path]
            module = {"path": self._in_file(place), "type": part.type, "config": part.config}
            is_other = modules.setdefault(place, module) is not module
            if is_other and part.config and places.get(path.rpartition(".")[0]) != place:
                modules[place]["config"] = None  # the file has one where memory has several
        return list(modules.values()), places

    def _tie_weight(self, name: str, values: list[Json]) -> list[str]:
        """The names that stand for it. The first takes its place among an op's inputs."""
        tensor = self._ties.tensors[name]
        shape = list(tensor.shape)
        sources = self._ties.sources_of(name)
        stored = [self._in_file(source) for source in sources]
        if len(sources) == 1 and self._file[sources[0]] == shape:
            return stored
        own = self._in_file(name) + ("@loaded" if name in self._file else "")
        held = {"tensor": stored[0]} if stored else {}
        values.append({"name": own, "dtype": dtype_of(tensor), "shape": shape, **held})
        return [own, *stored[1:]]

    def _graph(self, places: dict[str, str]) -> Json:
        graph = self._best.graph
        values = graph["values"]
        weights = {name: self._tie_weight(name, values) for name in self._used()}
        for op in graph["ops"]:
            tied = [weights.get(name, [name]) for name in op["inputs"]]
            op["inputs"] = [one[0] for one in tied] + [name for one in tied for name in one[1:]]
            op["module"] = self._in_file(places.get(op["module"], ""))
        for one in itertools.chain(graph["ops"], values):
            one.pop("device", None)
        outputs = [weights.get(name, [name])[0] for name in graph["outputs"]]
        return {**graph, "name": self._name, "outputs": outputs, "provenance": self._provenance()}

    def _used(self) -> list[str]:
        graph = self._best.graph
        names = itertools.chain(*(op["inputs"] for op in graph["ops"]), graph["outputs"])
        return [name for name in dict.fromkeys(names) if name in self._ties.tensors]

    def _provenance(self) -> str:
        sizes = " ".join(f"{name}={size}" for name, size in self.sizes.items())
        return f"recorded with {self._library.title()} on fake inputs: {sizes}"

    def _tell_of_run(self, remarks: Remarks) -> None:
        best = self._best
        remarks.note(f"{self._name} was {self._provenance()}")
        if self._library.names_own_code:
            remarks.note(f"{self._name} is the library's class; the model's own code was not run")
        if best.failure:
            module = best.graph["ops"][-1]["module"]
            where = f"after '{module}'" if module else f"after {len(best.graph['ops']):,} ops"
            remarks.doubt("partial", 1, f"the graph of {self._name} ends {where}: {best.failure}")
        if best.guesses and not best.failure:
            remarks.doubt(
                "assumed",
                best.guesses,
                f"{self._name} reads {counted(best.guesses, 'value')} that only real weights "
                "would give; with those it may run other ops",
            )

    def _tell_of_ties(self, remarks: Remarks, used: list[str]) -> None:
        ties = self._ties
        stored = self._model.state_dict()
        misfit = {target for _, target in ties.misfits}
        lacking = [one for one in used if one in stored and not ties.sources_of(one)]
        lacking = [one for one in lacking if one not in misfit]
        for names, words in (
            ([name for name, _ in ties.misfits], f"of another size in the config's {self._name}"),
            (lacking, f"that {self._name} uses but the file lacks"),
            (ties.strangers, f"of the file that {self._name} has no place for"),
        ):
            if names:
                message = f"{counted(len(names), 'tensor')} {words}, such as"
                remarks.doubt("not_tied", len(names), f"{message} '{self._in_file(names[0])}'")

    def _tell_of_idle_weights(self, remarks: Remarks, used: list[str]) -> None:
        busy = {id(self._ties.tensors[name]) for name in used}
        parameters = dict(self._model.named_parameters())
        resting = (name for name, one in parameters.items() if id(one) not in busy)
        idle = list(dict.fromkeys(one for name in resting for one in self._ties.sources_of(name)))
        if not idle or self._best.failure:
            return
        message = f"{counted(len(idle), 'tensor')} took no part in the recorded pass, such as "
        message += f"'{self._in_file(idle[0])}'"
        elements = sum(math.prod(self._file[name]) for name in idle)
        if elements <= MOST_IDLE * sum(map(math.prod, self._file.values())):
            remarks.note(message)
            return
        if self._first_failure:
            message += f"; other inputs failed with {self._first_failure}"
        remarks.doubt("not_tied", len(idle), message)

    def result(self, remarks: Remarks) -> Json:
        used = self._used()
        modules, places = self._modules()
        graph = self._graph(places)
        self._tell_of_run(remarks)
        self._tell_of_ties(remarks, used)
        self._tell_of_idle_weights(remarks, used)
        return {"prefix": self._prefix, "modules": modules, "graph": graph}

    def sources(self) -> set[str]:
        """The files whose lines have run."""
        places = (op["source"] for op in self._best.graph["ops"] if op["source"])
        return {place.rpartition(":")[0] for place in places}
