"""The scalars and the step that a viewer is told, against what the program itself logs."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from watched_torch import Job, Program, sample

# `log()` notes the truth about a step. A run's first two steps may be shared with the run before.
LOGS = """
import gc, json, warnings
from tenscope.runtime import agent
while not agent.feeds:
    time.sleep(0.01)
def log(run, step=None, **scalars):
    scalars = {name: float(number) for name, number in scalars.items()}
    with open(f"truth{os.environ.get('RANK', 0)}.jsonl", "a") as file:
        print(json.dumps({"run": run, "step": step or agent.clock.step, **scalars}), file=file)
def net():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))
def norm_of(parameters):
    return torch.cat([one.grad.flatten() for one in parameters]).double().norm()
"""
# The program then stays, so that a viewer which is behind can take as long as it needs.
DONE = """
agent.announce("done")
wait()
"""


def subscribed(lab, program):
    wire = lab.wire(program.pid)
    wire.ask("subscribe")
    return wire


def steps_told(wire):
    """Until the program is done, or has ended."""
    told = []
    while (event := wire.events.pop(0) if wire.events else wire.receive()) is not None:
        if event.get("event") == "done":
            break
        if event.get("event") == "step":
            told += [*event.get("earlier", []), {**event, "step": event["status"]["step"]}]
    return [{"step": one["step"], **one["scalars"]} for one in told]


def assert_as_logged(lab, told, runs, rank=0):
    """Each step that was logged is among those told, in order, and has no other scalars."""
    lines = (lab.folder / f"truth{rank}.jsonl").read_text().splitlines()
    truths = [json.loads(line) for line in lines]
    assert list(dict.fromkeys(truth["run"] for truth in truths)) == runs
    for truth in truths:
        run = truth.pop("run")
        same = [index for index, one in enumerate(told) if one == pytest.approx(truth, rel=2e-6)]
        assert same, (run, truth, [one for one in told if one["step"] == truth["step"]])
        del told[: same[0] + 1]


PLAIN = """
from torch.nn.utils import clip_grad_norm_, clip_grad_value_
from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler
import torch.distributed as dist
dist.init_process_group("gloo", init_method="file://" + os.path.abspath("group"), rank=0,
                        world_size=1)

def by_norm(model):
    clip_grad_norm_(model.parameters(), 0.01)
def twice(model):
    by_norm(model), by_norm(model), by_norm(model[0])
def by_layer(model):
    by_norm(model[0]), by_norm(model[2])
def by_value(model):
    clip_grad_value_(model.parameters(), 0.001)
def by_hand(model):
    for one in model.parameters():
        one.grad.data.mul_(0.1)
def never(model):
    pass

def train(run, clip, scaler=None, unscales=True, scales_first=False, **options):
    model = net()
    optimizer = torch.optim.AdamW(model.parameters(), 0.01, **options)
    scaler = scaler or torch.amp.GradScaler("cpu", enabled=False)
    for step in range(1, 7):
        losses = []
        for half in range(2):
            loss = model(torch.randn(5, 4)).square().mean()
            losses.append(loss.item() / 2)
            (scaler.scale(loss) / 2 if scales_first else scaler.scale(loss / 2)).backward()
        norm = norm_of(model.parameters()) / scaler.get_scale()
        if unscales:
            scaler.unscale_(optimizer)
        clip(model)
        scaler.step(optimizer), scaler.update(), optimizer.zero_grad()
        if step > 2:
            log(run, loss=sum(losses), grad_norm=norm, lr=0.01)

for clip in (by_norm, twice, by_layer, by_value, by_hand, never):
    train(clip.__name__, clip)
growing = {"device": "cpu", "init_scale": 24.0, "growth_interval": 2}
train("scaler", by_norm, torch.amp.GradScaler(**growing))
train("sharded", by_norm, ShardedGradScaler(**growing))
train("still scaled", by_norm, torch.amp.GradScaler(**growing), unscales=False)
train("fused", never, torch.amp.GradScaler(**growing), unscales=False, fused=True)
train("scaled first", never, torch.amp.GradScaler(**growing), scales_first=True)

