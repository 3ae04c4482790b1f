"""PyTorch's files, against what PyTorch read from them (tests/fixtures/make_pytorch.py)."""

import json
import pickle
import shutil
import zipfile
from collections import OrderedDict

import numpy as np
import pytest
from helpers import FIXTURES, output, refusal, report, run, tensors, values

FOLDER = FIXTURES / "pytorch"
EXPECTED = np.load(FOLDER / "expected.npz")
SOURCES = sorted({key.split("/")[0] for key in EXPECTED.files})


def expected(source):
    keys = [key for key in EXPECTED.files if key.startswith(f"{source}/")]
    return {key.split("/")[1]: EXPECTED[key] for key in keys}


def column(source, key):
    return {path: row.get(key) for path, row in tensors(FOLDER / source).items()}


def modules(source):
    return {row["path"]: row for row in json.loads(output("dump", FOLDER / source))["modules"]}


def rewritten(source, target, change):
    with zipfile.ZipFile(FOLDER / source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            for member in change(name, old.read(name)):
                new.writestr(*member, zipfile.ZIP_DEFLATED)
    return target


@pytest.mark.parametrize("source", SOURCES)
def test_every_tensor_has_the_values_that_pytorch_reads(source):
    arrays = expected(source)
    assert column(source, "shape") == {path: list(array.shape) for path, array in arrays.items()}
    for path, array in arrays.items():
        np.testing.assert_array_equal(values(FOLDER / source, path), array, err_msg=path)


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("views.pt", "PyTorch"),
        ("views_legacy.pt", "PyTorch"),
        ("script.pt", "TorchScript"),
        ("export.pt2", "torch.export"),
        ("fsdp", "PyTorch distributed"),
        ("dumped.pkl", "pickle"),
    ],
)
def test_format_names(source, name):
    assert report("info", FOLDER / source)["format"] == name


@pytest.mark.parametrize("source", ["views.pt", "views_legacy.pt"])
def test_only_equal_views_of_a_storage_are_tied(source):
    assert {k: v for k, v in column(source, "tied_to").items() if v} == {"tied": "base"}
    assert column(source, "bytes")["expanded"] == 3 * 4


def test_types_have_their_names():
    names = column("types.pt", "dtype")
    assert names["int8"] == "i8" and names["uint8"] == "u8" and names["uint64"] == "u64"
    assert names["float8_e4m3fn"] == "f8e4m3" and names["complex32"] == "c32"
    assert column("quantized.pt", "dtype")["channels"] == "qint8"


def test_float4_counts_values_and_raw_bits_are_integers():
    assert values(FOLDER / "unusual.pt", "float4").tolist() == [[0.5, 1, 6, -6]]
    assert values(FOLDER / "unusual.pt", "bits").tolist() == [1, 515]


def test_sparse_nested_and_meta_tensors():
    source = FOLDER / "unusual.pt"
    rows = tensors(source)
    assert (rows["meta"]["shape"], rows["meta"]["dtype"]) == ([7, 9], "bf16")
    assert "meta device" in refusal("show", source, "meta")
    assert rows["coo"]["shape"] == rows["csr"]["shape"] == [2, 3]
    for name in ("coo", "csr"):
        assert values(source, name).tolist() == [[0, 1.5, 0], [2.5, 0, 0]]
    assert values(source, "coo.values").tolist() == [1.5, 2.5]
    assert values(source, "csr.col_indices").tolist() == [1, 0]
    assert rows["nested"]["shape"] is rows["jagged"]["shape"] is None
    assert values(source, "nested.sizes").tolist() == [[2], [3]]
    assert values(source, "jagged.offsets").tolist() == [0, 2, 5]


def test_a_bare_tensor_is_named_after_its_file():
    assert list(column("bare.pt", "shape")) == ["bare"]


def test_the_top_folder_may_have_any_name_and_members_may_be_deflated(tmp_path):
    def move(name, content):
        yield name.replace("views/", "another name/"), content

    path = rewritten("views.pt", tmp_path / "moved.ckpt", move)
    np.testing.assert_array_equal(values(path, "stepped"), EXPECTED["views.pt/stepped"])


def test_the_device_is_the_one_it_was_saved_from(tmp_path):
    path = tmp_path / "gpu.pt"
    saved = (FOLDER / "views_legacy.pt").read_bytes()
    path.write_bytes(saved.replace(b"X\3\0\0\0cpu", b"X\6\0\0\0cuda:1"))
    assert {row["device"] for row in tensors(path).values()} == {"cuda:1"}


