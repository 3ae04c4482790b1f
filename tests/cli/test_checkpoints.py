"""A trainer's folder: its checkpoints as steps, and where `check` finds that they went bad."""

import itertools
import json
import pickle
import runpy
import shutil
import zipfile

import numpy as np
import pytest
from helpers import FIXTURES, output, refusal, report, run, tensors, values, write_arrays
from mock_s3 import KEYS, MockS3
from servers import clean_env
from trainer_folders import cut_short, entry_at, weights_at, write_log, write_run
from watched import AGENT

MARK = "layers.0.proj.weight"


def step_of(folder, *arguments):
    return round(100 * values(folder, MARK, *arguments)[0, 0])


def steps_of(folder):
    found = report("check", folder, status=None).get("checkpoints")
    return found and sorted(found["read"] + found["not_read"])


def test_the_files_of_many_ranks_hide_no_checkpoint(tmp_path):
    run_folder = write_run(tmp_path / "run", range(100, 900, 100))
    with zipfile.ZipFile(tmp_path / "run.zip", "w") as archive:
        for path in run_folder.glob("*/model.safetensors"):
            archive.write(path, path.relative_to(run_folder))
            for rank in range(6500):
                archive.writestr(f"{path.parent.name}/rng_state_{rank}.pth", "")
    assert step_of(tmp_path / "run.zip") == 800
    assert "not searched" not in json.dumps(report("info", tmp_path / "run.zip"))


@pytest.mark.parametrize(
    "name",
    [
        "checkpoint-{}/model.safetensors",
        "step_{}/model.safetensors",
        "global_step{}/actor/model.safetensors",
        "iter_{:07}/model.safetensors",
        "step{}-tokens4B/model.safetensors",
        "{}/model.safetensors",
        "model_{}.safetensors",
        "ckpt-{}.safetensors",
        "lora-{}-steps.safetensors",
        "checkpoints/step-{}.safetensors",
        "logs/version_0/checkpoints/epoch=7-step={}-val_loss=0.25.safetensors",
    ],
)
def test_names_that_say_a_step(tmp_path, name):
    for step in (200, 1000, 3000):
        write_arrays(tmp_path / name.format(step), weights_at(step))
    assert steps_of(tmp_path) == [200, 1000, 3000]
    assert step_of(tmp_path) == 3000
    assert step_of(tmp_path, "--step", 200) == 200
    assert tensors(tmp_path, "--step", 1000).keys() == weights_at(0).keys()


@pytest.mark.parametrize(
    "names",
    [
        ["version_0/model", "version_1/model"],
        ["2024-05-01/model", "2024-05-02/model"],
        ["rank_0", "rank_1"],
        ["actor_step100", "critic_step100", "actor_step200", "critic_step200"],
        ["a/checkpoint-100/model", "b/checkpoint-200/model"],
        ["model", "trials/old/checkpoint-100/model", "trials/old/checkpoint-200/model"],
        ["model-step-100"],
    ],
)
def test_names_that_make_no_run(tmp_path, names):
    for name in names:
        write_arrays(tmp_path / f"{name}.safetensors", weights_at(1))
    assert steps_of(tmp_path) is None


@pytest.mark.parametrize("inner", ["", "checkpoints"])
def test_checkpoints_beside_a_final_model(tmp_path, inner):
    write_run(tmp_path / inner)
    write_arrays(tmp_path / inner / "checkpoint-400-ema/model.safetensors", weights_at(400))
    write_arrays(tmp_path / "model.safetensors", weights_at(333))
    assert steps_of(tmp_path) == [100, 200, 300]
    assert (step_of(tmp_path), step_of(tmp_path, "--step", 200)) == (333, 200)


def test_a_step_that_is_not_there(tmp_path):
    write_run(tmp_path / "run")
    assert refusal("tree", tmp_path / "run", "--step", 150).endswith("takes 100, 200, 300")
    assert "whole number" in refusal("tree", tmp_path / "run", "--step", "last")
    assert "folder of checkpoints" in refusal("tree", tmp_path / "run/checkpoint-100", "--step", 1)
    write_run(tmp_path / "run", range(400, 1100, 100))
    assert refusal("tree", tmp_path / "run", "--step", 410).endswith("the nearest is 400")


def test_a_step_that_no_source_takes_is_refused(tmp_path):
    write_run(tmp_path)
    one, other = tmp_path / "checkpoint-100", tmp_path / "checkpoint-200"
    for command in (
        ("diff", one, other),
        ("map", one, other),
        ("diff", tmp_path, other, "--step", 100),
        ("history", "live:1"),
        ("ps",),
    ):
        assert "--step takes a folder of checkpoints" in refusal(*command, "--step", 300)
    assert "once for each source" in refusal("tree", tmp_path, "--step", 100, "--step", 200)


