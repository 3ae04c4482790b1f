"""Goes to each screen, in each of its states. There it checks that all fits 80 columns, and sends
random keys, clicks and resizes. MONKEYS=N takes N seeds for each."""

import contextlib
import json
import os
import random
import re
import shutil
import string
import sys
from pathlib import Path

import charted
import graph_edits
import home
import mapped
import numpy as np
import pytest
import saved_passes
import token_files
import trainer_folders
from ggml_mock import build_library
from helpers import BINARY, FIXTURES, ROOT, write_arrays, write_document
from mock_hub import Hub
from screen import ESC, KEYS, Explorer

TRAINER = """
import itertools, time
import numpy as np
import tenscope

weights = {"layers": {str(i): {"weight": np.ones((40, 4))} for i in range(3)}}
tenscope.watch(weights, {"grad": weights})
for step in itertools.count(1):
    tenscope.step(loss=1 / step + 9 * (step % 50 == 0))
    time.sleep(0.02)
"""

# A source is a generator. It writes its files into the lab, and yields the explorer's arguments.


def sample(*names):
    def copy(lab):
        for name in names:
            shutil.copy(ROOT / "data" / name, lab.folder)
        yield names

    return copy


def damaged(lab):
    path = write_arrays(lab.folder / "cut.safetensors", {"a": (6, 8), "b": (100,)})
    path.write_bytes(path.read_bytes()[:-50])
    yield [path]


def mixtures(lab):
    arrays = mapped.decoder(6, 8, width=64)
    changed = {name: array * np.float32(1 + len(name) / 1000) for name, array in arrays.items()}
    yield [write_arrays(lab.folder / name, own) for name, own in (("a", arrays), ("b", changed))]


def edited_graph(lab):
    before = graph_edits.tower(9)
    after = before.copy()
    graph_edits.remove(after, next(n for n, op in before.ops.items() if op["type"] == "Relu"), None)
    nets = {"a": before, "b": after}
    yield [write_document(lab.folder / name, **net.document(None)[0]) for name, net in nets.items()]


def tokens(lab):
    (lab.folder / "model").mkdir()
    yield [token_files.write(lab.folder / "model")]


def timed_run(lab):
    phases = {"data": 0.06, "forward": 0.012, "backward": 0.024, "optimizer": 0.004, "other": 0}
    timed = [
        record if "event" in record else {**record, "seconds": 0.1, "phases": phases}
        for record in charted.records()
    ]
    yield [charted.saved_run(lab.folder / "run", timed, snapshots=(250, 1000))]


def saved(lab):
    yield [shutil.copytree(FIXTURES / "saved" / "format1", lab.folder / "saved")]


def checkpoints(lab):
    trainer_folders.write_run(lab.folder / "out", spoiled_from=300)
    yield [lab.folder / "out"] * 2


def diverging(lab):
    saved_passes.write_run(lab.folder / "a", saved_passes.forward())
    saved_passes.write_run(lab.folder / "b", saved_passes.forward(bug=0.01, noise=1e-7))
    yield ["a", "b"]


def on_hub(*names):
    def serve(lab):
        (lab.folder / "repository").mkdir()
        for name in names:
            sample = ROOT / "data" / f"digits{Path(name).suffix}"
            shutil.copy(sample, lab.folder / "repository" / name)
        with Hub() as hub:
            hub.publish("org/digits", lab.folder / "repository")
            lab.settings.update(HF_ENDPOINT=hub.origin, HF_HUB_OFFLINE="0")
            yield ["hf://org/digits", "--max-download", "1KiB"]

    return serve


def furnished(lab):
    home.furnish(lab)
    lab.cwd = home.work(lab)
    yield []


def processes(count, *arguments, **env):
    def start(lab):
        for rank in range(count):
            ranks = {"RANK": str(rank)} if env else {}
            lab.wire(lab.python(lab.write(TRAINER), **ranks, **env).pid).reach(2)
        yield arguments

    return start


def llama_cpp(lab):
    np.ones((10, 32), "f4").tofile(lab.folder / "mock.gguf")
    program = [sys.executable, "-IS", ROOT / "tests" / "ggml" / "program.py"]
    child = lab.spawn(*program, LD_PRELOAD=str(Path(BINARY).with_name("ggml-agent.so")))
    load = ["load", str(build_library(lab.paths)), "mock.gguf", False]
    for call in [load, *[["decode", [3, 1, 4], [0, 1, 2], 1]] * 3]:
        print(json.dumps(call), file=child.stdin, flush=True)
        child.line()
    yield ["attach"]


ONNX, GGUF = sample("digits.onnx"), sample("digits.gguf")
QUANTIZED = sample("digits.pt", "digits.gguf")
REMOTE, LIVE = on_hub("digits.onnx"), processes(1, "attach")
OPEN = "1/layers.0.attn.q_proj.weight\r\r"
EMBEDDING = "/embed_tokens.weight\r\r"

