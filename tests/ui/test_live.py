"""The explorer on live processes that use NumPy alone."""

import json
import os
import random
import re
import signal
import sys
import time

import pytest
from helpers import BINARY, ROOT
from home import environment, work
from screen import Explorer

# After step N, every value of a weight is N + 1000 and of `a.weight@grad` is N + 2000.
TRAINER = """
import itertools, os, time
import numpy as np
import tenscope

weights = {name: {"weight": np.zeros((40, 4))} for name in "abcde"}
gradients = {name: {"weight": np.zeros((40, 4))} for name in "abcde"}
tenscope.watch(weights, {"grad": gradients})
for step in itertools.count(1):
    for name in "abcde":
        weights[name]["weight"][:] = step + 1000
        gradients[name]["weight"][:] = (step + 2000) * (1e-6 if name == "d" else 1)
    if os.path.exists("nan"):
        weights["c"]["weight"][1, 2] = np.nan
    if os.path.exists("grow"):
        weights["adapter"] = {"weight": np.ones((4096, 4096))}
        os.remove("grow")
    tenscope.step(loss=1 / step, accuracy=0.25)
    time.sleep(0.02)
    while os.path.exists("hang"):
        time.sleep(0.02)
    if os.path.exists("stop"):
        break
"""


def start(lab, name="train.py"):
    trainer = lab.python(lab.write(TRAINER, name))
    lab.wire(trainer.pid).reach(2)
    return trainer


def attach(lab, *arguments, **options):
    return Explorer("attach", *arguments, env={"XDG_RUNTIME_DIR": lab.folder}, **options)


def number(ui, pattern, above=-1):
    """Waits for the pattern's group to be a larger number, and returns that."""

    def larger():
        found = re.search(pattern, ui.text())
        value = found and int(found[1].replace(",", ""))
        return found and value > above and [value]

    return ui.until(larger, f"{pattern} above {above}")[0]


def agreeing(ui, stamp, offset, above=0):
    """Waits for a later step whose values are on screen, and returns it."""

    def step_shown():
        screen = ui.text()
        found = re.search(stamp + r" ([\d,]+)", screen)
        step = found and int(found[1].replace(",", ""))
        return found and step > above and str(step + offset) in screen and step

    return ui.until(step_shown, f"the values of a step after {above}")


def test_with_no_process_it_says_how_to_start_one(lab):
    with attach(lab, status=2) as ui:
        ui.until(lambda: ui.status() is not None, "it to end")
        assert "tenscope run -- python SCRIPT" in ui.errors()


def test_the_picker_offers_each_process(lab):
    trainers = {name: start(lab, name) for name in ("one.py", "two.py")}
    with attach(lab) as ui:
        ui.see("Attach to which process?", "one.py", "two.py")
        first = re.search(r"\w+\.py", ui.cursor_line())[0]
        (second,) = trainers.keys() - {first}
        ui.keys("Down", "Enter")
        ui.see(f"pid {trainers[second].pid} · {second}", "8 Live")


def test_the_live_screen_marks_a_vanishing_gradient(lab):
    start(lab)
    with attach(lab, size=(80, 24)) as ui:
        screen = ui.see("loss", "steps/s", "d: gradient is 1.0e6× below")
        assert re.search(r"accuracy +0\.25 ", screen)
        assert [row.split()[0] for row in screen.splitlines() if "↓" in row] == ["d"]
        number(ui, r"● step ([\d,]+)", number(ui, r"● step ([\d,]+)"))
        ui.type(f"Dlive:{lab.processes()[0]['pid']}\r")
        tabs = ui.see("7 Diff").splitlines()[1]
        assert re.fullmatch(r" 1 Tree .* 7 Diff  8 Live 9 Map +● (step )?[\d,]+", tabs)


def test_pause_step_and_resume(lab):
    trainer = start(lab)
    wire = lab.wire(trainer.pid)
    with attach(lab, trainer.pid) as ui:
        ui.see("running")
        ui.keys("z")
        held = number(ui, r"paused after step ([\d,]+)")
        ui.keys("Z")
        assert number(ui, r"paused after step ([\d,]+)", held) == held + 1 == wire.status()["step"]
        norm = (held + 1001) * 160**0.5
        ui.until(
            lambda: re.search(rf" a Linear\? +{norm:.0f} ", ui.text()), "the norm of that step"
        )
        ui.keys("z")
        wire.reach(held + 5)
        ui.keys("z")
        ui.see("paused after")
    wire.reach(wire.status()["step"] + 5)  # the pause has ended with its viewer


