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
        x = x + nn.functional.normalize(x * 0) * 0 + (x * 0).relu().sqrt()  # masked in backward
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
    fault = wire.status()["fault"]
    assert "the gradient of aten.sqrt.default" in line and line.rstrip().endswith("# the root")
    saved = lab.values(fault["report"], "@fault:batch:x")
    assert saved.shape == (4, 4) and (saved == lab.values("live:", "@fault:batch:x")).all()
    lab.run("resume")
    program.finish()


def fault_of(lab, source):
    program = Program(lab, source, "--break-on-nan", "--report", "new/nan.json")
    program.finish()
    return program, json.loads((lab.folder / "new/nan.json").read_text())["metadata"]["fault"]


# NumPy stands in for a kernel, since no op sees it write. The allocator hands out stale NaNs.
KERNEL = """
def launch(x, spoilt):
    stale = [torch.full((64, 64), -1, dtype=torch.int32) for _ in range(8 * STALE)]
    del stale
    out = x.new_empty(x.shape)  # taken
    np.copyto(out.numpy(), x.detach().numpy())
    out.numpy()[5, 5] = np.nan if spoilt == PLANT and step == 3 else 0
    return out

class Fused(torch.autograd.Function):
    forward = staticmethod(lambda context, x: launch(x, "forward"))
    backward = staticmethod(lambda context, grad: launch(grad, "backward"))

import numpy as np
model = nn.Linear(64, 64)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for step in range(1, 6):
    optimizer.zero_grad()
    nn.functional.linear(torch.ones(2, 64), Fused.apply(model.weight)).sum().backward()
    optimizer.step()
"""


@pytest.mark.parametrize("stale", [0, 1])
@pytest.mark.parametrize("phase", ["forward", "backward"])
def test_a_nan_from_a_kernel_is_traced_to_its_memory(lab, phase, stale):
    source = KERNEL.replace("PLANT", repr(phase)).replace("STALE", str(stale))
    program, fault = fault_of(lab, source)
    assert (fault["step"], fault["phase"], fault["inherited"]) == (3, phase, True)
    assert f"launch ({program.place('# taken').rpartition('/')[2]})" in fault["origin"]


ATTENTION = """
model = nn.ParameterList([torch.zeros(1, 1, 16, 4).half()])
mask = torch.full((16, 16), -torch.inf).triu(1).half()
optimizer = torch.optim.SGD(model.parameters(), 0)
for step in range(1, 6):
    flat = torch.zeros_like(model[0])
    out = nn.functional.scaled_dot_product_attention(flat, flat, model[0], mask)  # attends
    torch.autograd.grad(out, model[0], flat + (50000 if step == 3 else 1))
    optimizer.step()
"""


def test_a_mask_does_not_excuse_the_gradient_of_attention(lab):
    program, fault = fault_of(lab, ATTENTION)
    assert (fault["step"], fault["kind"], fault["place"]) == (3, "Inf", program.place("# attends"))
    assert "scaled_dot_product" in fault["forward_op"] and not fault["inherited"]


# Past some depth of nested passes, autograd hands them to a thread with no Python frames.
OTHER_THREAD = """
import sys, threading
sys.setrecursionlimit(5000)

class Deeper(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x.clone())

    @staticmethod
    def backward(context, grad):
        threads.append(threading.get_ident())
        with torch.enable_grad():
            zero = torch.zeros(1, requires_grad=True)
            last = len(threads) == depth
            (innermost(zero) if last else Deeper.apply(zero)).backward()  # nested
        return grad

model = nn.Linear(1, 1)
optimizer = torch.optim.SGD(model.parameters(), 0)
threads, depth, innermost = [], 80, torch.cos
Deeper.apply(model.bias).backward()
depth = threads.count(threads[0])
threads, innermost = [], lambda zero: zero.sqrt()  # the root
Deeper.apply(model(torch.ones(1))).backward()
"""


