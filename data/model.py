"""The sample model: it looks at an image of a digit and spells its name."""

from __future__ import annotations

import torch
from torch import Tensor, nn

NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
VOCABULARY = [".", "^", *sorted(set("".join(NAMES)))]  # end, start, letters
LETTERS = 6  # of the longest name, with its end
PATCHES = 4
WIDTH = 32
HEADS = 4


class VisionEncoder(nn.Module):
    """Turns an 8x8 image into four patch vectors."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, 16, 3, padding=1)
        self.conv2 = nn.Conv2d(16, 48, 4, stride=4)
        self.norm = nn.LayerNorm(48)

    def forward(self, image: Tensor) -> Tensor:
        features = self.conv2(torch.relu(self.conv1(image)))
        patches: Tensor = self.norm(features.flatten(2).transpose(1, 2))
        return patches


class Mlp(nn.Module):
    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.up_proj = nn.Linear(inputs, hidden)
        self.down_proj = nn.Linear(hidden, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.down_proj(nn.functional.gelu(self.up_proj(x)))
        return result


class Projector(Mlp):
    """Brings patch vectors into the language model's space."""


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.q_proj = nn.Linear(WIDTH, WIDTH, bias=False)
        self.k_proj = nn.Linear(WIDTH, WIDTH, bias=False)
        self.v_proj = nn.Linear(WIDTH, WIDTH, bias=False)
        self.o_proj = nn.Linear(WIDTH, WIDTH, bias=False)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        q, k, v = (
            project(x).unflatten(2, (HEADS, WIDTH // HEADS)).transpose(1, 2)
            for project in (self.q_proj, self.k_proj, self.v_proj)
        )
        scores = q @ k.transpose(2, 3) * (WIDTH // HEADS) ** -0.5 + mask
        result: Tensor = self.o_proj((scores.softmax(-1) @ v).transpose(1, 2).flatten(2))
        return result


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attn_norm = nn.LayerNorm(WIDTH)
        self.attn = Attention()
        self.mlp_norm = nn.LayerNorm(WIDTH)
        self.mlp = Mlp(WIDTH, 3 * WIDTH)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        x = x + self.attn(self.attn_norm(x), mask)
        result: Tensor = x + self.mlp(self.mlp_norm(x))
        return result


class Speller(nn.Module):
    """A causal transformer over the patches, then the letters so far."""

    mask: Tensor

    def __init__(self) -> None:
        super().__init__()
        length = PATCHES + LETTERS
        self.embed_tokens = nn.Embedding(len(VOCABULARY), WIDTH)
        self.positions = nn.Parameter(0.02 * torch.randn(length, WIDTH))
        self.layers = nn.ModuleList(Block() for _ in range(4))
        self.norm = nn.LayerNorm(WIDTH)
        self.lm_head = nn.Linear(WIDTH, len(VOCABULARY), bias=False)
        self.register_buffer("mask", torch.full((length, length), -1e4).triu(1))

    def forward(self, patches: Tensor, letters: Tensor) -> Tensor:
        x = torch.cat([patches, self.embed_tokens(letters)], dim=1) + self.positions
        for layer in self.layers:
            x = layer(x, self.mask)
        logits: Tensor = self.lm_head(self.norm(x[:, PATCHES:]))
        return logits


class DigitNamer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.vision_tower = VisionEncoder()
        self.multi_modal_projector = Projector(48, 64)
        self.language_model = Speller()

    def forward(self, image: Tensor, letters: Tensor) -> Tensor:
        patches = self.multi_modal_projector(self.vision_tower(image))
        logits: Tensor = self.language_model(patches, letters)
        return logits
