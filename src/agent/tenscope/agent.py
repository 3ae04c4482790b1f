"""The agent's state, and all that it does in the program's own threads."""

from __future__ import annotations

import itertools
import os
import sys
import threading
import weakref
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

from .arrays import ArrayTarget
from .breaks import Breaks
from .census import Census
from .clock import Clock
from .copies import Budget
from .errors import Contained, Refusal, describe, is_for_the_program, say_once
from .events import Events
from .fault import ArraySentinel, Fault
from .feed import Feed
from .frames import Json
from .framework import Hooks, framework
from .gate import Gate
from .handover import Handover
from .history import History
from .keeper import Keeper
from .phases import Stopwatch
from .places import place_of
from .probe import Probe
from .sampler import Sampler
from .scalars import Pending, Scalars
from .settings import Settings, rank_and_world
from .survey import Revisions
from .target import Target
from .turns import briskly, check_turn

FIRED = "watch() of arrays does not set a break again that has fired; tenscope watch --break-on can"


class Agent:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.clock = Clock()
        self.gate = Gate()
        self.budget = Budget()
        self.revisions = Revisions()
        self.handover = Handover(self)
        self.census = Census(self)
        self.keeper = Keeper(self)
        self.driver = threading.main_thread()  # the thread that ended the latest step
        self.hooks: Hooks | None = None
        self.probes: tuple[Probe, ...] = ()  # these two are replaced whole, under the lock
        self.feeds: dict[object, Feed] = {}
        self.fault: Fault | None = None
        self.scalars = Scalars(settings.is_late)
        self.history = History()
        self.events = Events(self)
        self.stopwatch = Stopwatch()
        self._lock = threading.RLock()
        self._between_steps = threading.Lock()
        self._watched: Target | None = None
        self._followed: Callable[[], Any] = lambda: None  # the module that step() was given
        self._sentinel: Probe | None = None
        self._armed = bool(settings.break_on_nan)
        self._broken = False
        self._was_held = False  # in the step under way, whose clock then began again
        self._first_count = 0  # of a resumed state, until the second step has borne it out
        self._serials = itertools.count()
        self.breaks = Breaks(self)
        self.breaks.arm_as_set()

    # The model.

    def configure(self, settings: Settings) -> None:
        """For watch() in a process that has its agent already. It may be called in every step, so
        what it only repeats sets no break again that has fired."""
        before = self.settings
        self.settings = replace(
            before,
            report=settings.report or before.report,
            break_on_nan=settings.break_on_nan,
            break_on=settings.break_on,
        )
        if settings.break_on_nan is not None and settings.break_on_nan != before.break_on_nan:
            self._armed = settings.break_on_nan
        elif settings.break_on_nan and not self.fault:
            self._armed = True
        if settings.break_on != before.break_on or not self.fault:
            self.breaks.arm_as_set()

    def hook(self) -> Hooks:
        self.hooks = self.hooks or framework().hook(self)
        if not self.hooks:
            raise Refusal("the program has imported no framework that can be hooked")
        self.arm(self._armed)
        self.breaks.follow_framework()
        return self.hooks

    def unhook(self) -> None:
        self.probes = ()
        self.feeds = {}
        self.gate.stop_at = None
        self.gate.errands = ()
        if self.hooks:
            self.hooks.remove()

    def watch(self, model: Any, optimizer: Any) -> None:
        if framework().is_model(model):
            # After a break too. Not so with arrays, which may be given anew in every step.
            self._armed = self._armed or bool(self.settings.break_on_nan)
            self._watched = self.hook().watch(model, optimizer)
            self.breaks.arm_as_set()
        else:
            arrays = self._arrays()
            arrays.watch(model, optimizer)
            self._watched = arrays
            if self.fault and self._lacks_a_break():
                say_once(FIRED)
        self.census.forget()
        self.arm(self._armed)

    def _lacks_a_break(self) -> bool:
        if self.settings.break_on_nan and not self._armed:
            return True
        return bool(self.settings.break_on) and not self.breaks.is_armed() and not self._armed

    def _arrays(self) -> ArrayTarget:
        """It stays the same one, since viewers hold on to it."""
        watched = self._watched
        return watched if isinstance(watched, ArrayTarget) else ArrayTarget(self.clock)

    def _follow(self, model: Any, optimizer: Any) -> None:
        """What step() is given, in every step."""
        if framework().is_model(model):
            if self._followed() is not model:
                self.watch(model, optimizer)
                self._followed = weakref.ref(model)
            return
        arrays = self._arrays()
        arrays.follow(model, optimizer)
        if arrays is not self._watched:
            self._watched = arrays
            self.census.forget()
            self.arm(self._armed)

    def why_no_model(self) -> str:
        if preparation := framework().preparation():
            return f"the process has offered no model yet; {preparation}"
        return "the process has made no model yet; tenscope.watch() can name one"

    def may_have_model(self) -> bool:
        return bool(self._watched or self.hooks)

    def targets(self) -> list[Target]:
        check_turn()
        if self._watched:
            return [self._watched]
        return self.hooks.collected_models() if self.hooks else []

    def target(self, choice: int = 0) -> Target:
        targets = self.targets()
        if not targets:
            raise Refusal(self.why_no_model())
        if not 0 <= choice < len(targets):
            raise Refusal(f"no model #{choice}: the last is #{len(targets) - 1}")
        return targets[choice]

    # What viewers are told.

    def sees_steps(self) -> bool:
        """Calls are counted only while something looks."""
        return self.clock.sign != "calls" or bool(self.hooks and self.hooks.counts_calls())

    def is_held(self) -> bool:
        """By the agent: between two steps, or at a break."""
        return self._between_steps.locked() or self._broken

    def is_broken(self) -> bool:
        return self._broken

    def is_held_in_mid_step(self) -> bool:
        if not self._broken or not self.fault:
            return False
        return bool(self.fault.summary["step"] > self.clock.step)

    def _state(self) -> str:
        if self.gate.held_at is not None:
            return "broken" if self._broken else "paused"
        return "running" if self.clock.is_running() else "idle"

    def place(self) -> str | None:
        return place_of(sys._current_frames().get(self.driver.ident or 0))

    def status(self) -> Json:
        serial = next(self._serials)  # first, so that a later one never tells an older state
        clock = self.clock
        state = self._state()
        return {
            "serial": serial,
            "state": state,
            "step": clock.step,
            "counts": clock.sign,
            "seconds": clock.seconds,
            "quiet": round(clock.quiet(), 3),
            "place": self.place() if state == "idle" else None,
            "stop_at": self.gate.stop_at,
            "kept": self.keeper.summary(),
            "armed": self._armed,
            **self.breaks.status(),
            "capturing": any(one.is_capture and not one.finished.is_set() for one in self.probes),
            "fault": self.fault.summary if self.fault else None,
        }

    def why_no_step(self) -> str:
        status = self.status()
        if status["state"] in ("paused", "broken"):
            return "the process is paused; step or resume it meanwhile"
        if status["state"] == "running":
            return "the steps are slow, or make no such thing; TENSCOPE_TIMEOUT sets the wait"
        where = f", and is at {status['place']}" if status["place"] else ""
        return f"the process has ended no step for {status['quiet']:.0f} s{where}"

    def facts(self, step: int) -> Json:
        rank, world = rank_and_world()
        ranks = {"rank": rank, "world": world} if world > 1 else {}
        return {"pid": os.getpid(), "command": " ".join(sys.argv), "step": step, **ranks}

    def event(self, name: str) -> Json:
        return {"event": name, "status": self.status()}

    def announce(self, name: str) -> None:
        event = self.event(name)
        for feed in self.feeds.values():
            feed.put(event)

    # What viewers ask for, from their own threads.

    def subscribe(self, viewer: object, feed: Feed) -> None:
        with self._lock:
            self.feeds = {**self.feeds, viewer: feed}
            self.rehook()

    def leave(self, viewer: object, sampler: Probe | None) -> None:
        with self._lock:
            self.feeds = {key: feed for key, feed in self.feeds.items() if key is not viewer}
            if not self.feeds and self.clock.sign == "calls":
                self.scalars.is_whole = False
        self.gate.leave(viewer)
        self.keeper.viewer_left()
        self.remove_probe(sampler)

    def add_probe(self, probe: Probe) -> None:
        with self._lock:
            self.probes = (*self.probes, probe)
            self.rehook()

    def remove_probe(self, probe: Probe | None) -> None:
        with self._lock:
            self.probes = tuple(other for other in self.probes if other is not probe)
            if probe:
                probe.finished.set()
            self.rehook()

    def add_sampler(self, choice: int, feed: Feed) -> Sampler:
        def rivals() -> int:
            samplers = [probe for probe in self.probes if isinstance(probe, Sampler)]
            return max(len(samplers), 1)

        sampler = Sampler(
            lambda: self.target(choice), self.clock, self.gate, self.scalars, feed.put, rivals
        )
        self.add_probe(sampler)
        fault = self.fault
        if fault and self._broken and (sample := fault.sample()):
            sampler.send(sample)
        return sampler

    def pause(self, holder: object, at: int, choice: int = 0) -> None:
        """Stops after step `at`, or as soon as it can. With no holder, moves a pause on."""
        if not holder and self.gate.stop_at is None:
            raise Refusal("the process is not paused")
        is_new = self.gate.stop_at is None
        lead = self.keeper.lead() if is_new and not at else 0
        if is_new or not holder:
            self.keeper.expect(choice, is_stepped=not holder)
        with self.gate.lock:
            soonest = self.gate.soonest(self.clock.step) + lead
            self.gate.pause({holder} if holder else set(), max(at, soonest))
        self.rehook()

    def arm(self, on: bool) -> None:
        with self._lock:
            self._armed = on
            self.remove_probe(self._sentinel)
            self._sentinel = self._new_sentinel() if on else None
            if self._sentinel:
                self.add_probe(self._sentinel)

    def _new_sentinel(self) -> Probe | None:
        if isinstance(self._watched, ArrayTarget):
            return ArraySentinel(self._watched, self.budget, self._break)
        return self.hooks.sentinel(self._break) if self.hooks else None

    def rehook(self) -> None:
        with self._lock:
            if self.hooks:
                self.hooks.adjust()

    # In the program's threads.

    def unseen(self) -> AbstractContextManager[None]:
        return self.hooks.unseen() if self.hooks else nullcontext()

    def tell(self, what: Callable[[Probe], object]) -> None:
        for probe in self.probes:
            if not probe.finished.is_set():
                try:
                    with self.unseen():
                        what(probe)
                except Exception as error:
                    if is_for_the_program(error):
                        raise
                    probe.error = describe(error)
                    self.remove_probe(probe)
                    if probe is self._sentinel:
                        self.arm(False)
                    if not isinstance(error, Refusal):
                        with Contained(f"the {type(probe).__name__}"):
                            raise

    def mark_step(
        self, scalars: Mapping[str, Any], model: Any = None, optimizer: Any = None
    ) -> None:
        if framework().is_deferring():
            return
        if model is not None:
            with Contained("taking what step() was given"):
                self._follow(model, optimizer)
        if isinstance(self._watched, ArrayTarget):
            with Contained("reading the state's count of steps"):
                self._take_count(self._watched)
        self.scalars.named.update(scalars)
        self.end_step("marks")
        self.begin_step()
        if isinstance(self._watched, ArrayTarget):
            self._watched.let_go()

    def _take_count(self, arrays: ArrayTarget) -> None:
        """A count may be on a device, so only the first step reads it. One above 1 means a resume,
        or else several updates for each call of step(), and the second step tells which."""
        first, self._first_count = self._first_count, 0
        if self.clock.sign == "calls" and (count := arrays.count() or 0) > 1:
            self._first_count = count
            self.clock.number_next(count)
        elif first and arrays.count() != first + 1:
            self.events.count_restarted()
            self.clock.number_next(2)
            if self.gate.stop_at is not None:
                self.gate.pause(set(), 0)

    def renumber(self, step: int) -> None:
        """A pause that is on its way must not wait for a count that has gone back."""
        if self.clock.accepts("optimizer"):
            if step < self.clock.step and self.gate.stop_at is not None:
                self.gate.pause(set(), 0)
            self.clock.renumber(step)

    def end_step(self, sign: str) -> None:
        """With nobody attached, this only counts and records."""
        if self._between_steps.locked():
            return
        with self._between_steps:  # Ctrl-C could come between an acquire() and its `try`
            clock = self.clock
            gate = self.gate
            is_first = sign != clock.sign or not clock.seen
            if sign != clock.sign:  # the count starts again
                self.scalars.change_sign(sign)
                if clock.sign == "calls" and clock.seen:
                    self.events.count_restarted()
                if gate.stop_at is not None:
                    gate.pause(set(), 0)
            seconds = None if is_first else self._seconds_of_step()  # it includes the start
            clock.end_step(sign)
            coming = self._record_step(seconds)
            self.driver = threading.current_thread()
            if is_first:
                self.census.take(clock.step)
            if self.probes:
                with briskly():
                    self.tell(lambda probe: probe.step_ended(clock.step))
            pausing = gate.stops_after(clock.step)
            if self.feeds:
                self._announce_step(coming)
            if self._break_on_rule():
                pausing = gate.is_due(clock.step)
            if pausing:
                self.keeper.before_pause()
                self._hold(clock.step)
            else:
                self.handover.step_ended()
            self.scalars.begin_step(is_whole=sign != "calls" or bool(self.feeds))
            self.keeper.end_step()
            clock.begin_step()
            self._was_held = False
            if sign != "calls":
                self.stopwatch.begin_step()

    def _seconds_of_step(self) -> float | None:
        """Calls are not counted all the time."""
        is_seen_whole = self.clock.sign != "calls" or self.scalars.is_whole
        return self.clock.quiet() if is_seen_whole and not self._was_held else None

    def _record_step(self, seconds: float | None) -> Pending:
        with self.unseen():
            coming = self.scalars.read(is_asked=bool(self.feeds) or self.breaks.is_armed())
            phases = {} if seconds is None else self.stopwatch.end_step(self.clock.step, seconds)
            self.events.step_ended(coming, seconds, phases)
        return coming

    def _announce_step(self, coming: Pending) -> None:
        event = self.event("step")
        for feed in self.feeds.values():
            feed.put_step(event, coming)

    def begin_step(self) -> None:
        self.events.step_began()
        if self.gate.stop_at is not None:
            self.keeper.begin_step()
        if self.probes:
            with briskly():
                self.tell(lambda probe: probe.step_began())
        if self.hooks:
            self.hooks.begin_step()

    def leave_out(self, seconds: float) -> None:
        """A viewer's read in the middle of a step is no part of it."""
        if self.driver is threading.current_thread():
            self.clock.leave_out(seconds)
            self.stopwatch.leave_out(seconds)

    def _hold(self, step: int) -> None:
        self.handover.hold(step, not self.is_held_in_mid_step(), lambda: self.announce("paused"))
        self.clock.begin_step()
        self._was_held = True
        self.stopwatch.lose_step()
        self.announce("resumed")

    def _break_on_rule(self) -> bool:
        fault = self.breaks.step_ended()
        if not fault:
            return False
        if sample := fault.sample():
            for probe in self.probes:
                if isinstance(probe, Sampler):
                    probe.send(sample)
        with self.unseen():
            self._report_and_hold(fault)
        return True

    def _break(self, fault: Fault) -> None:
        """It breaks only once."""
        self.arm(False)
        self._report_and_hold(fault)

    def _report_and_hold(self, fault: Fault) -> None:
        """For those who look, if any do."""
        target = None
        with Contained("finding the model"):
            target = next(iter(self.targets()), None)
        with Contained("writing the report"):
            fault.write(self.settings.report, target, self.facts(fault.summary["step"]))
        if report := fault.summary.get("report"):
            self.history.note(fault.summary["step"], "break", f"see tenscope {report}")
        if self.fault:
            self.fault.close()
        self.fault = fault
        viewers = set(self.feeds)
        fault.tell("held until its viewer resumes it or quits" if viewers else "")
        if not viewers:
            return
        self._broken = True
        try:
            self.gate.pause(viewers, self.clock.step)
            for viewer in viewers - set(self.feeds):
                self.gate.leave(viewer)
            self._hold(self.clock.step)
        finally:
            self._broken = False
