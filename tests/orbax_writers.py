"""A program that writes checkpoints with Orbax and zarr arrays with TensorStore.

    orbax_writers.py FOLDER [CASE...]

Beside each FOLDER/CASE is CASE.npz, with the arrays that the same library reads back from it, under
the paths that tenscope is to give them. Types that NumPy lacks are widened.
"""

# ruff: noqa: E402
import os
import sys
from pathlib import Path

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ.setdefault("XLA_FLAGS", "--xla_force_host_platform_device_count=8")

import jax
import ml_dtypes
import numpy as np
import optax
import orbax.checkpoint as ocp
import tensorstore as ts
from flax import linen, nnx, serialization
from flax.training.train_state import TrainState
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from orbax.checkpoint import v1

CASES = {}
TYPES = [
    "float16",
    "float32",
    "float64",
    "bfloat16",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "int4",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "bool",
    "complex64",
    "complex128",
]


def case(function):
    CASES[function.__name__] = function
    return function


def noise(*shape, dtype="float32"):
    numbers = np.random.default_rng(shape).normal(0, 3, shape).clip(-7, 7)
    if dtype.startswith("complex"):
        numbers = numbers + 1j * numbers[::-1]
    if dtype.startswith("uint") or dtype == "bool":
        numbers = numbers.clip(0)
    return numbers.astype(getattr(ml_dtypes, dtype, dtype))


def sharded(array, *axes):
    mesh = Mesh(np.array(jax.devices()).reshape(2, -1), ("data", "model"))
    sharding = NamedSharding(mesh, PartitionSpec(*axes))
    return jax.make_array_from_callback(array.shape, sharding, lambda index: array[index])


def widened(leaf):
    if isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        leaf = jax.random.key_data(leaf)
    array = np.asarray(leaf)
    if array.dtype.name == "int4":
        return array.astype(np.int8)
    return array.astype(np.float32) if array.dtype.name.startswith(("bf", "float8")) else array


def flat(tree):
    return {
        jax.tree_util.keystr(keys, simple=True, separator="."): widened(leaf)
        for keys, leaf in jax.tree_util.tree_leaves_with_path(tree)
        if not isinstance(leaf, str)
    }


def assorted():
    return {
        "grid": sharded(noise(6, 8), "data", "model"),
        "rows": sharded(noise(8, 3, dtype="bfloat16"), ("data", "model")),
        "large": noise(24, 16),  # too large to be inside OCDBT's index
        "zeros": np.zeros(3, np.float32),
        "odd": {"a.b": noise(2), "list": [noise(1), (noise(2, 1, dtype="int32"),)]},
        "net/~/linear_0": {"w": noise(2, 3)},
        "key": jax.random.key(7),
        "step": 3,
        "rate": 0.25,
        "name": "hello",
        "nothing": None,
        "empty": {},
    }


def save(path, tree, save_args=None, **options):
    with ocp.Checkpointer(ocp.PyTreeCheckpointHandler(**options)) as checkpointer:
        checkpointer.save(path, args=ocp.args.PyTreeSave(tree, save_args=save_args))
        return flat(checkpointer.restore(path))


def add_layouts(name, write):
    for store in ("ocdbt", "files"):
        for version in (2, 3):
            options = {"use_ocdbt": store == "ocdbt", "use_zarr3": version == 3}
            CASES[f"{name}-{store}-{version}"] = lambda path, o=options: write(path, **o)


def in_small_chunks(path, **options):
    tree = {"cube": sharded(noise(12, 8, 10), "data", None), "plain": noise(30, 42)}
    small = jax.tree.map(lambda _: ocp.SaveArgs(chunk_byte_size=256), tree)
    return save(path, tree, small, **options)


add_layouts("assorted", lambda path, **options: save(path, assorted(), **options))
add_layouts("types", lambda path, **o: save(path, {t: noise(5, dtype=t) for t in TYPES}, **o))
add_layouts("chunks", in_small_chunks)


@case
def uncompressed(path):
    return save(path, assorted(), use_compression=False)


@case
def version_1(path):
    v1.save(path, assorted(), custom_metadata={"author": "me"})
    return flat(v1.load(path))


class Net(linen.Module):
    @linen.compact
    def __call__(self, inputs):
        hidden = linen.BatchNorm(use_running_average=True)(linen.Dense(4)(inputs))
        return linen.Dense(2)(hidden)


class State(TrainState):
    batch_stats: dict


def trained(tx, steps):
    """The states after each step, with made-up gradients."""
    variables = Net().init(jax.random.key(0), noise(1, 3))
    state = State.create(apply_fn=None, tx=tx, **variables)
    update = jax.jit(lambda s: s.apply_gradients(grads=jax.tree.map(lambda p: p + 0.5, s.params)))
    for _ in range(steps):
        state = update(state)
        yield state


@case
def run(path):
    options = ocp.CheckpointManagerOptions(best_fn=lambda metrics: metrics["loss"])
    with ocp.CheckpointManager(path, options=options, metadata={"width": 4}) as manager:
        for step, state in enumerate(trained(optax.adamw(0.1), 3), 1):
            metrics = {"loss": 3 / step, "eval": {"accuracy": step / 4}}
            manager.save(step, args=ocp.args.StandardSave(state), metrics=metrics)
        manager.wait_until_finished()
        np.savez(f"{path}@1.npz", **flat(manager.restore(1, args=ocp.args.StandardRestore())))
        return flat(manager.restore(3, args=ocp.args.StandardRestore()))


