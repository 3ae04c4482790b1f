"""What a viewer reads from a PyTorch program, against what the program saved itself."""

import json
import os
import re
import signal

import numpy as np
import pytest
import torch
from watched import Lab, until
from watched_torch import Program, record, sample

# Keeps the truth about each step in a file.
TRAINS = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.fc = nn.Embedding(10, 6), nn.Linear(6, 6)
        self.act, self.head = nn.ReLU(inplace=True), nn.Linear(6, 10, bias=False)
        self.head.weight = self.embed.weight
        self.fc.bias.requires_grad_(False)
        self.unused = nn.Linear(1, 1)
        self.register_buffer("ghost", torch.empty(2, device="meta"), persistent=False)
        for dtype in (torch.bfloat16, torch.float8_e4m3fn, torch.complex64, torch.uint16):
            values = torch.arange(6.0).reshape(2, 3).to(dtype).T
            self.register_buffer("as_" + str(dtype)[6:], values)

    def forward(self, ids):
        hidden = self.fc(self.embed(ids))  # the hidden layer
        truth["act@input"] = hidden.detach().clone()
        return self.head(self.act(hidden))

criterion = nn.CrossEntropyLoss()
criterion(torch.ones(1, 2), torch.tensor([0]))
teacher, model = nn.Linear(100, 100), Net()
optimizer = torch.optim.Adam(model.parameters())
for step in steps():
    truth, ids = {}, torch.randint(10, (4,))
    truth["@output"] = model.forward(ids) if os.path.exists("direct") else model(ids)
    truth["loss"] = criterion(truth["@output"], ids)
    truth["loss"].backward()
    truth["norm"] = nn.utils.clip_grad_norm_(model.parameters(), 0.01)
    truth["fc.weight@grad"] = model.fc.weight.grad.clone()
    truth["before"] = model.fc.weight.detach().clone()
    torch.save(truth, f"{step}.pt")
    torch.save(model.state_dict(), "before.pt")
    optimizer.step()
    optimizer.zero_grad()
    truth["loss"].item()
    torch.save([model.fc.weight, optimizer.state[model.fc.weight]["exp_avg"]], f"{step}.after.pt")
