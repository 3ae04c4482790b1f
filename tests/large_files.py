"""Checkpoints that are large to download, and take no room: their values are holes in the file."""

import math
import os

from helpers import write_header

MIB = 1 << 20
ITEM_BYTES = {"BF16": 2, "F32": 4}


def write_sparse(path, shapes, dtype="F32"):
    """A safetensors file of zeros."""
    header, end = {}, 0
    for name, shape in shapes.items():
        start, end = end, end + math.prod(shape) * ITEM_BYTES[dtype]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    write_header(path, header)
    os.truncate(path, path.stat().st_size + end)
    return path
