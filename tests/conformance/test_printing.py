"""Thousands of seeded tensors and options, printed by tenscope and by PyTorch."""

import random

import ml_dtypes
import numpy as np
import pytest
import torch
from helpers import output, print_flags, values, write_header
from safetensors.torch import save_file

FLOATS = [torch.float32, torch.float32, torch.float64, torch.float16, torch.bfloat16]
FLOATS += [torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.complex64]
INTEGERS = [torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool]


def random_tensor(rng):
    shape = [rng.choice([1, 2, 3, 5, 7, 8, 13]) for _ in range(rng.randint(0, 3))]
    shape = rng.choice([shape] * 12 + [[1200], [40, 31], [2, 3, 2, 3, 2], [3, 0]])
    dtype = rng.choice(FLOATS * 2 + INTEGERS)
    wide = torch.complex128 if dtype.is_complex else torch.float64
    tensor = torch.randn(shape, dtype=wide)
    if dtype in INTEGERS:
        return (tensor * 10 ** rng.randint(0, 18)).long().to(dtype)
    tensor = (tensor + rng.choice([0, 0, 5])) * 10.0 ** rng.choice(
        [0, 0, -1, 1, 3, -5, 8, -120, 99]
    )
    if not dtype.is_complex:
        tensor = tensor.round() if rng.random() < 0.2 else tensor
        for special in (0.0, -0.0, float("nan"), float("inf"), -float("inf"), 9.99996):
            if rng.random() < 0.1:
                tensor = tensor.masked_fill(torch.rand(shape) < rng.choice([0.2, 1]), special)
    return tensor.to(dtype)


def random_options(rng):
    choices = {
        "precision": [0, 1, 2, 6, 8, 17],
        "threshold": [0, 5, 50, 5000],
        "edgeitems": [0, 1, 2, 4, 10],
        "linewidth": [1, 20, 41, 79, 200],
        "sci_mode": [True, False],
    }
    return {name: rng.choice(some) for name, some in choices.items() if rng.random() < 0.4}


@pytest.mark.parametrize("seed", range(10))
def test_five_hundred_prints(tmp_path, seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    tensors = {f"t{i}": random_tensor(rng) for i in range(100)}
    save_file(tensors, tmp_path / "m")
    for name, tensor in list(tensors.items()) * 5:
        options = random_options(rng)
        with torch._tensor_str.printoptions(**options):
            expected = torch._tensor_str._tensor_str(tensor, 0)
        printed = output("show", tmp_path / "m", name, *print_flags(options))
        assert printed[: printed.rindex("\nTensor[")] == expected, (name, options)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_every_16_bit_pattern(tmp_path, dtype):
    tensor = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype)
    save_file({"t": tensor}, tmp_path / "m")
    got, expected = values(tmp_path / "m", "t").astype(np.float32), tensor.float().numpy()
    np.testing.assert_array_equal(got, expected)
    assert (np.signbit(got) == np.signbit(expected))[~np.isnan(expected)].all()


@pytest.mark.parametrize(
    ("name", "bits", "dtype"),
    [
        ("F4", 4, ml_dtypes.float4_e2m1fn),
        ("F6_E2M3", 6, ml_dtypes.float6_e2m3fn),
        ("F6_E3M2", 6, ml_dtypes.float6_e3m2fn),
    ],
)
def test_every_pattern_of_the_types_under_a_byte(tmp_path, name, bits, dtype):
    codes = np.arange(2**bits, dtype=np.uint8)
    stream = np.unpackbits(codes[:, None], axis=1, bitorder="little")[:, :bits]
    data = np.packbits(stream, bitorder="little").tobytes()
    entry = {"dtype": name, "shape": [2**bits], "data_offsets": [0, len(data)]}
    path, expected = write_header(tmp_path / "m", {"t": entry}, data), codes.view(dtype)
    np.testing.assert_array_equal(values(path, "t"), expected.astype(np.float32))
    np.testing.assert_array_equal(values(path, "t[13:2:-3]"), expected[13:2:-3].astype(np.float32))
