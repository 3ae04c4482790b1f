"""What the lanes fold, and the sizes that depend on data. tests/unit/test_folded.c has the
properties of the order and the edges."""

import ast
import itertools
import re

import pytest
from helpers import output, refusal, report, write_document

PATTERNS = r"▸ (LayerNorm|RMSNorm|GELU|QuickGELU|SiLU|Rotary|Attention)\b"
WEIGHTS = {"w": [4], "b": [4], "channels": [4, 1], "matrix": [4, 4]}


def model(folder, source, inputs="x", outputs="y"):
    """From lines such as `y = Mul(Erf(x), 0.5, axis=1, module="a")`. Lower case is PyTorch's."""
    tensors = [{"path": name, "dtype": "f32", "shape": shape} for name, shape in WEIGHTS.items()]
    ops, numbers = [], itertools.count()

    def value(node, name=None):
        if isinstance(node, ast.Name):
            return node.id
        name = name or f"v{next(numbers)}"
        if not isinstance(node, ast.Call):
            given = ast.literal_eval(node)
            items = given if isinstance(given, list) else [given]
            dtype = "i64" if isinstance(items[0], int) else "f32"
            shape = [len(given)] if isinstance(given, list) else []
            tensors.append({"path": name, "dtype": dtype, "shape": shape, "values": items})
            return name
        given = {word.arg: ast.literal_eval(word.value) for word in node.keywords}
        op = {key: given.pop(key) for key in ("module", "backward", "recomputed") if key in given}
        op |= {"type": node.func.id, "attributes": given, "outputs": [name]}
        if node.func.id.islower():
            op |= {"type": f"aten.{node.func.id}.default", "domain": "aten"}
        ops.append(op | {"inputs": [value(argument) for argument in node.args]})
        return name

    for line in ast.parse(re.sub(r"(?m)^ +", "", source)).body:
        value(line.value, line.targets[0].id)
    values = [{"name": name, "dtype": "f32", "shape": ["batch", 4, 4]} for name in inputs.split()]
    graph = {"inputs": inputs.split(), "outputs": outputs.split(), "values": values, "ops": ops}
    return write_document(folder / "m", graph=graph, tensors=tensors)


def labels(path, *flags):
    rows = output("graph", path, *flags).splitlines()[1:-1]
    return [re.sub(r"^[^\w]+", "", row).split("  ")[0] for row in rows]


STANDARD = """
    d = Sub(x, ReduceMean(x, axes=[{0}]))
    n = Div(d, Sqrt(Add(ReduceMean(Pow(d, 2.0), axes=[{0}]), 1e-5)))
"""
TURNED = "Concat(Neg(Slice(x, [{}], [9], [-1])), Slice(x, [{}], [9], [-1]), axis=-1)"
CUBIC = "tanh(mul(add(x, mul(pow(x, exponent=3.0), other={})), other=0.7978845608))"
AGAIN = "backward=True, recomputed=True"
SCORES = "Add(Div(MatMul(x, Transpose(k)), 2.0), z)"


