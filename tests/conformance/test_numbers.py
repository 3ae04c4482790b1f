"""stats, check and diff against PyTorch and gguf-py, and on real models."""

import shutil

import gguf
import numpy as np
import pytest
import torch
from downloads import download
from helpers import report
from safetensors.torch import load_file, save_file

KINDS = gguf.GGMLQuantizationType


def assert_stats(row, values):
    values = values.double()
    assert (row["min"], row["max"]) == (values.min().item(), values.max().item())
    assert row["zeros"] == (values == 0).sum()
    assert row["mean"] == pytest.approx(values.mean().item(), abs=1e-6 * values.std().item())
    assert row["std"] == pytest.approx(values.std().item(), rel=1e-5)


@pytest.mark.parametrize("name", ["bfloat16", "float16", "float8_e4m3fn", "float8_e5m2", "int8"])
def test_stats_of_torch_types(tmp_path, name):
    torch.manual_seed(0)
    tensor = (torch.randn(700, 999) * 9).to(getattr(torch, name))
    save_file({"x": tensor}, tmp_path / "m.safetensors")
    assert_stats(report("stats", tmp_path / "m.safetensors")["tensors"][0], tensor)


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.mark.parametrize("name", ["Q4_0", "Q5_0", "Q8_0", "Q4_K", "Q5_K", "Q6_K", "Q3_K", "IQ4_NL"])
def test_stats_of_blocks(tmp_path, name):
    kind, rng = KINDS[name], np.random.default_rng(0)
    blocks = rng.integers(0, 256, (20_000, gguf.GGML_QUANT_SIZES[kind][1]), dtype=np.uint8)
    with np.errstate(all="ignore"):
        blocks = blocks[np.isfinite(gguf.dequantize(blocks, kind)).all(axis=1)]
    writer = gguf.GGUFWriter(tmp_path / "m.gguf", "test")
    writer.add_tensor("x", blocks, raw_dtype=kind)
    finish(writer)
    row = report("stats", tmp_path / "m.gguf")["tensors"][0]
    assert_stats(row, torch.tensor(gguf.dequantize(blocks, kind)))


def test_a_tied_name_that_one_format_leaves_out_is_harmless(tmp_path):
    weight = torch.randn(4, 4)
    torch.save({"embed.weight": weight, "lm_head.weight": weight}, tmp_path / "m.pt")
    save_file({"embed.weight": weight}, tmp_path / "m.safetensors")
    (row,) = report("diff", tmp_path / "m.pt", tmp_path / "m.safetensors")["removed"]
    assert (row["path"], row["harmless"]) == ("lm_head.weight", True)


def weights(repository):
    return download(repository, "model.safetensors") / "model.safetensors"


@pytest.mark.parametrize(
    "repository", ["timm/resnet18.a1_in1k", "sentence-transformers/all-MiniLM-L6-v2"]
)
def test_real_models_pass_without_noise(repository):
    assert report("check", weights(repository), "--strict")["findings"] == []


def test_faults_planted_in_a_real_model(tmp_path):
    original = weights("sentence-transformers/all-MiniLM-L6-v2")
    tensors = load_file(shutil.copy(original, tmp_path / "copy.safetensors"))
    tuned = {name for name in tensors if name.startswith(("encoder.layer.1.", "encoder.layer.4."))}
    tensors.update({name: tensors[name] * 1.001 for name in tuned})
    save_file(tensors, tmp_path / "tuned.safetensors")
    rows = report("diff", original, tmp_path / "tuned.safetensors", status=1)["tensors"]
    assert {row["path"] for row in rows[: len(tuned)]} == tuned
    assert {row["status"] for row in rows[len(tuned) :]} == {"same"}
    name = "encoder.layer.3.output.dense.weight"
    tensors[name][300, 1234] = torch.nan
    save_file(tensors, tmp_path / "nan.safetensors")
    (found,) = report("check", tmp_path / "nan.safetensors", status=1)["findings"]
    assert (found["rule"], found["path"], found["index"]) == ("nan", name, [300, 1234])
