"""The agent in real PyTorch programs."""

import json
import os
import re
import signal
import socket

import numpy as np
import pytest
import torch
from watched import Lab, frame, until
from watched_torch import Program


@pytest.fixture
def lab():
    with Lab() as lab:
        yield lab


def sample(lab, source):
    return json.loads(lab.run("watch", source, "--json", "--modules", "-n", 1).stdout.splitlines()[-1])


def record(wire):
    return wire.ask("record")["document"]["graph"]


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
            self.register_buffer(str(dtype)[6:], torch.arange(6.0).reshape(2, 3).to(dtype).T)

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
    nn.utils.clip_grad_norm_(model.parameters(), 0.01)
    truth["fc.weight@grad"] = model.fc.weight.grad.clone()
    truth["before"] = model.fc.weight.detach().clone()
    torch.save(truth, f"{step}.pt")
    torch.save(model.state_dict(), "before.pt")
    optimizer.step()
    optimizer.zero_grad()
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
    for name in ("bfloat16", "float8_e4m3fn", "complex64", "uint16"):
        assert trains.lab.values(trains.source, f"{name}[::-1]").tolist() == [[2, 5], [1, 4], [0, 3]]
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
    assert "is paused" in lab.refusal("show", trains.source, "@output", env={"TENSCOPE_TIMEOUT": "0"})
    trains.wire.ask("resume")
    truth = [*trains.truth(step, ".after"), trains.truth(step)["fc.weight@grad"]]
    assert seen == [tensor.tolist() for tensor in truth]


def test_scalars_and_norms_of_an_unchanged_script(trains):
    event = sample(trains.lab, trains.source)
    truth, after = trains.truth(event["step"]), trains.truth(event["step"], ".after")[0].detach()
    bias = trains.lab.values(trains.source, "fc.bias")
    weight = float(np.hypot(after.norm(), np.linalg.norm(bias)))
    assert event["modules"]["fc"] == pytest.approx(
        {
            "weight": weight,
            "gradient": float(truth["fc.weight@grad"].norm()),
            "update": float((after - truth["before"]).norm()) / weight,
            "activation": float(truth["act@input"].square().mean().sqrt()),
        },
        rel=1e-5,
    )
    lines = trains.lab.run("watch", "--json", "-n", 2).stdout.splitlines()
    event = json.loads(lines[-1])
    assert event["scalars"] == {"loss": trains.truth(event["step"])["loss"].item(), "lr": 0.001}


@pytest.mark.parametrize("direct", [False, True])
def test_a_recorded_step(trains, direct):
    if direct:
        (trains.lab.folder / "direct").touch()
    graph = record(trains.wire)
    (trains.lab.folder / "direct").unlink(missing_ok=True)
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


def test_steps_count_once(lab):
    program = Program(
        lab,
        """
        class Own(torch.optim.SGD):
            def step(self):
                super().step()

        model = nn.Linear(2, 2)
        torch.optim.SGD(model.parameters())
        first, second = Own([model.weight]), Own([model.bias])
        scaler = torch.amp.GradScaler("cpu")
        for step in range(6):
            scaler.scale(model(torch.ones(2)).sum() * (1e38 if step == 2 else 1)).backward()
            scaler.step(first), scaler.step(second), scaler.update()
            model.zero_grad()
        wait()
        """,
    )
    program.waiting()
    assert [(row["step"], row["counts"]) for row in lab.processes()] == [(5, "optimizer")]
    program.finish()


def test_scaled_gradients_are_labelled(lab):
    program = Program(
        lab,
        """
        model = nn.Linear(2, 1)
        optimizer = torch.optim.AdamW(model.parameters(), lr=0, fused=True)
        scaler = torch.amp.GradScaler("cpu", init_scale=1024, growth_interval=10**9)
        for step in steps():
            optimizer.zero_grad()
            output = model(torch.ones(2))
            scaler.scale((output - output.detach() + 5).sum()).backward()
            scaler.step(optimizer), scaler.update()
        """,
    )
    program.running()
    shown = lab.run("show", "live:", "bias@grad")
    assert "1024." in shown.stdout and "loss scale of 1024" in shown.stderr
    assert sample(lab, "")["modules"][""]["gradient"] == pytest.approx(3**0.5)
    event = json.loads(lab.run("watch", "--json", "-n", 2).stdout.splitlines()[-1])
    assert event["scalars"]["loss"] == pytest.approx(5)
    program.finish()