@pytest.mark.parametrize(
    ("source", "names"),
    [
        (STANDARD.format(-1) + "y = Add(Mul(n, w), b)", ["LayerNorm"]),
        (STANDARD.format(2) + "y = Mul(w, Cast(n, to=1))", ["LayerNorm"]),
        (STANDARD.format(1) + "y = Add(Mul(n, w), b)", []),
        (STANDARD.format(-1) + "y = Mul(n, channels)", []),  # an instance norm
        (STANDARD.format(-1) + "y = Mul(Transpose(n), w)", []),
        ("y = Mul(w, Div(x, Sqrt(Add(ReduceMean(Mul(x, x), [-1]), 1e-6))))", ["RMSNorm"]),
        ("y = Mul(w, Div(k, Sqrt(Add(ReduceMean(Mul(x, x), [-1]), 1e-6))))", []),
        ("y = Div(x, Sqrt(Add(ReduceMean(Mul(x, x), [-1]), 1.0)))", []),
        ("y = Div(x, Sqrt(Add(ReduceMean(Mul(x, x), [-1], keepdims=0), 1e-6)))", []),
        (
            "y = mul(x, rsqrt(add(mean(pow(x, exponent=2), dim=[-1], keepdim=1), other=1e-6)))",
            ["RMSNorm"],
        ),
        ("y = Mul(Mul(x, Add(Erf(Div(x, 1.4142135)), 1.0)), 0.5)", ["GELU"]),
        ("y = Mul(Mul(x, Add(Erf(Div(x, 2.0)), 1.0)), 0.5)", []),
        ("y = Mul(Mul(k, Add(Erf(Div(x, 1.4142135)), 1.0)), 0.5)", []),
        (f"y = mul(mul(x, other=0.5), add({CUBIC.format(0.044715)}, other=1.0))", ["GELU"]),
        (f"y = mul(mul(x, other=0.5), add({CUBIC.format(0.05)}, other=1.0))", []),
        ("y = Mul(x, Sigmoid(Mul(1.702, x)))", ["QuickGELU"]),
        ("y = Mul(x, Sigmoid(x))", ["SiLU"]),
        ("y = Mul(k, Sigmoid(x))", []),
        ("y = Mul(x, Sigmoid(x, module='gate.inner'))", []),
        (f"y = Add(Mul(x, k), Mul({TURNED.format(2, 0)}, z))", ["Rotary"]),
        (f"y = Add(Mul(x, k), Mul({TURNED.format(0, 2)}, z))", []),
        (f"y = MatMul(Softmax({SCORES}, axis=-1), k)", ["Attention"]),
        (f"y = MatMul(Dropout(Softmax({SCORES}), module='drop'), k)", ["Attention"]),
        (f"y = MatMul(Softmax({SCORES}, axis=1), k)", []),
        ("y = MatMul(Softmax(MatMul(x, matrix)), k)", []),  # a router
        ("y = bmm(softmax(bmm(x, k), dim=-1), z, backward=True)", []),
        (f"y = mul(x, sigmoid(x, {AGAIN}), {AGAIN})", ["SiLU"]),
        (f"y = mul(x, sigmoid(x, {AGAIN}), backward=True)", []),
        (f"y = mul(x, sigmoid(x), {AGAIN})", []),
    ],
)
def test_a_pattern_is_named_only_if_it_is_exact(tmp_path, source, names):
    path = model(tmp_path, source, "x k z")
    assert re.findall(PATTERNS, output("graph", path)) == names


def test_a_pattern_is_one_row_that_opens(tmp_path):
    path = model(tmp_path, STANDARD.format(-1) + "y = Add(Mul(n, w), b)")
    assert labels(path) == ["input", "LayerNorm", "output"]
    assert labels(path, "--no-fold")[2:-1] == [op["type"] for op in report("graph", path)["ops"]]
    assert 'label="LayerNorm"' in output("graph", path, "--format", "dot")


def test_interleaved_modules_are_whole_but_the_listing_keeps_its_order(tmp_path):
    source = """
        p = Abs(x, module="left")
        q = Neg(x, module="right")
        r = Exp(p, module="left")
        s = Log(q, module="right")
        y = Add(r, s)
    """
    path = model(tmp_path, source)
    assert labels(path, "--depth", 0) == ["input", "left", "right", "Add", "output"]
    listing = output("graph", path, "--format", "list")
    assert re.findall(r"<= (\w+)", listing) == ["Abs", "Neg", "Exp", "Log", "Add"]


def test_loose_ops_join_the_module_around_them_or_fold_into_a_run(tmp_path):
    source = """
        p = Abs(Relu(Tanh(Abs(x, module="a.first"))), module="a.second")
        y = Abs(Neg(Sin(Cos(Exp(Log(p))))), module="b")
    """
    path = model(tmp_path, source)
    assert labels(path, "--depth", 0) == ["input", "a", "Log, Exp, Cos …", "Abs", "output"]
    assert [op["module"] for op in report("graph", path)["ops"]][:3] == ["a.first", "", ""]


def test_a_layer_that_pytorch_called_twice_does_not_take_what_lies_between(tmp_path):
    source = "y = neg(abs(relu(abs(x, module='fc')), module='fc'), module='head')"
    assert len(labels(model(tmp_path, source), "--depth", 0)) == 6


def test_edges_pass_through_views_unless_data_shapes_them(tmp_path):
    path = model(tmp_path, "y = Reshape(Relu(Cast(Transpose(x), to=1)), Abs(k))", "x k")
    assert labels(path) == ["input", "input", "Relu", "Abs", "Reshape", "output"]
    assert re.search(r"v\d+ -> op2 ", output("graph", path, "--format", "dot"))
    assert {"Transpose", "Cast"} < set(labels(path, "--plumbing"))


def test_a_module_s_row_counts_its_plumbing(tmp_path):
    source = "y = Neg(Transpose(Abs(Exp(x, module='a'), module='a'), module='a'))"
    rows = output("graph", model(tmp_path, source), "--dim", "batch=1").splitlines()
    assert f"{3 * 16 * 4} B" in next(row for row in rows if "▾ a" in row)


