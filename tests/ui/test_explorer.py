"""The tree, summary, info and text screens, and the terminal around them."""

import json
import os
import random
import re
import shlex
import signal

import numpy as np
import pytest
from helpers import BINARY, FIXTURES, ROOT, output, write_arrays, write_header
from screen import Explorer

SAMPLE = ROOT / "data" / "digits.onnx"
PRINTS = FIXTURES / "core" / "prints.safetensors"
Q_PROJ = "language_model.layers.2.attn.q_proj.weight"


def pytorch_line(**options):
    cases = json.loads((FIXTURES / "core" / "prints.json").read_text())
    case = next(c for c in cases if c["tensor"] == "matrix" and c["options"] == options)
    return case["text"].splitlines()[0]


def test_the_demo_opens_on_a_folded_tree_with_frozen_marks():
    with Explorer("demo", size=(80, 24)) as ui:
        screen = ui.see("DigitNamer", "layers.0-3 ×4", "VisionEncoder frozen", "? help")
        assert "█" in screen


def test_expanding_and_collapsing():
    with Explorer(SAMPLE, size=(90, 150)) as ui:
        ui.keys("c")
        ui.see("▸ vision_tower", without=["conv1"])
        ui.keys("Down", "Right")
        ui.see("▸ conv1", without=["weight"])
        ui.keys("L")
        ui.see("f32 [16, 1, 3, 3]", "▸ language_model")
        ui.keys("Down", "Down", "Left", "Left", "Left")
        ui.see_cursor_on("vision_tower")
        ui.keys("c", "+")
        ui.see("layers.0-3", "conv1", without=["attn"])
        ui.keys("-")
        ui.see(without=["conv1"])
        ui.keys("e")
        assert ui.see("lm_head").count("q_proj") == 4


def test_the_side_pane_lists_like_layers_once(tmp_path):
    experts = {f"layers.{i}.experts.{k}.w": (3, 5) for i in range(40) for k in range(8)}
    source = write_arrays(tmp_path / "moe.safetensors", {**experts, "norm.w": (7,), "z": (1,)})
    with Explorer(source) as ui:
        pane = [row.split("│")[-1].split() for row in ui.see("322 tensors").splitlines()]
        start = pane.index(["layers.0-39", "×40"])
        assert pane[start + 1 : start + 4] == [
            ["experts.0-7", "×8"],
            ["w", "f32", "[3,", "5]"],
            ["norm.w", "f32", "[7]"],
        ]
        ui.resize(120, 11)
        ui.see("and 321 more")


def test_the_title_gives_the_parameters_apart_from_an_optimizers_state(tmp_path):
    arrays = {"model.weight": (740,), "optimizer.exp_avg": (90,), "rng": np.zeros(10, np.uint8)}
    with Explorer(write_arrays(tmp_path / "c.safetensors", arrays)) as ui:
        ui.see("740 params + 100 others", "740 in parameters", "100 in other arrays")


def test_tab_goes_round_the_screens():
    with Explorer(SAMPLE) as ui:
        screens = ["dtype", "plumbing", "Memory", "Nothing wrong", "Dtypes", "Most unusual"]
        for text in [*screens, "VisionEncoder"]:
            ui.keys("Tab")
            ui.see(text)


def test_sorting_folding_and_modalities():
    with Explorer(SAMPLE, size=(99, 32)) as ui:
        ui.keys("c", "s", "s")
        screen = ui.see("sorted by size")
        assert screen.index("language_model") < screen.index("▸ vision") < screen.index("▸ multi")
        ui.keys("f", "+")
        ui.see("layers.3", without=["×4"])
        ui.keys("m")
        ui.see("Modalities", "images", "Encoders", "Input Projections", "Language Model")


def test_search_reaches_inside_folds_and_escape_undoes_it():
    with Explorer(SAMPLE) as ui:
        ui.keys("c")
        ui.type("/layers.2.attn.q")
        ui.see_cursor_on("q_proj")
        ui.keys("Escape")
        ui.see("▸ language_model", without=["▸ q_proj"])
        ui.find("q_proj.weight")
        ui.keys("n", "n", "n", "N", "y")
        ui.see(f"copied: {Q_PROJ}")
        assert ui.until(ui.clipboard, "the clipboard") == Q_PROJ
        ui.see("f32 [32, 32] · 4.00 KiB", "trainable", "mean", "[[")
        ui.type("/nothing")
        ui.see("no match")


