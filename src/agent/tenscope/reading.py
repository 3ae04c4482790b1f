"""The requests that read the model, for one connection. Each is an errand, or a few."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from .agent import Agent
from .capture import Capture, matching
from .census import with_tensors
from .copies import Copies, Kept
from .errors import Refusal
from .frames import Json, field
from .handover import NoTurn
from .moments import Scan, statistics
from .ports import Port
from .probe import Probe
from .settings import rank_and_world
from .survey import Survey
from .target import Entry, Target
from .turns import UNFINISHED, Errand, Turn, check_turn
from .values import Value

MOST_WAIT_SECONDS = 3600
WAIT_SECONDS = 30  # unless the request says
LEAST_WAIT_SECONDS = 5  # for a turn, whatever the request says
SETTLE_SECONDS = 10.0  # that a read of values waits for a slow step to end
PROMPT_SECONDS = 0.1  # that a look at the structure does
STALE_MODELS_SECONDS = 0.4  # after which the latest list will do
UNKNOWN_MODELS_SECONDS = 3.0
STALE_STRUCTURE_SECONDS = 3.0
BUILDING_SECONDS = 0.5  # without a change, after which a new model is taken for whole
LINGER_SECONDS = 0.01  # that the program waits for the next request
RANKS_LINGER_SECONDS = 0.25  # in a job, where the viewer first waits for the slowest rank
REFUSED_SECONDS = 60  # for which a wait in vain is not repeated
NEAR_STEPS = 3
SMALL_BYTES = 1 << 20  # a tensor this small is copied whole, so all its windows agree
SCAN_ELEMENTS = 1 << 14  # a window this large is taken for the start of a scan, which also copies

Reply = tuple[Json, bytes]


def _seconds_allowed(request: Json, otherwise: int = WAIT_SECONDS) -> int:
    return int(min(field(request, "timeout", int, otherwise), MOST_WAIT_SECONDS))


def _about(value: Value, stamp: Json) -> Json:
    return {**stamp, "dtype": value.dtype, "shape": value.shape, "offsets": value.offsets}


def _is_worth_a_copy(value: Value, ranges: Any) -> bool:
    """It goes by the whole tensor, so that all ranks copy their shards at the same step."""
    asked: int = math.prod(count for _, count, _ in ranges)
    whole = math.prod(value.shape)
    is_small = whole * value.item_bytes <= SMALL_BYTES * value.shards
    return asked < whole and (asked >= SCAN_ELEMENTS or is_small)


class _KeptMeanwhile(Exception):
    """A wait is over, since what it is for has been kept for a pause."""


@dataclass
class _Plan:
    """What a `capture` request comes to."""

    outline: Json
    capture: Capture
    lasting: list[str]  # patterns of what outlives a step
    awaits_state: bool = False  # the optimizer has yet to make it


class Reading:
    def __init__(self, agent: Agent, tick: Callable[[], None]) -> None:
        self._agent = agent
        self._tick = tick
        self._copies = Copies(agent.budget)
        self._chosen: Target | None = None
        self._impatient_at = -1  # a step whose end has been waited for in vain
        self._refused = (-1, 0.0)  # the step in which no turn at all came, and the time
        self._latest: Errand | None = None
        self._uncopied: set[str] = set()  # too large to be copied in one turn
        self.choice = 0

    def close(self) -> None:
        self._agent.gate.stop_lingering(self._latest)
        self._copies.close()

    @property
    def _target(self) -> Target:
        check_turn()
        self._chosen = self._chosen or self._agent.target(self.choice)
        return self._chosen

    def survey(self) -> Survey:
        agent = self._agent

        def revision(turn: Turn) -> int:
            return agent.revisions.of(self.choice, agent.target(self.choice))

        return Survey(agent.handover, lambda: Errand(revision, SETTLE_SECONDS))

    # Waiting.

    def _step_named(self, request: Json) -> int:
        """0 for one that is far off: the process then counts its steps apart from the others."""
        clock = self._agent.clock
        at: int = field(request, "at", int, 0)
        ahead = at - clock.step
        is_near = ahead <= NEAR_STEPS or ahead * (clock.seconds or math.inf) < LEAST_WAIT_SECONDS
        return at if is_near else 0

    def _run(self, errand: Errand, request: Json) -> Any:
        """A command asks for many tensors, and must not wait in vain for each."""
        step = self._agent.clock.step
        seconds: float = max(_seconds_allowed(request), LEAST_WAIT_SECONDS)
        refused_step, refused_time = self._refused
        is_hopeless = step == refused_step and time.monotonic() < refused_time + REFUSED_SECONDS
        if is_hopeless:
            seconds = PROMPT_SECONDS
        errand.linger = RANKS_LINGER_SECONDS if rank_and_world()[1] > 1 else LINGER_SECONDS
        errand.follows = self._latest
        self._latest = errand
        try:
            result = self._agent.handover.run(errand, seconds, self._tick)
        except NoTurn:
            if not is_hopeless:
                self._refused = step, time.monotonic()
            raise
        self._refused = (-1, 0.0)
        return result

    def _look(self, work: Callable[[Turn], Any], request: Json) -> Any:
        return self._run(Errand(work, PROMPT_SECONDS), request)

    def _read(self, work: Callable[[Turn], Any], request: Json) -> Any:
        """Between two steps, if the end of one is coming."""

        def noting(turn: Turn) -> Any:
            if not turn.settled:
                self._impatient_at = turn.step
            return work(turn)

        patience = min(SETTLE_SECONDS, max(_seconds_allowed(request), LEAST_WAIT_SECONDS) / 2)
        if self._agent.clock.step == self._impatient_at:
            patience = 0
        return self._run(Errand(noting, patience, self._step_named(request)), request)

    def _wait(
        self, probe: Probe, request: Json, what: str, progress: Callable[[], object] = int
    ) -> None:
        seconds = _seconds_allowed(request)
        deadline = time.monotonic() + seconds
        reached = progress()
        self._agent.add_probe(probe)
        self._agent.gate.stop_lingering(self._latest)
        try:
            while not probe.finished.wait(0.1):
                self._tick()
                if progress() != reached:
                    reached = progress()
                    deadline = time.monotonic() + seconds
                if time.monotonic() > deadline:
                    why = probe.why_waiting() or self._agent.why_no_step()
                    raise Refusal(f"no {what} in {seconds} s: {why}")
        finally:
            self._agent.remove_probe(probe)
        if probe.error:
            raise Refusal(probe.error)

    # Structure.

    def models(self, request: Json) -> Reply:
        agent = self._agent
        if not agent.may_have_model():
            return {"models": []}, b""
        latest = agent.census.latest_models
        errand = Errand(lambda turn: agent.census.models(), SETTLE_SECONDS if latest else 0)
        seconds = STALE_MODELS_SECONDS if latest else UNKNOWN_MODELS_SECONDS
        try:
            return {"models": agent.handover.run(errand, seconds, self._tick)}, b""
        except NoTurn as why:
            return {"models": latest} if latest else {"models": [], "unknown": str(why)}, b""

    def _await_model(self, seconds: int) -> None:
        """A program that is starting has no model, and then for a while only parts of one."""
        agent = self._agent
        deadline = time.monotonic() + seconds
        layouts: list[Hashable] = []
        while time.monotonic() < deadline:
            time.sleep(BUILDING_SECONDS)
            self._tick()
            before = layouts
            layouts = []
            if agent.may_have_model():
                errand = Errand(lambda turn: [hash(one.layout()) for one in agent.targets()], 0)
                with contextlib.suppress(NoTurn):
                    layouts = agent.handover.run(errand, BUILDING_SECONDS, self._tick)
            if layouts and layouts == before:
                return

    def _structure(self, request: Json) -> Any:
        """The reply, or None if the process has no model."""
        agent = self._agent

        def work(turn: Turn) -> Json | None:
            if not self._chosen and not agent.targets():
                return None
            return agent.census.structure(self._target, turn.step, self.choice)

        if not agent.may_have_model():
            return None
        latest = agent.census.latest_structures.get(self.choice)
        if not latest:
            reply = self._look(work, request)
            self._agent.gate.stop_lingering(self._latest)  # more may come on another connection
            return reply
        try:
            errand = Errand(work, PROMPT_SECONDS, linger=LINGER_SECONDS)
            return agent.handover.run(errand, STALE_STRUCTURE_SECONDS, self._tick)
        except NoTurn as why:
            message = f"the structure is that of step {latest['step']:,}; {why}"
            count = max(len(latest["document"]["tensors"]), 1)
            doubts = [{"kind": "outdated", "count": count, "message": message}]
            return {**latest, "document": {**latest["document"], "doubts": doubts}}

    def structure(self, request: Json) -> Reply:
        reply = self._structure(request)
        if not reply:
            self._await_model(_seconds_allowed(request, 0))
            reply = self._structure(request)
        if not reply:
            raise Refusal(self._agent.why_no_model())
        return reply, b""

    # Values.

    def _find(self, name: str) -> Value:
        stem, _, suffix = name.rpartition("@")
        value = self._target.tensor(name) or self._target.companion(stem, suffix)
        if not value:
            raise Refusal(f"the process has no tensor '{name}' now")
        return value

    def _kept(self, name: str, request: Json) -> Kept | None:
        """A request that names a step wants no copy from an earlier one."""
        kept = self._copies.kept.get(name)
        wants_fresh = "at" in request or not field(request, "copy", bool, True)
        if kept and kept.replaceable and wants_fresh:
            self._copies.drop(name)
            return None
        return kept

    def _copy(self, name: str, value: Value, turn: Turn) -> None:
        if name in self._uncopied:
            return
        if not self._copies.keep(name, value, turn.stamp, True, turn.has_time):
            self._uncopied.add(name)

    def window(self, request: Json) -> Reply:
        name = field(request, "tensor", str)
        ranges = request.get("ranges")
        takes_runs = field(request, "runs", bool, False)

        def work(turn: Turn) -> Reply:
            value = self._find(name)
            place, data = value.window(ranges, takes_runs)
            if field(request, "copy", bool, True) and _is_worth_a_copy(value, ranges):
                self._copy(name, value, turn)
            return {**_about(value, turn.stamp), **place}, data

        kept = self._kept(name, request)
        if not kept:
            reply: Reply = self._read(work, request)
            return reply
        kept.value.check_readable()
        if kept.stats is not None:
            raise Refusal("only its statistics were kept: it is too large, or one of many")
        place, data = kept.value.window(ranges, takes_runs)
        return {**_about(kept.value, kept.stamp), **place}, data

    def stats(self, request: Json) -> Reply:
        name = field(request, "tensor", str)
        scan = Scan()

        def work(turn: Turn) -> Any:
            value = self._find(name)
            if not scan.advance(value, turn.stamp, turn.has_time):
                return UNFINISHED
            return {**_about(value, scan.stamp), "stats": scan.result(value)}

        kept = self._kept(name, request)
        if not kept:
            return self._read(work, request), b""
        kept.value.check_readable()
        stats = kept.stats or statistics(kept.value, self._tick)
        return {**_about(kept.value, kept.stamp), "stats": stats}, b""

    # What exists only during a step.

    def _plan(self, request: Json, turn: Turn) -> _Plan:
        agent = self._agent
        target = self._target
        with_values = field(request, "values", bool, True)
        together = field(request, "together", bool, False)
        capture = Capture(target, agent.clock, agent.gate, self._copies, with_values, together)
        capture.at = self._step_named(request)
        plan = _Plan(agent.census.outline(target, turn.step), capture, [])
        for pattern in map(str, field(request, "tensors", list)):
            stem, at, suffix = pattern.rpartition("@")
            if at and (suffix == "grad" or Port.parse(suffix)):
                capture.want(stem, suffix)
                continue
            plan.lasting.append(pattern)
            is_state = at and not pattern.startswith("@fault")
            if is_state and stem in target.paths_by_id().values():
                known = "input, output, output:1, or a name as in output.logits"
                raise Refusal(f"no '{pattern}'; after a module's @ may come: {known}")
            if is_state and target.has_ops and agent.clock.sign == "calls":
                matching(stem, [entry.path for entry in target.entries()], "tensor")
                plan.awaits_state = not target.companion_names()
        return plan

    def capture(self, request: Json) -> Reply:
        before = self._step_named(request) - 1
        planning = Errand(lambda turn: self._plan(request, turn), PROMPT_SECONDS, before)
        plan: _Plan = self._run(planning, request)
        try:
            entries = self._captured(plan.capture, request) if plan.capture.wanted else []
        except _KeptMeanwhile:
            return self.capture(request)
        stamp = self._copies.kept[entries[0].path].stamp if entries else {}
        if plan.awaits_state:
            self._wait(_Stepped(), request, plan.lasting[0])

        def lasting(turn: Turn) -> list[Entry]:
            found = (entry for pattern in plan.lasting for entry in self._lasting(pattern))
            return [entry.described() for entry in list(found)]

        if plan.lasting:
            entries += self._look(lasting, request)
        unique = list({entry.path: entry for entry in entries}.values())
        together = {"together": True} if plan.capture.together else {}
        return with_tensors(_at_step({**plan.outline, **stamp, **together}), unique), b""

    def _captured(self, capture: Capture, request: Json) -> list[Entry]:
        agent = self._agent

        def as_they_stand(turn: Turn) -> Any:
            """Returns whether that is all."""
            step = turn.step + 1 if agent.is_held_in_mid_step() else turn.step
            kept = agent.keeper.kept(self.choice)
            if kept and capture.can_take(kept, step):
                capture.take_kept(kept, {"step": step, "settled": True})
            elif capture.ports:
                return False
            if not capture.take_standing_gradients({"step": step, "settled": turn.settled}):
                return UNFINISHED
            return capture.has_gradients() or not capture.wants_gradients()

        def progress() -> object:
            """It may have come too late for the step that the process has now paused after."""
            now = agent.gate.held_at
            is_new_pause = now is not None and now != held_at and not capture.finished.is_set()
            if is_new_pause and capture.can_take(agent.keeper.kept(self.choice), agent.clock.step):
                raise _KeptMeanwhile
            return capture.progress()

        held_at = agent.gate.held_at
        may_stand = held_at is not None or (not agent.clock.is_running() and not capture.ports)
        first = next(iter(capture.wanted))
        if not may_stand or not self._read(as_they_stand, request):
            capture.start_again()
            self._wait(capture, request, first, progress)
        if failure := capture.failure():
            raise Refusal(f"no {failure[0]} in step {agent.clock.step}: {failure[1]}")
        return [Entry(name, self._copies.kept[name].value) for name in capture.names()]

    def _lasting(self, pattern: str) -> list[Entry]:
        """Tensors that outlive a step: weights, optimizer state, and those of a NaN break."""
        stem, at, suffix = pattern.rpartition("@")
        target = self._target
        fault = self._agent.fault
        if pattern.startswith("@fault"):
            if not fault:
                raise Refusal("the process has not broken on a NaN or Inf, nor on a rule")
            names = matching(pattern, fault.kept, "tensor")
            self._copies.lend({name: fault.kept[name] for name in names})
            return [Entry(name, fault.kept[name].value) for name in names]
        entries = {entry.path: entry for entry in target.entries()}
        if not at:
            return [entries[path] for path in matching(pattern, entries, "tensor", within=True)]
        paths = matching(stem, entries, "tensor")
        state = target.companions(suffix)
        if not state.keys() & paths:
            known = ", ".join(sorted({"grad"} | target.companion_names()))
            raise Refusal(f"no '{pattern}'; after a tensor's @ may come: {known}")
        return [Entry(f"{path}@{suffix}", state[path]) for path in paths if path in state]

    def record(self, request: Json) -> Reply:
        def begin(turn: Turn) -> Any:
            recorder = self._target.recorder()
            return recorder, self._agent.census.outline(self._target, turn.step, self.choice)

        recorder, outline = self._look(begin, request)
        self._wait(recorder, request, "step to record")
        outline["document"]["graph"] = recorder.graph()
        return with_tensors(_at_step({**outline, "step": recorder.step}), recorder.entries), b""

    def profile(self, request: Json) -> Reply:
        """A recording slows its step, so a graph comes from one step and the times from another."""
        profiler = self._look(lambda turn: self._target.profiler(self._agent.unseen), request)
        ask = self.record if field(request, "graph", bool, False) else self.structure
        reply = ask(request)[0]
        with contextlib.closing(profiler):
            self._wait(profiler, request, "step to profile")
        figures = profiler.figures()
        document = reply["document"]
        modules = [{**one, **figures.get(one["path"], {})} for one in document["modules"]]
        about = {"step": profiler.step, "remarks": profiler.remarks()}
        metadata = {**document["metadata"], "profile": about}
        return {**reply, "document": {**document, "modules": modules, "metadata": metadata}}, b""


def _at_step(reply: Json) -> Json:
    """An outline is made before the step that it then goes with."""
    reply["document"]["metadata"]["process"]["step"] = reply["step"]
    return reply


class _Stepped(Probe):
    """Finishes once an optimizer has made its state."""

    _optimized = False

    def gradients_ready(self, optimizer: object) -> None:
        self._optimized = True

    def step_ended(self, step: int) -> None:
        if self._optimized:
            self.finished.set()
