"""Heads and tokens in the grid and the heatmap, and the keys that step through layers."""

import re

from attention_models import write_gpt2, write_mixture
from helpers import write_arrays
from screen import Explorer

UNDERLINE = re.compile(r"\x1b\[(\d+;)*4m")


def open_in_grid(ui, name):
    ui.see("Tree")
    ui.find(name)
    ui.keys("Enter")
    ui.see("Histogram")
    ui.keys("Tab")


def rows_with(ui, pattern):
    return [line for line in ui.text().splitlines() if re.search(pattern, line)]


def test_heads_are_named_and_ruled_off_down_the_side(tmp_path):
    write_mixture(tmp_path / "model")
    with Explorer(tmp_path / "model", size=(80, 24)) as ui:
        open_in_grid(ui, "0.self_attn.q_proj.weight")
        ui.see("head 0  0 │", "head 1  8 │", "head 2 16 │", "head 0  [0, 0]")
        lines = zip(ui.text().splitlines(), ui.text(colours=True).splitlines(), strict=False)
        assert [plain.split()[0] for plain, raw in lines if UNDERLINE.search(raw)] == ["7", "15"]
        ui.type(":::-3\r")
        ui.see("head 3  0 │", "head 2  3 │", "head 1  6 │", "head 0  8 │")
        ui.keys("Tab")
        ui.see("head 3", "head 2", "head 1", "head 0", without=["│"])


def test_a_fused_head_is_a_search_and_a_slice_away(tmp_path):
    weight = write_gpt2(tmp_path / "model")["h.0.attn.c_attn.weight"]
    with Explorer(tmp_path / "model") as ui:
        open_in_grid(ui, "0.attn.c_attn.weight")
        ui.type(":head=3\r")
        ui.see("[32, 24]", "q3", "k3", f"│ {weight[0, 56]: .4f}")
        ui.type("/2, 17\r")
        ui.see("v3  tensor [2, 89]  slice [2, 17]")
        ui.keys("Tab")
        ui.until(lambda: rows_with(ui, r"q3 +k3 +v3") and not rows_with(ui, "│"), "the heatmap")


def test_tokens_label_their_rows_through_a_slice(tmp_path):
    write_gpt2(tmp_path / "model")
    with Explorer(tmp_path / "model", size=(80, 24)) as ui:
        open_in_grid(ui, "wte.weight")
        ui.until(
            lambda: rows_with(ui, r'^ " Paris" +1 │') and rows_with(ui, r'"\\n" +5 │'), "labels"
        )
        ui.type(":2:6\r")
        ui.until(lambda: rows_with(ui, r'^ " Rome" +0 │'), "the slice's labels")
        ui.keys("Tab")
        ui.see('" Rome"', '"]"', without=["│"])
        ui.keys("BTab")
        ui.type("a1, 0\r")
        ui.until(lambda: rows_with(ui, r'" Rome" +"," +"]"') and rows_with(ui, "│"), "columns")


def test_braces_keep_the_view_the_slice_and_the_cursor(tmp_path):
    arrays = write_gpt2(tmp_path / "model")
    with Explorer(tmp_path / "model") as ui:
        open_in_grid(ui, "0.attn.c_proj.weight")
        ui.type(":head=1\r/3, 4\r")
        ui.see("tensor [11, 4]")
        ui.type("{")
        ui.see("no earlier layer has this tensor")
        for key, layer in ("}", 1), ("}", 2), ("{", 1):
            ui.type(key)
            name = f"h.{layer}.attn.c_proj.weight"
            ui.see(f"{name}[head=1]", "tensor [11, 4]", f"{arrays[name][11, 4]:.4f}", "│")


def test_braces_cross_stages_and_pass_layers_without_the_tensor(tmp_path):
    names = ["layer1.0.side.0", "layer1.0.side.1", "layer1.1.conv", "layer2.0.side.0", "fc"]
    source = write_arrays(tmp_path / "w.safetensors", {f"{name}.weight": (2,) for name in names})
    with Explorer(source) as ui:
        open_in_grid(ui, "layer1.0.side.0.weight")
        ui.type("}")
        ui.see("layer2.0.side.0.weight")
        ui.type("}")
        ui.see("no later layer has this tensor")
        ui.type("J}")
        ui.see("fc.weight", "this tensor is in no layer")