@pytest.mark.parametrize("call", ["model(x)", "model.forward(x)"])
def test_inference_counts_calls(lab, call):
    program = Program(
        lab,
        f"""
        import copy
        model = copy.deepcopy(nn.Sequential(nn.Linear(2, 3), nn.Tanh()))
        open("waiting", "w").close()
        with torch.inference_mode():
            for step in steps():
                x = torch.ones(2)
                {call}
        """,
    )
    program.waiting()
    wire = lab.wire(program.pid)
    assert lab.values("live:", "0@input").tolist() == [1, 1]
    assert [op["module"] for op in record(wire)["ops"]][-1] == "1"
    assert wire.pause()["counts"] == "calls"
    wire.close()
    program.finish()


def test_compiled_code_is_compiled_once(lab):
    program = Program(
        lab,
        """
        import warnings
        warnings.simplefilter("error")
        graphs = []
        def backend(graph, inputs):
            graphs.append(graph)
            return graph.forward

        model = nn.Sequential(nn.Linear(2, 3), nn.Tanh())
        compiled = torch.compile(model, backend=backend, fullgraph=True)
        optimizer = torch.optim.SGD(model.parameters())
        for step in steps():
            compiled(torch.ones(2)).sum().backward()
            optimizer.step()
        print("graphs", len(graphs), bool(nn.modules.module._has_any_global_hook()))
        print(torch._dynamo.eval_frame._stance.stance, torch._C._len_torch_dispatch_stack())
        """,
    )
    wire = program.running()
    assert sample(lab, "")["modules"]["0"].keys() == {"weight", "gradient", "update"}
    assert lab.values("live:", "1@output").shape == (3,)
    assert ("1", "aten.tanh_backward.default") in {(o["module"], o["type"]) for o in record(wire)["ops"]}
    wire.reach(wire.status()["step"] + 3)
    assert "graphs 1 False\ndefault 0" in program.finish()


def test_copies_modes_and_workers_are_undisturbed(lab):
    program = Program(
        lab,
        """
        import copy, pickle, tenscope
        from torch.utils.flop_counter import FlopCounterMode

        class Data(torch.utils.data.Dataset):
            def __len__(self):
                return 1
            def __getitem__(self, index):
                assert not nn.modules.module._has_any_global_hook()
                assert tenscope.runtime.agent is None
                return torch.ones(2)

        model = nn.Sequential(nn.Linear(2, 3), nn.Tanh())
        optimizer = torch.optim.SGD(model.parameters())
        tenscope.watch(model, optimizer)
        loader = torch.utils.data.DataLoader(Data(), num_workers=1, multiprocessing_context="fork")
        flops = set()
        for step in steps():
            batch, = loader
            with FlopCounterMode(display=False) as counter:
                model(batch).sum().backward()
                optimizer.step()
            flops.add(counter.get_total_flops())
            assert b"tenscope" not in pickle.dumps(copy.deepcopy(model))
        print("flops", flops, torch._C._len_torch_dispatch_stack())
        """,
    )
    wire = program.running()
    assert sample(lab, "")["modules"]["1"]["activation"] > 0
    assert any(op["backward"] for op in record(wire)["ops"])
    wire.reach(wire.status()["step"] + 2)
    assert "flops {24} 0" in program.finish()


