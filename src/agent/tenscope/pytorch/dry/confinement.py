"""Keeps a config from making the libraries fetch, load or run anything that it names."""

from __future__ import annotations

import importlib
import math
import os
import socket
import sys
import warnings
from collections.abc import Callable
from typing import Any, NoReturn

from ...errors import Refusal

ENVIRONMENT = {
    "HF_HUB_OFFLINE": "1",
    "TRANSFORMERS_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "USE_HUB_KERNELS": "0",
    "DIFFUSERS_ENABLE_HUB_KERNELS": "0",
    "CUDA_VISIBLE_DEVICES": "",
    "USE_TF": "0",
    "USE_FLAX": "0",
    "OMP_NUM_THREADS": "1",
}
# The first fetches code. The others bring kernels that take no fake tensors, or are slow to import.
HIDDEN_PACKAGES = (
    *("kernels", "flash_attn", "xformers", "mamba_ssm", "causal_conv1d", "fla", "apex"),
    *("deepspeed", "bitsandbytes", "torchao", "peft", "sklearn", "tensorflow", "jax"),
)
# They name code or weights, or say how weights are stored.
DROPPED_KEYS = {
    *("auto_map", "custom_pipelines", "trust_remote_code", "_name_or_path", "name_or_path"),
    *("pretrained", "use_pretrained_backbone", "checkpoint_path", "pretrained_cfg_overlay"),
    *("quantization_config", "compression_config", "dtype", "torch_dtype"),
}
DROPPED_STEMS = ("attn_implementation", "experts_implementation")
REALS = {"Infinity": math.inf, "-Infinity": -math.inf, "NaN": math.nan}


def _refusing(what: str) -> Callable[..., NoReturn]:
    def refuse(*_: object, **__: object) -> NoReturn:
        raise Refusal(f"its config asks to {what}, which a recording never does")

    return refuse


def confine() -> None:
    """For good: the process ends with its reply."""
    os.environ.update(ENVIRONMENT)
    warnings.simplefilter("ignore")
    modules: dict[str, Any] = sys.modules
    modules.update(dict.fromkeys(HIDDEN_PACKAGES))
    for name in ("connect", "connect_ex", "sendto"):
        setattr(socket.socket, name, _refusing("use the network"))
    vars(socket)["getaddrinfo"] = _refusing("use the network")


def forbid(module: str, function: str, what: str) -> None:
    setattr(importlib.import_module(module), function, _refusing(what))


def harmless(config: Any) -> Any:
    """A copy, with its infinities as numbers again."""
    if isinstance(config, list):
        return [harmless(item) for item in config]
    if not isinstance(config, dict):
        return REALS.get(config, config) if isinstance(config, str) else config
    if set(config) == {"__float__"}:
        return harmless(config["__float__"])
    return {
        key: harmless(item)
        for key, item in config.items()
        if key not in DROPPED_KEYS and not any(stem in key for stem in DROPPED_STEMS)
    }
