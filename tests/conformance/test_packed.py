"""Packed weights of a realistic size against their libraries.

Some of the libraries are abandoned, or cannot be installed beside the rest. Their large layers are
put together from the small ones that they packed and decoded for tests/fixtures/packed.
"""

import shutil

import numpy as np
import pytest
import torch
from fixtures.make_packed import SCHEMES, write
from helpers import FIXTURES, values
from safetensors.torch import load_file, save_file


def tile_groups(pieces, weight, rows, columns):
    """GPTQ and AWQ, whose pieces are [input, output]. Each tile's scales get a random power of two,
    which is exact, so that a value read from the wrong tile shows."""
    tiles = (columns // weight.shape[1], rows // weight.shape[0])
    factors = 2.0 ** torch.randint(-6, 12, tiles)
    scales = pieces["layer.scales"]
    large = {name: pieces[name].repeat(tiles) for name in ("layer.qweight", "layer.qzeros")}
    large["layer.scales"] = torch.kron(factors.half(), scales)
    if "layer.g_idx" in pieces:
        groups = [pieces["layer.g_idx"] + tile * len(scales) for tile in range(tiles[0])]
        large["layer.g_idx"] = torch.cat(groups)
    return large, torch.kron(factors.T.contiguous(), weight)


def draw_blocks(pieces, weight, rows, columns):
    """NVFP4, where each block of 16 has its own scale: the blocks are drawn at random."""
    count = weight.numel() // 16
    drawn = torch.randint(count, (rows, columns // 16))

    def draw(tensor):
        blocks = tensor.view(torch.uint8).reshape(count, -1)
        return blocks[drawn].reshape(rows, -1).view(tensor.dtype)

    large = {name: draw(pieces[name]) for name in ("layer.weight", "layer.weight_scale")}
    return {**pieces, **large}, draw(weight)


def write_large(folder, name, rows, columns):
    """Saves the layer, and returns its decoded weight."""
    if name.startswith(("gptq", "awq")):
        enlarge = tile_groups
    elif name == "nvfp4-modelopt":
        enlarge = draw_blocks
    else:
        return write(folder, SCHEMES[name][0], rows, columns)
    torch.manual_seed(0)
    small = FIXTURES / "packed" / name
    weight = torch.from_numpy(np.load(small / "expected.npz")["weight"])
    pieces, expected = enlarge(load_file(small / "model.safetensors"), weight, rows, columns)
    save_file(pieces, folder / "model.safetensors")
    shutil.copy(small / "config.json", folder)
    return expected.numpy()


@pytest.mark.parametrize("name", SCHEMES)
def test_a_large_layer_and_random_slices(tmp_path, name):
    rows, columns = (300, 8400) if name == "fp8-part-blocks" else (288, 8448)
    expected = write_large(tmp_path, name, rows, columns)
    assert expected.size == rows * columns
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
