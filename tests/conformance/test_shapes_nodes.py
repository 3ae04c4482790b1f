"""Shape inference on the node tests of the onnx package, against the outputs that they expect."""

import re

import numpy as np
import onnx
import pytest
from helpers import report
from onnx import numpy_helper
from onnx_cases import dtype_name, node_cases, saved


def as_array(value):
    """None for a sequence or an optional."""
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.ndarray | np.generic) else None


def without_output_types(model):
    bare = onnx.ModelProto()
    bare.CopyFrom(model)
    graphs = [bare.graph]
    for graph in graphs:
        del graph.value_info[:]
        for output in graph.output:
            output.ClearField("type")
        graphs += [a.g for node in graph.node for a in node.attribute if a.HasField("g")]
    return bare


def as_recorded(model, inputs):
    return {}


def with_constant_inputs(model, inputs):
    """Gives the rules the small tensors that shapes depend on."""
    for info, value in zip(model.graph.input, inputs, strict=False):
        array = as_array(value)
        if array is not None and info.type.HasField("tensor_type") and array.size <= 64:
            model.graph.initializer.append(numpy_helper.from_array(array, info.name))
    return {}


def with_symbolic_inputs(model, inputs):
    """Names every size of the larger inputs after its number, and returns the numbers."""
    sizes = {}
    with_constant_inputs(model, [v if getattr(v, "ndim", 9) < 2 else None for v in inputs])
    for info in model.graph.input:
        for dim in info.type.tensor_type.shape.dim:
            if dim.dim_value > 1:
                sizes[f"n{dim.dim_value}"] = dim.dim_value
                dim.dim_param = f"n{dim.dim_value}"
    return sizes


def library_types(model):
    """The names of the outputs that the library infers in full."""
    try:
        inferred = onnx.shape_inference.infer_shapes(model, data_prop=True)
    except onnx.shape_inference.InferenceError:
        return set()
    types = {output.name: output.type.tensor_type for output in inferred.graph.output}
    return {
        name
        for name, tensor in types.items()
        if tensor.elem_type
        and tensor.HasField("shape")
        and all(dim.HasField("dim_value") or dim.dim_param[:1] == "n" for dim in tensor.shape.dim)
    }


def fits(shape, array, sizes):
    if shape is None:
        return True
    numbers = [eval(d, {}, sizes) if isinstance(d, str) and sizes else d for d in shape]
    return len(shape) == array.ndim and all(
        not isinstance(ours, int) or ours == true
        for ours, true in zip(numbers, array.shape, strict=True)
    )


def without_data_sizes(shape):
    """A size such as nonzero1 has a name, but is no better known for that."""
    return shape and [None if re.search(r"\b[a-z]{3,}\d+\b", str(d)) else d for d in shape]


def element_type(kind):
    while not kind.HasField("tensor_type"):
        kind = getattr(kind, kind.WhichOneof("value")).elem_type
    return dtype_name(kind.tensor_type.elem_type)


@pytest.mark.parametrize("prepare", [as_recorded, with_constant_inputs, with_symbolic_inputs])
def test_none_wrong_and_nearly_all_found(tmp_path, prepare):
    wrong, missed, by_library, by_us = [], [], 0, 0
    for case in node_cases():
        inputs, outputs = case.data_sets[0]
        model = without_output_types(case.model)
        sizes = prepare(model, inputs)
        complete = library_types(model)
        ours = {v["name"]: v for v in report("graph", saved(model, tmp_path))["values"]}
        for info, expected in zip(case.model.graph.output, outputs, strict=True):
            value = ours[info.name]
            value["shape"] = without_data_sizes(value["shape"])
            arrays = [as_array(v) for v in (expected if isinstance(expected, list) else [expected])]
            right = value["dtype"] in (None, element_type(info.type)) and all(
                fits(value["shape"], array, sizes) for array in arrays if array is not None
            )
            if not right:
                wrong.append((case.name, value, [array.shape for array in arrays]))
            full = bool(value["dtype"]) and None not in (value["shape"] or [value["shape"]])
            by_us += full
            by_library += info.name in complete
            if info.name in complete and not full:
                missed.append(case.name)
    print(f"in full: {by_us} by us; {by_library} by the library, of which we miss {missed}")
    assert not wrong, "\n".join(map(str, wrong))
    assert by_library > 1000
    assert len(missed) <= 0.05 * by_library
