"""HDF5 files written by h5py, large enough for deep trees and heaps, read as h5py reads them."""

import h5py
import hdf5_files
import ml_dtypes
import numpy as np
import pytest
from h5py import h5f, h5p, h5t
from helpers import refusal, report, run, tensors, values


def assert_same(path, most=16):
    with h5py.File(path) as file:
        expected, attributes = hdf5_files.arrays(file), hdf5_files.metadata(file)
    assert not run("info", path).stderr
    shapes = {name: tuple(row["shape"]) for name, row in tensors(path).items()}
    assert shapes == {name: array.shape for name, array in expected.items()}
    for name in list(expected)[:: 1 + len(expected) // most]:
        np.testing.assert_array_equal(values(path, name), expected[name], name)
    assert report("info", path)["metadata"].get("attributes", {}) == attributes


@pytest.mark.parametrize("version", hdf5_files.VERSIONS)
@pytest.mark.parametrize("writer", hdf5_files.READABLE)
def test_structures(tmp_path, writer, version):
    with h5py.File(tmp_path / "f.h5", "w", libver=version) as file:
        writer(file, 12)
    assert_same(tmp_path / "f.h5")


def test_a_deep_tree_of_chunks_and_a_deep_heap_of_links(tmp_path):
    data = hdf5_files.noise((130, 130), "u1")
    with h5py.File(tmp_path / "f.h5", "w", libver="latest") as file:
        file.create_dataset("tree", data=data, chunks=(1, 1), maxshape=(None, None))
        file.create_dataset("paged", data=data, chunks=(1, 2), compression="gzip")
        file["one"] = 1
        for i in range(3000):
            file[f"many/{i}_{'n' * 400}"] = file["one"]
        file["many/" + "h" * 5000] = file["one"]
    assert_same(tmp_path / "f.h5")
    for name in ("tree", "paged"):
        np.testing.assert_array_equal(values(tmp_path / "f.h5", name), data)


def test_the_pages_of_a_long_extensible_array(tmp_path):
    expected = np.full(300_000, -7, "i2")
    with h5py.File(tmp_path / "f.h5", "w", libver="latest") as file:
        options = {"chunks": (1,), "maxshape": (None,), "fillvalue": -7}
        dataset = file.create_dataset("long", expected.shape, "i2", **options)
        for row in (131_059, 131_060, 133_000, 150_000, 299_999):
            dataset[row] = expected[row] = row % 1000
    np.testing.assert_array_equal(values(tmp_path / "f.h5", "long"), expected)


@pytest.mark.parametrize("version", hdf5_files.VERSIONS)
def test_a_fill_value_that_is_never_applied(tmp_path, version):
    with h5py.File(tmp_path / "f.h5", "w", libver=version) as file:
        for when in ("never", "alloc", "ifset"):
            options = {"fillvalue": 3, "fill_time": when}
            file.create_dataset(f"{when}_chunks", (6,), "f4", chunks=(2,), **options)[2:4] = 1
            file.create_dataset(f"{when}_whole", (6,), "f4", **options)
    assert_same(tmp_path / "f.h5")


def write_all(file):
    for writer in hdf5_files.READABLE:
        if writer is not hdf5_files.groups:
            writer(file.create_group(writer.__name__))


@pytest.mark.parametrize(
    "options",
    [
        {"userblock_size": 512},
        {"userblock_size": 1 << 16, "libver": "latest"},
        {"track_order": True},
        {"fs_strategy": "page", "fs_persist": True},
        {"alignment_threshold": 1, "alignment_interval": 4096},
    ],
)
def test_options_of_a_file(tmp_path, options):
    with h5py.File(tmp_path / "f.h5", "w", **options) as file:
        write_all(file)
    assert_same(tmp_path / "f.h5")


@pytest.mark.parametrize("version", [h5f.LIBVER_EARLIEST, h5f.LIBVER_V110])
@pytest.mark.parametrize("sizes", [(4, 4), (8, 4), (4, 8)])
def test_narrow_addresses_and_lengths(tmp_path, sizes, version):
    creation, access = h5p.create(h5p.FILE_CREATE), h5p.create(h5p.FILE_ACCESS)
    creation.set_sizes(*sizes)
    access.set_libver_bounds(version, h5f.LIBVER_LATEST)
    path = tmp_path / "f.h5"
    with h5py.File(h5f.create(bytes(path), fcpl=creation, fapl=access)) as file:
        for writer in (hdf5_files.groups, hdf5_files.attributes, hdf5_files.filters):
            writer(file)
    assert_same(path)


def test_a_block_that_was_put_in_front_later(tmp_path):
    path = tmp_path / "f.h5"
    with h5py.File(path, "w") as file:
        write_all(file)
    path.write_bytes(bytes(2048) + path.read_bytes())
    assert_same(path)


@pytest.mark.parametrize("version", ["earliest", "latest"])
def test_a_file_that_was_edited(tmp_path, version):
    with h5py.File(tmp_path / "f.h5", "w", libver=version) as file:
        for i in range(60):
            file[f"d{i}"] = file.attrs[f"a{i}"] = [i, -i]
    with h5py.File(tmp_path / "f.h5", "a", libver=version) as file:
        for i in np.random.default_rng(0).permutation(60)[:40]:
            del file[f"d{i}"], file.attrs[f"a{i}"]
            file.attrs["last"] = str(i) * int(i)
    assert_same(tmp_path / "f.h5")


def test_a_file_that_is_being_written(tmp_path):
    data = hdf5_files.noise((50, 3))
    with h5py.File(tmp_path / "f.h5", "w", libver="latest") as file:
        log = file.create_dataset("log", (0, 3), "f4", maxshape=(None, 3), chunks=(4, 3))
        file.swmr_mode = True
        log.resize((50, 3))
        log[...] = data
        log.flush()
        np.testing.assert_array_equal(values(tmp_path / "f.h5", "log"), data)
        assert "has not closed it" in run("info", tmp_path / "f.h5").stdout


def test_bfloat16_as_keras_and_as_hdf5_write_it(tmp_path):
    path = tmp_path / "f.h5"
    data = hdf5_files.noise((3, 4)).astype(ml_dtypes.bfloat16)
    native = h5t.IEEE_F32LE.copy()
    native.set_fields(15, 7, 8, 0, 7)
    native.set_precision(16)
    native.set_size(2)
    with h5py.File(path, "w") as file:
        file["opaque"] = data
        file["unnamed"] = data
        file["opaque"].attrs["dtype"] = "bfloat16"
        space = h5py.h5s.create_simple(data.shape)
        h5py.Dataset(h5py.h5d.create(file.id, b"native", native, space))[...] = data.astype("f4")
    found = {name: row["dtype"] for name, row in tensors(path).items()}
    assert found == {"opaque": "bf16", "native": "bf16", "unnamed": "opaque"}
    for name in ("opaque", "native"):
        np.testing.assert_array_equal(values(path, name), data.astype("f4"))


def test_numbers_of_unusual_widths_are_not_guessed(tmp_path):
    narrow = h5t.STD_I16LE.copy()
    narrow.set_precision(12)
    with h5py.File(tmp_path / "f.h5", "w") as file:
        h5py.h5d.create(file.id, b"narrow", narrow, h5py.h5s.create_simple((2,)))
        file["long"] = np.ones(2, np.longdouble)
    for name, row in tensors(tmp_path / "f.h5").items():
        assert row["dtype"] in refusal("show", tmp_path / "f.h5", name)


def test_a_family_of_files_is_refused(tmp_path):
    with h5py.File(tmp_path / "f%d.h5", "w", driver="family", memb_size=4096) as file:
        file["x"] = np.zeros(5000)
    assert "h5repack" in refusal("info", tmp_path / "f0.h5")