def test_closing_the_source_lets_a_paused_process_go_on(lab):
    trainer = start(lab)
    wire = lab.wire(trainer.pid)
    options = {"env": environment(lab), "cwd": work(lab)}
    with Explorer("attach", trainer.pid, **options) as ui:
        ui.see("running")
        ui.keys("z")
        ui.see("paused after")
        ui.keys("C-o")
        ui.see("Open which model?")
        wire.reach(wire.status()["step"] + 5)
        ui.type(f"live:{trainer.pid}\r")
        ui.see("8 Live", "running")


def test_the_side_pane_refreshes_under_an_open_prompt(lab):
    start(lab)
    with attach(lab) as ui:
        ui.see("running")
        ui.type("1/b.weight")
        step = agreeing(ui, "│ step", 1000)
        agreeing(ui, "│ step", 1000, step)
        assert "/b.weight" in ui.text().splitlines()[-1]
        ui.keys("Enter", "?")
        ui.see("Look closer")
        number(ui, r"● step ([\d,]+)", number(ui, r"● step ([\d,]+)") + 40)
        ui.see("Look closer")
        ui.keys("Escape")
        ui.see("│ b.weight")


def test_the_summary_refreshes_and_keeps_its_module(lab):
    start(lab)
    with attach(lab) as ui:
        ui.see("running")
        ui.type("1/c\rta")
        step = agreeing(ui, "statistics of step", 1000)
        agreeing(ui, "statistics of step", 1000, step)
        ui.keys("r")
        agreeing(ui, "statistics of step", 1000, number(ui, r"● step ([\d,]+)"))
        ui.see("c.weight", without=["a.weight"])


def test_a_tensor_and_its_gradient_refresh_in_place(lab):
    start(lab)
    with attach(lab, size=(80, 24)) as ui:
        ui.see("running")
        ui.type("1/a.weight\r\rjjj")
        agreeing(ui, "from step", 1000, agreeing(ui, "from step", 1000))
        ui.type("@\r")
        ui.see("a.weight@grad", "line 1 of")
        ui.type("jjjjj")
        agreeing(ui, "from step", 2000, agreeing(ui, "from step", 2000))
        ui.see("line 6 of")
        ui.type("@momentum\r")
        ui.see("a.weight@momentum", "may come: grad")


def test_a_profile_follows_the_steps(lab):
    start(lab)
    with attach(lab, size=(80, 24)) as ui:
        ui.see("running")
        ui.type("1/a.weight\r\r")
        ui.keys("BTab", "Right")
        peak = r"column 1  largest (\d+)"
        number(ui, peak, number(ui, peak, 1000))


def test_a_break_names_the_tensor(lab):
    start(lab)
    with attach(lab) as ui:
        ui.see("running")
        ui.keys("!", "1")
        ui.see("armed")
        (lab.folder / "nan").touch()
        ui.see("held at NaN", "NaN in c.weight", "f64 [40, 4]", "1 NaN")
        ui.keys("Enter")
        ui.see("@fault:output", "nan")
        ui.keys("z", "Escape")
        ui.see("running", "NaN in c.weight", "weight is nan")


def test_a_process_that_hangs_exits_and_comes_back(lab):
    trainer = start(lab)
    with attach(lab) as ui:
        ui.see("running")
        (lab.folder / "hang").touch()
        ui.see("idle for", "train.py:")
        (lab.folder / "hang").unlink()
        ui.type("1/a.weight\r\r")
        agreeing(ui, "from step", 1000)
        (lab.folder / "stop").touch()
        trainer.finish()
        ui.see("○ exited", "what was last read stays")
        agreeing(ui, "from step", 1000)
        ui.keys("z")
        ui.see("out of reach: exited")
        ui.type("@exp_avg_sq")  # its q would quit
        ui.see("the process is out of reach")
        ui.keys("Enter")
        agreeing(ui, "from step", 1000)
        (lab.folder / "stop").unlink()
        successor = start(lab)
        ui.see(f"connected again, to process {successor.pid}")
        agreeing(ui, "from step", 1000, number(ui, r"● step ([\d,]+)"))
        successor.kill()
        ui.see("○ lost")
        agreeing(ui, "from step", 1000)


