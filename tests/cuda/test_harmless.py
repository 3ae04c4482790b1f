"""A run on a GPU goes as it would have gone unwatched."""

import json
import subprocess

import pytest
from watched_torch import Program, record, sample

# Each defines `model`, `optimizer` and `train()`, which takes a step and returns its loss.
SMALL = """
model = nn.Sequential(nn.Linear(32, 64), nn.Tanh(), nn.Dropout(0.1), nn.Linear(64, 1)).to("cuda")
batch = lambda: torch.randn(16, 32, device="cuda")
def train():
    optimizer.zero_grad()
    loss = run(batch()).square().mean()
    loss.backward()
    optimizer.step()
    return loss
"""
ONE_RANK = """
import torch.distributed as dist
os.environ["NCCL_SOCKET_IFNAME"] = "lo"
torch.cuda.set_device(0)
dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
"""
ADAM = "optimizer = torch.optim.AdamW(model.parameters())\n"
LLAMA = """
from transformers import LlamaConfig, LlamaForCausalLM
torch.use_deterministic_algorithms(True, warn_only=True)
sizes = dict(hidden_size=64, intermediate_size=64, num_hidden_layers=2, num_attention_heads=2)
model = LlamaForCausalLM(LlamaConfig(vocab_size=64, **sizes)).to("cuda")
model.gradient_checkpointing_enable()
def train():
    ids = torch.randint(64, (2, 16), device="cuda")
    with torch.autocast("cuda", torch.bfloat16):
        loss = model(input_ids=ids, labels=ids, use_cache=False).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss
"""
FSDP2 = """
from torch.distributed.fsdp import fully_shard
fully_shard(model[0])
run = fully_shard(model)
"""
FSDP1 = """
from torch.distributed.fsdp import FullyShardedDataParallel
model[0] = FullyShardedDataParallel(model[0])
run = model = FullyShardedDataParallel(model)
"""
TRAINERS = {
    "llama": LLAMA + ADAM,
    "ddp": SMALL + ONE_RANK + "run = nn.parallel.DistributedDataParallel(model)\n" + ADAM,
    "fsdp1": SMALL + ONE_RANK + FSDP1 + ADAM,
    "fsdp2": SMALL + ONE_RANK + FSDP2 + ADAM,
    "graphed": SMALL + "run = torch.cuda.make_graphed_callables(model, (batch(),))\n" + ADAM,
    "compiled": SMALL + "run = torch.compile(model, mode='reduce-overhead')\n" + ADAM,
}
LOOP = """
for step in COUNT:
    print("loss", train().item().hex(), flush=True)
"""


def losses_in(printed):
    return [float.fromhex(line[5:]) for line in printed.splitlines() if line.startswith("loss ")]


def unwatched(lab, source):
    return losses_in(Program(lab, source, "--plain", name="plain.py").finish())


@pytest.mark.parametrize("trainer", TRAINERS)
def test_losses_are_the_same_to_the_bit(lab, trainer):
    source = TRAINERS[trainer] + LOOP
    program = Program(lab, source.replace("COUNT", "steps()"))
    wire = program.running()
    assert sample(lab, "live:")["modules"][""]["gradient"] > 0
    assert all(row["nan"] == 0 for row in lab.stats("live:", "*", "*.weight@grad").values())
    event = json.loads(lab.run("watch", "--json", "-n", 3).stdout.splitlines()[-1])
    if trainer != "compiled":  # for these it would run uncompiled, and so round differently
        assert lab.stats("live:", "@output")["@output"]["count"] > 0
        assert record(wire)["ops"]
        wire.reach(wire.ask("arm", on=True)["status"]["step"] + 4)
    assert wire.pause()["fault"] is None
    wire.ask("resume")
    losses = losses_in(program.finish())
    assert event["scalars"]["loss"] == losses[event["step"] - 1]
    assert losses == unwatched(lab, source.replace("COUNT", f"range({len(losses)})"))


def test_compiled_graphs_with_two_losses_in_a_step(lab):
    """Each replay writes its loss where the last one's was."""
    program = Program(
        lab,
        """
        model = nn.Sequential(nn.Linear(8, 8), nn.Tanh()).to("cuda")
        optimizer = torch.optim.SGD(model.parameters())
        loss_of = torch.compile(lambda x: model(x).square().mean(), mode="reduce-overhead")
        for parameter in model.parameters():
            parameter.grad = torch.zeros_like(parameter)
        for step in steps():
            total = 0.0
            for half in range(2):
                torch.compiler.cudagraph_mark_step_begin()
                loss = loss_of(torch.randn(4, 8, device="cuda"))
                loss.backward()
                total += loss.item()
            print("loss", total.hex(), flush=True)
            optimizer.step()
            optimizer.zero_grad(set_to_none=False)
        """,
    )
    wire = program.running(5)
    event = json.loads(lab.run("watch", "--json", "-n", 3).stdout.splitlines()[-1])
    assert lab.values("live:", "1@output").shape == (4, 8)
    assert any(op["type"] == "aten.tanh_backward.default" for op in record(wire)["ops"])
    wire.reach(wire.status()["step"] + 5)
    assert event["scalars"]["loss"] == losses_in(program.finish())[event["step"] - 1]


