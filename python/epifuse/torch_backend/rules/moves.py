"""Operations that only rearrange elements: views, copies, concatenations and gathers.

Whether PyTorch would give a view or a copy makes no difference here, since a term has no layout.
"""

from typing import Any

import torch
from torch import Tensor

from ..dtypes import INTEGERS
from ..promotion import cast, convert
from ..sizes import Shape, Size, is_same_size
from ..terms import Argument, Number, Term, Value
from .table import Table, as_size, broadcast, permute, require, reshape, spell_size, swapped

RULES = Table()


@RULES.add("alias clone contiguous detach to _to_copy type_as")
def _copy(out: Tensor, x: Value, *_: Any, **__: Any) -> Argument:
    return convert(x, out.dtype)


@RULES.add("copy")
def _overwrite(out: Tensor, _: Value, source: Value, non_blocking: bool = False) -> Argument:
    return broadcast(convert(source, out.dtype), source.shape, out.shape)


@RULES.add("dropout")
def _dropout(out: Tensor, x: Value, p: float, train: bool) -> Argument:
    require(not train or p == 0, "it is random")
    return x.term


@RULES.add("view _unsafe_view reshape flatten unflatten squeeze unsqueeze")
def _reshape(out: Tensor, x: Value, *_: Any) -> Argument:
    require(out.dtype == x.dtype, "it reads bits as another type")
    return reshape(x.term, x.shape, out.shape)


@RULES.add("expand")
def _expand(out: Tensor, x: Value, size: Any, implicit: bool = False) -> Argument:
    return broadcast(x.term, x.shape, out.shape)


@RULES.add("repeat")
def _repeat(out: Tensor, x: Value, repeats: list[Any]) -> Argument:
    shape = [1] * (out.dim() - x.rank) + list(x.shape)
    spread = [each for size in shape for each in (1, size)]
    tiles = [each for pair in zip(map(as_size, repeats), shape, strict=True) for each in pair]
    return reshape(broadcast(reshape(x.term, x.shape, spread), spread, tiles), tiles, out.shape)


@RULES.add("permute")
def _permute(out: Tensor, x: Value, dims: list[int]) -> Argument:
    return permute(x.term, list(map(x.axis, dims)))


@RULES.add("transpose")
def _transpose(out: Tensor, x: Value, dim0: int, dim1: int) -> Argument:
    return permute(x.term, swapped(x.rank, x.axis(dim0), x.axis(dim1)))


@RULES.add("t")
def _transpose_matrix(out: Tensor, x: Value) -> Argument:
    return permute(x.term, list(range(x.rank))[::-1])


def subscript(term: Argument, axis: int, *items: Argument) -> Term:
    return Term(f"{{}}[{', '.join([':'] * axis + ['{}'] * len(items))}]", term, *items)


def take(
    term: Argument, shape: Shape, axis: int, start: Size, count: Size, step: Size = 1
) -> Argument:
    require(isinstance(step, int), "its step is not constant")
    if is_same_size(count, shape[axis]):
        return term
    bounds = f"{spell_size(start)}:{spell_size(start + (count - 1) * step + 1)}"
    return subscript(term, axis, bounds if step == 1 else f"{bounds}:{step}")


def _position(index: Size | Number, size: Size) -> Size:
    """Under dynamic shapes, these comparisons become guards of the graph."""
    position = as_size(index)
    if position >= 0:
        return position
    return position + size if position + size >= 0 else 0


@RULES.add("slice")
def _slice(
    out: Tensor, x: Value, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1
) -> Argument:
    axis = x.axis(dim)
    first = 0 if start is None else _position(start, x.shape[axis])
    return take(x.term, x.shape, axis, first, out.shape[axis], as_size(step))


@RULES.add("select")
def _select(out: Tensor, x: Value, dim: int, index: Any) -> Argument:
    axis = x.axis(dim)
    kept = [*x.shape[:axis], 1, *x.shape[axis + 1 :]]
    return reshape(take(x.term, x.shape, axis, _position(index, x.shape[axis]), 1), kept, out.shape)


@RULES.add("split split_with_sizes")
def _split(out: list[Tensor], x: Value, sizes: Any, dim: int = 0) -> list[Argument]:
    axis, pieces = x.axis(dim), []
    start: Size = 0
    for piece in out:
        pieces.append(take(x.term, x.shape, axis, start, piece.shape[axis]))
        start = start + piece.shape[axis]
    return pieces


@RULES.add("unbind")
def _unbind(out: list[Tensor], x: Value, dim: int = 0) -> list[Argument]:
    return [_select(piece, x, dim, index) for index, piece in enumerate(out)]


def join(out: Tensor, pieces: list[Argument], axis: int) -> Argument:
    if len(pieces) == 1:
        return pieces[0]
    if out.dtype not in (torch.float32, *INTEGERS):
        pieces = [cast(piece, out.dtype) for piece in pieces]
    return Term(f"concat(({', '.join(['{}'] * len(pieces))}), axis={axis})", *pieces)


@RULES.add("cat")
def _concatenate(out: Tensor, tensors: list[Value], dim: int = 0) -> Argument:
    return join(out, [convert(each, out.dtype) for each in tensors], dim % out.dim())


@RULES.add("stack")
def _stack(out: Tensor, tensors: list[Value], dim: int = 0) -> Argument:
    axis = dim % out.dim()
    shape = [*out.shape[:axis], 1, *out.shape[axis + 1 :]]
    return join(out, [reshape(convert(x, out.dtype), x.shape, shape) for x in tensors], axis)


def _from_the_start(indices: Value, size: Size) -> Argument:
    """Puts a negative index out of range, where the language would count it from the end."""
    require(isinstance(size, int) and size < 2**31, "the size of its table is not constant")
    return Term(f"where({{0}} < 0, {size}, {{0}})", indices)


@RULES.add("embedding")
def _embedding(out: Tensor, weight: Value, indices: Value, *_: Any) -> Argument:
    return subscript(weight.term, 0, _from_the_start(indices, weight.shape[0]))


@RULES.add("index_select")
def _index_select(out: Tensor, x: Value, dim: int, index: Value) -> Argument:
    require(index.rank == 1, "its index has no axis")
    return subscript(x.term, x.axis(dim), _from_the_start(index, x.shape[dim]))


@RULES.add("index")
def _index(out: Tensor, x: Value, indices: list[Value | None]) -> Argument:
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    require(max(given) - min(given) + 1 == len(given), "its indices are not adjacent")
    require(all(index.dtype in INTEGERS for index in given.values()), "it selects by a mask")
    return subscript(x.term, min(given), *(index.term for index in given.values()))


@RULES.add("arange")
def _arange(out: Tensor, *bounds: Any, **_: Any) -> Argument:
    start = as_size(bounds[0]) if len(bounds) > 1 else 0
    step = as_size(bounds[2]) if len(bounds) > 2 else 1
    require(isinstance(step, int), "its step is not constant")
    require(out.dtype in (torch.int64, torch.float32), f"it counts in {out.dtype}")
    term = Term("arange({})", spell_size(out.shape[0]))
    if step != 1:
        term = Term("{} * {}", term, convert(int(step), torch.int64))
    if not is_same_size(start, 0):
        term = Term("{} + {}", term, convert(bounds[0], torch.int64))
    return term if out.dtype == torch.int64 else cast(term, out.dtype)