model = net()
groups = [{"params": [model[0].weight]}, {"params": [model[0].bias]}]
groups.append({"params": [model[2].weight], "lr": torch.tensor(0.5), "name": "head"})
optimizers = [torch.optim.Adam(groups, 0.25, foreach=False)]
optimizers.append(torch.optim.SGD([model[2].bias], 0.125))
schedule = torch.optim.lr_scheduler.ExponentialLR(optimizers[0], 0.5)
for step in range(6):
    loss = model(torch.randn(5, 4)).square().mean()
    loss.backward()
    [one.step() for one in optimizers]
    if step > 2:
        rates = {"lr": 0.25 / 2**step, "lr.head": 0.5 / 2**step, "lr.3": 0.125}
        log("rates", loss=loss.item(), grad_norm=norm_of(model.parameters()), **rates)
    schedule.step(), model.zero_grad()
del optimizers, schedule
gc.collect()

model = net()
saved = torch.optim.Adam(model.parameters())
model(torch.ones(4)).sum().backward()
saved.step()
saved = saved.state_dict()
optimizer = torch.optim.Adam(model.parameters())
for start in (1000, 500):
    for state in saved["state"].values():
        state["step"] = torch.tensor(float(start))
    optimizer.load_state_dict(saved)
    assert agent.clock.step == start
    for step in range(start + 1, start + 300):
        optimizer.zero_grad()
        loss = model(torch.randn(4)).sum()
        loss.backward()
        norm = clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        log("resumed", step, loss=loss.item(), grad_norm=norm, lr=0.001)
"""


def test_loops_of_ones_own(lab):
    program = Program(lab, LOGS + PLAIN + DONE)
    told = steps_told(subscribed(lab, program))
    program.finish()
    clips = ["by_norm", "twice", "by_layer", "by_value", "by_hand", "never"]
    scales = ["scaler", "sharded", "still scaled", "fused", "scaled first"]
    assert_as_logged(lab, told, [*clips, *scales, "rates", "resumed"])


TRAINERS = """
import accelerate, lightning, transformers
rows = [{"x": x} for x in torch.randn(64, 4)]

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = net()
    def forward(self, x):
        return {"loss": self.layers(x).square().mean()}

class Logs(transformers.TrainerCallback):
    def on_log(self, args, state, control, logs, **_):
        if "loss" in logs and state.global_step > 2:
            log(run, state.global_step, loss=logs["loss"], grad_norm=logs["grad_norm"],
                lr=logs["learning_rate"])

for run, most, resume, limit in [("Trainer", 4, None, 0.1), ("resumed", 8, "out/checkpoint-4", 0)]:
    arguments = transformers.TrainingArguments(
        "out", max_steps=most, save_steps=4, logging_steps=1, gradient_accumulation_steps=3,
        per_device_train_batch_size=2, max_grad_norm=limit, optim="sgd", use_cpu=True,
        disable_tqdm=True)
    trainer = transformers.Trainer(Net(), arguments, train_dataset=rows, callbacks=[Logs()])
    trainer.train(resume)
    del trainer
    gc.collect()

class Lit(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net, self.losses = Net(), []
    def training_step(self, batch):
        loss = self.net(**batch)["loss"]
        self.losses.append(loss.item())
        return loss
    def on_before_optimizer_step(self, optimizer):
        norm = lightning.pytorch.utilities.grad_norm(self, 2)["grad_2.0_norm_total"]
        if self.global_step >= 2:
            log(run, self.global_step + 1, loss=sum(self.losses[-2:]) / 2, grad_norm=norm, lr=0.1)
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)

for run, most, resume in [("Lightning", 4, None), ("Lightning resumed", 8, "lit.ckpt")]:
    trainer = lightning.Trainer(
        max_steps=most, accumulate_grad_batches=2, gradient_clip_val=0.1, accelerator="cpu",
        logger=False, enable_checkpointing=False, enable_progress_bar=False,
        enable_model_summary=False)
    trainer.fit(Lit(), torch.utils.data.DataLoader(rows, 8), ckpt_path=resume)
    trainer.save_checkpoint("lit.ckpt")
    del trainer
    gc.collect()

