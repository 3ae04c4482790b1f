"""`stats` on an 8192 × 8192 weight in each packed scheme, against the same in bf16."""

import os
import statistics
import subprocess

import numpy as np
from packed_weights import SCHEMES, make
from race import MODELS, Row, ours

SIDE = 8192
MOST_CPU, MOST_READS = 3, 4
GGUF_TYPES = ("Q4_K", "IQ2_XS", "IQ3_S", "IQ4_XS", "MXFP4")


def write_gguf(path, name):
    import gguf

    kind = gguf.GGMLQuantizationType[name]
    elements, size = gguf.GGML_QUANT_SIZES[kind]
    noise = np.random.default_rng(0).integers(0, 256, (SIDE * SIDE // elements, size), "u1")
    noise &= 0xBB  # so that no scale is NaN
    if name == "MXFP4":
        noise[:, 0] = 120
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tensor("weight", noise.reshape(SIDE, -1), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def weight(scheme):
    """Written on first use."""
    folder = MODELS / "packed" / scheme
    if not folder.exists():
        folder.mkdir(parents=True)
        if scheme in GGUF_TYPES:
            write_gguf(folder / "model.gguf", scheme)
        else:
            make(folder, scheme, SIDE, SIDE)
    return next(path for path in folder.iterdir() if path.suffix != ".json")


def spent(source):
    """The seconds of CPU, and the calls of read and pread, that `stats` takes."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(ours("stats", source), **quiet) as process:
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        with open(f"/proc/{process.pid}/io") as counters:
            reads = int(dict(line.split(":") for line in counters)["syscr"])
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, source
    return usage.ru_utime + usage.ru_stime, reads


def races():
    plain = weight("bf16")
    for scheme in (*SCHEMES, *GGUF_TYPES):
        source = weight(scheme)
        turns = [(*spent(source), *spent(plain)) for _ in range(12)][1:]
        cpu, reads, plain_cpu, plain_reads = map(statistics.median, zip(*turns, strict=True))
        yield Row(
            f"stats {scheme}, CPU",
            cpu,
            "bf16",
            plain_cpu,
            f"{cpu / plain_cpu:.1f}× the CPU, {reads / plain_reads:.1f}× the reads",
            f"≤ {MOST_CPU}×, ≤ {MOST_READS}×",
            cpu <= MOST_CPU * plain_cpu and reads <= MOST_READS * plain_reads,
        )
