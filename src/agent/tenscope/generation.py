"""Tells the calls of a generation loop apart: the prefill, which reads the prompt, and the decode
steps, which take one token each."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .errors import counted
from .target import Target
from .values import Value, leaves, value_of

# Arguments by which models are told how many tokens came before.
POSITIONS = ("cache_position", "input_pos", "start_pos")
# Those that have the call's tokens. A decoder's come first, since its encoder's may be given too.
TOKENS = ("decoder_input_ids", "decoder_inputs_embeds", "input_ids", "inputs_embeds")


@dataclass(frozen=True)
class Stage:
    is_prefill: bool
    tokens: int  # that the call is given
    past: int | None = None  # tokens in the cache
    number: int | None = None  # of a decode step, from 1, if its prefill was seen
    is_encoder: bool = False  # the rest of the prefill is still to come

    def answers(self, when: str) -> bool:
        """`when` is what follows the # in a name."""
        if self.is_prefill:
            return when == "prefill"
        return when in ("decode", f"decode{self.number}")

    def note(self) -> str:
        if self.is_prefill:
            after = f" after {self.past:,} in the cache" if self.past else ""
            return f"of the prefill, with {counted(self.tokens, 'token')}{after}"
        step = f"decode step {self.number:,}" if self.number else "a decode step"
        return f"of {step}" + (f", at position {self.past:,}" if self.past else "")


def _tokens_in(arguments: Mapping[str, Any]) -> Value | None:
    given = [*(arguments.get(name) for name in TOKENS), *arguments.values()]
    values = (value_of(thing) for thing in given)
    return next((one for one in values if one and one.shape and not one.absence), None)


def _tokens_before(arguments: Mapping[str, Any]) -> int | None:
    for thing in map(arguments.get, POSITIONS):
        if type(thing) is int:
            return thing
        if (value := value_of(thing)) and value.count and not value.absence:
            return int(value.data.reshape(-1)[0])
    for thing in arguments.values():
        if hasattr(type(thing), "get_seq_length"):  # a Cache of transformers'
            with contextlib.suppress(ValueError, NotImplementedError):  # some keep no count
                return int(thing.get_seq_length())
    for _, keys in leaves(arguments.get("past_key_values")):  # as a tuple for each layer
        return keys.shape[-2] if len(keys.shape) > 2 else None
    return 0 if arguments.get("use_cache") is True else None


class Generation:
    """It follows the outermost calls: `generate` may call parts of a model, and never the whole."""

    def __init__(self, target: Target, paths: dict[int, str]) -> None:
        self._target = target
        self._paths = paths
        self._parents = {path.rpartition(".")[0] for path in paths.values()}
        self._rows: list[list[int]] | None = None  # the tokens of the call before
        self._has_grown = False  # those went on from the call before them
        self.is_certain = False  # that the program generates, even if it has no cache
        self.stage: Stage | None = None

    def module_entered(self, module: Any, inputs: Any) -> bool:
        """Whether the stage has moved on."""
        path = self._paths.get(id(module))
        if path not in self._parents or not self._target.is_outermost(self._paths):
            return False
        before = self.stage
        stage = self._judge(path or "", self._target.arguments(module, inputs))
        if path and not stage:
            return False
        self.stage = stage
        return not (before and before.is_encoder and stage and stage.is_prefill)

    def _judge(self, path: str, arguments: Mapping[str, Any]) -> Stage | None:
        is_training = not self.is_certain and self._target.has_gradients_on()
        tokens = None if is_training else _tokens_in(arguments)
        if not tokens:
            return None
        count = tokens.shape[:2][-1]
        if self.is_certain and path.endswith("encoder"):
            return Stage(True, count, is_encoder=True)
        past = _tokens_before(arguments)
        is_prefill = self._starts_anew(tokens) if past is None else not past or count > 1
        if is_prefill is None:
            return None
        return Stage(is_prefill, count, past, None if is_prefill else self._next_number())

    def _next_number(self) -> int | None:
        stage = self.stage
        if stage and stage.is_prefill:
            return 1
        return stage.number + 1 if stage and stage.number else None

    def _starts_anew(self, tokens: Value) -> bool | None:
        """Without a cache, a decode step has the last call's tokens and one more, in a window that
        may slide. With a cache that the model hides, it has one token. None if it cannot tell."""
        if not self.is_certain or len(tokens.shape) != 2 or tokens.dtype not in ("i32", "i64"):
            return None
        before, had_grown = self._rows, self._has_grown
        self._rows = tokens.data.tolist()
        if not before or not self._rows:
            return None
        head = self._rows[0][:-1]
        self._has_grown = bool(head) and any(head in (row, row[1:]) for row in before)
        return not self._has_grown if head else had_grown
