"""Writes safetensors, with the tensors in the order that they are given in."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import BinaryIO

from .frames import Json
from .values import Value, parts

TYPES = {
    **{name: name.upper() for name in ("bool", "bf16", "f16", "f32", "f64", "c64")},
    **{f"{sign}{bits}": f"{sign.upper()}{bits}" for sign in "iu" for bits in (8, 16, 32, 64)},
    **{f"f8{rest}": f"F8_{rest.upper()}" for rest in ("e4m3", "e5m2", "e8m0")},
    **{f"f8{rest}": f"F8_{rest.upper()}" for rest in ("e4m3fnuz", "e5m2fnuz")},
}


def write_tensors(
    file: BinaryIO, values: Mapping[str, Value], metadata: Mapping[str, str] | None = None
) -> None:
    """Those whose type is not in TYPES are left out."""
    kept = {name: value for name, value in values.items() if value.dtype in TYPES}
    header: Json = {"__metadata__": dict(metadata)} if metadata else {}
    end = 0
    for name, value in kept.items():
        header[name] = {
            "dtype": TYPES[value.dtype or ""],
            "shape": list(value.data.shape),
            "data_offsets": [end, end + value.held_bytes],
        }
        end += value.held_bytes
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    file.write(len(text).to_bytes(8, "little") + text)
    for value in kept.values():
        file.writelines(map(value.raw, parts(value.data)))
