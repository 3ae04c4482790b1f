"""A dry run: a checkpoint's model is built without weights, and recorded on fake tensors.

The request has "sizes", and "parts" with "prefix", "config" and "tensors" ([name, dtype, shape]).
The reply has an "error", or else "parts" ("prefix", "modules", "graph"), "notes" and "doubts" as in
a model document, and "depends": the files whose change would outdate it."""

from __future__ import annotations

import importlib.util
import os
import sys

from ...errors import Refusal, describe
from ...frames import Json
from .confinement import confine
from .libraries import LIBRARIES, library_of
from .remarks import Remarks
from .sizes import check_sizes

PACKAGES = ("torch", *LIBRARIES)


def _require(*packages: str) -> None:
    missing = [name for name in packages if not importlib.util.find_spec(name)]
    if missing:
        raise Refusal(
            f"recording needs {' and '.join(missing)}: run {sys.executable} -m pip install "
            f"{' '.join(missing)}, or set TENSCOPE_PYTHON to a Python that has "
            + ("them" if missing[1:] else "it")
        )


def _depends(sources: set[str]) -> list[str]:
    """Installing a package changes its folder on the path; editing one changes a source."""
    roots = (getattr(sys.modules.get(name), "__file__", None) for name in PACKAGES)
    files = {sys.executable, *sys.path, *sources, *filter(None, roots)}
    return sorted(file for file in files if os.path.isabs(file))


def _record_parts(request: Json) -> Json:
    remarks = Remarks()
    recorded = []
    failures = []
    sources: set[str] = set()
    sizes: dict[str, int] = {}
    for part in request["parts"]:
        name = part["prefix"].rstrip(".")
        try:
            library = library_of(part["config"])
            _require("torch", library.name)
            from .run import DryRun

            run = DryRun(library, part, request["sizes"])
            recorded.append(run.result(remarks))
            sources |= run.sources()
            sizes.update(run.sizes)
        except Exception as error:
            failures.append(f"{name}: {describe(error)}" if name else describe(error))
    if not recorded:
        raise Refusal(failures[0])
    check_sizes(request["sizes"], sizes)
    for failure in failures:
        remarks.doubt("partial", 1, f"no graph was recorded of {failure}")
    return {"parts": recorded, **remarks.as_json(), "depends": _depends(sources)}


def answer(request: Json) -> Json:
    confine()
    try:
        return _record_parts(request)
    except Exception as error:
        return {"error": describe(error)}
