"""Orbax checkpoints and zarr arrays. The expected arrays are what their libraries read back."""

import json
import shutil
import struct
import zlib

import numpy as np
import pytest
from helpers import output, refusal, report, run, tensors, values, write_arrays
from mock_s3 import KEYS, MockS3
from orbax_files import assert_holds, unpack
from servers import Server, clean_env

CASES = [
    "assorted-ocdbt-2",
    "assorted-files-3",
    "uncompressed",
    "version_1",
    "run",
    "composite",
    "nnx_model",
    "processes",
    "deep_index",
    "early",
    "zarr_2",
    "zarr_3",
]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return unpack(tmp_path_factory.mktemp("orbax"))


@pytest.fixture
def copy(saved, tmp_path):
    return lambda name, to=None: shutil.copytree(saved / name, tmp_path / (to or name))


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def info(source, *flags):
    return report("info", source, *flags, status=None)


def kinds(source):
    return {path: row["kind"] for path, row in tensors(source).items()}


@pytest.mark.parametrize("name", CASES)
def test_arrays_are_those_of_the_library(saved, name):
    assert_holds(saved / name, saved / f"{name}.npz")
    assert not info(saved / name)["problems"]
    assert name == "run" or run("summary", saved / name).stderr == ""


def test_listed_leaves_may_be_in_msgpack(saved, copy):
    def leaf(name, is_elsewhere):
        keys = [{"key": "dense"}, {"key": name}]
        value = {"value_type": "jax.Array", "skip_deserialize": is_elsewhere}
        return {"key_metadata": keys, "value_metadata": value}

    folder = copy("early")
    leaves = {"bias": leaf("bias", True), "kernel": leaf("kernel", False)}
    (folder / "_METADATA").write_text(json.dumps({"tree_metadata": leaves}))
    assert_holds(folder, saved / "early.npz")


def test_a_slice_crosses_chunks(saved):
    shown = report("show", saved / "processes", "wide[6:10, 38:42]")["values"]
    wanted = np.load(saved / "processes.npz")["wide"][6:10, 38:42]
    np.testing.assert_array_equal(np.float32(shown).reshape(4, 4), wanted)


@pytest.mark.parametrize("name", ["_METADATA", "_CHECKPOINT_METADATA", "manifest.ocdbt"])
def test_each_of_its_own_files_opens_the_whole(saved, name):
    assert tensors(saved / "processes" / name).keys() == {"wide", "small"}


def test_what_is_no_array_is_metadata(saved):
    metadata = info(saved / "version_1")["metadata"]
    assert (metadata["step"], metadata["rate"], metadata["name"]) == (3, 0.25, "hello")
    assert metadata["custom_metadata"] == {"author": "me"}
    assert info(saved / "composite")["metadata"]["settings"] == {"depth": 2}
    metadata = info(saved / "run")["metadata"]
    assert metadata["run_metadata"] == {"width": 4} and metadata["metrics"]["loss"] == 1


def test_a_config_beside_the_arrays_is_read(copy):
    folder = copy("processes")
    (folder / "config.json").write_text('{"n_layer": 2}')
    assert info(folder)["metadata"]["config"] == {"n_layer": 2}


def test_notes_tell_of_sharding_and_keys(saved):
    source = saved / "assorted-ocdbt-2"
    assert "P('data', 'model') over data=2, model=4" in run("show", source, "grid").stderr
    assert "P(('data', 'model'))" in run("show", source, "rows").stderr
    assert "PRNG key (threefry2x32)" in run("show", source, "key").stderr


def test_slashes_in_keys_make_modules(saved):
    assert "linear_0 (6)" in output("tree", saved / "assorted-ocdbt-2")


def test_parameters_come_first(saved):
    tops = dict.fromkeys(path.split(".")[0] for path in tensors(saved / "run"))
    assert list(tops) == ["step", "params", "batch_stats", "opt_state"]


