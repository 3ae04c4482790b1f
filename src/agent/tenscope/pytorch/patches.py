"""Wraps functions of the program's libraries, and puts them back."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from .aside import keep_from_compiler, run_around

# It is given the call, whose `args` and `keywords` it may look at, and must make it exactly once.
Around = Callable[["functools.partial[Any]"], Any]


def argument(call: functools.partial[Any], index: int, name: str) -> Any:
    return call.args[index] if index < len(call.args) else call.keywords.get(name)


class Patches:
    def __init__(self) -> None:
        self._made: dict[tuple[Any, str], tuple[Any, Any]] = {}  # the original, and its wrapper

    def add(self, owner: Any, name: str, around: Around) -> None:
        """Does nothing unless the owner itself defines the function, and it is not wrapped yet."""
        if owner is None or (owner, name) in self._made or name not in vars(owner):
            return
        original = vars(owner)[name]

        @functools.wraps(original)
        def patched(*args: Any, **kwargs: Any) -> Any:
            is_traced = torch.compiler.is_compiling() or torch._C._get_tracing_state()
            if is_traced or (owner, name) not in self._made:
                return original(*args, **kwargs)
            return run_around(around, original, args, kwargs)

        keep_from_compiler(patched, with_callees=False)
        # One function under two names must stay one, or it could not be pickled.
        twins = (wrapper for other, wrapper in list(self._made.values()) if other is original)
        self._made[owner, name] = original, next(twins, patched)
        setattr(owner, name, self._made[owner, name][1])

    def undo(self) -> None:
        """One that something else has wrapped in turn stays, and does nothing."""
        while self._made:
            (owner, name), (original, patched) = self._made.popitem()
            if vars(owner).get(name) is patched:
                setattr(owner, name, original)
