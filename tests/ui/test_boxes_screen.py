"""The graph screen as boxes and arrows."""

import shlex

from helpers import ROOT, output
from screen import Explorer

SAMPLE = ROOT / "data" / "digits.onnx"
ATTENTION = "3VV/attn.q_proj\r"


def test_the_cursor_follows_edges_and_goes_in_and_out():
    with Explorer(SAMPLE, size=(90, 40)) as ui:
        ui.type(ATTENTION)
        ui.see("language_model › layers.0 › attn")
        for keys, title in ("ll", "v_proj"), ("j", "Attention"), ("k", "v_proj"), ("G", "o_proj"):
            ui.type(keys + "y")
            ui.see_cursor_on(title)
        ui.keys("Enter")
        ui.see("Tensor[[32, 32], f32]")
        ui.keys("BSpace", "BSpace")
        ui.see("(+)◂")
        ui.see_cursor_on("▸ attn")
        ui.keys("BSpace")
        ui.see_cursor_on("layers.0-3 ×4")


def test_the_place_is_kept_from_view_to_view_and_at_any_size():
    with Explorer(SAMPLE, size=(90, 40)) as ui:
        ui.type(ATTENTION + "jV")
        ui.see("●─┴─╯")
        ui.see_cursor_on("Attention")
        ui.keys("V")
        ui.see("[Forward]", without=["●"])
        ui.resize(1, 1)
        ui.type("Vjk<>")
        ui.resize(40, 12)
        ui.see("› attn")
        ui.see_cursor_on("▸ Attention")


def test_the_copied_command_prints_the_level():
    with Explorer(SAMPLE, size=(90, 60)) as ui:
        ui.type(ATTENTION + "j\rY")
        command = shlex.split(ui.until(ui.clipboard, "the clipboard"))
        text = output(*command[1:])
        assert "attn › Attention\n" in text and "Softmax" in text


def test_a_click_selects_a_box_and_a_second_opens_it():
    with Explorer(SAMPLE, size=(90, 40)) as ui:
        ui.type("3VV")
        rows = ui.see("╭───┴", "▸ language_model").splitlines()
        y = next(y for y, row in enumerate(rows) if "▸ language_model" in row)
        x = rows[y].index("language_model")
        ui.click(x, y)
        ui.see_cursor_on("language_model")
        ui.click(x, y)
        ui.see("graph › language_model")
