"""Looks into the program's objects without running their code. A plain `module._parameters[name]`
is enough to start a collective under DeepSpeed."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterable
from typing import Any

from ..turns import not_plain

# What is asked of a tensor, and so must not be a property or a method of the program's.
ASKED_OF_TENSORS = {
    *("__getattribute__", "__hash__", "data", "data_ptr", "device", "dtype", "grad", "is_leaf"),
    *("is_meta", "is_nested", "is_quantized", "layout", "numel", "requires_grad", "shape"),
    *("stride", "untyped_storage"),
}


def fields_of(thing: Any) -> dict[str, Any]:
    try:
        fields: dict[str, Any] = object.__getattribute__(thing, "__dict__")
    except AttributeError:
        return {}
    return fields


def is_pytorchs(thing: Any) -> bool:
    """Of a class or a function."""
    return str(thing.__module__).partition(".")[0] == "torch"


def items_of(table: Any) -> list[tuple[Any, Any]]:
    if issubclass(type(table), collections.OrderedDict):
        return list(collections.OrderedDict.items(table))
    if issubclass(type(table), dict):
        return list(dict.items(table))
    if not is_pytorchs(type(table)):  # as a scripted module's are
        not_plain(f"a {type(table).__name__}")
    return list(table.items())


def table_of(module: Any, table: str) -> list[tuple[str, Any]]:
    """Its "_modules", "_parameters" or "_buffers"."""
    return [pair for pair in items_of(fields_of(module).get(table, {})) if pair[1] is not None]


@functools.lru_cache(maxsize=256)
def _runs_code(kind: type) -> bool:
    own = (base for base in kind.__mro__ if base is not object and not is_pytorchs(base))
    return any(ASKED_OF_TENSORS & vars(base).keys() for base in own)


def check_plain(tensor: Any) -> None:
    kind: type = type(tensor)
    if _runs_code(kind):
        not_plain(f"a {kind.__name__}")


def inner_optimizer(optimizer: Any) -> Any:
    """Trainers wrap the optimizer in one of their own."""
    while "state" not in fields_of(optimizer) and "optimizer" in fields_of(optimizer):
        optimizer = fields_of(optimizer)["optimizer"]
    return optimizer


def groups_of(optimizer: Any) -> list[dict[str, Any]]:
    return list(fields_of(inner_optimizer(optimizer)).get("param_groups", []))


def parameters_in(optimizers: Iterable[Any]) -> list[Any]:
    groups = [group for optimizer in list(optimizers) for group in groups_of(optimizer)]
    return [parameter for group in groups for parameter in group["params"]]


def state_of(optimizer: Any, tensor: Any) -> list[tuple[Any, Any]]:
    """Its state is a defaultdict: indexing it would add to it."""
    states: Any = fields_of(inner_optimizer(optimizer)).get("state")
    return items_of(dict.get(states, tensor, {})) if issubclass(type(states), dict) else []
