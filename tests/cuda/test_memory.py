"""`plan` against what PyTorch allocates on a GPU. With -s each comparison prints its error."""

import json

import pytest
from helpers import report
from watched_torch import Program

BATCH, CONTEXT = 2, 2048
MODEL = f"""
import json, transformers
config = transformers.AutoConfig.for_model(
    "llama", vocab_size=32000, hidden_size=1024, intermediate_size=2816, num_hidden_layers=8,
    num_attention_heads=16, num_key_value_heads=4, max_position_embeddings=4096)
with torch.device("cuda"):
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=DTYPE)
model.save_pretrained("model")
ids = torch.randint(32000, ({BATCH}, {CONTEXT}), device="cuda")
def measure(work):
    work()
    torch.cuda.reset_peak_memory_stats()
    work()
    print("peak", json.dumps(torch.cuda.max_memory_allocated()))
"""
INFERS = """
with torch.no_grad():
    measure(lambda: model.eval()(ids, logits_to_keep=1))
"""
TRAINS = """
optimizer = torch.optim.AdamW(model.train().parameters(), fused=True)
def step():
    with torch.autocast("cuda", torch.bfloat16, enabled=model.dtype == torch.float32):
        loss = model(ids, labels=ids, use_cache=False).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad(set_to_none=False)
measure(step)
"""
RECOMPUTES = "model.gradient_checkpointing_enable()\n"
WORKLOADS = {
    "inference": ("bfloat16", INFERS, []),
    "training": ("bfloat16", TRAINS, ["--train", "adamw"]),
    "mixed": ("float32", TRAINS, ["--train", "adamw", "--mixed"]),
    "checkpointing": ("bfloat16", RECOMPUTES + TRAINS, ["--train", "adamw", "--checkpointing"]),
}


@pytest.mark.parametrize("workload", WORKLOADS)
def test_the_peak_is_near_the_plan(lab, workload):
    dtype, work, flags = WORKLOADS[workload]
    source = MODEL.replace("DTYPE", f"torch.{dtype}") + work
    measured = json.loads(Program(lab, source, "--plain").finish().split("peak ")[-1].split()[0])
    sizes = ["--batch", BATCH, "--context", CONTEXT, "--capacity", "cuda:0=80GiB"]
    device = report("plan", lab.folder / "model", *sizes, *flags)["devices"][0]
    planned = device["in_use"] - device["reserve"] + (device.get("spike") or 0)
    print(f"{workload}: planned {planned:,}, measured {measured:,}, {planned / measured - 1:+.1%}")
    assert planned == pytest.approx(measured, rel=0.2)
