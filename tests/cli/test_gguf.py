"""GGUF: files that the gguf package wrote, and ones that it would not write."""

import shutil
import struct

import numpy as np
import pytest
from helpers import FIXTURES, capped, output, refusal, report, run, tensors, values

FOLDER = FIXTURES / "gguf"
U32, I32, STRING, LIST = 4, 5, 8, 9
F32, Q4_0, Q8_0, Q8_1, Q8_K, MXFP4, Q1_0, Q2_0 = 0, 2, 8, 9, 15, 39, 41, 42


def string(text, order="<"):
    data = text.encode() if isinstance(text, str) else text
    return struct.pack(f"{order}Q", len(data)) + data


def key(name, kind, value):
    return string(name) + struct.pack("<I", kind) + value


def number(name, value):
    return key(name, I32, struct.pack("<i", value))


def items(kind, count, data=b""):
    return struct.pack("<IQ", kind, count) + data


def entry(name, sizes, kind=F32, offset=0, order="<"):
    """`sizes` as the file has them: fastest first."""
    fields = struct.pack(f"{order}I{len(sizes)}QIQ", len(sizes), *sizes, kind, offset)
    return string(name, order) + fields


def floats(count, start=0):
    return np.arange(start, start + count, dtype="<f4").tobytes()


@pytest.fixture
def write(tmp_path):
    def write(keys=(), entries=(), data=b"", version=3, alignment=32, order="<", name="m.gguf"):
        counts = struct.pack(f"{order}IQQ", version, len(entries), len(keys))
        header = b"GGUF" + counts + b"".join(keys) + b"".join(entries)
        padding = bytes(-len(header) % alignment if entries else 0)
        (tmp_path / name).write_bytes(header + padding + data)
        return tmp_path / name

    return write


def info(path):
    return report("info", path, status=None, preexec_fn=capped)


def problem(path):
    (only,) = info(path)["problems"]
    assert path.parent.name in only
    return only


def test_every_block_type_has_the_values_that_gguf_decodes():
    path, expected = FOLDER / "blocks.gguf", np.load(FOLDER / "blocks.npz")
    assert {name: row["dtype"] for name, row in tensors(path).items()} == {n: n for n in expected}
    assert len(expected) == 24
    for name, array in expected.items():
        assert values(path, name).tobytes() == array.tobytes(), name
        assert values(path, f"{name}[-1, 29:2:-3]").tobytes() == array[-1, 29:2:-3].tobytes(), name


@pytest.mark.parametrize("order", "<>")
def test_the_block_types_that_gguf_does_not_decode(write, order):
    half, codes = struct.pack(f"{order}e", 0.5), np.arange(-128, 128, dtype=np.int8)
    cases = {
        Q8_1: (half + b"\xff\xff" + codes[:32].tobytes(), codes[:32] / 2),
        Q8_K: (struct.pack(f"{order}f", 3) + codes.tobytes() + bytes(32), codes * 3.0),
        Q1_0: (half + b"\x03" * 16, np.tile([1, 1, -1, -1, -1, -1, -1, -1], 16) / 2),
        Q2_0: (half + bytes([0b11100100]) * 16, np.tile([-1, 0, 1, 2], 16) / 2),
    }
    for kind, (block, expected) in cases.items():
        entries = [entry("t", [len(expected), 2], kind, order=order)]
        path = write(entries=entries, data=block * 2, order=order)
        assert tensors(path)["t"]["bytes"] == 2 * len(block)
        np.testing.assert_array_equal(values(path, "t"), [expected, expected])


def test_a_byte_holds_elements_16_apart(write):
    for kind, scale, pair in ((Q4_0, struct.pack("<e", 1), [-7, -6]), (MXFP4, b"\x7f", [0.5, 1])):
        path = write(entries=[entry("t", [32], kind)], data=scale + b"\x21" + bytes(15))
        assert values(path, "t[::16]").tolist() == pair


