"""What `history` and `check` conclude: a blow-up, a jump in the weights, slower steps."""

import json

import numpy as np
import pytest
from helpers import output, report, run, write_arrays
from trainer_folders import cut_short, weights_at, write_log, write_run

STEPS = np.arange(1, 501)


def falling(seed=0, noise=0.05):
    return (1 + 3 * np.exp(-STEPS / 60)) * np.random.default_rng(seed).lognormal(0, noise, 500)


def trained(folder, losses, every=1):
    for step in range(100, 600, 100):
        write_arrays(folder / f"checkpoint-{step}/model.safetensors", weights_at(step))
    entries = [{"step": int(step), "loss": loss} for step, loss in zip(STEPS, losses, strict=True)]
    write_log(folder / "checkpoint-500", entries[every - 1 :: every])
    return folder


def saved(folder, records):
    (folder / "run.json").write_text('{"tenscope_run": 1}')
    lines = [json.dumps({"step": step, **record}) for step, record in enumerate(records, 1)]
    (folder / "steps.jsonl").write_text("\n".join(lines) + "\n")
    return folder


def blown(start, height=40):
    return np.where(start <= STEPS, height, 1) * falling()


@pytest.mark.parametrize(
    "start, every, seen, sound",
    [(250, 1, 250, 200), (302, 1, 302, 300), (301, 1, 301, 200), (301, 10, 310, 300)],
)
def test_a_blow_up_without_nan_ends_the_sound_checkpoints(tmp_path, start, every, seen, sound):
    trained(tmp_path, blown(start), every)
    assert report("history", tmp_path)["blow_up"]["step"] == seen
    found = report("check", tmp_path)
    assert found["checkpoints"]["last_sound"]["step"] == sound
    assert found["checkpoints"]["first_bad"]["step"] == sound + 100
    assert [(each["severity"], each["rule"]) for each in found["findings"]] == [("warning", "loss")]
    assert report("check", tmp_path, "--step", sound)["findings"] == []


def test_what_is_said_of_a_blow_up(tmp_path):
    losses = blown(250)
    trained(tmp_path, losses)
    usual = np.sort(losses[229:249])[10]
    said = f"the loss blew up at step 250, from {usual:.3g}, and ended at {losses[-1]:.3g}"
    assert output("history", tmp_path).splitlines()[-3:] == [
        f"went bad    {said}",
        f"next        tenscope check {tmp_path}  # the last sound checkpoint",
        f"next        tenscope history {tmp_path} --modules  # which weights jumped",
    ]
    result = run("check", tmp_path, "--strict", status=1)
    assert result.stdout.splitlines()[:2] == [
        f"first bad   checkpoint-300  {said}",
        "last sound  checkpoint-200",
    ]
    assert result.stderr == ""


def test_a_spike_that_climbs_for_some_steps_counts_once(tmp_path):
    losses = falling()
    losses[[199, 200, 201, 204, 399]] = 10, 100, 1000, 2000, 5000
    lines = output("history", trained(tmp_path, losses)).splitlines()
    assert " 2 spikes " in lines[0]
    assert [line.split(",")[0].split() for line in lines[-3:]] == [
        ["200", "▲", "spike", "loss", "10"],
        ["205", "up", "to", "loss", "2e+03"],
        ["400", "▲", "spike", "loss", "5e+03"],
    ]
    steps = [200, 201, 202, 205, 400]
    assert [event["step"] for event in report("history", tmp_path)["events"]] == steps
    listed = output("history", tmp_path, "--events").splitlines()
    assert [int(line.split()[0]) for line in listed] == steps


@pytest.mark.parametrize("raised, is_told", [(249, True), (200, False), (251, False)])
def test_a_learning_rate_that_rose_just_before(tmp_path, raised, is_told):
    rates = np.where(raised <= STEPS, 0.3, 0.001)
    saved(tmp_path, [{"loss": loss, "lr": lr} for loss, lr in zip(blown(250), rates, strict=True)])
    said = f"just before the learning rate rose from 0.001 to 0.3 at step {raised}\n"
    assert (said in output("history", tmp_path)) == is_told


@pytest.mark.parametrize("end", [0, np.nan])
def test_a_blow_up_begins_where_the_loss_starts_to_climb(tmp_path, end):
    losses = falling(noise=0.01) * 1.3 ** np.clip(STEPS - 249, 0, 20)
    losses[400:] = end
    assert report("history", trained(tmp_path, losses))["blow_up"]["step"] == 250


