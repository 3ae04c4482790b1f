"""`attach --inject` touches nothing but a Python of the user's own."""

import os
import subprocess
import sys

import pytest


@pytest.mark.parametrize("words", [[], ["localhost:7000"], ["0"]])
def test_it_needs_a_pid(lab, words):
    assert "--inject needs the PID" in lab.refusal("attach", "--inject", *words)


def test_a_process_that_has_ended(lab):
    program = lab.spawn("true")
    program.finish()
    assert "no such process" in lab.refusal("attach", "--inject", program.pid)


def test_another_program_is_not_run_as_python(lab):
    program = lab.spawn("cat")
    program.tell()
    program.line()
    assert "not Python" in lab.refusal("attach", "--inject", program.pid)
    assert program.finish() == ([], "")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can start another user's process")
def test_root_leaves_other_users_alone(lab):
    source = "import os; os.setuid(65534); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", source], **pipes) as program:
        program.stdout.readline()
        assert "it is not yours" in lab.refusal("attach", "--inject", program.pid)
        program.communicate(b"\n")
