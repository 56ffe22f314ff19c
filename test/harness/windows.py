"""Convolutions and pools in NumPy, as docs/numerics.md defines them. Images are N x H x W x C."""

import itertools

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


def _multiply_windows(windows, w, groups):
    """`windows` is N x H x W x taps x C."""
    multiply = wrapping_product if _is_integer(windows) and _is_integer(w) else chain
    places, depth = windows.shape[:3], np.prod(w.shape[:3])
    pairs = zip(np.split(windows, groups, -1), np.split(w, groups, -1), strict=True)
    sums = [
        multiply(left.reshape(np.prod(places), depth), right.reshape(depth, right.shape[-1]))
        for left, right in pairs
    ]
    return np.concatenate(sums, -1).reshape(*places, w.shape[-1])


def conv2d(x, w, stride=1, padding=0, dilation=1, groups=1):
    """One chain over (kh, kw, c), in which the padding takes part."""
    taps = taps_of(x, w.shape[:2], stride, padding, dilation, 0)
    return _multiply_windows(np.stack(taps, axis=3), w, groups)


def _phases(length, size, stride, dilation, before, count):
    """For each set of the result's pixels that the same taps reach: those pixels, the taps from
    the last to the first, and the pixel that each one reads. That is -1 outside the image."""
    for first in range(stride):
        places = np.arange(first, count, stride)
        taps = np.arange(size)[::-1]
        taps = taps[(first + before - taps * dilation) % stride == 0]
        sources = (places[:, None] + before - taps * dilation) // stride
        yield places, taps, np.where((sources >= 0) & (sources < length), sources, -1)


def conv_transpose2d(x, w, stride=1, padding=0, output_padding=0, dilation=1, groups=1):
    """One chain over the taps that reach a pixel. Those beyond the image take part, with +0."""
    stride, dilation, padding = np.resize(stride, 2), np.resize(dilation, 2), np.resize(padding, 4)
    lengths, size = np.array(x.shape[1:3]), np.array(w.shape[:2])
    counts = (lengths - 1) * stride + (size - 1) * dilation + 1 + np.resize(output_padding, 2)
    counts -= padding[:2] + padding[2:]
    dtype = np.int32 if _is_integer(x) and _is_integer(w) else np.float32
    result = np.zeros((len(x), *counts, w.shape[-1]), dtype)
    x = np.pad(x, ((0, 0), (0, 1), (0, 1), (0, 0)))
    axes = map(_phases, lengths, size, stride, dilation, padding, counts)
    for (rows, down, ys), (columns, across, xs) in itertools.product(*axes):
        windows = x[:, ys[:, None, :, None], xs[None, :, None, :]]
        windows = windows.reshape(*windows.shape[:3], len(down) * len(across), x.shape[-1])
        result[:, rows[:, None], columns] = _multiply_windows(windows, w[down][:, across], groups)
    return result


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