for run, start in [("Accelerate", 0), ("Accelerate resumed", 4)]:
    accelerate.state.AcceleratorState._reset_state(True)
    accelerator = accelerate.Accelerator(cpu=True, gradient_accumulation_steps=2)
    model = Net()
    model, optimizer = accelerator.prepare(model, torch.optim.Adam(model.parameters()))
    if start:
        accelerator.load_state("state")
    for step in range(start + 1, start + 5):
        total = 0
        for half in range(2):
            with accelerator.accumulate(model):
                loss = model(torch.randn(2, 4))["loss"]
                total += loss.item() / 2
                accelerator.backward(loss)
                if accelerator.sync_gradients:
                    norm = accelerator.clip_grad_norm_(model.parameters(), 0.1)
                optimizer.step(), optimizer.zero_grad()
        if step > 2:
            log(run, start and step, loss=total, grad_norm=norm, lr=0.001)
    accelerator.save_state("state")
    del accelerator, optimizer
    gc.collect()
"""


def test_trainers(lab):
    program = Program(lab, LOGS + TRAINERS + DONE)
    told = steps_told(subscribed(lab, program))
    program.finish()
    lightning = ["Lightning", "Lightning resumed"]
    accelerate = ["Accelerate", "Accelerate resumed"]
    assert_as_logged(lab, told, ["Trainer", "resumed", *lightning, *accelerate])


RANKS = """
import deepspeed
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False  # nothing is to be compiled
deepspeed.get_accelerator().is_fp16_supported = lambda: True  # on any processor
mesh = dist.device_mesh.init_device_mesh("cpu", (world,))
batch = lambda step: torch.full((2, 4), step + rank / 2)

def train(run, model, clip):
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for step in range(1, 6):
        loss = model(batch(step)).square().mean()
        loss.backward()
        norm = clip(model)
        optimizer.step(), optimizer.zero_grad()
        if step > 2:
            log(run, loss=loss.item(), lr=0.1, **({} if norm is None else {"grad_norm": norm}))

by_norm = lambda model: nn.utils.clip_grad_norm_(model.parameters(), 0.1)
flat = lambda: FullyShardedDataParallel(net(), device_id=torch.device("cpu"))
whole = lambda: nn.parallel.DistributedDataParallel(net())
train("DDP", whole(), by_norm)
train("DDP unclipped", whole(), lambda model: norm_of(model.parameters()))
train("FSDP", flat(), lambda model: model.clip_grad_norm_(0.1))
train("FSDP unclipped", flat(), lambda model: None)
train("FSDP2", fully_shard(net(), mesh=mesh), lambda model: by_norm(model).full_tensor())
train("FSDP2 unclipped", fully_shard(net(), mesh=mesh), lambda model: None)

for stage, half in [(0, False), (2, True), (3, False)]:
    model = net()
    groups = [{"params": model[0].parameters()}, {"params": model[2].parameters(), "lr": 0.002}]
    config = {"train_micro_batch_size_per_gpu": 2, "gradient_accumulation_steps": 2}
    zero = {"stage": stage, "reduce_bucket_size": 1000, "allgather_bucket_size": 1000}
    config.update(zero_optimization=zero, gradient_clipping=0.1)
    config.update(fp16={"enabled": half, "initial_scale_power": 4})
    engine = deepspeed.initialize(model=model, optimizer=torch.optim.Adam(groups), config=config)[0]
    engine.global_steps = 100 * (stage + 1)  # as load_checkpoint does
    for step in range(1, 6):
        total = 0
        for _ in range(2):
            loss = engine(batch(step).to(model[0].weight.dtype)).float().square().mean()
            total += loss.item() / 2
            engine.backward(loss), engine.step()
        if step > 2:
            log(f"ZeRO {stage}", engine.global_steps, loss=total, lr=0.001, **{"lr.1": 0.002},
                grad_norm=engine.get_global_grad_norm())
