"""Models that Keras writes now, against what Keras and PyTorch's FLOP counter say of them."""

import json
import subprocess
import sys

import h5py
import numpy as np
from helpers import ENVIRONMENT, ROOT, report, tensors
from keras_checks import (
    SIZES,
    check_classes,
    check_outputs,
    check_totals,
    check_unnamed_weights,
    check_weights,
    facts_of,
    parameter_values,
    parameters,
    rewrite,
    weights_of,
)

WHOLE = ["small", "nested", "images", "sequences"]


def forget_shapes(config):
    """Keras 2 records none, so the rules alone must find them."""
    if isinstance(config, dict) and config.get("class_name") == "__keras_tensor__":
        del config["config"]["shape"], config["config"]["dtype"]
    elif isinstance(config, dict | list):
        for item in config.values() if isinstance(config, dict) else config:
            forget_shapes(item)


def check_flops(graph, facts):
    """PyTorch counts products alone, so only the layers that it counts something for."""
    counted = {name: flops for name, flops in facts["flops"].items() if flops}
    assert len(counted) >= 8
    for name, flops in counted.items():
        if name in ("gru", "simple_rnn"):  # Keras runs one more step, to learn the shapes
            flops = flops * SIZES["steps"] // (SIZES["steps"] + 1)
        ops = [op for op in graph["ops"] if op["module"].split(".")[0] == name]
        assert sum(op["flops"] for op in ops) == flops, name
    assert not graph["totals"].get("flops_lower_bound")


def check_block(path):
    def modules(source):
        return list(dict.fromkeys(name.split(".")[-2] for name in parameters(source)))

    def normalize_first(config):
        config["config"]["layers"][1]["config"]["normalize_first"] = True

    attention = ["query", "key", "value", "attention_output"]
    norm, dense = "self_attention_layer_norm", "feedforward_output_dense"
    assert modules(path) == [*attention, norm, dense]
    changed = rewrite(path, path.with_name("first.keras"), normalize_first)
    assert modules(changed) == [norm, *attention, dense]
    found, expected = parameter_values(path), weights_of(path)
    for name in expected:
        if ".self_attention_layer." in name:
            np.testing.assert_array_equal(found[name], expected[name])


# One test, since importing Keras takes seconds in each worker that would share a fixture.
def test_what_keras_writes(tmp_path):
    program = [sys.executable, ROOT / "tests" / "keras_models.py", tmp_path]
    names = [*WHOLE, "operations", "wrapped", "uneven", "namesake", "lora", "halves"]
    names += ["gated", "towers", "block"]
    variables = {"KERAS_BACKEND": "torch", "KERAS_HOME": str(tmp_path / ".home")}
    subprocess.run([*program, *names], check=True, env={**ENVIRONMENT, **variables})

    for path in [tmp_path / f"{name}.{ending}" for name in WHOLE for ending in ("keras", "h5")]:
        facts = facts_of(path)
        check_weights(path, weights_of(path))
        check_totals(path, facts)
        check_classes(path, facts)
        graph = check_outputs(path, facts)
        if "flops" in facts:
            check_flops(graph, facts)
    for name in WHOLE:
        path = tmp_path / f"{name}.keras"
        check_outputs(rewrite(path, tmp_path / "bare.keras", forget_shapes), facts_of(path))
        check_unnamed_weights(tmp_path / f"{name}.weights.h5", weights_of(path))
    for source in ("unzipped", "sharded"):
        check_weights(tmp_path / source, weights_of(tmp_path / "small"))

    path = tmp_path / "operations.keras"
    check_weights(path, weights_of(path))
    check_outputs(path, facts_of(path))

    path = tmp_path / "wrapped.keras"
    check_weights(path, weights_of(path))
    check_totals(path, facts_of(path))
    (result,) = [value for value in report("graph", path)["values"] if value["name"] == "dense_1"]
    assert result["shape"][1:] == facts_of(path)["outputs"][0][0][1:]

    path = tmp_path / "uneven.keras"
    check_outputs(path, facts_of(path))

    for path in (tmp_path / "gated.keras", tmp_path / "gated.h5"):
        ops = {op["type"]: op["flops"] for op in check_outputs(path, facts_of(path))["ops"]}
        assert ops["Dense"] == ops["EinsumDense"] == 2 * 7 * (2 * 4 * 6 + 3)

    check_weights(tmp_path / "towers.h5", weights_of(tmp_path / "towers.h5"))
    assert report("info", tmp_path / "towers.h5")["doubts"][0]["count"] == 2

    check_block(tmp_path / "block.keras")

    graph = report("graph", tmp_path / "namesake.h5", "--dim=batch=2", "--dim=steps=7")
    assert graph["totals"]["flops_lower_bound"]
    assert [value["shape"] for value in graph["values"] if value["name"] == "pool"] == [None]
    assert list(parameters(tmp_path / "namesake.weights.h5")) == ["pool.0", "pool.1"]

    path = tmp_path / "halves.keras"
    assert {row["dtype"] for row in parameters(path).values()} == {"bf16"}
    check_weights(path, weights_of(path))

    path = tmp_path / "lora.keras"
    saved = weights_of(path)
    merged = saved["dense.kernel"] + saved["dense.lora_kernel_a"] @ saved["dense.lora_kernel_b"]
    np.testing.assert_allclose(parameter_values(path)["dense.kernel"], merged, rtol=1e-6)
    assert not parameters(path)["dense.kernel"]["trainable"]
    assert "LoRA is merged" in report("info", path)["notes"][0]


def test_a_nested_model_whose_layers_only_the_weights_have(tmp_path):
    """Sorted as a block, the layer that was added first comes last."""
    with h5py.File(tmp_path / "model.weights.h5", "w") as file:
        for name in ["ffw_linear", "key", *(f"other{number}" for number in range(3000))]:
            file[f"layers/functional/{name}/vars/0"] = np.ones(1, "f4")
    inner = {"name": "inner", "layers": [], "input_layers": [], "output_layers": []}
    outer = {"layers": [{"class_name": "Functional", "config": inner}]}
    (tmp_path / "config.json").write_text(json.dumps({"class_name": "Sequential", "config": outer}))
    assert len(tensors(tmp_path / "model.weights.h5", status=None)) == 3002
