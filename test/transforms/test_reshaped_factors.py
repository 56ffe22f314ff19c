"""A reshape near a product never parts its narrow matrices from what widens them."""

import json

import numpy as np
import pytest

from support import assert_same_bits, chain, epifuse, random_array, relu, run_program
from support.numerics import dequant


def sums(x, w):
    return x.astype(np.int32) @ w.astype(np.int32)


# The operands, the steps before the product, and the result.
CASES = {
    "relu(reshape(x @ w, (5, 6, 8)))": (
        "x=5x16xf32 w=16x48xf16",
        0,
        lambda x, w: relu(chain(x, np.float32(w))).reshape(5, 6, 8),
    ),
    "relu(reshape(x @ dequant(w, s), (5, 6, 8)))": (
        "x=5x16xf32 w=16x48xi8 s=2x48xf32",
        0,
        lambda x, w, s: relu(chain(x, dequant(w, s))).reshape(5, 6, 8),
    ),
    "abs(reshape(x @ dequant(w, s), (5, 6, 8)))": (
        "x=5x16xf32 w=16x48xi8 s=1x48xf32",
        0,
        lambda x, w, s: abs(chain(x, dequant(w, s))).reshape(5, 6, 8),
    ),
    "abs(reshape(x @ dequant(w, s), (2, 3, 5, 8)))": (
        "x=5x16xf32 w=6x16x8xi8 s=6x2x8xf32",
        0,
        lambda x, w, s: abs(chain(x, dequant(w, s))).reshape(2, 3, 5, 8),
    ),
    "x @ dequant(reshape(w, (16, 48)), s)": (
        "x=5x16xf32 w=16x6x8xi8 s=2x48xf32",
        1,
        lambda x, w, s: chain(x, dequant(w.reshape(16, 48), s)),
    ),
    "reshape(x @ w, (5, 6, 8)) + 1": (
        "x=5x16xi8 w=16x48xi8",
        0,
        lambda x, w: sums(x, w).reshape(5, 6, 8) + 1,
    ),
    "reshape((i32(x) - 3) @ w, (2, 5, 48)) + 1": (
        "x=10x16xi8 w=16x48xi8",
        0,
        lambda x, w: sums(np.int32(x) - 3, w).reshape(2, 5, 48) + 1,
    ),
    "x @ reshape(w, (6, 16, 8))": (
        "x=6x5x16xi8 w=2x3x16x8xi8",
        0,
        lambda x, w: sums(x, w.reshape(6, 16, 8)),
    ),
}


@pytest.mark.parametrize("program", CASES)
def test_the_product_reads_the_narrow_matrices(program, rng):
    types, before, reference = CASES[program]
    steps = json.loads(epifuse("explain", program, *types.split(), "--json").stdout)["steps"]
    assert [step["kind"] for step in steps].index("product") == before
    operands = {}
    for word in types.split():
        name, text = word.split("=")
        *shape, kind = text.split("x")
        operands[name] = random_array(rng, *map(int, shape), kind=kind)
    assert_same_bits(run_program(program, operands), reference(**operands))
