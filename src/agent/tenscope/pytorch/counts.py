"""How many steps the program itself says it has taken. After a resume, not all were seen."""

from __future__ import annotations

import operator
import sys
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any

from ..errors import Contained
from .fields import fields_of, groups_of, inner_optimizer, state_of
from .patches import Patches
from .values import local_part

# The method that a trainer is in for a whole run, with its module, and where the trainer counts.
# Its variables hardly change meanwhile, so to look at them keeps nothing alive.
TRAINERS = {
    ("train", "transformers.trainer"): "state.global_step",
    ("_run", "lightning.pytorch.trainer.trainer"): "global_step",
    ("_run", "pytorch_lightning.trainer.trainer"): "global_step",
}
METHODS = {method for method, _ in TRAINERS}
MODULES = {module for _, module in TRAINERS}


def trainers_count() -> int | None:
    """That of the trainer which this thread is inside of."""
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_code.co_name in METHODS:
            where = TRAINERS.get((frame.f_code.co_name, frame.f_globals.get("__name__", "")))
            if where:
                return int(operator.attrgetter(where)(frame.f_locals["self"]))
        frame = frame.f_back
    return None


def optimizers_count(optimizer: Any) -> int:
    """0 for one that keeps none. A parameter's own is lower if it has not always had a gradient."""
    counts = []
    for group in groups_of(optimizer):
        counts.append(group.get("step"))
        counts += (dict(state_of(optimizer, one)).get("step") for one in group["params"])
    numbers = (local_part(count) for count in counts if count is not None)
    plain = (one for one in numbers if isinstance(one, (int, float)) or one.numel() == 1)
    return max(map(int, plain), default=0)


class Counts:
    """An optimizer's count may be on a GPU, so it is read only when it is new or loaded."""

    def __init__(self, renumber: Callable[[int], None], leads: Callable[[Any], bool]) -> None:
        self._renumber = renumber
        self._leads = leads
        self._read: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._latest: int | None = None  # of a trainer
        self._is_provisional = False  # the optimizer that it is from may never step

    def patch(self, patches: Patches, kind: type) -> None:
        patches.add(kind, "load_state_dict", self._load)

    def _load(self, call: Any) -> Any:
        result = call()
        self.note(call.args[0])
        return result

    def note(self, optimizer: Any) -> None:
        """So that a NaN in the first step after a resume, before any update, has its number."""
        optimizer = inner_optimizer(optimizer)
        self._read.pop(id(optimizer), None)
        self._latest = None
        with Contained("reading the optimizer's count of steps"):
            if self._leads(optimizer) and (count := optimizers_count(optimizer)):
                self._renumber(count)
                self._is_provisional = True

    def _follow(self, count: int) -> None:
        """A trainer's count stands still if the program steps its optimizers behind its back."""
        if count != self._latest:
            self._renumber(count)
        self._latest = count

    def before_engine(self, engine: Any) -> None:
        count = trainers_count()
        self._follow(fields_of(engine)["global_steps"] if count is None else count)

    def is_settled(self, optimizer: Any) -> bool:
        """Whether the agent's own count will do for its step."""
        return id(optimizer) in self._read and sys.modules.keys().isdisjoint(MODULES)

    def before_optimizer(self, optimizer: Any) -> None:
        key = id(optimizer)
        if not self._leads(optimizer):
            if not fields_of(optimizer).get("state"):
                self._read[key] = optimizer  # should it take the lead, the count goes on
            return
        count = trainers_count()
        if count is not None:
            self._follow(count)
        elif key not in self._read:
            self._read[key] = optimizer
            count = optimizers_count(optimizer)
            if count or self._is_provisional:
                self._renumber(count)
        self._is_provisional = False
