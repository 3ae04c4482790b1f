"""The values that leave each module, one of which is its output, unless an optimizer has been at
work on the graph."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from .scopes import Node, has_folded_weight

STANDARD_DOMAINS = ("", "ai.onnx")
SIZE_OPS = ("Shape", "Size")


@dataclass
class Exit:
    name: str  # of the value
    place: int  # of its node in the graph
    doubt: str  # why it may not be what the module returned, or ""
    is_reshaped_next: bool  # so the module's own last reshape may have been merged into that


def _is_fused(node: Node) -> bool:
    """Whether it may hold the last ops of the module before it."""
    rules = node.properties.get("pkg.onnxscript.rewriter.rule_name", "")
    is_harmless = "BatchNorm" in rules or node.proto.op_type == "Reshape"
    return node.proto.domain not in STANDARD_DOMAINS or bool(rules and not is_harmless)


class Wiring:
    def __init__(self, graph: Any, nodes: list[Node]) -> None:
        self._nodes = nodes
        self._results = {port.name for port in graph.output}
        self._users: dict[str, list[int]] = {}
        self._members: dict[str, list[int]] = {}
        self._weights = {tensor.name for tensor in graph.initializer}
        for place, node in enumerate(nodes):
            for name in node.inputs:
                self._users.setdefault(name, []).append(place)
            if node.proto.op_type == "Constant" or self._passes_on_weight(node):
                self._weights.update(node.proto.output)
                continue
            for path in node.scope or ():
                self._members.setdefault(path, []).append(place)

    def _passes_on_weight(self, node: Node) -> bool:
        return bool(node.inputs) and self._weights.issuperset(node.inputs)

    def _line_of(self, node: Node, module: str) -> Hashable:
        """The same for the nodes that one line of the module makes in different calls."""
        scope = node.scope or ()
        weights = tuple(name for name in node.inputs if name in self._weights)
        op = node.proto.op_type
        if "namespace" not in node.properties:  # only calls number their nodes from the start
            return scope[scope.index(module) :], op, node.proto.name.rpartition("/")[2]
        line = node.properties.get("pkg.torch.onnx.stack_trace", "").rpartition("File ")[2]
        return scope[scope.index(module) :], op, weights, line

    def _first_call(self, module: str) -> list[int]:
        """Its nodes, up to where they start again."""
        members = self._members[module]
        lines = [self._line_of(self._nodes[place], module) for place in members]
        for again in range(1, len(lines) // 2 + 1):
            if lines[again] == lines[0] and lines[again : 2 * again] == lines[:again]:
                return members[:again]
        return members

    def _doubt(self, node: Node, users: list[Node], module: str) -> str:
        is_of_convolution = node.scope and node.scope[-1] == module and "/Conv" in node.proto.name
        labelled = node.proto.name.split("/")[-2] if is_of_convolution else ""
        if has_folded_weight(node) and labelled and module.endswith(labelled):
            return "a norm may be folded into it"
        if node.proto.domain not in STANDARD_DOMAINS or any(map(_is_fused, users)):
            return "it is fused with other ops"
        return ""

    def _leaving(self, members: list[int], module: str) -> list[Exit]:
        inside = set(members)
        exits = []
        for place in members:
            node = self._nodes[place]
            for name in node.proto.output:
                users = [self._nodes[at] for at in self._users.get(name, []) if at not in inside]
                users = [user for user in users if user.proto.op_type not in SIZE_OPS]
                if users or name in self._results:
                    is_reshaped = any(user.proto.op_type == "Reshape" for user in users)
                    exits.append(Exit(name, place, self._doubt(node, users, module), is_reshaped))
        return exits

    def exits(self, module: str) -> list[Exit]:
        """A process gives the output of a module's first call. A module that only repeats itself
        looks like several calls, so the last exits of one that seems to be are listed too."""
        members = self._members.get(module)
        if not members:
            return []
        first = self._first_call(module)
        exits = self._leaving(first, module)
        if len(first) < len(members):
            last = self._leaving(members, module)[-1:]
            exits += [one for one in last if one.place > first[-1]]
        return exits