def test_the_rest_of_a_run_is_not_missing_from_its_figures(tmp_path):
    write_run(tmp_path)
    write_arrays(tmp_path / "model.safetensors", weights_at(333))
    assert "left out" not in output("tree", tmp_path) + output("tree", tmp_path, "--step", 100)
    write_arrays(tmp_path / "checkpoint-100/model.fp16.safetensors", weights_at(100))
    assert "1 file left out" in output("tree", tmp_path, "--step", 100)


def test_two_steps_in_a_diff(tmp_path):
    write_run(tmp_path)
    run("diff", tmp_path, tmp_path / "checkpoint-200", "--step", 200)
    steps = report("diff", tmp_path, tmp_path, "--step", 100, "--step", 200, status=1)
    named = report("diff", tmp_path / "checkpoint-100", tmp_path / "checkpoint-200", status=1)
    assert steps["tensors"] == named["tensors"]


def test_a_run_in_an_archive(tmp_path):
    archive = shutil.make_archive(
        tmp_path / "all", "tar", write_run(tmp_path / "run", spoiled_from=300)
    )
    assert step_of(archive, "--step", 200) == 200
    assert report("check", archive, status=1)["checkpoints"]["last_sound"]["step"] == 200


def test_a_sound_run_costs_one_checkpoint(tmp_path):
    write_run(tmp_path)
    found = report("check", tmp_path)["checkpoints"]
    assert (found["first_bad"], found["last_sound"]["step"]) == (None, 300)
    assert (found["read"], found["not_read"]) == ([300], [100, 200])
    assert "; 2 other checkpoints not read" in output("check", tmp_path)
    write_log(tmp_path / "checkpoint-300", [*map(entry_at, range(10, 310, 10))])
    assert "shows no jump" in output("check", tmp_path)  # a log can miss damaged weights


def test_a_diff_of_two_steps_does_not_mention_the_others(tmp_path):
    write_run(tmp_path)
    assert run("diff", tmp_path, tmp_path, "--step", 100, "--step", 200, status=1).stderr == ""


def test_wherever_nan_begins_few_checkpoints_are_read(tmp_path):
    steps = range(10, 170, 10)
    for first in reversed(steps):
        write_run(tmp_path, steps if first == steps[-1] else [first], spoiled_from=first)
        found = report("check", tmp_path, status=1)["checkpoints"]
        assert found["first_bad"]["step"] == first
        assert (found["last_sound"] or {"step": 0})["step"] == first - 10
        assert len(found["read"]) <= (2 if first == steps[-1] else 6)


def test_what_check_says_of_a_run_that_went_bad(tmp_path):
    write_run(tmp_path, range(100, 700, 100), spoiled_from=400)
    lines = output("check", tmp_path, status=1).splitlines()
    assert lines[0].startswith("first bad   checkpoint-400  layers.1.proj.weight: 1 NaN")
    assert lines[1:3] == [
        "last sound  checkpoint-300",
        "not read    2 of 6 checkpoints: steps 100, 200",
    ]
    assert report("check", tmp_path, "--step", 200)["errors"] == 0


def test_a_final_model_that_is_bad_alone(tmp_path):
    write_run(tmp_path)
    write_arrays(tmp_path / "model.safetensors", {"a.weight": np.full(3, np.nan, np.float32)})
    assert output("check", tmp_path, status=1).splitlines()[:2] == [
        "first bad   the model beside the checkpoints",
        "last sound  checkpoint-300",
    ]


def test_the_optimizer_may_go_bad_first(tmp_path):
    write_run(tmp_path, spoiled_from=300)
    state = {"state": {0: {"exp_avg": np.full(3, np.nan, np.float32)}}}
    (tmp_path / "checkpoint-200/optimizer.pkl").write_bytes(pickle.dumps(state))
    found = report("check", tmp_path, status=1)["checkpoints"]
    assert (found["first_bad"]["step"], found["last_sound"]["step"]) == (200, 100)
    assert found["first_bad"]["message"].startswith("optimizer.pkl: state.0.exp_avg")


def test_damage_in_between_hides_no_later_sound_checkpoint(tmp_path):
    write_run(tmp_path, range(100, 1000, 100), spoiled_from=800)
    cut_short(tmp_path / "checkpoint-400/model.safetensors", -8)
    cut_short(tmp_path / "checkpoint-500/model.safetensors", 20)
    found = report("check", tmp_path, status=1)["checkpoints"]
    assert {400, 500} & set(found["read"])
    assert found["last_sound"]["step"] == 700


