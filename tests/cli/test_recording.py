"""--record on a checkpoint, with a stand-in for Python. Conformance has the real libraries."""

import json
import os
import signal
import subprocess
import sys

import pytest
from helpers import BINARY, ENVIRONMENT, ROOT, output, refusal, report, run
from recorders import StandIn, has_ended, recorded_part, write_checkpoint
from watched import until


@pytest.fixture
def python(tmp_path):
    return StandIn(tmp_path)


def record(python, *arguments, command="graph", **env):
    return report(command, python.model, "--record", *arguments, env={**python.env, **env})


def refused(python, *arguments, **env):
    return refusal("graph", python.model, "--record", *arguments, env={**python.env, **env})


def test_the_graph_is_tied_to_the_file(python):
    graph = record(python)
    assert graph["origin"] == "recorded"
    assert [op["flops"] for op in graph["ops"]] == [2 * 5 * 2 * 3, 5 * 3, 2 * 5 * 3 * 4]
    weights = [value["tensor"] for value in graph["values"] if value["role"] == "weight"]
    assert weights == ["zed.weight", "alpha.weight"]
    (call,) = python.calls()
    tensors = [["alpha.weight", "f32", [4, 3]], ["zed.weight", "f32", [3, 2]]]
    part = {"prefix": "", "config": {"model_type": "novel"}, "tensors": tensors}
    assert call["request"] == {"sizes": {}, "parts": [part]}
    python.await_nothing_left()


def test_the_embedded_agent_is_the_agent(python):
    record(python)
    folder = ROOT / "src/agent"
    sources = folder.glob("tenscope/**/*.py")
    expected = {path.relative_to(folder).as_posix(): path.read_text() for path in sources}
    assert python.calls()[0]["agent"] == expected


def test_classes_and_order(python):
    tree = record(python, command="tree")
    children = [(one["name"], one["type"], one["type_guessed"]) for one in tree["children"]]
    assert tree["type"] == "Net"
    assert [one for one in children if one[0] != "act"] == [
        ("zed", "First", False),
        ("alpha", "Last", False),
    ]


@pytest.mark.parametrize("command", ["tree", "graph", "trace", "plan", "dump"])
def test_every_command_says_the_sizes(python, command):
    result = run(command, python.model, "--record", env=python.env)
    assert (result.stdout + result.stderr).count("stand-in 1.0 on fake inputs: batch=5") == 1


def test_a_dump_stays_recorded(python, tmp_path):
    doubt = {"kind": "partial", "count": 1, "message": "it ends early"}
    python.reply(parts=[recorded_part()], doubts=[doubt])
    result = run("dump", python.model, "--record", env=python.env)
    assert "it ends early" in result.stderr
    dumped = tmp_path / "dump.json"
    dumped.write_text(result.stdout)
    graph = report("graph", dumped)
    assert (graph["origin"], graph["doubts"], len(graph["ops"])) == ("recorded", [doubt], 3)
    assert "1 graph incomplete" in output("tree", dumped)
    assert "a graph of its own" in refusal("graph", dumped, "--record", env=python.env)


@pytest.mark.parametrize("metadata, origin", [({}, "file"), ({"process": {}}, "recorded")])
def test_an_older_document_has_no_origin(tmp_path, metadata, origin):
    graph = {"inputs": ["x"], "ops": [{"type": "Relu", "inputs": ["x"], "outputs": ["y"]}]}
    path = tmp_path / "old.json"
    path.write_text(json.dumps({"tenscope": 1, "graph": graph, "metadata": metadata}))
    assert report("graph", path)["origin"] == origin


def test_sizes_go_to_the_recording(python):
    record(python, "--dim", "batch=2", "--dim", "sequence=9")
    record(python, "--dim", "batch=3", command="tree")
    sizes = [call["request"]["sizes"] for call in python.calls()]
    assert sizes == [{"batch": 2, "sequence": 9}, {"batch": 3}]
    assert "as in batch=8" in refused(python, "--dim", "batch=0")


def test_each_part_of_a_pipeline_has_its_graph(python, tmp_path):
    python.model = tmp_path / "pipeline"
    for name in ("unet", "vae"):
        write_checkpoint(python.model / name, _class_name=name)
    (python.model / "model_index.json").write_text('{"_class_name": "Pipeline"}')
    python.reply(parts=[recorded_part("unet."), recorded_part("vae.")])
    assert record(python, "vae")["ops"][0]["inputs"] == ["x", "vae.zed.weight"]
    assert record(python, "unet")["ops"][0]["module"] == "unet.zed"
    (call,) = python.calls()
    asked = [(part["prefix"], len(part["tensors"])) for part in call["request"]["parts"]]
    assert asked == [("unet.", 2), ("vae.", 2)]


def test_the_cache_is_keyed_on_all_that_matters(python):
    changes = [
        lambda: None,
        lambda: python.library.write_text("version = 22"),
        lambda: write_checkpoint(python.model, model_type="other"),
        lambda: python.program.write_text(python.program.read_text() + "\n"),
        lambda: python.env.update(PYTHONPATH=str(python.home)),
    ]
    for count, change in enumerate(changes, 1):
        change()
        assert record(python) == record(python)
        assert len(python.calls()) == count


