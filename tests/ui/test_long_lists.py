"""Search and filter on lists so long that the work goes on between frames.

Keys that are typed in one burst all arrive before any of that work is done, so these tests meet
the unfinished states on any machine.
"""

import os
import random
import re
import shlex

import pytest
from helpers import output, write_header
from screen import Explorer

LAYERS, EXPERTS = 400, 100
NEEDLES = [f"layers.{layer}.experts.7.needle" for layer in (150, 250, 390)]
SIZE = (99, 24)
ROWS = 19  # of the Summary's table, at that size
ESC = "\x1b"
TREE, SUMMARY = "1", "2"


def length_of(path):
    return 1 + sum(path.encode()) % 5


def write_model(file, needles):
    paths = [f"layers.{i}.experts.{k}.weight" for i in range(LAYERS) for k in range(EXPERTS)]
    header, end = {}, 0
    for path in [*paths, *needles]:
        start, end = end, end + length_of(path)
        header[path] = {"dtype": "I8", "shape": [end - start], "data_offsets": [start, end]}
    return write_header(file, header, bytes(end))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("long") / "long.safetensors", NEEDLES)


@pytest.fixture
def ui(model):
    with Explorer(model, size=SIZE) as ui:
        ui.see("Tree")
        yield ui


def paths_on(screen):
    return re.findall(r"layers\.\d+\.experts\.\d+\.\w+", screen)


def see_paths(ui, paths):
    ui.until(lambda: paths_on(ui.text()) == paths, paths)


@pytest.mark.parametrize(
    ("tab", "keys", "sign", "result"),
    [
        (TREE, "/nothing", "searching 0%", "no match"),
        (TREE, SUMMARY, "listing 0%", "dtype"),
        (SUMMARY, "fneedle", "filtering 0%", "3 tens"),
    ],
)
def test_a_frame_comes_before_the_work(ui, tab, keys, sign, result):
    ui.type(tab)
    ui.see("params" if tab == TREE else "dtype")
    written = ui.record()
    ui.type(keys)
    ui.see(result, without=[sign.split()[0]])
    ui.until(lambda: sign in written(), "the sign in an earlier frame")


@pytest.mark.parametrize("tab", [TREE, SUMMARY])
def test_keys_that_need_the_match_wait_for_it(ui, tab):
    ui.type(f"{tab}/needle\ry")
    ui.see(f"copied: {NEEDLES[0]}")
    ui.type("nnnNy")
    ui.see(f"copied: {NEEDLES[2]}")
    ui.type("N\r")
    ui.see(f"{NEEDLES[1]}  i8", "Heatmap")


def test_keys_behind_one_that_waits_keep_their_order(ui):
    ui.type("2/needle\rnjy")
    ui.see("copied: layers.250.experts.8.weight")


def test_an_edit_takes_the_place_of_the_search_before_it(ui):
    ui.type("/nothing")
    ui.see("no match")
    ui.type("\x15250 needle")
    ui.see_cursor_on("needle")
    ui.see(without=["no match", "searching"])
    ui.type("\ry")
    ui.see(f"copied: {NEEDLES[1]}")


def test_no_match_is_told_after_enter(ui):
    ui.type("/nothing\r")
    ui.see("no match for 'nothing'")


def test_escape_in_the_prompt_puts_the_list_back(ui):
    ui.type("c")
    before = ui.see("▸ layers.0", "▸ layers.19", "q quit", without=["▾ layers"])
    ui.type("/needle")
    ui.see_cursor_on("needle")
    ui.type(f" 390{ESC}")
    ui.until(lambda: ui.text() == before, "the list as it was")


def test_a_move_ends_the_search(ui):
    ui.type("2y")
    ui.see("copied: layers.0.experts.0.weight")
    ui.type("/needle\rjy")
    ui.see("copied: layers.0.experts.1.weight", without=["searching"])
    ui.type("ny")
    ui.see(f"copied: {NEEDLES[0]}")


def test_escape_ends_the_search_and_drops_the_keys_that_wait(ui):
    ui.type(SUMMARY)
    ui.see("dtype")
    ui.type(f"/needle\r\r{ESC}y")
    ui.see("copied: layers.0.experts.0.weight", "Summary", without=["searching"])


def test_the_filter_gives_the_rows_and_totals_of_the_command(ui):
    ui.type("2fexperts.42.\rsS")
    paths = [f"layers.{i}.experts.42.weight" for i in reversed(range(LAYERS))]
    params = sum(map(length_of, paths))
    ui.see(f"{LAYERS} tensors", "path↓", f"{params:,} params", without=["filtering", "sorting"])
    see_paths(ui, paths[: ROWS - 1])  # the filter has a row of its own
    ui.type("Y")
    printed = output(*shlex.split(ui.until(ui.clipboard, "the clipboard"))[1:])
    assert paths_on(printed) == paths


def test_a_long_sort_keeps_equal_rows_in_order(ui):
    ui.type("2ssS")
    ui.see("shape↓", without=["sorting"])
    paths = [f"layers.{i}.experts.{k}.weight" for i in range(5) for k in range(EXPERTS)]
    see_paths(ui, [path for path in paths if length_of(path) == 5][:ROWS])


def test_moves_wait_for_the_filtered_rows(ui):
    ui.type("2fneedle\rjjy")
    ui.see(f"copied: {NEEDLES[2]}")


def test_a_reload_before_the_first_rows(ui):
    ui.type("2r")
    ui.see("reloaded", "layers.0.experts.0.weight", without=["listing"])


def test_the_filter_outlasts_a_visit_to_another_screen(ui):
    ui.type("2fneedle\r6")
    ui.see("Dtypes")
    ui.type("2")
    ui.see("3 tensors")
    see_paths(ui, NEEDLES)
    ui.type(f"f 390{ESC}")
    ui.see("layers.0.experts.0.weight", without=["filter:", "filtering"])


def test_a_reload_in_the_middle_filters_the_new_model(tmp_path):
    file = write_model(tmp_path / "long.safetensors", NEEDLES)
    with Explorer(file, size=SIZE) as ui:
        ui.see("Tree")
        write_model(tmp_path / "new", NEEDLES[:2]).rename(file)
        ui.type("2fneedle\rr")
        ui.see("2 tensors")
        see_paths(ui, NEEDLES[:2])


KEYS = [*"122jkGgnnNysSecr?", "\r", "\x7f", "/needle\r", "/7", "fneedle\r", "f1", ESC * 2]


@pytest.mark.parametrize("seed", range(int(os.environ.get("MONKEYS", "2"))))
def test_random_keys_during_the_work(ui, seed):
    rng = random.Random(seed)
    for _ in range(25):
        ui.fumble(rng, KEYS)
    assert ui.status() is None, ui.errors()
