"""--max-download: a command says what it would fetch, and stops before it starts."""

import contextlib
import json
import os
import pty
import re
import subprocess
import zipfile

import numpy as np
import pytest
from helpers import BINARY, ROOT, output, refusal, report, run, write_arrays
from large_files import MIB, write_sparse
from mock_hub import Hub
from recorders import StandIn
from servers import Server, clean_env, stall, status

HEADERS = MIB  # more than opening one of these files fetches
HUGE = {"embed.weight": (16384, 16384), "head.weight": (16384, 16384), "norm.weight": (8,)}
# What each command needs besides its source, to read all that it can.
GREEDY = {
    "show": ["embed.weight", "--json"],
    "export": ["embed.weight", "-o", "out.npy"],
    "dump": ["--inline", 1 << 24],
}


@pytest.fixture
def server(tmp_path):
    write_sparse(tmp_path / "served" / "huge.safetensors", HUGE)
    with Server(tmp_path / "served") as server:
        server.options = {"env": clean_env(tmp_path), "cwd": tmp_path}
        server.huge = server.url("huge.safetensors")
        yield server


def told(line):
    number, unit = re.search(r"would download about ([\d.]+) (\w+)", line).groups()
    return float(number) * 1024 ** ["B", "KiB", "MiB", "GiB"].index(unit)


def noise(server, name="noise.safetensors", seed=0):
    rng = np.random.default_rng(seed)
    arrays = {f"layers.{i}.weight": rng.random((1024, 1024), np.float32) for i in range(3)}
    write_arrays(server.folder / name, arrays)
    return server.url(name)


@pytest.mark.parametrize(
    ("command", "arguments", "size", "cheaper"),
    [
        ("stats", [], 2048, "name fewer tensors"),
        ("stats", ["embed.*"], 1024, "take a slice"),
        ("check", [], 2048, ""),
        ("export", ["head.weight", "-o", "out.npy"], 1024, "take a slice"),
        ("show", ["head.weight", "--json"], 1024, "take a slice"),
        ("show", ["head.weight", "--preset", "full"], 2048, "take a slice"),  # two passes
    ],
)
def test_it_says_how_much_and_reads_no_value(server, tmp_path, command, arguments, size, cheaper):
    result = run(command, server.huge, *arguments, status=2, **server.options)
    assert told(result.stderr) == size * MIB
    assert "the limit is 1.00 GiB; add --max-download" in result.stderr
    assert cheaper in result.stderr
    assert not result.stdout
    assert server.bytes < HEADERS
    assert {path.name for path in tmp_path.iterdir()} == {"served", "home"}


def test_no_command_starts_what_it_could_not_finish(server):
    """A new command that reads values without saying so fails here, at the hard limit."""
    write_sparse(server.folder / "m.safetensors", {"embed.weight": (4096, 4096)})
    commands = re.findall(r"^\.SS (\w+) (SOURCE.*)", output("--man-page"), re.M)
    stopped = set()
    for command, arguments in commands:
        server.reset()
        sources = [server.url("m.safetensors")] * arguments.count("SOURCE")
        line = [command, *sources, *GREEDY.get(command, []), "--max-download", "16MiB"]
        result = run(*line, status=None, **server.options)
        assert server.bytes < HEADERS, command
        if "--max-download" in result.stderr:
            assert told(result.stderr) >= 64 * MIB
            stopped.add(command)
    assert stopped == {"show", "export", "stats", "check", "diff", "map", "dump"}


def test_a_diff_counts_each_remote_side(server):
    local = server.folder / "huge.safetensors"
    assert told(refusal("diff", server.huge, server.huge, **server.options)) == 4096 * MIB
    line = refusal("diff", local, server.huge, **server.options)
    assert told(line) == 2048 * MIB
    assert line.endswith("compare names and shapes with --keys")
    run("diff", "--keys", local, server.huge, **server.options)
    run("diff", local, server.huge, "norm.*", **server.options)


def test_a_slice_costs_what_it_needs(server):
    limit = ["--max-download", "4MiB"]
    for command in ["show", "stats"]:
        run(command, server.huge, "embed.weight[100:116]", *limit, **server.options)
    run("show", server.huge, "embed.weight", *limit, **server.options)
    line = refusal("stats", server.huge, "embed.weight[:512]", *limit, **server.options)
    assert told(line) == 32 * MIB


@pytest.mark.parametrize(
    ("command", "arguments"),
    [
        ("stats", []),
        ("check", []),
        ("stats", ["layers.1.weight[:, :8]"]),  # its rows are near, so the gaps come too
        ("stats", ["layers.1.weight[::16]"]),
        ("export", ["layers.2.weight[::-1, ::2]", "-o", "out.npy"]),
        ("show", ["layers.0.weight[:300]", "--preset", "full"]),
    ],
)
def test_the_estimate_is_near_and_the_suggested_limit_is_enough(server, command, arguments):
    line = [command, noise(server), *arguments, "--max-download"]
    message = refusal(*line, "200KiB", **server.options)
    server.reset()
    run(*line, re.search(r"--max-download (\w+)", message)[1], **server.options)
    assert told(message) * 0.95 <= server.bytes <= told(message) * 1.05 + HEADERS / 2


