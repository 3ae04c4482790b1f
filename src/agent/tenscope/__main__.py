"""python -m tenscope [OPTION...] (SCRIPT | -m MODULE) [ARGUMENT...]"""

from __future__ import annotations

import argparse
import builtins
import functools
import importlib.machinery
import os
import runpy
import sys
import types
from typing import Any

from . import runtime
from .errors import Contained, Refusal, say
from .framework import Framework, framework
from .imports import after_import
from .rules import parse
from .saved import read_mark
from .settings import those_given


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m tenscope",
        usage="%(prog)s [OPTION...] (SCRIPT | -m MODULE) [ARGUMENT...]",
        description="Runs a program unchanged, so that `tenscope attach` can look inside it.",
        epilog="example: python -m tenscope --log night --break-on-nan train.py --epochs 3",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--break-on-nan", action="store_true", default=None, help="stop at the first NaN or Inf")
    add(
        "--break-on",
        metavar="RULE",
        action="append",
        help="stop after a step that meets this rule: spike, or one such as 'grad_norm>10'",
    )
    add("--report", metavar="FILE", help="write the report of a break to this file")
    add("--listen", metavar="[HOST:]PORT", help="also accept TCP; needs TENSCOPE_TOKEN")
    add("--log", metavar="DIR", help="write the run to this folder as it goes")
    add("-m", dest="module", action="store_true", help="run a module, not a script")
    words = sys.argv[1:]
    ours = 0
    while ours < len(words) and words[ours].startswith("-"):
        takes_value = words[ours] in ("--break-on", "--report", "--listen", "--log")
        ours += 2 if takes_value else 1
    options = parser.parse_args(words[:ours])
    options.program = words[ours:]
    if not options.program:
        parser.error("name a script or a module")
    if not options.module and not os.path.isfile(options.program[0]):
        parser.error(f"{options.program[0]}: no such file")
    try:
        if options.log:
            read_mark(options.log)
    except (Refusal, OSError) as error:
        parser.error(f"--log: {error}")
    options.break_on = ",".join(options.break_on or [])
    try:
        parse(options.break_on)
    except Refusal as error:
        parser.error(f"--break-on: {error}")
    return options


def _run(name: str, is_module: bool) -> None:
    """As Python would: in a __main__ that lasts, for the sake of pickle and multiprocessing."""
    program: Any = types.ModuleType("__main__")
    program.__builtins__ = builtins
    if sys.version_info < (3, 14):
        program.__annotations__ = {}
    sys.modules["__main__"] = program
    if is_module:
        vars(runpy)["_run_module_as_main"](name)
        return
    program.__file__ = os.path.abspath(name)
    program.__cached__ = None
    program.__loader__ = importlib.machinery.SourceFileLoader("__main__", program.__file__)
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = os.path.dirname(os.path.realpath(name))
    with open(name, "rb") as script:
        code = compile(script.read(), program.__file__, "exec", dont_inherit=True)
    exec(code, vars(program))


def _may_be_prepared(options: argparse.Namespace) -> bool:
    """A library may import one framework while the program trains with another."""
    if len(framework().in_use()) > 1:
        return True
    if options.module:
        return False
    with open(sys.modules["__main__"].__file__ or "", "rb") as script:
        return b"tenscope" in script.read()


def _meet(imported: Framework, options: argparse.Namespace) -> None:
    with Contained(f"hooking {imported.name}"):
        preparation = imported.preparation()
        if runtime.agent and not preparation:
            runtime.agent.hook().collect_models()
        elif runtime.agent and not runtime.agent.may_have_model() and not _may_be_prepared(options):
            say(str(preparation))


def main() -> None:
    options = _parse()
    sys.argv = options.program

    with Contained("starting"):
        runtime.launch(
            those_given(
                options.break_on_nan, options.break_on, options.report, options.listen, options.log
            )
        )
    for one in framework().all:
        after_import(one.package, functools.partial(_meet, one, options))
    try:
        _run(options.program[0], options.module)
    except Exception as error:
        traceback = error.__traceback__
        while traceback and traceback.tb_frame.f_code.co_filename == __file__:
            traceback = traceback.tb_next
        sys.excepthook(type(error), error.with_traceback(traceback), traceback)
        sys.exit(1)


if __name__ == "__main__":
    main()
