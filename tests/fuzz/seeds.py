"""Each target's first inputs, from the project's own fixtures, and words from its parser."""

import io
import json
import re
import struct
import tarfile
import tempfile
import zipfile
from pathlib import Path

import aws_settings
import checkpoints
import helpers
import mock_s3
import numpy as np
import orbax_files
import token_files
from helpers import FIXTURES, ROOT

DATA = ROOT / "data"
TORCH = FIXTURES / "pytorch"
MEMBER_END = b"\n--------\n"  # as in files.c


def files(*patterns):
    return [path for pattern in patterns for path in sorted(FIXTURES.glob(pattern))]


def read(*patterns):
    return [path.read_bytes() for path in files(*patterns)]


def unmeasured(path):
    data = path.read_bytes()
    if path.suffix != ".safetensors":
        return data
    end = 8 + struct.unpack_from("<Q", data)[0]
    return data[8:end] + b"\0" + data[end:]


def bundle(members):
    return MEMBER_END.join(name.encode() + b"\n" + content for name, content in members)


def folder(path):
    paths = [file for file in sorted(path.iterdir()) if file.stem != "expected"]
    return bundle((file.name, unmeasured(file)) for file in paths)


def members(path):
    with zipfile.ZipFile(path) as archive:
        return [(name, archive.read(name)) for name in archive.namelist()]


def is_zip(path):
    return path.read_bytes().startswith(b"PK")


def document(path):
    return json.loads(helpers.output("dump", path, "--inline", 4).replace(f"{ROOT}/", ""))


def compact(value):
    return json.dumps(value, separators=(",", ":")).encode()


def safetensors():
    paths = [
        *files("core/*.safetensors", "packed/nf4*/*.safetensors"),
        *DATA.glob("*/*.safetensors"),
    ]
    return [unmeasured(path) for path in paths] + read("packed/int4/model.safetensors")


def numpy():
    arrays = [content for _, content in members(FIXTURES / "core" / "types.npz")]
    return arrays + read("core/*.npz", "onnx/*.npz", "packed/nf4/*.npz", "pytorch/bare.pt")


def hdf5():
    found = members(FIXTURES / "hdf5" / "files.zip")
    return [data for name, data in found if name.endswith(".h5") and "layers" not in name]


def gguf():
    return [*read("gguf/*.gguf", "converted/*.gguf"), (DATA / "digits.gguf").read_bytes()]


def pickle():
    paths = files("pytorch/*.pt", "pytorch/*.pth", "pytorch/*.pkl")
    inside = [
        data
        for path in paths
        if is_zip(path)
        for name, data in members(path)
        if name.endswith(".pkl")
    ]
    return inside + [path.read_bytes() for path in paths if not is_zip(path)]


def torch():
    return [bundle(members(path)) for path in files("pytorch/*.pt") if is_zip(path)]


def export():
    return [bundle(members(path)) for path in files("pytorch/*.pt2")]


def distributed():
    return [
        folder(TORCH / "fsdp"),
        folder(TORCH / "sharded"),
        bundle((path.name, path.read_bytes()) for path in files("gguf/split-*")),
        *archives(TORCH / "sharded"),
    ]


def orbax():
    # Each file costs every run some time, and earlier versions of a database are not read.
    unread = (
        r"commit_success|run/1/|(run|composite|nnx_model).*/ocdbt\.process|/(rows|grid)/c/[1-7]"
    )
    everything = {
        name: content
        for name, content in orbax_files.members().items()
        if not re.search(unread, name)
    }

    def within(top, prefix=""):
        return [
            (prefix + name.removeprefix(top), content)
            for name, content in everything.items()
            if name.startswith(top)
        ]

    tops = sorted({name.split("/")[0] + "/" for name in everything if "/" in name})
    unmerged = [each for each in within("processes/") if each[0] != "manifest.ocdbt"]
    return [
        *(bundle(within(top)) for top in tops),
        bundle(within("zarr_3/", "m.nemo:")),
        bundle((f"1.orbax-checkpoint-tmp/{name}", content) for name, content in unmerged),
    ]


