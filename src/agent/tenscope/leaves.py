"""The arrays in a tree, with what each is: a weight, or a part of a training state beside them."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from .framework import framework
from .target import Part
from .values import MOST_NESTING, branches_of

CONTAINERS = (Mapping, list, tuple)
OPTIMIZER = "optimizer"  # a kind of leaf, which viewers know as an array
# The kinds of what lies beside "params" in a training state. Anything else there is an array.
BESIDE_PARAMS = {"params": "parameter", "batch_stats": "buffer", "constants": "buffer"}
OPTIMIZER_KEYS = ("opt_state", "optimizer_state", "opt_states")

Keys = tuple[str, ...]


class Node(NamedTuple):
    """One of a framework's own containers."""

    branches: Sequence[tuple[Any, Any]]  # with the key None, one has the path of the node itself
    type: str | None = None
    config: str | None = None
    kind: str | None = None  # of the leaves inside
    is_variable: bool = False  # the program puts new arrays into it


class Leaf(NamedTuple):
    keys: Keys
    array: Any = None
    kind: str = "parameter"
    box: int | None = None  # the id() of the variable or module that gets each new array
    mirror: int | None = None  # from which of its keys on it may be laid out as the weights are
    is_exact: bool = False  # from that key, and from no later one

    @property
    def path(self) -> str:
        return ".".join(self.keys)

    @property
    def identity(self) -> Hashable:
        """Equal for a variable that two modules share."""
        return (self.box, id(self.array)) if self.box else self.keys


def _is_array(thing: Any) -> bool:
    return not isinstance(thing, CONTAINERS) and hasattr(thing, "shape") and hasattr(thing, "dtype")


def node_of(thing: Any) -> Node | None:
    """None for what holds no others."""
    if node := framework().node_of(thing):
        return node
    if isinstance(thing, CONTAINERS):
        return Node(branches_of(thing))
    if dataclasses.is_dataclass(thing) and not isinstance(thing, type) and not _is_array(thing):
        fields = dataclasses.fields(thing)
        return Node([(one.name, getattr(thing, one.name, None)) for one in fields])
    return None


def _is_state(thing: Any, node: Node) -> bool:
    """A training state has an optimizer's state and counters beside its parameters."""
    inside = [branch for key, branch in node.branches if key == "params"]
    return bool(inside) and not (isinstance(thing, Mapping) and _is_array(inside[0]))


class Walk:
    """With `towards`, it looks only where that path may lie."""

    def __init__(self, tree: Any, towards: str | None = None, kind: str = "parameter") -> None:
        self._towards = towards
        self._above: list[int] = []
        self.leaves: list[Leaf] = []
        self.parts: list[Part] = []  # those with leaves
        self._visit(tree, Leaf((), kind=kind))

    def _visit(self, thing: Any, place: Leaf) -> None:
        if self._towards is not None and not self._towards.startswith(place.path):
            return
        node = node_of(thing)
        if not node:
            if _is_array(thing):
                self.leaves.append(Leaf(place.keys, thing, *place[2:]))
        elif id(thing) not in self._above and len(self._above) < MOST_NESTING:
            self._above.append(id(thing))
            self._enter(thing, node, place)
            self._above.pop()

    def _enter(self, thing: Any, node: Node, place: Leaf) -> None:
        leaves, parts = len(self.leaves), len(self.parts)
        is_optimizer = node.kind == OPTIMIZER or (place.kind == OPTIMIZER and not place.mirror)
        is_aside = place.kind in (OPTIMIZER, "array")  # a variable in a copy of the weights
        kind = node.kind if node.kind and (is_optimizer or not is_aside) else place.kind
        box = id(thing) if node.is_variable else place.box
        is_state = kind == "parameter" and _is_state(thing, node)
        for key, branch in node.branches:
            keys = place.keys if key is None else (*place.keys, str(key))
            below = Leaf(keys, None, kind, box, place.mirror, place.is_exact)
            if key in OPTIMIZER_KEYS:
                below = below._replace(kind=OPTIMIZER, mirror=None, is_exact=False)
            elif is_optimizer and key is not None:
                below = below._replace(mirror=len(keys), is_exact=node.kind == OPTIMIZER)
            elif is_state:
                beside = BESIDE_PARAMS.get(key, "array")
                below = below._replace(kind=beside, mirror=len(keys), is_exact=True)
            self._visit(branch, below)
        if len(self.leaves) > leaves and self.leaves[-1].keys != place.keys:
            self.parts.insert(parts, Part(place.path, node.type, node.config))


def _shared_keys(one: Keys, other: Keys) -> int:
    return next((at for at, (a, b) in enumerate(zip(one, other)) if a != b), 0)


class Weights:
    """Finds the weight that a leaf of a gradient or of an optimizer's state goes with. Such a tree
    repeats the last keys of the weights' paths."""

    def __init__(self, leaves: Iterable[Leaf]) -> None:
        self._by_ending: dict[Keys, list[Leaf]] = {}
        self._tied: dict[Hashable, list[str]] = {}
        weights = [leaf for leaf in leaves if leaf.kind == "parameter"]
        self._keys = {key for leaf in weights for key in leaf.keys}
        for leaf in weights:
            self._tied.setdefault(leaf.identity, []).append(leaf.path)
            for start in range(len(leaf.keys)):
                self._by_ending.setdefault(leaf.keys[start:], []).append(leaf)
        if len(weights) == 1:
            self._by_ending[()] = weights

    def mirrored_by(self, leaf: Leaf, is_in_tree: bool) -> tuple[str, list[str]]:
        """The name of the state that a leaf is, and the paths of its weight. Where an optimizer's
        state has become plain dicts, only the keys tell where the weights' paths begin."""
        if not leaf.mirror or not (leaf.is_exact or leaf.array.shape):
            return "", []
        last = leaf.mirror if leaf.is_exact else max(leaf.mirror, len(leaf.keys) - 1)
        for start in range(leaf.mirror, last + 1):
            name = leaf.keys[start - 1]
            is_name = not name.isdecimal() and (leaf.is_exact or name not in self._keys)
            if is_name and (paths := self.paths_for(leaf, start, is_in_tree)):
                return name, paths
        return "", []

    def paths_for(self, leaf: Leaf, start: int, is_in_tree: bool) -> list[str]:
        """Those of one weight. Of two models in a tree, the nearer's; none if that is in doubt."""
        shape = tuple(leaf.array.shape)
        distances: dict[tuple[int, int], list[Leaf]] = {}
        for weight in self._by_ending.get(leaf.keys[start:], ()):
            if tuple(weight.array.shape) == shape:
                shared = _shared_keys(weight.keys, leaf.keys) if is_in_tree else 0
                distances.setdefault((-shared, len(weight.keys)), []).append(weight)
        nearest = distances[min(distances)] if distances else []
        return self._tied[nearest[0].identity] if len(nearest) == 1 else []
