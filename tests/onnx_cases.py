"""The models in the onnx package: its node tests, and the files in its data folder."""

import functools
import warnings
from pathlib import Path

import onnx


@functools.cache
def node_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from onnx.backend.test.case.node import collect_testcases

        return collect_testcases()


def data_files():
    return sorted((Path(onnx.__file__).parent / "backend" / "test" / "data").rglob("*.onnx"))


def dtype_name(code):
    name = onnx.TensorProto.DataType.Name(code).lower()
    special = {"float": "f32", "double": "f64", "float8e4m3fn": "f8e4m3"}
    for long, short in (("float", "f"), ("uint", "u"), ("int", "i"), ("complex", "c")):
        if name not in special:
            name = name.replace(long, short)
    return special.get(name, name)


def blocks(graph):
    """A block of `graph --json`, and all those nested in it."""
    yield graph
    for op in graph["ops"]:
        for subgraph in op.get("subgraphs", ()):
            yield from blocks(subgraph)


def saved(model, folder):
    path = folder / "model.onnx"
    path.write_bytes(model.SerializeToString())
    return path
