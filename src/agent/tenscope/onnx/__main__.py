"""python -m tenscope.onnx FILE --inputs RUN -o DIR"""

from __future__ import annotations

import argparse
import shlex
import sys
from typing import NoReturn

from ..errors import Refusal

PROGRAM = "python -m tenscope.onnx"


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog=PROGRAM,
        description="Saves what onnxruntime computes for each module, for `tenscope diff`.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("file", metavar="FILE", help="an ONNX file")
    add("--inputs", metavar="RUN", required=True, help="its model's run, with '*@output' saved")
    add("--step", metavar="N", type=int, help="the run's snapshot (the last)")
    add("-o", "--output", metavar="DIR", required=True, help="the saved run to write")
    return parser.parse_args()


def _fail(message: str) -> NoReturn:
    print(f"tenscope.onnx: {message}", file=sys.stderr)
    sys.exit(2)


def main() -> None:
    options = _parse()
    try:
        from .replay import replay
    except ModuleNotFoundError as error:
        _fail(f"{error.name} is missing; pip install onnx onnxruntime")
    try:
        lines = replay(options.file, options.inputs, options.step, options.output)
    except Refusal as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename or options.output}: {error.strerror}")
    words = ["tenscope", "diff", options.inputs, options.output, "*@output"]
    if options.step is not None:
        words += ["--step", str(options.step)]
    for line in [*lines, f"next: {shlex.join(words)}"]:
        print("".join(letter if letter.isprintable() else "?" for letter in line))


if __name__ == "__main__":
    main()
