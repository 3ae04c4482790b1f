"""What a viewer reads from a model on a GPU, against what the program saved itself."""

import json
import re

import numpy as np
import pytest
import torch
from watched import Lab
from watched_torch import Program, record, sample

# Keeps the truth about each step in a file.
TRAINS = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.fc = nn.Embedding(10, 16), nn.Linear(16, 16)
        self.act, self.head = nn.Tanh(), nn.Linear(16, 10)

    def forward(self, ids):
        hidden = self.fc(self.embed(ids))  # the hidden layer
        truth["fc@output"] = hidden.detach().clone()
        return self.head(self.act(hidden))

kind = KIND
model = Net().to("cuda", torch.bfloat16 if kind == "bf16" else torch.float32)
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01, fused=kind == "fused" or None)
mixed = kind in ("scaler", "fused")
scaler = torch.amp.GradScaler("cuda", init_scale=256, growth_interval=10**9, enabled=mixed)
for step in steps():
    truth, ids = {}, torch.randint(10, (8,), device="cuda")
    optimizer.zero_grad()
    with torch.autocast("cuda", torch.float16, enabled=mixed):
        truth["loss"] = nn.functional.cross_entropy(model(ids), torch.randint_like(ids, 10))
    scaler.scale(truth["loss"]).backward()
    truth["fc.weight@grad"] = model.fc.weight.grad / (256 if kind == "scaler" else 1)
    gradients = torch.cat([one.grad.flatten() for one in model.fc.parameters()])
    truth["gradient"] = gradients.double().norm() / scaler.get_scale()
    scaler.step(optimizer), scaler.update()
    truth["exp_avg"] = optimizer.state[model.fc.weight]["exp_avg"]
    torch.save(model.state_dict(), f"{step}.weights.pt")
    torch.save(truth, f"{step}.pt")
