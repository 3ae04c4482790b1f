"""ONNX files: tensors, modules, graphs, shapes and cost, and what happens when they are broken."""

import json
import shutil

import numpy as np
import pytest
from helpers import FIXTURES, capped, output, refusal, report, run, tensors, values
from onnx_files import field, node, port, subgraph, weight, write

HERE = FIXTURES / "onnx"
EXPECTED = json.loads((HERE / "expected.json").read_text())
WEIGHTS = dict(np.load(HERE / "weights.npz"))
SIZES = {"batch": 3, "length": 12}
BOUND = ("--dim", "batch=3", "--dim", "length=12")


def shapes(block):
    return {value["name"]: value["shape"] for value in block["values"]}


def damaged(command, path):
    """What is still shown, and the message."""
    result = run(command, path, "--json", status=2, preexec_fn=capped)
    return json.loads(result.stdout), result.stderr


@pytest.mark.parametrize("name", ["script.onnx", "external.onnx"])
def test_weights_by_their_stored_names(name):
    assert set(tensors(HERE / name)) == set(WEIGHTS)
    for path, array in WEIGHTS.items():
        assert np.array_equal(values(HERE / name, path), array)


def test_stored_forms():
    path = HERE / "stored.onnx"
    assert values(path, "floats").tolist() == [1.5, -2]
    assert values(path, "halves").tolist() == [0.5, -1, 65504]
    assert values(path, "longs").tolist() == [-1, 2**62]
    assert values(path, "nibbles").tolist() == [-8, 7, -1]
    assert values(path, "sixes").tolist() == [0.125, -7.5, 1, 2, 3]
    assert values(path, "sparse").tolist() == [[0, 5, 0], [0, 0, 7]]
    assert "naïve" in output("show", path, "words")
    assert tensors(path)["future"]["dtype"] == "type99"
    assert "type99" in refusal("show", path, "future")


def test_quantized_weights_that_share_their_scales():
    path = HERE / "quantized.onnx"
    shapes_of = {row["alias"]: row["shape"] for row in tensors(path).values()}
    assert sorted(shapes_of.values()) == [[2, 2], [2, 32], [2, 32], [2, 32], [32, 2]]
    assert values(path, "layer.4.weight")[1].tolist() == [1, 6]
    assert values(path, "codes@stored")[1].tolist() == [2, 3]
    totals = [report("summary", path, *flags)["totals"] for flags in ((), ("--stored",))]
    assert totals[0]["bytes"] == totals[1]["bytes"]


def test_modules_from_node_names():
    tree = output("tree", HERE / "script.onnx")
    assert "blocks.0-1 ×2 (each 28)" in tree
    assert "fc: Linear? (20)" in tree  # with its weight, which is named onnx::MatMul_...


def test_modules_and_classes_from_metadata():
    tree = output("tree", HERE / "dynamo.onnx")
    assert tree.startswith("Net ")
    for line in ("stem: Conv1d (28)", "Block", "norm: LayerNorm (8)", "fc: Linear (20)"):
        assert line in tree


def test_a_model_without_scopes(tmp_path):
    data = field(9, bytes(16))
    path = write(
        tmp_path,
        node("MatMul", "x w0", "y", field(3, "first")),
        node("MatMul", "y head.weight", "z"),
        weight("w0", [2, 2], data),
        weight("head.weight", [2, 2], data),
        port(11, "x", 1, 2),
    )
    assert output("tree", path).splitlines()[1:] == ["  first: MatMul (4)", "  head: Linear? (4)"]
    assert [op["module"] for op in report("graph", path)["ops"]] == ["first", "head"]


def test_an_op_is_placed_at_the_innermost_line_of_the_users_own(tmp_path):
    files = ["/x/train.py", "/x/model.py", "<generated>", "/lib/torch/nn/linear.py"]
    frames = [f'File "{name}", line {line}, in f\n' for line, name in enumerate(files, 10)]
    traces = [
        field(1, "pkg.torch.onnx.stack_trace") + field(2, "".join(frames[i:])) for i in (0, 2)
    ]
    path = write(tmp_path, *(field(1, field(4, "F"), field(9, trace)) for trace in traces))
    assert [op.get("place") for op in report("graph", path)["ops"]] == ["model.py:11", None]


