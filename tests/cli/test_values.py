"""show and export: decoding, printing and slices."""

import json
import pickle
import resource
import signal
import subprocess

import numpy as np
import pytest
from helpers import (
    BINARY,
    FIXTURES,
    capped,
    output,
    print_flags,
    refusal,
    report,
    run,
    tensors,
    values,
    write_arrays,
    write_header,
)

CORE = FIXTURES / "core"
PRINTS = CORE / "prints.safetensors"


@pytest.mark.parametrize("name", np.load(CORE / "types.npz").files)
def test_each_type_decodes_as_pytorch_does(name):
    expected, got = np.load(CORE / "types.npz")[name], values(CORE / "types.safetensors", name)
    assert tensors(CORE / "types.safetensors")[name]["dtype"] == name
    assert got.dtype == expected.dtype
    np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("case", json.loads((CORE / "prints.json").read_text()))
def test_prints_as_pytorch_does(case):
    printed = output("show", PRINTS, case["tensor"], *print_flags(case["options"]))
    assert printed[: printed.rindex("\nTensor[")] == case["text"]


def test_presets_reset_and_flags_override():
    assert output("show", PRINTS, "matrix", "--preset", "short") == output(
        "show", PRINTS, "matrix", "--precision", 2, "--edge-items", 2
    )
    full = output("show", PRINTS, "matrix", "--precision", 1, "--preset", "full")
    assert full == output("show", PRINTS, "matrix", "--precision", 1, "--threshold", 9999)
    assert full.endswith("]]\nTensor[[40, 30], f32]\n")


def test_brief(tmp_path):
    path = write_arrays(tmp_path / "m", {"few": np.float32([1.5, 2, 3]), "many": (64, 8)})
    assert output("show", path, "few", "--brief") == "Tensor[1.5, 2, 3; f32]\n"
    assert output("show", path, "few[0]", "--brief") == "Tensor[1.5; f32]\n"
    assert output("show", path, "many", "--brief") == "Tensor[dims 64, 8; f32]\n"


def test_json_keeps_every_digit(tmp_path):
    arrays = {"u": np.uint64([2**64 - 1]), "f": np.array([[0.1, np.nan], [-np.inf, 5e-324]])}
    path = write_arrays(tmp_path / "m", arrays)
    assert report("show", path, "u")["values"] == [2**64 - 1]
    assert report("show", path, "f")["values"] == [[0.1, "NaN"], ["-Infinity", 5e-324]]


def random_slice(rng, shape):
    def bound(size):
        return rng.choice(["", str(rng.integers(-size - 2, size + 3))])

    def item(size):
        if rng.random() < 0.25:
            return str(rng.integers(-size, size))
        return f"{bound(size)}:{bound(size)}:{rng.choice(['', '2', '-1', '-3', '7'])}"

    items = [item(size) for size in shape]
    start = rng.integers(len(shape))
    items[start : start + rng.integers(2)] = ["..."]
    items.insert(rng.integers(len(items)), "None")
    return f"[{', '.join(items)}]"


@pytest.mark.parametrize("layout", ["plain", "fortran", "big-endian", "deflated"])
def test_random_slices_agree_with_numpy(tmp_path, layout):
    rng = np.random.default_rng(len(layout))
    array = rng.standard_normal((5, 70, 3, 90)).astype(">f4" if layout == "big-endian" else "<f4")
    array = np.asfortranarray(array) if layout in ("fortran", "deflated") else array
    (np.savez_compressed if layout == "deflated" else np.savez)(tmp_path / "a.npz", a=array)
    for text in ["", *(random_slice(rng, array.shape) for _ in range(30))]:
        expected = eval("a" + text, {"a": array})
        got = values(tmp_path / "a.npz", "a" + text)
        assert got.shape == np.shape(expected), text
        np.testing.assert_array_equal(got, expected, text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("matrix[40]", "index 40 is out of range for axis 0, of size 40"),
        ("matrix[0, 0, 0]", "too many indices"),
        ("matrix[::0]", "step cannot be zero"),
        ("matrix[a]", "'a' is not a whole number"),
        ("matrix[1", "brackets"),
        ("matrix[..., ...]", "only one"),
        ("matirx", "nearest: matrix"),
    ],
)
def test_a_bad_selection_names_its_cause(text, cause):
    message = refusal("show", PRINTS, text)
    assert cause in message
    assert "prints.safetensors" in message