"""


def test_two_ranks(lab):
    job = Job(lab, LOGS + RANKS + DONE)
    wires = [subscribed(lab, program) for program in job.ranks]
    with ThreadPoolExecutor(len(wires)) as pool:  # a viewer that reads nothing is dropped
        by_rank = list(pool.map(steps_told, wires))
    job.finish()
    wrappers = [f"{one}{how}" for one in ("DDP", "FSDP", "FSDP2") for how in ("", " unclipped")]
    for rank, told in enumerate(by_rank):
        assert_as_logged(lab, told, [*wrappers, "ZeRO 0", "ZeRO 2", "ZeRO 3"], rank)


# The test's files say how it is to clip, and what batches a step has.
SAMPLED = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.frozen, self.adapter, self.left_out = (nn.Linear(4, 4, bias=False) for _ in range(3))
        self.frozen.requires_grad_(False).eval()
    def forward(self, x):
        with torch.no_grad():
            hidden = self.frozen(x)
        logits = self.adapter(hidden) + self.left_out(hidden) * 0
        return {"loss": logits.sum(), "logits": logits * 0 + x}

model = Net()
optimizer = torch.optim.SGD(model.adapter.parameters(), 1)
for step in steps():
    way = open("way").read().split()
    if "evaluates" in way:
        with torch.no_grad():
            model(torch.full((4,), 7.0))
    if "trains" in way:
        model(torch.full((4,), 3.0))["loss"].backward()
    if "norm" in way or "loosely" in way:
        nn.utils.clip_grad_norm_(model.adapter.parameters(), 0.01 if "norm" in way else 1e9)
    if "value" in way:
        nn.utils.clip_grad_value_(model.adapter.parameters(), 0.001)
    optimizer.step(), optimizer.zero_grad()
"""


def test_what_a_sample_leaves_out_and_marks(lab):
    def take(way):
        (lab.folder / "next").write_text(way)
        (lab.folder / "next").rename(lab.folder / "way")
        wire.reach(wire.status()["step"] + 3)
        event = sample(lab, "")
        return event, {mark for mark in ("clipped", "evaluation") if event.get(mark)}

    (lab.folder / "way").write_text("trains")
    program = Program(lab, SAMPLED)
    wire = program.running()
    wire.ask("subscribe")
    event, marks = take("trains norm")
    root, adapter = event["modules"][""], event["modules"]["adapter"]
    assert marks == {"clipped"} and "update" not in event["modules"]["frozen"]
    assert root["activation"] == pytest.approx(3) and root["weight"] > adapter["weight"]
    assert root["update"] == adapter["update"] == pytest.approx(0.01 / adapter["weight"], rel=1e-2)
    assert event["modules"]["left_out"]["update"] == 0
    assert "evaluation" not in lab.run("show", "live:", "frozen@output").stderr
    assert take("trains loosely")[1] == take("trains")[1] == set()
    assert take("trains value")[1] == {"clipped"}
    event, marks = take("evaluates trains")
    assert not marks and event["modules"][""]["activation"] == pytest.approx(3)
    shown = lab.run("show", "live:", "frozen@input")
    assert re.search(r"\b7\.", shown.stdout) and "of an evaluation batch" in shown.stderr
    event, marks = take("evaluates")
    assert marks == {"evaluation"} and event["modules"][""]["activation"] == pytest.approx(7)
    program.finish()


SEARCHING = """
model = net()
optimizer = torch.optim.LBFGS(model.parameters(), 0.1, max_iter=4)
for step in range(1, 7):
    batch, norms = torch.randn(2, 5, 4), []
    def closure():
        optimizer.zero_grad()
        losses = [model(half).square().mean() for half in batch]
        for loss in losses:
            loss.backward()
        norms.append(norm_of(model.parameters()))
        return sum(losses).detach()
    loss = optimizer.step(closure)
    assert len(norms) > 1
    if step > 2:
        log("lbfgs", loss=loss, grad_norm=norms[0], lr=0.1)
"""


def test_a_closure_that_is_called_again_counts_once(lab):
    program = Program(lab, LOGS + SEARCHING + DONE)
    told = steps_told(subscribed(lab, program))
    program.finish()
    assert_as_logged(lab, told, ["lbfgs"])
