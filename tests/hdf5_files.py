"""HDF5 files of every structure that h5py writes. Each writer takes an open file, and with
`scale` above 1 makes its trees and heaps deeper."""

import h5py
import numpy as np
from h5py import h5d, h5p, h5s, h5t

VERSIONS = ["earliest", "v108", "v110", "latest"]


def noise(shape, dtype="f4"):
    random = np.random.default_rng(int(np.prod(shape)))
    if np.dtype(dtype).kind in "iu":
        limits = np.iinfo(dtype)
        native = np.dtype(dtype).newbyteorder("=")
        return random.integers(limits.min, limits.max, shape, native, True).astype(dtype)
    if np.dtype(dtype).kind == "c":
        return (random.normal(size=shape) + 1j * random.normal(size=shape)).astype(dtype)
    return random.normal(size=shape).astype(dtype)


def create(file, name, data, adjust, maxshape=None):
    """A dataset with creation properties that h5py has no argument for."""
    properties = h5p.create(h5p.DATASET_CREATE)
    properties.set_obj_track_times(False)
    adjust(properties)
    space = h5s.create_simple(data.shape, maxshape)
    dataset = h5d.create(file.id, name.encode(), h5t.py_create(data.dtype), space, properties)
    dataset.write(h5s.ALL, h5s.ALL, data)


def types(file, scale=1):
    for code in ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]:
        file[f"little/{code}"] = noise((2, 3), "<" + code)
        if scale > 1 or code in ("i2", "f4", "c8"):
            file[f"big/{code}"] = noise((2, 3), ">" + code)
    file["bool"] = noise((5,)) > 0
    file["scalar"] = 2.5
    file["empty"] = np.zeros((0, 3), "f4")
    colour = h5py.enum_dtype({"RED": 0, "BLUE": 42}, basetype="i2")
    file.create_dataset("enum", data=[0, 42, 0], dtype=colour)
    file["named_type"] = np.dtype(">f8")
    file.create_dataset("of_named_type", data=noise((3,)), dtype=file["named_type"])
    for name, options in {"plain": {}, "chunked": {"chunks": (2,)}}.items():
        file.create_dataset(f"array_type/{name}", (3,), ("f4", (2, 2)), **options)
        file[f"array_type/{name}"][...] = noise((3, 2, 2))
    create(file, "compact", noise((3, 2), ">i4"), lambda p: p.set_layout(h5d.COMPACT))
    file.create_dataset("unwritten", (4, 3), ">f4", fillvalue=1.5)


def early(chunks):
    def adjust(properties):
        properties.set_chunk(chunks)
        properties.set_alloc_time(h5d.ALLOC_TIME_EARLY)

    return adjust


def indexes(file, scale=1):
    """With the latest version, each of these has another kind of index."""
    data = noise((7 * scale, 5 * scale), "i2")
    limits = {"fixed": None, "roomy": (9 * scale, 9 * scale), "rows": (None, 8 * scale)}
    limits |= {"columns": (9 * scale, None), "both": (None, None)}
    for name, maxshape in limits.items():
        file.create_dataset(name, data=data, chunks=(2, 3), maxshape=maxshape)
        file.create_dataset(
            f"{name}_gzip", data=data, chunks=(3, 2), maxshape=maxshape, compression="gzip"
        )
    file.create_dataset("single", data=data, chunks=data.shape)
    file.create_dataset("single_gzip", data=data, chunks=data.shape, compression="gzip")
    create(file, "implicit", data, early((2, 3)), (9 * scale, 9 * scale))
    cube = noise((4, 5, 3))
    file.create_dataset("middle", data=cube, chunks=(3, 2, 2), maxshape=(8, None, 6))


def holes(file, scale=1):
    """Few chunks of many are written, far enough apart for paged indexes."""
    for name, maxshape in {"fixed": None, "growing": (None, 1), "tree": (None, None)}.items():
        options = {"chunks": (1, 1), "maxshape": maxshape, "fillvalue": -7}
        dataset = file.create_dataset(name, (3000, 1), ">i2", **options)
        for row in [0, 5, 300] if scale == 1 else [0, 5, 300, 2999]:
            dataset[row] = row % 1000
    file.create_dataset("unwritten", (4, 4), "f4", chunks=(2, 2), fillvalue=np.nan)
    shrunk = file.create_dataset("shrunk", data=noise((6, 6)), chunks=(4, 4), maxshape=(None, 6))
    shrunk.resize((3, 6))
    shrunk.resize((9, 6))


