"""Flax's msgpack, on files that flax.serialization wrote."""

import json
import shutil
import tarfile

import numpy as np
import pytest
from helpers import FIXTURES, capped, output, refusal, report, run, tensors, values, write_arrays
from msgpack_files import extension, pack, write
from servers import Server, clean_env

FLAX = FIXTURES / "flax"
LEAVES, STATE = FLAX / "leaves.msgpack", FLAX / "state.msgpack"


def expected(stem):
    arrays = np.load(FLAX / "expected.npz")
    names = [name for name in arrays if name.startswith(f"{stem}:")]
    return {name.split(":")[1].removesuffix(".value"): arrays[name] for name in names}


def ones(*shape):
    return np.ones(shape, np.float32)


@pytest.mark.parametrize("source", [LEAVES, STATE], ids=lambda path: path.stem)
def test_values_are_those_that_flax_restores(source):
    arrays = expected(source.stem)
    assert set(tensors(source)) - {"days"} == set(arrays)
    for path, array in arrays.items():
        found = values(source, path)
        assert found.shape == array.shape and (found == array).all(), path


def test_a_slice_crosses_the_pieces_of_a_large_array():
    assert (
        values(LEAVES, "pieces[::-2, 1:, 3]") == expected("leaves")["pieces"][::-2, 1:, 3]
    ).all()


def test_plain_values_are_metadata():
    metadata = report("info", LEAVES)["metadata"]
    plain = {"int": -300, "large": 2**64 - 1, "real": 0.1, "text": "é", "none": None}
    assert metadata["plain"] == plain
    assert metadata["more"] == {"flag": True, "bytes": "(data of 3 bytes)", "complex": "1+2j"}


def test_a_type_that_is_not_known_is_listed_without_values():
    row = tensors(LEAVES)["days"]
    assert (row["dtype"], row["shape"], row["bytes"]) == ("datetime64[d]", [2], 16)
    assert "cannot be decoded" in refusal("show", LEAVES, "days")


def test_an_optimizers_state_is_no_parameter():
    kinds = {"params": "parameter", "batch_stats": "buffer", "opt_state": "array"}
    for path, row in tensors(STATE).items():
        assert row["kind"] == kinds[path.split(".")[0]], path
    moment = expected("state")["opt_state.0.mu.fc.kernel"]
    assert moment.any() and (values(STATE, "params.fc.kernel@mu") == moment).all()
    assert report("info", STATE)["metadata"]["step"] == 1


def test_numbered_checkpoints_are_a_run(tmp_path):
    for step in (5, 10, 100):
        write(tmp_path / f"checkpoint_{step}", {"params": {"w": ones(2) * step}})
    (tmp_path / "checkpoint_tmp").write_bytes(b"\x81")
    assert values(tmp_path, "params.w").tolist() == [100, 100]
    assert values(tmp_path, "params.w", "--step", 10).tolist() == [10, 10]


@pytest.mark.parametrize("other", ["a.safetensors", "model.fp16.safetensors", "in/a.safetensors"])
def test_other_weights_in_a_folder_come_first(tmp_path, other):
    write(tmp_path / "model.msgpack", {"flax": ones(2)})
    assert list(tensors(tmp_path)) == ["flax"]
    write_arrays(tmp_path / other, {"other": (2,)})
    assert list(tensors(tmp_path)) == ["other"]
    assert "model.msgpack is in the folder too; name it" in output("info", tmp_path)


def test_an_index_names_tensors_with_slashes(tmp_path):
    names = [f"flax_model-0000{i}-of-00002.msgpack" for i in (1, 2)]
    for i, name in enumerate(names):
        write(tmp_path / name, {"h": {str(i): {"kernel": ones(2, 2)}}})
    index = {"weight_map": {f"h/{i}/kernel": name for i, name in enumerate(names)}}
    (tmp_path / "flax_model.msgpack.index.json").write_text(json.dumps(index))
    assert list(tensors(tmp_path)) == ["h.0.kernel", "h.1.kernel"]
    assert not report("info", tmp_path).get("mismatches")
    (tmp_path / names[1]).unlink()
    assert list(tensors(tmp_path, status=2)) == ["h.0.kernel", "h.1.kernel"]


