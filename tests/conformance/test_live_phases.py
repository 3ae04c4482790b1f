"""Where a step's time goes. Each program sleeps in every phase and notes for how long. No phase may
have less than was slept in it, and all must add up to the step: that bounds each from both sides,
however slow the machine is."""

import json
import textwrap

import pytest
from watched import until
from watched_torch import Job, Program

PHASES = ["data", "forward", "backward", "optimizer", "other"]

# `case(name)` gives three steps to the loop that follows, of which the last is judged.
SLEEPS = """
import collections, json, tenscope
from tenscope.runtime import agent
slept, cases, NAP = collections.defaultdict(collections.Counter), {}, 0.01
def nap(phase, seconds=NAP):
    began = time.monotonic()
    time.sleep(seconds)
    slept[agent.clock.step + 1][phase] += time.monotonic() - began
nap = torch.compiler.disable(nap)
def case(name):
    slept.clear()
    yield from range(3)
    note(name)
def note(name):
    cases[name] = len(agent.history.told()[0]["steps"]) - 1, slept[agent.clock.step]
def report():
    json.dump(cases, open("cases.json", "w"))
    wait()
class Slow(torch.autograd.Function):
    forward = staticmethod(lambda _, x: nap("forward" if trains else "other") or x.clone())
    backward = staticmethod(lambda _, gradient: nap("backward") or gradient)
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(2, 2), nn.Linear(2, 1)
    def forward(self, x):
        return self.last(Slow.apply(self.first(x))).sum()
class Sleepy(torch.optim.SGD):
    def step(self, closure=None):
        loss = super().step(closure)
        nap("optimizer")
        return loss
def load():
    x = nn.Sequential(nn.Tanh())(torch.ones(2))  # a transform is no model
    nap("data")
    return x
trains, model = True, Net()
optimizer = Sleepy(model.parameters(), lr=0.001)
"""

LOOPS = """
import threading
from torch.utils.checkpoint import checkpoint

for _ in case("plain"):
    loss = model(load())
    nap("forward")  # the loss is part of it
    loss.backward()
    nap("other")
    optimizer.step()
for _ in case("accumulation"):
    for _ in range(3):
        model(load()).backward()
    nap("other")
    optimizer.step()
for _ in case("forward() itself"):
    model.forward(load()).backward()
    optimizer.step()
traced = torch.jit.trace(model.first, torch.ones(2), check_trace=False)
for _ in case("traced"):
    Slow.apply(traced(load())).sum().backward()
    optimizer.step()
for _ in case("closure"):
    nap("data")
    optimizer.step(lambda: model(load()).backward() or nap("optimizer"))
for block in (torch.no_grad, torch.inference_mode, lambda: torch.set_grad_enabled(False)):
    for _ in case(f"evaluation {len(cases)}"):
        trains = False
        for batch in range(2):
            nap("other" if batch else "data")
            with block():
                model(torch.ones(2))
                nap("other")
        trains = True
        model(load()).backward()
        optimizer.step()
for _ in case("checkpointing"):
    checkpoint(lambda x: model.last(x), model.first(load()), use_reentrant=True).backward()
    nap("other")
    optimizer.step()
for _ in case("penalty"):
    x = load().requires_grad_()
    (gradient,) = torch.autograd.grad(model(x), x, create_graph=True)
    nap("forward")
    gradient.square().sum().backward()
    optimizer.step()
for _ in case("a thread that prepares data"):
    thread = threading.Thread(target=lambda: model.first(torch.ones(2)))
    thread.start(), thread.join()
    model(load()).backward()
    optimizer.step()

graphs = []
def backend(graph, inputs):
    graphs.append(graph)
    return graph.forward
def with_breaks(x):
    x = model.first(x)
    nap("forward")
    Slow.apply(model.last(x)).sum().backward()
    with torch.no_grad():
        nap("other")
compiled = torch.compile(model.first, backend=backend, fullgraph=True)
for _ in case("compiled module"):
    Slow.apply(compiled(load())).sum().backward()
    optimizer.step()
compiled = torch.compile(lambda x: model.last(x).sum(), backend=backend, fullgraph=True)
for _ in case("compiled function"):
    Slow.apply(compiled(load())).backward()
    optimizer.step()
compiled = torch.compile(with_breaks, backend=backend)
for _ in case("compiled with its backward pass"):
    compiled(load())
    optimizer.step()
seen = torch._dynamo.convert_frame.input_codes.seen
assert not [one() for one in seen if one() and "phases" in one().co_filename]
with torch.compiler.set_stance("fail_on_recompile"):
    compiled(load())
    optimizer.step()

second = Sleepy(model.last.parameters(), lr=0.001)
for _ in case("two optimizers"):
    for one in (second, optimizer):
        model(load()).backward()
        nap("other")
        one.step()
for _ in case("no module is called"):
    Slow.apply(model.first.weight).sum().backward()
    optimizer.step()
def fail(gradient):
    raise MemoryError
for _ in case("a backward pass raises"):
    loss = model(load())
    loss.register_hook(fail)
    try:
        loss.backward()
    except MemoryError:
        optimizer.step()
for _ in case("marks"):
    model(load()).backward()
    optimizer.step()
    nap("other")
    tenscope.step()
for _ in case("inference"):
    with torch.no_grad():
        model(load())
    tenscope.step()
torch.cuda.is_initialized = lambda: True
torch.cuda.is_current_stream_capturing = lambda: False
for _ in case("on a GPU"):
    model(load()).backward()
    tenscope.step()
torch.cuda.is_initialized = lambda: False
report()
"""

