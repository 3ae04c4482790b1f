"""DeepSpeed: where ZeRO keeps this rank's parts, and when its engine has taken a step."""

from __future__ import annotations

import functools
import math
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ..errors import Contained
from ..imports import after_import
from ..turns import not_plain
from .fields import fields_of
from .weights import Run, Slot, Weight

ENGINE = "deepspeed.runtime.engine"
UNFLATTENED = "fp32_groups"  # with a list of copies for each group

# What its optimizers call the groups of weights, and the copies of those that they train.
LAYOUTS = [
    ("bit16_groups", "single_partition_of_fp32_groups"),  # ZeRO 1 and 2
    ("fp16_groups", "fp32_partitioned_groups_flat"),  # ZeRO 3
    ("bf16_groups", "fp32_groups_flat_partition"),
    ("fp16_groups", "fp32_groups_flat"),
    ("fp16_groups", UNFLATTENED),
]

# By a weight's id(): the name of the copies, its group, its place in that, and its run.
Places = dict[int, tuple[str, int, int, Run]]


def _partition(fields: dict[str, Any], offset: int = 0) -> Run:
    """ZeRO 3 flattens each weight, pads it, and cuts it into equal parts."""
    group = fields["ds_process_group"]
    size = fields_of(fields["ds_tensor"])["ds_numel"]
    start = min(size * torch.distributed.get_rank(group), fields["ds_numel"])
    length = min(size, fields["ds_numel"] - start)
    shards = torch.distributed.get_world_size(group)
    return Run(tuple(fields["ds_shape"]), start, length, offset, shards)


def _fragment(weight: Any) -> Run:
    """ZeRO 1 and 2 flatten each group, and cut that."""
    fields = fields_of(weight)
    mapping = fields["_hp_mapping"]
    shards = torch.distributed.get_world_size(fields["_dp_group"])
    if mapping is None:
        return Run(tuple(weight.shape), 0, 0, 0, shards)
    own = mapping.lp_fragment_address
    return Run(tuple(weight.shape), own.start, own.numel, mapping.hp_fragment_address.start, shards)


def _runs(group: list[Any]) -> Iterator[tuple[Any, Run]]:
    offset = 0
    for weight in group:
        fields = fields_of(weight)
        if fields.get("ds_tensor") is not None:
            yield weight, _partition(fields, offset)
            offset += fields_of(fields["ds_tensor"])["ds_numel"]
        elif "_hp_mapping" in fields:
            yield weight, _fragment(weight)
        else:
            yield weight, Run(tuple(weight.shape), 0, weight.numel(), offset, 1)
            offset += weight.numel()


def _places(optimizer: Any) -> Places:
    fields = fields_of(optimizer)
    for groups, copies in LAYOUTS:
        if groups in fields and copies in fields:
            return {
                id(weight): (copies, index, place, run)
                for index, group in enumerate(fields[groups])
                for place, (weight, run) in enumerate(_runs(group))
            }
    return {}


class Engines:
    """It keeps none alive."""

    def __init__(self) -> None:
        self.is_stepping = False
        self.divisor = 1.0  # of the gradients, where that is left to the optimizer
        self._stepping: Callable[[Any], None] | None = None
        self._stepped: Callable[[Any], None] | None = None
        self._is_following = False
        self._optimizers: weakref.WeakKeyDictionary[Any, Places] = weakref.WeakKeyDictionary()

    def follow(self, stepping: Callable[[Any], None], stepped: Callable[[Any], None]) -> None:
        self._stepping = stepping
        self._stepped = stepped
        if not self._is_following:
            self._is_following = True
            after_import(ENGINE, self._patch)

    def leave(self) -> None:
        self._stepping = None
        self._stepped = None

    def _patch(self) -> None:
        with Contained("following DeepSpeed's steps"):
            kind = sys.modules[ENGINE].DeepSpeedEngine
            take_step = kind._take_model_step

            @functools.wraps(take_step)
            def patched(engine: Any, *args: Any, **kwargs: Any) -> Any:
                self._begin(engine)
                try:
                    result = take_step(engine, *args, **kwargs)
                finally:
                    self.is_stepping = False
                    self.divisor = 1.0
                if self._stepped:
                    self._stepped(engine)
                return result

            kind._take_model_step = patched

    def _begin(self, engine: Any) -> None:
        self.is_stepping = True
        if self._stepping:
            self._stepping(engine)
        optimizer = fields_of(engine).get("optimizer")
        with Contained("finding DeepSpeed's shards"):
            if optimizer not in self._optimizers:
                self._optimizers[optimizer] = _places(optimizer)

    def note_divisor(self, arguments: dict[str, Any]) -> None:
        """Those of the optimizer's step()."""
        if self.is_stepping:
            self.divisor = float(arguments.get("grad_scale") or 1)

    def copy_of(self, weight: Any) -> Slot | None:
        """The part of it that the optimizer trains in its place."""
        for optimizer, places in list(self._optimizers.items()):
            if id(weight) in places:
                not_plain("a model under DeepSpeed")
                copies, index, place, run = places[id(weight)]
                group = fields_of(optimizer)[copies][index]
                return Slot(group[place]) if copies == UNFLATTENED else Slot(group, run)
        return None


engines = Engines()


def weight_of(tensor: Any) -> Weight | None:
    """None for a tensor that DeepSpeed has left alone."""
    fields = fields_of(tensor)
    part = fields.get("ds_tensor")
    weight = Weight(Slot(tensor), tensor.requires_grad, engines.copy_of(tensor))
    if weight.trained:
        weight.trained_size = math.prod(weight.trained.tensor.shape)
    if part is None:
        return weight if weight.trained else None
    not_plain("a model under DeepSpeed")
    weight.stored = Slot(part, _partition(fields))
    if part.dtype.is_floating_point != tensor.dtype.is_floating_point:
        weight.absence = "ZeRO keeps it quantized"
    return weight
