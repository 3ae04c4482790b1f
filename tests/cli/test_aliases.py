"""Weights that an exporter has renamed: their aliases, and how diff pairs them."""

import numpy as np
import pytest
from helpers import output, refusal, report, run, tensors, values, write_arrays
from onnx_files import field, node, port, weight, write

RNG = np.random.default_rng(0)
LAYERS = 4
STATE = {
    f"layer.{i}.fc.{label}": RNG.standard_normal(shape, np.float32)
    for i in range(LAYERS)
    for label, shape in (("weight", (8, 8)), ("bias", (8,)))
}


def stored(name, array):
    return weight(name, array.shape, field(9, array.tobytes()))


def export(folder, state=STATE, first=70, scoped=True):
    """As torch.onnx writes Linear layers: a matrix is transposed, and only its op has a name."""
    parts, last = [port(11, "x", 1, 8)], "x"
    for i in range(LAYERS):
        matrix, bias = f"onnx::MatMul_{first + i}", f"layer.{i}.fc.bias"
        scope = f"/layer.{i}/fc/" if scoped else f"n{i}"
        parts += [stored(matrix, state[f"layer.{i}.fc.weight"].T), stored(bias, state[bias])]
        parts.append(node("MatMul", f"{last} {matrix}", f"m{i}", field(3, scope + "MatMul")))
        last = f"a{i}"
        parts.append(node("Add", f"{bias} m{i}", last, field(3, scope + "Add")))
    folder.mkdir(exist_ok=True)
    return write(folder, *parts)


def checkpoint(folder, state=STATE):
    write_arrays(folder / "model.safetensors", state)
    return folder / "model.safetensors"


def with_weight(array):
    return {**STATE, "layer.1.fc.weight": np.ascontiguousarray(array, np.float32)}


@pytest.mark.parametrize("scoped", [True, False])
def test_both_names_work_and_text_shows_the_alias(tmp_path, scoped):
    path = export(tmp_path, scoped=scoped)
    assert tensors(path)["onnx::MatMul_71"]["alias"] == "layer.1.fc.weight"
    assert "alias" not in tensors(path)["layer.1.fc.bias"]
    for name in "layer.1.fc.weight", "onnx::MatMul_71":
        assert np.array_equal(values(path, name), STATE["layer.1.fc.weight"].T)
        assert np.array_equal(values(path, name + "[2]"), STATE["layer.1.fc.weight"][:, 2])
        assert list(tensors(path, name)) == list(tensors(path, "--filter", name))
        assert list(tensors(path, name)) == ["onnx::MatMul_71"]
        assert report("show", path, name)["alias"] == "layer.1.fc.weight"
        assert report("stats", path, name)["tensors"][0]["alias"] == "layer.1.fc.weight"
    for command in "summary", "stats":
        text = output(command, path)
        assert "layer.1.fc.weight" in text and "onnx::" not in text
    assert report("summary", path, "layer.1-2")["totals"]["params"] == 2 * 72
    assert "layer.1.fc.weight" in refusal("show", path, "layer.1.fc.wieght")


def test_a_document_keeps_aliases(tmp_path):
    path, document = export(tmp_path), tmp_path / "model.json"
    document.write_text(output("dump", path))
    assert tensors(document, "*.weight").keys() == tensors(path, "*.weight").keys()
    assert tensors(document)["onnx::MatMul_70"]["alias"] == "layer.0.fc.weight"
    assert output("tree", document) == output("tree", path)


def test_an_alias_never_takes_another_name(tmp_path):
    matrix = STATE["layer.0.fc.weight"]
    nodes = [
        node("MatMul", f"x {name}", f"y{name}", field(3, "/fc/MatMul" + name))
        for name in ("b", "fc.weight", "a")
    ]
    weights = [stored(name, matrix) for name in ("a", "b", "fc.weight")]
    rows = tensors(write(tmp_path, port(11, "x", 1, 8), *nodes, *weights))
    aliases = {path: row.get("alias") for path, row in rows.items()}
    assert aliases == {"fc.weight": None, "b": "fc.weight#2", "a": "fc.weight#3"}


