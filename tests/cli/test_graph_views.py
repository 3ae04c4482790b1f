"""Lanes, listing, trace, dot and plan, on graphs given as model documents."""

import itertools
import random

import pytest
from helpers import ROOT, capped, output, refusal, report, run, write_arrays, write_document

SAMPLE = ROOT / "data" / "digits.onnx"


def op(kind, inputs, outputs, **more):
    return {"type": kind, "inputs": inputs.split(), "outputs": outputs.split(), **more}


def graph_file(path, ops, outputs, shape=("batch", 4), weights=(), **more):
    values = [{"name": "x", "dtype": "f32", "shape": list(shape)}]
    graph = {"inputs": ["x"], "outputs": outputs.split(), "values": values, "ops": ops}
    rows = [{"path": name, "dtype": "f32", "shape": [4, 4]} for name in weights]
    return write_document(path, graph=graph, tensors=rows, **more)


@pytest.fixture
def residual(tmp_path):
    ops = [
        op("MatMul", "x fc.weight", "h", module="fc"),
        op("Shape", "h", "size"),
        op("Reshape", "h size", "same"),
        op("Relu", "same", "r"),
        op("Add", "x r", "sum"),
        op("Mul", "sum same", "y"),
    ]
    return graph_file(tmp_path / "m", ops, "y", weights=["fc.weight"])


def test_lanes_draw_a_residual_connection_and_hide_plumbing(residual):
    rows = output("graph", residual).splitlines()[1:-1]
    assert [(row[:6].rstrip(), row[6:].split()[0]) for row in rows] == [
        ("●", "input"),
        ("├─●", "MatMul"),
        ("│ ├─●", "Relu"),
        ("●─│─╯", "Add"),
        ("●─╯", "Mul"),
        ("●", "output"),
    ]
    assert {"Shape", "Reshape"} <= set(output("graph", residual, "--plumbing").split())
    assert len(report("graph", residual)["ops"]) == 6


def test_lanes_are_capped_and_a_busy_value_is_a_label(tmp_path):
    ops = [op("Relu", "x", f"v{i}") for i in range(20)]
    ops.append(op("Sum", " ".join(f"v{i}" for i in range(20)), "y"))
    rows = output("graph", graph_file(tmp_path / "m", ops, "y")).splitlines()
    assert max(row.count("│") for row in rows) == 8
    assert all(row.endswith("← x") for row in rows if "Relu" in row)
    assert "and 11 more" in next(row for row in rows if "Sum" in row)


def test_a_grouped_product_and_both_its_gradients_cost_the_same(tmp_path):
    shapes = {"x": [64, 32], "w": [4, 32, 16], "y": [64, 16], "xt": [32, 64], "wt": [4, 16, 32]}
    shapes |= {"dy": shapes["y"], "dx": shapes["x"], "dw": shapes["w"]}
    values = [{"name": name, "dtype": "bf16", "shape": shape} for name, shape in shapes.items()]
    products = {"y": "x w", "dx": "dy wt", "dw": "xt dy"}
    ops = [op("aten._grouped_mm.default", v, k, domain="aten") for k, v in products.items()]
    inputs = [name for name in shapes if name not in products]
    graph = {"inputs": inputs, "outputs": list(products), "values": values, "ops": ops}
    found = report("graph", write_document(tmp_path / "m", graph=graph))["ops"]
    assert [each["flops"] for each in found] == [2 * 64 * 32 * 16] * 3


def test_the_tree_sums_cost_by_module(residual):
    module = report("tree", residual, "--cost", "--dim", "batch=3")["children"][0]
    assert (module["flops"], module["activation_bytes"]) == (2 * 3 * 4 * 4, 3 * 4 * 4)
    assert "≥ 32 FLOPs · ≥ 16 B of activations" in output("tree", residual, "--cost")


def test_repeats_fold():
    folded, unfolded = output("graph", SAMPLE), output("graph", SAMPLE, "--no-fold")
    assert "layers.1-3 ×3" in folded
    assert (folded.count("Softmax"), unfolded.count("Softmax")) == (1, 4)
    assert "Softmax" not in output("graph", SAMPLE, "--depth", 1)


def test_the_listing_and_fusion(residual):
    lines = output("graph", residual, "--format", "list", "--dim", "batch=2").splitlines()
    assert lines[:2] == [
        "[Forward]",
        "  h{f32, [2, 4]} <= MatMul(x{f32, [2, 4]}, fc.weight{f32, [4, 4]})",
    ]
    assert lines[-1] == "  6 instructions, 8 tensors, 0 scalars"
    fused = output("graph", residual, "--format", "list", "--fuse", "--dim", "batch=2").splitlines()
    assert fused[-2:] == [
        "  y{f32, [2, 4]} <= Fused[Relu, Add, Mul](same{f32, [2, 4]}, x{f32, [2, 4]})",
        "  4 instructions, 6 tensors, 0 scalars",
    ]


