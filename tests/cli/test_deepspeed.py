"""Checkpoints that DeepSpeed wrote, against what zero_to_fp32 made of them."""

import json
import shutil
import zipfile

import numpy as np
import pytest
from helpers import FIXTURES, output, refusal, report, run, tensors, values, write_arrays

FOLDER = FIXTURES / "deepspeed"
RUNS = sorted(path.stem for path in FOLDER.glob("*.safetensors"))
TAG = "global_step2"
PARAMS = 1 + 55 + 42 + 40 + 5 + 3  # gain, embed, frozen, mix, and two buffers


def expected(name):
    rows = tensors(FOLDER / f"{name}.safetensors")
    return {path: row for path, row in rows.items() if not path.startswith("optimizer.")}


def copy(name, tmp_path):
    return shutil.copytree(FOLDER / name, tmp_path / "run")


def rank_file(run_folder, rank, content):
    return next((run_folder / TAG).glob(f"*zero_pp_rank_{rank}_*_{content}_states.pt"))


def rewrite(path, change):
    """Passes each member of the archive through `change`."""
    with zipfile.ZipFile(path) as archive:
        members = {name: change(name, archive.read(name)) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)


def damaged_summary(source):
    done = run("summary", source, "--json", status=2)
    return {row["path"]: row for row in json.loads(done.stdout)["tensors"]}, done.stderr


@pytest.mark.parametrize("name", RUNS)
def test_the_model_is_that_of_zero_to_fp32(name):
    want = expected(name)
    found = report("summary", FOLDER / name)
    rows = {row["path"]: row for row in found["tensors"]}
    dropped_by_stage_1 = {"frozen.weight", "frozen.bias"} if "stage1" in name else set()
    assert set(rows) == set(want) | dropped_by_stage_1
    assert "doubts" not in found
    assert (found["totals"]["params"], found["totals"]["trainable"]) == (PARAMS, 96)
    assert found["totals"]["buffers"] == 8
    assert rows["head.weight"]["tied_to"] == "embed.weight"
    assert rows["frozen.weight"]["trainable"] is False
    assert not any(row.get("kind_guessed") for row in rows.values())
    for path in want:
        array = values(FOLDER / f"{name}.safetensors", path)
        np.testing.assert_array_equal(values(FOLDER / name, path), array, path, strict=False)
        assert rows[path]["shape"] == want[path]["shape"]
    whole = values(FOLDER / f"{name}.safetensors", "embed.weight")
    np.testing.assert_array_equal(
        values(FOLDER / name / TAG, "embed.weight[::-3, 1::2]"), whole[::-3, 1::2]
    )
    assert report("info", FOLDER / name)["metadata"]["global_steps"] == 2


@pytest.mark.parametrize("name", ["stage2_bf16_3", "stage3_bf16_3"])
@pytest.mark.parametrize("rank", range(3))
@pytest.mark.parametrize("cut", [False, True])
def test_a_lost_rank_is_a_problem_and_never_zeros(tmp_path, name, rank, cut):
    folder = copy(name, tmp_path)
    lost = rank_file(folder, rank, "optim")
    if cut:
        lost.write_bytes(lost.read_bytes()[:-900])
    else:
        lost.unlink()
    rows, problems = damaged_summary(folder)
    assert lost.name.removeprefix("bf16_") in problems
    assert {path: row["shape"] for path, row in rows.items()} == {
        path: row["shape"] for path, row in expected(name).items()
    }
    absent = set()
    for path in rows:
        target = tmp_path / f"{path}.npy"
        if "no data" in run("export", folder, path, "-o", target, status=None).stderr:
            absent.add(path)
        else:
            want = values(FOLDER / f"{name}.safetensors", path)
            np.testing.assert_array_equal(np.load(target), want, path)
    assert absent & {"embed.weight", "mix.weight"}
    assert not absent & {"frozen.weight", "shift"}


def test_a_lost_model_file_of_stage_3_takes_only_the_frozen_values(tmp_path):
    folder = copy("stage3_bf16_3", tmp_path)
    rank_file(folder, 1, "model").unlink()
    assert "zero_pp_rank_1_mp_rank_00_model_states.pt" in damaged_summary(folder)[1]
    assert "no data" in run("show", folder, "frozen.weight", status=2).stderr
    assert "no data" not in run("show", folder, "mix.weight", status=None).stderr


def test_without_a_model_file_the_refusal_names_it(tmp_path):
    folder = copy("stage2_bf16_3", tmp_path)
    (folder / TAG / "mp_rank_00_model_states.pt").unlink()
    assert "mp_rank_00_model_states.pt is missing" in refusal("summary", folder)


def test_a_rank_of_another_run_is_not_joined(tmp_path):
    folder = copy("stage3_bf16_3", tmp_path)
    shutil.copy(rank_file(FOLDER / "stage3_fp16_2", 1, "optim"), rank_file(folder, 1, "optim"))
    assert "another run" in damaged_summary(folder)[1]