def archives(source):
    """The folder as a tar and as a zip archive, each in a folder of its own."""
    tarred, zipped = io.BytesIO(), io.BytesIO()
    with tarfile.open(fileobj=tarred, mode="w") as tar, zipfile.ZipFile(zipped, "w") as zip_file:
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, "m"
        tar.addfile(link)
        zip_file.writestr(zipfile.ZipInfo("modules.json"), '[{"path": "m", "type": "a.Dense"}]')
        for path in sorted(source.iterdir()):
            member, content = tarfile.TarInfo(f"m/{path.name}"), path.read_bytes()
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
            zip_file.writestr(zipfile.ZipInfo(member.name), content)
    return [bundle([("m.nemo", archive.getvalue())]) for archive in (tarred, zipped)]


def unzipped(path):
    """A checkpoint's members, named so that the target zips them again."""
    if path.suffix != ".pt":
        return [(path.name, unmeasured(path))]
    return [(f"{path.name}:a/{name.split('/', 1)[1]}", data) for name, data in members(path)]


def blown_up_run():
    """Its final model is a copy of an early checkpoint."""
    scales = {"step-1": 1, "step-2": 1.01, "step-3": 1.02, "step-4": 40, "model": 1.01}
    with tempfile.TemporaryDirectory() as place:
        for name, scale in scales.items():
            arrays = {"a.weight": np.full((2, 3), scale, "f4"), "a.bias": (2,)}
            helpers.write_arrays(Path(place) / f"{name}.safetensors", arrays)
        return folder(Path(place))


def training():
    steps = files("megatron/*/iter_*", "deepspeed/*/global_*")
    sharded = [
        [item for path in sorted(step.iterdir()) for item in unzipped(path)] for step in steps
    ]
    state = [(f"optimizer.pt:{name}", data) for name, data in members(TORCH / "training1.pt")]
    log = b'{"log_history":[{"step":1,"loss":2.5},{"step":2,"loss":NaN}]}'
    weights = unmeasured(FIXTURES / "megatron" / "core_0_14.safetensors")
    trainer = [("model.safetensors", weights), ("trainer_state.json", log), *state]
    return [*map(bundle, sharded), bundle(trainer), blown_up_run()]


def saved():
    whole = FIXTURES / "saved" / "format1"
    log = [(name, (whole / name).read_bytes()) for name in ("run.json", "steps.jsonl")]
    return [folder(whole), bundle(log), bundle(log[:1])]


def packed():
    return [folder(path) for path in files("packed/*", "packed_models/*")]


def convolutional():
    shapes = {"conv1.weight": (4, 3, 3, 3), "bn1.running_var": (4,), "fc.weight": (5, 8)}
    for block, inputs, outputs in [("1.0", 4, 4), ("1.1", 4, 4), ("2.0", 4, 8), ("2.1", 8, 8)]:
        shapes[f"layer{block}.conv1.weight"] = (6, inputs, 1, 1)
        shapes[f"layer{block}.conv2.weight"] = (6, 1 if inputs == 4 else 2, 3, 3)
        shapes[f"layer{block}.conv3.weight"] = (outputs, 6, 1, 1)
    return shapes | {"layer2.1.se.fc1.weight": (2, 6, 1, 1), "layer2.1.se.fc2.weight": (6, 2, 1, 1)}


def architectures():
    with tempfile.TemporaryDirectory() as place:
        written = [checkpoints.write(Path(place) / name, name) for name in checkpoints.FAMILIES]
        cnn = helpers.write_arrays(Path(place) / "cnn" / "model.safetensors", convolutional())
        written.append(cnn.parent)
        return [folder(path) for path in written + files("converted/*") if path.is_dir()]


def tokenizers():
    with tempfile.TemporaryDirectory() as place:
        kinds = token_files.KINDS
        written = [token_files.write(Path(place) / kind, kind) for kind in kinds]
        gguf = token_files.write_gguf(Path(place) / "m.gguf", "llama", token_files.GGUF_PIECES)
        return [*map(folder, written), bundle([(gguf.name, gguf.read_bytes())])]


