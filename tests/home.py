"""A made-up user's machine for the start screen, which must list nothing of the real one."""

import shutil

from helpers import ROOT, write_arrays
from ollama_store import layer, pull
from watched import frame

DATA = ROOT / "data"


def environment(lab):
    home = lab.folder / "home"
    return {
        "HOME": home,
        "XDG_RUNTIME_DIR": lab.folder,
        "XDG_CACHE_HOME": home / ".cache",
        "HF_HOME": home / ".cache" / "huggingface",
        "HF_HUB_CACHE": home / ".cache" / "huggingface" / "hub",
        "HF_HUB_OFFLINE": 1,
        "OLLAMA_MODELS": home / ".ollama" / "models",
        "no_proxy": "*",
    }


def work(lab):
    """The folder that the explorer runs in."""
    folder = lab.folder / "home" / "work"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def cache(lab, name):
    """The empty snapshot of ORG/NAME in the Hugging Face cache."""
    repository = environment(lab)["HF_HUB_CACHE"] / f"models--{name.replace('/', '--')}"
    snapshot = repository / "snapshots" / ("c" * 40)
    snapshot.mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(snapshot.name)
    return snapshot


def run_process(lab, *models):
    """A paused agent, as process 7. Returns the requests that it gets."""
    status = {"state": "paused", "step": 12, "counts": "optimizer", "seconds": 0.25}
    process = {"pid": 7, "command": "train.py --lr 3e-4"}
    tensors = [{"path": "head.weight", "dtype": "f32", "shape": [24, 4]}]
    return lab.mock(
        {
            "hello": frame({"protocol": 1, "process": process, "status": status}),
            "models": frame({"models": [{"name": name, "params": 96} for name in models]}),
            "structure": frame({"step": 12, "document": {"tenscope": 1, "tensors": tensors}}),
            "subscribe": frame({"reply": "subscribe", "status": status}),
        }
    )


def furnish(lab):
    """Some of everything, with one damaged file and one that is no model."""
    folder = work(lab)
    for name in ("digits.gguf", "digits.onnx", "digits.pt"):
        shutil.copy(DATA / name, folder)
    (folder / "tokens.bin").write_bytes(b"\x07" * 4096)
    for step in (500, 1000):
        shutil.copytree(DATA / "digits", folder / "runs" / f"checkpoint-{step}")
    cut = write_arrays(folder / "cut.safetensors", {"a": (1000,), "b": (1000,)})
    cut.write_bytes(cut.read_bytes()[:-50])
    shutil.copytree(DATA / "digits", cache(lab, "acme/digits-small"), dirs_exist_ok=True)
    store = environment(lab)["OLLAMA_MODELS"]
    pull(store, "digits/q8_0", [layer(store, "model", (DATA / "digits.gguf").read_bytes())])
    return run_process(lab, "Net")
