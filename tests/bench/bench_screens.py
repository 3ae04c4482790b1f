from bench_scaling import made
from helpers import ROOT
from keys import chart_cost, key_cost, opening_time, result_time, typing_cost
from race import costs, faster, model, ours, peer, seconds
from scaled_inputs import expert_names, long_run, write_names

SAMPLE = ROOT / "data" / "digits.onnx"


def halves(folder, count):
    """A million names are too many for the header of one safetensors file."""
    names = expert_names(count)
    write_names(folder / "model-00001-of-00002.safetensors", names[: count // 2])
    write_names(folder / "model-00002-of-00002.safetensors", names[count // 2 :])


def long_lists():
    million = made(halves, 1_000_000)
    listing = seconds(ours("summary", million))
    for what, keys, query, result in [
        ("search", "/", "absent", "no match"),
        ("filter", "2f", "experts.7.", "40,000 bytes"),
    ]:
        long, short = (typing_cost(source, keys, "wildcard") for source in (million, SAMPLE))
        yield costs(f"a {what} key at 1 M tensors, to its frame", long, "the sample", short, 3)
        done = result_time(million, keys, "wildcard", query, result)
        yield costs(f"a {what} at 1 M tensors, to its result", done, "summary", listing, 0.5)


def races():
    moe, deep = model("moe-671b"), model("deep.onnx")
    name = "a key in the tree of moe-671b, all expanded"
    yield costs(name, key_cost(moe, "e"), "the sample", key_cost(SAMPLE, "e"), 2)
    name = "a key in the graph of deep.onnx, all expanded"
    yield costs(name, key_cost(deep, "3e"), "the sample", key_cost(SAMPLE, "3e"), 2)
    opened, summary = opening_time(deep, "3", "100,000 ops"), seconds(ours("summary", deep))
    yield costs("opening the graph screen of deep.onnx", opened, "summary", summary, 2)
    command, library = ours("plan", deep, "--dim", "batch=1"), peer("infer", deep)
    yield faster("plan deep.onnx --dim batch=1", command, "onnx load and infer", library, 1, 150)
    fit = ours("plan", moe, "--context", "32k", "--split", "tensor", "--capacity", "8x141GiB")
    yield costs("whether moe-671b fits", seconds(fit), "summary", seconds(ours("summary", moe)), 2)
    yield from long_lists()
    long, short = (chart_cost(made(long_run, steps)) for steps in (1_000_000, 1000))
    yield costs("a key in the chart of 1 M steps", long, "1,000 steps", short, 2)
