"""What the command, screen and conformance tests share."""

import contextlib
import fcntl
import io
import json
import os
import pty
import re
import resource
import struct
import subprocess
import termios
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
BINARY = os.environ.get("TENSCOPE", str(ROOT / "build" / "tenscope"))
SANITIZED = bool(os.environ.get("TENSCOPE_SANITIZED"))
# How this machine reaches services. Only a test that means to reach one passes these on.
NETWORK = {
    name: value
    for name, value in os.environ.items()
    if re.match(r"(?i)HF_|HUGGING_?FACE_|TRANSFORMERS_OFFLINE|AWS_|\w+_proxy$", name)
}
# Python's readline exports a screen size to pytest's workers, and ncurses would believe it.
LEFT_OUT = {"LINES", "COLUMNS", "STY", *NETWORK}
ENVIRONMENT = {
    **{name: value for name, value in os.environ.items() if name not in LEFT_OUT},
    "LC_ALL": "C.UTF-8",
    # Without it, the mktime in libzip reloads the zone under a lock that sanitizers cannot see.
    "TZ": "UTC0",
    "ASAN_OPTIONS": "exitcode=99",
    "UBSAN_OPTIONS": "exitcode=99:print_stacktrace=1",
}


def run(*arguments, status=0, env=None, **options):
    """Runs the binary, and checks its exit status unless that is None."""
    result = subprocess.run(
        [BINARY, *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        env={**ENVIRONMENT, **(env or {})},
        **{"timeout": 120, **options},
    )
    assert status in (None, result.returncode), (result.returncode, result.stderr)
    return result


def output(*arguments, **options):
    return run(*arguments, **options).stdout


def on_terminal(columns, *arguments, env=None):
    """The lines that it prints on a terminal of this width."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    env = {**ENVIRONMENT, "TERM": "xterm-256color", "NO_COLOR": "1", **(env or {})}
    printed = b""
    with subprocess.Popen([BINARY, *map(str, arguments)], stdout=theirs, env=env):
        os.close(theirs)
        with open(ours, "rb", 0) as terminal, contextlib.suppress(OSError):
            while piece := terminal.read(4096):
                printed += piece
    return printed.decode().splitlines()


def report(*arguments, **options):
    return json.loads(output(*arguments, "--json", **options))


def refusal(*arguments, **options):
    """The one line that goes with exit status 2."""
    lines = run(*arguments, status=2, **options).stderr.splitlines()
    assert len(lines) == 1, lines
    return lines[0]


def command_names():
    """The names that --help lists."""
    listed = output("--help").split("\n\n", 2)[2].partition("\nArguments:")[0]
    return re.findall(r"(?m)^  (\w+)", listed)


def capped():
    """For preexec_fn: 1 GiB and 20 s of CPU. Sanitizers need more address space than any cap."""
    if not SANITIZED:
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


def tensors(source, *arguments, **options):
    """The rows of `summary --json`, by path."""
    rows = report("summary", source, *arguments, **options)["tensors"]
    return {row["path"]: row for row in rows}


def values(source, tensor, *arguments):
    """A tensor's decoded values, through `export`."""
    command = [BINARY, "export", *map(str, arguments), "-o", "-", "--", str(source), tensor]
    result = subprocess.run(command, capture_output=True, env=ENVIRONMENT, timeout=120)
    assert result.returncode == 0, result.stderr
    return np.load(io.BytesIO(result.stdout))


def write_header(path, header, data=b""):
    """A safetensors file with exactly this header, for files that the library would not write."""
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)
    return path


def write_arrays(path, arrays, metadata=None):
    """A safetensors file of NumPy arrays. A tuple stands for zeros of that shape."""
    header, data = {"__metadata__": metadata} if metadata else {}, bytearray()
    for name, array in arrays.items():
        array = np.zeros(array, np.float32) if isinstance(array, tuple) else np.asarray(array)
        kind = array.dtype.kind
        header[name] = {
            "dtype": "BOOL" if kind == "b" else f"{kind.upper()}{array.itemsize * 8}",
            "shape": array.shape,
            "data_offsets": [len(data), len(data) + array.nbytes],
        }
        data += array.tobytes()
    return write_header(path, header, bytes(data))


def write_document(path, **content):
    path.write_text(json.dumps({"tenscope": 1, **content}))
    return path


def print_flags(options):
    """The flags of `show` for arguments of torch.set_printoptions."""
    names = {"edgeitems": "edge-items", "linewidth": "line-width", "sci_mode": "sci"}
    return [
        f"--{names.get(name, name)}={('off', 'on')[value] if name == 'sci_mode' else value}"
        for name, value in options.items()
    ]
