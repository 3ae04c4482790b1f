from race import MODELS, costs, faster, model, ours, peer, seconds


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


def races():
    deep = model("deep.onnx")
    tenth = tenth_of(deep)
    yield faster("summary deep.onnx", ours("summary", deep), "onnx", peer("list", deep), 10, 60)
    shapes = ours("graph", deep, "--json", "--dim", "batch=1")
    library = peer("infer", deep)
    yield faster("graph --json deep.onnx", shapes, "onnx infer_shapes", library, 1, 150)
    for command in (["summary"], ["graph", "--json"]):
        whole, part = (seconds(ours(*command, path)) for path in (deep, tenth))
        yield costs(f"{' '.join(command)}, 100,000 ops", whole, "10,000 ops", part, 14)
