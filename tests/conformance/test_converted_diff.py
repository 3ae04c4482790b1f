"""diff between a model and what llama.cpp's converter makes of it."""

import copy
import json
import subprocess

import gguf
import numpy as np
import pytest
import torch
import transformers
from converted import (
    COMMON,
    DECODERS,
    GROUPED,
    convert,
    converted,
    converter,
    llama_tool,
    randomize,
    tiny,
)
from helpers import output, report, run
from safetensors.torch import load_file, save_file

EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2}
# For each architecture of the table in src/architecture/gguf/conversion.c that DECODERS lacks.
MORE_DECODERS = {
    "arcee": {},
    "bloom": {},
    "cohere": {"model_max_length": 256},
    "cohere2": {"rotary_pct": 1.0},
    "exaone4": {},
    "gemma": {"head_dim": 32},
    "granite": {},
    "granitemoe": {"num_local_experts": 4},
    "ministral3": {},
    "olmo": {},
    "olmoe": EXPERTS,
    "phi": {},
    "qwen2_moe": {**EXPERTS, "moe_intermediate_size": 32, "shared_expert_intermediate_size": 64},
    "smollm3": {},
    "stablelm": {},
    "starcoder2": {},
}
MIXTURES = ["mixtral", "qwen3_moe", "deepseek_v3", "gpt_oss"]


def both_ways(folder, path, *options, status=0):
    forward = report("diff", folder, path, *options, status=status)
    return forward, report("diff", path, folder, *options, status=status)


def assert_same(folder, path, left_out=lambda name: False):
    """Every value of the GGUF file is compared, and only what the test names is not in it."""
    made = ("rope_freqs.weight", "rope_factors_long.weight", "rope_factors_short.weight")
    stored = {t.name: t.n_elements for t in gguf.GGUFReader(path).tensors if t.name not in made}
    forward, backward = both_ways(folder, path)
    for result, key, lone in (forward, "second_path", "removed"), (backward, "path", "added"):
        assert result["differs"] is False and "doubts" not in result
        assert {row["status"] for row in result["tensors"]} == {"same"}
        compared = dict.fromkeys(stored, 0)
        for row in result["tensors"]:
            compared[row[key]] += row["count"]
        assert all(compared[name] and compared[name] % stored[name] == 0 for name in stored)
        assert [row["path"] for row in result[lone] if not left_out(row["path"])] == []
    return forward


def edit(folder, change):
    tensors = load_file(folder / "model.safetensors")
    tensors = {name: tensor.clone() for name, tensor in tensors.items()}
    change(tensors)
    (folder / "model.safetensors").unlink()
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})


def edit_config(folder, **changes):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps({**config, **changes}))


def changed(result):
    return [row for row in result["tensors"] if row["status"] == "changed"]


@pytest.mark.parametrize("family", [*DECODERS, *MORE_DECODERS])
def test_a_conversion_to_f32_is_no_difference(tmp_path, family):
    _, folder, path = converted(family, tmp_path, **MORE_DECODERS.get(family, {}))
    assert_same(folder, path)
    assert output("diff", folder, path).splitlines()[-1].startswith("no difference")


@pytest.mark.parametrize("family", DECODERS)
def test_a_change_in_each_tensor_is_found_at_its_index(tmp_path, family):
    _, folder, path = converted(family, tmp_path)
    rng, places = np.random.default_rng(0), {}

    def plant(tensors):
        for name, tensor in tensors.items():
            places[name] = [int(rng.integers(size)) for size in tensor.shape]
            tensor[tuple(places[name])] += 1

    edit(folder, plant)
    rows = changed(report("diff", folder, path, status=1))
    assert sorted((row["path"], row["max_at"], row["changed"]) for row in rows) == sorted(
        (name, place, 1) for name, place in places.items()
    )

    # The other way round, the indices are those where a new conversion differs from the old.
    new = convert(folder, tmp_path / "new.gguf")
    pairs = zip(gguf.GGUFReader(path).tensors, gguf.GGUFReader(new).tensors, strict=True)
    wanted = [(a.name, at) for a, b in pairs for at in np.argwhere(a.data != b.data).tolist()]
    rows = changed(report("diff", path, folder, status=1))
    assert sorted((row["path"], row["max_at"]) for row in rows) == sorted(wanted)


