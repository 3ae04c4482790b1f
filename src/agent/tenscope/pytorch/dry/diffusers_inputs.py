"""Inputs for a model of diffusers, going by the names that its forward() takes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ...frames import Json
from .fakes import blank, parameters_of
from .libraries import Inputs
from .sizes import Sizes

SIDE = 64
FRAMES = 9
PROMPT = 77
TIME_IDS = 6  # an image's size, its crop and its target size
PROMPT_WIDTHS = (
    *("encoder_hid_dim", "caption_channels", "joint_attention_dim", "text_embed_dim", "text_dim"),
    "cross_attention_dim",
)
# The axes of the sample: batch, channels, frames, height, width, and tokens for all of an image.
ORDERS = ("bchw", "btc", "bcfhw", "bfchw", "bcw")


def _first(config: Any, *names: str) -> Any:
    found = next((config[name] for name in names if config.get(name)), None)
    return found[0] if isinstance(found, (list, tuple)) else found


def _sample(config: Any, order: str, size: Sizes) -> list[int]:
    side = config.get("sample_size") or SIDE
    height, width = side[-2:] if isinstance(side, (list, tuple)) else (side, side)
    sizes: dict[str, Callable[[], int]] = {
        "b": lambda: size("batch", 1),
        "c": lambda: _first(config, "in_channels") or 3,
        "f": lambda: size("frames", FRAMES),
        "h": lambda: size("height", _first(config, "sample_height") or height),
        "w": lambda: size("width", _first(config, "sample_width") or width),
        "t": lambda: size("height", height) * size("width", width),
    }
    return [sizes[axis]() for axis in order]


def _conditions(config: Any, sample: list[int], size: Sizes) -> dict[str, list[int]]:
    """The shapes of those that the config asks for."""
    batch = sample[0]
    shapes = {}
    if width := _first(config, *PROMPT_WIDTHS):
        shapes["encoder_hidden_states"] = [batch, size("sequence", PROMPT), width]
    if width := config.get("pooled_projection_dim"):
        shapes["pooled_projections"] = [batch, width]
    if width := config.get("time_cond_proj_dim"):
        shapes["timestep_cond"] = [batch, width]
    if config.get("guidance_embeds"):
        shapes["guidance"] = [batch]
    if config.get("class_embed_type") in ("projection", "simple_projection"):
        shapes["class_labels"] = [batch, config["projection_class_embeddings_input_dim"]]
    if (axes := config.get("axes_dims_rope")) and len(sample) == 3:
        shapes["img_ids"] = [sample[1], len(axes)]
        shapes["txt_ids"] = [size("sequence", PROMPT), len(axes)]
    if widths := config.get("conditioning_embedding_out_channels"):
        sides = [side << (len(widths) - 1) for side in sample[-2:]]
        shapes["controlnet_cond"] = [batch, config.get("conditioning_channels", 3), *sides]
    return shapes


def _inputs(model: Any, dtype: Any, order: str, size: Sizes) -> Json:
    config = model.config
    takes = parameters_of(model)
    sample = _sample(config, order, size)
    batch = sample[0]
    shapes = {takes[0]: sample, **_conditions(config, sample, size)}
    inputs = {name: blank(shape, dtype) for name, shape in shapes.items()}
    inputs["timestep"] = torch.ones(batch, dtype=torch.long)
    if _first(config, "num_class_embeds", "num_embeds_ada_norm", "class_embed_type"):
        inputs.setdefault("class_labels", torch.zeros(batch, dtype=torch.long))
    if config.get("addition_embed_type") == "text_time":
        width = config["projection_class_embeddings_input_dim"]
        width -= TIME_IDS * config["addition_time_embed_dim"]
        inputs["added_cond_kwargs"] = {
            "text_embeds": blank((batch, width), dtype),
            "time_ids": blank((batch, TIME_IDS), dtype),
        }
    return {name: one for name, one in inputs.items() if name in takes}


def attempts(model: Any, dtype: Any) -> Iterator[Inputs]:
    for order in ORDERS:
        yield functools.partial(_inputs, model, dtype, order)
