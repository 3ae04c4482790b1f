"""TFLite files written with LiteRT's schema, against its interpreter."""

import re
import struct

import flatbuffers
import numpy as np
import pytest
import tflite_models as models
from flatbuffers import flexbuffers
from helpers import FIXTURES, capped, output, refusal, report, run, tensors, values, write_arrays
from servers import Server, clean_env
from tflite_models import Builder, Op, Type, made, narrow, scaled, schema

RANDOM = np.random.default_rng(0)


def dequantizing(builder, weight, shape):
    builder.op("DEQUANTIZE", [weight], [builder.tensor("y", shape)])
    return models.results(models.pack(builder.model), [])["y"]


def shapes(path, *arguments):
    graph = report("graph", path, *arguments)
    return {value["name"]: value["shape"] for value in graph["values"]}


@pytest.mark.parametrize("dtype", models.TYPES)
def test_plain_types(tmp_path, dtype):
    builder, array = Builder(), (RANDOM.random((3, 5)) * 100).astype(dtype)
    builder.constant("w", array)
    assert np.array_equal(values(builder.write(tmp_path / "m.tflite"), "w"), array)


def test_strings_and_types_that_are_not_known(tmp_path):
    builder = Builder()
    strings = np.frombuffer(struct.pack("<4i", 2, 16, 19, 21) + b"onetw", np.uint8)
    builder.constant("words", strings, [2], Type.STRING)
    builder.constant("new", np.uint8([1, 2]), kind=99)
    path = builder.write(tmp_path / "m.tflite")
    assert re.search(r"one.*tw", output("show", path, "words"))
    assert tensors(path)["new"]["dtype"] == "type99"
    assert "type99" in refusal("show", path, "new")


@pytest.mark.parametrize("axis", [None, 0, 1, 3])
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int4", "int2"])
def test_scales_of_a_tensor_or_an_axis(tmp_path, dtype, axis):
    builder, shape, bits = Builder(), [3, 5, 7, 9], int(dtype[-1])
    low = 0 if dtype == "uint8" else -(1 << bits - 1)
    codes = RANDOM.integers(low, low + (1 << bits), shape)
    count = 1 if axis is None else shape[axis]
    factors = scaled(RANDOM.random(count), RANDOM.choice(codes.ravel(), count), axis or 0)
    kind = getattr(Type, dtype.upper())
    weight = builder.constant("w", narrow(codes, bits), shape, kind, quantization=factors)
    expected = dequantizing(builder, weight, shape)
    path = builder.write(tmp_path / "m.tflite")
    np.testing.assert_allclose(values(path, "w"), expected, 1e-6)
    np.testing.assert_allclose(
        values(path, "w[1:, ::-2, 3, 2::3]"), expected[1:, ::-2, 3, 2::3], 1e-6
    )
    assert np.array_equal(values(path, "w@stored"), codes)


def in_blocks(builder, codes, scales, zeros=None, **fields):
    details = made("BlockwiseQuantization", scales=builder.constant("s", scales), **fields)
    details.zeroPoints = -1 if zeros is None else builder.constant("z", zeros)
    factors = made("QuantizationParameters", detailsType=2, details=details)
    return builder.constant("w", narrow(codes, 4), codes.shape, Type.INT4, quantization=factors)


def test_blocks_are_what_a_lookup_reads(tmp_path):
    builder, codes = Builder(), RANDOM.integers(-8, 8, (5, 96))
    weight = in_blocks(builder, codes, np.float16(RANDOM.random((5, 3))), blockSize=32)
    rows = builder.constant("rows", np.arange(5, dtype=np.int32))
    builder.op("EMBEDDING_LOOKUP", [rows, weight], [builder.tensor("y", [5, 96])])
    path = builder.write(tmp_path / "m.tflite")
    assert np.array_equal(values(path, "w"), models.results(path.read_bytes(), [])["y"])
    assert list(tensors(path)) == ["w", "rows"]


def test_blocks_with_a_shape_and_zeros(tmp_path):
    builder, codes = Builder(), RANDOM.integers(-8, 8, (7, 6))
    scales, zeros = np.float32(RANDOM.random((2, 6))), np.int8(RANDOM.integers(-8, 8, (2, 6)))
    in_blocks(builder, codes, scales, zeros, blockShape=[4, 1])
    expected = np.float32(codes - zeros.repeat(4, 0)[:7]) * scales.repeat(4, 0)[:7]
    assert np.array_equal(values(builder.write(tmp_path / "m.tflite"), "w"), expected)


