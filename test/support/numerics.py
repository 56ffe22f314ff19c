"""The right answers, worked out without the compiler.

NumPy's float32 `+ - * /` round as the kernels must, so an epilogue is written in NumPy around
`chain`: `relu(chain(a, b) + bias)`.
"""

import ctypes
import functools
import tempfile
import zlib
from pathlib import Path

import ml_dtypes
import numpy as np

from .commands import tool

DTYPES = {
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "i64": np.int64,
    "i32": np.int32,
    "i8": np.int8,
    "u8": np.uint8,
    "i4": np.int8,
    "u4": np.uint8,
}


@functools.cache
def _native_chain():
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / "chain.so"
        source = Path(__file__).with_name("chain.c")
        tool("clang", "-O2", "-march=native", "-shared", "-fPIC", source, "-lm", "-o", library)
        function = ctypes.CDLL(str(library)).chain
    matrix = np.ctypeslib.ndpointer(np.float32, ndim=2, flags="C")
    function.argtypes = [ctypes.c_size_t] * 3 + [matrix] * 3
    function.restype = None
    return function


def chain(a, b, start=0.0):
    """numpy.matmul with each element as `acc = fmaf(a, b, acc)`, k rising, from `start`."""
    a, b = a.astype(np.float32, copy=False), b.astype(np.float32, copy=False)
    left = a[None, :] if a.ndim == 1 else a
    right = b[:, None] if b.ndim == 1 else b
    (m, k), n = left.shape[-2:], right.shape[-1]
    assert right.shape[-2] == k
    batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    left = np.broadcast_to(left, (*batch, m, k))
    right = np.broadcast_to(right, (*batch, k, n))
    result = np.empty(batch + (m,) * (a.ndim > 1) + (n,) * (b.ndim > 1), np.float32)
    result[...] = start
    sums = result.reshape((*batch, m, n))
    for at in np.ndindex(batch):
        matrices = np.ascontiguousarray(left[at]), np.ascontiguousarray(right[at])
        _native_chain()(m, k, n, *matrices, sums[at])
    return result


def relu(x):
    """+0 for a NaN and for -0."""
    return np.where(x > 0, x, np.float32(0))


def maximum(x, y):
    """IEEE 754 maximum: NaN wins, and +0 is above -0, which numpy.maximum leaves open."""
    x, y = np.asarray(x, np.float32), np.asarray(y, np.float32)
    return np.where((x == 0) & (y == 0), x + y, np.maximum(x, y))


def range_of(kind):
    limits = np.iinfo(DTYPES[kind])
    return {"i4": (-8, 7), "u4": (0, 15)}.get(kind, (limits.min, limits.max))


def saturate(x, kind):
    """The cast to an integer: to nearest even, clamped, and 0 for a NaN."""
    with np.errstate(invalid="ignore"):
        x = np.asarray(x)
        # A long double holds every i64.
        x = (x if x.dtype.kind in "iu" else x.astype(np.float64)).astype(np.longdouble)
        x = np.rint(np.nan_to_num(x, nan=0))
    return np.clip(x, *map(np.longdouble, range_of(kind))).astype(DTYPES[kind])


def wrapping_product(a, b):
    """The product of integers, modulo 2^32."""
    return (a.astype(np.int64) @ b.astype(np.int64)).astype(np.int32)


def _groups_of(w, scales, zero_points, group):
    """The rows of a group, and the scales and zero points with a row for each group."""
    scales = np.atleast_2d(scales).astype(np.float32)
    rows = group or max(w.shape[-2] // max(scales.shape[-2], 1), 1)
    return rows, scales, np.broadcast_to(np.asarray(zero_points, np.int64), scales.shape)


def dequant(w, scales, zero_points=0, group=None):
    rows, *arrays = _groups_of(w, scales, zero_points, group)
    scales, zeros = (np.repeat(each, rows, axis=-2)[..., : w.shape[-2], :] for each in arrays)
    return (w.astype(np.float32) - zeros.astype(np.float32)) * scales


def quantized_product(x, w, scales, zero_points=0, group=None):
    """`quantize(x) @ dequant(w, scales, zero_points, group)`, of matrices or batches of them."""
    rows, scales, zeros = _groups_of(w, scales, zero_points, group)
    x, most = x.astype(np.float32), np.float32(127)
    total = np.zeros((x[..., :0] @ w[..., :0, :]).shape, np.float32)
    for g, k in enumerate(range(0, w.shape[-2], rows)):
        part = x[..., k : k + rows]
        with np.errstate(all="ignore"):
            m = np.abs(part).max(axis=-1, keepdims=True)
            q = saturate(np.clip(part * (most / m), -most, most), "i8")
            scale = m / most * scales[..., g : g + 1, :]
        sums = wrapping_product(q, w[..., k : k + rows, :] - zeros[..., g : g + 1, :])
        total = fma(scale, sums.astype(np.float32), total)
    return total


def fma(a, b, c):
    """`fmaf` of arrays. The sum is rounded to odd in f64, so that rounding it again is exact."""
    with np.errstate(all="ignore"):
        product, c = a.astype(np.float64) * b, c.astype(np.float64)
        total = product + c
        part = total - product
        error = (product - (total - part)) + (c - part)
        is_off = np.isfinite(total) & (error != 0) & (total.view(np.int64) % 2 == 0)
        odd = np.nextafter(total, np.copysign(np.inf, error))
        return np.where(is_off, odd, total).astype(np.float32)


def seeded(text):
    return np.random.default_rng(zlib.crc32(text.encode()))


def random_array(rng, *shape, kind="f32"):
    if "f" in kind:
        return rng.standard_normal(shape, np.float32).astype(DTYPES[kind], copy=False)
    return rng.integers(*range_of(kind), shape, DTYPES[kind], endpoint=True)


def assert_same_bits(actual, expected, context=""):
    """Equal in type, shape and every bit, but for a NaN's sign and payload."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.dtype == expected.dtype in DTYPES.values(), (context, actual.dtype)
    assert actual.shape == expected.shape, context
    same = actual.view(f"u{actual.itemsize}") == expected.view(f"u{actual.itemsize}")
    wrong = np.argwhere(~(same | (np.isnan(actual) & np.isnan(expected))))
    if len(wrong):
        examples = [
            f"  {at}: {actual[tuple(at)]!s}, not {expected[tuple(at)]!s}"
            for at in wrong[:6].tolist()
        ]
        summary = f"{len(wrong)} of {actual.size} elements differ, up to {wrong.max(0).tolist()}"
        raise AssertionError("\n".join([context, summary, *examples]))
