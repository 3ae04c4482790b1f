"""The agent beside the features of PyTorch that it could disturb, or be fooled by."""

import json
import os
import signal
import types

import numpy as np
import pytest
import torch
from watched import frame
from watched_torch import Program, record, sample


def test_steps_count_once(lab):
    program = Program(
        lab,
        """
        class Own(torch.optim.SGD):
            def step(self):
                super().step()

        model = nn.Linear(2, 2)
        torch.optim.SGD(model.parameters())
        first, second = Own([model.weight]), Own([model.bias])
        scaler = torch.amp.GradScaler("cpu")
        for step in range(6):
            scaler.scale(model(torch.ones(2)).sum() * (1e38 if step == 2 else 1)).backward()
            scaler.step(first), scaler.step(second), scaler.update()
            model.zero_grad()
        wait()
        """,
    )
    program.waiting()
    assert [(row["step"], row["counts"]) for row in lab.processes()] == [(5, "optimizer")]
    program.finish()


def test_scaled_gradients_are_labelled(lab):
    program = Program(
        lab,
        """
        model = nn.Linear(2, 1)
        optimizer = torch.optim.AdamW(model.parameters(), lr=0, fused=True)
        scaler = torch.amp.GradScaler("cpu", init_scale=1024, growth_interval=10**9)
        for step in steps():
            optimizer.zero_grad()
            output = model(torch.ones(2))
            scaler.scale((output - output.detach() + 5).sum()).backward()
            scaler.step(optimizer), scaler.update()
        """,
    )
    program.running()
    shown = lab.run("show", "live:", "bias@grad")
    assert "1024." in shown.stdout and "loss scale of 1024" in shown.stderr
    assert sample(lab, "")["modules"][""]["gradient"] == pytest.approx(3**0.5)
    event = json.loads(lab.run("watch", "--json", "-n", 2).stdout.splitlines()[-1])
    assert event["scalars"]["loss"] == pytest.approx(5)
    program.finish()


def test_a_loss_is_that_of_one_whole_step(lab):
    """A viewer comes between two backward passes of step 2, and the scaler then skips a step."""
    program = Program(
        lab,
        """
        model = nn.Linear(2, 1)
        optimizer, scaler = torch.optim.SGD(model.parameters()), torch.amp.GradScaler("cpu")
        for step in range(1, 6):
            for half in range(2):
                output = model(torch.ones(2)) * (1e36 if step == 4 else 1)
                scaler.scale((output - output.detach() + 5).sum()).backward()
                if (step, half) == (2, 0):
                    wait()
            time.sleep(0.03)
            scaler.step(optimizer), scaler.update(), optimizer.zero_grad()
        """,
    )
    program.waiting()
    wire = lab.wire(program.pid)
    wire.ask("subscribe")
    program.finish()
    assert [wire.event("step")["scalars"].get("loss") for _ in range(3)] == [10, 10, 10]


def test_samples_are_of_their_own_step_and_repeat_no_warning(lab):
    program = Program(
        lab,
        """
        import sys, tenscope, warnings
        model = nn.Sequential(nn.Identity(), nn.Linear(1, 1))
        tenscope.watch(model)
        warnings.resetwarnings()
        for step in steps():
            model(torch.full((1,), float(step)))
            warnings.warn("said once")
            tenscope.step()
        """,
    )
    wires = [program.running(), lab.wire(program.pid)]
    for wire in wires * 3:  # each has the modules hooked in steps that the other skips
        wire.ask("subscribe", samples=True)
        for _ in range(2):
            event = wire.event("sample")
            squares = {row[0]: row[4] for row in event["modules"]}
            assert squares["0"] == event["step"] ** 2
    assert program.finish().count("UserWarning: said once") <= 2


@pytest.mark.parametrize("call", ["model(x)", "model.forward(x)"])
def test_inference_counts_calls(lab, call):
    program = Program(
        lab,
        f"""
        import copy
        model = copy.deepcopy(nn.Sequential(nn.Linear(2, 3), nn.Tanh()))
        open("waiting", "w").close()
        with torch.inference_mode():
            for step in steps():
                x = torch.ones(2)
                {call}
        """,
    )
    program.waiting()
    wire = lab.wire(program.pid)
    assert lab.values("live:", "0@input").tolist() == [1, 1]
    assert [op["module"] for op in record(wire)["ops"]][-1] == "1"
    assert wire.pause()["counts"] == "calls"
    wire.close()
    program.finish()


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


