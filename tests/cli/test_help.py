"""The help, and its examples."""

import json
import re
import shlex

import numpy as np
import pytest
import saved_passes
import trainer_folders
from helpers import FIXTURES, ROOT, command_names, output, run, values, write_arrays
from mock_hub import Hub

MODEL = FIXTURES / "converted" / "mixtral"
QUERY = "model.layers.0.self_attn.q_proj"
ON_PROCESSES = {"run", "attach", "ps", "watch", "pause", "step", "resume", "save"}


def pages():
    return {name: output(*name.split(), "--help") for name in ["", *command_names()]}


def examples_of(page):
    return re.findall(r"(?m)^  tenscope (.*)", page.partition("\nExamples:\n")[2])


def write_lora(folder):
    """A base, an adapter, and their merge."""
    weight = values(MODEL, f"{QUERY}.weight")
    down, up = np.ones((2, 8), "f4") / 8, np.ones((8, 2), "f4") / 4
    factors = {"lora_A": down, "lora_B": up}
    write_arrays(folder / "base" / "model.safetensors", {f"{QUERY}.weight": weight})
    write_arrays(folder / "merged" / "model.safetensors", {f"{QUERY}.weight": weight + up @ down})
    write_arrays(
        folder / "lora" / "adapter_model.safetensors",
        {f"base_model.model.{QUERY}.{name}.weight": array for name, array in factors.items()},
    )
    config = {"peft_type": "LORA", "r": 2, "lora_alpha": 2}
    (folder / "lora" / "adapter_config.json").write_text(json.dumps(config))


@pytest.fixture
def folder(tmp_path):
    """With every source that the examples name."""
    (tmp_path / "model").symlink_to(MODEL)
    (tmp_path / "model.gguf").symlink_to(MODEL.with_suffix(".gguf"))
    (tmp_path / "model.onnx").symlink_to(ROOT / "data" / "digits.onnx")
    write_lora(tmp_path)
    (tmp_path / "tuned").symlink_to("merged")
    trainer_folders.write_run(tmp_path / "output_dir")
    saved_passes.write_run(tmp_path / "torch-run", saved_passes.forward())
    saved_passes.write_run(tmp_path / "onnx-run", saved_passes.forward(bug=0.5))
    return tmp_path


def test_help_fits_80_columns():
    lines = [line for page in pages().values() for line in page.splitlines()]
    assert [line for line in lines if len(line) > 80] == []


def test_the_overview_lists_every_command():
    assert command_names() == output("--complete", "").split()


def test_each_command_has_examples_of_itself():
    for name, page in pages().items():
        assert examples_of(page), name
        assert not name or {line.split()[0] for line in examples_of(page)} == {name}


def test_the_examples_work(folder):
    """Those that would reach a process are only parsed."""
    with Hub() as hub:
        hub.publish("Qwen/Qwen3-8B", MODEL)
        env = hub.env(folder / "home")
        for line in {line for page in pages().values() for line in examples_of(page)}:
            name, *words = shlex.split(line.partition(" > ")[0])
            if name in ON_PROCESSES or "live:" in line:
                words.insert(0, "--version")
            done = run(name, *words, status=None, cwd=folder, env=env)
            assert done.returncode in (0, 1), (line, done.stderr)


def test_the_manual_page_has_the_examples():
    page = output("--man-page").replace(r"\-", "-").replace(r"\(aq", "'")
    for text in pages().values():
        assert all(f"tenscope {line}\n" in page for line in examples_of(text))


def test_options_for_sources_are_offered_only_where_there_is_one():
    assert output("--complete", "tree", "--var") == "--variant\n"
    assert output("--complete", "ps", "--var") == ""
    assert "--variant" not in output("ps", "--help")
