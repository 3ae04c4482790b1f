import runpy

import numpy as np
import pytest
from helpers import write_arrays
from watched import Lab

ARRAYS = """
import numpy as np

random = np.random.default_rng(0)
odd = random.normal(size=(3, 100_000)).astype("f4")
odd[1, 5], odd[2, 7], odd[2, 9], odd[0, :10] = np.nan, np.inf, -np.inf, 0
arrays = {
    "odd": odd,
    "cube": random.normal(size=(4, 5, 6)).T,
    "half": random.normal(size=9).astype("f2"),
    "swapped": np.arange(6, dtype=">i4"),
    "long": np.array([2**63 - 1, -(2**63)]),
    "unsigned": np.array([2**64 - 1], "u8"),
    "flags": np.array([True, False, True]),
    "complex": np.array([3 + 4j, 1j, complex(np.nan, np.inf)], "c8"),
    "scalar": np.array(2.5),
    "empty": np.zeros((0, 3), "f4"),
    "huge": np.array([1e300, -1e300, 3e299]),
    "offset": 1e9 + random.normal(size=300_000),
    "large": np.arange(5_000_000, dtype="f4").reshape(1, 5, -1),
}
if __name__ == "__main__":
    import tenscope

    extra = {"tied": odd, "words": np.array(["a"]), "list": [{"é\\x1b": odd[0]}], "no array": 3}
    tenscope.watch({**arrays, "extra": extra})
    print("ready")
    input()
"""


@pytest.fixture(scope="module")
def still():
    with Lab() as lab:
        child = lab.python(lab.write(ARRAYS))
        lab.arrays = runpy.run_path(str(lab.folder / "train.py"))["arrays"]
        child.line("ready")
        yield lab


def test_structure(still):
    rows = {row["path"]: row for row in still.report("summary", "live:")["tensors"]}
    assert set(rows) == {*still.arrays, "extra.tied", "extra.words", "extra.list.0.é\x1b"}
    for name, array in still.arrays.items():
        assert (rows[name]["shape"], rows[name]["bytes"]) == (list(array.shape), array.nbytes)
    assert rows["extra.tied"]["tied_to"] == "odd"
    assert "cannot be sent" in still.refusal("show", "live:", "extra.words")


def test_values_of_every_type_are_exact(still):
    for name, array in still.arrays.items():
        np.testing.assert_array_equal(still.values("live:", name), array, name)


@pytest.mark.parametrize("cut", ["1", "::-1, 2, ::-2", "-1:0:-2, ::-1, 1:3", "..., None, 3", "2:2"])
def test_slices(still, cut):
    expected = eval(f"cube[{cut}]", dict(still.arrays))
    np.testing.assert_array_equal(still.values("live:", f"cube[{cut}]"), expected)


def test_statistics_are_those_of_numpy(still):
    rows = still.stats("live:", *still.arrays)
    for name in ("odd", "cube", "half", "flags", "offset", "large", "swapped"):
        reals = still.arrays[name].astype("f8")
        finite, row = reals[np.isfinite(reals)], rows[name]
        assert (row["min"], row["max"]) == (finite.min(), finite.max())
        assert row["mean"] == pytest.approx(finite.mean(), rel=1e-12)
        assert row["std"] == pytest.approx(finite.std(ddof=1), rel=1e-9)
        kurtosis = ((finite - finite.mean()) ** 4).mean() / finite.var() ** 2
        assert row["kurtosis"] == pytest.approx(kurtosis, rel=1e-6)
        assert row["absmax"] == np.abs(finite).max()
        assert reals[tuple(row["max_at"])] == finite.max()
    odd = rows["odd"]
    assert (odd["nan"], odd["inf"], odd["zeros"], odd["nan_at"]) == (1, 2, 10, [1, 5])
    assert rows["huge"]["std"] == pytest.approx(np.std([1, -1, 0.3], ddof=1) * 1e300)
    assert rows["huge"]["kurtosis"] == pytest.approx(1.5)  # as of any three values
    assert rows["scalar"]["kurtosis"] is None
    assert (rows["complex"]["max"], rows["complex"]["nan"]) == (5, 1)
    assert (rows["scalar"]["std"], rows["empty"]["count"]) == (None, 0)


