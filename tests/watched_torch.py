"""Starts PyTorch programs by forking a server that has imported it, which saves seconds on each."""

import contextlib
import json
import multiprocessing
import os
import runpy
import sys
import textwrap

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


def become(folder, env, words, log):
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

    def __init__(self, lab: Lab, source, *options, name="train.py", rank=None, world=1):
        self.lab, self.path = lab, lab.folder / name
        if not rank:
            self.path.write_text(PRELUDE + textwrap.dedent(source))
        self.log = self.path.with_suffix(f".{rank or 0}.log")
        words, env = [*options, name], dict(lab.env)
        if rank is not None:
            env.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(world))
            env.update(GLOO_SOCKET_IFNAME="lo", DS_ACCELERATOR="cpu")
        self.process = CONTEXT.Process(target=become, args=(lab.folder, env, words, self.log))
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


# `phase(name)` takes steps on all ranks alike, until the test removes the file of that name.
JOINS = """
import gc, torch.distributed as dist
rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
dist.init_process_group("gloo", init_method="file://" + os.path.abspath("group"), rank=rank,
                        world_size=world)
def phase(name):
    for step in itertools.count(1):
        yield step
        time.sleep(0.002 * (1 + rank))
        if step == 2 and rank == 0:
            open(name, "w").close()
        over = torch.tensor(float(step > 2 and not os.path.exists(name)))
        dist.all_reduce(over)
        if over:
            return
"""


class Job:
    """Ranks that are joined on gloo, over loopback."""

    def __init__(self, lab: Lab, source, *options, world=2):
        self.lab, source = lab, JOINS + textwrap.dedent(source)
        self.ranks = [Program(lab, source, *options, rank=i, world=world) for i in range(world)]

    @contextlib.contextmanager
    def phase(self, name):
        def has_begun():
            for one in self.ranks:
                assert one.process.exitcode is None, one.log.read_text()
            return (self.lab.folder / name).exists()

        until(has_begun, 240)
        yield
        (self.lab.folder / name).unlink()

    def finish(self):
        return [one.finish() for one in self.ranks]


def sample(lab, source):
    return json.loads(
        lab.run("watch", source, "--json", "--modules", "-n", 1).stdout.splitlines()[-1]
    )


def record(wire):
    return wire.ask("record")["document"]["graph"]