def test_frozen_weights_in_external_data():
    rows = tensors(HERE / "external.onnx")
    assert {path for path, row in rows.items() if not row["trainable"]} == {
        "stem.weight",
        "stem.bias",
    }


def test_external_data_through_a_link(tmp_path):
    shutil.copy(HERE / "external.onnx", tmp_path / "blob")
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot" / "model.onnx").symlink_to("../blob")
    (tmp_path / "snapshot" / "external.data").symlink_to(HERE / "external.data")
    read = values(tmp_path / "snapshot" / "model.onnx", "stem.weight")
    assert np.array_equal(read, WEIGHTS["stem.weight"])


def test_parts_of_a_pipeline(tmp_path):
    for part in ("decoder", "encoder"):
        (tmp_path / part).mkdir()
        shutil.copy(HERE / "script.onnx", tmp_path / part / "model.onnx")
    (tmp_path / "model_index.json").write_text('{"decoder": ["a", "B"], "encoder": ["a", "B"]}')
    assert set(tensors(tmp_path)) == {f"{p}.{n}" for p in ("decoder", "encoder") for n in WEIGHTS}
    assert {op["module"].split(".")[0] for op in report("graph", tmp_path)["ops"]} == {"decoder"}
    assert "'encoder' has a graph of its own" in output("info", tmp_path)


@pytest.fixture
def two_parts(tmp_path):
    shutil.copy(HERE / "script.onnx", tmp_path / "decoder.onnx")
    shutil.copy(HERE / "control.onnx", tmp_path / "encoder.onnx")
    return tmp_path


@pytest.mark.parametrize("part", ["decoder", "encoder"])
def test_each_part_has_the_graph_of_its_file(two_parts, part):
    def ops(*arguments):
        listed = report("graph", *arguments)["ops"]
        return [(op["type"], op["inputs"], op["outputs"]) for op in listed]

    alone = two_parts / f"{part}.onnx"
    assert ops(two_parts, part) == ops(alone)
    modules = {op["module"].split(".")[0] for op in report("graph", two_parts, part)["ops"]}
    assert modules == {part}
    assert (
        report("plan", two_parts, part)["totals"]["ops"] == report("plan", alone)["totals"]["ops"]
    )
    assert output("trace", two_parts, part).count("\n") == output("trace", alone).count("\n")


def test_a_value_of_a_further_part_is_traced(tmp_path):
    for part, kind in (("a", "Relu"), ("b", "Tanh")):
        path = write(tmp_path, port(11, "x", 2), node(kind, "x", "y"), port(12, "y", 2))
        path.rename(tmp_path / f"{part}.onnx")
    assert "Relu" in output("trace", tmp_path, "y")
    assert "Relu" in output("trace", tmp_path, "a.y")
    assert "Tanh" in output("trace", tmp_path, "b.y")


def test_a_part_that_is_not_there(two_parts):
    assert "those with one are decoder, encoder" in refusal("graph", two_parts, "decode")
    assert "no part 'encoder'" in refusal("plan", HERE / "script.onnx", "encoder")


def test_damage_in_the_graph_of_a_further_part_is_reported(two_parts):
    write(two_parts, node("Relu", "nothing", "y")).rename(two_parts / "last.onnx")
    assert "reads 'nothing', which nothing defines" in run("summary", two_parts, status=2).stderr


def test_thousands_of_weights_whole_and_cut_short(tmp_path):
    sizes = [int(size) for size in np.random.default_rng(0).choice([1, 60, 300, 4000], 2000)]
    stored = [
        weight(f"w{i}", [size], field(9, np.full(size, i, np.float32).tobytes()))
        for i, size in enumerate(sizes)
    ]
    path = write(tmp_path, node("Relu", "w0", "y"), *stored)
    rows = report("stats", path)["tensors"]
    assert {row["path"]: (row["count"], row["max"]) for row in rows} == {
        f"w{i}": (size, i) for i, size in enumerate(sizes)
    }
    data = path.read_bytes()
    path.write_bytes(data[: data.index(stored[1500]) + len(stored[1500]) - 1])
    cut = run("summary", path, "--json", status=2)
    assert len(json.loads(cut.stdout)["tensors"]) == 1501
    assert "cut short" in cut.stderr