def test_only_parameters_count_as_such(saved):
    for path, kind in kinds(saved / "run").items():
        wanted = {"params": "parameter", "batch_stats": "buffer"}.get(path.split(".")[0], "array")
        assert kind == wanted, path
    found = kinds(saved / "nnx_model")
    assert {path for path in found if found[path] == "parameter"} == {
        f"model.layers.{name}" for name in ("0.kernel", "0.bias", "1.scale", "1.bias")
    }
    assert found["model.layers.1.var"] == "buffer"
    assert set(kinds(saved / "zarr_3").values()) == {"array"}


def test_the_plan_and_the_map_tell_state_from_weights(saved):
    arrays = np.load(saved / "run.npz")
    state = sum(arrays[path].nbytes for path in arrays if path.startswith("opt_state"))
    [device] = report("plan", saved / "run")["devices"]
    assert device["optimizer"] == state
    assert device["weights"] == sum(one.nbytes for one in arrays.values()) - state
    drawn = output("map", saved / "run")
    assert "Dense_0" in drawn and "opt_state" not in drawn


@pytest.mark.parametrize(
    "name, asked, stored",
    [
        ("run", "params.Dense_1.kernel@nu", "opt_state.0.nu.Dense_1.kernel"),
        ("composite", "params.Dense_0.bias@trace", "opt_state.1.0.trace.Dense_0.bias"),
        ("nnx_model", "model.layers.1.scale@mu", "optimizer.opt_state.0.mu.layers.1.scale"),
    ],
)
def test_optax_state_goes_by_its_parameter(saved, name, asked, stored):
    wanted = np.load(saved / f"{name}.npz")[stored]
    np.testing.assert_array_equal(values(saved / name, asked), wanted)


def test_only_optaxs_fields_hold_squares(tmp_path):
    negative = np.float32([-1, 1])
    torch = {"optimizer.state.attention.v.weight.exp_avg": negative}
    output("check", write_arrays(tmp_path / "torch.safetensors", torch))
    optax = {"optimizer.inner_states.slow.inner_state.0.nu.dense.bias": negative}
    found = output("check", write_arrays(tmp_path / "optax.safetensors", optax), status=1)
    assert "average of squares" in found


def test_a_managers_folder_is_a_run(saved):
    assert_holds(saved / "run", saved / "run@1.npz", "--step", 1)
    assert "--step takes 1, 2, 3" in refusal("info", saved / "run", "--step", 4)
    history = report("history", saved / "run")
    assert history["steps"] == [
        {"step": step, "loss": 3 / step, "eval.accuracy": step / 4} for step in (1, 2, 3)
    ]


def test_a_diff_of_steps_is_about_the_weights(saved):
    steps = saved / "run" / "1", saved / "run" / "2"
    names = [name for name, kind in kinds(steps[0]).items() if kind != "array"]
    old, new = (np.concatenate([values(step, name).ravel() for name in names]) for step in steps)
    error = np.linalg.norm(new - old) / np.linalg.norm(old[:34])  # the buffers have not changed

    def diff(*arguments):
        return run("diff", *steps, *arguments, status=1).stdout

    lines = diff().splitlines()
    assert lines[1].startswith("params ")
    assert lines[-1].endswith(f"{error:.4g} in the weights, without the training state")
    found = json.loads(diff("--json"))
    assert {one["path"] for one in found["tensors"][: len(names)]} == set(names)
    assert (found["totals"]["covers"], found["totals"]["count"]) == ("weights", old.size)
    assert diff("opt_state").endswith(" in all\n")
    assert diff("batch_stats", "step").endswith("only training state has changed values\n")


def test_the_metadata_of_an_earlier_manager_is_no_checkpoint(copy):
    folder = copy("run")
    (folder / "metadata/_ROOT_METADATA").unlink()
    (folder / "metadata/_CHECKPOINT_METADATA").write_text("{}")
    (folder / "metadata/metadata").write_text('{"width": 5}')
    assert values(folder, "step") == 3
    assert info(folder)["metadata"]["run_metadata"] == {"width": 5}


