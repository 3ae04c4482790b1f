"""Packed weights of a realistic size against their libraries, for those that are installed."""

import numpy as np
import pytest
from fixtures.make_packed import SCHEMES, write
from helpers import values


@pytest.mark.parametrize("name", SCHEMES)
def test_a_large_layer_and_random_slices(tmp_path, name):
    rows, columns = (300, 8400) if name == "fp8-part-blocks" else (288, 8448)
    try:
        expected = write(tmp_path, SCHEMES[name][0], rows, columns)
    except ModuleNotFoundError as error:
        pytest.skip(str(error))
    np.testing.assert_array_equal(values(tmp_path, "layer.weight"), expected)
    rng = np.random.default_rng(0)
    for _ in range(6):
        cuts = [
            slice(rng.integers(size), None, rng.choice([1, -1, 3, -70])) for size in expected.shape
        ]
        index = ", ".join(f"{cut.start}::{cut.step}" for cut in cuts)
        np.testing.assert_array_equal(
            values(tmp_path, f"layer.weight[{index}]"), expected[tuple(cuts)]
        )
