"""Models for the tests of the map, and its metrics in NumPy."""

import numpy as np

METRICS = {
    "rms": lambda x: np.sqrt(np.mean(x**2)),
    "absmax": lambda x: np.abs(x).max(),
    "kurtosis": lambda x: np.mean((x - x.mean()) ** 4) / x.var() ** 2,
    "zeros": lambda x: np.mean(x == 0),
    "params": lambda x: x.size,
}
PAIR_METRICS = {
    "error": lambda a, b: np.linalg.norm(b - a) / np.linalg.norm(a),
    "cosine": lambda a, b: np.sum(a * b) / np.linalg.norm(a) / np.linalg.norm(b),
}


def decoder(layers, experts=0, stacked=True, width=16):
    """Llama's tensors; with experts, a mixture's."""
    rng = np.random.default_rng(0)
    shapes = {"model.embed_tokens.weight": (40, width)}
    for layer in range(layers):
        inner = {f"self_attn.{name}_proj.weight": (width, width) for name in "qkvo"}
        inner |= {f"{name}_layernorm.weight": (width,) for name in ("input", "post_attention")}
        if experts:
            inner["mlp.gate.weight"] = (experts, width)
        for name in "gate_proj", "up_proj", "down_proj":
            if not experts:
                inner[f"mlp.{name}.weight"] = (width, width)
            elif stacked:
                inner[f"mlp.experts.{name}"] = (experts, width, width)
            else:
                inner |= {f"mlp.experts.{i}.{name}.weight": (width, width) for i in range(experts)}
        shapes |= {f"model.layers.{layer}.{name}": shape for name, shape in inner.items()}
    shapes |= {"model.norm.weight": (width,), "lm_head.weight": (40, width)}
    return {name: rng.standard_normal(shape, np.float32) / 50 for name, shape in shapes.items()}


def values_of(arrays, cell):
    array = np.asarray(arrays[cell["path"]], np.float64)
    return array[cell["expert"]] if "expert" in cell and array.ndim == 3 else array
