"""Names for what goes into and out of a module: `output`, `output:1`, `input.input_ids`."""

from __future__ import annotations

import dataclasses
import difflib
import re
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from .framework import framework
from .values import MOST_NESTING, Value, branches_of, value_of

PORT = re.compile(r"(input|output)(?::(\d{1,6})|\.([^#]+))?")
MOST_OPENED = 4096  # objects, in one module's inputs or output
MOST_NAMED = 8  # in a message


class Leaf(NamedTuple):
    path: str  # the keys that lead to it; "" if it stands alone
    number: int | None  # among those that lie in nothing but dicts, lists and tuples
    value: Value


def _is_plain(thing: Any) -> bool:
    return isinstance(thing, (Mapping, list, tuple))


def _fields(thing: Any) -> list[tuple[Any, Any]]:
    """It runs none of the object's code."""
    if isinstance(thing, type) or callable(thing) or framework().is_model(thing):
        return []
    try:
        fields = object.__getattribute__(thing, "__dict__")
    except AttributeError:
        return []
    return [(key, one) for key, one in fields.items() if not str(key).startswith("_")]


def leaves_of(tree: Any, opens: Callable[[str], bool] = lambda path: False) -> list[Leaf]:
    """Dataclasses are looked into, and other objects, such as a KV cache, where `opens` says so."""
    found: list[Leaf] = []
    opened: set[int] = set()
    numbered = 0

    def visit(thing: Any, path: str, above: tuple[int, ...], is_numbered: bool) -> None:
        nonlocal numbered
        if id(thing) in above or id(thing) in opened or len(above) >= MOST_NESTING:
            return
        if _is_plain(thing):
            branches = branches_of(thing)
        elif value := value_of(thing):
            found.append(Leaf(path, numbered if is_numbered else None, value))
            numbered += is_numbered
            return
        elif len(opened) < MOST_OPENED and (dataclasses.is_dataclass(thing) or opens(path)):
            branches = _fields(thing)
            is_numbered = False
            opened.update([id(thing)] if branches else [])
        else:
            return
        for key, branch in branches:
            label = re.sub(r"[^\w./-]", "_", str(key))  # the rest has a meaning in a name
            visit(branch, f"{path}.{label}" if path else label, (*above, id(thing)), is_numbered)

    visit(tree, "", (), True)
    return found


@dataclasses.dataclass(frozen=True)
class Port:
    """What follows a module's @."""

    text: str
    side: str
    number: int
    glob: str | None  # of the leaves' paths, in place of the number

    @staticmethod
    def parse(text: str) -> Port | None:
        match = PORT.fullmatch(text)
        return Port(text, match[1], int(match[2] or 0), match[3]) if match else None

    def opens(self, path: str) -> bool:
        """Only what is named, or `*@input.*` would take the whole KV cache once for each layer."""
        if self.glob is None or self.glob == "*":
            return False
        pairs = zip(path.split("."), self.glob.split("."))
        return not path or all(fnmatchcase(label, glob) for label, glob in pairs)

    def choose(self, leaves: list[Leaf]) -> Iterator[tuple[str, Leaf]]:
        """With what follows the @ in the name of each."""
        for leaf in leaves:
            if self.glob is None:
                if leaf.number == self.number:
                    yield self.text, leaf
            elif any(fnmatchcase(leaf.path, glob) for glob in (self.glob, f"{self.glob}.*")):
                yield f"{self.side}.{leaf.path}" if leaf.path else self.side, leaf

    def why_none(self, leaves: list[Leaf]) -> str:
        """`leaves` are all that the module had on this side."""
        paths = [leaf.path for leaf in leaves]
        if not paths:
            return f"the module's {self.side} has no tensor"
        if paths == [""]:
            return f"the module's {self.side} is one tensor, which is just @{self.side}"
        if len(paths) > MOST_NAMED:
            near = difflib.get_close_matches((self.glob or "")[:200], paths, 3)
            paths = [*list(dict.fromkeys([*near, *paths]))[:MOST_NAMED], "..."]
        return f"after @{self.side}. may come: {', '.join(paths)}"
