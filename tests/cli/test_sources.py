"""safetensors, NumPy and folders: what is ordinary opens, and what is broken says why."""

import json
import os
import resource
import struct

import numpy as np
import pytest
from helpers import (
    capped,
    output,
    refusal,
    report,
    run,
    tensors,
    values,
    write_arrays,
    write_document,
    write_header,
)

ONE = {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}


def sharded(folder, count=3, index="model.safetensors.index.json", stem="model"):
    weight_map = {}
    for i in range(count):
        name = f"{stem}-{i + 1:05}-of-{count:05}.safetensors"
        write_arrays(folder / name, {f"layers.{i}.weight": np.full((2, 2), i, np.float32)})
        weight_map[f"layers.{i}.weight"] = name
    document = {"metadata": {"total_parameters": 1}, "weight_map": weight_map}
    (folder / index).write_text(json.dumps(document))
    return folder


def test_odd_but_legal_headers(tmp_path):
    header = {
        "z": {"dtype": "U8", "shape": [2], "data_offsets": [1, 3], "future": 1},
        "empty": {"dtype": "F32", "shape": [0, 3], "data_offsets": [1, 1]},
        "a": {"dtype": "U8", "shape": [], "data_offsets": [0, 1]},
        "__metadata__": None,
    }
    path = write_header(tmp_path / "no extension", b"  " + json.dumps(header).encode(), b"\7\10\11")
    assert (values(path, "a"), values(path, "z").tolist()) == (7, [8, 9])
    assert values(path, "empty").shape == (0, 3)


def test_an_unknown_type_costs_one_tensor(tmp_path):
    header = {"a": ONE, "b": {"dtype": "F3_NEW", "shape": [8], "data_offsets": [4, 7]}}
    path = write_header(tmp_path / "m", header, struct.pack("<f", 2) + b"abc")
    assert (tensors(path)["b"]["dtype"], tensors(path)["b"]["bytes"]) == ("f3_new", 3)
    assert values(path, "a") == [2]
    assert "f3_new cannot be decoded" in refusal("show", path, "b")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"hello, this is not a model", "unknown format"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"),
        (b"<!DOCTYPE html><html>", "web page"),
        (struct.pack("<Q", 500) + b'{"a": ', "cut short"),
        (struct.pack("<Q", 6) + b'{"a" 1', "bad JSON"),
        (struct.pack("<Q", 10**9) + b"{}", "limit of 100,000,000"),
        (b"\x93NUMPY\1\0\x60\0{'descr'", "cut short"),
        (b"PK\3\4" + bytes(100), "cut short"),
        (b'{"hidden_size": 8}', "not a model document"),
    ],
)
def test_what_cannot_be_opened(tmp_path, content, cause):
    (tmp_path / "model.safetensors").write_bytes(content)
    for source in (tmp_path / "model.safetensors", tmp_path):
        message = refusal("summary", source, preexec_fn=capped)
        assert cause in message
        assert "model.safetensors" in message


@pytest.mark.parametrize("metadata", ['{"a": NaN}', r'{"a": "x\u0000y"}', "{}"])
def test_a_long_header_is_read_member_by_member(tmp_path, metadata):
    empty = json.dumps({"dtype": "U8", "shape": [0], "data_offsets": [0, 0]})
    members = [f'"t{i}" : {empty}' for i in range(300)]
    members.insert(100, f'"__metadata__":{metadata}')
    text = ("{\r\n" + " ,\t".join(members) + "\n}  ").encode()
    assert list(tensors(write_header(tmp_path / "m", text))) == [f"t{i}" for i in range(300)]
    for broken in (text + b"x", text.replace(b"\n}", b",}"), text.replace(b'"t200"', b"200")):
        assert "bad JSON at byte" in refusal("summary", write_header(tmp_path / "m", broken))
    assert "ends early" in refusal("summary", write_header(tmp_path / "m", text[:-3]))


def test_missing_and_special_paths(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to("nowhere")
    assert "absent: no such file" in refusal("tree", tmp_path / "absent")
    assert "not a regular file" in refusal("tree", tmp_path / "pipe")
    assert "a link to a file that is missing" in refusal("tree", tmp_path / "link")
    assert "no weights in this folder" in refusal("tree", tmp_path)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"shape": [2]}, "needs 8 bytes"),
        ({"shape": [-1]}, "negative"),
        ({"shape": [1.5]}, "whole numbers"),
        ({"shape": [1] * 33}, "limit of 32"),
        ({"shape": [2**40, 2**40]}, "limit of 1,099,511,627,776 elements"),
        ({"data_offsets": [4, 0]}, "data_offsets"),
        ({"data_offsets": [0, 2**63]}, "data_offsets"),
        ({}, "overlap"),
    ],
)
def test_a_bad_entry_is_named_and_the_rest_is_shown(tmp_path, entry, cause):
    path = write_header(tmp_path / "m", {"good": ONE, "bad": {**ONE, **entry}}, bytes(8))
    result = run("summary", path, status=2, preexec_fn=capped)
    assert cause in result.stderr
    assert "'bad'" in result.stderr
    assert "good" in result.stdout


