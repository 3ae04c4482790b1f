"""R on a checkpoint, with a stand-in for Python; and the rows of a recorded step."""

import pytest
from recorders import StandIn
from screen import Explorer
from steps import LONG, write_step


@pytest.fixture
def python(tmp_path):
    return StandIn(tmp_path)


def test_the_empty_graph_offers_a_recording_whose_weights_open(python):
    with Explorer(python.model, env=python.env) as ui:
        ui.see("alpha")
        ui.keys("3")
        ui.see("Press R")
        ui.keys("R")
        ui.see("recorded 3 ops", "relu")
        ui.keys("Y")
        assert "--record" in ui.until(ui.clipboard, "the clipboard")
        ui.find("zed")
        ui.keys("w")
        ui.see("zed.weight", "112", "117")
        ui.keys("Escape")
        ui.see("relu")
        ui.keys("r")
        ui.see("reloaded", "relu")
        ui.keys("1")
        ui.see("First", "ReLU", "Last")
    assert len(python.calls()) == 1


def test_escape_stops_a_recording_and_a_failure_keeps_the_model(python):
    python.act("hang")
    with Explorer(python.model, env=python.env) as ui:
        ui.see("alpha")
        ui.keys("R")
        ui.see("recording with Python")
        python.await_call()
        ui.keys("Escape")
        ui.see("stopped recording", without=["recording with Python"])
        python.await_nothing_left()
        python.act("answer")
        python.reply(error="pip install torch")
        ui.keys("R")
        ui.see("pip install torch", "alpha")


def test_quitting_ends_a_recording(python):
    python.act("outlast")
    with Explorer(python.model, env=python.env) as ui:
        ui.see("alpha")
        ui.keys("R")
        python.await_call()
        ui.keys("q")
        ui.until(lambda: ui.status() is not None, "it to quit")
    python.await_nothing_left()


def test_the_mark_of_a_pass_is_never_cut_off(tmp_path):
    with Explorer(write_step(tmp_path / "step.json"), size=(60, 24)) as ui:
        ui.see("block")
        ui.keys("3")
        ui.see("… recomputed", "… bwd", without=[LONG])
