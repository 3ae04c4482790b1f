"""diff --graph, on graphs given as model documents."""

import json
import random

import graph_edits
import pytest
from helpers import ROOT, output, refusal, report, run, write_arrays, write_document

SAMPLE = ROOT / "data" / "digits.onnx"
KINDS = ("added", "removed", "changed")


def op(name, kind, inputs, **attributes):
    return {
        "name": name,
        "type": kind,
        "inputs": inputs.split(),
        "outputs": [name],
        "attributes": attributes,
    }


def graph(*ops, inputs="x", outputs=None, **more):
    outputs = outputs.split() if outputs else [ops[-1]["name"]]
    return {"inputs": inputs.split(), "outputs": outputs, "ops": list(ops), **more}


def typed(name, *shape):
    return {"name": name, "dtype": "f32", "shape": list(shape)}


def edits_between(first, second):
    done = run("diff", first, second, "--graph", status=None)
    found = report("diff", first, second, "--graph", status=done.returncode)
    edits = [(kind, edit) for kind in KINDS for edit in found["graph"][kind]]
    assert done.returncode == found["differs"] == bool(edits)
    return edits


@pytest.fixture
def told(tmp_path):
    """Each edit between two graphs, as a short text."""

    def compare(first, second, weights=()):
        rows = [{"path": name, "dtype": "f32", "shape": [4, 4]} for name in weights]
        first = write_document(tmp_path / "a", graph=first, tensors=rows)
        second = write_document(tmp_path / "b", graph=second, tensors=rows)
        return [
            f"{kind} {edit['name']}"
            + "".join(f"; {c['what']}: {c['from']} > {c['to']}" for c in edit.get("changes", []))
            for kind, edit in edits_between(first, second)
        ]

    return compare


def found_between(folder, before, after, rng=None):
    content, names = after.document(rng)
    own = {name: old for old, name in names.items()}
    first = write_document(folder / "a", **before.document()[0])
    second = write_document(folder / "b", **content)
    edits = edits_between(first, second)
    return sorted((k, own[e["name"]] if k == "added" else e["name"]) for k, e in edits)


@pytest.mark.parametrize("count", [0, 1, 2, 5])
def test_random_edits_of_random_graphs_are_found_exactly(tmp_path, count):
    for seed in range(15):
        rng = random.Random(seed)
        before = graph_edits.tangle(rng, 60)
        after, made = graph_edits.edited(before, rng, count)
        assert found_between(tmp_path, before, after, rng) == sorted(made), seed


@pytest.mark.parametrize("count", [1, 6])
def test_random_edits_of_a_hundred_like_layers_are_found_exactly(tmp_path, count):
    before = graph_edits.tower(100)
    for seed in range(8):
        rng = random.Random(seed)
        after, made = graph_edits.edited(before, rng, count)
        assert found_between(tmp_path, before, after, rng) == sorted(made), seed


def test_names_tell_which_of_like_layers_was_dropped(tmp_path):
    before = graph_edits.tower(9)
    after = before.copy()
    layer = [name for name, own in before.ops.items() if own["module"] == "layers.4"]
    after.redirect(layer[-1], before.ops[layer[0]]["inputs"][0])
    after.ops = {name: own for name, own in after.ops.items() if name not in layer}
    assert found_between(tmp_path, before, after) == sorted(("removed", name) for name in layer)
    nameless = found_between(tmp_path, before, after, random.Random(0))
    assert [kind for kind, _ in nameless] == ["removed"] * len(layer)


@pytest.mark.parametrize("joined", [False, True])
def test_one_edit_among_thousands_of_parallel_branches(tmp_path, joined):
    before = graph_edits.Net("x")
    ends = [before.add("Tanh", before.add("Relu", "x")) for _ in range(3000)]
    before.outputs = [before.add("Concat", *ends) if joined else "x"]
    after = before.copy()
    after.ops[ends[1234]]["type"] = "Exp"
    ((kind, name),) = found_between(tmp_path, before, after, random.Random(0))
    assert kind == "changed" and name in ([ends[1234]] if joined else ends)


def test_names_that_mislead_lose_to_structure(told):
    first = graph(op("a", "Relu", "x"), op("b", "Tanh", "a"), op("c", "Relu", "b"))
    second = graph(op("c", "Relu", "x"), op("a", "Tanh", "c"), op("b", "Abs", "a"))
    assert told(first, second) == ["changed c; type: Relu > Abs"]


