"""A bug in layer 2 of a port, and one in an ONNX export, are each found by one diff."""

import shutil
import sys

import numpy as np
import onnx
import ported_models
import pytest
import torch
from safetensors.numpy import save_file
from tenscope.onnx.__main__ import main
from tenscope.onnx.reference import Reference
from tenscope.saved import write_mark
from watched import Lab, until

# Each step has a new batch, and the first model is not the first to be called.
PROGRAM = """
import sys, threading, time, torch
from ported_models import Net, Port

models = [Net(), Port(False), Port(True)]
trains = sys.argv[1] == "trains"
optimizer = torch.optim.SGD([p for model in models for p in model.parameters()], lr=0)
print("ready")
while True:
    batch = torch.randint(10, (2, 5)), torch.rand(1)
    for number in (2, 0, 1):
        with torch.set_grad_enabled(trains):
            loss = models[number](*batch).square().mean()
        if trains:
            loss.backward()
    if trains:
        optimizer.step()
        optimizer.zero_grad()
    time.sleep(0.01)
"""


def start(lab, mode):
    """The sources of the model, the right port and the wrong one."""
    shutil.copy(ported_models.__file__, lab.folder)
    child = lab.python("-m", "tenscope", lab.write(PROGRAM), mode)
    child.line("ready")
    return child, [f"live:{child.pid}#{number}" for number in range(3)]


@pytest.fixture(scope="module")
def lab():
    with Lab() as lab:
        yield lab


@pytest.fixture(scope="module")
def training(lab):
    child, sources = start(lab, "trains")
    lab.wire(child.pid).reach(2)
    lab.run("save", sources[0], lab.folder / "run", "*@output")
    return sources


def diff_one_batch(lab, *arguments):
    """A viewer that stalls for seconds may get two batches, and then says so."""

    def attempt():
        found = lab.report("diff", *arguments, status=None)
        return found["inputs_differ"] is False and found

    return until(attempt)


def check_ports(lab, sources, glob, bug):
    right = diff_one_batch(lab, sources[0], sources[1], glob)
    assert (right["first_divergence"], right["differs"]) == (None, False)
    assert diff_one_batch(lab, sources[0], sources[2], glob)["first_divergence"] == bug
    return right


def test_ports_in_one_process(lab, training):
    right = check_ports(lab, training, "*@output", "layers.2.mlp.1@output")
    assert [row["path"] for row in right["removed"]] == [
        f"layers.{i}.attention.drop@output" for i in range(4)
    ]
    assert [row["path"] for row in right["tensors"]][-2:] == ["heads.words@output", "@output"]
    check_ports(lab, training, "*@input", "layers.2.mlp.2@input")
    gradients = diff_one_batch(lab, *training[:2], "*@grad")
    assert not gradients["differs"]
    assert gradients["tensors"][0]["path"].startswith("heads.words.")
    assert len(gradients["tensors"]) == len(list(ported_models.Net().parameters()))


def test_ports_in_a_process_that_only_calls_them():
    with Lab() as lab:
        check_ports(lab, start(lab, "calls")[1], "*@output", "layers.2.mlp.1@output")


def test_a_saved_run_against_a_later_batch(lab, training):
    found = lab.report("diff", lab.folder / "run", training[0], "*@output", status=1)
    assert found["inputs_differ"] and found["step"] < found["second_step"]


