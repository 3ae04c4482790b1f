"""The explorer saves a live run, and opens saved ones."""

import json
import random
import shutil

from helpers import FIXTURES
from screen import Explorer

PINNED = FIXTURES / "saved" / "format1"
SEEN = json.loads(PINNED.with_suffix(".json").read_text())["values"]
FIRST, LAST = SEEN

TRAINER = """
import itertools, time
import numpy as np
import tenscope

weights = {"a": np.zeros(4)}
tenscope.watch(weights)
for step in itertools.count(1):
    weights["a"][:] = step
    tenscope.step(loss=1 / step)
    time.sleep(0.01)
"""


def test_w_saves_the_run_with_the_tensors_that_are_typed(lab):
    trainer = lab.python(lab.write(TRAINER))
    lab.wire(trainer.pid).reach(2)
    with Explorer("attach", env={"XDG_RUNTIME_DIR": lab.folder}, cwd=lab.folder) as ui:
        ui.see("running")
        ui.type("Wmy run\r")
        ui.see("with the tensors:")
        ui.type("b\r")
        ui.see("no tensor 'b'")
        ui.type("W\r")
        ui.keys("C-u")
        ui.type("*\r")
        ui.see("saved 1 tensor of step", "in my run")
    row = lab.stats(lab.folder / "my run")["a"]
    assert row["mean"] == row["step"]


def test_a_saved_run_grows_and_its_outputs_open_at_each_snapshot(tmp_path):
    run = shutil.copytree(PINNED, tmp_path / "run")

    def first_value(step):
        return f"{SEEN[step]['layers.2@output'][0][0]:.4f}"

    with Explorer(run, size=(100, 30)) as ui:
        ui.see("loss", f"step {LAST} (2/2)")
        with open(run / "steps.jsonl", "a") as file:
            file.write('{"step":500,"loss":77.5}\n{"step":500,"kind":"spike","text":"planted"}\n')
        ui.see("77.5")
        ui.keys("1")
        ui.find("embed")
        ui.type("@")
        ui.see("nothing of it was saved at this step")
        ui.keys("Escape")
        ui.find("layers.2")
        ui.type("@")
        ui.see("layers.2@", "output (Enter)")
        ui.keys("Enter")
        ui.see(first_value(LAST))
        ui.type("(")
        ui.see(first_value(FIRST), f"step {FIRST} (1/2)")


def test_random_keys_on_two_saved_runs():
    rng = random.Random(20)
    keys = [*"123456777889(())rjjjkkhlgGmsSfVYJK\x7f", *"\r" * 4, "@\r", "O\r", "O\x15*@grad\r"]
    with Explorer(PINNED, PINNED) as ui:
        ui.see("Diff")
        for _ in range(30):
            ui.fumble(rng, keys)
        assert ui.status() is None, ui.errors()
