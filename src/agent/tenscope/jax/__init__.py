"""All that knows JAX, Flax, Equinox and optax. The core comes in through this file, which alone
does not import JAX: the others are loaded once the program has imported it itself."""

from __future__ import annotations

from collections.abc import Callable
from types import CodeType
from typing import TYPE_CHECKING, Any

from ..framework import Framework
from ..imports import loaded

if TYPE_CHECKING:
    from ..frames import Json
    from ..leaves import Node
    from ..values import Value

# The functions in which a model is traced, or its variables get their new arrays one by one.
ACTIVITIES: dict[str, tuple[str | tuple[str, ...], str]] = {
    "cache_miss": ("jax/_src/pjit.py", "call"),
    "__call__": ("flax/nnx/transforms/compilation.py", "update"),
    "update": (("flax/nnx/training/optimizer.py", "flax/nnx/graphlib.py"), "update"),
}


def _is_imported() -> bool:
    """All of it: another thread may ask in the middle of the import."""
    spec = loaded("jax", "__spec__")
    return bool(loaded("jax", "Array")) and not getattr(spec, "_initializing", False)


def _job() -> Any:
    """jax.process_count() would start the backends, before the program has set them up."""
    state = loaded("jax._src.distributed", "global_state")
    return state if state and state.client and (state.num_processes or 1) > 1 else None


class Jax(Framework):
    name = "JAX"
    package = "jax"

    def rank_and_world(self) -> tuple[int, int] | None:
        job = _job()
        return (job.process_id, job.num_processes) if job else None

    def job_name(self) -> str | None:
        job = _job()
        return str(job.coordinator_address) if job else None

    def value_of(self, thing: Any) -> Value | None:
        if not _is_imported():
            return None
        from .values import value_of

        return value_of(thing)

    def number_of(self, thing: Any) -> float | None:
        if not _is_imported():
            return None
        from .values import number_of

        return number_of(thing)

    def count_of(self, thing: Any) -> int | None:
        if not _is_imported():
            return None
        from .values import count_of

        return count_of(thing)

    def node_of(self, thing: Any) -> Node | None:
        if not _is_imported():
            return None
        from .nodes import node_of

        return node_of(thing)

    def loosely(self, tree: Any) -> Callable[[], Any] | None:
        if not _is_imported():
            return None
        from .nodes import loosely

        return loosely(tree)

    def is_deferring(self) -> bool:
        is_clean = loaded("jax._src.core", "trace_state_clean")
        return _is_imported() and bool(is_clean) and not is_clean()

    def misplaced(self) -> str | None:
        if not self.is_deferring():
            return None
        return (
            "under jit, grad, vmap or scan there are no values yet; "
            "call it in the loop, with what the step has returned"
        )

    def preparation(self) -> str | None:
        return (
            "a JAX program must hand over its state: add `import tenscope`, "
            "and `tenscope.step(state, loss=loss)` after each step"
        )

    def activity(self, code: CodeType) -> str | None:
        files, activity = ACTIVITIES.get(code.co_name, ("", None))
        return activity if code.co_filename.endswith(files) else None

    def devices(self) -> list[Json]:
        if not _is_imported() or not loaded("jax._src.xla_bridge", "_backends"):
            return []
        from .shards import accelerators

        return accelerators()
