"""Files from the TFLite converter, against what LiteRT's interpreter reads in them."""

import json
import shutil
import tarfile
import zipfile
import zlib

import numpy as np
import pytest
from helpers import FIXTURES, output, refusal, report, run, tensors, values, write_arrays
from servers import Server, clean_env

FOLDER = FIXTURES / "tflite"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
FLOAT, INT8 = FOLDER / "float.tflite", FOLDER / "int8.tflite"
LAYERS = [f"{layer}.{part}" for layer in ("stem", "depth", "head") for part in ("weight", "bias")]


def parameters(source, *arguments):
    rows = tensors(source, *arguments).values()
    return {row["alias"]: row for row in rows if row["kind"] == "parameter"}


def flops(source, *arguments):
    return {op["type"]: op["flops"] for op in report("graph", source, *arguments)["ops"]}


@pytest.mark.parametrize("name", ["half", "int8", "int16", "offsets", "sparse", "blocks"])
def test_weights_have_the_interpreters_values(name):
    path = FOLDER / f"{name}.tflite"
    for row in parameters(path).values():
        array = values(path, row["path"])
        found = [list(array.shape), zlib.crc32((np.float64(array) + 0.0).tobytes())]
        assert found == EXPECTED[name][row["path"]], row["path"]
    assert sorted(set(EXPECTED[name]) - set(tensors(path, "--stored"))) == []


@pytest.mark.parametrize("name", ["float", "half", "int8", "int16"])
def test_weights_are_named_by_their_layers_and_sizes_are_no_parameters(name):
    found = parameters(FOLDER / f"{name}.tflite")
    assert list(found) == LAYERS
    assert sum(np.prod(row["shape"]) for row in found.values()) == 28 * 4 + 10 * 4 + 37 * 5


def test_the_pieces_of_a_quantized_weight():
    codes, scales = (values(INT8, f"head.weight@{piece}") for piece in ("stored", "scale"))
    assert codes.dtype == np.int8 and parameters(INT8)["head.weight"]["dtype"] == "int8"
    assert np.array_equal(values(INT8, "net/head/MatMul@stored"), codes)
    assert np.array_equal(values(INT8, "head.weight"), codes * scales[:, None])
    assert np.array_equal(values(INT8, "head.weight", "--stored"), codes)


def test_a_diff_pairs_a_float_model_with_its_quantized_one():
    last = output("diff", FLOAT, INT8, status=None).splitlines()[-1]
    assert "6 changed" in last and "only in" not in last
    assert 0.001 < float(last.split("relative L2 error ")[1].split()[0]) < 0.01


def test_flops_and_open_sizes():
    found = flops(INT8, "--dim", "batch=3")
    assert found["CONV_2D"] == 2 * (3 * 6 * 6 * 4) * (3 * 3 * 3)
    assert found["DEPTHWISE_CONV_2D"] == 2 * (3 * 3 * 3 * 4) * (3 * 3)
    assert found["FULLY_CONNECTED"] == 2 * 3 * 36 * 5
    assert flops(FOLDER / "half.tflite")["DEQUANTIZE"] == 0
    lanes = output("graph", FOLDER / "attention.tflite")
    assert "[batch, 2, sequence, sequence]" in lanes and "?" not in lanes
    assert "≥" not in output("plan", FLOAT, "--batch", 3)


def test_a_loop_that_counts_has_exact_flops():
    found = flops(FOLDER / "recurrent.tflite")
    assert found["UNIDIRECTIONAL_SEQUENCE_LSTM"] == 5 * 2 * 4 * (4 * 3 + 4 * 4)
    assert found["WHILE"] == 5 * (2 * 2 * 4 + 2 * 2 * 2 + 2 + 2)  # two products, a sum and a tanh
    assert "≥" not in output("graph", FOLDER / "recurrent.tflite")


def test_each_signature_has_a_graph_and_weights_count_once():
    path = FOLDER / "signatures.tflite"
    assert output("summary", path).splitlines()[-1] == "24 params, 96 bytes"
    assert flops(path) == {"FULLY_CONNECTED": 48, "IF": 6}
    assert flops(path, "prefill") == {"FULLY_CONNECTED": 3 * 48}
    assert "then_branch" in output("graph", path)


def test_a_document_keeps_the_graph(tmp_path):
    source = FOLDER / "recurrent.tflite"
    (tmp_path / "m.json").write_text(output("dump", source, "--inline", 8))
    assert output("graph", tmp_path / "m.json") == output("graph", source)


def test_a_litertlm_has_a_part_for_each_model():
    path = FOLDER / "bundle.litertlm"
    alone = values(FOLDER / "blocks.tflite", "fc.weight")
    assert np.array_equal(values(path, "embedder.fc.weight"), alone)
    assert flops(path, "prefill_decode.prefill") == {"FULLY_CONNECTED": 3 * 48}


@pytest.mark.parametrize("padding", [0, 2, 4])
def test_a_task_has_a_part_for_each_model(tmp_path, padding):
    path = tmp_path / "face.task"
    path.write_bytes(bytes(padding))
    with zipfile.ZipFile(path, "a") as archive:
        archive.write(INT8, "detector.tflite")
        archive.write(FLOAT, "TF_LITE_EMBEDDER")
        archive.writestr("METADATA", "x")
    assert np.array_equal(values(path, "detector.head.weight"), values(INT8, "head.weight"))
    assert len(parameters(path)) == 2 * len(LAYERS)


def test_in_a_folder_and_an_archive(tmp_path):
    (tmp_path / "m").mkdir()
    shutil.copy(INT8, tmp_path / "m/model.tflite")
    with tarfile.open(tmp_path / "m.tar", "w") as archive:
        archive.add(tmp_path / "m", "m")
    assert output("stats", tmp_path / "m") == output("stats", INT8)
    assert output("stats", tmp_path / "m.tar") == output("stats", INT8)
    write_arrays(tmp_path / "m/model.safetensors", {"w": (2,)})
    assert list(tensors(tmp_path / "m")) == ["w"]


def test_over_http(tmp_path):
    with Server(FOLDER) as server:
        remote = output("stats", server.url(INT8.name), env=clean_env(tmp_path))
    assert remote == output("stats", INT8)


def test_cut_in_its_tables_it_is_refused(tmp_path):
    for size in (8, 100, 3000):
        (tmp_path / "m.tflite").write_bytes(INT8.read_bytes()[:size])
        assert "cut short or damaged" in refusal("summary", tmp_path / "m.tflite")


def test_cut_in_its_values_it_is_listed(tmp_path):
    (tmp_path / "m.tflite").write_bytes((FOLDER / "offsets.tflite").read_bytes()[:-700])
    result = run("summary", tmp_path / "m.tflite", status=None)
    assert "cut short at 4,036" in result.stderr and "head.weight" in result.stdout