# name: the source, the keys that lead there, what it then shows, and the keys that open prompts
SCREENS = {
    "start": (furnished, "", "checkpoint-1000", ""),
    "start, marked": (furnished, "digits\t", "Compare", ""),
    "variants": (on_hub("d-Q4_0.gguf", "d-Q8_0.gguf"), "", "2 variants", "/"),
    "processes": (processes(2, "attach"), "", "which process?", ""),
    "overview": (GGUF, "", "4 layers", "/D"),
    "details": (ONNX, "/q_proj.weight\ri", "std", "/"),
    "help": (ONNX, "?", "Change what is shown", "/"),
    "summary": (ONNX, "2a", "std", "f"),
    "lanes": (ONNX, "3", "155 ops", ":"),
    "boxes": (ONNX, "3VV/attn.q_proj\r", "› attn", ":"),
    "built graph": (tokens, "3", "graph", ""),
    "trace": (ONNX, "3/Conv 48\rt", "Esc back", ":"),
    "plan": (GGUF, "4C2x2GiB\rm", "adamw", "CpO"),
    "health": (damaged, "5", "cut short", "/"),
    "info": (GGUF, "6", "Enter expand", "/"),
    "diff": (QUANTIZED, "", "28 changed", "t:O"),
    "graph diff": (edited_graph, "", "1 removed", "/"),
    "divergence": (diverging, "", "first divergence", "tO"),
    "map": (GGUF, "9", "m metric", "D"),
    "map of a diff, by experts": (mixtures, "9V+", "m metric", ""),
    "text": (ONNX, OPEN + "TT" + "E" * 8, "edge 11", ":"),
    "damaged tensor": (damaged, "/b\r\r", "1 problem", ""),
    "grid": (ONNX, "/conv1.weight\r\r\t", "step along", "/a"),
    "heatmap": (ONNX, OPEN + "\t\t", "▄", "/a:"),
    "histogram": (ONNX, OPEN + "\t\t\t", "log counts", ":"),
    "profile": (ONNX, OPEN + "\t\t\t\t", "peak", "/"),
    "tokens": (tokens, EMBEDDING + "\t", "Paris", "/:"),
    "question": (REMOTE, "5", "would download", ""),
    "question of a tensor": (REMOTE, OPEN + "\t\t", "would download", ""),
    "chart": (timed_run, "]", "▲ spike", ":"),
    "saved run": (saved, "1/layers.2\r", "saved run", "@"),
    "checkpoints": (checkpoints, "8", "7 Diff  8 Run", ":"),
    "live": (LIVE, "8", "loss", "B@W"),
    "live diff": (processes(1, "live:", "live:"), "8V", "+ zoom", ":"),
    "live tensor": (LIVE, "1/0.weight\r\r\t\t", "from step", "@:"),
    "live map": (LIVE, "9", "m metric", ""),
    "ranks": (processes(2, "attach", WORLD_SIZE="2"), "\r8", "rank 0 of 2", "B"),
    "llama.cpp": (llama_cpp, "8", "tokens_per_second", "@"),
}
each_screen = pytest.mark.parametrize("name", SCREENS)


@pytest.fixture
def visit(lab, tmp_path_factory):
    @contextlib.contextmanager
    def explore(name, **env):
        source, keys, shown, _ = SCREENS[name]
        lab.cwd, lab.paths = lab.folder, tmp_path_factory
        lab.settings = {**home.environment(lab), "TENSCOPE_PYTHON": "false", **env}
        with (
            contextlib.contextmanager(source)(lab) as arguments,
            Explorer(*arguments, size=(80, 24), env=lab.settings, cwd=lab.cwd) as ui,
        ):
            ui.until(lambda: re.search(r"Tree|\w\?", ui.text()), "the first screen")
            ui.type(keys)
            ui.see(shown)
            yield ui
            assert ui.status() is None, ui.errors()
            ui.until(lambda: ui.type(ESC * 3 + "q") or ui.status() is not None, "it to quit")

    return explore


def assert_whole(screen, rows):
    for row in rows:
        assert "…" not in screen.splitlines()[row], screen


@each_screen
def test_tabs_footer_prompts_and_help_fit_80_columns(visit, name):
    with visit(name) as ui:
        screen = ui.see()
        assert_whole(screen, [1, -1])
        if " Tree" in screen:
            assert "9 Map" in screen
        for key in SCREENS[name][3]:
            ui.type(key + "\x15")
            ui.until(lambda: ui.tmux("display", "-p", "#{cursor_flag}") == "1\n", "the prompt")
            assert_whole(ui.see(), [-1])
            ui.keys("Escape")
            ui.until(lambda: ui.tmux("display", "-p", "#{cursor_flag}") == "0\n", "its end")
        if "? help" in screen:
            ui.resize(80, 400)
            ui.type("?")
            help_screen = ui.see("Go elsewhere", "Elsewhere: The start screen", "Esc back  / s")
            assert_whole(help_screen, range(1, 400))


def test_help_has_only_the_meaning_that_a_key_has_on_this_screen(visit):
    with visit("histogram") as ui:
        ui.resize(80, 400)
        ui.type("?")
        here, _, elsewhere = ui.see("Elsewhere: Profile").partition("Elsewhere")
        assert "linear or logarithmic counts" in here and "collapse all" in elsewhere
        assert "the next screen" not in here and "then the profile" in here


def test_an_error_that_is_too_long_for_its_prompt_stands_above_it(visit):
    with visit("plan") as ui:
        ui.type("O\x15--context 32k --batch 4 --train adamw --mixed --lora many\r")
        rows = ui.see("--lora many", "'many'").splitlines()
        assert rows[-1].endswith("--lora many") and "…" not in "".join(rows[-3:])


# Going back from a picker quits, and a slash on the start screen would begin a path.
PICKER_KEYS = [key for key in KEYS if ESC not in key and key[0] not in "/\x7f"]


@each_screen
@pytest.mark.parametrize("seed", range(int(os.environ.get("MONKEYS", "1"))))
def test_random_keys_clicks_and_sizes(visit, name, seed):
    rng = random.Random(f"{name} {seed}")
    way_back = SCREENS[name][1].replace("q_proj", "k_proj")
    is_picker = name in ("start", "start, marked", "variants", "processes")
    keys = PICKER_KEYS if is_picker else KEYS
    with visit(name, COLORTERM=rng.choice(["", "truecolor"])) as ui:
        for burst in range(1, 17):
            ui.fumble(rng, keys)
            if burst % 4 == 0 and not is_picker:
                ui.type(ESC * 3 + rng.choice(string.digits[1:]) * (burst == 12) + way_back)
