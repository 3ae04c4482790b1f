"""Folders that transformers wrote, and real downloads."""

import numpy as np
import pytest
import torch
import transformers
from downloads import download
from helpers import ROOT, output, report, tensors, values
from safetensors.torch import load_file


def assert_same_tensors(source, expected, every=1):
    rows = tensors(source)
    assert {name: row["shape"] for name, row in rows.items()} == {
        name: list(tensor.shape) for name, tensor in expected.items()
    }
    totals = report("summary", source)["totals"]
    assert totals["params"] == sum(tensor.numel() for tensor in expected.values())
    assert totals["bytes"] == sum(tensor.nbytes for tensor in expected.values())
    for name in list(expected)[::every]:
        tensor = expected[name]
        np.testing.assert_array_equal(values(source, name), tensor.double().numpy(), name)
        assert output("show", source, name).startswith(torch._tensor_str._tensor_str(tensor, 0))


def test_a_sharded_variant_of_a_multimodal_model(tmp_path):
    small = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.LlavaConfig(
        vision_config={"model_type": "clip_vision_model", "num_hidden_layers": 1, **small},
        text_config={"model_type": "llama", "num_hidden_layers": 2, "vocab_size": 32, **small},
    )
    torch.manual_seed(0)
    model = transformers.LlavaForConditionalGeneration(config).bfloat16()
    model.save_pretrained(tmp_path, max_shard_size="20KB", variant="bf16")
    shards = sorted(tmp_path.glob("*.safetensors"))
    assert len(shards) > 1
    assert_same_tensors(tmp_path, {k: v for path in shards for k, v in load_file(path).items()})
    tree = output("tree", tmp_path, "--modalities")
    assert tree.startswith(f"LlavaForConditionalGeneration ({model.num_parameters():,} params")
    assert "vision_tower: CLIPVisionModel" in tree
    assert "Language Model: LlamaForCausalLM" in tree


@pytest.mark.parametrize("name", ["openai/whisper-tiny", "sentence-transformers/all-MiniLM-L6-v2"])
def test_real_downloads(name):
    folder = download(name, "model.safetensors", "config.json")
    assert_same_tensors(folder, load_file(f"{folder}/model.safetensors"), every=7)


def test_the_sample_is_the_same_model_in_each_format():
    expected = load_file(ROOT / "data" / "digits" / "model.safetensors")
    for name in ("digits", "digits.pt"):
        assert_same_tensors(ROOT / "data" / name, expected, every=5)
