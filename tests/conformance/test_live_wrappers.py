"""Models under wrappers that shard, flatten or pack their weights, against the plain model."""

import json

import numpy as np
import pytest
import torch
from watched import frame, until
from watched_torch import Job, Program, record, sample

# No size divides evenly. Nothing is learned, and Adam's `exp_avg` is the gradient.
NET = """
class Norm(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(7))
    def forward(self, x):
        return x * self.weight
    def extra_repr(self):
        return str(tuple(self.weight.shape))

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.embed, self.conv = nn.Embedding(11, 7), nn.Conv1d(3, 3, 3, padding=1)
        self.mlp = nn.Sequential(nn.Linear(7, 12), nn.Tanh(), nn.Linear(12, 7))
        self.norm, self.head = Norm(), nn.Linear(7, 11, bias=False)
        self.head.weight = self.embed.weight
        self.register_buffer("seen", torch.arange(3.0))
    def forward(self, ids):
        return self.head(self.norm(self.mlp(self.conv(self.embed(ids))))).square().mean()

batch = lambda rank: torch.arange(6).reshape(2, 3) + 4 * rank
def adam(model):
    owned = list(model.parameters())
    groups = [{"params": group} for group in (owned[::2], owned[1::2]) if group]
    return torch.optim.Adam(groups, lr=0, betas=(0.0, 0.9))
"""


@pytest.fixture
def truth(lab):
    names = {"torch": torch, "nn": torch.nn}
    exec(NET, names)
    model = names["Net"]()
    for rank in range(2):
        (model(names["batch"](rank)) / 2).backward()
    torch.save(model.state_dict(), lab.folder / "truth.pt")
    return model


def assert_weights(lab, model, source="live:"):
    count = sum(one.numel() for one in model.parameters())
    assert all(row["models"][0] == {"name": "Net", "params": count} for row in lab.processes())
    rows = {row["path"]: row for row in lab.report("summary", source)["tensors"]}
    shapes = {name: list(one.shape) for name, one in model.state_dict().items()}
    assert {name: row["shape"] for name, row in rows.items()} == shapes
    lab.run("diff", source, lab.folder / "truth.pt")
    stats = lab.stats(source, "*")
    for name, tensor in model.named_parameters():
        assert stats[name]["count"] == tensor.numel()
        assert stats[name]["l2"] == pytest.approx(tensor.norm().item())
        assert tensor[tuple(stats[name]["max_at"])] == tensor.max()
    for name, cut in [("conv.weight", "::-2, 1:, ::2"), ("mlp.0.weight", "1::3, ::-2")]:
        expected = eval(f"values[{cut}]", {"values": model.state_dict()[name].numpy()})
        np.testing.assert_array_equal(lab.values(source, f"{name}[{cut}]"), expected)


def assert_training(lab, model, clipped_to=None):
    gradients = {name: one.grad for name, one in model.named_parameters()}
    length = torch.nn.utils.get_total_norm(gradients.values()).item()
    scale = clipped_to / length if clipped_to else 1
    stats = lab.stats("live:", "*@grad", "*@exp_avg")
    for name, gradient in gradients.items():
        for path in (f"{name}@grad", f"{name}@exp_avg"):
            assert stats[path]["count"] == gradient.numel()
            assert stats[path]["l2"] == pytest.approx(gradient.norm().item() * scale, rel=1e-4)
    for path in ("mlp.0.weight@grad", "mlp.0.weight@exp_avg"):
        expected = gradients["mlp.0.weight"] * scale
        np.testing.assert_allclose(lab.values("live:", path), expected, rtol=1e-3, atol=1e-6)
    whole = sample(lab, "")["modules"][""]
    assert whole["weight"] == pytest.approx(
        torch.nn.utils.get_total_norm(model.parameters()).item()
    )
    assert whole["gradient"] == pytest.approx(length * scale, rel=1e-4)


def assert_described(lab):
    document = json.loads(lab.run("dump", "live:").stdout)
    modules = {module["path"]: module for module in document["modules"]}
    assert list(modules) == ["", "embed", "conv", "mlp", "mlp.0", "mlp.1", "mlp.2", "norm", "head"]
    assert modules["norm"]["config"] == "(7,)"
    assert modules["mlp.0"]["config"] == "in_features=7, out_features=12, bias=True"
    tied = {one["path"]: one["tied_to"] for one in document["tensors"] if "tied_to" in one}
    assert tied == {"head.weight": "embed.weight"}


