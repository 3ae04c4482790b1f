"""Keeps the main thread from running any more Python, without a signal and without waking it.

CPython has the main thread make "pending calls" before its next bytecode. Ours waits for a lock.
It is put together from built-in functions, so that no debugger or compiler sees a frame of it."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import operator
import threading
import time
from collections.abc import Iterator
from typing import Any

MOST_STOP_SECONDS = 3.0  # should the agent's thread wait for a lock that the program has
LOOK_SECONDS = 0.001
LOOKS_TO_BE_ASLEEP = 10
MOST_LOOKS = 50


class _Pending:
    """The pending call asks whether this is true."""


@functools.cache
def _pending() -> _Pending:
    pending = _Pending()
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(pending))  # the call may come as Python ends
    return pending


def _is_in_a_wait() -> bool:
    """As the kernel sees the main thread. Where it does not say, its silence has to do."""
    path = f"/proc/self/task/{threading.main_thread().native_id}/stat"
    try:
        with open(path, "rb") as file:
            return file.read().rpartition(b")")[2].split()[0] == b"S"
    except OSError:
        return True


class Brake:
    """For one thread at a time. A thread that sleeps on is left with one pending call at most."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._arrivals: list[bool] = [True]
        self._is_asleep = False

    def is_waiting(self) -> bool:
        """Whether the main thread has come to the brake, and so wants to run."""
        return bool(self._arrivals)

    def _set(self) -> bool:
        if not self._arrivals and self._lock.acquire(blocking=False):
            return True
        self._lock = threading.Lock()
        self._lock.acquire()
        self._arrivals = []
        self._is_asleep = False
        steps = [
            functools.partial(self._arrivals.append, True),
            functools.partial(self._lock.acquire, True, MOST_STOP_SECONDS),
        ]
        never_true = map(callable, map(operator.methodcaller("__call__"), steps))
        kind: Any = _Pending
        kind.__bool__ = staticmethod(functools.partial(any, never_true))
        python = getattr(ctypes, "pythonapi", None)
        if python and not python.Py_AddPendingCall(
            python.PyObject_IsTrue, ctypes.py_object(_pending())
        ):
            return True
        self._arrivals.append(True)
        return False

    def _has_stopped(self) -> bool:
        """A thread that neither comes to the brake nor sleeps is in the middle of a long op."""
        asleep = 0
        for _ in range(MOST_LOOKS):
            if self._arrivals or self._is_asleep:
                return not self._is_asleep or bool(self._arrivals) or _is_in_a_wait()
            time.sleep(LOOK_SECONDS)
            asleep = asleep + 1 if _is_in_a_wait() else 0
            self._is_asleep = asleep == LOOKS_TO_BE_ASLEEP
        return False

    @contextlib.contextmanager
    def applied(self) -> Iterator[bool]:
        """Yields whether the main thread stands still, as it then does until the block ends."""
        is_set = self._set()
        try:
            yield is_set and self._has_stopped()
        finally:
            self._lock.release()
