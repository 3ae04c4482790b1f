import numpy as np
from race import MODELS, faster, ours, peer


def deep_tflite():
    """10,000 int8 layers with a scale for each row: 20,000 ops and 190 MB."""
    path = MODELS / "deep.tflite"
    if path.exists():
        return path
    from tflite_models import Builder, made, scaled

    random, builder = np.random.default_rng(0), Builder()
    x = builder.input("x", [-1, 128])
    for layer in range(10_000):
        scope = f"net/block_{layer}/dense"
        codes = random.integers(-127, 128, (128, 128), np.int8)
        weight = builder.constant(f"{scope}/MatMul", codes, quantization=scaled(random.random(128)))
        y = builder.tensor(f"{scope}/MatMul1", [-1, 128])
        builder.op("FULLY_CONNECTED", [x, weight, -1], [y], made("FullyConnectedOptions"))
        x = builder.tensor(f"{scope}/Tanh", [-1, 128])
        builder.op("TANH", [y], [x])
    MODELS.mkdir(parents=True, exist_ok=True)
    return builder.write(path)


def races():
    deep = deep_tflite()
    yield faster("summary deep.tflite", ours("summary", deep), "LiteRT", peer("list", deep), 5, 60)
