"""The mock of llama.cpp in tests/ggml, as a library."""

import subprocess

from helpers import ROOT


def build_library(tmp_path_factory):
    """Once for each process of a test run."""
    sources, folder = ROOT / "tests" / "ggml", tmp_path_factory.getbasetemp() / "ggml-mock"
    if not (folder / "llama.so").exists():
        folder.mkdir(exist_ok=True)
        compiler = ["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", f"-I{ROOT}", f"-I{ROOT}/src"]
        linked = ["-o", "llama.so", "-L.", "-lggml-a", "-Wl,-rpath,$ORIGIN"]
        for words in ([sources / "ggml.c", "-o", "libggml-a.so"], [sources / "llama.c", *linked]):
            subprocess.run([*compiler, *words], cwd=folder, check=True)
    return folder / "llama.so"
