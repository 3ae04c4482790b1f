"""Names for what goes into and out of a module: `output`, `output:1`, `input.input_ids`, and
any of them with `#prefill` or `#decode` after it."""

from __future__ import annotations

import dataclasses
import difflib
import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, Optional

from .errors import Refusal
from .framework import framework
from .names import joined
from .values import MOST_NESTING, Value, branches_of, value_of

PORT = re.compile(r"(input|output)(?::(\d{1,6})|\.([^#]+))?(?:#(.*))?")
WHEN = re.compile(r"prefill|decode(?:[1-9]\d{0,5})?")
MAP = re.compile(r"att(?:n|ention)|^map$|^weights$|^[1-9]$")  # what a map of attention goes by
MOST_OPENED = 4096  # objects, in one module's inputs or output
MOST_NAMED = 6  # in a message

Reader = Callable[[Any], Optional[Value]]


class Leaf(NamedTuple):
    path: str  # the keys that lead to it; "" if it stands alone
    number: int | None  # among those that lie in nothing but dicts, lists and tuples
    value: Value
    objects: tuple[str, ...] = ()  # the paths of those that had to be opened for it


def _usual(path: str) -> str:
    """transformers has had two names for the KV cache, and either will do."""
    return re.sub(r"^past_key_values\b", "cache", path)


def _fields(thing: Any) -> list[tuple[Any, Any]]:
    """It runs none of the object's code."""
    if isinstance(thing, type) or callable(thing) or framework().is_model(thing):
        return []
    try:
        fields = object.__getattribute__(thing, "__dict__")
    except AttributeError:
        return []
    return [(key, one) for key, one in fields.items() if not str(key).startswith("_")]


class _Walk:
    def __init__(self, opens: Callable[[str], bool], read: Reader) -> None:
        self._read = read
        self._opens = opens
        self._opened: set[int] = set()
        self._above: list[int] = []
        self._numbers = itertools.count()
        self.found: list[Leaf] = []

    def visit(self, thing: Any, path: str, objects: tuple[str, ...], is_numbered: bool) -> None:
        if id(thing) in self._above or len(self._above) >= MOST_NESTING:
            return
        if isinstance(thing, (Mapping, list, tuple)):
            branches = branches_of(thing)
        elif value := self._read(thing):
            number = next(self._numbers) if is_numbered else None
            self.found.append(Leaf(path, number, value, objects))
            return
        else:
            is_spent = id(thing) in self._opened or len(self._opened) >= MOST_OPENED
            branches = [] if is_spent else _fields(thing)
            if not branches or not (dataclasses.is_dataclass(thing) or self._opens(path)):
                return
            self._opened.add(id(thing))
            objects = objects if dataclasses.is_dataclass(thing) else (*objects, path)
            is_numbered = False
        self._above.append(id(thing))
        for key, branch in branches:
            label = re.sub(r"[^\w./-]", "_", str(key))  # the rest has a meaning in a name
            self.visit(branch, joined(path, label), objects, is_numbered)
        self._above.pop()


def leaves_of(tree: Any, opens: Callable[[str], bool], read: Reader = value_of) -> list[Leaf]:
    """Dataclasses are looked into, and other objects, such as a KV cache, where `opens` says so."""
    walk = _Walk(opens, read)
    walk.visit(tree, "", (), True)
    return walk.found


@dataclasses.dataclass(frozen=True)
class Port:
    """What follows a module's @."""

    text: str
    side: str
    number: int
    glob: str | None  # of the leaves' paths, in place of the number
    when: str | None  # the call of a generation loop

    @staticmethod
    def parse(text: str) -> Port | None:
        match = PORT.fullmatch(text)
        if match and match[4] is not None and not WHEN.fullmatch(match[4]):
            raise Refusal(f"no call '#{match[4][:50]}'; write #prefill, #decode, or #decode3")
        return Port(text, match[1], int(match[2] or 0), match[3], match[4]) if match else None

    def is_one_name(self) -> bool:
        return self.glob is not None and not re.search(r"[*?[]", self.glob)

    def opens(self, path: str) -> bool:
        """Only what is named, or `*@input.*` would take the whole KV cache once for each layer."""
        if self.glob is None or (self.glob == "*" and path):
            return False
        pairs = zip(_usual(path).split("."), _usual(self.glob).split("."))
        return not path or all(fnmatchcase(label, glob) for label, glob in pairs)

    def _names(self, leaf: Leaf) -> bool:
        path, glob = _usual(leaf.path), _usual(self.glob or "")
        is_match = fnmatchcase(path, glob) or fnmatchcase(path, f"{glob}.*")
        return is_match and all(map(self.opens, leaf.objects))

    def choose(self, leaves: list[Leaf]) -> Iterator[tuple[str, Leaf]]:
        """With what follows the @ in the name of each."""
        when = f"#{self.when}" if self.when else ""
        exact = [leaf for leaf in leaves if leaf.path == self.glob and self._names(leaf)]
        for leaf in exact or leaves:  # a break's later micro-batches go by `ids.2`, beside `ids`
            if self.glob is None and leaf.number == self.number:
                yield self.text, leaf
            elif self.glob is not None and self._names(leaf):
                yield ".".join(filter(None, [self.side, leaf.path])) + when, leaf

    def why_none(self, leaves: list[Leaf], why_no_map: str) -> str:
        """`leaves` are all that the module had on this side."""
        if why_no_map and self.side == "output" and MAP.search(self.glob or str(self.number)):
            return why_no_map
        paths = [leaf.path for leaf in leaves]
        if not paths:
            return f"the module's {self.side} has no tensor"
        if paths == [""]:
            return f"the module's {self.side} is one tensor, which is just @{self.side}"
        if len(paths) > MOST_NAMED:
            near = difflib.get_close_matches((self.glob or "")[:200], paths, 2)
            paths = [*list(dict.fromkeys([*near, *paths]))[:MOST_NAMED], "..."]
        return f"after @{self.side}. may come: {', '.join(paths)}"
