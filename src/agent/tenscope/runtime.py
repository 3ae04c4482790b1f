"""The one agent of this process, from its start to the process's exit or fork."""

from __future__ import annotations

import atexit
import os

from .agent import Agent
from .errors import Contained
from .server import Server
from .settings import Settings

agent: Agent | None = None
_server: Server | None = None


def start(settings: Settings) -> Agent:
    global agent, _server
    if agent is None:
        agent = Agent(settings)
        _server = Server(agent)
        _server.open()
    else:
        agent.configure(settings)
    return agent


def stop(in_child: bool = False) -> None:
    """A child, such as a DataLoader's worker, must touch no lock: its parent may have held it."""
    global agent, _server
    with Contained("stopping"):
        if agent and _server:
            if in_child:
                _server.abandon()
            else:
                _server.close()
            agent.unhook()
    agent = None
    _server = None


atexit.register(stop)
os.register_at_fork(after_in_child=lambda: stop(in_child=True))
