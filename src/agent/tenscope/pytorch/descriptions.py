"""What modules and configurations say about themselves."""

from __future__ import annotations

import contextlib
import json
from typing import Any

import torch

from ..turns import is_discreet
from .fields import fields_of, is_pytorchs, items_of, table_of

TABLES = ("_parameters", "_buffers", "_modules")
HOOKS = ("__getattribute__", "__getattr__")
MOST_CONFIG_DEPTH = 8


def _describes_itself_plainly(kind: Any) -> bool:
    """With no code but PyTorch's own."""
    if not is_pytorchs(kind.extra_repr):
        return False
    own = [vars(base) for base in kind.__mro__ if base is not object and not is_pytorchs(base)]
    has_property = any(type(field) is property for fields in own for field in fields.values())
    return not has_property and not any(hook in fields for fields in own for hook in HOOKS)


def config_line(module: Any, shapes: dict[str, tuple[int, ...]]) -> str | None:
    """It is asked of a stand-in with plain tables, where `self.bias` gathers nothing, and where
    the weights that a wrapper has flattened have their `shapes`."""
    kind = type(module)
    fields = fields_of(module)
    if hasattr(kind, "__del__") or (is_discreet() and not _describes_itself_plainly(kind)):
        return None
    with contextlib.suppress(Exception):
        double = object.__new__(kind)
        tables = {name: dict(items_of(fields[name])) for name in TABLES if name in fields}
        fields_of(double).update(fields, **tables)
        blanks = {name: torch.empty(shape, device="meta") for name, shape in shapes.items()}
        fields_of(double).update(blanks)
        return " ".join(double.extra_repr().split())[:1000] or None
    return None


def _discreetly(thing: Any, depth: int = 0) -> Any:
    kind = type(thing)
    if thing is None or kind in (bool, int, float, str):
        return thing
    if depth > MOST_CONFIG_DEPTH:
        return kind.__name__
    if kind in (list, tuple):
        return [_discreetly(item, depth + 1) for item in thing]
    if issubclass(kind, dict):
        return {key: _discreetly(item, depth + 1) for key, item in items_of(thing)}
    if hasattr(kind, "to_dict"):
        named = {"model_type": kind.model_type} if hasattr(kind, "model_type") else {}
        fields = items_of(fields_of(thing))  # _name_or_path leads to the tokenizer
        public = {key: item for key, item in fields if key[:1] != "_" or key == "_name_or_path"}
        return _discreetly({**public, **named}, depth)
    return str(thing).removeprefix("torch.") if kind.__name__ == "dtype" else kind.__name__


def _word_for(thing: Any) -> str:
    """Printing a tensor would wait for its device, or gather it."""
    return type(thing).__name__ if hasattr(type(thing), "__torch_function__") else str(thing)


def as_json(thing: Any) -> Any:
    if is_discreet():
        thing = _discreetly(thing)
    return json.loads(json.dumps(thing, default=_word_for, skipkeys=True), parse_constant=str)


def configuration(module: Any) -> Any:
    """None for a module that has none."""
    config = fields_of(module).get("config")
    for name in ("base_model", "model"):  # where PEFT keeps what it adapts
        if config is None and type(module).__module__.startswith("peft."):
            module = dict(table_of(module, "_modules")).get(name, module)
            config = fields_of(module).get("config")
    if not hasattr(type(config), "to_dict"):
        return None
    return as_json(config if is_discreet() else config.to_dict())  # type: ignore[union-attr]
