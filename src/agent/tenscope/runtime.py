"""The one agent of this process, from its start to the process's exit or fork."""

from __future__ import annotations

import atexit
import os

from .agent import Agent
from .errors import Contained
from .log import RunLog
from .server import Server
from .settings import Settings

agent: Agent | None = None
_server: Server | None = None
_log: RunLog | None = None


def _start_log(agent: Agent, folder: str) -> None:
    """The first folder that is named stays: the command line comes before the program."""
    global _log
    if _log is None:
        _log = RunLog(agent, folder)
        _log.start()


def start(settings: Settings) -> Agent:
    global agent, _server
    if agent is None:
        agent = Agent(settings)
        _server = Server(agent)
        _server.open()
    else:
        agent.configure(settings)
    if settings.log:
        _start_log(agent, os.path.abspath(settings.log))
    return agent


def stop(in_child: bool = False) -> None:
    """A child, such as a DataLoader's worker, must touch no lock: its parent may have held it."""
    global agent, _server, _log
    with Contained("closing the log"):
        if _log and not in_child:
            _log.close()
    with Contained("stopping"):
        if agent and _server:
            if in_child:
                _server.abandon()
            else:
                _server.close()
            agent.unhook()
    agent = None
    _server = None
    _log = None


atexit.register(stop)
os.register_at_fork(after_in_child=lambda: stop(in_child=True))
