"""A recorded step of Trainer, with gradient accumulation, checkpointing and callbacks."""

import collections
import json

import pytest
from helpers import output
from watched_torch import Program, record

TRAINS = """
import sys; sys.modules["deepspeed"] = None  # Accelerate would import it, which takes long
import transformers as hf

config = hf.LlamaConfig(vocab_size=40, hidden_size=16, intermediate_size=24, num_hidden_layers=3,
                        num_attention_heads=2, use_cache=False)
model = hf.LlamaForCausalLM(config)
data = [{"input_ids": ids, "labels": ids.clone()} for ids in torch.randint(40, (12, 6))]
logged = []
model.model.layers[1].mlp.register_forward_hook(lambda _, __, out: logged.append(out.std().item()))

def note_gradient(module, inputs, out):
    out.requires_grad and out.register_hook(lambda gradient: logged.append(gradient.amax().item()))
model.model.norm.register_forward_hook(note_gradient)

class Looks(hf.TrainerCallback):
    def look(self, args, state, control, **_):
        logged[:] = [sum(one.abs().amin() for one in model.parameters()).item()]
        with torch.no_grad():
            model(torch.zeros(1, 5, dtype=torch.long))
        control.should_training_stop = os.path.exists("stop")
    on_step_begin = on_substep_end = on_pre_optimizer_step = on_step_end = look

arguments = hf.TrainingArguments(
    "out", max_steps=10**6, per_device_train_batch_size=2, gradient_accumulation_steps=3,
    gradient_checkpointing=True, gradient_checkpointing_kwargs={"use_reentrant": REENTRANT},
    save_strategy="no", logging_strategy="no", report_to=[], disable_tqdm=True, use_cpu=True)
hf.Trainer(model, arguments, train_dataset=data, callbacks=[Looks()]).train()
"""


def check_ports(graph, parameters):
    assert [name for name in graph["inputs"] if name.startswith("input_ids")] == [
        *("input_ids", "input_ids#2", "input_ids#3")
    ]
    stems = {name.partition("#")[0] for name in graph["inputs"]}
    assert stems == {"input_ids", "labels", "num_items_in_batch"}
    gradients = {f"{path}@grad" for path in parameters}
    assert set(graph["outputs"]) == {"loss", "loss#2", "loss#3", *gradients}
    makers = {name: op for op in graph["ops"] for name in op["outputs"]}
    assert {makers[name]["micro_batch"] for name in gradients} == {3}  # the sum of all three


def check_passes(graph):
    passes = collections.defaultdict(collections.Counter)
    for op in graph["ops"]:
        if op["module"].endswith("q_proj") and op["type"] == "aten.mm.default":
            passes[op.get("micro_batch")][op["backward"], op.get("recomputed", False)] += 1
    each = {(False, False): 3, (True, True): 3, (True, False): 6}  # of three layers
    assert passes == {None: each, 2: each, 3: each}
    forward = {(op["source"], op["module"]) for op in graph["ops"] if not op["backward"]}
    assert {(op["source"], op["module"]) for op in graph["ops"] if "recomputed" in op} <= forward


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_trainers_step(lab, reentrant):
    program = Program(lab, TRAINS.replace("REENTRANT", str(reentrant)))
    wire = program.running()
    graph = record(wire)
    tensors = wire.ask("structure")["document"]["tensors"]
    dumped = lab.folder / "step.json"
    dumped.write_text(lab.run("dump", program.source, "--record").stdout)
    program.finish()

    check_ports(graph, [one["path"] for one in tensors if one["kind"] == "parameter"])
    check_passes(graph)
    types = {op["type"].split(".")[1] for op in graph["ops"] if op["domain"] == "aten"}
    assert not types & {"std", "amax", "amin", "abs", "linalg_vector_norm"}
    assert [1, 5] not in [list(value["shape"]) for value in graph["values"]]

    assert json.loads(dumped.read_text())["graph"]["origin"] == "recorded"
    rows = output("graph", dumped)
    assert rows.count("micro-batches 2-3 ×2") == rows.count("embedding  embed_tokens") == 1
    assert rows.count("self_attn recomputed") >= 1 and "*@grad" in rows


def test_a_new_cache_is_no_input(lab):
    source = """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.fc = nn.Linear(2, 2)
            def forward(self, tokens, *, extras):
                keys = torch.cat([torch.tensor([]), self.fc(tokens)])
                return keys * torch.tensor([1.0, 2.0]) + extras["shift"]
        model = Net()
        optimizer = torch.optim.SGD(model.parameters(), 0.0)
        for _ in steps():
            out = model(torch.ones(3, 2), extras={"shift": torch.ones(2)})
            nn.functional.cross_entropy(out, torch.zeros(3, dtype=torch.long)).backward()
            optimizer.step()
    """
    graph = record(Program(lab, source).running())
    assert graph["inputs"] == ["tokens", "extras:shift", "target"]
    assert set(graph["outputs"]) == {"loss", "fc.weight@grad", "fc.bias@grad"}
    assert all(0 not in value["shape"] for value in graph["values"])
