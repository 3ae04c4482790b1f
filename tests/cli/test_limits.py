"""Each limit of docs/limits.md, and small files that once took much time or memory. The limits of
live frames, descriptors and GGUF's strings, and those on the memory of pickles and the inflation of
a zip member, are tested with their formats."""

import json
import os
import pickle
import re
import struct
import tarfile
import zipfile

import numpy as np
import pytest
from helpers import (
    FIXTURES,
    ROOT,
    SANITIZED,
    capped,
    refusal,
    report,
    run,
    write_arrays,
    write_document,
    write_header,
)

LONG = "n" * 1_000_000
PRINTS = FIXTURES / "core" / "prints.safetensors"
large = pytest.mark.skipif(SANITIZED, reason="memory cannot be capped, and it would take minutes")


def refused(path, command="summary"):
    line = refusal(command, path, preexec_fn=capped)
    assert path.name in line
    return line


def info(path):
    return report("info", path, status=None, preexec_fn=capped)


def write(path, content, size=None):
    """With a size, the rest of the file is a hole."""
    with path.open("wb") as file:
        file.write(content)
        file.truncate(size)
    return path


def varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def field(number, *parts):
    data = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    return varint(number << 3 | 2) + varint(len(data)) + data


def onnx(folder, *parts, after=b""):
    return write(folder / "m.onnx", b"\x08\x0a" + field(7, *parts) + field(8, b"\x10\x12") + after)


def node(kind, inputs, output, *more):
    ports = [field(1, name) for name in inputs.split()]
    return field(1, *ports, field(2, output), field(4, kind), *more)


def graph(folder, op=None, value=None):
    ops = [{"type": "Relu", "inputs": ["x"], "outputs": ["y"], **(op or {})}]
    content = {"inputs": ["x"], "ops": ops, "values": [{"name": "x", **(value or {})}]}
    return write_document(folder / "m.json", graph=content)


def test_the_manual_has_every_limit():
    header = (ROOT / "src" / "base" / "limits.h").read_text().replace("INT64_C(1)", "1")
    found = re.findall(r"^#define LIMIT_\w+\s+\(?(\d+)(?: << (\d+))?", header, re.M)
    manual = re.findall(r"^\|[^|]+\| ([\d,]+) \|", (ROOT / "docs" / "limits.md").read_text(), re.M)
    assert len(found) == header.count("#define")
    assert sorted(manual) == sorted(f"{int(base) << int(shift or 0):,}" for base, shift in found)


def test_no_limit_is_defined_elsewhere():
    sources = [path for folder in ("src", "ui") for path in (ROOT / folder).rglob("*.[ch]")]
    assert [path.name for path in sources if b"#define LIMIT_" in path.read_bytes()] == ["limits.h"]


@pytest.mark.parametrize(
    "tensor, limit",
    [
        ({"shape": [1] * 33}, "32"),
        ({"shape": [2**20, 2**20, 2]}, "1,099,511,627,776 elements"),
        ({"shape": [2**40, 0, 2**40]}, "1,099,511,627,776 elements"),
        ({"dtype": LONG}, "1,000 bytes"),
        ({"device": LONG}, "1,000 bytes"),
    ],
    ids=["rank", "elements", "empty", "dtype", "device"],
)
def test_a_tensor(tmp_path, tensor, limit):
    path = write_document(tmp_path / "m.json", tensors=[{"path": "w", **tensor}])
    assert f"limit of {limit}" in refused(path)


@pytest.mark.parametrize(
    "counts, limit", [((4_000_001, 0), "4,000,000 tensors"), ((0, 100_001), "100,000 keys")]
)
def test_the_counts_of_a_gguf_header(tmp_path, counts, limit):
    path = write(tmp_path / "m.gguf", b"GGUF" + struct.pack("<IQQ", 3, *counts), 10**9)
    assert f"limit of {limit}" in refused(path)


@pytest.mark.parametrize("count", [1000, 1001])
def test_optimizers(tmp_path, count):
    """One for each parameter, as when they step during the backward pass."""
    write_arrays(tmp_path / "model.safetensors", {f"w{i}": (2,) for i in range(count)})
    saved = [
        {
            "state": {0: {"exp_avg": np.full(2, i, "f4")}},
            "param_groups": [{"params": [0], "param_names": [f"w{i}"]}],
        }
        for i in range(count)
    ]
    (tmp_path / "optimizer.pkl").write_bytes(pickle.dumps({"optimizers": saved}))
    assert report("show", tmp_path, "w999@exp_avg")["values"] == [999, 999]
    every = run("stats", tmp_path, "*@exp_avg", "--json", status=None)
    assert len(json.loads(every.stdout)["tensors"]) == 1000
    assert ("past the limit of 1,000" in every.stderr) == (count > 1000)
    if count > 1000:
        assert "past the limit of 1,000" in refusal("show", tmp_path, "w1000@exp_avg")


