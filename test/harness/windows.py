"""Convolutions and pools in NumPy, as docs/numerics.md defines them. Images are N x H x W x C."""

import numpy as np

from support import chain, maximum, wrapping_product


def _pair(setting):
    return tuple(np.resize(setting, 2).tolist())


def count_places(length, size, stride=1, padding=0, dilation=1):
    """A formula for the harness. `padding` is that of both ends together."""
    return f"(({length}+{padding - dilation * (size - 1) - 1 + stride})//{stride})"


def taps_of(x, size, stride, padding, dilation, fill):
    """For each (kh, kw) in rising order, the image that this tap sees."""
    top, left, bottom, right = np.resize(padding, 4)
    x = np.pad(x, ((0, 0), (top, bottom), (left, right), (0, 0)), constant_values=fill)
    size, stride, dilation = _pair(size), _pair(stride), _pair(dilation)
    rows, columns = (
        np.arange((length - d * (k - 1) - 1) // s + 1) * s
        for length, k, s, d in zip(x.shape[1:3], size, stride, dilation, strict=True)
    )
    return [
        x[:, rows[:, None] + i * dilation[0], columns + j * dilation[1]]
        for i, j in np.ndindex(size)
    ]


def _is_integer(x):
    return x.dtype.kind in "iu"


def conv2d(x, w, stride=1, padding=0, dilation=1, groups=1):
    """One chain over (kh, kw, c), in which the padding takes part."""
    multiply = wrapping_product if _is_integer(x) and _is_integer(w) else chain
    windows = np.stack(taps_of(x, w.shape[:2], stride, padding, dilation, 0), axis=3)
    places, depth = windows.shape[:3], np.prod(w.shape[:3])
    pairs = zip(np.split(windows, groups, -1), np.split(w, groups, -1), strict=True)
    sums = [
        multiply(left.reshape(np.prod(places), depth), right.reshape(depth, right.shape[-1]))
        for left, right in pairs
    ]
    return np.concatenate(sums, -1).reshape(*places, w.shape[-1])


def conv_transpose2d(x, w, stride=1, padding=0, output_padding=0, dilation=1, groups=1):
    """A convolution of the image with zeros between its pixels. Weights must be finite."""
    (down, across), size = _pair(stride), np.array(w.shape[:2])
    n, rows, columns, c = x.shape
    spread = np.zeros((n, rows * down, columns * across, c), x.dtype)
    spread[:, ::down, ::across] = x
    reach, extra = (size - 1) * dilation, np.resize(output_padding, 2)
    whole = conv2d(spread, w[::-1, ::-1], 1, (*reach, *(reach + extra)), dilation, groups)
    top, left, bottom, right = np.resize(padding, 4)
    ends = np.array(whole.shape[1:3]) - (down - 1 + bottom, across - 1 + right)
    return whole[:, top : ends[0], left : ends[1]]


def max_pool2d(x, size, stride=None, padding=0, dilation=1):
    x = x if _is_integer(x) else x.astype(np.float32)
    least = np.iinfo(x.dtype).min if _is_integer(x) else -np.inf
    greatest, *others = taps_of(x, size, stride or size, padding, dilation, least)
    for tap in others:
        greatest = (np.maximum if _is_integer(x) else maximum)(greatest, tap)
    return greatest


def sum_pool2d(x, size, stride=None, padding=0, dilation=1):
    """One chain from +0. Bytes are summed exactly."""
    x = x.astype(np.int32 if x.itemsize == 1 else np.float32)
    return sum(taps_of(x, size, stride or size, padding, dilation, 0), x.dtype.type(0))


def avg_pool2d(x, size, *settings, **named):
    count = np.float32(np.prod(_pair(size)))
    return sum_pool2d(x, size, *settings, **named).astype(np.float32) / count


FUNCTIONS = {each.__name__: each for each in (conv2d, conv_transpose2d, max_pool2d, avg_pool2d)}
