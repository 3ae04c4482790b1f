"""Past a limit, the viewer shows what it has, and names the limit."""

import json
import struct

from watched import frame

RUNNING = {"state": "running", "step": 1}
HELLO = frame({"protocol": 1, "process": {"pid": 7}, "status": RUNNING})


def watch(lab, event, *flags):
    lab.mock({"hello": HELLO, "subscribe": frame(event)})
    result = lab.run("watch", 7, "--json", "-n", 1, *flags)
    return json.loads(result.stdout.splitlines()[-1]), result.stderr


def test_scalars(lab):
    script = """
    import time, tenscope
    tenscope.watch({})
    while True:
        tenscope.step(**{f"s{number}": number for number in range(100)})
        time.sleep(0.01)
    """
    child = lab.python(lab.write(script))
    lab.wire(child.pid)
    result = lab.run("watch", "--json", "-n", 2)
    assert list(json.loads(result.stdout.splitlines()[-1])["scalars"].values()) == list(range(64))
    assert result.stderr == "tenscope: the scalars past the limit of 64 are left out\n"


def test_modules(lab):
    rows = [[str(number), 4] for number in range(65_537)]
    sample, errors = watch(lab, {"event": "sample", "step": 1, "modules": rows}, "--modules")
    assert len(sample["modules"]) == 65_536 and sample["modules"]["65535"] == {"weight": 2}
    assert "the modules past the limit of 65,536 are left out" in errors


def test_a_sample_says_its_step(lab):
    event = {"event": "sample", "step": 2, "modules": [["", 4]]}
    lab.mock({"hello": HELLO, "subscribe": frame(event)})
    printed = lab.run("watch", 7, "--modules", "-n", 1).stdout
    assert printed.endswith("modules in step 2\n  (all)  weight 2\n")


def test_names(lab):
    scalars = {"a" * 1024: 1, "b" * 1025: 2}
    step, errors = watch(lab, {"event": "step", "status": RUNNING, "scalars": scalars})
    assert step["scalars"] == {"a" * 1024: 1} and "over the limit of 1,024 bytes" in errors


def test_sockets(lab, counter):
    for number in range(4095):
        (lab.sockets / f"stale{number}.sock").touch()
    assert [row["pid"] for row in lab.processes()] == [counter.pid]
    (lab.sockets / "last.sock").touch()
    for command in (["ps"], ["tree", "live:"]):
        assert "the sockets past the limit of 4,096 are left out" in lab.refusal(*command)
    lab.run("tree", f"live:{counter.pid}")


def test_frames(lab):
    for pid, sizes, limit in [(7, (2**28 + 1, 0), "256 MiB"), (8, (2, 2**24 + 1), "16.0 MiB")]:
        lab.mock({"hello": HELLO, "structure": struct.pack("<II", *sizes)}, str(pid))
        assert f"over the size limit of {limit}" in lab.refusal("tree", f"live:{pid}")


def test_an_agent_that_takes_no_keys_or_calls_is_called_old(lab):
    document = {"tenscope": 1, "tensors": [{"path": "fc.weight", "dtype": "f32", "shape": [1]}]}
    lab.mock({"hello": HELLO, "structure": frame({"step": 1, "document": document})})
    for name in ("@output.logits", "fc@input#prefill"):
        assert f"its agent is too old for '{name}'" in lab.refusal("show", "live:7", name)
