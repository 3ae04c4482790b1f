"""Small folders whose axes have a meaning, made with NumPy alone."""

import json

import numpy as np
from helpers import write_arrays

WIDTH, HEADS, SIZE, LAYERS = 32, 4, 8, 3
WORDS = ["the", "ĠParis", "ĠRome", ",", "]", "Ċ", *(f"w{i}" for i in range(34))]


def write_folder(folder, config, shapes, seed):
    folder.mkdir()
    rng = np.random.default_rng(seed)
    arrays = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    write_arrays(folder / "model.safetensors", arrays)
    (folder / "config.json").write_text(json.dumps({"vocab_size": len(WORDS), **config}))
    tokenizer = {
        "model": {"type": "BPE", "vocab": {word: i for i, word in enumerate(WORDS)}, "merges": []},
        "decoder": {"type": "ByteLevel"},
        "pre_tokenizer": {"type": "ByteLevel"},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return arrays


def write_mixture(folder, seed=0, **changes):
    """Two KV heads for four queries, and five stacked experts."""
    config = {
        "model_type": "qwen3_moe",
        "hidden_size": WIDTH,
        "num_attention_heads": HEADS,
        "num_key_value_heads": 2,
        "head_dim": SIZE,
        "num_hidden_layers": LAYERS,
        "num_experts": 5,
        **changes,
    }
    layer = {
        "input_layernorm.weight": (WIDTH,),
        "self_attn.q_proj.weight": (WIDTH, WIDTH),
        "self_attn.q_proj.bias": (WIDTH,),
        "self_attn.q_norm.weight": (SIZE,),
        "self_attn.k_proj.weight": (2 * SIZE, WIDTH),
        "self_attn.v_proj.weight": (2 * SIZE, WIDTH),
        "self_attn.o_proj.weight": (WIDTH, WIDTH),
        "mlp.gate.weight": (5, WIDTH),
        "mlp.experts.gate_up_proj": (5, 12, WIDTH),
        "mlp.experts.down_proj": (5, WIDTH, 6),
    }
    shapes = {"model.embed_tokens.weight": (len(WORDS), WIDTH)}
    for i in range(LAYERS):
        shapes |= {f"model.layers.{i}.{name}": shape for name, shape in layer.items()}
    return write_folder(folder, config, {**shapes, "lm_head.weight": (len(WORDS), WIDTH)}, seed)


def write_gpt2(folder, seed=0):
    config = {"model_type": "gpt2", "n_embd": WIDTH, "n_head": HEADS, "n_layer": LAYERS}
    layer = {
        "ln_1.weight": (WIDTH,),
        "attn.c_attn.weight": (WIDTH, 3 * WIDTH),
        "attn.c_proj.weight": (WIDTH, WIDTH),
        "mlp.c_fc.weight": (WIDTH, 4 * WIDTH),
    }
    shapes = {"wte.weight": (len(WORDS), WIDTH)}
    for i in range(LAYERS):
        shapes |= {f"h.{i}.{name}": shape for name, shape in layer.items()}
    return write_folder(folder, config, shapes, seed)
