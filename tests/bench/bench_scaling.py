"""Ten times as much should cost about ten times as much CPU. bench_onnx.py has more for ops.

The better of two runs counts. SCALING=REGEX runs only the rows that match."""

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import scaled_inputs as inputs
from helpers import ENVIRONMENT
from keys import Session
from mock_hub import Hub
from mock_s3 import KEYS, MockS3
from race import MODELS, costs, ours
from servers import clean_env
from watched import Lab, frame

MOST = 14  # sorting and caches add a little

# A writer, a count that is large but usual, its unit, and commands that run in its folder.
FILES = [
    (inputs.tensors, 50_000, "tensors", ["summary .", "tree ."]),
    (inputs.shards, 500, "shards", ["summary .", "tree ."]),
    (inputs.levels, 25, "levels", ["summary .", "tree ."]),
    (
        inputs.renamed_tensors,
        20_000,
        "renamed tensors",
        ["diff a.safetensors b.safetensors", "diff --keys a.safetensors other.safetensors"],
    ),
    (
        inputs.layers,
        200,
        "layers",
        [
            "info base",
            "map base tuned",
            "check base",
            "graph base --no-fold",
            "plan base --context 64 --train adamw --capacity 8x8MiB --reserve 0",
            "diff base tuned --graph",
            "info lora",
            "diff base tuned --adapter lora",
        ],
    ),
    (
        inputs.experts,
        256,
        "experts",
        ["info .", "map .", "check .", "graph . --json", "plan . --context 64 --train adamw"],
    ),
    (inputs.tokens, 250_000, "tokens", ["check .", """show . 'lm_head.weight[" w1f000"]'"""]),
    (inputs.long_run, 100_000, "steps", ["history .", "history . --json"]),
    (inputs.wide_steps, 10_000, "steps of 40 scalars", ["history ."]),
    (inputs.events, 10_000, "events", ["history ."]),
    (inputs.logged_steps, 20_000, "steps of a Trainer", ["history ."]),
    (inputs.saves, 100, "checkpoints", ["history .", "history . --modules", "check ."]),
    (inputs.optimizer_states, 2000, "optimizer states", ["stats . '*@exp_avg'"]),
    (inputs.members, 5000, "members", ["stats model.tar", "stats model.zip"]),
    (inputs.orbax_arrays, 5000, "Orbax arrays", ["stats ."]),
    (inputs.orbax_chunks, 10_000, "Orbax chunks", ["stats ."]),
    (inputs.zarr_chunks, 2000, "zarr chunks", ["stats ."]),
    (inputs.hdf5_datasets, 5000, "HDF5 datasets", ["stats model.h5"]),
    (inputs.hdf5_chunks, 20_000, "HDF5 chunks", ["stats model.h5"]),
    (inputs.flax_arrays, 5000, "Flax arrays", ["stats state.msgpack '*@mu'"]),
    (inputs.keras_layers, 1000, "Keras layers", ["graph . --json"]),
    (inputs.tflite_layers, 2000, "TFLite layers", ["graph model.tflite --json"]),
    (
        inputs.ops,
        10_000,
        "ops",
        ["diff a.onnx b.onnx --graph", "graph b.onnx --format boxes --no-fold"],
    ),
    (inputs.profiled_modules, 10_000, "profiled modules", ["tree model.json --sort time"]),
]


def made(write, count):
    folder = MODELS / f"scaling-{count}-{write.__name__}"
    if not folder.exists():
        part = folder.with_suffix(".part")
        shutil.rmtree(part, ignore_errors=True)
        part.mkdir(parents=True)
        write(part, count)
        part.rename(folder)
    return folder


def usage(command, folder=None, env=ENVIRONMENT):
    """Seconds of CPU, and peak megabytes. Those are from GNU time, as in race.megabytes."""
    timed = [shutil.which("time"), "-f", "%M", *ours(*shlex.split(command))]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(timed, cwd=folder, env=env, **pipes) as child:
        errors = child.stderr.read()
        _, status, used = os.wait4(child.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 1), (command, folder, errors)
    return used.ru_utime + used.ru_stime, int(errors.split()[-1]) * 1024 / 1e6


def on_hub(count):
    with tempfile.TemporaryDirectory() as home, Hub() as hub:
        commit = hub.publish("org/name", made(inputs.tensors, 100))
        files = hub.repositories["org/name"].commits[commit]
        files |= {f"sample-{i}.png": files["model.safetensors"] for i in range(count)}
        return usage("summary hf://org/name", env=hub.env(home))


def on_s3(count):
    bucket = made(inputs.tensors, 100)
    with tempfile.TemporaryDirectory() as home, MockS3(bucket.parent) as s3:
        s3.empty_keys = [f"sample-{i}.png" for i in range(count)]
        env = clean_env(home, **KEYS, AWS_ENDPOINT_URL=s3.origin)
        return usage(f"summary s3://{bucket.name}/", env=env)


def with_ranks(count):
    status = {"state": "running", "step": 40, "seconds": 0.1}
    arrivals = [[step, step / 10, step / 10, step / 10] for step in range(9, 41)]
    timing = {"seconds": 0.1, "phases": {"forward": 0.1}, "arrivals": arrivals, "host": "a"}
    with Lab() as lab:
        for rank in range(count):
            process = {"pid": 7 + rank, "job": "j", "rank": rank, "world": count}
            answers = {
                "hello": frame({"protocol": 1, "process": process, "status": status}),
                "models": frame({"models": []}),
                "status": frame({"reply": "status", "status": status, "timing": timing}),
            }
            lab.mock(answers, name=str(7 + rank))
        return usage("ps", env={**ENVIRONMENT, **lab.env})


def start_screen(count):
    """Until it has found and read the last model."""
    cache = made(inputs.cached_models, count).resolve()
    with tempfile.TemporaryDirectory() as home, contextlib.chdir(home):
        session = Session(env=clean_env(home, HF_HOME=cache, XDG_RUNTIME_DIR=home))
        session.until("Open which model?")
        session.press(f"model{count - 1}")
        session.until("f32")
        session.settle(1)
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{session.pid}/status").read_text())
        os.kill(session.pid, signal.SIGKILL)
        used = os.wait4(session.pid, 0)[2]
        os.close(session.terminal)
    return used.ru_utime + used.ru_stime, int(peak[1]) * 1024 / 1e6


def cases():
    """A name, a count, its unit, and what measures a count."""
    for write, count, unit, commands in FILES:
        for command in commands:
            name = re.sub(r" \.(?= |$)", "", command)
            yield name, count, unit, lambda n, c=command, w=write: usage(c, made(w, n))
    yield "summary on the Hub", 3000, "files", on_hub
    yield "summary on S3", 5000, "keys", on_s3
    yield "ps", 25, "ranks", with_ranks
    yield "the start screen", 400, "cached models", start_screen


def races():
    for what, count, unit, measure in cases():
        name = f"{what}, {10 * count:,} {unit}"
        if re.search(os.environ.get("SCALING", ""), name):
            small, small_peak = min(measure(count) for _ in range(2))
            large, peak = min(measure(10 * count) for _ in range(2))
            row = costs(name, large, f"{count:,}, in {small_peak:.1f} MB", small, MOST)
            yield replace(row, megabytes=peak)
