"""A small random llama, written by the `gguf` package, and its forward pass in NumPy."""

import numpy as np

VOCABULARY, WIDTH, HIDDEN, HEADS, LAYERS = 288, 64, 128, 4, 3
EPSILON, THETA = 1e-5, 10000.0


def random_weights():
    shapes = {"token_embd": (VOCABULARY, WIDTH), "output_norm": (WIDTH,)}
    for layer in range(LAYERS):
        own = {f"attn_{part}": (WIDTH, WIDTH) for part in ("q", "k", "v", "output")}
        own |= {"attn_norm": (WIDTH,), "ffn_norm": (WIDTH,), "ffn_down": (WIDTH, HIDDEN)}
        own |= {"ffn_gate": (HIDDEN, WIDTH), "ffn_up": (HIDDEN, WIDTH)}
        shapes |= {f"blk.{layer}.{name}": shape for name, shape in own.items()}
    random = np.random.default_rng(0)
    return {
        f"{name}.weight": random.normal(len(shape) == 1, 0.15, shape).astype(np.float32)
        for name, shape in shapes.items()
    }


def write(path, weights, kinds=("F32",), **options):
    """The matrices take the `kinds` in turn. Returns the weights as the file has them."""
    import gguf

    writer = gguf.GGUFWriter(path, "llama", **options)
    writer.add_context_length(256)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_block_count(LAYERS)
    writer.add_head_count(HEADS)
    writer.add_layer_norm_rms_eps(EPSILON)
    tokens = [("<unk>", 2), ("<s>", 3), ("</s>", 3), *((f"<0x{n:02X}>", 6) for n in range(256))]
    tokens += [(f"<unused{n}>", 5) for n in range(len(tokens), VOCABULARY)]
    writer.add_tokenizer_model("llama")
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])
    stored = {}
    for index, (name, values) in enumerate(weights.items()):
        kind = gguf.GGMLQuantizationType[kinds[index % len(kinds)] if values.ndim > 1 else "F32"]
        blocks = gguf.quantize(values, kind)
        stored[name] = gguf.dequantize(blocks, kind)
        writer.add_tensor(name, blocks, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return stored


def rotated(heads):
    """Of [tokens, heads, size]; llama.cpp turns neighbouring pairs."""
    size = heads.shape[-1]
    angles = np.arange(len(heads))[:, None, None] * THETA ** (-np.arange(0, size, 2) / size)
    turned = (heads[..., 0::2] + 1j * heads[..., 1::2]) * np.exp(1j * angles)
    return np.stack([turned.real, turned.imag], -1).reshape(heads.shape)


def attend(query, key, value):
    count = len(query)
    query, key, value = (one.reshape(count, HEADS, -1) for one in (query, key, value))
    scores = np.einsum("qhd,khd->hqk", rotated(query), rotated(key)) / np.sqrt(WIDTH // HEADS)
    scores = np.exp(scores - scores.max()) * np.tri(count)
    return np.einsum("hqk,khd->qhd", scores / scores.sum(-1, keepdims=True), value).reshape(
        count, -1
    )


def forward(weights, ids):
    """Each module's output, by its path."""
    outputs = {}

    def norm(path, x):
        scale = np.sqrt((x * x).mean(-1, keepdims=True) + EPSILON)
        return outputs.setdefault(path, x / scale * weights[f"{path}.weight"])

    def linear(path, x):
        return outputs.setdefault(path, x @ weights[f"{path}.weight"].T)

    x = outputs["token_embd"] = weights["token_embd.weight"][ids].astype(np.float64)
    for layer in (f"blk.{index}" for index in range(LAYERS)):
        normed = norm(f"{layer}.attn_norm", x)
        mixed = attend(*(linear(f"{layer}.attn_{part}", normed) for part in "qkv"))
        x = x + linear(f"{layer}.attn_output", mixed)
        normed = norm(f"{layer}.ffn_norm", x)
        gate, up = (linear(f"{layer}.ffn_{part}", normed) for part in ("gate", "up"))
        x = outputs[layer] = x + linear(f"{layer}.ffn_down", gate / (1 + np.exp(-gate)) * up)
    outputs["output"] = outputs[""] = norm("output_norm", x) @ weights["token_embd.weight"].T
    return outputs
