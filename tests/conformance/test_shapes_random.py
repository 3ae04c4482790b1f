"""Ops with seeded random attributes on symbolic sizes, against what onnxruntime produces."""

import random

import numpy as np
import onnxruntime
import pytest
from helpers import report
from onnx import TensorProto, helper, numpy_helper
from onnx_cases import saved

RUNS = [{"h": 9, "w": 12}, {"h": 16, "w": 13}, {"h": 31, "w": 10}]


def window(rng):
    def pair(low, high):
        return [rng.randint(low, high) for _ in range(2)]

    options = {"kernel_shape": pair(2, 4), "strides": pair(1, 3)}
    if rng.random() < 0.3:
        options["strides"] = pair(1, 2)  # onnxruntime refuses a stride above the kernel here
        return options | {"auto_pad": rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}
    return options | {"pads": pair(0, 1) + pair(0, 1), "dilations": pair(1, 2)}


def conv(rng):
    options = window(rng)
    return "Conv", [np.zeros((4, 1, *options["kernel_shape"]), np.float32)], options | {"group": 2}


def conv_transpose(rng):
    options = window(rng)
    return "ConvTranspose", [np.zeros((2, 3, *options["kernel_shape"]), np.float32)], options


def pool(rng):
    options = window(rng)
    options["ceil_mode"] = rng.randint(0, 1) if "pads" in options else 0
    return rng.choice(["MaxPool", "AveragePool"]), [], options


def cut(rng):
    def index():
        return rng.choice([rng.randint(-20, 20), rng.randint(-3, 3), 2**62, -(2**62)])

    steps = [rng.choice([1, 1, 2, 3, -1, -2]) for _ in range(2)]
    return "Slice", [[index(), index()], [index(), index()], [2, -1], steps], {}


def resize(rng):
    scales = [1, 1, *(rng.choice([0.25, 0.5, 0.6, 1.5, 2, 1 / 3]) for _ in range(2))]
    return "Resize", [np.float32([]), np.float32(scales)], {}


def pad(rng):
    return "Pad", [[rng.randint(-2, 3) for _ in range(4)], np.float32(0), [-2, 3]], {}


def reshape(rng):
    return "Reshape", [rng.choice([[0, -1], [-1, 2], [0, 0, -1], [2, -1, 0], [0, 0, 0, -1, 1]])], {}


@pytest.mark.parametrize("make", [conv, conv_transpose, pool, cut, resize, pad, reshape])
def test_formulas_and_numbers(tmp_path, make):
    rng, nodes, constants = random.Random(make.__name__), [], []
    for i in range(200):
        kind, arrays, options = make(rng)
        given = [numpy_helper.from_array(np.array(a), f"c{i}_{k}") for k, a in enumerate(arrays)]
        nodes.append(helper.make_node(kind, ["x", *(t.name for t in given)], [f"y{i}"], **options))
        constants += given
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 2, "h", "w"])
    outputs = [helper.make_empty_tensor_value_info(node.output[0]) for node in nodes]
    graph = helper.make_graph(nodes, "random", [x], outputs, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 22)], ir_version=10)
    path = saved(model, tmp_path)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
    formulas = {v["name"]: v["shape"] for v in report("graph", path)["values"]}
    for sizes in RUNS:
        bound = report("graph", path, "--dim", f"h={sizes['h']}", "--dim", f"w={sizes['w']}")
        numbers = {v["name"]: v["shape"] for v in bound["values"]}
        arrays = session.run(None, {"x": np.zeros((1, 2, sizes["h"], sizes["w"]), np.float32)})
        for node, array in zip(nodes, arrays, strict=True):
            assert numbers[node.output[0]] == list(array.shape), node
            for formula, size in zip(formulas[node.output[0]], array.shape, strict=True):
                assert eval(str(formula), {}, sizes) in (size, None), (formula, node)
