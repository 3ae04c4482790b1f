"""Checkpoints that megatron-core wrote, against the whole tensors that it was given."""

import pickle
import shutil
from argparse import Namespace

import numpy as np
import pytest
from helpers import FIXTURES, report, run, tensors, values

FOLDER = FIXTURES / "megatron"
VERSIONS = ["core_0_14", "core_0_21"]
PARAMETERS = 10 * 4 + 2 * (6 * 4 + 4 * 6 + 4)


@pytest.mark.parametrize("name", VERSIONS)
def test_tensors_are_whole(name):
    want = FOLDER / f"{name}.safetensors"
    rows = tensors(FOLDER / name)
    for path, row in tensors(want).items():
        assert (rows[path]["shape"], rows[path]["dtype"]) == (row["shape"], row["dtype"])
        assert rows[path]["kind"] == ("array" if "optimizer" in path else "parameter")
        assert ("layers" in rows[path].get("note", "")) == ("layers" in path)
        np.testing.assert_array_equal(values(FOLDER / name, path), values(want, path))
    assert report("summary", FOLDER / name)["totals"]["parameters"] == PARAMETERS
    assert "input_layernorm: Stacked" in run("tree", FOLDER / name).stdout


@pytest.mark.parametrize("index", ["1, ::-1, ::-1", ":, 1:, 1::3", "0, ::2, 5::-2", "1, 2, 3"])
def test_slices_of_flattened_ranges(index):
    path = "optimizer.state.exp_avg.decoder.layers.mlp.linear_fc2.weight"
    whole = values(FOLDER / "core_0_14.safetensors", path)
    np.testing.assert_array_equal(
        values(FOLDER / "core_0_14", f"{path}[{index}]"), eval(f"whole[{index}]", {"whole": whole})
    )


@pytest.mark.parametrize("name", VERSIONS)
def test_the_arguments_are_metadata_and_empty_extra_states_are_not(name):
    text = run("info", FOLDER / name).stdout
    assert "tensor_model_parallel_size" in text
    assert "linear_fc1._extra_state" not in text


def test_the_tracker_chooses_among_the_iterations(tmp_path):
    folder = shutil.copytree(FOLDER / "core_0_21", tmp_path / "run")
    shutil.copytree(folder / "iter_0000007", folder / "release")
    for word, other in ("7\n", "release"), ("release", "iter_0000007"):
        (folder / "latest_checkpointed_iteration.txt").write_text(word)
        found = report("summary", folder)
        assert found["totals"]["parameters"] == PARAMETERS
        assert found["doubts"]
        assert all(other in doubt["message"] for doubt in found["doubts"])


@pytest.mark.parametrize(("slices", "records_them"), [(1, True), (2, True), (2, False)])
def test_the_slices_of_the_older_layout_are_in_doubt(tmp_path, slices, records_them):
    (tmp_path / "latest_checkpointed_iteration.txt").write_text("3")
    state = {"model": {"weight": np.ones((4, 4), np.float32)}, "checkpoint_version": 3.0}
    if records_them:
        state["args"] = Namespace(tensor_model_parallel_size=slices)
    for rank in range(slices):
        folder = tmp_path / "iter_0000003" / f"mp_rank_0{rank}"
        folder.mkdir(parents=True)
        (folder / "model_optim_rng.pt").write_bytes(pickle.dumps(state))
        (folder / "distrib_optim.pt").write_bytes(pickle.dumps({"param": np.ones(16)}))
    assert report("summary", tmp_path)["totals"]["params"] == 16 * slices
    for source in tmp_path, folder / "model_optim_rng.pt":
        doubts = report("summary", source).get("doubts", [])
        assert any("2 slices" in doubt["message"] for doubt in doubts) == (slices == 2)
