"""The explorer on PyTorch programs."""

import re
import socket

import torch
from screen import Explorer
from watched_torch import Program

MODEL = """
class Gate(nn.Module):
    def forward(self, x):
        return x + (x * 0).sqrt() if os.path.exists("nan") else x  # planted

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.gate, self.last = nn.Linear(4, 6), Gate(), nn.Linear(6, 2)

    def forward(self, x):
        return self.last(self.gate(self.first(x)))

model, x = Net(), torch.randn(5, 4)
optimizer = torch.optim.Adam(model.parameters(), lr=0)
for step in steps():
    optimizer.zero_grad()
    model(x[: 2 if os.path.exists("fewer") else 5]).square().sum().backward()
    optimizer.step()
    time.sleep(0.02)
"""

RANKS = """
import time, torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard

dist.init_process_group("gloo")
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(4, 6))
fully_shard(model, mesh=dist.device_mesh.init_device_mesh("cpu", (2,)))
optimizer = torch.optim.SGD(model.parameters(), lr=0)
for step in range(10**6):
    model(torch.ones(3, 4)).sum().backward()
    optimizer.step()
    time.sleep(0.02)
    if step == 3 and dist.get_rank() == 0:
        print("ready")
"""


def attach(lab, **options):
    return Explorer("attach", env={"XDG_RUNTIME_DIR": lab.folder}, **options)


def row_of(values):
    return ", *".join(f"{value:.4f}" for value in values.tolist())


def test_figures_gradients_and_outputs_are_pytorchs(lab):
    torch.manual_seed(0)
    first, last, x = torch.nn.Linear(4, 6), torch.nn.Linear(6, 2), torch.randn(5, 4)
    hidden = first(x)
    last(hidden).square().sum().backward()
    weight = torch.nn.utils.get_total_norm(first.parameters())
    gradient = torch.nn.utils.get_total_norm([p.grad for p in first.parameters()])
    activation = hidden.square().mean().sqrt()
    Program(lab, MODEL).running()
    with attach(lab) as ui:
        figures = rf"first Linear +{weight:#.3g} .* {gradient:#.3g} .* {activation:#.3g} "
        ui.until(lambda: re.search(figures, ui.text()), figures)
        ui.type("/first\r@\r")
        assert re.search(row_of(hidden[0]), ui.see("first@output", "Tensor[[5, 6]"))
        (lab.folder / "fewer").touch()
        ui.see("Tensor[[2, 6]")
        (lab.folder / "fewer").unlink()
        ui.type("@input\r")
        assert re.search(row_of(x[0]), ui.see("first@input", "Tensor[[5, 4]"))
        ui.type("1/first.weight\r@\r")
        assert re.search(row_of(first.weight.grad[0]), ui.see("weight@grad", "Tensor[[6, 4]"))
        ui.type("@exp_avg_sq\r")
        ui.see("first.weight@exp_avg_sq", "Tensor[[6, 4]")


def test_a_recorded_graph_outlasts_steps_and_reloading(lab):
    wire = Program(lab, MODEL).running()
    with attach(lab) as ui:
        ui.see("running")
        ui.keys("3")
        ui.see("Press R")
        ui.keys("8", "R")
        ui.see("recorded", "addmm")
        wire.reach(wire.status()["step"] + 50)
        ui.keys("r")
        ui.see("addmm", without=["recorded"])
    assert lab.report("dump", "live:", "--record")["graph"]["ops"]
    assert not lab.report("dump", "live:").get("graph")


def test_a_nan_in_backward_is_named_and_its_inputs_open(lab):
    program = Program(lab, MODEL)
    wire = program.running()
    with attach(lab, size=(80, 24)) as ui:
        ui.see("running")
        ui.keys("!")
        ui.see("breaks at NaN")
        wire.reach(wire.status()["step"] + 1)  # it looks from the next step on
        (lab.folder / "nan").touch()
        line = program.place("planted").rpartition("/")[2]
        ui.see("the gradient of aten.", "gate Gate", line, "30 zeros", "batch", "stack")
        ui.see_cursor_on("input0")
        ui.keys("Enter")
        ui.see("@fault:input0", "Tensor[[5, 6]")


def test_switching_rank_keeps_the_pause_and_labels_the_shard(lab):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", port]
    options += ["-m", "tenscope", lab.write(RANKS)]
    launcher = lab.python("-m", "torch.distributed.run", *options, GLOO_SOCKET_IFNAME="lo")
    lab.undo.callback(launcher.wait)
    lab.undo.callback(launcher.terminate)  # so that it ends its ranks
    launcher.line("ready")
    torch.manual_seed(0)
    norm = torch.nn.Linear(4, 6).weight.norm()
    with attach(lab) as ui:
        ui.see("rank 0 of 2", "over 2 shards")
        ui.type("1/0.weight\r")
        ui.see("this rank holds [0:3", f"{norm:.4g}")
        ui.keys("z")
        ui.until(lambda: len({(p["state"], p["step"]) for p in lab.processes()}) == 1, "one step")
        ui.see("paused")
        held = lab.processes()[0]["step"]
        ui.keys("#")
        ui.see("rank 1 of 2", "this rank holds [3:6", f"{norm:.4g}", "paused")
        ui.keys("8")
        ui.see(f"pid {lab.processes()[1]['pid']}")
        ui.keys("Z")
        ui.see(f"paused after step {held + 1:,}")
        ui.until(lambda: all(p["step"] == held + 1 for p in lab.processes()), "both ranks")
        ui.keys("z")
        ui.see("running")
