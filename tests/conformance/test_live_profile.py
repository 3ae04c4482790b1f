"""The profile of a step: planted delays, saved bytes by PyTorch's own hooks, and no harm done."""

import json
import re

import pytest
from screen import Explorer
from watched_torch import Job, Program

MODEL = """
import json
from torch.utils.checkpoint import checkpoint
slept = {"forward_ms": 0, "backward_ms": 0}  # in this step, by the program's own clock

def sleep(key, seconds):
    start = time.perf_counter()
    time.sleep(seconds)
    in_backward = torch._C._current_graph_task_id() != -1
    slept["backward_ms" if in_backward else key] += 1000 * (time.perf_counter() - start)

class Late(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x.clone())
    backward = staticmethod(lambda context, grad: sleep("backward_ms", 0.06) or grad)

class Gate(nn.Module):
    slow = None
    def forward(self, x):
        if self.slow == "forward":
            sleep("forward_ms", 0.04)
        return Late.apply(x) if self.slow == "backward" else x * 2

class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.act, self.gate = nn.Linear(8, 32), nn.ReLU(inplace=True), Gate()
        self.down, self.norm = nn.Linear(32, 8), nn.LayerNorm(8)
    def forward(self, x):
        return self.norm(x + self.down(self.gate(self.act(self.up(x))))).tanh()

class Net(nn.Module):
    reentrant = None
    def __init__(self):
        super().__init__()
        self.embed, self.unused = nn.Embedding(9, 8), nn.Linear(1, 1).requires_grad_(False)
        self.layers = nn.ModuleList(Layer() for _ in range(6))
        self.layers[2].gate.slow, self.layers[4].gate.slow = "forward", "backward"
    def forward(self, ids):
        x = self.embed(ids)
        for layer in self.layers:
            plain = self.reentrant is None
            x = layer(x) if plain else checkpoint(layer, x, use_reentrant=self.reentrant)
        return x

def train(model, optimizer, step):
    slept.update(forward_ms=0, backward_ms=0)
    loss = model(torch.randint(9, (16,))).square().mean()
    loss.backward()
    print(json.dumps({"step": step, "loss": loss.item().hex(), **slept}), flush=True)
    optimizer.step(), optimizer.zero_grad()
"""

COUNTS = """
model = Net()
running, kept, seen = [], {}, {one.untyped_storage().data_ptr() for one in model.parameters()}
def pack(tensor):
    if tensor.untyped_storage().data_ptr() not in seen:
        seen.add(tensor.untyped_storage().data_ptr())
        for path in running:
            kept[path] = kept.get(path, 0) + tensor.untyped_storage().nbytes()
    return tensor.detach()
hooks = []
for path, module in model.named_modules():
    hooks.append(module.register_forward_pre_hook(lambda *_, path=path: running.append(path)))
    hooks.append(module.register_forward_hook(lambda *_: running.pop() and None or None))
with torch.autograd.graph.saved_tensors_hooks(pack, lambda tensor: tensor):
    model(torch.randint(9, (16,)))
[hook.remove() for hook in hooks]
json.dump(kept, open("kept.json", "w"))
optimizer = torch.optim.Adam(model.parameters())
"""

LOOP = """
for step in STEPS:
    mode = open("mode").read() if os.path.exists("mode") else ""
    model.reentrant = {"reentrant": True, "checkpoint": False}.get(mode)
    with torch.autograd.graph.save_on_cpu() if mode == "packed" else torch.enable_grad():
        train(model, optimizer, step)
"""


def rows_of(node):
    yield node
    for child in node["children"]:
        yield from rows_of(child)


def profile(lab, source, *options):
    tree = lab.report("tree", source, "--profile", *options)
    return tree["profile"]["step"], {row["path"]: row for row in rows_of(tree)}


def logged(program):
    lines = program.log.read_text().splitlines()
    return {row["step"]: row for row in map(json.loads, filter(lambda s: s[:1] == "{", lines))}


def check_delays(rows, truth, recomputed=False):
    """A loaded machine only adds time, and then perhaps to any module."""
    backward = rows["layers.4.gate"]["backward_ms"]
    assert rows["layers.2.gate"]["forward_ms"] >= truth["forward_ms"] >= 40
    assert backward >= 60
    if recomputed:
        assert rows["layers.2.gate"]["backward_ms"] >= 40
        backward += rows["layers.2.gate"]["backward_ms"]
    assert backward >= truth["backward_ms"]
    for key in ("forward_ms", "backward_ms"):
        assert rows[""][key] >= sum(rows[f"layers.{i}"][key] for i in range(6)) - 0.01
    return (
        rows[""]["forward_ms"] < 1.2 * truth["forward_ms"]
        and rows[""]["backward_ms"] < 1.2 * truth["backward_ms"]
    )


