"""Source lines: the innermost that is the user's, not Python's, PyTorch's or ours."""

from __future__ import annotations

import functools
import os
import sys
from types import FrameType


@functools.lru_cache(maxsize=4096)
def _is_plumbing(filename: str) -> bool:
    homes = [__file__, getattr(sys.modules.get("torch"), "__file__", None) or __file__]
    folders = tuple(os.path.dirname(home) + os.sep for home in homes)
    standard = filename.startswith(os.path.dirname(functools.__file__) + os.sep)
    return filename.startswith((*folders, "<frozen")) or (standard and "-packages/" not in filename)


def place_of(frame: FrameType | None, until: str | None = None) -> str | None:
    """FILE:LINE, looking no further out than a function named `until`."""
    while frame and frame.f_code.co_name != until:
        if not _is_plumbing(frame.f_code.co_filename):
            return f"{frame.f_code.co_filename}:{frame.f_lineno}"
        frame = frame.f_back
    return None
