"""What a step costs while the NaN break is armed. The cases take turns, and share the noise."""

import json
import statistics

from race import costs
from watched import Lab

LLAMA = """
import contextlib, json, time, warnings
import tenscope, torch
from transformers import LlamaConfig, LlamaForCausalLM

warnings.simplefilter("ignore")
torch.set_num_threads(1)
sizes = {"hidden_size": 128, "intermediate_size": 352, "num_attention_heads": 4}
model = LlamaForCausalLM(LlamaConfig(vocab_size=1000, num_hidden_layers=4, **sizes))
optimizer = torch.optim.AdamW(model.parameters())

def step():
    start = time.perf_counter()
    ids = torch.randint(1000, (4, 64))
    model(input_ids=ids, labels=ids).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return time.perf_counter() - start

def turn(armed, context):
    tenscope.runtime.agent.arm(armed)
    with context():
        step()  # at whose end the change takes hold
        seconds = step()
    assert not tenscope.runtime.agent.fault
    return seconds

tenscope.watch(model, optimizer)
cases = {
    "plain": (False, contextlib.nullcontext),
    "armed": (True, contextlib.nullcontext),
    "anomaly": (False, torch.autograd.detect_anomaly),
}
print(json.dumps([{name: turn(*case) for name, case in cases.items()} for _ in range(21)]))
"""


def races():
    with Lab() as lab:
        turns = json.loads(lab.python(lab.write(LLAMA)).finish()[0][-1])
    armed = statistics.median(turn["armed"] for turn in turns)
    for case, peer, most in (("plain", "not armed", 2.5), ("anomaly", "detect_anomaly", 1.5)):
        ratio = statistics.median(turn["armed"] / turn[case] for turn in turns)
        yield costs("a small Llama's step, armed for NaN", armed, peer, armed / ratio, most)