# PyTorch's recipe for capturing a whole step, again and again.
CAPTURES = """
import tenscope
run, optimizer = model, torch.optim.AdamW(model.parameters(), capturable=True)
side = torch.cuda.Stream()
def train_and_mark():
    loss = train().detach()
    if MARKS:
        tenscope.step(loss=loss)
    return loss
for step in COUNT:
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        train_and_mark()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=side):
        loss = train_and_mark()
        time.sleep(0.03)
    graph.replay(), graph.replay()
    print("loss", loss.item().hex(), flush=True)
"""


@pytest.mark.parametrize("marks", [False, True])
@pytest.mark.parametrize("doing", ["watch", "sample", "arm", "capture"])
def test_a_graph_capture_is_left_alone(lab, doing, marks):
    source = SMALL + CAPTURES.replace("MARKS", str(marks))
    program = Program(lab, source.replace("COUNT", "steps()"))
    wire = program.running()
    wire.ask("subscribe", samples=doing == "sample", surveys=True)
    wire.ask("arm", on=doing == "arm")
    last = wire.status()["step"] + 12
    while doing == "capture" and wire.status()["step"] < last:
        assert "error" not in wire.ask("capture", tensors=["0.weight@grad", "1@output"])
    assert program.running(last).status()["fault"] is None
    losses = losses_in(program.finish())
    assert losses == unwatched(lab, source.replace("COUNT", f"range({len(losses)})"))


def test_a_read_in_the_middle_of_a_graph_capture(lab):
    """The process ends no steps, so it is read by a thread of the agent's."""
    program = Program(
        lab,
        """
        model = nn.Linear(2000, 2000, device="cuda").requires_grad_(False)
        model.weight.fill_(1)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            model.weight.add_(1)
            wait()
        graph.replay()
        print("mean", model.weight.mean().item())
        """,
    )
    program.waiting()
    assert lab.stats("live:", "weight")["weight"]["mean"] == 1
    assert (lab.values("live:", "weight") == 1).all()
    assert "mean 2.0" in program.finish()


@pytest.mark.parametrize("watched", [False, True])
def test_an_ordinary_step_never_waits_for_the_gpu(lab, watched):
    source = SMALL + "run = model\n" + ADAM + "train()\n"
    source += 'torch.cuda.set_sync_debug_mode("error")\nfor step in steps(): train()\n'
    program = Program(lab, source)
    wire = program.running()
    if watched:
        wire.ask("subscribe", surveys=True)
        wire.event("step")
        assert all(wire.event("step")["scalars"]["loss"] >= 0 for _ in range(10))
    wire.reach(wire.status()["step"] + 20)
    program.finish()


ALLOCATOR = """
#include <cuda_runtime_api.h>
void *take(size_t size, int device, cudaStream_t stream) {
    void *memory = 0;
    cudaMalloc(&memory, size);
    return memory;
}
void give_back(void *memory, size_t size, int device, cudaStream_t stream) { cudaFree(memory); }
"""
PLUGS_IT_IN = """
allocator = torch.cuda.memory.CUDAPluggableAllocator("./allocator.so", "take", "give_back")
torch.cuda.memory.change_current_allocator(allocator)
"""


def test_an_allocator_that_cannot_report_its_memory(lab):
    source = lab.write(ALLOCATOR, "allocator.c")
    command = ["nvcc", "-shared", "-Xcompiler", "-fPIC", source, "-o", "allocator.so"]
    subprocess.run(command, cwd=lab.folder, check=True)
    source = PLUGS_IT_IN + SMALL + "run = model\n" + ADAM + "for step in steps(): train()\n"
    program = Program(lab, source)
    wire = program.running()
    assert wire.ask("stats", tensor="0.weight")["settled"]
    [device] = wire.ask("structure")["document"]["devices"]
    assert device.keys() == {"name", "capacity"}
    assert lab.report("summary", "live:")["tensors"]
    wire.ask("subscribe", surveys=True)
    survey = wire.event("survey")
    assert survey["memory"].keys() == {"cpu"} and survey["revision"] == 1
    wire.pause()
    wire.ask("resume")
    program.finish()
