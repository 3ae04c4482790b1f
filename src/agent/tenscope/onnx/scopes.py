"""The module that each node of a graph came from, by the paths of the model that was exported."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

MOST_WRAPPERS = 3  # modules around the model, that were added to export it
LATER_CALL = re.compile(r"_\d+$")
Scope = tuple[str, ...]  # the paths of the modules that are running, from the outermost


@dataclass
class Node:
    proto: Any
    inputs: list[str]  # with those that its subgraphs take
    properties: dict[str, str]
    scope: Scope | None = None


def _inputs_of(node: Any) -> Iterator[str]:
    yield from filter(None, node.input)
    for attribute in node.attribute:
        for graph in (attribute.g, *attribute.graphs):
            yield from (port.name for port in graph.output)
            for inner in graph.node:
                yield from _inputs_of(inner)


def _labels_of(node: Node) -> list[str] | None:
    """What the exporter calls each running module below the root. None if it does not say."""
    if "namespace" in node.properties:  # ": Net/fc: torch.nn.Linear/addmm: aten.addmm.default"
        levels = [level.partition(": ") for level in node.properties["namespace"].split("/")[:-1]]
        return [path for path, colon, _ in levels if colon and path and "_empty_nn_" not in path]
    name = node.proto.name.partition(";")[0]  # "/layer1/layer1.0/conv1/Conv"
    if "/" not in name or name.endswith(("_QuantizeLinear", "_DequantizeLinear")):
        return None  # a quantizer names its nodes after the values that they take
    return list(filter(None, name.split("/")[:-1]))


def _is_inside(path: str, outer: str) -> bool:
    return not outer or path.startswith(f"{outer}.")


class Paths:
    """Finds modules by their labels. A label is only the end of a path: the TorchScript exporter
    leaves out modules that are not called, such as a ModuleDict, and a part of the model may have
    been exported alone."""

    def __init__(self, paths: Collection[str]) -> None:
        self._by_ending: dict[str, list[str]] = {}
        for path in paths:
            words = path.split(".")
            for start in range(len(words)):
                self._by_ending.setdefault(".".join(words[start:]), []).append(path)

    def _find(self, label: str, outer: str) -> str | None:
        paths = self._by_ending.get(label, [])
        inside = [path for path in paths if _is_inside(path, outer)]
        if not inside:  # a module may call one that it does not own
            return paths[0] if len(paths) == 1 else None
        least = min(path.count(".") for path in inside)
        nearest = [path for path in inside if path.count(".") == least]
        return nearest[0] if len(nearest) == 1 else None

    def scope_of(self, labels: tuple[str, ...], wrappers: int) -> Scope:
        if len(labels) < wrappers:
            return ()
        prefix = f"{labels[wrappers - 1]}." if wrappers else ""
        scope = [""]
        for label in (label.removeprefix(prefix) for label in labels[wrappers:]):
            path = self._find(label, scope[-1]) or self._find(LATER_CALL.sub("", label), scope[-1])
            if not path:
                break
            scope.append(path)
        return tuple(scope)


def _place_by_labels(nodes: list[Node], known: Collection[str]) -> None:
    labels = [_labels_of(node) for node in nodes]
    distinct = {tuple(one) for one in labels if one is not None}
    paths = Paths(known)
    tries = [
        {one: paths.scope_of(one, wrappers) for one in distinct}
        for wrappers in range(MOST_WRAPPERS + 1)
    ]
    best = max(tries, key=lambda scopes: len({path for one in scopes.values() for path in one}))
    for node, one in zip(nodes, labels):
        node.scope = None if one is None else best[tuple(one)]


def _shared(scopes: list[Scope]) -> Scope:
    shared = scopes[0]
    for scope in scopes:
        while scope[: len(shared)] != shared:
            shared = shared[:-1]
    return shared


def _place_by_neighbours(nodes: list[Node]) -> None:
    """A node without a scope joins the module that holds the nodes on both sides of it."""
    before: dict[str, list[Scope]] = {}  # by value
    after: dict[str, list[Scope]] = {}
    for node in nodes:
        around = [scope for name in node.inputs for scope in before.get(name, [])]
        scopes = around if node.scope is None else [node.scope]
        before.update({name: [_shared(scopes)] for name in node.proto.output if scopes})
    for node in reversed(nodes):
        if node.scope is None:
            later = [scope for name in node.proto.output for scope in after.get(name, [])]
            earlier = [scope for name in node.proto.output for scope in before.get(name, [])]
            node.scope = _shared([*earlier, *later]) if later else ("",)
        for name in node.inputs:
            after.setdefault(name, []).append(node.scope)


def has_folded_weight(node: Node) -> bool:
    """The TorchScript exporter folds a batch norm into the convolution before it."""
    return node.proto.op_type == "Conv" and any(n.startswith("onnx::Conv_") for n in node.inputs)


def _place_folded_norms(nodes: list[Node], types: Mapping[str, str], order: list[str]) -> None:
    """Such a node computes the output of the norm, which is the next to have made one."""
    placed = {path for node in nodes for path in node.scope or ()}
    following = dict(zip(order, order[1:]))
    for node in filter(has_folded_weight, nodes):
        norm = following.get(node.scope[-1], "") if node.scope else ""
        if node.scope and norm not in placed and re.fullmatch(r"BatchNorm\dd", types[norm]):
            node.scope = (*(path for path in node.scope if _is_inside(norm, path)), norm)


def read_nodes(graph: Any, types: Mapping[str, str], order: list[str]) -> list[Node]:
    """`types` has the model's modules, and `order` those with an output, as they made it."""
    nodes = [
        Node(node, list(_inputs_of(node)), {one.key: one.value for one in node.metadata_props})
        for node in graph.node
    ]
    _place_by_labels(nodes, types)
    _place_folded_norms(nodes, types, order)
    _place_by_neighbours(nodes)
    return nodes
