"""A bad expression or operand gets exit status 2 and a message that names the cause."""

import numpy as np
import pytest

from support import epifuse

pytestmark = pytest.mark.unit

MATRICES = ["a=MxKxf32", "b=KxNxf32"]
LINALG = ["--emit", "mlir", "--stage", "linalg", "-o", "-"]


def refusal(program, *operands):
    done = epifuse("compile", program, *operands, *LINALG, status=2)
    assert done.stdout == ""
    return done.stderr


@pytest.mark.parametrize(
    ("program", "column", "message"),
    [
        ("relu(a @ b", 11, "expected ',' or ')', but the expression ends"),
        ("(a @ b", 7, "expected ')'"),
        ("a @ b)", 6, "found ')'"),
        ("a @ @ b", 5, "expected a name, a number or '('"),
        ("a b", 3, "expected an operator"),
        ("a @ b +", 8, "the expression ends"),
        ("a @ b;;", 1, "only the last statement is the result"),
        ("a @ b; relu(a)", 1, "only the last statement is the result"),
        ("(a @ b) ^ 2", 9, "powers are written '**'"),
        ("a ** b", 6, "the exponent of '**' must be a number"),
        ("a @ b // 2", 7, "'//' is not supported"),
        ("a % 2 @ b", 3, "'%' is not supported"),
        ("a × b", 3, "'×' is not ASCII"),
        ("2a @ b", 1, "'2a' is no number"),
        ("a @ b + 1.2.3", 9, "'1.2.3' is no number"),
        ("a @ b + 1e", 9, "'1e' is no number"),
        ("a @ b + 1__0", 9, "'1__0' is no number"),
        ("a @ b + 0x10", 9, "'0x10' is no number"),
        ("0 < a @ b < 1", 11, "cannot be chained"),
        ("a.t @ b", 3, "expected 'T' or 'mT'"),
        ("rleu(a @ b)", 1, "did you mean 'relu'"),
        ("ReLU(a @ b)", 1, "did you mean 'relu'"),
        ("cumprod(a @ b)", 1, "the functions are 'relu'"),
        ("np.maximum(a @ b, 0)", 1, "write maximum(...)"),
        ("relu + a @ b", 1, "'relu' is a function"),
        ("relu(a, b)", 1, "relu(x) takes 1 argument, not 2"),
        ("clip(a @ b)", 1, "clip(x, lo, hi) takes 3 arguments, not 1"),
        ("leaky_relu(a @ b, slope=0.1)", 19, "by position"),
        ("i16(a @ b)", 1, "there is no i16(); the types are f32, f16"),
        ("a @ b + bias", 9, "unknown name 'bias'"),
        ("hidden = a @ b; relu(hiden)", 22, "did you mean 'hidden'"),
        ("h = h + a @ b", 5, "unknown name 'h'"),
        ("2 @ a @ b", 3, "the left side of '@' is a scalar"),
        ("np.sum(a @ b)", 1, "write sum(...)"),
        ("sum(a @ b, axis=2)", 1, "there is no axis 2 in the shape MxN"),
        ("sum(a @ b, axis=(1, -1))", 1, "axis 1 is given twice"),
        ("sum(a @ b, axis=0.5)", 12, "'axis' of sum is a whole number, a tuple of them or None"),
        ("argmax(a @ b, (0, 1))", 15, "'axis' of argmax is a whole number or None"),
        ("sum(a @ b, keepdim=True)", 12, "did you mean 'keepdims'"),
        ("sum(a @ b, keepdims=2)", 12, "True or False"),
        ("sum(a @ b, 0, axis=0)", 15, "'axis' is given twice"),
        ("sum(axis=0, a @ b)", 13, "cannot follow"),
        ("softmax(a @ b, 1, 2)", 19, "takes at most 2 arguments"),
        ("softmax(sum(a @ b))", 1, "is given a scalar"),
        ("max((a @ b)[:0])", 1, "axis 0 of 0xN is empty"),
        ("layer_norm(a, eps=b)", 1, "'eps' is a scalar, not KxN"),
        ("attention(a, b)", 1, "lacks its argument 'v'"),
        ("attention(a, None, b)", 14, "not None"),
        ("attention(a, b, b)", 1, "queries and keys must have the same depth"),
        ("attention(a, b.T, b)", 1, "one value for each key"),
        ("attention(a[0], b, b)", 1, "[..., heads, rows, depth], not K"),
        ("a[0, 0, 0] + b", 2, "too many indices: 3 for the shape MxK"),
        ("a[..., 0, ...] + b", 2, "at most one '...'"),
        ("a[::0] @ b", 5, "other than 0"),
        ("a[:0.5] @ b", 4, "a slice's bound is a whole number or a size"),
        ("a[:3][3] @ b", 7, "the index 3 is out of range for 3"),
        ("a[b]", 3, "an index is an integer, and this is f32"),
        ("a[i32(b) > 0]", 3, "a condition cannot be an index"),
        ("a[[0, 1]] @ b", 3, "a list cannot be an index"),
        ("a[0 @ b", 8, "expected ',' or ']'"),
        ("a[:, :64] @ b", 11, "64 against K (axis 0 of 'b'"),
        ("concat(a, b)", 8, "a tuple of arrays"),
        ("concat((a, b))", 1, "may differ only along the axis"),
        ("concat((a, b[0]))", 1, "the same number of axes, not MxK and N"),
        ("reshape(a @ b, (-1, -1))", 1, "only one size can be -1"),
        ("reshape(a @ b, (-2, 3))", 1, "the size -2 is negative"),
        ("reshape(a @ b, (3, 4))", 1, "the one has M*N elements, and the other 12"),
        ("reshape(a @ b, (K, -1))", 1, "K, the product of the other sizes, must be a factor"),
        ("reshape(a @ b, (M, K))", 1, "cannot reshape MxN to MxK"),
        ("reshape(a @ b, (M // K, -1))", 19, "'//' divides by a static size"),
        ("reshape(a, b)", 12, "a tuple of sizes"),
        ("transpose(a @ b, (0,))", 1, "an order of all 2 axes"),
        ("broadcast_to(a, b.shape)", 1, "only a static 1 broadcasts"),
        ("b * a.shape[2]", 13, "there is no axis 2"),
        ("b * a.shape", 3, "'*' takes arrays, and is given a tuple"),
        ("h = (a, b)", 5, "a result is an array"),
        ("(a @ b)[" + "None," * 15 + "]", 8, "17 axes"),
    ],
)
def test_caret_points_at_the_fault(program, column, message):
    first, source, caret = refusal(program, *MATRICES).splitlines()
    assert f"column {column}: " in first
    assert message in first
    assert caret.index("^") - source.index(program[:50]) == column - 1


