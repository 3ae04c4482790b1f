"""Pickles and zip archives that are hostile or damaged."""

import argparse
import io
import os
import pickle
import struct
import zipfile

import numpy as np
import pytest
from helpers import FIXTURES, capped, refusal, report, run, tensors, values

FOLDER = FIXTURES / "pytorch"


class Call:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


def write(path, content):
    path.write_bytes(content)
    return path


def zipped(path, members, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def view(offset=b"K\0", shape=b"K\2\x85", strides=b"K\1\x85", storage=b"Float", key=b"0"):
    """The pickle of one tensor, from the opcodes of its arguments."""
    return (
        b"\x80\2ctorch._utils\n_rebuild_tensor_v2\n((\x8c\7storagectorch\n%bStorage\n\x8c\1%b"
        b"\x8c\3cpuK\2tQ%b%b%b\x89}tR." % (storage, key, offset, shape, strides)
    )


def long(number):
    return b"\x8a\x08" + struct.pack("<q", number)


def refused(path):
    line = refusal("summary", path, preexec_fn=capped)
    assert path.name in line
    return line


@pytest.mark.parametrize("protocol", range(6))
def test_a_pickle_that_would_create_a_file_creates_none(tmp_path, protocol):
    made = tmp_path / "made"
    calls = [Call(os.system, "touch made"), Call(open, str(made), "w")]
    content = pickle.dumps({"calls": calls, "w": np.ones(2)}, protocol)
    for path in (
        write(tmp_path / "a.pkl", content),
        zipped(tmp_path / "a.pt", {"a/data.pkl": content}),
    ):
        for command in ("summary", "tree", "stats", "dump"):
            run(command, path, cwd=tmp_path)
        metadata = report("info", path, cwd=tmp_path)["metadata"]
        assert metadata["calls"][0] == "posix.system('touch made')"
    assert not made.exists()
    pickle.loads(pickle.dumps(calls[1], protocol)).close()
    assert made.exists()


def test_a_list_that_contains_itself_is_refused(tmp_path):
    loop = []
    loop.append(loop)
    assert "contains itself" in refused(write(tmp_path / "a.pkl", pickle.dumps(loop)))


def test_tensors_beside_a_loop_are_still_shown(tmp_path):
    loop = {"w": np.ones(2)}
    loop["again"] = loop
    result = run("summary", write(tmp_path / "a.pkl", pickle.dumps(loop)), status=None)
    assert result.returncode and "contains itself" in result.stderr and "[2]" in result.stdout


def test_objects_that_all_refer_to_each_other_are_ordinary(tmp_path):
    nodes = [argparse.Namespace(w=np.ones(1)) for _ in range(30)]
    for node in nodes:
        node.others = list(nodes)
    path = write(tmp_path / "a.pkl", pickle.dumps(nodes[0]))
    assert len(tensors(path, preexec_fn=capped)) == 30


@pytest.mark.parametrize("nest", [b"\x85", b"Q", b"0ca\nb\nh\0\x85Rq\0"])
def test_deep_nesting_is_refused(tmp_path, nest):
    path = write(tmp_path / "a.pkl", b"\x80\2Nq\0" + nest * 100_000 + b".")
    assert "limit of 256 levels" in refused(path)


@pytest.mark.parametrize("leaf", [0, "x" * 100_000, np.ones(1)], ids=["int", "text", "array"])
def test_a_pickle_that_doubles_at_each_level_is_refused(tmp_path, leaf):
    for _ in range(60):
        leaf = [leaf, leaf]
    line = refused(write(tmp_path / "a.pkl", pickle.dumps(leaf)))
    assert "repeats its values past the limit" in line


def test_a_pickle_that_needs_too_much_memory_is_refused(tmp_path):
    copies = b"c__builtin__\nset\nq\0](" + b"K\1" * 200_000 + b"e\x85q\1" + b"h\0h\1R0" * 10_000
    line = refused(write(tmp_path / "a.pkl", b"\x80\2" + copies + b"N."))
    assert "limit of 600,000,000 bytes of memory" in line


@pytest.mark.parametrize(
    ("opcodes", "cause"),
    [
        (b"", "cut short"),
        (b"\xff", "0xff is not an opcode"),
        (b"R.", "stack runs empty"),
        (b"N(a", "stack runs empty"),
        (b"Nt", "mark is missing"),
        (b"h\7", "has not defined"),
        (b"Nr\xff\xff\xff\x7f", "memo"),
        (b"\x8e" + b"\xff" * 8, "cut short inside a string"),
        (b"}(Nu", "do not fit"),
        (b"NNa", "cannot hold"),
        (b"\x97", "out of band"),
        (b"\x80\7", "protocol 7"),
    ],
)
def test_damaged_pickles(tmp_path, opcodes, cause):
    assert cause in refused(write(tmp_path / "a.pt", b"\x80\4" + opcodes))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"offset": b"K\1"}, "outside its storage"),
        ({"offset": long(-1)}, "outside its storage"),
        ({"offset": long(2**63 - 1)}, "outside its storage"),
        ({"strides": long(2**62) + b"\x85"}, "outside its storage"),
        ({"strides": long(-1) + b"\x85"}, "outside its storage"),
        ({"shape": long(2**32) * 2 + b"\x86", "strides": b"K\0K\0\x86"}, "over the limit"),
        ({"shape": long(-2) + b"\x85"}, "negative size"),
        ({"shape": b"(" + b"K\1" * 40 + b"t", "strides": b"(" + b"K\1" * 40 + b"t"}, "40 axes"),
        ({"strides": b")"}, "shape and strides"),
        ({"key": b"9"}, "storage '9' is not in the file"),
    ],
)
def test_a_view_that_does_not_fit_is_a_problem(tmp_path, fields, cause):
    path = zipped(tmp_path / "w.pt", {"a/data.pkl": view(**fields), "a/data/0": bytes(8)})
    assert cause in run("summary", path, status=2).stderr
    assert not run("export", path, "w", "-o", "-", status=2).stdout