def test_an_exact_name_wins_over_a_slice(tmp_path):
    path = write_arrays(tmp_path / "m", {"w": np.int8([1, 2]), "w[0]": np.int8([7, 8])})
    assert values(path, "w[0]").tolist() == [7, 8]
    assert values(path, "w[0][1]") == 8


def test_each_shard_has_its_own_frozen_list(tmp_path):
    for part, name in enumerate("ab", 1):
        arrays = {f"{name}.weight": (2, 2), f"{name}.bias": (2,)}
        frozen = {"tenscope.frozen": f"{name}.weight"}
        write_arrays(tmp_path / f"model-{part}-of-2.safetensors", arrays, frozen)
    frozen = [path for path, row in tensors(tmp_path).items() if not row["trainable"]]
    assert frozen == ["a.weight", "b.weight"]


def test_numpy_types_without_values_have_numpys_names(tmp_path):
    arrays = {"f": np.ones(1, np.longdouble), "c": np.ones(1, np.clongdouble)}
    (tmp_path / "a.pkl").write_bytes(pickle.dumps({**arrays, "r": np.rec.array([(1, 2.0)])}))
    np.savez(tmp_path / "a.npz", **arrays, r=np.rec.array([(1, 2.0)]))
    for name in ("a.pkl", "a.npz"):
        found = [row["dtype"] for row in tensors(tmp_path / name).values()]
        assert found == [arrays["f"].dtype.name, arrays["c"].dtype.name, "structured"]


def huge(path):
    size = 128256 * 2048 * 2
    write_header(path, {"w": {"dtype": "BF16", "shape": [128256, 2048], "data_offsets": [0, size]}})
    with path.open("ab") as file:
        file.truncate(path.stat().st_size + size)
    return path


def test_a_huge_full_print_streams_and_a_closed_pipe_ends_it_quietly(tmp_path):
    command = [BINARY, "show", huge(tmp_path / "m"), "w[:20000]", "--preset", "full"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, preexec_fn=capped, **pipes) as process:
        assert process.stdout.readline().startswith(b"[[0., 0., 0.,")
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_export_never_overwrites_its_input(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(5))
    (tmp_path / "link.npy").symlink_to(tmp_path / "a.npy")
    for name in ("a.npy", "link.npy"):
        assert "own files" in refusal("export", tmp_path / "a.npy", "a[:2]", "-o", tmp_path / name)
    assert np.load(tmp_path / "a.npy").tolist() == [0, 1, 2, 3, 4]


def test_a_full_disk_leaves_the_old_file_and_no_partial_one(tmp_path):
    (tmp_path / "out.npy").write_text("old")

    def quota():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    message = refusal("export", PRINTS, "matrix", "-o", tmp_path / "out.npy", preexec_fn=quota)
    assert "out.npy: file too large" in message
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.npy": "old"}
    assert "no space" in refusal("export", PRINTS, "matrix", "-o", "/dev/full")
    run("export", PRINTS, "matrix[0]", "-o", tmp_path / "out.npy")
    assert np.load(tmp_path / "out.npy").shape == (30,)


def test_an_interrupt_leaves_no_partial_file(tmp_path):
    command = [BINARY, "export", huge(tmp_path / "m"), "w", "-o", tmp_path / "out.npy"]
    with subprocess.Popen(command) as process:
        while not list(tmp_path.glob(".*")) and process.poll() is None:
            pass
        process.send_signal(signal.SIGTERM)
        assert process.wait() == -signal.SIGTERM
    assert [path.name for path in tmp_path.iterdir()] == ["m"]
