"""The notes and doubts of a reply."""

from __future__ import annotations

from ...frames import Json


class Remarks:
    def __init__(self) -> None:
        self._notes: list[str] = []
        self._doubts: list[Json] = []

    def note(self, message: str) -> None:
        self._notes.append(message)

    def doubt(self, kind: str, count: int, message: str) -> None:
        self._doubts.append({"kind": kind, "count": count, "message": message})
        self.note(message)

    def as_json(self) -> Json:
        """A command names the first doubt only, so the gravest lead."""
        doubts = sorted(self._doubts, key=lambda doubt: doubt["kind"] != "partial")
        return {"notes": self._notes, "doubts": doubts}
