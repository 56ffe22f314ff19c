"""Matrix products and attention."""

import torch
from torch import Tensor

from ..dtypes import FLOATS
from ..promotion import Operand, convert, rounded
from ..sizes import Shape, is_same_size
from ..terms import Argument, Number, Role, Term, Value
from .table import Table, broadcast, permute, require, require_float, spell_size

RULES = Table()


def _times(left: Value, right: Argument) -> Term:
    return Term("{} @ {}", left, right, role=Role.PRODUCT)


def _require_one_type(out: Tensor, *operands: Value | None) -> None:
    # A product of bytes that stays a byte wraps, which the language has no way to say.
    is_summed = out.dtype in (*FLOATS, torch.int32)
    require(is_summed, f"the product is {out.dtype}; those of integers are int32, as of _int_mm")
    is_alike = all(each is None or each.dtype == out.dtype for each in operands)
    require(is_alike, "the operands of a product differ in type")


@RULES.add("matmul mm bmm mv dot")
def _multiply(out: Tensor, left: Value, right: Value) -> Argument:
    _require_one_type(out, left, right)
    return rounded(_times(left, right.term), out.dtype)


@RULES.add("linear")
def _linear(out: Tensor, x: Value, weight: Value, bias: Value | None = None) -> Argument:
    _require_one_type(out, x, weight, bias)
    sums = _times(x, permute(weight.term, list(range(weight.rank))[::-1]))
    return rounded(sums if bias is None else Term("{} + {}", sums, bias), out.dtype)


@RULES.add("addmm baddbmm addmv")
def _add_product(
    out: Tensor, x: Value, left: Value, right: Value, beta: Operand = 1, alpha: Operand = 1
) -> Argument:
    def scaled(term: Argument, factor: Operand) -> Argument:
        dtype = torch.float32 if out.dtype in FLOATS else out.dtype
        return term if factor == 1 else Term("{} * {}", term, convert(factor, dtype))

    _require_one_type(out, x, left, right)
    # A factor of zero keeps its operand's NaNs out of the result, so it must be known.
    is_known = not isinstance(alpha, Number) and not isinstance(beta, Number)
    require(is_known and alpha != 0, "a factor of a product is zero or not constant")
    sums = scaled(_times(left, right.term), alpha)
    return rounded(sums if beta == 0 else Term("{} + {}", sums, scaled(x.term, beta)), out.dtype)


@RULES.add("_int_mm")
def _multiply_bytes(out: Tensor, left: Value, right: Value) -> Argument:
    require(out.dtype == torch.int32, f"the product is {out.dtype}")
    return _times(left, right.term)


@RULES.add("_weight_int8pack_mm")
def _multiply_by_bytes(out: Tensor, x: Value, weight: Value, scales: Value) -> Argument:
    _require_one_type(out, x, scales)
    return rounded(Term("{} * {}", _times(x, permute(weight.term, [1, 0])), scales), out.dtype)


@RULES.add("quantized_linear")
def _multiply_by_quantized(
    out: Tensor,
    x: Value,
    bias: Value | None,
    rounds_rows: bool,
    values: Value,
    scales: Value,
    zeros: Value | None = None,
) -> Argument:
    require_float(out.dtype)
    _require_one_type(out, x, bias)
    right = [permute(values.term, [1, 0])]
    for part in filter(None, (scales, zeros)):
        require(part.rank == 2 and part.shape[0] in (1, values.shape[0]), "its blocks span rows")
        for_each_row = broadcast(part.term, part.shape, [values.shape[0], part.shape[1]])
        right.append(permute(for_each_row, [1, 0]))
    left = "quantize({})" if rounds_rows else "{}"
    form = f"{left} @ dequant({', '.join(['{}'] * len(right))})"
    sums = Term(form, x, *right, role=Role.PRODUCT)
    return rounded(sums if bias is None else Term("{} + {}", sums, bias), out.dtype)


def _tie_sizes(out: Tensor, query: Value, key: Value, value: Value, mask: Value | None) -> None:
    """Under dynamic shapes, PyTorch traces attention without noting which sizes must agree.

    These comparisons become guards of the graph, and give equal sizes one symbol.
    """
    keys = key.shape[-2]
    agrees = keys == value.shape[-2] and query.shape[-1] == key.shape[-1]
    require(agrees, "the sizes of attention disagree")
    meetings: list[tuple[Shape, Shape]] = [
        (each.shape[:-3], out.shape[:-3]) for each in (query, key, value)
    ]
    if mask is not None:
        meetings.append((mask.shape, [*out.shape[:-1], keys]))
    for shape, whole in meetings:
        pairs = zip(reversed(shape), reversed(whole), strict=False)
        require(
            all(size == 1 or size == full for size, full in pairs), "its sizes do not broadcast"
        )


@RULES.add("scaled_dot_product_attention")
def _attend(
    out: Tensor,
    query: Value,
    key: Value,
    value: Value,
    attn_mask: Value | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Argument:
    require_float(out.dtype)
    require(dropout_p == 0, "attention has dropout")
    _tie_sizes(out, query, key, value, attn_mask)
    heads = [each.shape[-3] for each in (query, key, value) if each.rank > 2]
    is_known = all(isinstance(each, int) for each in heads)
    is_grouped = not is_known and any(each not in (1, out.shape[-3]) for each in heads)
    require(not is_grouped, "the number of grouped heads is not constant")

    mask: Argument | None = None
    if attn_mask is not None:
        is_choice = attn_mask.dtype == torch.bool
        mask = Term("where({}, 0.0, -inf)" if is_choice else "f32({})", attn_mask)
    queries, keys = query.shape[-2], key.shape[-2]
    # PyTorch's first query sees one key, and the language's last query sees all.
    is_square = is_causal and mask is None and is_same_size(queries, keys)
    if is_causal and not is_square:
        form = "where(arange({}) <= arange({})[:, None], {}, -inf)"
        mask = Term(form, spell_size(keys), spell_size(queries), mask or "0.0")

    factor = "None" if scale is None else convert(scale, torch.float32)
    form = f"attention({{}}, {{}}, {{}}, mask={{}}, causal={is_square}, scale={{}})"
    result = Term(form, query, key, value, mask or "None", factor)
    if attn_mask is not None and mask is not None:
        # A query that sees no key gives zeros in PyTorch, where a softmax gives NaN.
        widest = Term("max({}, axis=-1, keepdims=True)", mask) if attn_mask.rank else mask
        result = Term("where({} == -inf, 0.0, {})", widest, result)
    return rounded(result, out.dtype)
