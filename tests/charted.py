"""Runs with known figures, for the chart and `history`."""

import json

import numpy as np
from helpers import write_arrays

SPIKES = (300, 700)


def step_record(step):
    """A falling loss with a ripple, in figures that are the same on every machine."""
    loss = 1 + 600 / (100 + step) + step * 7 % 11 / 100
    factor = 4 if step in SPIKES else 1
    return {"step": step, "loss": round(loss * factor, 4), "grad_norm": 0.5 * factor, "lr": 0.001}


def event_record(step, kind="spike"):
    return {"step": step, "kind": kind, "text": f"planted at {step}"}


def records(steps=1000):
    for step in range(1, steps + 1):
        yield step_record(step)
        if step in SPIKES:
            yield event_record(step)


def append(folder, more):
    with open(folder / "steps.jsonl", "a") as log:
        log.writelines(json.dumps(record) + "\n" for record in more)


def saved_run(folder, content, snapshots=()):
    folder.mkdir(exist_ok=True)
    (folder / "run.json").write_text(json.dumps({"tenscope_run": 1}))
    append(folder, content)
    for step in snapshots:
        arrays = {"fc.weight": np.full((2, 2), step, np.float32)}
        metadata = {"tenscope_run": "1", "step": str(step)}
        write_arrays(folder / f"step-{step}.safetensors", arrays, metadata)
    return folder
