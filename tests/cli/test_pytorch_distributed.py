"""Distributed checkpoints of many chunks, pickled as torch.distributed.checkpoint does it."""

import io
import itertools
import pickle
import random
import struct
import sys
import types
import zipfile

import numpy as np
import pytest
from helpers import refusal, run, tensors, values
from servers import Server, clean_env

MODULE = "torch.distributed.checkpoint.metadata"
CLASSES = [
    "Metadata",
    "TensorStorageMetadata",
    "TensorProperties",
    "ChunkStorageMetadata",
    "MetadataIndex",
    "_StorageInfo",
    "float32",
]
FILES = 7


@pytest.fixture
def dcp(monkeypatch):
    """Stand-ins for PyTorch's classes, which pickle under their names."""

    def keep(self, **fields):
        vars(self).update(fields)

    module = types.ModuleType(MODULE)
    for name in CLASSES:
        setattr(module, name, type(name, (), {"__module__": MODULE, "__init__": keep}))
    monkeypatch.setitem(sys.modules, "torch", types.ModuleType("torch"))
    monkeypatch.setitem(sys.modules, MODULE, module)
    return module


def integers(numbers):
    return b"(" + b"".join(b"J" + struct.pack("<i", number) for number in numbers) + b"t"


def saved(block, by_column, skipped):
    """What torch.save writes for a view that starts `skipped` elements into its storage."""
    rows, columns = block.shape
    strides = (1, rows) if by_column else (columns, 1)
    storage = bytes(4 * skipped) + block.tobytes("F" if by_column else "C")
    view = (
        b"\x80\2ctorch._utils\n_rebuild_tensor_v2\n((\x8c\7storagectorch\nFloatStorage\n\x8c\x010"
        b"\x8c\3cpuJ%btQK%c%b%b\x89}tR."
    ) % (struct.pack("<i", len(storage) // 4), skipped, integers(block.shape), integers(strides))
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("archive/data.pkl", view)
        archive.writestr("archive/data/0", storage)
    return buffer.getvalue()


def cut(dcp, array, rows, columns):
    corners = itertools.product(range(0, array.shape[0], rows), range(0, array.shape[1], columns))
    chunks = [
        dcp.ChunkStorageMetadata(
            offsets=(top, left), sizes=array[top : top + rows, left : left + columns].shape
        )
        for top, left in corners
    ]
    random.Random(0).shuffle(chunks)
    return chunks


def checkpoint(dcp, folder, arrays):
    """Writes the ranks' files, and gives the metadata. `arrays` has (array, chunks) by name."""
    files = {f"__{rank}_0.distcp": bytearray() for rank in range(FILES)}
    turns = itertools.cycle(files)
    entries, places = {}, {}
    for name, (array, chunks) in arrays.items():
        properties = dcp.TensorProperties(dtype=dcp.float32)
        entries[name] = dcp.TensorStorageMetadata(
            properties=properties, size=array.shape, chunks=chunks
        )
        for number, chunk in enumerate(chunks):
            (top, left), (rows, columns) = chunk.offsets, chunk.sizes
            block = array[top : top + rows, left : left + columns]
            content = saved(block, by_column=number % 5 == 0, skipped=number % 3)
            file = next(turns)
            index = dcp.MetadataIndex(fqn=name, index=number, offset=chunk.offsets)
            places[index] = dcp._StorageInfo(
                relative_path=file, offset=len(files[file]), length=len(content)
            )
            files[file] += content
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return dcp.Metadata(state_dict_metadata=entries, storage_data=places)


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.mark.parametrize("protocol", [2, 4])
def test_tensors_are_joined_from_thousands_of_chunks(dcp, tmp_path, protocol):
    rows, columns, grid = noise(2001, 3), noise(3, 1023), noise(95, 94)
    shared = cut(dcp, columns, 3, 2)
    arrays = {
        "rows": (rows, cut(dcp, rows, 2, 3)),  # Python's last batch is of one item
        "columns": (columns, shared),
        "same_list": (columns + 1, shared),
        "same_chunks": (columns + 2, shared[::-1]),
        "grid": (grid, cut(dcp, grid, 2, 4)),
    }
    metadata = checkpoint(dcp, tmp_path, arrays)
    (tmp_path / ".metadata").write_bytes(pickle.dumps(metadata, protocol))
    assert {name: row["shape"] for name, row in tensors(tmp_path).items()} == {
        name: list(array.shape) for name, (array, _) in arrays.items()
    }
    windows = {
        "[:]": np.s_[:],
        "[::-7, ::-2]": np.s_[::-7, ::-2],
        "[-1:, -1:]": np.s_[-1:, -1:],
        "[1::3, 2::5]": np.s_[1::3, 2::5],
        "[1:70, 1:3]": np.s_[1:70, 1:3],
    }
    for name, (array, _) in arrays.items():
        for text, window in windows.items():
            np.testing.assert_array_equal(values(tmp_path, name + text), array[window], name + text)


def test_only_the_table_of_places_says_where_a_chunk_lies(dcp, tmp_path):
    array = noise(8, 2)
    metadata = checkpoint(dcp, tmp_path, {"w": (array, cut(dcp, array, 2, 2))})
    places = metadata.storage_data
    metadata.planner_data = dict(zip(places, reversed(places.values()), strict=True))
    (tmp_path / ".metadata").write_bytes(pickle.dumps(metadata))
    np.testing.assert_array_equal(values(tmp_path, "w"), array)
    places.popitem()
    (tmp_path / ".metadata").write_bytes(pickle.dumps(metadata))
    assert "the place of its data is not recorded" in run("summary", tmp_path, status=None).stderr


def test_chunks_that_overlap_and_leave_a_gap_give_no_values(dcp, tmp_path):
    array = noise(6, 2)
    chunks = [dcp.ChunkStorageMetadata(offsets=(top, 0), sizes=(3, 2)) for top in (0, 2)]
    metadata = checkpoint(dcp, tmp_path, {"w": (array, chunks)})
    (tmp_path / ".metadata").write_bytes(pickle.dumps(metadata))
    np.testing.assert_array_equal(values(tmp_path, "w[:5]"), array[:5])
    assert "leave a gap" in run("show", tmp_path, "w[5]", status=2).stderr


def test_metadata_that_repeats_a_long_name_is_refused(dcp, tmp_path):
    name = "x" * 4000
    places = {dcp.MetadataIndex(fqn=name): None for _ in range(40_000)}
    metadata = dcp.Metadata(state_dict_metadata={}, storage_data=places)
    (tmp_path / ".metadata").write_bytes(pickle.dumps(metadata))
    assert "its names are over the limit" in refusal("summary", tmp_path)


@pytest.mark.parametrize("words", [["stats"], ["show", "w"], ["show", "w[:, 5]"]])
def test_remote_chunks_are_fetched_together(dcp, tmp_path, words):
    array = noise(6000, 300)
    metadata = checkpoint(dcp, tmp_path, {"w": (array, cut(dcp, array, 60, 300))})
    (tmp_path / ".metadata").write_bytes(pickle.dumps(metadata))
    command, *rest = words
    with Server(tmp_path, lockstep=True) as server:
        source = server.url(".metadata")
        run("summary", source, env=clean_env(tmp_path / "first"))
        opening = server.round_trips
        server.reset()
        printed = run(command, source, *rest, env=clean_env(tmp_path / "second")).stdout
        assert server.round_trips - opening <= 3
    assert printed == run(command, tmp_path, *rest).stdout
