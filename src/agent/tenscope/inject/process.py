"""What Linux tells of another process of this user's."""

from __future__ import annotations

import os
import shlex
from dataclasses import dataclass

TAKE_A_VALUE = ("-W", "-X", "--check-hash-based-pycs")  # of Python's own options
IN_THE_PROGRAM = "call tenscope.watch(model) in it"


@dataclass(frozen=True)
class Process:
    pid: int

    def _read(self, name: str) -> str:
        """Nothing, of one that has ended."""
        try:
            with open(f"/proc/{self.pid}/{name}", "rb") as file:
                return os.fsdecode(file.read())
        except OSError:
            return ""

    def words(self) -> list[str]:
        return self._read("cmdline").split("\0")[:-1]

    def is_alive(self) -> bool:
        return bool(self._read("cmdline"))

    def parent(self) -> Process:
        fields = self._read("stat").rpartition(")")[2].split()
        return Process(int(fields[1]) if fields else 0)

    def local_rank(self) -> str | None:
        variables = (one.partition("=") for one in self._read("environ").split("\0"))
        return next((value for name, _, value in variables if name == "LOCAL_RANK"), None)

    def ranks(self) -> list[Process]:
        """Those that it has launched, and itself unless it only launches. Under Lightning it is
        the first. The children of any other rank are a loader's workers."""
        if self.local_rank():
            return [self]
        everyone = (Process(int(name)) for name in os.listdir("/proc") if name.isdecimal())
        children = {one.local_rank(): one for one in everyone if one.parent() == self}
        children.pop(None, None)
        first = children.pop("0", self)
        return [self if first.words() == self.words() else first, *children.values()]

    def program(self) -> list[str]:
        """The words after Python's own options: a script or -m, and its arguments."""
        words = self.words()[1:]
        while words and words[0].startswith("-") and not words[0].startswith(("-m", "-c")):
            words = words[2 if words[0] in TAKE_A_VALUE else 1 :]
        return words

    def shares(self, folder: str) -> bool:
        """If the system hides that, it will also forbid the rest, which is the better reason."""
        try:
            return os.path.samefile(f"/proc/{self.pid}/root{folder}", folder)
        except OSError as error:
            return isinstance(error, PermissionError)


def restart_advice(process: Process) -> str:
    parent = process.parent()
    if process.local_rank() and len(parent.ranks()) > 1:
        process = parent
    first = process.ranks()[0]
    words = process.words()
    program = first.program()
    start = len(words) - len(program)
    is_told = bool(program) and words[start:] == program
    if first != process and not is_told:
        return f"restart the job with -m tenscope before its script, or {IN_THE_PROGRAM}"
    if not is_told or program[0].startswith("-c") or "ipykernel_launcher" in program:
        return IN_THE_PROGRAM
    if first == process:
        return f"restart it as: tenscope run -- {shlex.join(words)}"
    return f"restart it as: {shlex.join([*words[:start], '-m', 'tenscope', *program])}"
