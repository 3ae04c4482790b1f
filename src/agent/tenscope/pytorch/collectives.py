"""How far this rank has got in its job's collectives. Nothing here starts one."""

from __future__ import annotations

import contextlib
from types import CodeType

from ..imports import loaded

C10D = "torch/distributed/distributed_c10d.py"
# Other functions that do nothing slow but wait for the ranks.
WAITS = {
    "_distributed_broadcast_coalesced": ("torch/nn/parallel/distributed.py", "broadcast"),
    "wait_tensor": ("torch/distributed/_functional_collectives.py", "wait_tensor"),
}
PREFIXES = ("all_", "_all_", "reduce", "broadcast", "gather", "scatter", "barrier", "monitored_")


def name_of(code: CodeType) -> str | None:
    if code.co_filename.endswith(C10D):
        return code.co_name if code.co_name.startswith(PREFIXES) else None
    file, name = WAITS.get(code.co_name, ("", None))
    return name if code.co_filename.endswith(file) else None


def begun() -> int | None:
    """In the groups that hold every rank, so that all must come to the same count."""
    world = loaded("torch.distributed.distributed_c10d", "_world")
    everyone = world.default_pg if world else None
    if everyone is None:
        return None
    with contextlib.suppress(RuntimeError, AttributeError):  # a backend that keeps no count
        groups = [one for one in list(world.pg_map) if one.size() == everyone.size()]
        return sum(int(one._get_sequence_number_for_group()) for one in groups)
    return None
