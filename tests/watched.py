"""Programs with an agent inside, and ways to talk to them. Each test has a folder of its own for
sockets, so nothing here can reach a process that it did not start."""

import contextlib
import json
import os
import queue
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
from pathlib import Path

import helpers
import numpy as np

AGENT = helpers.ROOT / "src" / "agent"
TOKEN = "sixteen characters or more"


def until(condition, seconds=60):
    """The first true result."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.01)
    return result


def frame(message, data=b""):
    text = message if isinstance(message, bytes) else json.dumps(message).encode()
    return struct.pack("<II", len(text), len(data)) + text + data


class Wire:
    """A viewer's or an agent's end of a connection, written from docs/runs/protocol.md."""

    def __init__(self, connection):
        connection.settimeout(60)
        self.connection, self.file = connection, connection.makefile("rb")
        self.events = []

    def close(self):
        self.file.close()
        self.connection.close()

    def send(self, data):
        self.connection.sendall(data)

    def receive(self):
        """None once the other side has closed."""
        with contextlib.suppress(ConnectionResetError):
            if head := self.file.read(8):
                text, self.data = (self.file.read(size) for size in struct.unpack("<II", head))
                return json.loads(text)

    def reply(self):
        while (message := self.receive()) and ("event" in message or "waiting" in message):
            self.events.append(message)
        return message

    def ask(self, op, **keys):
        self.send(frame({"op": op, **keys}))
        return self.reply()

    def status(self):
        return self.ask("status")["status"]

    def event(self, name):
        while (message := self.events.pop(0) if self.events else self.receive()).get(
            "event"
        ) != name:
            pass
        return message

    def reach(self, step):
        return until(lambda: (status := self.status())["step"] >= step and status)

    def pause(self, at=0):
        at = self.ask("pause", at=at)["status"]["stop_at"]

        def stopped():
            status = self.status()
            assert status["state"] != "broken", status["fault"]["text"]
            return status["state"] == "paused" and status["step"] >= at and status

        return until(stopped)


class Child(subprocess.Popen):
    def __init__(self, command, folder, env):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        super().__init__(list(map(str, command)), cwd=folder, env=env, encoding="utf-8", **pipes)
        self.lines = queue.Queue()
        threading.Thread(target=self._collect, daemon=True).start()

    def _collect(self):
        with self.stdout:
            for line in self.stdout:
                self.lines.put(line.rstrip("\n"))
        self.lines.put(None)

    def line(self, containing=""):
        while (line := self.lines.get(timeout=120)) is not None:
            if containing in line:
                return line
        raise AssertionError(f"it ended without '{containing}': {self.stderr.read()}")

    def tell(self):
        self.stdin.write("\n")
        self.stdin.flush()

    def finish(self, status=0):
        """The rest of its output, and all of its errors."""
        self.stdin.close()
        errors = self.stderr.read()
        assert self.wait(120) == status, errors
        return list(iter(self.lines.get, None)), errors


class Lab:
    """All that it starts is ended when it is closed."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="ts"))  # short, as a socket's path must be
        self.sockets = self.folder / "tenscope"
        path = os.pathsep.join(filter(None, [str(AGENT), os.environ.get("PYTHONPATH")]))
        self.env = {"XDG_RUNTIME_DIR": str(self.folder), "PYTHONPATH": path}
        self.env.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", PYTHONUNBUFFERED="1")
        self.undo = contextlib.ExitStack()
        self.undo.callback(shutil.rmtree, self.folder)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.undo.close()

    def write(self, source, name="train.py"):
        (self.folder / name).write_text(textwrap.dedent(source))
        return name

    def spawn(self, *command, **env):
        child = Child(command, self.folder, {**helpers.ENVIRONMENT, **self.env, **env})
        for action in (child.stderr.close, child.stdin.close, child.wait, child.kill):
            self.undo.callback(action)
        return child

    def python(self, *arguments, **env):
        return self.spawn(sys.executable, *arguments, **env)

    def viewer(self, *arguments, **env):
        return self.spawn(helpers.BINARY, *arguments, **env)

    def dial(self, pid):
        until((self.sockets / f"{pid}.sock").exists)
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(str(self.sockets / f"{pid}.sock"))
        wire = Wire(connection)
        self.undo.callback(wire.close)
        return wire

    def wire(self, pid):
        wire = self.dial(pid)
        assert wire.ask("hello", protocol=1)["process"]["pid"] == pid
        return wire

    def mock(self, answers, name="7"):
        """An agent that answers each op with fixed bytes. Returns the requests that it gets."""
        self.sockets.mkdir(0o700, exist_ok=True)
        server, requests = self.undo.enter_context(socket.socket(socket.AF_UNIX)), []
        server.bind(str(self.sockets / f"{name}.sock"))
        server.listen()
        self.undo.callback(server.shutdown, socket.SHUT_RDWR)

        def serve(wire):
            with contextlib.suppress(OSError), contextlib.closing(wire):
                while (request := wire.receive()) and request["op"] in answers:
                    requests.append(request)
                    wire.send(answers[request["op"]])

        def accept():
            with contextlib.suppress(OSError):
                while True:
                    wire = Wire(server.accept()[0])
                    threading.Thread(target=serve, args=[wire], daemon=True).start()

        threading.Thread(target=accept, daemon=True).start()
        return requests

    def run(self, *arguments, env=None, **options):
        return helpers.run(*arguments, env={**self.env, **(env or {})}, **options)

    def report(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def refusal(self, *arguments, env=None):
        return helpers.refusal(*arguments, env={**self.env, **(env or {})})

    def stats(self, source, *globs, **options):
        rows = self.report("stats", source, *globs, **options)["tensors"]
        return {row["path"]: row for row in rows}

    def values(self, source, tensor):
        self.run("export", source, tensor, "-o", self.folder / "out.npy")
        return np.load(self.folder / "out.npy")

    def processes(self):
        return self.report("ps")["processes"]
