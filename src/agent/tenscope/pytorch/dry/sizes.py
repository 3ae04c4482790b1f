"""The sizes of the fake inputs: the user's, or else usual ones."""

from __future__ import annotations

from ...errors import Refusal


class Sizes:
    def __init__(self, given: dict[str, int]) -> None:
        self._given = given
        self.chosen: dict[str, int] = {}

    def __call__(self, name: str, usual: int) -> int:
        return self.chosen.setdefault(name, self._given.get(name, usual))


def check_sizes(given: dict[str, int], chosen: dict[str, int]) -> None:
    for name in given:
        if name not in chosen:
            raise Refusal(f"its inputs have no size '{name}'; they have {', '.join(chosen)}")