def test_the_summary_of_a_module_sorts_and_filters():
    with Explorer(SAMPLE, size=(99, 24)) as ui:
        ui.find("multi_modal")
        ui.keys("t")
        ui.see("4 tensors", "5,216 params (5,216 trainable), 20,864 bytes")
        ui.keys("f", "bias", "Enter")
        ui.see("96 params", without=[".weight"])
        ui.keys("s", "S")
        ui.see_cursor_on("up_proj.bias")
        ui.keys("BSpace", "BSpace")
        ui.see("VisionEncoder")
        ui.keys("2", "a")
        ui.see("mean", "std", "61,364 params")


def test_the_command_copied_from_a_filtered_summary_lists_the_same_rows():
    with Explorer(SAMPLE, size=(99, 24)) as ui:
        ui.find("layers.0-3")
        ui.keys("t", "f")
        ui.type("attn f32 [32,\r")
        shown = re.findall(r"layers\.\d\.\S+", ui.see("16 tensors"))
        ui.keys("Y")
        printed = output(*shlex.split(ui.until(ui.clipboard, "the clipboard"))[1:])
    assert len(shown) == 16 and re.findall(r"layers\.\d\.\S+", printed) == shown


def test_the_path_to_compare_with_completes(tmp_path):
    for name in ["base [1].safetensors", "tuned é.safetensors", "tuned è.safetensors"]:
        write_arrays(tmp_path / name, {"w": np.full(2, len(name), np.float32)})
    with Explorer(tmp_path / "tuned é.safetensors", env={"HOME": tmp_path}, size=(200, 20)) as ui:
        ui.see("Tree")
        ui.type("D~/t\t")
        ui.see(f"{tmp_path}/tuned  ", "tuned é.safetensors  ", "tuned è.safetensors")
        ui.keys("C-w")
        ui.type("base [\t\r")
        ui.see("1 changed")
        ui.type("D\x15~/tuned è.safetensors\r")
        ui.see("No difference")


def test_print_options_redraw_and_the_copied_command_prints_the_same():
    with Explorer(PRINTS) as ui:
        ui.find("matrix")
        ui.keys("Enter")
        ui.see(pytorch_line(), "Tensor[[40, 30], f32]", "precision 4")
        ui.keys("P")
        ui.see(pytorch_line(precision=5), "precision 5")
        ui.keys("p", "T")
        ui.see(pytorch_line(threshold=10000), "line 1 of 161")
        ui.keys("End")
        ui.see("]]", "Tensor[[40, 30], f32]")
        ui.keys("o", "o")
        ui.see(pytorch_line(precision=2, edgeitems=2), "o short")
        ui.keys("o", "o", "P", "P", "P", "P", "w", "w", "w", "x")
        ui.see(pytorch_line(precision=8, linewidth=50, sci_mode=True))
        ui.type(":99\r")
        ui.see("out of range")
        ui.keys("C-u", "2, ::-9", "Enter", "Y")
        screen = ui.see("matrix[2, ::-9]", "Tensor[[4], f32]")
        command = shlex.split(ui.until(ui.clipboard, "the clipboard"))
        assert all(line in screen for line in output(*command[1:]).splitlines())


def test_wide_lines_scroll_sideways(tmp_path):
    path = write_arrays(tmp_path / "m", {"w": np.arange(1000, 1040)})
    with Explorer(path, size=(80, 24)) as ui:
        ui.keys("Down", "Enter", *["W"] * 20)
        ui.see("[1000, ", without=["1039"])
        ui.keys(*["L"] * 6)
        ui.see("1039]", without=["1000, "])


def test_the_full_print_of_a_huge_tensor_does_not_block(tmp_path):
    size = 128256 * 2048 * 2
    entry = {"dtype": "BF16", "shape": [128256, 2048], "data_offsets": [0, size]}
    path = write_header(tmp_path / "m", {"w": entry})
    with path.open("r+b") as file:
        file.seek(size - 2, os.SEEK_END)
        file.write(b"\xe0\x40")  # 7.0
    with Explorer(path, size=(80, 24)) as ui:
        ui.keys("Down", "Enter")
        ui.see("0., 7.]]")
        ui.keys("o", "o", "?")
        ui.see("ten times the threshold")
        ui.keys("?")
        ui.see("of 13,851,649")
        ui.keys("End")
        ui.see("0., 7.]]")


