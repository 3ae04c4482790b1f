"""The plainest kind of model: a tree of arrays, or a function that returns one."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import sys
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from .clock import Clock
from .errors import Refusal, say
from .framework import framework
from .target import Entry, Target
from .values import MOST_NESTING, Value, branches_of, value_of

CONTAINERS = (Mapping, list, tuple)
ADVICE = "give watch() a function that returns the current arrays, such as lambda: state.params"


class Leaf(NamedTuple):
    path: str
    array: Any
    kind: str
    is_boxed: bool  # in a variable, where the program puts each new array


def _is_variable(node: Any) -> bool:
    """Of Flax NNX. It passes for an array."""
    return isinstance(node, getattr(sys.modules.get("flax.nnx"), "Variable", ()))


def _label(key: Any) -> Any:
    """Of one step in the path to a leaf of a JAX pytree."""
    return next((getattr(key, name) for name in ("name", "key", "idx") if hasattr(key, name)), key)


def _branches(node: Any) -> list[tuple[Any, Any]] | None:
    """None for what holds no others."""
    if isinstance(node, CONTAINERS):
        return branches_of(node)
    trees = sys.modules.get("jax.tree_util")
    if trees and not trees.all_leaves([node]):
        children, _ = trees.tree_flatten_with_path(node, is_leaf=lambda other: other is not node)
        return [(_label(keys[0]), child) for keys, child in children if keys]
    if dataclasses.is_dataclass(node) and not isinstance(node, type):
        return [(one.name, getattr(node, one.name, None)) for one in dataclasses.fields(node)]
    return None


def _leaves(node: Any, path: str, kind: str, above: tuple[int, ...]) -> Iterator[Leaf]:
    is_boxed = _is_variable(node)
    if is_boxed:
        is_parameter = isinstance(node, sys.modules["flax.nnx"].Param)
        kind = kind if is_parameter else "buffer"
        node = next(iter(sys.modules["jax.tree_util"].tree_leaves(node)), None)
    if not isinstance(node, CONTAINERS) and hasattr(node, "shape") and hasattr(node, "dtype"):
        yield Leaf(path, node, kind, is_boxed)
        return
    if id(node) in above or len(above) >= MOST_NESTING:
        return
    branches = _branches(node) or []
    # A training state has an optimizer's state and counters beside its parameters.
    is_state = not isinstance(node, CONTAINERS) and any(key == "params" for key, _ in branches)
    for key, branch in branches:
        below = f"{path}.{key}" if path else str(key)
        own_kind = "array" if is_state and key != "params" else kind
        yield from _leaves(branch, below, own_kind, (*above, id(node)))


def _is_immutable(leaf: Leaf) -> bool:
    """A library that updates an array with `at` makes a new one each time."""
    kind = type(leaf.array)
    is_written_to = hasattr(kind, "__setitem__") or hasattr(kind, "assign")
    is_number = isinstance(leaf.array, getattr(sys.modules.get("numpy"), "generic", ()))
    return not leaf.is_boxed and not is_number and (hasattr(kind, "at") or not is_written_to)


def _reference(array: Any) -> Callable[[], Any]:
    try:
        return weakref.ref(array)
    except TypeError:
        return lambda: array


def _gives_arrays(thing: Any) -> bool:
    """Whether it is there to be called with nothing, as no model is."""
    is_function = inspect.isroutine(thing) or isinstance(thing, functools.partial)
    if not callable(thing) or framework().is_model(thing):
        return False
    if not is_function and _holds_arrays(thing):
        return False
    try:
        signature = inspect.signature(thing)
        signature.bind()
    except ValueError:
        return is_function  # a built-in, which does not say what it takes
    except TypeError:
        return False
    kinds = {parameter.kind for parameter in signature.parameters.values()}
    return is_function or inspect.Parameter.VAR_POSITIONAL not in kinds


def _holds_arrays(thing: Any) -> bool:
    return any(leaf.path for leaf in _leaves(thing, "", "parameter", ()))


class Tree:
    """Arrays that cannot change are current only for as long as the program puts new ones in their
    place. A loop such as `params = update(params)` leaves those that were given behind."""

    def __init__(self, given: Any, clock: Clock, is_repeated: bool) -> None:
        self._given = given
        self._clock = clock
        self._is_function = _gives_arrays(given)
        self._given_at = clock.sign, clock.step
        self._is_repeated = is_repeated
        self._first: dict[str, Callable[[], Any]] = {}  # emptied once one has been replaced
        if not self._is_function:
            leaves = _leaves(given, "", "parameter", ())
            self._first = {one.path: _reference(one.array) for one in leaves if _is_immutable(one)}

    def is_usable(self) -> bool:
        given = self._given
        return self._is_function or isinstance(given, CONTAINERS) or _holds_arrays(given)

    def holds(self, given: Any) -> bool:
        return given is self._given

    def entries(self) -> dict[str, Entry]:
        tree = self._given() if self._is_function else self._given
        found = list(_leaves(tree, "", "parameter", ()))
        if not found and tree is not None and _branches(tree) is None:
            raise Refusal(f"watch() got a {type(tree).__name__}, in which it finds no arrays")
        given = [leaf for leaf in found if leaf.path in self._first]
        if any(self._first[leaf.path]() is not leaf.array for leaf in given):
            self._first = {}
        entries = {}
        for leaf in found:
            if value := value_of(leaf.array):
                entries[leaf.path] = Entry(leaf.path, value, leaf.kind)
                if leaf.path in self._first:
                    self._judge(value)
        return entries

    def _judge(self, value: Value) -> None:
        sign, step = self._given_at
        age = self._clock.step - step if sign == self._clock.sign else self._clock.seen
        when = f"after step {step:,}" if step else "before the first step"
        if age == 0 or (age == 1 and self._is_repeated):
            value.add_note(f"the array that watch() was given {when}")
        else:
            value.absence = f"it cannot change, and is still the array given {when}; {ADVICE}"


class ArrayTarget(Target):
    name = "arrays"

    def __init__(self, tree: Any, more: Any, clock: Clock, replaced: Target | None) -> None:
        self._made_at = clock.seen
        is_repeated = isinstance(replaced, ArrayTarget) and clock.seen - replaced._made_at <= 1
        self._tree = Tree(tree, clock, is_repeated)
        if not self._tree.is_usable():
            kind = type(tree).__name__
            advice = f", and may be a model, which is never called; {ADVICE}"
            what = f"a {kind} is no {framework().name} module or dict of arrays"
            raise TypeError(what + advice if callable(tree) else what)
        if more is not None and not isinstance(more, Mapping):
            if replaced is None:
                say(f"watch() leaves out the {type(more).__name__}: with arrays it takes a dict")
            more = None
        self._more: Mapping[str, Any] = {} if more is None else more
        self._new_tree = functools.partial(Tree, clock=clock, is_repeated=is_repeated)
        self._trees = {name: self._new_tree(one) for name, one in self._more.items()}

    def entries(self) -> list[Entry]:
        return list(self._tree.entries().values())

    def tensor(self, path: str) -> Value | None:
        return _by_path(self._tree).get(path)

    def companions(self, name: str) -> dict[str, Value]:
        given = self._more.get(name)
        tree = self._trees.get(name)
        if not tree or not tree.holds(given):  # the program keeps its dict up to date
            self._trees.pop(name, None)
            tree = self._new_tree(given)
        return _by_path(tree)

    def companion_names(self) -> set[str]:
        return set(self._more)


def _by_path(tree: Tree) -> dict[str, Value]:
    return {path: entry.value for path, entry in tree.entries().items()}
