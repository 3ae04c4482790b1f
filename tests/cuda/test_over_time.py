"""The history, the break and the profile of a run on a GPU, against what the program measured."""

import json

import numpy as np
import pytest
import torch
from watched import until
from watched_torch import Program

# The GPU is kept far behind the calls, and any wait for it is an error.
RUNS_AHEAD = """
model = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 1)).to("cuda")
optimizer = torch.optim.AdamW(model.parameters(), fused=True)
truth = []
for step in range(1, 1501):
    torch.cuda.set_sync_debug_mode("error" if step > 1 else "default")
    torch.cuda._sleep(5_000_000)
    error = model(torch.randn(256, 8, device="cuda")) - (30 if step == 700 else 1 - step % 2)
    loss = error.square().mean() + 5
    loss.backward()
    truth.append(torch.stack([loss.detach(), nn.utils.clip_grad_norm_(model.parameters(), 1.0)]))
    optimizer.step(), optimizer.zero_grad()
torch.cuda.set_sync_debug_mode("default")
torch.save(torch.stack(truth).cpu(), "truth.pt")
"""


def test_a_run_is_logged_with_nobody_attached(lab):
    Program(lab, RUNS_AHEAD, "--log", "run").finish()
    history = lab.report("history", lab.folder / "run")
    found = [[one["loss"], one["grad_norm"]] for one in history["steps"]]
    assert found == torch.load(lab.folder / "truth.pt").tolist()
    assert [one["step"] for one in history["events"] if one["kind"] == "spike"] == [700]
    last = history["steps"][-2]
    assert last["host_time"]
    assert sum(last["phases"].values()) == pytest.approx(last["seconds"], 0.01)


PLANTED = """
model = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 1)).to("cuda")
optimizer = torch.optim.AdamW(model.parameters())
scaler = torch.amp.GradScaler("cuda", init_scale=4)
wait()
for step in range(1, 60):
    x = torch.randn(256, 8, device="cuda")
    y = torch.randn(256, 1, device="cuda") + (40 if step == 50 else 0)
    with torch.autocast("cuda", torch.float16):
        loss = nn.functional.mse_loss(model(x), y)
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    norm = nn.utils.clip_grad_norm_(model.parameters(), 0.1)
    if step == 50:
        torch.save([x.cpu(), loss.item(), norm.item()], "truth.pt")
    scaler.step(optimizer), scaler.update(), optimizer.zero_grad()
print([one.sum().item().hex() for one in model.parameters()])
"""


def test_a_spike_is_held_with_its_batch(lab):
    program = Program(lab, PLANTED, "--break-on", "spike")
    program.waiting()
    wire = lab.wire(program.pid)
    wire.ask("subscribe")
    (lab.folder / "stop").touch()
    fault = until(lambda: (status := wire.status())["state"] == "broken" and status["fault"])
    batch, loss, norm = torch.load(lab.folder / "truth.pt")
    assert (fault["step"], fault["scalars"]["loss"]) == (50, loss)
    np.testing.assert_array_equal(lab.values(program.source, "@fault:batch:input"), batch.numpy())
    with open(fault["report"]) as file:
        modules = json.load(file)["metadata"]["fault"]["modules"]
    assert modules[""]["gradient"] == pytest.approx(norm, rel=1e-4)
    wire.ask("resume")
    weights = program.finish().splitlines()[-1]
    assert weights == Program(lab, PLANTED, "--plain", name="plain.py").finish().splitlines()[-1]


# Kernels that only spin, so their calls return at once. CUDA's events time them.
SLOW_KERNELS = """
import json
def spin(cycles):
    start, end = torch.cuda.Event(True), torch.cuda.Event(True)
    start.record(), torch.cuda._sleep(cycles), end.record()
    events.append((start, end))

class Late(torch.autograd.Function):
    forward = staticmethod(lambda context, x: spin(80_000_000) or x.clone())
    backward = staticmethod(lambda context, grad: spin(160_000_000) or grad)

class Slow(nn.Module):
    forward = staticmethod(Late.apply)

model = nn.Sequential(nn.Linear(8, 8), Slow(), nn.Tanh(), nn.Linear(8, 1)).to("cuda")
optimizer = torch.optim.SGD(model.parameters())
for step in steps():
    events = []
    model(torch.randn(16, 8, device="cuda")).sum().backward()
    torch.cuda.synchronize()
    print(json.dumps([start.elapsed_time(end) for start, end in events]), flush=True)
    optimizer.step()
"""


def test_a_profile_gives_a_kernels_time_to_its_module(lab):
    program = Program(lab, SLOW_KERNELS)
    program.running(3)
    tree = lab.report("tree", program.source, "--profile", "--no-fold")
    times = [json.loads(line) for line in program.finish().splitlines() if line[0] == "["]
    truth = times[tree["profile"]["step"] - 1]
    rows = {row["path"]: row for row in tree["children"]}
    for row in rows["1"], tree:
        assert [row["forward_ms"], row["backward_ms"]] == pytest.approx(truth, rel=0.2)
