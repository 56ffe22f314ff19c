"""Narrow types from Python, against NumPy."""

import pickle

import ml_dtypes
import numpy as np
import pytest

import epifuse
from support import (
    DTYPES,
    assert_same_bits,
    chain,
    dequant,
    quantized_product,
    random_array,
    saturate,
    wrapping_product,
)


@pytest.mark.parametrize("kind", ["f16", "bf16"])
def test_halves(rng, kind):
    a, b = random_array(rng, 5, 40, kind=kind), random_array(rng, 21, 40, kind=kind).T
    alpha = DTYPES[kind](3)
    expected = (chain(a, b) * 3).astype(a.dtype)
    kernel = epifuse.compile(f"{kind}(a @ b * alpha)")
    assert_same_bits(kernel(a, b, alpha), expected)
    layer = pickle.loads(pickle.dumps(kernel.bind(b=b, alpha=alpha)))
    out = np.empty((21, 5), a.dtype).T
    assert layer(a, out=out) is out
    assert_same_bits(out, expected)


def test_requantization_under_jit(rng):
    @epifuse.jit
    def layer(a, zero, w, scales):
        sums = (a - zero) @ (w - 1)
        return sums, epifuse.u8(sums * scales), epifuse.i8(sums * scales)

    a, w = random_array(rng, 6, 33, kind="u8"), random_array(rng, 33, 19, kind="i8")
    scales = random_array(rng, 19) / 300
    sums = wrapping_product(a.astype(int) - 130, w.astype(int) - 1)
    scaled = sums.astype(np.float32) * scales
    for zero in 130, np.uint8(130):
        expected = sums, saturate(scaled, "u8"), saturate(scaled, "i8")
        for pair in zip(layer(a, zero, w, scales), expected, strict=True):
            assert_same_bits(*pair)


@pytest.mark.parametrize("mark", [np.asarray, epifuse.i4, lambda w: w.astype(ml_dtypes.int4)])
def test_quantized_weights(rng, mark):
    kernel = epifuse.jit(lambda x, w, scales: x @ epifuse.dequant(w, scales))
    x, w = random_array(rng, 3, 24), random_array(rng, 35, 24, kind="i4").T
    scales = random_array(rng, 4, 35, kind="f16")
    expected = chain(x, dequant(w, scales))
    layer = kernel.bind(w=mark(w), scales=scales)
    for result in kernel(x, mark(w), scales), layer(x), pickle.loads(pickle.dumps(layer))(x):
        assert_same_bits(result, expected)
    with pytest.raises(ValueError, match="assertion"):
        kernel(x, mark(w), random_array(rng, 5, 35, kind="f16"))


@pytest.mark.parametrize("mark", [np.asarray, epifuse.u4, lambda w: w.astype(ml_dtypes.uint4)])
def test_quantized_rows(rng, mark):
    @epifuse.jit
    def kernel(x, w, scales, zeros):
        return epifuse.quantize(x) @ epifuse.dequant(w, scales, zeros, group=32)

    x, w = random_array(rng, 3, 80), random_array(rng, 80, 35, kind="u4")
    scales, zeros = random_array(rng, 3, 35, kind="f16"), random_array(rng, 3, 35, kind="u4")
    expected = quantized_product(x, w, scales, zeros, 32)
    layer = kernel.bind(w=mark(w), scales=scales, zeros=mark(zeros))
    results = kernel(x, mark(w), scales, zeros), layer(x), pickle.loads(pickle.dumps(layer))(x)
    for result in results:
        assert_same_bits(result, expected)


def test_products_share_their_quantized_rows(rng):
    kernel = epifuse.compile("q = quantize(x); (q @ dequant(w, s)) * (q @ dequant(u, t))")
    x = random_array(rng, 5, 64)
    w, u = random_array(rng, 2, 64, 9, kind="i8")
    s, t = random_array(rng, 2, 4, 9)
    for second in t, t[:2]:
        expected = quantized_product(x, w, s) * quantized_product(x, u, second)
        assert_same_bits(kernel(x, w, s, u, second), expected)


def test_u4_is_checked():
    kernel = epifuse.compile("quantize(x) @ dequant(w, s)")
    x, s = np.ones((1, 2), np.float32), np.ones(2, np.float32)
    with pytest.raises(ValueError, match="'w' holds 200 in element 2"):
        kernel(x, epifuse.u4(np.uint8([[1, 15], [200, 3]])), s)


def test_i4_is_checked():
    kernel, x = epifuse.compile("x @ w"), np.ones((1, 2), np.float32)
    w = epifuse.i4(np.int8([[1, 2], [8, 3]]))
    for attempt in lambda: kernel(x, w), lambda: kernel.bind(w=w)(x), kernel.bind(w=w).assembly:
        with pytest.raises(ValueError, match="'w' holds 8 in element 2"):
            attempt()
    with pytest.raises(TypeError, match="int8, not float32"):
        epifuse.i4(x)


def test_a_file_takes_bytes_of_either_sign_and_any_number(tmp_path):
    path = tmp_path / "scale.mlir"
    path.write_text("""
      func.func @f(%bytes: tensor<2xi8>, %scale: f32) -> tensor<2xf32> {
        %floats = arith.uitofp %bytes : tensor<2xi8> to tensor<2xf32>
        %scales = tensor.splat %scale : tensor<2xf32>
        %scaled = arith.mulf %floats, %scales : tensor<2xf32>
        return %scaled : tensor<2xf32>
      }""")
    assert_same_bits(epifuse.compile(path)(np.uint8([200, 1]), 3), np.float32([600, 3]))
