"""Has compiled code run uncompiled for a while, so that its modules and ops can be seen."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch

from .patches import Patches

# cond, scan, while_loop and flex_attention compile the functions that they are given, at each call.
# Without that they fail, or give no gradient to the tensors that those functions refer to.
NEED_THE_COMPILER = ("torch._higher_order_ops.", "torch.nn.attention.")

Aside = Callable[[], contextlib.AbstractContextManager[None]]


def _compile(modes_aside: Aside, call: functools.partial[Any]) -> Any:
    compiled = call()
    caller = sys._getframe(3)  # above run_around() and the wrapper
    if not caller.f_globals.get("__name__", "").startswith(NEED_THE_COMPILER):
        return compiled

    def really_compiled(*args: Any, **kwargs: Any) -> Any:
        with modes_aside(), torch.compiler.set_stance("default"):
            return compiled(*args, **kwargs)

    return really_compiled


@contextlib.contextmanager
def uncompiled(modes_aside: Aside) -> Iterator[None]:
    """The compiler passes over all code while a mode of ours is in place."""
    with contextlib.ExitStack() as stack:
        if hasattr(torch.compiler, "set_stance"):
            stack.enter_context(torch.compiler.set_stance("force_eager"))
            patches = Patches()
            stack.callback(patches.undo)
            patches.add(torch, "compile", functools.partial(_compile, modes_aside))
        yield
