"""The graphs that tenscope builds from checkpoints, run and held to transformers' own outputs and
to PyTorch's count of FLOPs."""

import json
import re
import shutil
from dataclasses import dataclass, field

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from downloads import download
from graph_runner import run_graph
from helpers import output, refusal, report
from safetensors.numpy import load_file, save_file
from torch.utils.flop_counter import FlopCounterMode

BATCH, SEQUENCE, TARGET, VOCABULARY, IMAGE_TOKEN = 2, 13, 7, 50, 49

DECODER = {
    "hidden_size": 32,
    "intermediate_size": 40,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": VOCABULARY,
    "max_position_embeddings": 64,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
ENCODER = {name: value for name, value in DECODER.items() if name != "num_key_value_heads"}
VISION = {
    "hidden_size": 24,
    "intermediate_size": 28,
    "num_hidden_layers": 3,
    "num_attention_heads": 3,
    "image_size": 16,
    "patch_size": 4,
}
GEMMA = {**DECODER, "head_dim": 12, "sliding_window": 4, "query_pre_attn_scalar": 7}
GPT2 = {"n_embd": 32, "n_layer": 3, "n_head": 4, "n_positions": 40, "vocab_size": VOCABULARY}
DEEPSEEK = {
    **DECODER,
    "num_key_value_heads": 4,
    "moe_intermediate_size": 12,
    "n_routed_experts": 12,
    "n_group": 4,
    "topk_group": 2,
    "num_experts_per_tok": 3,
    "first_k_dense_replace": 1,
    "q_lora_rank": 20,
    "kv_lora_rank": 14,
    "qk_rope_head_dim": 8,
    "qk_nope_head_dim": 6,
    "v_head_dim": 10,
}
QWEN_MOE = {**DECODER, "num_experts": 5, "num_experts_per_tok": 2, "moe_intermediate_size": 12}
OSS = {**DECODER, "head_dim": 12, "num_local_experts": 5, "num_experts_per_tok": 2}
DISTIL = {"dim": 32, "hidden_dim": 40, "n_layers": 2, "n_heads": 4, "vocab_size": VOCABULARY}
T5 = {
    "d_model": 32,
    "d_kv": 6,
    "d_ff": 40,
    "num_layers": 2,
    "num_heads": 4,
    "vocab_size": VOCABULARY,
}
T5_TOKENS = {"eos_token_id": 2, "decoder_start_token_id": 3}
PAIR = {
    "d_model": 24,
    "encoder_layers": 2,
    "decoder_layers": 3,
    "encoder_attention_heads": 4,
    "decoder_attention_heads": 3,
    "encoder_ffn_dim": 40,
    "decoder_ffn_dim": 28,
    "vocab_size": VOCABULARY,
    "pad_token_id": 1,
    "bos_token_id": 0,
    "eos_token_id": 2,
    "decoder_start_token_id": 3,
}
WHISPER = {**PAIR, "num_mel_bins": 10, "max_source_positions": 9, "max_target_positions": 20}
CLIP = {"text_config": ENCODER, "vision_config": VISION, "projection_dim": 10}
LLAVA = {
    "text_config": {**DECODER, "model_type": "llama"},
    "vision_config": {**VISION, "image_size": 8, "model_type": "clip_vision_model"},
    "image_token_index": IMAGE_TOKEN,
}

YARN = {"factor": 4.0, "original_max_position_embeddings": 16}
LLAMA3 = {**YARN, "rope_type": "llama3", "low_freq_factor": 0.2, "high_freq_factor": 2.0}
FACTORS = {"short_factor": [1.0, 1.5, 2.0, 3.0], "long_factor": [2.0, 3.0, 5.0, 9.0]}


@dataclass
class Case:
    kind: str  # transformers' class
    config: dict
    written: dict = field(default_factory=dict)  # over the saved config; ... removes a key
    change: object = None  # a function from the saved tensors to others
    in_memory: bool = False  # the tensors are saved by transformers 5's own names
    image_tokens: int = 0
    length: int = SEQUENCE


def old_rope(**keys):
    """As transformers 4 wrote it."""
    return {"rope_parameters": ..., **keys}


def adding(tensors):
    return lambda saved: saved | {name: np.asarray(array) for name, array in tensors.items()}


def renaming(*pairs):
    def rename(name):
        for old, new in pairs:
            name = name.replace(old, new)
        return name

    return lambda saved: {rename(name): array for name, array in saved.items()}


def with_next_token_layer(saved):
    layer = {n.replace(".2.", ".3.", 1): a for n, a in saved.items() if "layers.2." in n}
    own = {"enorm": (32,), "hnorm": (32,), "eh_proj": (32, 64), "shared_head.norm": (32,)}
    own |= {"embed_tokens": (VOCABULARY, 32), "shared_head.head": (VOCABULARY, 32)}
    return saved | layer | {f"model.layers.3.{n}.weight": ones(*s) for n, s in own.items()}


def ones(*shape):
    return np.ones(shape, np.float32)


def in_each_layer(**tensors):
    return adding({name.format(i): array for name, array in tensors.items() for i in range(3)})


CASES = {
    "llama": Case("LlamaForCausalLM", DECODER),
    "llama with biases, a tied head and wide heads": Case(
        "LlamaForCausalLM",
        {**DECODER, "attention_bias": True, "mlp_bias": True, "tie_word_embeddings": True}
        | {"head_dim": 16, "rms_norm_eps": 0.1, "hidden_act": "gelu"},
    ),
    "llama 3": Case("LlamaForCausalLM", DECODER, old_rope(rope_scaling=LLAMA3, rope_theta=50.0)),
    "llama, linear, with old buffers": Case(
        "LlamaForCausalLM",
        {**DECODER, "hidden_act": "relu2"},
        old_rope(rope_scaling={"type": "linear", "factor": 3.0}),
        in_each_layer(**{"model.layers.{}.self_attn.rotary_emb.inv_freq": ones(4)}),
    ),
    **{
        f"llama, dynamic, {name} its context": Case(
            "LlamaForCausalLM",
            {**DECODER, "max_position_embeddings": context},
            old_rope(rope_scaling={"type": "dynamic", "factor": 2.0}),
        )
        for name, context in (("within", 64), ("past", 8))
    },
    "llama with another family's keys": Case(
        "LlamaForCausalLM",
        DECODER,
        {"rms_norm_eps": ..., "norm_eps": 1, "hidden_activation": "relu"},
    ),
    "llama with its embedding kept as its head": Case(
        "LlamaForCausalLM",
        {**DECODER, "tie_word_embeddings": True},
        change=renaming(("model.embed_tokens", "lm_head")),
    ),
    "bart with its embedding kept in its decoder": Case(
        "BartForConditionalGeneration",
        PAIR,
        change=renaming(("model.shared", "model.decoder.embed_tokens")),
    ),
    "clip with the sections that old configs override": Case(
        "CLIPModel",
        CLIP,
        {
            "text_config_dict": {**ENCODER, "hidden_act": "gelu", "num_attention_heads": 2},
            "vision_config_dict": {**VISION, "num_attention_heads": 1},
        },
    ),
    "llama without a head": Case("LlamaModel", DECODER),
    "llama that looks both ways": Case("LlamaModel", DECODER, {"is_causal": False}),
    "llama, classifying": Case("LlamaForSequenceClassification", {**DECODER, "num_labels": 3}),
    "llama, labelling tokens": Case("LlamaForTokenClassification", {**DECODER, "num_labels": 3}),
    "mistral": Case("MistralForCausalLM", {**DECODER, "sliding_window": 5}),
    "mistral without a window": Case("MistralForCausalLM", {**DECODER, "sliding_window": None}),
    "qwen2, partly sliding": Case(
        "Qwen2ForCausalLM",
        {**DECODER, "use_sliding_window": True, "sliding_window": 3, "max_window_layers": 1},
        {"layer_types": ...},
    ),
    "qwen2, yarn": Case(
        "Qwen2ForCausalLM",
        DECODER,
        old_rope(rope_scaling={**YARN, "type": "yarn"}, rope_theta=20.0, sliding_window=3),
    ),
    "qwen3": Case(
        "Qwen3ForCausalLM",
        {**DECODER, "head_dim": 16}
        | {"rope_parameters": {**YARN, "rope_type": "yarn", "attention_factor": 1.3}},
    ),
    "qwen3, answering": Case("Qwen3ForQuestionAnswering", {**DECODER, "head_dim": 6}),
    "gemma2": Case(
        "Gemma2ForCausalLM",
        {**GEMMA, "attn_logit_softcapping": 1.5, "final_logit_softcapping": 2.0},
        {"layer_types": ...},
    ),
    "gemma3": Case(
        "Gemma3ForCausalLM",
        {**GEMMA, "layer_types": ["sliding_attention", "full_attention", "sliding_attention"]},
        {
            "rope_parameters": {
                "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 300.0},
                "sliding_attention": {"rope_type": "default", "rope_theta": 20.0},
            }
        },
    ),
    "gemma3, as first published": Case(
        "Gemma3ForCausalLM",
        GEMMA,
        old_rope(rope_scaling={"rope_type": "linear", "factor": 8.0}, rope_local_base_freq=30.0)
        | {"layer_types": ..., "_sliding_window_pattern": ..., "sliding_window_pattern": 2},
    ),
    "gemma3 that looks both ways": Case(
        "Gemma3TextModel", {**GEMMA, "sliding_window": 6, "use_bidirectional_attention": True}
    ),
    "phi3": Case("Phi3ForCausalLM", {**DECODER, "sliding_window": 6}),
    **{
        f"phi3, longrope, {name}": Case(
            "Phi3ForCausalLM",
            {**DECODER, "hidden_size": 64, "original_max_position_embeddings": original},
            old_rope(rope_scaling={**FACTORS, "type": kind}, partial_rotary_factor=0.5),
        )
        for name, original, kind in (("short", 16, "longrope"), ("long", 8, "su"))
    },
    "olmo2": Case("Olmo2ForCausalLM", DECODER),
    "gpt2": Case("GPT2LMHeadModel", GPT2),
    "gpt2, as first published": Case(
        "GPT2LMHeadModel",
        {**GPT2, "n_inner": 32, "scale_attn_by_inverse_layer_idx": True},
        change=lambda saved: in_each_layer(**{"h.{}.attn.bias": ones(1, 1, 40, 40)})(
            renaming(("transformer.", ""))(saved)
        ),
    ),
    "gpt2, classifying": Case(
        "GPT2ForSequenceClassification", {**GPT2, "pad_token_id": 0, "scale_attn_weights": False}
    ),
    "gpt_neox": Case(
        "GPTNeoXForCausalLM",
        ENCODER,
        old_rope(rotary_pct=0.5, rotary_emb_base=40),
        in_each_layer(
            **{
                "gpt_neox.layers.{}.attention.bias": ones(1, 1, 8, 8) > 0,
                "gpt_neox.layers.{}.attention.masked_bias": ones(),
                "gpt_neox.layers.{}.attention.rotary_emb.inv_freq": ones(2),
            }
        ),
    ),
    "gpt_neox, in series": Case(
        "GPTNeoXForCausalLM",
        {**ENCODER, "use_parallel_residual": False, "hidden_act": "gelu_fast"},
    ),
    "mixtral": Case("MixtralForCausalLM", {**DECODER, "num_local_experts": 4, "sliding_window": 5}),
    "mixtral, stacked": Case(
        "MixtralForCausalLM", {**DECODER, "num_local_experts": 3}, in_memory=True
    ),
    "qwen3_moe": Case("Qwen3MoeForCausalLM", {**QWEN_MOE, "norm_topk_prob": True}),
    "qwen3_moe, partly dense": Case(
        "Qwen3MoeForCausalLM", {**QWEN_MOE, "mlp_only_layers": [1], "hidden_act": "gelu_new"}
    ),
    "deepseek_v3": Case(
        "DeepseekV3ForCausalLM",
        {**DEEPSEEK, "rms_norm_eps": 0.05},
        old_rope(rope_scaling={**YARN, "type": "yarn", "mscale": 1.0, "mscale_all_dim": 0.7})
        | {"num_nextn_predict_layers": 1, "rope_interleave": ...},
        with_next_token_layer,
    ),
    "deepseek_v3 with plain queries": Case(
        "DeepseekV3ForCausalLM",
        {**DEEPSEEK, "q_lora_rank": None, "n_group": 1, "topk_group": 1, "norm_topk_prob": False}
        | {"rope_interleave": False, "n_shared_experts": 2, "attention_bias": True},
        in_memory=True,
    ),
    "gpt_oss": Case("GptOssForCausalLM", {**OSS, "sliding_window": 4, "swiglu_limit": 0.8}),
    "gpt_oss with square experts": Case("GptOssForCausalLM", {**OSS, "intermediate_size": 16}),
    "bert": Case("BertModel", ENCODER),
    "bert, as first published": Case(
        "BertForPreTraining",
        ENCODER,
        change=lambda saved: adding({"bert.embeddings.position_ids": [np.arange(64)]})(
            renaming(("Norm.weight", "Norm.gamma"), ("Norm.bias", "Norm.beta"))(saved)
        ),
    ),
    "bert, with the heads of another task": Case(
        "BertForPreTraining", ENCODER, {"architectures": ["BertForMaskedLM"]}
    ),
    "bert, untied": Case("BertForMaskedLM", {**ENCODER, "tie_word_embeddings": False}),
    "bert as a decoder": Case("BertLMHeadModel", {**ENCODER, "is_decoder": True}),
    **{
        f"{family.lower()} {task}": Case(f"{family}For{task}", {**config, "num_labels": labels})
        for family, config in (
            ("Bert", {**ENCODER, "hidden_act": "relu"}),
            ("Roberta", {**ENCODER, "pad_token_id": 1, "hidden_act": "silu"}),
            ("DistilBert", DISTIL),
        )
        for task, labels in (
            ("MaskedLM", 2),
            ("SequenceClassification", 3),
            ("TokenClassification", 5),
            ("QuestionAnswering", 2),
        )
    },
    "xlm-roberta": Case("XLMRobertaModel", {**ENCODER, "type_vocab_size": 1}),
    "camembert": Case("CamembertForMaskedLM", {**ENCODER, "type_vocab_size": 1}),
    "distilbert": Case("DistilBertModel", DISTIL),
    "vit": Case("ViTModel", {**VISION, "qkv_bias": False, "num_channels": 1}),
    "vit, classifying": Case("ViTForImageClassification", {**VISION, "image_size": 18}),
    "vit by new names": Case(
        "ViTForImageClassification",
        {**VISION, "image_size": [8, 12], "patch_size": [4, 2]},
        in_memory=True,
    ),
    "clip": Case("CLIPModel", CLIP),
    "clip with its own end token": Case(
        "CLIPModel", {**CLIP, "text_config": {**ENCODER, "eos_token_id": 7, "hidden_act": "gelu"}}
    ),
    "clip's text": Case("CLIPTextModel", ENCODER),
    "clip's text, projected": Case("CLIPTextModelWithProjection", ENCODER),
    "clip's vision": Case("CLIPVisionModel", VISION),
    "clip's vision, projected": Case("CLIPVisionModelWithProjection", VISION),
    "t5": Case(
        "T5ForConditionalGeneration",
        {**T5, "relative_attention_num_buckets": 8, "relative_attention_max_distance": 11},
        {"scale_decoder_outputs": ...},
        adding(
            {"decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight": ones(8, 4)}
        ),
    ),
    "t5 1.1": Case(
        "T5ForConditionalGeneration",
        {**T5, "feed_forward_proj": "gated-gelu", "num_decoder_layers": 3},
        {"tie_word_embeddings": False, "scale_decoder_outputs": ...},
        lambda saved: saved | {"lm_head.weight": saved["shared.weight"][::-1].copy()},
    ),
    "t5 1.1, saved anew": Case(
        "T5ForConditionalGeneration",
        {**T5, "feed_forward_proj": "gated-silu", "tie_word_embeddings": False},
    ),
    "t5's encoder": Case("T5EncoderModel", {**T5, "relative_attention_num_buckets": 12}),
    "t5's encoder, past its farthest bucket": Case("T5EncoderModel", T5, length=140),
    "mt5": Case("MT5ForConditionalGeneration", T5),
    "t5, classifying": Case("T5ForSequenceClassification", T5 | T5_TOKENS),
    "t5 without a head": Case("T5Model", T5),
    "bart": Case("BartForConditionalGeneration", {**PAIR, "scale_embedding": True}),
    "bart without a head": Case("BartModel", PAIR),
    "bart, classifying": Case("BartForSequenceClassification", PAIR),
    "bart, answering": Case("BartForQuestionAnswering", PAIR),
    "whisper": Case("WhisperForConditionalGeneration", {**WHISPER, "scale_embedding": True}),
    "whisper without a head": Case("WhisperModel", {**WHISPER, "activation_function": "relu"}),
    "llava": Case("LlavaForConditionalGeneration", LLAVA, image_tokens=4),
    "llava by new names, with two layers' features": Case(
        "LlavaForConditionalGeneration",
        {**LLAVA, "vision_feature_layer": [1, -1], "vision_feature_select_strategy": "full"}
        | {"text_config": {**DECODER, "model_type": "qwen2"}, "multimodal_projector_bias": False},
        in_memory=True,
        image_tokens=5,
    ),
    **{
        f"gemma3 with vision{name}": Case(
            "Gemma3ForConditionalGeneration",
            {
                "text_config": {**GEMMA, "sliding_window": 3, "sliding_window_pattern": 2},
                "vision_config": {**VISION, "vision_use_head": False},
                "mm_tokens_per_image": 4,
                "image_token_index": IMAGE_TOKEN,
            },
            in_memory=in_memory,
            image_tokens=4,
        )
        for name, in_memory in (("", False), (", by new names", True))
    },
}


def save(case, folder):
    """With no weight at its initial 0 or 1, where a mistake would not show."""
    torch.manual_seed(0)
    kind = getattr(transformers, case.kind)
    model = kind(kind.config_class(**json.loads(json.dumps(case.config))))
    for tensor in model.state_dict().values():
        matrix = tensor.dim() > 1
        noise = torch.randn_like(tensor) * (0.2 if matrix else 0.3)
        tensor.copy_(noise if matrix else tensor + noise)
    model.save_pretrained(folder, save_original_format=not case.in_memory)
    config = json.loads((folder / "config.json").read_text()) | case.written
    (folder / "config.json").write_text(json.dumps({k: v for k, v in config.items() if v != ...}))
    if case.change:
        path = folder / "model.safetensors"
        save_file(case.change(load_file(path)), path, {"format": "pt"})


def make_inputs(folder, image_tokens=0, batch=BATCH, length=SEQUENCE):
    """For the inputs that the graph has."""
    rng = np.random.default_rng(0)
    sizes = {"batch": batch, "sequence": length, "target": TARGET}
    inputs = {}
    for value in report("graph", folder)["values"]:
        if value["role"] == "input":
            shape = [sizes.get(dim, dim) for dim in value["shape"]]
            is_index = value["dtype"] == "i64"
            array = rng.integers(8, IMAGE_TOKEN, shape) if is_index else rng.normal(size=shape)
            inputs[value["name"]] = array if is_index else array.astype(np.float32)
    if (ids := inputs.get("input_ids")) is not None:
        for row in range(batch):  # the tokens that some heads look for, in other places in each row
            ids[row, [9 + row, 11 + row]] = 7, 2
            ids[row, 2 + row : 2 + row + image_tokens] = IMAGE_TOKEN
        ids[0, -1] = 0
    if "token_type_ids" in inputs:
        kinds = json.loads((folder / "config.json").read_text()).get("type_vocab_size")
        inputs["token_type_ids"] = ids % kinds if kinds else (ids == IMAGE_TOKEN).astype(np.int64)
    return inputs


def compare(folder, inputs, packed=None):
    """`packed` is a folder of the same weights, whose graph is run in place of this one's."""
    kind = json.loads((folder / "config.json").read_text())["architectures"][0]
    model = getattr(transformers, kind).from_pretrained(
        folder, attn_implementation="eager", experts_implementation="eager", dtype=torch.float32
    )
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        theirs = model(**{name: torch.from_numpy(array) for name, array in inputs.items()})
    saved = {} if packed else safetensors.torch.load_file(folder / "model.safetensors")
    ran = run_graph(packed or folder, inputs, read={n: t.float() for n, t in saved.items()}.get)

    assert next(iter(theirs.keys())) in ran.outputs
    for name, ours in ran.outputs.items():
        expected = theirs[name].numpy()
        assert ours.shape == expected.shape
        assert np.abs(ours - expected).max() <= 2e-4 * np.abs(expected).max(), name
    assert ran.product_flops == counter.get_total_flops()


@pytest.mark.parametrize("name", CASES)
def test_the_graph_computes_what_transformers_does(name, tmp_path):
    case = CASES[name]
    save(case, tmp_path)
    compare(tmp_path, make_inputs(tmp_path, case.image_tokens, length=case.length))


def test_a_layer_that_predicts_further_tokens_is_said_not_to_run(tmp_path):
    save(CASES["deepseek_v3"], tmp_path)
    assert "not run: model.layers.3" in report("graph", tmp_path)["provenance"]
    config = json.loads((tmp_path / "config.json").read_text())
    config |= {"num_nextn_predict_layers": 0, "num_mtp_layers": 0}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert "layers" in refusal("graph", tmp_path)


def test_the_pooling_head_of_a_vision_tower_is_said_not_to_run(tmp_path):
    case = CASES["gemma3 with vision"]
    save(Case(case.kind, case.config | {"vision_config": VISION}), tmp_path)
    assert re.search(
        r"not run: vision_tower\.(\w+\.)?head$", report("graph", tmp_path)["provenance"]
    )


def test_metas_names_come_with_rows_that_turn_in_pairs(tmp_path):
    plain, meta = tmp_path / "plain", tmp_path / "meta"
    save(CASES["llama"], plain)
    shutil.copytree(plain, meta)
    weights = load_file(plain / "model.safetensors")
    for name, weight in weights.items():
        if "q_proj" in name or "k_proj" in name:  # the converter's permutation, backwards
            weights[name] = weight.reshape(-1, 2, 4, 32).swapaxes(1, 2).reshape(weight.shape)
    rename = renaming(("self_attn", "attention"), ("q_proj", "wq"), ("k_proj", "wk"))
    save_file(rename(weights), meta / "model.safetensors")
    compare(plain, make_inputs(plain), meta)


def test_the_layers_of_t5_fold_behind_the_one_that_makes_their_bias(tmp_path):
    save(Case("T5EncoderModel", {**T5, "d_ff": 400, "num_layers": 4}), tmp_path)
    rows = re.findall(r"block\.[\d-]+", output("graph", tmp_path, "--depth", "1"))
    assert rows == ["block.0", "block.1-3"]


def in_fp8(name, weight):
    """As DeepSeek publishes its matrices."""
    if not name.endswith("_proj.weight"):
        return None
    scale = weight.abs().max().reshape(1, 1) / 448
    codes = (weight / scale).to(torch.float8_e4m3fn)
    return {name: codes, name + "_scale_inv": scale}, codes.float() * scale


def in_mxfp4(name, weight):
    """As gpt-oss publishes its experts, with the inputs last."""
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    if weight.dim() != 3:
        return None
    groups = (weight.shape[0], weight.shape[2], weight.shape[1] // 32)
    blocks = torch.randint(0, 256, (*groups, 16), dtype=torch.uint8)
    scales = torch.randint(121, 124, groups, dtype=torch.uint8)
    plain = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)
    return {name + "_blocks": blocks, name + "_scales": scales}, plain.contiguous()


@pytest.mark.parametrize(
    ("case", "pack", "config"),
    [
        (
            Case("Qwen3MoeForCausalLM", {**QWEN_MOE, "num_hidden_layers": 1}),
            in_fp8,
            {"quant_method": "fp8", "weight_block_size": [128, 128]},
        ),
        (  # its shapes alone do not tell which way round the experts are
            Case(
                "GptOssForCausalLM",
                {**OSS, "hidden_size": 64, "intermediate_size": 32, "num_hidden_layers": 1},
            ),
            in_mxfp4,
            {"quant_method": "mxfp4"},
        ),
    ],
    ids=["fp8", "mxfp4"],
)
def test_packed_weights_stand_for_their_values(case, pack, config, tmp_path):
    plain, packed = tmp_path / "plain", tmp_path / "packed"
    save(case, plain)
    shutil.copytree(plain, packed)
    weights, stored = safetensors.torch.load_file(plain / "model.safetensors"), {}
    for name, weight in weights.items():
        pieces, weights[name] = pack(name, weight) or ({name: weight}, weight)
        stored |= pieces
    assert len(stored) > len(weights)
    safetensors.torch.save_file(stored, packed / "model.safetensors", {"format": "pt"})
    safetensors.torch.save_file(weights, plain / "new", {"format": "pt"})
    (plain / "new").replace(plain / "model.safetensors")
    config = json.loads((plain / "config.json").read_text()) | {"quantization_config": config}
    (packed / "config.json").write_text(json.dumps(config))
    compare(plain, make_inputs(packed), packed)


def test_a_published_model():
    folder = download("sentence-transformers/all-MiniLM-L6-v2", "config.json", "model.safetensors")
    compare(folder, make_inputs(folder, batch=1))
