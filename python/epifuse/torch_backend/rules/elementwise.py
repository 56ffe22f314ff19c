"""Operations on each element. A form's `{0}`, `{1}`, ... are the operands in their common type."""

from typing import Any

import torch
from torch import Tensor

from ..dtypes import FLOATS, INTEGERS, NAMES
from ..promotion import Operand, common_type, convert, rounded
from ..sizes import is_same_size
from ..terms import Argument, Number, Term, Value
from .table import Rule, Table, broadcast, require, require_float

RULES = Table()

_NUMBERS = (*FLOATS, *INTEGERS)
_ORDERED = (*_NUMBERS, torch.int8, torch.uint8)

_OF_FLOATS = {
    **{
        name: f"{name}({{0}})"
        for name in """ceil cos erf exp expm1 floor hardswish log log1p round sigmoid silu sin sqrt
        tanh""".split()  # noqa: SIM905
    },
    "hardsigmoid": "clip({0} + 3.0, 0.0, 6.0) / 6.0",
    "log_sigmoid": "-softplus(-{0})",
    "mish": "{0} * tanh(softplus({0}))",
    "reciprocal": "1.0 / {0}",
    "rsqrt": "1.0 / sqrt({0})",
    "trunc": "where({0} < 0, ceil({0}), floor({0}))",
}
# PyTorch's relu keeps a NaN, and epifuse's does not.
_OF_NUMBERS = {"abs": "abs({0})", "neg": "-{0}", "relu": "maximum({0}, 0)"}
_EXTREMA = {
    **{name: name for name in ("fmax", "fmin", "maximum", "minimum")},
    "clamp_min": "maximum",
    "clamp_max": "minimum",
}
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
_LOGIC = {
    "and": "where({0}, {1}, 0)",
    "or": "where({0}, 1, {1})",
    "xor": "{0} != {1}",
    "not": "{0} == 0",
}


def compute(form: str, dtype: torch.dtype, *operands: Operand) -> Argument:
    return rounded(Term(form, *(convert(each, dtype) for each in operands)), dtype)


def _require_type(dtype: torch.dtype, types: tuple[torch.dtype, ...]) -> None:
    require(dtype in types, f"it computes in {dtype}")


def _unary(form: str, types: tuple[torch.dtype, ...]) -> Rule:
    def rule(out: Tensor, x: Value) -> Argument:
        _require_type(out.dtype, types)
        return compute(form, out.dtype, x)

    return rule


def _extremum(name: str) -> Rule:
    def rule(out: Tensor, x: Value, other: Operand) -> Argument:
        _require_type(out.dtype, _ORDERED)
        return compute(f"{name}({{}}, {{}})", out.dtype, x, other)

    return rule


def _comparison(symbol: str) -> Rule:
    def rule(out: Tensor, x: Operand, other: Operand) -> Argument:
        dtype = common_type(x, other)
        return Term(f"{{}} {symbol} {{}}", convert(x, dtype), convert(other, dtype))

    return rule


def _logic(form: str, is_bitwise: bool) -> Rule:
    def rule(out: Tensor, *operands: Operand) -> Argument:
        require(out.dtype == torch.bool or not is_bitwise, "it works on the bits of integers")
        return compute(form, torch.bool, *operands)

    return rule


RULES |= {name: _unary(form, FLOATS) for name, form in _OF_FLOATS.items()}
RULES |= {name: _unary(form, _NUMBERS) for name, form in _OF_NUMBERS.items()}
RULES |= {name: _extremum(function) for name, function in _EXTREMA.items()}
RULES |= {name: _comparison(symbol) for name, symbol in _COMPARISONS.items()}
RULES |= {f"logical_{name}": _logic(form, False) for name, form in _LOGIC.items()}
RULES |= {f"bitwise_{name}": _logic(form, True) for name, form in _LOGIC.items()}


def _sum(symbol: str, dtype: torch.dtype, x: Operand, other: Operand, alpha: Operand) -> Argument:
    _require_type(dtype, _NUMBERS)
    if alpha == 1:
        return compute(f"{{}} {symbol} {{}}", dtype, x, other)
    return compute(f"{{}} {symbol} {{}} * {{}}", dtype, x, other, alpha)


@RULES.add("add")
def _add(out: Tensor, x: Operand, other: Operand, alpha: Operand = 1) -> Argument:
    return _sum("+", out.dtype, x, other, alpha)


@RULES.add("sub")
def _subtract(out: Tensor, x: Operand, other: Operand, alpha: Operand = 1) -> Argument:
    return _sum("-", out.dtype, x, other, alpha)


@RULES.add("rsub")
def _subtract_from(out: Tensor, x: Operand, other: Operand, alpha: Operand = 1) -> Argument:
    return _sum("-", out.dtype, other, x, alpha)


def _scale(symbol: str, dtype: torch.dtype, x: Operand, factor: Operand) -> Argument:
    # PyTorch does not round a factor of one element to a half.
    is_single = not isinstance(factor, Value) or is_same_size(factor.example.numel(), 1)
    exact = torch.float32 if is_single and dtype in FLOATS else dtype
    return rounded(Term(f"{{}} {symbol} {{}}", convert(x, dtype), convert(factor, exact)), dtype)


@RULES.add("mul")
def _multiply(out: Tensor, x: Operand, other: Operand) -> Argument:
    _require_type(out.dtype, (*_NUMBERS, torch.bool))
    return _scale("*", out.dtype, x, other)


