"""An HTTP server on loopback, for the tests of remote sources.

    with Server(folder) as server:
        server.inject(status(503, {"Retry-After": "0"}), path="model", times=2)
        output("summary", server.url("model.safetensors"), env=clean_env(tmp_path))
        assert len(server.log) == 3

A mock of a service overrides `answer`. To count round trips, pass `lockstep=True`.
"""

import contextlib
import email.utils
import glob
import hashlib
import http.server
import itertools
import math
import os
import re
import socket
import threading
import time
import urllib.parse
from dataclasses import dataclass, field
from email.message import Message
from pathlib import Path
from typing import Callable, Optional

from helpers import ENVIRONMENT


def clean_env(folder, **variables):
    """A whole environment, with a home and caches of its own under `folder`."""
    home = Path(folder) / "home"
    home.mkdir(parents=True, exist_ok=True)
    own = {"HOME": home, "XDG_CACHE_HOME": home / ".cache", "XDG_CONFIG_HOME": home / ".config"}
    return {**ENVIRONMENT, **{name: str(value) for name, value in {**own, **variables}.items()}}


@dataclass
class Request:
    """One entry of a server's log. It is there, and complete, before its reply is sent."""

    method: str
    target: str  # as it was sent
    headers: Message  # names in any case
    connection: int
    began: float
    answered: float = math.inf
    status: Optional[int] = None
    bytes: int = 0  # of the reply's body

    @property
    def path(self):
        return urllib.parse.unquote(self.target.partition("?")[0])

    @property
    def query(self):
        return dict(urllib.parse.parse_qsl(self.target.partition("?")[2], keep_blank_values=True))

    @property
    def range(self):
        """The first and the last byte, or None. An open end is infinite."""
        found = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        return found and (int(found[1]), int(found[2]) if found[2] else math.inf)


@dataclass
class FileRange:
    """A body that is read as it is sent, since a file may be huge."""

    path: Path
    offset: int
    size: int

    def __len__(self):
        return self.size


@dataclass
class Reply:
    status: int
    headers: dict = field(default_factory=dict)  # Content-Length is added; None leaves one out
    body: object = b""  # bytes, or a FileRange
    cut: Optional[int] = None  # the connection closes after this many bytes of the body
    stalls: bool = False  # instead of closing there, it waits for the client to give up


def etag_of(path):
    found = path.stat()
    identity = f"{found.st_ino} {found.st_size} {found.st_mtime_ns}"
    return f'"{hashlib.sha256(identity.encode()).hexdigest()[:32]}"'


def file_reply(request, path, etag=None, headers=None):
    """A file, with ranges and conditions. An `etag` has its quotes, and "" sends none."""
    if not path.is_file():
        return Reply(404, body=b"not found")
    size, modified = path.stat().st_size, int(path.stat().st_mtime)
    etag = etag_of(path) if etag is None else etag
    headers = {
        "ETag": etag or None,
        "Last-Modified": email.utils.formatdate(modified, usegmt=True),
        "Accept-Ranges": "bytes",
        **(headers or {}),
    }
    wanted, since = request.headers["If-Match"], request.headers["If-Unmodified-Since"]
    if wanted and (wanted != etag or wanted.startswith("W/")):
        return Reply(412)
    if since and not wanted and email.utils.parsedate_to_datetime(since).timestamp() < modified:
        return Reply(412)
    if not request.range:
        return Reply(200, headers, FileRange(path, 0, size))
    first, last = request.range[0], min(request.range[1], size - 1)
    if first > last:
        return Reply(416, {"Content-Range": f"bytes */{size}"})
    headers["Content-Range"] = f"bytes {first}-{last}/{size}"
    return Reply(206, headers, FileRange(path, first, last - first + 1))


# A fault takes a request and the server's usual `answer`, and gives a reply.


def status(code, headers=None, body=b""):
    return lambda request, answer: Reply(code, dict(headers or {}), body)


def redirect(location, code=302, headers=None):
    """`location` may be a function of the request."""
    where = location if callable(location) else lambda request: location
    return lambda request, answer: Reply(code, {"Location": where(request), **(headers or {})})


def cut_body(after=None, stalls=False):
    """The body ends after this many bytes, or half way."""

    def fault(request, answer):
        reply = answer(request)
        reply.cut, reply.stalls = len(reply.body) // 2 if after is None else after, stalls
        return reply

    return fault


def stall(after=None):
    """Falls silent after this many bytes of the body, or else before any reply."""
    if after is None:
        return lambda request, answer: Reply(0, stalls=True)
    return cut_body(after, stalls=True)


def hang_up():
    return lambda request, answer: Reply(0)


def with_range(change):
    """Answers as if `change(first, last)` had been the Range header, or none for None."""

    def fault(request, answer):
        headers = Message()
        for name, value in request.headers.items():
            changed = change(*request.range) if name.lower() == "range" else value
            if changed is not None:
                headers[name] = changed
        return answer(Request(request.method, request.target, headers, request.connection, 0))

    return fault


def no_ranges():
    return with_range(lambda first, last: None)


def wrong_range(by=1):
    return with_range(lambda first, last: f"bytes={first + by}-{last + by}")


@dataclass
class Injection:
    fault: Callable
    path: str
    when: Callable
    times: float
    skip: int


