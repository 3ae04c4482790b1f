"""What a viewer that comes only at the end is told, against what the program itself has logged."""

import json

import pytest
from watched_torch import Program

# `run(name)` takes the history of one run as its own, with what the program knows of it.
RUNS = """
import gc, json, sys, tenscope
def net():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))
def run(function):
    tenscope.runtime.stop()
    tenscope.watch(net())
    truth = function()
    told = tenscope.runtime.agent.history.told()[0]
    with open(function.__name__ + ".json", "w") as file:
        json.dump([told, truth], file)
    gc.collect()
"""


def result(lab, name):
    """Its steps by number, its events but for stalls, which a busy machine makes, and the truth."""
    told, truth = json.loads((lab.folder / f"{name}.json").read_text())
    steps = {one["step"]: one for one in told["steps"]}
    events = [(one["step"], one["kind"]) for one in told["events"] if one["kind"] != "stall"]
    return steps, events, truth


def column(steps, name):
    return {step: one[name] for step, one in steps.items() if name in one}


TRAINERS = """
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments
import lightning

class Counting(torch.utils.data.IterableDataset):
    def __iter__(self):
        for row in itertools.count():
            is_corrupt = (row // 8 + 1) % 47 == 0
            ids = (torch.randint(16, (1,)) + torch.arange(8)) % 16
            ids = torch.randint(16, 32, (8,)) if is_corrupt else ids
            yield {"input_ids": ids, "labels": ids}

def train(steps, resume=None):
    torch.manual_seed(0)
    model = LlamaForCausalLM(LlamaConfig(
        vocab_size=32, hidden_size=32, intermediate_size=32, num_hidden_layers=1,
        num_attention_heads=2))
    arguments = TrainingArguments(
        "out", max_steps=steps, logging_steps=1, eval_strategy="steps",
        eval_steps=50, eval_on_start=resume is None, save_steps=100, learning_rate=1e-2,
        per_device_train_batch_size=4, gradient_accumulation_steps=2, use_cpu=True,
        disable_tqdm=True, ignore_data_skip=True)
    held_out = list(itertools.islice(Counting(), 4))
    trainer = Trainer(model, arguments, train_dataset=Counting(), eval_dataset=held_out)
    trainer.train(resume)
    return trainer.state.log_history

@run
def trainer():
    return train(100)

@run
def resumed():
    return train(104, "out/checkpoint-100")

class Lit(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net, self.truth = net(), {"loss": [], "val_loss": []}
    def training_step(self, batch):
        loss = self.net(batch).square().mean()
        self.truth["loss"].append(loss.item())
        self.log_dict({"loss": loss * 10, "accuracy": 0.5})
        return loss
    def validation_step(self, batch):
        loss = self.net(batch).abs().mean()
        self.truth["val_loss"].append(loss.item())
        self.log("val_loss", loss)
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)

@run
def lit():
    model, rows = Lit(), torch.randn(8, 4)
    lightning.Trainer(
        max_epochs=2, log_every_n_steps=2, gradient_clip_val=0.1, accelerator="cpu",
        logger=lightning.pytorch.loggers.CSVLogger("."), enable_checkpointing=False,
        enable_progress_bar=False, enable_model_summary=False,
    ).fit(model, torch.utils.data.DataLoader(rows, 2), torch.utils.data.DataLoader(rows, 8))
    return model.truth
"""


def test_the_history_is_the_trainers_log(lab):
    Program(lab, RUNS + TRAINERS, "--plain").finish()
    steps, events, log = result(lab, "trainer")
    log = {
        name: {one["step"]: one[name] for one in log if name in one} for name in set().union(*log)
    }
    assert list(log["loss"]) == list(range(1, 101)) and list(log["eval_loss"]) == [0, 50, 100]
    for ours, theirs in [("loss", "loss"), ("grad_norm", "grad_norm"), ("lr", "learning_rate")]:
        assert column(steps, ours) == pytest.approx(log[theirs], rel=1e-5), ours
    assert column(steps, "eval_loss") == log["eval_loss"]
    assert list(column(steps, "seconds")) == list(range(2, 101))
    assert events == [(47, "spike"), (94, "spike")]

    steps, events, log = result(lab, "resumed")
    assert list(steps) == [101, 102, 103, 104] and events == [(101, "resume")]
    logged = {one["step"]: one["loss"] for one in log if "loss" in one and one["step"] > 100}
    assert column(steps, "logged_loss") == logged

    steps, events, truth = result(lab, "lit")
    assert list(column(steps, "loss").values()) == truth["loss"] and not events
    assert list(column(steps, "grad_norm")) == list(range(1, 9))
    logged = {step: 10 * truth["loss"][step - 1] for step in (2, 4, 6, 8)}
    assert column(steps, "logged_loss") == pytest.approx(logged)
    assert column(steps, "val_loss") == pytest.approx(dict(zip((4, 8), truth["val_loss"][1:])))
    assert column(steps, "accuracy") == dict.fromkeys(logged, 0.5)