def test_a_name_that_is_defined_again_means_the_later_value(tmp_path):
    nodes = [node("Relu", "x", "w"), node("Neg", "x", "a"), node("Abs", "a", "b")]
    stored = weight("w", [2], field(9, bytes(8)))
    path = write(tmp_path, port(11, "x", 2), stored, *nodes, node("Exp", "w", "y"))
    traced = run("trace", path, "y", status=2)
    assert "Relu" in traced.stdout
    assert "'w' is defined more than once" in traced.stderr


@pytest.mark.parametrize("name", ["script.onnx", "dynamo.onnx"])
def test_shapes_and_flops(name):
    graph, formulas = report("graph", HERE / name, *BOUND), shapes(report("graph", HERE / name))
    for value, shape in EXPECTED[name].items():
        assert shapes(graph)[value] == shape, value
        assert [eval(str(size), {}, SIZES) for size in formulas[value]] == shape, value
    products = [op for op in graph["ops"] if op["type"] in ("Conv", "MatMul")]
    assert sum(op["flops"] for op in products) == EXPECTED["flops"]
    assert graph["totals"] == {
        key: sum(op[key] for op in graph["ops"]) for key in ("flops", "bytes")
    }
    assert report("graph", HERE / name)["totals"]["flops_lower_bound"]


def test_branches_loops_and_functions():
    graph = report("graph", HERE / "control.onnx", "--dim", "batch=5")
    ours, true = shapes(graph), EXPECTED["control.onnx"]
    for name in ("scanned", "wide", "narrow"):
        assert ours[name] == true[name]
    assert (ours["grown"], ours["picked"]) == ([None, 4], [5, None])
    _, loop, branch, wide, _ = graph["ops"]
    assert (loop["captures"], loop["flops"], wide["flops"]) == (["x"], 3 * 20, 40)
    assert (branch["flops"], branch["flops_lower_bound"]) == (20, True)
    assert [shapes(each)["out"] for each in branch["subgraphs"]] == [[5, 3], [5, 4]]
    assert shapes(graph["functions"][0])["b"] == [None, None]  # its two calls differ
    assert values(HERE / "control.onnx", "w").ravel().tolist() == list(range(1, 13))


def test_size_names():
    assert "batch, length" in refusal("graph", HERE / "script.onnx", "--dim", "bach=1")
    assert "as in batch=8" in refusal("graph", HERE / "script.onnx", "--dim", "batch=-1")


def test_recorded_shapes_win_and_unknown_ops_stay_unknown(tmp_path):
    path = write(
        tmp_path,
        node("Mystery", "x", "a b", field(99, 1)),
        node("Relu", "b", "c"),
        port(11, "x", "n", 2),
        port(13, "b", "2*n + 1", 7),
    )
    graph = report("graph", path, "--dim", "n=4")
    assert shapes(graph) == {"x": [4, 2], "a": None, "b": [9, 7], "c": [9, 7]}
    assert graph["ops"][0]["flops_lower_bound"]
    assert shapes(report("graph", path))["b"] == ["2*n + 1", 7]
    assert "NodeProto.99" in output("info", path)


def test_nodes_out_of_order(tmp_path):
    path = write(tmp_path, node("Neg", "y", "z"), node("Relu", "x", "y"), port(11, "x", 3))
    graph = report("graph", path)
    assert ([op["type"] for op in graph["ops"]], shapes(graph)["z"]) == (["Relu", "Neg"], [3])


