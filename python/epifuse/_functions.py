"""The elementwise functions of expressions, for use inside a `jit` function."""

import typing
from typing import Any

from ._narrow import Int4
from ._trace import Expression, Value


def relu(x: Value) -> Expression:
    """`x` where it is above 0, else +0. NaN gives +0; `maximum(x, 0)` keeps it."""
    return Expression("relu({})", x)


def fmax(x: Value, y: Value) -> Expression:
    """The larger value. A NaN is ignored."""
    return Expression("fmax({}, {})", x, y)


def fmin(x: Value, y: Value) -> Expression:
    """The smaller value. A NaN is ignored."""
    return Expression("fmin({}, {})", x, y)


def maximum(x: Value, y: Value) -> Expression:
    """The larger value. A NaN wins."""
    return Expression("maximum({}, {})", x, y)


def minimum(x: Value, y: Value) -> Expression:
    """The smaller value. A NaN wins."""
    return Expression("minimum({}, {})", x, y)


def clip(x: Value, lo: Value, hi: Value) -> Expression:
    """`minimum(maximum(x, lo), hi)`."""
    return Expression("clip({}, {}, {})", x, lo, hi)


def where(condition: Value, x: Value, y: Value) -> Expression:
    """`x` where `condition` is not 0, else `y`."""
    return Expression("where({}, {}, {})", condition, x, y)


def abs(x: Value) -> Expression:
    """The magnitude."""
    return Expression("abs({})", x)


def sqrt(x: Value) -> Expression:
    """The square root."""
    return Expression("sqrt({})", x)


def exp(x: Value) -> Expression:
    """e to the power of `x`."""
    return Expression("exp({})", x)


def log(x: Value) -> Expression:
    """The natural logarithm."""
    return Expression("log({})", x)


def tanh(x: Value) -> Expression:
    """The hyperbolic tangent."""
    return Expression("tanh({})", x)


def erf(x: Value) -> Expression:
    """The error function."""
    return Expression("erf({})", x)


def sigmoid(x: Value) -> Expression:
    """`1 / (1 + exp(-x))`."""
    return Expression("sigmoid({})", x)


def silu(x: Value) -> Expression:
    """`x * sigmoid(x)`."""
    return Expression("silu({})", x)


def gelu(x: Value) -> Expression:
    """GELU, defined with `erf`."""
    return Expression("gelu({})", x)


def gelu_tanh(x: Value) -> Expression:
    """GELU's approximation with `tanh`."""
    return Expression("gelu_tanh({})", x)


def leaky_relu(x: Value, slope: Value) -> Expression:
    """`x` where it is above 0, else `x * slope`."""
    return Expression("leaky_relu({}, {})", x, slope)


def hardswish(x: Value) -> Expression:
    """`x * clip(x + 3, 0, 6) / 6`."""
    return Expression("hardswish({})", x)


def round(x: Value) -> Expression:
    """The nearest integer, with ties to even."""
    return Expression("round({})", x)


def floor(x: Value) -> Expression:
    """The greatest integer that is not above `x`."""
    return Expression("floor({})", x)


def ceil(x: Value) -> Expression:
    """The least integer that is not below `x`."""
    return Expression("ceil({})", x)


def rsqrt(x: Value) -> Expression:
    """`1 / sqrt(x)`."""
    return Expression("rsqrt({})", x)


def log1p(x: Value) -> Expression:
    """`log(1 + x)`, accurate near 0."""
    return Expression("log1p({})", x)


def expm1(x: Value) -> Expression:
    """`exp(x) - 1`, accurate near 0."""
    return Expression("expm1({})", x)


def softplus(x: Value) -> Expression:
    """`log(1 + exp(x))`, which does not overflow."""
    return Expression("softplus({})", x)


def sin(x: Value) -> Expression:
    """The sine of an angle in radians."""
    return Expression("sin({})", x)


def cos(x: Value) -> Expression:
    """The cosine of an angle in radians."""
    return Expression("cos({})", x)


def f32(x: Value) -> Expression:
    """`x` as f32."""
    return Expression("f32({})", x)


def f16(x: Value) -> Expression:
    """`x` rounded to f16."""
    return Expression("f16({})", x)


def bf16(x: Value) -> Expression:
    """`x` rounded to bf16."""
    return Expression("bf16({})", x)


def i64(x: Value) -> Expression:
    """`x` rounded to i64. It saturates, and NaN gives 0."""
    return Expression("i64({})", x)


def i32(x: Value) -> Expression:
    """`x` rounded to i32. It saturates, and NaN gives 0."""
    return Expression("i32({})", x)


def i8(x: Value) -> Expression:
    """`x` rounded to i8. It saturates, and NaN gives 0."""
    return Expression("i8({})", x)


def u8(x: Value) -> Expression:
    """`x` rounded to u8. It saturates, and NaN gives 0."""
    return Expression("u8({})", x)


@typing.overload
def i4(x: Expression) -> Expression: ...
@typing.overload
def i4(x: Any) -> Int4: ...
def i4(x: Any) -> Expression | Int4:
    """Marks an int8 array of values from -8 to 7 as i4 weights, for `bind` or a call.

    Inside a `jit` function, it rounds and saturates to such an array.
    """
    return _four_bits(x, "i4", "int8")


@typing.overload
def u4(x: Expression) -> Expression: ...
@typing.overload
def u4(x: Any) -> Int4: ...
def u4(x: Any) -> Expression | Int4:
    """The same as `i4`, for a uint8 array of values from 0 to 15."""
    return _four_bits(x, "u4", "uint8")


def _four_bits(x: Any, kind: str, holder: str) -> Expression | Int4:
    if isinstance(x, Expression):
        return Expression(kind + "({})", x)
    if (dtype := str(getattr(x, "dtype", type(x).__name__))).removeprefix("torch.") != holder:
        raise TypeError(f"{kind} weights are handed over as an array of {holder}, not {dtype}")
    return Int4(x)
