"""The plainest kind of model: a tree of arrays, or a function that returns one."""

from __future__ import annotations

import math
import sys
import time
from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any

from .clock import Clock
from .errors import Refusal, say_once
from .frames import Json
from .framework import framework
from .leaves import OPTIMIZER, OPTIMIZER_KEYS, Leaf, Weights, node_of
from .names import numbered
from .target import Entry, Part, Target
from .trees import ADVICE, OWN_REFERENCES, LookedUp, Tree, tree_of
from .values import Value

Found = dict[str, dict[str, tuple[Tree, Leaf]]]  # PATH@NAME, by NAME and then by PATH


def _kind_of(leaf: Leaf, value: Value) -> str:
    return "array" if leaf.kind == OPTIMIZER or value.is_weightless else leaf.kind


def _has_names(more: Any) -> bool:
    """An optimizer's state may be a framework's own mapping."""
    if not isinstance(more, Mapping):
        return False
    return isinstance(more, dict) or not any(key in more for key in OPTIMIZER_KEYS)


def _bytes_of(value: Value, copies: int) -> int:
    return math.prod(value.shape) * value.item_bytes * copies // value.shards


def _sort_key(path: str) -> list[str]:
    return [key.zfill(20) if key.isdigit() else key for key in path.split(".")]


def _value_at(tree: Tree, path: str) -> Value | None:
    leaves = [leaf for leaf in tree.walk(path).leaves if leaf.path == path]
    return tree.value(leaves[-1]) if leaves else None


