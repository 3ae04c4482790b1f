"""Writes the run into a folder as it goes. Only its own thread touches the disk, so a disk that is
full, slow or gone never holds the program up: the history keeps the steps meanwhile."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import json
import os
import shutil
import threading
from typing import TYPE_CHECKING

from . import saved
from .errors import Contained, Refusal, describe, say
from .frames import Json
from .history import is_event
from .settings import rank_and_world
from .turns import OwnThread

if TYPE_CHECKING:
    from .agent import Agent

TICK_SECONDS = 0.25
CLOSING_SECONDS = 5.0  # at exit, for the last steps
TAIL_BYTES = 1 << 20  # of the file, in which its last step is sought

_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode


def _step_of(line: bytes) -> int | None:
    with contextlib.suppress(ValueError, RecursionError):
        record = json.loads(line)
        if isinstance(record, dict) and type(record.get("step")) is int and not is_event(record):
            return int(record["step"])
    return None


class _StepsFile:
    """steps.jsonl, which one process at a time may write."""

    def __init__(self, folder: str) -> None:
        self._path = os.path.join(folder, saved.STEPS)
        self._file = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o666)
        self.unwritten = b""

    def close(self) -> None:
        with contextlib.suppress(OSError):
            os.close(self._file)

    def lock(self) -> None:
        """No child inherits this kind of lock. Some file systems have none to give."""
        try:
            fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EACCES):
                raise Refusal("another process is writing its run there") from None

    def mend(self) -> int | None:
        """Drops a last line that a kill has torn. Returns the last step, if there is one."""
        size = os.fstat(self._file).st_size
        start = max(size - TAIL_BYTES, 0)
        *lines, rest = os.pread(self._file, size - start, start).split(b"\n")
        if _step_of(rest) is not None:
            self.unwritten = b"\n"
        elif rest:
            os.ftruncate(self._file, size - len(rest))
        steps = map(_step_of, reversed([*lines, rest]))
        return next((step for step in steps if step is not None), None)

    def is_gone(self) -> bool:
        try:
            return not os.path.samestat(os.stat(self._path), os.fstat(self._file))
        except OSError as error:
            return error.errno in (errno.ENOENT, errno.ESTALE)

    def flush(self) -> None:
        """What does not fit stays, and later goes on from the very byte."""
        while self.unwritten:
            self.unwritten = self.unwritten[os.write(self._file, self.unwritten) :]


class RunLog(OwnThread):
    """The folder is made once there is something to write, since the rank is known only then."""

    def __init__(self, agent: Agent, folder: str) -> None:
        super().__init__(name="tenscope log", daemon=True)
        self._agent = agent
        self._closing = threading.Event()
        self._place = folder
        self._steps: _StepsFile | None = None
        self._cursor = 0
        self._structure: object = None  # the revision that was written
        self._report: object = None  # the fault whose report was
        self._is_failing = False
        self.folder = folder

    def close(self) -> None:
        self._closing.set()
        self.join(CLOSING_SECONDS)
        if self.is_alive():
            say(f"{self._place} does not answer, so the last steps may be missing from it")
        elif not self._steps and not self._is_failing:
            say(f"no step has ended, so nothing was written to {self._place}")

    def run(self) -> None:
        with Contained("logging"):
            while not self._closing.wait(TICK_SECONDS):
                self._try()
            self._agent.history.latest(patience=1)  # a GPU's last numbers
            self._try()

    def _try(self) -> None:
        try:
            self._write()
        except (OSError, Refusal) as error:
            if not self._is_failing:
                why = getattr(error, "strerror", None) or describe(error)
                say(f"cannot log to {self._place}: {why}; the run goes on, and this is tried again")
            self._is_failing = True
        else:
            if self._is_failing:
                say(f"logging to {self._place} again")
            self._is_failing = False

    def _write(self) -> None:
        if self._steps and self._steps.is_gone():
            self._steps.close()
            self._steps = None
        if not self._steps and (self._agent.clock.seen or self._agent.fault):
            self._steps = self._open()
        if self._steps:
            self._steps.flush()
            self._steps.unwritten = self._lines(self._news())
            self._steps.flush()
            self._write_structure()
            self._copy_report()

    def _open(self) -> _StepsFile:
        rank = rank_and_world()[0]
        self._place = os.path.join(self.folder, f"rank-{rank}") if rank else self.folder
        mark = saved.read_mark(self._place)
        if not mark:
            saved.write_mark(self._place)
        steps = _StepsFile(self._place)
        try:
            steps.lock()
            last = steps.mend()
            saved.write_mark(self._place)
        except BaseException:
            steps.close()
            raise
        self._cursor = 0
        self._structure = self._report = None
        steps.unwritten += self._lines(_following(last, saved.is_own(mark), self._news()))
        return steps

    def _news(self) -> list[Json]:
        history = self._agent.history
        thinned_before = history.thinned_before(self._cursor)
        records, self._cursor = history.since(self._cursor)
        return [{"thinned_before": thinned_before}, *records] if thinned_before else records

    @staticmethod
    def _lines(records: list[Json]) -> bytes:
        return "".join([_encode(record) + "\n" for record in records]).encode()

    def _write_structure(self) -> None:
        """The one that the program last handed over: nothing is asked of it."""
        structure = self._agent.census.latest_structures.get(0)
        if structure and structure["revision"] != self._structure:
            saved.write_json(os.path.join(self._place, saved.MODEL), structure["document"])
            self._structure = structure["revision"]

    def _copy_report(self) -> None:
        fault = self._agent.fault
        report = fault.summary.get("report") if fault else None
        if not fault or not report or fault is self._report:
            return
        path = saved.unused(self._place, f"break-{fault.summary['step']}", ".json")
        with contextlib.suppress(FileNotFoundError):
            _copy_report(report, path)
        self._report = fault


def _following(last: int | None, is_own: bool, records: list[Json]) -> list[Json]:
    """The first records for a file whose last step is `last`."""
    if last is None:
        return records
    if is_own:  # tenscope save has written them
        return [record for record in records if record.get("step", last + 1) > last]
    if any(record.get("kind") == "resume" for record in records):
        return records
    first = next((record["step"] for record in records if "step" in record), last + 1)
    text = f"a new process; the one before reached step {last}"
    return [{"step": first, "kind": "resume", "text": text}, *records]


def _copy_report(report: str, path: str) -> None:
    """With the file of its large tensors, which it names."""
    with open(report, "rb") as file:
        content = file.read()
    old, new = (_encode(os.path.basename(one) + ".safetensors").encode() for one in (report, path))
    if old in content:
        with (
            open(f"{report}.safetensors", "rb") as file,
            saved.replacing(f"{path}.safetensors") as copy,
        ):
            shutil.copyfileobj(file, copy)
    with saved.replacing(path) as copy:
        copy.write(content.replace(old, new))