TRAINERS = """
import lightning, transformers

class Data(torch.utils.data.Dataset):
    __len__ = lambda _: 12
    def __getitem__(self, index):
        nap("data" if trains else "other")
        return {"x": torch.ones(2)}

class Module(lightning.LightningModule):
    training_step = lambda self, batch: self.net(batch["x"])
    configure_optimizers = lambda _: optimizer
module = Module()
module.net = model
quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar"], False)
trainer = lightning.Trainer(max_steps=3, accumulate_grad_batches=2, accelerator="cpu", **quiet)
trainer.fit(module, torch.utils.data.DataLoader(Data()))
note("Lightning")

class Loss(Net):
    def forward(self, x):
        return {"loss": super().forward(x)}
model = Loss()
optimizer = Sleepy(model.parameters(), lr=0.001)
settings = transformers.TrainingArguments(
    "out", max_steps=5, gradient_accumulation_steps=2, per_device_train_batch_size=1,
    use_cpu=True, save_strategy="no", report_to=[], disable_tqdm=True)
slept.clear()
transformers.Trainer(model, settings, train_dataset=Data(), optimizers=(optimizer, None)).train()
note("Trainer")
report()
"""


# As before Python 3.12. The agent starts again, and finds its number taken.
WITHOUT_MONITORING = """
import sys
from tenscope import runtime
runtime.stop()
sys.monitoring.use_tool_id(4, "another")
runtime.start(agent.settings).hook()
agent = runtime.agent

class Data(torch.utils.data.IterableDataset):
    __iter__ = lambda _: iter(load, None)
batches = iter(torch.utils.data.DataLoader(Data(), batch_size=None))
for _ in case("plain"):
    nap("other")
    model(next(batches)).backward()
    nap("other")
    optimizer.step()
for _ in case("accumulation, loaded at once"):
    for batch in [next(batches), next(batches)]:
        model(batch).backward()
    optimizer.step()
for _ in case("the next batch comes before the backward pass"):
    loss = model(batch)
    batch = next(batches)
    loss.backward()
    optimizer.step()
for _ in case("closure"):
    batch = next(batches)
    optimizer.step(lambda: model(batch).backward() or nap("optimizer"))
for _ in case("evaluation"):
    with torch.no_grad():
        model.first(next(batches))
        nap("other")
    model(next(batches)).backward()
    optimizer.step()
compiled = torch.compile(model.first, backend="eager", fullgraph=True)
for _ in case("compiled"):
    Slow.apply(compiled(next(batches))).sum().backward()
    optimizer.step()
for _ in case("no loader"):
    model(load()).backward()
    optimizer.step()
report()
"""


def assert_holds(name, record, slept):
    phases = record["phases"]
    assert list(phases) == PHASES, name
    assert sum(phases.values()) == pytest.approx(record["seconds"]), name
    assert len(slept) >= 2, name
    for phase, seconds in slept.items():
        assert phases[phase] >= seconds, (name, phase, phases, slept)


def run_cases(lab, source):
    """Each case's step, and what was slept in it. Nobody was attached."""
    program = Program(lab, SLEEPS + source)
    program.waiting()
    steps = lab.wire(program.pid).ask("history")["steps"]
    program.finish()
    cases = json.loads((lab.folder / "cases.json").read_text())
    return {name: (steps[row], slept) for name, (row, slept) in cases.items()}


