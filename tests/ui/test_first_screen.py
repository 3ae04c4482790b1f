"""The Tree screen starts with one layer's inside in view, and with its room filled."""

import pytest
from helpers import write_arrays
from screen import Explorer


@pytest.fixture
def mixture(tmp_path):
    modules = ["model.embed_tokens", "model.norm", "lm_head"]
    for layer in range(12):
        inside = ["input_layernorm", "post_attention_layernorm"]
        inside += [f"self_attn.{name}_proj" for name in "qkvo"]
        for mlp in ["mlp"] if layer < 3 else [f"mlp.experts.{expert}" for expert in range(16)]:
            inside += [f"{mlp}.{name}_proj" for name in ("gate", "up", "down")]
        modules += [f"model.layers.{layer}.{name}" for name in inside]
    return write_arrays(tmp_path / "m.safetensors", {f"{name}.weight": (4, 4) for name in modules})


@pytest.mark.parametrize("size", [(80, 24), (100, 40), (100, 60)])
def test_a_layer_is_open_and_the_room_is_filled(mixture, size):
    with Explorer(mixture, size=size) as ui:
        ui.see("layers.3-11", "input_layernorm", "self_attn", "experts.0-15", "lm_head", "q quit")
        assert sum(not line.strip(" │") for line in ui.text().splitlines()) <= 3


def test_the_side_pane_names_the_role(mixture):
    with Explorer(mixture, size=(160, 40)) as ui:
        ui.find("layers.4.mlp.experts.2.up_proj.weight")
        ui.see("expert up · layer 4 · expert 2")


def test_a_layer_that_would_hide_the_rest_gives_way_to_a_lighter_one(tmp_path):
    arrays = {f"backbone.stages.0.conv{number}.weight": (64, 64) for number in range(0, 60, 2)}
    arrays |= {"encoder.layers.0.self_attn.q_proj.weight": (4, 4), "classifier.weight": (4, 4)}
    with Explorer(write_arrays(tmp_path / "m.safetensors", arrays), size=(80, 24)) as ui:
        ui.see("backbone", "q_proj", "classifier", without=["conv0"])