def test_a_value_with_two_uses_is_not_fused_away(tmp_path):
    ops = [op("Relu", "x", "a"), op("Neg", "a", "b"), op("Exp", "a", "c")]
    assert "Fused" not in output("graph", graph_file(tmp_path / "m", ops, "b c"), "--fuse")


def test_backward_ops(tmp_path):
    ops = [op("Relu", "x", "y"), op("Mul", "y x", "grad", backward=True)]
    path = graph_file(tmp_path / "m", ops, "y grad")
    listing = output("graph", path, "--format", "list")
    assert listing.index("Relu(") < listing.index("[Backward]") < listing.index("Mul(")
    for view in ("list", "lanes", "dot"):
        assert "Mul" not in output("graph", path, "--format", view, "--no-backward")


def test_the_trace(residual):
    assert output("trace", residual, "sum").splitlines() == [
        "Op:Add{cpu} sum (batch, 4)",
        "├─ <Input:f32> x (batch, 4)",
        "└─ Op:Relu{cpu} r (batch, 4)",
        "   └─ Op:Reshape{cpu} same (batch, 4)",
        "      ├─ Op:MatMul{cpu} h (batch, 4)",
        "      │  ├─ <Input:f32> x (batch, 4)",
        "      │  └─ <Param:f32> fc.weight (4, 4)",
        "      └─ Op:Shape{cpu} size (2)",
        "         └─ ↑ h (batch, 4) see above",
    ]
    short = output("trace", residual, "sum", "--max-count", 2, "--indent-width", 4, "--no-device")
    assert short.splitlines() == [
        "Op:Add sum (batch, 4)",
        "├── <Input:f32> x (batch, 4)",
        "… 7 more values",
    ]
    assert report("trace", residual)["nodes"][0]["name"] == "y"
    assert "nearest: sum" in refusal("trace", residual, "summ")


def test_a_deep_chain_needs_no_recursion_and_no_wide_lines(tmp_path):
    names = ["x", *(f"v{i}" for i in range(30000))]
    ops = [op("Relu", a, b) for a, b in zip(names, names[1:])][::-1]
    path = graph_file(tmp_path / "m", ops, names[-1])
    for command in ("trace", "graph", "plan"):
        lines = output(command, path, preexec_fn=capped).splitlines()
        assert len(lines) > 30000
        assert max(map(len, lines)) < 110


def test_dot_keeps_names_as_text(tmp_path):
    name = 'a"]; evil -> x [label="\\N&\x1b'
    path = graph_file(tmp_path / "m", [op("Relu", "x", "y", name=name)], "y")
    dot = output("graph", path, "--format", "dot")
    assert r'label="Relu\na\"]; evil -> x [label=\"\\N&amp;\\x1b"];' in dot
    assert "v0 -> op0" in dot


def test_a_broken_graph_is_named_and_still_shown(tmp_path):
    ops = [op("Add", "x b", "a", name="first"), op("Neg", "a", "b"), op("Abs", "ghost", "c")]
    path = graph_file(tmp_path / "m", ops, "b c")
    for command in ("graph", "trace", "plan"):
        result = run(command, path, status=2)
        assert "cycle" in result.stderr
        assert "Abs" in result.stdout
    assert "'ghost', which nothing defines" in output("info", path, status=2)


def test_weights_alone_have_no_graph_but_a_plan():
    folder = ROOT / "data" / "digits"
    assert "no graph" in refusal("graph", folder)
    place = ["--place", "vision_tower.*=cuda:0"]
    plan = report("plan", folder, *place, "--capacity", "cuda:0=50368")
    assert plan["devices"][1]["weights"] == 4 * (16 * 9 + 16 + 48 * 16 * 16 + 48 + 2 * 48) == 50368
    assert plan["fits"]
    printed = output("plan", folder, *place, "--capacity", "cuda:0=49KiB", status=1)
    assert "Does not fit: cuda:0 is short by 192 B" in printed
    assert report("plan", folder, *place)["fits"] is None


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--place", "decoder.*=cuda:0"], "there are vision_tower, multi_modal_projector"),
        (["--place", "vision_tower"], "GLOB=DEVICE"),
        (["--place", "*=cpu", "--capacity", "cuda:3=1GiB"], "the devices are cpu"),
        (["--capacity", "a=1MiBb=1MiB"], "NxSIZE or DEVICE=SIZE"),
        (["--capacity", "cpu=lots"], "DEVICE=SIZE"),
        (["--dim", "seq=3"], "batch"),
    ],
)
def test_a_wrong_plan_option_lists_what_there_is(flags, cause):
    assert cause in refusal("plan", SAMPLE, *flags)


