"""Where FSDP keeps this rank's shards. What it gathers during a step is never read: that memory
may be freed at any time, and is in the type that the forward pass uses."""

from __future__ import annotations

import functools
import math
import weakref
from typing import Any

import torch

from ..turns import not_plain
from .aside import keep_from_compiler
from .fields import fields_of
from .weights import Run, Slot, Weight

WRAPPED = "_fsdp_wrapped_module"

Member = tuple[str, Any, int]  # a weight's name in its module, its handle, and its index there

_wrappers: dict[int, weakref.ref[Any]] = {}


def shards_of(module: Any) -> dict[int, Any]:
    """FSDP2: the shards behind the parameters that stand in for them, by the id() of those."""
    if not hasattr(type(module), "_get_fsdp_state"):
        return {}
    not_plain("a model under FSDP")
    state = module._get_fsdp_state()
    groups = getattr(state, "_fsdp_param_groups", None) or [state._fsdp_param_group]
    return {
        id(getattr(one, name, one)): one.sharded_param
        for group in filter(None, groups)
        for one in group.fsdp_params
        for name in ("_unsharded_param", "_sharded_post_forward_param")
    }


# The first version, which flattens all weights of a unit into one tensor, and cuts that.


def note_wrapper(module: Any, name: str, *_: object) -> None:
    """No link leads from a module to what wraps it."""
    if name == WRAPPED and not torch.compiler.is_compiling() and id(module) not in _wrappers:
        _wrappers[id(module)] = weakref.ref(module, functools.partial(_wrappers.pop, id(module)))


keep_from_compiler(note_wrapper)  # which fails on a module that is half made


def is_flattened(tensor: Any) -> bool:
    return bool(fields_of(tensor).get("_fsdp_flattened"))


def flattened() -> dict[int, list[Member]]:
    """By the id() of the module that declared them. A flat tensor's own id() has none."""
    members: dict[int, list[Member]] = {}
    for reference in list(_wrappers.values()):
        handle = fields_of(reference()).get("_handle")
        if handle is None:
            continue
        flat = fields_of(handle.flat_param)
        members[id(handle.flat_param)] = []
        indices = {}
        for index, info in enumerate(flat["_param_infos"]):
            indices[id(info.module), info.param_name] = index
            members.setdefault(id(info.module), []).append((info.param_name, handle, index))
        for info in flat["_shared_param_infos"]:
            index = indices[id(info.prim_module), info.prim_param_name]
            members.setdefault(id(info.module), []).append((info.param_name, handle, index))
    return members


def _weight(handle: Any, index: int) -> Weight:
    flat = handle.flat_param
    fields = fields_of(flat)
    info = fields["_shard_param_infos"][index]
    split = fields["_param_extensions"][index]  # by tensor parallelism
    run = Run(
        shape=tuple(getattr(split, "shape", fields["_shapes"][index])),
        start=info.intra_param_start_idx or 0,
        length=info.numel_in_shard or 0,
        offset=info.offset_in_shard or 0,
        shards=handle.world_size if handle.uses_sharded_strategy else 1,
    )
    shard = Slot(fields.get("_local_shard", flat), run)
    weight = Weight(shard, flat.requires_grad, Slot(flat, run), flat=flat, index=index)
    weight.trained_size = math.prod(fields["_sharded_size"])
    if fields["_params"] is not None:  # use_orig_params
        original = fields["_params"][index]
        weight.trainable = original.requires_grad
        weight.trained = Slot(original, run._replace(offset=0))
        weight.trained_size = run.length
    if split is not None:
        weight.absence = "FSDP has flattened a part that tensor parallelism cut from it"
    elif "_contiguities" in fields and not fields["_contiguities"][index]:
        weight.absence = "FSDP has flattened it in an order other than row-major"
    return weight


def weights_of(members: list[Member]) -> dict[str, Weight]:
    if members:
        not_plain("a model under FSDP")
    return {name: _weight(handle, index) for name, handle, index in members}