def test_memory_follows_and_a_new_structure_is_announced(lab):
    start(lab)
    with attach(lab) as ui:
        before = number(ui, r"cpu +(\d+)[.\d]* MiB")
        assert "has changed" not in ui.text()
        (lab.folder / "grow").touch()
        number(ui, r"cpu +(\d+)[.\d]* MiB", before + 120)
        ui.see("structure has changed; r reads it again", without=["adapter"])
        ui.keys("r")
        ui.see("adapter", without=["has changed"])


def test_a_model_is_followed_while_it_is_being_made(lab):
    script = """
    import numpy, tenscope
    model = {"encoder": {"weight": numpy.ones(3)}}
    tenscope.watch(model)
    input()
    model["decoder"] = {"weight": numpy.ones(3)}
    input()
    """
    child = lab.python(lab.write(script))
    lab.wire(child.pid)
    with attach(lab) as ui:
        ui.see("encoder")
        child.tell()
        ui.see("decoder", without=["has changed"])


KEYS = [
    *"1234567888jjjjkkklllhgGyYrnNivoLH*+-ecsSmtfa[]];wpFbJKPxTEMA0<>?zzZZR!!#()",
    *["\r"] * 8,
    *["\t"] * 5,
    *["\x7f"] * 4,
    *[" ", "/w\r\x7f", "@\r", "@\r", "@input\r", "D\x15live:\r", ":0, ::2\r\x1b\x1b", "\x1b[6~"],
    # A W alone would take the keys that follow for a folder, and save the run there.
    *["W\x15run\r\x15*\r", "B\r", "B\x15loss>0\r", "B\x15\r", "O\r", "8gk+"],
]


@pytest.mark.parametrize("seed", range(int(os.environ.get("MONKEYS", "2"))))
def test_random_keys_clicks_and_sizes(lab, seed):
    """Meanwhile the process hangs, makes a NaN, and is killed and started again."""
    rng, trainer = random.Random(seed), start(lab)
    with attach(lab, cwd=lab.folder) as ui:
        ui.see("running")
        for _ in range(60):
            ui.fumble(rng, KEYS)
            if rng.random() < 0.15:
                sign = lab.folder / rng.choice(["nan", "nan", "hang"])
                sign.unlink() if sign.exists() else sign.touch()
            if rng.random() < 0.02:
                trainer.kill()
                trainer = lab.python("train.py")
            time.sleep(rng.choice([0, 0, 0, 0.1]))  # for events to come between the keys
        assert ui.status() is None, ui.errors()
    (lab.folder / "hang").unlink(missing_ok=True)
    wire = lab.wire(trainer.pid)
    wire.reach(wire.status()["step"] + 3)
    (lab.folder / "stop").touch()
    assert "the run goes on" not in trainer.finish()[1]


def test_it_quits_while_the_process_is_frozen(lab):
    trainer = start(lab)
    with attach(lab) as ui:
        ui.see("running")
        trainer.send_signal(signal.SIGSTOP)
        ui.type("1/a.weight\r\r")
        ui.see("○ silent", "reading")


def test_printed_values_say_their_step(lab):
    source = f"live:{start(lab).pid}"
    for name, offset in [("a.weight[0, 0]", 1000), ("a.weight@grad[0, 0]", 2000)]:
        shown = lab.run("show", source, name, "--json")
        report = json.loads(shown.stdout)
        assert report["values"] == report["step"] + offset
        assert shown.stderr == f"tenscope: step {report['step']:,}\n"
    assert "step " in lab.run("export", source, "a.weight", "-o", lab.folder / "a.npy").stderr
    rows = lab.report("summary", source, "[ab].weight@grad")["tensors"]
    assert [row["path"] for row in rows] == ["a.weight@grad", "b.weight@grad"]
    assert "needs a live process" in lab.refusal("dump", lab.folder / "a.npy", "--record")


def test_run_live_ends_the_training_on_quit(lab):
    script = lab.folder / lab.write(TRAINER)
    with Explorer(shell=True) as ui:
        launcher = ROOT / "scripts" / "run-live.sh"
        ui.type(f"XDG_RUNTIME_DIR={lab.folder} {launcher} {BINARY} {sys.executable} {script}\r")
        ui.see("8 Live", "running")
        ui.keys("q")
        ui.until(lambda: not lab.processes(), "the training to end")
