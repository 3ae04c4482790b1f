"""Gives each connection a thread, up to a limit, and ends them all before Python does."""

from __future__ import annotations

import contextlib
import os
import socket
import time

from .agent import Agent
from .errors import Contained, Refusal, say
from .frames import NO_SIGNAL, PROTOCOL, encode
from .listener import Listener, is_own_user
from .session import Session
from .settings import rank_and_world

SHORTEST_TOKEN = 16
MOST_CONNECTIONS = 64
MOST_STRANGERS = 8  # TCP connections that have yet to give the token
FLUSH_SECONDS = 3.0  # at exit, for all viewers to take their last events


def _advise(ways: list[str | None]) -> None:
    advice = " or ".join(f"tenscope attach {way}" for way in ways if way)
    if advice and rank_and_world()[0] == 0:
        say(f"to look inside, run {advice}")


class Server:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._listener = Listener(self._admit)
        self._sessions: list[Session] = []
        self._token = ""

    def open(self) -> None:
        settings = self._agent.settings
        with Contained("opening the socket"):
            self._listener.open_unix(settings.sockets)
        if settings.listen:
            self._open_tcp(settings.listen, settings.token)
        self._listener.start()
        _advise([str(os.getpid()) if self._listener.path else None, self.tcp_address()])

    def add_tcp(self, address: str, token: str | None) -> None:
        """To a server that is open."""
        self._open_tcp(address, token)
        _advise([self.tcp_address()])

    def tcp_address(self) -> str | None:
        return self._listener.tcp_address

    def _open_tcp(self, address: str, token: str | None) -> None:
        with Contained(f"listening at {address}"):
            if not token or len(token) < SHORTEST_TOKEN:
                raise Refusal(f"it needs a TENSCOPE_TOKEN of at least {SHORTEST_TOKEN} characters")
            self._token = token
            self._listener.open_tcp(address)

    def _admit(self, connection: socket.socket) -> None:
        self._sessions = [session for session in self._sessions if session.is_alive()]
        local = connection.family == socket.AF_UNIX
        strangers = [session for session in self._sessions if session.needs_token]
        too_many_strangers = not local and len(strangers) >= MOST_STRANGERS
        if local and not is_own_user(connection):
            refusal = "the process belongs to another user"
        elif len(self._sessions) >= MOST_CONNECTIONS or too_many_strangers:
            refusal = "the process has too many connections"
        else:
            session = Session(self._agent, connection, None if local else self._token)
            self._sessions.append(session)
            session.start()
            return
        with connection, contextlib.suppress(OSError):
            connection.setblocking(False)
            connection.send(encode({"error": refusal, "protocol": PROTOCOL}), NO_SIGNAL)

    def close(self) -> None:
        """A thread that is inside the framework when Python ends would abort the process."""
        self._listener.close(remove=True)
        self._agent.announce("exit")
        deadline = time.monotonic() + FLUSH_SECONDS
        for session in self._sessions:
            session.stop(deadline)
        deadline = time.monotonic() + 2
        for session in self._sessions:
            if session.is_alive():
                session.join(max(0, deadline - time.monotonic()))

    def abandon(self) -> None:
        self._listener.close(remove=False)
        for session in self._sessions:
            session.connection.close()
