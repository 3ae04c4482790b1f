import json

import numpy as np
import pytest
from helpers import output, report, run, write_arrays

RNG = np.random.default_rng(0)


def weights(*shape):
    return RNG.normal(0, 0.02, shape).astype("f4")


def healthy(layers=range(5)):
    """With everything that looks odd and is not."""
    arrays = {
        "embed.weight": weights(50, 16),
        "head.0.weight": weights(16, 16),
        "head.2.weight": weights(16, 16),
        "head.4.weight": weights(16, 16),
        "attention_mask": np.triu(np.full((16, 16), -np.inf, "f4"), 1),
        "onnx::Add_7": np.triu(np.full((16, 16), -3.4e38, "f4"), 1),
        "position_ids": np.arange(100_000, 100_016)[None],
        "best_loss": np.float32(np.inf),
        "optimizer.state.0.exp_avg": (16, 16),
        "optimizer.state.1.exp_avg": (16, 16),
        "optimizer.state.3.exp_avg": (16, 16),
    }
    arrays["embed.weight"][0] = 0
    for i in layers:
        arrays[f"layers.{i}.fc.weight"] = weights(32, 16) * (1 + i / 2)
        arrays[f"layers.{i}.fc.bias"] = (32,)
        arrays[f"layers.{i}.norm.weight"] = np.ones(16, "f4")
        arrays[f"layers.{i}.attn.bias"] = np.tril(np.ones((1, 1, 16, 16), "f4"), -1)
    return arrays


def findings(folder, arrays, status=0):
    path = write_arrays(folder / "m.safetensors", arrays)
    found = report("check", path, status=status)["findings"]
    run("check", path, "--strict", status=int(bool(found)))
    return [(row["severity"], row["rule"], row["path"], row["index"]) for row in found]


def test_a_healthy_model_passes_without_noise(tmp_path):
    assert findings(tmp_path, healthy()) == []


@pytest.mark.parametrize(
    ("where", "value", "severity", "rule", "index"),
    [
        ((3, 7), np.nan, "error", "nan", [3, 7]),
        ((31, 15), -np.inf, "error", "inf", [31, 15]),
        (..., 0, "warning", "all_zero", None),
        (..., 0.02, "warning", "constant", None),
        (slice(4, 6), 0, "warning", "dead_rows", [4, 0]),
        (..., weights(32, 16) * 100, "warning", "scale", None),
        (..., weights(32, 16) / 100, "warning", "scale", None),
    ],
)
def test_one_fault_gives_one_finding(tmp_path, where, value, severity, rule, index):
    arrays = healthy()
    arrays["layers.2.fc.weight"][where] = value
    found = findings(tmp_path, arrays, status=int(severity == "error"))
    assert found == [(severity, rule, "layers.2.fc.weight", index)]


def test_a_lone_infinity_counts_if_it_is_learned(tmp_path):
    arrays = {"logit_scale": np.float32(np.inf), "best": np.float32(np.inf)}
    assert findings(tmp_path, arrays, status=1) == [("error", "inf", "logit_scale", [])]


def test_overflow_starts_where_f16_rounds_to_infinity(tmp_path):
    arrays = {"a.weight": np.float32([1, 65519]), "b.weight": np.float32([1, -65520, 2])}
    assert findings(tmp_path, arrays) == [("warning", "f16_overflow", "b.weight", [1])]


@pytest.mark.parametrize(
    ("layers", "text"),
    [([0, 1, 3, 4], "2 is missing"), ([0, 4, 5], "1 to 3 are missing"), ([1, 2], "0 is missing")],
)
def test_gaps_in_layer_numbers(tmp_path, layers, text):
    assert findings(tmp_path, healthy(layers)) == [("warning", "gap", "layers", None)]
    assert text in output("check", tmp_path / "m.safetensors")


@pytest.mark.parametrize("columns", [8, 1000, 65_536, 70_001, 2_200_000])
def test_dead_rows_across_the_ends_of_reads(tmp_path, columns):
    rows = max(5_000_000 // columns, 4)
    matrix = np.zeros((rows, columns), "f4")
    alive = np.flatnonzero(RNG.random(rows) < 0.5) if rows > 4 else np.array([0, 2])
    matrix[alive, RNG.integers(0, columns, len(alive))] = 1
    dead = np.flatnonzero(~matrix.any(axis=1))
    path = write_arrays(tmp_path / "m.safetensors", {"fc.weight": matrix})
    (found,) = report("check", path)["findings"]
    assert found["message"].startswith(f"{len(dead):,} dead rows")
    assert found["index"] == [dead[0], 0]


def test_errors_come_first_and_name_the_element(tmp_path):
    arrays = {"a.weight": (4, 8), "b.weight": np.float32([[1, 2], [np.nan, 3]])}
    assert output("check", write_arrays(tmp_path / "m.safetensors", arrays), status=1) == (
        "error    b.weight[1, 0]  1 NaN in 4 values\n"
        "warning  a.weight  all 32 values are zero\n"
        "1 error, 1 warning; 2 tensors checked\n"
    )


@pytest.mark.parametrize("fault", ["missing", "cut", "index"])
def test_damage_is_an_error_with_status_1(tmp_path, fault):
    shards = {name: f"model-0000{i}-of-00002.safetensors" for i, name in enumerate("ab", 1)}
    for name, shard in shards.items():
        last = write_arrays(tmp_path / shard, {name: weights(8, 8)})
    if fault == "missing":
        last.unlink()
    elif fault == "cut":
        last.write_bytes(last.read_bytes()[:-4])
    else:
        shards = {"a": shards["b"], "b": shards["a"]}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    result = report("check", tmp_path, status=1)
    assert {row["rule"] for row in result["findings"]} == {
        "mismatch" if fault == "index" else "damage"
    }
    assert result["checked"] == 1 + (fault == "index")
