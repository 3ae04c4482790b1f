"""The grid, heatmap and histogram of a tensor, and the Health and Diff screens."""

import os
import re

import numpy as np
import pytest
from helpers import write_arrays, write_document, write_header
from screen import Explorer

TABS = {"grid": ["Tab"], "heatmap": ["Tab", "Tab"], "histogram": ["BTab", "BTab"]}
MOUSE = {"TERM": "xterm-256color"}
PLAIN = {"NO_COLOR": "1", "LC_ALL": "C", **MOUSE}


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def show(ui, name, view):
    ui.see("Tree")
    ui.find(name)
    ui.keys("Enter")
    ui.see("Histogram")
    ui.keys(*TABS[view])


def one_tensor(tmp_path, array):
    return write_arrays(tmp_path / "one.safetensors", {"w": array})


def endless(path):
    """A sparse file with a tensor that takes far longer to read than a test waits."""
    size = 1 << 40
    write_header(
        path, {"w": {"dtype": "F16", "shape": [1 << 20, 1 << 19], "data_offsets": [0, size]}}
    )
    os.truncate(path, path.stat().st_size + size)
    return path


def press(ui, x, y):
    ui.type(f"\x1b[<0;{x + 1};{y + 1}M")


def picture(ui):
    """The heatmap's rows."""
    return ui.text().splitlines()[3:-3]


def test_grid_gives_the_exact_value_and_its_bits(tmp_path):
    array = noise(300, 200)
    array[2, 1] = 0.15625
    with Explorer(one_tensor(tmp_path, array)) as ui:
        show(ui, "w", "grid")
        ui.keys("Down", "Down", "Right")
        ui.see("[2, 1]  0.15625  0x3e200000  0 01111100 01000000000000000000000")
        ui.keys("P", "P")
        ui.see(f"{array[3, 4]:.6f}")
        ui.keys("x")
        ui.see(f"{array[3, 4]:.6e}")
        ui.keys("End")
        ui.see("[299, 199]", f"{array[298, 198]:.6e}")
        ui.keys("m")
        ui.see(str([int(i) for i in np.unravel_index(array.argmin(), array.shape)]))
        ui.keys("M")
        ui.see(str([int(i) for i in np.unravel_index(array.argmax(), array.shape)]))
        ui.type("/7, 200\r")
        ui.see("index 200 is out of range for axis 1")
        ui.keys("Escape")
        ui.see(without=["out of range"])
        ui.type("/7, -1\r")
        ui.see("[7, 199]", f"0x{array[7, -1].view(np.uint32):08x}")
        ui.keys("n")
        ui.see("no NaN or Inf")


def test_a_slice_keeps_the_bits(tmp_path):
    array = np.array([[1, -2.5], [3, 6e-8]], np.float16)
    with Explorer(one_tensor(tmp_path, array)) as ui:
        show(ui, "w", "grid")
        ui.type(":::-1, 1\r")
        ui.see("0x0001  0 00000 0000000001")
        ui.keys("Right")
        ui.see("tensor [0, 1]  slice [1]  -2.5  0xc100  1 10000 0100000000")


def test_grid_takes_any_two_axes_and_steps_through_the_rest(tmp_path):
    array = np.arange(2 * 3 * 4 * 5, dtype=np.int16).reshape(2, 3, 4, 5)

    def see_plane(plane):
        def rows():
            found = re.findall(r"│(.*)", ui.text())
            return [[int(word) for word in row.split()] for row in found]

        ui.until(lambda: rows() == plane.tolist(), plane)

    with Explorer(one_tensor(tmp_path, array), env=MOUSE) as ui:
        show(ui, "w", "grid")
        see_plane(array[0, 0])
        ui.keys("]", "]", "]")
        see_plane(array[0, 2])
        ui.keys("A", "]")
        see_plane(array[1, 2])
        ui.type("a3, 1\r")
        see_plane(array[1, :, 0, :].T)
        ui.see("[1, :, 0, :]", "axis 3 down, 1 across")
        press(ui, 18, 5)
        ui.see(f"[1, 2, 0, 1]  {array[1, 2, 0, 1]}")
        ui.type("a1, -3\r")
        ui.see("the two axes must differ")
        ui.keys("Escape")
        ui.see(without=["must differ"])


def test_next_nan_visits_each_in_turn_and_goes_round(tmp_path):
    array = noise(700_001)
    places = {5: np.inf, 6: np.nan, 65_536: -np.inf, 700_000: np.nan}
    array[list(places)] = list(places.values())
    with Explorer(one_tensor(tmp_path, array)) as ui:
        show(ui, "w", "grid")
        for place in [*places, 5]:
            ui.keys("n")
            ui.see(f"[{place}]  {places[place]}")


