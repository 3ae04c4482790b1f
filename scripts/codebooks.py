#!/usr/bin/env python3
"""Prints the constants of GGUF's IQ types as C, from the data in the gguf package.

scripts/codebooks.py > src/tensor/blocks/codebooks.c
"""

import textwrap

import numpy as np
from gguf import quants

TYPES = ("IQ1_S", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S")


def definition(c_type: str, name: str, items: list[str]) -> str:
    body = textwrap.fill(", ".join(items), 100, initial_indent="    ", subsequent_indent="    ")
    return f"const {c_type} {name}[{len(items)}] = {{\n{body}}};\n"


def codebook(name: str) -> str:
    quant = getattr(quants, name)
    quant.init_grid()
    width = quant.grid_shape[1]
    points = quant.grid.astype(np.int8).reshape(-1).view(f"<u{width}")
    items = [f"0x{point:0{2 * width}x}" for point in points.tolist()]
    return definition(f"uint{8 * width}_t", f"{name.lower()}_codebook", items)


def main() -> None:
    print("/* Written by scripts/codebooks.py. */")
    print('#include "tensor/blocks/codebooks.h"\n')
    print("/* clang-format off */")
    for name in TYPES:
        print(codebook(name))
    print(
        definition("float", "iq4_levels", [str(level) for level in quants.IQ4_NL.kvalues]), end=""
    )


if __name__ == "__main__":
    main()
