"""Convolutions and pools.

The language takes images with their channels last, so each rule transposes its operand and its
result. The compiler cancels those transpositions from one layer to the next.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..promotion import convert, rounded
from ..sizes import Shape, is_same_size
from ..terms import Argument, Role, Term, Value
from .table import (
    Rule,
    Table,
    as_size,
    channels_first,
    channels_last,
    filter_order,
    permute,
    require,
    require_float,
    reshape_to,
    spell_shape,
    spell_size,
)

RULES = Table()


def _pair(setting: Any, axes: int, in_a_row: int) -> list[int]:
    """Down and across, where a signal is one row. A size that this fixes becomes a guard."""
    numbers = [int(as_size(each)) for each in (setting if isinstance(setting, list) else [setting])]
    return [in_a_row] * (2 - axes) + numbers * (axes // len(numbers))


def _as_images(x: Value, axes: int) -> Argument:
    """`x` as N x H x W x C. It has `axes` axes of pixels, and may lack that of the batch."""
    term = x.term if x.rank == axes + 2 else Term("{}[None]", x)
    term = channels_last(term, axes + 2)
    return term if axes == 2 else Term("{}[:, None]", term)


def _from_images(term: Argument, out: Tensor, axes: int) -> Argument:
    term = channels_first(term if axes == 2 else Term("{}[:, 0]", term), axes + 2)
    return rounded(term if out.dim() == axes + 2 else Term("{}[0]", term), out.dtype)


def _pixels(shape: Shape, axes: int) -> Shape:
    return [1, *shape[-axes:]][-2:]


def _settings(**settings: Sequence[int]) -> str:
    return ", ".join(f"{name}={spell_shape(numbers)}" for name, numbers in settings.items())


@RULES.add("convolution")
def _convolve(
    out: Tensor,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    output_padding: Any,
    groups: Any,
) -> Argument:
    require_float(out.dtype)
    require(x.dtype == weight.dtype, "the operands of a convolution differ in type")
    # Code is faster for a known filter, so a change of its sizes compiles the graph again.
    first, second, *taps = map(int, weight.shape)
    axes, groups = len(taps), int(as_size(groups))
    require(axes <= 2, "the convolution is three-dimensional")
    order = spell_shape(filter_order(weight.rank))
    filters = Term(f"transpose({{}}, {order})", weight, role=Role.FILTER)
    filters = filters if axes == 2 else Term("{}[None]", filters)
    settings = {
        "stride": _pair(stride, axes, 1),
        "padding": _pair(padding, axes, 0),
        "dilation": _pair(dilation, axes, 1),
    }
    if transposed:
        settings["output_padding"] = _pair(output_padding, axes, 0)
        # PyTorch keeps these weights as those of the convolution that goes the other way.
        size = _pair(taps, axes, 1)
        split = reshape_to(filters, [*size, second, groups, first // groups])
        filters = reshape_to(
            permute(split, [0, 1, 4, 3, 2]), [*size, first // groups, groups * second]
        )
    function = "conv_transpose2d" if transposed else "conv2d"
    sums = Term(
        f"{function}({{}}, {{}}, {_settings(**settings)}, groups={groups})",
        _as_images(x, axes),
        filters,
    )
    return _from_images(sums if bias is None else Term("{} + {}", sums, bias), out, axes)


class _Pool:
    """How the window of a pool moves."""

    def __init__(self, out: Tensor, x: Value, axes: int, *settings: Any) -> None:
        require_float(out.dtype)
        size, stride, padding, dilation = settings
        self.size = _pair(size, axes, 1)
        self.stride = _pair(stride or size, axes, 1)
        self.padding = _pair(padding, axes, 0)
        self.dilation = _pair(dilation, axes, 1)
        self.lengths, self.places = _pixels(x.shape, axes), _pixels(out.shape, axes)

    def apply(self, function: str, images: Argument, ceil_mode: bool) -> Argument:
        """With `ceil_mode`, the last window may reach beyond the padding."""
        after, bounds = list(self.padding), [":", ":", ":"]
        for axis in range(2 * ceil_mode):
            span = (self.size[axis] - 1) * self.dilation[axis] + 1
            end = (self.places[axis] - 1) * self.stride[axis] + span - self.padding[axis]
            if isinstance(beyond := end - self.lengths[axis], int):
                after[axis] = max(beyond, 0)
            else:
                after[axis] += self.stride[axis] - 1
                bounds[1 + axis] += spell_size(self.places[axis])
        settings = _settings(
            size=self.size, stride=self.stride, padding=self.padding + after, dilation=self.dilation
        )
        pooled = Term(f"{function}({{}}, {settings})", images)
        return pooled if set(bounds) == {":"} else Term(f"{{}}[{', '.join(bounds)}]", pooled)

    def count(self, axis: int, counts_padding: bool) -> Argument:
        """For each place along an axis, how many pixels count in its window's mean."""
        margin = self.padding[axis] * counts_padding
        places, end = spell_size(self.places[axis]), spell_size(self.lengths[axis] + margin)
        start = Term(f"arange({places}) * {self.stride[axis]} - {self.padding[axis]}")
        form = f"f32(minimum({{0}} + {self.size[axis]}, {end}) - maximum({{0}}, {-margin}))"
        return Term(f"{form}[:{', None' * (2 - axis)}]", start)