def test_info_is_browsable_and_searchable():
    with Explorer(ROOT / "data" / "digits.gguf") as ui:
        ui.keys("6")
        ui.see("bits per weight", "q8_0", "general.architecture")
        ui.find('"z"')
        ui.see_cursor_on('16  "z"')


def test_the_mouse():
    with Explorer(SAMPLE, size=(90, 24)) as ui:
        ui.keys("c")
        ui.see("▸ language_model")
        ui.click(20, 8)
        ui.see_cursor_on("language_model")
        ui.click(20, 8)
        ui.see("▾ language_model")
        ui.click(12, 1)
        ui.see("vision_tower.conv1.weight")
        ui.click(20, 10, button=65)
        ui.see("shape", without=["vision_tower.conv1.weight"])


def test_the_side_pane_gives_way_on_a_resize():
    with Explorer(SAMPLE, size=(160, 40)) as ui:
        ui.see("│ digits.onnx")
        ui.resize(80, 24)
        ui.see("q quit", without=["│ digits.onnx"])
        ui.keys("i")
        ui.see("61,364 params", "Esc back")


def test_a_half_downloaded_model_says_so(tmp_path):
    path = write_arrays(tmp_path / "m", {"a.weight": (2,), "b.weight": (100,)})
    path.write_bytes(path.read_bytes()[:-50])
    with Explorer(path) as ui:
        ui.see("no data", "1 problem", "cut short")


def test_a_source_that_cannot_be_opened_ends_with_one_line(tmp_path):
    with Explorer(tmp_path / "absent", status=2) as ui:
        ui.until(lambda: ui.status() is not None, "it to end")
        assert ui.errors() == f"tenscope: {tmp_path}/absent: no such file or directory\n"


@pytest.mark.parametrize("change", ["cut short", "replaced", "deleted"])
def test_a_file_that_changes_gives_a_message_and_reloads(tmp_path, change):
    path = write_arrays(tmp_path / "m", {"a": np.int8([1]), "w": np.int8([11, 12])})
    with Explorer(path, size=(99, 24)) as ui:
        ui.see("i8 [2]")
        if change == "cut short":
            os.truncate(path, 10)
        elif change == "replaced":
            write_arrays(tmp_path / "new", {"w": (2,)}).rename(path)
        else:
            path.unlink()
        ui.keys("End", "Enter")
        ui.see("after it was opened", change.split()[0], "Press r to reload")
        write_arrays(path, {"w": np.int8([21, 22, 23]), "x": (1,)})
        ui.keys("r")
        ui.see("[21, 22, 23]")
        ui.keys("BSpace")
        ui.see_cursor_on("i8 [3]")


def test_hostile_and_wide_names_stay_text_and_stay_aligned(tmp_path):
    names = ["evil\x1b[2J\x1b]0;owned\x07", "模型🙂", "x" * 10000, "it's $(id)"]
    path = write_arrays(tmp_path / "m", dict.fromkeys(names, (3,)))
    with Explorer(path) as ui:
        ui.see(r"evil\x1b[2J\x1b]0;owned\x07", "模型🙂", "xxx…")
        assert "owned" not in ui.tmux("display", "-p", "#{pane_title}")
        ui.find("it's")
        ui.keys("Enter", "Y")
        assert shlex.split(ui.until(ui.clipboard, "the clipboard"))[-1] == names[-1]


@pytest.mark.parametrize(
    "env", [{"TERM": "xterm"}, {"TERM": "screen"}, {"TERM": "vt100"}, {"LC_ALL": "C"}]
)
def test_plainer_terminals(env):
    with Explorer(SAMPLE, env=env, size=(80, 24)) as ui:
        ui.see("vision_tower", "q quit")
        ui.keys("3")
        screen = ui.see("letters", "155 ops")
        assert screen.isascii() == (env in ({"LC_ALL": "C"}, {"TERM": "vt100"}))


@pytest.mark.parametrize("term", ["xterm-of-the-future", "tmux-of-the-future"])
def test_a_terminal_that_the_host_lacks_gets_a_stand_in(term):
    with Explorer("demo", env={"TERM": term}) as ui:
        ui.see("vision_tower", "q quit")
        assert "38;5" in ui.text(colours=True)


