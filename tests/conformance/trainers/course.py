"""What the programs of test_live_trainers.py share: a model, its data, and the trainer's own log.

The watched run goes on until the test has had enough, and leaves the number of its last step in
the file `last`. The plain run comes second, and ends at the same step."""

import json
import os
import random
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn import functional

WORDS = 23
ENDLESS = 10**6


def rank():
    return int(os.environ.get("RANK", 0))


def clip():
    return float(os.environ["CLIP"])


def begin():
    """Returns the way of training that the test has asked for."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    if "RANK" in os.environ:
        group = Path(f"{os.environ['RUN']}.group").absolute().as_uri()
        dist.init_process_group("gloo", group, rank=rank(), world_size=2)
    return os.environ["WAY"]


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(6)
        self.qkv = nn.Linear(6, 18)
        self.conv = nn.Conv1d(6, 6, 3, padding=1)
        self.drop = nn.Dropout(0.1)  # the losses differ if the agent draws a random number

    def forward(self, x):
        heads = self.qkv(self.norm(x)).unflatten(-1, (3, 2, 3)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(*heads.unbind(), is_causal=True)
        return x + self.drop(self.conv(mixed.transpose(2, 3).flatten(1, 2)).transpose(1, 2))


class Net(nn.Module):
    """It has each kind of layer whose gradients the manual says are the same in every step."""

    def __init__(self, recurrent=False):
        super().__init__()
        self.embed = nn.Embedding(WORDS, 6)
        self.block = Block()
        self.memory = nn.LSTM(6, 6, batch_first=True) if recurrent else None
        self.head = nn.Linear(6, WORDS, bias=False)
        self.head.weight = self.embed.weight

    def forward(self, ids):
        x = self.block(self.embed(ids))
        if self.memory:
            x = x + self.memory(x)[0]
        return functional.cross_entropy(self.head(x[:, :-1]).flatten(0, 1), ids[:, 1:].flatten())


def llama():
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 8, "intermediate_size": 12, "num_attention_heads": 2}
    config = LlamaConfig(vocab_size=WORDS, num_hidden_layers=1, eos_token_id=None, **sizes)
    return LlamaForCausalLM(config)


def batch():
    return torch.randint(WORDS, (2 + rank(), 6))[-2:]


def adam(model):
    """With a schedule that gives neighbouring steps different rates."""
    trained = [one for one in model.parameters() if one.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr=3e-3)
    return optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 / (1 + step % 7))


class Log:
    """A line that describes the model before it is wrapped, and then one for each step."""

    def __init__(self, model):
        self.path = Path(f"{os.environ['RUN']}.{rank()}.jsonl")
        self.weight = os.environ["WEIGHT"]
        self.step = 0
        self.is_over = False
        shapes = {name: list(one.shape) for name, one in model.state_dict().items()}
        self._write({"shapes": shapes, "params": sum(one.numel() for one in model.parameters())})

    def _write(self, line):
        with self.path.open("a") as file:
            file.write(json.dumps(line, default=torch.Tensor.tolist) + "\n")

    def add(self, weight, **figures):
        self.step += 1
        self._write({"step": self.step, "weight": weight, **figures})
        last = Path("last")
        if not last.exists():
            time.sleep(random.uniform(0, 0.02))  # as a loader would; it also spares the processor
            if rank() == 0 and Path("enough").exists():
                Path("next").write_text(str(self.step + 3))  # no rank is that far ahead
                Path("next").rename(last)
        self.is_over = last.exists() and self.step >= int(last.read_text())
