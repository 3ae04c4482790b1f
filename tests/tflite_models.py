"""TFLite models written with LiteRT's own schema classes, and what its interpreter says of them."""

import copy
import zlib

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from flatbuffers import flexbuffers

Op, Type = schema.BuiltinOperator, schema.TensorType
TYPES = {
    "float32": Type.FLOAT32,
    "float16": Type.FLOAT16,
    "float64": Type.FLOAT64,
    "complex64": Type.COMPLEX64,
    **{name: getattr(Type, name.upper()) for name in ("int8", "int16", "int32", "int64", "bool")},
    **{name: getattr(Type, name.upper()) for name in ("uint8", "uint16", "uint32", "uint64")},
}


def made(kind, **fields):
    """A table of the schema."""
    table = getattr(schema, f"{kind}T")()
    for name, value in fields.items():
        assert hasattr(table, name), name
        setattr(table, name, value)
    return table


def pack(model):
    builder = flatbuffers.Builder(1024)
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def scaled(scales, zeros=None, axis=0):
    scales = np.atleast_1d(np.float32(scales))
    zeros = np.zeros(len(scales), np.int64) if zeros is None else np.atleast_1d(np.int64(zeros))
    return made("QuantizationParameters", scale=scales, zeroPoint=zeros, quantizedDimension=axis)


def narrow(codes, bits):
    """Several codes to a byte, the first in its lowest bits."""
    each = 8 // bits
    flat = np.append(codes.ravel(), np.zeros(-codes.size % each, int)) & (1 << bits) - 1
    return (flat.reshape(-1, each) << np.arange(0, 8, bits)).sum(1).astype(np.uint8)


class Builder:
    """Adds to its latest subgraph."""

    def __init__(self):
        self.model = made("Model", version=3, operatorCodes=[], subgraphs=[])
        self.model.buffers = [made("Buffer")]
        self.subgraph("main")

    def subgraph(self, name):
        self.graph = made("SubGraph", name=name, tensors=[], inputs=[], outputs=[], operators=[])
        self.model.subgraphs.append(self.graph)

    def tensor(self, name, shape, kind=Type.FLOAT32, **fields):
        """A size of -1 is open."""
        signature = list(shape) if -1 in shape else None
        sizes = [abs(size) for size in shape]
        fields = {"shapeSignature": signature, "hasRank": True, **fields}
        self.graph.tensors.append(made("Tensor", name=name, shape=sizes, type=kind, **fields))
        return len(self.graph.tensors) - 1

    def input(self, *arguments, **fields):
        self.graph.inputs.append(self.tensor(*arguments, **fields))
        return self.graph.inputs[-1]

    def buffer(self, data):
        self.model.buffers.append(made("Buffer", data=np.frombuffer(data, np.uint8)))
        return len(self.model.buffers) - 1

    def constant(self, name, array, shape=None, kind=None, **fields):
        array = np.asarray(array)
        kind = TYPES[array.dtype.name] if kind is None else kind
        shape = array.shape if shape is None else shape
        return self.tensor(name, shape, kind, buffer=self.buffer(array.tobytes()), **fields)

    def op(self, kind, inputs, outputs, options=None, **fields):
        """A name that the schema lacks is a custom op's."""
        number = getattr(Op, kind, Op.CUSTOM)
        code = made("OperatorCode", builtinCode=number, deprecatedBuiltinCode=min(number, 127))
        code.customCode = kind if number == Op.CUSTOM else None
        codes = self.model.operatorCodes
        known = [(other.builtinCode, other.customCode) for other in codes]
        if (number, code.customCode) not in known:
            codes.append(code)
        index = [*known, (number, code.customCode)].index((number, code.customCode))
        op = made("Operator", opcodeIndex=index, inputs=inputs, outputs=outputs, **fields)
        name = type(options).__name__[:-1]
        if hasattr(schema.BuiltinOptions, name):
            op.builtinOptionsType, op.builtinOptions = getattr(schema.BuiltinOptions, name), options
        elif options:
            op.builtinOptions2Type = getattr(schema.BuiltinOptions2, name)
            op.builtinOptions2 = options
        self.graph.operators.append(op)
        self.graph.outputs = list(outputs)

    def write(self, path):
        path.write_bytes(pack(self.model))
        return path


