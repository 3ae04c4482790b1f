"""JAX programs on eight CPU devices. Importing JAX takes seconds, so each is asked many things."""

import json
import socket
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from screen import Explorer
from watched import until

PROGRAMS = Path(__file__).parent / "trainers"
DEVICES = {"XLA_FLAGS": "--xla_force_host_platform_device_count=8", "JAX_PLATFORMS": "cpu"}
KERNEL = "params.Dense_0.kernel"


def said(child, word):
    return child.line(word).removeprefix(word).strip()


def tensors_of(wire):
    return {one["path"]: one for one in wire.ask("structure")["document"]["tensors"]}


def test_a_flax_loop_is_watched_to_its_end_unchanged(lab):
    child = lab.python(PROGRAMS / "with_flax.py", **DEVICES)
    assert json.loads(said(child, "ready")) == [], "with nobody attached, nothing is compiled"
    expected = np.load(lab.folder / "expected.npy", allow_pickle=True)
    wire = lab.wire(child.pid)
    assert wire.ask("models")["models"] == [{"name": "TrainState", "params": 65 * 128 + 129 * 4}]
    kernel = tensors_of(wire)[KERNEL]
    assert kernel["device"] == "cpu:0-7"
    assert kernel["note"] == "in 2 shards of [64, 64], as P(None, 'model'), each on 4 devices"

    memory = wire.ask("structure")["document"]["metadata"]["process"]["memory"]
    assert memory["cpu:0-7"]["weights"] == 4 * (4 * (64 * 128 + 128 * 4) + 8 * (128 + 4))

    with Explorer("attach", env={"XDG_RUNTIME_DIR": lab.folder}) as ui:
        ui.see("TrainState")
        ui.keys("3")
        ui.see("There is no graph: a JAX step")
    paths = [row["path"] for row in lab.report("summary", "live:")["tensors"]]
    assert paths.index(KERNEL) < paths.index("params.Dense_0.bias"), "not in JAX's sorted order"

    wire.ask("subscribe", samples=True)
    wire.ask("arm", on=True)
    wire.ask("pause", at=4)
    child.tell()
    for step in (4, 5):
        assert wire.pause(step)["step"] == step
        now = {name: tree["Dense_0"]["kernel"] for name, tree in expected[step - 1].items()}
        for suffix, name in {"": "params", "@mu": "mu", "@grad": "grad"}.items():
            assert np.array_equal(lab.values("live:", KERNEL + suffix), now[name])
        stats = wire.ask("stats", tensor=KERNEL)
        assert (stats["step"], stats["settled"]) == (step, True)
        assert stats["stats"]["std"] == pytest.approx(now["params"].astype("f8").std(ddof=1), 1e-12)
    lab.run("save", "live:", lab.folder / "saved", KERNEL)
    assert np.array_equal(lab.values(lab.folder / "saved", KERNEL), now["params"])
    for folder in ("saved", "run"):
        until((lab.folder / folder / "model.json").exists)
        assert "export of the model to TFLite" in lab.refusal("graph", lab.folder / folder)
    for command in (["graph", "live:"], ["stats", "live:", "params@output"]):
        assert "a JAX step is one compiled program" in lab.refusal(*command)
    assert "a JAX step is one compiled program" in wire.ask("profile")["error"]

    sample = wire.event("sample")
    before, after = expected[sample["step"] - 2], expected[sample["step"] - 1]

    def squares(tree):
        return sum((one.astype("f8") ** 2).sum() for one in tree["Dense_1"].values())

    moved = {
        key: one - before["params"]["Dense_1"][key]
        for key, one in after["params"]["Dense_1"].items()
    }
    row = next(row for row in sample["modules"] if row[0] == "params.Dense_1")
    wanted = [squares(after["params"]), squares(after["grad"]), squares({"Dense_1": moved})]
    assert row[1:4] == pytest.approx(wanted, 1e-5)

    wire.ask("resume")
    alone, with_agent, traces, compiled = json.loads(said(child, "done"))
    assert with_agent == alone, "the losses, and the buffers that were donated"
    assert min(alone[1]) > 0
    assert traces == 1 and compiled and all("_tenscope_" in name for name in compiled)
    steps = until(lambda: len(steps := wire.ask("history")["steps"]) == len(alone[0]) and steps)
    assert [one["loss"] for one in steps] == alone[0]
    assert np.array_equal(lab.values("live:", KERNEL), expected[-1]["params"]["Dense_0"]["kernel"])

    child.tell()
    child.line("unmarked")
    assert "no longer has it" in lab.refusal("show", "live:", KERNEL)
    child.tell()
    errors = child.finish()[1]
    assert errors.count("step() does nothing here: under jit") == 1
    assert "failed" not in errors and "donated" not in errors
    lines = (lab.folder / "run" / "steps.jsonl").read_text().splitlines()
    assert [one["loss"] for one in map(json.loads, lines) if "loss" in one] == alone[0]


