"""One viewer's connection. No request runs code or writes to the model."""

from __future__ import annotations

import contextlib
import hmac
import os
import select
import socket
import sys
import threading
import time
from collections.abc import Callable

from . import frames
from .agent import Agent
from .errors import Contained, Refusal, describe
from .feed import Feed
from .frames import PROTOCOL, Json, field
from .ranks import Standing
from .reading import Reading, Reply
from .sampler import Sampler
from .settings import STARTED, job_name, rank_and_world
from .survey import Survey
from .turns import OwnThread

HELLO_SECONDS = 5.0
TICK_SECONDS = 0.5  # between signs of life during a long request
OFFERS = ["history", "profile", "timing", "ports", "break_on"]  # beyond the first release's


class Session(OwnThread):
    def __init__(self, agent: Agent, connection: socket.socket, token: str | None) -> None:
        """token: what the viewer must give, if it comes over TCP."""
        super().__init__(name="tenscope viewer", daemon=True)
        self.connection = connection
        self.needs_token = token is not None
        self._token = token or ""
        self._agent = agent
        self._reading = Reading(agent, self._tick)
        self._sending = threading.Lock()
        self._sent = 0.0
        self._stopping = False
        self._feed = Feed()
        self._standing = Standing(agent)
        self._courier = OwnThread(target=self._deliver, name="tenscope events", daemon=True)
        self._sampler: Sampler | None = None
        self._survey: Survey | None = None
        self._wants_history = False
        self._cursor: int | None = None  # in the history, once some has been sent

    def run(self) -> None:
        with Contained("serving a viewer"), contextlib.suppress(OSError):
            try:
                self._converse()
            except Refusal as refusal:
                self._send({"error": str(refusal), "protocol": PROTOCOL})
        with Contained("letting a viewer go"):
            self._agent.leave(self, self._sampler)
            self._reading.close()
        self._feed.close()
        self._hang_up()
        if self._courier.is_alive():
            self._courier.join()  # the program may be given the descriptor's number next
        self.connection.close()

    def stop(self, deadline: float) -> None:
        """The viewer has until then to take the last events."""
        self._stopping = True
        self._feed.close()
        if self._courier.is_alive():
            self._courier.join(max(0, deadline - time.monotonic()))
        self._hang_up()

    def _hang_up(self) -> None:
        with contextlib.suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)

    def _send(self, message: Json, data: bytes = b"") -> None:
        frame = frames.encode(message, data)
        with self._sending:
            self.connection.sendall(frame, frames.NO_SIGNAL)
            self._sent = time.monotonic()

    def _tick(self) -> None:
        """Tells the viewer that its request is alive, and so finds out if the viewer is not."""
        if self._stopping:
            raise ConnectionAbortedError
        if time.monotonic() - self._sent > TICK_SECONDS and self._can_send():
            self._send({"waiting": True})

    def _can_send(self) -> bool:
        """The program may be waiting for this thread, so it must not wait for the viewer."""
        poll = select.poll()
        poll.register(self.connection, select.POLLOUT)
        return not self._sending.locked() and bool(poll.poll(0))

    def _converse(self) -> None:
        self.connection.settimeout(HELLO_SECONDS)
        if self.needs_token:
            self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            if hasattr(socket, "TCP_USER_TIMEOUT"):  # a pause must not outlive a dead network
                self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 30_000)
        self._send(self._hello(frames.receive(self.connection, time.monotonic() + HELLO_SECONDS)))
        self.connection.settimeout(frames.FRAME_SECONDS)
        while True:
            request = frames.receive(self.connection, None)
            self._sent = time.monotonic()
            try:
                self._send(*self._answer(request))
            except (ConnectionError, socket.timeout):
                return
            except Exception as error:
                self._send({"error": describe(error)})

    def _hello(self, request: Json) -> Json:
        if request.get("op") != "hello":
            raise Refusal("the first request must be hello")
        if self.needs_token:
            tokens = str(request.get("token")), self._token
            if not hmac.compare_digest(*(token.encode(errors="replace") for token in tokens)):
                raise Refusal("wrong token; set TENSCOPE_TOKEN to the process's")
        if request.get("protocol") != PROTOCOL:
            raise Refusal(f"the agent speaks protocol {PROTOCOL}; use one release on both sides")
        self.needs_token = False
        self._reading.choice = field(request, "model", int, 0)
        rank, world = rank_and_world()
        process = {
            "pid": os.getpid(),
            "started": STARTED,
            "parent": os.getppid(),
            "command": " ".join(sys.argv)[:1000],
            "job": job_name(),
            "rank": rank,
            "world": world,
        }
        status = self._agent.status()
        return {"protocol": PROTOCOL, "offers": OFFERS, "process": process, "status": status}

    def _answer(self, request: Json) -> Reply:
        agent = self._agent
        reading = self._reading
        reads: dict[str, Callable[[Json], Reply]] = {
            "models": reading.models,
            "structure": reading.structure,
            "window": reading.window,
            "stats": reading.stats,
            "capture": reading.capture,
            "record": reading.record,
            "profile": reading.profile,
            "history": lambda _: (agent.history.told()[0], b""),
        }
        controls: dict[str, Callable[[], object]] = {
            "status": lambda: None,
            "subscribe": lambda: self._subscribe(request),
            "pause": lambda: agent.pause(self, field(request, "at", int, 0), reading.choice),
            "step": lambda: agent.pause(None, field(request, "at", int), reading.choice),
            "resume": agent.gate.resume,
            "break_on": lambda: agent.breaks.arm(field(request, "rules", str)),
            "arm": lambda: agent.arm(field(request, "on", bool)),
        }
        op = field(request, "op", str)
        if op in reads:
            return reads[op](request)
        if op not in controls:
            raise Refusal(f"unknown request '{op[:100]}'")
        controls[op]()
        timing = {"timing": self._standing.tell()} if field(request, "timing", bool, False) else {}
        return {"reply": op, "status": agent.status(), **timing}, b""

    def _subscribe(self, request: Json) -> None:
        samples, surveys = (field(request, key, bool, False) for key in ("samples", "surveys"))
        if self._survey and not surveys:
            self._survey.close()
        self._survey = (self._survey or self._reading.survey()) if surveys else None
        self._wants_history = field(request, "history", bool, False)
        if not self._courier.ident:
            self._courier.start()  # first, since a program that ends waits only for a courier
        self._agent.subscribe(self, self._feed)
        if self._wants_history and self._cursor is None:
            self._feed.put(self._agent.event("heartbeat"))  # which the history precedes
        if self._sampler:
            self._agent.remove_probe(self._sampler)
        self._sampler = (
            self._agent.add_sampler(self._reading.choice, self._feed) if samples else None
        )

    def _send_history(self) -> None:
        news, cursor = self._agent.history.told(self._cursor or 0)
        if cursor != self._cursor:
            self._cursor = cursor
            self._send({"event": "history", **news})

    def _send_event(self, event: Json) -> None:
        """Whoever is told of a step, a pause or the end has the history up to it."""
        if self._wants_history:
            self._send_history()
        self._send(event)
        survey = self._survey
        if survey and not self._stopping and (found := survey.take()):
            self._send(found)

    def _deliver(self) -> None:
        with Contained("sending events"), contextlib.suppress(OSError):
            self._feed.deliver(self._send_event, lambda: self._agent.event("heartbeat"))
        if self._survey:
            self._survey.close()
        self._hang_up()
