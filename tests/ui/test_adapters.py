"""An adapter in the explorer: alone, as the second source, and under a merge."""

import numpy as np
import pytest
from helpers import write_arrays
from screen import Explorer

NAME = "layers.0.q_proj"


def weights(folder, name, value):
    return write_arrays(folder / name, {f"{NAME}.weight": np.full((8, 8), value, np.float16)})


@pytest.fixture
def lora(tmp_path):
    """It adds 0.25 to each value."""
    factors = {
        f"{NAME}.lora_down.weight": np.full((2, 8), 0.25, np.float32),
        f"{NAME}.lora_up.weight": np.full((8, 2), 0.5, np.float32),
    }
    return write_arrays(tmp_path / "lora.safetensors", factors)


def test_what_it_changes(tmp_path, lora):
    with Explorer(weights(tmp_path, "a.safetensors", 1), lora, size=(80, 24)) as ui:
        ui.see("1 changed", "f16+lora", "0.25")


@pytest.mark.parametrize(
    "value, verdict",
    [(1.25, "The merge is right"), (1.251, "The merge is right"), (1, "adapter is not merged")],
)
def test_the_verdict_on_a_merge(tmp_path, lora, value, verdict):
    base, merged = weights(tmp_path, "a.safetensors", 1), weights(tmp_path, "b.safetensors", value)
    with Explorer(base, merged, "--adapter", lora, size=(80, 24)) as ui:
        ui.see(verdict, "with LoRA")
