"""The explorer on remote sources: what it shows of downloads, and when it asks first."""

import os
import random
import re
import shutil

import numpy as np
import pytest
from helpers import ROOT, write_arrays
from large_files import MIB, write_sparse
from onnx_files import field, node, port, write
from screen import Explorer
from servers import Server, stall, status

HEADERS = 2 * MIB  # more than opening, and a few previews, fetch
SHAPES = {"big.weight": (16384, 16384), "mid.weight": (1024, 1024), "small.weight": (4, 4)}
SMALL = (80, 24)
ASKS = "would download"


@pytest.fixture
def server(tmp_path):
    write_sparse(tmp_path / "served" / "m.safetensors", SHAPES)
    with Server(tmp_path / "served") as server:
        server.model = server.url("m.safetensors")
        server.env = {"HOME": tmp_path, "XDG_CACHE_HOME": tmp_path / "cache"}
        yield server


def explore(server, *arguments, **options):
    return Explorer(*(arguments or [server.model]), env=server.env, **options)


def open_tensor(ui, name):
    ui.see("Tree")
    ui.type("2")
    ui.find(name)
    ui.see_cursor_on(name)
    ui.keys("Enter")
    ui.see("Heatmap")


def test_the_whole_screen_of_a_question(server):
    with explore(server, size=SMALL) as ui:
        ui.see("Tree")
        ui.type("5")
        rows = ui.see("d download").splitlines()
    assert re.fullmatch(
        r" m\.safetensors  safetensors · 269 M params.* [\d.]+ \w+ downloaded", rows[0]
    )
    assert rows[1:] == [
        " 1 Tree  2 Summary  3 Graph  4 Plan  5 Health  6 Info  9 Map",
        *[""] * 6,
        "              Checking every value would download about 1.00 GiB.",
        "",
        "              Press d to download it.",
        *[""] * 12,
        " Checking would download about 1.00 GiB.  d download  Esc no",
    ]
    assert server.bytes < HEADERS


def test_a_local_source_shows_nothing_of_downloads(server):
    with explore(server, server.folder / "m.safetensors", "--max-download", "0") as ui:
        open_tensor(ui, "mid")
        ui.keys("BTab", "BTab")
        ui.see("1,048,576", without=["downloaded", ASKS])


def test_the_side_pane_tells_the_cost_and_takes_no_keys(server):
    with explore(server) as ui:
        ui.see("Tree")
        ui.type("2")
        ui.see("Statistics would download about 1.00 GiB", "d download", "[[0., 0.", "/ search")
        ui.keys("Down")
        ui.see("zeros 16", without=[ASKS])
        ui.keys("Down")
        ui.see("Statistics would download about 4.00 MiB")
        assert server.bytes < HEADERS
        ui.type("d")
        screen = ui.see("zeros 1,048,576", without=[ASKS])
    assert 4 <= float(re.search(r"([\d.]+) MiB downloaded", screen)[1]) < 6


def test_the_side_pane_downloads_a_large_tensor_once_for_each_answer(server):
    values = np.arange(10 * MIB, dtype=np.float32)
    write_arrays(server.folder / "m.safetensors", {"large": values, "small": (1,)})
    with explore(server) as ui:
        ui.see("Tree")
        ui.type("2")
        ui.see("Statistics would download about 40.0 MiB")
        ui.type("d")
        ui.see("max   1.049e+07", without=[ASKS])
        assert server.bytes < values.nbytes + HEADERS
        ui.keys("Down")
        ui.see("f32 [1]")
        ui.keys("Up")
        ui.see("max   1.049e+07", "A histogram would download about 40.0 MiB")
        ui.type("d")
        ui.see("█", without=[ASKS])


def test_the_key_answers_only_a_question_that_is_in_view(server):
    with explore(server) as ui:
        ui.see("Tree")
        ui.type("2")
        ui.see(ASKS)
        ui.type("vd")
        ui.see("nothing here is waiting to be downloaded")
        ui.type("5")
        ui.see("Checking every value would")
        ui.type("6d")
        ui.see("nothing here is waiting to be downloaded")
    assert server.bytes < HEADERS


