"""What trainers log, such as the loss of an evaluation, as more scalars of the step."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..errors import Contained
from ..imports import loaded
from .patches import Patches, argument

if TYPE_CHECKING:
    from ..agent import Agent

CONNECTOR = "trainer.connectors.logger_connector.logger_connector"
# The agent's own names keep their meaning. Trainer's loss is a mean over steps and ranks; its other
# two are the agent's, and stand in where those are unknown. Lightning's may be anything.
TRAINERS_NAMES = {"loss": "logged_loss", "learning_rate": "lr", "lr": "logged_lr"}
LIGHTNINGS_NAMES = {name: f"logged_{name}" for name in ("loss", "grad_norm", "lr")}


class Logs:
    def __init__(self, agent: Agent, kept: Callable[[Any], Any]) -> None:
        self._agent = agent
        self._kept = kept

    def patch(self, patches: Patches) -> None:
        patches.add(loaded("transformers.trainer", "Trainer"), "log", self._trainer_logs)
        for package in ("lightning.pytorch", "pytorch_lightning"):
            connector = loaded(f"{package}.{CONNECTOR}", "_LoggerConnector")
            patches.add(connector, "log_metrics", self._lightning_logs)

    def _trainer_logs(self, call: Any) -> Any:
        """Its count runs ahead of the agent's after an update that is skipped."""
        result = call()
        with Contained("reading Trainer's log"):
            entry = call.args[0].state.log_history[-1]
            clock = self._agent.clock
            step = clock.step if clock.sign == "marks" else entry["step"]
            self._add(step, entry, TRAINERS_NAMES)
        return result

    def _lightning_logs(self, call: Any) -> Any:
        with Contained("reading Lightning's log"):
            self._add(self._agent.clock.step, argument(call, 1, "metrics"), LIGHTNINGS_NAMES)
        return call()

    def _add(self, step: int, logged: dict[str, Any], names: dict[str, str]) -> None:
        with self._agent.unseen():
            scalars = {
                names.get(name, name): self._kept(scalar)
                for name, scalar in logged.items()
                if isinstance(name, str) and name != "step"
            }
            if scalars:
                self._agent.events.logged(step, scalars)