@pytest.mark.parametrize("name", ["little", "big", *(f"split-0000{i}-of-00003" for i in "123")])
def test_a_model_in_either_byte_order_or_from_any_part(name):
    path = FOLDER / f"{name}.gguf"
    found = info(path)
    assert (found["format"], found["type"], found["totals"]["params"]) == ("GGUF", "llama", 168)
    assert found["problems"] == found["mismatches"] == []
    assert {k: v for k, v in found["metadata"]["gguf"].items() if not k.startswith("split.")} == {
        "general.architecture": "llama",
        "general.file_type": 7,
        **{f"u{bits}": 2**bits - 2 for bits in (8, 16, 32, 64)},
        **{f"i{bits}": 1 - 2 ** (bits - 1) for bits in (8, 16, 32, 64)},
        "f32": 1e-5,
        "f64": 1 / 3,
        "bool": True,
        "nested": [[1, 2], [3]],
        "tokenizer.chat_template": "{% for m in messages %}\n  {{ m }}\n{% endfor %}",
        "tokenizer.ggml.tokens": [f"tök{i}" for i in range(100)],
        "tokenizer.ggml.scores": [-i / 4 for i in range(100)],
    }
    for kind in ("f2", "f4", "f8", "i1", "i2", "i4", "i8"):
        array = values(path, f"blk.0.{kind}")
        assert array.dtype == kind
        np.testing.assert_array_equal(array, np.arange(-12, 12).reshape(2, 3, 4))


def test_the_file_type_is_named_from_its_own_list():
    assert "file_type=Q8_0" in output("dump", FOLDER / "little.gguf")


def test_version_2_and_shapes_of_any_rank(write):
    entries = [
        entry("five", [1, 2, 1, 3, 1]),
        entry("empty", [4, 0], offset=32),
        entry("scalar", [], offset=32),
        entry("n" * 200, [1], offset=64),
    ]
    path = write(entries=entries, data=floats(17), version=2)
    shapes = {name: row["shape"] for name, row in tensors(path).items()}
    assert shapes == {"five": [1, 3, 1, 2, 1], "empty": [0, 4], "scalar": [], "n" * 200: [1]}
    assert values(path, "scalar") == 8
    assert info(path)["problems"] == []


@pytest.mark.parametrize("alignment", [1, 2, 8, 24, 4096])
def test_any_alignment(write, alignment):
    keys = [key("general.alignment", U32, struct.pack("<I", alignment))]
    entries = [entry("odd", [3], offset=2 * alignment)]
    path = write(keys, entries, bytes(2 * alignment) + floats(3, 5), alignment=alignment)
    assert values(path, "odd").tolist() == [5, 6, 7]


def test_a_file_without_tensors_needs_no_padding(write):
    found = info(write([key("k", STRING, string(b"a\0b\xff"))]))
    assert (found["problems"], found["totals"]["tensors"]) == ([], 0)
    assert found["metadata"]["gguf"]["k"].startswith("a␀b")


def test_a_vocabulary_of_real_size(write):
    tokens = [f"t{i}" for i in range(128256)]
    keys = [key("tokens", LIST, items(STRING, len(tokens), b"".join(map(string, tokens))))]
    path = write([*keys, number("after", 1)], [entry("t", [2])], floats(2))
    assert info(path)["metadata"]["gguf"] == {"tokens": tokens, "after": 1}
    assert values(path, "t").tolist() == [0, 1]


@pytest.mark.parametrize("kind", [4, 36, 43, 2**32 - 1])
def test_an_unknown_type_costs_only_its_own_values(write, kind):
    path = write(entries=[entry("odd", [5, 7], kind), entry("t", [2], offset=64)], data=floats(18))
    row = tensors(path)["odd"]
    assert (row["dtype"], row["shape"], row["bytes"]) == (f"type{kind}", [7, 5], 64)
    assert "cannot be decoded" in refusal("show", path, "odd")
    assert values(path, "t").tolist() == [16, 17]


def test_comfyui_records_the_true_shape(write):
    def shaped(*shape):
        sizes = items(I32, len(shape), struct.pack(f"<{len(shape)}i", *shape))
        block = struct.pack("<e", 1) + bytes(range(32))
        keys = [key("comfy.gguf.orig_shape.conv", LIST, sizes)]
        return write(keys, [entry("conv", [32, 3], Q8_0)], block * 3)

    expected = np.tile(np.arange(32), 3).reshape(8, 4, 3)
    np.testing.assert_array_equal(values(shaped(8, 4, 3), "conv[:, 1:]"), expected[:, 1:])
    assert tensors(shaped(8, 5))["conv"]["shape"] == [3, 32]
    assert "does not fit" in info(shaped(8, 5))["mismatches"][0]


