"""Real trainers under a crowd of viewers, against their own logs and a run with no agent.

TRAINERS_SEED chooses other requests and moments. The programs are in trainers/."""

import os

import numpy as np
import pytest
from crowd import ENVIRONMENT, Crowd
from watched_trainers import Row, Runs

LLAMA = "model.layers.0.self_attn.v_proj"
HF = ("transformers.models.llama.modeling_llama",)
INDUCTOR = ("torch._inductor.compile_fx", "torch._inductor.lowering")
TRAINER = (*HF, "deepspeed")  # Accelerate imports it wherever it is installed
LORA = f"base_model.model.{LLAMA}.lora_B.default"
TABLE = {
    "plain": Row("by_hand", 1),
    "compile": Row("by_hand", 2, libraries=INDUCTOR),
    "ddp": Row("by_hand", 2),
    "fsdp1": Row("by_hand", 2),
    "fsdp2": Row("by_hand", 2),
    "trainer": Row("with_trainer", 2, LLAMA, TRAINER, logs_mean_loss=True),
    "peft": Row(
        "with_trainer", 2, LORA, (*TRAINER, "peft", "bitsandbytes"), clip=1e-4, logs_mean_loss=True
    ),
    "accelerate": Row("with_accelerate", 2),
    "lightning": Row("with_lightning", 2, "net.block.qkv"),
    "zero2": Row("with_deepspeed", 2, libraries=INDUCTOR),
    "zero3": Row("with_deepspeed", 2, libraries=INDUCTOR),
    "notebook": Row("in_notebook", 1),
    "generate": Row("generating", 1, LLAMA, HF, trains=False),
}


def look_in_a_pause(lab, crowd, runs):
    """The step, and the weight. A pause comes before the trainer has logged its step."""
    with crowd.pause() as holder:
        step, logged = crowd.paused_step(), len(runs.log())
        lab.run("step", "live:", "-n", 2, env=ENVIRONMENT)
        assert (crowd.paused_step(), len(runs.log())) == (step + 2, logged + 2)
        assert step == logged or not runs.row.trains  # calls are counted only while watched
        values = lab.values("live:", runs.row.weight)
        model = runs.log()[0]
        assert [one["models"][0]["params"] for one in lab.processes()] == [model["params"]] * len(
            crowd.pids
        )
        tensors = lab.report("summary", "live:")["tensors"]
        shapes = {one["path"]: one["shape"] for one in tensors if "inv_freq" not in one["path"]}
        assert shapes == model["shapes"]
        if runs.row.trains:
            assert_true_history(lab, crowd, runs, logged + 1)
        holder.kill()
    return logged + 2, values


def assert_true_history(lab, crowd, runs, last):
    """Of every step from the first, whoever was attached then."""
    kept = [lab.wire(pid).ask("history")["steps"][:last] for pid in crowd.pids]
    for rank, steps in enumerate(kept):
        assert [one["step"] for one in steps] == list(range(1, last + 1))
        for index, (one, logged) in enumerate(zip(steps, runs.log(rank=rank)[1:])):
            if runs.row.logs_mean_loss:
                one = {**one, "loss": np.mean([other[index]["loss"] for other in kept])}
            for name in ("loss", "lr", "grad_norm"):
                assert one[name] == pytest.approx(logged[name], rel=1e-5), (one, name)


def compiled(runs, rank):
    """Whether each step so far ran the compiled code."""
    return [line["compiled"] for line in runs.log(rank=rank)[1:]]


def assert_same_runs(runs):
    for rank in range(runs.row.ranks):
        watched, plain = runs.log("watched", rank), runs.log("plain", rank)
        assert len(watched) == len(plain)
        for one, other in zip(watched, plain):
            assert {**one, "compiled": None} == {**other, "compiled": None}
        greeting = {"tenscope: to look inside, run tenscope attach N"} if rank == 0 else set()
        assert runs.printed("watched", rank) - runs.printed("plain", rank) == greeting


def assert_true_weights(runs, crowd):
    log = runs.log()

    def weight_at(step):
        return np.float32(log[step if runs.row.trains else 1]["weight"])

    assert any(reply["settled"] for reply, _ in crowd.windows)
    for reply, data in crowd.windows:
        if reply["settled"] or not runs.row.trains:
            whole = weight_at(reply["step"])
            if "run" in reply:
                part = whole.ravel()[reply["run"][0] :][: reply["run"][1]]
            else:
                part = whole[
                    tuple(slice(a, a + n) for a, n in zip(reply["corner"], reply["counts"]))
                ]
            assert data == part.tobytes(), reply
    for report in crowd.stats:
        (row,) = report["tensors"]
        if not report["steps"]["unsettled"] or not runs.row.trains:
            whole = weight_at(row["step"])
            assert (row["count"], row["max"]) == (whole.size, pytest.approx(whole.max(), rel=1e-7))
            assert row["l2"] == pytest.approx(np.linalg.norm(whole))


def assert_true_scalars(runs, crowd):
    row = runs.row
    logs = [runs.log(rank=rank) for rank in range(row.ranks)]
    on_all = {step: seen for step, seen in crowd.scalars.items() if len(seen) == row.ranks}
    assert len(on_all) >= 4
    for step, seen in on_all.items():
        mean = np.mean([scalars["loss"] for scalars in seen.values()])
        for rank, scalars in seen.items():
            shown = {**scalars, "loss": mean} if row.logs_mean_loss else scalars
            for name in ("loss", "lr", "grad_norm"):
                assert shown[name] == pytest.approx(logs[rank][step][name], rel=1e-5), (step, name)
    for sample in crowd.samples:
        assert logs[0][sample["step"]]["grad_norm"] > row.clip
        assert sample["modules"][""]["gradient"] == pytest.approx(row.clip, rel=1e-3), sample


@pytest.mark.parametrize("way", TABLE)
def test_a_trainer_is_unharmed_and_truly_shown(lab, way):
    row = TABLE[way]
    runs = Runs(lab, way, row)
    crowd = Crowd(lab, runs.pids(), row, way + os.environ.get("TRAINERS_SEED", ""))
    crowd.is_gentle = way == "compile"
    with crowd.dying():
        runs.until(lambda: len(runs.log()) > 2)
        crowd.play()
        if way == "compile":
            assert all(compiled(runs, 0) + compiled(runs, 1))
            crowd.is_gentle = False
        crowd.play()
        paused_at, values = look_in_a_pause(lab, crowd, runs)
        if way == "compile":
            assert not all(compiled(runs, 0) + compiled(runs, 1))
            runs.until(lambda: compiled(runs, 0)[-1] and compiled(runs, 1)[-1])
        runs.until(lambda: crowd.served["killed_command"] and crowd.served["dropped_request"])
        (lab.folder / "enough").touch()
        if way == "notebook":
            runs.until((lab.folder / "waiting").exists)
            assert lab.values("live:", row.weight).tolist() == runs.log()[-1]["weight"]
            (lab.folder / "stop").touch()
        runs.until((lab.folder / "plain.0.log").exists)
    runs.launcher.join(240)
    assert runs.launcher.exitcode == 0

    assert set(crowd.served) >= {act.__name__ for act in crowd.deck()}
    assert_same_runs(runs)
    assert values.tolist() == runs.log()[paused_at]["weight"]
    assert_true_weights(runs, crowd)
    if row.trains:
        assert_true_scalars(runs, crowd)
