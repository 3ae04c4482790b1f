"""Real exports fold into what their source code has."""

import collections
import math
import re

import onnx
import onnxruntime
import pytest
from downloads import download
from helpers import output, report

PIPER = ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
KOKORO = ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model_quantized.onnx")
MINILM = ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def fetch(repository, name):
    return download(repository, name) / name


def rows_of(name, lines):
    return [line for line in lines if re.search(rf"▸ {name}  ", line)]


def test_piper_is_its_four_parts():
    lines = output("graph", fetch(*PIPER), "--depth", 0).splitlines()
    assert len(lines) <= 40
    assert [len(rows_of(name, lines)) for name in ("enc_p", "dp", "flow.flows", "dec")] == [1] * 4


def test_kokoro_s_encoder_is_whole_and_its_frames_are_listed():
    path = fetch(*KOKORO)
    assert len(rows_of("encoder", output("graph", path, "--depth", 0).splitlines())) == 1
    lines = output("graph", path, "--depth", 1).splitlines()
    assert len(lines) <= 100
    assert "unk__368" in lines[-1]


@pytest.mark.parametrize("name", ["onnx/model.onnx", "onnx/model_quantized.onnx"])
def test_minilm_has_the_patterns_of_six_layers(name):
    text = output("graph", fetch(MINILM[0], name), "--no-fold")
    # A pattern holds ops only, while a module that is called LayerNorm holds the pattern.
    opened = re.findall(r"▾ (LayerNorm|RMSNorm|GELU|Rotary|Attention)\b.*\n(?!.*▾)", text)
    assert collections.Counter(opened) == {"LayerNorm": 13, "GELU": 6, "Attention": 6}


def test_piper_s_decoder_costs_what_its_real_shapes_give():
    path = fetch(*PIPER)
    model = onnx.load(path)
    nodes = [n for n in model.graph.node if n.name.startswith("/dec/") and "Conv" in n.op_type]
    names = {name for node in nodes for name in (node.input[0], node.output[0])}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    feed = {"input": [[1, 20, 59, 24, 27, 2]], "input_lengths": [6], "scales": [0.6, 1, 0.8]}
    arrays = dict(zip(names, session.run(list(names), feed), strict=True))
    kernels = {weight.name: math.prod(weight.dims[1:]) for weight in model.graph.initializer}
    real = {}
    for node in nodes:
        positions = node.input[0] if node.op_type == "ConvTranspose" else node.output[0]
        real[node.name] = 2 * arrays[positions].size * kernels[node.input[1]]
    frames = arrays[nodes[0].input[0]].shape[-1]
    ops = report("graph", path, "--dim", "batch_size=1", "--dim", f"range1={frames}")["ops"]
    decoder = {op["name"]: op for op in ops if op["module"].split(".")[0] == "dec"}
    assert not any("flops_lower_bound" in op for op in decoder.values())
    assert {name: decoder[name]["flops"] for name in real} == real
    assert len(real) > 20