def test_what_arrays_lack_is_said(still):
    assert "no modules" in still.refusal("show", "live:", "extra@output")
    assert "may come: grad" in still.refusal("show", "live:", "odd@exp_avg")
    assert "nearest: cube" in still.refusal("show", "live:", "cubes@grad")
    assert "has not broken" in still.refusal("show", "live:", "@fault:output")
    assert "no model #1" in still.refusal("summary", "live:#1")
    message = still.refusal("show", "live:", "odd@grad", env={"TENSCOPE_TIMEOUT": "0"})
    assert "has ended no step" in message and "train.py:" in message


def test_an_idle_process_is_read_directly_and_says_so(still):
    wire = still.wire(still.processes()[0]["pid"])
    assert wire.ask("stats", tensor="half")["settled"] is False
    assert wire.status()["state"] == "idle"


def test_reads_are_never_torn(lab, counter):
    wire, steps = lab.wire(counter.pid), set()
    while len(steps) < 5:
        reply = wire.ask("stats", tensor="layer.weight")
        assert reply["settled"]
        assert reply["stats"]["min"] == reply["stats"]["max"] == reply["step"]
        steps.add(reply["step"])
        wire.reach(reply["step"] + 1)


def test_a_scan_stays_at_one_step(lab, counter):
    wire = lab.wire(counter.pid)
    first = wire.ask("window", tensor="layer.weight", ranges=[[0, 100, 1], [0, 1000, 1]])
    wire.reach(first["step"] + 2)
    later = wire.ask("window", tensor="layer.weight", ranges=[[399, 1, 1], [0, 2, 1]])
    assert later["step"] == first["step"]
    assert list(np.frombuffer(wire.data, "f4")) == [first["step"]] * 2


def test_gradients_state_and_diff(lab, counter):
    source = f"live:{counter.pid}"
    assert list(lab.values(source, "layer.bias@grad")) == [3] * 4
    assert list(lab.values(source, "layer.bias@momentum[:2]")) == [3] * 2
    assert lab.stats(source, "*.weight@grad")["layer.weight@grad"]["mean"] == 1
    step = lab.wire(counter.pid).pause()["step"]
    assert f"step {step:,}" in lab.run("show", source, "layer.bias@grad").stderr
    for offset in (0, 1):
        arrays = {"layer.weight": np.full((400, 1000), step, "f4")}
        arrays["layer.bias"] = np.full(4, step + offset, "f4")
        lab.run("diff", source, write_arrays(lab.folder / "a.safetensors", arrays), status=offset)
    assert lab.run("diff", source, source).stdout.count(f"read at step {step:,}") == 1


def test_a_thread_at_the_brake_runs_no_python_and_still_takes_an_interrupt(lab):
    script = """
    import os, signal, threading, time
    from tenscope.brake import Brake

    def hold():
        brake = Brake()
        while not count:
            time.sleep(0.001)
        for last in [False] * 50 + [True]:  # more than Python has room for, were each to stay
            time.sleep(0.001)
            with brake.applied() as stands_still:
                before = count
                time.sleep(0.002)
                held.append(not stands_still or count == before)
                stops.append(stands_still)
                if last:
                    os.kill(os.getpid(), signal.SIGINT)

    for pause in (0, 600):
        count, held, stops = 0, [], []
        thread = threading.Thread(target=hold)
        try:
            thread.start()
            while True:
                count += 1
                time.sleep(pause)
        except KeyboardInterrupt:
            thread.join()
        print(all(held), any(stops))
    """
    assert lab.python(lab.write(script)).finish() == (["True True"] * 2, "")
