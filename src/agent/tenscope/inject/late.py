"""Starts the agent in a program that is under way, from a thread that is not the program's."""

from __future__ import annotations

import functools
import os
import sys
import threading
import time

from .. import runtime
from ..errors import Contained
from ..framework import Framework, framework
from ..imports import after_import
from ..settings import Settings
from ..standin import codes_of
from ..turns import OwnThread

IMPORTER = "<frozen importlib._bootstrap>"


def _is_importing() -> bool:
    codes = (code for frame in sys._current_frames().values() for code in codes_of(frame))
    return any(code.co_filename == IMPORTER for code in codes)


def _hook(imported: Framework) -> None:
    with Contained(f"hooking {imported.name}"):
        if runtime.agent:
            imported.hook_late(runtime.agent)


def _start(script: str) -> None:
    with Contained("starting"):
        while _is_importing() and threading.main_thread().is_alive():
            time.sleep(0.01)  # a library that is half there cannot be hooked
        if runtime.agent is None and threading.main_thread().is_alive():
            # Its variables asked for nothing when it was started, so they ask for nothing now.
            sockets = os.path.dirname(script)
            runtime.start(Settings(sockets=sockets, is_late=True))
            for one in framework().all:
                after_import(one.package, functools.partial(_hook, one))
    os.unlink(script)


def start(script: str) -> None:
    """Python waits for this thread: to end while it is inside a framework would be a crash."""
    OwnThread(target=_start, args=(script,), name="tenscope", daemon=False).start()
