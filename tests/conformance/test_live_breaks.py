"""The break on a spike or a rule, against what the programs planted and measured themselves."""

import json

import numpy as np
import pytest
import torch
from screen import Explorer
from watched import until
from watched_torch import Job, Program, sample

# Three micro-batches a step, under a loss scale, with clipping. Each plant has a step of its own.
PLANTED = """
import json
class Boost(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x.clone())
    backward = staticmethod(lambda context, grad: grad * (300 if step == 45 else 1))

class Block(nn.Module):
    def __init__(self, number):
        super().__init__()
        self.number, self.mix = number, nn.Linear(8, 8)
    def forward(self, x):
        y = self.mix(Boost.apply(x) if self.number == 2 else x)
        return x + y.tanh() * (500 if (step, self.number) == (60, 1) else 1)

model = nn.Sequential(nn.Linear(8, 8), *map(Block, range(4)), nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), 1e-3)
scaler, criterion = torch.amp.GradScaler("cpu", init_scale=1024.0), nn.MSELoss()
if "WAITS":
    open("waiting", "w").close()
    while not os.path.exists("go"):
        time.sleep(0.01)
for step in range(1, 70):
    truth = {"x": [], "y": [], "outputs": []}
    for micro in range(3):
        x, y = torch.randn(256, 8), torch.randn(256, 1) + (40 if (step, micro) == (30, 1) else 0)
        output = model(x)
        scaler.scale(criterion(output, y) / 3).backward()
        truth["x"].append(x), truth["y"].append(y), truth["outputs"].append(output.detach())
    scaler.unscale_(optimizer)
    truth["gradients"] = {name: one.grad.clone() for name, one in model.named_parameters()}
    nn.utils.clip_grad_norm_(model.parameters(), 0.1)
    if step in (30, 45, 60):
        torch.save(truth, f"{step}.pt")
    scaler.step(optimizer), scaler.update(), optimizer.zero_grad()
print("weights", [one.sum().item().hex() for one in model.parameters()])
print("hooks", bool(nn.modules.module._has_any_global_hook()))
"""


def held(wire, step):
    def fault():
        status = wire.status()
        return status["state"] == "broken" and status["step"] >= step and status["fault"]

    found = until(fault)
    assert found["step"] == step, found["text"]
    return found


def norm_of(tensors):
    return pytest.approx(float(torch.nn.utils.get_total_norm(list(tensors))), rel=1e-4)


def test_each_plant_is_held_with_its_batch_and_its_module(lab):
    program = Program(lab, PLANTED, "--break-on", "spike")
    program.waiting()
    wire = lab.wire(program.pid)
    wire.ask("subscribe")
    (lab.folder / "go").touch()

    fault = held(wire, 30)
    truth = torch.load(lab.folder / "30.pt")
    assert fault["kind"] == "spike" and "break_on" not in wire.status()
    assert np.argmax(fault["losses"]) == 1 and "look at the batch" in fault["remarks"][0]
    assert sum(fault["losses"]) == pytest.approx(fault["scalars"]["loss"])
    batch = {"input": "x", "target": "y"}
    for source in (program.source, fault["report"]):
        for name, key in batch.items():
            for suffix, micro in ((":1", 0), ("", 1), (":3", 2)):
                values = lab.values(source, f"@fault:batch:{name}{suffix}")
                assert np.array_equal(values, truth[key][micro].numpy())
    with open(fault["report"]) as file:
        modules = json.load(file)["metadata"]["fault"]["modules"]
    for path in ("", "0", "3.mix", "5"):  # before clipping, and without the scale
        inside = (one for name, one in truth["gradients"].items() if name.startswith(path))
        assert modules[path]["gradient"] == norm_of(inside)
    rms = torch.cat(truth["outputs"]).square().mean().sqrt()
    assert modules["5"]["activation"] == pytest.approx(float(rms), rel=1e-4)
    assert modules["5"]["weight"] == norm_of(
        torch.from_numpy(lab.values(program.source, f"5.{name}")) for name in ("weight", "bias")
    )
    late = sample(lab, program.source)
    assert late["step"] == 30
    assert late["modules"]["3.mix"]["gradient"] == pytest.approx(modules["3.mix"]["gradient"])

    with Explorer("attach", env={"XDG_RUNTIME_DIR": lab.folder}) as ui:
        ui.see("held at a spike", "spike in step 30: loss", "micro-batch 2 of 3", "target")
        ui.type("B")
        ui.see("break on: spike")
        ui.keys("C-u")
        ui.type("grad_norm > 20\r")
        ui.see("breaks on grad_norm>20")
    wire.ask("resume")
    fault = held(wire, 45)
    assert (fault["kind"], fault["rule"], fault["module"]) == ("rule", "grad_norm>20", "2.mix")

    watcher = lab.viewer("watch", program.pid, "--break-on", "loss<-1", "--break-on", "loss>50")
    until(lambda: wire.status().get("break_on") == "loss<-1, loss>50")
    wire.ask("resume")
    fault = held(wire, 60)
    assert fault["module"] == "2" and fault["suspects"][0]["measure"] == "activation"
    assert "in 2 (Block), activation" in watcher.line("loss>50 in step 60")
    wire.ask("resume")

    printed = program.finish().splitlines()
    assert len(list(lab.folder.glob("tenscope-break-*.json"))) == 3
    plain = Program(lab, PLANTED, "--plain", name="plain.py").finish().splitlines()
    assert printed[-2:] == plain


