"""A trainer's folder in the explorer."""

import pickle
import random
import shutil

import numpy as np
from helpers import write_arrays
from screen import Explorer
from trainer_folders import cut_short, entry_at, weights_at, write_checkpoint, write_log, write_run


def test_a_tensor_keeps_its_place_from_checkpoint_to_checkpoint(tmp_path):
    write_run(tmp_path)
    with Explorer(tmp_path, size=(100, 24)) as ui:
        ui.see("step 300 (3/3)")
        assert "left out" not in ui.text()
        ui.keys("2")
        ui.find("layers.0.proj.weight")
        ui.keys("Enter")
        ui.type(":0, :2")
        ui.keys("Enter")
        ui.see("layers.0.proj.weight[0, :2]", "3.0000,")
        ui.type("((")
        ui.see("layers.0.proj.weight[0, :2]", "1.0000,", "step 100 (1/3)")
        ui.type("Y")
        ui.see("--step 100")
        ui.type("(")
        ui.see("this is the first checkpoint")
        ui.type("))")
        ui.see("step 300 (3/3)")
        ui.type(")")
        ui.see("this is the last checkpoint")
        write_checkpoint(tmp_path, 400)
        ui.type(")")
        ui.see("4.0000,", "step 400 (4/4)")
        write_arrays(tmp_path / "model.safetensors", weights_at(444))
        ui.type(")")
        ui.see("4.4400,", "beside 4 checkpoints")


def test_health_names_the_last_sound_checkpoint(tmp_path):
    write_run(tmp_path, (100, 200, 300, 400), spoiled_from=200)
    cut_short(tmp_path / "checkpoint-400/model.safetensors", 20)
    with Explorer(tmp_path, size=(100, 24)) as ui:
        ui.see("step 300 (3/4)", "the last checkpoint is incomplete")
        ui.keys("5")
        ui.see("first bad   checkpoint-200", "last sound  checkpoint-100")
        ui.type("((")
        ui.see("Nothing wrong found", "step 100 (1/4)")


def test_health_tells_of_a_bad_run_whose_final_model_was_restored(tmp_path):
    write_run(tmp_path, (100, 200, 300), spoiled_from=300)
    write_arrays(tmp_path / "model.safetensors", weights_at(100))
    with Explorer(tmp_path, size=(100, 24)) as ui:
        ui.see("1 Tree")
        ui.keys("5")
        ui.see("first bad   checkpoint-300", "final model a copy of checkpoint-100")
        ui.type("((")
        ui.see("Nothing wrong found", "step 200 (2/3)", without=["in the folder too"])


def test_the_modules_of_the_run_screen(tmp_path):
    write_run(tmp_path, spoiled_from=300)
    frozen = f"{np.linalg.norm(weights_at(0)['frozen.weight']):.4g}"
    with Explorer(tmp_path, size=(80, 24)) as ui:
        ui.keys("8")
        ui.see("L2 norm at step 300", frozen, "nan", without=[" read"])
        ui.type("(")
        ui.see("L2 norm at step 200", "since 100", "step 200 (2/3)", without=["nan"])
        ui.type("g")
        ui.see("L2 norm at step 100", "step 200 (2/3)")
        ui.keys("Enter")
        ui.see("step 100 (1/3)")


def test_the_state_of_a_parameter_follows_too(tmp_path):
    for step in (100, 200):
        folder = write_checkpoint(tmp_path, step).parent
        state = {0: {"exp_avg": np.full((6, 8), step + 0.5, np.float32)}}
        (folder / "optimizer.pkl").write_bytes(pickle.dumps({"state": state}))
    with Explorer(tmp_path, size=(100, 24)) as ui:
        ui.keys("2")
        ui.find("frozen.weight")
        ui.keys("@", "Enter")
        ui.see("frozen.weight@exp_avg", "200.5", "saved as state.0.exp_avg")
        ui.type("(")
        ui.see("frozen.weight@exp_avg", "100.5")


def test_the_chart_follows_a_trainer_that_goes_on(tmp_path):
    write_run(tmp_path)
    with Explorer(tmp_path, size=(80, 24)) as ui:
        ui.keys("8")
        ui.see("at step 300")
        write_checkpoint(tmp_path, 1000)
        ui.see("loss 2.001 at step 1,000")
        resumed = [{**entry_at(step), "loss": step} for step in range(10, 1201, 10)]
        write_log(tmp_path / "checkpoint-1200", resumed)
        ui.see("loss 1200 at step 1,200")
        ui.type("g")
        ui.see("loss 10 at step 10")


def test_a_reload_reads_what_was_written_anew(tmp_path):
    write_run(tmp_path, (100, 200))
    with Explorer(tmp_path, size=(80, 24)) as ui:
        ui.keys("8")
        ui.see("loss 2.005 at step 200", "L2 norm at step 200", without=[" read"])
        arrays = {**weights_at(200), "frozen.weight": np.full((6, 8), 100, np.float32)}
        write_arrays(tmp_path / "checkpoint-200/model.safetensors", arrays)
        for step in (100, 200):
            write_log(tmp_path / f"checkpoint-{step}", [{"step": step, "loss": 7}])
        ui.type("r")
        ui.see("loss 7 at step ", f"{np.linalg.norm(arrays['frozen.weight']):.4g}")


def test_a_diff_of_two_steps_names_both(tmp_path):
    write_run(tmp_path / "a")
    write_run(tmp_path / "b", (400, 500))
    with Explorer("a", "a", cwd=tmp_path) as ui:
        ui.see("No difference")
        ui.type("(")
        ui.see("step 200 (2/3)", "layers")
        ui.type("Y")
        assert ui.until(ui.clipboard, "the command") == "tenscope diff a --step 200 --step 300 a"
    with Explorer("a", "a", "--step", 100, cwd=tmp_path) as ui:
        ui.see("No difference")
        ui.type("D\x15b\r")
        ui.see("against b", "layers")


def test_random_keys_while_checkpoints_come_and_go(tmp_path):
    rng = random.Random(20)
    keys = [*"123456789888((()))rjjjkkhlgGnmxV+-oY\x7f", *"\r" * 4, "@\r", "/proj\r\x7f"]
    write_run(tmp_path, spoiled_from=300)
    with Explorer(tmp_path, tmp_path) as ui:
        ui.see("Diff")
        for step in range(400, 3400, 100):
            ui.fumble(rng, keys)
            if rng.random() < 0.3:
                write_checkpoint(tmp_path, step)
                shutil.rmtree(rng.choice(sorted(tmp_path.iterdir())))
        assert ui.status() is None, ui.errors()
