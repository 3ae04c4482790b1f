"""Tiny models of transformers, and the GGUF files that llama.cpp's own converter makes of them.

    model, folder, path = converted("mixtral", tmp_path, num_hidden_layers=3)

llama.cpp loads and runs the files. Only their tokenizer, which is one of bytes, is ours.
"""

import functools
import shutil
import sys
from pathlib import Path

CONVERTER = Path(sys.prefix) / "share" / "llama.cpp-converter"

COMMON = {
    "vocab_size": 320,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 256,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
GROUPED = {**COMMON, "num_key_value_heads": 2}
GEMMA = {**GROUPED, "head_dim": 32, "query_pre_attn_scalar": 32, "sliding_window": 4}
ROUTED = {**GROUPED, "num_experts_per_tok": 2}

# By model_type.
DECODERS = {
    "llama": GROUPED,
    "mistral": {**GROUPED, "head_dim": 32, "sliding_window": None},
    "qwen2": {**GROUPED, "tie_word_embeddings": True},
    "qwen3": {**GROUPED, "head_dim": 32},
    "gemma2": {**GEMMA, "num_hidden_layers": 3},
    "gemma3_text": {**GEMMA, "num_hidden_layers": 7},
    "phi3": {**GROUPED, "original_max_position_embeddings": 256},
    "olmo2": GROUPED,
    "gpt2": {key: value for key, value in COMMON.items() if key != "intermediate_size"},
    "gpt_neox": COMMON,
    "mixtral": {**ROUTED, "num_local_experts": 4},
    "qwen3_moe": {
        **ROUTED,
        "head_dim": 32,
        "num_experts": 4,
        "moe_intermediate_size": 32,
        "norm_topk_prob": True,
    },
    "deepseek_v3": {
        **ROUTED,
        "num_hidden_layers": 3,
        "num_key_value_heads": 4,
        "first_k_dense_replace": 1,
        "n_routed_experts": 8,
        "n_group": 4,
        "topk_group": 2,
        "moe_intermediate_size": 32,
        "q_lora_rank": 96,
        "kv_lora_rank": 32,
        "qk_nope_head_dim": 32,
        "qk_rope_head_dim": 16,
        "v_head_dim": 24,
        "scoring_func": "sigmoid",
    },
    "gpt_oss": {
        **ROUTED,
        "head_dim": 32,
        "num_local_experts": 4,
        "sliding_window": 4,
        "max_position_embeddings": 131072,
    },
}


def llama_tool(name):
    found = shutil.which(name, path=Path(sys.prefix) / "bin") or shutil.which(name)
    assert found, "llama.cpp is not installed; see docs/development.md"
    return Path(found)


def randomize(model):
    """As made, norms are all ones and biases all zeros, and so could be swapped unnoticed."""
    import torch

    with torch.no_grad():
        for tensor in model.state_dict().values():
            if tensor.is_floating_point():
                tensor.add_(torch.randn_like(tensor) * 0.1)
    return model.eval()


def tiny(family, **changes):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.manual_seed(0)
    config = AutoConfig.for_model(family, **{**DECODERS.get(family, GROUPED), **changes})
    return randomize(AutoModelForCausalLM.from_config(config, attn_implementation="eager"))


def take_gguf_modules():
    names = [name for name in sys.modules if name.partition(".")[0] == "gguf"]
    return {name: sys.modules.pop(name) for name in names}


@functools.cache
def converter():
    """It needs the `gguf` package of its own version, which other tests must not get."""
    assert CONVERTER.exists(), "llama.cpp's converter is not installed; see docs/development.md"
    installed, path = take_gguf_modules(), sys.path.copy()
    sys.path[:0] = [str(CONVERTER), str(CONVERTER / "gguf-py")]
    try:
        import conversion

        conversion.load_all_models()
    finally:
        take_gguf_modules()
        sys.modules.update(installed)
        sys.path[:] = path
    return conversion


def with_published_keys(config):
    """The converter reads keys that published configs have, and transformers no longer writes."""
    rope = config.get("rope_parameters") or {}
    older = {"n_ctx": config.get("n_positions")}
    older["rotary_pct"] = older["partial_rotary_factor"] = rope.get("partial_rotary_factor")
    if rope.get("rope_type") == "longrope":
        older["rope_scaling"] = rope
    return {**{key: value for key, value in older.items() if value is not None}, **config}


def add_byte_tokenizer(conversion, size):
    unknown, control, unused, byte = 2, 3, 5, 6
    tokens = [("<unk>", unknown), ("<s>", control), ("</s>", control)]
    tokens += [(f"<0x{value:02X}>", byte) for value in range(256)]
    tokens += [("<|endoftext|>", control)]  # llama.cpp expects it of Phi-3
    tokens += [(f"<unused{index}>", unused) for index in range(len(tokens), size)]
    writer = conversion.gguf_writer
    writer.add_tokenizer_model("llama")
    writer.add_token_list([text for text, _ in tokens[:size]])
    writer.add_token_types([kind for _, kind in tokens[:size]])
    writer.add_token_type_count(conversion.hparams.get("type_vocab_size", 1))


def convert(folder, path, kind="f32", tokens=None, **options):
    """`kind` is f32, f16, bf16 or q8_0. `tokens` is the size of a tokenizer that is smaller than
    the embedding. The options are the converter's, such as split_max_tensors."""
    import torch

    base = converter().base
    config = with_published_keys(base.ModelBase.load_hparams(folder, False))
    tokens = tokens or config.get("text_config", config)["vocab_size"]
    made = converter().get_model_class(base.get_model_architecture(config, base.ModelType.TEXT))
    file_type = base.gguf.LlamaFileType["ALL_F32" if kind == "f32" else f"MOSTLY_{kind.upper()}"]
    conversion = made(folder, file_type, path, hparams=config, eager=True, **options)
    conversion = getattr(conversion, "impl", conversion)
    conversion.set_vocab = lambda: add_byte_tokenizer(conversion, tokens)
    if issubclass(made, converter().gemma.Gemma3Model):
        (folder / "tokenizer.model").touch()  # so that it counts the tokens by this method
        conversion._create_vocab_sentencepiece = lambda: [range(tokens)]
    with torch.inference_mode():
        conversion.write()
    return path


def converted(family, folder, kind="f32", **changes):
    """The model, the folder that it is saved in, and its GGUF file. Changes are to its config."""
    model = tiny(family, **changes)
    model.save_pretrained(folder / family)
    return model, folder / family, convert(folder / family, folder / f"{family}-{kind}.gguf", kind)
