"""The overview, `architecture`, configs that disagree, and --config."""

import itertools
import json
import re

import numpy as np
import pytest
from helpers import output, refusal, report, run, write_arrays, write_document

CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "num_hidden_layers": 3,
    "hidden_size": 24,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "intermediate_size": 40,
    "vocab_size": 200,
    "max_position_embeddings": 2048,
    "tie_word_embeddings": False,
}


def shapes(layers=range(3), rows=200, experts=0):
    found = {"model.embed_tokens.weight": (rows, 24)}
    for i in layers:
        own = {"input_layernorm": (24,), "self_attn.q_proj": (32, 24), "self_attn.o_proj": (24, 32)}
        own |= {"self_attn.k_proj": (16, 24), "self_attn.v_proj": (16, 24)}
        own |= {"mlp.gate": (experts, 24)} if experts else {}
        for mlp in [f"mlp.experts.{e}" for e in range(experts)] or ["mlp"]:
            own |= {f"{mlp}.up_proj": (40, 24), f"{mlp}.down_proj": (24, 40)}
        found |= {f"model.layers.{i}.{name}.weight": shape for name, shape in own.items()}
    return found | {"model.norm.weight": (24,), "lm_head.weight": (rows, 24)}


def folder(path, tensors=None, name="model.safetensors", **changes):
    write_arrays(path / name, tensors or shapes())
    (path / "config.json").write_text(json.dumps(CONFIG | changes))
    return path


def architecture(*arguments):
    return report("info", *arguments)["architecture"]


def test_info_starts_with_the_overview(tmp_path):
    assert output("info", folder(tmp_path)).splitlines()[:2] == [
        "decoder · 3 layers · width 24 · 4 heads, 2 KV · context 2,048 · vocabulary 200",
        "22.4 K params, all active · f32 · 384 B of KV cache a token",
    ]


def section(source, title):
    lines = output("info", source).partition(f"\n{title}\n")[2].splitlines()
    rows = itertools.takewhile(lambda line: line.startswith(" "), lines)
    return dict(re.split(r"  +", row.strip(), maxsplit=1) for row in rows)


def test_info_says_what_a_layer_is_made_of(tmp_path):
    rope = {"rope_theta": 5e5, "rope_scaling": {"rope_type": "yarn", "factor": 4}}
    tensors = shapes() | {f"model.layers.{i}.mlp.gate_proj.weight": (40, 24) for i in range(3)}
    del tensors["lm_head.weight"]
    types = ["sliding_attention", "sliding_attention", "full_attention"]
    changes = {"sliding_window": 16, "layer_types": types, "tie_word_embeddings": True, **rope}
    assert section(folder(tmp_path, tensors, model_type="gemma2", **changes), "Layers") == {
        "attention": "grouped-query · head size 8",
        "window": "sliding · 16 tokens · in 2 of 3 layers",
        "positions": "rotary · base 500,000 · yarn scaling ×4",
        "MLP": "gated · gelu_pytorch_tanh · width 40",
        "norms": "RMSNorm · before and after attention and the MLP",
        "head": "tied to the embedding",
    }


@pytest.mark.parametrize(("given", "shown"), [("relu", "relu"), ("gated-gelu", "gelu_new")])
def test_an_activation_is_read_as_t5_writes_it(tmp_path, given, shown):
    source = folder(tmp_path, model_type="new", feed_forward_proj=given)
    assert section(source, "Layers")["MLP"] == f"{shown} · width 40"


def test_nothing_is_assumed_of_the_layers_of_an_unknown_family(tmp_path):
    unknown = folder(tmp_path, model_type="new", rope_theta=1e4, alibi=True)
    assert set(section(unknown, "Layers")) == {"attention", "MLP"}


@pytest.mark.parametrize("experts", [0, 4])
def test_info_says_where_the_params_are(tmp_path, experts):
    sizes = {name: np.prod(shape) for name, shape in shapes(experts=experts).items()}
    found = section(folder(tmp_path, shapes(experts=experts)), "Params")
    marks = {"embeddings": "embed", "attention": "self_attn", "head": "lm_head"}
    marks |= {"experts": "experts"} if experts else {"MLP": "mlp"}
    assert set(found) == {*marks, "other"}
    for label, mark in marks.items():
        share = sum(size for name, size in sizes.items() if mark in name) / sum(sizes.values())
        assert f" {share:.1%} " in found[label]


