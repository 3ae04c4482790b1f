"""Says how to get a map of attention where a fused kernel never makes one."""

from __future__ import annotations

from typing import Any

import torch

from .fields import fields_of


def why_no_map(module: Any) -> str:
    """Empty unless the module is attention, or a model of transformers'."""
    kind = type(module).__name__.lower()
    is_attention = "attention" in kind or "attn" in kind
    kernel = fields_of(fields_of(module).get("config")).get("_attn_implementation_internal")
    is_model = any(one.__name__ == "PreTrainedModel" for one in type(module).__mro__)
    if isinstance(module, torch.nn.MultiheadAttention):
        return "the map of attention is @output.1, if the module is called with need_weights=True"
    if isinstance(kernel, str) and (is_attention or is_model):
        where = "the last tensor in an attention module's @output.*"
        if kernel == "eager":
            return f"the map of attention is {where}"
        how = 'load the model with attn_implementation="eager"'
        return f"fused attention ({kernel}) makes no map; {how}, and the map is {where}"
    if is_attention:
        return (
            "a fused kernel makes no map of attention; have the module compute "
            "softmax(q @ k.mT / sqrt(size)), and return that too"
        )
    return ""
