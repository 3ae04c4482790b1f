"""What is noted of every step while a rule is armed, since only its end tells if it breaks."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .errors import Refusal
from .probe import Probe
from .target import Target
from .values import Value

Batch = list[tuple[str, Value]]


@dataclass
class Norms:
    gradients: dict[str, float] = field(default_factory=dict)  # 2-norms, by parameter
    activations: dict[str, float] = field(default_factory=dict)  # RMS by module, as they were made
    may_be_clipped: bool = False


class Witness(Probe):
    """This one sees only gradients, as the optimizer gets them. A framework's own sees more."""

    wants_norm = True

    def __init__(self, target: Callable[[], Target]) -> None:
        super().__init__()
        self._find_target = target
        self._given: dict[str, Any] = {}  # the norms of gradients, perhaps still on a GPU

    def gradients_ready(self, optimizer: Any) -> None:
        with contextlib.suppress(Refusal):  # the program has no model yet
            gradients = self._find_target().gradients(optimizer).items()
            unique = {value.identity: (path, value) for path, value in reversed(gradients)}
            for path, value in reversed(unique.values()):
                if value.is_real and value.count:
                    self._given.setdefault(path, value.norm() / value.scale)

    def norms(self) -> Norms:
        """Once the step has ended. It may wait for a GPU."""
        by_optimizer = bool(self._given)
        if not by_optimizer:
            Witness.gradients_ready(self, None)
        return Norms({path: float(norm) for path, norm in self._given.items()}, {}, by_optimizer)

    def batches(self) -> list[Batch]:
        """One for each backward pass. Those of the first may have been let go, and be empty."""
        return []

    def forget(self) -> None:
        self._given = {}
