"""Counts steps, by the best sign of one that the program has given."""

from __future__ import annotations

import time

SIGNS = ("calls", "optimizer", "marks")  # from the weakest


class Clock:
    def __init__(self) -> None:
        self.sign = SIGNS[0]
        self.step = 0  # the number of the latest that has ended
        self.seen = 0  # how many have ended in this process, by this sign
        self.seconds: float | None = None  # of a recent step, without pauses
        self._resumed_at = 0
        self._coming = 0  # the number of the step under way, where the program has given it
        self._longest = 0.0  # fades
        self._began = time.monotonic()

    def accepts(self, sign: str) -> bool:
        return SIGNS.index(sign) >= SIGNS.index(self.sign)

    def renumber(self, step: int) -> None:
        """The program's own count says that its optimizer has taken so many steps."""
        self.step = step
        self._resumed_at = step

    def number_next(self, step: int) -> None:
        self._coming = step

    def updates(self) -> int:
        """How many steps the optimizer has taken, even while calls are what is counted."""
        return self._resumed_at if self.sign == "calls" else self.step

    def _change_sign(self, sign: str) -> None:
        """Marks go on from the optimizer's count if the first one follows its first step."""
        goes_on = sign == "optimizer" or (self.sign == "optimizer" and self.seen == 1)
        self.sign = sign
        self.step = self._resumed_at if goes_on else 0
        self.seen = 0
        self.seconds = None
        self._longest = 0.0

    def end_step(self, sign: str) -> None:
        if sign != self.sign:
            self._change_sign(sign)
        self.step = self._coming or self.step + 1
        self._coming = 0
        self.seen += 1
        took = self.quiet()
        self._longest = max(took, 0.8 * self._longest) if self.seen > 2 else took
        if self.seen > 1:  # the first includes the program's start
            self.seconds = took if self.seconds is None else 0.8 * self.seconds + 0.2 * took

    def begin_step(self) -> None:
        self._began = time.monotonic()

    def leave_out(self, seconds: float) -> None:
        self._began += seconds

    def quiet(self) -> float:
        """Seconds since the last step."""
        return time.monotonic() - self._began

    def is_running(self) -> bool:
        """Whether, going by the last steps, another will end soon."""
        return self.seen > 0 and self.quiet() < 1 + 2 * self._longest
