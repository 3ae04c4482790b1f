"""Checkpoints that tests/orbax_writers.py wrote, and what tenscope must make of them."""

import tarfile

import numpy as np
from helpers import FIXTURES, tensors, values

ARCHIVE = FIXTURES / "orbax/checkpoints.tar.xz"


def members():
    """The fixtures' files, by path."""
    with tarfile.open(ARCHIVE) as archive:
        return {each.name: archive.extractfile(each).read() for each in archive if each.isfile()}


def unpack(folder):
    for name, content in members().items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def assert_holds(source, expected, *flags):
    """`expected` is an .npz file of all its arrays."""
    with np.load(expected) as wanted:
        assert sorted(tensors(source, *flags)) == sorted(wanted)
        for name, array in wanted.items():
            native = array.astype(array.dtype.newbyteorder("="))
            np.testing.assert_array_equal(values(source, name, *flags), native, name, strict=True)
