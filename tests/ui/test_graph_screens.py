"""The graph, trace and plan screens."""

import shlex
import shutil

from helpers import ROOT, output, write_document
from screen import Explorer

SAMPLE = ROOT / "data" / "digits.onnx"


def test_a_residual_connection_is_followed_to_its_weights_and_back():
    with Explorer(SAMPLE, size=(150, 50)) as ui:
        ui.find("layers.0.attn.o_proj")
        ui.keys("o")
        ui.see_cursor_on("o_proj")
        ui.see("├─●", "●─╯", "f32 [batch, 10, 32]")
        ui.keys("]")
        ui.see_cursor_on("Add")
        ui.keys("[")
        ui.see("edge 1 of 2")
        ui.keys(";")
        ui.see("edge 2 of 2")
        ui.see_cursor_on("MatMul")
        ui.keys("w")
        ui.see("language_model.layers.0.attn.o_proj.weight", "Tensor[[32, 32], f32]")
        ui.keys("BSpace", "BSpace")
        ui.see_cursor_on("Add")
        ui.keys("BSpace", "o")
        ui.see("module", "params")
        ui.see_cursor_on("o_proj")


def test_the_cursor_chooses_the_part_whose_graph_is_shown(tmp_path):
    shutil.copy(ROOT / "tests" / "fixtures" / "onnx" / "script.onnx", tmp_path / "first.onnx")
    shutil.copy(SAMPLE, tmp_path / "second.onnx")
    with Explorer(tmp_path, size=(150, 50)) as ui:
        ui.find("second.language_model.layers.0.attn.o_proj")
        ui.keys("o")
        ui.see("f32 [batch, 10, 32]")
        ui.see_cursor_on("o_proj")
        ui.keys("1")
        ui.find("first.")
        ui.keys("o")
        ui.see("f32 [batch, 2, length]")


def test_details_link_to_producers_and_weights():
    with Explorer(SAMPLE, size=(80, 24)) as ui:
        ui.keys("3")
        ui.find("Conv 48")
        ui.keys("i")
        ui.see("kernel_shape", "from", "Relu", "vision_tower.conv2.weight")
        ui.find("conv2.weight")
        ui.keys("Enter")
        ui.see("Text", "f32 [48, 16, 4, 4]")


def test_plumbing_listing_sizes_and_trace():
    with Explorer(SAMPLE, size=(99, 30)) as ui:
        ui.keys("3")
        ui.see("p shows it", without=["Constant"])
        ui.keys("p")
        ui.see("Constant")
        ui.keys("p", ":", "C-u", "size=1", "Enter")
        ui.see("batch")
        ui.keys("C-u", "batch=7", "Enter")
        ui.see("f32 [7, 1, 8, 8]")
        ui.keys("F")
        ui.see("[Forward]")
        ui.find("Gelu")
        ui.see("Fused[Add, Gelu]")
        ui.keys("t")
        ui.see("Trace of", "Op:Gelu{cpu}", "<Param:f32>")
        ui.keys("BSpace", "V")
        ui.see("p shows it", without=["Fused"])


def test_the_names_of_sizes_give_way_to_the_numbers():
    with Explorer(SAMPLE, size=(44, 30)) as ui:
        ui.keys("3")
        ui.see("f32 [b…, 1, 8, 8]")
        ui.resize(80, 30)
        ui.see("f32 [batch, 1, 8, 8]")


def test_the_plan_answers_whether_it_fits():
    with Explorer(SAMPLE, size=(100, 30)) as ui:
        ui.keys("4")
        ui.see("1 chunk", "The lower bound fits")
        ui.keys("p", "decoder=cuda:0", "Enter")
        ui.see("matches nothing")
        ui.keys("C-u", "vision_tower=cuda:0", "Enter", "C", "cuda:0=1KiB", "Enter")
        ui.see("Does not fit: cuda:0", "Crossing devices", "fence")
        ui.keys("Y")
        command = shlex.split(ui.until(ui.clipboard, "the clipboard"))
        assert "Does not fit: cuda:0" in output(*command[1:], status=1)


def test_weights_alone_say_how_to_get_a_graph():
    with Explorer(ROOT / "data" / "digits") as ui:
        ui.keys("3")
        ui.see("no graph", "torch.onnx.export")
        ui.keys("4")
        ui.see("The weights fit")
        ui.type("Ca=130KiB b=130KiB\r")
        ui.see("Placement", "language_model.lm_head=b", "The weights fit")
        ui.keys("p")
        ui.see("language_model.norm=b language_model.lm_head=b")


def test_a_long_shape_leaves_room_for_the_arrow_of_an_edge_without_a_lane(tmp_path):
    shape = ["a_long_name_for_the_batch", "a_long_name_for_the_sequence", 640]
    ops = [{"type": "Add", "inputs": [f"h{i}", "x"], "outputs": [f"h{i + 1}"]} for i in range(6)]
    values = [{"name": name, "dtype": "f32", "shape": shape} for name in ("x", "h0")]
    graph = {"inputs": ["x", "h0"], "outputs": ["h6"], "values": values, "ops": ops}
    with Explorer(write_document(tmp_path / "m", graph=graph), size=(80, 24)) as ui:
        ui.type("3")
        ui.see("640]  ←")