def test_a_half_downloaded_file_lists_its_tensors(tmp_path):
    path = write_arrays(tmp_path / "m", {"a": np.float32([1, 2]), "b": (100,)})
    path.write_bytes(path.read_bytes()[:-50])
    rows = tensors(path, status=2)
    assert ("no_data" in rows["a"], "no_data" in rows["b"]) == (False, True)
    assert "1 tensor without data" in output("summary", path, status=2)
    assert values(path, "a").tolist() == [1, 2]
    assert "cut short" in refusal("show", path, "b")


def test_a_folder_opens_by_any_of_its_names(tmp_path):
    folder = sharded(tmp_path / "modèle one")
    write_arrays(folder / "consolidated.safetensors", {"stale": (3,)})
    shard = folder / "model-00002-of-00003.safetensors"
    for source in (folder, f"{folder}/", folder / "model.safetensors.index.json", shard):
        assert list(tensors(source)) == [f"layers.{i}.weight" for i in range(3)]
        assert report("summary", source)["totals"]["params"] == 12
    assert list(tensors(shard, "--alone")) == ["layers.1.weight"]
    assert values(folder, "layers.2.weight")[0, 0] == 2


def test_a_missing_shard(tmp_path):
    (sharded(tmp_path) / "model-00002-of-00003.safetensors").unlink()
    assert "model-00002-of-00003.safetensors: this shard is missing" in refusal("tree", tmp_path)
    summary = report("summary", tmp_path, status=2)
    assert [row["shape"] for row in summary["tensors"]] == [[2, 2], None, [2, 2]]
    assert summary["totals"]["lower_bound"]
    assert "at least 8 params" in output("summary", tmp_path, status=2)
    (tmp_path / "model.safetensors.index.json").unlink()
    assert "00002-of-00003" in refusal("tree", tmp_path)


def test_an_index_that_swaps_two_shards(tmp_path):
    index = sharded(tmp_path / "part") / "model.safetensors.index.json"
    sharded(tmp_path / "other")
    assert report("info", tmp_path)["mismatches"] == []
    names, shards = zip(*json.loads(index.read_text())["weight_map"].items(), strict=True)
    index.write_text(json.dumps({"weight_map": dict(zip(names, shards[::-1], strict=True))}))
    first, last = report("info", tmp_path)["mismatches"]
    assert "'part.layers.0.weight' in model-00003" in first
    assert "'part.layers.2.weight' in model-00001" in last


def test_the_only_shard_so_far_is_not_taken_for_the_model(tmp_path):
    shard = write_arrays(tmp_path / "model-00001-of-00003.safetensors", {"a": (2,)})
    assert "00002-of-00003" in refusal("tree", tmp_path)
    assert "one of 3 shards" in output("info", shard)


