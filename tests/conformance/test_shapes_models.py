"""Real architectures from both PyTorch exporters: modules, shapes and FLOPs."""

import re
import warnings

import onnx
import onnxruntime
import pytest
import torch
import transformers
from downloads import download
from helpers import output, report, tensors
from onnx_cases import dtype_name
from torch.utils.flop_counter import FlopCounterMode

MINILM = "Xenova/all-MiniLM-L6-v2"
PRODUCTS = {"MatMul", "MatMulInteger", "Gemm", "Conv", "Attention"}


class Decoder(torch.nn.Module):
    """GPT-2 with a cache of keys and values, in plain tensors."""

    def __init__(self):
        super().__init__()
        config = transformers.GPT2Config(
            n_layer=3, n_embd=96, vocab_size=500, attn_implementation="eager"
        )
        self.transformer = transformers.GPT2Model(config)
        self.lm_head = torch.nn.Linear(96, 500, bias=False)

    def forward(self, input_ids, past):
        cache = transformers.DynamicCache([(past, past)] * 3)
        return self.lm_head(self.transformer(input_ids, past_key_values=cache)[0])


def gpt2_inputs(batch, seq, past):
    return {"input_ids": torch.randint(500, (batch, seq)), "past": torch.randn(batch, 12, past, 8)}


def resnet18():
    config = transformers.ResNetConfig(
        layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], return_dict=False
    )
    return transformers.ResNetForImageClassification(config)


def resnet_inputs(batch, height, width):
    return {"pixel_values": torch.randn(batch, 3, height, width)}


ARCHITECTURES = {
    "gpt2": (
        Decoder,
        gpt2_inputs,
        {"input_ids": {0: "batch", 1: "seq"}, "past": {0: "batch", 2: "past"}},
        [{"batch": 2, "seq": 7, "past": 5}, {"batch": 3, "seq": 1, "past": 70}],
    ),
    "resnet18": (
        resnet18,
        resnet_inputs,
        {"pixel_values": {0: "batch", 2: "height", 3: "width"}},
        [{"batch": 2, "height": 224, "width": 224}, {"batch": 1, "height": 97, "width": 130}],
    ),
}


def bound(sizes):
    return [word for name, size in sizes.items() for word in ("--dim", f"{name}={size}")]


def produced(path, feed):
    """Every value that onnxruntime computes."""
    model = onnx.load(path)
    named = {info.name for info in model.graph.output}
    names = [name for node in model.graph.node for name in node.output if name not in named]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    arrays = session.run(None, {name: tensor.numpy() for name, tensor in feed.items()})
    return {info.name: array for info, array in zip(session.get_outputs(), arrays, strict=True)}


def check_shapes(path, feed, sizes, symbolic=True):
    numbers = {v["name"]: v for v in report("graph", path, *bound(sizes))["values"]}
    formulas = {v["name"]: v["shape"] for v in report("graph", path)["values"]}
    arrays = produced(path, feed)
    assert len(arrays) > 40
    for name, array in arrays.items():
        dtype = dtype_name(onnx.helper.np_dtype_to_tensor_dtype(array.dtype))
        assert (numbers[name]["dtype"], numbers[name]["shape"]) == (dtype, list(array.shape)), name
        if symbolic:
            assert [eval(str(d), {}, sizes) for d in formulas[name]] == list(array.shape), name


def check_flops(path, module, feed, sizes):
    with FlopCounterMode(display=False) as counter:
        module(**feed)
    ops = [op for op in report("graph", path, *bound(sizes))["ops"] if op["type"] in PRODUCTS]
    assert not any("flops_lower_bound" in op for op in ops)
    assert sum(op["flops"] for op in ops) == counter.get_total_flops() > 0


@pytest.fixture(scope="module", params=["torchscript", "dynamo"])
def exporter(request):
    return request.param


