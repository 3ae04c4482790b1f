"""Run as a program, it is the peer: bench_orbax.py make|list|stats FOLDER."""

import subprocess
import sys
from pathlib import Path


def races():
    from race import MODELS, faster, ours

    path = MODELS.resolve() / "experts.orbax"
    if not path.exists():
        subprocess.run([sys.executable, __file__, "make", path], check=True, stdout=sys.stderr)
    for command, job, peer, times, megabytes in (
        ("summary", "list", "Orbax metadata", 20, 32),
        ("stats", "stats", "Orbax restore, NumPy", 4, 256),
    ):
        theirs = [sys.executable, __file__, job, str(path)]
        yield faster(f"{command} {path.name}", ours(command, path), peer, theirs, times, megabytes)


def main(job, path):
    import jax
    import numpy as np
    import orbax.checkpoint as ocp

    checkpointer = ocp.PyTreeCheckpointer()
    if job == "make":  # 2,048 arrays of 256 KiB
        random = np.random.default_rng(0)
        tree = {
            f"layers_{layer}": {
                f"expert_{expert}": {"kernel": random.standard_normal((256, 256), np.float32)}
                for expert in range(64)
            }
            for layer in range(32)
        }
        checkpointer.save(path, {"params": tree})
    elif job == "list":
        print(checkpointer.metadata(path))
    else:
        for array in jax.tree.leaves(checkpointer.restore(path)):
            print(array.min(), array.max(), array.mean(), array.std(), np.isnan(array).sum())


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