def adapters():
    base = {"e.weight": (5, 4), "q.weight": (3, 4), "q.bias": (3,), "c.weight": (3, 2, 2, 1)}
    linear = {"q.lora_A.weight": (2, 4), "q.lora_B.weight": (3, 2)}
    kinds = [
        (linear | {"q.lora_B.bias": (3,), "e.weight": (6, 4)}, {"alpha_pattern": {"^q|k": 1}}),
        (linear | {"q.lora_magnitude_vector": (3,)}, {"use_dora": True, "use_rslora": True}),
        ({"e.lora_embedding_A": (2, 5), "e.lora_embedding_B": (4, 2)}, {}),
        ({"c.lora_down.weight": (2, 2, 2, 1), "c.lora_up.weight": (3, 2), "c.alpha": ()}, None),
    ]
    with tempfile.TemporaryDirectory() as place:
        for i, (factors, settings) in enumerate(kinds):
            path = Path(place) / str(i)
            helpers.write_arrays(path / "base.safetensors", base)
            helpers.write_arrays(path / "adapter_model.safetensors", factors)
            if settings is not None:
                config = {"peft_type": "LORA", "r": 2, "lora_alpha": 4, **settings}
                (path / "adapter_config.json").write_text(json.dumps(config))
        return [folder(path) for path in sorted(Path(place).iterdir())]


def keras():
    found = []
    for path in files("keras/*.zip"):
        saved = dict(members(path))
        for name, content in saved.items():
            if name.endswith(".keras"):
                inside = dict(members(io.BytesIO(content)))
                found.append(bundle((f"m.keras:{key}", value) for key, value in inside.items()))
                # Mutations of the config alone go further than those of a whole model.
                inside["model.weights.h5"] = b""
                found.append(bundle((f"m.keras:{key}", value) for key, value in inside.items()))
            elif name.endswith(".h5") and "/" not in name:
                found.append(bundle([(name, content)]))
        shards = [(name, content) for name, content in saved.items() if "sharded/" in name]
        found += [bundle(shards)] if shards else []
    return found


def onnx():
    return read("onnx/*.onnx")


def tflite():
    """The bundle is cut after its first model, and has no padding before that."""
    bundle = (FIXTURES / "tflite" / "bundle.litertlm").read_bytes()
    model = (FIXTURES / "tflite" / "blocks.tflite").read_bytes()
    header = bundle[:1024]
    for old, new in ((16384, 1024), (16384 + len(model), 1024 + len(model))):
        header = header.replace(struct.pack("<Q", old), struct.pack("<Q", new))
    task = io.BytesIO(bytes(2))
    with zipfile.ZipFile(task, "a") as archive:
        archive.writestr(zipfile.ZipInfo("a.tflite"), model)
    return [*read("tflite/*.tflite"), header + model, task.getvalue()]


def one_op(kind, domain, attributes):
    """With a symbolic input and two constant ones, whose values shape inference follows."""
    constants = [
        {"path": "a", "dtype": "i64", "shape": [2], "values": [1, 2]},
        {"path": "b", "dtype": "i64", "shape": [], "values": 2},
    ]
    op = {"type": kind, "domain": domain, "inputs": ["x", "a", "b"], "outputs": ["y", "z"]}
    op["attributes"] = dict.fromkeys(attributes, [1])
    value = {"name": "x", "dtype": "f32", "shape": ["n", 4, 6, 6]}
    graph = {"inputs": ["x"], "ops": [op], "outputs": ["y"], "values": [value]}
    return compact({"tenscope": 1, "tensors": constants, "graph": graph})


def shape_rules():
    """An op for each rule, with the attributes that the rule's own function reads."""
    domains = {"MICROSOFT": "com.microsoft", "CLASSICAL": "ai.onnx.ml", "TFLITE": "tflite"}
    for path in sorted((ROOT / "src" / "analysis" / "shapes").glob("*.c")):
        text = path.read_text()
        bodies = dict(re.findall(r"void (\w+)\(Call \*call\) \{(.*?)\n\}", text, re.S))
        for kind, rule, domain in re.findall(r'\{"(\w+)[^{}]*?",\s+(\w+),\s+(\w+)\}', text):
            names = re.findall(r'call, "(\w+)"', bodies.get(rule, ""))
            yield one_op(kind, domains.get(domain), names)


def documents():
    patterns = ["onnx/control.onnx", "onnx/stored.onnx", "pytorch/export.pt2"]
    patterns += ["pytorch/module.pt", "pytorch/views.pt", "packed/nf4", "core/types.safetensors"]
    return [*(compact(document(path)) for path in files(*patterns)), *shape_rules()]


