"""Runs an ONNX file on the inputs of a saved run, and saves its values as another."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from typing import Any

import onnx
import onnxruntime

from ..errors import Refusal
from ..saved import read_mark, save_values
from .choice import Choices, choose
from .exits import Wiring
from .feeds import Feeds
from .reference import Reference
from .scopes import read_nodes

MOST_NAMED = 3  # of the outputs that are left out for one reason


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300]


def _load(path: str) -> Any:
    """External weights stay on the disk, for onnxruntime to read."""
    with open(path, "rb") as file:
        content = file.read()
    try:
        model = onnx.load_model_from_string(content)
    except Exception as error:  # protobuf's own
        raise Refusal(f"{path} is not an ONNX file: {_first_line(error)}") from None
    if not model.graph.node:
        raise Refusal(f"{path} has no ops")
    return model


def _run(path: str, model: Any, feeds: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    """The graph as it is written, since onnxruntime's fusions would hide the values."""
    declared = {port.name for port in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=n) for n in names if n not in declared)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    folder = os.path.dirname(os.path.abspath(path))
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
    try:
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )
        return dict(zip(names, session.run(list(names), dict(feeds))))
    except Exception as error:  # its errors have no common class
        raise Refusal(f"onnxruntime cannot run {path}: {_first_line(error)}") from None


def _describe_left_out(choices: Choices) -> list[str]:
    notes = []
    for reason, paths in choices.left_out.items():
        more = f" and {len(paths) - MOST_NAMED} more" if len(paths) > MOST_NAMED else ""
        notes.append(f"left out {', '.join(paths[:MOST_NAMED])}{more}: {reason}")
    return notes


def replay(path: str, run: str, step: int | None, folder: str) -> list[str]:
    """Returns what to tell the user."""
    reference = Reference(run, step)
    outputs = reference.outputs()
    if not outputs:
        raise Refusal(f"step {reference.step} of {run} has no outputs; save '*@output'")
    if read_mark(folder) and os.path.samefile(folder, run):
        raise Refusal(f"{folder} is the run that has the inputs; name another folder after -o")
    model = _load(path)
    feeds = Feeds(model.graph, reference)
    wiring = Wiring(model.graph, read_nodes(model.graph, reference.module_types(), list(outputs)))
    exits = {module: wiring.exits(module) for module in outputs}
    names = dict.fromkeys(way.name for ways in exits.values() for way in ways)
    choices = choose(outputs, exits, _run(path, model, feeds.arrays, names) if names else {})
    if not choices.arrays:
        raise Refusal(f"no value of {path} is an output in {run}; is it an export of that model?")
    notes = [*feeds.notes, *_describe_left_out(choices)]
    inputs = {source: feeds.arrays[name] for name, source in feeds.sources.items()}
    save_values(
        folder,
        reference.step,
        {**inputs, **choices.arrays},
        name=os.path.basename(path),
        modules=reference.modules,
        notes=notes,
        tensor_notes={output: f"the value {name}" for output, name in choices.names.items()},
    )
    total = sum(map(len, outputs.values()))
    return [*notes, f"saved {len(choices.arrays)} of {total} outputs in {folder}"]
