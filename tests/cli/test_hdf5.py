"""Plain HDF5 files, against what h5py read from the same fixtures."""

import json
import shutil
import struct
import zipfile

import numpy as np
import pytest
from helpers import FIXTURES, capped, output, refusal, report, run, tensors, values, write_arrays
from servers import Server, clean_env

ARCHIVE = FIXTURES / "hdf5" / "files.zip"
VERSIONS = ["earliest", "latest"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hdf5")
    shutil.unpack_archive(ARCHIVE, folder)
    return folder


def patched(source, folder, old, new):
    data = source.read_bytes()
    assert old in data
    (folder / source.name).write_bytes(data.replace(old, new, 1))
    return folder / source.name


def problems(path):
    return "\n".join(report("info", path, status=None, preexec_fn=capped)["problems"])


def assert_holds(source, expected):
    shapes = {name: tuple(row["shape"]) for name, row in tensors(source).items()}
    with np.load(expected) as arrays:
        assert shapes == {name: array.shape for name, array in arrays.items()}
        for name, array in arrays.items():
            np.testing.assert_array_equal(values(source, name), array, name)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("kind", ["types", "indexes", "holes", "filters", "groups", "attributes"])
def test_values_and_attributes(files, kind, version):
    path = files / f"{kind}-{version}.h5"
    assert_holds(path, files / f"{kind}.npz")
    info = report("info", path)
    assert (info["format"], info["problems"]) == ("hdf5", [])
    attributes = json.loads((files / f"{kind}.json").read_text())
    assert info["metadata"].get("attributes", {}) == attributes


def test_a_slice_across_chunks(files):
    expected = np.load(files / "indexes.npz")["both"][6:0:-2, 1::3]
    found = values(files / "indexes-latest.h5", "both_gzip[6:0:-2, 1::3]")
    np.testing.assert_array_equal(found, expected)


def test_a_user_block(files):
    assert_holds(files / "block.h5", files / "groups.npz")


def test_matlab_is_known_by_its_first_line(files, tmp_path):
    content = (files / "block.h5").read_bytes()
    (tmp_path / "saved").write_bytes(b"MATLAB 7.3" + content[10:])
    assert "axes reversed" in report("info", tmp_path / "saved")["notes"][0]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_dataset_with_several_names_is_counted_once(files, version):
    info = report("info", files / f"groups-{version}.h5")
    assert info["totals"]["params"] == 2 + 4
    assert info["metadata"]["links"]["/ordered/up"] == "/"
    rows = tensors(files / f"groups-{version}.h5")
    assert rows["alias"]["tied_to"] == "ordered.z"
    own = [name for name in rows if name in ("ordered.z", "ordered.a", "ordered.é")]
    assert own == ["ordered.z", "ordered.a", "ordered.é"]  # as they were made


@pytest.mark.parametrize("version", VERSIONS)
def test_what_is_not_read_is_named(files, version):
    path = files / f"unread-{version}.h5"
    reasons = {
        "strings": "string",
        "fixed_strings": "string",
        "compound": "compound",
        "opaque": "opaque",
        "ragged": "ragged",
        "reference": "reference",
        "scaled": "scaleoffset",
        "outside": "external files",
        "virtual": "virtual, and",
    }
    assert set(tensors(path)) == {"weight", *reasons}
    for name, reason in reasons.items():
        assert reason in run("show", path, name, status=2).stderr.split(name, 1)[1]
    info = report("info", path)
    assert info["totals"]["parameters"] == 4
    assert [doubt["kind"] for doubt in info["doubts"]] == ["left_out"]
    notes = "\n".join(info["notes"])
    assert all(words in notes for words in ("/weight in other.h5", "/dangling", "16 soft links"))
    assert info["metadata"]["attributes"]["/"] == {"pair": "(compound [2], not read)"}


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_in_a_folder_and_in_an_archive(files, tmp_path, compression):
    shutil.copy(files / "filters-latest.h5", tmp_path / "weights.hdf5")
    assert set(tensors(tmp_path)) == set(np.load(files / "filters.npz"))
    with zipfile.ZipFile(tmp_path / "a.zip", "w", compression) as archive:
        archive.write(tmp_path / "weights.hdf5", "model/weights.hdf5")
    assert_holds(tmp_path / "a.zip", files / "filters.npz")


@pytest.mark.parametrize("place", ["tf_model.h5", "data/train.h5"])
@pytest.mark.parametrize("model", ["model.safetensors", "run/model.safetensors"])
def test_other_weights_are_preferred(files, tmp_path, model, place):
    write_arrays(tmp_path / model, {"w": (2,)})
    (tmp_path / place).parent.mkdir(exist_ok=True)
    shutil.copy(files / "types-earliest.h5", tmp_path / place)
    assert list(tensors(tmp_path)) == ["w"]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_file_that_is_cut_short(files, tmp_path, version):
    content = (files / f"layers-{version}.h5").read_bytes()
    path = tmp_path / "cut.h5"
    path.write_bytes(content[:-1000])
    cut, lost = problems(path).splitlines()
    assert f"cut short at {len(content) - 1000:,} of {len(content):,} bytes" in cut
    assert "the totals are too low" in lost
    for size in (8, 60):
        path.write_bytes(content[:size])
        assert "cut short" in refusal("info", path)


def test_a_damaged_group_leaves_the_others(files, tmp_path):
    content = (files / "layers-earliest.h5").read_bytes()
    at = content.rindex(b"SNOD")
    (tmp_path / "f.h5").write_bytes(content[:at] + b"XXXX" + content[at + 4 :])
    found = problems(tmp_path / "f.h5")
    assert f"/layers/dense_39/vars: the symbol table at offset {at:,} is damaged" in found
    assert report("info", tmp_path / "f.h5", status=None)["totals"]["tensors"] == 78


def test_a_shape_that_outgrows_its_storage_gives_no_values(files, tmp_path):
    sizes = [struct.pack("<4Q", 2, columns, 2, columns) for columns in (3, 30)]
    path = patched(files / "types-earliest.h5", tmp_path, *sizes)
    assert "damaged headers leave 1 tensor without data" in problems(path)
    assert "shorter than its shape" in run("show", path, "little.i1", status=2).stderr


def test_a_wrong_checksum_in_a_header_is_a_problem(files, tmp_path):
    for name in (b"ordered", b"11_"):  # in the header itself, and in a heap
        path = patched(files / "groups-latest.h5", tmp_path, name, name[:-1] + b"X")
        assert "fails its checksum" in problems(path)


def test_a_wrong_checksum_in_an_index_gives_no_values(files, tmp_path):
    content = bytearray((files / "indexes-latest.h5").read_bytes())
    content[content.index(b"FADB") + 14] ^= 2  # the first chunk's address
    (tmp_path / "f.h5").write_bytes(content)
    assert "fails its checksum" in refusal("show", tmp_path / "f.h5", "fixed")


def test_a_changed_value_fails_fletcher32(files, tmp_path):
    data = np.load(files / "filters.npz")["fletcher32"]
    content = bytearray((files / "filters-earliest.h5").read_bytes())
    content[content.rindex(data[:5, :4].tobytes()) + 2] ^= 1
    (tmp_path / "f.h5").write_bytes(content)
    assert "checksum" in refusal("show", tmp_path / "f.h5", "fletcher32")


def test_a_header_that_continues_in_itself(files, tmp_path):
    content = bytearray((files / "groups-earliest.h5").read_bytes())
    (root,) = struct.unpack_from("<Q", content, 64)
    struct.pack_into("<HHIQQ", content, root + 16, 16, 16, 0, root + 16, 24)
    (tmp_path / "f.h5").write_bytes(content)
    assert "over the limit" in refusal("info", tmp_path / "f.h5", preexec_fn=capped)


def test_a_later_version_is_named(files, tmp_path):
    path = patched(files / "groups-latest.h5", tmp_path, b"\x1a\n\3", b"\x1a\n\4")
    assert "version 4" in refusal("info", path)


@pytest.mark.parametrize("version", VERSIONS)
def test_all_groups_of_a_remote_file_are_fetched_together(files, tmp_path, version):
    path = files / f"layers-{version}.h5"
    with Server(files, lockstep=True) as server:
        env = clean_env(tmp_path)
        assert output("summary", server.url(path.name), env=env) == output("summary", path)
        assert server.round_trips <= 10  # one by one, they would take 40
        assert server.bytes < path.stat().st_size / 4


@pytest.mark.parametrize("version", VERSIONS)
def test_remote_chunks_and_attributes(files, tmp_path, version):
    with Server(files) as server:
        env = clean_env(tmp_path)
        for command, kind, key in (
            ("stats", "indexes", "tensors"),
            ("info", "attributes", "metadata"),
        ):
            name = f"{kind}-{version}.h5"
            remote = report(command, server.url(name), env=env)
            assert remote[key] == report(command, files / name)[key]