@pytest.mark.parametrize("protocol", range(1, 6))
def test_a_training_checkpoint_keeps_optimizer_state_and_plain_values_apart(protocol):
    source = f"training{protocol}.pt"
    kinds = column(source, "kind")
    assert {kinds[path] for path in kinds if path.startswith("adam.")} == {"array"}
    assert kinds["model.weight"] == "parameter"
    assert set(column(source, "trainable").values()) == {None}
    metadata = report("info", FOLDER / source)["metadata"]
    assert metadata.pop("adam")["param_groups"][0]["betas"] == [0.9, 0.999]
    assert "argparse.Namespace" in metadata.pop("pickle")["imports"]
    assert metadata == {
        "epoch": 7,
        "args": {
            "__class__": "argparse.Namespace",
            "lr": 3e-4,
            "name": "café\n",
            "sizes": [1, 2],
            "on": True,
            "off": None,
        },
        "best": 0.125,
        "seen": [5],
        "blob": r"b'\x00\xff'",
        "seed": -(2**100),
        "device": "torch.device('cuda', 1)",
        "mixed": {"1": "second"},
    }


@pytest.mark.parametrize("source", ["module.pt", "script.pt"])
def test_a_whole_module_records_classes_kinds_and_frozen_flags(source):
    rows, listed = tensors(FOLDER / source), modules(source)
    assert [listed[path]["type"] for path in ("body", "body.1")] == ["Sequential", "ReLU"]
    assert listed["head"]["config"] == "in_features=3, out_features=5, bias=False"
    assert rows["body.2.running_mean"]["kind"] == "buffer"
    assert (rows["body.0.weight"]["trainable"], rows["body.0.bias"]["trainable"]) == (True, False)
    assert rows["head.weight"]["tied_to"] == "embed.weight"
    assert report("info", FOLDER / source)["type"] == "Net"


def test_an_exported_program_has_its_graph():
    graph = report("graph", FOLDER / "export.pt2")
    ops = {op["name"]: op for op in graph["ops"]}
    known = {value["name"]: value for value in graph["values"]}
    assert (graph["inputs"], graph["outputs"]) == (["x"], ["to"])
    linear = ops["linear"]
    assert (linear["type"], linear["domain"]) == ("aten.linear.default", "aten")
    assert (linear["module"], linear["place"]) == ("body.0", "model.py:12")
    assert [known[name].get("tensor") for name in linear["inputs"]] == [
        None,
        "body.0.weight",
        "body.0.bias",
    ]
    assert ops["slice_1"]["attributes"] == {"dim": 0, "start": 1, "end": 2**63 - 1}
    assert ops["to"]["attributes"] == {"dtype": "f16"}
    assert ops["view"]["inputs"][1] == ops["view"]["attributes"]["size"][0]
    batch = known["x"]["shape"][0]
    assert (known["to"]["dtype"], known["to"]["shape"]) == ("f16", [f"2*{batch} - 1", 1])
    branches = [block["ops"][0]["type"] for block in ops["cond"]["subgraphs"]]
    assert branches == ["aten.sin.default", "aten.cos.default"]
    assert modules("export.pt2")["body.1"]["type"] == "ReLU"


def test_an_exported_program_records_kinds():
    kinds = column("export.pt2", "kind")
    assert (kinds["turned"], kinds["shift"], kinds["table"]) == ("parameter", "buffer", "array")
    assert column("export.pt2", "trainable")["body.0.bias"] is False


@pytest.mark.parametrize(
    ("program", "weights"),
    [
        ("serialized_exported_program.json", "serialized_state_dict.pt"),
        ("a/models/model.json", "a/data/weights/model.pt"),
    ],
)
def test_older_exports_nest_a_checkpoint(tmp_path, program, weights):
    def nest(name, content):
        if name.endswith("models/model.json"):
            yield program, content
            yield weights, (FOLDER / "module.pt").read_bytes()
            yield "a/archive_format", b"pt2"

    path = rewritten("export.pt2", tmp_path / "old.pt2", nest)
    np.testing.assert_array_equal(values(path, "body.0.bias"), EXPECTED["module.pt/body.0.bias"])
    assert "body.0.bias" in [value.get("tensor") for value in report("graph", path)["values"]]


def test_slices_cross_the_chunks_of_a_distributed_checkpoint():
    whole = EXPECTED["fsdp/model.0.weight"]
    for text, part in {
        "[2:4]": whole[2:4],
        "[::-1]": whole[::-1],
        "[4:0:-3, 1]": whole[4:0:-3, 1],
        "[3:, ::2]": whole[3:, ::2],
        "[::4]": whole[::4],
    }.items():
        found = values(FOLDER / "fsdp", f"model.0.weight{text}")
        np.testing.assert_array_equal(found, part, err_msg=text)
    assert report("info", FOLDER / "fsdp")["metadata"]["step"] == 12
    assert column("fsdp", "kind")["sgd.state.0.weight.momentum_buffer"] == "array"


