"""Many tensors of one step, by name, against what the program saved itself."""

import re

import pytest
import torch
from screen import Explorer
from watched import Lab, frame, until
from watched_torch import Program

# Its modules are not called in the order in which they are listed.
TRAINS = """
import dataclasses

@dataclasses.dataclass
class Result:
    logits: torch.Tensor
    extras: dict

class Pair(nn.Linear):
    def forward(self, x, *, shift):
        return super().forward(x), x + shift

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.head, self.layers = nn.Linear(6, 10), nn.ModuleList([Pair(6, 6), Pair(6, 6)])
        self.embed = nn.Embedding(10, 6)

    def forward(self, ids, mask=None):
        hidden = self.embed(ids)
        truth["embed@output"] = hidden.detach().clone()
        for i, layer in enumerate(self.layers):
            hidden, moved = layer(hidden, shift=mask)
            truth[f"layers.{i}@output"], truth[f"layers.{i}@output.1"] = hidden, moved
        truth["head@output"] = truth["@output.logits"] = self.head(hidden)
        return Result(truth["head@output"], {"last one": hidden})

import tenscope.copies, tenscope.keeper
model, most, budget = Net(), tenscope.keeper.MOST_BYTES, tenscope.copies.MOST_KEPT_BYTES
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in steps():
    truth = {"@input.ids": torch.randint(10, (4,)), "@input.mask": torch.rand(6)}
    loss = model(truth["@input.ids"], mask=truth["@input.mask"]).logits.square().mean()
    loss.backward()
    truth["head.weight@grad"] = model.head.weight.grad.clone()
    torch.save(truth, f"{step}.pt")
    truth["@input.mask"].zero_()  # what is kept must be a copy
    tenscope.keeper.MOST_BYTES = 200 if os.path.exists("tight") else most
    tenscope.copies.MOST_KEPT_BYTES = 100 if os.path.exists("full") else budget
    while os.path.exists("slow"):
        open("called", "w").close()
        time.sleep(0.01)
    optimizer.step()
    optimizer.zero_grad()
"""


@pytest.fixture(scope="module")
def trains():
    with Lab() as lab:
        program = Program(lab, TRAINS)
        program.wire = program.running()
        program.truth = lambda step: (
            program.wire.reach(step) and torch.load(lab.folder / f"{step}.pt")
        )
        yield program
        program.finish()


def values_on(wire, tensor):
    ranges = [[0, size, 1] for size in tensor["shape"]]
    step = wire.ask("window", tensor=tensor["path"], ranges=ranges)["step"]
    dtype = {"f32": torch.float32, "i64": torch.int64}[tensor["dtype"]]
    return step, torch.frombuffer(bytearray(wire.data), dtype=dtype).reshape(tensor["shape"])


def test_tensors_that_come_together_are_of_one_step_and_in_the_order_made(trains):
    wire = trains.lab.wire(trains.pid)
    names = ["*.weight@grad", "@output.logits", "*@output", "layers.*@output.1", "@input.*"]
    reply = wire.ask("capture", tensors=names, together=True)
    tensors = reply["document"]["tensors"]
    assert reply["together"] and [tensor["path"] for tensor in tensors] == [
        *("@input.ids", "@input.mask", "embed@output", "layers.0@output", "layers.0@output.1"),
        *("layers.1@output", "layers.1@output.1", "head@output", "@output.logits"),
        *("head.weight@grad", "layers.1.weight@grad", "layers.0.weight@grad", "embed.weight@grad"),
    ]
    truth = trains.truth(reply["step"])
    for tensor in tensors[:-3]:
        step, values = values_on(wire, tensor)
        assert step == reply["step"] and torch.equal(values, truth[tensor["path"]])


def test_a_wrong_name_gets_the_right_ones(trains):
    for name, advice in [
        ("@output.logit", "after @output. may come: logits, extras.last_one"),
        ("head@output.logits", "one tensor, which is just @output"),
        ("layers.0@input.y", "may come: x, shift"),
    ]:
        assert advice in trains.lab.refusal("show", trains.source, name)
    assert "no @output.logit " in trains.lab.refusal(
        "stats", trains.source, "@input.*", "@output.logit"
    )


def step_once(wire):
    goal = wire.status()["stop_at"] + 1
    wire.ask("step", at=goal)
    return until(
        lambda: (now := wire.status())["state"] == "paused" and now["step"] == goal and now
    )


def pause_until_kept(wire):
    """On a stalled machine the steps are too slow for a pause to wait for a whole one."""
    while not (status := wire.pause())["kept"]:
        wire.ask("resume")
        wire.reach(status["step"] + 3)
    return status


def test_a_pause_has_its_inputs_and_a_step_all_its_outputs(trains):
    lab, wire, at_once = trains.lab, trains.wire, {"TENSCOPE_TIMEOUT": "0"}
    status = pause_until_kept(wire)
    assert status["kept"] == {"inputs": 1, "outputs": 0, "left_out": 0}
    truth = trains.truth(status["step"])
    assert lab.values(trains.source, "@input.ids").tolist() == truth["@input.ids"].tolist()
    assert "is paused" in lab.refusal("show", trains.source, "head@output", env=at_once)

    status = step_once(wire)
    assert status["kept"] == {"inputs": 1, "outputs": 5, "left_out": 0}
    truth = trains.truth(status["step"])
    reply = wire.ask("capture", tensors=list(truth), together=True, timeout=0)
    assert len(reply["document"]["tensors"]) == len(truth) == 10
    for tensor in reply["document"]["tensors"]:
        step, values = values_on(wire, tensor)
        assert step == status["step"] and torch.equal(values, truth[tensor["path"]])
    assert "was not called" in lab.refusal("show", trains.source, "layers@output", env=at_once)
    wire.ask("resume")
    assert wire.reach(status["step"] + 1)["kept"] is None


