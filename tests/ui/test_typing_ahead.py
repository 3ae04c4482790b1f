"""Keys that arrive together, or before their screen is ready."""

import subprocess

import numpy as np
import pytest
from helpers import ROOT, write_arrays
from screen import Explorer

DATA = ROOT / "data"


def test_a_click_in_one_write_with_a_search():
    with Explorer(DATA / "digits.pt", size=(200, 50)) as ui:
        ui.see("Tree")
        for key in "reG":
            ui.type(key)
        ui.type("/conv1\r" + ui.click_text(30, 2) + "y")
        ui.until(ui.clipboard, "the copy")  # the message may give way to that of the reload
        assert ui.status() is None, ui.errors()


def test_a_click_acts_on_the_screen_that_the_keys_before_it_lead_to(tmp_path):
    path = tmp_path / "m.safetensors"
    write_arrays(path, {f"t{i:03}": np.ones(2, np.float32) for i in range(200)})
    with Explorer(path) as ui:
        ui.see("Tree")
        ui.type("2" + ui.click_text(3, 8) + "y")
        row = ui.see("copied: ").splitlines()[8]
        assert ui.clipboard() == row.split()[0]


@pytest.mark.parametrize(
    ("source", "keys", "row"),
    [
        ("digits.gguf", "6/architecture\r", "general.architecture"),
        ("digits.onnx", "4/Softmax\r", "Softmax"),
    ],
)
def test_a_search_waits_for_its_screen(source, keys, row):
    with Explorer(DATA / source) as ui:
        ui.see("Tree")
        ui.type(keys)
        ui.see_cursor_on(row)


@pytest.mark.parametrize("keys", ["5/q", "3/q"])
def test_text_for_an_empty_screen_is_no_command(tmp_path, keys):
    path = tmp_path / "m.safetensors"
    write_arrays(path, {"w": np.arange(4, dtype=np.float32)})
    with Explorer(path) as ui:
        ui.see("Tree")
        ui.type(keys)
        ui.see("> q   there is nothing here")
        ui.type("\r1")
        ui.see("f32 [4]", without=["nothing here"])


def test_a_prompt_outlives_a_reload():
    with Explorer(DATA / "digits.onnx") as ui:
        ui.see("Tree")
        ui.type("r/se")
        ui.see("has changed")
        ui.type("q")
        ui.see("/seq")


def test_a_copied_name_has_no_control_characters(tmp_path):
    path = tmp_path / "m.safetensors"
    write_arrays(path, {"é\x1b[201~\nrm\x9b": np.ones(2, np.float32)})
    with Explorer(path) as ui:
        ui.see("Tree")
        ui.type("2y")
        ui.see("copied: ")
        assert ui.clipboard() == r"é\x1b[201~\nrm\u009b"
        ui.type("\rY")
        ui.see("copied: tenscope")
        assert ui.clipboard().isprintable()


def test_keys_that_wait_go_on_through_a_page_that_one_of_them_opens():
    with Explorer(DATA / "digits.onnx") as ui:
        ui.see("Tree")
        ui.type("3")
        ui.see("image")
        ui.type("ijiijq")  # each j waits until the page before it is drawn
        ui.until(lambda: ui.status() is not None, "it to quit")


def test_escape_held_down_does_not_freeze_the_screen():
    with Explorer(DATA / "digits.onnx", size=(30, 8)) as ui:
        ui.see("Tree")
        repeats = f"while tmux -S {ui.folder}/socket send-keys Escape; do :; done"
        with subprocess.Popen(["sh", "-c", repeats], stderr=subprocess.DEVNULL) as held:
            try:
                for height in (24, 32, 40):
                    ui.resize(120, height)
                    ui.until(lambda row=height - 1: "quit" in ui.text().split("\n")[row], "a frame")
            finally:
                held.kill()
