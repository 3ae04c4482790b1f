"""Offers one kind of JAX model after another, each until a line comes. It prints what to expect."""

import contextlib
import json
import weakref
from unittest import mock

import jax
import numpy as np
import optax
import tenscope
from flax import nnx
from jax import numpy as jnp
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from tenscope.agent import Agent
from tenscope.arrays import ArrayTarget
from tenscope.settings import Settings

tenscope.clock.Clock.is_running = lambda clock: False  # or each read would wait for a step
mesh = jax.make_mesh((2, 4), ("rows", "columns"), (AxisType.Explicit,) * 2)


def rest(name, *words):
    print(name, *words)
    input()


def awkward_arrays():
    """Read between two steps, under every setting that could get in the way."""
    arrays = np.load("arrays.npy", allow_pickle=True).item()
    tree = {name: jax.device_put(one, jax.devices()[3]) for name, one in arrays.items()}
    tree["tiles"] = jax.device_put(arrays["tiles"], NamedSharding(mesh, P("rows", "columns")))
    tree["key"] = jax.random.key(7)
    tree["nibbles"] = jax.device_put(np.zeros(4, jnp.int4))
    tree["deleted"] = jax.device_put(np.ones(2, "f4"))
    tree["deleted"].delete()
    with contextlib.ExitStack() as settings:
        for setting in (
            jax.set_mesh(mesh),
            jax.transfer_guard("disallow_explicit"),
            jax.debug_nans(True),
            jax.debug_infs(True),
            jax.log_compiles(True),
            jax.no_tracing(True),
            jax.numpy_dtype_promotion("strict"),
            jax.numpy_rank_promotion("raise"),
            jax.default_device(jax.devices()[5]),
        ):
            settings.enter_context(setting)
        tenscope.step(tree)
        rest("arrays")
        tenscope.step(tree, loss=tree["scalar"])
        assert not jax.config.jax_enable_x64 and jax.config.jax_debug_nans


class Net(nnx.Module):
    def __init__(self, rngs):
        self.first = nnx.Linear(4, 4, rngs=rngs, kernel_init=nnx.initializers.ones)
        self.norm = nnx.BatchNorm(4, rngs=rngs)
        self.again = self.first

    def __call__(self, x):
        return self.again(self.norm(self.first(x)))


def module():
    model = Net(nnx.Rngs(0))
    optimizer = nnx.Optimizer(model, optax.sgd(0.1, momentum=0.9), wrt=nnx.Param)

    @nnx.jit(donate_argnums=(0, 1))
    def train(model, optimizer, x):
        optimizer.update(model, nnx.grad(lambda model: (model(x) ** 2).mean())(model))

    batch = np.arange(8, dtype="f4").reshape(2, 4) ** 2
    tenscope.watch(model, optimizer, break_on_nan=True, report="nan.json")
    for _ in range(2):
        train(model, optimizer, batch)
        tenscope.step()
    kernel, trace = model.first.kernel, optimizer.opt_state[0].trace["again"]
    np.savez("module.npz", kernel=kernel[...].copy(), trace=trace["kernel"][...].copy())
    rest("module")
    train(model, optimizer, batch * np.nan)
    tenscope.step()
    rest("broken")


def left_behind():
    params = {"w": jax.device_put(np.ones(2, "f4"))}
    first = weakref.ref(params["w"])
    tenscope.watch(params, {"grad": dict(params)})
    params = {"w": jax.device_put(np.zeros(2, "f4"))}
    tenscope.step()
    rest("left", first() is None)


def two_models():
    """Their weights have the same names."""
    adam = optax.adam(0.1)
    states = {}
    for number, name in enumerate(["critic", "actor"], 1):
        params = {"w": jax.device_put(np.full(3, number, "f4"))}
        moments = adam.init(params)[0]._replace(mu=params)
        states[name] = {"params": params, "opt_state": (moments,), "ema_params": params}
    tenscope.step(states)
    rest("two")


def busy_device():
    """The loss is not ready until the program has donated it. No device can be held up at will."""
    loss = jax.device_put(np.float32(256))
    with mock.patch.object(type(loss), "is_ready", lambda array: False):
        tenscope.step(loss=loss)
        is_recorded = tenscope.runtime.agent.history.latest() is not None
        jax.jit(lambda x: x + 1, donate_argnums=0)(loss).block_until_ready()
    rest("busy", is_recorded, loss.is_deleted())


def numbered(trees_at, counts):
    """The steps that a new agent records, and how often it reads a count."""
    agent = Agent(Settings())
    counted = mock.patch.object(ArrayTarget, "count", autospec=True, side_effect=ArrayTarget.count)
    with counted as count, jax.transfer_guard_device_to_host("disallow"):
        for one in counts:
            agent.mark_step({"loss": 1.0}, *trees_at(jax.device_put(np.int32(one))))
    return [one["step"] for one in agent.history.since(0)[0] if "loss" in one], count.call_count


def resumed():
    params = {"w": jax.device_put(np.ones(3, "f4"))}

    def state(count):
        return [{"params": params, "step": count}]

    def pair(count):
        return params, (optax.ScaleByAdamState(count, params, params),)

    cases = {
        "new": numbered(state, range(1, 5)),
        "state": numbered(state, range(101, 105)),
        "optax": numbered(pair, range(101, 105)),
        "every tenth": numbered(state, range(10, 50, 10)),
    }
    print("resumed", json.dumps(cases))


for case in (awkward_arrays, module, left_behind, two_models, busy_device, resumed):
    case()