def test_keys_do_not_wait_for_a_screen_that_asks(server):
    with explore(server) as ui:
        ui.type("5jj\r6")
        ui.see("safetensors", "Enter expand")
    assert server.bytes < HEADERS


@pytest.mark.parametrize(
    ("keys", "question", "result"),
    [
        ("5", "Checking every value would download about 4.00 MiB", "values are zero"),
        ("2a", "Scanning would download about 4.00 MiB", "weight           0"),
        ("2\r\t\t", "The heatmap would download about 4.00 MiB", "each cell is the largest"),
        ("2\r\t\t\t", "The histogram would download about 4.00 MiB", "1,048,576"),
        ("2\r\tn", "Searching would download about 4.00 MiB", "no NaN or Inf"),
        ("2\rTTTT", "Printing these values would download about 4.00 MiB", "line 1 of"),
    ],
)
def test_each_view_asks_and_then_reads(server, keys, question, result):
    write_sparse(server.folder / "m.safetensors", {"weight": (1024, 1024)})
    with explore(server, server.model, "--max-download", "3MiB", size=SMALL) as ui:
        ui.see("Tree")
        ui.type(keys)
        ui.see(question, "d download", without=[result])
        assert server.bytes < HEADERS
        ui.type("d")
        ui.see(result, without=[ASKS])
    assert server.bytes >= 4 * MIB


def test_a_smaller_view_needs_no_answer(server):
    with explore(server) as ui:
        open_tensor(ui, "big")
        ui.type("TTTTTT")
        ui.see("Printing these values would download about 1.00 GiB")
        ui.type("t")
        ui.see("Tensor[[16384, 16384]", without=[ASKS])
        ui.keys("BTab", "BTab")
        ui.see("The histogram would download about 2.00 GiB")
        ui.type(":0\r")
        ui.see("16,384", "big.weight[0]", without=[ASKS])
    assert server.bytes < HEADERS


def test_a_profile_asks_and_reads_once(server):
    with explore(server, server.model, "--max-download", "1MiB") as ui:
        open_tensor(ui, "mid")
        ui.keys("BTab")
        ui.see("The profile would download about 4.00 MiB")
        assert server.bytes < HEADERS
        ui.type("d")
        ui.see("largest magnitude", without=[ASKS])
    assert 4 * MIB <= server.bytes < 4 * MIB + HEADERS


def test_a_diff_shows_the_names_and_asks_for_the_values(server):
    local = write_sparse(server.folder / "other.safetensors", {**SHAPES, "extra.bias": (3,)})
    with explore(server, local, server.model) as ui:
        ui.see("extra", "names and shapes only", "Comparing would download about 1.00 GiB")
        ui.keys("Escape")
        ui.see("extra", without=[ASKS])
    with explore(server, server.model, server.model) as ui:
        ui.see("The names and shapes match. The values would download about 2.01 GiB")
    assert server.bytes < HEADERS


def test_small_reads_do_not_add_up_unasked(server):
    write_sparse(server.folder / "m.safetensors", {f"w{i}": (900, 1024) for i in range(8)})
    with explore(server, server.model, "--max-download", "4MiB", size=SMALL) as ui:
        open_tensor(ui, "w0")
        ui.keys("BTab", "BTab")
        for i in range(4):
            ui.see(f"w{i}", "921,600")
            ui.type("J")
        ui.see("w4", "would download about 3.52 MiB, after", "MiB unasked", "d download  Esc no")
        assert server.bytes < 16 * MIB
        ui.type("d")
        ui.see("w4", "921,600")
        ui.type("J")
        ui.see("w5", "921,600")