def test_long_expression_is_shown_around_the_fault():
    _, source, caret = refusal("a + " * 500 + "$" + " + a" * 500, "a=f32").splitlines()
    assert len(source) < 140
    assert source[caret.index("^")] == "$"


@pytest.mark.parametrize(
    ("program", "operands", "parts"),
    [
        ("a @ b", "a=3x4xf32 b=5x6xf32", ["4 (axis 1 of 'a', which is 3x4)", "5 (axis 0 of 'b'"]),
        ("a @ b", "a=MxKxf32 b=JxNxf32", ["K (axis 1 of 'a'", "J (axis 0 of 'b'", "one name"]),
        ("a @ b", "a=MxKxf32 b=8xNxf32", ["K (axis 1 of 'a'", "8 (axis 0 of 'b'"]),
        ("a @ b", "a=Mx1xf32 b=KxNxf32", ["1 (axis 1 of 'a'", "K (axis 0 of 'b'"]),
        ("a @ b", "a=2x3x4xf32 b=5x4x6xf32", ["2 (axis 0 of 'a'", "5 (axis 0 of 'b'"]),
        ("a @ b.T + c", "a=MxKxf32 b=NxKxf32 c=Mxf32", ["N (axis 0 of 'b'", "M (axis 0 of 'c'"]),
        ("a + c", "a=MxNxf32 c=0xf32", ["N (axis 1 of 'a'", "0 (axis 0 of 'c'"]),
        ("a.T", "a=BxMxNxf32", ["BxMxN", "'.mT'"]),
        ("a.mT", "a=Nxf32", ["needs a matrix"]),
        ("a @ b", "a=4000000000x1xf32 b=1x4000000000xf32", ["too large"]),
    ],
)
def test_sizes_that_disagree_are_named(program, operands, parts):
    message = refusal(program, *operands.split())
    assert [part for part in parts if part not in message] == []