@pytest.mark.parametrize("form", ["module", "function"])
def test_compiled_code_is_not_compiled_again(lab, form):
    source = """
        import warnings
        warnings.simplefilter("error")
        graphs = []
        def backend(graph, inputs):
            graphs.append(graph)
            return graph.forward
        model = nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 1))
        whole = model if FORM == "module" else lambda x: model(x)
        compiled = torch.compile(whole, backend=backend, fullgraph=True)
        optimizer = torch.optim.SGD(model.parameters(), 0)
        for step in range(1, 9):
            (compiled(torch.full((2,), float(step))).sum() * 0 + step).backward()
            optimizer.step()
        print("graphs", len(graphs), torch._dynamo.convert_frame.FRAME_COUNTER)
        """
    options = ["--break-on", "loss>=5", "--report", "found.json"]
    printed = Program(lab, source.replace("FORM", repr(form)), *options).finish()
    assert "loss>=5 in step 5: loss is 5" in printed and printed.endswith("graphs 1 1\n")
    if form == "module":
        assert lab.values(lab.folder / "found.json", "@fault:batch:input").tolist() == [5, 5]
    else:
        assert "there is no batch" in printed


def test_a_trainers_planted_batch(lab):
    source = """
        from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments
        class Data(torch.utils.data.IterableDataset):
            def __iter__(self):
                for i in itertools.count():
                    ids = (torch.randint(8, ()) + torch.arange(16)) % 8
                    if i // 4 == 2 * 39:  # the first micro-batch of step 40
                        ids = torch.arange(16) + 8 + i % 4
                    yield {"input_ids": ids, "labels": ids}
        config = LlamaConfig(vocab_size=32, hidden_size=16, intermediate_size=32,
                             num_hidden_layers=1, num_attention_heads=2)
        arguments = TrainingArguments(
            "out", max_steps=42, learning_rate=2e-2, per_device_train_batch_size=4, use_cpu=True,
            gradient_accumulation_steps=2, save_strategy="no", report_to=[], disable_tqdm=True)
        Trainer(LlamaForCausalLM(config), arguments, train_dataset=Data()).train()
        """
    Program(lab, source, "--break-on", "spike", "--report", "found.json").finish()
    report = lab.folder / "found.json"
    fault = json.loads(report.read_text())["metadata"]["fault"]
    assert fault["step"] == 40 and fault["module"] in fault["modules"] and fault["module_type"]
    planted = np.arange(16) + 8 + np.arange(4)[:, None]
    assert np.array_equal(lab.values(report, "@fault:batch:input_ids"), planted)
    assert lab.values(report, "@fault:batch:input_ids:2").max() < 8


def test_each_rank_reports_its_own_shards(lab):
    source = """
        from torch.distributed.fsdp import fully_shard
        model = nn.Sequential(nn.Linear(4, 6), nn.Linear(6, 2))
        fully_shard(model, mesh=dist.device_mesh.init_device_mesh("cpu", (2,)))
        optimizer = torch.optim.SGD(model.parameters(), 0)
        for step in range(1, 6):
            x = torch.full((3, 4), 1e3 if (step, rank) == (4, 1) else 1.0)
            model(x).square().sum().backward()
            norm = nn.utils.clip_grad_norm_(model.parameters(), 1).full_tensor()
            print("norm", step, float(norm))
            optimizer.step(), optimizer.zero_grad()
        """
    printed = Job(lab, source, "--break-on", "grad_norm>1e4", "--report", "found.json").finish()
    paths = [lab.folder / f"found.rank{rank}.json" for rank in range(2)]
    faults = [json.loads(path.read_text())["metadata"]["fault"] for path in paths]
    whole = np.hypot(*(fault["modules"][""]["gradient"] for fault in faults))
    assert whole == pytest.approx(float(printed[0].split("norm 4 ")[1].split()[0]), rel=1e-4)
    assert all("this rank's shards" in fault["remarks"][-1] for fault in faults)
    assert [lab.values(path, "@fault:batch:input").max() for path in paths] == [1, 1e3]
