"""Opening saved runs. The fixture pins version 1, beside what its program saw."""

import json
import shutil
import tarfile

import numpy as np
import pytest
from helpers import FIXTURES, output, refusal, report, run, values, write_arrays
from mock_s3 import KEYS, MockS3
from servers import clean_env

PINNED = FIXTURES / "saved" / "format1"
SEEN = json.loads(PINNED.with_suffix(".json").read_text())
FIRST, LAST = SEEN["values"]


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(PINNED, tmp_path / "run")


def losses(source):
    return [np.float32(step["loss"]) for step in report("history", source)["steps"]]


def test_version_1_opens_as_its_program_saw_it():
    assert losses(PINNED) == SEEN["losses"]
    tree = report("tree", PINNED)
    assert (tree["type"], tree["params"]) == ("Net", 6 * 4 + 3 * 20)
    assert "no data" not in output("tree", PINNED)
    assert "not saved" in output("summary", PINNED, "embed.weight")
    for step, names in [
        (FIRST, ["@input.ids", "@output", "layers.0@output"]),
        (LAST, ["layers.1.weight", "embed.weight@grad", "layers.2@output"]),
    ]:
        for name in names:
            assert values(PINNED, name, "--step", step).tolist() == SEEN["values"][step][name]
    seen = SEEN["values"][LAST]["layers.2@output"]
    assert values(PINNED, "layers.2@output:0").tolist() == seen
    assert values(PINNED, "layers.2@output[1]").tolist() == seen[1]
    rows = report("stats", PINNED, "layers.*@output", "--step", FIRST)["tensors"]
    assert [(row["path"], row["max"], row["step"]) for row in rows] == [
        (name, pytest.approx(np.max(SEEN["values"][FIRST][name])), int(FIRST))
        for name in (f"layers.{i}@output" for i in range(3))
    ]


def test_what_was_not_saved_is_said():
    assert "it was not saved" in refusal("show", PINNED, "embed.weight")
    told = refusal("show", PINNED, "layers.1@output")
    assert f"step {LAST}: no saved tensor" in told and "layers.2@output" in told
    assert "no saved tensor '*@exp_avg'" in refusal("stats", PINNED, "*@exp_avg")
    assert "not the glob" in refusal("show", PINNED, "*@output")
    assert f"--step takes {FIRST}, {LAST}" in refusal("tree", PINNED, "--step", 999)


def test_in_an_archive(tmp_path):
    with tarfile.open(tmp_path / "run.tar", "w") as archive:
        for path in PINNED.iterdir():
            archive.add(path, path.name)
    assert losses(tmp_path / "run.tar") == SEEN["losses"]
    found = values(tmp_path / "run.tar", "layers.2@output")
    assert found.tolist() == SEEN["values"][LAST]["layers.2@output"]


def test_on_s3(tmp_path):
    shutil.copytree(PINNED, tmp_path / "buckets" / "bucket" / "run")
    with MockS3(tmp_path / "buckets") as s3:
        env = clean_env(tmp_path, **KEYS, AWS_ENDPOINT_URL=s3.origin)
        assert report("history", "s3://bucket/run", env=env) == report("history", PINNED)
        shown = output("show", "s3://bucket/run", "layers.2@output", env=env)
    assert shown == output("show", PINNED, "layers.2@output")


def test_the_least_that_another_program_must_write(tmp_path):
    (tmp_path / "run.json").write_text('{"tenscope_run": 1, "mine": []}')
    assert "nor any other tensor" in refusal("show", tmp_path, "a@output")
    (tmp_path / "steps.jsonl").write_text('{"step": 1, "loss": NaN}\r\n\n{"new": 1}\n{"step": 2}')
    assert report("history", tmp_path)["steps"] == [{"step": 1, "loss": "NaN"}, {"step": 2}]
    for step in 9, 10:
        arrays = {"a@output": np.full(2, step, "f4"), "a.weight": np.ones(3, "f4")}
        write_arrays(tmp_path / f"step-{step}.safetensors", arrays)
    assert values(tmp_path, "a@output").tolist() == [10, 10]
    assert report("tree", tmp_path)["params"] == 3


def test_damage_is_named_and_the_rest_shown(copy):
    log = copy / "steps.jsonl"
    first, rest = log.read_text().split("\n", 1)
    log.write_text(f"{first}\n\0\0 no record\n{rest}")
    assert losses(copy) == SEEN["losses"]
    assert f"the first at byte {len(first) + 1}" in run("history", copy).stderr
    log.write_text(f"{first}\n{' ' * (1 << 20)}\n{rest}")
    assert "over the limit of 1,048,576 bytes" in refusal("history", copy)

    (copy / f"step-{LAST}.safetensors").write_bytes(b"")
    shown = run("tree", copy, status=2)
    assert "Linear" in shown.stdout and f"step-{LAST}.safetensors" in shown.stderr
    run("tree", copy, "--step", FIRST)
    (copy / "model.json").write_text("{")
    assert "model.json" in refusal("tree", copy)
    (copy / "run.json").write_text('{"tenscope_run": 2}')
    assert "a saved run of version 2; this tenscope reads up to 1" in refusal("tree", copy)


def test_a_long_log_is_read_across_its_pieces(tmp_path):
    (tmp_path / "run.json").write_text('{"tenscope_run": 1}')
    steps = [{"step": step, "loss": step / 7} for step in range(1, 4001)]
    lines = (json.dumps({**step, "pad": "x" * (step["step"] % 1400)}) for step in steps)
    (tmp_path / "steps.jsonl").write_text("\n".join(lines) + "\n")
    assert (tmp_path / "steps.jsonl").stat().st_size > 2 << 20
    assert report("history", tmp_path)["steps"] == steps


def test_another_programs_run_json_changes_nothing(tmp_path):
    (tmp_path / "run.json").write_text('{"name": "mine"}')
    write_arrays(tmp_path / "step-5.safetensors", {"w": np.ones(3, "f4")})
    assert "saved run" not in output("info", tmp_path)
    assert "saved run" not in output("info", tmp_path / "step-5.safetensors")


def test_other_weights_beside_its_snapshots_are_named(copy):
    assert "left out" not in output("check", copy)
    write_arrays(copy / "export" / "model.safetensors", {"w": np.full(2, np.nan, "f4")})
    result = run("check", copy)
    assert "1 file left out" in result.stdout
    assert "export is in the folder too" in result.stderr


@pytest.mark.parametrize("name", ["checkpoint-{}/model.safetensors", "model_{}.safetensors"])
def test_a_snapshot_does_not_hide_the_checkpoints_beside_it(copy, name):
    for step, value in (1000, 1), (2000, np.nan):
        write_arrays(copy / name.format(step), {"w": np.full(2, value, "f4")})
    (copy / "break-3.json").write_text("{}")
    assert report("check", copy, status=1)["checkpoints"]["first_bad"]["step"] == 2000
    assert report("history", copy)["checkpoints"] == [1000, 2000]
    assert losses(copy) == SEEN["losses"]
    assert values(copy, "w", "--step", 1000)[0] == 1
    assert f"step-{LAST}.safetensors has tensors" in run("tree", copy).stderr
    assert any("break-3.json" in note for note in report("info", copy)["notes"])
    for source in [copy, "--step", LAST], [copy / f"step-{LAST}.safetensors"]:
        assert report("tree", *source)["type"] == "Net"
    outputs = [report("stats", source, "*@output")["tensors"] for source in (copy, PINNED)]
    assert outputs[0] and outputs[0] == outputs[1]
