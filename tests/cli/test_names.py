"""Roles, order and modalities, from names."""

import json

import pytest
from helpers import output, report, tensors, write_arrays

ROLES = {
    "model.embed_tokens.weight": ("embedding", None),
    "model.layers.3.self_attn.q_proj.weight": ("query", 3),
    "model.layers.3.self_attn.q_proj.lora_A.default.weight": ("adapter", 3),
    "model.layers.3.self_attn.v_proj.base_layer.weight": ("value", 3),
    "model.layers.3.self_attn.indexer.wk.weight": (None, 3),
    "model.layers.3.mlp.gate.weight": ("router", 3),
    "model.layers.3.mlp.gate.e_score_correction_bias": ("router", 3),
    "model.layers.3.mlp.experts.7.w1.weight": ("expert", 3),
    "model.layers.3.mlp.shared_experts.up_proj.weight": ("shared_expert", 3),
    "model.layers.4.mlp.experts.gate_up_proj_bias": ("expert", 4),
    "model.layers.5.mlp.gate_proj.weight": ("gate", 5),
    "model.norm.weight": ("norm", None),
    "lm_head.weight": ("head", None),
    "blk.11.attn_output.weight": ("attention_output", 11),
    "blk.11.ffn_down_exps.weight": ("expert", 11),
    "bert.encoder.layer.2.attention.output.dense.bias": ("attention_output", 2),
    "bert.encoder.layer.2.intermediate.dense.weight": ("up", 2),
    "bert.encoder.layer.2.output.dense.weight": ("down", 2),
    "bert.embeddings.position_ids": (None, None),
    "bert.embeddings.word_embeddings.weight": ("embedding", None),
    "h.1.attn.c_proj.weight": ("attention_output", 1),
    "h.1.mlp.c_proj.weight": ("down", 1),
    "decoder.block.4.layer.1.EncDecAttention.k.weight": ("key", 4),
    "decoder.layers.6.self_attention.linear_qkv.weight": ("qkv", 6),
    "blocks.9.attn.proj.weight": ("attention_output", 9),
    "down_blocks.1.attentions.0.transformer_blocks.2.attn2.to_out.0.weight": (
        "attention_output",
        2,
    ),
    "down_blocks.1.attentions.0.transformer_blocks.2.ff.net.2.weight": ("down", 2),
    "tower.cells.8.attn.qkv.weight": ("qkv", 8),
    "layer1.0.bn2.weight": ("norm", None),
    "optimizer.model.layers.3.self_attn.q_proj.weight": (None, 3),
    "odd.weight": (None, None),
}


def write(tmp_path, paths):
    return write_arrays(tmp_path / "m.safetensors", dict.fromkeys(sorted(paths), (2,)))


def test_each_tensor_has_a_role_and_a_layer_or_null(tmp_path):
    rows = tensors(write(tmp_path, ROLES))
    assert {path: (row["role"], row["layer"]) for path, row in rows.items()} == ROLES


ORDERS = {
    "unknown": "stem.conv stem.bn backbone.0.norm1 backbone.0.foo_attn backbone.0.norm2 "
    "backbone.0.foo_mlp final_bar_norm box_head",
    "pair": "src_embed enc.layers.0.a dec.layers.0.a lm_head",
    "gguf": "token_embd blk.0.attn_norm blk.0.attn_q blk.0.attn_k blk.0.attn_v blk.0.attn_output "
    "blk.0.ffn_norm blk.0.ffn_gate blk.0.ffn_up blk.0.ffn_down output_norm output",
    "mixtral": "layers.0.self_attn.q_proj layers.0.post_attention_layernorm "
    "layers.0.block_sparse_moe.gate layers.0.block_sparse_moe.experts.0.w1 "
    "layers.0.block_sparse_moe.experts.0.w3 layers.0.block_sparse_moe.experts.0.w2",
    "llava": "vision_tower.post_layernorm multi_modal_projector.linear_1 "
    "multi_modal_projector.linear_2 language_model.model.norm language_model.lm_head",
    "qwen2-vl": "visual.patch_embed.proj visual.blocks.0.attn.qkv visual.merger.ln_q "
    "visual.merger.mlp.0 model.embed_tokens lm_head",
}


@pytest.mark.parametrize("name", ORDERS)
def test_siblings_stand_in_forward_order(tmp_path, name):
    paths = [f"{module}.weight" for module in ORDERS[name].split()]
    assert list(tensors(write(tmp_path, paths))) == paths


@pytest.mark.parametrize("stable", [False, True])
def test_the_config_says_where_wav2vec2_has_its_norms(tmp_path, stable):
    modules = ["layer_norm", "layers.0.attention.q_proj", "layers.0.layer_norm"]
    paths = [f"encoder.{module}.weight" for module in modules]
    write(tmp_path, paths)
    (tmp_path / "config.json").write_text(json.dumps({"do_stable_layer_norm": stable}))
    assert list(tensors(tmp_path)) == (paths[::-1] if stable else paths)


def test_the_first_gpt_has_its_norms_last(tmp_path):
    paths = [f"h.0.{module}.weight" for module in ("attn.c_attn", "ln_1", "mlp.c_fc", "ln_2")]
    write(tmp_path, paths)
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "openai-gpt"}))
    assert list(tensors(tmp_path)) == paths


def test_sorting_by_name(tmp_path):
    paths = ["head.weight", "head.bias", "layers.2.k.weight", "layers.10.q.weight", "wte.weight"]
    file = write(tmp_path, paths)
    assert list(tensors(file))[0] == "wte.weight"
    assert list(tensors(file, "--sort", "name")) == paths
    assert list(tensors(file, "layers.*", "--sort", "name", "--reverse")) == paths[3:1:-1]
    lines = output("tree", file, "--sort", "name", "--tensors").splitlines()
    assert [line.split()[0].rstrip(":") for line in lines[1:4]] == ["head", "weight", "bias"]


def test_a_decoder_behind_an_image_encoder_is_the_language_model(tmp_path):
    arrays = {
        "encoder.embeddings.patch_embeddings.projection.weight": (4, 3, 2, 2),
        "decoder.model.decoder.embed_tokens.weight": (8, 4),
    }
    root = report("tree", write_arrays(tmp_path / "m.safetensors", arrays), "--modalities")
    (images,), language = root["children"][0]["children"], root["children"][1]
    assert (images["name"], images["params"]) == ("images", 48)
    assert (language["name"], language["params"]) == ("Language Model", 32)


def test_layers_fold_though_keras_numbers_their_dropouts(tmp_path):
    blocks = [f"block_{i}" for i in range(4)]
    ends = ["", "_1", "_2", "_3"]
    document = {
        "tenscope": 1,
        "modules": [{"path": f"{a}.dropout{b}", "type": "Dropout"} for a, b in zip(blocks, ends)],
        "tensors": [{"path": f"{one}.kernel", "dtype": "f32", "shape": [2, 2]} for one in blocks],
    }
    (tmp_path / "m.json").write_text(json.dumps(document))
    assert "block_0-3" in output("tree", tmp_path / "m.json")
