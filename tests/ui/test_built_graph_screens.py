"""A checkpoint's graph is built when a screen first needs it."""

import json
import shlex

from checkpoints import write
from helpers import output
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


def test_each_part_of_a_pipeline_has_its_own(tmp_path):
    write(tmp_path / "first")
    write(tmp_path / "second", "mixtral")
    parts = {name: ["transformers", "AutoModel"] for name in ("first", "second")}
    (tmp_path / "model_index.json").write_text(json.dumps({"_class_name": "Pipeline", **parts}))
    with Explorer(tmp_path, size=(150, 50)) as ui:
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