def test_one_outlier_in_sixteen_million_stays_visible(tmp_path):
    array = np.tile(noise(64, 4096).astype(np.float16), (64, 1))
    array[3001, 1234] = -50
    array[100, 4000] = np.nan
    source = one_tensor(tmp_path, array)
    with Explorer(source, env=PLAIN) as ui:
        show(ui, "w", "heatmap")
        ui.see("beyond", "N NaN")
        rows = picture(ui)
        assert "".join(rows).count("W") == "".join(rows).count("N") == 1
        y = next(y for y, row in enumerate(rows) if "W" in row)
        press(ui, rows[y].index("W"), y + 3)
        ui.see("[3001, 1234]  -50")
        ui.keys(*"+" * 12)
        ui.see("beyond", without=["largest of", "N NaN"])
        ui.keys("0")
        ui.see("largest of", "N NaN")
        ui.keys("Enter")
        ui.see("-50.0000")
    with Explorer(source) as ui:
        show(ui, "w", "heatmap")
        ui.see("beyond", "▄")
        rows = ui.text(colours=True).splitlines()[3:-3]
        assert len(re.findall(r"[34]8;5;51m", "".join(rows))) == 1


@pytest.mark.parametrize("axes", ["0, 2", "2, 0", "2"])
def test_the_heatmap_cursor_rests_on_the_largest_value_of_its_cell(tmp_path, axes):
    array = noise(90, 2, 70_001)
    with Explorer(one_tensor(tmp_path, array), size=(60, 20)) as ui:
        show(ui, "w", "heatmap")
        ui.see("largest of")
        before = ui.text()
        ui.type(f"a{axes}\r")
        ui.see("along axis 2" if axes == "2" else f"axis {axes[0]} down")
        size = r"largest of ([\d,]+)×([\d,]+)"
        ui.until(lambda: re.findall(size, ui.text()) != re.findall(size, before), "new cells")
        down, across = (int(n.replace(",", "")) for n in re.search(size, ui.text()).groups())
        index = np.arange(array.size).reshape(array.shape)[:, 0]
        plane = {"0, 2": index, "2, 0": index.T, "2": index[0, : 136 * 512].reshape(-1, 512)}[axes]
        cell = plane[down : 2 * down, across : 2 * across].ravel()
        peak = cell[np.abs(array.ravel()[cell]).argmax()]
        ui.keys("Down", "Right")
        ui.see(str([int(i) for i in np.unravel_index(peak, array.shape)]))


def test_histogram_counts_exactly(tmp_path):
    array = np.repeat(np.arange(-2, 3, dtype=np.int8), [7, 1000, 31_415, 200, 1])
    with Explorer(one_tensor(tmp_path, array)) as ui:
        show(ui, "w", "histogram")
        ui.see("32,623 values", "31,415 zeros", "[0, 1)  31,415 values", "median")
        ui.keys("Left")
        ui.see("[-1, 0)  1,000 values")
        ui.keys("End")
        ui.see("1 value ")
        ui.keys("x", "c")
        ui.see("log of magnitudes, no zeros", "log counts", "1,200 values")


def test_histogram_gives_percentiles_and_trims_tails(tmp_path):
    array = np.arange(1, 1002, dtype=np.float32)
    array[-1] = np.nan
    with Explorer(one_tensor(tmp_path, array)) as ui:
        show(ui, "w", "histogram")
        rows = ui.see("1 NaN", "median").splitlines()
        percentiles = dict(zip(rows[-3].split(), rows[-2].split()))
        wanted = {"min": "1", "25%": "250", "median": "500", "99%": "990", "max": "1000"}
        assert wanted.items() <= percentiles.items()
        ui.keys(*"+" * 5)
        ui.see("99 in the tails left out")


ODD = {
    "scalar": (np.float64(-0.1), "[]  -0.1  0xbfb999999999999a"),
    "empty": (np.zeros((0, 3), np.float32), "it is empty"),
    "flags": (np.eye(3, dtype=bool), "[0, 0]  True  0x01"),
    "huge": (np.array([2**64 - 1, 0], np.uint64), "[0]  18446744073709551615"),
    "pairs": (np.array([[3 + 4j, 0]], np.complex64), "[0, 0]  3"),
    "broken": (np.full((2, 2), np.nan, np.float32), "[0, 0]  nan"),
    "extreme": (np.array([-1.7e308, 5e-324, 1.7e308]), "[0]  -1.7e+308"),
    "constant": (np.zeros((40, 300), np.float32), "[0, 0]  0"),
}