@pytest.mark.parametrize(("kept", "problem"), [(None, "no such file"), (100, "cut short at 100")])
def test_a_damaged_rank_costs_only_its_tensors(tmp_path, kept, problem):
    folder = shutil.copytree(FOLDER / "fsdp", tmp_path / "fsdp")
    part = folder / "__1_0.distcp"
    part.write_bytes(part.read_bytes()[:kept]) if kept else part.unlink()
    result = run("summary", folder, status=None)
    assert result.returncode and problem in result.stderr and "model.0.weight" in result.stdout
    assert "model.0.weight" in run("show", folder, "model.0.weight", status=2).stderr
    assert "tensor(" not in run("show", folder, "model.0.weight", status=2).stdout


def test_one_file_of_a_distributed_checkpoint_never_passes_for_its_last_chunk():
    result = run("summary", FOLDER / "fsdp" / "__0_0.distcp", status=None)
    assert "model.0.weight" in result.stdout or "open its folder" in result.stderr


@pytest.mark.parametrize("protocol", range(6))
def test_plain_pickles_of_numpy_arrays(tmp_path, protocol):
    generator = np.random.default_rng(protocol)
    shared = generator.normal(size=(3, 4))
    arrays = OrderedDict(
        weight=shared,
        tied=shared,
        fortran=np.asfortranarray(generator.normal(size=(3, 4)).astype(np.float16)),
        permuted=generator.normal(size=(2, 3, 4)).transpose(1, 2, 0),
        swapped=np.arange(5, dtype=">i4"),
        long=generator.integers(0, 256, 70_000, dtype=np.uint8),
    )
    plain = {"text": "π\\\n" * 3000, "big": 2**64, "low": -(2**63), "real": -0.1, "flag": True}
    path = tmp_path / "arrays.pkl"
    path.write_bytes(pickle.dumps({**arrays, **plain, "half": np.float16(0.5)}, protocol))
    for name, array in arrays.items():
        np.testing.assert_array_equal(values(path, name), array, err_msg=name)
    np.testing.assert_array_equal(values(path, "long[40000:]"), arrays["long"][40000:])
    rows = tensors(path)
    assert rows["tied"]["tied_to"] == "weight"
    assert (rows["weight"]["kind"], rows["long"]["kind"]) == ("parameter", "array")
    metadata = report("info", path)["metadata"]
    assert {key: metadata[key] for key in plain} == plain and metadata["half"] == 0.5


def test_python_2_pickles(tmp_path):
    path = tmp_path / "old.pkl"
    path.write_bytes(
        b"(dp0\nS'w'\ncnumpy.core.multiarray\n_reconstruct\n(cnumpy\nndarray\n(I0\ntS'b'\ntR"
        b"(I1\n(L2L\ntcnumpy\ndtype\n(S'u1'\nI0\nI1\ntR(I3\nS'|'\nNNNI-1\nI-1\nI0\ntb"
        b"I00\nS'\\xff\\n'\ntbsS'pairs'\nccollections\nOrderedDict\n((l(lS'a'\naI01\naatRs"
        b"S'old'\n(I1\nimodule\nClassic\n(dS'x'\nF2.5\nsbs."
    )
    assert values(path, "w").tolist() == [255, 10]
    metadata = report("info", path)["metadata"]
    assert (metadata["pairs"], metadata["old"]) == (
        {"a": True},
        {"__class__": "module.Classic", "__args__": [1], "x": 2.5},
    )


def test_a_memo_reference_sees_what_is_added_later(tmp_path):
    path = tmp_path / "late.pkl"
    path.write_bytes(b"\x80\2}\x8c\1a]q\0s\x8c\1bh\0K\7as.")
    metadata = report("info", path)["metadata"]
    assert metadata["a"] == metadata["b"] == [7]


def test_long_lists_are_shortened_but_keep_their_tensors(tmp_path):
    path = tmp_path / "long.pkl"
    tokens = [[i % 200] * 500 for i in range(4000)]
    path.write_bytes(pickle.dumps({"tokens": [*tokens, np.ones(2)], "betas": (1, 2), "epoch": 3}))
    info = report("info", path)
    assert list(tensors(path)) == ["tokens.4000"]
    assert (info["metadata"]["betas"], info["metadata"]["epoch"]) == ([1, 2], 3)
    assert info["metadata"]["tokens"][0] == tokens[0] and "long lists" in info["notes"][0]
