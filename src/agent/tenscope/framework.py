"""All that the core asks of a framework. The rest of the core neither imports nor names one.

Each has one adapter: a `Framework` in a folder of its own, which `framework()` lists."""

from __future__ import annotations

import functools
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from types import CodeType
from typing import TYPE_CHECKING, Any, TypeVar, cast

from .imports import loaded

if TYPE_CHECKING:
    from .agent import Agent
    from .fault import Fault
    from .frames import Json
    from .leaves import Node
    from .probe import Probe
    from .target import Target
    from .values import Value
    from .witness import Witness

Question = TypeVar("Question", bound=Callable[..., Any])


class Framework:
    """Any thread may ask at any time: nothing here imports the framework before the program has.
    An adapter leaves out what its framework lacks."""

    name: str
    package: str  # what the program imports

    def source_folder(self) -> str | None:
        file = loaded(self.package, "__file__")
        return os.path.dirname(file) if file else None

    def rank_and_world(self) -> tuple[int, int] | None:
        """None unless the program has joined a job."""
        return None

    def job_name(self) -> str | None:
        """Where the environment does not tell it."""
        return None

    def value_of(self, thing: Any) -> Value | None:
        """None for what is not one of its tensors."""
        return None

    def number_of(self, thing: Any) -> float | None:
        """The only value of one of its tensors, if that is at hand in main memory."""
        return None

    def count_of(self, thing: Any) -> int | None:
        """The value of one of its tensors that may count steps. This may wait for a device."""
        return None

    def is_model(self, thing: Any) -> bool:
        """Whether its hooks can watch this."""
        return False

    def node_of(self, thing: Any) -> Node | None:
        """What one of its own containers holds, in a tree of arrays."""
        return None

    def loosely(self, tree: Any) -> Callable[[], Any] | None:
        """Gives the tree as it is now, but keeps none of its arrays alive. None if it has none."""
        return None

    def is_deferring(self) -> bool:
        """Whether this thread's ops are only noted down, to be run later. Nothing may be read."""
        return False

    def misplaced(self) -> str | None:
        """Why a call of watch() or step() is a mistake where this thread is, if it is one."""
        return None

    def preparation(self) -> str | None:
        """What a program must do to be seen, if hooks cannot find its model."""
        return None

    def activity(self, code: CodeType) -> str | None:
        """ "call", "backward" or "update", if a thread that runs this code is using a model."""
        return None

    def collective_of(self, code: CodeType) -> str | None:
        """Its name, if a thread that stands in this code waits for other ranks."""
        return None

    def collectives_begun(self) -> int | None:
        """A count that is the same on all ranks once they have got equally far."""
        return None

    def devices(self) -> list[Json]:
        """The accelerators in use, as in a model document."""
        return []

    def prepare_reader(self) -> None:
        """In a thread of the agent's own, before it reads from a device."""

    def hook(self, agent: Agent) -> Hooks | None:
        """Once, after the program has imported the framework."""
        return None

    def hook_late(self, agent: Agent) -> None:
        """Hooks a program that is under way, from another thread, and finds its models."""


class Hooks(ABC):
    """The agent's hold on a framework. It ends the agent's steps, and calls its probes."""

    @abstractmethod
    def watch(self, model: Any, optimizer: Any) -> Target: ...

    @abstractmethod
    def collect_models(self) -> None:
        """From now on, notes the models that the program makes."""

    @abstractmethod
    def collected_models(self) -> list[Target]:
        """The likeliest first."""

    @abstractmethod
    def sentinel(self, found: Callable[[Fault], None]) -> Probe:
        """A probe that finds the op that makes the first NaN or Inf."""

    @abstractmethod
    def witness(self) -> Witness:
        """A probe that notes each step's batches and norms."""

    @abstractmethod
    def counts_calls(self) -> bool: ...

    @abstractmethod
    def adjust(self) -> None:
        """Fits the hooks to what the agent's viewers and probes want now. From any thread."""

    @abstractmethod
    def begin_step(self) -> None:
        """Makes the changes that only the program's thread can make."""

    @abstractmethod
    def unseen(self) -> AbstractContextManager[None]:
        """Hides the agent's own ops from whatever the program follows ops with."""

    @abstractmethod
    def remove(self) -> None:
        """It takes no lock, so a forked child may call it."""


def _first_answer(default: Question) -> Question:
    """Of the frameworks that the program has imported. The others are not even asked."""
    question = default.__name__

    def ask(self: Frameworks, *arguments: Any) -> Any:
        for one in self.all:
            if one.package in sys.modules:
                answer = getattr(one, question)(*arguments)
                if answer is not None and answer is not False:
                    return answer
        return default(self, *arguments)

    return cast(Question, ask)


class Frameworks(Framework):
    """Those that the program has imported, as one. It may load with one and train with another."""

    def __init__(self, adapters: Sequence[Framework]) -> None:
        self.all = adapters

    def in_use(self) -> list[Framework]:
        return [one for one in self.all if one.package in sys.modules]

    rank_and_world = _first_answer(Framework.rank_and_world)
    job_name = _first_answer(Framework.job_name)
    value_of = _first_answer(Framework.value_of)
    number_of = _first_answer(Framework.number_of)
    count_of = _first_answer(Framework.count_of)
    is_model = _first_answer(Framework.is_model)
    node_of = _first_answer(Framework.node_of)
    loosely = _first_answer(Framework.loosely)
    is_deferring = _first_answer(Framework.is_deferring)
    misplaced = _first_answer(Framework.misplaced)
    preparation = _first_answer(Framework.preparation)
    activity = _first_answer(Framework.activity)
    collective_of = _first_answer(Framework.collective_of)
    collectives_begun = _first_answer(Framework.collectives_begun)
    hook = _first_answer(Framework.hook)

    def devices(self) -> list[Json]:
        """Each counts only what it has allocated itself."""
        found: dict[str, Json] = {}
        for device in (device for one in self.in_use() for device in one.devices()):
            known = found.setdefault(device["name"], device)
            if known is not device and "used" in known:
                known["used"] += device.get("used", 0)
        return list(found.values())

    def prepare_reader(self) -> None:
        for one in self.in_use():
            one.prepare_reader()


@functools.cache
def framework() -> Frameworks:
    from .jax import Jax
    from .pytorch import PyTorch

    return Frameworks([PyTorch(), Jax()])
