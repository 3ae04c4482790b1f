import os
import subprocess
import tempfile
from pathlib import Path

from race import HERE, Row, costs, faster, in_turns, megabytes, model, ours, peer

MOST_MEGABYTES = 64


def bare_read(folder, files):
    program = Path(folder) / "bare_read"
    compiler = os.environ.get("CC", "cc")
    subprocess.run([compiler, "-O2", "-pthread", "-o", program, HERE / "bare_read.c"], check=True)
    return [program, str(len(os.sched_getaffinity(0))), *files]


def against_stats(name, command, stats, most, peer_name="stats"):
    mine, theirs = in_turns(command, stats)
    row = costs(name, mine, peer_name, theirs, most)
    row.megabytes = megabytes(command)
    row.met &= row.megabytes <= MOST_MEGABYTES
    return row


def races():
    folder, quantised, pickled = model("llama-1b"), model("llama-1b.gguf"), model("llama-1b.pt")
    stats = ours("stats", folder)
    yield faster("stats llama-1b", stats, "PyTorch", peer("stats", folder), 40, MOST_MEGABYTES)
    with tempfile.TemporaryDirectory() as scratch:
        mine, bare = in_turns(stats, bare_read(scratch, sorted(folder.glob("*.safetensors"))))
    share = bare / mine
    yield Row(
        "stats llama-1b", mine, "a bare read", bare, f"{share:.0%} of it", "≥ 80%", share >= 0.8
    )
    yield faster(
        "stats llama-1b.gguf",
        ours("stats", quantised),
        "gguf-py, PyTorch",
        peer("stats", quantised),
        60,
        MOST_MEGABYTES,
    )
    yield against_stats("check llama-1b", ours("check", folder), stats, 1.2)
    yield against_stats("diff llama-1b llama-1b.pt", ours("diff", folder, pickled), stats, 2.5)
    yield against_stats("diff llama-1b llama-1b.gguf", ours("diff", folder, quantised), stats, 2.5)
    yield against_stats("map llama-1b", ours("map", folder), stats, 1.3)
    mapped, compared = ours("map", folder, quantised), ours("diff", folder, quantised)
    yield against_stats("map llama-1b llama-1b.gguf", mapped, compared, 1.3, "diff")
