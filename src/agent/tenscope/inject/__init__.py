"""`tenscope attach --inject`. This runs beside the process, in the same Python, and has that load
the agent with sys.remote_exec(). late.py is what happens inside."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from typing import Any

from ..errors import Refusal
from ..frames import Json
from ..listener import is_listening, made_private
from .process import Process, restart_advice

# The program's thread runs this wherever it happens to be, so it does no more than start another.
SCRIPT = "import _thread\n_thread.start_new_thread(exec, ({!r}, {{}}))\n"
IN_A_THREAD = """
sources = {sources!r}
try:
    exec(sources["tenscope/launch.py"], launch := {{"__name__": "tenscope.launch"}})
    launch["Embedded"](sources).install()
    __import__("tenscope.inject.late").inject.late.start({script!r})
except BaseException:
    __import__("os").unlink({script!r})
    raise
"""
ENDING = ".inject.py"
FORBIDDEN = "the system does not let one process write to another (kernel.yama.ptrace_scope)"


def write_script(folder: str, pid: int, sources: dict[str, str]) -> str:
    """It goes beside the sockets, and the agent removes it once it has started."""
    for name in os.listdir(folder):
        if name.endswith(ENDING) and not os.path.exists(f"/proc/{name.removesuffix(ENDING)}"):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(f"{folder}/{name}")
    path = f"{folder}/{pid}{ENDING}"
    with open(f"{path}~", "w", encoding="utf-8") as file:
        file.write(SCRIPT.format(IN_A_THREAD.format(sources=sources, script=path)))
    os.replace(f"{path}~", path)
    return path


def _has_agent(folder: str, process: Process) -> bool:
    return is_listening(f"{folder}/{process.pid}.sock")


def _send(folder: str, process: Process) -> str:
    remote_exec: Any = getattr(sys, "remote_exec", None)
    if not remote_exec:
        major, minor = sys.version_info[:2]
        raise Refusal(f"it runs Python {major}.{minor}, and --inject needs 3.14")
    if not process.shares(folder):
        raise Refusal(f"it cannot see {folder}, as in a container")
    loader: Any = __spec__.loader  # launch.py's
    script = write_script(folder, process.pid, loader.sources)
    try:
        remote_exec(process.pid, script)
    except (OSError, RuntimeError, ValueError) as error:
        os.unlink(script)
        is_denied = any(isinstance(one, PermissionError) for one in (error, error.__cause__))
        raise Refusal(FORBIDDEN if is_denied else f"Python refuses: {error}") from None
    return script


def _trouble(process: Process, script: str, deadline: float) -> str | None:
    """Waits for the agent. Python itself tells nothing of what became of a script."""
    while os.path.exists(script):
        if not process.is_alive():
            return "it ended before the agent had started"
        if time.monotonic() > deadline:
            return (
                "it is waiting, importing, compiling or in native code, and will load the agent "
                f"after that; then run tenscope attach {process.pid}"
            )
        time.sleep(0.02)
    if _has_agent(os.path.dirname(script), process):
        return None
    return "the agent did not start; the process's standard error says why"


def answer(request: Json) -> Json:
    """A launcher stands for its ranks, as it does in `attach`."""
    folder = made_private(request["sockets"])
    named = Process(request["pid"])
    processes = [one for one in named.ranks() if not _has_agent(folder, one)]
    try:
        scripts = [_send(folder, one) for one in processes]
    except Refusal as refusal:
        if not named.is_alive():
            return {"error": "it has ended"}
        return {"error": f"{refusal}; {restart_advice(named)}"}
    deadline = time.monotonic() + request["timeout"]
    for process, script in zip(processes, scripts):
        if trouble := _trouble(process, script, deadline):
            return {"error": trouble}
    return {}
