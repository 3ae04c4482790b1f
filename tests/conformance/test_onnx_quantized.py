"""Quantized ONNX weights against onnxruntime and onnx.reference; exports against their models."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from helpers import output, report, run, tensors, values
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from torch import nn

RUNTIME = "com.microsoft"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def save(folder, nodes, weights, inputs=None, opset=21, name="model.onnx"):
    ports = [
        helper.make_tensor_value_info(key, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for key, x in (inputs or {}).items()
    ]
    result = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    stored = [numpy_helper.from_array(np.asarray(array), key) for key, array in weights.items()]
    graph = helper.make_graph(nodes, "g", ports, [result], stored)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid(RUNTIME, 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), folder / name)
    return folder / name


def run_on_runtime(path, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options).run(None, inputs)[0]


def scales(rng, shape):
    return rng.uniform(0.5, 2, shape).astype(np.float32)


def codes(rng, code, shape):
    dtype = helper.tensor_dtype_to_np_dtype(code)
    low = 0 if "UINT" in TensorProto.DataType.Name(code) else -2
    return rng.integers(low, low + 4, shape).astype(dtype)


def check_weight(path, expected, rtol=1e-6):
    """It is the only tensor, its pieces are all its bytes, and any window of it is right."""
    assert set(tensors(path)) == {"w"}
    totals = report("summary", path)["totals"]
    assert totals["params"] == expected.size
    assert totals["bytes"] == report("summary", path, "--stored")["totals"]["bytes"]
    np.testing.assert_allclose(values(path, "w"), expected, rtol=rtol, atol=rtol)
    if expected.ndim:
        np.testing.assert_allclose(values(path, "w[..., 1::3]"), expected[..., 1::3], rtol, rtol)


@pytest.mark.parametrize(
    ("kind", "shape", "scale_shape", "attributes"),
    [
        ("INT8", (), (), {}),
        ("UINT8", (5, 7), (), {}),
        ("INT8", (5, 5), (5,), {}),
        ("INT8", (5, 5), (5,), {"axis": 0}),
        ("UINT16", (3, 4, 5), (4,), {"axis": -2}),
        ("INT32", (9,), (9,), {"axis": 0}),
        ("INT4", (7, 5), (3, 5), {"axis": 0, "block_size": 3}),
        ("UINT4", (3, 7), (3, 4), {"axis": 1, "block_size": 2}),
        ("INT2", (2, 7, 3), (2, 2, 3), {"axis": 1, "block_size": 4}),
        ("FLOAT8E4M3FN", (4, 6), (6,), {}),
        ("FLOAT4E2M1", (3, 8), (3, 2), {"block_size": 4}),
        ("INT8", (3, 9001), (9001,), {}),
        ("INT4", (3, 9001), (3, 282), {"block_size": 32}),
    ],
)
def test_dequantize_linear(tmp_path, rng, kind, shape, scale_shape, attributes):
    code = TensorProto.DataType.Value(kind)
    weights = {"w": codes(rng, code, shape), "s": scales(rng, scale_shape)}
    if "INT" in kind and kind != "INT32":
        weights["z"] = codes(rng, code, scale_shape)
    node = helper.make_node("DequantizeLinear", list(weights), ["y"], **attributes)
    path = save(tmp_path, [node], weights, opset=25)
    check_weight(path, ReferenceEvaluator(str(path)).run(None, {})[0])


@pytest.mark.parametrize(
    ("bits", "block", "zeros"),
    [
        (4, 32, None),
        (4, 16, "packed"),
        (4, 16, "float"),
        (4, 16, "grouped"),
        (4, 128, "packed"),
        (8, 32, None),
        (8, 16, "packed"),
        (2, 16, None),
        (2, 16, "packed"),
    ],
)
def test_matmul_n_bits(tmp_path, rng, bits, block, zeros):
    n, k = 6, 80
    blocks = -(-k // block)
    weights = {
        "w": rng.integers(0, 256, (n, blocks, block * bits // 8), np.uint8),
        "s": scales(rng, (n, blocks)),
    }
    if zeros in ("float", "grouped"):  # with g_idx, onnxruntime on a CPU ignores packed zeros
        weights["z"] = scales(rng, (n, blocks))
    elif zeros:
        weights["z"] = rng.integers(0, 256, (n, -(-blocks * bits // 8)), np.uint8)
    if zeros == "grouped":
        weights["g"] = rng.permutation(np.arange(k, dtype=np.int32) // block)
    sizes = {"K": k, "N": n, "bits": bits, "block_size": block}
    node = helper.make_node("MatMulNBits", ["x", *weights], ["y"], domain=RUNTIME, **sizes)
    inputs = {"x": np.eye(k, dtype=np.float32)}
    path = save(tmp_path, [node], weights, inputs)
    check_weight(path, run_on_runtime(path, inputs).T, 1e-4)


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(
    ("kind", "bits", "axis"),
    [("INT4", 4, 1), ("UINT4", 4, 0), ("UINT8", 2, 1), ("UINT8", 4, 1), ("UINT8", 8, 1)],
)
def test_gather_block_quantized(tmp_path, rng, kind, bits, axis, has_zeros):
    code = TensorProto.DataType.Value(kind)
    blocks = (20, 3) if axis else (2, 48)
    weights = {"w": codes(rng, code, (20, 48)), "s": scales(rng, blocks)}
    zeros = codes(rng, code, blocks)
    if kind == "UINT8":
        weights["w"] = rng.integers(0, 256, (20, 6 * bits), np.uint8)
        zeros = rng.integers(0, 256, (20, -(-3 * bits // 8)), np.uint8)
    if has_zeros:
        weights["z"] = zeros
    sizes = {"bits": bits, "block_size": 16, "quantize_axis": axis}
    ports = ["w", "x", *list(weights)[1:]]
    node = helper.make_node("GatherBlockQuantized", ports, ["y"], domain=RUNTIME, **sizes)
    inputs = {"x": np.arange(20)}
    path = save(tmp_path, [node], weights, inputs)
    check_weight(path, run_on_runtime(path, inputs))


@pytest.mark.parametrize("shape", [(), (6,)])
@pytest.mark.parametrize("kind", ["DynamicQuantizeMatMul", "MatMulIntegerToFloat", "MatMulInteger"])
def test_dynamic_matrices(tmp_path, rng, kind, shape):
    weights = {
        "w": rng.integers(0, 60, (6, 6), np.uint8),
        "s": scales(rng, shape),
        "z": rng.integers(0, 60, shape, np.uint8),
    }
    quantize = helper.make_node("DynamicQuantizeLinear", ["x"], ["q", "qs", "qz"])
    nodes = {
        "DynamicQuantizeMatMul": [helper.make_node(kind, "xwsz", "y", domain=RUNTIME)],
        "MatMulIntegerToFloat": [
            quantize,
            helper.make_node(kind, ["q", "w", "qs", "s", "qz", "z"], "y", domain=RUNTIME),
        ],
        "MatMulInteger": [
            quantize,
            helper.make_node(kind, ["q", "w", "qz", "z"], "i"),
            helper.make_node("Cast", "i", "f", to=TensorProto.FLOAT),
            helper.make_node("Mul", ["s", "qs"], "p"),
            helper.make_node("Mul", "fp", "y"),
        ],
    }[kind]
    inputs = {"x": np.eye(6, dtype=np.float32)}
    path = save(tmp_path, nodes, weights, inputs)
    check_weight(path, run_on_runtime(path, inputs), 1e-5)


@pytest.mark.parametrize("quant_type", [0, 1])
def test_matmul_bnb4(tmp_path, rng, quant_type):
    inputs = {"x": np.eye(40, dtype=np.float32)}
    weights = {"w": rng.standard_normal((40, 9), np.float32)}
    path = save(tmp_path, [helper.make_node("MatMul", "xw", "y")], weights, inputs)
    quantizer = MatMulBnb4Quantizer(onnx.load(path), quant_type, 16)
    quantizer.process()
    onnx.save(quantizer.model.model, path)
    np.testing.assert_allclose(values(path, "w_Bnb4"), run_on_runtime(path, inputs).T, 1e-6)


def test_scales_in_constants(tmp_path, rng):
    """As torch.onnx writes a quantized model."""
    held = {"s": np.float32(0.25), "z": np.int8(1)}
    nodes = [
        helper.make_node("Constant", [], [key], value=numpy_helper.from_array(np.asarray(value)))
        for key, value in held.items()
    ]
    nodes.append(helper.make_node("Cast", "w", "c", to=TensorProto.INT8))
    nodes.append(helper.make_node("DequantizeLinear", "csz", "y"))
    path = save(tmp_path, nodes, {"w": codes(rng, TensorProto.INT8, (4, 5))})
    check_weight(path, run_on_runtime(path, {}))


UNCERTAIN = {
    "computed scales": [("Abs", "s", "t", {}), ("DequantizeLinear", "wt", "y", {})],
    "two axes": [
        ("DequantizeLinear", "ws", "a", {"axis": 0}),
        ("DequantizeLinear", "ws", "b", {"axis": 1}),
        ("Add", "ab", "y", {}),
    ],
    "moved first": [("Transpose", "w", "t", {}), ("DequantizeLinear", "ts", "y", {})],
    "multiplied": [("Cast", "w", "f", {"to": 1}), ("Mul", "fs", "y", {})],
    "unknown op": [("QMoE", "ws", "y", {"domain": RUNTIME})],
    "no scale": [("MatMulInteger", "ww", "y", {})],
    "misfit": [("MatMulNBits", "sws", "y", {"domain": RUNTIME, "K": 64, "N": 4, "block_size": 16})],
}


@pytest.mark.parametrize("case", UNCERTAIN)
def test_what_is_not_certain_stays_stored_and_is_not_compared(tmp_path, rng, case):
    weights = {"w": codes(rng, TensorProto.UINT8, (4, 4)), "s": scales(rng, 4)}
    nodes = [helper.make_node(kind, ins, out, **more) for kind, ins, out, more in UNCERTAIN[case]]
    path = save(tmp_path, nodes, weights)
    assert tensors(path)["w"]["undecoded"]
    assert np.array_equal(values(path, "w"), weights["w"])
    findings = run("check", path, status=None).stdout
    assert ("do not fit what MatMulNBits" in findings) == (case == "misfit")

    floats = save(tmp_path, [], {**weights, "w": weights["w"].astype(np.float32)}, name="f.onnx")
    assert "no difference" not in run("diff", floats, path, status=2).stdout
    found = report("diff", floats, path, status=2)
    assert found["differs"] is None
    assert [doubt["kind"] for doubt in found["doubts"]] == ["not_compared", "undecoded"]
    assert "taken as stored elements" in output("diff", path, path).splitlines()[-1]


def test_a_mask_of_bytes_is_not_packed(tmp_path, rng):
    nodes = [helper.make_node("Cast", "w", "b", to=9), helper.make_node("Where", "bss", "y")]
    path = save(tmp_path, nodes, {"w": np.tri(4, dtype=np.uint8), "s": scales(rng, 4)})
    assert "doubts" not in report("summary", path)


class Net(nn.Module):
    """Square matrices in each way that an exporter stores them."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(32, 32)
        self.conv = nn.Conv1d(32, 32, 3, padding=1)
        self.square = nn.Linear(32, 32)
        self.wide = nn.Linear(32, 64, bias=False)
        self.narrow = nn.Linear(64, 32)
        self.head = nn.Linear(32, 32)

    def forward(self, x):
        x = self.conv(self.embed(x).transpose(1, 2)).transpose(1, 2)
        return self.head(self.narrow(self.wide(self.square(x)).relu()).mean(1))


