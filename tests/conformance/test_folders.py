"""Folders that transformers wrote, and real downloads."""

import json
import os
import runpy
import shutil
import subprocess
from unittest import mock

import huggingface_hub.constants
import joblib
import numpy as np
import pytest
import torch
import transformers
from downloads import download
from helpers import BINARY, ROOT, output, refusal, report, tensors, values, write_arrays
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


def tiny_gpt(layers):
    config = transformers.GPT2Config(
        n_layer=layers, n_embd=8, n_head=1, vocab_size=16, n_positions=8
    )
    return transformers.GPT2Model(config)


def test_the_weights_that_a_config_names_are_those_that_transformers_loads(tmp_path):
    tiny_gpt(1).save_pretrained(tmp_path / "other")
    tiny_gpt(2).save_pretrained(tmp_path / "m")
    (tmp_path / "m" / "model.safetensors").rename(tmp_path / "m" / "tuned.safetensors")
    shutil.copy(tmp_path / "other" / "model.safetensors", tmp_path / "m")
    path = tmp_path / "m" / "config.json"
    config = {**json.loads(path.read_text()), "transformers_weights": "tuned.safetensors"}
    path.write_text(json.dumps(config))
    loaded = transformers.GPT2Model.from_pretrained(tmp_path / "m")
    assert_same_tensors(tmp_path / "m", loaded.state_dict(), every=9)
    archive = shutil.make_archive(tmp_path / "m", "zip", tmp_path, "m")
    assert_same_tensors(archive, loaded.state_dict(), every=9)


@pytest.mark.parametrize(
    "variables",
    [
        {},
        {"XDG_CACHE_HOME": "~/x"},
        {"HF_HOME": "~/h", "XDG_CACHE_HOME": "~/x"},
        {"HF_HOME": "$HOME/${PLACE}/$NOT_SET_ANYWHERE", "PLACE": "p"},
        {"HUGGINGFACE_HUB_CACHE": "~/old", "HF_HOME": "~/h"},
        {"HF_HUB_CACHE": "~/new/", "HUGGINGFACE_HUB_CACHE": "~/old"},
        {"HF_HUB_CACHE": "relative/$PLACE-1", "PLACE": "p"},
        {"HF_HUB_CACHE": "~no-such-user/c"},
        {"HF_HUB_CACHE": "", "HF_HOME": "~/h"},
        {"HF_HOME": ""},
        {"XDG_CACHE_HOME": ""},
        {"TRANSFORMERS_CACHE": "~/t"},
    ],
    ids=str,
)
def test_the_cache_is_where_huggingface_hub_has_it(tmp_path, monkeypatch, variables):
    for name in ("HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    env = {**os.environ, "HOME": str(tmp_path / "home"), **variables}
    with mock.patch.dict(os.environ, env):
        cache = runpy.run_path(huggingface_hub.constants.__file__)["HF_HUB_CACHE"]
    write_arrays(tmp_path / cache / "models--a--b/snapshots/aa/model.safetensors", {"w": (7,)})
    found = subprocess.run([BINARY, "tree", "a/b"], env=env, cwd=tmp_path, capture_output=True)
    assert found.stdout.startswith(b"a/b (7 params)"), (cache, found.stderr)


@pytest.mark.parametrize("compress", [0, 3])
def test_a_joblib_file_is_named(tmp_path, compress):
    joblib.dump({"w": np.ones((30, 30))}, tmp_path / "m.pkl", compress=compress)
    assert "joblib" in refusal("tree", tmp_path / "m.pkl").rpartition("m.pkl")[2]