def test_what_does_not_fit_is_told_and_comes_with_the_next_step(trains):
    lab, wire = trains.lab, trains.wire
    (lab.folder / "tight").touch()
    wire.pause()
    step_once(wire)
    said = lab.run("step", trains.source).stdout
    assert "no room to keep 7 tensors" in said
    step = wire.status()["step"]
    seen = lab.values(trains.source, "embed@output")
    assert seen.tolist() == trains.truth(step)["embed@output"].tolist()
    asking = lab.wire(trains.pid)
    asking.send(frame({"op": "capture", "tensors": ["head@output"]}))
    until(lambda: wire.status()["capturing"])
    (lab.folder / "tight").unlink()
    step_once(wire)
    (tensor,) = asking.reply()["document"]["tensors"]
    assert torch.equal(values_on(asking, tensor)[1], trains.truth(step + 1)["head@output"])
    wire.ask("resume")


def test_what_is_asked_for_in_the_middle_of_a_step_comes_when_that_ends(trains):
    lab, wire = trains.lab, trains.wire
    step = wire.pause()["step"] + 1
    (lab.folder / "slow").touch()
    wire.ask("step", at=step)
    until((lab.folder / "called").exists)
    asking = lab.wire(trains.pid)
    asking.send(frame({"op": "capture", "tensors": ["head@output"]}))
    until(lambda: wire.status()["capturing"])
    (lab.folder / "slow").unlink()
    (tensor,) = asking.reply()["document"]["tensors"]
    assert torch.equal(values_on(asking, tensor)[1], trains.truth(step)["head@output"])
    wire.ask("resume")


def test_what_must_come_together_and_does_not_fit_is_refused(trains):
    lab, wire = trains.lab, trains.wire
    (lab.folder / "full").touch()
    wire.reach(wire.status()["step"] + 2)
    refusal = wire.ask("capture", tensors=["*@output"], together=True)["error"]
    (lab.folder / "full").unlink()
    wire.reach(wire.status()["step"] + 2)
    assert "did not fit" in refusal and "name fewer tensors" in refusal


def test_the_explorer_opens_any_output_after_one_step(trains):
    with Explorer("attach", env={"XDG_RUNTIME_DIR": trains.lab.folder}) as ui:
        ui.see("running")
        ui.keys("z")
        ui.see("paused")
        ui.keys("Z")
        ui.see("kept the output of 5 modules")
        step = trains.wire.status()["step"]
        for module in ("head", "embed"):
            row = trains.truth(step)[f"{module}@output"][0].tolist()
            ui.type(f"1/{module}\r@\r")
            text = ui.see(f"{module}@output", "Tensor[[4, ", without=["press Z"])
            assert re.search(", *".join(f"{value:.4f}" for value in row[:3]), text)
    trains.wire.reach(step + 1)


# As under Lightning, only the model inside is called.
WRAPPED = """
model = nn.ModuleDict({"net": nn.Sequential(nn.Linear(3, 3), nn.Dropout(), nn.Linear(3, 1))})
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in steps():
    if os.path.exists("nan"):
        model.net[2].bias.detach().numpy()[0] = float("nan")
    else:
        with torch.no_grad():
            model.eval().net(torch.zeros(1, 3))
    model.train().net(torch.full((2, 3), step / 1024)).sum().backward()
    optimizer.step()
"""


def test_a_wrapped_model_its_training_batch_and_a_break(lab):
    program = Program(lab, WRAPPED)
    wire = program.running()
    wire.pause()
    step_once(wire)
    shown = lab.run("show", program.source, "@output")
    assert "Tensor[[2, 1]" in shown.stdout
    assert "of net, which is called in the model's place" in shown.stderr
    wire.ask("subscribe")
    wire.ask("arm", on=True)
    (lab.folder / "nan").touch()
    wire.ask("resume")
    step = until(lambda: (now := wire.status())["state"] == "broken" and now)["fault"]["step"]
    assert lab.values(program.source, "@input.input").tolist() == [[step / 1024] * 3] * 2


# It is let through each step by the test, and says whether the step before has left anything.
COMPILED = """
import weakref
from torch._dynamo.testing import CompileCounter
from torch.multiprocessing.reductions import StorageWeakRef
net, counter = nn.Sequential(nn.Linear(3, 3), nn.Tanh()), CompileCounter()
model, optimizer = torch.compile(net, backend=counter), torch.optim.SGD(net.parameters(), lr=0.1)
scale = torch.ones((), requires_grad=True)
for step in steps():
    batch = torch.full((2, 3), float(step)) * scale
    tensor, memory = weakref.ref(batch), StorageWeakRef(batch.untyped_storage())
    model(batch).sum().backward()
    del batch
    assert tensor() is None
    while os.path.exists("slow"):
        open("called", "w").close()
        time.sleep(0.01)
    optimizer.step()
    assert memory.expired()
print("graphs", counter.frame_count)
"""


def test_a_pause_after_a_compiled_models_call_has_its_inputs(lab):
    program = Program(lab, COMPILED)
    wire = program.running()
    wire.reach(wire.ask("subscribe")["status"]["step"] + 2)
    (lab.folder / "slow").touch()
    until((lab.folder / "called").exists)
    step = wire.ask("pause")["status"]["stop_at"]
    assert step == wire.status()["step"] + 1
    (lab.folder / "slow").unlink()
    wire.pause(step)
    assert lab.values(program.source, "@input.input").tolist() == [[step] * 3] * 2
    assert step_once(wire)["kept"] == {"inputs": 1, "outputs": 0, "left_out": 0}
    wire.ask("resume")
    assert "graphs 1" in program.finish()
