"""Reports on a terminal fit its width, and say what that costs. A pipe gets them whole."""

import re

import numpy as np
import pytest
from helpers import FIXTURES, ROOT, on_terminal, output, report, write_arrays

SAMPLE = ROOT / "data" / "digits"
MODEL = FIXTURES / "converted" / "mixtral"
ONNX, GGUF = SAMPLE.with_suffix(".onnx"), SAMPLE.with_suffix(".gguf")
WRAPPED = [
    ("tree", MODEL, "--cost"),
    ("tree", SAMPLE.with_suffix(".pt")),
    ("info", GGUF),
    ("plan", ONNX),
    ("trace", ONNX),
    ("graph", ONNX, "--format", "list"),
]
FITTED = [
    ("summary", SAMPLE),
    ("stats", SAMPLE),
    ("diff", SAMPLE, GGUF),
    ("map", SAMPLE, GGUF),
    ("graph", MODEL),
    ("graph", ONNX),
]


@pytest.mark.parametrize("line", WRAPPED + FITTED, ids=lambda line: line[0])
def test_a_report_fits_80_columns(line):
    rows = on_terminal(80, *line)
    assert rows and [row for row in rows if len(row) > 80] == []


@pytest.mark.parametrize("line", WRAPPED, ids=lambda line: line[0])
def test_wrapping_loses_no_word(line):
    rows = on_terminal(80, *line)
    assert len(rows) > len(output(*line).splitlines())
    assert " ".join(rows).split() == output(*line).split()


@pytest.mark.parametrize("command", ["summary", "stats"])
def test_a_wide_terminal_gets_what_a_pipe_does(command):
    assert on_terminal(250, command, SAMPLE) == output(command, SAMPLE).splitlines()


def test_colours_do_not_move_the_breaks():
    coloured = on_terminal(60, *WRAPPED[0], env={"NO_COLOR": ""})
    plain = [re.sub(r"\033\[[\d;]*m", "", row) for row in coloured]
    assert coloured != plain == on_terminal(60, *WRAPPED[0])


def with_headings_joined(rows):
    """An indented row's path goes on from the heading above it."""
    joined, heading = [], ""
    for row in rows:
        if row.endswith(".") and " " not in row:
            heading = row
        elif row.startswith("  "):
            joined.append(heading + row.lstrip())
        else:
            heading = ""
            joined.append(row)
    return joined


@pytest.mark.parametrize("spoiled", [False, True])
@pytest.mark.parametrize("order", [(), ("--sort", "std")])
def test_stats_has_one_line_for_a_tensor(spoiled, order, tmp_path):
    random = np.random.default_rng(0)
    names = ["post_attention_layernorm", "self_attn.q_proj", "mlp.up_proj", "mlp.down_proj"]
    arrays = {
        f"model.layers.{layer}.{name}.weight": random.normal(size=50).astype(np.float32)
        for layer in (1, 11)
        for name in names
    }
    if spoiled:
        arrays["model.layers.11.mlp.up_proj.weight"][:3] = np.nan, np.nan, np.inf
    rows = on_terminal(80, "stats", write_arrays(tmp_path / "m.safetensors", arrays), *order)
    titles = [title for title in rows[0].split() if title != "path"]
    assert {"max", "std"} <= set(titles) or spoiled
    assert ("nan" in titles, "inf" in titles) == (spoiled, spoiled)
    figures = {row.split()[0]: row.split()[1:] for row in with_headings_joined(rows)}
    for path, array in arrays.items():
        found = dict(zip(titles, map(float, figures[path]), strict=True))
        finite = array[np.isfinite(array)]
        true = {"min": finite.min(), "max": finite.max(), "mean": finite.mean()}
        true |= {"std": finite.std(ddof=1), "nan": np.isnan(array).sum()}
        true |= {"inf": np.isinf(array).sum(), "zeros": 0}
        assert found == pytest.approx({title: true[title] for title in titles}, rel=1e-3)
    assert {len(row) for row in rows if ".weight" in row} == {len(rows[0])}


def test_a_table_of_plans_fits(tmp_path):
    long = tmp_path / ("folder" * 14) / "digits.onnx"
    long.parent.mkdir()
    long.symlink_to(ONNX)
    line = ("plan", long, MODEL, "--capacity", "80GiB", "--context", "32k")
    rows = on_terminal(80, *line)
    assert max(map(len, rows)) <= 80
    assert rows[1].startswith("…") and rows[1].endswith("folder/digits.onnx")
    whole = output(*line).splitlines()
    assert whole[1] == str(long)
    assert " ".join(rows[2:4]).split() == whole[2].split()


@pytest.mark.parametrize("command", ["summary", "stats"])
def test_a_table_keeps_its_paths_and_names_the_columns_that_it_drops(command):
    titles = set(output(command, SAMPLE).splitlines()[0].split()) - {"path"}
    text = " ".join(with_headings_joined(on_terminal(80, command, SAMPLE)))
    words = set(re.split(r"[ ,;]+", text))
    assert titles | {row["path"] for row in report(command, SAMPLE)["tensors"]} <= words
    assert "no room for" in text


def test_the_column_that_sorts_is_kept():
    assert "kurtosis" in on_terminal(80, "stats", SAMPLE, "--sort", "kurtosis")[0]


def test_a_long_name_is_not_cut(tmp_path):
    name = "w" * 100
    rows = on_terminal(40, "tree", write_arrays(tmp_path / "m", {f"{name}.x": (2,)}))
    assert any(name in row for row in rows) and all(rows)
