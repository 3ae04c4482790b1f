"""Many tensors of one step, by name, against what the program saved itself."""

import pytest
import torch
from watched import Lab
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

model = Net()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in steps():
    truth = {"@input.ids": torch.randint(10, (4,)), "@input.mask": torch.rand(6)}
    loss = model(truth["@input.ids"], mask=truth["@input.mask"]).logits.square().mean()
    loss.backward()
    truth["head.weight@grad"] = model.head.weight.grad.clone()
    torch.save(truth, f"{step}.pt")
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
