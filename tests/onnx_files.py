"""Writes ONNX files field by field, without the library."""


def varint(number):
    number, data = number % 2**64, b""
    while number >= 0x80:
        data, number = data + bytes([number & 0x7F | 0x80]), number >> 7
    return data + bytes([number])


def field(number, *parts):
    """Protobuf, for files that the library would not write."""
    if len(parts) == 1 and isinstance(parts[0], int):
        return varint(number << 3) + varint(parts[0])
    data = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    return varint(number << 3 | 2) + varint(len(data)) + data


def node(kind, inputs, outputs, *more, number=1):
    ports = [field(1, name) for name in inputs.split()] + [field(2, n) for n in outputs.split()]
    return field(number, *ports, field(4, kind), *more)


def port(number, name, *sizes):
    dims = [field(1, field(1 if isinstance(size, int) else 2, size)) for size in sizes]
    return field(number, field(1, name), field(2, field(1, field(1, 1), field(2, *dims))))


def weight(name, sizes, *more, kind=1):
    return field(5, *[field(1, size) for size in sizes], field(2, kind), field(8, name), *more)


def subgraph(name, *parts):
    return field(5, field(1, name), field(6, *parts))


def write(folder, *parts, after=b""):
    path = folder / "made.onnx"
    path.write_bytes(field(1, 10) + field(7, *parts) + field(8, field(2, 18)) + after)
    return path
