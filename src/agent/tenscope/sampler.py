"""The norms behind the Live screen. It skips as many steps as it takes to stay cheap."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import Any

from .clock import Clock
from .errors import Refusal
from .evaluation import Evaluation
from .frames import Json, real
from .gate import Gate
from .names import modules_above
from .probe import Probe
from .scalars import Scalars
from .settings import rank_and_world
from .target import Entry, Target
from .values import Value, leaves

SHARE_OF_TIME = 0.01
LEAST_SECONDS = 0.1  # between two samples
WEIGHT, GRADIENT, UPDATE, ACTIVATION, TRAINED = range(5)


def _activation(output: Any, is_root: bool) -> Value | None:
    """The first array that is no loss. A module inside the model may have nothing else."""
    found = [(path, value) for path, value in leaves(output) if value.is_real and value.count]
    for path, value in found:
        if value.shape and "loss" not in path.lower():
            return value
    return found[0][1] if found and not is_root else None


def _row(path: str, numbers: list[float | None]) -> list[Any]:
    if numbers[TRAINED] == numbers[WEIGHT]:
        numbers = numbers[:TRAINED]
    else:
        numbers = [*numbers[:TRAINED], numbers[TRAINED] or 0.0]
    return [path, *(None if number is None else real(number) for number in numbers)]


class Sampler(Probe):
    """Samples the steps that a power of two divides, so that the ranks of a job meet."""

    _target: Target
    _evaluation: Evaluation

    def __init__(
        self,
        target: Callable[[], Target],
        clock: Clock,
        gate: Gate,
        scalars: Scalars,
        send: Callable[[Json], None],
        rivals: Callable[[], int],
    ) -> None:
        super().__init__()
        self._find_target = target
        self._clock = clock
        self._send = send
        self._rivals = rivals
        self._gate = gate
        self._scalars = scalars
        self._stride = 1
        self._sent = -1  # the step of the last sample
        self._latest = math.inf  # the step that has last begun
        self._spent = 0.0
        self._last_cost = 0.0
        self._is_warm = False  # what is paid only once must not space the samples
        self._paths: dict[int, str] = {}
        self._before: dict[str, Any] | None = None  # set during a sampled step
        self._gradients: dict[str, tuple[Any, Value]] = {}
        self._activations: dict[str, tuple[Any, int]] = {}
        self._left_out: str | None = None  # the first weight that cannot be read, and why
        self._is_evaluation = False  # those are of an evaluation batch

    def _weights(self) -> dict[str, Entry]:
        """Of tied weights, the first."""
        unique = {}
        self._left_out = None
        for entry in reversed(self._target.entries()):
            value = entry.value
            if entry.kind == "parameter" and value.is_real:
                unique[value.identity] = entry.path, entry
            elif entry.kind == "parameter" and value.absence:
                self._left_out = f"no figures for '{entry.path}': {value.absence}"
        return dict(reversed(unique.values()))

    def step_began(self) -> None:
        step = self._clock.step + 1
        is_due = step % self._stride == 0 or step - self._latest > step % self._stride
        self._latest = step  # a trainer's count may rise by more than one
        if not is_due and not self._gate.is_due(step):
            return
        start = time.perf_counter()
        try:
            self._target = self._find_target()
        except Refusal:
            return  # the program has no model yet
        start += self._target.wait()
        self._paths = self._target.paths_by_id()
        self._evaluation = Evaluation(self._target, self._paths, self._clock)
        self._scalars.is_sampled = True
        learners = self._target.learners(self._weights().values())
        self._is_warm = self._is_warm or not any(one.value.compiles for one in learners)
        self._before = {one.path: one.value.probed() for one in learners}
        self.wants_modules = self._target.has_ops and not self._target.is_compiled()
        self._spent = time.perf_counter() - start

    def module_entered(self, module: Any, inputs: Any) -> None:
        if self._before is not None:
            self._evaluation.module_entered(module)

    def module_left(self, module: Any, inputs: Any, output: Any) -> None:
        if self._before is None:
            return  # the modules are hooked for another's sake
        start = time.perf_counter()
        path = self._paths.get(id(module))
        if path is not None:
            self._take_activation(path, output)
        self._evaluation.module_left(module)
        self._spent += time.perf_counter() - start

    def _take_activation(self, path: str, output: Any) -> None:
        """A sample has one kind of batch, and a training batch if the step has one."""
        is_evaluation = self._evaluation.is_under_way()
        if is_evaluation != self._is_evaluation:
            if is_evaluation and self._activations:
                return
            self._activations = {}
            self._is_evaluation = is_evaluation
        if path not in self._activations and (value := _activation(output, is_root=not path)):
            self._activations[path] = value.norm(), value.count

    def gradients_ready(self, optimizer: Any) -> None:
        start = time.perf_counter()
        if self._before is not None:
            for path, value in self._target.gradients(optimizer).items():
                if path in self._before and path not in self._gradients and value.is_real:
                    self._gradients[path] = value.norm() / value.scale, value
                    value.data = None
        self._spent += time.perf_counter() - start

    def step_ended(self, step: int) -> None:
        if self._before is None:
            return
        self._target.wait()
        if not self._gradients:
            self.gradients_ready(None)
        start = time.perf_counter()
        self.send({"event": "sample", "step": step, **self._measure(self._before)})
        self._before = None
        self._gradients = {}
        self._activations = {}
        self.wants_modules = False
        self._spent += time.perf_counter() - start
        if self._is_warm:
            self._fit_stride(self._spent * self._rivals())
        self._is_warm = True

    def send(self, sample: Json) -> None:
        """A break has one for a step that may not have been sampled."""
        if sample["step"] != self._sent:
            self._sent = sample["step"]
            self._send(sample)

    def _fit_stride(self, cost: float) -> None:
        mean_cost = (cost + self._last_cost) / 2
        self._last_cost = cost
        seconds_between = max(mean_cost / SHARE_OF_TIME, LEAST_SECONDS)
        step_seconds = max(self._clock.seconds or 1, 1e-6)
        steps = seconds_between / step_seconds
        self._stride = 1 << max(0, math.ceil(math.log2(steps)))

    def _measure(self, before: dict[str, Any]) -> Json:
        weights = self._weights()
        sharded = any(entry.value.offsets for entry in weights.values())
        sharded = sharded or self._target.learns_in_parts()
        world = rank_and_world()[1] if sharded else 1
        rows: dict[str, list[Any]] = {path: [None] * 5 for path in self._paths.values()}

        def add(path: str, column: int, square: float, value: Value) -> None:
            """What several ranks hold alike is split among them, so that the ranks add up."""
            for module in modules_above(path):
                row = rows.setdefault(module, [None] * 5)
                row[column] = (row[column] or 0.0) + square * value.shards / world

        for path, entry in weights.items():
            value = entry.value
            norm = float(value.norm())
            add(path, WEIGHT, norm * norm, value)
            if path in before and len(now := value.probed()) == len(before[path]):
                moved = value.distance(now, before[path])
                add(path, UPDATE, moved * moved * value.count / max(len(now), 1), value)
                # What no optimizer is given is as good as frozen.
                if moved or path in self._gradients or not self._gradients:
                    add(path, TRAINED, norm * norm, value)
        for path, (norm, value) in self._gradients.items():
            add(path, GRADIENT, float(norm) * float(norm), value)
        for path, (norm, count) in self._activations.items():
            rows[path][ACTIVATION] = float(norm) * float(norm) / count
        modules = [_row(path, row) for path, row in rows.items() if row != [None] * 5]
        sample: Json = {"sharded": sharded, "modules": modules}
        if self._left_out:
            sample["left_out"] = self._left_out
        if self._scalars.is_clipped:
            sample["clipped"] = True
        if self._is_evaluation and self._activations:
            sample["evaluation"] = True
        return sample