def test_compiled_code_is_compiled_once(lab):
    program = Program(
        lab,
        """
        import warnings
        warnings.simplefilter("error")
        graphs = []
        def backend(graph, inputs):
            graphs.append(graph)
            return graph.forward

        model = nn.Sequential(nn.Linear(2, 3), nn.Tanh())
        compiled = torch.compile(model, backend=backend, fullgraph=True)
        optimizer = torch.optim.SGD(model.parameters())
        open("waiting", "w").close()
        while not os.path.exists("watched"):
            time.sleep(0.01)
        for step in steps():
            compiled(torch.ones(2)).sum().backward()
            optimizer.step()
        print("graphs", len(graphs), bool(nn.modules.module._has_any_global_hook()))
        print(torch._dynamo.eval_frame._stance.stance, torch._C._len_torch_dispatch_stack())
        """,
    )
    program.waiting()
    early = lab.wire(program.pid)
    early.ask("subscribe")
    (lab.folder / "watched").touch()
    wire = program.running()
    early.close()
    assert sample(lab, "")["modules"]["0"].keys() == {"weight", "gradient", "update"}
    assert lab.values("live:", "1@output").shape == (3,)
    assert ("1", "aten.tanh_backward.default") in {
        (o["module"], o["type"]) for o in record(wire)["ops"]
    }
    wire.reach(wire.status()["step"] + 3)
    assert "graphs 1 False\ndefault 0" in program.finish()


def test_control_flow_keeps_its_gradients_in_an_armed_step(lab):
    """torch.cond needs the compiler to find the parameters that its branches use."""
    program = Program(
        lab,
        """
        import tenscope
        model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
        optimizer, compile = torch.optim.SGD(model.parameters(), lr=0), torch.compile
        found = []
        for step in range(3):
            if step == 1:
                tenscope.watch(model, optimizer, break_on_nan=True)
            optimizer.zero_grad()
            x = model[0](torch.ones(2))
            y = torch.cond(x.sum() < 99, lambda x: model[1](x), lambda x: x.cos(), (x,))
            y.sum().backward()
            found.append([one.grad.tolist() for one in model.parameters()])
            optimizer.step()
        assert found[0] == found[1] == found[2]
        (model(torch.ones(2)) - 99).sqrt()
        optimizer.step()
        assert torch.compile is compile
        """,
    )
    assert "NaN made by aten.sqrt" in program.finish()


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


def test_nothing_is_read_while_cuda_claims_to_be_capturing(lab):
    """tests/cuda has the real thing."""
    program = Program(
        lab,
        """
        import tenscope
        capturing, reads = False, []
        torch.cuda.is_initialized = torch.cuda.is_current_stream_capturing = lambda: capturing
        read = torch.Tensor.__float__
        torch.Tensor.__float__ = lambda tensor: reads.append(capturing) or read(tensor)
        model = nn.Linear(2, 1)
        optimizer = torch.optim.SGD(model.parameters())
        for step in steps():
            for capturing in (True, False):
                loss = model(torch.ones(2)).sum()
                loss.backward()
                optimizer.step()
                tenscope.step(loss=loss)
        print("reads while capturing:", set(reads))
        """,
        "--break-on-nan",
    )
    wire = program.running()
    wire.ask("subscribe", samples=True)
    wire.event("sample"), wire.event("step")
    assert "reads while capturing: {False}" in program.finish()


def test_a_gpu_whose_allocator_keeps_no_count_has_only_its_capacity(monkeypatch):
    from tenscope.pytorch import cuda

    def refuse(index):
        raise RuntimeError("no statistics")

    card = types.SimpleNamespace(total_memory=80)
    monkeypatch.setattr(torch._C, "_cuda_hasPrimaryContext", lambda i: i == 1, raising=False)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: card)
    monkeypatch.setattr(torch.cuda, "memory_allocated", refuse)
    monkeypatch.setattr(torch.cuda, "memory_reserved", refuse)
    assert cuda.devices() == [{"name": "cuda:1", "capacity": 80}]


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


def test_calls_are_counted_of_a_model_that_replaces_another(lab):
    program = Program(
        lab,
        """
        from tenscope.runtime import agent
        first = nn.Linear(2, 2)
        for step in steps():
            first(torch.ones(2))
            if agent.clock.step > 2:
                break
        second = nn.Linear(2, 3)
        for step in steps():
            second(torch.ones(2))
        """,
    )
    lab.wire(program.pid)
    assert "step 9" in lab.run("watch", "-n", 12).stdout
    program.finish()


def test_weights_that_are_frozen_by_turns_have_gradients(lab):
    program = Program(
        lab,
        """
        model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 1))
        optimizers = [torch.optim.Adam(half.parameters()) for half in model]
        for step in steps():
            for half, optimizer in zip(model, optimizers):
                model.zero_grad(), model.requires_grad_(False), half.requires_grad_(True)
                model(torch.ones(2)).sum().backward()
                optimizer.step()
        """,
    )
    program.running()
    assert list(lab.values("live:", "1.bias@grad")) == [1]
    second = sample(lab, "")["modules"]["1"]
    assert second["gradient"] >= 1 and second["update"] > 0
    program.finish()


