"""A model as the agent sees it."""

from __future__ import annotations

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

from .errors import Refusal
from .frames import Json
from .probe import Probe
from .values import Value


@dataclass
class Entry:
    path: str
    value: Value
    kind: str = "array"
    trainable: bool | None = None
    is_moment: bool = False  # part of an optimizer's state

    def described(self) -> Entry:
        """Without the values, so that it may outlive a turn."""
        value = copy.copy(self.value)
        value.data = None
        return replace(self, value=value)


@dataclass
class Part:
    """A module. The root's path is ""."""

    path: str
    type: str | None = None
    config: str | None = None


class Recorder(Probe, ABC):
    """Finishes once it has the ops of a whole step."""

    step: int
    entries: list[Entry]  # as they were at its end, without their values

    @abstractmethod
    def graph(self) -> Json:
        """As in a model document."""


class Profiler(Probe, ABC):
    """Finishes once it has measured a whole step."""

    step: int

    @abstractmethod
    def close(self) -> None:
        """Takes its hooks away. From any thread."""

    @abstractmethod
    def figures(self) -> dict[str, Json]:
        """By path, the keys that a module has for them in a model document."""

    @abstractmethod
    def remarks(self) -> list[str]: ...


class Target(ABC):
    name: str
    has_ops = False

    @abstractmethod
    def entries(self) -> list[Entry]: ...

    @abstractmethod
    def tensor(self, path: str) -> Value | None: ...

    @abstractmethod
    def companions(self, name: str) -> dict[str, Value]:
        """PATH@name by PATH, as things stand: gradients, or some state of the optimizer."""

    @abstractmethod
    def companion_names(self) -> set[str]: ...

    def companion(self, path: str, name: str) -> Value | None:
        return self.companions(name).get(path)

    def parameter_count(self) -> int:
        values = {e.value.identity: e.value for e in self.entries() if e.kind == "parameter"}
        return sum(math.prod(value.shape) for value in values.values())

    def layout(self) -> Hashable:
        """Differs when the structure does."""
        return tuple((e.path, e.value.shape, e.value.dtype, e.value.device) for e in self.entries())

    def paths_with_state(self) -> set[str]:
        """Those that an optimizer keeps a state for."""
        return set()

    def learners(self, entries: Iterable[Entry]) -> list[Entry]:
        """Those that a step may train. The halves of a GAN are frozen by turns."""
        entries = list(entries)
        has_frozen = any(one.kind == "parameter" and one.trainable is False for one in entries)
        thawing = self.paths_with_state() if has_frozen else set()
        return [one for one in entries if one.trainable is not False or one.path in thawing]

    def gradients(self, optimizer: Any) -> dict[str, Value]:
        """Those that `optimizer` is about to use; for None, all that there are."""
        return self.companions("grad")

    def check_gradients(self) -> None:  # noqa: B027
        """Refuses if it is of no use to wait for any."""

    def why_no_gradient(self, path: str) -> str:
        return "it got no gradient"

    def learns_in_parts(self) -> bool:
        """Whether gradients and state are sharded where the weights are not."""
        return False

    def why_no_ops(self) -> str | None:
        """If no step can be recorded or profiled, and no module's output taken."""
        return None

    def is_unordered(self) -> bool:
        """Whether its entries lie in the order of their names, and not in one of the program's."""
        return False

    def lack_of(self, what: str) -> Refusal:
        """For a target without ops."""
        return Refusal(f"a dict of arrays has no {what}")

    def wait(self) -> float:
        """For the program's own work on the weights, which is no cost of a read. Gives seconds."""
        return 0.0

    def recorder(self) -> Recorder:
        raise self.lack_of("ops to record")

    def profiler(self, unseen: Callable[[], AbstractContextManager[None]]) -> Profiler:
        raise self.lack_of("modules to profile")

    def is_compiled(self) -> bool:
        return False

    def is_training(self) -> bool:
        """Whether it is in the mode for that."""
        return True

    def has_gradients_on(self) -> bool:
        """Whether this thread's ops are being followed for a backward pass."""
        return True

    def parts(self) -> list[Part]:
        return []

    def paths_by_id(self) -> dict[int, str]:
        """The path of each module, by its id()."""
        return {}

    def paths_with_parameters(self) -> list[str]:
        """Of the modules that have some of their own. It touches none."""
        return []

    def arguments(self, module: Any, inputs: Any) -> dict[str, Any]:
        """All of a call's, by name, while a probe is told that it has been entered."""
        return {}

    def is_outermost(self, paths: dict[int, str]) -> bool:
        """Whether the call that a probe is told of lies in no other call of these modules."""
        return True

    def why_no_map(self, module: Any) -> str:
        """How to get a map of attention, if the module has to do with that."""
        return ""

    def metadata(self) -> Json:
        return {}

    def devices(self) -> list[Json]:
        return []

    def memory(self) -> Json:
        """By device, the bytes of `gradients` and `optimizer` state, and the measured `peak`."""
        return {}
