"""A parameter or buffer as the model declares it, wherever a wrapper has put its values."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..values import Value
from .fields import fields_of
from .packed import PackedValue, Packing, packing_of
from .values import TorchValue, shape_of

# The codes of quantizers whose layout is not known here.
PACKED_NAMES = {"qweight", "weight_packed", "W_q"}


class Run(NamedTuple):
    """This rank's elements of a tensor, which lie side by side in a flat one."""

    shape: tuple[int, ...]  # of the whole
    start: int  # in the whole, row-major
    length: int
    offset: int  # in the flat tensor
    shards: int


class Slot(NamedTuple):
    """A tensor, or a run in it."""

    tensor: Any
    run: Run | None = None

    def value_in(self, twin: Any) -> TorchValue:
        """`twin` is the tensor, or one that is laid out alike: its gradient or its state."""
        value = TorchValue(twin)
        if self.run:
            value.keep_run(*self.run)
        return value


@dataclass
class Weight:
    stored: Slot
    trainable: bool
    trained: Slot | None = None  # what the optimizer is given, if that is another tensor
    trained_size: int = 0  # of a flat one's tensor, while it is a shard
    flat: Any = None  # whose gradient tells the type of one that lies on other ranks
    index: int = 0  # among those that share a flat tensor
    absence: str | None = None
    packing: Packing | None = None
    undecoded: bool = False

    def find_packing(self, module: Any, name: str) -> None:
        self.packing = packing_of(module, name, self.stored.tensor)
        is_integer = not self.stored.tensor.dtype.is_floating_point
        self.undecoded = is_integer and name in PACKED_NAMES

    @property
    def learner(self) -> Slot:
        """What the optimizer is given."""
        return self.trained or self.stored

    @property
    def shape(self) -> tuple[int, ...] | None:
        if self.packing and self.packing.shape:
            return self.packing.shape
        return self.stored.run.shape if self.stored.run else shape_of(self.stored.tensor)

    @property
    def size(self) -> int:
        """Of one that has no shape yet, 1."""
        return math.prod(self.shape or ())

    @property
    def key(self) -> Hashable:
        """Equal for tied weights."""
        return id(self.stored.tensor), self.index

    @property
    def learns_in_parts(self) -> bool:
        """Each rank has all of it, but only a part of its gradient and state."""
        return "_hp_mapping" in fields_of(self.stored.tensor)

    @property
    def is_deepspeeds(self) -> bool:
        return self.trained is not None and self.flat is None

    def is_among(self, trained: set[int]) -> bool:
        """DeepSpeed gives the optimizer its tensors only while it steps."""
        return self.is_deepspeeds or id(self.learner.tensor) in trained

    def value(self) -> Value:
        value = self.stored.value_in(self.stored.tensor)
        value.absence = self.absence or value.absence
        if self.stored.run:
            value.identity = self.key
        value.undecoded = self.undecoded
        return PackedValue(value, self.packing) if self.packing else value

    def gradient(self) -> Value | None:
        slot = self.learner
        if slot.run and not slot.run.length and self.flat is not None:
            like = self.flat.grad
            return slot.value_in(like) if like is not None and self.trainable else None
        gradient = slot.tensor.grad if slot.tensor.is_leaf else None
        if gradient is None or (slot.run and gradient.numel() != self.trained_size):
            return None  # in mid-step a wrapper may have put the gathered one in its place
        value = slot.value_in(gradient)
        value.absence = self.absence or value.absence
        return value
