"""What pytrees, NNX modules and optax states hold, and a way to keep a tree without its arrays."""

from __future__ import annotations

import re
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax

from ..imports import loaded
from ..leaves import OPTIMIZER, Node
from ..values import branches_of
from .values import Gone, unwrapped

MOST_CONFIG = 120  # characters
# The kinds of NNX's variables. Any other is a buffer.
VARIABLES = {"Param": "parameter", "OptState": OPTIMIZER, "RngState": "array"}
# Containers whose class says nothing about the model.
NAMELESS = {"FrozenDict", "State", "List", "Dict", "FlatMap"}

Branches = Sequence[tuple[Any, Any]]


def _nnx_objects() -> Any:
    """The base of NNX's modules and optimizers, which are updated in place."""
    return loaded("flax.nnx", "Pytree") or loaded("flax.nnx", "Object") or ()


def _label(key: Any) -> Any:
    """Of one step in the path to a leaf."""
    return next((getattr(key, name) for name in ("name", "key", "idx") if hasattr(key, name)), key)


def _naturally(branch: tuple[Any, Any]) -> list[Any]:
    parts = re.split(r"([0-9]+)", str(branch[0]))
    return [int(part) if at % 2 else part for at, part in enumerate(parts)]


def _unsorted(branches: Branches) -> Branches:
    """JAX sorts keys as text, which puts layers_10 before layers_2."""
    if len(branches) <= 10:
        return branches
    keys = [str(key) for key, _ in branches]
    return sorted(branches, key=_naturally) if keys == sorted(keys) else branches


def _is_setting(value: Any) -> bool:
    if type(value) is tuple:
        return 0 < len(value) <= 4 and all(type(one) is int for one in value)
    return type(value) in (int, float)


def _config_of(module: Any) -> str | None:
    """Its sizes and rates. None of its code is run."""
    fields = getattr(module, "__dict__", {}).items()
    words = [f"{key}={one}" for key, one in fields if _is_setting(one) and str(key)[0] != "_"]
    while len(", ".join(words)) > MOST_CONFIG:
        words.pop()
    return ", ".join(words) or None


def _type_of(thing: Any) -> str | None:
    kind = type(thing)
    is_nameless = kind.__name__ in NAMELESS and kind.__module__.startswith(("flax.", "haiku."))
    return None if is_nameless else kind.__name__


def _variable(variable: Any) -> Node:
    kinds = (kind for name, kind in VARIABLES.items() if _is_nnx(variable, name))
    inside = jax.tree_util.tree_leaves(variable)
    branches: Branches = [(None, inside[0])] if len(inside) == 1 else list(enumerate(inside))
    return Node(branches, kind=next(kinds, "buffer"), is_variable=True)


def _is_nnx(thing: Any, name: str) -> bool:
    return isinstance(thing, loaded("flax.nnx", name) or ())


def _nnx_object(thing: Any) -> Node:
    """By its attributes: as a pytree it would lose their order, and which of them are shared."""
    fields = vars(thing).items()
    branches = [(key, one) for key, one in fields if not str(key).startswith("_pytree__")]
    return Node(_unsorted(branches), _type_of(thing), _config_of(thing), is_variable=True)


def _registered(thing: Any) -> Node | None:
    if jax.tree_util.all_leaves([thing]):
        return None
    children, _ = jax.tree_util.tree_flatten_with_path(thing, lambda other: other is not thing)
    branches = [(_label(keys[0]), child) for keys, child in children if keys]
    is_module = isinstance(thing, loaded("equinox", "Module") or ())
    return Node(branches, _type_of(thing), _config_of(thing) if is_module else None)


def node_of(thing: Any) -> Node | None:
    kind = type(thing)
    if kind is getattr(jax, "Ref", None):  # whose own interface would copy it whole
        return Node([(None, getattr(thing._refs, "_buf", None))], is_variable=True)
    if kind in (list, tuple) or thing is None or isinstance(thing, jax.Array):
        return None
    if _is_nnx(thing, "Variable"):
        return _variable(thing)
    if isinstance(thing, _nnx_objects()):
        return _nnx_object(thing)
    if isinstance(thing, Mapping):
        return Node(_unsorted(branches_of(thing)))
    node = Node(branches_of(thing), kind.__name__) if isinstance(thing, tuple) else None
    node = node or _registered(thing)
    if node and kind.__module__.startswith("optax."):
        return node._replace(kind=OPTIMIZER)
    return node


def loosely(tree: Any) -> Callable[[], Any] | None:
    """It is in the way of every step, so it only flattens the tree, as a call of jit does."""
    mutable = _nnx_objects()
    is_leaf = (lambda node: isinstance(node, mutable)) if mutable else None
    leaves, structure = jax.tree_util.tree_flatten(tree, is_leaf)
    arrays = []
    for at, leaf in enumerate(leaves):
        array = unwrapped(leaf)
        if array is not None:
            arrays.append((at, weakref.ref(array), array.aval, array.sharding))
            leaves[at] = None
    if not arrays:
        return None

    def restored() -> Any:
        filled = list(leaves)
        for at, reference, form, sharding in arrays:
            array = reference()
            filled[at] = Gone(form, sharding) if array is None else array
        return jax.tree_util.tree_unflatten(structure, filled)

    return restored