def test_nothing_is_said_of_other_tensors(tmp_path):
    path = write_arrays(tmp_path / "a.safetensors", {"fc.weight": (3, 4)})
    assert output("info", path).startswith("Model")
    assert not any(architecture(path).values())


def test_a_bare_checkpoint_has_what_its_shapes_prove_until_it_is_given_a_config(tmp_path):
    path = write_arrays(tmp_path / "bare" / "step.safetensors", shapes())
    known = {key: value for key, value in architecture(path).items() if value and key != "stacks"}
    assert known == {"layers": 3, "width": 24, "vocabulary": 200, "active_params": 22368}
    whole = folder(tmp_path / "whole")
    for config in (whole, whole / "config.json"):
        assert architecture(path, "--config", config) == architecture(whole)


def test_a_given_config_replaces_the_folders(tmp_path):
    wrong = folder(tmp_path / "wrong", num_hidden_layers=9, architectures=["Other"])
    info = report("info", wrong, "--config", folder(tmp_path / "right") / "config.json")
    assert (info["type"], info["mismatches"]) == ("LlamaForCausalLM", [])
    assert info["metadata"]["config"] == CONFIG


@pytest.mark.parametrize("text", [None, "[1]", "{"])
def test_a_given_config_must_be_one(tmp_path, text):
    if text:
        (tmp_path / "given").write_text(text)
    line = refusal("tree", folder(tmp_path / "model"), "--config", tmp_path / "given")
    assert "--config" in line
    assert "given" in line


@pytest.mark.parametrize(
    ("key", "value", "what", "ours", "truth"),
    [
        ("num_hidden_layers", 4, "layers", "layers", 3),
        ("num_hidden_layers", 2, "layers", "layers", 3),
        ("hidden_size", 32, "width", "width", 24),
        ("num_attention_heads", 8, "heads", "heads", 4),
        ("num_key_value_heads", 4, "KV heads", "kv_heads", 2),
        ("head_dim", 16, "head size", "head_size", 8),
        ("vocab_size", 100, "vocabulary", "vocabulary", 200),
        ("vocab_size", 201, "vocabulary", "vocabulary", 200),
    ],
)
def test_the_tensors_win_and_check_tells(tmp_path, key, value, what, ours, truth):
    info = report("info", folder(tmp_path, **{key: value}))
    message = f"{what}: the config says {value}, but the tensors have {truth}"
    assert (info["architecture"][ours], info["mismatches"]) == (truth, [message])
    assert message in run("check", tmp_path, status=1).stdout


def test_an_untied_head_must_be_there(tmp_path):
    headless = {name: shape for name, shape in shapes().items() if "lm_head" not in name}
    assert "not tied" in report("info", folder(tmp_path, headless))["mismatches"][0]
    assert not report("info", folder(tmp_path, headless, tie_word_embeddings=True))["mismatches"]


def test_only_the_chosen_experts_are_active(tmp_path):
    routed = {"model_type": "qwen3_moe", "num_experts": 6, "num_experts_per_tok": 2}
    info = report("info", folder(tmp_path, shapes(experts=5), **routed))
    assert info["architecture"]["active_params"] == info["totals"]["params"] - 3 * 3 * 2 * 40 * 24
    assert info["mismatches"] == ["experts: the config says 6, but the tensors have 5"]


@pytest.mark.parametrize(
    ("tensors", "changes"),
    [
        (shapes(rows=208), {}),
        (shapes(), {"tie_word_embeddings": True}),
        (
            shapes(range(4)) | {"model.layers.3.eh_proj.weight": (24, 48)},
            {"num_nextn_predict_layers": 1},
        ),
        (shapes(), {"num_attention_heads": 6, "pruned_heads": {"0": [1, 2]}}),
        ({name: shape for name, shape in shapes().items() if ".1." in name}, {}),
        ({"base_model.model.model.layers.0.self_attn.q_proj.lora_A.weight": (2, 24)}, {}),
        (shapes() | {"model.layers.0.self_attn.q_proj.weight": np.zeros((32, 3), np.uint32)}, {}),
    ],
    ids=["padded", "tied", "further-token", "pruned", "one-layer", "adapter", "packed"],
)
def test_no_false_alarm(tmp_path, tensors, changes):
    info = report("info", folder(tmp_path, tensors, **changes))
    assert (info["mismatches"], info["architecture"]["layers"]) == ([], 3)