class Wrapper(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.model = ported_models.Net()

    def forward(self, *batch):
        return self.model(*batch).softmax(-1)


def export(path, model, dynamo, rows=2):
    batch = torch.randint(10, (rows, 5)), torch.rand(1)
    torch.onnx.export(model.eval(), batch, path, dynamo=dynamo, verbose=False)
    return path


def replay(monkeypatch, file, run, folder):
    monkeypatch.setattr(sys, "argv", ["", str(file), "--inputs", str(run), "-o", str(folder)])
    main()
    return folder


def plant_bug(path):
    """A node without a name, after the activation of layer 2."""
    model = onnx.load(path)
    nodes = model.graph.node
    place = [i for i, node in enumerate(nodes) if node.op_type == "Gelu"][2]
    bug = onnx.helper.make_node("Mul", [nodes[place].output[0], "factor"], ["scaled"])
    nodes[place + 1].input[0] = "scaled"
    nodes.insert(place + 1, bug)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(1.01), "factor"))
    onnx.save(model, path)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("build", "dynamo"), [(ported_models.Net, False), (Wrapper, False), (Wrapper, True)]
)
def test_an_export(lab, training, tmp_path, monkeypatch, build, dynamo):
    run, file = lab.folder / "run", export(tmp_path / "model.onnx", build(), dynamo)
    right = lab.report("diff", run, replay(monkeypatch, file, run, tmp_path / "a"), "*@output")
    assert (right["first_divergence"], right["inputs_differ"]) == (None, False)
    gone = ["stem.0", *(f"layers.{i}.attention.drop" for i in range(4))]
    assert [row["path"] for row in right["removed"]] == [f"{path}@output" for path in gone]
    plant_bug(file)
    wrong = lab.report("diff", run, replay(monkeypatch, file, run, tmp_path / "b"), status=1)
    assert wrong["first_divergence"] == "layers.2.mlp.2@output"


@pytest.mark.filterwarnings("ignore")
def test_without_names_the_closest_result_is_compared(lab, training, tmp_path, monkeypatch):
    run, file = lab.folder / "run", export(tmp_path / "m.onnx", ported_models.Net(), False)
    plant_bug(file)
    model = onnx.load(file)
    model.graph.node.append(onnx.helper.make_node("Neg", [model.graph.output[0].name], ["other"]))
    model.graph.output.insert(0, onnx.ValueInfoProto(name="other"))
    for node in model.graph.node:
        node.name = ""
    onnx.save(model, file, save_as_external_data=True, size_threshold=100)
    found = lab.report("diff", run, replay(monkeypatch, file, run, tmp_path / "out"), status=1)
    (row,) = found["tensors"]
    assert found["first_divergence"] == row["path"] == "@output" and row["relative_l2"] < 0.01


@pytest.mark.filterwarnings("ignore")
def test_what_the_tool_refuses(lab, training, tmp_path, monkeypatch, capsys):
    def refusal(file, run, folder=tmp_path / "out"):
        with pytest.raises(SystemExit, match="2"):
            replay(monkeypatch, file, run, folder)
        (line,) = capsys.readouterr().err.splitlines()
        return line

    run, file = lab.folder / "run", export(tmp_path / "m.onnx", ported_models.Net(), False, rows=3)
    assert "is [3, 5], but @input.ids is [2, 5]" in refusal(file, run)
    assert "not a saved run" in refusal(file, tmp_path)
    assert "name another folder" in refusal(file, run, run)
    assert "No such file" in refusal(tmp_path / "none.onnx", run)
    assert "not an ONNX file" in refusal(run / "run.json", run)
    (snapshot,) = shutil.copytree(run, tmp_path / "cut").glob("*.safetensors")
    snapshot.write_bytes(snapshot.read_bytes()[:-9])
    assert "damaged" in refusal(file, tmp_path / "cut")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("facts", [{"process": "1-2"}, {"counts": "calls"}])
def test_the_tool_takes_no_tensor_of_an_earlier_process_or_call(tmp_path, facts):
    write_mark(str(tmp_path))
    earlier = {"process": "1-1", "counts": "calls" if "counts" in facts else "optimizer"}
    ones = np.ones(2, "f4")
    save_file({"a@output": ones}, tmp_path / "step-3.safetensors", earlier)
    save_file({"b@output": ones}, tmp_path / "step-3.2.safetensors", {**earlier, **facts})
    save_file({"weight": ones}, tmp_path / "step-3.3.safetensors", {**earlier, **facts})
    assert list(Reference(str(tmp_path), None).outputs()) == ["b"]
