"""The operations on images that have no window: norms over channels, upsampling and padding."""

import math
from typing import Any

import torch
from torch import Tensor

from ..promotion import Operand, convert, rounded
from ..sizes import Size, is_same_size
from ..terms import Argument, Number, Term, Value
from .moves import join, subscript, take
from .table import (
    Rule,
    Table,
    as_size,
    broadcast,
    channels_first,
    channels_last,
    permute,
    require,
    require_float,
    reshape_to,
    spell_size,
)

RULES = Table()


def _wide(x: Operand) -> Argument:
    return convert(x, torch.float32)


def _normalize(
    out: Tensor,
    x: Value,
    statistics: tuple[Argument | Value, Argument | Value],
    eps: Operand,
    weight: Value | None,
    bias: Value | None,
) -> Argument:
    """One factor and one shift for each channel, as PyTorch's own kernels have."""
    require_float(out.dtype)
    mean, variance = statistics
    factor = Term("{} / sqrt({} + {})", weight or "1.0", variance, _wide(eps))
    shift = Term("{} - {} * {}", bias or "0.0", mean, factor)
    # Such a table is stored, so no epilogue takes the root again for each pixel.
    table = Term("concat(({}[None], {}[None]))", factor, shift)
    scaled = Term("{0} * {1}[0] + {1}[1]", channels_last(x.term, x.rank), table)
    return rounded(channels_first(scaled, x.rank), out.dtype)