@pytest.mark.parametrize("kept", [0, 20, -8])
def test_a_last_checkpoint_that_is_half_written(tmp_path, kept):
    write_run(tmp_path)
    cut_short(tmp_path / "checkpoint-300/model.safetensors", kept)
    assert step_of(tmp_path) == 200
    assert (
        "this is step 200, since the last checkpoint is incomplete" in run("tree", tmp_path).stderr
    )
    assert "checkpoint-300" in refusal("tree", tmp_path, "--step", 300)
    result = report("check", tmp_path, status=1)
    found = result["checkpoints"]
    assert (found["first_bad"]["step"], found["last_sound"]["step"]) == (300, 200)
    assert [finding["rule"] for finding in result["findings"]] == ["damage"]


def test_what_latest_names_is_no_state_of_an_earlier_step(tmp_path):
    for step in (2, 4):
        source = FIXTURES / "deepspeed/stage3_bf16_3/global_step2"
        shutil.copytree(source, tmp_path / f"global_step{step}")
    (tmp_path / "latest").write_text("global_step4")
    cut_short(next(tmp_path.glob("global_step4/*rank_1_*optim*")), 100)
    assert report("check", tmp_path, "--step", 2)["errors"] == 0
    found = report("check", tmp_path, status=1)["checkpoints"]
    assert (found["first_bad"]["step"], found["last_sound"]["step"]) == (4, 2)


def test_a_last_checkpoint_that_has_no_weights_yet(tmp_path):
    write_run(tmp_path)
    (tmp_path / "checkpoint-400").mkdir()
    (tmp_path / "checkpoint-400/config.json").write_text(json.dumps({}))
    assert (step_of(tmp_path), steps_of(tmp_path)) == (300, [100, 200, 300])


def norm(arrays, module):
    inside = [array.ravel() for name, array in arrays.items() if name.startswith(module)]
    return np.linalg.norm(np.concatenate(inside).astype(np.float64))


def modules_of(folder, *arguments):
    return {
        row["path"]: row for row in report("history", folder, "--modules", *arguments)["modules"]
    }


@pytest.mark.parametrize("arguments", [(), ("--step", 200)])
def test_norms_and_changes_are_those_of_numpy(tmp_path, arguments):
    steps = (100, 200, 300, 400)
    modules = modules_of(write_run(tmp_path, steps), *arguments)
    every = [weights_at(step) for step in steps]
    assert {"", "frozen", "layers", "layers.2", "layers.1.proj"} <= modules.keys()
    for path, row in modules.items():
        changes = [
            norm({name: now[name] - before[name] for name in now}, path) / norm(before, path)
            for before, now in itertools.pairwise(every)
        ]
        assert row["norm"] == pytest.approx([norm(arrays, path) for arrays in every], rel=1e-5)
        assert row["change"] == pytest.approx([None, *changes], rel=1e-5)


@pytest.mark.parametrize("scale", [1e300, 1e-300])
def test_norms_and_changes_of_doubles_whose_squares_do_not_fit(tmp_path, scale):
    for step in (100, 200):
        arrays = {name: array.astype("f8") * scale for name, array in weights_at(step).items()}
        write_arrays(tmp_path / f"model_{step}.safetensors", arrays)
    before, now = weights_at(100), weights_at(200)
    row = modules_of(tmp_path)[""]
    wanted = [norm(before, "") * scale, norm(now, "") * scale]
    assert row["norm"] == pytest.approx(wanted, rel=1e-9, abs=0)
    gap = norm({name: now[name].astype("f8") - before[name] for name in now}, "")
    assert row["change"] == pytest.approx([None, gap / norm(before, "")], rel=1e-9)


def test_figures_that_are_not_finite_or_not_known(tmp_path):
    write_run(tmp_path, range(100, 800, 100))
    write_run(tmp_path, (200, 300), spoiled_from=0)
    cut_short(tmp_path / "checkpoint-500/model.safetensors", -8)
    write_arrays(tmp_path / "checkpoint-700/model.safetensors", weights_at(700, layers=4))
    modules = modules_of(tmp_path)
    healed = pytest.approx(norm(weights_at(400), "layers.1"))
    assert modules["layers.1"]["norm"][1:5] == ["NaN", "NaN", healed, None]
    assert modules["layers.1"]["change"][:6] == [None, "NaN", "NaN", "NaN", None, None]
    assert modules["frozen"]["change"] == [None, 0, 0, 0, None, None, 0]
    assert modules["layers.3"]["norm"][:6] == [None] * 6
    assert (modules["layers"]["change"][6], modules["layers.3"]["change"][6]) == (None, None)
    assert "checkpoint-500" in run("history", tmp_path, "--modules").stderr


