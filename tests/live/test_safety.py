"""Bad viewers against the Python agent, and bad agents against the viewer. What holds for every
agent is in test_protocol.py."""

import contextlib
import os
import socket

import pytest
from watched import TOKEN, Wire, frame

HELLO = frame({"protocol": 1, "process": {"pid": 7}, "status": {"state": "running"}})
TENSOR = {"path": "w", "dtype": "f32", "shape": [2]}
STRUCTURE = frame({"document": {"tenscope": 1, "tensors": [TENSOR]}})


def assert_unharmed(lab, child):
    wire = lab.wire(child.pid)
    wire.reach(wire.status()["step"] + 3)
    assert wire.ask("stats", tensor="layer.bias")["settled"]
    assert len(child.finish()[1].splitlines()) == 1


def test_arrays_have_no_graph_to_record(lab, counter):
    assert list(lab.wire(counter.pid).ask("record")) == ["error"]
    assert_unharmed(lab, counter)


def test_viewers_that_die_or_stop_reading_cost_nothing(lab, counter):
    whole = frame({"op": "window", "tensor": "layer.weight", "ranges": [[0, 400, 1], [0, 1000, 1]]})
    for sent in (whole[:11], whole, frame({"op": "capture", "tensors": ["*@grad"]})):
        wire = lab.wire(counter.pid)
        wire.send(sent)
        wire.close()
    deaf = lab.wire(counter.pid)
    deaf.ask("subscribe", samples=True)
    deaf.send(whole * 20)
    lab.dial(counter.pid).send(b"\x01")
    assert_unharmed(lab, counter)


def test_events_wait_in_a_bounded_queue():
    from tenscope.feed import MOST_EVENTS, Feed

    feed, delivered = Feed(), []
    for number in range(1000):
        feed.put({"number": number})
    feed.close()
    feed.deliver(delivered.append, dict)
    assert [event["number"] for event in delivered] == list(range(1000 - MOST_EVENTS, 1000))


def test_an_event_that_waits_for_a_gpu_keeps_its_place_and_the_heart_beats():
    from tenscope.feed import Feed

    feed, delivered = Feed(), []
    feed.put_step({"event": "step", "status": {"step": 1}}, lambda: {} if delivered else None)
    feed.put({"event": "paused"})
    feed.close()
    feed.deliver(delivered.append, lambda: {"event": "heartbeat"})
    assert [event["event"] for event in delivered] == ["heartbeat", "step", "paused"]


def test_tcp_needs_the_token(lab, start_counter):
    child = start_counter(TENSCOPE_LISTEN="0", TENSCOPE_TOKEN=TOKEN)
    address = child.stderr.readline().split()[-1]
    assert address.startswith("127.0.0.1:")
    lab.run("stats", f"live:{address}", "layer.bias@grad", env={"TENSCOPE_TOKEN": TOKEN})
    for token in ("", TOKEN[:-1], TOKEN + "é"):
        assert "wrong token" in lab.refusal(
            "tree", f"live:{address}", env={"TENSCOPE_TOKEN": token}
        )
    connection = socket.create_connection(("127.0.0.1", int(address.split(":")[1])))
    with contextlib.closing(Wire(connection)) as wire:
        assert "must be hello" in wire.ask("structure")["error"]


def test_tcp_stays_closed_without_a_token(start_counter):
    errors = start_counter(TENSCOPE_LISTEN="0", TENSCOPE_TOKEN="short").finish()[1]
    assert "needs a TENSCOPE_TOKEN" in errors and "127.0.0.1" not in errors


def test_a_folder_that_others_can_enter_is_refused(lab, start_counter):
    lab.sockets.mkdir()
    lab.sockets.chmod(0o755)
    assert "no one else can enter" in start_counter().finish()[1]
    assert "no one else can enter" in lab.refusal("ps")
    assert not list(lab.sockets.iterdir())


@pytest.mark.parametrize("runtime", ["missing", "train.py", ""])
def test_without_a_usable_runtime_folder_both_sides_use_the_other(lab, start_counter, runtime):
    lab.env.update(XDG_RUNTIME_DIR=runtime and str(lab.folder / runtime), TMPDIR=str(lab.folder))
    child = start_counter()
    assert (lab.folder / f"tenscope-{os.geteuid()}" / f"{child.pid}.sock").exists()
    assert [row["pid"] for row in lab.processes()] == [child.pid]