def test_it_opens_in_an_archive_and_under_any_name(tmp_path):
    with tarfile.open(tmp_path / "run.tar", "w") as archive:
        archive.add(STATE, "run/checkpoint_1")
    shutil.copy(STATE, tmp_path / "weights.bin")
    for source in ("run.tar", "weights.bin"):
        assert set(tensors(tmp_path / source)) == set(expected("state"))


def test_an_array_of_several_gigabytes_is_listed_from_its_headers(tmp_path):
    path, size = tmp_path / "large.msgpack", 2**30
    start = {"__msgpack_chunked_array__": b"\xc3", "shape": {"0": 5, "1": size}, "chunks": b"\x85"}
    with path.open("wb") as file:
        file.write(pack({"table": start}))
        for i in range(5):
            file.write(pack(str(i)) + extension((size,), "uint8", size))
            file.seek(size - 1, 1)
            file.write(bytes([i + 1]))
    assert tensors(path, preexec_fn=capped)["table"]["shape"] == [5, size]
    assert values(path, "table[:, -1]").tolist() == [1, 2, 3, 4, 5]


def test_a_remote_file_is_listed_without_its_values(tmp_path):
    layer = {"kernel": ones(512, 512), "bias": ones(512)}
    path = write(tmp_path / "model.msgpack", {f"layers_{i}": layer for i in range(24)})
    with Server(tmp_path, lockstep=True) as server:
        assert len(tensors(server.url(path.name), env=clean_env(tmp_path / "home"))) == 48
        assert server.bytes < path.stat().st_size / 20
        assert server.round_trips < 12


def test_a_cut_file_keeps_what_came_before(tmp_path):
    data = pack({"a": ones(4), "b": ones(100), "c": ones(4)})
    path = write(tmp_path / "cut.msgpack", data[:300])
    assert "cut short at 300 bytes" in run("summary", path, status=2).stderr
    assert list(tensors(path, status=2)) == ["a", "b"]
    assert "its file is cut short" in run("show", path, "b", status=2).stderr
    assert "1., 1., 1., 1." in output("show", path, "a", status=None)


def test_arrays_that_lie_elsewhere_are_a_doubt(tmp_path):
    path = write(tmp_path / "checkpoint_1", {"a": ones(2), "b": "//GDAPlaceholder:b"})
    assert "refers to 1 array in folders beside it" in output("info", path)


def pieces(shape, chunks):
    return {"a": {"__msgpack_chunked_array__": b"\xc3", "shape": shape, "chunks": chunks}}


def test_a_variable_in_pieces_is_named_as_a_small_one(tmp_path):
    large = pieces({"0": 4}, {"0": ones(2), "1": ones(2)})["a"]
    path = write(tmp_path / "m", {"large": {"value": large}, "small": {"value": ones(2)}})
    assert sorted(tensors(path)) == ["large", "small"]


@pytest.mark.parametrize(
    ("tree", "words"),
    [
        ({"a": 1}, "no arrays"),
        ({"a": extension((3,), "float32", 4) + b"1234"}, "at 'a': it has 4 bytes"),
        ({"a": extension((-1,), "float32", 0)}, "negative"),
        ({"a": extension((1,) * 33, "uint8", 1) + b"1"}, "limit of 32"),
        ({"a": {"\0": ones(1)}}, "a key has a NUL"),
        ({"a": b"\xc1"}, "no msgpack at offset"),
        ({"a": b"\x91" * 300}, "limit of 256"),
        ({"a": {"b" * 5000: 1}}, "limit of 4,096"),
        ({"a": b"\xdd\xff\xff\xff\xff\1"}, "cut short"),
        (pieces({"0": 5}, {"0": ones(2), "1": ones(2)}), "it has 16 bytes"),
        (pieces({"0": 4}, {"0": ones(2), "2": ones(2)}), "an item '2'"),
        (pieces({"0": 4}, {"0": ones(2), "1": np.ones(2, np.int32)}), "do not belong"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_one_line(tmp_path, tree, words):
    assert words in refusal("info", write(tmp_path / "bad.msgpack", tree), preexec_fn=capped)