FSDP1 = """
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.distributed.fsdp import FullyShardedDataParallel, MixedPrecision, ShardingStrategy
for way, options in {
    "flat": {},
    "original": {"use_orig_params": True},
    "kept": {"use_orig_params": True, "sharding_strategy": ShardingStrategy.SHARD_GRAD_OP},
    "whole": {"sharding_strategy": ShardingStrategy.NO_SHARD},
    "mixed": {"mixed_precision": MixedPrecision(torch.bfloat16)},
}.items():
    wrap = lambda part: FullyShardedDataParallel(part, device_id=torch.device("cpu"), **options)
    model = Net()
    model.mlp = wrap(checkpoint_wrapper(model.mlp))
    model = wrap(model)
    optimizer = adam(model)
    for step in phase(way):
        optimizer.zero_grad()
        model(batch(rank)).backward()
        optimizer.step()
    for step in phase("evaluating") if way == "original" else []:
        with torch.no_grad():
            model(batch(rank))
    del model, optimizer
    gc.collect()
"""


def test_fsdp1(lab, truth):
    job = Job(lab, NET + FSDP1)
    for way in ("flat", "original", "kept", "whole"):
        with job.phase(way):
            assert_weights(lab, truth)
            assert_described(lab)
            assert_training(lab, truth)
            ops = record(lab.wire(job.ranks[0].pid))["ops"]
            assert any("conv.weight" in op["inputs"] and op["module"] == "conv" for op in ops)
            lab.run("graph", "live:")
        if way == "original":
            with job.phase("evaluating"):
                until(lambda: {row["state"] for row in lab.processes()} == {"idle"})
                assert_weights(lab, truth, job.ranks[1].source)
    with job.phase("mixed"):
        assert_weights(lab, truth)
        wire = lab.wire(job.ranks[0].pid)  # as the first release asks
        asked = {"tensor": "mlp.0.weight", "ranges": [[0, 2, 1], [0, 7, 1]]}
        assert wire.ask("window", **asked)["counts"] == [2, 7]
        asked = {"tensor": "embed.weight", "ranges": [[0, 11, 1], [0, 7, 1]]}
        assert "newer tenscope" in wire.ask("window", **asked)["error"]
    job.finish()


ZERO = """
import deepspeed, traceback
from tenscope.runtime import agent
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False  # nothing is to be compiled
gathers = []
for name in ("all_gather", "all_gather_into_tensor", "all_gather_single", "all_reduce"):
    def noting(*args, call=getattr(dist, name, None), **more):
        frames = traceback.extract_stack()
        gathers.extend(f for f in frames if f.filename.endswith("tenscope/turns.py"))
        return call(*args, **more)
    setattr(dist, name, noting)
for stage in range(4):
    model = Net()
    zero = {"stage": stage, "reduce_bucket_size": 1000, "allgather_bucket_size": 1000}
    zero.update(stage3_param_persistence_threshold=8, stage3_prefetch_bucket_size=0)
    config = {"train_micro_batch_size_per_gpu": 2, "gradient_accumulation_steps": 2}
    config.update(zero_optimization=zero, gradient_clipping=0.5, bf16={"enabled": not stage})
    engine = deepspeed.initialize(model=model, optimizer=adam(model), config=config)[0]
    for step in phase(f"stage{stage}"):
        for half in range(2):
            engine.backward(engine(batch(rank)))
            engine.step()
        is_leading = stage == 0 or step > 1  # until then it may be taking turns with the last one
        assert agent.clock.step == engine.global_steps or not is_leading
    for step in phase("evaluating") if stage == 3 else []:
        with torch.no_grad():
            engine(batch(rank))
    model.__dict__.clear()  # DeepSpeed's hooks keep it alive
assert not gathers
"""