def test_a_nan_on_a_thread_of_autograd_is_found(lab):
    program, fault = fault_of(lab, OTHER_THREAD)
    assert (fault["forward_op"], fault["place"]) == ("aten.sqrt.default", program.place("the root"))
    assert len(fault["stack"]) == 16 and fault["stack"][1]["skipped"] > 0


BATCHES = """
class Net(nn.Linear):
    def forward(self, image, extras):
        return super().forward(image.mean(1, True) + extras["shift"]).mul(shift - 2).abs().sqrt()

model, criterion = Net(1, 1), nn.L1Loss()
optimizer = torch.optim.SGD(model.parameters(), 0)

def learn():
    out = model(torch.full((2, 600_000), shift + 0.5), extras={"shift": torch.tensor(shift)})
    criterion(out, torch.full((2, 1), -shift - 0.25)).backward()

for shift in range(4):
    learn()  # accumulates
optimizer.step()
"""


def test_the_report_has_the_batch_and_the_stack(lab):
    from safetensors import safe_open

    program, fault = fault_of(lab, BATCHES)
    report = lab.folder / "new/nan.json"
    names = [f"@fault:batch:{name}" for name in ("image", "extras:shift", "target")]
    assert fault["batch"] == names
    assert lab.values(report, names[2]).tolist() == [[-2.25], [-2.25]]
    with safe_open(report.with_name(fault["values_file"]), "numpy") as file:
        image = file.get_tensor(names[0])
    assert image.shape == (2, 600_000) and (image == 2.5).all()
    places = [program.place(marker) for marker in ("# accumulates", "out = model", ".sqrt()")]
    assert [frame["place"] for frame in fault["stack"]] == places
    assert fault["source"].endswith(".abs().sqrt()")


CELLS = [
    "import tenscope; model = nn.Linear(2, 1); optimizer = torch.optim.SGD(model.parameters(), 0)",
    "tenscope.watch(model); model(torch.ones(2)).backward(); optimizer.step()",
    "tenscope.watch(model, break_on_nan=True)",
    "model(torch.ones(2)).mul(0).sub(1).log()",
    "tenscope.watch(model, break_on_nan=True)",
    "model(torch.tensor([1, torch.nan]))",
]
NOTEBOOK = f"""
os.environ["IPYTHONDIR"] = "ipython"
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance(user_ns={{"torch": torch, "nn": nn}})
for cell in {CELLS}:
    shell.run_cell(cell, store_history=True).raise_error()
"""


def test_the_next_cell_of_a_notebook_is_checked(lab):
    program = Program(lab, NOTEBOOK, "--plain")
    program.finish()
    reports = [lab.folder / f"tenscope-nan-{program.pid}{end}.json" for end in ("", "-2")]
    first, second = (json.loads(one.read_text())["metadata"]["fault"] for one in reports)
    assert [first[key] for key in ("op", "place", "source")] == [
        "aten.log.default",
        "In[4]:1",
        CELLS[3],
    ]
    assert (second["place"], second["origin"]) == ("In[6]:1", "the batch's input")


T5 = """
from transformers import T5Config, T5ForConditionalGeneration
sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2, "vocab_size": 20}
model = T5ForConditionalGeneration(T5Config(decoder_start_token_id=0, **sizes))
model.gradient_checkpointing_enable()
optimizer = torch.optim.AdamW(model.parameters())
for step in range(1, 5):
    ids = torch.arange(12).view(2, 6)
    labels = ids.masked_fill(ids < 4 * step, -100)  # by step 3, none is left
    model(input_ids=ids, attention_mask=ids % 6 < 4, labels=labels).loss.backward()  # learns
    optimizer.step()
"""


def test_a_library_model_is_traced_from_the_users_line(lab):
    program, fault = fault_of(lab, T5)
    assert (fault["step"], fault["op"]) == (3, "aten.nll_loss_forward.default")
    first, last = fault["stack"]
    assert (first["place"], first["own"], last["own"]) == (program.place("# learns"), True, False)
    assert fault["module_type"] == "T5ForConditionalGeneration" and "loss" in fault["source"]
    assert (lab.values(lab.folder / "new/nan.json", "@fault:batch:labels") == -100).all()
