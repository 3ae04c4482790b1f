from race import faster, model, ours, peer


def races():
    path = model("llama-1b.pt")
    command = ours("summary", path)
    yield faster("summary llama-1b.pt", command, "torch.load", peer("list", path), 100, 16)
