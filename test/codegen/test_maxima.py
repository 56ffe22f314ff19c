"""Each maximum keeps its own meaning on NaNs and zeros."""

import itertools

import numpy as np
import pytest

from harness import DENSE, PROPAGATING, Program, build
from support import assert_same_bits, chain, maximum, relu

SIGNALLING_NAN, QUIET_NAN = np.array([0x7F800001, 0xFFC00000], np.uint32).view(np.float32)
VALUES = np.array([0, 0, -np.inf, -1, -1e-45, -0.0, 0.0, 1e-45, 2, np.inf], np.float32)
VALUES[:2] = SIGNALLING_NAN, QUIET_NAN
ZERO = np.float32(0)


def fmax(x, y):
    return np.where(np.isnan(x), y, np.where(np.isnan(y), x, maximum(x, y)))


# One kernel computes them all, since a compilation costs far more than a call. `y` reaches them
# without arithmetic, so a signalling NaN stays one.
FORMS = {
    "relu(s)": lambda s, y: relu(s),
    "relu(y)": lambda s, y: relu(y),
    "fmax(s, y)": fmax,
    "fmax(y, 0)": lambda s, y: fmax(y, ZERO),
    "fmin(s, y)": lambda s, y: -fmax(-s, -y),
    "maximum(s, y)": maximum,
    "maximum(s, 0)": lambda s, y: maximum(s, ZERO),
    "minimum(s, y)": lambda s, y: -maximum(-s, -y),
    "clip(s, -1, 1)": lambda s, y: -maximum(-maximum(s, -1), -1),
}


def test_maxima_on_nans_and_zeros(target):
    choice = "s"
    for number, form in enumerate(FORMS):
        choice = f"where(form == {number}, {form}, {choice})"
    program = Program(f"s = a @ b; {choice}", "a=MxK b=KxN y=N form=", "out=MxN", None)
    a, b = VALUES[:, None].copy(), np.ones((1, len(VALUES)), np.float32)
    # A sum is -0 only if a product underflows.
    a, b = np.hstack([a, np.full_like(a, -1e-30)]), np.vstack([b, b * 1e-30])
    a[VALUES.view(np.uint32) == 0] = 0
    sums = chain(a, b)
    assert_same_bits(sums[:, 0], VALUES)
    for runner in build(program, target).runners():
        for number, (form, reference) in enumerate(FORMS.items()):
            with np.errstate(all="ignore"):
                expected = np.broadcast_to(reference(sums, VALUES), sums.shape)
            result = runner.run({"a": a, "b": b, "y": VALUES, "form": number})
            assert_same_bits(result, expected, f"{form} on {runner.machine}")


@pytest.mark.parametrize("shape", ["", "N"], ids=["scalars", "vectors"])
def test_maxima_of_converted_integers(target, shape):
    """A converted integer is known to be no NaN, which takes another path through LLVM."""
    names = ["maximum", "minimum", "fmax", "fmin"]
    calls = [f"x * {name}({pair})" for name in names for pair in ("f32(i), s", "s, f32(i)")]

    def reference(x, i, s):
        values = [FORMS[f"{name}(s, y)"](s, np.float32(i)) for name in names]
        return tuple(x * value for value in values for _ in range(2))

    results = " ".join(f"out{number}=N" for number in range(len(calls)))
    program = Program(", ".join(calls), f"x=N i={shape}:i32 s={shape or 1}", results, reference)
    ones = np.ones(3, np.float32)
    for runner in build(program, target).runners():
        for value, whole in itertools.product(VALUES, np.int32([0, 1])):
            i, s = np.full(3 if shape else (), whole), np.full(3 if shape else 1, value)
            runner.check({"x": ones, "i": i, "s": s})


@pytest.mark.parametrize("nan", [QUIET_NAN, SIGNALLING_NAN], ids=["quiet", "signalling"])
def test_row_of_nan(target, nan):
    for program, expected in (DENSE, 0), (PROPAGATING, np.nan):
        for runner in build(program, target).runners():
            operands = runner.random_operands(M=3, K=5, N=19)
            operands["a"][1, 2] = nan
            result = runner.run(operands)
            assert_same_bits(result[1], np.full(19, expected, np.float32))
            assert_same_bits(result[::2], DENSE.reference(**operands)[::2])
