"""Takes what exists only during a step: gradients, and the inputs and outputs of modules."""

from __future__ import annotations

import difflib
import re
import time
from collections.abc import Callable, Collection
from fnmatch import fnmatchcase
from typing import Any

from .clock import Clock
from .copies import Copies
from .errors import Refusal
from .evaluation import Evaluation
from .frames import Json
from .gate import Gate
from .moments import Scan
from .probe import Probe
from .target import Target
from .turns import MOST_HOLD_SECONDS, briskly
from .values import Value, leaves

PORT = re.compile(r"(input|output)(?::(\d{1,6}))?")


def matching(pattern: str, paths: Collection[str], what: str, within: bool = False) -> list[str]:
    """The path that is named, or those that match, or lie `within` a module that matches."""
    if pattern in paths:
        return [pattern]
    globs = [pattern, f"{pattern}.*"] if within else [pattern]
    found = [path for path in paths if any(fnmatchcase(path, glob) for glob in globs)]
    if not found:
        nearest = ", ".join(difflib.get_close_matches(pattern[:200], paths, 3, 0.5))
        raise Refusal(f"no {what} '{pattern}'" + (f"; nearest: {nearest}" if nearest else ""))
    return found


class Capture(Probe):
    """Finishes once it has all that it wants, or has seen one whole step. What it has no time for
    in one step it takes from a later one."""

    def __init__(
        self, target: Target, clock: Clock, gate: Gate, copies: Copies, with_values: bool
    ) -> None:
        super().__init__()
        self._target = target
        self._clock = clock
        self._gate = gate
        self._copies = copies
        self._with_values = with_values
        self._paths = target.paths_by_id()
        self._evaluation = Evaluation(target, self._paths, clock)
        self._gradients: set[str] = set()
        self._ports: dict[tuple[str, str], dict[int, str]] = {}  # names by index
        self._began = False
        self._seconds_left = MOST_HOLD_SECONDS  # in this step
        self._is_cut_short = False
        self._rests_until = 0.0
        self._scans: dict[str, Scan] = {}  # those under way
        self.why_no_gradient = ""  # should the first that is wanted not come
        self.at = 0  # the first step that will do
        self.wanted: list[str] = []
        self.taken: set[str] = set()

    def want(self, stem: str, suffix: str) -> None:
        port = PORT.fullmatch(suffix)
        paths = self._want_port(stem, port) if port else self._want_gradient(stem)
        self.wanted += [f"{path}@{suffix}" for path in paths]

    def _want_port(self, stem: str, port: re.Match[str]) -> list[str]:
        side = port[1]
        index = int(port[2] or 0)
        if not self._target.has_ops:
            raise Refusal(f"a dict of arrays has no modules that take an {side}")
        self.wants_modules = True
        self.wants_eager = True
        paths = matching(stem, list(self._paths.values()), "module")
        for path in paths:
            names = self._ports.setdefault((path, side), {})
            names[index] = f"{path}@{port[0]}"
        return paths

    def _want_gradient(self, stem: str) -> list[str]:
        entries = {entry.path: entry for entry in self._target.entries()}
        named = matching(stem, entries, "tensor")
        paths = [one.path for one in self._target.learners(entries[path] for path in named)]
        if not paths:
            raise Refusal(f"'{stem}' is not trainable, so it has no gradient")
        if not self._gradients:
            self.why_no_gradient = self._target.why_no_gradient(paths[0])
        self._gradients.update(paths)
        return paths

    def wants_gradients(self) -> bool:
        return bool(self._gradients)

    def progress(self) -> tuple[int, int]:
        return len(self.taken), sum(scan.count for scan in list(self._scans.values()))

    def _take(self, name: str, value: Value, stamp: Json) -> None:
        if name in self.taken or self.finished.is_set() or self._is_cut_short:
            return
        deadline = time.monotonic() + self._seconds_left

        def has_time() -> bool:
            """A program that is paused, or being stepped, is in no hurry."""
            return time.monotonic() < deadline or self._gate.stop_at is not None

        with briskly():
            self._is_cut_short = not has_time() or not self._keep(name, value, stamp, has_time)
        self._seconds_left = deadline - time.monotonic()
        if not self._is_cut_short:
            self.taken.add(name)
        if len(self.taken) == len(set(self.wanted)):
            self.finished.set()

    def _keep(self, name: str, value: Value, stamp: Json, has_time: Callable[[], bool]) -> bool:
        if value.absence:
            self._copies.keep_stats(name, value, stamp, {})
            return True
        wants_copy = self._with_values and name not in self._scans
        if wants_copy and self._copies.keep(name, value, stamp, has_time=has_time):
            return True
        scan = self._scans.setdefault(name, Scan())
        if not scan.advance(value, stamp, has_time):
            return False
        self._copies.keep_stats(name, value, scan.stamp, self._scans.pop(name).result(value))
        return True

    def _allow_time(self) -> None:
        self._seconds_left = MOST_HOLD_SECONDS
        self._is_cut_short = False

    def _in_this_step(self) -> Json:
        return {"step": self._clock.step + 1, "settled": True}

    def _is_looking(self) -> bool:
        """Several tensors wait for a step to begin, so that they all come from that one."""
        return self._began or (len(self.wanted) == 1 and not self._clock.is_running())

    def _take_port(self, module: Any, port: str, tree: Any) -> None:
        names = self._ports.get((self._paths.get(id(module), "?"), port))
        if names and self._is_looking():
            for index, (_, value) in enumerate(leaves(tree)):
                if index in names:
                    if self._evaluation.is_under_way():
                        value.add_note("of an evaluation batch")
                    self._take(names[index], value, self._in_this_step())

    def module_entered(self, module: Any, inputs: Any) -> None:
        self._evaluation.module_entered(module)
        self._take_port(module, "input", inputs)  # before an in-place module changes them

    def module_left(self, module: Any, inputs: Any, output: Any) -> None:
        self._take_port(module, "input", inputs)  # only now with those given by keyword
        self._take_port(module, "output", output)
        self._evaluation.module_left(module)

    def _take_gradients(self, optimizer: Any, stamp: Json) -> None:
        if self._gradients:
            for path, value in self._target.gradients(optimizer).items():
                if path in self._gradients:
                    self._take(f"{path}@grad", value, stamp)

    def take_standing_gradients(self, stamp: Json) -> bool:
        """During a turn. Returns whether there was time for all."""
        self._take_gradients(None, stamp)
        had_time = not self._is_cut_short
        self._allow_time()
        return had_time

    def gradients_ready(self, optimizer: Any) -> None:
        if self._is_looking():
            self._take_gradients(optimizer, self._in_this_step())

    def step_began(self) -> None:
        self._began = self._clock.step + 1 >= self.at and time.monotonic() >= self._rests_until

    def step_ended(self, step: int) -> None:
        if self._is_looking():
            self._take_gradients(None, {"step": step, "settled": True})
        if self._is_cut_short:
            self._began = False
            self._rests_until = time.monotonic() + MOST_HOLD_SECONDS
            self._allow_time()
        elif self._began:
            self.finished.set()