def test_the_parts_of_a_split_gguf(tmp_path):
    key = struct.pack("<Q", 11) + b"split.count" + struct.pack("<Ii", 5, 100_001)
    path = write(tmp_path / "m.gguf", b"GGUF" + struct.pack("<IQQ", 3, 0, 1) + key)
    assert "limit of 100,000 files" in refused(path)


@pytest.mark.parametrize(
    "start, limit",
    [
        (struct.pack("<Q", 100_000_001) + b"{", "100,000,000"),
        (b'{"tenscope": 1', "1,000,000,000 bytes of JSON"),
        (b"\x93NUMPY\2\0" + struct.pack("<I", 1_000_001), "1,000,000 bytes"),
        (b"\x08\x0a:\2\n\0\x12" + varint(100_000_001), "100,000,000 bytes"),
    ],
    ids=["safetensors", "document", "npy", "onnx"],
)
def test_a_huge_header_is_not_read(tmp_path, start, limit):
    assert f"limit of {limit}" in refused(write(tmp_path / "m", start, 1_000_000_001))


def test_shards(tmp_path):
    places = {str(i): str(i) for i in range(100_001)}
    path = write(tmp_path / "m.index.json", json.dumps({"weight_map": places}).encode())
    assert "limit of 100,000 files" in refused(path)


