"""Whole checkpoints of known families, with weights of zeros, for tests without transformers."""

import json

from helpers import write_arrays

WIDTH, INNER, VOCABULARY = 8, 6, 10


def layer(number):
    """Two heads of 4, and one of keys and values."""
    shapes = {
        "input_layernorm": (WIDTH,),
        "self_attn.q_proj": (8, WIDTH),
        "self_attn.k_proj": (4, WIDTH),
        "self_attn.v_proj": (4, WIDTH),
        "self_attn.o_proj": (WIDTH, 8),
        "post_attention_layernorm": (WIDTH,),
    }
    return {f"model.layers.{number}.{name}.weight": shape for name, shape in shapes.items()}


def mlp(path, gate="gate_proj", up="up_proj", down="down_proj"):
    shapes = {gate: (INNER, WIDTH), up: (INNER, WIDTH), down: (WIDTH, INNER)}
    return {f"{path}.{name}.weight": shape for name, shape in shapes.items()}


def dense(number):
    return mlp(f"model.layers.{number}.mlp")


def mixture(number):
    path = f"model.layers.{number}.block_sparse_moe"
    shapes = {f"{path}.gate.weight": (3, WIDTH)}
    for expert in range(3):
        shapes |= mlp(f"{path}.experts.{expert}", "w1", "w3", "w2")
    return shapes


YARN = {"type": "yarn", "factor": 4, "beta_fast": 32, "original_max_position_embeddings": 16}
FAMILIES = {
    "llama": ("Llama", dense, {"rope_scaling": YARN}),
    "mixtral": (
        "Mixtral",
        mixture,
        {"num_local_experts": 3, "num_experts_per_tok": 2, "sliding_window": 4},
    ),
}


def write(folder, family="llama", layers=1, tensors=None, **settings):
    """`tensors` are shapes to put in, or None for one to leave out."""
    stem, second_half, own = FAMILIES[family]
    shapes = {"model.embed_tokens.weight": (VOCABULARY, WIDTH), "model.norm.weight": (WIDTH,)}
    for number in range(layers):
        shapes |= layer(number) | second_half(number)
    shapes |= {"lm_head.weight": (VOCABULARY, WIDTH)} | (tensors or {})
    write_arrays(folder / "model.safetensors", {n: s for n, s in shapes.items() if s is not None})
    config = {
        "architectures": [f"{stem}ForCausalLM"],
        "model_type": family,
        "hidden_size": WIDTH,
        "intermediate_size": INNER,
        "num_hidden_layers": layers,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "vocab_size": VOCABULARY,
        "max_position_embeddings": 64,
        "hidden_act": "silu",
        "rms_norm_eps": 1e-6,
        "rope_theta": 100,
    }
    (folder / "config.json").write_text(json.dumps(config | own | settings))
    return folder