def test_a_damaged_cache_is_made_anew(python):
    first = record(python)
    (kept,) = (path for path in python.cache.rglob("*") if path.is_file())
    whole = kept.read_bytes()
    for count, damaged in enumerate([b"", whole[:-9], whole.replace(b"relu", b"tanh")], 2):
        kept.write_bytes(damaged)
        assert record(python) == first and len(python.calls()) == count
        assert kept.read_bytes() == whole
    kept.unlink()
    kept.mkdir()
    assert record(python) == first and list(kept.parent.iterdir()) == [kept]


def test_the_oldest_recordings_make_room(python):
    folder = python.cache / "tenscope" / "recordings"
    folder.mkdir(parents=True)
    for age in range(4):
        with open(folder / f"old{age}", "wb") as sparse:
            sparse.truncate(100 << 20)
        os.utime(folder / f"old{age}", (1000 - age, 1000 - age))
    assert record(python) == record(python) and len(python.calls()) == 1
    assert sorted(path.name for path in folder.glob("old*")) == ["old0", "old1"]


def test_a_cache_that_cannot_be_written_does_no_harm(python):
    assert len(record(python, XDG_CACHE_HOME=str(python.library))["ops"]) == 3
    assert len(record(python, XDG_CACHE_HOME="", HOME="")["ops"]) == 3


def test_python3_is_the_default(python):
    assert len(record(python, TENSCOPE_PYTHON="", PATH=str(python.home))["ops"]) == 3
    assert "install python3" in refused(python, TENSCOPE_PYTHON="", PATH=str(python.scratch))
    assert "names /no/python" in refused(python, TENSCOPE_PYTHON="/no/python")


def test_failures_are_one_line_and_are_not_kept(python):
    python.reply(error="it has no model 'novel'")
    assert refused(python).endswith(f"{python.model}: it has no model 'novel'")
    python.act("crash")
    assert refused(python).endswith("signal 9 and no answer: Out of memory")
    assert not python.cache.exists()
    python.await_nothing_left()


@pytest.mark.parametrize("parts", [[], [{}], [{"prefix": "", "modules": [{}]}], 7])
def test_a_reply_that_makes_no_sense(python, parts):
    python.reply(parts=parts)
    assert "the recording is damaged" in refused(python)


def test_only_a_checkpoint_with_a_config_is_offered_it(python):
    assert "--record" in refusal("graph", python.model)
    write_checkpoint(python.model, width=3)
    assert "--record" not in refusal("graph", python.model)
    (python.model / "config.json").unlink()
    assert "--record" not in refusal("graph", python.model)
    assert "config.json" in refused(python) and not python.calls()


def start(python, **env):
    command = [BINARY, "graph", python.model, "--record"]
    return subprocess.Popen(
        command,
        env={**ENVIRONMENT, **python.env, **env},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_nothing(python, ending):
    python.act("hang")
    with start(python) as program:
        python.await_call()
        program.send_signal(ending)
        assert program.wait(60) == -ending
    assert has_ended(python.calls()[0]["pids"][0]) and not list(python.scratch.iterdir())
    python.await_nothing_left()


def test_what_python_leaves_running_is_ended(python):
    python.act("fork")
    assert len(record(python)["ops"]) == 3
    python.await_nothing_left()


# With the real agent, in a Python that has no packages.


def make_bare(python):
    python.program.write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')


@pytest.mark.parametrize(
    "config, library",
    [("model_type", "transformers"), ("architecture", "timm"), ("_class_name", "diffusers")],
)
def test_a_missing_library_is_named(python, config, library):
    make_bare(python)
    write_checkpoint(python.model, **{config: "novel"})
    assert f"-m pip install torch {library}," in refused(python, PYTHONPATH="")


@pytest.mark.parametrize("search_path", ["", ".", ":", "{model}", "../model/:{here}"])
def test_nothing_is_imported_from_the_model_or_from_here(python, tmp_path, search_path):
    canary, here = tmp_path / "canary", tmp_path / "here"
    here.mkdir()
    for folder in (python.model, here):
        for name in ("json", "torch", "transformers", "tenscope", "encodings", "linecache"):
            (folder / f"{name}.py").write_text(f"open({str(canary)!r}, 'w')")
    make_bare(python)
    env = {**python.env, "PYTHONPATH": search_path.format(model=python.model, here=here)}
    assert "pip install torch" in refusal("graph", python.model, "--record", env=env, cwd=here)
    assert not canary.exists()


def test_python_ends_when_the_program_is_killed(python):
    mark = python.home / "pid"
    slow = f"import os, time\nprint(os.getpid(), file=open({str(mark)!r}, 'w'))\ntime.sleep(600)"
    for name in ("torch", "transformers"):
        (python.home / f"{name}.py").write_text(slow)
    make_bare(python)
    with start(python, PYTHONPATH=str(python.home)) as program:
        until(lambda: mark.exists() and mark.read_text().endswith("\n"))
        os.kill(program.pid, signal.SIGKILL)
    until(lambda: has_ended(int(mark.read_text())))
    assert not list(python.scratch.iterdir())
