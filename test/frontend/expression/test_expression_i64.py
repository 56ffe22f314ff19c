"""i64 is exact from a file to a result, although a double is not."""

from fractions import Fraction

import numpy as np
import pytest
from safetensors.numpy import save_file

import epifuse
import support
from support import DTYPES, Machine, assert_same_bits, random_array, run_program

LEAST, GREATEST = -(2**63), 2**63 - 1
LONG = np.int64([0, -1, 2**31, -(2**31) - 1, 2**53 + 1, -(2**53) - 1, GREATEST, LEAST])
IDENTITY = """func.func @f(%x: tensor<?xi64>, %n: i64) -> (tensor<?xi64>, tensor<i64>) {
  %empty = tensor.empty() : tensor<i64>
  %filled = linalg.fill ins(%n : i64) outs(%empty : tensor<i64>) -> tensor<i64>
  return %x, %filled : tensor<?xi64>, tensor<i64>
}"""


def test_int64_is_i32_in_an_expression_unless_it_is_asked_for():
    ids = np.int64([1, -2])
    assert_same_bits(run_program("ids + 1", {"ids": ids}), np.int32([2, -1]))
    assert_same_bits(run_program("ids + 1", {"ids": (LONG, "i64")}), LONG + 1)


@pytest.mark.parametrize(
    "stored", [LONG.astype(">i8"), np.asfortranarray(LONG.reshape(2, 4)), np.uint64([GREATEST, 3])]
)
def test_layouts_of_files(stored):
    assert_same_bits(run_program("x + 0", {"x": (stored, "i64")}), stored.astype(np.int64))


def test_safetensors_and_printing(tmp_path):
    save_file({"x": LONG[4:], "u": np.uint64([1, 2**63])}, tmp_path / "m.safetensors")
    done = support.epifuse("run", "x - n", "x=m.safetensors:x:i64", "n=0:i64", cwd=tmp_path)
    assert done.stdout == f"out: 4xi64\n{LONG[4:].tolist()}\n"
    done = support.epifuse("run", "u", "u=m.safetensors:u:i64", cwd=tmp_path, status=2)
    assert "in element 1, and i64 holds" in done.stderr


def test_file_that_declares_i64_gets_it(tmp_path):
    path = tmp_path / "identity.mlir"
    path.write_text(IDENTITY)
    number = 2**62 + 1
    command = run_program(path, {"arg0": LONG, "arg1": number}, results=2)
    for array, scalar in command, epifuse.compile(path)(LONG, number):
        assert_same_bits(array, LONG)
        assert_same_bits(scalar, np.int64(number))


def test_arithmetic(rng):
    x, y = (
        np.concatenate([LONG, random_array(rng, 30, kind="i64")]),
        random_array(rng, 38, kind="i32"),
    )
    program = (
        f"x * y - 3, x ** 3, where(x == {2**53 + 1}, y, x), where(x > {LEAST}, x, {GREATEST}), "
        "x - (2**63 - 1), x + 3**39 * 2, maximum(x, y), x[::2] @ y[::2]"
    )
    right = eval(program, {"where": np.where, "maximum": np.maximum, "x": x, "y": y})
    for ours, expected in zip(epifuse.compile(program)(x, y), right, strict=True):
        assert_same_bits(ours, expected)
    assert_same_bits(epifuse.compile("x + 1")(np.tile(x, (3, 1)).T), np.tile(x, (3, 1)).T + 1)


def rounded(integer, bits):
    """To that many significant bits, with ties to even."""
    unit = 2 ** max(abs(integer).bit_length() - bits, 0)
    return float(round(Fraction(integer, unit)) * unit)


@pytest.mark.parametrize("machine", [None, Machine("riscv32", 128)], ids=str)
def test_casts(machine):
    # Each lies just beside a tie of bf16 or f32, which rounding twice would hit.
    ties = [
        (2**bits + odd) << shift for bits in (8, 24) for odd in (1, 3) for shift in range(1, 39)
    ]
    ties += [257 << shift for shift in range(39, 55)]
    integers = [*LONG.tolist(), *(s * (t + d) for t in ties for d in (-1, 0, 1) for s in (1, -1))]
    floats = np.float32([np.nan, np.inf, -np.inf, 2**63, -(2**63), 2**63 - 2**39, 2.5, -3.5, 3e9])
    program = "f32(x), bf16(x), f16(x), i32(x), u8(x), i64(y), i64(u8(y))"
    operands = {"x": (np.int64(integers), "i64"), "y": floats}
    results = iter(run_program(program, operands, machine, results=7))
    for kind, bits in ("f32", 24), ("bf16", 8), ("f16", 11):
        with np.errstate(over="ignore"):
            right = np.float32([rounded(x, bits) for x in integers]).astype(DTYPES[kind])
        assert_same_bits(next(results), right, kind)
    assert_same_bits(next(results), np.clip(integers, -(2**31), 2**31 - 1).astype(np.int32))
    assert_same_bits(next(results), np.clip(integers, 0, 255).astype(np.uint8))
    saturated = [0, GREATEST, LEAST, GREATEST, LEAST, 2**63 - 2**39, 2, -4, 3 * 10**9]
    assert_same_bits(next(results), np.int64(saturated))
    assert_same_bits(next(results), np.clip(saturated, 0, 255))


def test_a_product_becomes_i64_on_a_target_of_32_bits(rng):
    a, b = random_array(rng, 5, 9) * 1e6, random_array(rng, 9, 11) * 1e6
    program = "p = a @ b; n = i64(p); n, f32(n * 3), p + f32(i64(a[:, :1] * 1e6) + 1), "
    program += "i64(i8(p)) * 100000000000"
    p = support.chain(a, b)
    n = np.rint(p).astype(np.int64)
    side = np.rint(a[:, :1] * np.float32(1e6)).astype(np.int64) + 1
    expected = n, np.float32(n * 3), p + np.float32(side), n.clip(-128, 127) * 10**11
    results = run_program(program, {"a": a, "b": b}, Machine("riscv32", 128), results=4)
    for pair in zip(results, expected, strict=True):
        assert_same_bits(*pair)
