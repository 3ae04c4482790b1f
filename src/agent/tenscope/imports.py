"""Waits for the program to import a module. Importing it ourselves would come before whatever the
script first puts in its environment."""

from __future__ import annotations

import contextlib
import importlib.machinery
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any


def loaded(module: str, name: str | None = None) -> Any:
    """A module or a name in it, once the program has imported that. It sets off no lazy import."""
    found = sys.modules.get(module)
    return getattr(found, "__dict__", {}).get(name) if name else found


class _AfterImport:
    def __init__(self, name: str) -> None:
        self.name = name
        self.callbacks: list[Callable[[], None]] = []

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: types.ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != self.name:
            return None
        others = (one for one in sys.meta_path if not isinstance(one, _AfterImport))
        specs = (one.find_spec(name, path, target) for one in others if hasattr(one, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec and spec.loader:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_call(module: types.ModuleType) -> None:
                execute(module)
                if module.__name__ != name or self not in sys.meta_path:
                    return  # one loader may serve many modules, and be asked for one twice
                with contextlib.suppress(AttributeError):
                    del loader.exec_module
                sys.meta_path.remove(self)
                for callback in self.callbacks:
                    callback()

            loader.exec_module = execute_and_call
        return spec


def after_import(name: str, callback: Callable[[], None]) -> None:
    """Calls back once the module has been imported, which may be now."""
    if name in sys.modules:
        callback()
        return
    waiting = [one for one in sys.meta_path if isinstance(one, _AfterImport) and one.name == name]
    if not waiting:
        waiting.append(_AfterImport(name))
        sys.meta_path.insert(0, waiting[0])
    waiting[0].callbacks.append(callback)
