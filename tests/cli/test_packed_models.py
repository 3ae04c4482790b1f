"""Models that MLX, torchao, quanto, AutoRound, ModelOpt and comfy-kitchen packed and decoded.

TENSCOPE_PACKED_MODELS names a folder of larger ones: see fixtures/make_packed_models.py.
"""

import hashlib
import json
import os
from pathlib import Path

import numpy as np
import pytest
from helpers import FIXTURES, report, run, values

FOLDER = Path(os.environ.get("TENSCOPE_PACKED_MODELS", FIXTURES / "packed_models"))
NAMES = sorted(path.name for path in FOLDER.iterdir())


def expected(source):
    return json.loads((source / "expected.json").read_text())


def digest(weight):
    """Adding 0 takes the sign from a zero."""
    plain = weight.astype("f4") + np.float32(0)
    return {"shape": list(plain.shape), "sha256": hashlib.sha256(plain.tobytes()).hexdigest()}


@pytest.mark.parametrize("name", NAMES)
def test_the_count_and_the_values_are_the_librarys(name):
    source = FOLDER / name
    library, dtype = name.split("-")[:2]
    summary = report("summary", source)
    assert summary["totals"]["params"] == expected(source)["params"]
    rows = {row["path"]: row for row in summary["tensors"]}
    assert dtype in {row["dtype"] for row in rows.values()}
    for path, want in expected(source)["weights"].items():
        weight = values(source, path)
        assert digest(weight) == want, path
        if weight.ndim > 1:
            index = "..., ::-3, 1:150:2"
            np.testing.assert_array_equal(
                values(source, f"{path}[{index}]"), eval(f"weight[{index}]")
            )
    info = report("info", source)
    assert not info["mismatches"]
    lacks_shapes = library == "quanto" and dtype in ("int2", "int4")
    assert [doubt["kind"] for doubt in info.get("doubts", [])] == ["assumed"] * lacks_shapes


@pytest.mark.parametrize("name", [name for name in NAMES if "fp4" in name or "quanto" in name])
def test_a_dump_has_the_same_count_and_nothing_left_packed(tmp_path, name):
    (tmp_path / "model.json").write_text(run("dump", FOLDER / name).stdout)
    summary = report("summary", tmp_path / "model.json")
    assert summary["totals"]["params"] == expected(FOLDER / name)["params"]
    assert not any(row.get("undecoded") for row in summary["tensors"])
