"""A Flax loop whose state is sharded over eight devices, and donated to each step. It runs twice:
without the agent, and then with it, among settings that a careless reader would trip over."""

import gc
import json
import weakref

import flax.linen as nn
import jax
import numpy as np
import optax
import tenscope
from flax.training.train_state import TrainState
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

STEPS = 8
mesh = Mesh(np.array(jax.devices()).reshape(4, 2), ("data", "model"))
random = np.random.default_rng(0)
SHAPES = {"Dense_0": (64, 128), "Dense_1": (128, 4)}
FIRST = {
    name: {"kernel": random.normal(0, 0.1, shape).astype("f4"), "bias": np.zeros(shape[1], "f4")}
    for name, shape in SHAPES.items()
}
BATCH = jax.device_put(random.normal(size=(16, 64)).astype("f4"), NamedSharding(mesh, P("data")))
OPTIMIZER = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(0.01))
traces = 0
compiled = []


class Net(nn.Module):
    @nn.compact
    def __call__(self, x):
        hidden = nn.relu(nn.Dense(128)(x))
        return nn.Dense(4)(hidden)


def placement(leaf):
    return NamedSharding(mesh, P(None, "model") if np.ndim(leaf) == 2 else P())


def train(state, batch):
    global traces
    traces += 1

    def loss_of(params):
        return ((state.apply_fn({"params": params}, batch) - 1) ** 2).mean()

    loss, grads = jax.value_and_grad(loss_of)(state.params)
    tenscope.step(state, loss=loss)  # a mistake
    return state.apply_gradients(grads=grads), loss, grads


def buffers(state):
    leaves = jax.tree.leaves(state)
    return {one.data.unsafe_buffer_pointer() for leaf in leaves for one in leaf.addressable_shards}


def run(after_step):
    """The losses, and how many buffers each step has taken over from the one before. The first
    state may lie in NumPy's memory, which cannot be donated."""
    state = jax.device_put(first, placements)
    losses, reused = [], []
    for _ in range(STEPS):
        before, old = buffers(state), weakref.ref(state.params["Dense_0"]["kernel"])
        state, loss, grads = train_step(state, BATCH)
        assert old() is None, "the old state is kept alive"
        after_step(state, loss, grads)
        losses.append(loss)
        reused.append(len(before & buffers(state)))
    return state, [jax.device_get(loss).item() for loss in losses], reused[1:]


def keep(state, loss, grads):
    """Copies, since NumPy's view of a buffer would stand in the way of its donation."""
    found = {"params": state.params, "mu": state.opt_state[1][0].mu, "grad": grads}
    expected.append(jax.tree.map(np.array, found))


def watched(state, loss, grads):
    tenscope.step(state, {"grad": grads}, loss=loss)
    if tenscope.runtime.agent.clock.step == 2:
        print("ready", json.dumps(compiled))
        input()


first = jax.device_get(TrainState.create(apply_fn=Net().apply, params=FIRST, tx=OPTIMIZER))
first = first.replace(step=np.int32(0))
placements = jax.tree.map(placement, first)
train_step = jax.jit(train, donate_argnums=0, out_shardings=(placements, None, None))
expected = []
run(keep)
_, *alone = run(lambda *_: None)
np.save("expected.npy", expected)
assert tenscope.runtime.agent is None


def note(event, seconds, fun_name="", **_):
    if event.endswith("backend_compile_duration"):
        compiled.append(fun_name)


jax.monitoring.register_event_duration_secs_listener(note)
gc.disable()  # so that a cycle which holds a state shows
jax.config.update("jax_transfer_guard", "disallow")
tenscope.watch({}, log="run")
state, *with_agent = run(watched)
tenscope.runtime.agent.clock.is_running = lambda: False  # or each read would wait for a step
print("done", json.dumps([alone, with_agent, traces, compiled]))
input()
state, loss, grads = train_step(state, BATCH)
print("unmarked")
input()
