from helpers import ROOT
from keys import key_cost, opening_time
from race import costs, faster, model, ours, peer, seconds

SAMPLE = ROOT / "data" / "digits.onnx"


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