def test_zero(lab, truth):
    job = Job(lab, NET + ZERO)
    with job.phase("stage0"):  # in bf16, where the optimizer trains a copy of each weight
        rows = lab.stats("live:", "conv.weight@grad", "conv.weight@exp_avg").values()
        scale = 0.5 / torch.nn.utils.get_total_norm([one.grad for one in truth.parameters()])
        expected = (truth.conv.weight.grad.norm() * scale).item()
        assert [row["l2"] for row in rows] == pytest.approx([expected] * 2, rel=0.05)
    for stage in (1, 2, 3):
        with job.phase(f"stage{stage}"):
            assert_weights(lab, truth)
            assert_described(lab)
            assert_training(lab, truth, clipped_to=0.5)
            held = lab.report("info", "live:")["metadata"]["process"]["memory"]["cpu"]
            whole = sum(one.nbytes for one in truth.parameters())
            assert 1.4 < held["optimizer"] / whole < 1.7  # half of a master copy and two moments
    with job.phase("evaluating"):
        until(lambda: {row["state"] for row in lab.processes()} == {"idle"})
        assert_weights(lab, truth)
        assert_described(lab)
    job.finish()


OFFLOADED = """
import deepspeed
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
model = nn.Linear(2, 1)
zero = {"stage": 2, "reduce_bucket_size": 1000, "allgather_bucket_size": 1000}
zero.update(offload_optimizer={"device": "cpu"})
config = {"train_micro_batch_size_per_gpu": 1, "zero_optimization": zero}
config.update(zero_force_ds_cpu_optimizer=False, gradient_clipping=0)
optimizer = torch.optim.Adam(model.parameters())
engine = deepspeed.initialize(model=model, optimizer=optimizer, config=config)[0]
for step in phase("training"):
    engine.backward(engine(torch.ones(2)).sum())
    engine.step()
"""


def test_the_cleared_buffer_of_an_offloaded_optimizer_is_no_gradient(lab):
    job = Job(lab, OFFLOADED, world=1)
    with job.phase("training"):
        assert list(lab.values("live:", "bias@grad")) == [1]
        wire = lab.wire(job.ranks[0].pid)
        phases = wire.ask("history")["steps"][-1]["phases"]
        assert len(phases) == 5 and all(phases.values())
        wire.pause()
        wire.send(frame({"op": "capture", "tensors": ["bias@grad"], "timeout": 0}))
        assert "the process is paused" in wire.reply()["error"]
        wire.ask("resume")
    job.finish()


TWO_DIMENSIONS = """
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import parallel
mesh = dist.device_mesh.init_device_mesh("cpu", (2, 2), mesh_dim_names=("data", "tensor"))
model = Net()
plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
parallel.parallelize_module(model.mlp, mesh["tensor"], plan)
fully_shard(model.mlp, mesh=mesh["data"]), fully_shard(model, mesh=mesh["data"])
type(model).__name__ = "Net"
optimizer = adam(model)
for step in phase("training"):
    optimizer.zero_grad()
    model(batch(rank // 2)).backward()
    optimizer.step()
"""


def test_fsdp2_over_tensor_parallelism(lab, truth):
    job = Job(lab, NET + TWO_DIMENSIONS, world=4)
    with job.phase("training"):
        assert_weights(lab, truth, job.ranks[2].source)
        assert_training(lab, truth)
    job.finish()


def test_two_ranks_are_compared_at_one_step(lab):
    """Every weight moves in every step. One rank's last bias is ahead of the other's."""
    job = Job(
        lab,
        """
        model = nn.Sequential(*[nn.Linear(600, 600) for _ in range(6)])
        optimizer = torch.optim.SGD(model.parameters(), lr=1)
        model[5].bias.data += rank
        for one in model.parameters():
            one.grad = torch.ones_like(one)
        for step in phase("training"):
            optimizer.step()
        """,
    )
    with job.phase("training"):
        for _ in range(4):
            shown = lab.run("diff", *(one.source for one in job.ranks), "--json", status=1)
            rows = json.loads(shown.stdout)["tensors"]
            assert [row["path"] for row in rows if row["status"] != "same"] == ["5.bias"]
    job.finish()


