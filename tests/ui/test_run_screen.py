"""The chart on screen 8: its keys, on a saved run and on a process."""

import random
import re

from charted import append, event_record, records, saved_run, step_record
from helpers import output, refusal, write_arrays
from mock_hub import Hub
from screen import Explorer
from trainer_folders import weights_at

# The spikes are over before anybody attaches.
TRAINER = """
import itertools, time
import numpy as np
import tenscope

tenscope.watch({"fc": {"weight": np.ones((4, 4))}})
for step in itertools.count(1):
    tenscope.step(loss=50 + step if step in (97, 194) else 1 + step % 3 / 100)
    time.sleep(0.02 if step > 200 else 0)
"""


def figure(step, name="loss"):
    return f"{name} {step_record(step)[name]:.5g} at step {step:,}"


def steps_on_axis(ui):
    [row] = [row for row in ui.text().splitlines() if row.startswith("   step ")] or [""]
    return [int(word.replace(",", "")) for word in row.split()[1:]]


def test_the_keys_of_the_chart(tmp_path):
    folder = saved_run(tmp_path / "run", records(), snapshots=(250, 750))
    with Explorer(folder, size=(80, 24)) as ui:
        ui.see("8 Run", figure(1000), "▲ 2 spikes · ◇ 2 snapshots", "step 750 (2/2)")
        ui.type("]")
        assert re.search(r"grad_norm +2 ", ui.see(figure(300), "▲ spike: planted at 300"))
        ui.type("lh")  # off the spike's column, and back onto the spike
        ui.type("+" * 8 + "ll")
        ui.see(figure(302))
        ui.until(lambda: steps_on_axis(ui) == list(range(296, 305)), "nine steps")
        ui.type("0nn")
        ui.see(figure(700), "no later event")
        ui.type("mx")
        ui.see(figure(700, "grad_norm"), "log scale")
        ui.type("Y")
        ui.see("copied")
        assert re.fullmatch("tenscope history .*run --scalar grad_norm --log-scale", ui.clipboard())
        ui.type(":los\r")
        ui.see("no scalar 'los'")
        ui.type("s\r:1,23\r\r")
        ui.see(figure(123), "step 250 (1/2)")
        ui.click(10 + round(699 / 999 * 137) // 2, 6)
        ui.see(figure(700))
        ui.type("g")
        ui.see(figure(1) + " ")
        ui.type("G")
        ui.see(figure(1000))


def test_it_follows_a_log_as_it_grows_or_is_replaced(tmp_path):
    folder = saved_run(tmp_path / "run", [])
    with Explorer(folder) as ui:
        ui.see("No step has been logged yet")
        append(folder, records(400))
        ui.see(figure(400), "1 spike")
        ui.type("]")
        ui.see(figure(300))
        append(folder, [{"step": 400, "eval_loss": 2.5}, event_record(400, "stall")])
        ui.see("eval_loss", figure(300))
        ui.type("]")
        assert re.search(r"eval_loss +2\.5", ui.see(figure(400), "■ stall"))
        (folder / "steps.jsonl").write_text('{"step": 1, "loss": 7}\n')
        ui.see("loss 7 at step 1", without=["eval_loss", "stall"])
        longer = saved_run(tmp_path / "longer", records(50))
        (longer / "steps.jsonl").replace(folder / "steps.jsonl")
        ui.see(figure(50))
        ui.type("g")
        ui.see(figure(1))


def verdicts(*arguments):
    labels = ("went bad", "just before", "slower", "first jump")
    return [line for line in output("history", *arguments).splitlines() if line.startswith(labels)]


def test_it_has_the_verdicts_of_history(tmp_path):
    folder = saved_run(tmp_path / "run", ({**step_record(s), "seconds": 0.1} for s in range(1, 81)))
    with Explorer(folder, size=(80, 24)) as ui:
        ui.see(figure(80), without=["went bad", "slower"])
        append(folder, ({"step": s, "loss": 90, "lr": 1, "seconds": 0.3} for s in range(81, 101)))
        said = verdicts(folder)
        assert len(said) == 3
        ui.see(*said)


def test_it_names_the_first_jump_in_the_weights(tmp_path):
    for step in range(100, 600, 100):
        weights = weights_at(step)
        weights["layers.2.proj.weight"] *= 30 if step >= 400 else 1
        write_arrays(tmp_path / f"step-{step}.safetensors", weights)
    [said] = verdicts(tmp_path, "--modules")
    with Explorer(tmp_path, size=(80, 24)) as ui:
        ui.type("8")
        ui.see(said)


def test_a_key_for_the_process_waits_until_it_is_reached(lab):
    trainer = lab.python(lab.write(TRAINER))
    lab.wire(trainer.pid).reach(201)
    with Explorer(saved_run(lab.folder / "run", []), env={"XDG_RUNTIME_DIR": lab.folder}) as ui:
        ui.see("No step")
        ui.type(f"\x0flive:{trainer.pid}\rz")  # z comes up as soon as the model is open
        ui.see("z lets it go on")


def test_a_large_remote_log_is_asked_about(tmp_path):
    padded = [{**step_record(step), "note": " " * 4000} for step in range(1, 501)]
    with Hub() as hub:
        hub.publish("org/run", saved_run(tmp_path / "run", padded, snapshots=(500,)))
        arguments, env = ["hf://org/run", "--max-download", "1MiB"], hub.env(tmp_path)
        assert "the log would download about 1.9" in refusal("history", *arguments, env=env)
        with Explorer(*arguments, env=env) as ui:
            ui.see("would download about 1.9")
            ui.type("d")
            ui.see(figure(500))


def test_a_viewer_that_comes_late_finds_the_spikes(lab):
    trainer = lab.python(lab.write(TRAINER))
    lab.wire(trainer.pid).reach(201)
    with Explorer("attach", env={"XDG_RUNTIME_DIR": lab.folder}) as ui:
        ui.see("▲ 2 spikes", "gradient")
        ui.type("1")  # which stops the samples, and so subscribes anew
        ui.see(without=["▲"])
        ui.type("8k")
        ui.see("▲ 2 spikes", "+ zoom")
        ui.type(":97\r")
        ui.see("loss 147 at step 97", "▲ spike: ")
        ui.type("V")
        ui.see(without=["gradient"])
        ui.type("jj")
        ui.see_cursor_on("fc")


def test_random_keys_leave_it_standing(tmp_path):
    content = [*records(400), {"step": 200, "loss": "NaN"}, {"step": 201, "loss": -1}]
    rng = random.Random(20)
    with Explorer(saved_run(tmp_path / "run", content, snapshots=(100, 300))) as ui:
        ui.see("8 Run")
        for _ in range(30):
            ui.fumble(rng, [*"hjklHLgGnN[]mMxV++-0()8r", "\r8", ":250\r"])
        ui.resize(120, 32)
        ui.until(lambda: ui.keys("Escape") or "8 Run" in ui.text(), "the tabs")
