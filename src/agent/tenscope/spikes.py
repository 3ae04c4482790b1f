"""Tells a run's events from its figures. docs/runs/history.md has the rules."""

from __future__ import annotations

import collections
import math
from collections.abc import Mapping

JUDGED = ("loss", "grad_norm")
WINDOW = 32  # values
FEWEST = 10  # before any is judged
SPREADS = 2.5  # of a full window
OF_LEVEL = 0.1
OF_NOISE = 3.0
LEAST_TIMES = {"grad_norm": 2.0}  # its level, to be told: a sound run's gradients swing widely
FADING = 0.997  # of the noise, with each value
SKIPPED = "gradients overflowed, so the loss scaler skipped the update"


class Window:
    """The last finite values of a scalar."""

    def __init__(self) -> None:
        self._values: collections.deque[float] = collections.deque(maxlen=WINDOW)
        self.sorted: list[float] = []

    def add(self, value: float) -> None:
        self._values.append(value)
        self.sorted = sorted(self._values)  # anew, so that Ctrl-C cannot set the two apart


class Spikes:
    """Of one scalar."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._window = Window()
        self._noise = 0.0  # the greatest rise of late that was no spike
        self._peak = -math.inf  # of the values past the bar that came last, in a row

    def _level_and_bar(self) -> tuple[float, float]:
        values = self._window.sorted
        count = len(values)
        if count < FEWEST:
            return 0, math.inf
        level = values[count // 2]
        spread = values[-1 - count // 8] - values[count // 8]
        bar = max(SPREADS * spread * WINDOW / count, OF_LEVEL * abs(level), OF_NOISE * self._noise)
        return level, bar

    def _text(self, value: float, level: float) -> str:
        if level > 0 and 1.5 <= value / level < 1e6:
            times = value / level
            factor = f"{times:.1f}" if times < 10 else f"{times:,.0f}"
            return f"{self._name} {value:.3g}, {factor}× its recent {level:.3g}"
        return f"{self._name} {value:.3g}, up from its recent {level:.3g}"

    def add(self, value: float) -> str | None:
        """A finite value. Gives a text if it is a spike."""
        level, bar = self._level_and_bar()
        rise = value - level
        text = None
        if rise > bar:
            least = LEAST_TIMES.get(self._name)
            if value > self._peak and (not least or value >= least * level):
                text = self._text(value, level)
            self._peak = max(self._peak, value)
            rise = min(rise / 6, bar / 2)  # its like will still pass the bar, but not its echoes
        else:
            self._peak = -math.inf
        if len(self._window.sorted) == WINDOW:
            self._noise = max(FADING * self._noise, rise)
        self._window.add(value)
        return text


def _broken(name: str, value: float) -> str:
    return f"{name} is {'NaN' if math.isnan(value) else 'infinite'}"


class Judge:
    def __init__(self) -> None:
        self._spikes = {name: Spikes(name) for name in JUDGED}
        self._is_broken = False
        self._is_skipping = False

    def step(self, scalars: Mapping[str, float]) -> dict[str, str]:
        """The texts of a step's events, by kind."""
        events: dict[str, str] = {}
        broken = []
        for name, spikes in self._spikes.items():
            value = scalars.get(name)
            if value is None:
                continue
            if not math.isfinite(value):
                broken.append(_broken(name, value))
            elif text := spikes.add(value):
                events["spike"] = f"{events['spike']}; {text}" if events else text
        if broken and not self._is_broken:
            events["nan"] = "; ".join(broken)
        self._is_broken = bool(broken)
        self._is_skipping = False
        return events

    def skip(self, loss: float) -> dict[str, str]:
        """An update that a loss scaler has skipped. Gradients that overflow are then no fault."""
        events = {} if self._is_skipping else {"skipped": SKIPPED}
        if not math.isfinite(loss) and not self._is_broken:
            events["nan"] = _broken("loss", loss)
        self._is_broken = not math.isfinite(loss)
        self._is_skipping = True
        return events
