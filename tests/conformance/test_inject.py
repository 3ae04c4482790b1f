"""`attach --inject`: the way in with Python 3.14, and what a late agent finds with PyTorch."""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest
from watched import AGENT, until
from watched_torch import Program

NEWER = Path(sys.prefix) / "newer" / "bin" / "python3"

# Anyone of its user's may write to it, whatever ptrace_scope says.
LOOPS = """
import ctypes, os, sys, time
ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1), 0, 0, 0)
os.write(1, b"ready\\n")  # in one piece, since ranks share the pipe
if "reads" in sys.argv:
    open("pipe").read()
while not os.path.exists("stop"):
    time.sleep(0.01)
print("agent" * ("tenscope" in sys.modules))
"""


def start(lab, python, *words, **env):
    """With no agent to import, and with a folder of sockets that is not the viewer's."""
    lab.write(LOOPS)
    program = lab.spawn(python, *words, PYTHONPATH="", XDG_RUNTIME_DIR="/nowhere", **env)
    program.line("ready")
    return program


def finish(lab, program):
    (lab.folder / "stop").touch()
    return program.finish()


def inject(lab, pid):
    """These programs make no model, so the viewer would go on waiting for one."""
    viewer = lab.viewer("attach", "--inject", pid, TENSCOPE_TIMEOUT="120")
    lab.wire(pid).close()
    viewer.kill()


def test_the_agent_is_loaded_and_leaves_nothing_behind(lab):
    program = start(lab, NEWER, "train.py", TENSCOPE_LOG="run")
    inject(lab, program.pid)
    assert [one["pid"] for one in lab.processes()] == [program.pid]
    again = lab.refusal("attach", "--inject", program.pid, env={"TENSCOPE_TIMEOUT": "0"})
    assert "no model yet" in again
    lines, errors = finish(lab, program)
    assert lines == ["agent"]
    assert errors == f"tenscope: to look inside, run tenscope attach {program.pid}\n"
    assert not list(lab.sockets.iterdir()) and not (lab.folder / "run").exists()


def test_a_process_in_native_code_loads_it_later(lab):
    lab.spawn("mkfifo", "pipe").finish()
    program = start(lab, NEWER, "train.py", "reads")
    with open(lab.folder / "pipe", "w"):
        until(lambda: ") S " in Path(f"/proc/{program.pid}/stat").read_text())
        message = lab.refusal("attach", "--inject", program.pid, env={"TENSCOPE_TIMEOUT": "0"})
    assert f"after that; then run tenscope attach {program.pid}" in message
    assert lab.wire(program.pid).status()["step"] == 0
    finish(lab, program)


def test_a_process_that_ends_meanwhile_is_not_blamed_on_the_system(lab):
    ended = lab.spawn("true")
    os.waitid(os.P_PID, ended.pid, os.WEXITED | os.WNOWAIT)
    source = "import sys; from tenscope.inject import answer; print(answer(eval(sys.argv[1])))"
    request = {"pid": ended.pid, "sockets": str(lab.sockets), "timeout": 0}
    assert "it has ended" in lab.spawn(NEWER, "-c", source, request).line()


def test_a_launcher_stands_for_its_ranks(lab):
    launcher = """
        import os, subprocess, sys
        envs = ({**os.environ, "LOCAL_RANK": rank} for rank in "01")
        ranks = [subprocess.Popen([sys.executable, "-u", *sys.argv[2:]], env=one) for one in envs]
        os.write(1, b"ready\\n")
        [one.wait() for one in ranks]
    """
    lab.write(launcher, "launch.py")
    for python in (NEWER, sys.executable):
        (lab.folder / "stop").unlink(missing_ok=True)
        program = start(lab, python, "launch.py", "--two", "train.py", "a b")
        program.line("ready"), program.line("ready")
        children = Path(f"/proc/{program.pid}/task/{program.pid}/children").read_text().split()
        if python == NEWER:
            viewer = lab.viewer("attach", "--inject", program.pid)
            [lab.wire(int(pid)).close() for pid in children]
            assert sorted(str(one["pid"]) for one in lab.processes()) == sorted(children)
            viewer.kill()
        else:
            for pid in (program.pid, *children):
                message = lab.refusal("attach", "--inject", pid)
                assert message.endswith("launch.py --two -m tenscope train.py 'a b'")
        finish(lab, program)