def test_escape_stops_opening(server):
    server.inject(stall())
    with explore(server) as ui:
        ui.see("m.safetensors", "Downloading its headers")
        ui.keys("Escape")
        ui.until(lambda: ui.status() is not None, "it to quit")
    assert len(server.log) == 1


def test_escape_stops_a_reload_and_a_scan(server):
    with explore(server, size=SMALL) as ui:
        ui.see("Tree")
        server.inject(stall(), times=None)
        ui.type("r")
        ui.see("opening")
        ui.keys("Escape")
        ui.see("stopped opening", "big")
        ui.type("5")
        ui.see(ASKS)
        ui.type("d")
        ui.see("Esc stop")
        ui.keys("Escape")
        ui.see("The check was stopped")


def test_a_graph_is_drawn_without_waiting_for_its_constants(server):
    (server.folder / "data").write_bytes(bytes(MIB) + np.float32(0.625).tobytes())
    entries = {"location": "data", "offset": str(MIB), "length": "4"}
    external = [field(13, field(1, key), field(2, text)) for key, text in entries.items()]
    value = field(
        5, field(1, "value"), field(5, field(2, 1), *external, field(14, 1)), field(20, 4)
    )
    ops = [node("Constant", "", "c", value), node("Mul", "x c", "y")]
    write(server.folder, *ops, port(11, "x", 2), port(12, "y", 2))
    with explore(server, server.url("made.onnx")) as ui:
        ui.see("Tree")
        server.inject(stall(), times=None)
        ui.type("3V/Constant\ri")
        ui.see("0.625")


def test_a_wait_for_the_server_is_shown(server):
    server.inject(status(429, {"Retry-After": "50"}))
    with explore(server) as ui:
        ui.see("rate-limited", "Esc stop")


def test_a_reload_takes_the_new_version(server):
    with explore(server) as ui:
        ui.see("big")
        write_arrays(server.folder / "m.safetensors", {"newer": np.ones(3, np.float32)})
        ui.type("r")
        ui.see("reloaded", "newer")


def test_secrets_are_used_and_never_shown(server):
    url = server.model.replace("//", "//user:SECRET@") + "?signature=SECRET"
    server.inject(status(403), times=None, when=lambda request: "SECRET" not in request.target)
    with explore(server, url, url) as ui:
        written = ui.record()
        ui.see("names and shapes match")
        ui.type("Y")
        ui.see("copied")
        assert ui.until(ui.clipboard, "a copy") == f"tenscope diff {server.model} {server.model}"
        ui.type("D")
        ui.see(f"compare with: {server.model}")
        ui.type("\rr")
        ui.see("reloaded", "names and shapes match")
        ui.type("6")
        ui.see("Enter expand")
        ui.type("R")
        ui.see("--record needs")
        assert "SECRET" not in written()


def test_a_prompt_completes_no_url(server):
    with explore(server, ROOT / "data" / "digits.gguf") as ui:
        ui.type(f"D{server.origin}/m\t!")
        ui.see(f"compare with: {server.origin}/m!")
    assert not server.log


KEYS = [
    *"12345677jjjjkkhgGYrnNivsaafJJKTtEMm0+-V",
    *["\r", "d", "\t"] * 6,
    *["\x7f"] * 4,
    *[":0, ::2\r\x1b\x1b", "D\r\x1b\x1b", "\x1b[6~"],
]


@pytest.mark.parametrize("seed", range(int(os.environ.get("MONKEYS", "2"))))
def test_random_keys_clicks_and_sizes(server, seed):
    rng = random.Random(seed)
    names = ["digits.onnx", "digits.gguf"]
    for name in names:
        shutil.copy(ROOT / "data" / name, server.folder)
    server.delay = 0.005
    limit = ["--max-download", rng.choice(["1KiB", "8KiB"])]
    with explore(server, *map(server.url, rng.sample(names, 2)), *limit) as ui:
        ui.see("Diff")
        for _ in range(60):
            ui.fumble(rng, KEYS)
        assert ui.status() is None, ui.errors()