def sparse(path, size, *indices, count=2, stride=1):
    """Ones under these indices, which make it COO or, with two lists, CSR."""

    def numbers(items):
        return b"(" + b"".join(map(long, items)) + b"t"

    members, pieces = {"a/data/0": np.ones(2, "f4").tobytes()}, b""
    for key, listed in enumerate(map(np.int64, indices), 1):
        members[f"a/data/{key}"] = listed.tobytes()
        strides = numbers(step // 8 for step in listed.strides)
        pieces += view(b"K\0", numbers(listed.shape), strides, b"Long", b"%d" % key)[2:-1]
    pieces += view(shape=numbers([count]), strides=numbers([stride]))[2:-1] + numbers(size)
    members["a/data.pkl"] = b"\x80\2ctorch._utils\n_rebuild_sparse_tensor\nN(%bt\x86R." % pieces
    return zipped(path, members, zipfile.ZIP_STORED)


@pytest.mark.parametrize(
    ("indices", "options", "cause"),
    [
        ([[[0, 2], [0, 0]]], {}, "outside its shape"),
        ([[[0, 1], [0, -1]]], {}, "outside its shape"),
        ([[[0, 1]]], {}, "pieces hold its values"),
        ([[[0, 1, 1], [0, 0, 1]]], {}, "pieces hold its values"),
        ([[0, 1, 2], [0, 2**62]], {}, "outside its shape"),
        ([[0, 3, 2], [0, 1]], {}, "do not count its values"),
        ([[0, 1, 1], [0, 1]], {}, "do not count its values"),
        ([[0, 2, 2], [1, 1]], {}, "same index twice"),
        ([[0, 2], [0, 1]], {}, "pieces hold its values"),
        ([np.zeros((2, 0))], {"count": 2**39, "stride": 0}, "pieces hold its values"),
    ],
)
def test_a_sparse_tensor_whose_pieces_do_not_fit(tmp_path, indices, options, cause):
    path = sparse(tmp_path / "w.pt", (2, 3), *indices, **options)
    assert cause in refusal("show", path, "w", preexec_fn=capped)


def test_the_statistics_of_a_sparse_tensor_cost_what_it_stores(tmp_path):
    path = sparse(tmp_path / "w.pt", (10**6, 10**6), [[5, 0], [7, 0]])
    (row,) = report("stats", path, preexec_fn=capped)["tensors"]
    assert (row["zeros"], row["min_at"], row["max_at"]) == (10**12 - 2, [0, 1], [0, 0])
    assert (row["mean"], row["l2"]) == pytest.approx((2e-12, 2**0.5), abs=0)


def test_an_unknown_type_costs_only_its_values(tmp_path):
    path = zipped(tmp_path / "w.pt", {"a/data.pkl": view(storage=b"Novel"), "a/data/0": bytes(8)})
    assert tensors(path)["w"]["shape"] == [2]
    assert "novelstorage" in refusal("show", path, "w")


def test_files_that_are_cut_short(tmp_path):
    legacy = write(tmp_path / "legacy.pt", (FOLDER / "types_legacy.pt").read_bytes()[:-3])
    result = run("summary", legacy, status=2)
    assert "leaving 1 tensor without data" in result.stderr and "complex128" in result.stdout
    archive = write(tmp_path / "zip.pt", (FOLDER / "types.pt").read_bytes()[:-200])
    assert "cut short" in refused(archive)


def test_a_pickle_that_inflates_hugely_is_refused(tmp_path):
    path = zipped(tmp_path / "a.pt", {"a/data.pkl": b"\x80\2N" + b"20" * 10_000_000 + b"."})
    assert "a zip bomb" in refused(path) and "limit of 100 times" in refused(path)


def test_members_that_share_their_data_are_refused(tmp_path):
    content = zipped(tmp_path / "a.npz", {"0.npy": os.urandom(5000)}).read_bytes()
    start, end = content.rindex(b"PK\1\2"), content.rindex(b"PK\5\6")
    entries = b"".join(content[start:end].replace(b"0.npy", b"%d.npy" % i) for i in range(9))
    footer = struct.pack("<4s4H2LH", b"PK\5\6", 0, 0, 9, 9, len(entries), start, 0)
    assert "a zip bomb" in refused(write(tmp_path / "a.npz", content[:start] + entries + footer))


def test_a_member_past_the_ratio_of_deflate_is_refused(tmp_path):
    content = bytearray(zipped(tmp_path / "a.npz", {"0.npy": bytes(1000)}).read_bytes())
    struct.pack_into("<L", content, content.rindex(b"PK\1\2") + 24, 4_000_000_000)
    result = run("summary", write(tmp_path / "a.npz", content), status=2)
    assert "limit of 1,100 times" in result.stderr


def test_a_compressed_array_of_zeros_is_no_bomb(tmp_path):
    array = np.zeros(10_000_000, np.float32)
    array[-1] = 3
    np.savez_compressed(tmp_path / "a.npz", zeros=array)
    assert values(tmp_path / "a.npz", "zeros[-2:]").tolist() == [0, 3]


@pytest.mark.parametrize("size", [10, 100_000])
def test_a_wrong_checksum_of_a_compressed_member_is_an_error(tmp_path, size):
    saved = io.BytesIO()
    np.save(saved, np.arange(size))
    content = bytearray(zipped(tmp_path / "a.npz", {"w.npy": saved.getvalue()}).read_bytes())
    content[content.rindex(b"PK\1\2") + 16] ^= 1
    assert "CRC" in refusal("show", write(tmp_path / "a.npz", content), "w")
