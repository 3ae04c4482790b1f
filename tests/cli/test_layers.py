"""The layers of docs/architecture.md, checked against the includes."""

import re

from helpers import ROOT

LAYERS = [
    "base",
    "io",
    "tensor",
    "model",
    "architecture lines",
    "formats live",
    "source",
    "analysis",
    "report",
    "cli ui",
]
HEIGHT = {folder: height for height, layer in enumerate(LAYERS) for folder in layer.split()}


def test_a_folder_includes_only_those_below_it():
    paths = [path for top in ("src/*/**", "ui/**") for path in ROOT.glob(f"{top}/*.[ch]")]
    assert len(paths) > 100
    for path in paths:
        parts, text = path.relative_to(ROOT).parts, path.read_text()
        own = parts[parts[0] == "src"]
        for other in re.findall(r'#include "(\w+)/', text):
            assert other == own or HEIGHT[other] < HEIGHT[own], (path, other)
        assert own == "ui" or "curses.h" not in text, path


def test_analyses_of_tensors_leave_names_to_architecture():
    names = re.compile(r'"[\w.]*(weight|bias|norm|emb|mask|attn|running_|layers)[\w.]*"')
    folders = [ROOT / "src/analysis" / name for name in ("diff", "health", "plan", "values")]
    paths = [path for folder in folders for path in folder.glob("*.[ch]")]
    assert len(paths) > 20
    for path in paths:
        code = re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.DOTALL)
        assert not names.search(code), path