@pytest.mark.parametrize("family", MIXTURES)
def test_a_change_in_one_expert_is_found_in_that_expert(tmp_path, family):
    model, folder, path = converted(family, tmp_path)
    with torch.no_grad():
        model.model.layers[1].mlp.experts.down_proj[2] *= 1.5
    model.save_pretrained(folder)
    forward, backward = both_ways(folder, path, status=1)
    ((own,), (other,)) = changed(forward), changed(backward)
    assert ".experts.2." in own["path"] or own["part"] == "expert 2"
    assert (own["second_path"], own["second_part"]) == ("blk.1.ffn_down_exps.weight", "expert 2")
    assert (other["part"], other["max_at"][0]) == ("expert 2", 2)
    assert other["relative_l2"] == pytest.approx(0.5)
    assert "blk.1.ffn_down_exps.weight (expert 2)" in output("diff", path, folder, status=1)


@pytest.mark.parametrize("family", MIXTURES[:3])
def test_experts_that_are_fused_on_either_side(tmp_path, monkeypatch, family):
    model, folder, path = converted(family, tmp_path)
    fused = tmp_path / "fused.safetensors"
    save_file(model.state_dict(), fused)
    assert any(name.endswith("experts.gate_up_proj") for name in model.state_dict())
    assert_same(fused, path)
    if family == "deepseek_v3":
        # llama.cpp reads such a file, but this version of its converter does not list the name.
        own = converter().base.gguf
        names = [*own.MODEL_TENSORS[own.MODEL_ARCH.DEEPSEEK2], own.MODEL_TENSOR.FFN_GATE_UP_EXP]
        monkeypatch.setitem(own.MODEL_TENSORS, own.MODEL_ARCH.DEEPSEEK2, names)
        path = convert(folder, tmp_path / "fused.gguf", fuse_gate_up_exps=True)
        assert any("gate_up_exps" in tensor.name for tensor in gguf.GGUFReader(path).tensors)
        assert_same(folder, path)
        assert_same(fused, path)


def test_an_expert_that_one_side_lacks(tmp_path):
    _, folder, path = converted("mixtral", tmp_path)
    edit(folder, lambda tensors: tensors.pop("model.layers.1.block_sparse_moe.experts.1.w2.weight"))
    forward, backward = both_ways(folder, path, status=1)
    for (row,) in forward["added"], backward["removed"]:
        assert (row["path"], row["part"]) == ("blk.1.ffn_down_exps.weight", "expert 1")
    assert changed(forward) == []


