"""Takes what exists only during a step: gradients, and the inputs and outputs of modules."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from typing import Any

from .clock import Clock
from .copies import Copies
from .errors import Refusal
from .moments import statistics
from .probe import Probe
from .target import Target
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
    """Finishes once it has all that it wants, or has seen one whole step."""

    def __init__(self, target: Target, clock: Clock, copies: Copies, with_values: bool) -> None:
        super().__init__()
        self._target = target
        self._clock = clock
        self._copies = copies
        self._with_values = with_values
        self._paths = target.paths_by_id()
        self._gradients: set[str] = set()
        self._ports: dict[tuple[str, str], dict[int, str]] = {}  # names by index
        self._began = False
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
        paths = [path for path in named if entries[path].trainable is not False]
        if not paths:
            raise Refusal(f"'{stem}' is not trainable, so it has no gradient")
        self._gradients.update(paths)
        return paths

    def _take(self, name: str, value: Value, step: int, settled: bool = True) -> None:
        if name in self.taken or self.finished.is_set():
            return
        stamp = {"step": step, "settled": settled}
        if value.absence:
            self._copies.keep_stats(name, value, stamp, {})
        elif not self._with_values or not self._copies.keep(name, value, stamp):
            self._copies.keep_stats(name, value, stamp, statistics(value))
        self.taken.add(name)
        if len(self.taken) == len(set(self.wanted)):
            self.finished.set()

    def _is_looking(self) -> bool:
        """Several tensors wait for a step to begin, so that they all come from that one."""
        return self._began or (len(self.wanted) == 1 and not self._clock.is_running())

    def _take_port(self, module: Any, port: str, tree: Any) -> None:
        names = self._ports.get((self._paths.get(id(module), "?"), port))
        if names and self._is_looking():
            for index, (_, value) in enumerate(leaves(tree)):
                if index in names:
                    self._take(names[index], value, self._clock.step + 1)

    def module_entered(self, module: Any, inputs: Any) -> None:
        self._take_port(module, "input", inputs)  # before an in-place module changes them

    def module_left(self, module: Any, inputs: Any, output: Any) -> None:
        self._take_port(module, "input", inputs)  # only now with those given by keyword
        self._take_port(module, "output", output)

    def take_gradients(self, optimizer: Any, step: int, settled: bool = True) -> None:
        if self._gradients:
            for path, value in self._target.gradients(optimizer).items():
                if path in self._gradients:
                    self._take(f"{path}@grad", value, step, settled)

    def gradients_ready(self, optimizer: Any) -> None:
        if self._is_looking():
            self.take_gradients(optimizer, self._clock.step + 1)

    def step_began(self) -> None:
        self._began = True

    def step_ended(self, step: int) -> None:
        if self._is_looking():
            self.take_gradients(None, step)
        if self._began:
            self.finished.set()
