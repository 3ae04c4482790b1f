"""The one agent of this process, from its start to the process's exit or fork."""

from __future__ import annotations

import atexit
import os
from dataclasses import replace
from typing import Any

from .agent import Agent
from .errors import Contained, say_once
from .log import RunLog
from .server import Server
from .settings import Settings

agent: Agent | None = None
_server: Server | None = None
_log: RunLog | None = None
_fixed: dict[str, tuple[object, str]] = {}  # settings that watch() cannot change: to what, and why


def start(settings: Settings) -> Agent:
    global agent, _server, _log
    if agent is None:
        agent = Agent(settings)
        _server = Server(agent)
        _server.open()
    else:
        agent.configure(settings)
        if _server and settings.listen and not _server.tcp_address():
            _server.add_tcp(settings.listen, settings.token)
    if _server and (address := _server.tcp_address()):
        _fixed.setdefault("listen", (settings.listen, f"the agent already listens at {address}"))
    if settings.log and not _log:
        _log = RunLog(agent, settings.log)
        _log.start()
        _fixed["log"] = settings.log, f"the run is already logged to {settings.log}"
    return agent


def launch(options: dict[str, Any]) -> None:
    """The command line wins over the program."""
    start(Settings.read(options))
    for name, value in options.items():
        _fixed.setdefault(name, (value, f"the command line has --{name.replace('_', '-')}"))


def configure(arguments: dict[str, Any]) -> Agent:
    """For watch(), whether or not the agent runs yet."""
    settings = Settings.read(arguments)
    for name, (value, why) in list(_fixed.items()):
        may_change = name == "report" and name in arguments  # as it has in every release
        if getattr(settings, name) != value and not may_change:
            unsaid: dict[str, Any] = {name: None}
            settings = replace(settings, **unsaid)
            if name in arguments:
                say_once(f"watch({name}=...) is not taken: {why}")
    return start(settings)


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
    _fixed.clear()


atexit.register(stop)
os.register_at_fork(after_in_child=lambda: stop(in_child=True))
