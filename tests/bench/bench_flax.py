import numpy as np
from race import MODELS, faster, ours, peer


def write_model(path):
    """As large as GPT-2: 124 M parameters in f32."""
    from flax import serialization

    rng = np.random.default_rng(0)

    def dense(*shape):
        return {"kernel": rng.random(shape, np.float32), "bias": rng.random(shape[1], np.float32)}

    shapes = {"qkv": (768, 2304), "out": (768, 768), "fc1": (768, 3072), "fc2": (3072, 768)}
    tree = {f"layers_{i}": {name: dense(*s) for name, s in shapes.items()} for i in range(12)}
    tree["wte"] = {"embedding": rng.random((50257, 768), np.float32)}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(serialization.to_bytes(tree))


def races():
    path = MODELS / "gpt2.msgpack"
    if not path.exists():
        write_model(path)
    yield faster("stats gpt2.msgpack", ours("stats", path), "flax", peer("stats", path), 10, 32)
