"""Runs a graph that tenscope built, from its JSON alone, through ONNX's reference implementation.

    ran = run_graph(source, {"input_ids": ids})
    ran.outputs["logits"], ran.product_flops

The two ops of tenscope's own domain are expanded into ONNX's. The result must pass ONNX's checker,
and every value must have the shape that tenscope inferred for it. All is computed in f32."""

from dataclasses import dataclass

import numpy as np
import onnx
from helpers import report, values
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

# What torch.utils.flop_counter counts.
PRODUCTS = {"Gemm", "MatMul", "Einsum", "Conv", "Attention", "AttentionWithSinks", "RoutedExperts"}
OTHER_FLOATS = {TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE}


@dataclass
class Ran:
    graph: dict
    outputs: dict

    @property
    def product_flops(self):
        return sum(op["flops"] for op in self.graph["ops"] if op["type"] in PRODUCTS)


class Nodes:
    """ONNX nodes being written. An operand is a value's name, or else a constant."""

    def __init__(self):
        self.nodes, self.constants = [], []

    def operand(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self.constants.append(numpy_helper.from_array(array, f"#c{len(self.constants)}"))
        return self.constants[-1].name

    def __call__(self, kind, *operands, **attributes):
        name = f"#v{len(self.nodes)}"
        inputs = [self.operand(operand) for operand in operands]
        self.nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name


def expert_weights(op, weights):
    """Each part as [experts, outputs, inputs] or [experts, outputs], with gate and up apart."""
    attributes, arrays = op["attributes"], [weights[name] for name in op["inputs"][3:]]
    names, parts = attributes["weights"], {}
    for at, name in enumerate(names):
        part = arrays[at] if attributes.get("stacked") else np.stack(arrays[at :: len(names)])
        assert len(part) == attributes["experts"]
        parts[name] = (
            part.swapaxes(1, 2) if part.ndim == 3 and attributes.get("transposed") else part
        )
    for suffix in ("", "_bias"):
        if (both := parts.pop("gate_up" + suffix, None)) is not None:
            interleaved = attributes.get("interleaved")
            halves = (both[:, ::2], both[:, 1::2]) if interleaved else np.split(both, 2, 1)
            parts["gate" + suffix], parts["up" + suffix] = halves
    assert parts["gate"].shape[1] == attributes["inner"]
    return parts


def expand_experts(add, op, weights):
    attributes, parts = op["attributes"], expert_weights(op, weights)
    x, chosen, shares = op["inputs"][:3]

    def linear(equation, value, name):
        result = add("Einsum", value, add("Gather", parts[name], chosen), equation=equation)
        bias = parts.get(name + "_bias")
        return result if bias is None else add("Add", result, add("Gather", bias, chosen))

    gate, up = (linear("bsw,bskiw->bski", x, name) for name in ("gate", "up"))
    if limit := float(attributes.get("limit", 0)):
        gate, up = add("Min", gate, limit), add("Add", add("Clip", up, -limit, limit), 1.0)
    own = {name: attributes[name] for name in ("alpha", "approximate") if name in attributes}
    inner = add("Mul", add(attributes["activation"], gate, **own), up)
    return add(
        "Einsum", linear("bski,bskwi->bskw", inner, "down"), shares, equation="bskw,bsk->bsw"
    )


def expand_sinks(add, op, weights, shapes):
    """A sink is one more key, whose score comes from the mask and whose value is zero."""
    attributes = dict(op["attributes"])
    query, key, value, sinks = op["inputs"]
    length = shapes[query][1]
    behind = np.arange(length)[:, None] - np.arange(length)
    assert attributes.pop("is_causal")
    seen = (behind >= 0) & (behind <= attributes.pop("left_window_size", length))
    mask = np.zeros((1, len(weights[sinks]), length, length + 1))
    mask[..., :-1] = np.where(seen, 0, -np.inf)
    mask[..., -1] = weights[sinks][:, None]
    key, value = (add("Pad", name, [0, 0, 0, 0, 1, 0]) for name in (key, value))
    return add("Attention", query, key, value, mask, **attributes)


def plain_node(op, opset):
    node = helper.make_node(op["type"], op["inputs"], op["outputs"])
    schema = onnx.defs.get_schema(op["type"], opset).attributes
    for name, value in op["attributes"].items():
        kind = schema[name].type.name
        if kind in ("FLOAT", "FLOATS"):  # JSON has whole ones as integers, and infinities as text
            value = np.asarray(value, dtype=float).tolist()
        if op["type"] == "Cast" and value in OTHER_FLOATS:
            value = TensorProto.FLOAT
        node.attribute.append(helper.make_attribute(name, value))
    return node


def to_onnx(graph, weights, inputs):
    shapes = {value["name"]: value["shape"] for value in graph["values"]}
    add = Nodes()
    for op in graph["ops"]:
        if "domain" not in op:
            add.nodes.append(plain_node(op, graph["opset"]))
            continue
        assert op["domain"] == "tenscope"
        if op["type"] == "RoutedExperts":
            expand_experts(add, op, weights)
        else:
            assert op["type"] == "AttentionWithSinks"
            expand_sinks(add, op, weights, shapes)
        add.nodes[-1].output[0] = op["outputs"][0]

    def typed(name, dtype):
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return helper.make_tensor_value_info(name, kind, shapes[name])

    body = helper.make_graph(
        add.nodes,
        graph["name"],
        [typed(name, inputs[name].dtype) for name in graph["inputs"]],
        [typed(name, np.float32) for name in graph["outputs"]],
        add.constants + [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    return helper.make_model(body, opset_imports=[helper.make_opsetid("", graph["opset"])])


def bindings(graph, inputs):
    """The --dim flags that these inputs mean."""
    sizes = {}
    for value in graph["values"]:
        if value["role"] == "input":
            for dim, size in zip(value["shape"], inputs[value["name"]].shape, strict=True):
                assert size == (sizes.setdefault(dim, size) if isinstance(dim, str) else dim)
    return [f"--dim={name}={size}" for name, size in sizes.items()]


def run_graph(source, inputs, *arguments, read=None):
    """`inputs` may hold more than the graph takes. `read(path)` gives a tensor's values, or None
    to have tenscope export them, which takes a process for each."""
    inputs = {name: np.asarray(array) for name, array in inputs.items()}
    sizes = bindings(report("graph", source, *arguments), inputs)
    graph = report("graph", source, *arguments, *sizes)
    assert graph["origin"] == "architecture"
    assert not {"flops_lower_bound", "bytes_lower_bound"} & set(graph["totals"])

    weights = {}
    for value in graph["values"]:
        if value["role"] == "weight":
            array = read(value["tensor"]) if read else None
            array = values(source, value["tensor"]) if array is None else array
            weights[value["name"]] = np.asarray(array, np.float32)
    model = to_onnx(graph, weights, inputs)
    onnx.checker.check_model(model, full_check=True)

    feeds = {name: inputs[name] for name in graph["inputs"]}
    with np.errstate(all="ignore"):
        results = ReferenceEvaluator(model).run(None, feeds, intermediate=True)
    for value in graph["values"]:
        assert list(np.shape(results[value["name"]])) == value["shape"], value
    return Ran(graph, {name: results[name] for name in graph["outputs"]})