@pytest.fixture(scope="module", params=ARCHITECTURES)
def exported(request, exporter, tmp_path_factory):
    make, inputs, axes, sizes = ARCHITECTURES[request.param]
    torch.manual_seed(0)
    module = make().eval()
    for parameter in module.parameters():  # the exporters merge weights that are equal
        parameter.data += torch.randn_like(parameter) * 0.01
    path = tmp_path_factory.mktemp(exporter) / "exported.onnx"
    dynamic = {"dynamic_shapes" if exporter == "dynamo" else "dynamic_axes": axes}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            tuple(inputs(**sizes[0]).values()),
            path,
            dynamo=exporter == "dynamo",
            input_names=list(axes),
            **dynamic,
        )
    return path, module, [(inputs(**each), each) for each in sizes]


def test_shapes(exported, tmp_path):
    path, _, runs = exported
    model = onnx.load(path)
    del model.graph.value_info[:]
    for info in model.graph.output:
        info.type.tensor_type.ClearField("shape")
    onnx.save(model, tmp_path / "bare.onnx")
    for feed, sizes in runs:
        check_shapes(path, feed, sizes, symbolic=False)
        check_shapes(tmp_path / "bare.onnx", feed, sizes)


def test_flops(exported):
    path, module, runs = exported
    for feed, sizes in runs:
        check_flops(path, module, feed, sizes)


def test_modules(exported, exporter):
    path, module, _ = exported
    named = dict(module.named_modules())
    ops = [op for op in report("graph", path)["ops"] if op["type"] in PRODUCTS]
    weighted = torch.nn.Linear | torch.nn.Conv2d | transformers.Conv1D
    assert {op["module"] for op in ops} <= set(named)
    assert {op["module"] for op in ops} >= {n for n, m in named.items() if isinstance(m, weighted)}
    assert set(tensors(path)) >= {tensor.name for tensor in onnx.load(path).graph.initializer}
    if exporter == "dynamo":
        tree = output("tree", path)
        assert tree.startswith(type(module).__name__)
        for name, child in module.named_children():
            assert f"{name}: {type(child).__name__}" in tree or name == "classifier"


@pytest.mark.parametrize("name", ["onnx/model.onnx", "onnx/model_quantized.onnx"])
def test_minilm(name):
    folder = download(MINILM, name, "config.json")
    path, config = folder / name, folder / "config.json"
    sizes = {"batch_size": 3, "sequence_length": 11}
    ones = torch.ones(3, 11, dtype=torch.long)
    feed = {"input_ids": ones, "attention_mask": ones, "token_type_ids": ones}
    check_shapes(path, feed, sizes)
    settings = transformers.BertConfig.from_json_file(config)
    settings._attn_implementation = "eager"
    check_flops(path, transformers.BertModel(settings, add_pooling_layer=False), feed, sizes)


class Mixed(torch.nn.Module):
    """One of each kind of product."""

    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(4, 6, 3, stride=2, groups=2)
        self.up = torch.nn.ConvTranspose2d(6, 4, 2, stride=2)
        self.fc = torch.nn.Linear(8, 5)

    def forward(self, x):
        x = self.fc(self.up(self.conv(x)))
        x = torch.nn.functional.scaled_dot_product_attention(x, x[:, :, :3], x[:, :, :3, :2])
        return torch.einsum("bhij,bhkj->bhik", x, x) @ x


@pytest.mark.parametrize("decomposed", [False, True])
def test_flops_of_exported_programs(tmp_path, decomposed):
    module, x = Mixed(), torch.randn(2, 4, 9, 9)
    program = torch.export.export(module, (x,))
    torch.export.save(program.run_decompositions() if decomposed else program, tmp_path / "m.pt2")
    with FlopCounterMode(display=False) as counter:
        module(x)
    ops = report("graph", tmp_path / "m.pt2")["ops"]
    assert [op["type"] for op in ops if "flops_lower_bound" in op] == []
    products = re.compile(r"conv|mm\b|matmul|linear|attention|einsum")
    ours = sum(op["flops"] for op in ops if products.search(op["type"]))
    assert ours == counter.get_total_flops()
