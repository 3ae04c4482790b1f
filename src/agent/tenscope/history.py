"""The flight recorder: every step's figures, and the run's events. docs/runs/history.md has the
records."""

from __future__ import annotations

import collections
import threading
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple, Optional, Union

from .errors import Contained
from .frames import Json
from .scalars import OVERFLOW
from .spikes import Judge
from .steps import PHASE, Row, Steps

MOST_EVENTS = 10_000
MOST_WAITING = 1024  # steps whose numbers a GPU has yet to send
AT_ONCE = 32  # steps that are recorded together if nobody reads: the caches are then warm
POLL_SECONDS = 0.0005
RESERVED = ("step", "seconds", "phases")  # a scalar of such a name gets a trailing _
MEASURED = ("loss", "grad_norm", "lr")  # which a trainer's log does not replace
OF_ANY_COUNT = ("skipped", "nan", "break")  # events that stay when steps are counted anew

Numbers = Mapping[str, float]
# Numbers, or a function that gives None until a GPU has sent them. Any thread may call it.
Figures = Union[Numbers, Callable[[], Optional[Numbers]]]


class Event(NamedTuple):
    serial: int
    step: int
    kind: str
    text: str
    rows: list[Row]  # that of its step, once there is one, which is so kept from being thinned

    def record(self) -> Json:
        return {"step": self.step, "kind": self.kind, "text": self.text}


class Judged(NamedTuple):
    step: int
    scalars: Numbers
    events: dict[str, str]  # their texts, by kind


class _Waiting(NamedTuple):
    enter: Callable[[int, dict[str, float]], None]
    step: int
    scalars: Figures
    seconds: float | None = None
    phases: Figures | None = None


def _arrived(figures: Figures | None) -> Numbers | None:
    if not callable(figures):
        return figures or {}
    with Contained("reading a step's figures"):
        return figures()
    return {}


def is_event(record: Json) -> bool:
    """A step may well have a scalar called `kind`."""
    return isinstance(record.get("kind"), str) and isinstance(record.get("text"), str)