def test_steps_may_have_a_prefix_or_no_record(copy, tmp_path):
    for step in (1, 2):
        copy(f"run/{step}", f"prefixed/model_{step:03}")
        copy(f"run/{step}/default", f"old/{step}/default")
    for name in ("prefixed", "old"):
        assert values(tmp_path / name, "step") == 2
        assert values(tmp_path / name, "step", "--step", 1) == 1


def test_a_step_that_is_being_saved_is_passed_over(copy):
    folder = copy("run")
    unfinished = (folder / "3").rename(folder / "3.orbax-checkpoint-tmp")
    assert values(folder, "step") == 2
    assert any("being saved" in note for note in info(folder)["notes"])
    assert f"warning  {unfinished} is in the folder too: a checkpoint" in output("check", folder)
    (unfinished / "default/manifest.ocdbt").unlink()
    (unfinished / "default").rename(unfinished / "default.orbax-checkpoint-tmp")
    assert "unfinished" in info(unfinished)["problems"][0]
    assert output("show", unfinished, "step", status=None).startswith("3")


def test_a_step_that_was_never_committed_gives_way(copy):
    folder = copy("run")
    (folder / "3/commit_success.txt").unlink()
    edit_json(folder / "3/_CHECKPOINT_METADATA", lambda m: m.update(commit_timestamp_nsecs=None))
    assert any("not marked as committed" in note for note in info(folder)["notes"])
    (folder / "3/default/manifest.ocdbt").unlink()
    assert output("show", folder, "step").startswith("2")
    assert "checkpoint is incomplete" in run("summary", folder).stderr


def test_the_databases_of_processes_are_read_before_their_merge(saved, copy):
    folder = copy("processes")
    (folder / "manifest.ocdbt").unlink()
    assert "Orbax cannot restore it" in info(folder)["problems"][0]
    wanted = np.load(saved / "processes.npz")["wide"]
    shown = report("show", folder, "wide", status=None)["values"]
    np.testing.assert_array_equal(np.float32(shown).reshape(wanted.shape), wanted)


def test_the_share_of_one_process_is_not_filled_with_zeros(saved, copy):
    assert "open the folder above" in refusal("info", saved / "processes/ocdbt.process_0")
    folder = copy("processes")
    (folder / "manifest.ocdbt").unlink()
    shutil.rmtree(folder / "ocdbt.process_1")
    assert "lacks 2 of its 4 chunks" in refusal("show", folder, "wide")


def test_other_weights_are_still_the_model(copy, tmp_path):
    copy("run", "both/jax")
    write_arrays(tmp_path / "both/hf/model.safetensors", {"w": (2,)})
    write_arrays(copy("processes") / "model.safetensors", {"w": (2,)})
    copy("run", "rare/jax")
    write_arrays(tmp_path / "rare/model.sft", {"w": (2,)})
    write_arrays(copy("deep_index") / "hf/model.safetensors", {"w": (2,)})
    for name in ("both", "processes", "rare", "deep_index"):
        assert list(tensors(tmp_path / name)) == ["w"]
        assert "is in the folder too" in run("summary", tmp_path / name).stderr
    np.save(copy("run") / "norms.npy", np.ones(2))
    assert "params.Dense_0.bias" in tensors(tmp_path / "run")


@pytest.mark.parametrize("marker", ["_METADATA", ".zgroup", "zarr.json", ".zarray"])
def test_a_stray_marker_hides_no_weights(tmp_path, marker):
    write_arrays(tmp_path / "final/model.safetensors", {"w": (2,)})
    (tmp_path / marker).write_text("{}")
    assert list(tensors(tmp_path)) == ["w"]


