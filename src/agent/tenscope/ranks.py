"""What a rank tells of its time, from which a viewer finds the one that the others wait for."""

from __future__ import annotations

import socket
import sys
import time
from typing import TYPE_CHECKING

from .frames import Json, real
from .framework import framework
from .places import place_of

if TYPE_CHECKING:
    from .agent import Agent

STILL_SECONDS = 0.2


class Standing:
    """One viewer's. It takes two looks to tell a rank that is stuck from one that is passing by."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._seen: object = None
        self._since = 0.0

    def tell(self) -> Json:
        latest = self._agent.history.latest()
        loss = latest.scalars.get("loss") if latest else None
        return {**self._now(), **self._recent(), "loss": None if loss is None else real(loss)}

    def _now(self) -> Json:
        agent = self._agent
        frame = sys._current_frames().get(agent.driver.ident or 0)
        collective = framework().collective_of(frame.f_code) if frame else None
        now = {
            "place": place_of(frame),
            "phase": agent.stopwatch.phase() if agent.gate.held_at is None else None,
            "collective": collective or ("backward" if agent.stopwatch.has_gradients else None),
            "collectives": framework().collectives_begun(),
        }
        if (agent.clock.step, now) != self._seen:
            self._seen = agent.clock.step, now
            self._since = time.monotonic()
        return {**now, "still": time.monotonic() - self._since >= STILL_SECONDS}

    def _recent(self) -> Json:
        """The means of the latest steps that have the same phases as the last."""
        stopwatch = self._agent.stopwatch
        steps = list(stopwatch.recent.copy())
        steps = [one for one in steps if one.phases.keys() == steps[-1].phases.keys()]
        if not steps:
            return {}
        return {
            "seconds": sum(one.seconds for one in steps) / len(steps),
            "phases": {
                name: sum(one.phases[name] for one in steps) / len(steps)
                for name in steps[-1].phases
            },
            "host_time": stopwatch.is_host_time,
            "host": socket.gethostname(),
            "arrivals": [[one.step, *one.arrivals] for one in steps],
        }