def test_defaults_equal_what_is_left_out(told):
    def model(opset=17, **attributes):
        return graph(op("c", "Conv", "x w", **attributes), op("s", "Softmax", "c"), opset=opset)

    spelt = model(group=1, pads=[0, 0, 0, 0], strides=[1, 1], auto_pad="NOTSET")
    assert told(model(), spelt, "w") == []
    assert told(model(), model(strides=[1, 2]), "w") == ["changed c; strides: 1 (default) > [1, 2]"]
    assert told(model(opset=11), model(opset=13), "w") == [
        "changed ai.onnx; version: 11 > 13",
        "changed s; axis: 1 (default) > -1 (default)",
    ]


def test_constants_count_by_value_and_are_told_once(told):
    def model(*shape):
        constant = op("k", "Constant", "", value_ints=list(shape))
        return graph(constant, op("a", "Reshape", "x k"), op("b", "Reshape", "a k"))

    assert told(model(2, 8), model(4, 4)) == ["changed a; shape (shared by 2 ops): [2, 8] > [4, 4]"]
    as_input = graph(op("k", "Constant", "", value_ints=[1]), op("m", "ReduceMean", "x k"))
    assert told(graph(op("m", "ReduceMean", "x", axes=[1])), as_input) == []
    assert told(graph(op("m", "ReduceMean", "x", axes=[2])), as_input) == [
        "changed m; axes: [2] > [1]"
    ]


def test_the_inputs_of_the_graph_keep_their_identity(told):
    first = graph(op("d", "Sub", "x y"), inputs="x y")
    assert told(first, graph(op("d", "Sub", "x y"), inputs="y x")) == []
    assert told(first, graph(op("d", "Sub", "p q"), inputs="p q")) == []
    assert told(first, graph(op("d", "Sub", "q p"), inputs="p q")) == [
        "changed d; inputs 0 and 1 swapped: x, y > q, p"
    ]
    more = graph(op("d", "Sub", "x y"), op("e", "Relu", "d"), inputs="x y z", outputs="d e")
    assert told(first, more) == ["added z", "added e", "added e"]


def test_a_shape_that_follows_from_an_edit_is_no_edit(told):
    def model(size, last):
        values = [typed("x", size, 4), typed("a", size, 4), typed("b", last, 4)]
        return graph(op("a", "Relu", "x"), op("b", "Tanh", "a"), values=values)

    assert told(model(2, 2), model(3, 3)) == ["changed x; shape: f32 [2, 4] > f32 [3, 4]"]
    assert told(model(2, 2), model(2, 3)) == ["changed b; shape: f32 [2, 4] > f32 [3, 4]"]
    assert told(model("batch", "batch"), model("n", "n")) == []


def test_a_weight_that_becomes_shared(told):
    def model(last):
        return graph(op("a", "MatMul", "x v"), op("b", "MatMul", f"a {last}"))

    assert told(model("w"), model("v"), "vw") == ["changed b; input 1: w > v (shared)"]


def test_a_list_that_gains_an_input(told):
    ops = [op(name, kind, "x") for name, kind in zip("abc", ["Relu", "Tanh", "Exp"], strict=True)]
    first, second = (graph(*ops, op("y", "Concat", inputs)) for inputs in ("a b c", "a x b c"))
    assert told(first, second) == ["changed y; input 1: none > x"]


def branches(name, source, then, otherwise):
    blocks = {
        key: {"type": "graph", "value": graph(op(f"{name}.{key}", kind, source), inputs="")}
        for key, kind in (("then_branch", then), ("else_branch", otherwise))
    }
    return op(name, "If", "x", **blocks)


def test_subgraphs(told):
    first = graph(branches("i", "x", "Relu", "Tanh"), branches("j", "i", "Relu", "Tanh"))
    second = graph(branches("p", "x", "Relu", "Tanh"), branches("q", "p", "Tanh", "Relu"))
    assert told(first, second) == [
        "changed j.then_branch; type: Relu > Tanh",
        "changed j.else_branch; type: Tanh > Relu",
    ]
    plain = graph(op("a", "Neg", "x"))
    assert told(plain, graph(op("a", "Neg", "x"), branches("i", "a", "Relu", "Tanh"))) == [
        "added i"
    ]


def test_functions_are_compared_once_whatever_they_are_called(told):
    def model(name, axis, order=(0, 1), calls=(0, 1, 0)):
        bodies = [
            graph(op("s", "Softmax", "x", axis=axis), name=name),
            graph(op("r", "Relu", "x"), name="Other"),
        ]
        ops = [
            {**op(value, bodies[call]["name"], source), "function": order.index(call)}
            for value, source, call in zip("abc", "xab", calls, strict=True)
        ]
        return graph(*ops, functions=[bodies[i] for i in order])

    assert told(model("F", 1), model("G", 1, order=(1, 0))) == []
    assert told(model("F", 1), model("G", 2, order=(1, 0))) == ["changed s; axis: 1 > 2"]
    assert told(model("F", 1), model("F", 1, calls=(0, 1, 1))) == ["changed c; body: F > Other"]


