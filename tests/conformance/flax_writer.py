"""flax_writer.py FOLDER: writes the files of test_flax_files.py, in a process of its own.

The model takes its weights from torch.npz, as a converter would, and its output goes in output.npy.
"""

import sys
from pathlib import Path

import jax
import ml_dtypes
import numpy as np
from flax import linen as nn
from flax import nnx, serialization

FOLDER = Path(sys.argv[1])
SMALL_TYPES = [
    "bfloat16",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float8_e8m0fnu",
    "float8_e4m3",
    "float8_e3m4",
    "float8_e4m3b11fnuz",
    "float6_e2m3fn",
    "float6_e3m2fn",
    "float4_e2m1fn",
    "int4",
    "uint4",
    "int2",
    "uint2",
]


class Block(nn.Module):
    @nn.compact
    def __call__(self, x):
        x += nn.MultiHeadDotProductAttention(2, name="attn")(nn.LayerNorm(1e-5, name="norm1")(x))
        return x + nn.Dense(8, name="fc2")(nn.relu(nn.Dense(12, name="fc1")(x)))


class Model(nn.Module):
    @nn.compact
    def __call__(self, images):
        x = nn.Conv(8, (3, 2), padding="VALID", name="conv")(images)
        x = nn.BatchNorm(use_running_average=True, name="bn")(x).reshape(len(x), -1, 8)
        x = nn.Conv(8, (3,), padding="VALID", name="mix")(x)
        x += nn.Embed(20, 8, name="places")(np.arange(x.shape[1]))
        for i in range(2):
            x = Block(name=f"layers_{i}")(x)
        return nn.Dense(8, name="head")(x)


def convert(weights, path, form):
    *modules, leaf = [key.key for key in path[1:]]
    leaf = {"bias": "bias", "mean": "running_mean", "var": "running_var"}.get(leaf, "weight")
    array = weights[".".join([*modules, leaf]).replace("layers_", "layers.")]
    if path[-1].key == "kernel":
        array = array.transpose(*range(2, array.ndim), 1, 0)
    return array.reshape(form.shape)


def write(name, tree):
    (FOLDER / f"{name}.msgpack").write_bytes(serialization.msgpack_serialize(tree))


def write_converted():
    weights = np.load(FOLDER / "torch.npz")
    forms = jax.eval_shape(Model().init, jax.random.key(0), weights["input"])
    variables = jax.tree.map_with_path(lambda *leaf: convert(weights, *leaf), forms)
    np.save(FOLDER / "output.npy", jax.jit(Model().apply)(variables, weights["input"]))
    write("converted", variables)
    head = variables["params"]["head"]
    head["kernel"] = head["kernel"].T
    write("mistaken", variables)


def write_every_code():
    arrays = {}
    for name in SMALL_TYPES:
        kind = getattr(ml_dtypes, name)
        bits = (ml_dtypes.iinfo if "int" in name else ml_dtypes.finfo)(kind).bits
        arrays[name] = np.arange(2**bits).astype(f"u{np.dtype(kind).itemsize}").view(kind)
    serialization.MAX_CHUNK_SIZE = 10_000  # bfloat16's are then in 14 pieces
    write("codes", arrays)
    np.savez(FOLDER / "codes.npz", **{name: a.astype(np.float32) for name, a in arrays.items()})


def write_nnx():
    model = nnx.eval_shape(
        lambda: nnx.Sequential(
            nnx.Linear(2, 3, rngs=nnx.Rngs(0)), nnx.BatchNorm(3, rngs=nnx.Rngs(0))
        )
    )
    state = nnx.to_pure_dict(nnx.state(model))
    write("nnx", jax.tree.map(lambda form: np.ones(form.shape, form.dtype), state))


write_converted()
write_every_code()
write_nnx()
