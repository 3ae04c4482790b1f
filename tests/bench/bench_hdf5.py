import sys

from race import MODELS, faster, ours, peer


def write(path):
    """20,000 small datasets in groups, and 256 MB of weights, shuffled and deflated."""
    import h5py
    import numpy as np

    random = np.random.default_rng(0)
    with h5py.File(path, "w") as file:
        if path.stem == "many":
            for i in range(10_000):
                group = file.create_group(f"layers/dense_{i}")
                group["kernel"], group["bias"] = np.ones((32, 32), "f4"), np.ones(32, "f4")
            return
        for i in range(16):
            values = random.standard_normal((2048, 2048), "f4")
            file.create_dataset(f"layers/{i}/kernel", data=values, compression=1, shuffle=True)


def model(name):
    if not (MODELS / name).exists():
        MODELS.mkdir(parents=True, exist_ok=True)
        print(MODELS / name, file=sys.stderr)
        write(MODELS / name)
    return MODELS / name


def races():
    path = model("many.h5")
    command = ours("summary", path)
    yield faster("summary of 20,000 HDF5 datasets", command, "h5py", peer("list", path), 10, 64)

    path = model("deflated.h5")
    command = ours("stats", path)
    yield faster("stats of deflated HDF5", command, "h5py, NumPy", peer("stats", path), 2, 128)
