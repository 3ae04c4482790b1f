"""Runs a program of conformance/trainers/ under the agent, and then again without it."""

import contextlib
import importlib
import json
import multiprocessing
import os
import re
import signal
import sys
from pathlib import Path
from typing import NamedTuple

from watched import until
from watched_torch import CONTEXT, become

PROGRAMS = Path(__file__).parent / "conformance" / "trainers"


class Row(NamedTuple):
    program: str
    ranks: int
    module: str = "block.qkv"  # whose weight the trainer logs in each step
    libraries: tuple = ()  # that it imports late, and so would import in each rank of each run
    clip: float = 0.1  # below the norm of the gradients, so that every step is clipped
    trains: bool = True
    logs_mean_loss: bool = False  # of the ranks

    @property
    def weight(self):
        return f"{self.module}.weight"


def launch(folder, env, way, row):
    """Imports the libraries once, and forks the ranks of the watched run, then of the plain one."""
    os.setpgrp()
    os.chdir(folder)
    os.environ.update(env, DS_ACCELERATOR="cpu", GLOO_SOCKET_IFNAME="lo", HF_HUB_OFFLINE="1")
    sys.path.insert(0, str(PROGRAMS))
    for name in (row.program, *row.libraries):
        importlib.import_module(name)
    for run in ("watched", "plain"):
        words = [str(PROGRAMS / f"{row.program}.py")]
        if run == "plain" or way == "notebook":
            words.insert(0, "--plain")
        ranks = []
        for rank in range(row.ranks):
            own = {"RUN": run, "WAY": way, "WEIGHT": row.weight, "CLIP": str(row.clip)}
            if row.ranks > 1:
                own.update(RANK=str(rank), LOCAL_RANK=str(rank), MASTER_ADDR="127.0.0.1")
                own.update(WORLD_SIZE="2", LOCAL_WORLD_SIZE="2", MASTER_PORT="0")  # joined by file
            arguments = folder, own, words, f"{run}.{rank}.log"
            ranks.append(multiprocessing.get_context("fork").Process(target=become, args=arguments))
            ranks[-1].start()
        for one in ranks:
            one.join()
            assert one.exitcode == 0


class Runs:
    def __init__(self, lab, way, row):
        self.lab, self.row = lab, row
        self.launcher = CONTEXT.Process(target=launch, args=(lab.folder, lab.env, way, row))
        self.launcher.start()
        lab.undo.callback(self._end)

    def _end(self):
        for path in sorted(self.lab.folder.glob("*.log")):
            lines = dict.fromkeys(path.read_text().splitlines())
            print(path.name, *lines, sep="\n  ")  # pytest shows it after a failure
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.launcher.pid, signal.SIGKILL)
        self.launcher.kill()
        self.launcher.join()

    def until(self, condition):
        def holds():
            has_ended = self.launcher.exitcode is not None
            result = condition()
            assert result or not has_ended, "the runs have ended"
            return result

        until(holds, 240)

    def pids(self):
        """By rank."""
        self.until(lambda: len(list(self.lab.sockets.glob("*.sock"))) == self.row.ranks)
        ranks = {}
        for path in self.lab.sockets.glob("*.sock"):
            with contextlib.closing(self.lab.dial(path.stem)) as wire:
                ranks[wire.ask("hello", protocol=1)["process"]["rank"]] = int(path.stem)
        return [ranks[rank] for rank in range(self.row.ranks)]

    def log(self, run="watched", rank=0):
        """Item 0 describes the model, and item N step N."""
        path = self.lab.folder / f"{run}.{rank}.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [json.loads(line) for line in lines]

    def printed(self, run, rank):
        text = (self.lab.folder / f"{run}.{rank}.log").read_text()
        return set(re.sub(rf"\d+|{run}", "N", text).splitlines())
