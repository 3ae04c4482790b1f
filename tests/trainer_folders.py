"""Folders of checkpoints, as trainers leave them."""

import json

import numpy as np
from helpers import write_arrays


def weights_at(step, layers=3):
    """They wander with the step, later layers further. `frozen` stays, and a bias starts at 0."""
    start, walk = np.random.default_rng(0), np.random.default_rng(step)
    arrays = {"frozen.weight": start.normal(size=(6, 8))}
    for i in range(layers):
        moved = walk.normal(size=(8, 8)) * (i + 1) / 100
        arrays[f"layers.{i}.proj.weight"] = start.normal(size=(8, 8)) + moved
        arrays[f"layers.{i}.proj.bias"] = walk.normal(size=8)
    arrays["layers.0.proj.weight"][0, 0] = step / 100
    return {name: array.astype(np.float32) for name, array in arrays.items()}


def entry_at(step):
    return {"step": step, "loss": 2 + 1 / step, "learning_rate": 1e-3, "epoch": step / 100}


def write_log(folder, entries):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "trainer_state.json").write_text(json.dumps({"log_history": entries}, indent=2))


def write_checkpoint(folder, step, spoiled=False):
    arrays = weights_at(step)
    if spoiled:
        arrays["layers.1.proj.weight"][2, 3] = np.nan
    path = write_arrays(folder / f"checkpoint-{step}" / "model.safetensors", arrays)
    write_log(path.parent, [entry_at(at) for at in range(10, step + 1, 10)])
    return path


def write_run(folder, steps=(100, 200, 300), spoiled_from=None):
    for step in steps:
        write_checkpoint(folder, step, spoiled_from is not None and step >= spoiled_from)
    return folder


def cut_short(path, kept):
    path.write_bytes(path.read_bytes()[:kept])
