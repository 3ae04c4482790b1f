"""docs/runs/protocol.md, held against both agents. Each runs in a program with the same weights,
which takes steps until it is told to end."""

import contextlib
import json
import os
import socket
import struct
import sys

import numpy as np
import pytest
from ggml_mock import build_library
from helpers import BINARY
from watched import Lab, Wire, frame, until

WEIGHTS = np.random.default_rng(0).normal(size=(10, 32)).astype("f4")
WEIGHTS[1, 2] = 0
TABLE, GAIN = "token_embd.weight", "blk.1.gain.weight"

LOOP = """
told = threading.Thread(target=sys.stdin.readline)
told.start()
step()
print("ready", flush=True)
while told.is_alive():
    step()
    time.sleep(0.002)
"""
PROGRAMS = {
    "python": """
import sys, threading, time
import numpy as np, tenscope

rows = np.fromfile("weights", "f4").reshape(10, 32)
layers = {str(i): {"gain": {"weight": rows[8 + i]}} for i in range(2)}
tenscope.watch({"token_embd": {"weight": rows[:8]}, "blk": layers})

def step():
    tenscope.step(tokens=1)
""",
    "ggml": """
import ctypes, sys, threading, time

llama = ctypes.CDLL(sys.argv[1])
llama.mock_load.restype = ctypes.c_void_p
model = ctypes.c_void_p(llama.mock_load(b"weights", False))
one = ctypes.byref(ctypes.c_int32(1))

def step():
    llama.mock_decode(model, one, one, 1, 1)
""",
}


@pytest.fixture(scope="module", params=PROGRAMS)
def start(request, tmp_path_factory):
    command = [sys.executable, "program.py"]
    if request.param == "ggml":  # by way of env, since Python itself would get the other agent
        command = ["env", sys.executable, "-IS", "program.py", build_library(tmp_path_factory)]

    def start(lab, *options, weights=WEIGHTS):
        weights.tofile(lab.folder / "weights")
        lab.write(PROGRAMS[request.param] + LOOP, "program.py")
        child = lab.spawn(BINARY, "run", *options, "--", *command)
        child.line("ready")
        return child

    return start


@pytest.fixture(scope="module")
def running(start):
    """One process for the tests that leave it as it was. It must end as it would alone."""
    with Lab() as lab:
        child = start(lab)
        yield lab, child
        assert "tenscope attach" in child.finish()[1].splitlines()[-1]


class Viewer:
    """Its connections close with the test."""

    def __init__(self, lab, child):
        self.lab, self.pid, self.wires = lab, child.pid, []

    def dial(self):
        self.wires.append(self.lab.dial(self.pid))
        return self.wires[-1]

    def wire(self):
        wire = self.dial()
        assert wire.ask("hello", protocol=1)["protocol"] == 1
        return wire

    def is_served(self):
        with contextlib.closing(self.dial()) as wire, contextlib.suppress(ConnectionError):
            return "error" not in (wire.ask("hello", protocol=1) or {"error": "closed"})


@pytest.fixture
def viewer(running):
    viewer = Viewer(*running)
    yield viewer
    for wire in viewer.wires:
        wire.close()
    until(viewer.is_served)
    with contextlib.closing(viewer.wire()) as wire:
        wire.reach(wire.status()["step"] + 3)


def test_hello(viewer):
    reply = viewer.dial().ask("hello", protocol=1, unknown={"keys": ["are ignored"]})
    process, status = reply["process"], reply["status"]
    assert (process["pid"], process["parent"]) == (viewer.pid, os.getpid())
    assert (process["job"], process["rank"], process["world"]) == (None, 0, 1)
    assert "program.py" in process["command"] and process["started"] > 10**12
    assert {"history", "ports"} <= set(reply["offers"])
    assert status["state"] in ("running", "idle") and status["step"] >= 1
    assert (status["stop_at"], status["armed"], status["fault"]) == (None, False, None)
    assert status["counts"] in ("optimizer", "marks", "calls") and status["quiet"] >= 0
    assert viewer.dial().ask("hello", protocol=2)["protocol"] == 1


def test_models_and_structure(viewer):
    wire = viewer.wire()
    assert [model["params"] for model in wire.ask("models")["models"]] == [WEIGHTS.size]
    reply = wire.ask("structure", timeout=600)
    assert (reply["sharded"], reply["absent"], reply["document"]["tenscope"]) == ([], {}, 1)
    assert {row["path"]: (row["dtype"], row["shape"]) for row in reply["document"]["tensors"]} == {
        TABLE: ("f32", [8, 32]),
        "blk.0.gain.weight": ("f32", [32]),
        GAIN: ("f32", [32]),
    }
    captured = wire.ask("capture", tensors=["blk.1.*"], timeout=600)["document"]["tensors"]
    assert [row["path"] for row in captured] == [GAIN]


