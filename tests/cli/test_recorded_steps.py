"""How a recorded training step reads."""

import pytest
from helpers import output, report
from steps import write_step


@pytest.fixture
def step(tmp_path):
    return write_step(tmp_path / "step.json")


@pytest.mark.parametrize(
    "words",
    ["graph", "graph --format list", "graph --format dot", "graph --fuse", "trace", "plan"],
)
def test_rows_have_short_types(step, words):
    command, *options = words.split()
    text = output(command, step, *options)
    assert "tanh_backward" in text and "aten." not in text and ".default" not in text


def test_json_keeps_all(step):
    graph = report("graph", step)
    assert graph["inputs"][0] == "cache" and graph["ops"][0]["type"] == "aten.mm.default"
    assert [op.get("micro_batch") for op in graph["ops"]] == [None] * 6 + [2] * 7 + [3] * 7
    assert [op.get("recomputed", False) for op in graph["ops"][:6]] == [0, 0, 1, 1, 0, 0]


def test_micro_batches_fold_and_recomputation_is_marked(step):
    rows = output("graph", step)
    assert "micro-batches 2-3 ×2  14 ops" in rows and "cache" not in rows
    assert (rows.count(" recomputed"), rows.count("tanh_backward  act bwd")) == (2, 1)
    listed = output("graph", step, "--no-fold")
    assert "micro-batch" not in listed and listed.count(" recomputed") == 6
    assert "recomputed" not in output("graph", step, "--no-backward")
