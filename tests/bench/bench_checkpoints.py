from race import faster, model, ours, peer


def races():
    for name, times, megabytes in (("llama-1b", 30, 16), ("moe-671b", 8, 32)):
        path = model(name)
        command = ours("summary", path)
        yield faster(
            f"summary {name}", command, "safetensors", peer("list", path), times, megabytes
        )
