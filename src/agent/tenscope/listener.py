"""The sockets that viewers connect to, and who may."""

from __future__ import annotations

import contextlib
import errno
import os
import selectors
import socket
import stat
import struct
import time
from collections.abc import Callable

from .errors import Contained, Refusal
from .frames import NO_SIGNAL
from .settings import local_rank
from .turns import OwnThread


def _is_usable(runtime: str) -> bool:
    """A batch job often inherits the variable from another machine, or from another user."""
    try:
        status = os.stat(runtime)
    except OSError:
        return False
    is_own_folder = stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid()
    return os.path.isabs(runtime) and is_own_folder and os.access(runtime, os.W_OK | os.X_OK)


def private_folder() -> str:
    """The folder of this user's sockets, made if need be. The viewer finds it the same way."""
    runtime = os.environ.get("XDG_RUNTIME_DIR", "")
    temporary = os.environ.get("TMPDIR") or "/tmp"
    folder = f"{temporary}/tenscope-{os.geteuid()}"
    if _is_usable(runtime):
        folder = f"{runtime}/tenscope"
    return made_private(folder)


def made_private(folder: str) -> str:
    with contextlib.suppress(FileExistsError):
        os.mkdir(folder, 0o700)
    status = os.lstat(folder)
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid() or status.st_mode & 0o077:
        raise Refusal(f"{folder} must be a folder of this user's that no one else can enter")
    return os.path.abspath(folder)


def is_listening(path: str) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        return probe.connect_ex(path) not in (errno.ECONNREFUSED, errno.ENOENT)


def _remove_stale(folder: str) -> None:
    """A process that was killed leaves its socket behind."""
    for name in os.listdir(folder):
        if name.endswith(".sock") and name[:-5].isdecimal():
            with contextlib.suppress(OSError):
                if not is_listening(f"{folder}/{name}"):
                    os.unlink(f"{folder}/{name}")


def is_own_user(connection: socket.socket) -> bool:
    """Where the system cannot tell, the folder's mode is the only check."""
    if hasattr(socket, "SO_PEERCRED"):  # Linux: the process, the user and the group
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    elif hasattr(socket, "LOCAL_PEERCRED"):  # macOS, at level 0: a version, the user and groups
        credentials = connection.getsockopt(0, socket.LOCAL_PEERCRED, 128)
    else:
        return True
    return bool(struct.unpack_from("iI", credentials)[1] == os.geteuid())


class Listener:
    def __init__(self, admit: Callable[[socket.socket], None]) -> None:
        self._admit = admit
        self._servers: list[socket.socket] = []
        self._wake, self._woken = socket.socketpair()  # by a byte for a new server, or by the end
        self.path: str | None = None
        self.tcp_address: str | None = None

    def open_unix(self, folder: str | None) -> None:
        folder = folder or private_folder()
        _remove_stale(folder)
        path = f"{folder}/{os.getpid()}.sock"
        with contextlib.ExitStack() as undo:
            server = undo.enter_context(socket.socket(socket.AF_UNIX))
            server.bind(f"{path}~")  # under its real name, it would look stale until it listens
            server.listen(64)
            os.chmod(f"{path}~", 0o600)
            os.rename(f"{path}~", path)
            undo.pop_all()
        self._servers.append(server)
        self.path = path

    def open_tcp(self, address: str) -> None:
        """Before or after start()."""
        host, _, port = address.rpartition(":")
        host = host.strip("[]") or "127.0.0.1"
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        number = int(port)
        if number:  # 0 asks for any free port
            number += local_rank()
        server = socket.create_server((host, number), family=family)
        self._servers.append(server)
        if family == socket.AF_INET6:
            host = f"[{host}]"
        self.tcp_address = f"{host}:{server.getsockname()[1]}"
        self._wake.send(b"!", NO_SIGNAL)

    def start(self) -> None:
        OwnThread(target=self._accept, name="tenscope", daemon=True).start()

    def _accept(self) -> None:
        with contextlib.suppress(ValueError, OSError):  # the sockets have been closed
            self._accept_until_woken()
            while self._woken.recv(1):
                self._accept_until_woken()

    def _accept_until_woken(self) -> None:
        with selectors.PollSelector() as selector:
            for server in [self._woken, *self._servers]:
                server.setblocking(False)
                selector.register(server, selectors.EVENT_READ, server)
            while True:
                for key, _ in selector.select():
                    if key.data is self._woken:
                        return
                    try:
                        connection = key.data.accept()[0]
                    except OSError:
                        time.sleep(0.1)  # out of descriptors, for now
                        continue
                    with Contained("taking a connection"):
                        self._admit(connection)

    def close(self, remove: bool) -> None:
        """A forked child does not `remove` what is still its parent's."""
        if remove and self.path:
            with contextlib.suppress(OSError):
                os.unlink(self.path)
        for one in [self._wake, self._woken, *self._servers]:
            one.close()
