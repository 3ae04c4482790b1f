"""A program that stands still comes to no safe point, so the viewer's thread stands in for it:
only while the main thread is held by the brake, and no other is inside the model."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator
from types import CodeType, FrameType

from .errors import HERE
from .framework import framework
from .imports import loaded
from .turns import OwnThread

# Files of ours whose frames lie under the program's own, and hold no lock.
BELOW_THE_PROGRAM = ("__main__.py", "imports.py")


def codes_of(frame: FrameType | None) -> Iterator[CodeType]:
    while frame:
        yield frame.f_code
        frame = frame.f_back


def _main_codes() -> list[CodeType]:
    return list(codes_of(sys._current_frames().get(threading.main_thread().ident or 0)))


def is_at_prompt() -> bool:
    """Whether this is IPython or a notebook's kernel, and no cell is running."""
    if "IPython" not in sys.modules:
        return False
    packages = (f"{os.sep}IPython{os.sep}", f"{os.sep}ipykernel{os.sep}")
    names = {
        code.co_name
        for code in _main_codes()
        if any(package in code.co_filename for package in packages)
    }
    return bool(names & {"start", "mainloop"}) and not names & {"run_code", "_run_cell"}


def notebook_cell() -> int:
    """A number that changes from one cell to the next."""
    shell = loaded("IPython.core.interactiveshell", "InteractiveShell")
    return getattr(getattr(shell, "_instance", None), "execution_count", 0)


def is_another_thread_in_model() -> bool:
    ours = {one.ident for one in threading.enumerate() if isinstance(one, OwnThread)}
    is_ours = threading.get_ident() in ours
    ours.add(threading.main_thread().ident if is_ours else threading.get_ident())
    stacks = (frame for thread, frame in sys._current_frames().items() if thread not in ours)
    return any(framework().activity(code) for frame in stacks for code in codes_of(frame))


def why_no_stand_in(even_in_a_call: bool) -> str | None:
    """Why the program must be left alone now, brake or no brake."""
    codes = _main_codes()
    activities = {framework().activity(code) for code in codes}
    if "backward" in activities:  # other threads may be doing its work
        return "it is in a backward pass"
    if any(activities) and not even_in_a_call:
        return "it is inside the model"
    if is_another_thread_in_model():
        return "another of its threads is inside the model"
    file = codes[0].co_filename if codes else ""
    if file.startswith(HERE) and not file.endswith(BELOW_THE_PROGRAM):
        return "it is busy"
    return None
