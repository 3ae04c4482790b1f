"""Lets a dispatch mode come and go inside a block of inference_mode().

PyTorch sends ops to the modes while the thread has two dispatch keys, and the end of such a block
puts the keys back as they were at its start. A mode that came meanwhile would then see nothing, nor
would any above it. After one that went, the program's next op would fail."""

from __future__ import annotations

import functools
from typing import Any

import torch

_KEYS = (torch._C.DispatchKey.Python, torch._C.DispatchKey.PythonTLSSnapshot)
_has_key = torch._C._dispatch_tls_is_dispatch_key_included
_set_key = torch._C._dispatch_tls_set_dispatch_key_included


@functools.cache
def keep_modes_past_blocks() -> None:
    """It holds for blocks that have begun already. It is never undone, as one may outlast us."""
    guard: Any = torch._C._InferenceMode
    leave = guard.__exit__

    def leave_and_keep(*arguments: Any) -> None:
        """It names neither a tensor nor torch, so the compiler passes it by."""
        had = [*map(_has_key, _KEYS)]
        leave(*arguments)
        for key, is_included in zip(_KEYS, had):
            _set_key(key, is_included)

    guard.__exit__ = leave_and_keep
