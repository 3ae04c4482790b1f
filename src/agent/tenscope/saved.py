"""The folder of a saved run, as docs/runs/saved-runs.md describes it. What is wrong with a folder
is a Refusal, and what the disk does is an OSError."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, BinaryIO

from .document import document_of
from .errors import Refusal
from .frames import Json
from .names import numbered
from .settings import STARTED, rank_and_world
from .target import Part
from .tensor_file import TYPES, write_tensors
from .values import value_of

RUN_VERSION = 1
MARK = "run.json"
STEPS = "steps.jsonl"
MODEL = "model.json"
MOST_MARK_BYTES = 1 << 20
MOST_EARLIER = 100  # processes that the mark remembers


def read_mark(folder: str) -> Json | None:
    """None for a folder that holds no run, and may take one."""
    path = os.path.join(folder, MARK)
    if os.path.exists(folder) and not os.path.isdir(folder):
        raise Refusal(f"{folder} is not a folder")
    taken = [name for name in (MARK, STEPS, MODEL) if os.path.lexists(os.path.join(folder, name))]
    mark = None
    if os.path.isfile(path):
        with open(path, "rb") as file, contextlib.suppress(ValueError, RecursionError):
            mark = json.loads(file.read(MOST_MARK_BYTES))
    if isinstance(mark, dict) and "tenscope_run" in mark:
        if mark["tenscope_run"] != RUN_VERSION:
            raise Refusal(f"{folder} has a run of another version; name another folder")
        return mark
    if taken:
        raise Refusal(f"{folder} has a {taken[0]} that is not of a saved run; name another folder")
    return None


@contextlib.contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """A reader sees the file whole, or not at all."""
    partial = os.path.join(os.path.dirname(path), f".tenscope-{os.getpid()}.part")
    try:
        with open(partial, "wb") as file:
            yield file
        os.replace(partial, path)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(partial)


def write_json(path: str, content: Json) -> None:
    with replacing(path) as file:
        file.write(json.dumps(content, allow_nan=False).encode() + b"\n")


def is_own(mark: Json | None) -> bool:
    """Whether this process is the one that wrote there last."""
    last = mark.get("process") if mark else None
    own = os.getpid(), STARTED
    return isinstance(last, dict) and (last.get("pid"), last.get("started")) == own


def write_mark(folder: str) -> None:
    """Makes the folder that of a run, which this process now writes."""
    rank, world = rank_and_world()
    process = {"pid": os.getpid(), "started": STARTED, "command": " ".join(sys.argv)[:1000]}
    process |= {"rank": rank, "world": world} if world > 1 else {}
    before = read_mark(folder) or {}
    earlier = before.get("earlier")
    earlier = earlier if isinstance(earlier, list) else []
    if "process" in before and not is_own(before):
        earlier = [*earlier, before["process"]][-MOST_EARLIER:]
    mark = {"tenscope_run": RUN_VERSION, "process": process, "earlier": earlier}
    os.makedirs(folder, exist_ok=True)
    write_json(os.path.join(folder, MARK), mark)


def unused(folder: str, stem: str, extension: str) -> str:
    """Nothing that was saved is ever written over."""
    paths = numbered(os.path.join(folder, stem), ".", extension)
    return next(path for path in paths if not os.path.lexists(path))


def save_values(
    folder: str,
    step: int,
    arrays: Mapping[str, Any],
    *,
    name: str,
    modules: Sequence[Part] = (),
    notes: Sequence[str] = (),
    tensor_notes: Mapping[str, str] | None = None,
) -> str:
    """A run of one snapshot, whose path is returned. `arrays` are in the order in which they were
    made, by names such as "layers.2@output". `notes` are for `tenscope info`."""
    values = {path: value for path, array in arrays.items() if (value := value_of(array))}
    lost = [path for path in arrays if path not in values or values[path].dtype not in TYPES]
    write_mark(folder)
    facts = {"pid": os.getpid(), "command": " ".join(sys.argv), "step": step}
    document = document_of(None, [], facts, modules)
    write_json(os.path.join(folder, MODEL), {**document, "name": name, "notes": list(notes)})
    metadata = {
        "tenscope_run": str(RUN_VERSION),
        "step": str(step),
        "process": f"{os.getpid()}-{STARTED}",
        "notes": json.dumps(dict(tensor_notes or {})),
        "absent": json.dumps(dict.fromkeys(lost, "safetensors has no type for it")),
    }
    path = unused(folder, f"step-{step}", ".safetensors")
    with replacing(path) as file:
        write_tensors(file, values, metadata)
    return path
