"""What a GPU adds to a JAX program: work that runs behind it, and memory of its own."""

import json

import numpy as np
import pytest
from watched import until

ON_GPU = {"JAX_PLATFORMS": "cuda", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
PRELUDE = """
import json
import jax, numpy as np, tenscope
from jax import numpy as jnp

def rest(word, *facts):
    print(word, json.dumps(facts))
    input()

def memory(key):
    return jax.devices()[0].memory_stats()[key]
"""


def facts(child, word):
    return json.loads(child.line(word).removeprefix(word))


def test_a_step_does_not_wait_for_the_gpu(lab):
    script = """
def work(x):
    for _ in range(16):  # seconds of work, in few kernels, which the host launches at once
        x = jnp.matmul(x, x, precision="highest") / len(x)
    return x, x[0, 0]

work = jax.jit(work, donate_argnums=0)
x, loss = work(jnp.ones((16384, 16384)))
tenscope.step({"x": x}, loss=loss.block_until_ready())
tries = []
for _ in range(3):
    x, loss = work(x)
    tenscope.step({"x": x}, loss=loss)
    tries.append(loss.is_ready())
    jax.jit(lambda loss: loss + 1, donate_argnums=0)(loss).block_until_ready()
rest("ready", all(tries), loss.is_deleted())
"""
    child = lab.python(lab.write(PRELUDE + script), **ON_GPU)
    assert facts(child, "ready") == [False, True]
    wire = lab.wire(child.pid)
    steps = until(lambda: len(steps := wire.ask("history")["steps"]) == 4 and steps)
    assert [one["loss"] for one in steps] == [1] * 4


def test_a_huge_array_is_read_where_it_lies(lab):
    """It has over 2^31 values, and the reads must make no copy of it, here or on the host."""
    script = """
@jax.jit
def make():
    columns = (jnp.arange(1 << 16) % 4).astype("bfloat16")
    rows = jnp.broadcast_to(columns, (33_000, 1 << 16))
    return rows.at[32_999, 4].set(jnp.nan).at[32_900, 8].set(-7)

state = {"w": make().block_until_ready()}
jax.config.update("jax_transfer_guard", "disallow")
tenscope.step(state)
rest("ready", memory("peak_bytes_in_use"))
tenscope.step(state)
address = state["w"].unsafe_buffer_pointer()
peak = memory("peak_bytes_in_use")
doubled = jax.jit(lambda x: x + x, donate_argnums=0)(state["w"])
rest("read", peak, doubled.unsafe_buffer_pointer() == address)
"""
    child = lab.python(lab.write(PRELUDE + script), **ON_GPU)
    (peak_before,) = facts(child, "ready")
    wire = lab.wire(child.pid)
    count = 33_000 << 16

    def document():
        return wire.ask("structure")["document"]

    assert document()["tensors"][0]["device"] == "cuda:0"
    (device,) = [one for one in document()["devices"] if one["name"] == "cuda:0"]
    assert device["capacity"] > device["used"] >= 2 * count
    host_peak = document()["metadata"]["process"]["memory"]["cpu"]["peak"]
    stats = wire.ask("stats", tensor="w")["stats"]
    assert (stats["count"], stats["nan"], stats["zeros"]) == (count, 1, count // 4 - 2)
    assert (stats["nan_at"], stats["min_at"]) == ((32_999 << 16) + 4, (32_900 << 16) + 8)
    assert stats["mean"] == pytest.approx((1.5 * count - 7) / (count - 1), 1e-12)
    assert stats["l2"] == pytest.approx((3.5 * count + 49) ** 0.5, 1e-12)
    for ranges, expected in [
        ([[32_900, 1, 1], [7, 3, 1]], [3, -7, 1]),
        ([[32_800, 2, 100], [3, 2, 5]], [3, 0, 3, -7]),
    ]:
        wire.ask("window", tensor="w", ranges=ranges, copy=False)
        assert (np.frombuffer(wire.data, "u2").astype("u4") << 16).view("f4").tolist() == expected
    assert document()["metadata"]["process"]["memory"]["cpu"]["peak"] < host_peak + count
    child.tell()
    peak, is_donated = facts(child, "read")
    assert peak - peak_before < 1 << 28 and is_donated


def test_samples_and_the_nan_break_change_nothing(lab):
    script = """
train = jax.jit(lambda w, by: (jnp.tanh(w @ w) * by, w.mean()), donate_argnums=0)

def run(after_step):
    w, losses = jax.random.normal(jax.random.key(0), (512, 512), "bfloat16"), []
    for _ in range(20):
        w, loss = train(w, 1.0)
        after_step({"w": w}, loss=loss)
        losses.append(loss)
    return w, [float(loss) for loss in losses]

_, alone = run(lambda *_, **__: None)
tenscope.watch({}, break_on_nan=True, report="nan.json")
rest("ready")
w, watched = run(tenscope.step)
rest("done", alone == watched, train._cache_size())
tenscope.step({"w": train(w, float("nan"))[0]})
"""
    child = lab.python(lab.write(PRELUDE + script), **ON_GPU)
    child.line("ready")
    wire = lab.wire(child.pid)
    wire.ask("subscribe", samples=True)
    child.tell()
    assert facts(child, "done") == [True, 1]
    assert 0 < wire.event("sample")["modules"][0][1] <= 512 * 512
    child.tell()
    assert wire.event("paused")["status"]["fault"]["text"] == "NaN in w after step 21"
    wire.ask("resume")
    assert "failed" not in child.finish()[1]