def test_windows(viewer):
    wire = viewer.wire()
    for ranges in ([[0, 8, 1], [0, 32, 1]], [[1, 3, 3], [4, 5, 2]], [[7, 1, 8], [31, 1, 1]]):
        reply = wire.ask("window", tensor=TABLE, ranges=ranges, timeout=600)
        expected = WEIGHTS[np.ix_(*(start + step * np.arange(n) for start, n, step in ranges))]
        assert wire.data == expected.tobytes()
        assert (reply["dtype"], reply["shape"], reply["offsets"]) == ("f32", [8, 32], None)
        assert (reply["corner"], reply["counts"]) == ([0, 0], list(expected.shape))
        assert reply["step"] >= 1 and reply["settled"] in (True, False)


def test_statistics(viewer):
    found = viewer.wire().ask("stats", tensor=TABLE, timeout=600)["stats"]
    values = WEIGHTS[:8].astype("f8").ravel()
    scores = (values - values.mean()) / values.std()
    expected = {"count": 256, "nan": 0, "inf": 0, "zeros": 1, "l2": np.linalg.norm(values)}
    expected |= {"min": values.min(), "max": values.max(), "mean": values.mean()}
    expected |= {"std": values.std(ddof=1), "min_at": values.argmin(), "max_at": values.argmax()}
    expected |= {"skew": (scores**3).mean(), "kurtosis": (scores**4).mean()}
    assert {key: found[key] for key in expected} == pytest.approx(expected, 1e-5)


def test_the_commands_read_it(viewer):
    lab = viewer.lab
    assert np.array_equal(lab.values("live:", f"{TABLE}[::-2, 3:]"), WEIGHTS[:8][::-2, 3:])
    assert [row["pid"] for row in lab.processes()] == [viewer.pid]
    event = json.loads(lab.run("watch", "--json", "-n", 1).stdout.splitlines()[-1])
    assert event["scalars"]["tokens"] == 1


def test_requests_are_answered_in_order_however_they_arrive(viewer):
    wire = viewer.wire()
    sent = frame({"op": "status"}) + frame({"op": "nothing"}) + frame({"op": "resume"})
    for byte in sent[:12]:
        wire.send(bytes([byte]))
    wire.send(sent[12:])
    first, second, third = wire.reply(), wire.reply(), wire.reply()
    assert (first["reply"], list(second), third["reply"]) == ("status", ["error"], "resume")
    assert third["status"]["serial"] > first["status"]["serial"]
    wire.send(frame(rb' {"timeout": 600, "op" : "st\u0061ts", "tensor": "blk.1.gain\u002eweight"}'))
    assert wire.reply()["stats"]["count"] == 32


def test_nonsense_closes_only_its_connection(viewer):
    for nonsense in [
        b"GET / HTTP/1.1\r\n\r\n",
        struct.pack("<II", 2**32 - 1, 0),
        struct.pack("<II", 2**16 + 1, 0),
        frame({"op": "hello", "protocol": 1}, b"data"),
        frame(b"\xff\xfe{"),
        frame(b"[" * 60_000),
        frame([]),
        frame({"op": "structure"}),
        frame({"op": "hello", "protocol": 2}),
    ]:
        wire = viewer.dial()
        wire.send(nonsense)
        assert "error" in wire.receive() and wire.receive() is None


def test_bad_requests_are_refused(viewer):
    wire = viewer.wire()
    windows = [None, [], [[0, 33, 1]], [[-1, 1, 1]], [[0, 1, 0]], [[0, 1.0, 1]], [[0, 2, 10**30]]]
    for op, keys in [
        *(("window", {"tensor": GAIN, "ranges": ranges}) for ranges in windows),
        ("close", {}),
        ("__init__", {}),
        (["x"], {}),
        ("stats", {"tensor": f"{GAIN}.__class__"}),
        ("stats", {"tensor": {"a": 1}}),
        ("stats", {"tensor": f"{GAIN}@grad"}),
        ("capture", {"tensors": [None, 3]}),
        ("capture", {"tensors": ["@fault:output"]}),
        ("pause", {"at": "now"}),
        ("step", {"at": 10**9}),
        ("arm", {}),
    ]:
        assert list(wire.ask(op, **keys)) == ["error"], (op, keys)


def test_viewers_that_die_or_stop_reading_cost_nothing(viewer):
    whole = frame({"op": "window", "tensor": TABLE, "ranges": [[0, 8, 1], [0, 32, 1]]})
    for sent in (whole[:11], whole, frame({"op": "capture", "tensors": ["*@output"]})):
        wire = viewer.wire()
        wire.send(sent)
        wire.close()
    deaf, other = viewer.wire(), viewer.wire()
    deaf.ask("subscribe", samples=True)
    deaf.send(whole * 500)  # the replies are more than a socket holds
    viewer.dial().send(b"\x01")
    other.reach(other.status()["step"] + 20)


