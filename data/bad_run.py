"""A small training run with planted faults, which docs/tutorials/run.md finds.

bad_run.py            trains for 300 steps, and saves checkpoints in night/
bad_run.py --forever  trains until it is stopped, and saves nothing
bad_run.py --rewrite  calls the model and a quicker rewrite of it on one batch, until it is stopped
"""

from __future__ import annotations

import itertools
import sys
import time
from collections.abc import Iterable
from pathlib import Path

import torch
from torch import Tensor, nn

FEATURES, WIDTH, BATCH = 16, 64, 128


class RowNorm(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return torch.stack([(row - row.mean()) / row.std() for row in x])


class Layer(nn.Module):
    def __init__(self, norm: nn.Module) -> None:
        super().__init__()
        self.norm = norm
        self.up = nn.Linear(WIDTH, 4 * WIDTH)
        self.down = nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        update: Tensor = self.down(self.up(self.norm(x)).relu())
        return x + update


def layer_norm() -> nn.Module:
    return nn.LayerNorm(WIDTH, elementwise_affine=False)


class Net(nn.Module):
    def __init__(self, last_norm: nn.Module) -> None:
        super().__init__()
        self.embed = nn.Linear(FEATURES, WIDTH)
        self.layers = nn.Sequential(Layer(layer_norm()), Layer(layer_norm()), Layer(last_norm))
        self.head = nn.Linear(WIDTH, 4)

    def forward(self, x: Tensor) -> Tensor:
        guess: Tensor = self.head(self.layers(self.embed(x)))
        return guess


def load_batch(step: int, faulty: bool) -> tuple[Tensor, Tensor]:
    x = torch.randn(BATCH, FEATURES)
    y = 2 * x[:, :4].sin() + 0.3 * torch.randn(BATCH, 4)
    if faulty and step == 120:
        x = 20 * x  # a batch that was not normalized
    if faulty and step >= 180:
        time.sleep(0.05)  # the rest of the data is on a slow disk
    return x, y


def train(steps: Iterable[int], folder: Path | None) -> None:
    model = Net(RowNorm())
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    for step in steps:
        if folder and step == 260:
            optimizer.param_groups[0]["lr"] = 1.0  # the schedule's second stage lacks its scale
        x, y = load_batch(step, faulty=folder is not None)
        loss = nn.functional.mse_loss(model(x), y)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        if step == 1:
            print("training", flush=True)
        if folder and step % 50 == 0:
            folder.mkdir(exist_ok=True)
            torch.save(model.state_dict(), folder / f"step_{step}.pt")


@torch.no_grad()
def compare() -> None:
    model, rewrite = Net(RowNorm()), Net(layer_norm())
    rewrite.load_state_dict(model.state_dict())
    x = torch.randn(BATCH, FEATURES)
    for call in itertools.count():
        model(x)
        rewrite(x)
        if call == 0:
            print("calling both models", flush=True)
        time.sleep(0.1)


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    if "--rewrite" in sys.argv:
        compare()
    elif "--forever" in sys.argv:
        train(itertools.count(1), None)
    else:
        train(range(1, 301), Path("night"))


if __name__ == "__main__":
    main()
