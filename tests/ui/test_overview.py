import json

from helpers import write_arrays
from screen import Explorer

CONFIG = {"model_type": "llama", "num_hidden_layers": 2, "hidden_size": 16}
CONFIG |= {"num_attention_heads": 4, "max_position_embeddings": 131072, "vocab_size": 15193}


def bare(folder):
    shapes = {"embed_tokens.weight": (15193, 16)}
    for i in range(2):
        for name, rows in zip("qkvo", (16, 8, 8, 16), strict=True):
            shapes[f"layers.{i}.self_attn.{name}_proj.weight"] = (rows, 16)
    (folder / "given.json").write_text(json.dumps(CONFIG))
    return write_arrays(folder / "bare.safetensors", shapes), "--config", folder / "given.json"


def test_the_overview_gives_way_on_a_small_screen(tmp_path):
    with Explorer(*bare(tmp_path), size=(100, 24)) as ui:
        ui.see("4 heads, 2 KV · context 131,072 · vocabulary 15,193", "128 B of KV cache a token")
        ui.resize(78, 24)
        ui.see("decoder · 2 layers · width 16 · 4 heads, 2 KV · context 128k · vocab 15.2 K")
        ui.resize(40, 15)
        ui.see("decoder · 2 layers · width 16", without=["heads", "KV"])
        ui.resize(40, 10)
        ui.see("module", without=["decoder"])


def test_a_reload_reads_the_given_config_again(tmp_path):
    with Explorer(*bare(tmp_path), size=(100, 24)) as ui:
        ui.see("context 131,072")
        (tmp_path / "given.json").write_text(json.dumps(CONFIG | {"max_position_embeddings": 77}))
        ui.type("r")
        ui.see("context 77")
        ui.type("Y")
        ui.until(lambda: "--config" in ui.clipboard(), "the command")


def test_a_convolutional_network_has_an_overview(tmp_path):
    shapes = {"conv1.weight": (8, 3, 3, 3), "conv2.weight": (16, 8, 3, 3), "fc.weight": (10, 16)}
    with Explorer(write_arrays(tmp_path / "m.safetensors", shapes), size=(80, 24)) as ui:
        ui.see("2 convolutions · up to 16 channels · 10 outputs")
