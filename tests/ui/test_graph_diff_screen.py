"""The graphs on the Diff screen."""

import random
import re

import graph_edits
from helpers import write_document
from screen import Explorer


def written(path, net, rng=None, value=1):
    content, _ = net.document(rng)
    for row in content["tensors"]:
        row["values"] = [value] * 4 ** len(row["shape"])
    return write_document(path, **content)


def marked(text):
    """The mark and the first word of each row that has one."""
    return re.findall(r"^ ?([-+~]) \W+([\w.]+)", text, re.M)


def test_lanes_mark_the_edits_and_fold_the_rest(tmp_path):
    before = graph_edits.tower(9)
    after = before.copy()
    own = {op["type"]: name for name, op in before.ops.items() if op["module"] == "layers.4"}
    graph_edits.set_attribute(after, own["Transpose"], None)
    graph_edits.insert(after, own["Softmax"], None)
    graph_edits.remove(after, own["Relu"], None)
    first, second = (
        written(tmp_path / "a", before),
        written(tmp_path / "b", after, random.Random(0)),
    )
    with Explorer(first, second, size=(100, 50)) as ui:
        text = ui.see("the graphs differ: 1 changed, 1 added, 1 removed", "axis: none → 3", "●")
        assert marked(text) == [("~", "Transpose"), ("+", "Erf"), ("-", "Relu")]
        assert "▾ layers.4" in text and text.count("LayerNormalization") == 1
        ui.see_cursor_on("~")
        ui.keys("Y")
        assert ui.until(ui.clipboard, "the clipboard").endswith(" --graph")
        ui.keys("V")
        ui.see(f"{own['Relu']}", without=["●"])
        ui.keys("V")
        ui.see("the graphs differ (V)", "only in the first")


def test_changed_values_come_first_and_equal_graphs_say_so(tmp_path):
    net = graph_edits.tower(2)
    with Explorer(written(tmp_path / "a", net), written(tmp_path / "b", net, value=2)) as ui:
        ui.see("14 changed")
        ui.keys("V")
        ui.see("No difference in the graphs of 30 ops")
        ui.keys("V")
        ui.see("14 changed")


def test_a_source_without_a_graph_is_named(tmp_path):
    rows = [{"path": "w", "dtype": "f32", "shape": [1], "values": [1]}]
    write_document(tmp_path / "a.json", tensors=rows)
    with Explorer("a.json", "a.json", cwd=tmp_path) as ui:
        ui.see("No difference in 1 tensor")
        ui.keys("V")
        ui.see("a.json holds no graph", "No difference in 1 tensor")
