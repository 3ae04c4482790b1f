"""Likely mistakes on the command line get the way out."""

import shlex

import pytest
from helpers import refusal, write_arrays

MISTAKES = {
    "sumary model": "sumary: no such file or command; did you mean summary?",
    "tere model --depth 2": "did you mean tree?",
    "compare model other": "did you mean diff?",
    "fit model --context 32k": "did you mean plan?",
    "model tree": "the command comes first, as in: tenscope tree SOURCE",
    "--json info model": "the command comes first, as in: tenscope info SOURCE [KEY-GLOB...]",
    "tree model --detph 2": "unknown option --detph; did you mean --depth?",
    "tree model -depth 2": "unknown option -depth; did you mean --depth?",
    "tree model --s name": "did you mean --sort or --step or --stored?",
    "plan model --vram=24GiB": "did you mean --capacity?",
    "diff model other --lora x": "did you mean --adapter?",
    "tree model --top 3": "it is for tenscope show; see tenscope tree --help",
    "run --log x -- python train.py": "tenscope run -- python -m tenscope --log ...",
    "model --cost": "it is for tenscope tree; see tenscope --help",
    "tree model --colour": "unknown option --colour; see tenscope tree --help",
    "tree modle": "did you mean model?",
    "tree model/model.safetensor": "did you mean model/model.safetensors?",
    "tree checkpoint-3": "checkpoint-3: no such file or directory",
    "show fc.weight model": "the source comes first: tenscope show SOURCE TENSOR",
    "show model fc.weight[:1, :2]": "put a slice in quotes, as in 'weight[:2, :8]'",
    "stats model fc.weight[:1, :2]": "put a slice in quotes, as in 'weight[:2, :8]'",
    "stats model other train.py": "if you typed a pattern, put it in quotes",
    "check model other": "check takes one source, and diff compares two",
    "export model fc.weight out.npy": "unexpected argument 'out.npy'; write -o out.npy",
    "watch model": "tenscope ps lists those, and tenscope model opens this",
    "train.py": "to watch it, type: tenscope run -- python train.py",
}


@pytest.mark.parametrize("line", MISTAKES)
def test_a_mistake(tmp_path, line):
    for name in "model", "other", "checkpoint-1", "checkpoint-2":
        write_arrays(tmp_path / name / "model.safetensors", {"fc.weight": (2, 3)})
    (tmp_path / "train.py").write_text("import torch\n")
    message = refusal(*shlex.split(line), cwd=tmp_path, env={"HF_HUB_CACHE": str(tmp_path / "hub")})
    assert message.endswith(MISTAKES[line])
