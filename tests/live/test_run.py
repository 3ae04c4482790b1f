"""tenscope run: the program is started as it would be alone, or one line says why not."""

import os
import shutil
import signal
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import BINARY, ENVIRONMENT, FIXTURES
from watched import frame

SHOW_PRELOAD = ("sh", "-c", 'printf %s "$LD_PRELOAD"')


def executable(path, content):
    path.write_bytes(content)
    path.chmod(0o755)
    return path


def test_the_process_becomes_the_program(lab):
    words = ["--help", "-V", "--", "a b", "", "https://user:secret@example.invalid/?token=1"]
    script = 'echo $$; printf "%s\\n" "$@"; exit 7'
    for dashes in (["--"], []):
        child = lab.viewer("run", *dashes, "sh", "-c", script, "sh", *words)
        lines, errors = child.finish(7)
        assert lines == [str(child.pid), *words]
        assert errors.count("\n") == 1 and "sh does not link to libllama" in errors
    assert not list(lab.sockets.glob("*.sock"))


def test_signals_are_the_programs(lab):
    def signals(*command, **options):
        command += ("grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status")
        env = {**ENVIRONMENT, **lab.env}
        return subprocess.run(command, capture_output=True, check=True, env=env, **options).stdout

    for restore in (True, False):  # Python itself ignores SIGPIPE
        assert signals(BINARY, "run", restore_signals=restore) == signals(restore_signals=restore)
    lab.run("run", "sh", "-c", "kill -TERM $$", status=-signal.SIGTERM)


def test_a_copied_program_brings_its_agent_and_mends_it(lab):
    copy = shutil.copy(BINARY, lab.folder / "copy")
    (line,), _ = lab.spawn(copy, "run", *SHOW_PRELOAD).finish()
    agent = Path(line)
    assert agent.parent == lab.sockets and lab.sockets.stat().st_mode & 0o777 == 0o700
    whole = agent.read_bytes()
    assert whole == Path(BINARY).with_name("ggml-agent.so").read_bytes()
    agent.write_bytes(whole[:-1])
    assert agent.name in lab.run("run", "cat", "/proc/self/maps").stdout
    assert agent.read_bytes() == whole


def test_what_is_preloaded_stays_in_front(lab):
    # A sanitized tenscope would refuse a library that comes before its own.
    env = {"LD_PRELOAD": "libm.so.6", "ASAN_OPTIONS": "verify_asan_link_order=0"}
    first, agent = lab.run("run", *SHOW_PRELOAD, env=env).stdout.split(":")
    assert first == "libm.so.6" and Path(agent).parent == lab.sockets
    env["LD_PRELOAD"] = agent
    assert lab.run("run", *SHOW_PRELOAD, env=env).stdout == agent


def test_a_folder_that_cannot_be_preloaded_from_gives_way_to_the_cache(lab):
    (lab.folder / "a b").mkdir()
    env = {"XDG_RUNTIME_DIR": str(lab.folder / "a b"), "XDG_CACHE_HOME": str(lab.folder / "cache")}
    agent = Path(lab.run("run", *SHOW_PRELOAD, env=env).stdout)
    assert agent.parent == lab.folder / "cache/tenscope/agents" and agent.exists()
    agent.parent.chmod(0o777)
    assert "set XDG_CACHE_HOME" in lab.refusal("run", "true", env=env)


def test_a_folder_that_others_can_enter_is_refused(lab):
    lab.sockets.mkdir()
    lab.sockets.chmod(0o755)
    assert "no one else can enter" in lab.refusal("run", "true")
    assert not list(lab.sockets.iterdir())


def test_programs_that_take_no_agent(lab):
    program = Path(shutil.which("true")).read_bytes()
    (start,), (size, count) = (
        struct.unpack_from(*at) for at in [("Q", program, 32), ("HH", program, 54)]
    )
    static = bytearray(program)
    for at in range(start, start + size * count, size):
        if struct.unpack_from("I", program, at) == (3,):  # PT_INTERP
            struct.pack_into("I", static, at, 0)
    foreign = program[:18] + b"\x02\x00" + program[20:]  # SPARC
    for name, content, message in [
        ("static", static, "-DBUILD_SHARED_LIBS=ON"),
        ("foreign", foreign, "another processor"),
        ("tool", b"#!/usr/bin/env python3\n", f"tenscope run -- python {lab.folder}/tool"),
        ("torchrun", b"#!/opt/bin/python3.12\n", "torchrun ... -m tenscope SCRIPT"),
    ]:
        assert message in lab.refusal("run", "--", executable(lab.folder / name, content))
    assert "no such program" in lab.refusal("run", "llama-nothing")
    assert "is no program" in lab.refusal("run", lab.folder)
    assert "type ./tool" in lab.run("run", "tool", cwd=lab.folder, status=2).stderr
    assert "run -- python" in lab.refusal("run", lab.folder / lab.write("pass"))
    assert "PROGRAM is missing" in lab.refusal("run", "--")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to another user")
def test_a_setuid_program(lab):
    program = shutil.copy(shutil.which("true"), lab.folder)
    os.chown(program, 65534, -1)
    os.chmod(program, 0o4700)
    assert "setuid" in lab.refusal("run", program)


def test_python_gets_its_own_agent_without_having_it_installed(lab):
    source = """
    import os, sys, tenscope
    print(sys.argv, sys.flags.optimize, os.environ.get("LD_PRELOAD"), tenscope.__file__)
    input()
    """
    script = lab.write(source)
    for words in ([script], ["-m", "train"], ["-m", "tenscope", script]):
        child = lab.viewer("run", sys.executable, "-W", "ignore", "-O", *words, "-x", PYTHONPATH="")
        assert f"'-x'] 1 None {lab.sockets}/python-agent-" in child.line()
        lab.wire(child.pid)
        child.tell()
        child.finish()
    for words in ([], ["-c", "pass"], ["-I", script]):
        assert "python train.py" in lab.refusal("run", sys.executable, *words)


def test_a_source_named_run_still_opens(lab):
    model = next(FIXTURES.glob("**/*.safetensors"))
    shutil.copy(model, lab.folder / "run")
    expected = lab.report("tree", "run", cwd=lab.folder)
    assert lab.report("run", cwd=lab.folder) == expected
    assert "two sources" in lab.run("run", model, cwd=lab.folder, status=2).stderr
    for words in (["echo"], ["--", "echo"], ["--break-on-nan", "echo"]):
        assert lab.run("run", *words, "hello", cwd=lab.folder).stdout == "hello\n"


def test_a_terminal_is_told_that_an_idle_server_needs_a_prompt(lab):
    hello = {"protocol": 1, "process": {"pid": 7, "runtime": "ggml"}, "status": {"state": "idle"}}
    answers = {"hello": hello, "structure": {"document": {"tenscope": 1}}}
    lab.mock({op: frame(reply) for op, reply in answers.items()})
    reader, terminal = os.openpty()
    command = [BINARY, "stats", "live:7", "blk.0@output"]
    subprocess.run(
        command,
        stderr=terminal,
        check=False,
        env={**os.environ, "XDG_RUNTIME_DIR": str(lab.folder)},
    )
    assert b"waiting for it to be sent a prompt" in os.read(reader, 4096)
    os.close(reader)
    os.close(terminal)