def test_a_pause_holds_at_its_step_and_ends_with_its_last_viewer(viewer):
    holders, bystander = [viewer.wire(), viewer.wire()], viewer.wire()
    bystander.ask("subscribe")
    step = holders[0].pause()["step"]
    assert bystander.event("paused")["status"]["step"] == holders[1].pause()["step"] == step
    assert bystander.ask("step", at=step + 3)["status"]["stop_at"] == step + 3
    until(lambda: (now := bystander.status())["step"] == step + 3 and now["state"] == "paused")
    holders[0].close()
    reply = bystander.ask("stats", tensor=GAIN, timeout=600)
    assert (reply["step"], reply["settled"]) == (step + 3, True)
    assert bystander.status()["state"] == "paused"
    holders[1].close()
    assert bystander.reach(step + 6)["stop_at"] is None
    bystander.event("resumed")


def test_anyone_may_end_a_pause(viewer):
    holder, other = viewer.wire(), viewer.wire()
    step = holder.pause()["step"]
    assert other.ask("resume")["status"]["stop_at"] is None
    holder.reach(step + 3)


def test_events_and_the_history_miss_no_step(viewer):
    wire, holder = viewer.wire(), viewer.wire()
    first = holder.pause()["step"]
    wire.ask("subscribe", history=True, surveys=True)
    holder.ask("step", at=first + 30)
    told, kept, surveyed = [], [], False
    while told[-1:] != [first + 30] or kept[-1:] != [first + 30] or not surveyed:
        event = wire.events.pop(0) if wire.events else wire.receive()
        if event.get("event") == "step":
            told += [*(one["step"] for one in event.get("earlier", [])), event["status"]["step"]]
            assert event["scalars"]["tokens"] == 1
        kept += [one["step"] for one in event.get("steps", [])]
        surveyed = surveyed or event.get("memory", {}).get("cpu", 0) > 0
    wanted = list(range(first + 1, first + 31))
    assert told[-30:] == kept[-30:] == wanted and len(set(kept)) == len(kept)
    last = wire.ask("history")["steps"][-1]
    assert (last["step"], last["tokens"]) == (first + 30, 1)


def test_a_break_holds_the_process_for_those_who_subscribed(lab, start):
    weights = WEIGHTS.copy()
    weights[9, 5] = np.nan
    child = start(lab, weights=weights)
    wire = lab.wire(child.pid)
    assert wire.ask("stats", tensor=GAIN, timeout=600)["stats"]["nan_at"] == 5
    wire.ask("subscribe")
    wire.ask("arm", on=True)
    status = wire.event("paused")["status"]
    assert (status["state"], status["armed"], status["fault"]["kind"]) == ("broken", False, "NaN")
    assert "blk.1.gain" in status["fault"]["text"] and "@fault:output" in status["fault"]["tensors"]
    assert np.isnan(lab.values("live:", "@fault:output")).ravel().nonzero()[0].tolist() == [5]
    wire.close()
    wire = lab.wire(child.pid)
    assert wire.reach(status["step"] + 3)["fault"] == status["fault"]

    wire.ask("subscribe")
    child.finish()
    wire.event("exit")
    assert not list(lab.sockets.glob("*.sock"))


def test_a_break_with_nobody_attached_says_so_and_goes_on(lab, start):
    child = start(lab, "--break-on-nan", weights=WEIGHTS * np.float32("nan"))
    assert lab.wire(child.pid).reach(5)["fault"]["kind"] == "NaN"
    assert "NaN" in child.finish()[1]


def test_connections_are_bounded_and_private(lab, start):
    child = start(lab)
    wires = [lab.wire(child.pid) for _ in range(64)]
    assert "too many connections" in lab.refusal("tree", f"live:{child.pid}")
    for wire in wires:
        wire.close()
    until(lambda: lab.run("tree", "live:", status=None).returncode == 0)
    path = lab.sockets / f"{child.pid}.sock"
    assert (lab.sockets.stat().st_mode & 0o777, path.stat().st_mode & 0o777) == (0o700, 0o600)
    child.finish()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_another_user_is_turned_away(lab, start):
    child = start(lab)
    path = lab.sockets / f"{child.pid}.sock"
    for opened in (lab.folder, lab.sockets, path):
        opened.chmod(0o777)
    with contextlib.closing(Wire(socket.socket(socket.AF_UNIX))) as wire:
        os.seteuid(65534)
        try:
            wire.connection.connect(str(path))
        finally:
            os.seteuid(0)
        assert "another user" in wire.receive()["error"]
    lab.sockets.chmod(0o700)
    os.chown(lab.sockets, 65534, -1)
    assert "a folder of yours" in lab.refusal("ps")
