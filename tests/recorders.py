"""A checkpoint, and an interpreter that stands in for a Python with PyTorch."""

import json
import sys
from pathlib import Path

import numpy as np
from helpers import write_header
from watched import until

# It acts on the file `mode`, and logs each call.
STAND_IN = """
import json, os, shutil, signal, subprocess, sys, time
here = os.path.dirname(__file__)
agent, request = json.loads(sys.stdin.readline()), json.loads(sys.stdin.readline())
mode = open(here + "/mode").read()
open(os.environ["TMPDIR"] + "/left", "w").close()
pids = [os.getpid()]
if mode in ("hang", "fork"):
    pids.append(subprocess.Popen(["sleep", "600"]).pid)
call = {"agent": agent, "request": request, "env": dict(os.environ), "pids": pids}
with open(here + "/calls", "a") as log:
    print(json.dumps(call), file=log)
if mode == "hang":
    time.sleep(600)
if mode == "outlast":  # as the agent does, should the program leave without waiting for it
    sys.stdin.read()
    shutil.rmtree(os.environ["TENSCOPE_SCRATCH"], ignore_errors=True)
    sys.exit()
if mode == "crash":
    print("first\\nOut of memory", file=sys.stderr, flush=True)
    os.kill(os.getpid(), signal.SIGKILL)
print("a greeting from a wrapper")
print(open(here + "/reply").read())
"""


def op(kind, module, inputs, output):
    kind = f"aten.{kind}.default"
    return {"type": kind, "domain": "aten", "module": module, "inputs": inputs, "outputs": [output]}


def recorded_part(prefix=""):
    """`zed` runs before `alpha`, with an activation that has no tensor between them."""
    modules = {"": "Net", "zed": "First", "act": "ReLU", "alpha": "Last"}
    shapes = {"x": [5, 2], "h": [5, 3], "a": [5, 3], "y": [5, 4]}
    graph = {
        "origin": "recorded",
        "provenance": "recorded with stand-in 1.0 on fake inputs: batch=5",
        "inputs": ["x"],
        "outputs": ["y"],
        "values": [{"name": name, "dtype": "f32", "shape": one} for name, one in shapes.items()],
        "ops": [
            op("linear", f"{prefix}zed", ["x", f"{prefix}zed.weight"], "h"),
            op("relu", f"{prefix}act", ["h"], "a"),
            op("linear", f"{prefix}alpha", ["a", f"{prefix}alpha.weight"], "y"),
        ],
    }
    listed = [{"path": (prefix + path).rstrip("."), "type": one} for path, one in modules.items()]
    return {"prefix": prefix, "modules": listed, "graph": graph}


def write_checkpoint(folder, **config):
    header = {
        "alpha.weight": {"dtype": "F32", "shape": [4, 3], "data_offsets": [0, 48]},
        "zed.weight": {"dtype": "F32", "shape": [3, 2], "data_offsets": [48, 72]},
    }
    write_header(folder / "model.safetensors", header, np.arange(100, 118, dtype="<f4").tobytes())
    (folder / "config.json").write_text(json.dumps(config or {"model_type": "novel"}))
    return folder


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


class StandIn:
    def __init__(self, root):
        self.home, self.scratch, self.cache = root / "bin", root / "scratch", root / "cache"
        self.home.mkdir()
        self.scratch.mkdir()
        self.model = write_checkpoint(root / "model")
        self.program = self.home / "python3"
        self.program.write_text(f"#!{sys.executable} -S\n{STAND_IN}")
        self.program.chmod(0o755)
        self.library = self.home / "library.py"
        self.library.write_text("version = 1")
        self.env = {
            "TENSCOPE_PYTHON": str(self.program),
            "XDG_CACHE_HOME": str(self.cache),
            "TMPDIR": str(self.scratch),
        }
        self.act("answer")
        self.reply(parts=[recorded_part()])

    def act(self, mode):
        (self.home / "mode").write_text(mode)

    def reply(self, **reply):
        (self.home / "reply").write_text(json.dumps({"depends": [str(self.library)], **reply}))

    def calls(self):
        log = self.home / "calls"
        lines = log.read_text().split("\n")[:-1] if log.exists() else []
        return [json.loads(line) for line in lines]

    def await_call(self, count=1):
        until(lambda: len(self.calls()) >= count)

    def await_nothing_left(self):
        pids = [pid for call in self.calls() for pid in call["pids"]]
        until(lambda: all(map(has_ended, pids)) and not list(self.scratch.iterdir()))
