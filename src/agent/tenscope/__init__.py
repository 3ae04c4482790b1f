"""Lets `tenscope attach` look into this process. Watching never changes what it computes."""

from __future__ import annotations

import os
from typing import Any

from . import runtime
from .errors import Contained
from .settings import Settings

__all__ = ["step", "watch"]


def watch(
    model: Any,
    optimizer: Any = None,
    *,
    break_on_nan: bool | None = None,
    break_on: str | None = None,
    report: str | None = None,
    listen: str | None = None,
    log: str | os.PathLike[str] | None = None,
) -> None:
    """Offers `model` to viewers, in place of any that was offered before.

    model: a PyTorch module, a nested dict of arrays, or a function that returns such a dict.
    optimizer: a module's optimizer, or a list of them. With arrays, a dict of more dicts shaped
        like the model's: {"grad": gradients} makes PATH@grad.
    break_on_nan: at the first NaN or Inf, write `report`, and stop for whoever is attached.
    break_on: do the same after a step that is a "spike", or meets a rule such as "grad_norm>10".
    listen: also accept TCP connections at [HOST:]PORT, given TENSCOPE_TOKEN.
    log: a folder to write the run to as it goes, which `tenscope FOLDER` opens.
    """
    with Contained("watch()"):
        settings = Settings.read(
            break_on_nan, report, listen, log=os.fspath(log or ""), break_on=break_on
        )
        runtime.start(settings).watch(model, optimizer)


def step(**scalars: Any) -> None:
    """Ends a step, with numbers to show beside it."""
    if runtime.agent:
        with Contained("step()"):
            runtime.agent.mark_step(scalars)
