#!/usr/bin/env python3
"""What a user runs today for the same jobs: peers.py list|stats|infer|remote PATH

`list` prints each tensor's name, dtype and shape; `stats` prints min, max, mean, std and the
NaN, Inf and zero counts; `infer` works out the shapes of a graph; `remote` lists a repository
on the Hub. Each uses the format's own library in its fastest ordinary way, and imports no more than
it needs. Time it as a whole process; the seconds spent after the imports are printed last, on
standard error.
"""

import sys
import time
from pathlib import Path


def safetensors_list(path):
    import numpy  # noqa: F401 - safe_open imports it; keep that out of the work time
    from safetensors import safe_open

    yield
    for shard in sorted(path.glob("*.safetensors")):
        with safe_open(shard, "numpy") as file:
            for name in file.keys():  # noqa: SIM118 - it is no dict
                part = file.get_slice(name)
                print(name, part.get_dtype(), part.get_shape())


def hub_list(name):
    from huggingface_hub import get_safetensors_metadata

    yield
    for shard in get_safetensors_metadata(str(name)).files_metadata.values():
        for path, tensor in shard.tensors.items():
            print(path, tensor.dtype, tensor.shape)


def gguf_list(path):
    import gguf

    yield
    for tensor in gguf.GGUFReader(path).tensors:
        print(tensor.name, tensor.tensor_type.name, tensor.shape)


def flax_stats(path):
    from flax import serialization, traverse_util

    yield
    tree = serialization.msgpack_restore(path.read_bytes())
    for name, array in traverse_util.flatten_dict(tree, sep=".").items():
        print(name, array.min(), array.max(), array.mean(), array.std())


def torch_list(path):
    import torch

    yield
    for name, tensor in torch.load(path, mmap=True, weights_only=True).items():
        print(name, tensor.dtype, list(tensor.shape))


def distributed_list(path):
    from torch.distributed.checkpoint import FileSystemReader

    yield
    for name, entry in FileSystemReader(path).read_metadata().state_dict_metadata.items():
        print(name, entry.properties.dtype, list(entry.size))


def onnx_list(path):
    import onnx

    yield
    for tensor in onnx.load(path, load_external_data=False).graph.initializer:
        print(tensor.name, tensor.data_type, tensor.dims)


def onnx_infer(path):
    import onnx

    yield
    onnx.shape_inference.infer_shapes(onnx.load(path))


def print_stats(name, tensor):
    import torch

    low, high = torch.aminmax(tensor)
    std, mean = torch.std_mean(tensor)
    counts = (
        tensor.isnan().count_nonzero(),
        tensor.isinf().count_nonzero(),
        tensor.numel() - tensor.count_nonzero(),
    )
    print(name, *(x.item() for x in (low, high, mean, std, *counts)))


def safetensors_stats(path):
    import torch  # noqa: F401
    from safetensors import safe_open

    yield
    for shard in sorted(path.glob("*.safetensors")):
        with safe_open(shard, "pt") as file:
            for name in file.keys():  # noqa: SIM118 - it is no dict
                print_stats(name, file.get_tensor(name))


def hdf5_list(path):
    import h5py

    def visit(name, item):
        if isinstance(item, h5py.Dataset):
            print(name, item.dtype, item.shape)

    yield
    h5py.File(path).visititems(visit)


def hdf5_stats(path):
    import h5py
    import numpy as np

    def visit(name, item):
        if isinstance(item, h5py.Dataset):
            values = item[()]
            counts = (np.count_nonzero(x) for x in (np.isnan(values), np.isinf(values), values))
            print(name, values.min(), values.max(), values.mean(), values.std(), *counts)

    yield
    h5py.File(path).visititems(visit)


def gguf_stats(path):
    import gguf
    import torch

    yield
    for tensor in gguf.GGUFReader(path).tensors:
        print_stats(tensor.name, torch.tensor(gguf.dequantize(tensor.data, tensor.tensor_type)))


def tflite_list(path):
    from ai_edge_litert.interpreter import Interpreter

    yield
    for tensor in Interpreter(str(path)).get_tensor_details():
        print(tensor["name"], tensor["dtype"].__name__, tensor["shape"])


JOBS = {
    ("list", ".tflite"): tflite_list,
    ("list", ""): safetensors_list,
    ("list", ".gguf"): gguf_list,
    ("list", ".h5"): hdf5_list,
    ("stats", ".h5"): hdf5_stats,
    ("list", ".pt"): torch_list,
    ("list", ".dcp"): distributed_list,
    ("list", ".onnx"): onnx_list,
    ("remote", ""): hub_list,
    ("infer", ".onnx"): onnx_infer,
    ("stats", ""): safetensors_stats,
    ("stats", ".msgpack"): flax_stats,
    ("stats", ".gguf"): gguf_stats,
}

if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    target = Path(sys.argv[2])
    job = JOBS[sys.argv[1], target.suffix if target.suffix == ".dcp" or target.is_file() else ""](
        target
    )
    next(job)  # each job yields once, after its imports
    start = time.perf_counter()
    next(job, None)
    print(f"{time.perf_counter() - start:.3f}", file=sys.stderr)
