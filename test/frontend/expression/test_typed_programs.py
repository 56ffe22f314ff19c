"""The rules for types in expressions, operands and MLIR files, against NumPy."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

from support import (
    DTYPES,
    Machine,
    assert_same_bits,
    chain,
    dequant,
    epifuse,
    random_array,
    run_program,
    saturate,
    wrapping_product,
)

BF16 = DTYPES["bf16"]


def f32(x):
    return np.asarray(x).astype(np.float32)


def i32(x):
    return np.asarray(x).astype(np.int32)


def steps_of(*words):
    """How many right-hand matrices each step of the kernel has."""
    explanation = json.loads(epifuse("explain", *words, "--json").stdout)
    return [step.get("products", 0) for step in explanation["steps"]]


RULES = {
    "u + u": lambda u, **_: i32(u) * 2,
    "i * i * 3": lambda i, **_: i * i * 3,
    "-s": lambda s, **_: -i32(s),
    "u - (100 + 28)": lambda u, **_: i32(u) - 128,
    "u / s": lambda u, s, **_: f32(u) / f32(s),
    "u + 1.0": lambda u, **_: f32(u) + 1,
    "s * h": lambda s, h, **_: f32(s) * f32(h),
    "h + b": lambda h, b, **_: f32(h) + f32(b),
    "relu(s) + abs(s) + round(s)": lambda s, **_: np.maximum(i32(s), 0) + abs(i32(s)) + s,
    "clip(i, -5, 9)": lambda i, **_: np.clip(i, -5, 9),
    "fmax(u, s) - minimum(u, s)": lambda u, s, **_: abs(i32(u) - s),
    "(u > s) + (i == i)": lambda u, s, **_: i32(i32(u) > s) + 1,
    "where(h > 0, i, 7)": lambda h, i, **_: np.where(h > 0, i, 7),
    "where(s, h, 2)": lambda s, h, **_: np.where(s != 0, f32(h), 2),
    "sqrt(u)": lambda u, **_: np.sqrt(f32(u)),
    "i8(u)": lambda u, **_: saturate(u, "i8"),
    "u8(s)": lambda s, **_: saturate(s, "u8"),
    "i4(h * 5)": lambda h, **_: saturate(f32(h) * 5, "i4"),
    "i8(round(b * 99))": lambda b, **_: saturate(f32(b) * 99, "i8"),
    "f16(i)": lambda i, **_: i.astype(np.float16),
    "i + i32(16777217)": lambda i, **_: i + 16777217,
    "h.T": lambda h, **_: h,
}


def test_types_of_results(rng):
    kinds = {"u": "u8", "s": "i8", "i": "i32", "h": "f16", "b": "bf16"}
    operands = {name: random_array(rng, 300, kind=kind) for name, kind in kinds.items()}
    results = run_program(", ".join(RULES), operands, results=len(RULES))
    for (expression, reference), result in zip(RULES.items(), results, strict=True):
        with np.errstate(all="ignore"):
            assert_same_bits(result, reference(**operands), expression)


def test_an_integer_is_rounded_once_to_bf16():
    """Through f32, the first two would become a tie and round down."""
    tie = 2**30 + 2**22
    x = np.int32([tie + 1, -tie - 1, tie, tie - 1, 257, 2**31 - 1, -(2**31)])
    up = 2**30 + 2**23
    expected = f32([up, -up, 2**30, 2**30, 256, 2**31, -(2**31)]).astype(BF16)
    assert_same_bits(run_program("bf16(x)", {"x": x}), expected)


@pytest.mark.parametrize("machine", [None, Machine("riscv64", 128), Machine("aarch64")], ids=str)
def test_scalars_of_every_type(machine):
    operands = {"x": f32([1, 2]), "h": (-1.5, "f16"), "b": (3, "bf16")}
    operands |= {"s": (-100, "i8"), "u": (200, "u8"), "i": -70000}
    results = run_program("x * h * b, i32(x) * s * u + i", operands, machine, results=2)
    assert_same_bits(results[0], f32([-4.5, -9]))
    assert_same_bits(results[1], i32([-90000, -110000]))


def test_products_of_every_pairing(rng):
    a, b = random_array(rng, 5, 7, kind="u8"), random_array(rng, 7, 9, kind="i8")
    x, i = random_array(rng, 5, 7), random_array(rng, 7, 9, kind="i32")
    results = run_program(
        "(a - 128) @ b, x @ b, a @ f16(b), a @ i, (a - a) @ b, (b.T - 3) @ a.T",
        {"a": a, "b": b, "x": x, "i": i},
        results=6,
    )
    expected = [
        wrapping_product(i32(a) - 128, b),
        chain(x, b),
        chain(a, b),
        wrapping_product(a, i),
        np.zeros((5, 9), np.int32),
        wrapping_product(i32(b.T) - 3, a.T),
    ]
    for pair in zip(results, expected, strict=True):
        assert_same_bits(*pair)


@pytest.mark.parametrize(
    ("expression", "x", "w", "scales"),
    [
        ("x @ dequant(w, s)", (3, 12), (12, 20), (4, 20)),
        ("x @ dequant(w, s)", (12,), (12, 20), (1, 20)),
        ("x @ dequant(w, s)", (2, 3, 12), (12, 1), (12, 1)),
        ("x @ dequant(w, s)", (2, 3, 12), (2, 12, 20), (2, 3, 20)),
        ("x @ dequant(w.T, s.T)", (3, 12), (20, 12), (20, 2)),
    ],
)
@pytest.mark.parametrize("kind", ["i8", "i4"])
def test_dequant(rng, expression, x, w, scales, kind):
    x, w, s = random_array(rng, *x), random_array(rng, *w, kind=kind), random_array(rng, *scales)
    actual = run_program(expression, {"x": x, "w": (w, kind), "s": s})
    assert_same_bits(actual, chain(x, dequant(w.T, s.T) if ".T" in expression else dequant(w, s)))


@pytest.mark.parametrize(
    ("words", "steps"),
    [
        ("f16(a@b) a=MxKxf16 b=KxNxbf16", [1]),
        ("i8((a-z)@(b-3)*s) a=MxKxu8 b=KxNxi8 z=u8 s=Nxf32", [1]),
        ("x@dequant(w,s) x=MxKxf16 w=KxNxi4 s=GxNxf16", [1]),
        ("x@(w*s) x=MxKxf32 w=KxNxi8 s=Nxf32", [1]),
        ("(x@dequant(g,s))*(x@dequant(u,t)) x=MxKxf32 g=KxNxi4 u=KxNxi4 s=GxNxf32 t=GxNxf32", [2]),
        ("(x@g)*(x@u) x=MxKxf32 g=KxNxf16 u=KxNxf32", [1, 1]),
        ("i8(a@b*s)@c a=MxKxi8 b=KxNxi8 c=NxPxi8 s=f32", [1, 1]),
        ("u8(a@b*s),bf16(a@b) a=MxKxu8 b=KxNxi8 s=f32", [1]),
        ("bf16(maximum(a@b,c)) a=MxKxbf16 b=KxNxbf16 c=MxNxbf16", [1]),
        ("x@(w*s) x=MxKxf32 w=KxNxi4 s=f32", [0, 1]),
        ("(a-z)@(b-y) a=BxMxKxu8 b=BxKxNxu8 z=Bx1x1xi8 y=Bx1xNxi32", [0, 1]),
        ("a@b a=MxKxi32 b=KxNxi32", [0]),
    ],
)
def test_nothing_is_widened_in_memory(words, steps):
    assert steps_of(*words.split()) == steps
    epifuse("verify", *words.split())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("x@dequant(w,s) x=Mx8xf32 w=8x4xi8 s=3x4xf32", "must divide"),
        ("x@dequant(w,s) x=Mx8xf32 w=8x4xi8 s=2x5xf32", "may differ only in their rows"),
        ("x@dequant(w,s) x=Mx8xf32 w=8x4xi32 s=4xf32", "i8 or i4"),
        ("x@dequant(w,s) x=Mx8xf32 w=8x4xi8 s=f32", "GxN or N scales"),
        ("dequant(w,s)@x x=4xNxf32 w=8x4xi8 s=4xf32", "right side of '@'"),
        ("dequant(w,s) w=8x4xi8 s=4xf32", "right side of '@'"),
        ("w+1 w=8x4xi4", "i4 is only for weights"),
        ("a@w a=3x8xi8 w=8x4xi4", "i4 is only for weights"),
        ("w w=8xi4", "i4 is for matrices"),
        ("a+3000000000 a=4xi8", "no i32"),
        ("a a=4xf64", "the types are f32, f16, bf16, i32, i8, u8, i4 and u4"),
        ("a a=300:u8", "from 0 to 255"),
        ("a a=0.5:i32", "holds the integers"),
        ("a a=1e6:f16", "too large for f16"),
    ],
)
def test_errors(words, message):
    assert message in epifuse("explain", *words.split(), status=2).stderr


def test_weights_out_of_range_are_refused(tmp_path):
    np.save(tmp_path / "w.npy", np.int8([[1, -8], [8, 7]]))
    done = epifuse("explain", "x @ w", "x=Mx2xf32", "w=w.npy:i4", status=2, cwd=tmp_path)
    assert "8 in element 2, and i4 holds the integers from -8 to 7" in done.stderr


def test_spellings_of_bf16(tmp_path, rng):
    x = random_array(rng, 3, 5, kind="bf16")
    for stored in x, (x.view(np.uint16), "bf16"), (f32(x), "bf16"), np.asfortranarray(x):
        assert_same_bits(run_program("x", {"x": stored}), x)
    save_file({"x": x, "w": np.int8([[3, -8]])}, tmp_path / "m.safetensors")
    assert_same_bits(run_program("x", {"x": tmp_path / "m.safetensors:x"}), x)
    operands = {"x": f32([2]), "w": (tmp_path / "m.safetensors:w", "i4")}
    assert_same_bits(run_program("x @ w", operands), f32([6, -16]))


def test_results_are_printed_in_their_type():
    printed = epifuse("run", "x * 3, f16(x / 7e8)", "x=700000001").stdout
    assert printed == "out0: i32\n2100000003\nout1: f16\n1\n"


def write_function(folder, arguments, result, body):
    path = folder / "program.mlir"
    parameters = ", ".join(f"%{name}: {kind}" for name, kind in arguments.items())
    path.write_text(f"func.func @f({parameters}) -> {result} {{\n{body}\n}}\n")
    return path


def check_file(path, operands, expected):
    """Right, in one fused step, and in agreement with the scalar reference on special values."""
    named = {f"arg{index}": value for index, value in enumerate(operands)}
    assert_same_bits(run_program(path, named), expected)
    assert steps_of(path) == [1]
    epifuse("verify", path)


@pytest.mark.parametrize(
    ("left", "right", "result"),
    [("f16", "f16", "f32"), ("f16", "f16", "f16"), ("bf16", "bf16", "bf16"), ("f16", "i8", "f16")],
)
def test_mixed_linalg_matmul_sums_in_f32(tmp_path, rng, left, right, result):
    kinds = {"a": f"tensor<?x?x{left}>", "b": f"tensor<?x?x{right}>", "c": f"tensor<?x?x{result}>"}
    body = f"""
      %0 = linalg.matmul ins(%a, %b : {kinds["a"]}, {kinds["b"]}) outs(%c : {kinds["c"]})
          -> {kinds["c"]}
      %1 = arith.mulf %0, %c : {kinds["c"]}
      return %1 : {kinds["c"]}"""
    a, b = random_array(rng, 7, 300, kind=left), random_array(rng, 300, 19, kind=right)
    c = random_array(rng, 7, 19, kind=result)
    expected = chain(a, b, f32(c)).astype(c.dtype) * c
    check_file(write_function(tmp_path, kinds, kinds["c"], body), [a, b, c], expected)


def test_narrow_memrefs(tmp_path, rng):
    kinds = dict.fromkeys("abc", "memref<?x?xbf16>")
    body = """
      linalg.matmul ins(%a, %b : memref<?x?xbf16>, memref<?x?xbf16>) outs(%c : memref<?x?xbf16>)
      return"""
    a, b, c = (random_array(rng, 9, 9, kind="bf16") for _ in range(3))
    expected = chain(a, b, f32(c)).astype(BF16)
    check_file(write_function(tmp_path, kinds, "()", body), [a, b, c], expected)


BYTES = {"a": "tensor<?x?xi8>", "b": "tensor<?x?xi8>", "c": "tensor<?x?xi32>"}


def test_cast_unsigned(tmp_path, rng):
    body = """
      %0 = linalg.matmul {cast = #linalg.type_fn<cast_unsigned>}
          ins(%a, %b : tensor<?x?xi8>, tensor<?x?xi8>) outs(%c : tensor<?x?xi32>) -> tensor<?x?xi32>
      return %0 : tensor<?x?xi32>"""
    a, b, c = (random_array(rng, 9, 9, kind=kind) for kind in ("u8", "u8", "i32"))
    path = write_function(tmp_path, BYTES, BYTES["c"], body)
    check_file(path, [a, b, c], wrapping_product(a, b) + c)


def test_quantized_matmul(tmp_path, rng):
    body = """
      %zb = arith.constant -7 : i32
      %0 = linalg.quantized_matmul ins(%a, %b, %za, %zb : tensor<?x?xi8>, tensor<?x?xi8>, i32, i32)
          outs(%c : tensor<?x?xi32>) -> tensor<?x?xi32>
      return %0 : tensor<?x?xi32>"""
    a, b, c = (random_array(rng, 9, 9, kind=kind) for kind in ("i8", "i8", "i32"))
    path = write_function(tmp_path, BYTES | {"za": "i32"}, BYTES["c"], body)
    check_file(path, [a, b, c, 100], wrapping_product(i32(a) - 100, i32(b) + 7) + c)


def test_dequantization_inside_a_contraction(tmp_path, rng):
    kinds = {"x": "tensor<?x?xf32>", "w": "tensor<?x?xi8>", "s": "tensor<?xf16>"}
    body = """
      %0 = linalg.generic {iterator_types = ["parallel", "parallel", "reduction"],
          indexing_maps = [affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (n)>,
                           affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (m, n)>]}
          ins(%w, %s, %x : tensor<?x?xi8>, tensor<?xf16>, tensor<?x?xf32>)
          outs(%c : tensor<?x?xf32>) {
      ^bb0(%q: i8, %scale: f16, %input: f32, %sum: f32):
        %1 = arith.sitofp %q : i8 to f32
        %2 = arith.extf %scale : f16 to f32
        %3 = arith.mulf %2, %1 : f32
        %4 = arith.mulf %3, %input : f32
        %5 = arith.addf %4, %sum : f32
        linalg.yield %5 : f32
      } -> tensor<?x?xf32>
      return %0 : tensor<?x?xf32>"""
    x, w = random_array(rng, 4, 30), random_array(rng, 11, 30, kind="i8")
    s, c = random_array(rng, 11, kind="f16"), random_array(rng, 4, 11)
    path = write_function(tmp_path, kinds | {"c": kinds["x"]}, kinds["x"], body)
    check_file(path, [x, w, s, c], chain(x, dequant(w.T, s), c))


@pytest.mark.parametrize("kind", ["i8", "i4"])
def test_groups_written_with_expand_shape(tmp_path, rng, kind):
    kinds = {"x": "tensor<?x32xf32>", "w": f"tensor<32x20x{kind}>", "s": "tensor<4x20xf32>"}
    body = f"""
      %groups = tensor.expand_shape %w [[0, 1], [2]] output_shape [4, 8, 20]
          : tensor<32x20x{kind}> into tensor<4x8x20x{kind}>
      %floats = arith.sitofp %groups : tensor<4x8x20x{kind}> to tensor<4x8x20xf32>
      %empty = tensor.empty() : tensor<4x8x20xf32>
      %scales = linalg.broadcast ins(%s : tensor<4x20xf32>) outs(%empty : tensor<4x8x20xf32>)
          dimensions = [1]
      %scaled = arith.mulf %floats, %scales : tensor<4x8x20xf32>
      %weights = tensor.collapse_shape %scaled [[0, 1], [2]]
          : tensor<4x8x20xf32> into tensor<32x20xf32>
      %0 = linalg.matmul ins(%x, %weights : tensor<?x32xf32>, tensor<32x20xf32>)
          outs(%c : tensor<?x20xf32>) -> tensor<?x20xf32>
      return %0 : tensor<?x20xf32>"""
    x, w = random_array(rng, 3, 32), random_array(rng, 32, 20, kind=kind)
    s, c = random_array(rng, 4, 20), random_array(rng, 3, 20)
    path = write_function(tmp_path, kinds | {"c": "tensor<?x20xf32>"}, "tensor<?x20xf32>", body)
    check_file(path, [x, w, s, c], chain(x, dequant(w, s), c))

    np.save(tmp_path / "w.npy", w)
    assert steps_of(path, f"arg1={tmp_path / 'w.npy'}") == [1]
    epifuse("verify", path, f"arg1={tmp_path / 'w.npy'}")


def test_a_file_can_mark_bytes_unsigned(tmp_path):
    marked = "tensor<?xi8> {epifuse.unsigned}"
    path = write_function(tmp_path, {"a": marked}, f"({marked})", "return %a : tensor<?xi8>")
    assert_same_bits(run_program(path, {"arg0": np.array([200, 3])}), np.uint8([200, 3]))
    assert "is given as f16" in epifuse("explain", path, "arg0=Nxf16", status=2).stderr