"""


@pytest.fixture(scope="module")
def trains():
    with Lab() as lab:
        program = Program(lab, TRAINS)
        program.wire = program.running()
        program.truth = lambda step, part="": (
            program.wire.reach(step + 1) and torch.load(lab.folder / f"{step}{part}.pt")
        )
        yield program
        program.finish()


def test_the_root_is_the_model_that_is_trained(trains):
    lab = trains.lab
    assert [model["name"] for model in lab.processes()[0]["models"]] == ["Net", "Linear"]
    assert "10,100 params" in lab.run("summary", f"{trains.source}#1").stdout
    document = json.loads(lab.run("dump", trains.source).stdout)
    modules = {module["path"]: module for module in document["modules"]}
    assert modules["fc"]["config"] == "in_features=6, out_features=6, bias=True"
    rows = {row["path"]: row for row in lab.report("summary", trains.source)["tensors"]}
    assert (rows["fc.bias"]["trainable"], rows["fc.weight"]["trainable"]) == (False, True)
    assert (rows["head.weight"]["tied_to"], rows["ghost"]["kind"]) == ("embed.weight", "buffer")
    assert "meta device" in lab.refusal("show", trains.source, "ghost")


def test_types_that_numpy_lacks(trains):
    for name in ("as_bfloat16", "as_float8_e4m3fn", "as_complex64", "as_uint16"):
        assert trains.lab.values(trains.source, f"{name}[::-1]").tolist() == [
            [2, 5],
            [1, 4],
            [0, 3],
        ]
        assert trains.lab.stats(trains.source, name)[name]["mean"] == 2.5


@pytest.mark.parametrize("name", ["fc.weight@grad", "act@input", "@output"])
def test_captures_are_those_of_the_step_they_name(trains, name):
    shown = trains.lab.run("show", trains.source, name, "--json")
    step = int(re.search(r"step ([\d,]+)", shown.stderr)[1].replace(",", ""))
    values = np.float32(json.loads(shown.stdout)["values"]).ravel()
    assert values.tolist() == trains.truth(step)[name].flatten().tolist()
    assert ("after any clipping" in shown.stderr) == name.endswith("grad")


def test_what_never_comes_is_explained(trains):
    for name, cause in [
        ("unused@output", "was not called"),
        ("unused.weight@grad", "got no gradient"),
        ("fc.bias@grad", "not trainable"),
        ("fc.weight@momentum", "exp_avg, exp_avg_sq, grad, step"),
    ]:
        assert cause in trains.lab.refusal("show", trains.source, name)


def test_a_paused_process_has_its_state_and_gradients(trains):
    lab, step = trains.lab, trains.wire.pause()["step"]
    names = ["fc.weight", "fc.weight@exp_avg", "fc.weight@grad"]
    seen = [lab.values(trains.source, name).tolist() for name in names]
    changed = lab.run("diff", trains.source, lab.folder / "before.pt", "fc.*", status=1).stdout
    assert "fc.weight" in changed and "fc.bias" not in changed
    assert "is paused" in lab.refusal(
        "show", trains.source, "@output", env={"TENSCOPE_TIMEOUT": "0"}
    )
    trains.wire.ask("resume")
    truth = [*trains.truth(step, ".after"), trains.truth(step)["fc.weight@grad"]]
    assert seen == [tensor.tolist() for tensor in truth]


def test_scalars_and_norms_of_an_unchanged_script(trains):
    event = sample(trains.lab, trains.source)
    truth, after = trains.truth(event["step"]), trains.truth(event["step"], ".after")[0].detach()
    bias = trains.lab.values(trains.source, "fc.bias")
    weight = float(np.hypot(after.norm().item(), np.linalg.norm(bias)))
    assert event["modules"]["fc"] == pytest.approx(
        {
            "weight": weight,
            "gradient": float(truth["fc.weight@grad"].norm()),
            "update": float((after - truth["before"]).norm() / after.norm()),
            "activation": float(truth["act@input"].square().mean().sqrt()),
        },
        rel=1e-5,
    )
    lines = trains.lab.run("watch", "--json", "-n", 2).stdout.splitlines()
    event = json.loads(lines[-1])
    loss, norm = (trains.truth(event["step"])[name].item() for name in ("loss", "norm"))
    assert event["scalars"] == {"loss": loss, "grad_norm": norm, "lr": 0.001}


@pytest.mark.parametrize("direct", [False, True])
def test_a_recorded_step(trains, direct):
    if direct:
        (trains.lab.folder / "direct").touch()
    graph = record(trains.wire)
    (trains.lab.folder / "direct").unlink(missing_ok=True)
    assert graph["ops"][0]["type"] == "aten.embedding.default"
    ops = {(op["module"], op["type"], op["backward"]): op for op in graph["ops"]}
    linear, relu = ops["fc", "aten.addmm.default", False], ops["act", "aten.relu_.default", False]
    assert linear["source"] == trains.place("the hidden layer") and "fc.bias" in linear["inputs"]
    assert relu["inputs"] == linear["outputs"] != relu["outputs"]
    assert ops["act", "aten.threshold_backward.default", True]["inputs"][1] == relu["outputs"][0]
    assert ("embed", "aten.embedding_dense_backward.default", True) in ops
    assert ops["fc", "aten.mm.default", True]["source"] == linear["source"]
    values = {value["name"]: value for value in graph["values"]}
    assert [values[name]["shape"] for name in graph["inputs"]] == [[4]]
    assert sorted(values[name]["shape"] for name in graph["outputs"]) == [[], [6, 6], [10, 6]]
    assert not any("lerp" in op["type"] or "norm" in op["type"] for op in graph["ops"])


def test_graph_commands_record(trains):
    types = {op["type"] for op in trains.lab.report("graph", trains.source)["ops"]}
    assert {"aten.addmm.default", "aten.threshold_backward.default"} <= types


def test_a_stopped_process_is_said_not_to_answer(trains):
    viewer = trains.lab.viewer("watch")
    viewer.line("running")
    os.kill(trains.pid, signal.SIGSTOP)
    try:
        assert trains.lab.processes()[0]["state"] == "not answering"
        viewer.line("not answering after step")
    finally:
        os.kill(trains.pid, signal.SIGCONT)
    viewer.line("running")
    viewer.kill()


def test_a_survey_tells_of_changes_in_structure_only(lab):
    program = Program(
        lab,
        """
        model = nn.Sequential(nn.Linear(2, 2), nn.ReLU(), nn.LazyLinear(1))
        changes = [
            lambda: model(torch.ones(2)),
            lambda: model[0].requires_grad_(False),
            lambda: model.__setitem__(1, nn.Tanh()),
            model.double,
        ]
        open("waiting", "w").close()
        for step in steps():
            model[0].weight.data += 1
            if os.path.exists("change"):
                changes.pop(0)()
                os.remove("change")
        """,
    )
    program.waiting()
    wire, sign = lab.wire(program.pid), lab.folder / "change"
    wire.ask("subscribe", surveys=True)
    revisions = [wire.ask("structure")["revision"], wire.event("survey")["revision"]]
    for _ in range(4):
        sign.touch()
        until(lambda: not sign.exists())
        revisions.append(wire.ask("structure")["revision"])
    assert revisions[0] == revisions[1] and revisions[1:] == sorted(set(revisions))
    survey = until(lambda: (event := wire.event("survey"))["revision"] == revisions[-1] and event)
    assert survey["memory"]["cpu"] > 1e7
    program.finish()


def test_the_norm_of_a_large_tensor_keeps_its_digits():
    from tenscope.pytorch.values import TorchValue

    table = torch.randn(30_001, 385, generator=torch.Generator().manual_seed(0))
    for tensor in (table, table.T, table.view(-1), table[:4096], table.bfloat16()):
        exact = float(tensor.double().norm())
        assert float(TorchValue(tensor).norm()) == pytest.approx(exact, rel=2e-6)