def slices():
    values = bytes(range(1, 256, 3))
    cases = [
        "f32\n4 5 6\n4 1000 3 80 0\n[1:3, ::-1]\n[..., None, 2]\n",
        "bf16\n40 50\n8 10 2 20 1\n-30:-2:3, 5\n::-2\n",
        "q4_k\n2 256\n2 100 1 40 2\n[:, 250:3:-7]\n[-1]\n",
        "c64\n3 0 2\n4 0 0 1 0\n[None]\n[...]\n",
        "i4\n7 9\n0 5 3 80 0\n[::2, 1::2]\n[0, 0]\n",
        "f16\n3 2 32\n4 9 2 80 0\n[head=3, expert=-1]\n[:, ::-5]\n",
        'i8\n2 16\n4 9 2 80 0\n[k=1, None]\n["a,]"]\n',
        "bool\n\n4 1000 3 80 0\n[...]\n[None, None]\n",
    ]
    return [case.encode() + values for case in cases]


def rank_answers(rank, world, tensors):
    """In the order in which frames.c asks: hello, the structure, and for each tensor its statistics
    and a corner. Events follow."""
    process = {"pid": rank + 1, "command": "a.py", "job": "j", "rank": rank, "world": world}
    status = {"state": "running", "step": 1, "seconds": 0.1, "quiet": 0, "counts": "optimizer"}
    paths = [tensor["path"] for tensor in tensors]
    structure = {"document": {"tenscope": 1, "tensors": tensors}, "step": 1, "revision": 1}
    structure |= {"sharded": paths * (world > 1), "absent": {}, "models": [{"name": "Net"}]}
    structure |= {"packed": {"a.v": "nf4"}, "sharded_state": world > 1}
    lines = [compact({"protocol": 1, "process": process, "status": status})]
    lines += [compact(structure)] * (rank == 0)
    for tensor in tensors:
        about = {**tensor, "step": 1, "settled": True, "offsets": [2 * rank, 0]}
        stats = {"count": 8 // world, "nan": 0, "inf": 1, "zeros": 0, "min": -1, "max": 2}
        stats |= {"mean": 0.5, "std": 1, "l2": "NaN", "min_at": 0, "max_at": 3, "inf_at": 1}
        rows = 3 if world == 1 else 2 - rank
        window = compact({**about, "corner": [2 * rank, 0], "counts": [rows, 2]})
        if tensor["path"] == "a.v":
            window = compact({**about, "run": [4 * rank, rows * 2]})
        lines += [compact({"waiting": True}), compact({**about, "stats": stats})]
        lines.append(window + b"\t" + b"ab" * rows * 2)
    fault = {"text": "NaN in log, in a", "kind": "NaN", "step": 2, "phase": "forward", "op": "log"}
    fault |= {"module": "a", "module_type": "A", "place": "b/a.py:3", "tensors": ["@fault:output"]}
    frame = {"place": "a.py:3", "function": "f", "source": "x.log()", "own": True, "skipped": 1}
    fault |= {"stack": [frame, frame], "source": "x.log()", "batch": ["@fault:batch:x"]}
    sample = {"event": "sample", "sharded": world > 1}
    sample["modules"] = [[path, 11.8, 0.9, 1e-6, 2] for path in ("", "a", "a.b")]
    events = [
        {"reply": "pause", "status": {**status, "serial": 1, "stop_at": 2}},
        {"event": "step", "status": status, "earlier": [{"step": 1, "scalars": {"loss": 3}}]},
        *({"event": "step", "status": status, "scalars": {"loss": x}} for x in (2, 0.5, "NaN")),
        *({**sample, "step": step} for step in (1, 2, 3)),
        {"event": "survey", "revision": 2, "memory": {"cpu": 4096}},
        {"event": "paused", "status": {**status, "state": "broken", "fault": fault}},
        {"event": "exit", "status": {**status, "fault": fault}},
    ]
    return lines + [compact(event) for event in events]


def frames():
    tensors = [{"path": path, "dtype": "f16", "shape": [4, 2]} for path in ("a.b.w", "a.v")]
    lone = rank_answers(0, 1, tensors)
    parts = [line.partition(b"\t") for line in lone]
    return [
        b"\n".join(lone),
        b"\n".join(rank_answers(0, 1, tensors[:1])),
        MEMBER_END.join(b"\n".join(rank_answers(rank, 2, tensors)) for rank in (0, 1)),
        b"".join(struct.pack("<II", len(text), len(data)) + text + data for text, _, data in parts),
    ]


# The seeds of each target in targets.c, and the sources whose strings are its dictionary.
def urls():
    cases = [
        "https://me:p%40ss@example.test:8443/a%2Fb/é c.gguf?sig=%2b#x\n../d/./e?f",
        "HTTP://[::1]/run/\n//other.test:80/a",
        "http://example.test\nhttps://user@cdn.test/a?b=c",
        "hf://datasets/org/name@refs/pr/3/unet/model.safetensors\n",
        "hf://org/name@a%2Fb\n",
        "https://huggingface.co/org/name/blob/v1.0/a%20b/c.gguf?download=true\n?x",
    ]
    return [case.encode() for case in cases]


def flax():
    return read("flax/*.msgpack")


def hub_listings():
    small = {"type": "file", "path": "config.json", "size": 2, "oid": "a" * 40}
    large = {**small, "path": "unet/a/model.bin", "lfs": {"oid": "b" * 64, "size": 2}}
    sibling = {
        "rfilename": "unet/b.bin",
        "size": 1,
        "blobId": "c" * 40,
        "lfs": {"sha256": "d" * 64},
    }
    pages = [[{"type": "directory", "path": "unet"}, small], [large], {"siblings": [sibling]}]
    return [*map(compact, pages), b"\n".join(map(compact, pages))]


def s3_documents():
    facts = '<Size>5</Size><ETag>"e"</ETag><LastModified>2025-01-02T03:04:05.000Z</LastModified>'
    keys = ["run", "run/", "run/a+b%2B.pt", "run/x/y", "run/x", "run//z", "../up"]
    page = mock_s3.listing(
        "<IsTruncated>true</IsTruncated><NextContinuationToken>t</NextContinuationToken>",
        *(f"<Contents><Key>{key}</Key>{facts}</Contents>" for key in keys),
        "<CommonPrefixes><Prefix>run/p/</Prefix></CommonPrefixes><EncodingType>url</EncodingType>",
    )
    fault = mock_s3.fault(400, "AuthorizationHeaderMalformed", Region="eu-west-2")
    return [page.body, fault.body, aws_settings.CONFIG.encode()]


def requests():
    """To the ggml agent, after its hello."""

    def reading(name, ranges):
        return [{"op": "stats", "tensor": name}, {"op": "window", "tensor": name, "ranges": ranges}]

    box = [[0, 1, 1], [1, 5, 3]]
    names = ["*@output", "@input.*", "Qcur-1:1@input", "blk.0.*", "turned@output#decode"]
    talks = [
        [{"op": "models"}, {"op": "structure", "timeout": 1}, *reading("token_embd.weight", box)],
        [{"op": "record"}, *reading("blk.1.gain.weight", box[1:]), {"op": "history"}],
        [{"op": "capture", "tensors": names, "together": True}, *reading("blk.0@output", box)],
        [{"op": "capture", "tensors": ["@output"], "values": False}, *reading("@output", box)],
        [{"op": "pause", "at": 0}, {"op": "capture", "tensors": ["*@input#prefill"], "at": 1}],
        [
            {"op": "pause"},
            {"op": "step", "at": 2},
            {"op": "status", "é": [1.5e3]},
            {"op": "resume"},
        ],
        [
            {"op": "subscribe", "samples": True, "surveys": True, "history": True},
            {"op": "arm", "on": True},
            {"op": "capture", "tensors": ["@output#decode2"]},
            {"op": "capture", "tensors": ["@fault:*"]},
            *reading("@fault:input0", box),
        ],
    ]
    return ["\n".join(map(json.dumps, talk)).encode() for talk in talks]


def conversations():
    """A source, and the replies to requests that contain their first line."""
    commit, digest = "c" * 40, "b" * 64
    model, page = hub_listings()[1].decode(), s3_documents()[0].decode()
    whole = '\n206\nContent-Range: bytes 0-7/8\nContent-Length: 8\nETag: "e"\n\n12345678'
    ranges = [
        ' 0-3\n206\nContent-Range: bytes 0-3/8\nETag: W/"e"\n\n1234',
        " 4-7\n206\nContent-Range: bytes 4-7/*\nLast-Modified: Thu, 02 Jan 2025 GMT\n\n5678",
    ]
    stored = (
        f'HEAD \n302\nLocation: https://cdn.test/x?s=1\nX-Linked-Etag: "{digest}"\n'
        f"X-Repo-Commit: {commit}"
    )
    talks = [
        ["https://a.test/m.gguf", "a.test\n307\nLocation: //b.test/m?s=1", *ranges, whole],
        [
            "https://me:pw@a.test/run",
            "/run \n200\nContent-Type: text/html\n\n<p>",
            "/model." + whole,
        ],
        ["https://a.test/m.pt", '\n429\nRateLimit: "api";r=0;t=5\nRetry-After: 2'],
        ["https://a.test/m.pt", "\n200\nContent-Encoding: gzip\nContent-Length: 9000000\n\nx"],
        ["hf://org/name", "\n403\nX-Error-Code: GatedRepo\nX-Error-Message: credentials"],
        [
            "hf://org/name",
            f'/revision/\n200\n\n{{"sha":"{commit}"}}',
            f"cursor\n200\n\n{model.replace(':2', ':8')}",
            '/tree/\n200\nLink: <?a>; rel="prev", <?cursor=1>; rel="next"\n\n[]',
            stored,
            *ranges,
        ],
        ["s3://bucket/run", f"list-type\n200\n\n{page.replace('>true<', '>false<')}", *ranges],
        ["s3://bucket/run", f"list-type\n200\n\n{page}", "/run/" + whole],
        ["s3://bucket/m.pt", "\n301\nx-amz-bucket-region: eu-west-2"],
        ["s3://bucket/m.pt", f"\n400\n\n{s3_documents()[1].decode()}"],
    ]
    return [(source + "\n" + "\n--\n".join(rest)).encode() for source, *rest in talks]


def kept_headers():
    ranges = [struct.pack("<qq", offset, 5) + b"bytes" for offset in (0, 6, 2**40, 2**63 - 7)]
    return [b"".join(ranges[:count]) for count in (1, 2, 4)]


TARGETS = {
    "safetensors": (safetensors, "formats/safetensors/*.c", "formats/format.c", "tensor/dtype.c"),
    "numpy": (numpy, "formats/numpy/*.c"),
    "hdf5": (hdf5, "formats/hdf5/*.c"),
    "gguf": (gguf, "formats/gguf/*.c"),
    "pickle": (pickle, "formats/pickle/*.c", "formats/torch/*.c"),
    "torch": (torch, "formats/torch/*.c"),
    "export": (export, "formats/torch/export*.c"),
    "distributed": (distributed, "formats/torch/distributed.c", "source/*.c"),
    "orbax": (orbax, "formats/orbax/*.[ch]", "architecture/pytree.c"),
    "training": (
        training,
        "formats/deepspeed/*.c",
        "formats/torch/megatron.c",
        "source/names.c",
        "architecture/optimizer.c",
        "architecture/purpose.c",
    ),
    "saved": (saved, "source/run/saved*.c"),
    "packed": (packed, "formats/packed/*.c"),
    "architecture": (architectures, "architecture/graph/*.c", "architecture/blueprint/*.c"),
    "tokenizer": (tokenizers, "formats/tokenizer/*.c", "formats/gguf/tokens.c", "model/vocab*.c"),
    "adapter": (adapters, "source/adapter/*.c"),
    "flax": (flax, "formats/flax/*.c", "tensor/ml_dtypes.c"),
    "onnx": (onnx, "formats/onnx/*.c", "analysis/shapes/*.c"),
    "tflite": (tflite, "formats/tflite/*.c"),
    "keras": (keras, "formats/keras/*.c", "analysis/shapes/keras/*.[ch]"),
    "document": (documents, "model/document/*.c", "analysis/shapes/*.c"),
    "slice": (slices, "tensor/dtype.c", "tensor/slice.c"),
    "frames": (frames, "live/*.c", "tensor/dtype.c"),
    "requests": (requests, "agent/ggml/*.c"),
    "url": (urls, "io/remote/url.c", "io/remote/hub/address.c"),
    "hub": (hub_listings, "io/remote/hub/tree.c"),
    "s3": (s3_documents, "io/remote/s3/xml.c", "io/remote/s3/settings.c"),
    "headers": (kept_headers,),
    "replies": (conversations, "io/remote/*.c", "io/remote/hub/*.c", "io/remote/s3/*.c"),
}


def seeds(target):
    return TARGETS[target][0]()


def dictionary(target):
    paths = [path for pattern in TARGETS[target][1:] for path in (ROOT / "src").glob(pattern)]
    words = {word for path in paths for word in re.findall(r'"[\w.:-]{2,40}"', path.read_text())}
    return "# libFuzzer refuses an empty file\n" + "".join(f"{word}\n" for word in sorted(words))