@pytest.mark.parametrize(
    ("first", "cause"),
    [
        (entry("bad", [16, 2], Q4_0), "rows of 16 elements are not whole q4_0 blocks"),
        (entry("bad", [2**63, 2]), "over the limit"),
        (entry("bad", [2**32, 2**32]), "over the limit"),
        (entry("bad", [128, 2], Q2_0), "as q2_0 it needs 72 bytes, but has 64"),
        (entry("bad", [2], offset=2**64 - 32), "cut short"),
        (entry("bad", [2], offset=96), "cut short"),
    ],
)
def test_a_bad_tensor_leaves_the_others(write, first, cause):
    path = write(entries=[first, entry("t", [2], offset=64)], data=floats(18))
    assert cause in problem(path)
    assert "no data" in run("show", path, "bad", status=2).stderr
    assert values(path, "t").tolist() == [16, 17]


def test_what_ggml_would_refuse_is_shown_and_reported(write):
    assert "overlap" in problem(write([], [entry("a", [2]), entry("b", [2])], floats(2)))
    path = write([number("k", 1), number("k", 2)], [entry("t", [1], offset=4)], floats(2))
    twice, misaligned = info(path)["mismatches"]
    assert "'k' more than once" in twice and "alignment of 32 bytes" in misaligned
    assert values(path, "t") == 1


@pytest.mark.parametrize("value", [number("general.alignment", n) for n in (0, -32)])
def test_without_an_alignment_the_data_cannot_be_found(write, value):
    path = write([value], [entry("t", [2])], floats(2))
    assert "general.alignment" in problem(path)
    assert "no data" in run("show", path, "t", status=2).stderr


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (key("k", 13, b""), "13 is not a type"),
        (key("k", STRING, struct.pack("<Q", 2**64 - 1)), "cut short"),
        (key("k", LIST, items(U32, 2**62)), "cut short"),
        (key("k", LIST, items(STRING, 100, string("x") * 99)), "cut short"),
        (key("k", LIST, items(LIST, 1) * 100_000), "limit of 256 levels"),
        (number("k" * 65536, 1), "limit of 65,535"),
    ],
    ids=lambda case: case if isinstance(case, str) else "",
)
def test_a_bad_key_ends_the_header(write, bad, cause):
    assert cause in refusal("summary", write([bad]), preexec_fn=capped)
    path = write([number("good", 1), bad])
    assert cause in problem(path)
    assert info(path)["metadata"]["gguf"] == {"good": 1}


def test_huge_counts_are_refused(write):
    path = write([key("k", LIST, items(STRING, 2**27))])
    with path.open("ab") as file:
        file.truncate(2**31)
    assert "limit of 4,000,000 items" in refusal("summary", path, preexec_fn=capped)
    for counts, cause in (((2**60, 0), "4,000,000 tensors"), ((0, 2**60), "100,000 keys")):
        path.write_bytes(b"GGUF" + struct.pack("<IQQ", 3, *counts))
        assert cause in refusal("summary", path)
    assert "33 axes" in refusal("summary", write(entries=[entry("t", [1] * 33)]))


@pytest.mark.parametrize("version", [0, 1, 4])
def test_other_versions_are_refused(write, version):
    assert f"GGUF version {version} is not supported" in refusal("summary", write(version=version))


def test_a_file_cut_anywhere_says_so(tmp_path):
    whole, path = (FOLDER / "little.gguf").read_bytes(), tmp_path / "m.gguf"
    for size in range(4, len(whole) - 32, 61):
        path.write_bytes(whole[:size])
        result = run("summary", path, status=None)
        assert result.returncode in (0, 1, 2) and "cut short" in result.stderr, size


def test_a_missing_or_renamed_part(tmp_path):
    first, second, third = (shutil.copy(part, tmp_path) for part in sorted(FOLDER.glob("split*")))
    lone = tmp_path / "lone.gguf"
    shutil.move(second, lone)
    assert "00002-of-00003.gguf: this shard is missing" in problem(tmp_path / third)
    assert (info(first)["totals"]["tensors"], info(first)["type"]) == (3, "llama")
    assert "shard 2 of 3" in problem(lone)
    shutil.copy(third, second)
    assert "shard 3 of 3" in info(first)["problems"][0]


@pytest.mark.parametrize(
    ("totals", "cause"), [((3, 3), "should hold 3 tensors, but hold 2"), ((2, 5), "differs")]
)
def test_the_parts_must_add_up(write, totals, cause):
    for part, total in enumerate(totals):
        keys = [number("split.no", part), number("split.count", 2)]
        keys.append(number("split.tensors.count", total))
        path = write(
            keys, [entry(f"t{part}", [1])], floats(1), name=f"m-0000{part + 1}-of-00002.gguf"
        )
    assert cause in problem(path)
