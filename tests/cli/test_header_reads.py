"""Listing a model takes few reads on a disk, and few round trips and bytes from a server."""

import io
import json
import os
import pickle
import struct
import subprocess
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import onnx_files
import pytest
from helpers import BINARY, ENVIRONMENT, FIXTURES, SANITIZED, output, tensors, write_arrays
from servers import Server, clean_env

KB, MB = 1 << 10, 1 << 20


def text(word):
    return struct.pack("<Q", len(word)) + word


def gguf(folder, tokens=128_256, merges=280_147, longest=22):
    """With the vocabulary of Llama 3, whose later entries are the longer ones."""

    def strings(name, count):
        words = (text(b"x" * (2 + longest * i // count)) for i in range(count))
        return text(name) + struct.pack("<IIQ", 9, 8, count) + b"".join(words)

    types = text(b"types") + struct.pack("<IIQ", 9, 5, tokens) + bytes(4 * tokens)
    table = [
        text(b"blk.%d.w" % i) + struct.pack("<IQIQ", 1, 32 * KB, 0, i * 128 * KB)
        for i in range(300)
    ]
    header = b"GGUF" + struct.pack("<IQQ", 3, 300, 3) + strings(b"tokens", tokens) + types
    header += strings(b"merges", merges) + b"".join(table)
    path = folder / "m.gguf"
    path.write_bytes(header)
    os.truncate(path, len(header) + -len(header) % 32 + 300 * 128 * KB)
    return path, len(header)


def state_dict(sizes, legacy=False):
    """The pickle that torch.save writes for vectors of bytes."""

    def word(value):
        return b"X" + struct.pack("<I", len(value)) + value

    items = b""
    for i, size in enumerate(sizes):
        number = b"J" + struct.pack("<i", size)
        storage = b"(" + word(b"storage") + b"ctorch\nByteStorage\n" + word(b"%d" % i)
        storage += word(b"cpu") + number + (b"N" if legacy else b"") + b"tQ"
        items += word(b"layers.%d.weight" % i) + b"ctorch._utils\n_rebuild_tensor_v2\n("
        items += storage + b"K\0" + number + b"\x85K\1\x85\x89}tR"
    return b"\x80\2}(" + items + b"u."


def filling(number, size):
    return bytes([number % 251]) * size


def checkpoint(folder, sizes):
    with zipfile.ZipFile(folder / "m.pt", "w") as archive:
        archive.writestr("m/data.pkl", state_dict(sizes))
        archive.writestr("m/byteorder", "little")
        for i, size in enumerate(sizes):
            archive.writestr(f"m/data/{i}", filling(i, size))
        archive.writestr("m/version", "3\n")
    return folder / "m.pt"


def legacy_checkpoint(folder, sizes):
    parts = [pickle.dumps(value, 2) for value in (0x1950A86A20F9469CFC6C, 1001, {})]
    parts += [state_dict(sizes, True), pickle.dumps([str(i) for i in range(len(sizes))], 2)]
    parts += [struct.pack("<q", size) + filling(i, size) for i, size in enumerate(sizes)]
    (folder / "legacy.pt").write_bytes(b"".join(parts))
    return folder / "legacy.pt"


def npz(folder, sizes, save=np.savez):
    rng = np.random.default_rng(0)
    save(folder / "m.npz", *(rng.integers(0, 256, size, np.uint8) for size in sizes))
    return folder / "m.npz"


def onnx(folder, sizes, after=b""):
    weights = [
        onnx_files.weight(f"layers.{i}.w", [size], onnx_files.field(9, bytes(size)), after, kind=2)
        for i, size in enumerate(sizes)
    ]
    nodes = [onnx_files.node("Add", f"x{i} layers.{i}.w", f"x{i + 1}") for i in range(len(sizes))]
    return onnx_files.write(folder, *nodes, *weights, onnx_files.port(11, "x0", 1))


def tar(folder, sizes):
    """One model, among files that are none."""
    with tarfile.open(folder / "m.tar", "w") as archive:
        archive.add(write_arrays(folder / "model.safetensors", {"w": (2,)}), "model.safetensors")
        for i, size in enumerate(sizes):
            member = tarfile.TarInfo(f"data/{i}.txt")
            member.size, member.mtime = size, 0.5  # which takes a PAX header
            archive.addfile(member, io.BytesIO(bytes(size)))
    return folder / "m.tar"


def layers(count):
    """Attention, then a perceptron, each with small things after it."""
    return ([100 * KB] * 4 + [512, 512] + [400 * KB] * 2 + [2 * KB, 512]) * count


def count_reads(*arguments):
    process = subprocess.Popen([BINARY, *arguments], stdout=subprocess.DEVNULL, env=ENVIRONMENT)
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    lines = Path(f"/proc/{process.pid}/io").read_text().splitlines()
    assert process.wait() == 0
    return int(dict(line.split(": ") for line in lines)["syscr"])


@pytest.mark.skipif(SANITIZED or not os.path.exists("/proc/self/io"), reason="reads are not known")
@pytest.mark.parametrize(
    ("make", "most"),
    [
        (lambda folder: gguf(folder)[0], 25),
        (lambda folder: onnx(folder, [16 * KB, 256] * 1000), 50),
        (lambda folder: onnx(folder, layers(10)), 60 + 20),
        (lambda folder: checkpoint(folder, [64] * 3000), 30),
        (lambda folder: legacy_checkpoint(folder, [40 * KB] * 200), 20),
        (lambda folder: tar(folder, [100] * 1000), 20),
        (lambda folder: npz(folder, [100 * KB] * 50), 2 * 50 + 20),
    ],
    ids=["gguf", "onnx of small weights", "onnx", "zip", "legacy", "tar", "npz"],
)
def test_reads_of_a_local_file(tmp_path, make, most):
    starting = count_reads("summary", FIXTURES / "pytorch" / "bare.pt")
    assert count_reads("summary", make(tmp_path)) - starting <= most


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path, lockstep=True) as server:
        yield server


def list_remotely(server, path):
    """Checks the list, and that a second one asks only whether the file is the same."""
    env, url = clean_env(path.parent), server.url(path.name)

    def listed(source):
        rows = tensors(source, env=env).values()
        return [(row["path"], row["dtype"], row["shape"]) for row in rows]

    expected = listed(path)
    assert expected and listed(url) == expected
    cost = server.round_trips, server.bytes
    server.reset()
    assert listed(url) == expected
    assert [request.path for request in server.log].count(f"/{path.name}") == 1
    return cost


# The Hub takes three round trips before the first byte, which leaves five of eight.


@pytest.mark.parametrize(
    "vocabulary",
    [{}, {"tokens": 262_144, "merges": 0}, {"tokens": 100_000, "merges": 0, "longest": 180}],
    ids=["with merges", "without", "of long words"],
)
def test_a_vocabulary_comes_in_few_round_trips(server, tmp_path, vocabulary):
    path, header = gguf(tmp_path, **vocabulary)
    trips, size = list_remotely(server, path)
    assert trips <= 5 and size <= 1.5 * header


@pytest.mark.parametrize(
    ("make", "sizes", "most"),
    [
        (checkpoint, layers(12), 512 * KB),
        (checkpoint, [2 * KB] * 8000, 2 * MB),
        (legacy_checkpoint, layers(12), 512 * KB),
        (npz, layers(8), MB),
        (lambda *given: npz(*given, np.savez_compressed), layers(4), 2 * MB),
    ],
    ids=["zip", "zip of many", "legacy", "npz", "compressed npz"],
)
def test_a_member_costs_no_round_trip(server, tmp_path, make, sizes, most):
    trips, size = list_remotely(server, make(tmp_path, sizes))
    assert trips <= 5 and size <= most


@pytest.mark.parametrize(
    "make",
    [onnx, lambda *given: onnx(*given, after=onnx_files.field(14, 0)), tar],
    ids=["onnx", "onnx with a field after the values", "tar"],
)
def test_hops_between_large_contents_are_foreseen(server, tmp_path, make):
    path = make(tmp_path, layers(32))
    trips, size = list_remotely(server, path)
    assert trips <= 24 and size <= path.stat().st_size / 20  # of 192 hops


def test_hops_without_a_pattern_take_a_round_trip_each(server, tmp_path):
    path = onnx(tmp_path, np.random.default_rng(0).integers(40 * KB, 400 * KB, 20).tolist())
    trips, size = list_remotely(server, path)
    assert trips <= 20 + 3 and size <= path.stat().st_size / 4


def test_the_windows_of_a_member_come_with_its_header(server, tmp_path):
    path = checkpoint(tmp_path, [MB, 4 * MB, MB])
    env = clean_env(tmp_path)
    output("summary", server.url(path.name), env=env)
    server.reset()
    shown = output("show", server.url(path.name), "layers.1.weight", env=env)
    assert "[1, 1, 1,  ..., 1, 1, 1]" in shown
    assert server.round_trips == 2 and server.bytes < 256 * KB


def test_a_scan_of_members_keeps_many_requests_in_flight(server, tmp_path):
    path = checkpoint(tmp_path, [100 * KB] * 100)
    rows = json.loads(output("stats", server.url(path.name), "--json", env=clean_env(tmp_path)))
    assert [row["mean"] for row in rows["tensors"]] == list(range(100))
    assert server.round_trips <= 12 and server.bytes <= 1.1 * path.stat().st_size