def test_what_cannot_be_decoded_is_marked(tmp_path):
    builder, codes = Builder(), np.ones((4, 4), np.int8)
    in_blocks(builder, codes, np.ones((2, 2), np.float32), blockShape=[2, 2])
    builder.constant("misfit", codes, quantization=scaled([1, 2, 3]))
    for name, kind in (("Custom", 1), ("MultiAxis", 3)):
        details = made(f"{name}Quantization")
        factors = made("QuantizationParameters", detailsType=kind, details=details)
        builder.constant(name, codes, quantization=factors)
    path = builder.write(tmp_path / "m.tflite")
    undecoded = [name for name, row in tensors(path).items() if row.get("undecoded")]
    assert undecoded == ["w", "misfit", "Custom", "MultiAxis"]
    assert "'misfit' is quantized, but its scales" in output("check", path, status=None)


def sparse_levels(array, listed):
    """The levels and values of an array whose axes are in the order that they are walked in."""
    nodes, levels = [array], []
    for size, is_listed in zip(array.shape, listed, strict=True):
        kept = [[i for i in range(size) if node[i].any() or not is_listed] for node in nodes]
        nodes = [node[i] for node, own in zip(nodes, kept, strict=True) for i in own]
        level = made("DimensionMetadata", format=int(is_listed), denseSize=0 if is_listed else size)
        if is_listed:
            starts = np.cumsum([0, *map(len, kept)]).tolist()
            level.arraySegmentsType, level.arraySegments = 1, made("Int32Vector", values=starts)
            indices = [i for own in kept for i in own]
            level.arrayIndicesType, level.arrayIndices = 3, made("Uint8Vector", values=indices)
        levels.append(level)
    return levels, np.array(nodes)


