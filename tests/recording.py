"""Films the real binary in an xterm, for the README's screenshots/tour.gif. Needs a display."""

import contextlib
import os
import subprocess
import tempfile
import time
from pathlib import Path

from helpers import ROOT
from screen import Explorer

from screenshots import DARK, TRUE_COLOUR, camera, checkpoints, recipe

SIZE = (112, 29)
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

# A question, the sources, and for each frame what to type, what to wait for, and its seconds.
SCENES = [
    (
        "What is this model?",
        MODEL,
        ("", "LlamaForCausalLM", 2.5),
        ("/layers.0.self_attn.q_proj.weight\r", "▁", 2.5),
        ("\r\t\t", "beyond", 2),
        ("3/layers.0.self_attn.q_proj\rVV", "o_proj", 2.5),
    ),
    (
        "Will it fit?",
        MODEL,
        ("4Ccuda:0=8GiB\r", "8.00 GiB", 0),
        ("O\x15--context 2k --batch 4 --train adamw --mixed\r", "It would fit with", 4),
    ),
    ("What did quantization hurt?", f"{MODEL} Q4_K_M.gguf", ("9", "median", 4)),
    ("What went wrong in this run?", "output_dir", ("8x]", "spike:", 4)),
]


def film(folder, question, sources, *steps):
    """Yields the arguments that give ImageMagick a scene's frames and their times."""
    with Explorer(*sources.split(), size=SIZE, env=TRUE_COLOUR, cwd=folder) as ui:
        caption = f" #[bold]{question}#[nobold align=right]$ tenscope {sources} "
        ui.tmux("set", "status", "on")
        ui.tmux("set", "status-position", "top")
        ui.tmux("set", "status-style", "bg=colour237,fg=colour230")
        ui.tmux("set", "status-format[0]", caption)
        with camera(ui, SIZE, DARK) as photograph:
            ui.see(" quit")
            for keys, shown, seconds in steps:
                ui.type(keys)
                ui.see(shown)
                if seconds:
                    time.sleep(1)  # for what is still being read
                    path = folder / f"{len(list(folder.glob('*.png')))}.png"
                    photograph(path)
                    yield from ["-delay", str(round(100 * seconds)), path]


with (
    tempfile.TemporaryDirectory() as scratch,
    contextlib.contextmanager(recipe)() as (_, quantized),
    contextlib.contextmanager(checkpoints)() as (run,),
):
    os.symlink(quantized, Path(scratch, "Q4_K_M.gguf"))
    os.rename(run, Path(scratch, "output_dir"))
    frames = [word for scene in SCENES for word in film(Path(scratch), *scene)]
    options = ["+dither", "-loop", "0", "-layers", "optimize"]
    subprocess.run(["convert", *frames, *options, ROOT / "screenshots/tour.gif"], check=True)
print("screenshots/tour.gif")