@pytest.mark.parametrize(
    ("inputs", "outputs", "message"),
    [
        ("y", "z", "is in a cycle"),
        ("ghost", "z", "node 'culprit' (Neg) reads 'ghost', which nothing defines"),
        ("x", "z x", "'x' is defined more than once"),
    ],
)
def test_broken_graphs(tmp_path, inputs, outputs, message):
    culprit = node("Neg", inputs, outputs, field(3, "culprit"))
    graph, error = damaged(
        "graph", write(tmp_path, culprit, node("Abs", "z", "y"), port(11, "x", 1))
    )
    assert message in error and "made.onnx" in error
    assert len(graph["ops"]) == 2


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (field(9, bytes(7)), "needs 8 bytes, but it has 7"),
        (field(7, bytes(2)), "no values of its dtype"),
        (field(13, field(1, "location"), field(2, "../x")) + field(14, 1), "'../x' is refused"),
        (field(13, field(1, "location"), field(2, "/x")) + field(14, 1), "'/x' is refused"),
        (field(13, field(1, "location"), field(2, "gone")) + field(14, 1), "gone: no such file"),
        (b"\x07", "damaged at byte"),
    ],
)
def test_one_bad_tensor_leaves_the_others(tmp_path, data, message):
    path = write(tmp_path, weight("bad", [2], data), weight("good", [], field(9, bytes(4))))
    summary, error = damaged("summary", path)
    assert message in error
    assert [row["path"] for row in summary["tensors"]] == ["bad", "good"]
    assert run("show", path, "good", status=None).stdout.startswith("0.")


def test_too_few_varints(tmp_path):
    path = write(tmp_path, weight("w", [3], field(7, b"\1\2"), kind=7))
    assert "needs 3 stored numbers, but has 2" in refusal("show", path, "w")


def test_short_external_data(tmp_path):
    shutil.copy(HERE / "external.onnx", tmp_path)
    (tmp_path / "external.data").write_bytes((HERE / "external.data").read_bytes()[:-1])
    summary, error = damaged("summary", tmp_path / "external.onnx")
    assert "external.data: cut short" in error
    assert len(summary["tensors"]) == len(WEIGHTS)


def test_cut_anywhere(tmp_path):
    whole, path = (HERE / "script.onnx").read_bytes(), tmp_path / "cut.onnx"
    for size in range(40, len(whole) - 8, len(whole) // 40):
        path.write_bytes(whole[:size])
        assert "cut.onnx: cut short" in refusal("graph", path, "--json")
    assert len(damaged("summary", path)[0]["tensors"]) > 5


def test_a_deep_chain(tmp_path):
    chain = [node("Relu", f"v{i}", f"v{i + 1}") for i in reversed(range(30000))]
    graph = report("graph", write(tmp_path, *chain, port(11, "v0", 2)), preexec_fn=capped)
    assert shapes(graph)["v30000"] == [2]


@pytest.mark.parametrize("form", ["lanes", "dot", "boxes"])
def test_subgraphs_that_each_go_down_through_deep_modules(tmp_path, form):
    deep, inner = "/m" * 250, []
    for level in range(250):
        ops = node("Relu", "x", f"a{level}", field(3, f"/top/Relu{level}"))
        ops += node("Relu", f"a{level}", f"b{level}", field(3, f"{deep}/Relu{level}"))
        ops += node("Loop", f"b{level}", f"c{level}", field(3, f"{deep}/Loop{level}"), *inner)
        inner = [subgraph("body", ops, port(12, f"c{level}"))]
    path = write(tmp_path, ops, port(11, "x"), port(12, "c249"))
    assert "Relu" in output("graph", path, "--format", form)


def test_nesting_past_the_limit(tmp_path):
    inner = b""
    for level in range(300):
        inner = node("Loop", "x x x", f"y{level}", subgraph("body", inner))
    assert "nest past the limit" in refusal("summary", write(tmp_path, inner, port(11, "x")))


def test_calls_that_would_never_end(tmp_path):
    """Each function calls the next twice, and the last calls the first."""
    functions = b""
    for i in range(60):
        callee = f"f{(i + 1) % 60}"
        calls = node(callee, "a", "b", number=7) + node(callee, "b", "c", number=7)
        functions += field(25, field(1, f"f{i}"), field(4, "a"), field(5, "c"), calls)
    path = write(tmp_path, node("f0", "x", "y"), port(11, "x", 1), after=functions)
    assert shapes(report("graph", path, preexec_fn=capped))["y"] is None
