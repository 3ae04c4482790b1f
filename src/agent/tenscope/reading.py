"""The requests that read the model, for one connection."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from .agent import Agent
from .capture import PORT, Capture, matching
from .copies import Copies
from .document import document_of
from .errors import Refusal
from .frames import Json, field
from .framework import framework
from .moments import statistics
from .probe import Probe
from .survey import Survey
from .target import Entry, Target
from .values import Value

MOST_WAIT_SECONDS = 3600
SETTLE_SECONDS = 10.0  # that a read waits for a slow step to end
BUILDING_SECONDS = 0.5  # without a change, after which a new model is taken for whole
SMALL_BYTES = 1 << 20  # a tensor this small is copied whole, so all its windows agree
SCAN_ELEMENTS = 1 << 14  # a window this large is taken for the start of a scan, which also copies

Reply = tuple[Json, bytes]


def _seconds_allowed(request: Json, otherwise: int) -> int:
    return int(min(field(request, "timeout", int, otherwise), MOST_WAIT_SECONDS))


class Reading:
    def __init__(self, agent: Agent, tick: Callable[[], None]) -> None:
        self._agent = agent
        self._tick = tick
        self._copies = Copies(agent.budget)
        self._chosen: Target | None = None
        self._impatient_at = -1  # a step that has been waited for in vain
        self.choice = 0

    def close(self) -> None:
        self._copies.close()

    @property
    def _target(self) -> Target:
        self._chosen = self._chosen or self._agent.target(self.choice)
        return self._chosen

    def _revision(self, target: Target) -> int:
        return self._agent.revisions.of(self.choice, target)

    def survey(self) -> Survey:
        return Survey(lambda: self._agent.target(self.choice), self._revision)

    @contextlib.contextmanager
    def _settled(self) -> Iterator[Json]:
        """Waits for the end of a step, if one is coming. Yields the stamp of what is read now."""
        clock = self._agent.clock
        deadline = time.monotonic() + SETTLE_SECONDS

        def expected() -> bool:
            coming = clock.is_running() and self._agent.sees_steps()
            return coming and time.monotonic() < deadline and clock.step != self._impatient_at

        with self._agent.gate.reading(expected, self._tick) as settled:
            framework().prepare_reader()
            if not settled:
                self._impatient_at = clock.step
            yield {"step": clock.step, "settled": settled and not self._agent.is_held_in_mid_step()}

    def _wait(self, probe: Probe, request: Json, what: str) -> None:
        seconds = _seconds_allowed(request, 30)
        deadline = time.monotonic() + seconds
        self._agent.add_probe(probe)
        try:
            while not probe.finished.wait(0.1):
                self._tick()
                if time.monotonic() > deadline:
                    raise Refusal(f"no {what} in {seconds} s: {self._agent.why_no_step()}")
        finally:
            self._agent.remove_probe(probe)
        if probe.error:
            raise Refusal(probe.error)

    def _described(self, entries: list[Entry], stamp: Json, **more: Any) -> Reply:
        document = document_of(self._target, entries, self._agent.facts(stamp["step"]), **more)
        sharded = [entry.path for entry in entries if entry.value.offsets]
        absent = {entry.path: entry.value.absence for entry in entries if entry.value.absence}
        return {**stamp, "document": document, "sharded": sharded, "absent": absent}, b""

    def models(self, request: Json) -> Reply:
        found = [{"name": t.name, "params": t.parameter_count()} for t in self._agent.targets()]
        return {"models": found}, b""

    def _await_model(self, seconds: int) -> None:
        """A program that is starting has no model, and then for a while only parts of one."""
        deadline = time.monotonic() + seconds
        layouts: list[Hashable] = []
        while time.monotonic() < deadline:
            time.sleep(BUILDING_SECONDS)
            self._tick()
            before = layouts
            layouts = [target.layout() for target in self._agent.targets()]
            if layouts and layouts == before:
                return

    def structure(self, request: Json) -> Reply:
        """It reads no values, so the program need not wait for it."""
        if not self._agent.targets():
            self._await_model(_seconds_allowed(request, 0))
        stamp = {"step": self._agent.clock.step, "revision": self._revision(self._target)}
        return self._described(self._target.entries(), stamp, parts=self._target.parts())

    def _find(self, request: Json) -> Value:
        name = field(request, "tensor", str)
        stem, _, suffix = name.rpartition("@")
        value = self._target.tensor(name) or self._target.companion(stem, suffix)
        if not value:
            raise Refusal(f"the process has no tensor '{name}' now")
        return value

    @staticmethod
    def _about(value: Value, stamp: Json) -> Json:
        return {**stamp, "dtype": value.dtype, "shape": value.shape, "offsets": value.offsets}

    def window(self, request: Json) -> Reply:
        name = field(request, "tensor", str)
        ranges = request.get("ranges")
        if name not in self._copies.kept:
            with self._settled() as stamp:
                value = self._find(request)
                place, data = value.window(ranges)
                starts_scan = len(data) >= SCAN_ELEMENTS * value.item_bytes
                is_small = value.held_bytes <= SMALL_BYTES
                more_remains = len(data) < value.held_bytes
                if more_remains and (starts_scan or is_small):
                    self._copies.keep(name, value, stamp, replaceable=True)
            return {**self._about(value, stamp), **place}, data
        kept = self._copies.kept[name]
        kept.value.check_readable()
        if kept.stats is not None:
            raise Refusal("only its statistics were kept: it is too large, or one of many")
        place, data = kept.value.window(ranges)
        return {**self._about(kept.value, kept.stamp), **place}, data

    def stats(self, request: Json) -> Reply:
        kept = self._copies.kept.get(field(request, "tensor", str))
        if kept:
            kept.value.check_readable()
            stats = kept.stats or statistics(kept.value, self._tick)
            return {**self._about(kept.value, kept.stamp), "stats": stats}, b""
        with self._settled() as stamp:
            value = self._find(request)
            return {**self._about(value, stamp), "stats": statistics(value, self._tick)}, b""

    def capture(self, request: Json) -> Reply:
        agent = self._agent
        target = self._target
        capture = Capture(target, agent.clock, self._copies, field(request, "values", bool, True))
        lasting = []
        for pattern in map(str, field(request, "tensors", list)):
            stem, at, suffix = pattern.rpartition("@")
            if at and (suffix == "grad" or PORT.fullmatch(suffix)):
                capture.want(stem, suffix)
            else:
                lasting.append(pattern)
        entries = self._captured(capture, request) if capture.wanted else []
        stamp = self._copies.kept[entries[0].path].stamp if entries else {"step": agent.clock.step}
        for pattern in lasting:
            entries += self._lasting(pattern, request)
        return self._described(list({entry.path: entry for entry in entries}.values()), stamp)

    def _captured(self, capture: Capture, request: Json) -> list[Entry]:
        agent = self._agent
        if not agent.clock.is_running() or agent.gate.held_at is not None:
            with self._settled() as stamp:
                step = stamp["step"]
                if agent.is_held_in_mid_step():
                    step += 1
                capture.take_gradients(None, step, stamp["settled"])
        has_its_gradients = bool(capture.taken) and not capture.wants_modules
        if not capture.finished.is_set() and not has_its_gradients:
            capture.taken.clear()
            self._wait(capture, request, capture.wanted[0])
        names = [name for name in capture.wanted if name in capture.taken]
        if not names:
            why = "the module was not called, or has no such tensor"
            if capture.wanted[0].endswith("@grad"):
                why = "it got no gradient"
            raise Refusal(f"no {capture.wanted[0]} in step {agent.clock.step}: {why}")
        return [Entry(name, self._copies.kept[name].value) for name in names]

    def _lasting(self, pattern: str, request: Json) -> list[Entry]:
        """Tensors that outlive a step: weights, optimizer state, and those of a NaN break."""
        stem, at, suffix = pattern.rpartition("@")
        target = self._target
        fault = self._agent.fault
        if pattern.startswith("@fault"):
            if not fault:
                raise Refusal("the process has not broken on a NaN or Inf")
            names = matching(pattern, fault.kept, "tensor")
            self._copies.lend({name: fault.kept[name] for name in names})
            return [Entry(name, fault.kept[name].value) for name in names]
        entries = {entry.path: entry for entry in target.entries()}
        if not at:
            return [entries[path] for path in matching(pattern, entries, "tensor", within=True)]
        paths = matching(stem, entries, "tensor")
        if target.has_ops and not target.companion_names() and self._agent.clock.sign == "calls":
            self._wait(_Stepped(), request, pattern)
        state = target.companions(suffix)
        if not state.keys() & paths:
            known = ", ".join(sorted({"grad"} | target.companion_names()))
            raise Refusal(f"no '{pattern}'; after a tensor's @ may come: {known}")
        return [Entry(f"{path}@{suffix}", state[path]) for path in paths if path in state]

    def record(self, request: Json) -> Reply:
        target = self._target
        recorder = target.recorder()
        revision = self._revision(target)
        self._wait(recorder, request, "step to record")
        stamp = {"step": recorder.step, "revision": revision}
        return self._described(
            recorder.entries, stamp, parts=target.parts(), graph=recorder.graph()
        )


class _Stepped(Probe):
    """Finishes once an optimizer has made its state."""

    _optimized = False

    def gradients_ready(self, optimizer: object) -> None:
        self._optimized = True

    def step_ended(self, step: int) -> None:
        if self._optimized:
            self.finished.set()
