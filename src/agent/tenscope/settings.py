"""What the user asked for, by argument or by environment, and where this process is in its job."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass

from .framework import framework

STARTED = time.time_ns() // 1_000_000  # in a container, each restart has the same PID


@dataclass(frozen=True)
class Settings:
    break_on_nan: bool
    report: str | None
    listen: str | None
    token: str | None
    log: str | None = None
    break_on: str | None = None
    sockets: str | None = None  # a viewer's folder, in place of the one that the variables name
    is_late: bool = False  # the program is under way, and perhaps in mid-step

    @staticmethod
    def read(
        break_on_nan: bool | None = None,
        report: str | None = None,
        listen: str | None = None,
        log: str | None = None,
        break_on: str | None = None,
    ) -> Settings:
        if break_on_nan is None:
            break_on_nan = os.environ.get("TENSCOPE_BREAK_ON_NAN", "") not in ("", "0")
        return Settings(
            break_on_nan,
            report or os.environ.get("TENSCOPE_REPORT"),
            listen or os.environ.get("TENSCOPE_LISTEN"),
            os.environ.get("TENSCOPE_TOKEN"),
            log=log or os.environ.get("TENSCOPE_LOG"),
            break_on=break_on or os.environ.get("TENSCOPE_BREAK_ON"),
        )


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