@pytest.mark.parametrize("seed", range(12))
def test_capacities_alone_spread_whole_layers_as_evenly_as_can_be(tmp_path, seed):
    rng = random.Random(seed)
    layers, width = rng.randint(2, 12), rng.randint(1, 9)
    sizes = {"a_embed": rng.randint(1, 60), "z_head": rng.randint(1, 60)}
    arrays = {f"{name}.weight": (size,) for name, size in sizes.items()}
    arrays |= {f"m.layers.{i}.{part}.w": (width,) for i in range(layers) for part in "ab"}
    source = write_arrays(tmp_path / "m.safetensors", arrays)
    capacities = [rng.randint(50, 500) for _ in range(rng.randint(1, 3))]
    flags = [f"--capacity=gpu{i}={size}" for i, size in enumerate(capacities)]
    plan = report("plan", source, *flags, status=None)

    units = [4 * sizes["a_embed"], *[8 * width] * layers, 4 * sizes["z_head"]]
    cuts = itertools.combinations_with_replacement(range(len(units) + 1), len(capacities) - 1)
    best = min(
        max(sum(units[a:b]) / size for a, b, size in zip([0, *at], [*at, None], capacities))
        for at in cuts
    )
    assert [device["available"] for device in plan["devices"]] == capacities
    assert sum(device["weights"] for device in plan["devices"]) == sum(units)
    assert max(device["weights"] / device["available"] for device in plan["devices"]) == best
    assert plan["fits"] == (best <= 1)


def test_a_spread_can_be_given_back_as_places():
    flags = ["--dim=batch=1", "--capacity=cuda:0=1MiB", "--capacity=cuda:1=1MiB"]
    plan = report("plan", SAMPLE, *flags)
    places = plan.pop("places")
    assert places[0] == "*=cuda:0" and "language_model.layers.1-3=cuda:1" in places
    assert report("plan", SAMPLE, *flags, *(f"--place={rule}" for rule in places)) == plan


def test_loose_tensors_are_too_many_to_spread(tmp_path):
    source = write_arrays(tmp_path / "m.safetensors", {f"w{i}": (1,) for i in range(300)})
    assert "--place" in refusal("plan", source, "--capacity=a=1KiB", "--capacity=b=1KiB")


def test_a_plan_across_devices(tmp_path):
    ops = [
        op("MatMul", "x a.w", "h", module="a", device="cuda:0"),
        op("Relu", "h", "r", module="b"),
        op("Neg", "h", "n", module="a", device="cuda:0"),
        op("Add", "r n", "y", module="c", device="cuda:0"),
    ]
    devices = [{"name": "cuda:0", "capacity": 1000}]
    path = graph_file(tmp_path / "m", ops, "y", weights=["a.w"], devices=devices)
    plan = report("plan", path, "--dim", "batch=2", "--place", "a=cuda:0")
    keys = ("device", "op_count", "predecessors", "dependents", "fence", "makes_output")
    assert [[chunk[key] for key in keys] for chunk in plan["chunks"]] == [
        ["cuda:0", 2, [], [1, 2], True, False],
        ["cpu", 1, [0], [2], False, False],
        ["cuda:0", 1, [1, 0], [], True, True],
    ]
    assert [(t["value"], t["bytes"]) for t in plan["transfers"]] == [
        ("x", 32),
        ("h", 32),
        ("r", 32),
    ]
    gpu = plan["devices"][1]
    assert (gpu["weights"], gpu["activations"], gpu["available"]) == (64, 3 * 32, 1000)
    assert (plan["totals"]["stages"], plan["totals"]["lower_bound"]) == (3, False)
    module = plan["modules"][0]
    assert [link["module"] for link in module["in"] + module["out"]] == [None, "b", "c"]
    assert report("plan", path)["totals"]["lower_bound"]


@pytest.mark.parametrize("seed", range(40))
def test_random_plans_are_sound(tmp_path, seed):
    rng = random.Random(seed)
    ops, names = [], ["x"]
    for i in range(rng.randint(1, 60)):
        inputs = " ".join(rng.choices(names[-rng.randint(1, 20) :], k=rng.randint(1, 3)))
        device = rng.choice(["cpu", "cuda:0", "cuda:1"])
        ops.append(op("Sum", inputs, f"v{i}", name=f"v{i}", module=f"m{i % 5}", device=device))
        names.append(f"v{i}")
    rng.shuffle(ops)
    moved = {entry["module"]: rng.choice(["cpu", "npu"]) for entry in ops[: rng.randint(0, 2)]}
    flags = [f"--place={module}={device}" for module, device in moved.items()]
    chunks = report("plan", graph_file(tmp_path / "m", ops, names[-1]), *flags)["chunks"]
    placed = [
        (entry["name"], (chunk["id"], layer))
        for chunk in chunks
        for layer, entries in enumerate(chunk["layers"])
        for entry in entries
    ]
    assert sorted(name for name, _ in placed) == sorted(names[1:])
    where, needs = dict(placed), set()
    for entry in ops:
        chunk = where[entry["name"]][0]
        assert chunks[chunk]["device"] == moved.get(entry["module"], entry["device"])
        for name in set(entry["inputs"]) - {"x"}:
            assert where[name] < where[entry["name"]]  # so the chunks form no cycle either
            needs.add((where[name][0], chunk))
    for a, b in itertools.permutations(range(len(chunks)), 2):
        assert (
            ((a, b) in needs) == (a in chunks[b]["predecessors"]) == (b in chunks[a]["dependents"])
        )
