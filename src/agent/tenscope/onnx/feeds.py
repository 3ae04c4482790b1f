"""Gives each input of the graph the tensor that the model was called with."""

from __future__ import annotations

from typing import Any

import numpy
import onnx

from ..errors import Refusal
from .reference import Reference, Stored


def _type_of(port: Any) -> Any:
    if not port.type.HasField("tensor_type"):
        raise Refusal(f"the graph's input '{port.name}' is not a tensor")
    return onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)


def _sizes_of(port: Any) -> list[int | None]:
    return [dim.dim_value or None for dim in port.type.tensor_type.shape.dim]


def _fits(port: Any, shape: tuple[int, ...]) -> bool:
    if not port.type.tensor_type.HasField("shape"):
        return True
    sizes = _sizes_of(port)
    return len(sizes) == len(shape) and all(a in (None, b) for a, b in zip(sizes, shape))


def _is_like(port: Any, stored: Stored) -> bool:
    is_floating = _type_of(port).kind not in "iub"
    has_rank = port.type.tensor_type.HasField("shape")
    is_of_rank = not has_rank or len(_sizes_of(port)) == len(stored.shape)
    return is_floating == stored.is_floating and is_of_rank


def _plain(name: str) -> str:
    """Exporters write the dots of a nested input as they like."""
    return name.removeprefix("@input.").replace(".", "_")


def _usual(port: Any, tokens: Any) -> tuple[Any, str] | None:
    """What transformers takes for an argument that is not given, with its description."""
    if port.name == "attention_mask":
        return numpy.ones(tokens.shape), "ones"
    if port.name == "token_type_ids":
        return numpy.zeros(tokens.shape), "zeros"
    if port.name == "position_ids":
        return numpy.broadcast_to(numpy.arange(tokens.shape[1]), tokens.shape), "0, 1, 2 and so on"
    if port.name.startswith("past_key_values") and _sizes_of(port):
        return numpy.zeros([len(tokens), *(size or 0 for size in _sizes_of(port)[1:])]), "empty"
    return None


class Feeds:
    def __init__(self, graph: Any, reference: Reference) -> None:
        weights = {tensor.name for tensor in graph.initializer}
        self._ports = {port.name: port for port in graph.input if port.name not in weights}
        self._reference = reference
        self._spare = reference.inputs()
        self.arrays: dict[str, Any] = {}  # by the graph's names
        self.sources: dict[str, str] = {}  # the path in the run, for those that have one
        self.notes: list[str] = []
        if self._ports and not self._spare:
            raise Refusal(f"{reference.folder} has no inputs; save '*@output', which keeps them")
        self._take_by_name()
        self._take_usual()
        self._take_in_order()

    def _open_ports(self) -> list[Any]:
        return [port for name, port in self._ports.items() if name not in self.arrays]

    def _take(self, port: Any, path: str) -> None:
        stored = self._spare.pop(path)
        if not _fits(port, stored.shape):
            sizes = ", ".join(str(size or "any") for size in _sizes_of(port))
            raise Refusal(
                f"the graph's input '{port.name}' is [{sizes}], but {path} is "
                f"{list(stored.shape)}; save a batch of that shape, or export dynamic axes"
            )
        self.arrays[port.name] = stored.read().astype(_type_of(port))
        self.sources[port.name] = path

    def _take_by_name(self) -> None:
        paths = {_plain(path): path for path in self._spare}
        for port in self._open_ports():
            if _plain(port.name) in paths:
                self._take(port, paths.pop(_plain(port.name)))

    def _take_usual(self) -> None:
        tokens = self.arrays.get("input_ids")
        if tokens is None or tokens.ndim != 2:
            return
        for port in self._open_ports():
            usual = _usual(port, tokens)
            if usual:
                self.arrays[port.name] = usual[0].astype(_type_of(port))
                family = port.name.partition(".")[0]
                note = f"the run has no {family}, so it is taken as {usual[1]}"
                if note not in self.notes:
                    self.notes.append(note)

    def _take_in_order(self) -> None:
        """An export without input_names has names such as "input.1" and "onnx::Gemm_0"."""
        for port in self._open_ports():
            like = [path for path, stored in self._spare.items() if _is_like(port, stored)]
            like = [path for path in like if _fits(port, self._spare[path].shape)] or like
            if not like and len(self._spare) != 1:
                paths = ", ".join(self._reference.inputs())
                raise Refusal(
                    f"nothing in {self._reference.folder} fits the graph's input '{port.name}'; "
                    f"call the model with it (the run has {paths})"
                )
            path = (like or list(self._spare))[0]
            if len(like) > 1:
                self.notes.append(f"'{port.name}' is taken to be {path}, by its place")
            self._take(port, path)