def awkward_arrays():
    random = np.random.default_rng(1)
    normal = random.normal(size=(96, 100))
    tiles = normal.astype("f4")
    # Each first one lies in a later shard than the second.
    for row, special in enumerate([np.nan, -np.inf, -9, 9, 0]):
        tiles[2 * row, 90] = tiles[2 * row + 1, 3] = special
    long = (normal[0] + 100).astype(ml_dtypes.bfloat16)
    return {
        "tiles": tiles,
        "long": np.resize(long, (3, 200_000)),  # more than one kernel takes at once
        "subnormal": (normal * 1e-41).astype("f4"),
        "vast": (normal * 1e37).astype("f4"),
        "f8": normal.astype(ml_dtypes.float8_e4m3fn),
        "integers": (normal * 1e8).astype("i4"),
        "complex": (normal + 1j * normal[::-1]).astype("c8"),
        "scalar": np.float32(2.5),
    }


def statistics(array):
    wide = abs(array.astype("c16")) if array.dtype.kind == "c" else array.astype("f8")
    flat = wide.reshape(-1)
    finite = flat[np.isfinite(flat)]
    masks = {"nan": np.isnan(flat), "inf": np.isinf(flat)}
    stats = {"count": flat.size, "zeros": (flat == 0).sum(), "mean": finite.mean()}
    stats |= {name: mask.sum() for name, mask in masks.items()}
    stats |= {"min": finite.min(), "max": finite.max(), "l2": np.linalg.norm(finite)}
    masks |= {name: flat == stats[name] for name in ("min", "max")}
    stats |= {f"{name}_at": mask.argmax() for name, mask in masks.items() if mask.any()}
    if finite.size == 1:
        return stats
    scores = (finite - finite.mean()) / finite.std()
    squares = scores * scores
    shape = {"skew": (squares * scores).mean(), "kurtosis": (squares * squares).mean()}
    return stats | shape | {"std": finite.std(ddof=1)}


def check_arrays(lab, wire, arrays):
    for name, array in arrays.items():
        stats = wire.ask("stats", tensor=name)["stats"]
        stats = {key: figure for key, figure in stats.items() if figure is not None}
        assert stats == pytest.approx(statistics(array), rel=1e-9, abs=0), name
    windows = [
        ("tiles", [[0, 96, 1], [0, 100, 1]]),
        ("tiles", [[45, 7, 1], [20, 9, 1]]),
        ("tiles", [[1, 14, 7], [2, 33, 3]]),
        ("long", [[1, 1, 1], [199_995, 5, 1]]),
        ("subnormal", [[0, 3, 40], [5, 3, 1]]),
    ]
    for name, ranges in windows:
        assert "error" not in wire.ask("window", tensor=name, ranges=ranges, copy=False)
        box = tuple(slice(start, start + count * step, step) for start, count, step in ranges)
        assert wire.data == arrays[name][box].tobytes(), (name, ranges)
    assert lab.values("live:", "key").tolist() == [0, 7]
    tensors = tensors_of(wire)
    assert (tensors["key"]["kind"], tensors["long"]["device"]) == ("array", "cpu:3")
    assert "donated or deleted" in lab.refusal("show", "live:", "deleted")
    assert "int4 cannot be sent" in wire.ask("stats", tensor="nibbles")["error"]


def check_module(lab, wire):
    document = wire.ask("structure")["document"]
    types = {one["path"]: one["type"] for one in document["modules"]}
    assert types == {"": "Net", "first": "Linear", "norm": "BatchNorm", "again": "Linear"}
    tensors = tensors_of(wire)
    assert tensors["first.kernel"]["tied_to"] == "again.kernel"  # nnx.jit sorts the attributes
    assert (tensors["norm.mean"]["kind"], tensors["norm.scale"]["kind"]) == ("buffer", "parameter")
    assert wire.ask("models")["models"] == [{"name": "Net", "params": 20 + 8}]
    expected = np.load(lab.folder / "module.npz")
    assert np.array_equal(lab.values("live:", "first.kernel"), expected["kernel"])
    assert np.array_equal(lab.values("live:", "first.kernel@trace"), expected["trace"])
    error = wire.ask("capture", tensors=["first.kernel@grad"], timeout=1)["error"]
    assert "only the program can give gradients" in error


