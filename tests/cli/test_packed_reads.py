"""Packed weights that are large enough to be read in parts: their values, and what they cost."""

import os
import subprocess

import numpy as np
import pytest
from helpers import BINARY, ENVIRONMENT, SANITIZED, output, report, tensors, values
from packed_weights import PATH, SCHEMES, make
from servers import Server, clean_env

ROWS, COLUMNS = 1664, 1408  # a scan's steps then start inside rows
# A sanitizer reads the process's memory map, in a number of calls that differs from run to run.
counts_reads = pytest.mark.skipif(
    SANITIZED or not os.path.exists("/proc/self/io"), reason="reads are not known"
)


def reads(*arguments):
    """How many calls of read and pread the command makes."""
    with subprocess.Popen([BINARY, *arguments], stdout=subprocess.DEVNULL, env=ENVIRONMENT) as own:
        os.waitid(os.P_PID, own.pid, os.WEXITED | os.WNOWAIT)
        with open(f"/proc/{own.pid}/io") as counters:
            count = int(dict(line.split(":") for line in counters)["syscr"])
    assert own.returncode == 0
    return count


def reads_of_values(command, source, *arguments):
    return reads(command, source, *arguments) - reads("info", source)


@pytest.fixture(scope="module", params=SCHEMES)
def made(request, tmp_path_factory):
    source, decode = make(tmp_path_factory.mktemp("packed"), request.param, ROWS, COLUMNS)
    assert tensors(source)[PATH]["dtype"] == request.param.split("-")[0]
    return source, decode()


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return make(tmp_path_factory.mktemp("plain"), "bf16", ROWS, COLUMNS)[0]


def test_windows_have_the_values_of_numpy(made):
    source, weight = made
    assert values(source, PATH).tobytes() == weight.tobytes()
    for index in ("1001:1003, 701:", "::-7, 1403:5:-3", "3::130, 1271", "829:835, 1:1200:1100"):
        np.testing.assert_array_equal(values(source, f"{PATH}[{index}]"), eval(f"weight[{index}]"))


def test_statistics_are_those_of_numpy(made):
    source, weight = made
    (found,) = report("stats", source, PATH)["tensors"]
    assert (found["min"], found["max"]) == (weight.min(), weight.max())
    assert found["zeros"] == (weight == 0).sum()
    assert found["std"] == pytest.approx(weight.std(ddof=1, dtype="f8"), rel=1e-6)
    assert found["min_at"] == list(np.unravel_index(weight.argmin(), weight.shape))
    assert found["max_at"] == list(np.unravel_index(weight.argmax(), weight.shape))


@counts_reads
def test_they_take_few_reads(made, plain):
    source = made[0]
    assert reads_of_values("stats", source, PATH) <= 4 * reads_of_values("stats", plain, PATH)
    assert reads_of_values("show", source, PATH) <= 16


@pytest.mark.parametrize("scheme", ["gptq4", "gptq4-act-order", "awq4", "nvfp4", "nf4"])
def test_a_remote_weight_is_shown_in_few_round_trips(tmp_path, scheme):
    source, _ = make(tmp_path / "served", scheme, 16384, 8192)
    with Server(source.parent, lockstep=True) as server:
        output("info", server.url(source.name), env=clean_env(tmp_path / "first"))
        trips, size = server.round_trips, server.bytes
        server.reset()
        shown = output("show", server.url(source.name), PATH, env=clean_env(tmp_path / "second"))
        assert shown == output("show", source, PATH)
        assert server.round_trips <= trips + 3
        assert server.bytes <= size + 2_000_000


@pytest.mark.parametrize(
    ("scheme", "config"), [("nf4", {}), ("int4", {}), ("nvfp4-tiled", {}), ("gptq4", {"sym": True})]
)
def test_what_pairing_reads_of_each_layer_is_fetched_together(tmp_path, scheme, config):
    layers = [f"layers.{i}" for i in range(12)]
    source, _ = make(tmp_path / "served", scheme, 2048, 2048, layers, **config)
    with Server(source.parent, lockstep=True) as server:
        output("info", server.url(source.name), "--stored", env=clean_env(tmp_path / "first"))
        trips = server.round_trips
        server.reset()
        found = report("info", server.url(source.name), env=clean_env(tmp_path / "second"))
        assert found["totals"]["params"] == 12 * 2048 * 2048
        assert server.round_trips <= trips + 2
