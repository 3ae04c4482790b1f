"""All that knows PyTorch. The core comes in through this file, which alone does not import it: the
others are loaded once the program has imported PyTorch itself."""

from __future__ import annotations

import contextlib
import sys
from types import CodeType
from typing import TYPE_CHECKING, Any

from ..framework import Framework, Hooks
from ..imports import loaded

if TYPE_CHECKING:
    from ..agent import Agent
    from ..frames import Json
    from ..values import Value

# The functions through which a model is used, with their files.
ACTIVITIES = {
    "_call_impl": ("torch/nn/modules/module.py", "call"),
    "_engine_run_backward": ("torch/autograd/graph.py", "backward"),
    "backward": ("torch/autograd/__init__.py", "backward"),
    "wrapper": ("torch/optim/optimizer.py", "update"),
    "_apply": ("torch/nn/modules/module.py", "update"),
}


def _uses_cuda() -> bool:
    is_initialized = loaded("torch.cuda", "is_initialized")
    return bool(is_initialized and is_initialized())


class PyTorch(Framework):
    name = "PyTorch"
    package = "torch"

    def rank_and_world(self) -> tuple[int, int] | None:
        is_initialized = loaded("torch.distributed", "is_initialized")
        if not is_initialized or not is_initialized():
            return None
        distributed = sys.modules["torch.distributed"]
        return distributed.get_rank(), distributed.get_world_size()

    def value_of(self, thing: Any) -> Value | None:
        if not isinstance(thing, loaded("torch", "Tensor") or ()):
            return None
        from .values import TorchValue

        return TorchValue(thing)

    def number_of(self, thing: Any) -> float | None:
        is_at_hand = type(thing) is loaded("torch", "Tensor") and thing.is_cpu
        return thing.item() if is_at_hand and thing.is_floating_point() and not thing.ndim else None

    def is_model(self, thing: Any) -> bool:
        return isinstance(thing, loaded("torch.nn", "Module") or ())

    def is_deferring(self) -> bool:
        if not _uses_cuda():
            return False
        from .cuda import is_capturing

        return is_capturing()

    def activity(self, code: CodeType) -> str | None:
        file, activity = ACTIVITIES.get(code.co_name, ("", None))
        return activity if code.co_filename.endswith(file) else None

    def collective_of(self, code: CodeType) -> str | None:
        if not self.rank_and_world():
            return None
        from .collectives import name_of

        return name_of(code)

    def collectives_begun(self) -> int | None:
        if not self.rank_and_world():
            return None
        from .collectives import begun

        return begun()

    def devices(self) -> list[Json]:
        if not _uses_cuda():
            return []
        from .cuda import devices

        return devices()

    def prepare_reader(self) -> None:
        if _uses_cuda():
            from .cuda import relax_thread

            relax_thread()

    def hook(self, agent: Agent) -> Hooks:
        from .hooks import TorchHooks

        return TorchHooks(agent)

    def hook_late(self, agent: Agent) -> None:
        """The compiler fails if a function that it has seen is patched before it is done."""
        with loaded("torch._dynamo.convert_frame", "compile_lock") or contextlib.nullcontext():
            agent.hook().collect_models()