def test_delays_appear_in_their_phases(lab):
    cases = run_cases(lab, LOOPS)
    assert list(cases.pop("no module is called")[0]["phases"]) == ["backward", "optimizer"]
    assert "phases" not in cases.pop("a backward pass raises")[0]
    assert [name for name, (record, _) in cases.items() if record.get("host_time")] == ["on a GPU"]
    for name, (record, slept) in cases.items():
        assert_holds(name, record, slept)


def test_delays_appear_without_monitoring(lab):
    cases = run_cases(lab, WITHOUT_MONITORING)
    assert list(cases.pop("no loader")[0]["phases"]) == ["backward", "optimizer"]
    for name, (record, slept) in cases.items():
        assert_holds(name, record, slept)


def test_delays_under_trainers(lab):
    cases = run_cases(lab, TRAINERS)
    for name in ("Lightning", "Trainer"):
        assert_holds(name, *cases[name])


def test_a_pause_is_in_no_phase(lab):
    source = """
        ended = {}
        for step in steps():
            model(load()).backward()
            optimizer.step()
            ended[step] = time.monotonic()
        json.dump(ended, open("ended.json", "w"))
        """
    program = Program(lab, SLEEPS + textwrap.dedent(source))
    wire = program.running()
    step = wire.pause()["step"]
    began = wire.status()["quiet"]
    until(lambda: wire.status()["quiet"] > began + 0.3)
    wire.ask("resume")
    wire.reach(step + 2)
    records = {one["step"]: one for one in wire.ask("history")["steps"]}
    program.finish()
    ended = json.loads((lab.folder / "ended.json").read_text())
    assert step > 2
    timed = sum(sum(records[one]["phases"].values()) for one in (step, step + 1))
    assert timed <= ended[str(step + 1)] - ended[str(step - 2)] - 0.25


def test_a_read_in_mid_step_is_left_out(monkeypatch):
    from tenscope import phases

    moments = iter([0, 0, 1, 11, 13, 13, 14])
    monkeypatch.setattr(phases, "monotonic", lambda: next(moments))
    watch = phases.Stopwatch()
    watch.began = lambda: None
    watch.begin_step()
    watch.model_called(with_gradients=True)
    watch.leave_out(7)
    watch.backward_began()
    watch.backward_ended(forward_goes_on=False)
    watch.optimizer_began(with_closure=False)
    watch.optimizer_ended()
    assert watch.end_step(2, 7.5) == dict(zip(PHASES, [1, 3, 2, 1, 0.5]))


RANKS = """
NAP = 0.1
nap = lambda where, nap=nap: nap(where, NAP) if (rank, where) == (1, slow) else None
model = nn.parallel.DistributedDataParallel(model)
for slow in ("data", "backward"):
    for step in phase(slow):
        model(load()).backward()
        optimizer.step()
        if step == 1:
            agent.stopwatch.recent.clear()
slow = None
def stuck(name):
    if rank == 1:
        open(name, "w").close()
        while os.path.exists(name): time.sleep(0.01)  # stuck
stuck("before backward")
model(load()).backward()  # waits
stuck("before a barrier")
dist.barrier()
dist.destroy_process_group()
"""


def test_the_rank_that_the_others_wait_for(lab):
    job = Job(lab, SLEEPS + RANKS)

    def tell(*expected):
        def agree():
            ranks = lab.processes()
            return all(want.items() <= one.items() for want, one in zip(expected, ranks)) and ranks

        return until(agree)

    def lags_in(slow):
        quick, late = tell({"mark": None}, {"mark": "straggler", "behind_in": slow})
        assert isinstance(quick["loss"], float)
        return late["phases"][slow] >= 0.1 and late["behind"] >= 0.08

    for slow in ("data", "backward"):
        with job.phase(slow):
            until(lambda slow=slow: lags_in(slow))
    place = job.ranks[0].place
    with job.phase("before backward"):
        tell(
            {"mark": "waiting", "line": place("# waits"), "collective": "backward"},
            {"mark": "absent", "line": place("# stuck"), "phase": "data"},
        )
    with job.phase("before a barrier"):
        said = "rank 1 is not in the barrier that rank 0 waits in"
        until(lambda: said in lab.run("ps").stdout)
    job.finish()
