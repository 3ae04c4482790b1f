"""A weight of any size in each packed scheme, from seeded noise, and its values by NumPy.

The fixtures that the libraries wrote are too small to be read in parts. These are not.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Optional

import numpy as np
from helpers import write_header
from onnx_files import field, node, port, weight, write

E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], "f4")
E4M3_SIZES = [m / 512 if not e else (8 + m) * 2.0 ** (e - 10) for e in range(16) for m in range(8)]
E4M3 = np.array(E4M3_SIZES + [-size for size in E4M3_SIZES], "f4")  # but for 0x7f and 0xff
ONNX_TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6, "float16": 10}
PATH = "layer.weight"


@dataclass
class Packed:
    pieces: dict  # name: an array, or (safetensors type, array)
    values: Callable
    config: Optional[dict] = None
    op: Optional[tuple] = None  # for ONNX: its type, its domain and its attributes


def noise(random, dtype, *shape):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer(random.bytes(size), dtype).reshape(shape)


def scales(random, dtype, *shape):
    return random.uniform(0.001, 0.01, shape).astype(dtype)


def text(value):
    return np.frombuffer(json.dumps(value).encode(), "u1")


def fields(words, bits):
    """The codes along the last axis, lowest bits first."""
    ones = np.unpackbits(np.ascontiguousarray(words).view("u1"), -1, bitorder="little")
    ones = ones.reshape(*words.shape[:-1], -1, bits)
    return np.packbits(ones, -1, bitorder="little")[..., 0]


def high_first(codes):
    return fields(codes >> 4 | codes << 4, 4)


def spread(grid, rows, columns):
    return grid.astype("f4").repeat(rows, -2).repeat(columns, -1)


def bf16(random, rows, columns):
    floats = random.standard_normal((rows, columns), "f4") * 0.02
    halves = (floats.view("u4") >> 16).astype("u2")
    return Packed({"weight": ("BF16", halves)}, lambda: (halves.astype("u4") << 16).view("f4"))


def fp8(random, rows, columns):
    codes = noise(random, "u1", rows, columns) & 0xBF
    scale = scales(random, "f4", rows // 128, columns // 128)
    return Packed(
        {"weight": ("F8_E4M3", codes), "weight_scale_inv": scale},
        lambda: E4M3[codes] * spread(scale, 128, 128),
        {"quant_method": "fp8", "weight_block_size": [128, 128]},
    )


def gptq(random, rows, columns, bits=4, group=128, act_order=False):
    codes = noise(random, "i4", columns * bits // 32, rows)
    zeros = noise(random, "i4", columns // group, rows * bits // 32)
    scale = scales(random, "f2", columns // group, rows)
    groups = np.arange(columns, dtype="i4") // group
    if act_order:
        groups = random.permutation(groups)

    def values():
        zero = (fields(zeros, bits) + 1) % 2**bits
        return (fields(codes.T, bits) - zero[groups].T.astype("f4")) * scale[groups].T

    return Packed(
        {"qweight": codes, "qzeros": zeros, "scales": scale, "g_idx": groups},
        values,
        {"quant_method": "gptq", "bits": bits, "group_size": group},
    )


def awq(random, rows, columns):
    codes = noise(random, "i4", columns, rows // 8)
    zeros = noise(random, "i4", columns // 128, rows // 8)
    scale = scales(random, "f2", columns // 128, rows)

    def ordered(words):
        return fields(words, 4).reshape(-1, 8)[:, [0, 4, 1, 5, 2, 6, 3, 7]].reshape(-1, rows)

    return Packed(
        {"qweight": codes, "qzeros": zeros, "scales": scale},
        lambda: ((ordered(codes) - spread(ordered(zeros), 128, 1)) * spread(scale, 128, 1)).T,
        {"quant_method": "awq", "bits": 4, "group_size": 128, "version": "gemm"},
    )


def mxfp4(random, rows, columns):
    codes = noise(random, "u1", rows, columns // 32, 16)
    powers = random.integers(118, 124, (rows, columns // 32), "u1")
    return Packed(
        {"weight_blocks": codes, "weight_scales": powers},
        lambda: E2M1[fields(codes.reshape(rows, -1), 4)] * spread(2 ** (powers - 127.0), 1, 32),
        {"quant_method": "mxfp4"},
    )


def nvfp4(random, rows, columns):
    codes = noise(random, "u1", rows, columns // 2)
    scale = random.integers(40, 80, (rows, columns // 16), "u1")
    second = np.array(0.01, "f4")
    return Packed(
        {"weight": codes, "weight_scale": ("F8_E4M3", scale), "weight_scale_2": second},
        lambda: E2M1[fields(codes, 4)] * spread(E4M3[scale] * second, 1, 16),
        {"quant_method": "modelopt"},
    )


def nvfp4_tiled(random, rows, columns):
    pieces = nvfp4(random, rows, columns).pieces
    tiles = pieces["weight_scale"][1].reshape(rows // 128, -1, 32, 4, 4)
    scale = tiles.transpose(0, 3, 2, 1, 4).reshape(rows, -1)
    return Packed(
        {**pieces, "comfy_quant": text({"format": "nvfp4"})},
        lambda: (
            E2M1[high_first(pieces["weight"])]
            * spread(E4M3[scale] * pieces["weight_scale_2"], 1, 16)
        ),
    )


def compressed(random, rows, columns, act_order=False):
    codes = noise(random, "i4", rows, columns // 8)
    zeros = noise(random, "i4", rows // 8, columns // 128)
    scale = scales(random, "f2", rows, columns // 128)
    groups = np.arange(columns, dtype="i4") // 128
    pieces = {"weight_packed": codes, "weight_scale": scale, "weight_zero_point": zeros}
    if act_order:
        pieces["weight_g_idx"] = groups = random.permutation(groups)
    return Packed(
        {**pieces, "weight_shape": np.array([rows, columns], "i8")},
        lambda: (
            (fields(codes, 4) - fields(zeros.T, 4).T[:, groups].astype("f4")) * scale[:, groups]
        ),
        {"quant_method": "compressed-tensors"},
    )


def nf4(random, rows, columns):
    count = rows * columns
    codes, absmax = noise(random, "u1", count // 2, 1), noise(random, "u1", count // 64)
    table, nested_table = np.linspace(-1, 1, 16, dtype="f4"), np.linspace(-1, 1, 256, dtype="f4")
    nested = scales(random, "f4", count // 64 // 256)
    state = {"blocksize": 64, "shape": [rows, columns], "nested_blocksize": 256}

    def values():
        scale = nested_table[absmax] * nested.repeat(256) + np.float32(0.02)
        return (table[high_first(codes.ravel())] * scale.repeat(64)).reshape(rows, columns)

    pieces = {
        "weight": codes,
        "weight.absmax": absmax,
        "weight.quant_map": table,
        "weight.nested_absmax": nested,
        "weight.nested_quant_map": nested_table,
        "weight.quant_state.bitsandbytes__nf4": text({**state, "nested_offset": 0.02}),
    }
    return Packed(pieces, values)


def int8(random, rows, columns):
    codes, scale = noise(random, "i1", rows, columns), scales(random, "f4", rows)
    return Packed(
        {"weight": codes, "SCB": scale}, lambda: codes * scale[:, None] * np.float32(1 / 127)
    )


def mlx(random, rows, columns):
    codes = noise(random, "u4", rows, columns // 8)
    scale = scales(random, "f2", rows, columns // 64)
    biases = -7 * scale
    return Packed(
        {"weight": codes, "scales": scale, "biases": biases},
        lambda: fields(codes, 4) * spread(scale, 1, 64) + spread(biases, 1, 64),
        {"bits": 4, "group_size": 64},
    )


def quanto(random, rows, columns):
    groups = rows * columns // 128
    codes, scale = noise(random, "u1", groups // 2, 128), scales(random, "f4", groups, 1)
    pieces = {"weight._data._data": codes, "weight._scale": scale, "weight._shift": 7 * scale}
    return Packed(
        {**pieces, "bias": np.zeros(rows, "f4")},
        lambda: (np.concatenate([codes & 15, codes >> 4]) * scale - 7 * scale).reshape(rows, -1),
    )


def onnx_n_bits(random, rows, columns):
    codes = noise(random, "u1", rows, columns // 32, 16)
    scale = scales(random, "f2", rows, columns // 32)
    zeros = noise(random, "u1", rows, columns // 64)
    return Packed(
        {"weight": codes, "scales": scale, "zeros": zeros},
        lambda: (
            (fields(codes.reshape(rows, -1), 4) - spread(fields(zeros, 4), 1, 32))
            * spread(scale, 1, 32)
        ),
        op=("MatMulNBits", "com.microsoft", {"N": rows, "K": columns, "bits": 4, "block_size": 32}),
    )


def onnx_blocks(random, rows, columns):
    codes, zeros = noise(random, "i1", rows, columns), noise(random, "i1", rows // 32, columns)
    scale = scales(random, "f4", rows // 32, columns)
    return Packed(
        {"weight": codes, "scales": scale, "zeros": zeros},
        lambda: (codes - spread(zeros, 32, 1)) * spread(scale, 32, 1),
        op=("DequantizeLinear", "", {"axis": 0, "block_size": 32}),
    )


SCHEMES = {
    "fp8": fp8,
    "gptq4": gptq,
    "gptq4-act-order": lambda *size: gptq(*size, act_order=True),
    "gptq3": lambda *size: gptq(*size, bits=3, group=32),
    "awq4": awq,
    "mxfp4": mxfp4,
    "nvfp4": nvfp4,
    "nvfp4-tiled": nvfp4_tiled,
    "int4": compressed,
    "int4-act-order": lambda *size: compressed(*size, act_order=True),
    "nf4": nf4,
    "int8": int8,
    "int4-mlx": mlx,
    "int4-quanto": quanto,
    "uint4-onnx": onnx_n_bits,
    "int8-onnx": onnx_blocks,
}


def write_onnx(folder, packed):
    kind, domain, attributes = packed.op
    inputs = "x " * bool(domain) + " ".join(f"layer.{name}" for name in packed.pieces)
    more = [field(5, field(1, k), field(3, v), field(20, 2)) for k, v in attributes.items()]
    tensors = [
        weight(f"layer.{name}", a.shape, field(9, a.tobytes()), kind=ONNX_TYPES[a.dtype.name])
        for name, a in packed.pieces.items()
    ]
    return write(folder, node(kind, inputs, "y", field(7, domain), *more), *tensors, port(11, "x"))


def write_safetensors(folder, packed, layers):
    header, data, size = {}, [], 0
    for layer in layers:
        for name, piece in packed.pieces.items():
            dtype, array = piece if isinstance(piece, tuple) else (None, piece)
            header[f"{layer}.{name}"] = {
                "dtype": dtype or f"{array.dtype.kind.upper()}{array.itemsize * 8}",
                "shape": array.shape,
                "data_offsets": [size, size + array.nbytes],
            }
            data.append(array.tobytes())
            size += array.nbytes
    write_header(folder / "model.safetensors", header, b"".join(data))
    if packed.config:
        key = "quantization_config" if "quant_method" in packed.config else "quantization"
        (folder / "config.json").write_text(json.dumps({key: packed.config}))
    return folder / "model.safetensors"


def make(folder, scheme, rows, columns, layers=("layer",), **config):
    """Writes the weight PATH. Returns its file, and a function that gives its values."""
    folder.mkdir(parents=True, exist_ok=True)
    packed = {**SCHEMES, "bf16": bf16}[scheme](np.random.default_rng(0), rows, columns)
    if config:
        packed.config.update(config)
    if packed.op:
        return write_onnx(folder, packed), packed.values
    return write_safetensors(folder, packed, layers), packed.values
