"""What a GPU adds: work that runs later than its call, and graphs that a stray read spoils."""

# mypy: allow-untyped-calls
from __future__ import annotations

import collections
import contextlib
import ctypes
import functools
import threading
from typing import Any, ClassVar

import torch

from ..frames import Json
from ..turns import OwnThread

CAPTURE_MODE_RELAXED = 2  # CU_STREAM_CAPTURE_MODE_RELAXED
SLOTS_AT_ONCE = 1024  # to allocate pinned memory may wait for the GPU


def is_capturing() -> bool:
    """Whether this thread's ops go into a CUDA graph, and are not run."""
    return bool(torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def relax_thread() -> None:
    """By default a copy, a wait or an allocation in any thread fails a capture in another, and so
    ends the program. Only for the agent's own threads."""
    if torch.version.cuda:
        mode = ctypes.c_int(CAPTURE_MODE_RELAXED)
        _driver().cuThreadExchangeStreamCaptureMode(ctypes.byref(mode))


def _in_use() -> list[int]:
    """Asking about another GPU would make a context on it."""
    if not torch.cuda.is_initialized():
        return []
    native: Any = torch._C  # its stubs lack the function
    indices = range(torch.cuda.device_count())
    return [index for index in indices if native._cuda_hasPrimaryContext(index)]


def wait_for_kernels() -> None:
    """Those of this thread's streams only, so a collective on a stream of its own goes on."""
    for index in _in_use():
        torch.cuda.current_stream(index).synchronize()


def _device(index: int) -> Json:
    capacity = torch.cuda.get_device_properties(index).total_memory
    device = {"name": f"cuda:{index}", "capacity": capacity}
    with contextlib.suppress(RuntimeError):  # an allocator of the program's own keeps no count
        device["used"] = torch.cuda.memory_allocated(index)
    return device


def devices() -> list[Json]:
    return [_device(index) for index in _in_use()]


def peaks() -> dict[str, int]:
    """The most that tensors have taken on each GPU."""
    with contextlib.suppress(RuntimeError):  # as for the bytes in use
        return {f"cuda:{index}": torch.cuda.max_memory_allocated(index) for index in _in_use()}
    return {}


class Download:
    """One number on its way to main memory, behind the kernels that make it."""

    # Pinned memory is never freed: that would queue an event, on a stream that may be capturing.
    _spare: ClassVar[collections.deque[tuple[Any, Any]]] = collections.deque()
    _unused: ClassVar[list[Any]] = []

    def __init__(self, number: Any) -> None:
        self._slot = self._free_slot()
        self._arrived = torch.cuda.Event()
        self._slot.copy_(number, non_blocking=True)
        self._arrived.record(torch.cuda.current_stream(number.device))

    def _free_slot(self) -> Any:
        if self._spare and self._spare[0][1].query():
            return self._spare.popleft()[0]
        if not self._unused:
            with torch.inference_mode(False):
                block = torch.empty(
                    SLOTS_AT_ONCE, dtype=torch.float64, device="cpu", pin_memory=True
                )
                self._unused.extend(block[at : at + 1] for at in range(SLOTS_AT_ONCE))
        return self._unused.pop()

    def __call__(self) -> float | None:
        if isinstance(threading.current_thread(), OwnThread):
            relax_thread()
        return float(self._slot) if self._arrived.query() else None

    def __del__(self) -> None:
        if hasattr(self, "_arrived"):
            self._spare.append((self._slot, self._arrived))