@pytest.mark.parametrize("name", ["assorted-files-3", "zarr_2"])
def test_weights_between_the_folders_of_arrays_are_found(copy, name):
    folder = copy(name)
    write_arrays(folder / "zz/model.safetensors", {"w": (2,)})
    assert list(tensors(folder)) == ["w"]
    assert "is in the folder too" in run("summary", folder).stderr


@pytest.mark.parametrize("name", ["norms.npz", "optimizer.pt", "old/optimizer.pt"])
def test_files_that_would_open_alone_are_said_to_be_left_out(copy, name):
    folder = copy("processes")
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_bytes(b"PK")
    result = run("summary", folder)
    assert "1 file left out" in result.stdout
    assert f"{name} is in the folder too; name it to open it" in result.stderr


def test_zarr_arrays_open_alone_and_side_by_side(saved, copy, tmp_path):
    wanted = np.load(saved / "zarr_2.npz")["fortran"]
    np.testing.assert_array_equal(values(copy("zarr_2/fortran", "x.zarr"), "x"), wanted)
    for name in ("encoder.kernel", "decoder.kernel"):
        copy("zarr_2/fortran", f"loose/{name}")
    assert kinds(tmp_path / "loose") == {
        "encoder.kernel": "parameter",
        "decoder.kernel": "parameter",
    }


def test_an_unknown_codec_or_type_is_named(copy):
    folder = copy("zarr_2")
    edit_json(folder / "fortran/.zarray", lambda header: header.update(compressor={"id": "blosc"}))
    edit_json(folder / "nested/.zarray", lambda header: header.update(dtype="<M8[s]"))
    assert tensors(folder)["fortran"]["shape"] == [5, 3, 4]
    assert "blosc" in refusal("show", folder, "fortran")
    assert "datetime8[s]" in refusal("show", folder, "nested")
    edit_json(folder / "nested/.zarray", lambda header: header.update(dtype="<U4"))
    assert tensors(folder)["nested"]["dtype"] == "str4"  # "<u4" is NumPy's uint32


def test_a_missing_chunk_is_zeros_only_where_orbax_left_such_out(copy):
    folder = copy("assorted-files-3")
    (folder / "grid/c/1/3").unlink()
    assert "chunk" in refusal("show", folder, "grid")
    edit_json(folder / "_METADATA", lambda m: m.pop("store_array_data_equal_to_fill_value"))
    grid = values(folder, "grid")
    assert not grid[3:, 6:].any() and grid[:3].all()


@pytest.mark.parametrize(
    ("dtype", "fill", "value"),
    [
        ("<f2", "NaN", np.nan),
        (">f2", -2.5, -2.5),
        ("bfloat16", "Infinity", np.inf),
        ("float8_e4m3fn", 1, 1),
        ("<c8", [1, -2], 1 - 2j),
        (">i2", -3, -3),
    ],
)
def test_a_chunk_that_is_not_stored_has_the_fill_value(tmp_path, dtype, fill, value):
    header = {"zarr_format": 2, "shape": [3], "chunks": [2], "dtype": dtype, "fill_value": fill}
    (tmp_path / "a").mkdir()
    (tmp_path / "a/.zarray").write_text(json.dumps(header))
    np.testing.assert_array_equal(values(tmp_path / "a", "a"), [value] * 3)


def test_a_long_chunk_at_the_edge_is_held_to_its_checksum(tmp_path):
    header = {"zarr_format": 2, "shape": [9], "chunks": [5 << 20], "dtype": "|u1"}
    (tmp_path / "a").mkdir()
    (tmp_path / "a/.zarray").write_text(json.dumps({**header, "compressor": {"id": "zlib"}}))
    stored = zlib.compress(b"123456789".ljust(5 << 20, b"\0"), 0)
    (tmp_path / "a/0").write_bytes(stored)
    assert values(tmp_path / "a", "a").tobytes() == b"123456789"
    (tmp_path / "a/0").write_bytes(stored.replace(b"12345", b"12045"))
    assert "incorrect data check" in run("check", tmp_path / "a", status=1).stdout


