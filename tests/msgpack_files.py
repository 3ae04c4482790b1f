"""Writes Flax's msgpack item by item, without the library."""

import struct

import numpy as np


def pack(tree):
    """For files that Flax would not write, or only at a great size. Bytes go in as they are."""
    if isinstance(tree, bytes):
        return tree
    if isinstance(tree, str):
        return b"\xdb" + struct.pack(">I", len(tree)) + tree.encode()
    if isinstance(tree, int):
        return b"\xd3" + struct.pack(">q", tree)
    if isinstance(tree, np.ndarray):
        return extension(tree.shape, tree.dtype.name, tree.nbytes) + tree.tobytes()
    if isinstance(tree, tuple):
        return b"\xdc" + struct.pack(">H", len(tree)) + b"".join(map(pack, tree))
    pairs = b"".join(pack(key) + pack(item) for key, item in tree.items())
    return b"\xde" + struct.pack(">H", len(tree)) + pairs


def extension(shape, dtype, size):
    header = b"\x93" + pack(shape) + pack(dtype) + b"\xc6" + struct.pack(">I", size)
    return b"\xc9" + struct.pack(">I", len(header) + size) + b"\1" + header


def write(path, tree):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pack(tree))
    return path
