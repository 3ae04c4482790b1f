"""What reading values downloads, and in how many round trips."""

import subprocess

import numpy as np
import pytest
from helpers import BINARY, output, run, write_arrays
from servers import Server, clean_env

RNG = np.random.default_rng(0)
MB = 1 << 20


def noise(*shape):
    return RNG.integers(-999, 999, shape, np.int16).astype(np.float16)


def spent(server, command, name, *arguments, home):
    """The output, round trips and bytes of a command, beyond those of opening its source."""
    server.reset()
    output("summary", server.url(name), env=clean_env(home / "opening"))
    trips, size = server.round_trips, server.bytes
    server.reset()
    printed = output(command, server.url(name), *arguments, env=clean_env(home))
    return printed, server.round_trips - trips, server.bytes - size


@pytest.mark.parametrize(
    ("shape", "order", "part"),
    [
        ((300, 40_000), "C", ""),
        ((40_000, 300), "F", ""),
        ((8, 10, 100_000), "C", ""),
        ((300, 40_000), "C", "[100:140, 7]"),
    ],
)
def test_the_pieces_of_a_print_come_in_one_round_trip(tmp_path, shape, order, part):
    np.save(tmp_path / "w.npy", np.asarray(noise(*shape), order=order))
    with Server(tmp_path, lockstep=True) as server:
        printed, trips, size = spent(server, "show", "w.npy", "w" + part, home=tmp_path)
    assert printed == output("show", tmp_path / "w.npy", "w" + part)
    assert trips == 1
    assert size < MB


def test_a_scan_of_small_tensors_does_not_wait_for_each(tmp_path):
    path = write_arrays(tmp_path / "m.safetensors", {f"w{i}": noise(64, 64) for i in range(1000)})
    with Server(tmp_path, lockstep=True) as server:
        printed, trips, size = spent(server, "stats", path.name, home=tmp_path)
        assert len(server.log) < 20
    assert printed == output("stats", path)
    assert trips <= 2
    assert size <= path.stat().st_size


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A matrix that is larger than what is kept in memory, stored in both orders."""
    folder = tmp_path_factory.mktemp("large")
    matrix = np.tile(noise(4096, 500).astype(np.float32), 10)
    for name, array in [("rows", matrix), ("columns", matrix.T.copy().T)]:
        (folder / name).mkdir()
        array[4000, 77] += name == "columns"
        np.save(folder / name / "w.npy", array)
    return folder


@pytest.mark.parametrize("name", ["rows/w.npy", "columns/w.npy"])
@pytest.mark.parametrize("command", ["stats", "check", "diff", "export"])
def test_a_pass_downloads_each_byte_once(large, tmp_path, command, name):
    more = {"diff": [large / "rows/w.npy", "--json"], "export": ["w", "-o", "-"]}.get(command, [])

    def printed(source):
        words = [BINARY, command, source, *more]
        done = subprocess.run(words, capture_output=True, env=clean_env(tmp_path), timeout=120)
        assert done.returncode == (command == "diff" and name.startswith("columns")), done.stderr
        return done.stdout if command == "export" else done.stdout.replace(source.encode(), b"")

    with Server(large) as server:
        is_same = printed(server.url(name)) == printed(str(large / name))
        assert server.bytes < (large / name).stat().st_size + 2 * MB
        assert len(server.log) < 100
    assert is_same


def test_a_diff_of_two_remote_sides(large, tmp_path):
    with Server(large) as server:
        sides = [server.url(name) for name in ("rows/w.npy", "columns/w.npy")]
        done = run("diff", *sides, "--json", status=1, env=clean_env(tmp_path))
        assert server.bytes < 2 * (large / "rows/w.npy").stat().st_size + MB
    assert '"changed":1,' in done.stdout.replace(" ", "")