@pytest.mark.parametrize("name", ["stage2_bf16_3", "stage3_bf16_3"])
def test_shapes_that_do_not_fill_the_vectors_give_no_values(tmp_path, name):
    folder = copy(name, tmp_path)
    for path in (folder / TAG).glob("*model_states.pt"):
        rewrite(path, lambda member, data: data.replace(b"K\x0bK\x05\x86", b"K\x09K\x05\x86"))
    assert "do not add up" in damaged_summary(folder)[1]
    assert "no data" in run("show", folder, "mix.weight", status=2).stderr


def test_latest_chooses_among_the_tags(tmp_path):
    folder = copy("stage3_fp16_2", tmp_path)
    shutil.copytree(FOLDER / "stage2_bf16_3" / TAG, folder / "global_step9")
    found = report("summary", folder)
    assert found["totals"]["params"] == PARAMS
    assert {doubt["kind"] for doubt in found["doubts"]} == {"left_out"}
    assert all("global_step9" in doubt["message"] for doubt in found["doubts"])
    for tag, name in (TAG, "stage3_fp16_2"), ("global_step9\n", "stage2_bf16_3"):
        (folder / "latest").write_text(tag)
        want = values(FOLDER / f"{name}.safetensors", "mix.weight")
        np.testing.assert_array_equal(values(folder, "mix.weight"), want)
    (folder / "latest").write_text("global_step10")
    assert "global_step10" in refusal("summary", folder)


@pytest.mark.parametrize("gathered", [False, True])
def test_a_trainers_folder_counts_the_model_once(tmp_path, gathered):
    folder = copy("stage3_bf16_3", tmp_path)
    for name in "scheduler.pt", "rng_state_0.pth":
        shutil.copy(FIXTURES / "pytorch" / "bare.pt", folder / name)
    if gathered:
        write_arrays(folder / "model.safetensors", {"weight": (PARAMS,)})
    assert report("summary", folder)["totals"]["params"] == PARAMS
    assert ("weight" in tensors(folder)) == gathered


def test_a_file_alone_keeps_its_own_paths_and_says_what_it_lacks():
    run_folder = FOLDER / "stage3_bf16_3"
    model_file = rank_file(run_folder, 0, "model")
    rows = tensors(model_file)
    assert rows["module.mix.weight"]["shape"] == [0]
    assert not any(row.get("tied_to") for row in rows.values())
    assert "optim_states.pt" in report("summary", model_file)["doubts"][0]["message"]
    assert "optimizer_state_dict.fp32_flat_groups.0" in tensors(rank_file(run_folder, 0, "optim"))
    assert "module.mix.weight" in tensors(
        FOLDER / "stage2_bf16_3" / TAG / "mp_rank_00_model_states.pt"
    )


def test_slices_of_a_model_are_parts_in_doubt(tmp_path):
    folder = copy("stage2_fp16_2", tmp_path)
    for path in list((folder / TAG).iterdir()):
        shutil.copy(path, path.with_name(path.name.replace("mp_rank_00", "mp_rank_01")))
    assert {"mp_rank_00.mix.weight", "mp_rank_01.mix.weight"} <= set(tensors(folder))
    assert "2 slices" in report("summary", folder)["doubts"][0]["message"]
    assert "by a guess" in output("tree", folder)


@pytest.mark.parametrize("name", ["without_frozen", "bf16_optimizer", "experts", "pipeline"])
def test_other_kinds_of_training(name):
    folder = FOLDER / "kinds" / name
    want = folder.with_suffix(".safetensors")
    found = report("summary", folder)
    assert {row["path"] for row in found["tensors"]} == set(tensors(want))
    assert ("doubts" in found) == (name == "pipeline")
    assert (found["totals"]["trainable"] is None) == (name in ("experts", "pipeline"))
    for path in tensors(want):
        np.testing.assert_array_equal(values(folder, path), values(want, path), path)


def test_a_missing_expert_is_a_problem(tmp_path):
    folder = copy("kinds/experts", tmp_path)
    next(folder.glob("*/*expert_1*")).unlink()
    assert "1 expert" in damaged_summary(folder)[1]


@pytest.mark.parametrize("name", ["stage2_bf16_3", "stage3_bf16_3"])
@pytest.mark.parametrize("gathered", [False, True])
def test_check_finds_an_infinite_moment(tmp_path, name, gathered):
    folder = copy(name, tmp_path)
    if gathered:
        write_arrays(folder / "model.safetensors", {"weight": np.arange(1, 9, dtype=np.float32)})
    assert not [line for line in output("check", folder).splitlines() if line.startswith("error")]
    moment = values(FOLDER / f"{name}.safetensors", "optimizer.state.mix.weight.exp_avg_sq")
    old, new = moment[-1, -1].tobytes(), np.float32("inf").tobytes()
    rewrite(rank_file(folder, 2, "optim"), lambda member, data: data.replace(old, new))
    text = run("check", folder, status=1).stdout
    assert "exp_avg_sq" in text and "zero_pp_rank_2" in text
