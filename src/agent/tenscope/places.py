"""Source lines and stacks, without those of Python, of the framework and of the agent."""

from __future__ import annotations

import contextlib
import dis
import functools
import inspect
import itertools
import linecache
import os
import sys
import time
from types import CodeType, FrameType

from .frames import Json
from .framework import framework

MOST_FRAMES = 16
MOST_QUOTED = 200  # characters of a line
# A stack that is cheap to take and keeps no variable alive: code and offset, from the innermost.
Trail = list[tuple[CodeType, int]]

_LAUNCHER = os.path.join(os.path.dirname(__file__), "__main__.py")
_began = time.time()


@functools.lru_cache(maxsize=4096)
def _is_plumbing(filename: str) -> bool:
    frameworks = [one.source_folder() for one in framework().all]
    for folder in (os.path.dirname(__file__), *frameworks):
        if folder and filename.startswith(folder + os.sep):
            return True
    if filename.startswith("<frozen"):
        return True
    under_python = filename.startswith(os.path.dirname(functools.__file__) + os.sep)
    return under_python and not _is_installed(filename)


def place_of(frame: FrameType | None, until: str | None = None) -> str | None:
    """FILE:LINE, looking no further out than a function named `until`."""
    while frame and frame.f_code.co_name != until:
        if not _is_plumbing(frame.f_code.co_filename):
            return f"{frame.f_code.co_filename}:{frame.f_lineno}"
        frame = frame.f_back
    return None


def trail_of(frame: FrameType | None) -> Trail:
    trail = []
    while frame:
        trail.append((frame.f_code, frame.f_lasti))
        frame = frame.f_back
    return trail


@functools.lru_cache(maxsize=4096)
def _line_at(filename: str, code: CodeType, offset: int) -> int:
    """The file is part of the key, since equal code may stand in two."""
    lines = [line for start, line in dis.findlinestarts(code) if start <= offset and line]
    return lines[-1] if lines else code.co_firstlineno


def place_in(trail: Trail) -> str | None:
    for code, offset in trail:
        if not _is_plumbing(code.co_filename):
            return f"{code.co_filename}:{_line_at(code.co_filename, code, offset)}"
    return None


def _cell_of(filename: str) -> str | None:
    """A notebook calls its cell In[3], and Python gives it a file that does not exist."""
    with contextlib.suppress(AttributeError, KeyError, TypeError):
        return str(sys.modules["IPython"].get_ipython().compile.format_code_name(filename)[1])
    return None


def _quote(filename: str, line: int) -> str:
    linecache.checkcache(filename)
    source = linecache.getline(filename, line).strip()[:MOST_QUOTED]
    with contextlib.suppress(OSError):
        if source and os.stat(filename).st_mtime > _began:
            return f"{source}  (the file has changed during the run)"
    return source


def _frame(code: CodeType, offset: int) -> Json:
    filename = code.co_filename
    line = _line_at(filename, code, offset)
    return {
        "place": f"{_cell_of(filename) or filename}:{line}",
        "function": getattr(code, "co_qualname", code.co_name),
        "source": _quote(filename, line),
        "own": not _is_installed(filename),
    }


def _is_installed(filename: str) -> bool:
    return "-packages/" in filename


def _only_passes_on(code: CodeType) -> bool:
    """A library's decorator, going by its (*args, **kwargs)."""
    takes_all = code.co_flags & inspect.CO_VARARGS and code.co_flags & inspect.CO_VARKEYWORDS
    return bool(takes_all) and code.co_argcount <= 1 and _is_installed(code.co_filename)


def stack_of(trail: Trail) -> list[Json]:
    """From the user's outermost line down. Of a deep stack, the libraries' middle goes first."""
    inside = list(itertools.takewhile(lambda stop: stop[0].co_filename != _LAUNCHER, trail))
    stops = [stop for stop in reversed(inside) if not _is_plumbing(stop[0].co_filename)]
    stops = [stop for stop in stops[:-1] if not _only_passes_on(stop[0])] + stops[-1:]
    own = [i for i, (code, _) in enumerate(stops) if not _is_installed(code.co_filename)]
    start = own[0] if own else 0
    last = len(stops) - 1
    by_worth = sorted(range(start, last + 1), key=lambda i: (i in (start, last), i in own, i))
    kept = sorted(by_worth[-MOST_FRAMES:])
    stack = [_frame(*stops[i]) for i in kept]
    for frame, index, previous in zip(stack[1:], kept[1:], kept):
        if index > previous + 1:
            frame["skipped"] = index - previous - 1
    return stack