TOKENS = np.arange(8)[None]


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self.left = [{"x": TOKENS}]

    def get_next(self):
        return self.left.pop() if self.left else None


def static(form):
    options = {"quant_format": form, "activation_type": quantization.QuantType.QUInt8}
    return lambda source, target: quantization.quantize_static(
        source, target, Samples(), per_channel=True, **options
    )


def four_bits(form, kinds):
    def quantize(source, target):
        options = {"quant_format": form, "op_types_to_quantize": kinds}
        quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=16, **options)
        quantizer.process()
        onnx.save(quantizer.model.model, target)

    return quantize


FORMS = quantization.QuantFormat
QUANTIZERS = {
    "dynamic": (quantization.quantize_dynamic, 0.02),
    "qdq": (static(FORMS.QDQ), 0.02),
    "operators": (static(FORMS.QOperator), 0.02),
    "four bits": (four_bits(FORMS.QOperator, ("MatMul", "Gather")), 0.15),
    "four bits, qdq": (four_bits(FORMS.QDQ, ("MatMul",)), 0.15),
}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    torch.manual_seed(0)
    net = Net().eval()
    torch.save(net.state_dict(), folder / "net.pt")
    for name in "script", "dynamo":
        options = {"dynamo": name == "dynamo", "input_names": ["x"], "external_data": False}
        torch.onnx.export(net, (torch.tensor(TOKENS),), folder / f"{name}.onnx", **options)
    return folder