def test_a_check_counts_what_a_trainer_saved(tmp_path):
    folder = write_sparse(tmp_path / "run" / "model.safetensors", {"w": (1024, 1024)}).parent
    os.truncate(write_sparse(folder / "optimizer.pt", {}), 2048 * MIB)
    with Hub() as hub:
        hub.publish("org/run", folder)
        assert told(refusal("check", "hf://org/run", env=hub.env(tmp_path))) == 2048 * MIB
        assert hub.cdn.bytes < HEADERS
        run("stats", "hf://org/run", env=hub.env(tmp_path))


def test_a_remote_checkpoint_is_recorded_as_a_local_one_is(tmp_path):
    python = StandIn(tmp_path)
    with Hub() as hub:
        hub.publish("org/name", python.model)
        env = {**hub.env(tmp_path), **python.env}
        remote = report("graph", "hf://org/name", "--record", env=env)
    assert len(remote["ops"]) == 3
    assert remote["ops"] == report("graph", python.model, "--record", env=env)["ops"]


def test_a_dump_fetches_its_small_tensors_together(server):
    shapes = {
        f"{i}.{name}": (size,) for i in range(24) for name, size in [("w", MIB), ("scale", 1)]
    }
    path = write_sparse(server.folder / "m.safetensors", shapes)
    server.lockstep = True
    remote = json.loads(output("dump", server.url(path.name), **server.options))
    assert remote["tensors"] == json.loads(output("dump", path))["tensors"]
    assert server.round_trips <= 4
    assert server.bytes < HEADERS


def test_a_limit_that_is_met_while_opening(server):
    write_sparse(server.folder / "m.safetensors", {f"w{i:0200}": (1,) for i in range(10_000)})
    line = refusal("tree", server.url("m.safetensors"), "--max-download", "1MiB", **server.options)
    assert "more than the limit of 1.00 MiB; raise it with --max-download" in line
    assert server.bytes <= MIB


def test_local_sources_have_no_limit():
    assert output("stats", ROOT / "data" / "digits.gguf", "--max-download", "0")


@pytest.mark.parametrize("size", ["", "much", "-1", "5 apples", "nan"])
def test_the_limit_is_a_size(size):
    line = refusal("tree", ROOT / "data" / "digits.gguf", "--max-download", size)
    assert line.endswith(f"takes a size, such as 500MB or 20GiB, not '{size}'")


@pytest.mark.parametrize(
    "line",
    [
        "tree URL URL",
        "summary URL URL",
        "show URL URL",
        "diff URL URL URL",
        "stats URL",
        "tree URL --config URL",
        "tree URL --unknown=URL",
        "tree URL --record",
        "export URL norm.weight -o URL",
        "URL URL URL",
    ],
)
def test_no_message_holds_a_secret(server, line):
    url = server.huge.replace("//", "//user:SECRET@") + "?signature=SECRET"
    assert "SECRET" not in refusal(*line.replace("URL", url).split(), **server.options)


@contextlib.contextmanager
def on_a_terminal(server, *arguments):
    """Gives a function that reads standard error up to a pattern."""
    ours, theirs = pty.openpty()
    shown = bytearray()

    def read_until(pattern):
        while not (found := re.search(pattern, shown.decode(errors="replace"))):
            shown.extend(os.read(ours, 4096))
        return found

    command = [BINARY, *arguments]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=theirs, **server.options) as p:
        os.close(theirs)
        try:
            yield read_until
        finally:
            p.kill()
            os.close(ours)


def test_a_terminal_is_told_of_a_wait_while_opening(server):
    server.inject(status(429, {"Retry-After": "50"}))
    with on_a_terminal(server, "tree", server.huge) as read_until:
        assert read_until(r"\ropening[^\r]* rate-limited[^\r]* \d+ s")


def test_a_terminal_is_told_the_bytes_so_far(server):
    url = noise(server)
    server.inject(stall(1000), times=None, when=lambda request: request.range[1] > 11 * MIB)
    with on_a_terminal(server, "stats", url) as read_until:
        assert read_until(r"\rreading +\d+% [^\r]* [\d.]+ MiB of about 12\.0 MiB")


@pytest.mark.parametrize(
    "arguments",
    [["show", "layers.2.weight"], ["stats", "layers.1.weight"], ["stats"], ["check"]],
    ids=" ".join,
)
def test_all_before_a_compressed_tensor_counts_once(server, arguments):
    noise(server, "model.safetensors")
    with zipfile.ZipFile(
        server.folder / "m.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1
    ) as zip:
        zip.write(server.folder / "model.safetensors", "model.safetensors")
    command = arguments[0], server.url("m.zip"), *arguments[1:]
    line = refusal(*command, "--max-download", "2MiB", **server.options)
    assert server.bytes < HEADERS
    server.reset()
    output(*command, **server.options)
    assert server.bytes == pytest.approx(told(line), rel=0.1)


def test_an_export_of_a_transposed_tensor_fits_the_limit_that_it_asks_for(server):
    path = server.folder / "w.npy"
    np.lib.format.open_memmap(path, "w+", np.int16, (6000, 8192), fortran_order=True)
    command = "export", server.url("w.npy"), "w", "-o", "out.npy"
    line = refusal(*command, "--max-download", "2MiB", **server.options)
    server.reset()
    output(
        *command, "--max-download", re.search(r"--max-download (\w+)", line)[1], **server.options
    )
    assert server.bytes <= told(line) + HEADERS