@RULES.add("div")
def _divide(out: Tensor, x: Operand, other: Operand, rounding_mode: str | None = None) -> Argument:
    require(rounding_mode is None, "it rounds a quotient")
    return _scale("/", out.dtype, x, other)


@RULES.add("pow")
def _power(out: Tensor, x: Operand, exponent: Operand) -> Argument:
    dtype = out.dtype
    _require_type(dtype, _NUMBERS)
    require(not isinstance(exponent, Value | Number), "its exponent is not constant")
    forms: dict[Any, str] = {2: "{0} * {0}", 3: "{0} * {0} * {0}"}
    if dtype == torch.bfloat16:
        forms[3] = "bf16({0} * {0}) * {0}"
    if dtype in FLOATS:
        forms[-1] = "1.0 / {0}"
    # In float16 alone, PyTorch calls C's pow, which differs from sqrt at -0 and -inf.
    if dtype in (torch.float32, torch.bfloat16):
        forms[0.5] = "sqrt({0})"
    if exponent in forms:
        return compute(forms[exponent], dtype, x)
    _require_type(dtype, (torch.float32,))
    forms = {-0.5: "1.0 / sqrt({0})", -2: "1.0 / ({0} * {0})"}
    return compute(forms.get(exponent, "{0} ** {1}"), dtype, x, exponent)


@RULES.add("clamp")
def _clamp(
    out: Tensor, x: Value, min: Operand | None = None, max: Operand | None = None
) -> Argument:
    _require_type(out.dtype, _ORDERED)
    term = convert(x, out.dtype)
    for function, bound in (("maximum", min), ("minimum", max)):
        if bound is not None:
            term = Term(f"{function}({{}}, {{}})", term, convert(bound, out.dtype))
    return term


@RULES.add("hardtanh")
def _hardtanh(out: Tensor, x: Value, min_val: Operand = -1, max_val: Operand = 1) -> Argument:
    require_float(out.dtype)
    return _clamp(out, x, min_val, max_val)


@RULES.add("where")
def _where(out: Tensor, condition: Value, x: Operand, other: Operand) -> Argument:
    return Term("where({}, {}, {})", condition, convert(x, out.dtype), convert(other, out.dtype))


@RULES.add("masked_fill")
def _masked_fill(out: Tensor, x: Value, mask: Value, value: Operand) -> Argument:
    # PyTorch checks the range of a tensor's value, which a conversion would not.
    is_checked = isinstance(value, Value) and value.dtype != x.dtype
    require(not is_checked, "it fills with a tensor of another type")
    return Term("where({}, {}, {})", mask, convert(value, out.dtype), x)


@RULES.add("isnan")
def _is_nan(out: Tensor, x: Value) -> Argument:
    return Term("{0} != {0}", x)


@RULES.add("isinf")
def _is_infinite(out: Tensor, x: Value) -> Argument:
    return Term("abs({}) == inf", convert(x, torch.float32))


@RULES.add("gelu")
def _gelu(out: Tensor, x: Value, approximate: str = "none") -> Argument:
    return compute("gelu_tanh({})" if approximate == "tanh" else "gelu({})", out.dtype, x)


def _activate(form: str, out: Tensor, x: Value, *parameters: Operand) -> Argument:
    """The parameters of an activation stay f32, also where it works on halves."""
    require_float(out.dtype)
    wide = (convert(each, torch.float32) for each in parameters)
    return rounded(Term(form, x, *wide), out.dtype)


@RULES.add("leaky_relu")
def _leaky_relu(out: Tensor, x: Value, negative_slope: Operand = 0.01) -> Argument:
    return _activate("leaky_relu({}, {})", out, x, negative_slope)


@RULES.add("_prelu_kernel")
def _prelu(out: Tensor, x: Value, slopes: Value) -> Argument:
    require_float(out.dtype)
    return compute("leaky_relu({0}, {1})", out.dtype, x, slopes)


@RULES.add("softplus")
def _softplus(out: Tensor, x: Value, beta: Operand = 1, threshold: Operand = 20) -> Argument:
    form = "where({0} * {1} > {2}, {0}, softplus({0} * {1}) / {1})"
    return _activate(form, out, x, beta, threshold)


@RULES.add("elu")
def _elu(
    out: Tensor, x: Value, alpha: Operand = 1, scale: Operand = 1, input_scale: Operand = 1
) -> Argument:
    form = "where({0} > 0, {0} * {2}, expm1({0} * {3}) * ({1} * {2}))"
    return _activate(form, out, x, alpha, scale, input_scale)


def _filled(out: Tensor, value: Operand) -> Argument:
    require(not isinstance(value, Value) or value.dtype == out.dtype, "it converts its value")
    term = convert(value, out.dtype)
    return broadcast(Term(f"{NAMES[out.dtype]}({{}})", term), (), out.shape)


# The result's example has all that their keywords say.
RULES |= {
    **dict.fromkeys(
        ("zeros", "zeros_like", "new_zeros", "zero"), lambda out, *_, **__: _filled(out, 0)
    ),
    **dict.fromkeys(("ones", "ones_like", "new_ones"), lambda out, *_, **__: _filled(out, 1)),
    **dict.fromkeys(
        ("full", "full_like", "new_full", "fill", "scalar_tensor"),
        lambda out, *arguments, **_: _filled(out, arguments[-1]),
    ),
}