@pytest.mark.parametrize("name", ODD)
def test_odd_arrays_in_every_view_down_to_one_cell(tmp_path, name):
    array, element = ODD[name]
    with Explorer(write_arrays(tmp_path / "odd.safetensors", {name: array})) as ui:
        show(ui, name, "grid")
        ui.see(element)
        for size in [(1, 1), (9, 6), (120, 32)]:
            ui.resize(*size)
            for _ in range(5):
                for key in ["G", "+", "Up", "-", "x", "c", "L", "]", "g", "Tab"]:
                    ui.keys(key)
        ui.see(element)


def test_views_say_why_values_are_missing(tmp_path):
    source = one_tensor(tmp_path, noise(500, 500))
    with Explorer(source, size=(90, 24)) as ui:
        show(ui, "w", "grid")
        ui.see("[0, 0]")
        os.truncate(source, 1000)
        ui.keys("End")
        ui.see("Press r to reload", "[499, 499]  could not be read")
        ui.keys("Tab")
        ui.see("Press r to reload", "zoom in")
        ui.keys("Tab")
        ui.see("Press r to reload", "log values")
        ui.keys("r")
        ui.see("no data")


def layers(seed=0):
    return {f"layers.{i}.weight": noise(64, 48, seed=seed + i) for i in range(6)}


def test_health_opens_a_module_that_is_all_nan(tmp_path):
    arrays = {f"net.{name}": np.full((4, 4), np.nan, "f4") for name in ("a.weight", "b.weight")}
    with Explorer(write_arrays(tmp_path / "m.safetensors", arrays)) as ui:
        ui.see("Tree")
        ui.keys("5")
        ui.see_cursor_on("net  all values are NaN, in all 2 tensors")
        ui.keys("Enter", "j")
        ui.see_cursor_on("net.a.weight[0, 0]")


def test_health_says_what_its_verdict_leaves_out(tmp_path):
    for name in "model.safetensors", "model.fp16.safetensors":
        write_arrays(tmp_path / name, {"a.bias": (4,)})
    with Explorer(tmp_path) as ui:
        ui.see("Tree")
        ui.keys("5")
        ui.see("Nothing wrong found in 1 tensor; 1 file left out.")


def test_health_leads_to_a_planted_nan(tmp_path):
    arrays = layers()
    arrays["layers.4.weight"][37, 41] = np.nan
    source = write_arrays(tmp_path / "model.safetensors", arrays)
    with Explorer(source) as ui:
        ui.see("Tree")
        ui.keys("5")
        ui.see_cursor_on("layers.4.weight[37, 41]")
        ui.keys("Y")
        ui.see(f"copied: tenscope check {source}")
        ui.keys("Enter")
        ui.see("[37, 41]  nan  0x7fc00000")
        ui.keys("Escape")
        ui.see("1 error")
        write_arrays(source, layers())
        ui.keys("r")
        ui.see("Nothing wrong found in 6 tensors")


def test_esc_stops_a_check_and_q_quits_during_one(tmp_path):
    with Explorer(endless(tmp_path / "endless.safetensors")) as ui:
        ui.see("Tree")
        ui.keys("5")
        ui.see("Checking every value")
        ui.keys("Escape")
        ui.see("The check was stopped")
        ui.keys("Enter")
        ui.see("Checking every value")
        ui.keys("q")
        ui.until(lambda: ui.status() == 0, "it to quit")


def test_keys_work_while_a_heatmap_is_read(tmp_path):
    with Explorer(endless(tmp_path / "endless.safetensors")) as ui:
        show(ui, "w", "heatmap")
        ui.see("zoom in", "%", without=["largest of"])
        ui.keys("End")
        ui.see("[1048575, 524287]  0")
        ui.keys(*"+" * 20)
        ui.see("▸", without=["largest of"])
        ui.keys("n", "Escape")
        ui.see("search stopped")


def test_diff_ranks_changes_and_opens_the_difference(tmp_path):
    first, second = layers(), layers()
    first["layers.1.weight"][20, 30] = 1
    second["layers.1.weight"][20, 30] = 9
    second["layers.3.weight"] *= 1.5
    second["head"] = np.full(3, 7, np.float32)
    source = write_arrays(tmp_path / "a.safetensors", first)
    other = write_arrays(tmp_path / "b.safetensors", second)

    def order():
        return re.findall(r"(\d)\.weight", ui.text())

    with Explorer(source) as ui:
        ui.see("Tree")
        ui.type(f"D{other}\r")
        ui.see("2 changed", "1 added")
        assert order() == ["3", "1"]
        ui.keys("s", "s")
        ui.until(lambda: order() == ["1", "3"], "the largest difference first")
        ui.keys("Y")
        ui.until(lambda: ui.clipboard() == f"tenscope diff {source} {other} --sort max", "the copy")
        ui.find("layers.1")
        ui.keys("Enter")
        ui.see("second minus first", "[20, 30]  8")
        ui.keys("r")
        ui.see("reloaded")
        ui.keys("BTab", "Home", "M")
        ui.see("[20, 30]  8", "8.")
        ui.keys("Escape")
        ui.see("2 changed")
        ui.find("head")
        ui.keys("Enter")
        ui.see("only in the second", "[0]  7")
        ui.keys("Escape")
        ui.see("2 changed")
        write_arrays(other, first)
        ui.keys("r")
        ui.see("No difference in 6 tensors")
        other.unlink()
        ui.keys("r")
        ui.see("Press D to compare with another source")


