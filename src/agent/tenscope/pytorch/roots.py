"""Finds the model of a script that names none, from the modules that it makes."""

# mypy: allow-untyped-calls
from __future__ import annotations

import functools
import gc
import itertools
import weakref
from collections.abc import Iterator
from typing import Any

import torch
from torch.nn.modules import module as modules

from .aside import keep_from_compiler
from .fields import parameters_in, table_of
from .fsdp import note_wrapper
from .target import ModuleTarget, unwrapped


def _lazily_among(kinds: set[int]) -> Iterator[Any]:
    """Not by isinstance(), which would run the code of every proxy in the process."""
    everything = itertools.chain.from_iterable(itertools.starmap(gc.get_objects, [()]))
    things, again = itertools.tee(everything)
    return itertools.compress(things, map(kinds.__contains__, map(id, map(type, again))))


def _instances(base: type) -> list[Any]:
    """The list of all objects is made and dropped in one call that runs no Python. If the
    program's thread ran meanwhile, it could free no tensor, and close no file by dropping it."""
    kinds = [base]
    for kind in kinds:
        kinds += type.__subclasses__(kind)
    return list(_lazily_among(set(map(id, kinds))))


class Roots:
    def __init__(self) -> None:
        self.optimizers: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._made: dict[int, weakref.ref[Any]] = {}

    def start_collecting(self) -> None:
        made = self._made

        def note(module: Any, *_: object) -> None:
            if not torch.compiler.is_compiling() and id(module) not in made:
                made[id(module)] = weakref.ref(module, functools.partial(made.pop, id(module)))

        restore = torch.nn.Module.__setstate__

        @functools.wraps(restore)
        def restore_and_note(module: Any, state: Any) -> None:
            restore(module, state)
            note(module)

        keep_from_compiler(note)  # which fails on a module that is half made
        keep_from_compiler(restore_and_note, with_callees=False)
        modules.register_module_module_registration_hook(note)
        modules.register_module_parameter_registration_hook(note)
        patched: Any = torch.nn.Module
        patched.__setstate__ = restore_and_note  # copies and unpickled modules register nothing

    def adopt(self) -> None:
        """Those that were made before the agent came."""
        for module in _instances(torch.nn.Module):
            forget = functools.partial(self._made.pop, id(module))
            self._made.setdefault(id(module), weakref.ref(module, forget))
            for name, _ in table_of(module, "_modules"):
                note_wrapper(module, name)
        self.optimizers.update({id(one): one for one in _instances(torch.optim.Optimizer)})

    def targets(self) -> list[ModuleTarget]:
        """Modules that are part of no other: first by parameters trained, then by those owned."""
        alive = (reference() for reference in list(self._made.values()))
        found = {id(one): one for one in map(unwrapped, (m for m in alive if m is not None))}
        inner = {
            id(unwrapped(child))
            for module in found.values()
            for _, child in table_of(module, "_modules")
        }
        trained = set(map(id, parameters_in(self.optimizers.values())))

        def rank(target: ModuleTarget) -> tuple[int, int]:
            weights = {weight.key: weight for _, weight in target.weights()}.values()
            learning = (one for one in weights if one.is_among(trained))
            return sum(one.size for one in learning), sum(one.size for one in weights)

        roots = (root for key, root in found.items() if key not in inner)
        targets = [ModuleTarget(root, self.optimizers) for root in roots]
        ranked = [(rank(target), target) for target in targets]
        ranked.sort(key=lambda pair: pair[0], reverse=True)
        return [target for (_, size), target in ranked if size]
