"""The ONNX reader against the onnx library."""

import math

import numpy as np
import onnx
import pytest
from helpers import report, tensors, values
from onnx import AttributeProto, TensorProto, helper, numpy_helper
from onnx_cases import data_files, dtype_name, node_cases, saved

NUMERIC_TYPES = [
    code
    for code in TensorProto.DataType.values()
    if code not in (TensorProto.UNDEFINED, TensorProto.STRING)
]


def same_values(ours, theirs):
    theirs = np.asarray(theirs).astype(ours.dtype)
    return ours.shape == theirs.shape and np.array_equal(ours, theirs, equal_nan=True)


def check_attribute(ours, theirs):
    value = helper.get_attribute_value(theirs)
    if theirs.type in (AttributeProto.INT, AttributeProto.INTS):
        assert ours == value
    elif theirs.type in (AttributeProto.FLOAT, AttributeProto.FLOATS):
        assert same_values(np.array(ours, np.float32), value)
    elif theirs.type in (AttributeProto.STRING, AttributeProto.STRINGS):
        assert np.array_equal(ours, np.char.decode(value))
    elif theirs.type == AttributeProto.TENSOR:
        assert (ours["dtype"], ours["shape"]) == (dtype_name(value.data_type), list(value.dims))
        if "values" in ours and value.data_type != TensorProto.STRING:
            array = numpy_helper.to_array(value).astype(np.float64).ravel()
            narrow = np.float64 if value.data_type == TensorProto.DOUBLE else np.float32
            assert same_values(np.array(ours["values"], np.float64).astype(narrow), array)


def check_graph(ours, theirs):
    weights = {tensor.name for tensor in theirs.initializer}
    assert ours["inputs"] == [i.name for i in theirs.input if i.name not in weights]
    assert ours["outputs"] == [o.name for o in theirs.output]
    assert {v["name"] for v in ours["values"] if v["role"] == "weight"} == weights
    for op, node in zip(ours["ops"], theirs.node, strict=True):
        assert (op["name"], op["type"]) == (node.name, node.op_type)
        assert op.get("domain", "") == node.domain
        assert (op["inputs"], op["outputs"]) == (list(node.input), list(node.output))
        subgraphs = {graph["attribute"]: graph for graph in op.get("subgraphs", ())}
        assert len(subgraphs) + len(op["attributes"]) == len(node.attribute)
        for attribute in node.attribute:
            if attribute.type == AttributeProto.GRAPH:
                check_graph(subgraphs[attribute.name], attribute.g)
            else:
                check_attribute(op["attributes"][attribute.name], attribute)


def check_model(path, model):
    check_graph(report("graph", path), model.graph)
    for tensor in model.graph.initializer:
        assert same_values(values(path, tensor.name), numpy_helper.to_array(tensor)), tensor.name


def test_node_tests(tmp_path):
    for case in node_cases():
        check_model(saved(case.model, tmp_path), case.model)


@pytest.mark.parametrize("path", data_files(), ids=lambda path: path.parent.name + "/" + path.stem)
def test_data_files(path):
    check_model(path, onnx.load(path))


def random_array(code, shape, rng):
    """Any pattern of bits that the type has."""
    dtype = helper.tensor_dtype_to_np_dtype(code)
    name = dtype_name(code)
    bits = 1 if name == "bool" else int(name[1]) if name[1:2] in "246" and name[2:3] in "e" else 8
    data = rng.integers(0, 1 << bits, math.prod(shape) * dtype.itemsize, np.uint8)
    return data.view(dtype).reshape(shape)


def model_of(initializers, sparse=()):
    graph = helper.make_graph([], "weights", [], [], initializers, sparse_initializer=sparse)
    return helper.make_model(graph)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("code", NUMERIC_TYPES, ids=dtype_name)
def test_every_type_in_every_place(tmp_path, code):
    rng = np.random.default_rng(code)
    stored = []
    for shape in ((), (0, 3), (7,), (3, 5, 11)):
        array = random_array(code, shape, rng)
        stored.append(numpy_helper.from_array(array, f"raw{array.size}"))
        stored.append(helper.make_tensor(f"typed{array.size}", code, shape, array.ravel()))
    expected = {tensor.name: numpy_helper.to_array(tensor) for tensor in stored}
    inside = saved(model_of(stored), tmp_path)
    outside = tmp_path / "outside.onnx"
    onnx.save(model_of(stored), outside, save_as_external_data=True, size_threshold=0)
    for path in (inside, outside):
        assert {row["dtype"] for row in tensors(path).values()} == {dtype_name(code)}
        for name, array in expected.items():
            assert same_values(values(path, name), array), (path, name)


@pytest.mark.parametrize("coordinates", [False, True])
def test_sparse_windows(tmp_path, coordinates):
    rng = np.random.default_rng(0)
    dense = rng.standard_normal((9, 14, 6), np.float32) * (rng.random((9, 14, 6)) < 0.2)
    indices = np.argwhere(dense) if coordinates else np.flatnonzero(dense)
    sparse = helper.make_sparse_tensor(
        numpy_helper.from_array(dense[dense != 0], "w"),
        numpy_helper.from_array(indices.astype(np.int64)),
        dense.shape,
    )
    onnx.checker.check_sparse_tensor(sparse)
    path = saved(model_of([], [sparse]), tmp_path)
    for window in ("[:]", "[3]", "[::-2, 2:11:3]", "[..., ::-1]", "[8:2:-3, -1, 1:]"):
        assert same_values(values(path, "w" + window), eval("dense" + window)), window