@pytest.mark.parametrize(
    ("order", "blocks", "listed"),
    [
        ([0, 1], {}, [0, 1]),
        ([1, 0], {}, [1, 1]),
        ([0, 1], {}, [1, 0]),
        ([0, 1, 2], {1: 4}, [0, 1, 0]),
        ([0, 1, 2, 3], {0: 2, 1: 4}, [0, 1, 0, 0]),
    ],
)
def test_sparse_weights(tmp_path, order, blocks, listed):
    dense = np.int8(RANDOM.integers(-9, 9, (6, 12)) * (RANDOM.random((6, 12)) < 0.15))
    rows, columns = blocks.get(0, 1), blocks.get(1, 1)
    split = dense.reshape(6 // rows, rows, 12 // columns, columns).transpose(0, 2, 1, 3)
    split = split.reshape(*split.shape[:2], *blocks.values()).transpose(order)
    levels, stored = sparse_levels(split, listed)
    sparsity = made("SparsityParameters", traversalOrder=order, dimMetadata=levels)
    sparsity.blockMap = list(blocks)
    builder = Builder()
    weight = builder.constant("w", stored, dense.shape, sparsity=sparsity, quantization=scaled(0.5))
    builder.op("DENSIFY", [weight], [builder.tensor("y", dense.shape, Type.INT8)])
    path = builder.write(tmp_path / "m.tflite")
    assert np.array_equal(models.results(path.read_bytes(), [])["y"], dense)
    assert np.array_equal(values(path, "w"), dense * 0.5)


def test_a_buffer_past_4_gb(tmp_path):
    builder, array, offset = Builder(), np.float32(RANDOM.random((4, 4))), 5 << 30
    builder.model.buffers.append(made("Buffer", offset=offset, size=array.nbytes))
    weight = builder.tensor("w", array.shape, buffer=1)
    builder.op("NEG", [weight], [builder.tensor("y", array.shape)])
    with open(builder.write(tmp_path / "m.tflite"), "r+b") as file:
        file.seek(offset)
        file.write(array.tobytes())
    assert np.array_equal(models.Interpreter(file.name).get_tensor(weight), array)
    assert np.array_equal(values(file.name, "w"), array)


def test_external_buffers(tmp_path):
    builder, array = Builder(), np.float32(RANDOM.random(6))
    (tmp_path / "weights.data").write_bytes(bytes(64) + array.tobytes())
    groups = [made("ExternalBufferGroup", name=name) for name in ("weights.data", "../outside")]
    builder.model.externalBufferGroups = groups
    builder.model.externalBuffers = [
        made("ExternalBuffer", id=7 + group, group=group, offset=64, length=24) for group in (0, 1)
    ]
    builder.tensor("w", [6], externalBuffer=7)
    builder.tensor("lost", [6], externalBuffer=8)
    path = builder.write(tmp_path / "m.tflite")
    assert "is no file in the model's folder" in run("summary", path, status=None).stderr
    shown = report("show", path, "w", status=None)
    assert np.array_equal(np.float32(shown["values"]), array)


def litertlm(sections):
    """A bundle of (kind, content), each in 4 KiB of its own."""
    header, tables = flatbuffers.Builder(), []
    for number, (kind, content) in enumerate(sections, 1):
        header.StartObject(4)
        header.PrependUint64Slot(1, 4096 * number, 0)
        header.PrependUint64Slot(2, 4096 * number + len(content), 0)
        header.PrependUint8Slot(3, kind, 0)
        tables.append(header.EndObject())
    header.StartVector(4, len(tables), 4)
    for table in reversed(tables):
        header.PrependUOffsetTRelative(table)
    inner = header.EndVector()
    for slot in (0, 1):
        header.StartObject(2)
        header.PrependUOffsetTRelativeSlot(slot, inner, 0)
        inner = header.EndObject()
    header.Finish(inner)
    start = struct.pack("<8sI20x", b"LITERTLM", 1) + header.Output()
    return b"".join(piece.ljust(4096, b"\0") for piece in [start, *dict(sections).values()])


def test_equal_offsets_in_two_sections_are_no_tie(tmp_path):
    builder, array = Builder(), np.float32(RANDOM.random(6))
    outside = made("ExternalBuffer", id=1, offset=1, length=24)
    builder.model.externalBufferGroups = [made("ExternalBufferGroup", name="weights")]
    builder.model.externalBuffers = [outside]
    builder.constant("inside", array)
    builder.tensor("outside", [6], externalBuffer=1)
    outside.offset = models.pack(builder.model).index(array.tobytes())
    weights = bytes(outside.offset) + (-array).tobytes()
    path = tmp_path / "m.litertlm"
    path.write_bytes(litertlm([(3, models.pack(builder.model)), (7, weights)]))
    assert np.array_equal(values(path, "outside"), -array)
    assert [row.get("tied_to") for row in tensors(path).values()] == [None, None]


def test_a_shared_buffer_is_tied_only_under_the_same_scales(tmp_path):
    builder = Builder()
    buffer = builder.buffer(bytes(range(6)))
    for name, scale in (("a", 1), ("b", 1), ("c", 2), ("d", 2)):
        builder.tensor(name, [2, 3], Type.INT8, buffer=buffer, quantization=scaled([1, scale]))
    path = builder.write(tmp_path / "m.tflite")
    assert [row.get("tied_to") for row in tensors(path).values()] == [None, "a", None, "c"]
    assert values(path, "c").tolist() == [[0, 1, 2], [6, 8, 10]]


def test_all_scales_decide_a_tie_and_a_remote_guess_is_told(tmp_path):
    builder, rows = Builder(), 20_000
    buffer = builder.buffer(bytes(rows))
    for name, last in (("a", 1), ("b", 1), ("c", 2)):
        factors = scaled([*[1] * (rows - 1), last])
        builder.tensor(name, [rows, 1], Type.INT8, buffer=buffer, quantization=factors)
    path = builder.write(tmp_path / "m.tflite")
    assert [row.get("tied_to") for row in tensors(path).values()] == [None, "a", None]
    assert "doubts" not in report("info", path)
    with Server(tmp_path) as server:
        (doubt,) = report("info", server.url(path.name), env=clean_env(tmp_path))["doubts"]
    assert (doubt["kind"], doubt["count"]) == ("assumed", 2)


def test_blocks_of_two_signatures_count_once(tmp_path):
    builder = Builder()
    for name, scale in ((None, 1), ("decode", 1), ("other", 2)):
        if name:
            builder.subgraph(name)
        codes = in_blocks(builder, np.ones((2, 32), int), np.float16([[1], [scale]]), blockSize=32)
        builder.graph.tensors[codes].buffer = builder.model.subgraphs[0].tensors[codes].buffer
    rows = tensors(builder.write(tmp_path / "m.tflite"))
    tied = {path: row.get("tied_to") for path, row in rows.items()}
    assert tied == {"w": None, "decode.w": "w", "other.w": None}


def test_a_long_graph_of_small_tables_is_within_the_limit(tmp_path):
    builder = Builder()
    x, factors = builder.input("", [1]), {"kind": Type.INT8, "quantization": scaled(1)}
    for _ in range(3000):
        inputs = [x, builder.tensor("", [1], buffer=1, **factors)]
        x = builder.tensor("", [1], **factors)
        builder.op("ADD", inputs, [x])
    builder.buffer(b"1")
    assert len(tensors(builder.write(tmp_path / "m.tflite"))) == 3000


def test_only_the_first_user_of_a_weight_decides_the_first_level(tmp_path):
    builder = Builder()
    x, weight = builder.input("x", [1, 2]), builder.constant("w", zeros(2, 2))
    for scope in ("net/dense", "other/dense"):
        builder.op("FULLY_CONNECTED", [x, weight], [builder.tensor(f"{scope}/MatMul", [1, 2])])
    assert re.search(
        r"^dense.weight ", output("summary", builder.write(tmp_path / "m.tflite")), re.M
    )


def test_every_op_has_the_schemas_name(tmp_path):
    names = [name for name in vars(Op) if name.isupper() and name != "CUSTOM"]
    builder = Builder()
    for name in [*names, "FlexMine"]:
        builder.op(name, [], [builder.tensor("y", [1])])
    ops = report("graph", builder.write(tmp_path / "m.tflite"))["ops"]
    assert [op["type"] for op in ops] == [*names, "FlexMine"]


# Fields that are no attributes: subgraphs, hints for kernels, and types that the results have.
UNSHOWN = (
    r"subgraph|called_comp|precision_config|window_reversal|custom_attributes|composite|quant_spec|"
    r"quantized_bias_type|pot_scale|data_type|idx_out_type"
)
WORDS = {"padding": "VALID", "fused_activation_function": "RELU", "mode": "SYMMETRIC"}
WORDS |= {"comparison_direction": "NE"}
WORDS |= dict.fromkeys(["output_type", "out_type", "key_dtype", "value_dtype"], "f16")


def filled_options(kind):
    """With another value in each field, and the attributes that they should become."""
    options, expected = made(kind), {}
    for number, (field, default) in enumerate(vars(options).items(), 2):
        name = re.sub("[A-Z]", lambda match: f"_{match[0].lower()}", field)
        if re.search(UNSHOWN, name):
            continue
        if default is None:
            is_list = hasattr(getattr(schema, kind), f"{field[0].upper()}{field[1:]}Length")
            value = [number, 1] if is_list else name
        else:
            value = 1 if name in WORDS or isinstance(default, bool) else number
        setattr(options, field, value)
        expected[name] = WORDS.get(name, value) if value == 1 else value
    return options, expected


def test_every_option_is_an_attribute(tmp_path):
    builder, expected = Builder(), {}
    unions = [*vars(schema.BuiltinOptions), *vars(schema.BuiltinOptions2)]
    for kind in unions:
        if kind.endswith("Options") and kind != "StableHLOCompositeOptions":
            options, expected[kind] = filled_options(kind)
            for field, value in vars(options).items():
                if "ubgraph" in field and value is not None:
                    setattr(options, field, 1)
            builder.op("ABS", [], [builder.tensor(kind, [1])], options)
    builder.subgraph("other")
    ops = report("graph", builder.write(tmp_path / "m.tflite"))["ops"]
    assert {op["outputs"][0]: op["attributes"] for op in ops} == expected


def test_composites_and_custom_options(tmp_path):
    builder = Builder()
    settings = {"epsilon": 0.5, "axis": -1, "mode": "fast", "large": 1 << 40}
    packed = list(flexbuffers.Dumps(settings))
    x, y = builder.input("x", [2, 4]), builder.tensor("y", [2, 4])
    scope = "my.Net/torch.nn.modules.container.ModuleList_layers/my.Norm_0;"
    gain, z = builder.constant("arith.constant", np.ones(4, "f")), builder.tensor(scope, [2, 4])
    options = made("StableHLOCompositeOptions", name="odml.rms_norm", compositeAttributes=packed)
    options.decompositionSubgraphIndex = 1
    builder.op("Mine", [x], [y], customOptions=packed)
    builder.op("Raw", [x], [builder.tensor("raw", [1])], customOptions=[1, 2, 3])
    builder.op("STABLEHLO_COMPOSITE", [y, gain], [z], options)
    builder.subgraph("odml.rms_norm.impl")
    inputs = [builder.input("a", [2, 4]), builder.input("b", [4])]
    builder.op("MUL", inputs, [builder.tensor("c", [2, 4])])
    path = builder.write(tmp_path / "m.tflite")
    mine, raw, norm = report("graph", path)["ops"]
    assert mine["attributes"] == norm["attributes"] == settings
    assert raw["attributes"] == {"custom_options": "3 bytes"}
    assert (norm["type"], norm["module"], norm["flops"]) == ("odml.rms_norm", "layers.0", 8)
    assert tensors(path)["arith.constant"]["alias"] == "layers.0.weight"
    assert "0: Norm" in output("tree", path)


@pytest.mark.parametrize("lacking", ["", "h", "w"])
@pytest.mark.parametrize("label", ["weight", "kernel"])
def test_a_diff_against_the_source_model(tmp_path, label, lacking):
    """Every axis has one size, so that only the values can tell a wrong order."""
    builder, source = Builder(), {}
    x = builder.input("x", [1, 5, 5, 3])
    layers = {  # TFLite's axes, then PyTorch's and Keras's
        "CONV_2D": ("ohwi", "oihw", "hwio"),
        "DEPTHWISE_CONV_2D": ("1hwc", "c1hw", "hwc1"),
        "TRANSPOSE_CONV": ("ohwi", "iohw", "hwoi"),
        "FULLY_CONNECTED": ("oi", "oi", "io"),
    }
    for kind, (own, *others) in layers.items():
        array = np.float32(RANDOM.random([1 if axis in ("1", lacking) else 3 for axis in own]))
        other = others[label == "kernel"]
        turned = array.transpose([own.index(axis) for axis in other])
        dropped = tuple(at for at, axis in enumerate(other) if axis == lacking)
        source[f"{kind.lower()}.{label}"] = turned.squeeze(dropped)
        builder.op(kind, [x, builder.constant(kind, array)], [builder.tensor("y", [1])])
    pair = builder.write(tmp_path / "m.tflite"), write_arrays(tmp_path / "m.safetensors", source)
    for first, second in (pair, pair[::-1]):
        assert "4 tensors: 4 the same" in output("diff", first, second, status=None)


@pytest.mark.parametrize("label", ["kernel", "depthwise_kernel"])
def test_a_depthwise_kernel_of_keras_against_pytorch_and_tflite(tmp_path, label):
    builder, kernel = Builder(), np.float32(RANDOM.random((3, 3, 4, 2)))
    own = builder.constant("w", kernel.reshape(1, 3, 3, 8))
    builder.op("DEPTHWISE_CONV_2D", [builder.input("x", [1]), own], [builder.tensor("y", [1])])
    weight = kernel.reshape(3, 3, 1, 8).transpose(3, 2, 0, 1)
    keras = write_arrays(tmp_path / "k.safetensors", {f"depthwise_conv_2d.{label}": kernel})
    torch = write_arrays(tmp_path / "t.safetensors", {"depthwise_conv_2d.weight": weight})
    for other in (torch, builder.write(tmp_path / "m.tflite")):
        for pair in ((keras, other), (other, keras)):
            assert "1 tensor: 1 the same" in output("diff", *pair, status=None)


def test_items_of_two_module_lists_stay_apart(tmp_path):
    builder = Builder()
    x = builder.input("x", [1, 2])
    for kind in ("Encoder", "Decoder"):
        y = builder.tensor(f"my.Net;;my.Net/my.{kind}_0/torch.nn.Linear_fc;1", [1, 2])
        builder.op("FULLY_CONNECTED", [x, builder.constant(kind, np.ones((2, 2), "f"))], [y])
    rows = tensors(builder.write(tmp_path / "m.tflite")).values()
    assert [row["alias"] for row in rows] == ["0.fc.weight", "Decoder_0.fc.weight"]


def ints(*numbers):
    return np.int32(numbers)


def zeros(*shape):
    return np.zeros(shape, np.float32)


X = "x"  # the input: [batch, height, width, 4], with 2, 8 and 12
WINDOW = {"strideH": 2, "strideW": 3}
DILATED = {"dilationHFactor": 2, "strideH": 1, "strideW": 1, "padding": 1}
POOL = {"filterHeight": 3, "filterWidth": 2, **WINDOW}
CASES = [
    ("CONV_2D", [X, zeros(5, 3, 2, 4), zeros(5)], "Conv2D", WINDOW),
    ("CONV_2D", [X, zeros(5, 3, 2, 4), zeros(5)], "Conv2D", {**WINDOW, "padding": 1}),
    ("CONV_2D", [X, zeros(6, 3, 2, 2), zeros(6)], "Conv2D", DILATED),
    ("DEPTHWISE_CONV_2D", [X, zeros(1, 3, 2, 8), zeros(8)], "DepthwiseConv2D", DILATED),
    ("TRANSPOSE_CONV", [ints(2, 16, 36, 5), zeros(5, 2, 3, 4), X], "TransposeConv", WINDOW),
    ("MAX_POOL_2D", [X], "Pool2D", POOL),
    ("AVERAGE_POOL_2D", [X], "Pool2D", {**POOL, "padding": 1}),
    ("RESIZE_BILINEAR", [X, ints(5, 7)], "ResizeBilinear", {}),
    ("SPACE_TO_DEPTH", [X], "SpaceToDepth", {"blockSize": 2}),
    ("DEPTH_TO_SPACE", [X], "DepthToSpace", {"blockSize": 2}),
    ("SPACE_TO_BATCH_ND", [X, ints(2, 5), ints([0, 2], [1, 2])], None, {}),
    ("BATCH_TO_SPACE_ND", [X, ints(2, 1), ints([0, 2], [1, 2])], None, {}),
    ("FULLY_CONNECTED", [X, zeros(3, 8), zeros(3)], "FullyConnected", {}),
    ("FULLY_CONNECTED", [X, zeros(3, 4), zeros(3)], "FullyConnected", {"keepNumDims": True}),
    ("BATCH_MATMUL", [X, X], "BatchMatMul", {"adjX": True}),
    ("BATCH_MATMUL", [X, zeros(5, 4)], "BatchMatMul", {"adjY": True}),
    ("RESHAPE", [X, ints(-1, 3, 4)], None, {}),
    ("RESHAPE", [X], "Reshape", {"newShape": [4, -1]}),
    ("TRANSPOSE", [X, ints(2, 0, 3, 1)], None, {}),
    ("EXPAND_DIMS", [X, np.int32(-2)], None, {}),
    ("PAD", [X, ints([0, 0], [1, 2], [3, 0], [0, 1])], None, {}),
    ("TILE", [X, ints(1, 2, 3, 1)], None, {}),
    ("MEAN", [X, ints(1, -1)], "Reducer", {}),
    ("SUM", [X, np.int32(2)], "Reducer", {"keepDims": True}),
    ("CONCATENATION", [X, X], "Concatenation", {"axis": -2}),
    ("PACK", [X, X, X], "Pack", {"axis": -2, "valuesCount": 3}),
    ("GATHER", [X, ints([0, 1, 1])], "Gather", {"axis": 2}),
    ("SLICE", [X, ints(0, 2, 1, 0), ints(-1, -1, 3, 2)], None, {}),
    ("SQUARED_DIFFERENCE", [zeros(4), X], None, {}),
    ("STRIDED_SLICE", [X, ints(0, -1, 9), ints(0, 0, 2), ints(1, 1, -2)], "StridedSlice",
     {"endMask": 1, "shrinkAxisMask": 2}),
    ("STRIDED_SLICE", [X, ints(1, 0, 0), ints(9, -3, 0), ints(1, 2, -1)], "StridedSlice",
     {"beginMask": 6, "endMask": 4}),
    ("SPLIT", [np.int32(2), X], "Split", {"numSplits": 3}),
    ("SPLIT_V", [X, ints(5, 3), np.int32(1)], "SplitV", {"numSplits": 2}),
    ("UNPACK", [X], "Unpack", {"num": 4, "axis": 3}),
]  # fmt: skip


def test_an_image_has_a_height_and_a_width(tmp_path):
    builder = Builder()
    x = builder.input("x", [-1, -1, -1, 3])
    builder.op("RELU", [x], [builder.tensor("y", [], hasRank=False)], None)
    path = builder.write(tmp_path / "m.tflite")
    found = shapes(path, "--dim", "batch=2", "--dim", "height=8", "--dim", "width=12")
    assert found["y"] == [2, 8, 12, 3]


def test_shapes_that_are_not_recorded_are_inferred(tmp_path):
    builder = Builder()
    x = builder.input("x", [-1, -1, -1, 4])
    for number, (kind, inputs, options, fields) in enumerate(CASES):
        given = [
            x if each is X else builder.constant(f"c{number}.{i}", each)
            for i, each in enumerate(inputs)
        ]
        count = fields.get("numSplits", fields.get("num", 1))
        outputs = [builder.tensor(f"{kind}.{number}.{i}", [], hasRank=False) for i in range(count)]
        builder.op(kind, given, outputs, options and made(f"{options}Options", **fields))
    path = builder.write(tmp_path / "m.tflite")
    expected = models.results(path.read_bytes(), [[2, 8, 12, 4]])
    found = shapes(path, "--dim", "batch=2", "--dim", "input0_1=8", "--dim", "input0_2=12")
    assert {name: found[name] for name in expected} == {
        name: list(array.shape) for name, array in expected.items()
    }


@pytest.mark.parametrize("axis", [0, -1])
def test_paddings_that_are_packed_from_sizes(tmp_path, axis):
    """As the converter does it for a dilated convolution."""
    builder = Builder()
    x, sizes = builder.input("x", [-1, 3]), builder.tensor("sizes", [2], Type.INT32)
    builder.op("SHAPE", [x], [sizes], made("ShapeOptions", outType=Type.INT32))
    ends = builder.tensor("ends", [2, 2], Type.INT32)
    options = made("PackOptions", axis=axis, valuesCount=2)
    builder.op("PACK", [sizes, builder.constant("more", ints(10, 20))], [ends], options)
    builder.op("PAD", [x, ends], [builder.tensor("y", [-1, -1])])
    path = builder.write(tmp_path / "m.tflite")
    expected = models.results(path.read_bytes(), [[5, 3]])["y"].shape
    assert shapes(path, "--dim=batch=5")["y"] == list(expected)


@pytest.mark.parametrize(
    ("name", "size", "bindings"),
    [("int8", [3, 8, 8, 3], ["batch=3"]), ("attention", [2, 7], ["batch=2", "sequence=7"])],
)
def test_open_sizes_of_converted_models(name, size, bindings):
    path = FIXTURES / "tflite" / f"{name}.tflite"
    found = shapes(path, *(f"--dim={binding}" for binding in bindings))
    for result, array in models.results(path.read_bytes(), [size]).items():
        assert found[result] == list(array.shape), result


def test_a_remote_file_takes_few_round_trips(tmp_path):
    builder = Builder()
    x = builder.input("x", [1, 64])
    for layer in range(40):
        rows = 2048 + 64 * int(RANDOM.integers(20))
        codes = np.zeros((rows, 64), np.int8)
        weight = builder.constant(f"net/l{layer}/MatMul", codes, quantization=scaled(np.ones(rows)))
        builder.op("FULLY_CONNECTED", [x, weight], [builder.tensor(f"y{layer}", [1, rows])])
    path = builder.write(tmp_path / "m.tflite")
    with Server(tmp_path, lockstep=True) as server:
        remote = output("summary", server.url(path.name), env=clean_env(tmp_path))
        assert remote == output("summary", path)
        assert server.round_trips <= 12


def test_a_subgraph_that_runs_itself_is_a_problem(tmp_path):
    builder = Builder()
    builder.op("IF", [builder.input("x", [], Type.BOOL)], [], made("IfOptions"))
    result = run("graph", builder.write(tmp_path / "m.tflite"), status=None)
    assert "subgraph 0 runs itself" in result.stderr and "IF" in result.stdout


def test_subgraphs_that_multiply_are_refused(tmp_path):
    builder = Builder()
    for level in range(1, 60):
        branches = made("IfOptions", thenSubgraphIndex=level, elseSubgraphIndex=level)
        builder.op("IF", [], [], branches)
        builder.subgraph(f"level{level}")
    path = builder.write(tmp_path / "m.tflite")
    assert "over the limit of 32 times its size" in refusal("info", path, preexec_fn=capped)


def test_indices_and_sizes_that_do_not_fit(tmp_path):
    builder = Builder()
    builder.constant("short", np.zeros(3, "f"), [4])
    result = run("summary", builder.write(tmp_path / "m.tflite"), status=None)
    assert "its shape needs 16 bytes, but its buffer has 12" in result.stderr
    builder.op("ABS", [9], [])
    assert "names tensor 9, but has 1" in refusal("info", builder.write(tmp_path / "m.tflite"))
