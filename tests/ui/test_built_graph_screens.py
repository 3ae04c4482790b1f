"""A checkpoint's graph is built when a screen first needs it."""

import json
import os
import random
import shlex

import pytest
from checkpoints import write
from helpers import output
from recorders import StandIn
from screen import Explorer

BUILT = "graph built from the llama architecture"


def test_a_module_leads_to_its_ops_and_those_to_their_weights(tmp_path):
    with Explorer(write(tmp_path, layers=4), size=(150, 50)) as ui:
        ui.find("layers.0.self_attn.o_proj")
        ui.keys("o")
        ui.see(BUILT, "layers.1-3 ×3", "f32 [batch, sequence, 8]")
        ui.see_cursor_on("o_proj")
        ui.keys("w")
        ui.see("model.layers.0.self_attn.o_proj.weight", "Tensor[[8, 8], f32]")
        ui.keys("BSpace", "1")
        ui.see("FLOPs", without=[BUILT])


def test_keys_wait_for_it_and_it_is_built_again_after_a_reload(tmp_path):
    with Explorer(write(tmp_path), size=(150, 50)) as ui:
        ui.see("lm_head")
        ui.type("3:\x15batch=2 sequence=5\r")
        ui.see(BUILT, "f32 [2, 5, 10]")
        write(tmp_path, hidden_act="relu")
        ui.keys("r")
        ui.see("Relu", "f32 [2, 5, 10]")
        write(tmp_path, hidden_act="xielu")
        ui.keys("r")
        ui.see("no graph", "'xielu' is not known", without=[BUILT])


def test_the_plan_builds_it_too(tmp_path):
    with Explorer(write(tmp_path), size=(150, 50)) as ui:
        ui.keys("4")
        ui.see("activations")
        ui.keys("1")
        ui.see("FLOPs")


def write_pipeline(folder):
    write(folder / "first")
    write(folder / "second", "mixtral")
    parts = {name: ["transformers", "AutoModel"] for name in ("first", "second")}
    (folder / "model_index.json").write_text(json.dumps({"_class_name": "Pipeline", **parts}))
    return folder


def test_each_part_of_a_pipeline_has_its_own(tmp_path):
    with Explorer(write_pipeline(tmp_path), size=(150, 50)) as ui:
        ui.find("first.lm_head")
        ui.keys("o")
        ui.see(BUILT)
        ui.keys("1")
        ui.find("second.lm_head")
        ui.keys("o")
        ui.see("built from the mixtral architecture")
        ui.keys("Y")
        command = shlex.split(ui.until(ui.clipboard, "the clipboard"))
        assert "RoutedExperts" in output(*command[1:])


# Each prompt is closed by its own keys, so that no other key is taken for text.
KEYS = [
    *"1133447jjjkkhlgGoowt[]VVfFbxXBdmsir+-\r\x7f\t",
    *["/proj\r\x1b\x1b", "/second\r\x1b\x1b", ":\x15batch=2\r\x1b\x1b", "C\x152x9KiB\r\x1b\x1b"],
]


@pytest.mark.parametrize("seed", range(int(os.environ.get("MONKEYS", "3"))))
def test_random_keys_while_graphs_are_built_compared_and_recorded(tmp_path, seed):
    rng = random.Random(seed)
    python = StandIn(tmp_path)
    first = write_pipeline(tmp_path / "a") if seed % 3 == 1 else write(tmp_path / "a", layers=4)
    second = write(tmp_path / "b", "mixtral", layers=3)
    keys = [*KEYS, "R"] if seed % 3 == 2 else KEYS
    with Explorer(first, second, env=python.env) as ui:
        ui.see("Diff")
        for _ in range(40):
            ui.fumble(rng, keys)
        ui.resize(120, 32)
        ui.until(lambda: ui.keys("Escape", "Escape", "1") or "module" in ui.text(), "the tree")
