"""The break at the first NaN or Inf."""

import json

import numpy as np
import pytest
from watched import until
from watched_torch import Program

# Healthy but for what a test plants: it has masks, scratch memory and a scaler's overflows.
SICKENS = """
class Planted(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x)
    backward = staticmethod(lambda context, grad: grad / 0)  # in a function

def hook(module, grads, _):
    if sick == "hook":
        return (grads[0] * float("nan"),)  # in a hook

class Root(nn.Module):
    def forward(self, x):
        if sick == "forward":
            return x + torch.log(-x.abs())  # in forward
        if sick == "log":
            return torch.log(x * 0)  # of zero
        if sick == "function":
            return Planted.apply(x)
        return x + (x * (sick != "backward") * x).add(float(sick != "backward")).sqrt()  # the root

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.root, self.last = nn.Linear(4, 4), Root(), nn.Linear(4, 1)
        self.register_buffer("mask", torch.full((4, 4), -torch.inf).triu(1))

    def forward(self, x):
        x = self.first(x)
        scratch = torch.empty(4, 4)
        scratch.numpy()[:] = torch.nan
        scratch[torch.tensor([0, 1])] = 1.0
        scratch[2:] = 1.0
        x = (x + self.mask).softmax(-1) + x.masked_fill(self.mask < 0, -torch.inf).softmax(-1)
        x = x + torch.arange(4.0).log().long().clamp(0, 1)
        x = x + (x - 1e38 + torch.finfo().min).exp() + scratch
        x = nn.functional.scaled_dot_product_attention(*[x[None, None]] * 3, self.mask)[0, 0]
        return self.last(self.root(x))

model = Net()
model.last.register_full_backward_hook(hook)
optimizer = torch.optim.Adam(model.parameters())
scaler = torch.amp.GradScaler("cpu", init_scale=2.0**127, enabled=PLANT == "nothing")
for step in STEPS:
    sick = PLANT if WHEN else None
    x = torch.randn(4, 4) * (torch.nan if sick == "data" else 1)
    optimizer.zero_grad()
    scaler.scale(model(x).sum() * 4).backward()
    scaler.unscale_(optimizer)
    nn.utils.clip_grad_norm_(model.parameters(), torch.inf)
    nn.utils.clip_grad_norm_(model.parameters(), 1)
    if sick == "closure":
        optimizer.step(lambda: torch.ones(2).mul(0).div(0))  # in a closure
    if sick == "optimizer":
        model.last.half().weight.grad.zero_()
        optimizer = torch.optim.Adam([model.last.weight], foreach=True)
        optimizer.step()  # in the optimizer
        break
    scaler.step(optimizer), scaler.update()
print("scale", scaler.get_scale())
"""


def sickens(plant, when="step == 3", steps="range(1, 9)"):
    return SICKENS.replace("PLANT", repr(plant)).replace("WHEN", when).replace("STEPS", steps)


def test_a_healthy_run_does_not_break(lab):
    printed = Program(lab, sickens("nothing"), "--break-on-nan").finish()
    assert "NaN" not in printed and "Inf" not in printed and not list(lab.folder.glob("*.json"))
    assert float(printed.split()[-1]) < 2.0**126


@pytest.mark.parametrize(
    "plant, phase, op, module, marker",
    [
        ("forward", "forward", "aten.log.default", "root", "# in forward"),
        ("log", "forward", "aten.log.default", "root", "# of zero"),
        ("closure", "forward", "aten.div.Tensor", None, "# in a closure"),
        ("data", "forward", "aten.mul.Tensor", None, "x = torch.randn"),
        ("backward", "backward", "aten.div.Tensor", "root", "# the root"),
        ("hook", "backward", "aten.mul.Tensor", "last", "# in a hook"),
        ("function", "backward", "aten.div.Tensor", "root", "# in a function"),
        (
            "optimizer",
            "optimizer",
            "aten._foreach_addcdiv_.ScalarList",
            "last",
            "# in the optimizer",
        ),
    ],
)
def test_the_first_nan_is_named(lab, plant, phase, op, module, marker):
    program = Program(lab, sickens(plant), "--break-on-nan", "--report", "nan.json")
    printed = program.finish()
    fault = json.loads((lab.folder / "nan.json").read_text())["metadata"]["fault"]
    found = [fault[key] for key in ("phase", "op", "module", "place", "step")]
    assert found == [phase, op, module, program.place(marker), 3]
    assert fault["text"] in printed and not fault["inherited"]
    assert ("given other=nan" in fault["text"]) == (plant in ("data", "hook"))
    assert np.isfinite(
        lab.values(
            lab.folder / "nan.json", "@fault:input1" if plant == "optimizer" else "@fault:input0"
        )
    ).all()
    assert not np.isfinite(lab.values(lab.folder / "nan.json", "@fault:output")).all()


def test_a_break_in_backward_waits_for_its_viewer(lab):
    program = Program(lab, sickens("backward", "os.path.exists('sick')", "steps()"))
    wire = program.running()
    viewer = lab.viewer("watch", "--break-on-nan")
    wire.reach(until(lambda: (status := wire.status())["armed"] and status)["step"] + 2)
    (lab.folder / "sick").touch()
    line = viewer.line("backward pass")
    assert f"in root (Root), at {program.place('# the root')}" in line
    assert wire.status()["fault"]["node"] == "SqrtBackward0"
    assert not lab.values("live:", "@fault:input1").any()
    assert np.isfinite(lab.values("live:", "first.weight")).all()
    step = wire.status()["fault"]["step"]
    assert not wire.ask("stats", tensor="first.weight")["settled"]
    assert lab.stats("live:", "last.weight@grad")["last.weight@grad"]["step"] == step
    lab.run("resume")
    program.finish()
