"""llama.cpp's own server, with or without the agent. It listens on a socket in the lab's folder."""

import contextlib
import http.client
import json
import socket
import threading

from converted import llama_tool
from helpers import BINARY
from watched import until


class Server:
    started = 0

    def __init__(self, lab, model, *options, watched=True):
        Server.started += 1
        self.address = lab.folder / f"http-{Server.started}.sock"
        command = [llama_tool("llama-server"), "-m", model, "--host", self.address, "--log-disable"]
        command += ["--threads", 1, "--threads-http", 2, "--ctx-size", 256, "--parallel", 1]
        command += ["--fit", "off", "--offline", *options]
        self.child = lab.spawn(*([BINARY, "run", "--"] if watched else []), *command)
        self.pid = self.child.pid
        self.source = f"live:{self.pid}"
        until(self.is_ready, seconds=120)

    def ask(self, method, path, body=None):
        with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(300)
            connection.sock.connect(str(self.address))
            connection.request(method, path, body and json.dumps(body))
            return json.load(connection.getresponse())

    def is_ready(self):
        assert self.child.poll() is None, self.child.stderr.read()
        with contextlib.suppress(OSError):
            return self.ask("GET", "/health").get("status") == "ok"

    def complete(self, ids, count=1, **keys):
        """Greedy, and from nothing that an earlier request has left."""
        request = {"prompt": ids, "n_predict": count, "temperature": 0, "cache_prompt": False}
        request |= {"ignore_eos": True, "return_tokens": True, "grammar": "root ::= [a-z]+"}
        return self.ask("POST", "/completion", request | keys)

    @contextlib.contextmanager
    def asked_over_and_over(self, ids, count=1, **keys):
        done = threading.Event()

        def ask():
            while not done.wait(0.02):
                self.complete(ids, count, **keys)

        thread = threading.Thread(target=ask, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
