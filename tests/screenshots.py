"""Photographs the real binary in an xterm: screenshots.py [NAME...]. Needs a display."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import home
from converted import convert, llama_tool
from helpers import ENVIRONMENT, ROOT, run
from huggingface_hub import hf_hub_download, snapshot_download
from screen import Explorer
from watched import Lab

DARK, LIGHT = ["-bg", "#16161e", "-fg", "#d0d0d8"], ["-bg", "white", "-fg", "black"]
WIDE, LOW, SMALL = (132, 34), (132, 24), (80, 24)
FIT = "4C4GiB\rO\x15--context 8k --batch 16\r"
TRUE_COLOUR = {"COLORTERM": "truecolor"}
Q_PROJ = "/layers.0.self_attn.q_proj.weight\r"


def smol():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    yield [snapshot_download(name, allow_patterns=["model.safetensors", "config.json"])]


def minilm():
    yield [hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")]


def sample():
    yield ["data/digits.onnx"]


def quantized():
    yield ["data/digits.pt", "data/digits.gguf"]


def recipe():
    [folder] = next(smol())
    with tempfile.TemporaryDirectory() as scratch:
        whole, small = (
            convert(Path(folder), Path(scratch, "f16.gguf"), "f16"),
            f"{scratch}/Q4_K_M.gguf",
        )
        subprocess.run(
            [llama_tool("llama-quantize"), whole, small, "Q4_K_M"], check=True, capture_output=True
        )
        yield [folder, small]


def fine_tuned():
    """The models of the fine-tuning tutorial."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        os.symlink(*next(smol()), "smol")
        page = (ROOT / "docs/tutorials/fine-tune.md").read_text()
        script = page.partition("```python")[2].partition("```")[0]
        subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
        yield [Path(scratch, "smol"), Path(scratch, "merged")]


@contextlib.contextmanager
def watched_script(*arguments):
    with tempfile.TemporaryDirectory() as runtime:
        ENVIRONMENT.update(XDG_RUNTIME_DIR=runtime, PYTHONPATH=str(ROOT / "src" / "agent"))
        command = [sys.executable, "-m", "tenscope", *arguments]
        with subprocess.Popen(command, env=ENVIRONMENT) as process:
            try:
                while process.poll() is None and run("tree", "live:", status=None).returncode:
                    time.sleep(0.5)
                yield process
            finally:
                process.kill()


def training():
    with watched_script("data/train.py", "--forever") as process:
        yield ["attach", process.pid]


TRAINER = """
import sys, torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

def batch(samples, steps=iter(range(1, 10**6))):
    # Counting sequences, but for two batches of noise.
    ids = (torch.randint(200, (8, 1)) + torch.arange(16) * torch.randint(1, 4, (8, 1))) % 200
    if next(steps) in (230, 410):
        ids = torch.randint(256, ids.shape)
    return {"input_ids": ids, "labels": ids}

torch.manual_seed(0)
sizes = {"hidden_size": 48, "intermediate_size": 96, "num_hidden_layers": 3}
model = LlamaForCausalLM(LlamaConfig(vocab_size=256, num_attention_heads=4, **sizes))
settings = TrainingArguments(
    sys.argv[1], max_steps=600, learning_rate=6e-3, warmup_steps=40, logging_steps=1, save_steps=100
)
Trainer(model, settings, batch, [{}] * 8000).train()
"""


def checkpoints():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "counting")
        subprocess.run([sys.executable, "-c", TRAINER, folder], check=True, capture_output=True)
        yield [folder]


