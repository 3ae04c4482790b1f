"""Saved runs of one step, written by hand from docs/runs/saved-runs.md."""

import json

import numpy as np
from helpers import write_arrays, write_document

IDS = np.arange(6).reshape(2, 3)


def write_run(folder, arrays, step=1):
    """`arrays` are in the order of their making."""
    folder.mkdir()
    (folder / "run.json").write_text(json.dumps({"tenscope_run": 1}))
    stems = dict.fromkeys(path.partition("@")[0] for path in arrays if "@output" in path)
    write_document(folder / "model.json", modules=[{"path": stem} for stem in stems], tensors=[])
    metadata = {"tenscope_run": "1", "step": str(step), "pid": "1"}
    write_arrays(folder / f"step-{step}.safetensors", arrays, metadata)
    return folder


def forward(bug=0.0, noise=0.0, names=("embed", "layers", "up", "down", "head"), dtype="f4"):
    """The outputs of twelve layers. `bug` scales that of the `up` of layer 2."""
    weights, rounding = np.random.default_rng(0), np.random.default_rng(1)
    embed, layers, up, down, head = names
    made = {"@input.ids": IDS}

    def keep(module, values):
        noisy = values * (1 + noise * rounding.normal(size=values.shape))
        made[f"{module}@output"] = noisy.astype(dtype)
        return values

    def linear(module, x, size, scale=1):
        return keep(module, x @ weights.normal(size=(x.shape[-1], size)) / 4 * scale)

    hidden = keep(embed, weights.normal(size=(6, 8))[IDS])
    for i in range(12):
        inner = linear(f"{layers}.{i}.{up}", hidden, 16, 1 + bug * (i == 2))
        hidden = keep(f"{layers}.{i}", hidden + linear(f"{layers}.{i}.{down}", np.tanh(inner), 8))
    keep("", linear(head, hidden, 5))
    return made