class Server:
    """Serves `folder`. Each request waits `delay` seconds. `tls` is an ssl.SSLContext."""

    def __init__(self, folder=None, delay=0.0, lockstep=False, tls=None):
        self.folder = folder and Path(folder)
        self.delay, self.lockstep, self.tls = delay, lockstep, tls
        self.log = []
        self._changed = threading.Condition()
        self._injections, self._sockets, self._numbers = [], set(), itertools.count()
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.port = self._listener.getsockname()[1]
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        for each in [self._listener, *list(self._sockets)]:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(each, socket.SHUT_RDWR)
        self._listener.close()

    def url(self, path=""):
        return f"{self.origin}/{urllib.parse.quote(str(path))}"

    def answer(self, request):
        if ".." in request.path.split("/"):
            return Reply(400)
        return file_reply(request, self.folder / request.path.lstrip("/"))

    def inject(self, fault, path="", times=1, skip=0, when=lambda request: True):
        """For requests whose path holds `path`, after `skip` of them. `times=None` is for ever."""
        with self._changed:
            self._injections.append(
                Injection(fault, path, when, math.inf if times is None else times, skip)
            )

    def reset(self):
        """Forgets the log and the faults."""
        with self._changed:
            self.log, self._injections = [], []

    def wait_for(self, condition, timeout=60):
        """Until `condition(log)` holds."""
        with self._changed:
            assert self._changed.wait_for(lambda: condition(self.log), timeout), self.log

    @property
    def bytes(self):
        return sum(request.bytes for request in self.log)

    @property
    def connections(self):
        return len({request.connection for request in self.log})

    @property
    def round_trips(self):
        return round_trips(self)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        with contextlib.suppress(OSError):
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self.tls:
                client = self.tls.wrap_socket(client, server_side=True)
            self._sockets.add(client)
            Handler(client, next(self._numbers), self)
        self._sockets.discard(client)
        client.close()

    def _fault_for(self, request):
        for each in self._injections:
            if each.times > 0 and each.path in request.path and each.when(request):
                each.skip -= 1
                if each.skip < 0:
                    each.times -= 1
                    return each.fault
        return lambda request, answer: answer(request)

    def _reply_to(self, request):
        with self._changed:
            self.log.append(request)
            fault = self._fault_for(request)
            self._changed.notify_all()
        reply = fault(request, self.answer)
        if self.lockstep:
            LOCKSTEP.wait()
        time.sleep(max(0, request.began + self.delay - time.monotonic()))
        with self._changed:
            request.status, request.answered = reply.status, time.monotonic()
            if request.method != "HEAD":
                request.bytes = min(len(reply.body), math.inf if reply.cut is None else reply.cut)
            self._changed.notify_all()
        return reply


class Handler(http.server.BaseHTTPRequestHandler):
    """One connection. Its `client_address` is its number."""

    protocol_version = "HTTP/1.1"

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        target = self.requestline.split()[1]  # self.path loses leading slashes
        request = Request(self.command, target, self.headers, self.client_address, time.monotonic())
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = self.server._reply_to(request)
        if reply.status:
            self.send_response_only(reply.status)
            for name, value in {"Content-Length": len(reply.body), **reply.headers}.items():
                if value is not None:
                    self.send_header(name, str(value))
            self.end_headers()
            self.send_body(reply.body, request.bytes)
        if reply.stalls:
            self.rfile.read()
        if not reply.status or reply.cut is not None:
            self.close_connection = True

    do_HEAD = do_POST = do_GET

    def send_body(self, body, size):
        if not isinstance(body, FileRange):
            self.wfile.write(body[:size])
        elif size:
            with body.path.open("rb") as file:
                self.connection.sendfile(file, body.offset, size)


def round_trips(*servers):
    """The longest chain of requests of which each began after the one before was answered.

    It is exact for servers in lockstep. Otherwise load makes it too high, since requests that a
    client makes together then arrive apart."""
    requests = sorted((each for one in servers for each in one.log), key=lambda r: r.answered)
    count, free_from = 0, -math.inf
    for request in requests:
        if request.began >= free_from:
            count, free_from = count + 1, request.answered
    return count


def stat_fields(path):
    """The state, the parent and so on, of a process or a thread."""
    try:
        with open(path, "rb") as file:
            return file.read().rpartition(b")")[2].split() or [b"X", b"0"]
    except OSError:
        return [b"X", b"0"]


def family():
    """This process and all below it."""
    parents = {
        int(name): int(stat_fields(f"/proc/{name}/stat")[1])
        for name in os.listdir("/proc")
        if name.isdigit()
    }
    found = [os.getpid()]
    for member in found:
        found += [child for child, parent in parents.items() if parent == member]
    return found


class Lockstep:
    """Holds all replies until nobody has anything left to do but wait for them. That is a network
    so slow that the time to compute is nothing beside it, whatever the machine's load. It sees
    clients that this process started, and so not those inside tmux."""

    QUIET_LOOKS, LONGEST_HOLD = 4, 20

    def __init__(self):
        self.lock, self.held = threading.Lock(), []

    def wait(self):
        turn = threading.Event()
        with self.lock:
            self.held.append(turn)
            leads = len(self.held) == 1
        if leads:
            self.wait_for_quiet()
            with self.lock:
                held, self.held = self.held, []
            for each in held:
                each.set()
        turn.wait()

    def wait_for_quiet(self):
        own = f"/{threading.get_native_id()}/stat"
        quiet, seen, deadline = 0, 0, time.monotonic() + self.LONGEST_HOLD
        while quiet < self.QUIET_LOOKS and time.monotonic() < deadline:
            time.sleep(0.003)
            if quiet in (0, self.QUIET_LOOKS - 1):
                members = family()
            threads = [path for pid in members for path in glob.glob(f"/proc/{pid}/task/*/stat")]
            busy = any(stat_fields(path)[0] in b"RD" for path in threads if not path.endswith(own))
            quiet = 0 if busy or seen != len(self.held) else quiet + 1
            seen = len(self.held)


LOCKSTEP = Lockstep()
