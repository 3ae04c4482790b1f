"""Takes what exists only during a step: gradients, and the inputs and outputs of modules."""

from __future__ import annotations

import difflib
import time
from collections.abc import Callable, Collection
from fnmatch import fnmatchcase
from typing import Any

from .calls import Calls
from .clock import Clock
from .copies import MOST_KEPT_BYTES, Copies, Kept
from .errors import Refusal
from .frames import Json
from .gate import Gate
from .keeper import KeptStep
from .moments import Scan
from .names import modules_above
from .ports import Leaf, Port, leaves_of
from .probe import Probe
from .target import Target
from .turns import MOST_HOLD_SECONDS, briskly
from .values import Value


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


def _named(path: str, port: Port, leaves: list[Leaf]) -> dict[str, Value]:
    return {f"{path}@{suffix}": leaf.value for suffix, leaf in port.choose(leaves)}


class Capture(Probe):
    """Finishes once it has all that it wants, or has seen one whole step. What it has no time for
    in one step it takes from a later one, unless all must come `together`."""

    is_capture = True

    def __init__(
        self,
        target: Target,
        clock: Clock,
        gate: Gate,
        copies: Copies,
        with_values: bool,
        together: bool = False,
    ) -> None:
        super().__init__()
        self._target = target
        self._clock = clock
        self._gate = gate
        self._copies = copies
        self._with_values = with_values
        self._calls = Calls(target, clock)
        self._when: str | None = None  # the call of a generation loop that all must come from
        self._gradients: set[str] = set()
        self._began = False
        self._seconds_left = MOST_HOLD_SECONDS  # in this step
        self._is_cut_short = False
        self._rests_until = 0.0
        self._has_waited = False
        self._scans: dict[str, Scan] = {}  # those under way
        self._entered: dict[str, int] = {}  # modules, with their place in the forward pass
        self._why_not = ""  # should the first that is wanted not come
        self._mistakes: dict[str, str] = {}  # why there is nothing of these names
        self._served: dict[str, list[str]] = {}  # the names that each of `wanted` has come to
        self._by_name: set[str] = set()  # those that were wanted by no glob
        self.together = together
        self.at = 0  # the first step that will do
        self.ports: dict[tuple[str, str], list[Port]] = {}  # by module and side
        self.wanted: dict[str, None] = {}
        self.taken: dict[str, None] = {}  # in the order in which they came

    def want(self, stem: str, suffix: str) -> None:
        port = Port.parse(suffix)
        paths = self._want_port(stem, port) if port else self._want_gradient(stem)
        self.wanted.update({f"{path}@{suffix}": None for path in paths})
        if paths == [stem]:
            self._by_name.add(f"{stem}@{suffix}")

    def _want_port(self, stem: str, port: Port) -> list[str]:
        if not self._target.has_ops:
            raise self._target.lack_of(f"modules that take an {port.side}")
        if port.when and self._when not in (None, port.when):
            raise Refusal(f"ask for #{self._when} and for #{port.when} one after the other")
        self._when = port.when or self._when
        self._calls.generation.is_certain = bool(self._when)
        self.wants_modules = True
        self.wants_eager = True
        paths = matching(stem, list(self._calls.paths.values()), "module")
        for path in paths:
            self.ports.setdefault((path, port.side), []).append(port)
        return paths

    def _want_gradient(self, stem: str) -> list[str]:
        entries = {entry.path: entry for entry in self._target.entries()}
        named = matching(stem, entries, "tensor")
        self._target.check_gradients()
        paths = [one.path for one in self._target.learners(entries[path] for path in named)]
        if not paths:
            raise Refusal(f"'{stem}' is not trainable, so it has no gradient")
        if not self.wanted:
            self._why_not = self._target.why_no_gradient(paths[0])
        self._gradients.update(paths)
        if self.together and self._target.has_ops and not self._target.is_compiled():
            self.wants_modules = True  # for their order
        return paths

    def wants_gradients(self) -> bool:
        return bool(self._gradients)

    def has_gradients(self) -> bool:
        return any(name.endswith("@grad") for name in self.taken)

    def progress(self) -> tuple[int, int]:
        return len(self.taken), sum(scan.count for scan in list(self._scans.values()))

    def start_again(self) -> None:
        self.taken = {}
        self._served = {}
        self._entered = {}

    def failure(self) -> tuple[str, str] | None:
        """Once it has finished: what has not come, and why."""
        for wish, why in self._mistakes.items():
            if not self._served.get(wish):
                return wish, why
        if self.taken:
            return None
        why = self._why_not or "the module was not called"
        if not self._why_not and self._entered and any(not path for path, _ in self.ports):
            why = f"the model itself was not called, only parts of it, first {[*self._entered][0]}"
        return next(iter(self.wanted)), why

    def why_waiting(self) -> str:
        stage = self._calls.generation.stage
        if not self._when or not self._clock.is_running():
            return ""
        if not stage:
            return "the model's calls are not those of a generation loop"
        return f"the last call was that {stage.note()}; TENSCOPE_TIMEOUT sets the wait"

    def names(self) -> list[str]:
        """As they were asked for, or if they came `together`, as they were made."""
        if not self.together:
            return [name for wish in self.wanted for name in self._served.get(wish, [])]
        gradients = [name for name in self.taken if name.endswith("@grad")]
        forward = [name for name in self.taken if not name.endswith("@grad")]
        return forward + sorted(gradients, key=self._forward_place)[::-1]

    def _forward_place(self, name: str) -> int:
        """Of the nearest module around a tensor that was called."""
        return next((self._entered[one] for one in modules_above(name) if one in self._entered), 0)

    def _take(self, name: str, value: Value, stamp: Json) -> bool:
        if name in self.taken or self.finished.is_set() or self._is_cut_short:
            return name in self.taken
        deadline = time.monotonic() + self._seconds_left

        def has_time() -> bool:
            """A program that is paused, or being stepped, is in no hurry."""
            is_only_chance = self.together or self._when is not None
            return is_only_chance or time.monotonic() < deadline or self._gate.stop_at is not None

        with briskly():
            self._is_cut_short = not has_time() or not self._keep(name, value, stamp, has_time)
        self._seconds_left = deadline - time.monotonic()
        if not self._is_cut_short:
            self.taken[name] = None
        return not self._is_cut_short

    def _serve(self, wish: str, values: dict[str, Value], stamp: Json) -> None:
        if all(self._take(name, value, stamp) for name, value in values.items()):
            self._served[wish] = list(values)
            if len(self._served) == len(self.wanted):
                self.finished.set()

    def _keep(self, name: str, value: Value, stamp: Json, has_time: Callable[[], bool]) -> bool:
        if value.absence:
            self._copies.keep_stats(name, value, stamp, {})
            return True
        wants_copy = self._with_values and name not in self._scans
        if wants_copy and self._copies.keep(name, value, stamp, has_time=has_time):
            return True
        if wants_copy and self.together:
            raise Refusal(
                f"the process keeps at most {MOST_KEPT_BYTES >> 30} GiB of copies, and {name} did "
                f"not fit after {len(self.taken):,} others; name fewer tensors"
            )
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
        if not self._when:
            return self._began or (len(self.wanted) == 1 and not self._clock.is_running())
        stage = self._calls.generation.stage
        is_visible = self._began or not self._target.is_compiled()
        return bool(stage and stage.answers(self._when)) and is_visible

    def _take_ports(self, module: Any, path: str, side: str, tree: Callable[[], Any]) -> None:
        for port in self.ports.get((path, side), []):
            wish = f"{path}@{port.text}"
            if wish in self._served:
                continue
            values = _named(path, port, leaves_of(tree(), port.opens))
            for value in values.values():
                self._calls.add_notes(value, module, path)
            if values:
                self._serve(wish, values, self._in_this_step())
            elif port.is_one_name() or not self._why_not:
                leaves = leaves_of(tree(), lambda path: True)
                self._miss(wish, port, port.why_none(leaves, self._target.why_no_map(module)))

    def _miss(self, wish: str, port: Port, why: str) -> None:
        """A mistyped name must not go unnoticed among others that are right."""
        self._why_not = self._why_not or why
        if port.is_one_name() and wish in self._by_name:
            self._mistakes.setdefault(wish, why)

    def module_entered(self, module: Any, inputs: Any) -> None:
        """Inputs are taken now, before a module that works in place changes them."""
        calls = self._calls
        calls.evaluation.module_entered(module)
        has_moved_on = bool(self.ports) and calls.generation.module_entered(module, inputs)
        if self._when and has_moved_on and self._entered:
            self.finished.set()
        for path in reversed(calls.paths_of(module)) if self._is_looking() else []:
            self._entered.setdefault(path, len(self._entered))
            self._take_ports(module, path, "input", lambda: self._target.arguments(module, inputs))

    def module_left(self, module: Any, inputs: Any, output: Any) -> None:
        for path in self._calls.paths_of(module) if self._is_looking() else []:
            self._take_ports(module, path, "output", lambda: output)
            if not path and self._ends_with_call():
                self.finished.set()
        self._calls.evaluation.module_left(module)

    def _ends_with_call(self) -> bool:
        """A program that only calls its model may never call it again."""
        if self._gradients or self._when:
            return not self._gradients
        is_waiting = self._is_cut_short or self._by_name - self._served.keys()
        return self._began and self._clock.sign == "calls" and not is_waiting

    def can_take(self, kept: KeptStep | None, step: int) -> bool:
        return bool(kept and step >= self.at and kept.can_answer(self.ports, self._when))

    def take_kept(self, kept: KeptStep, stamp: Json) -> None:
        """From the step before a pause."""
        self._entered = {path: place for place, path in enumerate(kept.called)}
        for (path, name), side in kept.sides.items():
            for port in self.ports.get((path, name), []):
                values = _named(path, port, side.leaves)
                self._copies.lend({key: Kept(value, stamp) for key, value in values.items()})
                self.taken.update(dict.fromkeys(values))
                self._served[f"{path}@{port.text}"] = list(values)
                if not values:
                    why = port.why_none(side.leaves, side.why_no_map)
                    self._miss(f"{path}@{port.text}", port, why)

    def _take_gradients(self, optimizer: Any, stamp: Json) -> None:
        if self._gradients:
            for path, value in self._target.gradients(optimizer).items():
                if path in self._gradients:
                    self._serve(f"{path}@grad", {f"{path}@grad": value}, stamp)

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

    def _awaits_own_call(self) -> bool:
        """Where another model's calls are the steps, this one is called between two of them."""
        if self._has_waited or self._entered or not self.ports or self._clock.sign != "calls":
            return False
        self._has_waited = self._began
        return self._began

    def step_ended(self, step: int) -> None:
        if self._awaits_own_call():
            return
        if self._is_looking():
            self._take_gradients(None, {"step": step, "settled": True})
        if self._is_cut_short:
            self._began = False
            self._rests_until = time.monotonic() + MOST_HOLD_SECONDS
            self._allow_time()
        elif self._began and (self._entered or not self._when):
            self.finished.set()
