"""A tree of arrays that the program has given: how it is held, and whether it is still current."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import sys
import weakref
from collections.abc import Callable
from typing import Any

from .clock import Clock
from .errors import Refusal
from .framework import framework
from .imports import loaded
from .leaves import CONTAINERS, Leaf, Walk, node_of
from .turns import is_mid_step
from .values import Value, value_of

OWN_REFERENCES = 2  # to an attribute that nobody else has: its object's, and getrefcount()'s
ADVICE = (
    "call tenscope.step(state), or give watch() a function that returns the current arrays, "
    "such as lambda: state.params"
)


def _is_immutable(array: Any) -> bool:
    """A library that updates an array with `at` makes a new one each time."""
    kind = type(array)
    is_written_to = hasattr(kind, "__setitem__") or hasattr(kind, "assign")
    is_number = isinstance(array, loaded("numpy", "generic") or ())
    return not is_number and (hasattr(kind, "at") or not is_written_to)


def _may_be_refilled(tree: Any) -> bool:
    settings = getattr(tree, "__dataclass_params__", None)
    is_open_class = dataclasses.is_dataclass(tree) and not getattr(settings, "frozen", False)
    return isinstance(tree, (dict, list)) or type(tree) is tuple or is_open_class


def _reference(array: Any) -> Callable[[], Any]:
    try:
        return weakref.ref(array)
    except TypeError:
        return lambda: array


def _holds_arrays(thing: Any) -> bool:
    return any(leaf.keys for leaf in Walk(thing).leaves)


def _gives_arrays(thing: Any) -> bool:
    """Whether it is there to be called with nothing, as no model is."""
    is_function = inspect.isroutine(thing) or isinstance(thing, functools.partial)
    if not callable(thing) or framework().is_model(thing):
        return False
    if not is_function and (framework().node_of(thing) or _holds_arrays(thing)):
        return False
    try:
        signature = inspect.signature(thing)
        signature.bind()
    except ValueError:
        return is_function  # a built-in, which does not say what it takes
    except TypeError:
        return False
    kinds = {parameter.kind for parameter in signature.parameters.values()}
    return is_function or inspect.Parameter.VAR_POSITIONAL not in kinds


class Tree:
    """Arrays that cannot change are current only for as long as the program puts new ones in their
    place. A loop such as `params = update(params)` leaves those that were given behind, and they
    must then be neither shown nor kept alive."""

    def __init__(self, given: Any, clock: Clock, kind: str = "parameter") -> None:
        self._given = given  # None once it is only loosely held
        self._loose: Callable[[], Any] | None = None
        self._clock = clock
        self._kind = kind

    def is_usable(self) -> bool:
        return True

    def holds(self, given: Any) -> bool:
        return given is self._given

    def let_go_if_fixed(self) -> None:
        """At once: the program may put its state on other devices before the first step."""

    def let_go(self) -> None:
        """When a step has ended, and viewers have had their turn."""

    def _loosen(self) -> None:
        self._loose = framework().loosely(self._given)
        if self._loose:
            self._given = None

    def root(self) -> Any:
        return self._loose() if self._loose and self._given is None else self._given

    def walk(self, towards: str | None = None) -> Walk:
        root = self.root()
        walk = Walk(root, towards, self._kind)
        if towards is None and not walk.leaves and root is not None and not node_of(root):
            raise Refusal(f"watch() got a {type(root).__name__}, in which it finds no arrays")
        return walk

    def value(self, leaf: Leaf) -> Value | None:
        value = value_of(leaf.array)
        if not value:
            return None
        if leaf.box:
            value.identity = leaf.identity
        self._judge(leaf, value)
        value.returns = value.is_gone and is_mid_step() and self._clock.is_running()
        return value

    def _judge(self, leaf: Leaf, value: Value) -> None:
        """Marks what may be out of date."""

    @staticmethod
    def _refuse(value: Value, when: str) -> None:
        value.absence = f"it cannot change, and is still the array given {when}; {ADVICE}"
        value.is_gone = False


class LookedUp(Tree):
    """From a function."""

    def root(self) -> Any:
        return self._given()


class Stepped(Tree):
    """What step() was given. Each step makes one, so it does no more than it must."""

    def __init__(self, given: Any, clock: Clock, kind: str = "parameter") -> None:
        super().__init__(given, clock, kind)
        self._seen = clock.seen + 1 if clock.sign == "marks" else 1  # once this step has ended

    def let_go(self) -> None:
        if self._given is not None:
            self._loosen()

    def is_usable(self) -> bool:
        return bool(node_of(self._given))

    def _judge(self, leaf: Leaf, value: Value) -> None:
        age = self._clock.seen - self._seen
        if age > 0 and not leaf.box and (value.is_gone or _is_immutable(leaf.array)):
            self._refuse(value, f"after step {self._clock.step - age:,}")


class Watched(Tree):
    """What watch() was given. A dict may be refilled, so it is held while the program has it."""

    def __init__(
        self, given: Any, clock: Clock, kind: str = "parameter", is_repeated: bool = False
    ) -> None:
        super().__init__(given, clock, kind)
        self._given_at = clock.sign, clock.step
        self._is_repeated = is_repeated
        leaves = super().walk().leaves if self.is_usable() else []
        # Emptied once one has been replaced.
        self._first = {
            one.path: _reference(one.array) for one in leaves if _is_immutable(one.array)
        }
        self._may_loosen = bool(self._first)

    def let_go_if_fixed(self) -> None:
        if self._first and not _may_be_refilled(self._given):
            self._may_loosen = False
            self._loosen()

    def is_usable(self) -> bool:
        given = self._given
        return bool(self._loose) or isinstance(given, CONTAINERS) or _holds_arrays(given)

    def let_go(self) -> None:
        if self._may_loosen and sys.getrefcount(self._given) <= OWN_REFERENCES:
            self._may_loosen = False
            leaves = self.walk().leaves
            if self._first and not any(leaf.box for leaf in leaves):
                self._loosen()

    def walk(self, towards: str | None = None) -> Walk:
        walk = super().walk(None if self._first else towards)
        for leaf in walk.leaves:
            first = self._first.get(leaf.path)
            is_replaced = first and first() is not leaf.array
            if is_replaced and (leaf.box or not self._loose):
                self._first = {}
        return walk

    def _judge(self, leaf: Leaf, value: Value) -> None:
        if leaf.path not in self._first:
            return
        sign, step = self._given_at
        age = self._clock.step - step if sign == self._clock.sign else self._clock.seen
        when = f"after step {step:,}" if step else "before the first step"
        is_fresh = age == 0 or (age == 1 and self._is_repeated)
        if leaf.box:
            if not is_fresh:
                value.add_note(f"no array of the model has changed since it was given {when}")
        elif is_fresh:
            value.add_note(f"the array that watch() was given {when}")
        else:
            self._refuse(value, when)


def tree_of(given: Any, clock: Clock, kind: str, is_repeated: bool | None) -> Tree:
    """`is_repeated` says if watch() was called in the last step too, and is None for step()."""
    if callable(given) and _gives_arrays(given):
        return LookedUp(given, clock, kind)
    if is_repeated is None:
        return Stepped(given, clock, kind)
    return Watched(given, clock, kind, is_repeated)
