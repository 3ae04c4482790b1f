"""Whole screens, compared with the text files in screens/.

After a change that is meant to show, rewrite the files and read their diff:

    REWRITE_SCREENS=1 python3 -m pytest tests/ui/test_screens.py && git diff tests/ui/screens
"""

import difflib
import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

import charted
import home
import numpy as np
import pytest
from helpers import ROOT, write_arrays
from screen import PATIENCE, Explorer
from watched import frame

EXPECTED = Path(__file__).parent / "screens"
REWRITE = bool(os.environ.get("REWRITE_SCREENS"))
SETTLED_SECONDS = 3  # only for a rewrite, which has no screen to wait for
SMALL, WIDE = (80, 24), (140, 36)
BOTH = [SMALL, WIDE]


@dataclass
class See:
    """Among the keys: wait for this text, since the next key needs what a job is reading."""

    text: str


# A source writes its files into the folder where the explorer runs, and returns the arguments.
# They are relative, so that no screen shows where the folder is.


def sample(*names):
    def copy(lab):
        for name in names:
            shutil.copy(ROOT / "data" / name, lab.folder)
        return names

    return copy


def cut_short(lab):
    arrays = {"encoder.weight": np.arange(6, dtype=np.float32), "decoder.weight": (100,)}
    path = write_arrays(lab.folder / "cut.safetensors", arrays)
    path.write_bytes(path.read_bytes()[:-50])
    return [path.name]


def unhealthy(lab):
    ramp = np.arange(1, 49, dtype=np.float32).reshape(6, 8) / 16
    arrays = {f"layers.{i}.weight": ramp.copy() for i in range(3)}
    arrays["layers.1.weight"][2, 3] = np.nan
    arrays["layers.2.weight"][4, 5] = np.inf
    return [write_arrays(lab.folder / "nan.safetensors", {**arrays, "head.weight": (6, 8)}).name]


def wide_names(lab):
    names = [
        "编码器.权重",
        "编码器.bias",
        "émoji🙂.weight",
        "cafe\u0301.weight",
        "長" * 60 + ".weight",
    ]
    arrays = {name: np.arange(3 + i, dtype=np.float32) for i, name in enumerate(names)}
    return [write_arrays(lab.folder / "模型.safetensors", arrays).name]


def paused_run(lab, **marks):
    """An agent that tells of twelve steps and then stays paused."""
    status = {"state": "paused", "step": 12, "counts": "optimizer", "seconds": 0.25}
    process = {"pid": 7, "command": "train.py --lr 3e-4"}
    modules = ["encoder", "decoder", "head"]
    tensors = [{"path": f"{name}.weight", "dtype": "f32", "shape": [8, 4]} for name in modules]
    events = b""
    for step in range(1, 13):
        running = {**status, "state": "running", "step": step}
        scalars = {"loss": 4 / step, "accuracy": step / 16}
        rows = [[name, 4 + i, (1 + i) / step, 1e-6, 0.25] for i, name in enumerate(["", *modules])]
        events += frame({"event": "step", "status": running, "scalars": scalars})
        events += frame({"event": "sample", "step": step, "modules": rows, **marks})
    lab.mock(
        {
            "hello": frame({"protocol": 1, "process": process, "status": status}),
            "models": frame({"models": [{"name": "Net", "params": 96}]}),
            "structure": frame({"step": 12, "document": {"tenscope": 1, "tensors": tensors}}),
            "subscribe": events + frame({"reply": "subscribe", "status": status}),
        }
    )
    return ["attach", "7"]


def marked_run(lab):
    return paused_run(lab, clipped=True, evaluation=True, left_out="no figures for 'w': it is gone")


def saved_run(lab):
    return [charted.saved_run(lab.folder / "run", charted.records(), snapshots=(250, 1000)).name]


def furnished(lab):
    home.furnish(lab)
    return []


ONNX, GGUF = sample("digits.onnx"), sample("digits.gguf")
QUANTIZED = sample("digits.pt", "digits.gguf")
FIND = "/layers.0.attn.q_proj.weight\r"
OPEN = FIND + "\r"
SHAPES = ["4", See("Memory")]  # the plan shows once the shapes have been inferred
PLACE = "p*=cuda:0 language_model=cuda:1\rCcpu=1MiB cuda:0=1MiB cuda:1=1MiB\r"