class ArrayTarget(Target):
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._watched_at = -math.inf
        self._tree = Tree(None, clock)
        self._optimizer: Tree | None = None  # if it is not part of the tree
        self._more: Mapping[str, Any] = {}  # which the program may keep up to date
        self._trees: dict[str, Tree] = {}  # of those
        self._settled: set[str] = set()  # the names whose trees are not looked up in that
        # PATH@NAME as it was last found: whether in the tree itself, and its path there.
        self._sources: dict[tuple[str, str], tuple[bool, str]] = {}

    # What the program gives.

    def watch(self, model: Any, more: Any) -> None:
        is_repeated = self._clock.seen - self._watched_at <= 1
        self._take_model(model, is_repeated)
        self._watched_at = self._clock.seen
        self._optimizer = None
        self._more, self._trees, self._sources = {}, {}, {}
        self._settled = set()
        self._take_more(more, is_repeated)
        for tree in filter(None, (self._tree, self._optimizer)):
            tree.let_go_if_fixed()

    def follow(self, model: Any, more: Any) -> None:
        """As a step ends. What watch() was given besides the model stays."""
        self._take_model(model, None)
        self._take_more(more, None)

    def _take_model(self, model: Any, is_repeated: bool | None) -> None:
        tree = tree_of(model, self._clock, "parameter", is_repeated)
        if not tree.is_usable():
            what = f"a {type(model).__name__} is no module or tree of arrays"
            advice = f", and may be a model, which is never called; {ADVICE}"
            raise TypeError(what + advice if callable(model) else what)
        self._tree = tree

    def _take_more(self, more: Any, is_repeated: bool | None) -> None:
        if _has_names(more):
            trees = {
                name: tree_of(one, self._clock, "parameter", is_repeated)
                for name, one in more.items()
            }
            self._trees = {**self._trees, **trees}
            if is_repeated is None:
                self._settled = self._settled | set(more)
            else:
                self._more = more
        elif more is not None:
            tree = tree_of(more, self._clock, OPTIMIZER, is_repeated)
            if tree.is_usable():
                self._optimizer = tree
            else:
                say_once(f"the {type(more).__name__} is left out: no arrays are found in it")

    def let_go(self) -> None:
        if self._more and sys.getrefcount(self._more) <= OWN_REFERENCES:
            trees = {name: self._named_tree(name) for name in (*self._more, *self._settled)}
            self._trees = {name: tree for name, tree in trees.items() if tree}
            self._settled, self._more = set(self._trees), {}
        for tree in (self._tree, self._optimizer, *self._trees.values()):
            if tree:
                tree.let_go()

    def count(self) -> int | None:
        """The steps that the state says it has taken: its `step`, or else its optimizer's count.
        A function of the program's is not called for it, since nobody has asked."""
        given = filter(None, (self._tree, self._optimizer))
        trees = (tree for tree in given if not isinstance(tree, LookedUp))
        leaves = [leaf for tree in trees for leaf in tree.walk().leaves if leaf.keys]
        counters = [one for one in leaves if one.keys[-1] == "step"]
        counters.sort(key=lambda one: len(one.keys))
        if all(one.keys[-1] != "mini_step" for one in leaves):  # or only some steps are counted
            counters += [one for one in leaves if one.keys[-1] == "count" and one.kind == OPTIMIZER]
        counts = (framework().count_of(one.array) for one in counters)
        return next((count for count in counts if count is not None), None)

    # The model.

    @property
    def name(self) -> str:  # type: ignore[override]
        node = node_of(self._tree.root())
        return node.type if node and node.type else "arrays"

    def entries(self) -> list[Entry]:
        found = {}
        for leaf in self._tree.walk().leaves:
            if value := self._tree.value(leaf):
                is_moment = leaf.kind == OPTIMIZER
                found[leaf.path] = Entry(leaf.path, value, _kind_of(leaf, value), None, is_moment)
        return list(found.values())

    def tensor(self, path: str) -> Value | None:
        return _value_at(self._tree, path)

    def parts(self) -> list[Part]:
        parts = self._tree.walk().parts
        return parts if any(part.type for part in parts) else []

    def wait(self) -> float:
        entries = self.entries()
        began = time.perf_counter()
        for entry in entries:
            entry.value.wait()
        return time.perf_counter() - began

    def why_no_ops(self) -> str | None:
        values = map(self._tree.value, self._tree.walk().leaves)
        return next((value.why_no_ops for value in values if value and value.why_no_ops), None)

    def is_unordered(self) -> bool:
        """JAX sorts the keys of a dict and the members of an NNX module, but not Equinox's."""
        paths = [leaf.path for leaf in self._tree.walk().leaves if leaf.kind == "parameter"]
        return bool(self.why_no_ops()) and paths == sorted(paths, key=_sort_key)

    def lack_of(self, what: str) -> Refusal:
        why = self.why_no_ops()
        return Refusal(f"there are no {what}: {why}") if why else super().lack_of(what)

    def devices(self) -> list[Json]:
        return framework().devices()

    def layout(self) -> Hashable:
        """A viewer that was told of arrays that cannot be read must look again when they can."""
        values = ((entry.path, entry.value) for entry in self.entries())
        return tuple(
            (path, one.shape, one.dtype, one.device, bool(one.absence) and not one.returns)
            for path, one in values
        )

    def memory(self) -> Json:
        """A viewer counts each tensor of the tree once by itself, unless it is told `weights`."""
        held: dict[str, Counter[str]] = {}
        entries = {entry.value.identity: entry for entry in self.entries()}.values()
        is_spread = any(one.value.copies > 1 or one.value.offsets for one in entries)
        for entry in entries if is_spread else []:
            uses = held.setdefault(entry.value.device, Counter())
            if entry.kind == "parameter":
                uses["weights"] += _bytes_of(entry.value, entry.value.copies)
            elif entry.is_moment:
                uses["optimizer"] += _bytes_of(entry.value, entry.value.copies - 1)
        optimizer = self._optimizer
        for value in map(optimizer.value, optimizer.walk().leaves) if optimizer else []:
            if value:
                uses = held.setdefault(value.device, Counter())
                uses["optimizer"] += _bytes_of(value, value.copies)
        return {device: dict(uses) for device, uses in held.items()}

    # What goes with the weights.

    def _named_tree(self, name: str) -> Tree | None:
        tree = self._trees.get(name)
        if name in self._settled:
            return tree
        if name not in self._more:
            return None
        given = self._more[name]
        if tree and tree.holds(given):
            return tree
        self._trees = {key: one for key, one in self._trees.items() if key != name}
        return tree_of(given, self._clock, "parameter", False)  # the program has put it there

    def _states(self) -> Found:
        """The optimizer's state, and copies of the weights such as an average."""
        own = self._tree.walk().leaves
        weights = Weights(own)
        leaves = [(self._tree, leaf) for leaf in own if leaf.kind in (OPTIMIZER, "array")]
        if self._optimizer:
            leaves += [(self._optimizer, leaf) for leaf in self._optimizer.walk().leaves]
        found: Found = {}
        for tree, leaf in leaves:
            stem, paths = weights.mirrored_by(leaf, tree is self._tree)
            for path in paths:
                name = next(one for one in numbered(stem, "_") if path not in found.get(one, {}))
                found.setdefault(name, {})[path] = tree, leaf
        self._sources = {
            (path, name): (tree is self._tree, leaf.path)
            for name, leaves_by_path in found.items()
            for path, (tree, leaf) in leaves_by_path.items()
        }
        return found

    def _found(self, name: str) -> dict[str, tuple[Tree, Leaf]]:
        tree = self._named_tree(name)
        if not tree:
            return self._states().get(name, {})
        weights = Weights(self._tree.walk().leaves)
        found = {}
        for leaf in tree.walk().leaves:
            for path in weights.paths_for(leaf, 0, False) or [leaf.path]:
                found[path] = tree, leaf
        return found

    def companions(self, name: str) -> dict[str, Value]:
        found = self._found(name).items()
        return {path: value for path, (tree, leaf) in found if (value := tree.value(leaf))}

    def companion(self, path: str, name: str) -> Value | None:
        """A command asks for each in turn, and must not walk the whole tree for each."""
        is_own, source = self._sources.get((path, name), (True, None))
        tree = self._tree if is_own else self._optimizer
        if tree and source and (value := _value_at(tree, source)):
            return value
        found = self._found(name).get(path)
        return found[0].value(found[1]) if found else None

    def companion_names(self) -> set[str]:
        named = {name for name in (*self._more, *self._trees) if self._named_tree(name)}
        return named | set(self._states())

    def check_gradients(self) -> None:
        if self._clock.seen and "grad" not in (*self._more, *self._settled):
            how = 'tenscope.step(state, {"grad": gradients})'
            raise Refusal(f"only the program can give gradients of its arrays: {how}")