PACKED = """
import bitsandbytes as bnb, peft
from bitsandbytes.functional import _convert_weight_packed_for_cpu, dequantize_4bit
def four(inputs, outputs, **options):
    return bnb.nn.Linear4bit(inputs, outputs, bias=False, **options).to("cpu")
model = nn.Sequential(
    four(64, 300, quant_type="nf4"),
    four(300, 7, quant_type="fp4", compress_statistics=False, quant_storage=torch.bfloat16),
    bnb.nn.Linear8bitLt(7, 128, has_fp16_weights=False).to("cpu"),
    four(128, 64, quant_type="nf4"),
)
model.register_buffer("qweight", torch.zeros(2, 4, dtype=torch.int32))
truth = {i: dequantize_4bit(model[i].weight.data, model[i].weight.quant_state) for i in (0, 1, 3)}
truth[2] = bnb.functional.int8_vectorwise_dequant(model[2].weight.data, model[2].weight.SCB)
last = model[3].weight
last.data, _ = _convert_weight_packed_for_cpu(last.data, last.quant_state)
model[2].init_8bit_state()
model = peft.get_peft_model(model, peft.LoraConfig(r=2, target_modules=["0"]))
names = {name: one.requires_grad for name, one in model.named_parameters()}
torch.save([truth, names], "truth.pt")
wait()
"""


def test_bitsandbytes_under_peft(lab):
    program = Program(lab, PACKED)
    program.waiting()
    truth, names = torch.load(lab.folder / "truth.pt")
    shown = lab.run("summary", "live:", "--json")
    rows = {row["path"]: row for row in json.loads(shown.stdout)["tensors"]}
    assert rows.pop("base_model.model.qweight")["undecoded"]
    assert {name: row["trainable"] for name, row in rows.items()} == names
    count = sum(one.numel() for one in truth.values()) + 128 + 2 * (64 + 300)
    assert lab.processes()[0]["models"][0] == {"name": "PeftModel", "params": count}
    for index, dtype in enumerate(["nf4", "fp4", "int8", "nf4"]):
        path = f"base_model.model.{index}{'' if index else '.base_layer'}.weight"
        expected = truth[index].float().numpy()
        assert (rows[path]["dtype"], rows[path]["shape"]) == (dtype, list(expected.shape))
        assert rows[path]["bytes"] < expected.size * (1.6 if dtype == "int8" else 0.7)
        error = 2**-8 if index == 3 else 1e-6  # that layout has its scales in bf16
        np.testing.assert_allclose(lab.values("live:", path), expected, rtol=error)
        found = lab.values("live:", f"{path}[1::3, ::-2]")
        np.testing.assert_allclose(found, expected[1::3, ::-2], rtol=error)
        stats = lab.stats("live:", path)[path]
        assert stats["l2"] == pytest.approx(np.linalg.norm(expected), rel=error)
    program.finish()


def test_packed_shards_are_decoded_and_partial_sums_refused(lab):
    job = Job(
        lab,
        """
        import bitsandbytes as bnb, tenscope
        from torch.distributed import fsdp, tensor
        mesh = dist.device_mesh.init_device_mesh("cpu", (2,))
        for way in ("first", "second"):
            torch.manual_seed(0)
            layer = bnb.nn.Linear4bit(64, 33, bias=False, quant_storage=torch.float32).to("cpu")
            decoded = bnb.functional.dequantize_4bit(layer.weight.data, layer.weight.quant_state)
            torch.save({"0.weight": decoded}, f"truth{rank}.pt")
            model = nn.Sequential(layer)
            tenscope.watch(model)  # before it is wrapped
            if way == "first":
                model = fsdp.FullyShardedDataParallel(model, device_id=torch.device("cpu"))
            else:
                fsdp.fully_shard(model, mesh=mesh)
                terms = tensor.DTensor.from_local(torch.ones(2), mesh, [tensor.Partial()])
                model.register_buffer("terms", terms)
            for step in phase(way):
                model(torch.ones(1, 64))
                tenscope.step()
        """,
    )
    for way in ("first", "second"):
        with job.phase(way):
            lab.run("diff", "live:", lab.folder / "truth0.pt", "0.weight")
            expected = torch.load(lab.folder / "truth0.pt")["0.weight"].numpy()
            found = lab.values("live:", "0.weight[::2, 3::5]")
            np.testing.assert_array_equal(found, expected[::2, 3::5])
            if way == "second":
                assert "only a collective could add" in lab.refusal("show", "live:", "terms")
    job.finish()