def test_a_killed_process_leaves_a_stale_socket(lab, start_counter):
    child = start_counter()
    viewer = lab.viewer("watch")
    viewer.line("running")
    child.kill()
    child.wait()  # its listening socket may close after the connection
    assert "has ended" in viewer.finish(2)[1]
    assert lab.processes() == []
    assert "has ended" in lab.refusal("tree", f"live:{child.pid}")
    successor = start_counter()
    assert os.listdir(lab.sockets) == [f"{successor.pid}.sock"]


@pytest.mark.parametrize(
    "answers, message",
    [
        ({"hello": frame({"protocol": 2})}, "speaks protocol 2 and this tenscope 1"),
        ({"hello": frame({"protocol": 2, "error": "no"})}, "speaks protocol 2"),
        ({"hello": b"HTTP/1.1 400 Bad Request\r\n"}, "over the size limit of 256 MiB"),
        ({"hello": frame(b"[1]")}, "no JSON object"),
        ({}, "has ended"),
        ({"hello": HELLO}, "has ended"),
        ({"hello": HELLO, "structure": frame({"error": "a\x1b[2Jb"})}, "a\\x1b[2Jb"),
        ({"hello": HELLO, "structure": frame({"document": 3})}, "live:7"),
    ],
)
def test_a_bad_agent_gets_one_line(lab, answers, message):
    lab.mock(answers)
    assert message in lab.refusal("tree", "live:7")


@pytest.mark.parametrize(
    "keys, size, message",
    [
        ({}, 4, "other values"),
        ({"corner": [1]}, 8, "other values"),
        ({"counts": [-2]}, 8, "other values"),
        ({"counts": [1]}, 4, "cannot be reached"),
        ({"run": [1, 2]}, 8, "other values"),
        ({"run": [3, 0]}, 0, "other values"),
        ({"run": [-1, 2]}, 8, "other values"),
        ({"run": [0, 2]}, 4, "other values"),
        ({"run": [1, 1]}, 4, "cannot be reached"),
        ({"dtype": "i32"}, 8, "has changed"),
        ({"shape": [2, 1]}, 8, "has changed"),
    ],
)
def test_wrong_values_are_never_shown(lab, keys, size, message):
    window = frame({**TENSOR, "corner": [0], "counts": [2], **keys}, bytes(size))
    lab.mock({"hello": HELLO, "structure": STRUCTURE, "window": window})
    assert message in lab.refusal("export", "live:7", "w", "-o", lab.folder / "w.npy")


@pytest.mark.parametrize("keys", [{"count": 3}, {"nan": 5}, {"zeros": -1}, {"max_at": 2}])
def test_impossible_statistics_are_refused(lab, keys):
    stats = frame({**TENSOR, "stats": {"count": 2, "nan": 0, "inf": 0, "zeros": 0, **keys}})
    lab.mock({"hello": HELLO, "structure": STRUCTURE, "stats": stats})
    assert "cannot be right" in lab.refusal("stats", "live:7")


def test_the_token_goes_over_tcp_only(lab):
    requests = lab.mock({"hello": HELLO, "structure": STRUCTURE})
    lab.run("tree", "live:7", env={"TENSCOPE_TOKEN": TOKEN})
    assert requests and TOKEN not in str(requests)


def test_a_restart_with_the_same_pid_is_not_taken_for_the_process(lab):
    class Restarting(dict):
        def __getitem__(self, op):
            process = {"pid": 7, "started": len(requests)}
            return frame({"protocol": 1, "process": process}) if op == "hello" else STRUCTURE

    requests = lab.mock(Restarting.fromkeys(["hello", "structure", "capture"]))
    assert "the process has ended" in lab.refusal("stats", "live:7", "w@grad")
    assert [one["op"] for one in requests] == ["hello", "structure", "hello"]


def test_turning_away_a_viewer_that_has_gone_raises_no_sigpipe(lab):
    script = """
    import signal, tenscope, tenscope.server
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    tenscope.server.MOST_CONNECTIONS = 0
    tenscope.server.is_own_user = lambda connection: connection.recv(1) == b""
    tenscope.watch({})
    input()
    """
    child = lab.python(lab.write(script))
    lab.dial(child.pid).close()
    wire = lab.dial(child.pid)
    wire.connection.shutdown(socket.SHUT_WR)
    assert "too many connections" in wire.receive()["error"]
    child.tell()
    child.finish()


def test_a_copy_that_a_lent_one_replaces_is_paid_back():
    import numpy as np
    from tenscope.copies import Budget, Copies
    from tenscope.values import value_of

    budget = Budget()
    copies = Copies(budget)
    assert copies.keep("@input", value_of(np.ones(4)), {}) and budget.used == 32
    copies.lend(dict(copies.kept))
    copies.close()
    assert budget.used == 0
