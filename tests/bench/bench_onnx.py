from race import MODELS, costs, faster, in_turns, model, ours, peer, seconds


def tenth_of(deep):
    """The first tenth of the ops of deep.onnx, with their weights."""
    path = MODELS / "deep-tenth.onnx"
    if not path.exists():
        import onnx

        whole = onnx.load(deep)
        graph = whole.graph
        del graph.node[len(graph.node) // 10 :]
        del graph.initializer[len(graph.initializer) // 10 :]
        graph.output[0].name = graph.node[-1].output[0]
        onnx.save(whole, path)
    return path


def edited_copy(deep):
    """deep.onnx under other names, with an op changed, one added and one removed, far apart."""
    path = MODELS / "deep-edited.onnx"
    if not path.exists():
        import onnx

        whole = onnx.load(deep)
        graph = whole.graph
        graph.node[25_002].op_type = "Tanh"
        graph.node[75_003].input[1] = graph.node[75_002].input[0]
        del graph.node[75_002]
        added = onnx.helper.make_node("Relu", [graph.node[50_000].output[0]], ["added"])
        graph.node[50_001].input[0] = "added"
        graph.node.insert(50_001, added)
        names = {}

        def other(name):
            return names.setdefault(name, f"v{len(names)}")

        for i, node in enumerate(graph.node):
            node.name = f"n{i}"
            node.input[:] = [other(name) for name in node.input]
            node.output[:] = [other(name) for name in node.output]
        for named in (*graph.initializer, *graph.input, *graph.output):
            named.name = other(named.name)
        onnx.save(whole, path)
    return path


def races():
    deep = model("deep.onnx")
    tenth = tenth_of(deep)
    yield faster("summary deep.onnx", ours("summary", deep), "onnx", peer("list", deep), 10, 60)
    shapes = ours("graph", deep, "--json", "--dim", "batch=1")
    library = peer("infer", deep)
    yield faster("graph --json deep.onnx", shapes, "onnx infer_shapes", library, 1, 150)
    diff = ours("diff", deep, edited_copy(deep), "--graph")
    both = in_turns(diff, ours("graph", deep, "--json"), rounds=5)
    yield costs("diff --graph deep.onnx, renamed and edited", both[0], "graph --json", both[1], 3)
    unfolded = ("graph", deep, "--no-fold")
    both = in_turns(ours(*unfolded, "--format", "boxes"), ours(*unfolded, "--depth", "0"))
    yield costs("graph --format boxes deep.onnx, unfolded", both[0], "lanes", both[1], 3)
    for command in (["summary"], ["graph", "--json"]):
        whole, part = (seconds(ours(*command, path)) for path in (deep, tenth))
        yield costs(f"{' '.join(command)}, 100,000 ops", whole, "10,000 ops", part, 14)
