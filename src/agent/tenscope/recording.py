"""The ops of a step as they were seen, and the graph of a model document that is made of them."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from .frames import Json


class Seen(NamedTuple):
    op: Json
    call: int  # counts the calls of outermost modules
    in_model: bool  # a module of the model ran it
    is_aside: bool  # it counts only if its result is used, as when a hook has run it


def _needed(seen: list[Seen], outputs: Iterable[str], stays: Callable[[Seen], bool]) -> list[Seen]:
    """Those that stay in any case, with all that they and the outputs are computed from."""
    wanted = set(outputs)
    kept = []
    for one in reversed(seen):
        if stays(one) or not wanted.isdisjoint(one.op["outputs"]):
            wanted.update(one.op["inputs"])
            kept.append(one)
    return kept[::-1]


def _without_callbacks(seen: list[Seen], outputs: Iterable[str]) -> list[Json]:
    """What only looks on, such as a logged norm or an evaluation, leads to no gradient. A call of
    the model that does lead to one stays whole, with its unused branches."""
    if not any(one.op["backward"] for one in seen):
        return [one.op for one in _needed(seen, outputs, lambda one: not one.is_aside)]
    learning = _needed(seen, outputs, lambda one: one.op["backward"] and not one.is_aside)
    calls = {one.call for one in learning if one.in_model and not one.op["backward"]}

    def stays(one: Seen) -> bool:
        is_of_step = one.op["backward"] or (one.in_model and one.call in calls)
        return is_of_step and not one.is_aside

    return [one.op for one in _needed(seen, outputs, stays)]


def _mark_micro_batches(ops: list[Json]) -> None:
    """A pass repeats the first if it goes through the same modules. Its ops may differ a little,
    as when only one batch is padded."""
    passes: list[list[Json]] = []
    for op in ops:
        if not passes or (passes[-1][-1]["backward"] and not op["backward"]):
            passes.append([])
        passes[-1].append(op)
    routes = [{op["module"] for op in one if not op["backward"]} - {""} for one in passes]
    for number, (one, route) in enumerate(zip(passes[1:], routes[1:]), 2):
        if _leaves(route) == _leaves(routes[0]):
            for op in one:
                op["micro_batch"] = number


def _leaves(paths: set[str]) -> set[str]:
    above = {path[:at] for path in paths for at, letter in enumerate(path) if letter == "."}
    return paths - above


@dataclass
class Recording:
    joins: frozenset[str]  # op types that an empty operand, such as a new KV cache, adds nothing to
    seen: list[Seen] = field(default_factory=list)
    values: dict[str, Json] = field(default_factory=dict)  # all but the weights
    inputs: list[str] = field(default_factory=list)
    outputs: dict[object, str] = field(default_factory=dict)  # a later one replaces its like
    titles: dict[str, str] = field(default_factory=dict)  # better names for inputs and outputs

    def _names(self, ports: list[str], taken: Iterable[str]) -> dict[str, str]:
        """A title that comes again, as in the next micro-batch, gets "#2"."""
        counts = collections.Counter([*taken, *self.values])
        names = {}
        for name in dict.fromkeys(ports):
            if name in self.titles and name in self.values:
                title = self.titles[name]
                counts[title] += 1
                names[name] = title if counts[title] == 1 else f"{title}#{counts[title]}"
        return names

    def _drop_empty_operands(self, ops: list[Json]) -> None:
        for op in ops:
            if op["type"] in self.joins:
                shapes = {name: self.values.get(name, {}).get("shape") for name in op["inputs"]}
                filled = [name for name in op["inputs"] if 0 not in (shapes[name] or ())]
                op["inputs"] = filled or op["inputs"]

    def drop_checks(self) -> None:
        """Ops on masks and indices that lead to no output only served to choose a course."""

        def computes(one: Seen) -> bool:
            dtypes = (self.values[name]["dtype"] or "" for name in one.op["outputs"])
            return not all(dtype.startswith(("bool", "i", "u")) for dtype in dtypes)

        self.seen[:] = _needed(self.seen, self.outputs.values(), computes)

    def graph(self, name: str, weights: Iterable[str]) -> Json:
        seen = [one._replace(op=dict(one.op)) for one in self.seen]
        self._drop_empty_operands([one.op for one in seen])
        outputs = list(dict.fromkeys(self.outputs.values()))
        outputs.sort(key=lambda output: "@" in self.titles.get(output, ""))  # gradients last
        ops = _without_callbacks(seen, outputs)
        _mark_micro_batches(ops)
        forward = [op for op in ops if not op["backward"]]
        outputs = outputs or [value for op in forward[-1:] for value in op["outputs"]]
        used = {value for op in ops for value in op["inputs"] + op["outputs"]} | set(outputs)
        inputs = [value for value in self.inputs if value in used]
        names = self._names(inputs + outputs, weights)

        def renamed(values: Iterable[str]) -> list[str]:
            return [names.get(value, value) for value in values]

        for op in ops:
            op["name"] = names.get(op["name"], op["name"])
            op["inputs"] = renamed(op["inputs"])
            op["outputs"] = renamed(op["outputs"])
        values = [value for key, value in self.values.items() if key in used]
        return {
            "name": name,
            "origin": "recorded",
            "inputs": renamed(inputs),
            "outputs": renamed(outputs),
            "values": [{**one, "name": names.get(one["name"], one["name"])} for one in values],
            "ops": ops,
        }
