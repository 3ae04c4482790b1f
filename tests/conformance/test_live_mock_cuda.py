"""What the agent does with a GPU, against stand-ins for the calls of CUDA."""

import types

import torch
from watched_torch import Program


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
