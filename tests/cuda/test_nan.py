"""The break at the first NaN or Inf. On a GPU, backward ops run in a thread of autograd's own."""

import json

import numpy as np
import pytest
from watched import until
from watched_torch import Program

SICKENS = """
from torch.utils.checkpoint import checkpoint

class Root(nn.Module):
    def forward(self, x):
        if sick == "forward":
            return torch.log(-x.abs())  # in forward
        return (x * x * (sick is None) + (sick is None)).sqrt()  # the root

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.root, self.last = nn.Linear(4, 4), Root(), nn.Linear(4, 1)

    def forward(self, x):
        x = self.first(x)
        if PLANT in ("reentrant", "recomputed"):
            return self.last(checkpoint(self.root, x, use_reentrant=PLANT == "reentrant"))
        return self.last(self.root(x))

model = Net().to("cuda")
optimizer = torch.optim.Adam(model.parameters())
for step in STEPS:
    sick = PLANT if WHEN else None
    optimizer.zero_grad()
    model(torch.randn(4, 4, device="cuda")).sum().backward()
    optimizer.step()
"""


def sickens(plant, when="step == 3", steps="range(1, 6)"):
    return SICKENS.replace("PLANT", repr(plant)).replace("WHEN", when).replace("STEPS", steps)


@pytest.mark.parametrize(
    "plant, phase, op, marker",
    [
        ("forward", "forward", "aten.log.default", "# in forward"),
        ("backward", "backward", "aten.div.Tensor", "# the root"),
        ("reentrant", "backward", "aten.div.Tensor", "# the root"),
        ("recomputed", "backward", "aten.div.Tensor", "# the root"),
    ],
)
def test_the_first_nan_is_named(lab, plant, phase, op, marker):
    program = Program(lab, sickens(plant), "--break-on-nan", "--report", "nan.json")
    program.finish()
    report = lab.folder / "nan.json"
    fault = json.loads(report.read_text())["metadata"]["fault"]
    found = [fault[key] for key in ("phase", "op", "module", "place", "step")]
    assert found == [phase, op, "root", program.place(marker), 3]
    assert np.isfinite(lab.values(report, "@fault:input0")).all()
    assert not np.isfinite(lab.values(report, "@fault:output")).any()


def test_a_break_in_autograds_thread_waits_for_its_viewer(lab):
    program = Program(lab, sickens("backward", "os.path.exists('sick')", "steps()"))
    wire = program.running()
    viewer = lab.viewer("watch", "--break-on-nan")
    wire.reach(until(lambda: (status := wire.status())["armed"] and status)["step"] + 2)
    (lab.folder / "sick").touch()
    assert f"in root (Root), at {program.place('# the root')}" in viewer.line("backward pass")
    until(lambda: wire.status()["state"] == "broken")
    assert not lab.values("live:", "@fault:input1").any()
    assert np.isfinite(lab.values("live:", "first.weight")).all()
    lab.run("resume")
    program.finish()


HEALTHY = """
from torch.nn.attention import SDPBackend, sdpa_kernel

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv1d(3, 64, 3), nn.BatchNorm1d(64), nn.Dropout())
        self.lstm = nn.LSTM(64, 64, 2, batch_first=True, dropout=0.1)
        self.block = nn.TransformerEncoderLayer(64, 2, 64, batch_first=True)

    def forward(self, x):
        x = self.lstm(self.stem(x).transpose(1, 2))[0]
        x = self.block(x, nn.Transformer.generate_square_subsequent_mask(13, device="cuda"))
        heads = [x[:, None].contiguous()] * 3
        for backend in ("FLASH_ATTENTION", "EFFICIENT_ATTENTION", "CUDNN_ATTENTION", "MATH"):
            with sdpa_kernel(getattr(SDPBackend, backend)):
                x = x + nn.functional.scaled_dot_product_attention(*heads, is_causal=True)[:, 0]
        return x

model = Net().to("cuda")
optimizer = torch.optim.AdamW(model.parameters(), fused=FUSED)
scaler = torch.amp.GradScaler("cuda", init_scale=2.0**24, backoff_factor=1 / 16)
# The allocator hands this memory out again as it is.
stale = [torch.full((1 << size,), torch.nan, device="cuda") for size in [*range(8, 24)] * 8]
del stale
for step in range(10):
    optimizer.zero_grad()
    with torch.autocast("cuda", torch.float16):
        loss = model(torch.randn(4, 3, 15, device="cuda")).float().square().mean()
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    nn.utils.clip_grad_norm_(model.parameters(), 1)
    scaler.step(optimizer), scaler.update()
print("scale", scaler.get_scale())
"""


@pytest.mark.parametrize("fused", [None, True])
def test_scratch_memory_and_skipped_steps_do_not_break(lab, fused):
    program = Program(lab, HEALTHY.replace("FUSED", str(fused)), "--break-on-nan")
    printed = program.finish()
    assert "NaN" not in printed and "Inf" not in printed, printed
    assert 1 < float(printed.split()[-1]) < 2.0**24
