"""The arguments of watch() in a process that has its agent already: each is taken, or a line says
why not."""

import json
import re
import socket

import pytest
from watched import TOKEN

# Each line of its input is Python.
OBEYS = """
import os, sys
import numpy as np
from tenscope import step, watch

model = {"w": np.zeros(3)}
for line in sys.stdin:
    exec(line)
    print("done", file=sys.stderr)
"""


class Program:
    def __init__(self, lab, *options, **env):
        self.child = lab.python("-m", "tenscope", *options, lab.write(OBEYS), **env)
        self.banner = self.do("pass")
        self.wire = lab.wire(self.child.pid)

    def do(self, code):
        """What the agent says meanwhile."""
        print(code, file=self.child.stdin, flush=True)
        said = ""
        while (line := self.child.stderr.readline()) != "done\n":
            assert line, said
            said += line
        return said


def address_in(said):
    [address] = re.findall(r"tenscope attach (127\.0\.0\.1:\d+)", said)
    return address


def paths_at(lab, address, token=TOKEN):
    return list(lab.stats(f"live:{address}", env={"TENSCOPE_TOKEN": token}))


@pytest.mark.parametrize("port", ["0", 0])
def test_listen_opens_a_port_once(lab, port):
    program = Program(lab, TENSCOPE_TOKEN=TOKEN)
    address = address_in(program.do(f"watch(model, listen={port!r})"))
    assert paths_at(lab, address) == ["w"]
    assert "wrong token" in lab.refusal("tree", f"live:{address}", env={"TENSCOPE_TOKEN": ""})
    assert not program.do(f"watch(model, listen={port!r}); watch(model)")

    program.do("os.environ['TENSCOPE_TOKEN'] = ''")
    said = program.do("for _ in range(3): watch(model, listen='127.0.0.1:0')")
    why = f"the agent already listens at {address}"
    assert said == f"tenscope: watch(listen=...) is not taken: {why}\n"
    assert "wrong token" in lab.refusal("tree", f"live:{address}", env={"TENSCOPE_TOKEN": ""})
    assert paths_at(lab, address) == list(lab.stats("live:")) == ["w"]
    assert program.child.finish()[1] == ""


def test_a_port_that_does_not_open_is_told_and_may_be_tried_again(lab):
    program = Program(lab)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        call = f"watch(model, listen={taken.getsockname()[1]})"
        assert "needs a TENSCOPE_TOKEN" in program.do(call)
        assert "already in use" in program.do(f"os.environ['TENSCOPE_TOKEN'] = {TOKEN!r}; {call}")
        assert not program.do(call)
    for bad in ("'port'", "70000", "1.5"):
        assert "the run goes on" in program.do(f"watch(model, listen={bad})")
    assert list(lab.stats("live:")) == ["w"]
    assert paths_at(lab, address_in(program.do("watch(model, listen=0)"))) == ["w"]


def test_the_first_log_stays(lab):
    program = Program(lab)
    assert not program.do("watch(model, log='first'); watch(model, log='./first/'); step(loss=1)")
    said = program.do("watch(model, log='second'); step(loss=2)")
    why = f"the run is already logged to {lab.folder.resolve() / 'first'}"
    assert said == f"tenscope: watch(log=...) is not taken: {why}\n"
    program.child.finish()
    assert [one["loss"] for one in lab.report("history", lab.folder / "first")["steps"]] == [1, 2]
    assert not (lab.folder / "second").exists()


def test_an_option_wins_over_its_argument_and_its_variable(lab):
    options = ["--break-on-nan", "--break-on", "loss>5", "--report", "option.json"]
    program = Program(lab, *options, TENSCOPE_BREAK_ON="loss>1", TENSCOPE_REPORT="variable.json")
    assert not program.do("watch(model); watch(model, break_on_nan=True, break_on='loss>5')")
    said = program.do("watch(model, break_on_nan=False, break_on='loss>2')")
    assert said.splitlines() == [
        "tenscope: watch(break_on=...) is not taken: the command line has --break-on",
        "tenscope: watch(break_on_nan=...) is not taken: the command line has --break-on-nan",
    ]
    assert program.wire.status()["armed"]
    program.do("watch(model); step(loss=3); step(loss=6)")
    [report] = lab.folder.glob("*.json")
    assert report.name == "option.json"
    assert json.loads(report.read_text())["metadata"]["fault"]["step"] == 2


def test_the_argument_report_replaces_the_option(lab):
    program = Program(lab, "--break-on", "loss>5", "--report", "option.json")
    assert not program.do("watch(model, report='argument.json')")
    program.do("watch(model); step(loss=6)")
    assert [report.name for report in lab.folder.glob("*.json")] == ["argument.json"]


def test_the_break_on_nan_is_turned_off_only_when_that_is_asked(lab):
    program = Program(lab)
    for argument, is_armed in [(True, True), (None, True), (False, False)]:
        assert not program.do(f"watch(model, break_on_nan={argument})")
        assert program.wire.status()["armed"] == is_armed
    program.wire.ask("arm", on=True)
    program.do("watch(model, break_on_nan=False)")
    assert program.wire.status()["armed"], "a call that is repeated undoes nothing of a viewer's"


def test_after_a_break_another_is_taken(lab):
    program = Program(lab)
    assert "loss is 2" in program.do("watch(model, break_on='loss>1'); step(loss=2)")
    assert "does not set a break again" in program.do("watch(model, break_on='loss>1')")
    assert not program.do("watch(model, break_on='loss>3', break_on_nan=True)")
    status = program.wire.status()
    assert (status["break_on"], status["armed"]) == ("loss>3", True)


def test_each_bad_rule_is_told(lab):
    program = Program(lab)
    for rule in ("spik", "loss=1"):
        assert f"'{rule}' is no rule" in program.do(f"watch(model, break_on='{rule}')")
