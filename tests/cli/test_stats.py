import os
import pty
import subprocess
import sys
import tempfile

import numpy as np
import pytest
from helpers import BINARY, ROOT, output, refusal, report, run, write_arrays, write_header

RNG = np.random.default_rng(0)
NOISE = RNG.standard_normal((300, 701))


def spoiled(array):
    array = array.copy()
    array[7, 3] = array[200, 0] = np.nan
    array[9, 700] = -np.inf
    array[100:120] = 0
    return array


CASES = {
    "f32": NOISE.astype("f4"),
    "f16": NOISE.astype("f2"),
    "huge": (NOISE * 1e30).astype("f4"),
    "tiny": (NOISE * 1e-30).astype("f4"),
    "subnormal": (NOISE * 1e-42).astype("f4"),
    "like Adam's moments": (NOISE**2 * 1e-11).astype("f4"),
    "falling scales": (NOISE * np.logspace(0, -30, 300)[:, None]).astype("f4"),
    "large": (NOISE * 1e12).astype("f4"),
    "heavy tails": RNG.standard_t(2, 200_000).astype("f4"),
    "skewed": (RNG.exponential(1, 200_000) + np.arange(200_000) // 70_000).astype("f4"),
    "one in zeros": (np.arange(100_000) == 77_777).astype("f4"),
    "offset": (NOISE + 1e6).astype("f4"),
    "slight offset": (NOISE + 2.3).astype("f4"),
    "uniform": RNG.random(100_000).astype("f4"),
    "two values": ((NOISE > -0.9) * 0.1).astype("f4"),
    "constant": np.full(50_000, 0.1, "f4"),
    "rising": np.arange(100_000, dtype="f4"),
    "scales": (NOISE * np.logspace(-30, 30, 300)[:, None]).astype("f4"),
    "spoiled": spoiled(NOISE.astype("f4")),
    "spoiled f16": spoiled(NOISE.astype("f2")),
    "f64 offset": NOISE * 1e-3 + 1e6,
    "i8": (NOISE * 20).astype("i1"),
    "u8": RNG.integers(0, 256, 50_000).astype("u1"),
    "i64": (NOISE * 1e12).astype("i8"),
    "bool": NOISE > 1,
    "c64": (NOISE + 1j * NOISE[::-1]).astype("c8"),
    "in parts": np.tile(NOISE.astype("f4"), (25, 1)),
}


def row_of(folder, array):
    np.save(folder / "x.npy", array)
    return report("stats", folder / "x.npy")["tensors"][0]


def kurtosis(values):
    if values.min() == values.max():
        return None
    squares = (values - values.mean()) ** 2
    return (squares**2).mean() / squares.mean() ** 2


def first(mask):
    return [int(i) for i in np.unravel_index(mask.argmax(), mask.shape)] if mask.any() else None


@pytest.mark.parametrize("name", CASES)
def test_statistics_agree_with_float64(tmp_path, name):
    array = CASES[name]
    row = row_of(tmp_path, array)
    exact = np.abs(array.astype("c16")) if name == "c64" else array.astype("f8")
    finite = exact[np.isfinite(exact)]
    counts = exact.size, np.isnan(exact).sum(), np.isinf(exact).sum(), (exact == 0).sum()
    assert (row["count"], row["nan"], row["inf"], row["zeros"]) == counts
    extremes = pytest.approx((finite.min(), finite.max()), rel=1e-15 * (name == "c64"), abs=0)
    assert (row["min"], row["max"]) == extremes
    assert abs(row["mean"] - finite.mean()) <= 1e-6 * max(finite.std(), abs(finite.mean()))
    assert row["std"] == pytest.approx(finite.std(ddof=1), rel=1e-5, abs=0)
    assert row["l2"] == pytest.approx(np.linalg.norm(finite), rel=1e-6, abs=0)
    assert row["absmax"] == max(-row["min"], row["max"])
    assert row["kurtosis"] == pytest.approx(kurtosis(finite), rel=1e-5)
    assert row["min_at"] == first(exact == finite.min())
    assert row["max_at"] == first(exact == finite.max())
    assert (row["nan_at"], row["inf_at"]) == (first(np.isnan(exact)), first(np.isinf(exact)))


@pytest.mark.parametrize("scale", [1e300, 1e-300])
def test_doubles_whose_squares_do_not_fit(tmp_path, scale):
    row = row_of(tmp_path, NOISE * scale)
    assert row["std"] / scale == pytest.approx(NOISE.std(ddof=1), rel=1e-12)
    assert row["mean"] / scale == pytest.approx(NOISE.mean(), rel=1e-9)
    assert row["kurtosis"] == pytest.approx(kurtosis(NOISE), rel=1e-12)


def test_positions_are_by_index_in_fortran_order_too(tmp_path):
    row = row_of(tmp_path, np.asfortranarray(CASES["spoiled"]))
    assert (row["nan_at"], row["inf_at"]) == ([7, 3], [9, 700])


def test_what_has_no_value_is_null(tmp_path):
    arrays = {"empty": (0, 3), "one": np.float32(2), "void": np.float32([np.nan, np.inf])}
    rows = report("stats", write_arrays(tmp_path / "m.safetensors", arrays))["tensors"]
    assert [[row[key] for key in ("count", "min", "mean", "std")] for row in rows] == [
        [0, None, None, None],
        [1, 2, 2, None],
        [2, None, None, None],
    ]


def test_the_table_takes_globs_and_sorts(tmp_path):
    arrays = {"a.w": np.float32([1, 2, 3]), "b.w": np.float32([0, 8, np.nan]), "b.x": (2,)}
    path = write_arrays(tmp_path / "m.safetensors", arrays)
    lines = output("stats", path, "*.w", "--sort", "std").splitlines()
    assert [" ".join(line.split()) for line in lines] == [
        "path dtype count min max mean std l2 nan inf zeros absmax kurtosis",
        "b.w f32 3 0 8 4 5.657 8 1 0 1 8 1",
        "a.w f32 3 1 3 2 1 3.742 0 0 0 3 1.5",
        "2 tensors, 6 values, 1 NaN, 0 Inf",
    ]
    assert "no tensor matches" in refusal("stats", path, "c*")


def test_outliers_sort_first(tmp_path):
    arrays = {"flat": np.float32([-9, -9]), "spiked": np.float32([0] * 9 + [1]), "wide": NOISE}
    path = write_arrays(tmp_path / "m.safetensors", arrays)
    orders = {"absmax": ["flat", "wide", "spiked"], "kurtosis": ["spiked", "wide", "flat"]}
    for column, order in orders.items():
        assert [row["path"] for row in report("stats", path, "--sort", column)["tensors"]] == order


def test_a_cut_file_shows_the_rest_and_fails(tmp_path):
    path = write_arrays(tmp_path / "m.safetensors", {"a": np.ones(4, "f4"), "b": (100,)})
    path.write_bytes(path.read_bytes()[:-8])
    whole, cut = report("stats", path, status=2)["tensors"]
    assert (whole["mean"], cut["mean"], cut["nan"]) == (1, None, None)


def test_progress_goes_to_a_terminal_only(tmp_path):
    assert run("stats", write_arrays(tmp_path / "small.safetensors", {"a": (4,)})).stderr == ""
    size = 1 << 38
    header = {"a": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}}
    path = write_header(tmp_path / "sparse.safetensors", header)
    os.truncate(path, path.stat().st_size + size)
    ours, theirs = pty.openpty()
    with subprocess.Popen([BINARY, "stats", path], stderr=theirs) as process:
        os.close(theirs)
        try:
            assert os.read(ours, 100).startswith(b"\rreading")
        finally:
            process.kill()
            os.close(ours)
            path.unlink()


