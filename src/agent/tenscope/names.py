"""Dotted paths, and names that must differ from those that are taken."""

from __future__ import annotations

import itertools
from collections.abc import Iterator


def joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def modules_above(path: str) -> Iterator[str]:
    """From the nearest to the root, which is ""."""
    while path:
        path = path.rpartition(".")[0]
        yield path


def numbered(stem: str, mark: str, ending: str = "") -> Iterator[str]:
    """As in a.json, a-2.json, a-3.json and so on."""
    yield stem + ending
    yield from (f"{stem}{mark}{number}{ending}" for number in itertools.count(2))
