"""Closed pipes, narrow terminals and little memory."""

import json
import resource
import struct
import subprocess

import numpy as np
import pytest
from helpers import BINARY, SANITIZED, run, write_arrays


def test_export_into_a_closed_pipe(tmp_path):
    path = tmp_path / "m.safetensors"
    write_arrays(path, {"w": np.ones(1 << 20, np.float32)})
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([BINARY, "export", path, "w", "-o", "-"], **pipes) as export:
        assert export.stdout.read(6) == b"\x93NUMPY"
        export.stdout.close()
        assert (export.stderr.read(), export.wait()) == (b"", 0)


def test_export_to_a_full_disk_is_still_an_error(tmp_path):
    path = tmp_path / "m.safetensors"
    write_arrays(path, {"w": np.ones(1 << 20, np.float32)})
    with open("/dev/full", "wb") as full:
        command = [BINARY, "export", path, "w", "-o", "-"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 2 and b"no space" in done.stderr


@pytest.mark.skipif(SANITIZED, reason="memory cannot be capped")
def test_running_out_of_memory_is_an_error(tmp_path):
    text = json.dumps({"__metadata__": {"list": [0] * 4_000_000}}, separators=(",", ":")).encode()
    path = tmp_path / "m.safetensors"
    path.write_bytes(struct.pack("<Q", len(text)) + text)

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (128 << 20, 128 << 20))

    assert "out of memory" in run("summary", path, status=2, preexec_fn=cap).stderr