def test_a_cache_is_one_row_and_leaves_the_lanes_free(tmp_path):
    past = [f"past.{i}.key" for i in range(12)]
    lines = [f"h{i + 1} = Add(h{i}, p{i})" for i in range(12)]
    path = model(tmp_path, "\n".join(lines), " ".join([*past, "h0"]), "h12")
    path.write_text(re.sub(r'"p(\d+)"', r'"past.\1.key"', path.read_text()))
    text = output("graph", path)
    assert "past.* ×12" in text
    assert "│" not in text
    assert all(f"← {name}" in text for name in past)


def test_skip_connections_leave_the_lanes_to_nearer_values(tmp_path):
    down = [f"d{i + 1} = Relu(d{i})" for i in range(12)]
    up = [f"u{i - 1} = Add(u{i}, d{i - 1})" for i in range(12, 0, -1)]
    source = "\n".join([*down, "u12 = Mul(Exp(d12), Abs(d12))", *up])
    text = output("graph", model(tmp_path, source, "d0", "u0"))
    # Two of the eight lanes are for Exp and Abs, and six for the innermost skips.
    assert re.findall(r"← (\w+)", text) == [f"d{i}" for i in range(5, -1, -1)]
    assert text.count("╯") == 1 + 6


def test_a_subgraph_s_row_names_its_module_and_shows_its_result(tmp_path):
    ops = [
        {"type": "Exp", "module": "inlined.first", "inputs": ["x"], "outputs": ["a"]},
        {"type": "ReduceSum", "module": "inlined.second", "inputs": ["a"], "outputs": ["b"]},
        {"type": "Abs", "module": "inlined.third", "inputs": ["x"], "outputs": ["c"]},
    ]
    body = {"type": "graph", "value": {"ops": ops, "outputs": ["b", "c"]}}
    branch = {"type": "If", "inputs": ["k"], "outputs": ["y", "z"]}
    branch["attributes"] = {"then_branch": body}
    values = [{"name": "x", "dtype": "f32", "shape": [4, 4]}]
    graph = {"inputs": ["x", "k"], "outputs": ["y", "z"], "values": values, "ops": [branch]}
    path = write_document(tmp_path / "m", graph=graph)
    assert "▸ If" in output("graph", path, "--depth", 0)
    assert re.search(
        r"▸ then_branch  inlined  3 ops .* \[1, 1\]", output("graph", path, "--depth", 1)
    )
    assert "Exp  first" in output("graph", path)


COUNTED = """
    first = NonZero(x)
    steps = Range(0, Cast(ReduceMax(x, keepdims=0), to=7), 1)
    second = NonZero(k)
    y = Exp(Cast(Concat(steps, steps, axis=0), to=1))
"""


def shapes(path, *sizes):
    graph = report("graph", path, *(word for size in sizes for word in ("--dim", size)))
    return {value["name"]: value["shape"] for value in graph["values"]}, graph["totals"]


def test_sizes_that_depend_on_data_have_names_that_stay(tmp_path):
    path = model(tmp_path, COUNTED, "x k")
    found, totals = shapes(path)
    assert [found[name] for name in ("first", "second", "y")] == [
        [3, "nonzero1"],
        [3, "nonzero2"],
        ["2*range1"],
    ]
    assert set(totals["waits_for"]) == {"batch", "range1", "nonzero1", "nonzero2"}
    found, totals = shapes(path, "nonzero1=5", "batch=2", "range1=7", "nonzero2=?")
    assert [found[name] for name in ("first", "second", "y")] == [[3, 5], [3, "nonzero2"], [14]]
    assert (totals["flops"], totals["waits_for"]) == (2 * 16 + 14, ["nonzero2"])


def test_the_names_are_listed_and_a_lower_bound_says_which_it_waits_for(tmp_path):
    path = model(tmp_path, COUNTED, "x k")
    for mistake in ("list", "range2=1"):
        assert "batch, range1, nonzero1, nonzero2" in refusal("graph", path, "--dim", mistake)
    sizes = ["--dim", "batch=1", "--dim", "nonzero1=1", "--dim", "nonzero2=1"]
    assert output("graph", path, *sizes).endswith("depends on range1\n")
    assert "depends on range1" in output("tree", path, "--cost", *sizes)
    assert "waits" not in output("graph", path, *sizes, "--dim", "range1=3")
