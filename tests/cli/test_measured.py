"""How a profile reads. A model document carries one, so the figures here are fixed."""

import json

import pytest
from helpers import refusal, report, run

FORWARD = [10, 12, 11, 90, 10, 14]  # of each layer's mlp


@pytest.fixture
def document(tmp_path):
    def measured(path, kind, forward, saved):
        figures = {"forward_ms": forward, "backward_ms": 2 * forward, "saved_bytes": saved}
        return {"path": path, "type": kind, **figures}

    modules = [measured("", "Net", 1200, 9000), {"path": "spare", "type": "Linear"}]
    modules.append(measured("drop", "Dropout", 0.042, 2048))
    modules.append(measured("layers", "ModuleList", sum(FORWARD) + 6, 600))
    tensors = [{"path": "spare.weight", "dtype": "f32", "shape": [2]}]
    for i, forward in enumerate(FORWARD):
        modules.append(measured(f"layers.{i}", "Layer", forward + 1, 100))
        modules.append(measured(f"layers.{i}.mlp", "Linear", forward, 60))
        tensors.append({"path": f"layers.{i}.mlp.weight", "dtype": "f32", "shape": [2]})
    about = {"profile": {"step": 1041, "remarks": ["compiled code ran uncompiled"]}}
    path = tmp_path / "profile.json"
    whole = {"tenscope": 1, "modules": modules, "tensors": tensors, "metadata": about}
    path.write_text(json.dumps(whole))
    return path


def test_folded_layers_add_up_and_a_slow_one_stands_alone(document):
    assert run("tree", document).stdout.splitlines() == [
        "   forward  backward      saved",
        "    1.20 s    2.40 s   8.79 KiB  Net (14 params)",
        "                                   spare: Linear (2)",
        "  0.042 ms  0.084 ms   2.00 KiB    drop: Dropout (0)",
        "   36.0 ms   72.0 ms      300 B    layers.0-2: Layer ×3 (each 2)",
        "   33.0 ms   66.0 ms      180 B      mlp: Linear (2)",
        "   91.0 ms    182 ms      100 B    layers.3: Layer (2)",
        "   90.0 ms    180 ms       60 B      mlp: Linear (2)",
        "   26.0 ms   52.0 ms      200 B    layers.4-5: Layer ×2 (each 2)",
        "   24.0 ms   48.0 ms      120 B      mlp: Linear (2)",
        f"slowest: layers.3.mlp, {90 / 1200:.1%} of the time · measured in step 1,041 · "
        "compiled code ran uncompiled",
    ]


def test_json_has_one_members_figures_and_null_for_the_unknown(document):
    spare, _, first, *_ = report("tree", document)["children"]
    assert [spare[key] for key in ("forward_ms", "backward_ms", "saved_bytes")] == [None] * 3
    assert (first["repeat"], first["forward_ms"], first["saved_bytes"]) == (3, 12, 100)
    assert first["children"][0]["backward_ms"] == 22


def test_sorting_and_dumping(document, tmp_path):
    def order(source, key):
        return [row["name"] for row in report("tree", source, "--sort", key)["children"]]

    dumped = tmp_path / "dumped.json"
    dumped.write_text(run("dump", document).stdout)
    assert order(dumped, "time") == ["layers.3", "layers.0-2", "layers.4-5", "drop", "spare"]
    assert order(document, "saved") == ["drop", "layers.0-2", "layers.4-5", "layers.3", "spare"]


def test_a_file_cannot_be_profiled(tmp_path):
    path = tmp_path / "plain.json"
    path.write_text('{"tenscope": 1, "modules": [{"path": "", "forward_ms": -1}]}')
    assert "only a live process" in refusal("tree", path, "--profile")
    assert "needs --profile" in refusal("tree", path, "--sort", "time")
