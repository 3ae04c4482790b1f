from race import costs, faster, in_turns, model, ours, peer


def races():
    for name, times, megabytes in (("llama-1b", 30, 16), ("moe-671b", 8, 32)):
        path = model(name)
        command = ours("summary", path)
        yield faster(
            f"summary {name}", command, "safetensors", peer("list", path), times, megabytes
        )
    moe = model("moe-671b")
    graph, summary = in_turns(ours("graph", moe), ours("summary", moe))
    yield costs("graph moe-671b", graph, "summary", summary, 2)
