"""`architecture` against transformers: its configs, its caches and its counts."""

import json

import gguf
import pytest
import torch
import transformers
from converted import converted
from downloads import download
from helpers import report
from tiny_models import cache_after, tiny_config, tiny_model

LENGTHS = (3, 20)  # inside every window, and past it
QWEN_WINDOW = {"use_sliding_window": True}
HYBRID = ["linear_attention", "full_attention", "linear_attention"] * 2

PLAIN = """llama mistral mixtral qwen2 qwen3 qwen3_moe gemma2 gemma3_text phi3 olmo2 olmo3 gpt2
gpt_neox gpt_oss deepseek_v3 deepseek_v32 cohere2 llama4_text starcoder2 opt falcon gpt_bigcode
mamba mamba2 jamba nemotron_h falcon_h1 qwen3_next"""
KNOWN = [
    *((family, {}) for family in PLAIN.split()),
    ("qwen2", QWEN_WINDOW),
    ("qwen3_moe", QWEN_WINDOW),
    ("mistral", {"sliding_window": None}),
    ("gemma3_text", {"sliding_window_pattern": 3}),
    ("gemma3n_text", {"num_hidden_layers": 8, "num_kv_shared_layers": 3}),
    ("falcon", {"new_decoder_architecture": True, "num_kv_heads": 2}),
    ("falcon", {"multi_query": False}),
    ("gpt_bigcode", {"multi_query": False}),
    ("deepseek_v3", {"q_lora_rank": None}),
    ("bamba", {"attn_layer_indices": [1, 4]}),
    ("granitemoehybrid", {"layer_types": HYBRID}),
    ("lfm2", {"full_attn_idxs": [2, 5]}),
]
# Families without a row.
OTHERS = """afmoe bloom cohere doge gemma4_text glm4_moe gptj granite hrm_text jetmoe kimi_linear
minicpm3 minimax mpt olmo_hybrid phi qwen2_moe smollm3 stablelm"""


def described(source):
    info = report("info", source)
    assert info["mismatches"] == []
    return info["architecture"]


def elements(cache, tokens, encoder_tokens=0):
    """transformers drops the token that the next one would push out of a window."""
    growing = cache["bytes_per_token_past_window"]
    in_window = min(tokens, cache["window"] - 1) if cache["window"] else 0
    size = growing * tokens + (cache["bytes_per_token"] - growing) * in_window
    return (size + cache["state_bytes"] + cache["bytes_per_encoder_token"] * encoder_tokens) / 4


def edit_config(folder, edit):
    config = json.loads((folder / "config.json").read_text())
    edit(config)
    (folder / "config.json").write_text(json.dumps(config))


def as_published(config):
    """Most configs were written before transformers spelled out each layer's type."""
    if config["model_type"] == "nemotron_h":
        letters = {"linear_attention": "M", "full_attention": "*", "mlp": "-", "moe": "E"}
        types = config.pop("layers_block_type")
        config["hybrid_override_pattern"] = "".join(map(letters.get, types))
        config["num_hidden_layers"] = len(types)
    elif config["model_type"] != "granitemoehybrid":
        config.pop("layer_types", None)


def active_params(model):
    config = model.config
    total = sum(p.numel() for p in model.parameters())
    for name, weight in model.named_parameters():
        if ".experts." in name:
            total -= weight[config.num_experts_per_tok :].numel()
    return total


@pytest.mark.parametrize(("family", "changes"), KNOWN)
def test_a_known_decoder(tmp_path, family, changes):
    model = tiny_model(family, **changes)
    model.save_pretrained(tmp_path)
    config, found = model.config, described(tmp_path)
    assert (found["family"], found["kind"]) == (family, "decoder")
    assert (found["layers"], found["width"], found["vocabulary"]) == (
        config.num_hidden_layers,
        config.hidden_size,
        config.vocab_size,
    )
    assert found["context"] == getattr(config, "max_position_embeddings", None)
    assert found["heads"] == getattr(config, "num_attention_heads", None)
    if found["heads"]:
        assert found["kv_heads"] == getattr(config, "num_key_value_heads", found["heads"])
    buffers = report("info", tmp_path)["totals"]["params"] - model.num_parameters()
    assert found["active_params"] - buffers == active_params(model)
    for tokens in LENGTHS:
        assert elements(found["cache"], tokens) == cache_after(model, tokens)
    edit_config(tmp_path, as_published)
    assert described(tmp_path) == found


@pytest.mark.parametrize("family", OTHERS.split())
def test_another_decoder_is_right_or_unknown(tmp_path, family):
    model = tiny_model(family)
    model.save_pretrained(tmp_path)
    truth = [cache_after(model, tokens) for tokens in LENGTHS]
    for edit in (dict.copy, as_published):
        edit_config(tmp_path, edit)
        found = described(tmp_path)
        assert (found["width"], found["vocabulary"]) == (48, 136)
        assert found["heads"] in (None, model.config.num_attention_heads)
        if found["cache"]:
            assert [elements(found["cache"], tokens) for tokens in LENGTHS] == truth


@pytest.mark.parametrize("family", ["t5", "bart", "whisper"])
def test_a_pair_is_described_by_its_decoder(tmp_path, family):
    changes = {"num_layers": 2, "num_decoder_layers": 6} if family == "t5" else {}
    auto, inputs = transformers.AutoModelForSeq2SeqLM, {"input_ids": torch.arange(2, 11)[None]}
    if family == "whisper":
        changes = {"max_source_positions": 9, "num_mel_bins": 4}
        auto = transformers.AutoModelForSpeechSeq2Seq
        inputs = {"input_features": torch.zeros(1, 4, 18)}
    model = tiny_model(family, auto, **changes)
    model.save_pretrained(tmp_path)
    found = described(tmp_path)
    assert (found["kind"], found["layers"], found["heads"]) == ("encoder-decoder", 6, 6)
    assert {(s["kind"], s["layers"]) for s in found["stacks"]} == {("encoder", 2), ("decoder", 6)}
    assert elements(found["cache"], 5, 9) == cache_after(model, 5, **inputs)


