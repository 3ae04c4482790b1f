"""The agent beside the modes, workers and signals that it could disturb, or be fooled by."""

import os
import signal

import numpy as np
import pytest
import torch
from watched import frame
from watched_torch import Program, record, sample


@pytest.mark.parametrize("block", ["inference_mode()", "inference_mode(False)"])
def test_a_recording_begins_or_ends_inside_inference_mode(lab, block):
    """The end of such a block puts back the thread's dispatch keys, which modes depend on."""
    program = Program(
        lab,
        f"""
        import tenscope
        model = nn.Sequential(nn.Linear(2, 2), nn.Tanh())
        for step in steps():
            model(torch.ones(2))
            tenscope.step()
            with torch.{block}:
                model(torch.ones(2))
                tenscope.step()
        """,
    )
    holder, wire = program.running(), lab.wire(program.pid)
    for _ in range(2):
        step = holder.pause()["step"]
        wire.send(frame({"op": "record"}))
        assert wire.receive() == {"waiting": True}
        holder.ask("step", at=step + 3)
        graph = wire.reply()["document"]["graph"]
        assert (graph["name"], graph["ops"][-1]["module"]) == (f"step {step + 1}", "1")
        holder.pause(at=step + 3)
    holder.close()
    program.finish()


def test_copies_modes_and_workers_are_undisturbed(lab):
    program = Program(
        lab,
        """
        import copy, pickle, tenscope
        from torch.utils.flop_counter import FlopCounterMode

        class Data(torch.utils.data.Dataset):
            def __len__(self):
                return 1
            def __getitem__(self, index):
                assert not nn.modules.module._has_any_global_hook()
                assert tenscope.runtime.agent is None
                return torch.ones(2)

        model = nn.Sequential(nn.Linear(2, 3), nn.Tanh())
        optimizer = torch.optim.SGD(model.parameters())
        tenscope.watch(model, optimizer)
        loader = torch.utils.data.DataLoader(Data(), num_workers=1, multiprocessing_context="fork")
        flops = set()
        for step in steps():
            batch, = loader
            with FlopCounterMode(display=False) as counter:
                model(batch).sum().backward()
                optimizer.step()
            flops.add(counter.get_total_flops())
            assert b"tenscope" not in pickle.dumps(copy.deepcopy(model))
        print("flops", flops, torch._C._len_torch_dispatch_stack())
        """,
    )
    wire = program.running()
    assert sample(lab, "")["modules"]["1"]["activation"] > 0
    assert any(op["backward"] for op in record(wire)["ops"])
    wire.reach(wire.status()["step"] + 2)
    assert "flops {24} 0" in program.finish()


TRANSFORMERS = """
import sys, torch
from transformers import GPT2Config, GPT2LMHeadModel

torch.manual_seed(0)
config = GPT2Config(vocab_size=50, n_positions=16, n_embd=16, n_layer=2, n_head=2)
model = GPT2LMHeadModel(config)
model.gradient_checkpointing_enable()
optimizer = torch.optim.AdamW(model.parameters())
print("ready")
input()
for step in range(30):
    ids = torch.randint(50, (2, 16))
    mask = (torch.arange(16) < torch.tensor([[16], [11]])).long()
    loss = model(input_ids=ids, attention_mask=mask, labels=ids).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print("loss", loss.item().hex())
print(model.eval().generate(ids[:1, :4], max_new_tokens=4, pad_token_id=0).tolist())
"""