def test_a_missing_array_is_a_problem(copy):
    folder = copy("assorted-files-3")
    shutil.rmtree(folder / "large")
    assert "'large': its zarr.json is missing" in info(folder)["problems"][0]
    assert "grid" in tensors(folder, status=None)


def test_a_missing_array_of_an_early_checkpoint_is_told(copy):
    path = copy("early") / "checkpoint"
    one_more = b"\xa1b\xafPLACEHOLDER://b"
    path.write_bytes(b"\x82" + path.read_bytes().removeprefix(b"\x81") + one_more)
    assert "refers to 1 value with no array" in run("summary", path.parent).stderr


def test_a_missing_item_is_told(copy):
    folder = copy("composite")
    shutil.rmtree(folder / "opt_state")
    assert "lists the item 'opt_state'" in run("summary", folder).stderr


@pytest.mark.parametrize("harm, said", [("unlink", "o such file"), ("cut", "cut short at 100")])
def test_a_lost_data_file_leaves_the_other_arrays(saved, copy, harm, said):
    folder = copy("processes")
    [lost] = [each for each in info(folder)["files"] if "process_1" in each["path"]]
    path = folder / lost["path"]
    path.unlink() if harm == "unlink" else path.write_bytes(path.read_bytes()[:100])
    assert said in info(folder)["problems"][0]
    assert run("show", folder, "wide", status=2).stdout == ""
    shown = report("show", folder, "small", status=None)["values"]
    assert np.float32(shown).tobytes() == np.load(saved / "processes.npz")["small"].tobytes()


def test_a_damaged_index_is_refused(copy):
    folder = copy("processes")
    [node] = (folder / "d").iterdir()
    whole = node.read_bytes()
    node.write_bytes(whole[:50] + bytes([whole[50] ^ 1]) + whole[51:])
    assert "wrong checksum" in refusal("info", folder)
    node.write_bytes(whole[:50])
    assert "cut short" in refusal("info", folder)


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF


def test_names_cannot_leave_the_folder(copy):
    manifest = copy("deep_index") / "manifest.ocdbt"
    record = manifest.read_bytes()[:-4].replace(b"d/", b"/d", 1)
    manifest.write_bytes(record + struct.pack("<I", crc32c(record)))
    assert "outside its folder" in refusal("info", manifest)
    folder = copy("assorted-files-3")
    text = (folder / "_METADATA").read_text()
    (folder / "_METADATA").write_text(text.replace('"key": "large"', '"key": "../large"'))
    (folder / "large").rename(folder.parent / "large")
    assert "leads out of the folder" in info(folder)["problems"][0]


@pytest.mark.parametrize("kind", ["tar", "zip"])
@pytest.mark.parametrize("name", ["assorted-files-3", "run"])
def test_in_an_archive(saved, tmp_path, name, kind):
    archive = shutil.make_archive(tmp_path / "m", kind, saved, name)
    assert output("stats", archive) == output("stats", saved / name)
    if name == "run":
        assert report("history", archive) == report("history", saved / name)


@pytest.mark.parametrize("name, requests", [("run", 10), ("assorted-files-3", 24)])
def test_in_a_bucket(saved, tmp_path, name, requests):
    with MockS3(saved.parent) as server:
        env = clean_env(tmp_path, AWS_ENDPOINT_URL=server.origin, **KEYS)
        source = f"s3://{saved.name}/{name}/"
        assert output("summary", source, env=env) == output("summary", saved / name)
        assert len(server.log) <= requests
        assert output("stats", source, env=env) == output("stats", saved / name)


@pytest.mark.parametrize(
    "path", ["processes/_METADATA", "assorted-files-3/_METADATA", "composite/_CHECKPOINT_METADATA"]
)
def test_on_a_server_that_lists_no_folders(saved, tmp_path, path):
    with Server(saved) as server:
        remote = output("stats", server.url(path), env=clean_env(tmp_path))
    assert remote == output("stats", saved / path)
