import os
import zipfile

import pytest
from watched import frame, until

ECHO = """
import atexit, os, pickle, sys

class Own:
    pass

print(__name__, sys.argv, os.path.realpath(sys.path[0]), __file__, sorted(globals()))
print("torch" in sys.modules, "numpy" in sys.modules)
atexit.register(lambda: print(type(pickle.loads(pickle.dumps(Own())))))
if "raise" in sys.argv:
    raise ValueError("its own")
sys.exit(7)
"""


@pytest.mark.parametrize(
    "words, status",
    [
        (["train.py", "--listen", "-m", "--", "a b"], 7),
        (["-m", "train", "--help"], 7),
        (["train.py", "raise"], 1),
    ],
)
def test_a_program_runs_as_it_would_alone(lab, words, status):
    lab.write(ECHO)
    alone = lab.python(*words).finish(status)
    lines, errors = lab.python("-m", "tenscope", *words).finish(status)
    banner, _, rest = errors.partition("\n")
    assert "tenscope attach" in banner
    assert (lines, rest) == alone


def test_errors_of_the_agent_are_contained(lab):
    script = """
    import tenscope
    tenscope.step(loss=1)
    tenscope.watch(42)
    tenscope.watch(lambda: 1 / 0, break_on_nan=True)
    print("ready")
    input()
    for _ in range(3):
        tenscope.step(loss="no number")
    print("done")
    input()
    """
    child = lab.python(lab.write(script))
    child.line("ready")
    assert "ZeroDivisionError" in lab.refusal("tree", "live:")
    wire = lab.wire(child.pid)
    assert wire.ask("subscribe", samples=True)["status"]["armed"]
    child.tell()
    child.line("done")
    assert not wire.status()["armed"]
    child.tell()
    errors = child.finish()[1]
    assert "Traceback" not in errors and errors.count("the run goes on") == 4


def test_a_forked_child_leaves_the_agent_to_its_parent(lab):
    script = """
    import os, sys, tenscope
    tenscope.watch({})
    print("ready")
    input()
    if not os.fork():
        tenscope.step()
        sys.exit()
    os.wait()
    if not os.fork():
        print("forked")
    input()
    """
    child = lab.python(lab.write(script))
    child.line("ready")
    wire = lab.wire(child.pid)
    wire.ask("pause")
    child.tell()
    child.line("forked")
    assert os.listdir(lab.sockets) == [f"{child.pid}.sock"]
    assert wire.status()["step"] == 0
    child.kill()  # its own child lives on, and must hold no socket open
    assert wire.receive() is None
    until(lambda: lab.processes() == [])


def test_a_viewer_waits_for_the_model_to_be_made(lab):
    script = """
    import numpy, tenscope
    input()
    tenscope.watch({"late": numpy.ones(3)})
    input()
    """
    child = lab.python("-m", "tenscope", lab.write(script))
    wire = lab.wire(child.pid)
    assert "none yet" in lab.run("ps").stdout
    message = lab.refusal("tree", "live:", env={"TENSCOPE_TIMEOUT": "0"})
    assert message.startswith("tenscope: live: the process has made no model yet")
    wire.send(frame({"op": "structure", "timeout": 60}))
    assert wire.receive() == {"waiting": True}
    child.tell()
    assert [tensor["path"] for tensor in wire.reply()["document"]["tensors"]] == ["late"]


def test_waiting_for_an_import_breaks_no_finder_or_loader(lab):
    """Old releases of six add a finder without find_spec. A zip has one loader for all modules."""
    with zipfile.ZipFile(lab.folder / "packed.zip", "w") as packed:
        packed.writestr("awaited.py", "import other")
        packed.writestr("other.py", "print('other')")
    script = """
    import sys, types
    from tenscope.imports import after_import
    sys.meta_path.insert(0, types.SimpleNamespace(find_module=lambda *_: None))
    sys.path.append("packed.zip")
    after_import("awaited", lambda: print("called", hasattr(sys.modules["awaited"], "other")))
    import awaited
    """
    assert lab.python(lab.write(script)).finish()[0] == ["other", "called True"]