def measure(lab, program, recomputed=False):
    """The first step that the machine has left alone."""
    for _ in range(40):
        step, rows = profile(lab, program.source, "--no-fold")
        if check_delays(rows, logged(program)[step], recomputed):
            return rows
    raise AssertionError(f"no profile is within 20%: {rows}")


def test_a_profile_is_right_and_changes_nothing(lab):
    program = Program(lab, MODEL + COUNTS + LOOP.replace("STEPS", "steps()"))
    wire = program.running()
    kept = json.loads((lab.folder / "kept.json").read_text())

    def switch(mode):
        (lab.folder / "next").write_text(mode)
        (lab.folder / "next").replace(lab.folder / "mode")
        wire.reach(wire.status()["step"] + 1)

    for mode in ("", "packed"):
        switch(mode)
        rows = measure(lab, program)
        assert rows.pop("unused")["forward_ms"] is None
        found = {path: row["saved_bytes"] for path, row in rows.items() if row["saved_bytes"]}
        assert found == kept and found["layers.0.act"] == 16 * 32 * 4

    for mode in ("reentrant", "checkpoint"):
        switch(mode)
        rows = measure(lab, program, recomputed=True)
        assert rows[""]["saved_bytes"] == 16 * 8 + 6 * 16 * 8 * 4  # the ids, and each layer's input

    switch("")
    text = lab.run("tree", program.source, "--profile", "--sort", "saved").stdout
    assert re.match(r" +forward +backward +saved\n", text) and "measured in step" in text
    lanes = lab.run("graph", program.source, "--profile", "--depth", 1).stdout
    assert re.search(r"time +saved", lanes) and re.search(r"layers\.0 .* ms +[\d.]+ KiB", lanes)
    assert re.search(r"embedding +embed .* ms +128 B", lanes)

    with Explorer("attach", env={"XDG_RUNTIME_DIR": lab.folder}) as ui:
        ui.see("embed")
        ui.type("P")
        ui.see("profiled: ", "forward  backward      saved", "layers.2")

    program.finish()
    losses = [row["loss"] for row in logged(program).values()]
    (lab.folder / "stop").unlink()
    quick = MODEL.replace("time.sleep(seconds)", "") + COUNTS
    quick += LOOP.replace("STEPS", f"range(1, {len(losses) + 1})")
    plain = Program(lab, quick, "--plain", name="plain.py")
    plain.finish()
    assert losses == [row["loss"] for row in logged(plain).values()]


@pytest.mark.parametrize("wrapper", ["ddp", "fsdp"])
def test_one_rank_of_a_job_is_profiled_alone(lab, wrapper):
    source = """
model = Net()
if WRAPPER == "ddp":
    model = nn.parallel.DistributedDataParallel(model)
else:
    from torch.distributed.fsdp import fully_shard
    mesh = dist.device_mesh.init_device_mesh("cpu", (2,))
    [fully_shard(one, mesh=mesh) for one in (*model.layers, model)]
optimizer = torch.optim.Adam(model.parameters())
for step in phase("training"):
    train(model, optimizer, step)
"""
    job = Job(lab, MODEL + source.replace("WRAPPER", repr(wrapper)))
    with job.phase("training"):
        step, rows = profile(lab, job.ranks[0].source, "--no-fold")
    job.finish()
    check_delays(rows, logged(job.ranks[0])[step])
    assert rows["layers.0.down"]["saved_bytes"] == 16 * 32 * 4
    assert rows["layers.0.up"]["saved_bytes"] == 16 * 8 * 4
    # The ranks have the same batches, so the one that was not profiled is the witness.
    first, second = ([row["loss"] for row in logged(one).values()] for one in job.ranks)
    assert first == second


def test_inference_has_only_a_forward_pass(lab):
    source = """
model = Net().eval()
for step in steps():
    with torch.inference_mode():
        model(torch.randint(9, (16,)))
"""
    program = Program(lab, MODEL + source)
    lab.wire(program.pid)
    _, rows = profile(lab, program.source, "--no-fold")
    assert rows[""]["forward_ms"] >= rows["layers.2.gate"]["forward_ms"] >= 40
    assert rows[""]["backward_ms"] is None and rows[""]["saved_bytes"] is None
    assert rows[""]["profile"]["remarks"] == ["it had no backward pass"]
    program.finish()


def test_compiled_code_is_measured_uncompiled_and_not_compiled_again(lab):
    source = """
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
        print("graphs", len(graphs), nn.Module.__call__ is nn.Module._wrapped_call_impl)
        """
    program = Program(lab, source)
    wire = program.running()
    step, rows = profile(lab, program.source)
    assert rows["1"]["saved_bytes"] == 3 * 4 and rows["1"]["backward_ms"] > 0
    assert rows[""]["profile"]["remarks"] == ["compiled code ran uncompiled"]
    wire.reach(step + 2)
    assert program.finish().endswith("graphs 1 True\n")