def test_arrays_and_models_of_every_kind(lab):
    arrays = awkward_arrays()
    np.save(lab.folder / "arrays.npy", arrays)
    child = lab.python(PROGRAMS / "jax_arrays.py", **DEVICES)
    child.line("arrays")
    wire = lab.wire(child.pid)
    wire.ask("pause")
    child.tell()
    wire.pause()
    check_arrays(lab, wire, arrays)
    wire.ask("resume")

    child.line("module")
    check_module(lab, wire)
    child.tell()
    child.line("broken")
    text = wire.status()["fault"]["text"]
    assert (
        text.startswith("NaN in again.bias")
        and "after step 5; also not finite: again.kernel" in text
    )
    assert lab.report("info", lab.folder / "nan.json")

    child.tell()
    assert said(child, "left") == "True", "what the program has left behind is not kept alive"
    assert "call tenscope.step(state)" in lab.refusal("show", "live:", "w")

    child.tell()
    child.line("two")
    assert wire.ask("models")["models"][0]["params"] == 6
    for number, name in enumerate(["critic", "actor"], 1):
        for suffix in ("mu", "ema_params"):
            assert lab.values("live:", f"{name}.params.w@{suffix}")[0] == number

    child.tell()
    assert said(child, "busy") == "False True", "step() does not wait for the device"
    steps = until(lambda: (steps := wire.ask("history")["steps"])[-1]["step"] == 8 and steps)
    assert (steps[1]["loss"], steps[-1]["loss"]) == (2.5, 256)
    child.tell()
    assert json.loads(said(child, "resumed")) == {
        "new": [[1, 2, 3, 4], 1],
        "state": [[101, 102, 103, 104], 2],
        "optax": [[101, 102, 103, 104], 2],
        "every tenth": [[2, 3, 4], 2],
    }
    errors = child.finish()[1]
    assert "failed" not in errors and "_tenscope_" not in errors


def test_an_unprepared_script_is_told_what_to_add(lab):
    child = lab.python(
        "-m", "tenscope", lab.write("import jax\nprint('ready')\ninput()"), **DEVICES
    )
    child.line("ready")
    advice = "`tenscope.step(state, loss=loss)` after each step"
    assert advice in lab.wire(child.pid).ask("structure")["error"]
    child.tell()
    assert advice in child.finish()[1]


RANK = """
import os, sys, jax, numpy as np, tenscope
from jax.sharding import Mesh, NamedSharding, PartitionSpec
jax.config.update("jax_cpu_collectives_implementation", None)  # so that one would fail
address = sys.argv[1]
jax.distributed.initialize(address, 2, int(os.environ["ME"]), coordinator_bind_address=address)
whole = np.arange(48, dtype="f4").reshape(4, 12)
columns = NamedSharding(Mesh(np.array(jax.devices()), "x"), PartitionSpec(None, "x"))
weights = {"w": jax.make_array_from_callback(whole.shape, columns, lambda box: whole[box])}
tenscope.step(weights)
print("ready")
input()
"""


def test_two_hosts_each_give_their_own_shards(lab):
    script = lab.write(RANK)
    devices = {**DEVICES, "XLA_FLAGS": "--xla_force_host_platform_device_count=2"}
    with socket.socket() as held:  # it keeps the port from others, but not from the coordinator
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{held.getsockname()[1]}"
        ranks = [lab.python(script, address, ME=str(rank), **devices) for rank in range(2)]
        for child in ranks:
            child.line("ready")
    assert [(one["rank"], one["world"]) for one in lab.processes()] == [(0, 2), (1, 2)]
    own = lab.wire(ranks[1].pid).ask("stats", tensor="w")
    assert (own["offsets"], own["stats"]["count"], own["stats"]["min_at"]) == ([0, 6], 24, 6)
    assert np.array_equal(lab.values("live:", "w"), np.arange(48).reshape(4, 12))


def test_pytorch_may_load_what_jax_trains_on(lab):
    source = """
    import torch, jax, numpy as np, tenscope
    for batch in torch.utils.data.DataLoader(torch.arange(8.0), batch_size=4):
        state = {"w": jax.device_put(batch.numpy())}
        tenscope.step(state, loss=jax.device_put(np.float32(5)), mean=batch.mean())
    print("ready")
    input()
    """
    child = lab.python("-m", "tenscope", lab.write(source), **DEVICES)
    child.line("ready")
    last = lab.wire(child.pid).ask("history")["steps"][-1]
    assert (last["step"], last["loss"], last["mean"]) == (2, 5, 5.5)
    assert lab.values("live:", "w").tolist() == [4, 5, 6, 7]