def filters(file, scale=1):
    data = (noise((9 * scale, 7 * scale)) * 3).round()
    cases = {
        "gzip": {"compression": "gzip"},
        "lzf": {"compression": "lzf"},
        "shuffle": {"shuffle": True},
        "fletcher32": {"fletcher32": True},
        "all": {"compression": "gzip", "shuffle": True, "fletcher32": True},
    }
    for name, options in cases.items():
        file.create_dataset(name, data=data, chunks=(5 * scale, 4 * scale), **options)
    file.create_dataset("big", data=data.astype(">f8"), chunks=(5, 4), **cases["all"])
    file.create_dataset("odd", data=noise((7,), "u1"), chunks=(3,), **cases["all"])
    file.create_dataset("random", data=noise((64,), "u1"), chunks=(32,), compression="lzf")
    skipped = file.create_dataset("skipped", data=data[:4, :4], chunks=(2, 4), compression="gzip")
    skipped.id.write_direct_chunk((2, 0), data[5:7, :4].tobytes(), filter_mask=1)


def groups(file, scale=1):
    wide = file.create_group("wide")
    wide["0"] = noise((2,))
    for i in range(1, 12 * scale**2):
        wide[f"{i}_{'n' * (scale**2 - 1)}"] = wide["0"]
    ordered = file.create_group("ordered", track_order=True)
    for i, name in enumerate(["z", "a", "é", "m.n"]):
        ordered[name] = np.int8(i)
    file["alias"] = h5py.SoftLink("/ordered/z")
    ordered["near"] = h5py.SoftLink("./a")
    ordered["up"] = file["/"]
    file["through"] = h5py.SoftLink("ordered/up/ordered/near")


def attributes(file, scale=1):
    file["data"] = noise((2,))
    file.attrs["text"] = "héllo"
    file.attrs["texts"] = ["a", "", "ccc"]
    file.attrs["fixed"] = np.bytes_("abc")
    file["data"].attrs.update(
        {
            "names": np.array([b"one", b"three"]),
            "int": -3,
            "huge": np.uint64(2**64 - 1),
            "float": 0.1,
            "half": np.float16(0.5),
            "big": np.array([1, 2], ">i4"),
            "matrix": np.arange(4.0).reshape(2, 2),
            "flag": True,
            "nothing": h5py.Empty("f4"),
            "none": np.zeros(0),
            "long": np.arange(600.0 * scale),
        }
    )
    many = file.create_group("many", track_order=True)
    for i in reversed(range(3 * scale**2)):
        many.attrs[f"key{i}"] = "v" * i


def unread(file, scale=1):
    """What is listed, but has no values here."""
    file["weight"] = noise((2, 2))
    file["strings"] = ["a", "bb"]
    file["fixed_strings"] = np.array([b"a", b"bb"])
    file["compound"] = np.zeros(3, [("x", "f4"), ("y", "f4")])
    file["opaque"] = np.void(b"abc")
    file.create_dataset("ragged", (2,), h5py.vlen_dtype("i4"))
    file.create_dataset("reference", data=[file["weight"].ref], dtype=h5py.ref_dtype)
    file.create_dataset("scaled", data=noise((8,), "i4"), scaleoffset=0)
    file.create_dataset("outside", (4,), "f4", external=[("values.bin", 0, 16)])
    layout = h5py.VirtualLayout((2, 2), "f4")
    layout[...] = h5py.VirtualSource("other.h5", "weight", (2, 2))
    file.create_virtual_dataset("virtual", layout)
    file["elsewhere"] = h5py.ExternalLink("other.h5", "/weight")
    file["dangling"] = h5py.SoftLink("/gone")
    file["loop"] = h5py.SoftLink("/loop")
    file.attrs["pair"] = np.zeros(2, [("x", "f4"), ("y", "i1")])


READABLE = [types, indexes, holes, filters, groups, attributes]


def arrays(group, prefix="", above=()):
    """What h5py reads, by tensor path."""
    found = {}
    for name, item in group.items():
        if isinstance(item, h5py.Dataset):
            found[prefix + name] = item[()]
        elif isinstance(item, h5py.Group) and item not in above:
            found |= arrays(item, f"{prefix}{name}.", (*above, group))
    return found


def plain(value):
    if isinstance(value, h5py.Empty):
        return None
    if isinstance(value, np.ndarray):
        return [plain(item) for item in value]
    if isinstance(value, bytes):
        return value.decode()
    return value.item() if isinstance(value, np.generic) else value


def metadata(file):
    """The attributes that h5py reads, by their object's path."""
    objects = {"/": file}
    file.visititems(lambda name, item: objects.update({f"/{name}": item}))
    return {
        path: {key: plain(value) for key, value in item.attrs.items()}
        for path, item in objects.items()
        if item.attrs
    }
