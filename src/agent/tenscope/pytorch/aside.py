"""Keeps the compiler from the agent's code. After a graph break it takes up each function that is
called, and would compile ours, with graphs and warnings that the program alone does not have."""

# mypy: allow-untyped-calls
from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

_frames: Any = torch._C._dynamo.eval_frame

CAN_KEEP_ASIDE = hasattr(_frames, "set_code_exec_strategy")  # from PyTorch 2.7


def keep_from_compiler(function: Any, with_callees: bool = True) -> None:
    """It may still be traced as a part of its caller. An older PyTorch takes up its callees."""
    if CAN_KEEP_ASIDE:
        skip = _frames._FrameAction.SKIP
        below = skip if with_callees else _frames._FrameAction.DEFAULT
        _frames.set_code_exec_strategy(function.__code__, _frames._FrameExecStrategy(skip, below))
    else:
        _frames.skip_code(function.__code__)


def _run_with(compiler: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    before = _frames.set_eval_frame(compiler)
    try:
        return function(*args, **kwargs)
    finally:
        _frames.set_eval_frame(before)


def run_around(around: Callable[[Any], Any], original: Any, args: Any, kwargs: Any) -> Any:
    """`around` is hidden from the compiler, and the call that it is given is not."""
    compiler = _frames.set_eval_frame(None)
    try:
        if compiler is not None:
            # A partial of a partial would be merged with it, arguments and all.
            original = functools.partial(_run_with, compiler, original).__call__
        return around(functools.partial(original, *args, **kwargs))
    finally:
        _frames.set_eval_frame(compiler)


keep_from_compiler(_run_with, with_callees=False)
keep_from_compiler(run_around, with_callees=False)
