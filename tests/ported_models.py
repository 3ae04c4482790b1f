"""A small model with what exporters stumble over, and a port of it with other names."""

import torch
from torch import nn
from torch.nn import functional

WIDTH = 16


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.q, self.k, self.drop = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH), nn.Dropout(0)

    def forward(self, x):
        weights = (self.q(x) @ self.k(x).transpose(1, 2) / 4).softmax(-1)
        return self.drop(weights) @ x, weights


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm_1, self.attention, self.act = nn.LayerNorm(WIDTH), Attention(), nn.Tanh()
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 32), nn.GELU(), nn.Linear(32, WIDTH))

    def forward(self, x):
        x = self.act(x + self.attention(self.norm_1(x))[0])
        return self.act(x + self.mlp(x))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.heads = nn.ModuleDict({"words": nn.Linear(WIDTH, 10)})
        self.layers = nn.ModuleList(Layer() for _ in range(4))
        self.embed, self.twice = nn.Embedding(10, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.stem = nn.Sequential(nn.Conv1d(5, 5, 1), nn.BatchNorm1d(5), nn.ReLU())
        self.stem[1].running_var.fill_(3)
        self.eval()

    def forward(self, ids, scale):
        x = self.twice(self.twice(self.stem(self.embed(ids) * scale)))
        for layer in self.layers:
            x = layer(x)
        return self.heads["words"](x)


class FusedAttention(Attention):
    def forward(self, x):
        return functional.scaled_dot_product_attention(self.q(x), self.k(x), x)


class Block(nn.Module):
    def __init__(self, layer, approximate):
        super().__init__()
        self.norm_1, self.attention, self.act = layer.norm_1, FusedAttention(), layer.act
        self.attention.load_state_dict(layer.attention.state_dict())
        self.ff = nn.Sequential(layer.mlp[0], nn.GELU(approximate), layer.mlp[2])

    def forward(self, x):
        x = self.act(x + self.attention(self.norm_1(x)))
        return self.act(x + self.ff(x))


class Port(nn.Module):
    """Its bug is the other GELU, in layer 2."""

    def __init__(self, has_bug):
        super().__init__()
        net = Net()
        self.heads, self.embed, self.twice, self.stem = net.heads, net.embed, net.twice, net.stem
        kinds = ["none", "none", "tanh" if has_bug else "none", "none"]
        self.blocks = nn.ModuleList(map(Block, net.layers, kinds))

    def forward(self, tokens, scale):
        x = self.twice(self.twice(self.stem(self.embed(tokens) * scale)))
        for block in self.blocks:
            x = block(x)
        return self.heads["words"](x)
