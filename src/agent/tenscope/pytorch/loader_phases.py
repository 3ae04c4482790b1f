"""The phases of a step where there is no sys.monitoring, as before Python 3.12.

The model's call cannot be seen there: a global hook on modules would disturb torch.compile and
torch.export. So `data` is the time in a DataLoader, and `forward` is each stretch between that, the
backward pass and the optimizer in which autograd has recorded an op."""

# mypy: allow-untyped-calls
from __future__ import annotations

from typing import Any

import torch
from torch.utils.data.dataloader import _BaseDataLoaderIter

from ..imports import loaded
from .patches import Patches
from .phases import Phases
from .tripwires import CONTAINED
from .zero import ENGINE

_count_nodes = torch._C._autograd._get_sequence_nr  # that this thread has made


class LoaderPhases(Phases):
    def _start(self) -> None:
        self._nodes = 0
        self._patches = Patches()
        self._patches.add(_BaseDataLoaderIter, "__next__", self._load)
        self._patches.add(torch.autograd, "_engine_run_backward", self._run_backward)
        self._watch.sees_calls = False
        self._watch.began = self._step_began

    def remove(self) -> None:
        super().remove()
        self._patches.undo()

    def _step_began(self) -> None:
        super()._step_began()
        self._nodes = _count_nodes()

    def _end_stretch(self) -> None:
        if _count_nodes() != self._nodes:
            self._watch.graph_made()

    def _load(self, call: Any) -> Any:
        if not self._is_of_step():
            return call()
        self._end_stretch()
        before = self._watch.loader_began()
        try:
            return call()
        finally:
            self._watch.loader_ended(before)
            self._nodes = _count_nodes()

    def _run_backward(self, call: Any) -> Any:
        if not self._is_of_step():
            return call()
        with CONTAINED:
            losses = call.args[0]
            if losses and type(losses[0]) is torch.Tensor:
                self._note_device(losses[0])
            self._end_stretch()
            self._begin_pass(losses)
        result = call()
        with CONTAINED:
            self._end_pass(is_inner=False)
            self._nodes = _count_nodes()
        return result

    def _engine_backward(self, call: Any) -> Any:
        result = call()
        if self._is_of_step():
            self._watch.gradients_reduced()
        return result

    def optimizer_began(self, with_closure: bool) -> None:
        if self._is_of_step():
            self._end_stretch()
            self._nodes = _count_nodes()
        super().optimizer_began(with_closure)

    def _follow_engine(self) -> None:
        self._patches.add(loaded(ENGINE, "DeepSpeedEngine"), "backward", self._engine_backward)