LOOPS = """
import weakref
from torch.utils._python_dispatch import TorchDispatchMode

def scaled(marks=False, **options):
    model = net()
    optimizer = torch.optim.AdamW(model.parameters(), **options)
    scaler, losses = torch.amp.GradScaler("cpu"), []
    for factor in [1e36, 1e36, 1, 1, 1e36, 1, float("nan"), float("nan")]:
        output = model(torch.randn(4)) * factor
        loss = (output - output.detach() + len(losses)).sum()
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer), nn.utils.clip_grad_norm_(model.parameters(), 1)
        scaler.step(optimizer), scaler.update(), optimizer.zero_grad()
        losses.append(loss.item())
        if marks:
            tenscope.step()
    return losses[:6]

@run
def skipping():
    return scaled()

@run
def fused():
    return scaled(fused=True)

@run
def marked():
    return scaled(marks=True)

class Ops(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        ops.append(str(op))
        return op(*args, **kwargs or {})

def harm():
    # The ops that the program sees, the compiler's work, and whether a loss outlives its step.
    global ops
    model, ops, graphs = net(), [], []
    optimizer = torch.optim.SGD(model.parameters())
    def learn(x):
        loss = model(x).square().mean()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        return loss
    def backend(graph, inputs):
        graphs.append(len(graph.graph.nodes))
        return graph
    torch._dynamo.reset()
    losses, compiled = [], torch.compile(learn, backend=backend)
    for step in range(6):
        if step < 2:
            with Ops():
                loss = learn(torch.ones(4))
        else:
            loss = compiled(torch.ones(4))
        losses.append(loss.item())
        loss = weakref.ref(loss)
        assert step >= 2 or loss() is None
        optimizer.step(), optimizer.zero_grad()
    return {"ops": ops, "graphs": graphs, "losses": losses}

tenscope.runtime.stop()
plain = harm()

@run
def unharmed():
    return plain, harm()

@run
def marked_inside():
    model, graphs = net(), []
    @torch.compile(backend=lambda graph, inputs: graphs.append(graph) or graph)
    def learn(x):
        loss = model(x).square().mean()
        loss.backward()
        tenscope.step(first=x[0])
        return loss
    inputs = torch.randn(3, 4)
    return [learn(x).item() for x in inputs], inputs[:, 0].tolist(), len(graphs)

@run
def unclipped():
    model = net()
    optimizer = torch.optim.SGD(model.parameters())
    for step in range(3):
        model(torch.ones(4)).sum().backward()
        optimizer.step()
"""


def test_loops_of_ones_own(lab):
    Program(lab, RUNS + LOOPS, "--plain").finish()
    steps, events, losses = result(lab, "skipping")
    assert column(steps, "loss") == {1: losses[2], 2: losses[3], 3: losses[5]}
    assert events == [(1, "skipped"), (3, "skipped"), (4, "skipped"), (4, "nan")]
    for name in ("fused", "marked"):
        steps, events, losses = result(lab, name)
        assert list(column(steps, "loss").values()) == [*losses, "NaN", "NaN"], name
        assert events == [(1, "skipped"), (5, "skipped"), (7, "skipped"), (7, "nan")], name

    steps, events, (plain, recorded) = result(lab, "unharmed")
    assert recorded == plain and plain["graphs"]
    assert list(column(steps, "loss").values()) == plain["losses"]
    steps, events, (losses, firsts, graphs) = result(lab, "marked_inside")
    assert [(one["loss"], one["first"]) for one in steps.values()] == list(zip(losses, firsts))
    assert graphs == 2  # before and after the backward pass
    steps, events, _ = result(lab, "unclipped")
    assert list(column(steps, "loss")) == [1, 2, 3] and not column(steps, "grad_norm")
