"""Prints the benchmark table: run.py [GROUP...], where a group is the X of a bench_X.py."""

import importlib
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path[:0] = [str(HERE.parent), str(HERE.parent.parent / "src" / "agent")]


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


print("| Race | tenscope | Peak | Against | Its time | Ratio | Target | Met |")
print("|---|--:|--:|---|--:|--:|---|---|")
for group in sys.argv[1:] or sorted(path.stem[6:] for path in HERE.glob("bench_*.py")):
    for row in importlib.import_module(f"bench_{group}").races():
        peak = f"{row.megabytes:.1f} MB" if row.megabytes else ""
        cells = [row.name, duration(row.ours), peak, row.peer, duration(row.theirs), row.ratio]
        print("|", " | ".join([*cells, row.target, "yes" if row.met else "NO"]), "|", flush=True)