class History:
    """Only the program's thread adds steps. Any thread may do the rest."""

    def __init__(self) -> None:
        self.judge = Judge()
        self.before_reading: Callable[[], None] = lambda: None
        self._lock = threading.RLock()
        self._steps = Steps()
        self._events: list[Event] = []
        self._early: list[Event] = []  # of steps that have no row yet
        self._waiting: collections.deque[_Waiting] = collections.deque()
        self._serial = 0
        self._latest: Judged | None = None

    # Writing.

    def add(self, step: int, scalars: Figures, seconds: float | None, phases: Figures) -> None:
        """A step has ended. It is recorded when all of its figures have arrived."""
        self._enter(_Waiting(self._enter_step, step, scalars, seconds, phases))

    def amend(self, step: int, scalars: Figures) -> None:
        """More scalars of the step that ended last."""
        self._enter(_Waiting(self._enter_more, step, scalars))

    def skip(self, step: int, scalars: Figures) -> None:
        """A try at this step has come to nothing."""
        self._enter(_Waiting(self._enter_skip, step, scalars))

    def forget(self) -> None:
        """What were taken for steps so far. Whoever has read them keeps them."""
        with self._lock:
            self._collect()
            self._waiting.clear()
            before = self._steps.whole[:1]
            self._steps = Steps()
            self._steps.whole = [row for row in before if row.step == 0]
            self.judge = Judge()
            self._early = [event for event in self._events if event.kind in OF_ANY_COUNT]
            self._events = self._early[:]
            for event in self._early:
                event.rows.clear()

    def note(self, step: int, kind: str, text: str) -> None:
        with self._lock:
            self._collect()
            self._note(step, kind, text)

    def _note(self, step: int, kind: str, text: str) -> None:
        self._serial += 1
        rows = [last] if (last := self._last_row(step)) else []
        event = Event(self._serial, step, kind, text, rows)
        self._events.append(event)
        if not rows:
            self._early = [*self._early[-MOST_WAITING:], event]
        if len(self._events) > MOST_EVENTS:
            self._forget_events()

    def _forget_events(self) -> None:
        """The older ones of the commonest kind, so that a flood of one hides no other."""
        kind = collections.Counter(one.kind for one in self._events).most_common(1)[0][0]
        serials = [one.serial for one in self._events if one.kind == kind]
        last = serials[len(serials) // 10]
        self._events = [one for one in self._events if one.kind != kind or one.serial > last]

    def _enter(self, waiting: _Waiting) -> None:
        self._waiting.append(waiting)
        if len(self._waiting) >= AT_ONCE:
            with self._lock:
                self._collect()

    def _collect(self) -> None:
        """In order, and without waiting. A GPU that is too far behind leaves a step bare."""
        while self._waiting:
            first = self._waiting[0]
            scalars, phases = _arrived(first.scalars), _arrived(first.phases)
            if (scalars is None or phases is None) and len(self._waiting) <= MOST_WAITING:
                return
            self._waiting.popleft()
            figures = dict(scalars or {})
            for name in RESERVED:
                if name in figures:
                    figures[f"{name}_"] = figures.pop(name)
            if first.seconds is not None:
                figures["seconds"] = first.seconds
            for name, seconds in (phases or {}).items():
                figures[PHASE + name] = seconds
            first.enter(first.step, figures)

    def _enter_step(self, step: int, figures: dict[str, float]) -> None:
        is_skipped = figures.pop(OVERFLOW, 0)
        self._record(step, figures)
        judge = self.judge
        events = judge.skip(figures.get("loss", 0)) if is_skipped else judge.step(figures)
        self._latest = Judged(step, figures, events)
        for kind, text in events.items():
            self._note(step, kind, text)

    def _enter_more(self, step: int, figures: dict[str, float]) -> None:
        last = self._last_row(step)
        known = [name for name in last.numbers() if name in MEASURED] if last else []
        if more := {name: number for name, number in figures.items() if name not in known}:
            self._record(step, more)

    def _enter_skip(self, step: int, figures: dict[str, float]) -> None:
        if figures.get(OVERFLOW):
            for kind, text in self.judge.skip(figures.get("loss", 0)).items():
                self._note(step, kind, text)

    def _last_row(self, step: int) -> Row | None:
        whole = self._steps.whole
        return whole[-1] if whole and whole[-1].step == step else None

    def _record(self, step: int, figures: dict[str, float]) -> None:
        self._serial += 1
        if last := self._last_row(step):
            last.fill(self._serial, {**last.numbers(), **figures})
            return
        row = Row(self._serial, step, figures)
        self._steps.add(row)
        if self._early:
            for event in self._early:
                if event.step == step:
                    event.rows.append(row)
            self._early = [event for event in self._early if event.step > step]

    # Reading.

    def latest(self, patience: float = 0) -> Judged | None:
        """The step that ended last, if its figures arrive within so many seconds."""
        deadline = time.monotonic() + patience
        while True:
            with self._lock:
                self._collect()
                if not self._waiting:
                    return self._latest
            if time.monotonic() >= deadline:
                return None
            time.sleep(POLL_SECONDS)

    def cursor(self) -> int:
        """From which since() gives the latest step."""
        with self._lock:
            return self._steps.whole[-1].serial - 1 if self._steps.whole else 0

    def thinned_before(self, cursor: int) -> int | None:
        with self._lock:
            self._collect()
            return self._steps.thinned_before(cursor)

    def told(self, cursor: int = 0) -> tuple[Json, int]:
        """What since() gives, as the protocol has it."""
        first_whole = self.thinned_before(cursor)
        records, cursor = self.since(cursor)
        parts: Json = {"steps": [], "events": []}
        for record in records:
            parts["events" if is_event(record) else "steps"].append(record)
        if first_whole is not None:
            parts["thinned_before"] = first_whole
        return parts, cursor

    def since(self, cursor: int = 0) -> tuple[list[Json], int]:
        """The records that are new since the cursor was given, in order, and the next cursor. A
        step that has gained figures comes again, whole."""
        self.before_reading()
        with self._lock:
            self._collect()
            found: dict[int, Row | Event] = {row.serial: row for row in self._steps.since(cursor)}
            for event in reversed(self._events):
                if event.serial <= cursor:
                    break
                found[event.serial] = event
                found.update((row.serial, row) for row in event.rows if row.serial > cursor)
            cursor = self._serial
        return [found[serial].record() for serial in sorted(found)], cursor