@case
def composite(path):
    [state] = trained(optax.chain(optax.clip(1), optax.sgd(0.1, momentum=0.9)), 1)
    items = {"params": state.params, "opt_state": state.opt_state}
    arguments = {name: ocp.args.StandardSave(tree) for name, tree in items.items()}
    with ocp.Checkpointer(ocp.CompositeCheckpointHandler()) as checkpointer:
        checkpointer.save(
            path, ocp.args.Composite(**arguments, settings=ocp.args.JsonSave({"depth": 2}))
        )
        arguments = {name: ocp.args.StandardRestore() for name in items}
        return flat(dict(checkpointer.restore(path, ocp.args.Composite(**arguments)).items()))


@case
def nnx_model(path):
    rngs = nnx.Rngs(0)
    model = nnx.Sequential(
        nnx.Linear(3, 4, rngs=rngs), nnx.BatchNorm(4, rngs=rngs), nnx.Dropout(0.1, rngs=rngs)
    )
    optimizer = nnx.Optimizer(model, optax.adam(0.1), wrt=nnx.Param)
    optimizer.update(model, jax.tree.map(lambda p: p + 0.5, nnx.state(model, nnx.Param)))
    saved = save(path, {"model": nnx.state(model), "optimizer": nnx.state(optimizer)})
    return {name.removesuffix(".value"): array for name, array in saved.items()}


def write_zarr(kvstore, driver, metadata, array, region=...):
    spec = {"driver": driver, "kvstore": kvstore, "metadata": metadata}
    stored = ts.open(spec, create=True, shape=array.shape).result()
    stored[region] = array[region]
    return stored.read().result()


@case
def deep_index(path):
    """An uncompressed index of several levels, in a database that has had many versions."""
    config = {"max_decoded_node_bytes": 400, "max_inline_value_bytes": 16, "compression": None}
    database = {"driver": "ocdbt", "base": f"file://{path}/", "config": config}
    metadata = {"dtype": "<f4", "chunks": [1, 4], "compressor": None}
    return {
        name: write_zarr({**database, "path": f"{name}/"}, "zarr", metadata, noise(rows, 8))
        for name, rows in (("block.1.kernel", 30), ("block.10.kernel", 12), ("head", 2))
    }


@case
def early(path):
    """As Orbax 0.2 saved a tree: its small arrays in msgpack, and the others beside that."""
    bias = noise(4)
    header = {"dtype": "<f4", "compressor": {"id": "zstd"}}
    kernel = write_zarr(f"file://{path}/dense.kernel/", "zarr", header, noise(3, 4))
    tree = {"dense": {"bias": bias, "kernel": "PLACEHOLDER://dense.kernel"}}
    (path / "checkpoint").write_bytes(serialization.msgpack_serialize(tree))
    return {"dense.bias": bias, "dense.kernel": kernel}


def named(name, **configuration):
    return {"name": name, "configuration": configuration}


@case
def zarr_2(path):
    headers = {
        "fortran": {"dtype": "<f4", "order": "F", "compressor": {"id": "zlib"}},
        "inner/big_endian": {"dtype": ">i2", "compressor": {"id": "gzip"}, "fill_value": -2},
        "nested": {"dtype": "<f8", "dimension_separator": "/", "fill_value": "NaN"},
    }
    path.mkdir()
    (path / ".zgroup").write_text('{"zarr_format": 2}')
    return {
        name.replace("/", "."): write_zarr(
            f"file://{path}/{name}/",
            "zarr",
            {"chunks": [3, 2, 4], "compressor": None, **header},
            noise(5, 3, 4, dtype=np.dtype(header["dtype"]).name),
            np.s_[:3] if "fill_value" in header else ...,
        )
        for name, header in headers.items()
    }


@case
def zarr_3(path):
    turned = [named("transpose", order=[1, 2, 0]), named("bytes", endian="big"), named("crc32c")]
    inner = {"chunk_shape": [2, 1, 4], "codecs": [named("bytes", endian="little"), named("gzip")]}
    headers = {
        "turned": {"codecs": turned, "chunk_key_encoding": named("v2")},
        "shards": {"codecs": [named("sharding_indexed", **inner)], "fill_value": 1.5},
        "index_first": {
            "codecs": [named("sharding_indexed", **inner, index_location="start")],
            "chunk_key_encoding": named("default", separator="."),
        },
    }
    path.mkdir()
    (path / "zarr.json").write_text('{"zarr_format": 3, "node_type": "group"}')
    common = {"data_type": "float32", "chunk_grid": named("regular", chunk_shape=[4, 2, 4])}
    return {
        name: write_zarr(
            f"file://{path}/{name}/",
            "zarr3",
            {**common, **header},
            noise(5, 3, 4),
            np.s_[:2] if "fill_value" in header else ...,
        )
        for name, header in headers.items()
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    for name in sys.argv[2:] or CASES:
        np.savez(folder / f"{name}.npz", **CASES[name](folder / name))