def test_transformers_losses_are_bit_identical(lab):
    plain = lab.python(lab.write(TRANSFORMERS))
    child = lab.python("-m", "tenscope", "train.py")
    plain.line("ready"), child.line("ready")
    wire = lab.wire(child.pid)
    wire.ask("subscribe", samples=True)
    wire.ask("pause", at=1)
    plain.tell(), child.tell()
    wire.pause()
    assert "GPT2LMHeadModel" in lab.run("tree", "live:").stdout
    assert "n_embd" in lab.run("info", "live:").stdout
    assert lab.run("check", "live:", status=None).returncode < 2

    other = lab.wire(child.pid)
    for request in (
        {"op": "record"},
        {"op": "capture", "tensors": ["*.weight@grad", "transformer.h.*.mlp@output"]},
    ):
        step = wire.pause()["step"]
        other.send(frame({**request, "at": step + 1}))  # and not from what the pause has kept
        assert other.receive() == {"waiting": True}
        wire.ask("step", at=step + 2)
        document = other.reply()["document"]
        if "graph" in document:
            backward = {op["module"] for op in document["graph"]["ops"] if op["backward"]}
            assert {
                "transformer.wte",
                "transformer.h.1.attn",
                "transformer.h.0.mlp.c_fc",
            } <= backward
    assert "transformer.h.1.mlp@output" in [tensor["path"] for tensor in document["tensors"]]
    wire.ask("arm", on=True)
    assert wire.pause(at=20)["fault"] is None
    wire.ask("resume")
    lines, errors = child.finish()
    assert len(lines) == 31 and lines == plain.finish()[0]
    assert errors.count("tenscope:") == 1


def test_views_overlap_as_their_elements_do():
    from tenscope.pytorch.views import Memories

    random, whole = np.random.default_rng(0), torch.arange(120).reshape(4, 5, 6)
    for _ in range(2000):
        cuts = np.sort(random.integers(0, whole.shape, (2, 2, 3)), axis=1)
        a, b = (whole[tuple(map(slice, low, high + 1))] for low, high in cuts)
        (_, first), (_, second) = map(Memories().locate, (a, b))
        assert first.may_overlap(second) == np.isin(a.numpy(), b.numpy()).any(), cuts


PREEMPTED = """
import signal
class Preempted(Exception):
    pass
def handler(*_):
    raise Preempted
signal.signal(signal.SIGTERM, handler)
def signalling(function):
    def first_signals(*args, **kwargs):
        if os.path.exists("signal"):
            os.remove("signal")
            signal.raise_signal(signal.SIGTERM)
        return function(*args, **kwargs)
    return first_signals
model = nn.Linear(2, 2)
optimizer = torch.optim.SGD(model.parameters())
# Only the agent calls these: for a read or a sample, and for the check of an op.
torch.Tensor.as_subclass = signalling(torch.Tensor.as_subclass)
torch.Tensor.sum = signalling(torch.Tensor.sum)
try:
    for step in steps():
        model(torch.ones(2)).mean().backward()
        optimizer.step()
except Preempted:
    wait()
"""


@pytest.mark.parametrize(
    "asked",
    [
        {"op": "pause"},
        {"op": "stats", "tensor": "weight"},
        {"op": "subscribe", "samples": True},
        {"op": "arm", "on": True},
    ],
    ids=lambda asked: asked["op"],
)
def test_what_the_handler_of_a_signal_raises_reaches_the_program(lab, asked):
    program = Program(lab, PREEMPTED)
    wire = program.running()
    if asked["op"] == "pause":
        wire.pause()
        os.kill(program.pid, signal.SIGTERM)
    else:
        (lab.folder / "signal").touch()
        wire.send(frame(asked))
    program.waiting()
    program.finish()


def test_steps_count_after_ctrl_c_at_any_point_of_a_steps_end(lab):
    """Python looks for signals as a call returns."""
    program = Program(
        lab,
        """
        import itertools, sys, tenscope
        from tenscope.runtime import agent
        def interrupt(frame, event, _):
            if event == "c_return" and next(returns) == point:
                raise KeyboardInterrupt
        counted = set()
        for point in range(100):
            returns = itertools.count()
            try:
                sys.setprofile(interrupt)
                tenscope.step()
                sys.setprofile(None)
            except KeyboardInterrupt:
                pass
            before = agent.clock.step
            tenscope.step()
            counted.add(agent.clock.step - before)
        print("counted:", counted)

        window, point, returns = tenscope.spikes.Window(), 0, itertools.count()
        try:
            sys.setprofile(interrupt)
            window.add(1000)
        except KeyboardInterrupt:
            pass
        for value in range(40):
            window.add(value)
        assert window.sorted == list(range(8, 40))
        """,
    )
    assert "counted: {1}" in program.finish()