def test_no_color():
    with Explorer(SAMPLE, env={"NO_COLOR": "1"}) as ui:
        ui.see("vision_tower")
        assert "38;5" not in ui.text(colours=True)


@pytest.mark.parametrize("term", ["dumb", "no-such-terminal"])
def test_a_terminal_without_a_screen_gets_the_tree(term):
    with Explorer(SAMPLE, env={"TERM": term}) as ui:
        ui.see("DigitNamer (61,364 params")
        assert term in ui.errors()


def start_in_shell(ui):
    """Starts the explorer as a job of the shell, and returns its process id."""
    ui.see("ready>")
    pid = ui.folder / "pid"
    ui.type(f"before=$(stty -g); sh -c 'echo $$ >{pid}; exec \"$@\"' - {BINARY} demo\r")
    ui.see("q quit")
    return int(pid.read_text())


def assert_restored(ui):
    ui.see("ready>", without=["q quit"])
    ui.type('[ "$before" = "$(stty -g)" ] && echo same-$((1 + 1))\r')
    ui.see("same-2")
    flags = ui.tmux("display", "-p", "#{alternate_on}#{mouse_any_flag}#{cursor_flag}")
    assert flags.strip() == "001"


@pytest.mark.parametrize("way", ["q", "C-c", signal.SIGTERM, signal.SIGHUP, signal.SIGABRT])
def test_the_terminal_is_restored_on_every_way_out(way):
    with Explorer(shell=True) as ui:
        pid = start_in_shell(ui)
        ui.keys(way) if isinstance(way, str) else os.kill(pid, way)
        assert_restored(ui)


def test_suspend_and_resume():
    with Explorer(shell=True) as ui:
        start_in_shell(ui)
        ui.keys("C-z")
        assert_restored(ui)
        ui.type("fg\r")
        ui.see("q quit")
        ui.keys("2")
        ui.see("vision_tower.conv1.weight")


def test_a_hang_up_ends_the_process():
    def running(pid):
        try:
            with open(f"/proc/{pid}/stat") as status:
                return status.read().split()[2] != "Z"
        except OSError:
            return False

    with Explorer(shell=True) as ui:
        pid = start_in_shell(ui)
        ui.tmux("kill-server")
        ui.until(lambda: not running(pid), "the process to end")


KEYS = [
    *"12345677jjjjklllhgGyYrnNivoLH*+-ecsSmtfa[]];wpFbJKPxTEWMA0<>?V",
    *["\r"] * 8,
    *["\t"] * 5,
    *["\x7f"] * 4,
    *[" ", "/w\r\x7f", ":batch=3\r\x1b\x1b", ":0, ::2\r\x1b\x1b", "\x1b[6~", "\x1b[5~"],
    *["Ca=1MiB b=99KiB\r\x1b\x1b", ":weight=w\r\x1b\x1b", "D\x17\t\x17\x1b\x1b"],
]


@pytest.mark.parametrize("seed", range(int(os.environ.get("MONKEYS", "4"))))
def test_random_keys_clicks_and_sizes(seed):
    rng = random.Random(seed)
    source = [SAMPLE, PRINTS, SAMPLE, FIXTURES / "core" / "types.safetensors"][seed % 4]
    with Explorer(source, ROOT / "data" / "digits.gguf") as ui:
        ui.see("Diff")
        for _ in range(60):
            ui.fumble(rng, KEYS)
        assert ui.status() is None, ui.errors()


@pytest.mark.parametrize("seed", range(int(os.environ.get("MONKEYS", "2"))))
def test_random_keys_clicks_and_sizes_among_boxes(seed):
    rng = random.Random(seed)
    keys = [*"jjjkkhhllgG<>pfbvnyY[];", *["\r", "\x7f"] * 4, "VVV", "/mul\r", "\x1b[6~", "\x1b[5~"]
    with Explorer(SAMPLE) as ui:
        ui.type("3VV")
        ui.see("╭───┴")
        for _ in range(40):
            ui.fumble(rng, keys)
        assert ui.status() is None, ui.errors()


def test_a_dump_is_piped_into_the_explorer():
    with Explorer(shell=True) as ui:
        ui.type(f"{BINARY} dump {SAMPLE} | {BINARY} -\r")
        ui.see("conv1", "q quit")
        ui.keys("r")
        ui.see("conv1", "reloaded")
