"""The Map screen: fitting, moving, and what it reads."""

import random
import re
import shlex

import numpy as np
import pytest
from helpers import output, write_arrays
from large_files import MIB, write_sparse
from mapped import decoder
from screen import Explorer
from servers import Server

SMALL = (80, 24)
DEAD = "model.layers.37.mlp.experts.down_proj"


@pytest.fixture(scope="module")
def mixture(tmp_path_factory):
    arrays = decoder(61, 256, width=8)
    arrays[DEAD][201] = 0
    path = tmp_path_factory.mktemp("map") / "mixture.safetensors"
    write_arrays(path, arrays)
    return path


@pytest.fixture
def pair(tmp_path):
    arrays = decoder(30)
    write_arrays(tmp_path / "a.safetensors", arrays)
    arrays = {name: array * np.float32(1.01) for name, array in arrays.items()}
    arrays["model.layers.22.self_attn.v_proj.weight"] *= 1.25
    arrays["model.layers.3.mlp.up_proj.weight"] *= 1.1
    write_arrays(tmp_path / "b.safetensors", arrays)
    return tmp_path / "a.safetensors", tmp_path / "b.safetensors"


def open_map(ui):
    ui.see("9 Map")
    ui.keys("9")


@pytest.mark.parametrize("env", [{}, {"NO_COLOR": "1"}])
def test_one_dead_expert_of_fifteen_thousand_stays_visible(mixture, env):
    with Explorer(mixture, size=SMALL, env=env) as ui:
        open_map(ui)
        ui.keys("V")
        ui.see(f"{DEAD}[201]", " 240 ", "37 #201 e_down", without=["reading"])
        ui.keys("g")
        rows = ui.see("model.layers.", without=[f"{DEAD}[201]"]).splitlines()[4:20]
        assert [row.split()[0] for row in rows[::5]] == ["0-3", "20-23", "40-43", "60"]
        assert [(row.split()[0], row[6:59].count("0")) for row in rows if "0" in row[6:59]] == [
            ("36-39", 1)
        ]
        ui.keys("n", "Enter")
        ui.see("Heatmap", "[201]")


def test_zooming_shows_each_expert_and_keeps_the_labels(mixture):
    with Explorer(mixture, size=SMALL) as ui:
        open_map(ui)
        ui.see(f"{DEAD}[201]", without=["reading"])
        ui.type("V+")
        rows = ui.see(" 200 ", without=["36-39"]).splitlines()
        assert "201" in rows[3].split()
        ui.keys("Left", "Down")
        ui.until(lambda: re.search(r"layers\.38\.mlp\.experts\.\w+\[200\]", ui.text()), "a move")
        ui.type("-")
        ui.see("36-39")


def test_thirty_layers_and_the_worst_fit_one_screen(pair):
    with Explorer(*pair, size=SMALL) as ui:
        open_map(ui)
        text = ui.see("layers.22.self_attn.v_proj.weight", "error 0.2625", without=["·   ·"])
        for layer in range(30):
            assert re.search(rf" {layer}( +(1\.0|26|11)){{7}}", text), layer
        assert re.search(r"22 v +26\.\d\n.* 3 up +11\.1\n", text)
        ui.keys("Left", "Left", "Left")
        ui.see("model.layers.5.post_attention_layernorm.weight")
        ui.keys("n", "n")
        ui.see("model.layers.3.mlp.up_proj.weight")
        ui.click(len(text.splitlines()[4]) - 3, 4)
        ui.see("layers.22.self_attn.v_proj.weight")


def test_metrics_and_scales_and_the_copied_command(pair):
    with Explorer(pair[0], size=(140, 44)) as ui:
        open_map(ui)
        ui.type("mm")
        printed = output("map", pair[0], "--metric", "kurtosis").partition("\n\n")[0]
        ui.see(*printed.splitlines())
        ui.type("x")
        ui.see("by column")
        ui.type(f"D{pair[1]}\r")
        ui.see("error, in %", "Worst")
        ui.type("m")
        ui.see("bits of the second", "f32")
        ui.type("mY")
        copied = shlex.split(ui.until(ui.clipboard, "the clipboard"))
        assert copied == ["tenscope", "map", *map(str, pair), "--metric", "cosine"]


def test_a_second_source_that_does_not_open_leaves_the_first(pair):
    with Explorer(pair[0], size=SMALL) as ui:
        open_map(ui)
        ui.type("Dnowhere.gguf\r")
        ui.see("nowhere.gguf", "Most unusual")


def test_it_asks_before_a_download_and_has_metrics_that_need_none(tmp_path):
    write_sparse(tmp_path / "served" / "m.safetensors", {"big.weight": (16384, 16384)})
    with Server(tmp_path / "served") as server:
        env = {"HOME": tmp_path, "XDG_CACHE_HOME": tmp_path / "cache"}
        with Explorer(server.url("m.safetensors"), size=SMALL, env=env) as ui:
            open_map(ui)
            ui.see("would download about 1.00 GiB")
            ui.type("m")
            ui.see("bits 32", without=["would download", "d download"])
            ui.type("mm")
            ui.see("would download about 1.00 GiB")
        assert server.bytes < 2 * MIB


def test_any_key_at_any_size(mixture):
    rng = random.Random(0)
    keys = [
        "m",
        "M",
        "s",
        "e",
        "+",
        "-",
        "n",
        "N",
        "G",
        "g",
        "Up",
        "Down",
        "Left",
        "Right",
        "NPage",
    ]
    with Explorer(mixture) as ui:
        open_map(ui)
        for size in (1, 1), (9, 4), (20, 6), (45, 9), (250, 70):
            ui.resize(*size)
            ui.keys(*rng.choices(keys, k=15))
        ui.resize(*SMALL)
        ui.see("9 Map", "m metric")