def test_gpt_oss_in_mxfp4(tmp_path):
    """Its experts are square, so that no shape tells which way round they are."""
    folder = tmp_path / "model"
    tiny("gpt_oss", intermediate_size=64).save_pretrained(folder)

    def pack(tensors):
        for name in [name for name in tensors if "experts" in name and name.endswith("_proj")]:
            experts, inputs, outputs = tensors.pop(name).shape
            shape = (experts, outputs, inputs // 32)
            tensors[name + "_blocks"] = torch.randint(256, (*shape, 16), dtype=torch.uint8)
            tensors[name + "_scales"] = torch.randint(120, 128, shape, dtype=torch.uint8)

    edit(folder, pack)
    edit_config(folder, quantization_config={"quant_method": "mxfp4"})
    path = convert(folder, tmp_path / "model.gguf")
    assert "mxfp4" in {row["second_dtype"] for row in assert_same(folder, path)["tensors"]}
    _, folder, path = converted("gpt_oss", tmp_path, intermediate_size=64)
    assert_same(folder, path)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_gemmas_norms_in_16_bits_and_its_trimmed_embedding(tmp_path, dtype):
    tiny("gemma3_text").to(dtype).save_pretrained(tmp_path / "model")
    path = convert(tmp_path / "model", tmp_path / "model.gguf", tokens=300)
    (row,) = assert_same(tmp_path / "model", path, lambda name: "embed_tokens" in name)["removed"]
    assert (row["part"], row["harmless"]) == ("last 20 rows", True)


def test_deepseeks_layer_for_further_tokens(tmp_path):
    tiny("deepseek_v3", num_hidden_layers=4).save_pretrained(tmp_path / "model")
    extra = {"model.layers.3.eh_proj.weight": torch.ones(64, 128)}
    extra["model.layers.3.embed_tokens.weight"] = torch.ones(320, 64)
    edit(tmp_path / "model", lambda tensors: tensors.update(extra))
    edit_config(tmp_path / "model", num_hidden_layers=3, num_nextn_predict_layers=1)
    path = convert(tmp_path / "model", tmp_path / "model.gguf")
    assert assert_same(tmp_path / "model", path, lambda name: ".layers.3." in name)["removed"]
    edit_config(tmp_path / "model", num_hidden_layers=4)
    assert report("diff", tmp_path / "model", path, status=1)["differs"]


LLAMA_3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LONG_ROPE = {"rope_type": "longrope", "long_factor": [2.0] * 8, "short_factor": [1.5] * 8}


@pytest.mark.parametrize("family, rope", [("llama", LLAMA_3), ("phi3", LONG_ROPE)])
def test_rotary_factors_that_only_gguf_has(tmp_path, family, rope):
    rope = {**rope, "rope_theta": 1e4, "original_max_position_embeddings": 64}
    _, folder, path = converted(family, tmp_path, rope_parameters=rope)
    added = assert_same(folder, path)["added"]
    assert added and all(row["path"].startswith("rope_") for row in added)


def test_an_output_that_only_one_side_stores_is_held_against_the_embedding(tmp_path):
    _, folder, path = converted("qwen2", tmp_path)
    edit(folder, lambda t: t.update({"lm_head.weight": t["model.embed_tokens.weight"].clone()}))
    assert_same(folder, path)
    twice = convert(folder, tmp_path / "twice.gguf")
    edit(folder, lambda tensors: tensors["lm_head.weight"].mul_(2))
    (row,) = changed(report("diff", folder, path, status=1))
    assert (row["path"], row["second_path"]) == ("lm_head.weight", "token_embd.weight")
    edit(folder, lambda tensors: tensors.pop("lm_head.weight"))
    assert_same(folder, twice)


def test_biases_of_q_and_k_and_a_wrapped_pickle(tmp_path):
    model, _, path = converted("llama", tmp_path, attention_bias=True)
    state = {f"_orig_mod.{name}": tensor for name, tensor in model.state_dict().items()}
    torch.save(state, tmp_path / "model.pt")
    assert_same(tmp_path / "model.pt", path)


T5 = {"d_model": 64, "d_kv": 16, "d_ff": 96, "num_layers": 2, "decoder_start_token_id": 0}
TOWER = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "image_size": 16}
TOWER |= {"num_attention_heads": 4, "patch_size": 4}
VISUAL = {"depth": 1, "hidden_size": 64, "embed_dim": 64, "num_heads": 4, "out_hidden_size": 64}
VISUAL |= {"intermediate_size": 96, "deepstack_visual_indexes": [0]}
OTHERS = {
    "BertForMaskedLM": (COMMON, "cls."),
    "BertModel": (COMMON, "pooler."),
    "BertForSequenceClassification": ({**COMMON, "num_labels": 3}, "pooler."),
    "DistilBertForSequenceClassification": ({**COMMON, "hidden_dim": 96, "num_labels": 3}, "?"),
    "RobertaForSequenceClassification": ({**COMMON, "pad_token_id": 1}, "position_embeddings"),
    "T5ForConditionalGeneration": ({**T5, "vocab_size": 320}, "?"),
    "MT5ForConditionalGeneration": ({**T5, "vocab_size": 320}, "?"),
    "T5EncoderModel": ({**T5, "vocab_size": 320}, "?"),
    "Gemma3ForConditionalGeneration": (
        {"text_config": DECODERS["gemma3_text"], "vision_config": TOWER, "mm_tokens_per_image": 4},
        "vision_tower. multi_modal_projector.",
    ),
    "Qwen2VLForConditionalGeneration": (
        {"text_config": GROUPED, "vision_config": VISUAL},
        "visual.",
    ),
    "Qwen3VLForConditionalGeneration": (
        {"text_config": GROUPED, "vision_config": VISUAL},
        "visual.",
    ),
    "LlavaForConditionalGeneration": (
        {"text_config": GROUPED, "vision_config": TOWER},
        "vision_tower. multi_modal_projector.",
    ),
}