def test_a_shard_under_many_names_is_read_once(tmp_path):
    write_arrays(tmp_path / "a", {f"w{i}": (1,) for i in range(1000)})
    places = {f"w{i}": "./" * (i // 30) + "." + "/" * (1 + i % 30) + "a" for i in range(1000)}
    path = write(tmp_path / "m.index.json", json.dumps({"weight_map": places}).encode())
    found = info(path)
    assert (found["totals"]["tensors"], len(found["files"]), found["mismatches"]) == (1000, 1, [])


@large
def test_ops(tmp_path):
    assert "limit of 8,000,000 ops" in refused(onnx(tmp_path, field(1) * 8_000_001))


def test_names_stay_whole_past_the_levels_of_modules(tmp_path):
    name = "a." * 300_000 + "w"
    path = write_arrays(tmp_path / "m.safetensors", {name: (1,)})
    assert report("summary", path, preexec_fn=capped)["tensors"][0]["path"] == name
    modules = report("dump", path, preexec_fn=capped)["modules"]
    assert max(module["path"].count("a") for module in modules) == 256


@large
def test_modules(tmp_path):
    names = [f"{i}." + "a." * 249 + "w" for i in range(16_010)]
    path = write_arrays(tmp_path / "m.safetensors", dict.fromkeys(names, (0,)))
    assert "limit of 4,000,000 modules" in info(path)["notes"][0]
    rows = report("summary", path, preexec_fn=capped)["tensors"]
    # The names that stayed joined are the root's own, and so come first.
    assert [row["path"] for row in rows] == names[16_000:] + names[:16_000]


def test_metadata_says_where_its_levels_end(tmp_path):
    metadata = {"a": json.loads("[" * 300 + "]" * 300)}
    found = info(write_document(tmp_path / "m.json", metadata=metadata))["metadata"]
    assert "nested past the limit of 256 levels" in json.dumps(found)


@pytest.mark.parametrize(
    "metadata",
    [{"a." * 1_000_000: {}}, {LONG: {str(i): {} for i in range(20_000)}}],
    ids=["dots", "children"],
)
def test_a_long_key_of_the_metadata(tmp_path, metadata):
    path = write_document(tmp_path / "m.json", metadata=metadata, tensors=[{"path": f"{LONG}.w"}])
    assert len(report("summary", path, preexec_fn=capped)["tensors"]) == 1


@large
def test_many_modalities(tmp_path):
    tensors = [{"path": f"modality_submodules.m{i}.encoders.e.w"} for i in range(50_000)]
    path = write_document(tmp_path / "m.json", tensors=tensors)
    assert run("tree", path, "--modalities", preexec_fn=capped).stdout.count("Encoders") == 50_000


def test_problems_are_few_and_short(tmp_path):
    inputs = [field(1, f"x{i}") for i in range(2000)]
    problems = info(onnx(tmp_path, field(1, field(3, LONG * 2), *inputs)))["problems"]
    assert len(problems) == 1001 and "limit of 1,000" in problems[-1]
    assert len(problems[0]) < 1024 and problems[0].endswith("reads 'x0', which nothing defines")


def test_attributes_in_a_document(tmp_path):
    attributes = {str(i): {"type": "graph", "value": {}} for i in range(1001)}
    assert "limit of 1,000 attributes" in refused(graph(tmp_path, op={"attributes": attributes}))


def test_attributes_in_onnx(tmp_path):
    attribute = field(1, "a") + b"\x18\1"
    node = field(1, field(4, "F"), field(5, attribute) * 1001)
    assert "limit of 1,000 attributes" in refused(onnx(tmp_path, node))
    function = field(25, field(1, "F"), field(11, attribute) * 1001)
    assert "limit of 1,000 attributes" in refused(onnx(tmp_path, field(1), after=function))


def test_arguments_in_an_exported_program(tmp_path):
    program = {"graph_module": {"graph": {"nodes": [{"inputs": [{}] * 1001}]}}}
    with zipfile.ZipFile(tmp_path / "m.pt2", "w") as archive:
        archive.writestr("m/archive_format", "pt2")
        archive.writestr("m/models/model.json", json.dumps(program))
    assert "limit of 1,000 arguments" in refused(tmp_path / "m.pt2")


def test_a_long_text_attribute_is_shown_as_its_length(tmp_path):
    path = onnx(tmp_path, field(1, field(4, "F"), field(5, field(1, "a"), field(4, LONG * 2))))
    assert "(2,000,000 bytes)" in run("dump", path, preexec_fn=capped).stdout


@pytest.mark.parametrize(
    "parts",
    [{"value": {"shape": [LONG]}}, {"value": {"device": LONG}}, {"op": {"device": LONG}}],
    ids=["size", "value", "op"],
)
def test_a_long_word_that_every_value_would_inherit(tmp_path, parts):
    assert "limit of 1,000 bytes" in refused(graph(tmp_path, **parts), "plan")


def doubling(folder, leaf):
    """Each function calls the next twice, so the last op is to run 2^40 times."""
    calls = [
        [{"type": "F", "function": i + 1, "inputs": ["x"], "outputs": [name]} for name in "yz"]
        for i in range(-1, 40)
    ]
    functions = [{"inputs": ["x"], "ops": ops} for ops in calls[1:]]
    functions.append({"inputs": ["x"], "ops": [{"inputs": ["x"], "outputs": ["y"], **leaf}]})
    content = {"inputs": ["x"], "ops": calls[0], "functions": functions}
    content["values"] = [{"name": "x", "dtype": "f32", "shape": [2]}]
    return write_document(folder / "m.json", graph=content)


@pytest.mark.parametrize(
    "leaf",
    [
        {"type": "Relu"},
        {"type": LONG * 4},
        {"type": "Einsum", "attributes": {"equation": " " * 2_000_000 + "i->i"}},
        {"type": "TfIdfVectorizer", "attributes": {"ngram_indexes": [1] * 500_000}},
    ],
    ids=["plain", "type", "text", "list"],
)
def test_calls_that_double_at_each_level(tmp_path, leaf):
    assert "≥" in run("plan", doubling(tmp_path, leaf), preexec_fn=capped).stdout


def test_a_size_with_a_long_name_is_unknown_in_onnx(tmp_path):
    shape = field(2, field(1, field(2, LONG)), field(1, field(2, "n" * 1000)))
    path = onnx(tmp_path, field(11, field(1, "x"), field(2, field(1, b"\x08\1", shape))))
    assert report("graph", path)["values"][0]["shape"] == [None, "n" * 1000]


@pytest.mark.parametrize(
    "globs, limit", [("w " * 257, "256 globs"), (LONG, "32,768 bytes")], ids=["globs", "bytes"]
)
def test_frozen_globs(tmp_path, globs, limit):
    path = write_header(tmp_path / "m.safetensors", {"__metadata__": {"tenscope.frozen": globs}})
    assert f"limit of {limit}" in info(path)["notes"][0]


def test_sizes_that_depend_on_a_long_tensor_are_unknown(tmp_path):
    def chosen(count):
        """A tensor whose one size is the first of `count` twos."""
        twos = field(5, field(1, "value_ints"), field(8, b"\2" * count))
        zero = field(5, field(1, "value_ints"), field(8, b"\0"))
        nodes = [node("Constant", "", "twos", twos), node("Constant", "", "zero", zero)]
        nodes += [node("Gather", "twos zero", "size"), node("ConstantOfShape", "size", "y")]
        return report("graph", onnx(tmp_path, *nodes), preexec_fn=capped)["values"][-1]["shape"]

    assert (chosen(64), chosen(65)) == ([2], [None])


def test_sizes_that_inference_works_out(tmp_path):
    """Each Add makes 64 new expressions."""
    parts = [node("Concat", "a.shape b.shape", "0", field(5, field(1, "axis"), b"\x18\0"))]
    for name in "ab":
        shape = field(2, *(field(1, field(2, f"{name}{i}")) for i in range(32)))
        parts.append(field(11, field(1, name), field(2, field(1, b"\x08\1", shape))))
        parts.append(node("Shape", name, f"{name}.shape"))
    for i in range(1, 22_001):
        parts.append(node("Add", f"{i - 1} 0", str(i)))
        if i in (1, 22_000):
            parts.append(node("Split", str(i), f"half{i}", field(2, f"rest{i}")))
            parts.append(node("ConstantOfShape", f"half{i}", f"y{i}"))
    found = report("graph", onnx(tmp_path, *parts), preexec_fn=capped)["values"]
    shapes = {value["name"]: value["shape"] for value in found}
    assert shapes["y1"][31] == "2*a31" and not any(shapes["y22000"] or [])


@pytest.mark.parametrize("words", [32_768, 32_769])
def test_the_inputs_of_a_packed_weight(tmp_path, words):
    pieces = {"qweight": (words, 8), "qzeros": (1, 1)}
    arrays = {name: np.zeros(shape, "i4") for name, shape in pieces.items()}
    found = info(write_arrays(tmp_path / "m.safetensors", {**arrays, "scales": (1, 8)}))
    assert ("limit of 262,144 inputs" in found["notes"][0]) == (words > 32_768)
    assert found["totals"]["tensors"] == (3 if words > 32_768 else 1)


@pytest.mark.parametrize("size", [4096, 4097])
def test_a_quant_state(tmp_path, size):
    state = json.dumps({"blocksize": 64, "shape": [8, 8]}).ljust(size).encode()
    arrays = {"weight": np.zeros((32, 1), "u1"), "weight.absmax": (1,), "weight.quant_map": (16,)}
    arrays["weight.quant_state.bitsandbytes__nf4"] = np.frombuffer(state, "u1")
    found = info(write_arrays(tmp_path / "m.safetensors", arrays))
    assert ("limit of 4,096 bytes" in str(found["notes"])) == (size > 4096)
    assert found["totals"]["tensors"] == (4 if size > 4096 else 1)


def test_the_text_of_a_pickle(tmp_path):
    content = pickle.dumps({"long": LONG * 10, "longer": LONG * 10 + "n"})
    found = info(write(tmp_path / "m.pkl", content))["metadata"]
    assert found["long"] == LONG * 10 and "limit of 10,000,000 bytes" in found["longer"]


def test_the_lists_of_a_pickle(tmp_path):
    found = info(write(tmp_path / "m.pkl", pickle.dumps({"a": [1] * 100_001, "b": [2] * 17})))
    assert [len(found["metadata"][key]) for key in "ab"] == [100_000, 16]
    assert "limit of 100,000 items" in found["notes"][0]


def test_torchscript_code(tmp_path):
    path = tmp_path / "m.pt"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        weight = pickle.dumps({"weight": np.ones(2)}, 2)[2:-1]
        archive.writestr("m/data.pkl", b"\x80\2c__torch__\nNet\n)\x81" + weight + b"b.")
        archive.writestr("m/constants.pkl", pickle.dumps((), 2))
        archive.writestr("m/code/__torch__.py", os.urandom(2_100_000))
        archive.filelist[-1].file_size = 200_000_001
    found = info(path)
    assert found["totals"]["tensors"] == 1 and "limit of 200,000,000 bytes" in found["notes"][0]


def test_small_members_that_inflate_hugely_share_one_allowance(tmp_path):
    with zipfile.ZipFile(tmp_path / "m.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in "abc":
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, np.ones(2))
            archive.filelist[-1].file_size = 8_000_000
    found = info(tmp_path / "m.npz")
    assert found["totals"]["tensors"] == 2 and "c.npy inflates" in found["problems"][0]


def test_options():
    name = report("summary", PRINTS)["tensors"][0]["path"]
    assert "40" in refusal("show", PRINTS, name, "--precision=41")
    assert re.search("1,?000,?000", refusal("show", PRINTS, name, "--line-width=1000001"))
    assert "limit of 40" in refusal("diff", PRINTS, PRINTS, *["--rename=a=b"] * 41)


@large
def test_a_part_for_each_of_many_files(tmp_path):
    np.save(tmp_path / "array.npy", np.zeros(3, np.float32))
    with tarfile.open(tmp_path / "m.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
        archive.add(tmp_path / "array.npy", "array")
        for number in range(40_000):
            link = tarfile.TarInfo(f"w{number}.npy")
            link.type, link.linkname = tarfile.LNKTYPE, "array"
            archive.addfile(link)
    assert "120,000 params" in run("summary", tmp_path / "m.tar", preexec_fn=capped).stdout
