"""diff --graph, on what PyTorch and onnx write."""

import numpy as np
import onnx
import pytest
import torch
from helpers import output, report
from onnx import helper, numpy_helper
from torch import nn


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.fc, self.dim = nn.LayerNorm(16), nn.Linear(16, 16), -1

    def forward(self, x):
        h = self.fc(self.norm(x)).view(x.shape[0], 4, 4, 4).softmax(self.dim).reshape(x.shape)
        return x + h - h.mean(-1, keepdim=True)


@pytest.fixture
def model():
    torch.manual_seed(0)
    layers = nn.Sequential(*(Layer() for _ in range(4))).eval()
    for parameter in layers.parameters():
        nn.init.normal_(parameter)
    return layers


def exported(model, path, batch=2, opset=18):
    inputs = (torch.zeros(batch, 4, 16),)
    if path.suffix == ".pt2":
        torch.export.save(torch.export.export(model, inputs), path)
    else:
        torch.onnx.export(model, inputs, path, opset_version=opset, dynamo=False)
    return path


def edits(first, second):
    return report("diff", first, second, "--graph", status=1)["graph"]


def only_change(first, second):
    found = edits(first, second)
    (edit,) = found["changed"]
    (change,) = edit["changes"]
    assert not found["added"] and not found["removed"]
    return edit, (change["what"], change["from"], change["to"])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("suffix", "name"), [(".onnx", "axis"), (".pt2", "dim")])
def test_an_axis_and_a_dropped_layer(model, tmp_path, suffix, name):
    first = exported(model, tmp_path / f"a{suffix}")
    pruned = nn.Sequential(model[0], model[2], model[3])
    found = edits(first, exported(pruned, tmp_path / f"b{suffix}"))
    assert not found["added"] and not found["changed"]
    assert {edit["module"].split(".")[0] for edit in found["removed"]} == {"1"}

    model[2].dim = 1
    second = exported(model, tmp_path / f"c{suffix}")
    edit, change = only_change(first, second)
    assert edit["module"] == "2" and change == (name, "-1", "1")
    assert output("diff", first, second).endswith("the graphs differ (see --graph)\n")


@pytest.mark.filterwarnings("ignore")
def test_another_opset_or_batch_is_one_edit(model, tmp_path):
    first, second = (exported(model, tmp_path / f"{n}.onnx", opset=n) for n in (17, 18))
    assert only_change(first, second)[1] == ("version", "17", "18")
    first, second = (exported(model, tmp_path / f"{n}.pt2", batch=n) for n in (2, 3))
    assert only_change(first, second)[1] == ("shape", "f32 [2, 4, 16]", "f32 [3, 4, 16]")


def test_initializers_count_by_value_only_where_they_are_settings(tmp_path):
    def written(name, weight=1.0, factor=0.5, shape=(2, 2)):
        arrays = {
            "w": np.full((4, 4), weight, np.float32),
            "b": np.full(4, weight, np.float32),
            "factor": np.array(factor, np.float32),
            "shape": np.array(shape),
        }
        nodes = [
            helper.make_node("Gemm", ["x", "w", "b"], ["h"]),
            helper.make_node("Mul", ["h", "factor"], ["m"]),
            helper.make_node("Reshape", ["m", "shape"], ["y"]),
        ]
        ends = [[onnx.ValueInfoProto(name=end)] for end in "xy"]
        stored = [numpy_helper.from_array(array, key) for key, array in arrays.items()]
        onnx.save(helper.make_model(helper.make_graph(nodes, "g", *ends, stored)), tmp_path / name)
        return tmp_path / name

    first = written("a.onnx")
    assert not report("diff", first, written("b.onnx", weight=2), "--graph")["differs"]
    assert only_change(first, written("c.onnx", factor=0.25))[1] == ("input 1", "0.5", "0.25")
    assert only_change(first, written("d.onnx", shape=(4, 1)))[1] == ("shape", "[2, 2]", "[4, 1]")
    dumped = tmp_path / "a.json"
    dumped.write_text(output("dump", first))
    assert only_change(dumped, tmp_path / "d.onnx")[1] == ("shape", "[2, 2]", "[4, 1]")


def test_every_default_of_the_table_is_the_specification_s(tmp_path):
    """Writes each default of each op out, and then another value, against an op that has none."""
    schemas = {}
    for schema in onnx.defs.get_all_schemas():
        if not schema.domain and not schema.deprecated:
            schemas[schema.name] = schema
    opset = helper.make_opsetid("", onnx.defs.onnx_opset_version())

    def written(name, spell):
        nodes = []
        for kind, schema in schemas.items():
            defaults = [a.default_value for a in schema.attributes.values() if a.default_value.type]
            previous = nodes[-1].output if nodes else ["x"]
            nodes.append(helper.make_node(kind, previous, [kind], kind))
            nodes[-1].attribute.extend(defaults if spell else [])
        ends = [[onnx.ValueInfoProto(name=end)] for end in ("x", nodes[-1].name)]
        graph = helper.make_graph(nodes, "all", *ends)
        onnx.save(helper.make_model(graph, opset_imports=[opset]), tmp_path / name)
        return tmp_path / name

    found = edits(written("bare.onnx", False), written("spelt.onnx", True))
    changes = [(edit["type"], change) for edit in found["changed"] for change in edit["changes"]]
    assert [each for each in changes if each[1]["from"] != "none"] == []
    common = {"Conv", "Gemm", "Softmax", "LayerNormalization", "Resize", "ReduceMean", "LSTM"}
    assert not common & {kind for kind, _ in changes}
