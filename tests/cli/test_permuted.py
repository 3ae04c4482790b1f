"""Arrays stored with their axes in another order, which scans and exports read their own way."""

import numpy as np
import pytest
from helpers import report, values

RNG = np.random.default_rng(0)


def saved(folder, array, order="F"):
    folder.mkdir(exist_ok=True)
    np.save(folder / "fc.weight.npy", np.asarray(array, order=order))
    return folder / "fc.weight.npy"


def first(mask):
    return [int(i) for i in np.unravel_index(mask.argmax(), mask.shape)]


@pytest.mark.parametrize("dtype", ["<f2", ">f4", "<f8", "i1"])
@pytest.mark.parametrize("shape", [(700, 900), (3, 200_001), (90_001, 5), (50, 1, 70, 110)])
def test_the_first_of_equal_values_is_the_first_by_index(tmp_path, shape, dtype):
    array = RNG.integers(-50, 50, shape).astype(dtype)
    for value in (-99, 99) if dtype == "i1" else (-99, 99, np.nan, np.inf, -np.inf):
        array.flat[RNG.integers(array.size, size=20)] = value
    path = saved(tmp_path, array)
    (row,) = report("stats", path)["tensors"]
    finite = array[np.isfinite(array)].astype("f8")
    assert (row["min_at"], row["max_at"]) == (first(array == -99), first(array == 99))
    assert (row["zeros"], row["std"]) == ((array == 0).sum(), pytest.approx(finite.std(ddof=1)))
    if dtype != "i1":
        assert (row["nan_at"], row["inf_at"]) == (first(np.isnan(array)), first(np.isinf(array)))
    np.testing.assert_array_equal(values(path, "fc.weight"), array)


@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_windows_that_take_many_reads(tmp_path, dtype):
    array = RNG.integers(-9999, 9999, (2500, 7, 130)).astype(dtype)
    path = saved(tmp_path, array)
    for text in ("[:600]", "[700:100:-1, ::2]", "[5:900:3, 4, ::-1]", "[17]"):
        np.testing.assert_array_equal(values(path, "fc.weight" + text), eval("array" + text))


@pytest.mark.parametrize("dead", [[], [0, 1, 4097, 8191, 8192, 9000]])
def test_dead_rows_and_rows_that_only_start_with_zeros(tmp_path, dead):
    matrix = np.ones((9001, 100), "f2")
    matrix[::2] = -1
    matrix[4500, :-1] = matrix[dead] = 0
    findings = report("check", saved(tmp_path, matrix))["findings"]
    assert [(found["message"][:11], found["index"]) for found in findings] == (
        [("6 dead rows", [0, 0])] if dead else []
    )


@pytest.mark.parametrize("order", "CF")
def test_a_diff(tmp_path, order):
    array = RNG.standard_normal((2000, 600)).astype("f4")
    before = saved(tmp_path / "before", array)
    array[1500, 7] += 1
    (row,) = report("diff", before, saved(tmp_path, array, order), status=1)["tensors"]
    assert (row["changed"], row["max_at"]) == (1, [1500, 7])


@pytest.mark.parametrize("orders", ["CF", "FC"])
def test_a_diff_over_several_bands(tmp_path, orders):
    array = np.tile(RNG.integers(-99, 99, (4500, 500)).astype("f4"), 9)
    before = saved(tmp_path / "before", array, orders[0])
    array[0, 1] += 1
    array[2100, 4400] += 3
    array[4499, 30] += 2
    (row,) = report("diff", before, saved(tmp_path, array, orders[1]), status=1)["tensors"]
    assert (row["changed"], row["max_at"]) == (3, [2100, 4400])
