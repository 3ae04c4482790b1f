"""Reports on a terminal fit its width, and say what that costs. A pipe gets them whole."""

import re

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


@pytest.mark.parametrize("command", ["summary", "stats"])
def test_a_table_keeps_its_paths_and_names_the_columns_that_it_drops(command):
    titles = set(output(command, SAMPLE).splitlines()[0].split()) - {"path"}
    text = " ".join(on_terminal(80, command, SAMPLE))
    words = set(re.split(r"[ ,;]+", text))
    assert titles | {row["path"] for row in report(command, SAMPLE)["tensors"]} <= words
    assert "no room for" in text


def test_the_column_that_sorts_is_kept():
    assert "kurtosis" in on_terminal(80, "stats", SAMPLE, "--sort", "kurtosis")[0]


def test_a_long_name_is_not_cut(tmp_path):
    name = "w" * 100
    rows = on_terminal(40, "tree", write_arrays(tmp_path / "m", {f"{name}.x": (2,)}))
    assert any(name in row for row in rows) and all(rows)
