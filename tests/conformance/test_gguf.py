"""GGUF against the gguf package, and against llama.cpp."""

import ctypes
import subprocess
import sys

import gguf
import numpy as np
import pytest
from converted import convert, llama_tool
from downloads import download
from gguf import GGMLQuantizationType as Type
from gguf.scripts import gguf_convert_endian
from helpers import ROOT, report, tensors, values

DECODED = [kind for kind in gguf.quants._type_traits if kind != Type.BF16]


@pytest.fixture(scope="module")
def ggml():
    folder = llama_tool("llama-quantize").resolve().parent.parent / "lib"
    assert (folder / "libggml-base.so").exists(), "llama.cpp is installed without its libraries"
    return ctypes.CDLL(str(folder / "libggml-base.so"))


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_blocks(path, kind, blocks):
    writer = gguf.GGUFWriter(path, "test")
    writer.add_tensor("t", blocks, raw_dtype=kind)
    finish(writer)
    return path


def random_blocks(kind, *shape):
    size = gguf.GGML_QUANT_SIZES[kind][1]
    rng = np.random.default_rng(int(kind))
    return rng.integers(0, 256, (*shape[:-1], shape[-1] * size), dtype=np.uint8)


def dequantize(blocks, kind):
    with np.errstate(all="ignore"):  # random scales include infinities and NaN
        return gguf.dequantize(blocks, kind)


def assert_same_bits(ours, theirs):
    """Tells -0 from 0, but no NaN from another."""
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    bits = [np.where(np.isnan(x), np.float32(np.nan), x).view(np.uint32) for x in (ours, theirs)]
    np.testing.assert_array_equal(*bits)


@pytest.mark.parametrize("kind", DECODED, ids=lambda kind: kind.name)
def test_random_blocks_and_slices_through_them(tmp_path, kind):
    blocks = random_blocks(kind, 4, 40, 9)
    path, expected = write_blocks(tmp_path / "m.gguf", kind, blocks), dequantize(blocks, kind)
    row = tensors(path)["t"]
    assert (row["dtype"], row["bytes"]) == (kind.name.lower(), blocks.nbytes)
    assert_same_bits(values(path, "t"), expected)
    for index in ("1, 3:7, 13:275", ":, :, 31", "::-1, 5::9, 250:3:-7", "-1, -1, -5:"):
        assert_same_bits(values(path, f"t[{index}]"), eval(f"expected[{index}]"))


@pytest.mark.parametrize("kind", [*DECODED, Type.Q1_0, Type.Q8_K], ids=lambda kind: kind.name)
def test_random_blocks_against_ggml(tmp_path, ggml, kind):
    blocks = random_blocks(kind, 300, 2)
    expected = np.empty((300, 2 * gguf.GGML_QUANT_SIZES[kind][0]), np.float32)
    name = kind.name.lower().replace("_k", "_K")
    getattr(ggml, f"dequantize_row_{name}")(
        blocks.ctypes, expected.ctypes, ctypes.c_int64(expected.size)
    )
    assert_same_bits(values(write_blocks(tmp_path / "m.gguf", kind, blocks), "t"), expected)


def test_q8_1_as_ggml_quantizes_it(tmp_path, ggml, monkeypatch):
    """Nothing decodes it, and gguf has its size wrong. Its scale and codes are those of Q8_0."""
    ggml.ggml_type_size.restype = ctypes.c_size_t
    size = ggml.ggml_type_size(int(Type.Q8_1))
    monkeypatch.setitem(gguf.GGML_QUANT_SIZES, Type.Q8_1, (32, size))
    weights = np.random.default_rng(0).standard_normal((50, 64), np.float32)
    blocks = np.empty((50, 2 * size), np.uint8)
    ggml.quantize_row_q8_1_ref(weights.ctypes, blocks.ctypes, ctypes.c_int64(weights.size))
    expected = gguf.dequantize(gguf.quantize(weights, Type.Q8_0), Type.Q8_0)
    assert_same_bits(values(write_blocks(tmp_path / "m.gguf", Type.Q8_1, blocks), "t"), expected)


@pytest.mark.parametrize("kind", gguf_convert_endian.byteswap_tensors, ids=lambda kind: kind.name)
def test_blocks_turned_big_endian(tmp_path, kind):
    blocks = random_blocks(kind, 6, 2)
    path = write_blocks(tmp_path / "m.gguf", kind, blocks)
    command = [sys.executable, gguf_convert_endian.__file__, path, "big"]
    subprocess.run(command, input=b"YES\n", capture_output=True, check=True)
    assert path.read_bytes()[4:8] == b"\0\0\0\3"
    assert_same_bits(values(path, "t"), dequantize(blocks, kind))


def test_the_codebooks_are_what_their_script_derives():
    derived = subprocess.check_output([sys.executable, ROOT / "scripts/codebooks.py"], text=True)
    assert derived == (ROOT / "src/tensor/blocks/codebooks.c").read_text()


@pytest.fixture(scope="module")
def smol(tmp_path_factory):
    llama_tool("llama-quantize")
    names = ("config.json", "model.safetensors")
    folder = download("HuggingFaceTB/SmolLM2-135M-Instruct", *names)
    return convert(folder, tmp_path_factory.mktemp("smol") / "smol-f16.gguf", "f16")


@pytest.fixture(scope="module")
def smol_q4_k_m(smol):
    path = smol.with_name("smol-q4_k_m.gguf")
    command = [llama_tool("llama-quantize"), smol, path, "Q4_K_M"]
    subprocess.run(command, capture_output=True, check=True)
    return path


def test_a_real_model_quantized_by_llama_cpp(smol_q4_k_m):
    reader, rows = gguf.GGUFReader(smol_q4_k_m), tensors(smol_q4_k_m)
    assert report("summary", smol_q4_k_m)["totals"]["params"] == 134_515_008
    assert {row["dtype"] for row in rows.values()} == {"f32", "q4_k", "q5_0", "q6_k", "q8_0"}
    assert len(rows) == len(reader.tensors)
    for tensor in reader.tensors:
        assert rows[tensor.name]["bytes"] == tensor.n_bytes
        expected = gguf.dequantize(tensor.data, tensor.tensor_type)
        assert_same_bits(values(smol_q4_k_m, tensor.name), expected)


def test_a_real_model_split_by_llama_cpp(smol_q4_k_m, tmp_path):
    options = ["--split-max-tensors", "100", "--no-tensor-first-split"]
    command = [llama_tool("llama-gguf-split"), *options, smol_q4_k_m, tmp_path / "smol"]
    subprocess.run(command, capture_output=True, check=True)
    parts, whole = sorted(tmp_path.iterdir()), report("summary", smol_q4_k_m)
    assert len(parts) == 4
    for part in parts:
        assert report("summary", part)["totals"] == whole["totals"]
    for name in ("blk.0.attn_q.weight", "blk.29.ffn_down.weight"):
        assert_same_bits(values(parts[1], name), values(smol_q4_k_m, name))