@pytest.mark.parametrize("name", ["script.onnx", "dynamo.onnx"])
def test_an_export_equals_its_checkpoint(exported, name):
    for pair in ("net.pt", name), (name, "net.pt"):
        found = report("diff", *(exported / source for source in pair))
        assert [entry["status"] for entry in found["tensors"]] == ["same"] * 10


@pytest.mark.parametrize("dynamo", [False, True])
def test_equal_weights_that_are_stored_once_pair_with_each_of_their_tensors(tmp_path, dynamo):
    net = nn.Sequential(nn.LayerNorm(4), nn.Linear(4, 4), nn.LayerNorm(4), nn.LayerNorm(4)).eval()
    path, saved = tmp_path / "net.onnx", tmp_path / "net.pt"
    torch.onnx.export(net, (torch.ones(1, 2, 4),), path, dynamo=dynamo, external_data=False)
    assert len(onnx.load(path).graph.initializer) < len(net.state_dict())
    state = {f"model.{name}": tensor.clone() for name, tensor in net.state_dict().items()}
    torch.save(state, saved)
    for pair in (path, saved), (saved, path):
        assert "8 tensors: 8 the same" in output("diff", *pair)
    state["model.2.weight"][1] = state["model.3.weight"][1] = 3
    torch.save(state, saved)
    for pair in (path, saved), (saved, path):
        text = output("diff", *pair, status=1)
        assert "2 changed" in text and "model.2.weight" in text and "model.3.weight" in text