def test_check_names_the_module_and_compares_siblings(tmp_path):
    path = export(tmp_path, with_weight(STATE["layer.1.fc.weight"] * 1e4))
    assert "layer.1.fc.weight" in run("check", path, status=None).stdout
    (finding,) = report("check", path, status=None)["findings"]
    assert (finding["path"], finding["alias"]) == ("onnx::MatMul_71", "layer.1.fc.weight")


def test_exports_pair_by_module_whatever_their_numbers(tmp_path):
    first = export(tmp_path / "a")
    second = export(tmp_path / "b", with_weight(np.zeros((8, 8))), first=71)
    (changed,) = [t for t in report("diff", first, second, status=1)["tensors"] if t["changed"]]
    assert (changed["path"], changed["second_path"]) == ("onnx::MatMul_71", "onnx::MatMul_72")
    assert "layer.1.fc.weight" in output("diff", first, second, "layer.1", status=1)
    assert "no difference" in output("diff", first, second, "layer.0")


def test_a_square_matrix_is_transposed_by_its_op_and_not_by_its_values(tmp_path):
    path = export(tmp_path)
    found = report("diff", checkpoint(tmp_path), path)
    assert sum(entry.get("transposed", False) for entry in found["tensors"]) == LAYERS
    wrong = checkpoint(tmp_path, with_weight(STATE["layer.1.fc.weight"].T))
    assert "1 changed" in output("diff", wrong, path, status=1)


def test_a_change_is_located_in_the_first_source(tmp_path):
    matrix = STATE["layer.1.fc.weight"].copy()
    matrix[2, 5] += 1
    path, other = export(tmp_path), checkpoint(tmp_path, with_weight(matrix))
    assert report("diff", other, path, status=1)["tensors"][0]["max_at"] == [2, 5]
    assert report("diff", path, other, status=1)["tensors"][0]["max_at"] == [5, 2]


def test_a_large_matrix_and_a_rename_of_its_stored_path(tmp_path):
    matrix = RNG.standard_normal((1031, 2500), np.float32)
    product = node("MatMul", "x onnx::MatMul_1", "y", field(3, "/fc/MatMul"))
    path = write(tmp_path, port(11, "x", 1, 2500), product, stored("onnx::MatMul_1", matrix.T))
    other = checkpoint(tmp_path, {"head.kernel": matrix})
    assert "no difference" in output("diff", other, path, "--rename", "onnx::MatMul_1=head.kernel")


def test_keys_alone_say_that_values_were_not_compared(tmp_path):
    arguments = ("diff", checkpoint(tmp_path), export(tmp_path), "--keys")
    assert output(*arguments).rstrip().endswith("values of 8 tensors not compared")
    (doubt,) = report(*arguments)["doubts"]
    assert (doubt["kind"], doubt["count"]) == ("not_compared", 8)


def test_a_bias_tells_what_the_checkpoint_calls_a_module(tmp_path):
    matrix, bias = STATE["layer.0.fc.weight"], STATE["layer.0.fc.bias"]
    path = write(
        tmp_path,
        port(11, "x", 1, 8),
        node("MatMul", "x onnx::MatMul_1", "m", field(3, "/net/fc/MatMul")),
        node("Add", "net.inner.fc.bias m", "y", field(3, "/net/fc/Add")),
        stored("onnx::MatMul_1", matrix.T),
        stored("net.inner.fc.bias", bias),
    )
    other = checkpoint(tmp_path, {"net.inner.fc.weight": matrix, "net.inner.fc.bias": bias})
    assert "2 the same" in output("diff", other, path)
    assert report("summary", path, "net.fc")["totals"]["params"] == 72
