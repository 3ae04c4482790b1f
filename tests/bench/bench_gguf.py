from race import costs, faster, model, ours, peer, seconds


def races():
    path = model("llama-1b.gguf")
    command = ours("summary", path)
    yield faster("summary llama-1b.gguf", command, "gguf-py", peer("list", path), 500, 32)

    path = model("moe-671b")
    paired, stored = (seconds(ours("info", path, *flags)) for flags in ([], ["--stored"]))
    yield costs("info moe-671b, FP8 paired", paired, "--stored", stored, 1.5)
