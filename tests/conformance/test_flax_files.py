"""Flax's msgpack against flax itself, and against the same model in PyTorch."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from helpers import report, run, tensors, values
from torch import nn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm1 = nn.LayerNorm(8)
        self.attn = nn.ModuleDict({n: nn.Linear(8, 8) for n in ("query", "key", "value", "out")})
        self.fc1, self.fc2 = nn.Linear(8, 12), nn.Linear(12, 8)

    def forward(self, x):
        parts = [self.attn[name](self.norm1(x)) for name in ("query", "key", "value")]
        heads = [part.unflatten(-1, (2, 4)).transpose(1, 2) for part in parts]
        attended = nn.functional.scaled_dot_product_attention(*heads)
        x = x + self.attn["out"](attended.transpose(1, 2).flatten(2))
        return x + self.fc2(self.fc1(x).relu())


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.bn = nn.Conv2d(3, 8, (3, 2)), nn.BatchNorm2d(8)
        self.mix, self.places = nn.Conv1d(8, 8, 3), nn.Embedding(20, 8)
        self.layers, self.head = nn.Sequential(Block(), Block()), nn.Linear(8, 8)

    def forward(self, images):
        x = self.mix(self.bn(self.conv(images)).flatten(2)).transpose(1, 2)
        return self.head(self.layers(x + self.places.weight[: x.shape[1]]))


def check_diff(folder):
    twin = folder / "model.pt"
    for pair in [(twin, folder / "converted.msgpack"), (folder / "converted.msgpack", twin)]:
        assert "15 kernels transposed" in run("diff", *pair).stdout
    rows = report("diff", twin, folder / "mistaken.msgpack", status=1)["tensors"]
    assert [row["path"] for row in rows if row["status"] == "changed"] == ["head.weight"]


def check_codes(folder):
    for name, expected in np.load(folder / "codes.npz").items():
        np.testing.assert_array_equal(values(folder / "codes.msgpack", name), expected, name)


def check_nnx(folder):
    kinds = {path: row["kind"] for path, row in tensors(folder / "nnx.msgpack").items()}
    parameters = ["layers.0.kernel", "layers.0.bias", "layers.1.scale", "layers.1.bias"]
    buffers = ["layers.1.mean", "layers.1.var"]
    assert kinds == dict.fromkeys(parameters, "parameter") | dict.fromkeys(buffers, "buffer")


def test_files_that_flax_writes(tmp_path):
    """One test, since starting JAX takes longer than all the rest."""
    torch.manual_seed(0)
    model, images = Model().eval(), torch.randn(2, 3, 5, 5)
    for name, tensor in model.state_dict().items():
        if tensor.is_floating_point():
            tensor.uniform_(0.1 if name.endswith("var") else -0.5, 0.5)
    torch.save(model.state_dict(), tmp_path / "model.pt")
    np.savez(tmp_path / "torch.npz", input=images.permute(0, 2, 3, 1), **model.state_dict())
    writer = Path(__file__).with_name("flax_writer.py")
    subprocess.run(
        [sys.executable, writer, tmp_path], check=True, env={**os.environ, "JAX_PLATFORMS": "cpu"}
    )
    np.testing.assert_allclose(np.load(tmp_path / "output.npy"), model(images).detach(), atol=1e-4)
    check_diff(tmp_path)
    check_codes(tmp_path)
    check_nnx(tmp_path)