def test_threads_that_call_an_armed_model_leave_the_compiler_as_it_was(lab):
    source = """
        import threading
        from tenscope.runtime import agent
        from torch._dynamo import eval_frame
        set_stance, is_first = torch.compiler.set_stance, threading.Lock()
        def slow_at_first(*args):
            stance = set_stance(*args)
            time.sleep(0.2 * is_first.acquire(blocking=False))
            return stance
        torch.compiler.set_stance = slow_at_first
        model = nn.Linear(2, 2)
        serve = lambda: model(torch.ones(2))
        threads = [threading.Thread(target=serve) for _ in range(2)]
        [one.start() for one in threads], [one.join() for one in threads]
        agent.arm(False)
        serve(), serve()
        assert not is_first.acquire(blocking=False) and eval_frame._stance.stance == "default"
        """
    Program(lab, source, "--break-on-nan").finish()


def test_a_viewer_changes_no_hook_while_the_first_graph_is_compiled(lab):
    source = """
        def backend(graph, inputs):
            open("waiting", "w").close()
            while not os.path.exists("watched"):
                time.sleep(0.01)
            print("hooked while compiling:", bool(nn.modules.module._has_any_global_hook()))
            return graph.forward

        model = nn.Sequential(nn.Linear(2, 3), nn.Tanh())
        torch.compile(model, backend=backend)(torch.ones(2))
        print("hooked afterwards:", bool(nn.modules.module._has_any_global_hook()), flush=True)
        """
    program = Program(lab, source)
    program.waiting()
    lab.wire(program.pid).ask("subscribe")
    (lab.folder / "watched").touch()
    printed = program.finish()
    assert "hooked while compiling: False" in printed and "hooked afterwards: True" in printed


def test_a_compiled_function_that_calls_backward_does_not_hang(lab):
    """The backward graph is compiled at its first call, while the compiler takes up each frame."""
    source = """
        model = nn.Sequential(nn.Linear(2, 3), nn.Tanh())
        train = torch.compile(lambda x: model(x).sum().backward(), backend="aot_eager")
        wait()
        train(torch.ones(2))
        print("gradient:", model[0].bias.grad.shape)
        """
    program = Program(lab, source)
    program.waiting()
    lab.wire(program.pid).ask("subscribe")
    assert "gradient: torch.Size([3])" in program.finish()


def test_tracers_and_swaps_meet_nothing_of_the_agent(lab):
    """With a viewer there, and a break armed."""
    program = Program(
        lab,
        """
        import warnings, weakref
        model, x = nn.Sequential(nn.Linear(2, 1)), torch.ones(2)
        optimizer = torch.optim.SGD(model.parameters())
        def train():
            model(x).sum().backward()
            optimizer.step(), optimizer.zero_grad()
        train()
        wait()
        train()

        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.jit.trace(model, x, check_trace=False)
            own = x.clone().requires_grad_()
            torch.jit.trace(lambda x: x.sum().backward() or x + 1, own, check_trace=False)
        print("warned:", [one.filename for one in caught if "/tenscope/" in one.filename])

        train()
        torch.__future__.set_swap_module_params_on_conversion(True)
        model.double().float()
        torch.__future__.set_swap_module_params_on_conversion(False)
        train()
        torch.export.export(model, (x,), strict=True)

        hidden = own * 2
        reference = weakref.ref(hidden)
        torch.amp.GradScaler("cpu").scale(hidden.square().sum())
        del hidden
        print("kept:", reference())

        torch._dynamo.reset()
        train()
        with torch._dynamo.config.patch(compiled_autograd=True):
            torch.compile(lambda: model(x).sum().backward(), backend="eager")()
        seen = (one() for one in torch._dynamo.convert_frame.input_codes.seen)
        print("compiled:", [one for one in seen if one and "tenscope/pytorch" in one.co_filename])
        """,
        "--break-on",
        "loss>1e9",
    )
    program.waiting()
    lab.wire(program.pid).ask("subscribe")
    said = program.finish()
    assert "warned: []" in said and "kept: None" in said and "compiled: []" in said


def test_numbers_from_a_gpu_share_their_pinned_memory(monkeypatch):
    from tenscope.pytorch.cuda import Download

    pinned = []
    empty = torch.empty
    event = types.SimpleNamespace(record=lambda _: None, query=lambda: True)
    monkeypatch.setattr(torch.cuda, "Event", lambda: event)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: None)
    monkeypatch.setattr(
        torch, "empty", lambda *size, pin_memory, **more: pinned.append(size) or empty(size, **more)
    )
    downloads = [Download(torch.tensor([float(number)])) for number in range(200)]
    assert [download() for download in downloads] == list(range(200))
    assert len(pinned) <= 1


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