def test_the_state_of_an_optimizer_is_in_no_norm(tmp_path):
    for step in (100, 200):
        state = {"optimizer.state.0.exp_avg": np.full((8, 8), step, np.float32)}
        write_arrays(tmp_path / f"model_{step}.safetensors", {**weights_at(step), **state})
    modules = modules_of(tmp_path)
    assert modules[""]["norm"] == pytest.approx([norm(weights_at(at), "") for at in (100, 200)])
    assert "optimizer" not in modules


def test_the_scalars_are_those_of_the_latest_log_that_is_whole(tmp_path):
    write_run(tmp_path)
    steps = report("history", tmp_path, "--step", 100)["steps"]
    assert steps[-1] == {"step": 300, "loss": 2 + 1 / 300, "lr": 1e-3, "epoch": 3}
    cut_short(tmp_path / "checkpoint-300/trainer_state.json", -8)
    assert report("history", tmp_path)["steps"] == steps[:20]
    write_log(tmp_path, [*map(entry_at, range(10, 340, 10)), {"step": 330, "eval_loss": 1.5}])
    assert report("history", tmp_path)["steps"][-1]["eval_loss"] == 1.5


def test_a_log_has_the_events_that_the_agent_would_note(tmp_path):
    judge, rng = runpy.run_path(AGENT / "tenscope/spikes.py")["Judge"](), np.random.default_rng(1)
    entries, expected = [], []
    for step in range(1, 3000):
        loss = 2 * 0.998**step - 0.02 + rng.normal() / 200
        scalars = {"loss": loss + 3 * (rng.random() < 0.01), "grad_norm": rng.lognormal(0, 0.4)}
        scalars["grad_norm"] *= rng.choice([1, 8, 5e3, np.inf, np.nan], p=[0.98, *[0.005] * 4])
        if step in range(2000, 2004):
            scalars["loss"] = np.nan
        entries += [{"step": step, **scalars}, {"step": step, "eval_loss": 1}]
        expected += [{"step": step, "kind": k, "text": t} for k, t in judge.step(scalars).items()]
    write_log(write_run(tmp_path, [1]), entries)
    assert len(expected) > 50
    assert report("history", tmp_path)["events"] == expected


def test_a_gradient_that_does_not_double_is_no_spike(tmp_path):
    norms = [1.7] * 19 + [3.3] + [1.7] * 40 + [3.5]
    entries = [{"step": i, "loss": 3, "grad_norm": norm} for i, norm in enumerate(norms, 1)]
    write_log(write_run(tmp_path, [1]), entries)
    assert [event["step"] for event in report("history", tmp_path)["events"]] == [61]


def test_a_run_in_a_bucket(tmp_path):
    folder = write_run(tmp_path / "bucket/run", range(100, 700, 100), spoiled_from=600)
    with MockS3(tmp_path) as server:
        env = clean_env(tmp_path, AWS_ENDPOINT_URL=server.origin, **KEYS)
        source = "s3://bucket/run/"
        assert report("check", source, "--step", 200, env=env)["checkpoints"]["read"] == [200]
        touched = {request.path.split("/", 3)[3] for request in server.log if not request.query}
        assert {path for path in touched if not path.startswith("checkpoint-200/")} == {
            "checkpoint-600/trainer_state.json"  # the latest log, which tells of a blow-up
        }
        assert (
            report("check", source, env=env, status=1)["checkpoints"]["last_sound"]["step"] == 500
        )
        remote = report("history", source, "--modules", env=env)
        assert remote == report("history", folder, "--modules")


def test_other_checkpoints_are_downloaded_only_within_the_limit(tmp_path):
    for step in (1, 2, 3):
        arrays = {"a.weight": np.full((512, 512), np.nan, np.float32)}
        write_arrays(tmp_path / f"bucket/run/step_{step}/model.safetensors", arrays)
    with MockS3(tmp_path) as server:
        env = clean_env(tmp_path, AWS_ENDPOINT_URL=server.origin, **KEYS)
        arguments = "s3://bucket/run/", "--max-download", "1.5MiB"
        found = report("check", *arguments, env=env, status=1)["checkpoints"]
        assert (found["read"], found["last_sound"]) == ([3], None)
        assert "--max-download" in found["stopped"]
        assert "3.00 MiB" in refusal("history", *arguments, "--modules", env=env)


def test_the_other_checkpoints_get_one_note(tmp_path):
    write_run(tmp_path, steps=(100, 200, 300, 400))
    text = output("info", tmp_path)
    assert "other checkpoints too, of steps 100 to 300; --step opens one" in text
    assert text.count("--step") == 1
    assert len(report("info", tmp_path)["doubts"]) == 3
