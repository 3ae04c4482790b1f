"""All that the core asks of a framework. The rest of the core neither imports nor names one."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import CodeType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .agent import Agent
    from .fault import Fault
    from .frames import Json
    from .probe import Probe
    from .target import Target
    from .values import Value
    from .witness import Witness


class Framework(ABC):
    """Any thread may ask at any time: nothing here imports the framework before the program has."""

    name: str
    package: str  # what the program imports

    @abstractmethod
    def source_folder(self) -> str | None: ...

    @abstractmethod
    def rank_and_world(self) -> tuple[int, int] | None:
        """None unless the program has joined a job."""

    @abstractmethod
    def value_of(self, thing: Any) -> Value | None:
        """None for what is not one of its tensors."""

    @abstractmethod
    def number_of(self, thing: Any) -> float | None:
        """The only value of one of its tensors, if that is at hand in main memory."""

    @abstractmethod
    def is_model(self, thing: Any) -> bool: ...

    @abstractmethod
    def is_deferring(self) -> bool:
        """Whether this thread's ops are only noted down, to be run later. Nothing may be read."""

    @abstractmethod
    def activity(self, code: CodeType) -> str | None:
        """ "call", "backward" or "update", if a thread that runs this code is using a model."""

    @abstractmethod
    def collective_of(self, code: CodeType) -> str | None:
        """Its name, if a thread that stands in this code waits for other ranks."""

    @abstractmethod
    def collectives_begun(self) -> int | None:
        """A count that is the same on all ranks once they have got equally far."""

    @abstractmethod
    def devices(self) -> list[Json]:
        """The accelerators in use, as in a model document."""

    @abstractmethod
    def prepare_reader(self) -> None:
        """In a thread of the agent's own, before it reads from a device."""

    @abstractmethod
    def hook(self, agent: Agent) -> Hooks:
        """Once, after the program has imported the framework."""

    def hook_late(self, agent: Agent) -> None:
        """Hooks a program that is under way, from another thread, and finds its models."""
        agent.hook().collect_models()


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


@functools.cache
def framework() -> Framework:
    from .pytorch import PyTorch

    return PyTorch()
