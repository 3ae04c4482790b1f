import json
import shlex
import signal

import pytest
from helpers import BINARY
from watched import frame, until

DIVERGES = """
import sys
import numpy as np
import tenscope

params = {"a": np.ones(3), "b": np.ones(3)}
tenscope.watch(params)
print("ready")
input()
for step in range(1, 6):
    params["b"][1] = np.nan if step == 3 else 1
    tenscope.step()
print("done")
"""


def test_ps_lists_and_a_second_process_must_be_named(lab, start_counter):
    assert lab.processes() == []
    assert "no process is being watched" in lab.refusal("tree", "live:")
    first, second = start_counter(), start_counter()
    rows = lab.processes()
    assert {row["pid"] for row in rows} == {first.pid, second.pid}
    assert {(row["state"], row["command"]) for row in rows} == {("running", "train.py")}
    assert rows[0]["models"] == [{"name": "arrays", "params": 400_004}]
    assert str(first.pid) in lab.run("ps").stdout
    assert str(second.pid) in lab.refusal("tree", "live:")
    lab.run("tree", f"live:{lab.sockets}/{second.pid}.sock")


def test_pause_step_and_resume(lab, counter):
    assert "not paused" in lab.refusal("step")
    holder = lab.viewer("pause")
    assert "paused after step" in holder.line()
    step = lab.processes()[0]["step"]
    assert f"after step {step + 1}" in lab.run("step").stdout
    assert f"after step {step + 4}" in lab.run("step", counter.pid, "-n", 3).stdout
    assert list(lab.values("live:", "layer.bias")) == [step + 4] * 4
    lab.run("resume")
    holder.finish()
    lab.wire(counter.pid).reach(step + 10)


def test_a_pause_ends_with_its_last_viewer(lab, counter):
    holder, wire, bystander = lab.viewer("pause"), lab.wire(counter.pid), lab.wire(counter.pid)
    holder.line("paused")
    step = wire.pause()["step"]
    holder.send_signal(signal.SIGKILL)
    holder.wait()
    lab.run("stats", "live:")
    assert (wire.status()["state"], wire.status()["step"]) == ("paused", step)
    wire.close()
    bystander.reach(step + 3)


def test_two_viewers_get_scalars_and_norms(lab, counter):
    viewers = [lab.viewer("watch", "--json", "--modules", "-n", 1) for _ in range(2)]
    for viewer in viewers:
        sample = json.loads(viewer.finish()[0][-1])
        row, step = sample["modules"]["layer"], sample["step"]
        assert row["weight"] == pytest.approx(step * 400_004**0.5)
        assert row["gradient"] == pytest.approx((400_000 + 36) ** 0.5)
        assert row["update"] == pytest.approx(1 / step)
    event = json.loads(lab.run("watch", "--json", "-n", 1).stdout.splitlines()[-1])
    assert event["scalars"] == {"loss": event["step"], "other": "Infinity"}


def test_a_viewer_says_when_the_process_hangs_and_exits(lab, counter):
    viewer = lab.viewer("watch")
    viewer.line("running")
    counter.tell()
    assert "train.py:22" in viewer.line("idle")
    counter.finish()
    viewer.line("exited after step")
    viewer.finish()
    assert not list(lab.sockets.iterdir())


def test_a_break_holds_the_process_for_its_viewer(lab):
    child = lab.python(lab.write(DIVERGES))
    child.line("ready")
    viewer = lab.viewer("watch", "--break-on-nan")
    until(lambda: lab.processes()[0]["armed"])
    child.tell()
    viewer.line("NaN in b after step 3")
    assert lab.stats("live:", "@fault:output")["@fault:output"]["nan_at"] == [1]
    assert "after step 4" in lab.run("step").stdout
    viewer.kill()
    assert child.finish()[0] == ["done"]
    report = lab.folder / f"tenscope-nan-{child.pid}.json"
    assert str(lab.values(report, "@fault:output")) == "[ 1. nan  1.]"


def test_a_break_with_nobody_attached_writes_a_report(lab):
    child = lab.python("-m", "tenscope", "--break-on-nan", lab.write(DIVERGES))
    child.tell()
    lines, errors = child.finish()
    report = lab.folder / f"tenscope-nan-{child.pid}.json"
    assert lines[-1] == "done" and report.name in errors
    assert str(lab.values(report, "@fault:output")) == "[ 1. nan  1.]"
    fault = json.loads(report.read_text())["metadata"]["fault"]
    assert (fault["version"], fault["tensor"], fault["step"]) == (1, "b", 3)


def test_an_event_that_a_reply_overtook_is_not_believed(lab):
    def status(serial, state, stop_at):
        return {"status": {"serial": serial, "state": state, "step": 5, "stop_at": stop_at}}

    late = [
        {"reply": "pause", **status(2, "running", 5)},
        {"event": "step", **status(1, "running", None)},
        {"event": "paused", **status(3, "paused", 5)},
    ]
    hello = frame({"protocol": 1, **status(0, "running", None)})
    lab.mock({"hello": hello, "subscribe": b"", "pause": b"".join(map(frame, late))})
    assert "paused after step 5" in lab.viewer("pause", 7).line()


def test_a_list_is_no_scalar_and_a_hang_is_placed_in_the_program(lab):
    script = """
    import queue, tenscope
    tenscope.watch({})
    input()
    tenscope.step(recall=[0.25, 0.5], loss=2)
    queue.Queue().get()
    """
    child = lab.python(lab.write(script))
    wire = lab.wire(child.pid)
    wire.ask("subscribe")
    child.tell()
    assert wire.event("step")["scalars"] == {"loss": 2}
    assert until(lambda: wire.status()["place"]).endswith("train.py:6")


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_watch_ends_quietly_when_its_pipe_closes(lab, counter, flags):
    pipeline = f"set -o pipefail; {shlex.join([BINARY, 'watch', *flags])} | head -n 1"
    output, errors = lab.spawn("bash", "-c", pipeline).finish()
    assert output and not errors
