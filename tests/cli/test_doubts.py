"""A figure carries its doubt, in every report."""

import json
import re

import numpy as np
import pytest
from helpers import command_names, output, report, run, write_arrays

# Those that need a graph, a run or a terminal, or that print one tensor's values.
OTHERS = {"demo", "attach", "ps", "pause", "step", "resume", "watch", "graph", "trace"}
OTHERS |= {"show", "export", "history", "save", "run"}
REPORTS = ["tree", "summary", "info", "stats", "check", "diff", "map", "plan", "dump"]


@pytest.fixture
def doubtful(tmp_path):
    """Codes of no known scheme, and a second file of weights."""
    arrays = {
        "packed.qweight": np.arange(64, dtype=np.int32).reshape(8, 8),
        "plain.weight": np.arange(12, dtype=np.float32).reshape(3, 4),
    }
    write_arrays(tmp_path / "model.safetensors", arrays)
    np.savez(tmp_path / "other.npz", weight=np.ones(3))
    config = {"quantization_config": {"quant_method": "unheard-of"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    return tmp_path


def arguments(command, source):
    return [command, source, source] if command == "diff" else [command, source]


def test_no_command_is_forgotten_here():
    assert set(command_names()) == OTHERS | set(REPORTS)


@pytest.mark.parametrize("command", sorted(set(REPORTS) - {"dump"}))
def test_each_report_says_so_beside_its_figures(doubtful, command):
    text = output(*arguments(command, doubtful))
    assert "left out" in text
    assert command == "plan" or "stored elements" in text  # a plan's bytes are not in doubt
    assert ("* counts" in text) == bool(re.search(r"\w\*", text))  # a footnote has its mark


@pytest.mark.parametrize("command", REPORTS)
def test_each_report_has_them_in_json(doubtful, command):
    flags = [] if command == "dump" else ["--json"]
    done = run(*arguments(command, doubtful), *flags)
    assert {"undecoded", "left_out"} <= {d["kind"] for d in json.loads(done.stdout)["doubts"]}
    assert ("other.npz" in done.stderr) == (command != "info")


def test_only_the_counts_in_doubt_are_marked(doubtful):
    root, packed, plain = output("tree", doubtful).splitlines()
    assert "(76* params" in root
    assert packed.endswith("(64*)") and plain.endswith("(12)")
    assert "12 params" in output("summary", doubtful, "plain")
    assert "stored" not in output("summary", doubtful, "plain")
    assert report("summary", doubtful, "packed.qweight[:2]")["totals"]["undecoded"] == 1


def test_a_document_keeps_them(doubtful, tmp_path_factory):
    document = tmp_path_factory.mktemp("dumped") / "model.json"
    document.write_text(output("dump", doubtful))
    assert report("info", document)["doubts"] == report("info", doubtful)["doubts"]
    assert "(76* params" in output("tree", document)


def test_a_plain_model_has_none(tmp_path):
    write_arrays(tmp_path / "model.safetensors", {"a.weight": (2, 2)})
    done = run("summary", tmp_path, "--json")
    assert "doubts" not in json.loads(done.stdout) and not done.stderr