def assorted():
    """What the converter's small models lack, as a seed for the fuzzer."""
    builder = Builder()
    settings = list(flexbuffers.Dumps({"epsilon": 0.5, "axis": -1, "mode": "fast"}))
    x, y = builder.input("x", [-1, 4]), builder.tensor("a.Net/a.Block_0/a.Norm_n;", [-1, 4])
    blocks = made("BlockwiseQuantization", blockShape=[2, 1])
    blocks.scales = builder.constant("scales", np.ones((1, 4), np.float16))
    blocks.zeroPoints = builder.constant("zeros", np.ones((1, 4), np.int8))
    factors = made("QuantizationParameters", detailsType=2, details=blocks)
    weight = builder.constant("w", np.uint8([1, 2]), [2, 4], Type.INT2, quantization=factors)
    builder.constant("words", np.int32([1, 12, 15, 0x636261]), [1], Type.STRING)
    builder.model.externalBufferGroups = [made("ExternalBufferGroup", name="data")]
    builder.model.externalBuffers = [made("ExternalBuffer", id=1, length=8)]
    builder.op(
        "Mine", [x, builder.tensor("far", [2], externalBuffer=1)], [], customOptions=settings
    )
    builder.op("STABLEHLO_CASE", [x], [], made("StablehloCaseOptions", branchSubgraphIndices=[1]))
    options = made("StableHLOCompositeOptions", name="odml.rms_norm", compositeAttributes=settings)
    options.decompositionSubgraphIndex = 1
    builder.op("STABLEHLO_COMPOSITE", [x, weight], [y], options)
    builder.subgraph("inner")
    builder.op("ABS", [builder.input("a", [-1, 4])], [builder.tensor("b", [-1, 4])])
    return pack(builder.model)


def interpreter(data):
    """With the plain kernels, and every tensor kept."""
    return Interpreter(
        model_content=data,
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )


def results(data, sizes):
    """Every result of the first subgraph, by name. `sizes` are those of the inputs."""
    runner = interpreter(data)
    for port, shape in zip(runner.get_input_details(), sizes, strict=True):
        runner.resize_tensor_input(port["index"], shape)
    runner.allocate_tensors()
    for port in runner.get_input_details():
        runner.set_tensor(port["index"], np.ones(port["shape"], port["dtype"]))
    runner.invoke()
    graph = schema.ModelT.InitFromPackedBuf(data, 0).subgraphs[0]
    outputs = [int(index) for op in graph.operators for index in op.outputs]
    return {graph.tensors[index].name.decode(): runner.get_tensor(index) for index in outputs}


def through(kind, model, tensor, result_type):
    """What the op makes of one of the model's constants."""
    builder = Builder()
    own = copy.copy(tensor)
    own.buffer = builder.buffer(bytes(model.buffers[tensor.buffer].data))
    builder.graph.tensors.append(own)
    builder.op(kind, [0], [builder.tensor("y", list(tensor.shape), result_type)])
    return results(pack(builder.model), [])["y"]


def decoded(model, graph, tensor, read):
    factors = tensor.quantization
    if tensor.sparsity:
        codes = through("DENSIFY", model, tensor, tensor.type)
    elif tensor.type == Type.INT4:
        plain = copy.copy(tensor)
        plain.quantization = scaled(1)
        codes = through("DEQUANTIZE", model, plain, Type.FLOAT32)
    else:
        codes = read(graph.tensors.index(tensor))
    if factors and factors.details:
        scales = np.float32(read(factors.details.scales)).reshape(*codes.shape[:-1], -1)
        return codes * np.repeat(scales, factors.details.blockSize, -1)
    if not factors or factors.scale is None:
        return codes
    shape = [-1 if axis == factors.quantizedDimension else 1 for axis in range(codes.ndim)]
    zeros, scales = (np.float32(each).reshape(shape) for each in (factors.zeroPoint, factors.scale))
    return (np.float32(codes) - zeros) * scales


def constants(data):
    """The values of every constant, dequantized, by name."""
    model, runner, found = schema.ModelT.InitFromPackedBuf(data, 0), interpreter(data), {}
    for number, graph in enumerate(model.subgraphs):
        for tensor in graph.tensors:
            buffer = model.buffers[tensor.buffer]
            if buffer.size > 1 or (buffer.data is not None and len(buffer.data)):
                found[tensor.name.decode()] = decoded(
                    model, graph, tensor, lambda index, at=number: runner.get_tensor(index, at)
                )
    return found


def fingerprint(array):
    """Its shape, and a checksum of its values as doubles, without negative zeros."""
    return [list(array.shape), zlib.crc32((np.float64(array) + 0.0).tobytes())]
