"""Source lines: the innermost that is the user's, not Python's, the framework's or ours."""

from __future__ import annotations

import functools
import os
from types import FrameType

from .framework import framework


@functools.lru_cache(maxsize=4096)
def _is_plumbing(filename: str) -> bool:
    for folder in (os.path.dirname(__file__), framework().source_folder()):
        if folder and filename.startswith(folder + os.sep):
            return True
    if filename.startswith("<frozen"):
        return True
    under_python = filename.startswith(os.path.dirname(functools.__file__) + os.sep)
    return under_python and "-packages/" not in filename


def place_of(frame: FrameType | None, until: str | None = None) -> str | None:
    """FILE:LINE, looking no further out than a function named `until`."""
    while frame and frame.f_code.co_name != until:
        if not _is_plumbing(frame.f_code.co_filename):
            return f"{frame.f_code.co_filename}:{frame.f_lineno}"
        frame = frame.f_back
    return None
