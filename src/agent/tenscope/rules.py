"""What --break-on takes: `spike`, `nan`, and comparisons such as `grad_norm>10`."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Mapping
from typing import NamedTuple

from .errors import Refusal

SPIKE = "spike"
NAN = "nan"
MOST_RULE_BYTES = 200  # of all together
COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
COMPARISON = re.compile(r"([^<>=]*[^<>=\s])\s*([<>]=?)\s*(\S+)")


class Bound(NamedTuple):
    scalar: str
    sign: str
    limit: float
    text: str

    def finding(self, scalars: Mapping[str, float]) -> str | None:
        """A NaN is past every bound."""
        value = scalars.get(self.scalar)
        if value is None:
            return None
        if math.isnan(value):
            return f"{self.scalar} is NaN"
        is_past = COMPARISONS[self.sign](value, self.limit)
        return f"{self.scalar} is {value:.6g}" if is_past else None


class Rules(NamedTuple):
    spike: bool = False
    nan: bool = False  # which is the break that checks every op
    bounds: tuple[Bound, ...] = ()

    def text(self) -> str:
        """Of those that are judged after a step."""
        texts = [bound.text for bound in self.bounds]
        return ", ".join([SPIKE, *texts] if self.spike else texts)


def _bound(word: str) -> Bound:
    match = COMPARISON.fullmatch(word)
    try:
        limit = float(match[3]) if match else math.nan
    except ValueError:
        limit = math.nan
    if not match or math.isnan(limit):
        raise Refusal(f"'{word}' is no rule; write spike, nan, or as in 'grad_norm>10', in quotes")
    return Bound(match[1], match[2], limit, "".join(match.groups()))


def parse(text: str) -> Rules:
    """Commas part the rules, of which any one breaks."""
    if len(text.encode(errors="replace")) > MOST_RULE_BYTES:
        raise Refusal(f"the rules of a break may take {MOST_RULE_BYTES} bytes at most")
    words = dict.fromkeys(filter(None, map(str.strip, text.split(","))))
    bounds = tuple(_bound(word) for word in words if word not in (SPIKE, NAN))
    return Rules(SPIKE in words, NAN in words, bounds)