SOUND = {
    "a spike": np.where(abs(STEPS - 250) < 20, 40, 1) * falling(),
    "a spike at the end": blown(499),
    "harder data": blown(250, 1.5),
    "noise near zero": np.where(STEPS > 400, 3e-3, 1e-3) + 4 * np.exp(-STEPS / 10),
    "a policy's loss": np.where(STEPS > 400, 0.1, 1e-3) * (STEPS > 1),
    **{f"noise {seed}": falling(seed, noise=1) for seed in range(5)},
}


@pytest.mark.parametrize("name", SOUND)
def test_what_is_no_blow_up(tmp_path, name):
    trained(tmp_path, SOUND[name])
    assert "blow_up" not in report("history", tmp_path)
    assert report("check", tmp_path)["findings"] == []


def test_history_names_a_last_checkpoint_that_was_cut_off(tmp_path):
    cut_short(write_run(tmp_path) / "checkpoint-300/model.safetensors", -8)
    damaged, following = output("history", tmp_path).splitlines()[-2:]
    assert damaged.startswith(f"damaged     {tmp_path}/checkpoint-300/model.safetensors: cut short")
    assert following.startswith("next        tenscope check ")


def without_log(folder, factor, steps=(100, 200, 300, 400, 500)):
    for index, step in enumerate(steps):
        arrays = weights_at(100 * index)
        arrays["layers.2.proj.weight"] *= factor if index >= 3 else 1
        write_arrays(folder / f"step-{step}.safetensors", arrays)
    return folder


def test_without_a_log_the_weights_tell_of_a_jump(tmp_path):
    without_log(tmp_path, 30)
    assert output("history", tmp_path).endswith("--modules  # which weights jumped\n")
    names = ["layers.2.proj.weight", "layers.2.proj.bias"]
    before = np.concatenate([weights_at(200)[name].ravel() for name in names])
    after = np.append(30 * weights_at(300)[names[0]], weights_at(300)[names[1]])
    change = np.linalg.norm(after - before) / np.linalg.norm(before)
    assert output("history", tmp_path, "--modules").splitlines()[-2:] == [
        f"first jump  step-400.safetensors  layers.2.proj moved by {change:.3g}× its norm",
        "before it   step-300.safetensors",
    ]
    jump = report("history", tmp_path, "--modules")["first_jump"]
    assert jump == {"step": 400, "path": "layers.2.proj", "modules": 1}
    assert output("check", tmp_path).splitlines()[:2] == [
        f"first bad   step-400.safetensors  layers.2.proj moved by {change:.3g}× its norm",
        "last sound  step-300.safetensors",
    ]


def test_nan_is_a_jump(tmp_path):
    lines = output("history", without_log(tmp_path, np.nan), "--modules").splitlines()
    assert lines[-2] == "first jump  step-400.safetensors  layers.2.proj has NaN or Inf"


@pytest.mark.parametrize(
    "factor, steps", [(1, (100, 200, 300, 400, 500)), (30, (10, 20, 30, 4000, 8000))]
)
def test_the_usual_pace_is_no_jump(tmp_path, factor, steps):
    assert "first_jump" not in report("history", without_log(tmp_path, factor, steps), "--modules")
    assert report("check", tmp_path)["checkpoints"]["first_bad"] is None


def scaled(folder, factors, others=None):
    """A run without a log, in which one matrix, or two, are these multiples of the usual."""
    for index, factor in enumerate(factors):
        arrays = weights_at(100 * index)
        arrays["layers.2.proj.weight"] *= factor
        arrays["layers.1.proj.weight"] *= others[index] if others else 1
        write_arrays(folder / f"checkpoint-{100 * index + 100}/model.safetensors", arrays)
    return folder


@pytest.mark.parametrize(
    "factors, others, first_bad",
    [
        ([1, 1, 1, 30, 60, 70], None, 400),
        ([1, 1, 1, 1, 1, 30], None, 600),
        ([1, 300, 300], None, 200),
        ([1, 1, 30, 30, np.nan, np.nan], None, 300),
        ([1, 1, 1, 300, 300], [1, 1, 20, 20, 20], 300),
        ([0.01, 0.2, 0.4, 0.5, 0.6, 30], None, 600),
    ],
)
def test_check_finds_where_the_weights_jumped(tmp_path, factors, others, first_bad):
    found = report("check", scaled(tmp_path, factors, others), status=None)
    assert found["checkpoints"]["first_bad"]["step"] == first_bad
    assert found["checkpoints"]["last_sound"]["step"] == first_bad - 100
    assert [each["severity"] for each in found["findings"] if each["rule"] == "jump"] == ["warning"]
    earlier = report("check", tmp_path, "--step", first_bad - 100)
    assert earlier["checkpoints"]["first_bad"] is None


