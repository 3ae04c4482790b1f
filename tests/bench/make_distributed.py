#!/usr/bin/env python3
"""Write Llama 3.1 405B as a distributed checkpoint: make_distributed.py DIR RANKS [PREFIX ...]

Each prefix, such as "optimizer.state.exp_avg", adds another copy of the weights. PyTorch's own
writer pickles .metadata. The ranks' files are holes of the right size.
"""

import gc
import math
import os
import sys
from pathlib import Path

import torch
from torch.distributed.checkpoint import FileSystemWriter, metadata
from torch.distributed.checkpoint.filesystem import _StorageInfo
from torch.distributed.checkpoint.storage import WriteResult

WIDTH = 16384
ZIP_BYTES = 1577  # what torch.save adds to a chunk's values


def shapes():
    yield "embed_tokens.weight", (128256, WIDTH)
    for i in range(126):
        for name in ("input_layernorm", "post_attention_layernorm"):
            yield f"layers.{i}.{name}.weight", (WIDTH,)
        for name, rows in (("q", WIDTH), ("k", 1024), ("v", 1024), ("o", WIDTH)):
            yield f"layers.{i}.self_attn.{name}_proj.weight", (rows, WIDTH)
        yield f"layers.{i}.mlp.gate_proj.weight", (53248, WIDTH)
        yield f"layers.{i}.mlp.up_proj.weight", (53248, WIDTH)
        yield f"layers.{i}.mlp.down_proj.weight", (WIDTH, 53248)
    yield "norm.weight", (WIDTH,)
    yield "lm_head.weight", (128256, WIDTH)


def rows_of_rank(shape, rank, ranks):
    rows = math.ceil(shape[0] / ranks)
    first = min(rank * rows, shape[0])
    offsets = torch.Size([first] + [0] * (len(shape) - 1))
    sizes = torch.Size([min(rows, shape[0] - first), *shape[1:]])
    return metadata.ChunkStorageMetadata(offsets, sizes)


def write_rank(folder, entries, rank, ranks):
    file = f"__{rank}_0.distcp"
    results = []
    end = 0
    for name, entry in entries.items():
        chunk = rows_of_rank(entry.size, rank, ranks)
        entry.chunks.append(chunk)
        length = 2 * chunk.sizes.numel() + ZIP_BYTES
        # Results come from other processes, so no two share a name's string.
        index = metadata.MetadataIndex(name.encode().decode(), chunk.offsets, rank)
        results.append(WriteResult(index, length, _StorageInfo(file, end, length)))
        end += length
    (folder / file).touch()
    os.truncate(folder / file, end)
    return results


def write(folder, ranks, prefixes):
    folder.mkdir(parents=True, exist_ok=True)
    entries = {
        f"{prefix}.{name}": metadata.TensorStorageMetadata(
            metadata.TensorProperties(torch.bfloat16), torch.Size(shape), []
        )
        for prefix in ("model", *prefixes)
        for name, shape in shapes()
    }
    results = [write_rank(folder, entries, rank, ranks) for rank in range(ranks)]
    FileSystemWriter(folder).finish(metadata.Metadata(entries), results)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    gc.disable()  # it would go through the millions of records again and again
    write(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