@pytest.mark.parametrize(
    "family", ["bert", "distilbert", "albert", "deberta-v2", "mpnet", "modernbert", "vit", "dinov2"]
)
def test_an_encoder_has_no_cache(tmp_path, family):
    changes = {"dim": 48} if family == "distilbert" else {}
    tiny_model(family, transformers.AutoModel, **changes).save_pretrained(tmp_path)
    found = described(tmp_path)
    sizes = [found[key] for key in ("kind", "layers", "width", "heads", "head_size", "cache")]
    assert sizes == ["encoder", 6, 48, 6, 8, None]


@pytest.mark.parametrize(
    ("family", "text", "vision"),
    [("llava", "llama", "clip_vision_model"), ("gemma3", "gemma3_text", "siglip_vision_model")],
)
def test_a_multimodal_model_is_described_by_its_language_model(tmp_path, family, text, vision):
    tower = tiny_config(vision, hidden_size=96, num_hidden_layers=8, image_size=32, patch_size=2)
    config = transformers.AutoConfig.for_model(
        family, text_config=tiny_config(text), vision_config=tower
    )
    model = transformers.AutoModelForImageTextToText.from_config(config).eval()
    model.save_pretrained(tmp_path)
    found = described(tmp_path)
    assert [found[key] for key in ("family", "layers", "width", "kv_heads")] == [family, 6, 48, 2]
    (seeing,) = [stack for stack in found["stacks"] if stack["modality"] == "image"]
    assert (seeing["layers"], seeing["width"], seeing["heads"]) == (8, 96, 6)
    assert elements(found["cache"], 20) == cache_after(model, 20)


@pytest.mark.parametrize(
    "family", ["gemma2", "gemma3_text", "phi3", "gpt2", "qwen3_moe", "deepseek_v3", "gpt_oss"]
)
def test_a_gguf_file_is_described_as_its_original(tmp_path, family):
    _, folder, path = converted(family, tmp_path)
    original, found = described(folder), described(path)
    # The converter may store a tied head, or choose another type.
    for key in original.keys() - {"family", "stacks", "active_params", "cache"}:
        assert found[key] == original[key], key
    assert found["active_params"]
    assert elements(found["cache"], 20) == elements(original["cache"], 20)


SMALL = {"hidden_size": 24, "intermediate_size": 20, "num_hidden_layers": 2}
SMALL |= {"num_attention_heads": 2}
TEXT = {**SMALL, "vocab_size": 50, "max_position_embeddings": 32}


@pytest.mark.parametrize(
    ("kind", "changes", "form"),
    [
        ("GitForCausalLM", {"vision_config": {**SMALL, "num_attention_heads": 3}}, "decoder"),
        ("LayoutLMv3Model", {"coordinate_size": 4, "shape_size": 4}, "encoder"),
        ("ViltModel", {}, "encoder"),
        ("MobileBertModel", {"embedding_size": 8, "intra_bottleneck_size": 8}, "encoder"),
    ],
)
def test_a_model_of_text_that_does_not_look_it(tmp_path, kind, changes, form):
    kind = getattr(transformers, kind)
    kind(kind.config_class(**TEXT, **changes)).save_pretrained(tmp_path)
    found = described(tmp_path)
    keys = "kind", "layers", "width", "heads", "kv_heads", "context", "vocabulary"
    assert [found[key] for key in keys] == [form, 2, 24, 2, 2, 32, 50]


def test_gguf_may_give_each_layer_its_own_heads(tmp_path):
    kv_heads = [2, 0, 1, 4] * 20
    writer = gguf.GGUFWriter(tmp_path / "a.gguf", "deci")
    writer.add_block_count(len(kv_heads))
    writer.add_context_length(512)
    writer.add_embedding_length(32)
    writer.add_head_count([4 if count else 0 for count in kv_heads])
    writer.add_head_count_kv(kv_heads)
    shapes = {"token_embd": (50, 32)}
    for i, count in enumerate(kv_heads):
        own = {"ffn_up": (8, 32), "ffn_down": (32, 8)}
        if count:
            own |= {"attn_q": (32, 32), "attn_output": (32, 32)}
            own |= {"attn_k": (8 * count, 32), "attn_v": (8 * count, 32)}
        shapes |= {f"blk.{i}.{name}": shape for name, shape in own.items()}
    for name, shape in shapes.items():
        writer.add_tensor(f"{name}.weight", torch.zeros(shape, dtype=torch.float16).numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    assert described(tmp_path / "a.gguf")["cache"]["bytes_per_token"] == sum(kv_heads) * 2 * 8 * 2


@pytest.mark.parametrize(
    "name",
    ["openai-community/gpt2", "openai/whisper-tiny", "sentence-transformers/all-MiniLM-L6-v2"],
)
def test_a_published_model(name):
    folder = download(name, "config.json", "model.safetensors")
    config, found = transformers.AutoConfig.from_pretrained(folder), described(folder)
    assert [found[key] for key in ("layers", "width", "heads", "vocabulary")] == [
        config.num_hidden_layers,
        config.hidden_size,
        config.num_attention_heads,
        config.vocab_size,
    ]
    if config.model_type == "gpt2":  # its file also has masks
        assert found["active_params"] == 124_439_808
