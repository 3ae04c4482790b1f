"""The fifth view of a tensor: each row's or column's largest magnitude and RMS."""

import random
import re

import numpy as np
import pytest
from helpers import write_arrays
from screen import Explorer


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def profile(tmp_path, array, **options):
    np.save(tmp_path / "w.npy", array)
    return Explorer(tmp_path / "w.npy", size=(80, 24), **options)


def show(ui, name="w"):
    ui.see("Tree")
    ui.find(name)
    ui.keys("Enter")
    ui.see("Profile")
    ui.keys("BTab")
    ui.see("largest magnitude")


def measures(array, axis):
    rows = np.abs(np.moveaxis(array, axis, 0).reshape(array.shape[axis], -1)).astype("f8")
    return rows.max(1), np.sqrt((rows**2).mean(1))


def see_cursor(ui, array, axis, index):
    largest, rms = (figures[index] for figures in measures(array, axis))
    chosen = np.indices(array.shape, sparse=True)[axis] == index
    at = np.unravel_index(np.where(chosen, np.abs(array), -1).argmax(), array.shape)
    ui.see(f" {index}  largest {largest:.4g} at {[int(i) for i in at]}  RMS {rms:.4g}")


@pytest.mark.parametrize(
    "array",
    [noise(701, 1003), np.asfortranarray(noise(300, 517)), noise(3, 150_001), noise(7, 61, 5, 211)],
    ids=["matrix", "by columns", "wide", "four axes"],
)
def test_every_axis_agrees_with_numpy(tmp_path, array):
    with profile(tmp_path, array) as ui:
        show(ui)
        for axis in reversed(range(array.ndim)):
            largest, rms = measures(array, axis)
            ranks = np.argsort(-largest, kind="stable")
            see_cursor(ui, array, axis, ranks[0])
            ui.see(f"{rms.argmax()}, {rms.max() / np.median(rms):.3g}× the median")
            ui.see(f"by largest magnitude: {ranks[0]}, {ranks[1]}, {ranks[2]}")
            ui.keys("n", "n", "N")
            see_cursor(ui, array, axis, ranks[1])
            ui.type("/-1\r")
            see_cursor(ui, array, axis, len(rms) - 1)
            ui.keys("s")
            see_cursor(ui, array, axis, rms.argmax())
            ui.keys("s", "a")


def test_no_outlier_is_lost_among_many_columns(tmp_path):
    array = noise(64, 20_000)
    array[40, 1234] = -90
    array[:, 15_001] = 20
    array[9, 7000] = np.nan
    with profile(tmp_path, array) as ui:
        show(ui)
        screen = ui.see("peak 90 in column 1234", "peak 20 in column 15001", "1 with NaN or Inf")
        per = int(re.search(r"the largest of (\d+)", screen)[1])
        for top, index in zip(re.findall("┤(.*)", screen), (1234, 15_001), strict=True):
            assert (top.count("█"), top.index("█")) == (1, index // per)
            assert top.index("!") == 7000 // per
        ui.see("column 7000  1 NaN or Inf, from [9, 7000]")
        ui.keys("Home", *["Right"] * (1234 // per))
        ui.see("column 1234  largest 90 at [40, 1234]")
        ui.keys(*"+" * 5, "Right")
        ui.see("column 1235  largest", without=["a bar is"])
        ui.type("/20000\r")
        ui.see("an index from 0 to 19999")
        ui.keys("Escape")
        ui.see(without=["an index from"])
        ui.keys("Left", "Enter")
        ui.see("[40, 1234]  -90")


def test_keys_wait_for_the_measurement(tmp_path):
    array = noise(900, 1000)
    array[[17, 800], [3, 5]] = 50, -40
    with profile(tmp_path, array) as ui:
        show(ui)
        ui.keys("a", "n", "Enter")
        ui.see("[800, 5]  -40")


def test_a_very_long_axis_is_measured_in_groups(tmp_path):
    array = np.ones(1_100_000, "f2")
    array[-1] = 7
    with profile(tmp_path, array) as ui:
        show(ui)
        ui.see("measured in groups of 3", "element 1099998-1099999  largest 7 at [1099999]  RMS 5")


@pytest.mark.parametrize(
    "array, text",
    [
        (np.array([[3e300, 0], [-4e300, 0]]), "largest 4e+300 at [1, 0]  RMS 3.536e+300"),
        (np.array([[3 + 4j, 1]], "c8"), "column 0  largest 5"),
        (np.zeros((3, 4), "i1"), "largest 0 at [0, 0]  RMS 0"),
        (np.full(5, np.nan), "5 with NaN or Inf"),
        (np.float32(-2), "element 0  largest 2"),
    ],
)
def test_odd_tensors_and_any_keys(tmp_path, array, text):
    with profile(tmp_path, array) as ui:
        show(ui)
        ui.see(text)
        keys = ["Left", "Right", "Home", "End", "NPage", *"aMnNs+-0HL"]
        for size in ((12, 5), (80, 24)):
            ui.resize(*size)
            ui.keys(*random.Random(size[0]).choices(keys, k=40))
        ui.keys("?")
        ui.see("go to the peak")


def test_a_row_is_followed_through_the_layers(tmp_path):
    arrays = {f"layers.{i}.weight": np.ones((9, 12), "f4") for i in range(2)}
    arrays["layers.0.weight"][5, 2] = 8
    arrays["layers.1.weight"][[5, 7], 3] = 4, 6
    with Explorer(write_arrays(tmp_path / "m.safetensors", arrays)) as ui:
        show(ui, "layers.0.weight")
        ui.keys("a")
        ui.see("row 5  largest 8")
        ui.keys("}")
        ui.see("row 5  largest 4", "peak 6 in row 7")
        ui.keys("Enter")
        ui.see("[5, 3]  4")
