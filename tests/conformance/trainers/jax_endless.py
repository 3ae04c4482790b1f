"""A JAX loop that runs until the file `stop` is there. Its state is sharded over eight devices, and
donated to each step. It stands still while `hang` is there, and has a NaN while `nan` is."""

import os
import time

import jax
import jax.numpy as jnp
import numpy as np
import optax
import tenscope
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

mesh = Mesh(np.array(jax.devices()).reshape(4, 2), ("data", "model"))
random = np.random.default_rng(0)
OPTIMIZER = optax.adam(0.001)
BATCH = random.normal(size=(8, 96)).astype("f4")


def layer():
    kernel = random.normal(0, 0.1, (96, 96))  # too large to be copied whole
    return {"kernel": kernel.astype("f4"), "bias": np.zeros(96, jnp.bfloat16)}


def loss_of(params):
    x = BATCH
    for one in params["layers"]:
        x = jnp.tanh(x @ one["kernel"] + one["bias"])
    return ((x - 0.5) ** 2).mean()


def train(state, factor):
    loss, grads = jax.value_and_grad(loss_of)(state["params"])
    updates, opt_state = OPTIMIZER.update(grads, state["opt_state"])
    params = optax.apply_updates(state["params"], updates)
    shown = jax.tree.map(lambda one: one * factor, grads)
    return {**state, "params": params, "opt_state": opt_state}, loss, shown


def placement(leaf):
    return NamedSharding(mesh, P(None, "model") if np.ndim(leaf) == 2 else P())


params = {"layers": [layer() for _ in range(3)]}
state = {"params": params, "opt_state": OPTIMIZER.init(params), "rng": jax.random.key(0)}
state["batch_stats"] = {"codes": jnp.zeros(8, jnp.int4), "empty": np.zeros((0, 4), "f4")}
placements = jax.tree.map(placement, state)
state = jax.device_put(state, placements)
train_step = jax.jit(train, donate_argnums=0, out_shardings=(placements, None, None))
while not os.path.exists("stop"):
    state, loss, grads = train_step(state, np.nan if os.path.exists("nan") else 1.0)
    tenscope.step(state, {"grad": grads}, loss=loss.block_until_ready())
    time.sleep(0.02)
    while os.path.exists("hang"):
        time.sleep(0.02)
