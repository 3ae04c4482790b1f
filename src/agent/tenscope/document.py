"""The model document, as docs/sources/model-document.md describes it."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import Any

from .frames import Json, real
from .target import Entry, Part, Target
from .values import Value

DOCUMENT_VERSION = 1


def _without_none(**fields: Any) -> Json:
    return {key: value for key, value in fields.items() if value is not None}


def _exact(number: Any) -> Any:
    if isinstance(number, complex):
        return [real(number.real), real(number.imag)]
    if isinstance(number, int):
        return number if abs(number) < 1 << 53 else str(number)
    return real(float(number))


def inline_values(value: Value) -> list[Any]:
    return [_exact(number) for number in value.data.reshape(-1).tolist()]


def _unusual_bytes(value: Value) -> int | None:
    """None where the type and the shape tell."""
    if value.packed:
        return value.packed[1]
    return None if value.dtype else math.prod(value.shape) * value.item_bytes


def tensors_of(entries: Sequence[Entry]) -> list[Json]:
    first: dict[Hashable, str] = {}
    tensors = []
    for entry in entries:
        value = entry.value
        tied_to = first.setdefault(value.identity, entry.path)
        tensor = _without_none(
            path=entry.path,
            dtype=value.dtype,
            shape=None if value.shapeless else value.shape,
            kind=entry.kind,
            trainable=entry.trainable,
            device=value.device,
            note=value.note,
            bytes=_unusual_bytes(value),
            undecoded=value.undecoded or None,
            tied_to=None if tied_to == entry.path or entry.kind == "array" else tied_to,
        )
        tensors.append(tensor)
    return tensors


def document_of(
    target: Target | None,
    entries: Sequence[Entry],
    process: Json,
    parts: Sequence[Part] = (),
    graph: Json | None = None,
) -> Json:
    if why := target and target.why_no_ops():
        process = {**process, "why_no_ops": why}
    return _without_none(
        tenscope=DOCUMENT_VERSION,
        name=target.name if target else None,
        modules=[_without_none(**vars(part)) for part in parts],
        tensors=tensors_of(entries),
        graph=graph,
        devices=target.devices() if target else None,
        metadata={"process": process, **(target.metadata() if target else {})},
    )