"""


@pytest.fixture(scope="module", params=["f32", "bf16", "scaler", "fused"])
def trains(request):
    with Lab() as lab:
        program = Program(lab, TRAINS.replace("KIND", repr(request.param)))
        program.kind, program.wire = request.param, program.running()
        yield program
        program.finish()


def saved(program, step, part=""):
    program.wire.reach(step + 1)
    return torch.load(program.lab.folder / f"{step}{part}.pt", map_location="cpu")


def test_a_paused_model_equals_its_checkpoint(trains):
    lab, step = trains.lab, trains.wire.pause()["step"]
    rows = {row["path"]: row for row in lab.report("summary", "live:")["tensors"]}
    stats = lab.stats("live:", "*")
    window = lab.values("live:", "fc.weight[::-3, 2:]")
    state = lab.values("live:", "fc.weight@exp_avg")
    lab.run("diff", "live:", lab.folder / f"{step - 1}.weights.pt", status=1)
    trains.wire.ask("resume")
    weights = saved(trains, step, ".weights")
    assert rows.keys() == weights.keys()
    for name, tensor in weights.items():
        assert (rows[name]["device"], rows[name]["shape"]) == ("cuda:0", list(tensor.shape))
        assert rows[name]["dtype"] == ("bf16" if trains.kind == "bf16" else "f32")
        exact = tensor.double()
        expected = [exact.min(), exact.max(), exact.mean(), exact.std(), exact.norm()]
        expected.append((exact - exact.mean()).pow(4).mean() / exact.var(correction=0) ** 2)
        found = [stats[name][key] for key in ("min", "max", "mean", "std", "l2", "kurtosis")]
        assert found == pytest.approx([number.item() for number in expected])
    np.testing.assert_array_equal(window, weights["fc.weight"].float().numpy()[::-3, 2:])
    assert state.tolist() == saved(trains, step)["exp_avg"].tolist()


@pytest.mark.parametrize("name", ["fc.weight@grad", "fc@output"])
def test_captures_are_those_of_the_step_they_name(trains, name):
    shown = trains.lab.run("export", "live:", name, "-o", trains.lab.folder / "taken.npy")
    step = int(re.search(r"step ([\d,]+)", shown.stderr)[1].replace(",", ""))
    assert np.load(trains.lab.folder / "taken.npy").tolist() == saved(trains, step)[name].tolist()


def test_the_loss_is_that_of_its_step_and_unscaled(trains):
    for line in trains.lab.run("watch", "--json", "-n", 4).stdout.splitlines()[-2:]:
        event = json.loads(line)
        loss = saved(trains, event["step"])["loss"].item()
        assert event["scalars"].pop("grad_norm", 1) > 0
        assert event["scalars"] == {"loss": loss, "lr": 0.01}


def test_the_norms_of_a_module(trains):
    event = sample(trains.lab, "live:")
    truth, weights = saved(trains, event["step"]), saved(trains, event["step"], ".weights")
    flat = torch.cat([weights["fc.weight"].flatten(), weights["fc.bias"]]).double()
    found = event["modules"]["fc"]
    assert found["weight"] == pytest.approx(flat.norm().item(), rel=1e-5)
    activation = truth["fc@output"].double().square().mean().sqrt().item()
    assert found["activation"] == pytest.approx(activation, rel=1e-5)
    assert found["gradient"] == pytest.approx(truth["gradient"].item(), rel=1e-5)
    earlier = saved(trains, event["step"] - 1, ".weights")
    before = torch.cat([earlier["fc.weight"].flatten(), earlier["fc.bias"]]).double()
    update = (flat - before).norm() / flat.norm()
    assert found["update"] == pytest.approx(update.item(), rel=1e-5)


def test_backward_ops_are_recorded_with_their_module_and_line(trains):
    graph = record(trains.wire)
    ops = {(op["module"], op["type"], op["backward"]): op for op in graph["ops"]}
    forward, backward = ops["fc", "aten.addmm.default", False], ops["fc", "aten.mm.default", True]
    assert forward["source"] == backward["source"] == trains.place("the hidden layer")
    assert forward["device"] == backward["device"] == "cuda:0"
    shapes = {value["name"]: value["shape"] for value in graph["values"]}
    outputs = sorted(shapes[name] for name in graph["outputs"])
    assert outputs == [[], [10], [10, 16], [10, 16], [16], [16, 16]]


def test_a_large_tensor_and_the_memory_of_its_device(lab):
    program = Program(
        lab,
        """
        model = nn.Linear(3000, 3000, device="cuda")
        with torch.no_grad():
            model.weight[2900, 7], model.weight[5, 5] = torch.nan, -torch.inf
        for dtype in (torch.float8_e4m3fn, torch.complex64, torch.uint16, torch.bool):
            values = torch.arange(6.0).reshape(2, 3).to(dtype).to("cuda").T
            model.register_buffer("as_" + str(dtype)[6:], values)
        torch.save(model.state_dict(), "weights.pt")
        capacity = torch.cuda.get_device_properties(0).total_memory
        torch.save([torch.cuda.memory_allocated(), capacity], "memory.pt")
        wait()
        """,
    )
    program.waiting()
    used, capacity = torch.load(lab.folder / "memory.pt")
    wire = lab.wire(program.pid)
    devices = wire.ask("structure")["document"]["devices"]
    assert devices == [{"name": "cuda:0", "used": used, "capacity": capacity}]
    wire.ask("subscribe", surveys=True)
    assert wire.event("survey")["memory"]["cuda:0"] == used
    weights = torch.load(lab.folder / "weights.pt", map_location="cpu")
    finite = weights["weight"][weights["weight"].isfinite()].double()
    stats = lab.stats("live:", "*", status=None)
    found = stats["weight"]
    assert (found["nan"], found["inf"], found["nan_at"]) == (1, 1, [2900, 7])
    assert [found["std"], found["l2"]] == pytest.approx([finite.std().item(), finite.norm().item()])
    for name in ("as_float8_e4m3fn", "as_complex64", "as_uint16", "as_bool"):
        expected = weights[name].to(torch.complex128).real
        assert lab.values("live:", name).tolist() == expected.tolist()
        assert stats[name]["mean"] == pytest.approx(expected.mean().item())
    np.testing.assert_array_equal(lab.values("live:", "weight"), weights["weight"].numpy())
    program.finish()


def test_the_plan_and_a_diff_of_a_steady_run(lab):
    program = Program(
        lab,
        """
        model = nn.Sequential(nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 1)).to("cuda")
        optimizer = torch.optim.SGD(model.parameters(), lr=0)
        torch.save(model.state_dict(), "weights.pt")
        torch.save(torch.cuda.get_device_properties(0).total_memory, "capacity.pt")
        for step in steps():
            model(torch.ones(4, 64, device="cuda")).sum().backward()
            optimizer.step()
        """,
    )
    program.running()
    lab.run("diff", "live:", lab.folder / "weights.pt")
    devices = {device["name"]: device for device in lab.report("plan", "live:")["devices"]}
    assert devices["cuda:0"]["available"] == torch.load(lab.folder / "capacity.pt")
    assert devices["cuda:0"]["measured_peak"] >= devices["cuda:0"]["weights"] > 0
    program.finish()


@pytest.mark.parametrize("watched", ["model", "dict(model.named_parameters())"])
def test_reads_wait_for_the_kernels_of_a_side_stream(lab, watched):
    """After step N every weight is N, but the GPU gets there long after Python has."""
    program = Program(
        lab,
        f"""
        import tenscope
        model = nn.Linear(64, 64, device="cuda").requires_grad_(False)
        model.weight.zero_()
        torch.cuda.synchronize()
        tenscope.watch({watched})
        with torch.cuda.stream(torch.cuda.Stream()):
            for step in steps():
                torch.cuda.current_stream().synchronize()
                model.weight[:32] += 1
                torch.cuda._sleep(50_000_000)
                model.weight[32:] += 1
                tenscope.step(loss=model.weight[-1, -1])
        """,
    )
    wire = program.running()
    for _ in range(5):
        reply = wire.ask("stats", tensor="weight")
        assert reply["settled"] and reply["stats"]["min"] == reply["stats"]["max"] == reply["step"]
        wire.reach(reply["step"] + 2)
    wire.ask("subscribe")
    wire.event("step")
    for _ in range(5):
        event = wire.event("step")
        assert event["scalars"] == {"loss": event["status"]["step"]}
    program.finish()
