"""Saved runs of programs that use NumPy alone: written by --log, and by tenscope save."""

import json
import shutil
import signal
import subprocess

import numpy as np
import pytest
from helpers import BINARY
from watched import until

# Each line of its input is Python, which runs between two steps.
OBEYS = """
import os, resource, sys, threading
import numpy as np
import tenscope.log

tenscope.log.TICK_SECONDS = 0.02
params = {"w": np.zeros(3, "f4")}
tenscope.watch(params)
count = 0

def steps(more):
    global count
    for count in range(count + 1, count + more + 1):
        params["w"] += 1
        tenscope.step(loss=1 / count)

for line in sys.stdin:
    exec(line)
    print("done")
"""


def obeying(lab, *options, **env):
    child = lab.python("-m", "tenscope", *options, lab.write(OBEYS), **env)

    def do(code):
        child.stdin.write(code + "\n")
        child.stdin.flush()
        child.line("done")

    def pause_after(count):
        do("steps(1)")  # a pause that comes before the first step stops after it
        wire = lab.wire(child.pid)
        wire.ask("pause", at=count)
        child.stdin.write(f"steps({count - 1})\n")
        child.stdin.flush()
        until(lambda: wire.status()["state"] == "paused")

    child.do, child.pause_after = do, pause_after
    return child


def records(folder):
    """Those of whole lines, as any reader of JSON Lines finds them."""
    path = folder / "steps.jsonl"
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def losses(found):
    """Stalls depend on the machine, so events are left out."""
    return [(one["step"], one["loss"]) for one in found if "loss" in one]


def expected(first, last):
    return [(step, 1 / step) for step in range(first, last + 1)]


def logged(folder, wanted):
    until(lambda: losses(records(folder)) == wanted)


def read_snapshot(path):
    """By the format's own description."""
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    metadata = header.pop("__metadata__")
    return metadata, {
        name: (one["dtype"], one["shape"], data[start:][slice(*one["data_offsets"])])
        for name, one in header.items()
    }


def test_a_log_survives_a_kill_and_goes_on_after_a_restart(lab):
    run = lab.folder / "deep" / "run"
    first = obeying(lab, "--log", "deep/run")
    first.do("os.chdir('/'); steps(30)")
    logged(run, expected(1, 30))
    until((run / "model.json").exists)
    assert losses(lab.report("history", run)["steps"]) == expected(1, 30)
    assert lab.report("tree", run)["params"] == 3
    first.send_signal(signal.SIGKILL)
    first.wait()
    with open(run / "steps.jsonl", "a") as file:
        file.write('{"step":31,"phases":{"data":0.5}')
    torn = lab.run("history", run, "--json")
    assert losses(json.loads(torn.stdout)["steps"]) == expected(1, 30) and not torn.stderr

    second = obeying(lab, TENSCOPE_LOG=str(run))
    second.do("steps(5)")
    second.finish()
    history = lab.report("history", run)
    assert losses(history["steps"]) == losses(records(run)) == expected(1, 30) + expected(1, 5)
    resumes = [one for one in history["events"] if one["kind"] == "resume"]
    assert [(one["step"], "reached step 30" in one["text"]) for one in resumes] == [(1, True)]
    mark = json.loads((run / "run.json").read_text())
    assert [one["pid"] for one in [*mark["earlier"], mark["process"]]] == [first.pid, second.pid]


def test_a_disk_that_is_full_slow_or_gone_stops_nothing_and_loses_nothing(lab):
    run = lab.folder / "run"
    child = obeying(lab, "--log", run)
    child.do("steps(10)")
    logged(run, expected(1, 10))
    until((run / "model.json").exists)

    limit = (run / "steps.jsonl").stat().st_size + 100
    child.do("soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)")
    child.do(f"resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, hard)); steps(50)")
    while "cannot log" not in (line := child.stderr.readline()):
        assert line
    assert "File too large; the run goes on" in line
    child.do("steps(10); resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))")
    logged(run, expected(1, 70))

    child.do("write, stuck, free = os.write, threading.Event(), threading.Event()")
    child.do("os.write = lambda *args: (stuck.set(), free.wait(), write(*args))[2]")
    child.do("steps(1); stuck.wait(); steps(29)")
    assert losses(records(run)) == expected(1, 70)
    child.do("free.set()")
    logged(run, expected(1, 100))

    run.rename(lab.folder / "gone")
    child.do("steps(1)")
    logged(run, expected(1, 101))
    errors = child.finish()[1]
    assert "cannot log" not in errors and "again" in errors
    assert lab.report("tree", run)["params"] == 3