@pytest.mark.parametrize("factors", [[1, 1, 30, 1, 1.5], [0.01, 0.2, 0.5, 1], [1, 1.5, 2.3, 3.5]])
def test_a_rollback_or_steady_growth_is_no_fault(tmp_path, factors):
    found = report("check", scaled(tmp_path, factors))
    assert found["findings"] == []
    assert found["checkpoints"]["read"] == [100 * len(factors)]


def test_check_claims_no_sample_that_it_could_not_take(tmp_path):
    assert "a sample of the weights shows no jump" in output("check", write_run(tmp_path))
    cut_short(tmp_path / "checkpoint-100/model.safetensors", 20)
    assert "history --modules looks for a jump" in output("check", tmp_path)


@pytest.mark.parametrize("has_log", [True, False])
def test_a_final_model_that_was_restored_from_before_the_blow_up(tmp_path, has_log):
    if has_log:
        trained(tmp_path, blown(350))
    else:
        scaled(tmp_path, [1, 1, 1, 30, 30])
    final = weights_at(200 if has_log else 100)
    write_arrays(tmp_path / "model.safetensors", final)
    lines = output("check", tmp_path, "--strict").splitlines()
    assert lines[1:3] == ["last sound  checkpoint-300", "final model a copy of checkpoint-200"]
    assert lines[-1].startswith("nothing wrong found in the final model;")
    assert report("check", tmp_path)["checkpoints"]["final_is_copy_of"]["step"] == 200

    final["layers.0.proj.bias"][7] += 1e-3
    write_arrays(tmp_path / "model.safetensors", final)
    found = report("check", tmp_path, "--strict", status=1)
    assert "final_is_copy_of" not in found["checkpoints"]
    assert [each["rule"] for each in found["findings"]] == ["loss" if has_log else "jump"]


def timed(folder, phase, added):
    noise = np.random.default_rng(0).uniform(0.9, 1.1, len(added))
    records = []
    for more, scale in zip(added, noise, strict=True):
        phases = {"data": 0.002, "forward": 0.03, "backward": 0.06, "optimizer": 0.008, "other": 0}
        phases[phase] += more
        phases = {name: scale * seconds for name, seconds in phases.items()}
        records.append({"seconds": sum(phases.values()), "phases": phases})
    return saved(folder, records), np.array([record["seconds"] for record in records])


@pytest.mark.parametrize(
    "phase, last",
    [
        ("data", "waiting     67% of a step goes to the data loader, logging or saving"),
        ("forward", "next        tenscope tree live:PID --profile  # each module's time"),
    ],
)
def test_steps_that_became_slower(tmp_path, phase, last):
    folder, seconds = timed(tmp_path, phase, np.where(STEPS >= 321, 0.2, 0))
    before, since = seconds[1:320].mean(), seconds[320:].mean()
    assert report("history", folder)["slowdown"] == {
        "step": 321,
        "seconds_before": pytest.approx(before),
        "seconds": pytest.approx(since),
        "phase": phase,
    }
    times = f"{1000 * since:.0f} ms a step, up from {1000 * before:.0f} ms"
    assert output("history", folder).splitlines()[-2:] == [
        f"slower      from step 321 on: {times}, mostly in {phase}",
        last,
    ]


def test_slower_steps_without_phases(tmp_path):
    saved(tmp_path, [{"seconds": 1 if step < 30 else 2} for step in range(1, 60)])
    assert output("history", tmp_path).endswith("from step 30 on: 2.00 s a step, up from 1.00 s\n")


@pytest.mark.parametrize(
    "added", [60 * (STEPS == 400), 1.0 * (STEPS < 200), 0.02 * (STEPS > 200), 1.0 * (STEPS > 495)]
)
def test_what_is_no_slowdown(tmp_path, added):
    assert "slowdown" not in report("history", timed(tmp_path, "other", added)[0])