def _measure(x: Value, axes: range, groups: Size) -> tuple[Argument, Argument]:
    """The means and variances along `axes` and in each group, with the channels last."""
    *sizes, channels = x.shape[0], *x.shape[2:], x.shape[1]
    kept = [1 if axis in axes else size for axis, size in enumerate(sizes)]

    def mean(term: Argument) -> Argument:
        # One axis at a time, so that no sum is long.
        for axis in axes:
            term = Term(f"mean({{}}, axis={axis}, keepdims=True)", term)
        if is_same_size(groups, channels):
            return term
        split = [*kept, groups, channels // groups]
        shared = Term("mean({}, axis=-1, keepdims=True)", reshape_to(term, split))
        return reshape_to(broadcast(shared, [*kept, groups, 1], split), [*kept, channels])

    pixels = channels_last(_wide(x), x.rank)
    means = mean(pixels)
    return means, mean(Term("({} - {}) ** 2", pixels, means))


def _norm_with_statistics(first_axis: int) -> Rule:
    """A call that updates its running statistics never comes here."""

    def rule(
        out: Tensor,
        x: Value,
        weight: Value | None,
        bias: Value | None,
        running_mean: Value | None,
        running_var: Value | None,
        measures: bool,
        momentum: Operand,
        eps: Operand,
        cudnn_enabled: bool,
    ) -> Argument:
        if measures or running_mean is None or running_var is None:
            statistics = _measure(x, range(first_axis, x.rank - 1), x.shape[1])
            return _normalize(out, x, statistics, eps, weight, bias)
        return _normalize(out, x, (running_mean, running_var), eps, weight, bias)

    return rule


RULES |= {"batch_norm": _norm_with_statistics(0), "instance_norm": _norm_with_statistics(1)}


@RULES.add("group_norm")
def _group_norm(
    out: Tensor,
    x: Value,
    num_groups: Any,
    weight: Value | None = None,
    bias: Value | None = None,
    eps: Operand = 1e-5,
    cudnn_enabled: bool = True,
) -> Argument:
    # The channels are split, so a change of their number compiles the graph again.
    groups, channels = int(as_size(num_groups)), int(x.shape[1])
    require(channels % groups == 0, "its groups do not divide its channels")
    return _normalize(out, x, _measure(x, range(1, x.rank - 1), groups), eps, weight, bias)


def _along(vector: Argument, axis: int, rank: int) -> Term:
    return Term(f"{{}}[:{', None' * (rank - 1 - axis)}]", vector)


def _ratios(out: Tensor, x: Value, scales: tuple[Any, ...]) -> list[str]:
    """For each axis of pixels, how far apart the result's pixels lie in `x`."""
    given = scales[0] if scales and isinstance(scales[0], list) else scales
    ratios = []
    for length, count, scale in zip(
        x.shape[2:], out.shape[2:], [*given, *[None] * x.rank], strict=False
    ):
        if scale is None:
            ratios.append(f"(f32({spell_size(length)}) / {spell_size(count)})")
            continue
        scale = float(scale.example if isinstance(scale, Number) else scale)
        # At these sizes, some of PyTorch's kernels ignore the factor.
        is_clear = scale.is_integer() or count not in (length, 2 * length)
        require(is_clear, "its scale factor rounds to a whole one")
        ratios.append(repr(1 / scale))
    return ratios


def _nearest(offset: float) -> Rule:
    def rule(out: Tensor, x: Value, output_size: Any, *scales: Any) -> Argument:
        positions = []
        for axis, ratio in enumerate(_ratios(out, x, scales)):
            count, last = spell_size(out.shape[2 + axis]), spell_size(x.shape[2 + axis] - 1)
            nearest = Term(f"minimum(i64(floor((arange({count}) + {offset}) * {ratio})), {last})")
            positions.append(_along(nearest, axis, x.rank - 2))
        form = f"{{}}[:{', {}' * len(positions)}]"
        return channels_first(Term(form, channels_last(x.term, x.rank), *positions), x.rank)

    return rule


def _linear(out: Tensor, x: Value, output_size: Any, align_corners: bool, *scales: Any) -> Argument:
    require_float(out.dtype)
    term = channels_last(x.term, x.rank)
    for axis, ratio in reversed(list(enumerate(_ratios(out, x, scales), 1))):
        count, last = spell_size(out.shape[1 + axis]), spell_size(x.shape[1 + axis] - 1)
        if align_corners:
            source = Term(f"arange({count}) * (f32({last}) / maximum({count} - 1, 1))")
        else:
            source = Term(f"maximum((arange({count}) + 0.5) * {ratio} - 0.5, 0)")
        below = Term(f"minimum(i64(floor({{}})), {last})", source)
        above = Term(f"minimum({{}} + 1, {last})", below)
        share = _along(Term("minimum({} - {}, 1)", source, below), axis, x.rank)
        ends = subscript(term, axis, below), subscript(term, axis, above)
        term = Term("{0} * (1 - {2}) + {1} * {2}", *ends, share)
    return rounded(channels_first(term, x.rank), out.dtype)


RULES |= {f"upsample_nearest{axes}d": _nearest(0.0) for axes in (1, 2, 3)}
RULES |= {f"_upsample_nearest_exact{axes}d": _nearest(0.5) for axes in (1, 2, 3)}
RULES |= {f"upsample_{name}": _linear for name in ("linear1d", "bilinear2d", "trilinear3d")}


@RULES.add("pixel_shuffle")
def _depth_to_space(out: Tensor, x: Value, upscale_factor: Any) -> Argument:
    factor = int(as_size(upscale_factor))
    split = [math.prod(x.shape[:-3]), out.shape[-3], factor, factor, *x.shape[-2:]]
    return reshape_to(permute(reshape_to(x.term, split), [0, 1, 4, 2, 5, 3]), out.shape)


def _margins(x: Value, pad: list[Any]) -> list[tuple[int, Size, Size]]:
    """Each axis that changes, with what is added before and after it."""
    pairs = zip(map(as_size, pad[::2]), map(as_size, pad[1::2]), strict=True)
    return [
        (x.rank - 1 - number, before, after)
        for number, (before, after) in enumerate(pairs)
        if before != 0 or after != 0
    ]


@RULES.add("constant_pad_nd")
def _pad_with_constant(out: Tensor, x: Value, pad: list[Any], value: Any = 0) -> Argument:
    """A negative margin crops. Under dynamic shapes, its sign becomes a guard of the graph."""
    term, shape = x.term, list(x.shape)
    for axis, before, after in _margins(x, pad):
        start, dropped = (-each if each < 0 else 0 for each in (before, after))
        count = shape[axis] - start - dropped
        require(count > 0, "it crops all of an axis")
        pieces = [take(term, shape, axis, start, count)]
        for place, width in (0, before), (2, after):
            if width > 0:
                shape[axis] = width
                pieces.insert(place, broadcast(convert(value, out.dtype), (), shape))
        term, shape[axis] = join(out, pieces, axis), out.shape[axis]
    return term


# Where the position {0} is read from, on an axis whose last position is {1}.
_SOURCES = {
    "reflect": "{1} - abs({1} - abs({0}))",
    "replicate": "clip({0}, 0, {1})",
    "circular": "where({0} > {1}, {0} - {1} - 1, {0})",
}


@RULES.add("pad")
def _pad(
    out: Tensor, x: Value, pad: list[Any], mode: str = "constant", value: Any = None
) -> Argument:
    if mode == "constant":
        return _pad_with_constant(out, x, pad, 0 if value is None else value)
    is_batch = x.rank == len(pad) // 2 + 2
    term = channels_last(x.term, x.rank) if is_batch else x.term
    for axis, before, after in _margins(x, pad):
        require(before >= 0 and after >= 0, "it both pads and crops")
        positions = Term(f"arange({spell_size(out.shape[axis])}) - {spell_size(before)}")
        source = Term(_SOURCES[mode], positions, spell_size(x.shape[axis] - 1))
        term = subscript(term, axis - is_batch, source)
    return channels_first(term, x.rank) if is_batch else term