def test_a_folder_keeps_what_is_not_of_a_run(lab, counter):
    taken = lab.folder / "taken"
    taken.mkdir()
    (taken / "model.json").write_text("mine")
    refused = obeying(lab, "--log", taken)
    assert "has a model.json that is not of a saved run" in refused.finish(2)[1]
    assert "not of a saved run" in lab.refusal("save", f"live:{counter.pid}", taken)
    assert "is not a folder" in lab.refusal("save", f"live:{counter.pid}", taken / "model.json")
    assert "no tensor 'nil'" in lab.refusal("save", f"live:{counter.pid}", taken / "new", "nil")
    assert [(one.name, one.read_text()) for one in taken.iterdir()] == [("model.json", "mine")]

    # Beside a trainer's own weights the log is added, and the folder opens as before.
    (taken / "model.json").unlink()
    np.savez(taken / "model.npz", weight=np.ones(7))
    child = obeying(lab, "--log", taken)
    child.do("steps(3)")
    logged(taken, expected(1, 3))
    assert "another process" in lab.refusal("save", f"live:{counter.pid}", taken)
    child.finish()
    assert list(lab.values(taken, "weight")) == [1] * 7
    assert losses(lab.report("history", taken)["steps"]) == expected(1, 3)
    assert "takes a live process" in lab.refusal("save", taken, lab.folder / "copy")


def test_ranks_get_a_place_each_and_a_break_its_report(lab):
    run = lab.folder / "run"
    for rank in 2, 0:
        child = obeying(lab, "--log", run, "--break-on-nan", RANK=str(rank), WORLD_SIZE="3")
        child.do(f"steps({3 + rank}); params['w'][1] = np.nan; steps(1)")
        child.finish()
        assert losses(lab.report("history", run)["steps"]) == expected(1, 4 + rank)
    assert losses(lab.report("history", run / "rank-2")["steps"]) == expected(1, 6)
    assert "rank 0's" in lab.run("history", run).stderr
    assert not lab.run("history", run / "rank-2").stderr
    (broke,) = (one for one in lab.report("history", run)["events"] if one["kind"] == "break")
    report = lab.folder / f"tenscope-nan-{child.pid}.rank0.json"
    assert (broke["step"], broke["text"]) == (4, f"see tenscope {report}") and report.exists()
    notes = lab.run("info", run).stdout
    assert "1 more rank" in notes and "break-4.json" in notes
    values = lab.values(run / "rank-2" / "break-6.json", "@fault:output")
    np.testing.assert_array_equal(values, [6, np.nan, 6])


def test_save_takes_one_step_of_a_running_process_and_adds_only_what_is_new(lab, counter):
    run, wire = lab.folder / "run", lab.wire(counter.pid)
    for globs in ["*", "*@grad", "*@momentum"], ["layer.bias"], []:
        wire.reach(wire.status()["step"] + 2)
        assert "saved" in lab.run("save", "live:", run, *globs).stdout
    first, second = sorted(int(path.stem[5:]) for path in run.glob("step-*"))
    metadata, tensors = read_snapshot(run / f"step-{first}.safetensors")
    assert (metadata["tenscope_run"], metadata["step"]) == ("1", str(first))
    assert len(tensors) == 6
    weight = np.full((400, 1000), first, "f4")
    assert tensors["layer.weight"] == ("F32", [400, 1000], weight.tobytes())
    assert lab.stats(run, "*@grad", "--step", first)["layer.bias@grad"]["mean"] == 3
    assert list(lab.values(run, "layer.bias")) == [second] * 4
    assert list(lab.values(run / f"step-{first}.safetensors", "layer.bias")) == [first] * 4
    assert "was not saved" in lab.refusal("show", run, "layer.weight")

    saved = [one for one in records(run) if "kind" not in one]
    assert len(saved) > second and [one["step"] for one in saved] == [*range(1, len(saved) + 1)]
    assert saved == wire.ask("history")["steps"][: len(saved)]
    assert wire.status()["stop_at"] is None