TRAINER = """
import time, numpy, tenscope
params = {f"{i}.weight": numpy.ones((2, 8), "f4") for i in range(70)}
grads = {name: numpy.zeros((2, 8), "f4") for name in params}
tenscope.watch(params, {"grad": grads})
for step in range(6000):
    for grad in grads.values():
        grad += 1
    tenscope.step()
    if not step:
        print(flush=True)
    time.sleep(0.01)
"""


def test_gradients_of_a_process_come_from_one_step():
    with tempfile.TemporaryDirectory() as folder:
        env = {"XDG_RUNTIME_DIR": folder, "PYTHONPATH": str(ROOT / "src" / "agent")}
        command = [sys.executable, "-c", TRAINER]
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | env) as process:
            try:
                process.stdout.readline()
                rows = report("stats", f"live:{process.pid}", "*.weight@grad", env=env)["tensors"]
            finally:
                process.kill()
    assert {row["path"] for row in rows} == {f"{i}.weight@grad" for i in range(70)}
    assert len({(row["mean"], row["step"]) for row in rows}) == 1


@pytest.mark.parametrize(("dtype", "base"), [("i8", 2**62), ("i8", -(2**63)), ("u8", 2**64 - 200)])
def test_integer_extremes_are_exact_past_what_a_double_holds(tmp_path, dtype, base):
    array = np.full(3_000_000, base + 50, dtype)
    array[[5, 2_500_000, 2_900_000]] = np.array([base + 49, base + 1, base + 1], dtype)
    array[[70_000, 70_001, 2_800_000]] = np.array([base + 98, base + 99, base + 99], dtype)
    (row,) = report("stats", write_arrays(tmp_path / "m", {"a": array}))["tensors"]
    assert (row["min"], row["max"]) == (base + 1, base + 99)
    assert (row["min_at"], row["max_at"]) == ([array.argmin()], [array.argmax()])


def test_a_slice_has_statistics_of_its_own(tmp_path):
    array = np.random.default_rng(0).standard_normal((64, 48), np.float32)
    source = write_arrays(tmp_path / "m.safetensors", {"w": array, "v[0]": array[0]})
    rows = report("stats", source, "w[16:32, ::-2]", "v[0]")["tensors"]
    assert [row["path"] for row in rows] == ["w[16:32, ::-2]", "v[0]"]
    for row, part in zip(rows, [array[16:32, ::-2], array[0]]):
        assert (row["count"], row["min"], row["max"]) == (part.size, part.min(), part.max())
        assert row["std"] == pytest.approx(part.astype(np.float64).std(ddof=1), rel=1e-5)
        assert row["max_at"] == list(np.unravel_index(part.argmax(), part.shape))
    assert report("summary", source, "w[:3]")["totals"]["bytes"] == array[:3].nbytes
