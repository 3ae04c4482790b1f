"""The bar of a step's phases in `history`, on saved runs with known times."""

import json

import numpy as np
from charted import saved_run
from helpers import run

NAMES = ["data", "forward", "backward", "optimizer", "other"]
GLYPHS = "█▓▒░─"


def timed(step, times, **keys):
    phases = dict(zip(NAMES, map(float, times)))
    return {"step": step, "loss": 1, "seconds": sum(phases.values()), "phases": phases, **keys}


def bar_and_legend(folder):
    lines = run("history", folder).stdout.splitlines()
    [at] = [i for i, line in enumerate(lines) if "a step, over" in line]
    return lines[at : at + 2]


def test_the_bar_is_of_the_means(tmp_path):
    """The loader stalls in every fourth step, and a median would hide that."""
    times = np.random.default_rng(0).uniform(0.005, 0.02, (200, 5))
    times[::4, 0] += 0.2
    content = [{"step": 1, "loss": 1}, *(timed(i + 2, row) for i, row in enumerate(times))]
    bar, legend = bar_and_legend(saved_run(tmp_path / "run", content))
    means = times.mean(axis=0)
    assert bar.endswith(f"  {means.sum() * 1000:.0f} ms a step, over 200 steps")
    widths = np.array([bar.count(glyph) for glyph in GLYPHS])
    assert np.abs(widths - widths.sum() * means / means.sum()).max() <= 1
    for glyph, name, mean in zip(GLYPHS, NAMES, means):
        said = (f"{glyph} {name} {mean * 1000:.0f} ms", f"{glyph} {name} {mean / means.sum():.0%}")
        assert any(one in legend for one in said)


def test_host_time_says_so(tmp_path):
    folder = saved_run(tmp_path / "run", [timed(2, [1, 1, 0.25, 0.125, 0.125], host_time=True)])
    assert "2.50 s of host time" in bar_and_legend(folder)[0]
    assert json.loads(run("history", folder, "--json").stdout)["steps"][0]["host_time"] is True


def test_what_is_not_known_is_drawn_as_unknown(tmp_path):
    partial = {"seconds": 0.1, "phases": {"backward": 0.02, "optimizer": 0.01}}
    nonsense = {"seconds": "NaN", "phases": {"backward": -1, "data": "Infinity", "other": 1e300}}
    content = [timed(1, [9] * 5), {"step": 2, **partial}, {"step": 3, **nonsense}]
    bar, legend = bar_and_legend(saved_run(tmp_path / "run", content))
    assert bar.endswith("100 ms a step, over 1 step") and "█" not in bar
    assert legend == "▒ backward 20 ms (20%)  ░ optimizer 10 ms (10%)  ? unknown 70 ms (70%)"
    assert "before Python 3.12, with a DataLoader" in run("history", tmp_path / "run").stdout