@pytest.mark.parametrize("name", OTHERS)
def test_encoders_pairs_and_the_language_model_of_a_multimodal_one(tmp_path, name):
    settings, left_out = OTHERS[name]
    made = getattr(transformers, name)
    config = made.config_class(**copy.deepcopy(settings))
    randomize(made(config)).save_pretrained(tmp_path / "model")
    path = convert(tmp_path / "model", tmp_path / "model.gguf")
    assert_same(tmp_path / "model", path, lambda own: any(w in own for w in left_out.split()))


def test_an_architecture_that_is_not_known_is_not_paired(tmp_path):
    """The converter gives Nemotron the names of Llama, and adds 1 to its norms."""
    _, folder, path = converted("nemotron", tmp_path)
    for result in both_ways(folder, path, status=1):
        assert result["tensors"] == []
        assert "not translated for 'nemotron'" in result["notes"][0]


def test_another_size_of_the_family_is_reshaped(tmp_path):
    _, folder, _ = converted("deepseek_v3", tmp_path / "a")
    _, _, path = converted("deepseek_v3", tmp_path / "b", v_head_dim=16, moe_intermediate_size=64)
    for result, key in zip(both_ways(folder, path, status=1), ["path", "second_path"], strict=True):
        kinds = {row[key].split(".")[-2] for row in result["reshaped"]}
        assert kinds == {"kv_b_proj", "o_proj", "gate_proj", "up_proj", "down_proj"}


@pytest.mark.parametrize("family", ["llama", "gpt2", "gpt_neox", "deepseek_v3", "gpt_oss"])
def test_the_error_of_a_quantized_and_split_file(tmp_path, family):
    """The converter only moves values, so each tensor's error is that against the f32 file."""
    _, folder, exact = converted(family, tmp_path, hidden_size=256)
    path = tmp_path / "small.gguf"
    for command in (
        [llama_tool("llama-quantize"), exact, path, "Q4_K_M", "1"],
        [llama_tool("llama-gguf-split"), "--split-max-tensors", "10", path, tmp_path / "part"],
    ):
        subprocess.run(command, capture_output=True, check=True)
    originals = {tensor.name: tensor.data for tensor in gguf.GGUFReader(exact).tensors}
    gaps = {
        tensor.name: gguf.dequantize(tensor.data, tensor.tensor_type) - originals[tensor.name]
        for tensor in gguf.GGUFReader(path).tensors
    }
    forward, backward = both_ways(folder, next(tmp_path.glob("part-*")), "--tolerance", 0.2)
    for result, key, part in (forward, "second_path", "second_part"), (backward, "path", "part"):
        assert {row[key] for row in result["tensors"]} == set(gaps)
        for row in result["tensors"]:
            index = int(row[part].removeprefix("expert ")) if part in row else ...
            gap, original = gaps[row[key]][index], originals[row[key]][index]
            assert row["max_difference"] == pytest.approx(np.abs(gap).max(), rel=1e-6)
            if result is forward:
                error = np.linalg.norm(gap) / np.linalg.norm(original)
                assert row["relative_l2"] == pytest.approx(error, rel=1e-4)
    assert run("diff", folder, path, status=1).stderr == ""


def test_gpt2_as_published_has_masks_and_no_prefix(tmp_path):
    model, _, path = converted("gpt2", tmp_path)
    masks = {f"h.{layer}.attn.bias": torch.ones(1, 1, 8, 8) for layer in range(2)}
    save_file(model.transformer.state_dict() | masks, tmp_path / "model.safetensors")
    assert (
        len(assert_same(tmp_path / "model.safetensors", path, masks.__contains__)["removed"]) == 2
    )


def test_an_export_has_its_matrices_transposed(tmp_path):
    model, _, path = converted("llama", tmp_path, use_cache=False)
    torch.onnx.export(model, (torch.tensor([[3, 4, 5]]),), tmp_path / "model.onnx", dynamo=True)
    for result in both_ways(tmp_path / "model.onnx", path, status=None):
        assert [row["status"] for row in result["tensors"]] == ["same"] * len(model.state_dict())
