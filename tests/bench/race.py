"""Times whole processes against each other. run.py finds each bench_*.py and calls its races()."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from helpers import BINARY

HERE = Path(__file__).resolve().parent
MODELS = Path(os.environ.get("BENCH_MODELS", HERE.parent.parent / "build" / "bench"))
SLOW_SECONDS = 8  # a command that takes this long runs once


@dataclass
class Row:
    """One line of the table. `ratio` and `target` are text, such as "31×" and "≥ 20×"."""

    name: str
    ours: float
    peer: str
    theirs: float
    ratio: str
    target: str
    met: bool
    megabytes: float = 0


def model(name):
    """The path of a benchmark model, written on first use."""
    if not (MODELS / name).exists():
        subprocess.run(
            [sys.executable, HERE / "make_models.py", MODELS, name], check=True, stdout=sys.stderr
        )
    return MODELS / name


def ours(*arguments):
    return [BINARY, *map(str, arguments)]


def peer(job, path):
    return [sys.executable, str(HERE / "peers.py"), job, str(path)]


def once(command):
    start = time.perf_counter()
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    seconds = time.perf_counter() - start
    assert done.returncode in (0, 1) and b"Traceback" not in done.stderr, (command, done.stderr)
    return seconds


def seconds(command, budget=3.0):
    """The median of warm runs: up to 21, as many as fit the budget."""
    first = once(command)
    if first >= SLOW_SECONDS:
        return first
    second = once(command)  # the first may have had to fill the page cache
    more = min(20, int(budget / second))
    return statistics.median([second, *(once(command) for _ in range(more))])


def in_turns(*commands, rounds=11):
    """The median time of each. They take turns, so that a busy moment is shared between them."""
    times = [[once(command) for command in commands] for _ in range(1 + rounds)]
    return [statistics.median(own) for own in zip(*times[1:], strict=True)]


def megabytes(command):
    """Peak resident memory. GNU time forks it: a child of Python would inherit Python's peak."""
    timed = [shutil.which("time"), "-f", "%M", *command]
    done = subprocess.run(timed, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    return int(done.stderr.split()[-1]) * 1024 / 1e6


def faster(name, command, peer_name, peer_command, times, most_megabytes):
    """A race that we should win `times` over, within a memory limit."""
    theirs = once(peer_command)
    if theirs >= SLOW_SECONDS:
        mine = seconds(command)
    else:
        mine, theirs = in_turns(command, peer_command, rounds=min(21, int(24 / theirs)))
    peak = megabytes(command)
    met = theirs / mine >= times and peak <= most_megabytes
    target = f"≥ {times}×, ≤ {most_megabytes} MB"
    return Row(name, mine, peer_name, theirs, f"{theirs / mine:,.1f}× faster", target, met, peak)


def costs(name, mine, peer_name, theirs, most):
    """Two measured times, of which ours should be at most `most` times the other."""
    ratio = mine / theirs
    return Row(name, mine, peer_name, theirs, f"{ratio:.2f}× the time", f"≤ {most}×", ratio <= most)