@pytest.mark.parametrize("quantizer", QUANTIZERS)
def test_a_quantized_copy_is_near_its_export_and_its_checkpoint(exported, tmp_path, quantizer):
    quantize, tolerance = QUANTIZERS[quantizer]
    source, path = exported / "script.onnx", tmp_path / "quantized.onnx"
    quantize(source, path)
    state = torch.load(exported / "net.pt")
    assert report("summary", path)["totals"]["parameters"] == sum(map(torch.numel, state.values()))
    for original in source, exported / "net.pt":
        found = report("diff", original, path, "--tolerance", str(tolerance))
        errors = {t.get("alias", t["path"]): t["relative_l2"] for t in found["tensors"]}
        assert set(errors) == set(state)
        assert errors["square.weight"] > 0

    graph, stored = report("graph", path), report("graph", path, "--stored")
    assert graph["totals"] == stored["totals"]
    forms = [[(v["name"], v["dtype"], v["shape"]) for v in g["values"]] for g in (graph, stored)]
    assert forms[0] == forms[1]
    initializers = onnx.load(path).graph.initializer
    assert set(tensors(path, "--stored")) == {tensor.name for tensor in initializers}
    plan = ("plan", path, "--place", "wide.weight*=cuda:0", "--place", "wide=cuda:0")
    assert report(*plan)["devices"] == report(*plan, "--stored")["devices"]


def test_a_square_matrix_that_a_quantizer_transposed_under_its_own_name(exported, tmp_path):
    """As onnxruntime did with a Gemm before it began to add _Transposed."""
    path = tmp_path / "quantized.onnx"
    quantization.quantize_dynamic(exported / "script.onnx", path)
    model = onnx.load(path)
    for tensor in model.graph.initializer:
        tensor.name = tensor.name.replace("_Transposed", "")
    for node in model.graph.node:
        node.input[:] = [name.replace("_Transposed", "") for name in node.input]
    onnx.save(model, path)
    assert "match better" in output("diff", exported / "net.pt", path, "--tolerance", "0.02")
    assert "nearer" not in output("diff", exported / "script.onnx", path, "--tolerance", "0.02")


@pytest.mark.parametrize("per_channel", [False, True])
def test_dynamic_lstm(tmp_path, rng, per_channel):
    weights = {"w": rng.standard_normal((2, 12, 5), np.float32)}
    weights["r"] = rng.standard_normal((2, 12, 3), np.float32)
    node = helper.make_node("LSTM", "xwr", "y", hidden_size=3, direction="bidirectional")
    path = save(tmp_path, [node], weights, {"x": np.ones((1, 1, 5), np.float32)})
    quantization.quantize_dynamic(path, tmp_path / "q.onnx", per_channel=per_channel)
    for name, array in weights.items():
        decoded = values(tmp_path / "q.onnx", f"{name}_quantized")
        np.testing.assert_allclose(decoded, array.transpose(0, 2, 1), atol=0.02)


def test_names_do_not_decode_what_the_graph_leaves_open(tmp_path, rng):
    """The scales are those of columns here, and a checkpoint's would be those of rows."""
    weights = {"fc.weight": codes(rng, TensorProto.INT8, (16, 16))}
    weights["fc.weight_scale"] = scales(rng, 16)
    nodes = [
        helper.make_node("Cast", ["fc.weight"], "f", to=TensorProto.FLOAT),
        helper.make_node("Mul", ["f", "fc.weight_scale"], "y"),
    ]
    path = save(tmp_path, nodes, weights)
    assert tensors(path)["fc.weight"]["undecoded"]
    assert np.array_equal(values(path, "fc.weight"), weights["fc.weight"])