def test_the_text_and_what_a_diff_of_tensors_says(tmp_path):
    def model(path, *ops):
        rows = [{"path": "w", "dtype": "f32", "shape": [4, 4]}]
        return write_document(path, graph=graph(*ops), tensors=rows)

    def inside(module, own):
        return {**own, "module": module}

    product = inside("fc", op("h", "MatMul", "x w"))
    first = model(
        tmp_path / "a",
        product,
        inside("fc", op("r", "Relu", "h")),
        inside("head", op("s", "Softmax", "r", axis=1)),
    )
    second = model(
        tmp_path / "b",
        product,
        inside("head", op("t", "Softmax", "h", axis=0)),
        inside("head", op("l", "Log", "t")),
    )
    assert output("diff", first, second, "--graph", status=1).splitlines() == [
        "fc",
        "  - Relu     r",
        "head",
        "  ~ Softmax  s (now t)  axis: 1 → 0",
        "  + Log      l",
        "the graphs differ: 1 changed, 1 added, 1 removed; 1 op the same; "
        "weights compared by shape only",
    ]
    brief = output("diff", first, second, "--graph", "--depth", 1, status=1)
    assert brief.splitlines()[:2] == ["fc  1 removed", "head  1 changed, 1 added"]
    assert output("diff", first, second, "--keys").endswith("the graphs differ (see --graph)\n")
    assert report("diff", first, second, "--keys")["graphs_differ"]
    assert "graph" not in output("diff", first, first, "--keys")


def test_a_dump_has_the_graph_of_its_source(tmp_path):
    dumped = tmp_path / "digits.json"
    dumped.write_text(output("dump", SAMPLE))
    found = report("diff", SAMPLE, dumped, "--graph")
    assert not found["differs"] and found["graph"]["same"] > 100


def test_a_constant_without_values_is_said_not_to_be_compared(tmp_path):
    rows = [{"path": "k", "dtype": "i64", "shape": [2]}]
    path = write_document(tmp_path / "a", graph=graph(op("a", "Reshape", "x k")), tensors=rows)
    assert "values of 1 constant not compared" in output("diff", path, path, "--graph")
    assert report("diff", path, path, "--graph")["doubts"][0]["kind"] == "not_compared"


def test_the_graphs_of_two_configs(tmp_path):
    sizes = {"input_layernorm": (8,), "post_attention_layernorm": (8,)}
    sizes |= {f"self_attn.{name}_proj": (8, 8) for name in "qkvo"}
    sizes |= {f"mlp.{name}_proj": (8, 8) for name in ("gate", "up", "down")}
    shapes = {f"model.layers.{i}.{n}.weight": s for i in range(3) for n, s in sizes.items()}
    shapes |= {"model.embed_tokens.weight": (9, 8), "model.norm.weight": (8,)}
    shapes["lm_head.weight"] = (9, 8)

    def folder(name, **changes):
        config = {"model_type": "mistral", "architectures": ["MistralForCausalLM"]}
        config |= {"hidden_size": 8, "intermediate_size": 8, "vocab_size": 9}
        config |= {"num_hidden_layers": 3, "num_attention_heads": 2, "num_key_value_heads": 2}
        config |= {"rope_theta": 100, "sliding_window": 16}
        write_arrays(tmp_path / name / "model.safetensors", shapes)
        (tmp_path / name / "config.json").write_text(json.dumps(config | changes))
        return tmp_path / name

    first = folder("a")
    assert edits_between(first, folder("b")) == []
    ((kind, edit),) = edits_between(first, folder("c", rope_theta=10000))
    assert (kind, edit["changes"][0]["from"]) == ("changed", "100")
    assert edit["changes"][0]["to"] == "10000"
    found = edits_between(first, folder("d", sliding_window=32))
    assert [edit["module"] for _, edit in found] == [
        f"model.layers.{i}.self_attn" for i in range(3)
    ]


def test_what_cannot_be_compared(tmp_path):
    weights = write_document(tmp_path / "w", tensors=[{"path": "w", "dtype": "f32", "shape": [2]}])
    error = refusal("diff", SAMPLE, weights, "--graph")
    assert str(weights) in error and "no graph" in error
    assert "--tolerance" in refusal("diff", SAMPLE, SAMPLE, "--graph", "--tolerance", 1)
    assert "no glob" in refusal("diff", SAMPLE, SAMPLE, "vision_tower", "--graph")
