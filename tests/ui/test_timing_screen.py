"""The phases and the ranks on screen 8."""

from charted import event_record, saved_run
from screen import Explorer

RANK = """
import os, time
import numpy as np
import tenscope

tenscope.watch({"fc": {"weight": np.ones((4, 4))}})
for step in range(3 + int(os.environ["RANK"])):
    tenscope.step(loss=7.25 + int(os.environ["RANK"]))
print("ready")
input()
"""


def timed(step):
    data = 2.0 if step == 50 else 0.06
    phases = {"data": data, "forward": 0.012, "backward": 0.024, "optimizer": 0.004, "other": 0}
    return {"step": step, "loss": 1 / step, "seconds": data + 0.04, "phases": phases}


def test_the_bar_is_of_the_latest_steps_or_of_the_cursors(tmp_path):
    folder = saved_run(tmp_path / "run", [*map(timed, range(1, 301)), event_record(50, "stall")])
    with Explorer(folder, size=(120, 32)) as ui:
        ui.see("100 ms a step, over 100 steps", "█ data 60 ms (60%)", "▒ backward 24 ms (24%)")
        ui.type("]")
        ui.see("2.04 s in step 50", "█ data 2.00 s (98%)")
        ui.resize(80, 16)
        ui.see("█ data 98%", without=["forward"])


def test_each_rank_has_a_row(lab):
    script = lab.write(RANK)
    ranks = [lab.python(script, RANK=str(rank), WORLD_SIZE="2") for rank in range(2)]
    for rank in ranks:
        rank.line("ready")
    env = {"XDG_RUNTIME_DIR": lab.folder}
    with Explorer("attach", ranks[0].pid, env=env, size=(80, 24)) as ui:
        rows = ["0 3 7.25 train.py:10", "1 4 8.25 train.py:10"]
        ui.until(lambda: all(row in " ".join(ui.text().split()) for row in rows), "both ranks")
