"""What the user asked for, by argument or by environment, and where this process is in its job."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass
from typing import Any

from .framework import framework

STARTED = time.time_ns() // 1_000_000  # in a container, each restart has the same PID


@dataclass(frozen=True)
class Settings:
    """None stands for what nobody has asked for."""

    break_on_nan: bool | None = None
    break_on: str | None = None
    report: str | None = None
    listen: str | None = None
    log: str | None = None
    token: str | None = None
    sockets: str | None = None  # a viewer's folder, in place of the one that the variables name
    is_late: bool = False  # the program is under way, and perhaps in mid-step

    @staticmethod
    def read(given: dict[str, Any]) -> Settings:
        """The variables stand in for what is not given."""
        variable = os.environ.get
        variables = those_given(
            None if variable("TENSCOPE_BREAK_ON_NAN", "") in ("", "0") else True,
            variable("TENSCOPE_BREAK_ON"),
            variable("TENSCOPE_REPORT"),
            variable("TENSCOPE_LISTEN"),
            variable("TENSCOPE_LOG"),
        )
        return Settings(**{**variables, **given}, token=variable("TENSCOPE_TOKEN"))


def those_given(
    break_on_nan: bool | None,
    break_on: str | None,
    report: str | None,
    listen: str | int | None,
    log: str | os.PathLike[str] | None,
) -> dict[str, Any]:
    """By name, in the form that Settings has them in."""
    texts = {
        "break_on": break_on,
        "report": report and os.fspath(report),
        "listen": str(listen) if type(listen) is int else listen,
        "log": log and os.path.abspath(log),
    }
    given: dict[str, Any] = {name: text for name, text in texts.items() if text}
    if break_on_nan is not None:
        given["break_on_nan"] = bool(break_on_nan)
    return given


def _number(variable: str, otherwise: int) -> int:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else otherwise


def local_rank() -> int:
    return _number("LOCAL_RANK", 0)


def rank_and_world() -> tuple[int, int]:
    return framework().rank_and_world() or (_number("RANK", 0), _number("WORLD_SIZE", 1))


def job_name() -> str | None:
    """The same for all ranks of one job, and for no other job that runs now."""
    if rank_and_world()[1] == 1:
        return None
    if "MASTER_PORT" in os.environ:
        return f"{os.environ.get('MASTER_ADDR', '')}:{os.environ['MASTER_PORT']}"
    return framework().job_name() or f"children of {os.getppid()}"
