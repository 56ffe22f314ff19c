"""Reductions, layers, windows and views, for use inside a `jit` function."""

from collections.abc import Sequence

from ._trace import Axes, Expression, Size, Sizes, Value, call


def sum(x: Value, axis: Axes = None, *, keepdims: bool = False) -> Expression:
    """The sum along `axis`, or of all elements. That of integers is an i64."""
    return call("sum", x, axis, keepdims)


def mean(x: Value, axis: Axes = None, *, keepdims: bool = False) -> Expression:
    """The mean along `axis`, or of all elements."""
    return call("mean", x, axis, keepdims)


def max(x: Value, axis: Axes = None, *, keepdims: bool = False) -> Expression:
    """The greatest element along `axis`, or of all. A NaN wins."""
    return call("max", x, axis, keepdims)


def min(x: Value, axis: Axes = None, *, keepdims: bool = False) -> Expression:
    """The least element along `axis`, or of all. A NaN wins."""
    return call("min", x, axis, keepdims)


def argmax(x: Value, axis: int | None = None, *, keepdims: bool = False) -> Expression:
    """The i64 position of the first greatest element, or of the first NaN."""
    return call("argmax", x, axis, keepdims)


def argmin(x: Value, axis: int | None = None, *, keepdims: bool = False) -> Expression:
    """The i64 position of the first least element, or of the first NaN."""
    return call("argmin", x, axis, keepdims)


def softmax(x: Value, axis: int = -1) -> Expression:
    """`exp(x)`, scaled so that it sums to 1 along `axis`."""
    return call("softmax", x, axis)


def log_softmax(x: Value, axis: int = -1) -> Expression:
    """The logarithm of `softmax(x)`, which stays finite where that is 0."""
    return call("log_softmax", x, axis)


def layer_norm(
    x: Value, gain: "Value | None" = None, bias: "Value | None" = None, eps: Value = 1e-5
) -> Expression:
    """`(x - mean) / sqrt(variance + eps) * gain + bias`, over the last axis."""
    return call("layer_norm", x, gain, bias, eps)


def rms_norm(x: Value, gain: "Value | None" = None, eps: Value = 1e-6) -> Expression:
    """`x / sqrt(mean(x * x) + eps) * gain`, over the last axis."""
    return call("rms_norm", x, gain, eps)


def quantize(x: Value) -> Expression:
    """The left side of `quantize(x) @ dequant(...)`: eight bits, in the groups of the weights."""
    return call("quantize", x)


def dequant(
    w: Value, scales: Value, zero_points: "Value | None" = None, group: int | None = None
) -> Expression:
    """`(w - zero_points) * scales` for K x N weights and G x N scales, as the right side of `@`.

    G divides K, unless `group` gives the rows of a group. The last group may then be shorter.
    """
    optional = () if zero_points is None and group is None else (zero_points, group)
    return call("dequant", w, scales, *optional)


def attention(
    q: Value,
    k: Value,
    v: Value,
    mask: "Value | None" = None,
    causal: bool = False,
    scale: "Value | None" = None,
) -> Expression:
    """`softmax(q @ k.mT * scale + mask) @ v`, on arrays of [..., heads, rows, depth].

    `scale` defaults to `1 / sqrt(depth)`. `k` and `v` may have fewer heads, by a whole factor. With
    `causal`, the last query sees every key, and each one before it sees one key less.
    """
    return call("attention", q, k, v, mask, causal, scale)


def conv2d(
    x: Value, w: Value, stride: Sizes = 1, padding: Sizes = 0, dilation: Sizes = 1, groups: Size = 1
) -> Expression:
    """Images of N x H x W x C, convolved with weights of KH x KW x C/groups x O.

    A setting is one number or a pair, and `padding` may also be (top, left, bottom, right).
    """
    return call("conv2d", x, w, stride, padding, dilation, groups)


def conv_transpose2d(
    x: Value,
    w: Value,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: Size = 1,
) -> Expression:
    """Adds each pixel times the filter to a larger image. The operands are those of `conv2d`."""
    return call("conv_transpose2d", x, w, stride, padding, output_padding, dilation, groups)


def max_pool2d(
    x: Value, size: Sizes, stride: "Sizes | None" = None, padding: Sizes = 0, dilation: Sizes = 1
) -> Expression:
    """The greatest element of each window, for each channel. `stride` defaults to `size`."""
    return call("max_pool2d", x, size, stride, padding, dilation)


def avg_pool2d(
    x: Value, size: Sizes, stride: "Sizes | None" = None, padding: Sizes = 0, dilation: Sizes = 1
) -> Expression:
    """The mean of each window, in which the padding counts. `stride` defaults to `size`."""
    return call("avg_pool2d", x, size, stride, padding, dilation)


def concat(arrays: Sequence[Expression], axis: int = 0) -> Expression:
    """The arrays, one after another along `axis`."""
    return call("concat", arrays, axis)


concatenate = concat


def reshape(x: Value, shape: Sizes) -> Expression:
    """The same elements in row-major order, with other sizes. One of those may be -1."""
    return call("reshape", x, shape)


def transpose(x: Value, axes: Sequence[int] | None = None) -> Expression:
    """`x` with its axes in this order, or reversed."""
    return call("transpose", x, axes)


def swapaxes(x: Value, axis1: int, axis2: int) -> Expression:
    """`x` with two axes exchanged."""
    return call("swapaxes", x, axis1, axis2)


def broadcast_to(x: Value, shape: Sizes) -> Expression:
    """`x`, repeated along the axes where it has the size 1 or none."""
    return call("broadcast_to", x, shape)


def arange(start: Size, stop: "Size | None" = None) -> Expression:
    """The i64 numbers from `start` up to `stop`, or from 0 up to `start`."""
    return call("arange", start, stop)