def night():
    """The run of the tutorial."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        command = [sys.executable, "-m", "tenscope", "--log", "night", ROOT / "data/bad_run.py"]
        environment = {**ENVIRONMENT, "PYTHONPATH": str(ROOT / "src" / "agent")}
        subprocess.run(command, env=environment, check=True, capture_output=True)
        yield ["night"]


def slow_layer():
    with watched_script("data/bad_run.py", "--forever") as process:
        yield ["attach", process.pid]


def rewritten():
    with watched_script("data/bad_run.py", "--rewrite") as process:
        yield [f"live:{process.pid}#0", f"live:{process.pid}#1"]


def machine():
    """A home of its own, whose cache has only these models."""
    repositories = {
        "HuggingFaceTB/SmolLM2-135M-Instruct": ["model.safetensors", "config.json"],
        "Xenova/all-MiniLM-L6-v2": ["onnx/model.onnx"],
    }
    with Lab() as lab, contextlib.chdir(home.work(lab)):
        home.furnish(lab)
        os.remove("tokens.bin")
        os.rename("cut.safetensors", "unfinished.safetensors")
        shutil.rmtree(home.environment(lab)["HF_HUB_CACHE"])
        for name, files in repositories.items():
            snapshot = home.cache(lab, name)
            for file in files:
                (snapshot / os.path.basename(file)).symlink_to(hf_hub_download(name, file))
        before = dict(ENVIRONMENT)
        ENVIRONMENT.update({name: str(value) for name, value in home.environment(lab).items()})
        yield []
        ENVIRONMENT.clear()
        ENVIRONMENT.update(before)


# name: the arguments, size, colours, what to type, what to wait for, seconds to let it run
SHOTS = {
    "start": (machine, (116, 26), DARK, "", "LlamaForCausalLM", 1),
    "tree": (smol, WIDE, DARK, Q_PROJ, "▁", 0),
    "modalities": (sample, SMALL, LIGHT, "m", "Encoders", 0),
    "summary": (smol, WIDE, LIGHT, "2a", "zeros", 2),
    "text": (smol, SMALL, DARK, Q_PROJ + "\r:64:80, :6\rP", "precision 5", 0),
    "grid": (smol, SMALL, LIGHT, Q_PROJ + "\r\tM", "Grid", 1),
    "heatmap": (smol, LOW, DARK, Q_PROJ + "\r\t\t", "beyond", 1),
    "histogram": (smol, WIDE, DARK, Q_PROJ + "\r\t\t\t", "█", 1),
    "graph": (
        minilm,
        WIDE,
        DARK,
        "3:\x15batch_size=1 sequence_length=128\r/0/output/Add\r",
        "384]",
        1,
    ),
    "boxes": (smol, WIDE, DARK, "3/layers.0.self_attn.q_proj\rVV", "o_proj", 1),
    "plan": (smol, (100, 24), DARK, "4", "Memory", 0),
    "diff": (quantized, (100, 24), DARK, "", "cosine", 0),
    "map": (recipe, LOW, DARK, "9", "median", 0),
    "fine-tune": (fine_tuned, (100, 24), DARK, "9", "Worst", 1),
    "fit": (smol, SMALL, DARK, FIT, "It would fit with", 0),
    "live": (training, WIDE, DARK, "x+", "loss", 20),
    "run": (checkpoints, WIDE, DARK, "8x]", "spike:", 2),
    "spike": (night, SMALL, DARK, "8xV]", "spike:", 2),
    "profile": (slow_layer, SMALL, DARK, "8", "grad_norm", 1),
    "divergence": (rewritten, SMALL, DARK, "O\x15*@output\r", "first divergence", 1),
}
PLAN = {
    "Ccuda:0=8GiB\r": "8.00 GiB",
    "O\x15--context 2k --batch 4 --train adamw --mixed\r": "It would fit with",
}
THEN = {"plan": PLAN, "profile": {"1P": "slowest"}}  # more to type, and what to wait for


@contextlib.contextmanager
def camera(ui, size, colours):
    """Shows the explorer in an xterm, and gives a function that writes a picture of that."""
    window = ui.folder / "window"
    attach = f"echo $WINDOWID >{window}; exec tmux -u -T RGB -S {ui.folder / 'socket'} attach"
    look = ["-fa", "DejaVu Sans Mono", "-fs", "11", "-b", "8", "-tn", "xterm-256color", *colours]
    command = ["xterm", *look, "-geometry", "{}x{}".format(*size), "-e", "sh", "-c", attach]

    def photograph(path):
        ui.tmux("refresh-client")  # blocks that were drawn over leave their edges behind
        time.sleep(0.3)
        subprocess.run(
            ["import", "-window", window.read_text().strip(), "-strip", path], check=True
        )

    with subprocess.Popen(command, env=ENVIRONMENT) as terminal:
        try:
            ui.until(lambda: ui.tmux("list-clients"), "the terminal")
            time.sleep(1.5)  # nothing tells when xterm has painted
            yield photograph
        finally:
            terminal.terminate()


def shoot(name):
    source, size, colours, keys, text, seconds = SHOTS[name]
    with (
        contextlib.contextmanager(source)() as arguments,
        Explorer(*arguments, size=size, env=TRUE_COLOUR) as ui,
    ):
        ui.see(" quit")
        for burst, shown in {keys: text, **THEN.get(name, {})}.items():
            ui.type(burst)
            ui.see(shown)
        time.sleep(seconds)
        with camera(ui, size, colours) as photograph:
            photograph(ROOT / "screenshots" / f"{name}.png")
        if name == "start":  # q is text there
            ui.keys("Enter")
            ui.see("1 Tree")
        print(f"screenshots/{name}.png")


if __name__ == "__main__":
    os.chdir(ROOT)
    for name in sys.argv[1:] or SHOTS:
        shoot(name)