def _max_pool(axes: int) -> Rule:
    def rule(
        out: Tensor,
        x: Value,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
    ) -> Argument:
        pool = _Pool(out, x, axes, kernel_size, stride, padding, dilation)
        return _from_images(pool.apply("max_pool2d", _as_images(x, axes), ceil_mode), out, axes)

    return rule


def _average_pool(axes: int) -> Rule:
    def rule(
        out: Tensor,
        x: Value,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: Any = None,
    ) -> Argument:
        pool = _Pool(out, x, axes, kernel_size, stride, padding, 1)
        means = pool.apply("avg_pool2d", _as_images(x, axes), ceil_mode)
        divisor = None
        if divisor_override is not None:
            divisor = convert(divisor_override, torch.float32)
        elif ceil_mode or (any(pool.padding) and not count_include_pad):
            divisor = Term("{} * {}", *(pool.count(axis, count_include_pad) for axis in (0, 1)))
        if divisor is not None:
            means = Term(f"{{}} * ({math.prod(pool.size)}.0 / {{}})", means, divisor)
        return _from_images(means, out, axes)

    return rule


def _adapt(pool: str, reduction: str, out: Tensor, x: Value, axes: int) -> Argument:
    """Windows of one size are a pool. Otherwise each is reduced by itself, axis by axis."""
    require_float(out.dtype)
    term, size = _as_images(x, axes), [1, 1]
    sizes = zip(_pixels(x.shape, axes), _pixels(out.shape, axes), strict=True)
    for axis, (length, places) in enumerate(sizes):
        if is_same_size(length, places):
            continue
        count = int(places)
        if count > 1 and isinstance(length, int) and length % count == 0:
            size[axis] = length // count
            continue
        pieces = []
        for place in range(count):
            start, stop = place * length // count, ((place + 1) * length + count - 1) // count
            window = f"{{}}[{':, ' * (axis + 1)}{spell_size(start)}:{spell_size(stop)}]"
            pieces.append(Term(f"{reduction}({window}, axis={axis + 1}, keepdims=True)", term))
        term = Term(f"concat(({'{}, ' * count}), axis={axis + 1})", *pieces)
    if size != [1, 1]:
        term = Term(f"{pool}({{}}, {spell_shape(size)})", term)
    return _from_images(term, out, axes)


def _adaptive_average_pool(axes: int) -> Rule:
    return lambda out, x, output_size: _adapt("avg_pool2d", "mean", out, x, axes)


def _adaptive_max_pool(axes: int) -> Rule:
    """The positions of the maxima have no translation."""
    return lambda out, x, output_size: (_adapt("max_pool2d", "max", out[0], x, axes), None)


RULES |= {
    f"{name}{axes}d": rule(axes)
    for axes in (1, 2)
    for name, rule in {
        "max_pool": _max_pool,
        "avg_pool": _average_pool,
        "adaptive_avg_pool": _adaptive_average_pool,
        "adaptive_max_pool": _adaptive_max_pool,
    }.items()
}
