"""Holds a Keras file against what keras_models.py recorded beside it."""

import json
import zipfile

import numpy as np
from helpers import output, report, tensors

SIZES = {"batch": 2, "steps": 7, "height": 13, "width": 10}
DTYPES = {"float32": "f32", "float16": "f16", "int32": "i32"}


def beside(path, ending):
    return path.parent / (path.name.split(".")[0] + ending)


def facts_of(path):
    return json.loads(beside(path, ".json").read_text())


def weights_of(path):
    return dict(np.load(beside(path, ".npz")))


def parameters(source, **options):
    rows = tensors(source, **options)
    return {path: row for path, row in rows.items() if row["kind"] == "parameter"}


def document(source):
    return json.loads(output("dump", source, "--inline", 10_000))


def parameter_values(source):
    return {
        tensor["path"]: np.array(tensor["values"], "float32").reshape(tensor["shape"])
        for tensor in document(source)["tensors"]
        if tensor.get("kind", "parameter") == "parameter" and "values" in tensor
    }


def check_weights(source, expected):
    found = parameter_values(source)
    assert sorted(found) == sorted(expected), source
    for path, array in expected.items():
        np.testing.assert_array_equal(found[path], array, f"{source}: {path}", strict=True)


def check_unnamed_weights(source, expected):
    """Where the file does not say what its variables are called, all must still be there."""

    def contents(arrays):
        return {(array.shape, array.tobytes()) for array in arrays.values()}

    assert contents(parameter_values(source)) == contents(expected), source


def check_totals(source, facts):
    info = report("info", source)
    assert (info["problems"], info["mismatches"]) == ([], []), source
    totals = info["totals"]
    assert totals["parameters"] == facts["parameters"], source
    assert totals["trainable"] == facts["trainable"], source
    frozen = [path for path, row in parameters(source).items() if not row["trainable"]]
    assert sorted(frozen) == sorted(facts["frozen"]), source


def check_classes(source, facts):
    found = {module["path"]: module.get("type") for module in document(source)["modules"]}
    for name, kind in facts["classes"].items():
        if kind not in ("InputLayer", "TFOpLambda"):
            assert found[name] == kind, (source, name)


def bound_graph(source):
    graph = report("graph", source)
    named = {size for value in graph["values"] for size in value["shape"] or [] if size in SIZES}
    return report("graph", source, *(f"--dim={name}={SIZES[name]}" for name in named))


def check_outputs(source, facts):
    """The results have the types that Keras gives them when it is told every size."""
    graph = bound_graph(source)
    types = {value["name"]: [value["shape"], value["dtype"]] for value in graph["values"]}
    assert len(graph["outputs"]) == len(facts["outputs"]), source
    for name, (shape, dtype) in zip(graph["outputs"], facts["outputs"], strict=True):
        assert types[name] == [shape, DTYPES[dtype]], (source, name, types[name])
    return graph


def rewrite(source, target, change=None, compression=zipfile.ZIP_STORED, **members):
    """A copy of a .keras file. `change` edits its config; other members go by their first word."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w", compression) as new:
        for name in old.namelist():
            content = members.get(name.split(".")[0], old.read(name))
            if name == "config.json" and change:
                config = json.loads(content)
                change(config)
                content = json.dumps(config)
            new.writestr(name, content)
    return target