def test_diff_lists_the_worst_first_with_types_and_takes_a_tolerance(tmp_path):
    errors = {"a.x": 0.004, "a.y": 0.5, "b.x": 0.02, "b.y": 0.25}
    before = {name: np.full((4, 4), 1000, np.float32) for name in errors}
    after = {name: (before[name] * (1 + error)).astype("f2") for name, error in errors.items()}
    source = write_arrays(tmp_path / "a.safetensors", before)
    other = write_arrays(tmp_path / "b.safetensors", after)
    with Explorer(source, other, size=(80, 24)) as ui:

        def see_rows(*names):
            wanted = [(name, str(errors[name])) for name in names]
            row = r"(\w\.\w) +f32 → f16 [^\d]*([\d.]+)"
            ui.until(lambda: re.findall(row, ui.text()) == wanted, wanted)

        assert ui.see("4 changed").count("f32 → f16") == 6  # the modules too
        ui.keys("f")
        see_rows("a.y", "b.y", "b.x", "a.x")
        ui.type("t0.1\r")
        see_rows("a.y", "b.y")
        ui.see("tolerance 0.1", "2 changed, 2 within the tolerance")
        ui.keys("S", "Y")
        see_rows("b.y", "a.y")
        ui.until(lambda: ui.clipboard().endswith("--reverse --flat --tolerance 0.1"), "the copy")
        ui.type("t1\r")
        ui.see("Close enough: 4 of 4 tensors")
        ui.type("t\r")
        see_rows("a.x", "b.x", "b.y", "a.y")
        ui.type("t-1\r")
        ui.see("from 0 up")
        ui.keys("Escape")
        ui.see(without=["from 0 up"])


def test_diff_opens_on_the_layers_and_pairs_renamed_tensors(tmp_path):
    ones = np.ones((2, 2), np.float32)
    parts = [(i, part) for i in range(12) for part in "qkv"]
    first = {f"layers.{i}.{part}.gamma": ones for i, part in parts}
    second = {f"layers.{i}.{part}.weight": ones * (2 + i % 7) for i, part in parts}
    source = write_arrays(tmp_path / "a.safetensors", first)
    with Explorer(source, write_arrays(tmp_path / "b.safetensors", second)) as ui:
        ui.see("36 removed")
        ui.type(":gamma=weight\r")
        rows = re.findall(r"▸ layers\.(\d+) +(█*)", ui.see("36 changed", "renamed 'gamma'"))
        assert [int(layer) for layer, _ in rows] == [6, 5, 4, 11, 3, 10, 2, 9, 1, 8, 0, 7]
        longest = len(rows[0][1])
        assert longest > 10
        assert all(abs(len(bar) - longest * (1 + int(i) % 7) / 7) < 1 for i, bar in rows)
        ui.keys("Y")
        assert ui.until(ui.clipboard, "the clipboard").endswith(" --rename 'gamma=weight'")


def test_esc_stops_a_diff_and_leaves_the_names(tmp_path):
    source = endless(tmp_path / "a.safetensors")
    with Explorer(source) as ui:
        ui.see("Tree")
        ui.type(f"D{endless(tmp_path / 'b.safetensors')}\r")
        ui.see("Comparing every value")
        ui.keys("Escape")
        ui.see("The names and shapes of 1 tensor match")
        ui.keys("Enter")
        ui.see("Comparing every value")


def test_no_difference_does_not_stand_alone_beside_packed_tensors(tmp_path):
    packed = {"path": "w", "dtype": "u8", "shape": [2], "values": [1, 2], "undecoded": True}
    write_document(tmp_path / "packed.json", tensors=[packed])
    write_document(tmp_path / "plain.json", tensors=[{**packed, "undecoded": False}])
    with Explorer(tmp_path / "packed.json", size=(200, 20)) as ui:
        ui.see("Tree")
        ui.type(f"D{tmp_path}/packed.json\r")
        ui.see("No difference", "in the second source: 1 packed tensor not decoded")
        ui.type(f"D\x15{tmp_path}/plain.json\r")
        ui.see("values of 1 tensor not compared", "the first is packed, and not decoded")