@pytest.mark.parametrize(
    ("operands", "message"),
    [
        ("a", "write name=VALUE"),
        ("a=", "write name=VALUE"),
        ("=f32", "write name=VALUE"),
        ("a=MxNxf64", "f64 is not supported; the types are"),
        ("a=w.npy:u16", "u16 is not supported; the types are"),
        ("a=mxnxf32", "'m' is no size"),
        ("a=-3x4xf32", "'-3' is no size"),
        ("a=3xxf32", "'' is no size"),
        ("a=?x4xf32", "need names"),
        ("a=3x4", "no type, number or existing file"),
        ("a=0,5", "no type, number or existing file"),
        ("a=99999999999999999999xf32", "too large"),
        ("a=4294967296x4294967296xf32", "too large"),
        ("a=" + "1x" * 17 + "f32", "17 dimensions"),
        ("a=f32 a=f32", "'a' is given twice"),
        ("a=f32 b=f32 c=1", "does not use 'b' and 'c'"),
        ("a=Nxf32 --pack a", "--pack takes a matrix"),
        ("a=MxNxf32 --pack w", "'w', which is no operand"),
        ("a=f32 --function main", "an expression has none"),
    ],
)
def test_bad_operand(operands, message):
    assert message in refusal("relu(a)", *operands.split())


@pytest.mark.parametrize(
    ("program", "message"),
    [
        pytest.param(" ", "the program is empty", id="blank"),
        pytest.param("(" * 4000 + "a" + ")" * 4000, "nested more than 200", id="parentheses"),
        pytest.param("relu(" * 2000 + "a" + ")" * 2000, "nested more than 200", id="calls"),
        pytest.param("a + " + "-" * 8000 + "a", "nested more than 200", id="signs"),
        pytest.param("a[" * 2000 + "0" + "]" * 2000, "nested more than 200", id="brackets"),
        pytest.param("a" + "**1" * 2000, "nested more than 200", id="powers"),
        pytest.param("t = (1,);" + "t = t + t;" * 60 + "a", "at most 1024 items", id="tuple"),
        pytest.param("n = N;" + "n = n * n;" * 60 + "a[:n]", "too long a formula", id="formula"),
        pytest.param("a" + "+a" * 50000, "too long", id="sum"),
        pytest.param("model.onnx", "cannot read 'model.onnx'", id="onnx"),
    ],
)
def test_limits(program, message):
    assert message in refusal(program, "a=Nxf32")


def test_expression_at_the_limits_is_accepted():
    program = "(" * 199 + "a" + ")" * 199 + "+a" * 3800
    assert epifuse("compile", program, "a=Nxf32", *LINALG).stdout.count("arith.addf") == 3800


def test_run_names_the_data_that_disagrees(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((3, 4), np.float32))
    np.save(tmp_path / "b.npy", np.ones((5, 6), np.float32))
    message = epifuse("run", "a @ b", "a=a.npy", "b=b.npy", cwd=tmp_path, status=2).stderr
    assert "of 'a', which is 3x4" in message
    assert "of 'b', which is 5x6" in message


def test_run_needs_data():
    assert "'a' has no data" in epifuse("run", "relu(a)", "a=Nxf32", status=2).stderr