def test_save_leaves_a_pause_alone_and_joins_the_files_of_one_step(lab, start_counter):
    run = lab.folder / "run"
    first = start_counter(TENSCOPE_LOG=str(run))
    wire = lab.wire(first.pid)
    step = wire.pause()["step"]
    until(lambda: len(losses(records(run))) == step)
    told = lab.report("save", "live:", run, "layer.bias")
    assert (told["step"], told["tensors"], told["new_steps"]) == (step, 1, 0)
    lab.run("save", "live:", run, "layer.weight", "layer.bias@grad")
    assert (wire.status()["state"], wire.status()["step"]) == ("paused", step)
    assert len(losses(records(run))) == step
    rows = lab.stats(run, "*", "*@*")
    means = {path: (row["mean"], row["step"]) for path, row in rows.items()}
    assert means == {
        "layer.bias": (step, step),
        "layer.weight": (step, step),
        "layer.bias@grad": (3, step),
    }
    first.kill()
    first.wait()

    # Another process at the same step has other values, which must not be mixed with those.
    second = obeying(lab)
    second.pause_after(step)
    lab.run("save", f"live:{second.pid}", run, "w")
    assert len(list(run.glob("step-*"))) == 3
    assert "no saved tensor" in lab.refusal("show", run, "layer.bias@grad")
    assert lab.stats(run / f"step-{step}.safetensors", "--alone")["layer.bias"]["mean"] == step
    assert losses(records(run))[step:] == expected(1, step)

    # And one that has not come as far is still the latest.
    third = obeying(lab)
    third.do("steps(2)")
    assert "while no step was ending" in lab.run("save", f"live:{third.pid}", run, "w").stdout
    assert list(lab.values(run, "w")) == [2] * 3


TYPES = {"?": "BOOL", "i1": "I8", "u2": "U16", "i4": "I32", "u8": "U64", "i8": "I64"}
TYPES |= {"f2": "F16", "f4": "F32", "f8": "F64", "c8": "C64"}


def test_every_type_is_saved_to_the_bit(lab):
    rng = np.random.default_rng(0)
    arrays = {"empty": np.zeros((0, 3), "f4"), "one": np.array(2.5, "f4")}
    arrays["large"] = rng.normal(size=(3, 400_001)).astype("f2")
    for code, name in TYPES.items():
        drawn = np.frombuffer(rng.bytes(96), "u1")
        array = drawn > 127 if code == "?" else drawn.view(code)
        arrays[name] = (np.nan_to_num(array) if code[0] in "fc" else array).reshape(2, -1)
    np.savez(lab.folder / "arrays.npz", **arrays, wide=np.ones(2, "c16"))
    child = obeying(lab)
    child.do("params.update(np.load('arrays.npz'))")
    child.do("params['twin'] = params['F32']; tenscope.watch(params, {'moment': params})")
    child.pause_after(2)
    run = lab.folder / "run"
    done = lab.run("save", "live:", run, "F32@moment", "*", status=2)
    assert "1 tensor could not be saved; wide: safetensors has no dtype for c128" in done.stderr
    tensors = read_snapshot(run / "step-2.safetensors")[1]
    for name, array in arrays.items():
        assert tensors[name][1:] == (list(array.shape), array.tobytes()), name
    assert all(tensors[name][0] == name for name in TYPES.values())
    assert tensors["F32@moment"] == tensors["F32"]
    assert (lab.values(run, "twin") == arrays["F32"]).all()
    assert "no dtype for c128" in lab.refusal("show", run, "wide")


@pytest.mark.skipif(not shutil.which("prlimit"), reason="needs prlimit")
def test_a_save_that_does_not_fit_leaves_no_part_behind(lab, counter):
    run = lab.folder / "run"
    command = ["prlimit", "--fsize=1000000", BINARY, "save", "live:", run, "*"]
    done = subprocess.run(command, env=lab.env | {"PATH": "/usr/bin"}, capture_output=True)
    assert done.returncode == 2 and b"too large" in done.stderr
    assert sorted(one.name for one in run.iterdir()) == ["model.json", "run.json", "steps.jsonl"]
    wire = lab.wire(counter.pid)
    wire.reach(wire.status()["step"] + 2)