def test_a_lone_shard_is_filled_in_from_the_config(tmp_path):
    name = "model-00001-of-00002.safetensors"
    info = report("info", folder(tmp_path, shapes([0]), name) / name, "--alone")
    found = info["architecture"]
    assert (info["mismatches"], found["layers"], found["active_params"]) == ([], 3, None)
    assert found["cache"]["bytes_per_token"] == 3 * 32 * 4


@pytest.mark.parametrize(
    "changes",
    [
        {"sliding_window": 16},
        {"layer_types": ["full_attention", "new_attention", "full_attention"]},
        {"num_loops": 2},
    ],
)
def test_a_layer_is_not_assumed_to_be_full_attention(tmp_path, changes):
    assert architecture(folder(tmp_path, model_type="new"))["cache"]
    assert architecture(folder(tmp_path, model_type="new", **changes))["cache"] is None


@pytest.mark.parametrize("value", [0, -1, 1e300, 2**31 - 1, "x", [], [[1]], {"a": 1}, None, True])
def test_a_config_of_nonsense_is_survived(tmp_path, value):
    keys = [*CONFIG, "layer_types", "sliding_window", "sliding_window_pattern", "num_experts"]
    keys += ["attn_layer_period", "kv_lora_rank", "mamba_d_state", "text_config", "n_groups"]
    for kept in ({}, {"model_type": "gemma2", "num_hidden_layers": 3}):
        folder(tmp_path, **(dict.fromkeys(keys, value) | kept))
        assert architecture(tmp_path)["width"] == 24


def test_a_document_brings_its_config_as_a_process_does(tmp_path):
    tensors = [{"path": name, "dtype": "bf16", "shape": shape} for name, shape in shapes().items()]
    path = write_document(tmp_path / "a.json", tensors=tensors, metadata={"config": CONFIG})
    assert architecture(path)["cache"]["bytes_per_token"] == 3 * 32 * 2


def test_each_part_of_a_pipeline_is_described(tmp_path):
    folder(tmp_path / "text_encoder")
    write_arrays(tmp_path / "vae" / "diffusion_pytorch_model.safetensors", {"conv.weight": (3, 3)})
    index = {"_class_name": "P", "text_encoder": ["transformers", "L"], "vae": ["diffusers", "V"]}
    (tmp_path / "model_index.json").write_text(json.dumps(index))
    assert output("info", tmp_path).startswith("text_encoder · decoder · 3 layers")
    parts = architecture(tmp_path)["parts"]
    assert [(part["path"], part["layers"]) for part in parts] == [
        ("text_encoder", 3),
        ("vae", None),
    ]
    assert "several parts" in refusal("info", tmp_path, "--config", tmp_path / "text_encoder")


def test_the_stages_of_a_unet_are_no_layers(tmp_path):
    blocks = [f"{side}_blocks.{i}.attentions.0" for side in ("down", "up") for i in range(2)]
    parts = {f"{block}.to_{n}.weight": (8, 8) for block in blocks for n in ("q", "k", "v", "out.0")}
    assert architecture(write_arrays(tmp_path / "a.safetensors", parts))["layers"] is None


def test_a_list_of_lists_is_stages_and_an_upsampler_is_no_language_model(tmp_path):
    layers = [f"encoder.blocks.{stage}.{layer}" for stage in range(3) for layer in range(4)]
    layers += [f"decoder.layers.{layer}" for layer in range(2)]
    parts = {"embeddings.word_embeddings.weight": (100, 8)}
    for layer in layers:
        parts |= {f"{layer}.attention.{n}_proj.weight": (8, 8) for n in "qkvo"}
        parts |= {f"{layer}.mlp.fc1.weight": (16, 8), f"{layer}.mlp.fc2.weight": (8, 16)}
    write_arrays(tmp_path / "model.safetensors", parts)
    (tmp_path / "config.json").write_text('{"model_type": "funnel", "block_sizes": [4, 4, 4]}')
    assert output("info", tmp_path).startswith("encoder · 12 layers in 3 stages · width 8\n")


@pytest.mark.parametrize("is_tied", [True, False])
def test_a_tied_head_leads_to_its_embedding(is_tied, tmp_path):
    tensors = shapes()
    del tensors["lm_head.weight"]
    folder(tmp_path, tensors, tie_word_embeddings=is_tied)
    message = refusal("show", tmp_path, "lm_head.weight[:2, :8]")
    assert ("tied to the embedding; ask for 'model.embed_tokens.weight'" in message) == is_tied
    assert "no tensor" in refusal("show", tmp_path, "lm_head.bias")
