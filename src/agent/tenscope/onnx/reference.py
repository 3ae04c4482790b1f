"""The saved run that an export is held against: its inputs, its outputs and its modules."""

from __future__ import annotations

import json
import math
import os
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy

from ..errors import Refusal
from ..saved import MODEL, read_mark
from ..target import Part
from ..values import DTYPES

SNAPSHOT = re.compile(r"step-(\d{1,18})(?:\.(\d{1,9}))?\.safetensors")
MOST_HEADER_BYTES = 100 << 20
NUMPY_TYPES = {
    **{ours.upper(): name for name, ours in DTYPES.items() if hasattr(numpy, name)},
    "BOOL": "bool",
    "BF16": "uint16",  # widened when it is read
}


@dataclass
class Stored:
    """A tensor in a snapshot."""

    path: str
    start: int
    dtype: str
    shape: tuple[int, ...]

    @property
    def is_floating(self) -> bool:
        return self.dtype[0] in "FC" or self.dtype == "BF16"

    def read(self) -> Any:
        count = math.prod(self.shape)
        flat = numpy.fromfile(self.path, NUMPY_TYPES[self.dtype], count, offset=self.start)
        if self.dtype == "BF16":
            flat = (flat.astype("uint32") << 16).view("float32")
        return flat.reshape(self.shape)


def _stored(path: str, data_start: int, entry: Any) -> Stored:
    shape = tuple(int(size) for size in entry["shape"])
    start = data_start + int(entry["data_offsets"][0])
    size = math.prod(shape) * numpy.dtype(NUMPY_TYPES[entry["dtype"]]).itemsize
    if min((start, *shape)) < 0 or start + size > os.path.getsize(path):
        raise ValueError
    return Stored(path, start, entry["dtype"], shape)


class _Snapshot(NamedTuple):
    process: Any
    is_of_a_call: bool  # calls are counted only while someone watches, so two may have one number
    tensors: dict[str, Stored]  # those that NumPy can hold


def _read_snapshot(path: str) -> _Snapshot:
    try:
        with open(path, "rb") as file:
            size = int.from_bytes(file.read(8), "little")
            header = json.loads(file.read(min(size, MOST_HEADER_BYTES)))
        facts = header.pop("__metadata__", {})
        is_of_a_call = facts.get("counts") == "calls" and any("@" in name for name in header)
        known = {name: entry for name, entry in header.items() if entry["dtype"] in NUMPY_TYPES}
        tensors = {name: _stored(path, 8 + size, entry) for name, entry in known.items()}
        return _Snapshot(facts.get("process"), is_of_a_call, tensors)
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError):
        raise Refusal(f"{path} is damaged; save the run again") from None


def _snapshots(folder: str) -> dict[int, list[str]]:
    """The files of each step, from the oldest."""
    matches = filter(None, map(SNAPSHOT.fullmatch, os.listdir(folder)))
    found: dict[int, list[str]] = {}
    for match in sorted(matches, key=lambda match: int(match[2] or 1)):
        found.setdefault(int(match[1]), []).append(os.path.join(folder, match[0]))
    return found


def _read_modules(path: str) -> list[Part]:
    if not os.path.exists(path):
        return []
    try:
        with open(path, "rb") as file:
            modules = json.load(file).get("modules", [])
        return [Part(str(one["path"]), str(one.get("type") or "") or None) for one in modules]
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise Refusal(f"{path} is damaged; save the run again") from None


class Reference:
    def __init__(self, folder: str, step: int | None) -> None:
        how = f"write one with: tenscope save live:PID {folder} '*@output'"
        if not read_mark(folder):
            raise Refusal(f"{folder} is not a saved run; {how}")
        snapshots = _snapshots(folder)
        if not snapshots:
            raise Refusal(f"{folder} has no snapshot; {how}")
        self.folder = folder
        self.step = max(snapshots) if step is None else step
        if self.step not in snapshots:
            raise Refusal(f"{folder} has no snapshot of step {step}; its last is {max(snapshots)}")
        files = [_read_snapshot(path) for path in snapshots[self.step]]
        self.tensors: dict[str, Stored] = {}
        last_call = next((file for file in reversed(files) if file.is_of_a_call), None)
        for file in files:  # the same that tenscope takes when it opens the run
            if file.process == files[-1].process and (file is last_call or not file.is_of_a_call):
                self.tensors.update(file.tensors)
        self.modules = _read_modules(os.path.join(folder, MODEL))

    def inputs(self) -> dict[str, Stored]:
        """The model's own, by their paths."""
        named = {path: one for path, one in self.tensors.items() if path.startswith("@input.")}
        return named or {p: one for p, one in self.tensors.items() if p.startswith("@input")}

    def outputs(self) -> dict[str, dict[str, Stored]]:
        """By module, and then by path."""
        found: dict[str, dict[str, Stored]] = {}
        for path, stored in self.tensors.items():
            module, _, port = path.partition("@")
            if port.startswith("output"):
                found.setdefault(module, {})[path] = stored
        return found

    def module_types(self) -> dict[str, str]:
        """By path, with "" for a type that is not known."""
        types = dict.fromkeys(["", *self.outputs()], "")
        return {**types, **{part.path: part.type or "" for part in self.modules}}