# Healthy but for what a test plants: it has masks, scratch memory and a scaler's overflows.
SICKENS = """
class Root(nn.Module):
    def forward(self, x):
        if sick == "forward":
            return x + torch.log(-x.abs())  # in forward
        if sick == "hook":
            x.register_hook(lambda grad: grad * float("nan"))  # in a hook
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
        x = x + (x - 1e38 + torch.finfo().min).exp() + scratch
        x = nn.functional.scaled_dot_product_attention(*[x[None, None]] * 3, self.mask)[0, 0]
        return self.last(self.root(x))

model = Net()
optimizer = torch.optim.Adam(model.parameters())
scaler = torch.amp.GradScaler("cpu", init_scale=2.0**127, enabled=PLANT == "nothing")
for step in STEPS:
    sick = PLANT if WHEN else None
    x = torch.randn(4, 4) * (torch.nan if sick == "data" else 1)
    optimizer.zero_grad()
    scaler.scale(model(x).sum() * 4).backward()
    scaler.unscale_(optimizer)
    nn.utils.clip_grad_norm_(model.parameters(), 1)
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
        ("data", "forward", "aten.mul.Tensor", None, "x = torch.randn"),
        ("backward", "backward", "aten.div.Tensor", "root", "# the root"),
        ("hook", "backward", "aten.mul.Tensor", "", "# in a hook"),
        ("optimizer", "optimizer", "aten._foreach_addcdiv_.ScalarList", "last", "# in the optimizer"),
    ],
)
def test_the_first_nan_is_named(lab, plant, phase, op, module, marker):
    program = Program(lab, sickens(plant), "--break-on-nan", "--report", "nan.json")
    printed = program.finish()
    fault = json.loads((lab.folder / "nan.json").read_text())["metadata"]["fault"]
    found = [fault[key] for key in ("phase", "op", "module", "place", "step")]
    assert found == [phase, op, module, program.place(marker), 3]
    assert fault["text"] in printed and not fault["inherited"]
    assert np.isfinite(lab.values(lab.folder / "nan.json", "@fault:input1" if plant == "optimizer" else "@fault:input0")).all()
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
    lab.run("resume")
    program.finish()


TRANSFORMERS = """
import sys, torch
from transformers import GPT2Config, GPT2LMHeadModel

torch.manual_seed(0)
config = GPT2Config(vocab_size=50, n_positions=16, n_embd=16, n_layer=2, n_head=2)
model = GPT2LMHeadModel(config)
model.gradient_checkpointing_enable()
optimizer = torch.optim.AdamW(model.parameters())
print("ready")
input()
for step in range(30):
    ids = torch.randint(50, (2, 16))
    mask = (torch.arange(16) < torch.tensor([[16], [11]])).long()
    loss = model(input_ids=ids, attention_mask=mask, labels=ids).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print("loss", loss.item().hex())
print(model.eval().generate(ids[:1, :4], max_new_tokens=4, pad_token_id=0).tolist())
"""


def test_transformers_losses_are_bit_identical(lab):
    plain = lab.python(lab.write(TRANSFORMERS))
    child = lab.python("-m", "tenscope", "train.py")
    plain.line("ready"), child.line("ready")
    wire = lab.wire(child.pid)
    wire.ask("subscribe", samples=True)
    wire.ask("pause", at=1)
    plain.tell(), child.tell()
    wire.pause()
    assert "GPT2LMHeadModel" in lab.run("tree", "live:").stdout
    assert "n_embd" in lab.run("info", "live:").stdout
    assert lab.run("check", "live:", status=None).returncode < 2

    other = lab.wire(child.pid)
    for request in (
        {"op": "record"},
        {"op": "capture", "tensors": ["*.weight@grad", "transformer.h.*.mlp@output"]},
    ):
        other.send(frame(request))
        assert other.receive() == {"waiting": True}
        wire.ask("step", at=wire.pause()["step"] + 2)
        document = other.reply()["document"]
        if "graph" in document:
            backward = {op["module"] for op in document["graph"]["ops"] if op["backward"]}
            assert {"transformer.wte", "transformer.h.1.attn", "transformer.h.0.mlp.c_fc"} <= backward
    assert "transformer.h.1.mlp@output" in [tensor["path"] for tensor in document["tensors"]]
    wire.ask("arm", on=True)
    assert wire.pause(at=20)["fault"] is None
    wire.ask("resume")
    lines, errors = child.finish()
    assert len(lines) == 31 and lines == plain.finish()[0]
    assert errors.count("tenscope:") == 1


RANKS = """
import gc, os, time, torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import fully_shard

