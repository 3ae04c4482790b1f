"""Tensors without values, and the modes in which a model runs on them.

Weights, and all that comes of them, are fake. Token ids, masks and positions are real, since models
take sizes and decisions from their values."""

# mypy: allow-untyped-calls
from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from ...errors import Refusal
from ..ops import Traits, tensors_in

MOST_REAL = 1 << 22  # elements of a tensor that is really computed
MOST_GUESSES = 2_000
# PyTorch builds these from other ops, but people think of each as one.
WHOLE = {
    *("linear", "matmul", "scaled_dot_product_attention", "softmax", "log_softmax"),
    *("conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d"),
    *("layer_norm", "rms_norm", "group_norm", "batch_norm", "instance_norm", "pad", "reshape"),
    *("max_pool1d", "max_pool2d", "max_pool3d", "avg_pool1d", "adaptive_avg_pool1d"),
    *("adaptive_avg_pool2d", "repeat_interleave"),
}
READS = {"_local_scalar_dense", "equal", "allclose"}
COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd

_mode = FakeTensorMode(allow_non_fake_inputs=True)


def blank(shape: Sequence[int], dtype: Any) -> Any:
    with _mode:
        return torch.empty(tuple(shape), dtype=dtype, device="cpu")


def parameters_of(model: Any) -> list[str]:
    return list(inspect.signature(model.forward).parameters)


@contextlib.contextmanager
def _parameters_on_meta() -> Iterator[None]:
    def move(module: Any, name: str, parameter: Any) -> Any:
        return None if parameter.is_meta else torch.nn.Parameter(parameter.to("meta"), False)

    hook = torch.nn.modules.module.register_module_parameter_registration_hook(move)
    try:
        yield
    finally:
        hook.remove()


def _make_fake(model: Any) -> None:
    """Tied weights stay tied."""
    fakes: dict[int, tuple[Any, Any]] = {}
    for module in model.modules():
        for table in (module._parameters, module._buffers, vars(module)):
            for name, one in list(table.items()):
                is_stored = table is module._parameters or (
                    table is module._buffers and name not in module._non_persistent_buffers_set
                )
                if isinstance(one, torch.Tensor) and (one.is_meta or is_stored):
                    if id(one) not in fakes:
                        fakes[id(one)] = one, blank(one.shape, one.dtype)
                    table[name] = fakes[id(one)][1]


def build(maker: Callable[[], Any], dtype: Any, real_buffers: bool = False) -> Any:
    """With `real_buffers`, each weight takes memory for a moment, and constructors can compute."""
    torch.set_default_dtype(dtype)
    try:
        with _parameters_on_meta() if real_buffers else torch.device("meta"):
            model = maker()
    finally:
        torch.set_default_dtype(torch.float32)
    _make_fake(model)
    return model.eval()


def _as_fake(tensor: Any) -> Any:
    if isinstance(tensor, FakeTensor):
        return tensor
    return blank(tensor.shape, tensor.dtype) if tensor.is_meta else _mode.from_tensor(tensor)


def _on_fakes(op: Any, args: Any, kwargs: Any) -> Any:
    args, kwargs = tree_map_only(torch.Tensor, _as_fake, (args, kwargs))
    if op.overloadpacket.__name__ == "_grouped_mm" and (args[0].dim(), args[1].dim()) == (2, 3):
        return blank((args[0].shape[0], args[1].shape[2]), args[0].dtype)  # its rule wants bf16
    with _mode:
        return op(*args, **kwargs)


class Faking(TorchDispatchMode):
    """Really runs an op only if its inputs are known and its result is small."""

    def __init__(self, guess: bool = False) -> None:
        super().__init__()
        self._guess = guess  # for a value that the model reads from a fake tensor
        self.guesses = 0
        self._spoiled: dict[int, Any] = {}  # real memory that fake values were written to

    def _is_known(self, tensor: Any) -> bool:
        if isinstance(tensor, FakeTensor) or tensor.is_meta:
            return False
        return id(tensor.untyped_storage()) not in self._spoiled

    def _guessed(self, tensor: Any) -> Any:
        self.guesses += 1
        if self.guesses > MOST_GUESSES:
            raise Refusal("its course depends on the values of its weights")
        if tensor.dtype == torch.bool:
            return self._guess
        return float(self._guess) if tensor.is_floating_point() else int(self._guess)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op.namespace == "prim":
            return op(*args, **kwargs)
        traits = Traits(op)
        tensors = list(tensors_in([*args, *kwargs.values()]))
        written = list(tensors_in(traits.written(args, kwargs)))
        is_view = traits.is_inert and not any(isinstance(one, FakeTensor) for one in tensors)
        if is_view and not any(one.is_meta for one in tensors):
            return op(*args, **kwargs)
        if all(map(self._is_known, tensors)):
            return op(*args, **kwargs) if written else _where_it_fits(op, args, kwargs)
        if traits.name in READS:
            return self._guessed(args[0]) if traits.name.endswith("dense") else self._guess
        if written and not isinstance(written[0], FakeTensor):
            storage = written[0].untyped_storage()
            self._spoiled[id(storage)] = storage
            return written[0]
        if traits.name in ("index", "index_put"):
            args = args[0], self._as_positions(args[1]), *args[2:]
        return _on_fakes(op, args, kwargs)

    def _as_positions(self, indices: Sequence[Any]) -> list[Any]:
        """How many elements a mask picks can be told only from its values."""
        positions: list[Any] = []
        for index in indices:
            is_mask = index is not None and index.dtype == torch.bool and self._is_known(index)
            positions += index.nonzero().unbind(1) if is_mask else [index]
        return positions


def _where_it_fits(op: Any, args: Any, kwargs: Any) -> Any:
    with contextlib.suppress(Exception):  # as when its size depends on the values
        result = _on_fakes(op, args, kwargs)
        if any(one.numel() > MOST_REAL for one in tensors_in(tree_leaves(result))):
            return result
    return op(*args, **kwargs)


class _Splitting(TorchDispatchMode):
    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        is_whole = op.namespace != "aten" or op.overloadpacket.__name__ in WHOLE
        if is_whole or not torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), COMPOSITE):
            return op(*args, **kwargs)
        with self:
            return op._op_dk(COMPOSITE, *args, **kwargs)


@contextlib.contextmanager
def in_whole_ops() -> Iterator[None]:
    """Autograd would split every composite op before any mode sees it."""
    with torch.no_grad(), torch._C._AutoDispatchBelowAutograd(), _Splitting():
        yield
