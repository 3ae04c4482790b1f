"""Which tensors and modules of the file those in memory are. Libraries rename, fuse and split
weights as they load them."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterable
from typing import Any

from .libraries import Library, Renamer

# Older names of one tensor, and what they are today.
OLD_ENDINGS = {
    "weight_g": "parametrizations.weight.original0",
    "weight_v": "parametrizations.weight.original1",
    "gamma": "weight",
    "beta": "bias",
}
Shapes = dict[str, list[int]]
Labels = tuple[str, ...]


def tensors_of(model: Any) -> dict[str, Any]:
    """Tied ones under each of their names."""
    return {
        **dict(model.named_parameters(remove_duplicate=False)),
        **dict(model.named_buffers(remove_duplicate=False)),
    }


def _is_ignored(model: Any, name: str) -> bool:
    """The library passes over it without a word."""
    patterns = [*(getattr(model, "_keys_to_ignore_on_load_unexpected", None) or ())]
    patterns += [r"\.num_batches_tracked$", r"\bposition_ids$", r"\.inv_freq$"]
    return any(re.search(pattern, name) for pattern in patterns)


class Ties:
    def __init__(self, model: Any, file: Shapes, library: Library) -> None:
        self.tensors = tensors_of(model)
        self.sources: dict[str, list[str]] = {}  # by the name in memory
        self.strangers: list[str] = []  # of the file, that the model has no place for
        self.misfits: list[tuple[str, str]] = []  # that it has another size for
        self._prefix = getattr(model, "base_model_prefix", "")
        rename = library.renamer(model, self.tensors)
        groups: dict[Labels, list[str]] = {}
        for name in file:
            if targets := self._targets(name, rename):
                groups.setdefault(targets, []).append(name)
            elif not _is_ignored(model, name):
                self.strangers.append(name)
        for targets, names in groups.items():
            self._tie(targets, names, file)
        self._by_storage = {id(self.tensors[name]): one for name, one in self.sources.items()}

    def _targets(self, name: str, rename: Renamer) -> Labels:
        renamed = rename(name)
        if all(one in self.tensors for one in renamed):
            return tuple(renamed)
        stem, _, ending = name.rpartition(".")
        for one in (name, f"{stem}.{OLD_ENDINGS.get(ending, ending)}"):
            for guess in (one, f"{self._prefix}.{one}", one.removeprefix(f"{self._prefix}.")):
                if guess in self.tensors:
                    return (guess,)
        return ()

    def _tie(self, targets: Labels, names: list[str], file: Shapes) -> None:
        wanted = sum(self.tensors[target].numel() for target in targets)
        counts = [math.prod(file[name]) for name in names]
        if sum(counts) != wanted and counts[0] == wanted:
            names = names[:1]  # it is there under two names
        elif sum(counts) != wanted:
            self.misfits += [(name, targets[0]) for name in names]
            return
        for target in targets:
            self.sources[target] = names

    def sources_of(self, name: str) -> list[str]:
        """A tied weight is mostly stored under one of its names only."""
        return self.sources.get(name) or self._by_storage.get(id(self.tensors[name]), [])

    def faults(self) -> int:
        stored = (name for name, one in self.tensors.items() if one.is_floating_point())
        lacking = sum(not self.sources_of(name) for name in stored)
        return lacking + len(self.strangers) + len(self.misfits)

    def places(self, modules: Iterable[str]) -> dict[str, str]:
        """The file's path for each module, parents first. One that the file does not have, though
        it has its weights, gets the place of the module around it."""
        inside: dict[Labels, tuple[Labels, Labels]] = {}
        for name, sources in self.sources.items():
            owner = _labels(re.sub(r"\.parametrizations\..*", ".weight", name))[:-1]
            cover = _shared([_labels(source)[:-1] for source in sources])
            for depth in range(1, len(owner) + 1):
                own, files = inside.get(owner[:depth], (owner, cover))
                inside[owner[:depth]] = _shared([own, owner]), _shared([files, cover])
        places = {"": ""}
        for path in modules:
            labels = _labels(path)
            parent = places.get(".".join(labels[:-1]), "")
            if labels in inside:
                own, files = inside[labels]
                place = files[: max(len(files) - (len(own) - len(labels)), 0)]
                is_above = f"{parent}.".startswith(".".join((*place, "")))
                places[path] = parent if is_above else ".".join(place)
            elif path:
                places[path] = f"{parent}.{labels[-1]}" if parent else labels[-1]
        return places


def _labels(path: str) -> Labels:
    return tuple(path.split("."))


def _shared(paths: list[Labels]) -> Labels:
    return tuple(os.path.commonprefix(paths))
