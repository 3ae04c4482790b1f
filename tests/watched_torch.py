"""Starts PyTorch programs by forking a server that has imported it, which saves seconds on each."""

import json
import multiprocessing
import os
import runpy
import sys

from watched import Lab, until

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["torch", "torch._dynamo", "torch.utils.flop_counter", "numpy"])

# `steps()` runs until the test stops it. `wait()` stands still until then.
PRELUDE = """\
import itertools, os, time, torch; from torch import nn; \
torch.manual_seed(0); torch.set_num_threads(1); \
steps = lambda: itertools.takewhile( \
lambda _: not time.sleep(0.002) and not os.path.exists("stop"), itertools.count(1)); \
wait = lambda: [open("waiting", "w").close(), *steps()]
"""


def _become(folder, env, words, log):
    os.chdir(folder)
    os.environ.update(env)
    with open(log, "w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    sys.argv = ["tenscope", *words]
    if "--plain" in words:
        runpy.run_path(words[-1], run_name="__main__")
        return
    try:
        runpy.run_module("tenscope", run_name="__main__")
    finally:
        sys.modules["tenscope.runtime"].stop()  # multiprocessing skips atexit


class Program:
    """A script under `python -m tenscope`, or with the option --plain on its own."""

    def __init__(self, lab: Lab, source, *options, name="train.py"):
        self.lab, self.path = lab, lab.folder / lab.write(source, name)
        self.path.write_text(PRELUDE + self.path.read_text())
        self.log = self.path.with_suffix(".log")
        words = [*options, name]
        self.process = CONTEXT.Process(target=_become, args=(lab.folder, lab.env, words, self.log))
        self.process.start()
        lab.undo.callback(self.process.join)
        lab.undo.callback(self.process.kill)
        self.pid, self.source = self.process.pid, f"live:{self.process.pid}"

    def _until(self, condition):
        until(lambda: condition() or self.process.exitcode is not None, 120)
        assert self.process.exitcode is None, self.log.read_text()

    def running(self, step=2):
        wire = self.lab.wire(self.pid)
        try:
            wire.reach(step)
        except (OSError, TypeError):
            raise AssertionError(self.log.read_text()) from None
        return wire

    def waiting(self):
        self._until((self.lab.folder / "waiting").exists)

    def place(self, marker):
        """FILE:LINE of the line that holds `marker`."""
        lines = self.path.read_text().splitlines()
        return f"{self.path}:{1 + next(i for i, line in enumerate(lines) if marker in line)}"

    def finish(self):
        """All that it printed."""
        (self.lab.folder / "stop").touch()
        self.process.join(120)
        printed = self.log.read_text()
        assert self.process.exitcode == 0 and "the run goes on" not in printed, printed
        return printed


def sample(lab, source):
    return json.loads(
        lab.run("watch", source, "--json", "--modules", "-n", 1).stdout.splitlines()[-1]
    )


def record(wire):
    return wire.ask("record")["document"]["graph"]