dist.init_process_group("gloo")
for kind in ("ddp", "fsdp"):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 1))
    if kind == "fsdp":
        mesh = dist.device_mesh.init_device_mesh("cpu", (2,))
        fully_shard(model[0], mesh=mesh), fully_shard(model, mesh=mesh)
    else:
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.Adam(model.parameters(), lr=0)
    torch.manual_seed(dist.get_rank())
    x, done, count = torch.randn(3, 4), torch.zeros(1), 0
    while not done:
        optimizer.zero_grad()
        model(x).sum().backward()
        optimizer.step()
        time.sleep(0.005 * dist.get_rank())
        done += os.path.exists(kind)
        dist.all_reduce(done)
        count += 1
        if count == 3 and dist.get_rank() == 0:
            print(kind)
    del model, optimizer
    gc.collect()
dist.destroy_process_group()
"""


def test_two_ranks(lab):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(4, 5), torch.nn.Tanh(), torch.nn.Linear(5, 1))
    for rank in range(2):
        torch.manual_seed(rank)
        (model(torch.randn(3, 4)).sum() / 2).backward()
    torch.save(model.state_dict(), lab.folder / "truth.pt")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", port]
    options += ["-m", "tenscope", lab.write(RANKS)]
    launcher = lab.python("-m", "torch.distributed.run", *options, GLOO_SOCKET_IFNAME="lo")
    lab.undo.callback(launcher.wait)
    lab.undo.callback(launcher.terminate)  # so that it ends its ranks
    for kind in ("ddp", "fsdp"):
        launcher.line(kind)
        ranks = lab.processes()
        assert [(r["rank"], r["world"], r["job"]) for r in ranks] == [(i, 2, ranks[0]["job"]) for i in (0, 1)]
        for source in ("live:", f"live:{launcher.pid}", f"live:{ranks[1]['pid']}"):
            lab.run("diff", source, lab.folder / "truth.pt")
        rows = lab.stats("live:", "*", "*.weight@grad")
        for name, tensor in model.named_parameters():
            assert rows[name]["count"] == tensor.numel()
            assert rows[name]["l2"] == pytest.approx(tensor.norm().item())
            assert tensor[tuple(rows[name]["max_at"])] == tensor.max()
        assert rows["0.weight@grad"]["l2"] == pytest.approx(model[0].weight.grad.norm().item())
        assert ("in 2 shards" in rows["0.weight"].get("note", "")) == (kind == "fsdp")
        np.testing.assert_array_equal(lab.values("live:", "0.weight[::-2, 1:]"), model[0].weight.detach().numpy()[::-2, 1:])
        whole = sample(lab, "")["modules"][""]
        assert whole["weight"] == pytest.approx(torch.nn.utils.get_total_norm(model.parameters()).item())
        assert whole["gradient"] == pytest.approx(torch.nn.utils.get_total_norm([p.grad for p in model.parameters()]).item())
        ops = record(lab.wire(ranks[0]["pid"]))["ops"]
        assert any("0.weight" in op["inputs"] and op["module"] == "0" for op in ops)

        holder = lab.viewer("pause")
        holder.line("paused")
        (step,) = {row["step"] for row in lab.processes() if row["state"] == "paused"}
        lab.run("step", "-n", 2)
        assert [(row["state"], row["step"]) for row in lab.processes()] == [("paused", step + 2)] * 2
        lab.run("resume")
        holder.finish()
        if kind == "fsdp":
            (lab.sockets / f"{ranks[1]['pid']}.sock").unlink()
            partial = lab.run("stats", "live:", "0.weight", "--json", status=2)
            assert json.loads(partial.stdout)["tensors"][0]["count"] == 12
            assert "only 1 of 2 ranks" in partial.stderr
            assert "cannot be reached" in lab.refusal("show", "live:", "0.weight")
        (lab.folder / kind).touch()
    assert launcher.finish()[1].count("tenscope:") == 1