@pytest.mark.parametrize(
    ("python", "options", "program", "cause"),
    [
        (sys.executable, ["-u", "-X", "utf8"], ["train.py", "-u", "a b"], "--inject needs 3.14"),
        (NEWER, ["-X", "disable-remote-debug"], ["-m", "train"], "debugging is not enabled"),
    ],
)
def test_a_refusal_gives_the_command_to_restart_with(lab, python, options, program, cause):
    plain = start(lab, python, *options, *program)
    message = lab.refusal("attach", "--inject", plain.pid)
    command = shlex.split(message.partition("restart it as: ")[2])
    assert cause in message
    assert command == ["tenscope", "run", "--", str(python), *options, *program]
    assert finish(lab, plain) == ([""], "")
    assert lab.viewer(*command[1:], PYTHONPATH="").finish()[0][-1] == "agent"


# It runs the script itself, where remote_exec might: in the optimizer, after some of the losses.
TRAINS = """
import json, sys
from torch.nn.utils import clip_grad_norm_
class Proxy:
    __class__ = property(lambda self: os._exit(9))
proxy, teacher = Proxy(), nn.Linear(8, 64)
model = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 1))
optimizer = torch.optim.Adam(model.parameters())
def closure():
    total = 0.0
    for micro in range(3):
        if (step, micro) == (20, 1) and os.path.exists("script"):
            script = open("script").read()
            exec(open(script).read(), {})
            while os.path.exists(script):
                time.sleep(0.01)
        loss = model(torch.randn(4, 8)).square().mean()
        loss.backward()
        total += loss.item()
    print(json.dumps([step, total, clip_grad_norm_(model.parameters(), 1).item()]), flush=True)
for step in COUNT:
    optimizer.step(closure)
    optimizer.zero_grad()
"""
WRITES_THE_SCRIPT = """
import pathlib, sys
from tenscope.inject import made_private, write_script
agent = pathlib.Path(sys.argv[1])
sources = {str(one.relative_to(agent)): one.read_text() for one in agent.glob("tenscope/**/*.py")}
open("script", "w").write(write_script(made_private(sys.argv[2]), 1, sources))
"""


def logged(printed):
    return [json.loads(line) for line in printed.splitlines() if line.startswith("[")]


def test_a_late_agent_finds_the_model_and_changes_nothing(lab):
    lab.python("-c", WRITES_THE_SCRIPT, AGENT, lab.sockets).finish()
    program = Program(lab, TRAINS.replace("COUNT", "steps()"), "--plain")
    program.running(25)
    [process] = lab.processes()
    assert [one["name"] for one in process["models"]] == ["Sequential", "Linear"]
    assert lab.stats(program.source, "0.weight@exp_avg", "1@output")["1@output"]["count"] == 32
    history = lab.report("history", program.source)
    truth = logged(program.finish())
    first, *rest = history["steps"]
    assert first["step"] == 21 and "loss" not in first
    assert "the agent was loaded" in history["events"][0]["text"]
    found = [[one["step"], one["loss"], one["grad_norm"]] for one in rest]
    assert found == truth[21 : 21 + len(found)]

    (lab.folder / "script").unlink()
    source = TRAINS.replace("COUNT", f"range(1, {len(truth) + 1})")
    assert logged(Program(lab, source, "--plain", name="plain.py").finish()) == truth


# The program's thread may run between any two lines of the agent's, and must then be able to free.
COUNTS_REFERENCES = """
import sys
from tenscope.pytorch.roots import Roots
model, activations, counts = nn.Linear(2, 2), [torch.ones(1)], set()
def count(*_):
    counts.add(sys.getrefcount(activations[0]))
    return count
sys.settrace(count)
(roots := Roots()).adopt()
sys.settrace(None)
print(len(counts), *(one.name for one in roots.targets()))
"""


def test_the_search_for_models_keeps_no_tensor_alive(lab):
    assert Program(lab, COUNTS_REFERENCES, "--plain").finish().splitlines()[-1] == "1 Linear"
