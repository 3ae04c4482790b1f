"""Lets `tenscope attach` look into this process. Watching never changes what it computes."""

from __future__ import annotations

import os
from typing import Any

from . import runtime
from .errors import Contained, say_once
from .framework import framework
from .scalars import is_scalar
from .settings import Settings, those_given

__all__ = ["step", "watch"]


def watch(
    model: Any,
    optimizer: Any = None,
    *,
    break_on_nan: bool | None = None,
    break_on: str | None = None,
    report: str | None = None,
    listen: str | int | None = None,
    log: str | os.PathLike[str] | None = None,
) -> None:
    """Offers `model` to viewers, in place of any that was offered before.

    model: a PyTorch or Flax NNX module, a tree of arrays, or a function that returns such a tree.
    optimizer: a module's optimizer, a list of them, or an optax state. With arrays, also a dict of
        trees like the model's: {"grad": gradients} makes PATH@grad.
    break_on_nan: at the first NaN or Inf, write `report`, and stop for whoever is attached.
    break_on: do the same after a step that is a "spike", or meets a rule such as "grad_norm>10".
    listen: also accept TCP connections at [HOST:]PORT, given TENSCOPE_TOKEN.
    log: a folder to write the run to as it goes, which `tenscope FOLDER` opens.

    An option of `python -m tenscope` wins over any argument but `report`. The first `listen` and
    `log` stay.
    """
    with Contained("watch()"):
        if _is_misplaced("watch"):
            return
        arguments = those_given(break_on_nan, break_on, report, listen, log)
        runtime.configure(arguments).watch(model, optimizer)


def step(model: Any = None, optimizer: Any = None, /, **scalars: Any) -> None:
    """Ends a step, with numbers to show beside it.

    model, optimizer: as for watch(), which is then not needed. They are for a program that makes
        new arrays in each step, as under JAX: step(state, loss=loss). None is kept alive.
    """
    if not runtime.agent and model is None:
        return
    with Contained("step()"):
        if not _is_misplaced("step"):
            agent = runtime.agent or runtime.start(Settings.read({}))
            agent.mark_step(scalars, _unless_scalars(model), _unless_scalars(optimizer))


def _unless_scalars(given: Any) -> Any:
    """A loss or a dict of metrics must not take the model's place."""
    if given is None:
        return None
    if isinstance(given, dict):  # a toy's weights may be single numbers too
        is_mistake = any("loss" in str(key) for key in given) and all(
            map(is_scalar, given.values())
        )
    else:
        is_mistake = is_scalar(given)
    if not is_mistake:
        return given
    say_once("step() takes scalars by name, as in step(state, loss=loss) or step(**metrics)")
    return None


def _is_misplaced(function: str) -> bool:
    why = framework().misplaced()
    if why:
        say_once(f"{function}() does nothing here: {why}")
    return bool(why)
