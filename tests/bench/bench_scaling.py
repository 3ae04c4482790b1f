"""Ten times as much should cost about ten times as much. bench_onnx.py has the same for ops."""

import json

from helpers import write_header
from race import MODELS, costs, ours, seconds

MOST = 14  # sorting and caches add a little


def write_names(path, names):
    header = {
        name: {"dtype": "F32", "shape": [1], "data_offsets": [4 * i, 4 * i + 4]}
        for i, name in enumerate(names)
    }
    write_header(path, header, bytes(4 * len(header)))


def tensors(folder, count):
    names = (f"layers.{i // 100}.experts.{i % 100}.weight" for i in range(count))
    write_names(folder / "model.safetensors", names)


def shards(folder, count):
    places = {}
    for shard in range(count):
        file = f"model-{shard + 1:05}-of-{count:05}.safetensors"
        names = [f"layers.{shard}.experts.{i}.weight" for i in range(10)]
        write_names(folder / file, names)
        places |= dict.fromkeys(names, file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))


def levels(folder, count):
    """Each of 2,000 names has modules of its own all the way down."""
    write_names(
        folder / "model.safetensors", (f"m{i}{'.block' * (count - 1)}" for i in range(2000))
    )


def made(write, count):
    folder = MODELS / f"scaling-{count}-{write.__name__}"
    if not folder.exists():
        write(folder.with_suffix(".part"), count)
        folder.with_suffix(".part").rename(folder)
    return folder


def races():
    for write, count in ((tensors, 50_000), (shards, 500), (levels, 25)):
        what = write.__name__
        for command in ("summary", "tree"):
            large, small = (seconds(ours(command, made(write, n))) for n in (10 * count, count))
            yield costs(
                f"{command}, {10 * count:,} {what}", large, f"{count:,} {what}", small, MOST
            )
