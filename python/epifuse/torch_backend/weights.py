"""The packed copies of weights that `{"freeze": True}` allows.

Without that promise no copy is kept, since nothing cheaper than reading a whole tensor shows that
it is unchanged. The version counter misses `.data` and fused optimizers. A copy-on-write storage
misses NumPy views and pointers that were taken earlier, and other processes.

One graph serves every instance of a module class and a model has a graph for each kind of input,
so packed weights belong to the tensors, not to a graph.
"""

import weakref
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from .. import _native
from .._kernel import Kernel, compile
from .rules.table import filter_order


class _Bound(NamedTuple):
    layer: _native.Kernel
    descriptions: list[tuple[object, ...]]
    # Each drops this entry when its storage is freed, before its id or address can be reused.
    watchers: list[weakref.ref[torch.UntypedStorage]]


# By the ids of a kernel and of its weights.
_layers: dict[tuple[int, ...], _Bound] = {}
# A layer of this kernel holds the packed copy of one weight, which the layers of all graphs share.
_HOLDER = compile("w")


def frozen_order(rank: int) -> list[int]:
    """The order of the axes in the copy of a matrix, or of a filter."""
    return [0, 1] if rank == 2 else filter_order(rank)


def _describe(weight: torch.Tensor) -> tuple[object, ...]:
    """Which elements these are. Unlike the tensor's id, that cannot pass to another tensor."""
    version = None if weight.is_inference() else weight._version
    place = id(weight.untyped_storage()), weight.data_ptr()
    return version, place, weight.dtype, weight.shape, weight.stride()


def _hold(weight: torch.Tensor) -> _native.Kernel:
    """The layer borrows the tensor's memory, so it serves only while that keeps its description."""
    ordered = weight.permute(frozen_order(weight.dim()))
    return _native.Kernel(_HOLDER, {"w": to_dlpack(ordered)}, borrows=True)


def bind_weights(
    kernel: Kernel, names: Sequence[str], weights: Sequence[torch.Tensor]
) -> _native.Kernel:
    """The kernel with these operands bound to the weights."""
    key = (id(kernel), *map(id, weights))
    descriptions = list(map(_describe, weights))
    bound = _layers.get(key)
    if bound is not None and bound.descriptions == descriptions:
        return bound.layer
    forget = _layers.pop
    watchers = [
        weakref.ref(each.untyped_storage(), lambda _: forget(key, None)) for each in weights
    ]
    layer: _native.Kernel = kernel
    for name, weight in zip(names, weights, strict=True):
        if kernel is _HOLDER:
            layer = _hold(weight)
        else:
            layer = _native.Kernel(layer, name, bind_weights(_HOLDER, ["w"], [weight]), "w")
    _layers[key] = _Bound(layer, descriptions, watchers)
    return layer


def forget_weights() -> None:
    """Frees the copies of all frozen weights. Each is packed anew when it is next used.

    Call this after changing a weight of a model that was compiled with `{"freeze": True}`.
    """
    _layers.clear()