@pytest.mark.parametrize("total", [2, 3])
@pytest.mark.parametrize("indexed", [False, True])
def test_shards_that_count_from_zero(tmp_path, total, indexed):
    places = {f"t{i}": f"model-{i:05}-of-{total:05}.safetensors" for i in range(3)}
    for name, file in places.items():
        write_arrays(tmp_path / file, {name: (1,)})
    if indexed:
        (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    for source in (tmp_path, tmp_path / places["t0"], tmp_path / places["t2"]):
        assert list(tensors(source)) == list(places)


def test_a_whole_file_wins_over_an_index_that_does_not_list_it(tmp_path):
    index = sharded(tmp_path) / "model.safetensors.index.json"
    write_arrays(tmp_path / "model.safetensors", {"merged": (1,)})
    assert list(tensors(tmp_path)) == ["merged"]
    assert "index.json is in the folder too" in output("info", tmp_path)
    write_arrays(tmp_path / "extra.safetensors", {"head": (1,)})
    places = {"merged": "model.safetensors", "head": "extra.safetensors"}
    index.write_text(json.dumps({"weight_map": places}))
    assert list(tensors(tmp_path)) == ["head", "merged"]


def test_the_files_of_all_ranks_open(tmp_path):
    write_arrays(tmp_path / "consolidated.00.pth", {"w": (2,)})
    assert list(tensors(tmp_path)) == ["w"]
    write_arrays(tmp_path / "consolidated.01.pth", {"w": (2,)})
    assert list(tensors(tmp_path)) == ["consolidated.00.w", "consolidated.01.w"]


def test_an_index_cannot_leave_its_folder(tmp_path):
    write_arrays(tmp_path / "secret.safetensors", {"a": (1,)})
    index = sharded(tmp_path / "m") / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": {"a": "../secret.safetensors"}}))
    assert "not a file in its folder" in refusal("tree", index)


def test_variants(tmp_path):
    sharded(tmp_path, 3)
    sharded(tmp_path, 2, "model.safetensors.index.fp16.json", "model.fp16")
    assert (len(tensors(tmp_path)), len(tensors(tmp_path, "--variant", "fp16"))) == (3, 2)
    assert "index.fp16.json is in the folder too" in output("info", tmp_path)
    assert "no weights of variant 'q4'" in refusal("tree", tmp_path, "--variant", "q4")


def test_a_download_cache_with_chained_links(tmp_path):
    repository = tmp_path / "models--someone--tiny"
    snapshot = sharded(repository / "snapshots" / "abc")
    (snapshot / "config.json").write_text('{"architectures": ["TinyModel"]}')
    for folder in (repository / "blobs", repository / "refs", tmp_path / "store"):
        folder.mkdir()
    (repository / "refs" / "main").write_text("abc")
    (repository / "snapshots" / "older").mkdir()
    for number, path in enumerate(sorted(snapshot.iterdir())):
        path.rename(tmp_path / "store" / str(number))
        (repository / "blobs" / str(number)).symlink_to(f"../../store/{number}")
        path.symlink_to(f"../../blobs/{number}")
    for source in (repository, snapshot, snapshot / "model-00001-of-00003.safetensors"):
        assert output("tree", source).startswith("TinyModel (12 params)")
    assert report("tree", repository)["name"] == "someone/tiny"


@pytest.mark.parametrize(
    ("variable", "below"),
    [
        ("HF_HUB_CACHE", "."),
        ("HF_HOME", "hub"),
        ("XDG_CACHE_HOME", "huggingface/hub"),
        ("HOME", ".cache/huggingface/hub"),
    ],
)
def test_a_downloaded_model_opens_by_its_name(tmp_path, variable, below):
    sharded(tmp_path / below / "models--some-one--tiny-1.5" / "snapshots" / "abc")
    env = {"HF_HUB_CACHE": "", "HF_HOME": "", "XDG_CACHE_HOME": "", variable: str(tmp_path)}
    name = "some-one/tiny-1.5"
    assert output("tree", name, env=env).startswith(f"{name} (12 params)")
    assert "no such model in the Hugging Face cache" in refusal("tree", "some-one/other", env=env)
    for slip in ("tiny-1.5", "someone/tiny-1.5"):
        assert refusal("tree", slip, env=env).endswith(f"cache has {name}")
    assert refusal("tree", "4242", env=env).endswith("write live:4242")
    write_arrays(tmp_path / name, {"w": (5,)})
    assert "(5 params)" in output("tree", name, env=env, cwd=tmp_path)


def test_an_address_is_not_fetched():
    assert "ftp:// is not read" in refusal("tree", "ftp://example.invalid/model.gguf")


def test_a_pipeline_has_a_module_for_each_folder(tmp_path):
    write_arrays(tmp_path / "unet" / "diffusion_pytorch_model.safetensors", {"w": (2,)})
    write_arrays(tmp_path / "unet" / "diffusion_pytorch_model.fp16.safetensors", {"w": (3,)})
    (tmp_path / "unet" / "config.json").write_text('{"_class_name": "UNet"}')
    sharded(tmp_path / "text_encoder", 2)
    (tmp_path / "scheduler").mkdir()
    (tmp_path / "model_index.json").write_text('{"_class_name": "Pipeline"}')
    assert output("tree", tmp_path, "--depth", 1).splitlines() == [
        "Pipeline (10 params; 1 file left out)",
        "  text_encoder (8)",
        "  unet: UNet (2)",
    ]
    assert tensors(tmp_path, "--variant", "fp16")["unet.w"]["shape"] == [3]


def test_an_only_subfolder_with_weights_is_the_model(tmp_path):
    write_arrays(tmp_path / "export" / "model.safetensors", {"w": (2,)})
    (tmp_path / "tokenizer").mkdir()
    (tmp_path / "config.json").write_text('{"architectures": ["Outer"]}')
    assert list(tensors(tmp_path)) == ["w"]
    assert report("info", tmp_path)["metadata"] == {"config": {"architectures": ["Outer"]}}
    (tmp_path / "export" / "config.json").write_text('{"architectures": ["Inner"]}')
    assert report("info", tmp_path)["metadata"] == {"config": {"architectures": ["Inner"]}}
    assert output("tree", tmp_path).startswith("Inner")
    (tmp_path / "model_index.json").write_text("{}")
    assert list(tensors(tmp_path)) == ["export.w"]


def test_metadata_keeps_class_names_and_marks_what_is_rounded(tmp_path):
    metadata = {"args": {"__class__": "argparse.Namespace", "lr": 0.5}, "a": 2**53 - 1}
    path = write_document(tmp_path / "m.json", metadata={**metadata, "b": 2**53 + 1})
    assert "argparse.Namespace 1 key" in output("info", path)
    found = json.loads(output("dump", path))["metadata"]
    assert found == {**metadata, "b": 2.0**53}
    assert (type(found["a"]), type(found["b"])) == (int, float)


def test_a_dump_keeps_each_tensor_in_its_module(tmp_path):
    modules = [{"path": "net.F0.0", "label": "F0.0"}, {"path": "net.head"}]
    listed = [
        {"path": "net.F0.0.weight", "shape": [2], "module": "net.F0.0", "label": "weight"},
        {"path": "prefix__head.bias", "shape": [3], "module": "net.head", "label": "bias"},
        {"path": "onnx::MatMul.7", "shape": [5], "module": "net.head"},
        {"path": "net.head.scale", "shape": [7]},
    ]
    path = write_document(tmp_path / "m.json", modules=modules, tensors=listed)
    tree = output("tree", path, "--tensors")
    assert [line.split()[0].rstrip(":") for line in tree.splitlines()[1:]] == [
        "net",
        "F0.0",
        "weight",
        "head",
        "bias",
        "onnx::MatMul.7",
        "scale",
    ]
    path.write_text(output("dump", path))
    assert output("tree", path, "--tensors") == tree


def test_a_document_may_mention_a_weight_map(tmp_path):
    path = write_document(tmp_path / "m.json", metadata={"weight_map": {}}, tensors=[{"path": "w"}])
    assert list(tensors(path)) == ["w"]


def test_a_document_says_what_it_could_not_use(tmp_path):
    tensor = {"path": "w", "dtype": "float32", "shape": [4], "kind": "Buffer"}
    path = write_document(tmp_path / "m.json", tensors=[tensor])
    kind, size = report("info", path)["notes"]
    assert "'w'" in kind and "'Buffer'" in kind
    assert "'w'" in size and "not counted" in size
    assert report("plan", path)["devices"][0]["lower_bound"]
    path.write_text('{"tenscope": 1,\n "tensors": [],\n}\n')
    assert "on line 3" in refusal("info", path)


def test_json_as_windows_and_python_write_it(tmp_path):
    index = sharded(tmp_path) / "model.safetensors.index.json"
    document = {**json.loads(index.read_text()), "metadata": {"loss": float("nan")}}
    config = {"architectures": ["Net"], "limit": [0.0, float("inf")], "text": "NaN\0!"}
    for path, content in ((index, document), (tmp_path / "config.json", config)):
        path.write_bytes(json.dumps(content, indent=1).replace("\n", "\r\n").encode("utf-8-sig"))
    assert output("tree", tmp_path).startswith("Net (12 params)")
    metadata = report("info", tmp_path)["metadata"]["config"]
    assert (metadata["limit"], metadata["text"]) == ([0, "Infinity"], "NaN␀!")
    (tmp_path / "config.json").write_text("{broken")
    assert "config.json: bad JSON" in output("info", tmp_path)


def test_two_thousand_shards_need_few_descriptors(tmp_path):
    def few():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

    rows = report("stats", sharded(tmp_path, 2000), preexec_fn=few)["tensors"]
    assert [row["max"] for row in rows] == list(range(2000))


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("dtype", ["<f2", ">f8", ">i2", "|u1", "|b1", ">c8", "<c16", ">u8"])
def test_npy_types_and_versions(tmp_path, version, dtype):
    array = (np.arange(24).reshape(2, 3, 4) * (1 + 2j if "c" in dtype else 1)).astype(dtype).T
    with (tmp_path / "x.npy").open("wb") as file:
        np.lib.format.write_array(file, array, version)
    got = values(tmp_path / "x.npy", "x")
    assert got.dtype == array.dtype.newbyteorder("<")
    np.testing.assert_array_equal(got, array)


def test_npz_lists_what_it_cannot_decode(tmp_path):
    record = np.zeros(2, [("shape", "i4"), ("descr", "f4")])
    np.savez(tmp_path / "a.npz", r=record, o=np.array([{}]), s=np.array(["ab"]), n=np.float32(3))
    rows = tensors(tmp_path / "a.npz")
    assert [(row["dtype"], row["shape"]) for row in rows.values()] == [
        ("structured", [2]),
        ("object", [1]),
        ("str2", [1]),
        ("f32", []),
    ]
    assert values(tmp_path / "a.npz", "n") == 3


def test_a_python_2_header(tmp_path):
    header = b"{'descr': '<i2', 'fortran_order': False, 'shape': (2L, 1L), }\n"
    (tmp_path / "x").write_bytes(b"\x93NUMPY\1\0" + bytes([len(header), 0]) + header + b"\1\0\2\0")
    assert values(tmp_path / "x", "x").tolist() == [[1], [2]]
