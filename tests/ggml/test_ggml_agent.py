"""The agent in a mock of ggml (mock.h), which has what llama.cpp on a CPU lacks: a device, other
layouts, and a way to count what the agent does to it."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ggml_mock import build_library
from helpers import BINARY
from watched import frame, until

HERE = Path(__file__).parent
AGENT = Path(BINARY).with_name("ggml-agent.so")
WEIGHTS = np.random.default_rng(0).normal(size=(10, 32)).astype("f4")
EMBEDDING, GAINS = WEIGHTS[:8], WEIGHTS[8:]
TOKENS, POSITIONS = [3, 1, 4], [0, 1, 2]
anywhere = pytest.mark.parametrize("device", [False, True], ids=["cpu", "device"])


def forward(tokens, positions):
    x = EMBEDDING[tokens]
    values = {"embd": x, "turned": x.T}
    for layer, gain in enumerate(GAINS):
        values[f"Qcur-{layer}"] = x * gain
        values[f"Qcur-{layer}:1"] = x * gain + np.array(positions, "f4")[:, None]
        x = values[f"l_out-{layer}"] = values[f"Qcur-{layer}:1"] + x
    return values


def total(tokens, positions):
    return pytest.approx(forward(tokens, positions)["l_out-1"][-1].sum(dtype="f8"), 1e-12)


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    return build_library(tmp_path_factory)


class Program:
    def __init__(self, lab, library, device, weights, env):
        self.file = lab.folder / "mock.gguf"
        weights.tofile(self.file)
        command = [sys.executable, "-IS", HERE / "program.py"]
        self.child = lab.spawn(*command, LD_PRELOAD=str(AGENT), **env)
        self.pid = self.child.pid
        self.source = f"live:{self.pid}"
        self.call("load", str(library), str(self.file), device)

    def begin(self, *call):
        print(json.dumps(call), file=self.child.stdin, flush=True)

    def result(self):
        return json.loads(self.child.line())

    def call(self, *call):
        self.begin(*call)
        return self.result()

    def decode(self, tokens=TOKENS, positions=POSITIONS, outputs=1):
        return self.call("decode", tokens, positions, outputs)


@pytest.fixture
def start(lab, library):
    return lambda device=False, weights=WEIGHTS, **env: Program(lab, library, device, weights, env)


def order(lab, program, *names, **keys):
    """A connection whose capture is waiting for an evaluation."""
    wire, other = lab.wire(program.pid), lab.wire(program.pid)
    wire.send(frame({"op": "capture", "tensors": names, "timeout": 600, **keys}))
    until(lambda: other.status()["capturing"])
    return wire


def whole(wire, name):
    shape = wire.ask("stats", tensor=name)["shape"]
    reply = wire.ask("window", tensor=name, ranges=[[0, size, 1] for size in shape])
    return np.frombuffer(wire.data, {"f32": "f4", "i32": "i4"}[reply["dtype"]]).reshape(shape)


def listed(reply):
    return {tensor["path"]: tensor for tensor in reply["document"]["tensors"]}


def reach(wire, state):
    return until(lambda: (status := wire.status())["state"] == state and status)


def test_it_needs_only_libc_and_exports_only_its_hooks():
    headers = subprocess.check_output(["objdump", "-p", AGENT], text=True)
    for needed in re.findall(r"NEEDED +(\S+)", headers):
        assert needed.startswith(("libc.", "ld-", "libdl.", "libpthread."))
    defined = subprocess.check_output(["nm", "-Dj", "--defined-only", AGENT], text=True).split()
    assert defined and all(name.startswith(("ggml_", "gguf_", "llama_")) for name in defined)
    used = subprocess.check_output(["nm", "-Dj", "--undefined-only", AGENT], text=True).split()
    assert not {"exit", "_Exit", "_exit", "abort"} & {name.partition("@")[0] for name in used}


def test_a_process_without_ggml_is_left_alone(lab):
    child = lab.spawn("sh", "-c", "ls /proc/$$/task", LD_PRELOAD=str(AGENT))
    assert child.finish() == ([str(child.pid)], "")
    assert not lab.sockets.exists()


@pytest.mark.parametrize(
    "variable, words",
    [("MOCK_VERSION", "1.0 is newer"), ("MOCK_OVERHEAD", "lays out"), ("MOCK_MOVED", "lays out")],
)
def test_it_stays_out_of_a_ggml_that_it_does_not_know(lab, start, variable, words):
    program = start(**{variable: "1.0"})
    assert program.decode() == total(TOKENS, POSITIONS)
    [said] = program.child.finish()[1].splitlines()
    assert words in said and said.endswith("so the process is not watched")
    assert not lab.sockets.exists()


@anywhere
def test_with_nobody_attached_nothing_is_split_or_waited_for(lab, start, device):
    program = start(device)
    for outputs in (0, 0, 1):
        program.decode(outputs=outputs)
    assert program.call("counts") == {"splits": 0, "waits": 1, "calls": 0}
    assert lab.wire(program.pid).status()["step"] == 3


@anywhere
def test_weights_that_ggml_cannot_give_are_read_from_the_file(lab, start, device):
    program = start(device)
    wire = lab.wire(program.pid)
    structure = wire.ask("structure")
    special = listed(structure)["blk.1.gain.weight"]
    assert "from the file" in special["note"] and special["device"] == (
        "mock:0" if device else "cpu"
    )
    assert structure["document"]["modules"][0]["type"] == 'mock "\ufffd\n'
    assert np.array_equal(whole(wire, "blk.1.gain.weight"), GAINS[1])
    program.file.unlink()
    (WEIGHTS * 2).tofile(program.file)
    os.utime(program.file, (1, 1))
    assert "has changed" in wire.ask("stats", tensor="blk.1.gain.weight")["error"]
    assert np.array_equal(lab.values(program.source, "token_embd.weight[1::3]"), EMBEDDING[1::3])


@anywhere
def test_every_node_comes_from_one_evaluation_in_order(lab, start, device):
    program = start(device)
    expected = {f"{name}@output": one for name, one in forward(TOKENS, POSITIONS).items()}
    expected = {"@input.input_ids": TOKENS, "@input.position_ids": POSITIONS, **expected}
    wire = order(lab, program, *reversed(expected), together=True)
    assert program.decode() == total(TOKENS, POSITIONS)
    program.decode([0], [3])
    reply = wire.reply()
    assert reply["step"] == 1 and reply["together"] and list(listed(reply)) == list(expected)
    for name, values in expected.items():
        assert np.array_equal(whole(wire, name), values), name
    assert program.call("counts")["splits"] == 1


@anywhere
def test_the_graph_has_copies_under_the_names_of_their_originals(lab, start, device):
    program = start(device)
    wire = lab.wire(program.pid)
    wire.ask("pause")
    program.begin("decode", TOKENS, POSITIONS, 1)
    graph = wire.ask("record")["document"]["graph"]
    ops = {op["name"]: op for op in graph["ops"]}
    assert graph["inputs"] == ["inp_tokens", "inp_pos", "inp_out_ids"]
    assert ops["Qcur-1:1"]["inputs"] == ["Qcur-1", "inp_pos"]
    assert [ops[name]["module"] for name in ("Qcur-1", "Qcur-1:1")] == ["blk.1.gain", "blk.1"]
    assert ops["l_out-0"]["device"] == ("mock:0" if device else "cpu")
    assert "step 1 (the prefill, with 3 tokens)" in graph["provenance"]


def test_a_name_waits_for_the_call_that_has_it(lab, start):
    program = start()
    wire = order(lab, program, "@output#prefill", "blk.0@input")
    program.decode([0], [7])
    program.decode(outputs=0)
    program.decode([5, 6], [3, 4])
    assert "2 tokens after 3 in the cache" in listed(wire.reply())["blk.0@input"]["note"]
    assert np.array_equal(whole(wire, "blk.0@input"), EMBEDDING[[5, 6]])
    wire = order(lab, program, "@input#decode2")
    for tokens, positions in [([1], [5]), ([2], [6]), ([3, 3], [0, 1]), ([4], [2]), ([5], [3])]:
        program.decode(tokens, positions)
    assert wire.reply()["step"] == 8 and whole(wire, "@input#decode2") == [5]


def test_prompts_and_generation_have_rates_of_their_own(lab, start):
    program = start()
    program.decode()
    program.decode([1], [3])
    program.decode([1, 2], [4, 9], 2)  # two slots
    program.decode([1, 2, 3], [5, 6, 10], 2)  # and a prompt that goes on beside one
    program.decode([1, 2, 3], [0, 1, 2], 3)  # a text that is scored
    steps = lab.wire(program.pid).ask("history")["steps"]
    for step, kind in zip(steps, ["prompt_", "", "", "prompt_", "prompt_"], strict=True):
        rate = step.pop(f"{kind}tokens_per_second")
        assert rate == pytest.approx(step["tokens"] / step["seconds"], 1e-5) and len(step) == 3


@anywhere
def test_drafted_tokens_are_not_counted_as_generated(lab, start, library, device):
    program = start(device)
    program.call("load", str(library), str(program.file), device, "draft")
    program.decode()
    for first, count in [(3, 4), (4, 4), (8, 2), (9, 3), (10, 1)]:
        program.call("decode", [1], [first], 1, "draft")
        program.decode([1] * count, list(range(first, first + count)), count)
    program.decode([1, 2], [11, 11], 2)  # two answers from here on
    steps = [one for one in lab.wire(program.pid).ask("history")["steps"] if "tokens" in one]
    rates = [[key for key in one if key.endswith("per_second")] for one in steps]
    assert rates[1:5] == [[]] * 4
    if not device:  # whose steps are timed only if the program waits for them promptly
        assert rates[5:] == [["tokens_per_second"]] * 2


def test_the_programs_own_callback_goes_on(lab, start):
    program = start()
    program.call("use_callback")
    wire = order(lab, program, "Qcur-0@output", "blk.1@output")
    program.decode()
    program.decode()
    assert len(listed(wire.reply())) == 2 and program.call("counts")["calls"] == 4


@anywhere
def test_a_pause_keeps_its_step_and_ends_with_its_viewer(lab, start, device):
    program = start(device)
    wire = lab.wire(program.pid)
    assert wire.ask("pause")["status"]["stop_at"] == 1
    program.begin("decode", TOKENS, POSITIONS, 1)
    program.begin("decode", [2], [3], 1)
    assert reach(wire, "paused")["step"] == 1
    expected = forward(TOKENS, POSITIONS)
    assert np.array_equal(lab.values(program.source, "blk.0@output"), expected["l_out-0"])
    inner = wire.ask("capture", tensors=["Qcur-0@output"], timeout=0)
    if device:
        assert "did not keep" in inner["error"]
    else:
        assert np.array_equal(whole(wire, "Qcur-0@output"), expected["Qcur-0"])
    wire.ask("step", at=2)
    assert program.result() == total(TOKENS, POSITIONS) and reach(wire, "paused")["step"] == 2
    wire.close()
    assert program.result() == total([2], [3])


@anywhere
def test_the_break_has_an_input_that_its_op_overwrote(lab, start, device):
    program = start(device)
    wire = lab.wire(program.pid)
    wire.ask("subscribe")
    wire.ask("arm", on=True)
    assert program.decode() == total(TOKENS, POSITIONS)
    program.begin("decode", [5, 6], [12, 13], 1)
    status = wire.event("paused")["status"]
    fault = status["fault"]
    assert (status["state"], status["armed"], fault["inherited"]) == ("broken", False, False)
    assert [fault[key] for key in ("kind", "op", "module", "step")] == ["Inf", "ROPE", "blk.0", 2]
    wire.ask("capture", tensors=fault["tensors"] + fault["batch"])
    assert np.array_equal(whole(wire, "@fault:input0"), EMBEDDING[[5, 6]] * GAINS[0])
    assert np.isinf(whole(wire, "@fault:output")).all(1).tolist() == [False, True]
    assert whole(wire, "@fault:batch:input_ids").tolist() == [5, 6]
    wire.ask("resume")
    assert not np.isfinite(program.result())


def test_a_break_with_nobody_attached_names_the_weight_and_goes_on(lab, start):
    weights = WEIGHTS.copy()
    weights[9, 7] = np.nan
    program = start(weights=weights, TENSCOPE_BREAK_ON_NAN="1")
    assert np.isnan([program.decode(), program.decode()]).all()
    assert program.call("counts")["splits"] == 1
    assert lab.stats(program.source, "@fault:output")["@fault:output"]["nan"] == 3
    said = program.child.finish()[1].splitlines()[1:]
    assert len(said) == 1 and "the weight blk.1.gain.weight was not finite" in said[0]


def test_a_freed_model_is_not_read(lab, start, library):
    program = start()
    wire, waiting = lab.wire(program.pid), order(lab, program, "@output")
    revision = wire.ask("structure")["revision"]
    program.call("unload")
    assert wire.ask("models")["models"] == []
    assert "freed" in waiting.reply()["error"]
    (WEIGHTS + 1).tofile(program.file)
    program.call("load", str(library), str(program.file), False)
    assert "freed" in wire.ask("stats", tensor="token_embd.weight")["error"]
    assert wire.ask("structure")["revision"] > revision
    assert np.array_equal(whole(wire, "token_embd.weight"), EMBEDDING + 1)


def test_a_second_model_has_a_number_and_no_rates(lab, start, library):
    program = start()
    (WEIGHTS + 1).tofile(draft := lab.folder / "draft.gguf")
    program.call("load", str(library), str(draft), False, "draft")
    wire = order(lab, program, "@input")
    program.call("decode", [7], [0], 1, "draft")
    program.decode()
    assert wire.reply()["step"] == 2
    assert [one["name"] for one in wire.ask("models")["models"]] == ["mock.gguf", "draft.gguf"]
    assert ["tokens" in step for step in wire.ask("history")["steps"]] == [False, True]
    assert np.array_equal(lab.values(f"{program.source}#1", "blk.1.gain.weight"), GAINS[1] + 1)


def test_a_second_copy_of_ggml_gets_its_own_calls(lab, start, library):
    program = start()
    shutil.copy(library.with_name("libggml-a.so"), lab.folder / "libggml-b.so")
    other = lab.folder / "llama.so"
    other.write_bytes(library.read_bytes().replace(b"libggml-a.so", b"libggml-b.so"))
    program.call("load", str(other), str(program.file), False, "other")
    assert program.call("decode", TOKENS, POSITIONS, 1, "other") == program.decode()
    wire = lab.wire(program.pid)
    assert len(wire.ask("models")["models"]) == 1 and wire.status()["step"] == 1


def test_a_forked_child_is_not_held_and_leaves_the_socket(lab, start):
    program = start()
    expected = int(program.decode()) % 100
    wire = lab.wire(program.pid)
    wire.ask("pause")
    assert program.call("decode_in_child", TOKENS, POSITIONS, 1) == expected
    assert lab.wire(program.pid).status()["step"] == wire.status()["step"] == 1


def test_its_threads_take_no_signals_and_a_viewer_that_leaves_raises_none(lab, start):
    program = start()
    order(lab, program, "*@output").close()
    for _ in range(3):
        wire = lab.dial(program.pid)
        wire.send(frame({"op": "hello", "protocol": 1}) + frame({"op": "structure"}) * 20)
        wire.close()
    assert program.decode() == total(TOKENS, POSITIONS)
    tasks = sorted(int(task.name) for task in Path(f"/proc/{program.pid}/task").iterdir())
    listener = next(task for task in tasks if task != program.pid)
    blocked = re.search(r"SigBlk:\s*(\w+)", Path(f"/proc/{listener}/status").read_text())[1]
    assert all(int(blocked, 16) >> (number - 1) & 1 for number in (1, 2, 13, 15))


def test_subscribers_get_samples_and_are_told_of_the_end(lab, start):
    program = start()
    wire = lab.wire(program.pid)
    wire.ask("subscribe", samples=True)
    program.decode()
    rows = {row[0]: row[4] for row in wire.event("sample")["modules"]}
    assert rows["blk.0"] == pytest.approx(np.mean(forward(TOKENS, POSITIONS)["l_out-0"] ** 2))
    program.decode()
    program.child.finish()
    assert wire.event("exit")["status"]["step"] == 2 and not list(lab.sockets.iterdir())


def test_bad_requests_get_one_line_each(lab, start):
    program = start()
    wire = lab.wire(program.pid)
    window = {"op": "window", "tensor": "token_embd.weight"}
    for request, words in [
        ({"op": "profile"}, "unknown request"),
        ({"op": "step", "at": 3}, "not paused"),
        ({"op": "pause", "at": "soon"}, "whole number"),
        ({"op": "stats", "tensor": "blk.0@output"}, "has been captured"),
        ({"op": "stats", "tensor": "x" * 500}, "under 160 bytes"),
        ({**window, "ranges": [[0, 1, 1]]}, "each of the 2 axes"),
        ({**window, "ranges": [[0, 1, 1], [1, 10**17, 10**17]]}, "each of the 2 axes"),
        ({"op": "capture", "tensors": ["blk.0.gain.weight@grad"]}, "only @input and @output"),
        ({"op": "capture", "tensors": ["@output#later"]}, "write #prefill"),
        ({"op": "capture", "tensors": ["@output#prefill", "@input#decode"]}, "two calls"),
        ({"op": "capture", "tensors": ["*@output"] * 65}, "64 globs"),
        ({"op": "capture", "tensors": ["@fault:output"]}, "has not broken"),
        ({"op": "capture", "tensors": ["@output"], "timeout": 0}, "send a prompt"),
    ]:
        assert words in wire.ask(**request)["error"]
    wrong = order(lab, program, "blk.7@output")
    assert program.decode() == total(TOKENS, POSITIONS)
    assert "no module or node 'blk.7'" in wrong.reply()["error"]
