"""A matrix that is stored transposed, against the same one stored by rows."""

import statistics

import numpy as np
from bench_scaling import made
from keys import Session
from race import costs, in_turns, ours

MOST = 2


def matrices(folder, side):
    matrix = np.random.default_rng(0).standard_normal((side, side), np.float32).astype(np.float16)
    for name, array in [
        ("rows", matrix),
        ("columns", np.asfortranarray(matrix)),
        ("tuned", matrix + matrix[::-1] / 100),
    ]:
        (folder / name).mkdir(parents=True)
        np.save(folder / name / "w.npy", array)


def heatmap_time(source):
    """The median from the key that leaves the grid until the picture's legend."""
    times = []
    for _ in range(7):
        with Session(source) as session:
            session.until("quit")
            session.press("/w\r\r\t")
            session.until("Heatmap")
            session.settle(0.5)
            before = session.until("")
            session.press("\t")
            times.append(session.until("largest of") - before)
    return statistics.median(times)


def races():
    folder = made(matrices, 8192)
    rows, columns, tuned = (folder / name / "w.npy" for name in ("rows", "columns", "tuned"))
    yield costs("heatmap, transposed", heatmap_time(columns), "by rows", heatmap_time(rows), MOST)
    for name, command in [("stats", ["stats"]), ("diff", ["diff", tuned])]:
        mine, plain = in_turns(ours(*command, columns), ours(*command, rows))
        yield costs(f"{name}, transposed", mine, "by rows", plain, MOST)
