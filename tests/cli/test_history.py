"""`history` prints a run as it was written, and draws it to scale."""

import re

import numpy as np
import pytest
from charted import SPIKES, event_record, records, saved_run, step_record
from helpers import output, refusal, report, write_arrays
from watched import frame

GUTTER = 9


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return saved_run(tmp_path_factory.mktemp("runs") / "run", records(), snapshots=(250, 1000))


def dots_of(text):
    """The plot as booleans, from the bottom left."""
    rows = [line[GUTTER:].ljust(70) for line in text.splitlines() if re.match(".{8}[│┤]", line)]
    codes = np.array([[max(ord(cell) - 0x2800, 0) for cell in row] for row in rows])
    dots = np.zeros((4 * len(rows), 2 * codes.shape[1]), bool)
    for bit, (y, x) in enumerate([(0, 0), (1, 0), (2, 0), (0, 1), (1, 1), (2, 1), (3, 0), (3, 1)]):
        dots[y::4, x::2] = codes >> bit & 1
    return dots[::-1]


def test_json_has_every_record(folder):
    found = report("history", folder)
    assert found["steps"] == [step_record(step) for step in range(1, 1001)]
    assert found["events"] == [event_record(step) for step in SPIKES]
    assert found["checkpoints"] == [250, 1000]


@pytest.mark.parametrize("scale", [[], ["--log-scale"]])
def test_each_step_has_its_dot_and_no_dot_is_far_from_a_step(folder, scale):
    dots = dots_of(output("history", folder, *scale))
    losses = np.array([step_record(step)["loss"] for step in range(1, 1001)])
    losses = np.log(losses) if scale else losses
    y = np.rint((losses - losses.min()) / np.ptp(losses) * (dots.shape[0] - 1)).astype(int)
    x = np.rint(np.linspace(0, dots.shape[1] - 1, 1000)).astype(int)
    assert dots.shape == (32, 140) and dots[y, x].all()
    for height, across in np.argwhere(dots):
        near = y[abs(x - across) <= 1]
        assert near.min() <= height <= near.max()


def test_the_story_names_extremes_events_and_checkpoints(folder):
    lines = output("history", folder).splitlines()
    assert lines[0] == "steps 1 to 1,000 · ▲ 2 spikes · ◇ 2 snapshots"
    assert len(lines) <= 24 and max(map(len, lines)) < 80
    losses = [step_record(step)["loss"] for step in range(1, 1001)]
    figures = [losses[0], losses[-1], min(losses), np.argmin(losses) + 1, max(losses), 300]
    [row] = [line.replace(",", "").split() for line in lines if line.startswith("loss  ")]
    assert list(map(float, row[1:])) == figures
    [axis] = [line[GUTTER:] for line in lines if "└" in line]
    marks = {round((step - 1) / 999 * 139) // 2: mark for step, mark in [(250, "◇"), (1000, "◆")]}
    marks |= {round((step - 1) / 999 * 139) // 2: "▲" for step in SPIKES}
    assert {at: mark for at, mark in enumerate(axis) if mark not in "─┬"} == marks
    assert lines[-1].split() == ["700", "▲", "spike", "planted", "at", "700"]
    assert "grad_norm 0.5 at step 1,000" in output("history", folder, "--scalar", "grad_norm")


def test_a_log_scale_starts_at_the_least_value_above_zero(tmp_path):
    losses = {step: 0.004 if step == 777 else step % 3 - 1 for step in range(1, 1001)}
    folder = saved_run(tmp_path / "run", [{"step": s, "loss": x} for s, x in losses.items()])
    story = output("history", folder, "--log-scale")
    assert "0 and less lie at the bottom" in story
    assert re.findall(r"(\S+) ┤", story) == ["1", "0.1", "0.01", "0.004"]


def test_ascii_keeps_every_column(folder):
    plain, drawn = output("history", folder, "--ascii"), output("history", folder)
    assert plain.isascii() and re.sub(r"\S", "#", plain) == re.sub(r"\S", "#", drawn)


def test_a_nan_is_not_lost_among_many_spikes(tmp_path):
    logged = range(10, 410, 10)
    steps = [{"step": step, "loss": "NaN" if step == 200 else 1} for step in logged]
    events = [event_record(step, "nan" if step == 200 else "spike") for step in logged]
    folder = saved_run(tmp_path / "run", steps + events)
    story = output("history", folder)
    assert "planted at 200" in story and "planted at 210" not in story
    assert re.findall(r"… (\d+) more", story) == ["13", "14"]
    assert re.search("│ +×", story)
    assert len(output("history", folder, "--events").splitlines()) == 40


def test_steps_prints_a_table_with_dashes_for_the_unknown(tmp_path):
    content = [
        {"step": 1, "loss": 2.5, "phases": {"data": 0.25}},
        {"step": 2, "loss": "NaN"},
        {"step": 2, "eval_loss": 3},
    ]
    table = output("history", saved_run(tmp_path / "run", content), "--steps")
    assert [line.split() for line in table.splitlines()] == [
        ["step", "loss", "eval_loss", "phases.data"],
        ["1", "2.5", "-", "0.25"],
        ["2", "nan", "3", "-"],
    ]


def test_what_it_cannot_do_gets_one_line(folder, tmp_path):
    assert "it has loss, grad_norm, lr" in refusal("history", folder, "--scalar", "los")
    assert "--json has both" in refusal("history", folder, "--steps", "--events")
    model = write_arrays(tmp_path / "m.safetensors", {"w": (2,)})
    assert "it has no history; name a trainer's folder" in refusal("history", model)


def test_a_process_needs_no_model_but_an_agent_that_remembers(lab):
    hello = {"protocol": 1, "process": {"pid": 7}, "status": {"state": "idle"}}
    kept = {"steps": [step_record(9)], "events": [event_record(9)], "thinned_before": 5}
    lab.mock({"hello": frame({**hello, "offers": ["history"]}), "history": frame(kept)})
    assert kept.items() <= lab.report("history", "live:7").items()
    assert "thinned before step 5" in lab.run("history", "live:7").stdout
    lab.mock({"hello": frame(hello)}, name="8")
    assert "older release, and keeps no history" in lab.refusal("history", "live:8")
