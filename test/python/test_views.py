"""Transposed views, which an expression reads where they are, and other layouts that are copied."""

import itertools

import numpy as np
import pytest

import epifuse
from support import assert_same_bits, chain


def as_view(x):
    return x.mT.copy().mT


@pytest.mark.parametrize(
    ("program", "shapes"),
    [
        ("relu(a @ b)", [(70, 90), (90, 65)]),
        ("a @ b.mT", [(3, 40, 50), (3, 41, 50)]),
        ("softmax(a) + b.T", [(70, 90), (90, 70)]),
        ("concat((a[:, :64], b), axis=0) - sum(b)", [(70, 90), (80, 64)]),
    ],
)
def test_views_give_the_bits_of_dense_arrays(rng, program, shapes):
    kernel = epifuse.compile(program)
    a, b = (rng.standard_normal(shape, "float32") for shape in shapes)
    dense = kernel(a, b)
    for left, right in (as_view(a), b), (a, as_view(b)), (as_view(a), as_view(b)), (a, b):
        assert_same_bits(kernel(left, right), dense)


def test_view_is_not_copied():
    """Its rows overlap, so that it takes 8 MiB where a copy would take 2 TiB."""
    count = 1 << 20
    values = np.arange(2 * count, dtype=np.float32)
    view = np.lib.stride_tricks.as_strided(values, (count, count // 2 - 1), (4, 8))
    assert_same_bits(epifuse.compile("x[5:7] + 1")(view), view[5:7] + 1)


def test_result_written_over_a_view(rng):
    x = rng.standard_normal((80, 80), "float32")
    for program, right in ("x + 1", lambda x: x.T + 1), ("x.T + 1", lambda x: x + 1):
        expected = right(x)
        epifuse.compile(program)(x.T, out=x)
        assert_same_bits(x, expected)


def test_view_with_bound_weights_and_at_other_sizes(rng):
    b = rng.standard_normal((90, 33), "float32")
    layer = epifuse.compile("a @ b").bind(b=b)
    for rows in 70, 3, 201:
        a = rng.standard_normal((90, rows), "float32").T
        assert_same_bits(layer(a), chain(a, b))


def test_error_names_the_shape_of_the_view():
    kernel = epifuse.compile("a @ b")
    a = np.zeros((90, 70), np.float32).T
    kernel(a, a.T)
    with pytest.raises(ValueError, match="70x90"):
        kernel(a, np.zeros((70, 5), np.float32))


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32])
def test_copies_in_every_order_of_axes(rng, dtype):
    kernel = epifuse.compile("f32(x)")
    values = rng.integers(-99, 99, (3, 5, 37, 6)).astype(dtype)
    for order in itertools.permutations(range(4)):
        x = values.transpose(order)
        out = np.empty(x.shape, np.float32, order="F")
        kernel(x, out=out)
        assert_same_bits(out, x.astype(np.float32))