# name, source, keys, sizes. A plan is given capacities, or it would show this machine's memory.
SCREENS = [
    ("tree", ONNX, [], BOTH),
    ("tree-tensor", ONNX, [FIND], BOTH),
    ("tree-by-size", ONNX, ["cssf+"], [SMALL]),
    ("modalities", ONNX, ["m"], BOTH),
    ("details", ONNX, [FIND, "i"], [SMALL]),
    ("search", ONNX, ["c/layers.2 up_"], BOTH),
    ("search-no-match", ONNX, ["/nothing"], [SMALL]),
    ("summary", ONNX, ["2"], BOTH),
    ("summary-statistics", ONNX, ["2a"], BOTH),
    ("summary-filter", ONNX, ["2fattn [32,"], BOTH),
    ("summary-sorted", GGUF, ["2sssS"], [SMALL]),
    ("graph", ONNX, ["3"], BOTH),
    ("graph-residual", ONNX, [*SHAPES, "1/layers.0.attn.o_proj\ro]"], BOTH),
    ("graph-listing", ONNX, [*SHAPES, "3V"], BOTH),
    ("graph-boxes", ONNX, [*SHAPES, "3VV"], BOTH),
    ("graph-boxes-layer", ONNX, [*SHAPES, "3VV/attn.q_proj\r\x7f"], [SMALL]),
    ("graph-boxes-attention", ONNX, [*SHAPES, "3VV/attn.q_proj\rl"], BOTH),
    ("trace", ONNX, [*SHAPES, "3/Conv 48\rt"], BOTH),
    ("plan", ONNX, [*SHAPES, "Ccpu=1MiB\r"], BOTH),
    ("plan-placed", ONNX, [*SHAPES, ":\x15batch=64\r", See("68.7 M FLOPs"), PLACE], BOTH),
    ("health", ONNX, ["5"], [SMALL]),
    ("health-findings", unhealthy, ["5"], BOTH),
    ("info", GGUF, ["6"], BOTH),
    ("diff", QUANTIZED, [], BOTH),
    ("diff-flat", QUANTIZED, [See("28 changed"), "ft0.004\r"], [SMALL]),
    ("diff-prompt", ONNX, ["Dother.gguf"], [SMALL]),
    ("help", ONNX, ["?"], BOTH),
    ("text", ONNX, [OPEN], BOTH),
    ("text-slice-prompt", ONNX, [OPEN, ":2, :8"], [SMALL]),
    ("text-bad-slice", ONNX, [OPEN, ":99\r"], [SMALL]),
    ("grid", ONNX, [OPEN, "\t"], BOTH),
    ("grid-nan", unhealthy, ["5", See("NaN"), "/layers.1\r\r"], [SMALL]),
    ("heatmap", ONNX, [OPEN, "\t\t"], BOTH),
    ("histogram", ONNX, [OPEN, "\t\t\t"], BOTH),
    ("profile", ONNX, [OPEN, "\t\t\t\t"], BOTH),
    ("map", ONNX, ["9"], BOTH),
    ("damaged-tree", cut_short, [], BOTH),
    ("damaged-tensor", cut_short, ["/decoder.weight\r\r"], [SMALL]),
    ("wide-names-tree", wide_names, [], BOTH),
    ("wide-names-summary", wide_names, ["2"], BOTH),
    ("start", furnished, [], BOTH),
    ("start-marked", furnished, [See("checkpoint-1000"), "check\t\x1b[B"], [SMALL]),
    ("start-typed", furnished, ["hf://Qwen/Qwen3-8B"], [SMALL]),
    ("start-no-model", furnished, ["tokens"], [SMALL]),
    ("live", paused_run, ["8"], BOTH),
    ("live-marked", marked_run, ["8"], BOTH),
    ("run", saved_run, ["]"], BOTH),
]
CASES = {
    f"{name}.{size[0]}x{size[1]}": (source, keys, size)
    for name, source, keys, sizes in SCREENS
    for size in sizes
}


def wait_for(ui, expected):
    """The screen, once it is the expected one or there is no more hope of that."""
    patience = SETTLED_SECONDS if REWRITE else PATIENCE
    deadline = time.monotonic() + patience
    screen = ui.text()
    while screen != expected and time.monotonic() < deadline:
        time.sleep(0.02)
        before, screen = screen, ui.text()
        if REWRITE and screen != before:
            deadline = time.monotonic() + patience
    return screen


@pytest.mark.parametrize("case", CASES)
def test_screen(case, lab):
    source, keys, size = CASES[case]
    path = EXPECTED / f"{case}.txt"
    expected = path.read_text(encoding="utf-8") if path.exists() else ""
    arguments = source(lab)
    folder = lab.folder if arguments else home.work(lab)
    with Explorer(*arguments, size=size, env=home.environment(lab), cwd=folder) as ui:
        ui.see("Tree" if arguments else "Open which model?")
        for step in keys:
            if isinstance(step, See):
                ui.see(step.text)
            else:
                ui.type(step)
        screen = wait_for(ui, expected)
        if REWRITE:
            path.write_text(screen, encoding="utf-8")
        elif screen != expected:
            rows = expected.splitlines(), screen.splitlines()
            diff = difflib.unified_diff(*rows, path.name, "the screen", lineterm="")
            pytest.fail("\n".join([*diff, ui.errors()]), pytrace=False)
        if not arguments:  # q is text there
            ui.until(lambda: ui.keys("Escape") or ui.status() is not None, "it to quit")


def test_every_expected_screen_has_a_case():
    assert {path.stem for path in EXPECTED.iterdir()} == set(CASES)
