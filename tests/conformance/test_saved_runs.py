"""Saved runs of PyTorch programs, against what their own hooks saw."""

import json
import shutil

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from watched_torch import Job, Program

NET = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(8, 12, bias=False)
        self.layers = nn.ModuleList(nn.Linear(8, 8) for _ in range(11))
        self.embed = nn.Embedding(12, 8)
    def forward(self, ids, scale):
        x = self.embed(ids) * scale
        for layer in self.layers:
            x = layer(x).tanh()
        return self.head(x)
model = Net()
"""

TRAINS = """
model.head.weight = model.embed.weight
for dtype in "bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz":
    codes = torch.arange(-128, 128).to(torch.int8).view(getattr(torch, dtype))
    model.register_buffer(f"all_{dtype}", codes[codes.float().isfinite()])
optimizer = torch.optim.Adam(model.parameters(), 0.01)
parameters, truth = list(model.named_parameters(remove_duplicate=False)), {}
for name, module in model.named_modules():
    module.register_forward_hook(
        lambda _, args, out, name=name: truth[step].update({f"{name}@output": out.detach()}))
for step in steps():
    ids = torch.randint(12, (2, 5))
    truth[step] = {"@input.ids": ids, "@input.scale": torch.tensor(1 + step / 100)}
    model(ids, scale=truth[step]["@input.scale"]).square().mean().backward()
    truth[step] |= {f"{name}@grad": one.grad.clone() for name, one in parameters}
    optimizer.step()
    optimizer.zero_grad()
    truth[step] |= {name: one.clone() for name, one in model.state_dict().items()}
    for name, one in parameters:
        truth[step][f"{name}@exp_avg"] = optimizer.state[one]["exp_avg"].clone()
saved = [int(name.split(".")[0][5:]) for name in os.listdir("run") if name.startswith("step-")]
torch.save({step: truth[step] for step in saved}, "truth.pt")
"""


def bits(tensor):
    return tensor.dtype, tensor.shape, tensor.reshape(-1).view(torch.uint8).tolist()


def test_a_snapshot_is_of_one_step_and_in_the_order_of_making(lab):
    program = Program(lab, NET + TRAINS)
    program.running()
    run = lab.folder / "run"
    lab.run("save", program.source, run, "*@output")
    lab.run("save", program.source, run, "*", "*@exp_avg", "*@grad", "layers.2@output")
    tree = lab.report("tree", program.source)
    program.finish()
    truth = torch.load(lab.folder / "truth.pt")
    first, second = sorted(truth)

    with safe_open(run / f"step-{first}.safetensors", "pt") as file:
        layers = [f"layers.{i}" for i in range(11)]
        outputs = [f"{name}@output" for name in ["embed", *layers, "head", ""]]
        assert file.offset_keys() == ["@input.ids", "@input.scale", *outputs]
    for step in truth:
        for name, tensor in load_file(run / f"step-{step}.safetensors").items():
            assert bits(tensor) == bits(truth[step][name]), (step, name)
    lacking = set(truth[second]) - set(load_file(run / f"step-{second}.safetensors"))
    assert lacking == {*outputs, "embed.weight"} - {"layers.2@output"}

    assert (lab.values(run, "embed.weight") == truth[second]["embed.weight"].numpy()).all()
    assert (lab.values(run, "layers.2@output") == truth[second]["layers.2@output"].numpy()).all()
    assert set(lab.stats(run, "*@output", "--step", first)) == set(outputs)
    assert lab.report("tree", run)["children"] == tree["children"]
    assert lab.run("map", run, "--metric", "gradient").stdout


TWINS = """
model, twin = nn.Linear(1, 1), nn.Linear(1, 1)
nn.init.constant_(model.bias, 2), nn.init.constant_(twin.bias, 7)
optimizer = torch.optim.SGD(model.parameters(), 0)
for step in steps():
    model(twin(torch.ones(1))).sum().backward()
    optimizer.step()
"""


def test_two_models_of_a_process_are_not_mixed_in_one_folder(lab):
    program = Program(lab, TWINS)
    program.running()
    sources = [f"{program.source}#{number}" for number in (0, 1)]
    folders = [lab.folder / "first", lab.folder / "second"]
    for source, folder in [*zip(sources, folders, strict=True)] * 2:
        lab.run("save", source, folder, "bias")
    assert "has model #0" in lab.refusal("save", sources[1], folders[0], "bias")
    assert "has model #1" in lab.refusal("save", sources[0], folders[1], "bias")
    assert [lab.values(folder, "bias")[0] for folder in folders] == [2, 7]


SERVES = """
model = nn.Linear(1, 1)
for step in steps():
    model(torch.tensor([float(step)]))
"""


def test_saved_calls_of_a_model_are_kept_apart_and_are_no_steps_to_warn_of(lab):
    program = Program(lab, SERVES)
    lab.wire(program.pid)  # it listens; calls are counted only while someone watches
    run, given = lab.folder / "run", []
    for _ in range(2):
        lab.run("save", program.source, run, "@output")
        given.append(lab.values(run, "@input.input")[0])
    assert given[0] < given[1]
    later = shutil.copytree(run, lab.folder / "later")
    shutil.copy(next(run.glob("step-*")), later / "step-1000000.safetensors")
    assert "steps differ" not in lab.run("diff", run, later, "@output", status=None).stderr


SHARDS = """
from torch.distributed.fsdp import fully_shard
from torch.distributed.device_mesh import init_device_mesh
mesh = init_device_mesh("cpu", (world,))
for module in [*model.layers, model]:
    fully_shard(module, mesh=mesh)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
truth = {}
for step in phase("training"):
    out = model(torch.randint(12, (2, 5)) * rank, 1.0)
    out.square().mean().backward()
    found = {"@output": out.detach()}
    found |= {f"{name}@grad": one.grad.full_tensor() for name, one in model.named_parameters()}
    optimizer.step()
    optimizer.zero_grad()
    truth[step] = found | {name: one.full_tensor() for name, one in model.state_dict().items()}
(name,) = [name for name in os.listdir("run") if name.startswith("step-")]
if rank == 0:
    torch.save((name, truth[int(name.split(".")[0][5:])]), "truth.pt")
"""


def test_shards_are_saved_whole_with_every_ranks_history(lab):
    job = Job(lab, NET + SHARDS)
    run = lab.folder / "run"
    with job.phase("training"):
        told = lab.run("save", "live:", run, "*", "*@grad", "@output").stdout
    job.finish()
    assert "2 of 2 ranks" in told
    name, truth = torch.load(lab.folder / "truth.pt")
    saved = load_file(run / name)
    assert {name: bits(saved[name]) for name in truth} == {k: bits(v) for k, v in truth.items()}
    for place, rank in zip([run, run / "rank-1"], job.ranks):
        assert json.loads((place / "run.json").read_text())["process"]["pid"] == rank.pid
        assert lab.report("history", place)["steps"][0]["step"] == 1
