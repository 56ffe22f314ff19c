"""The scalar reference takes every form of MLIR that kernels take, and means the same by it."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from support import assert_same_bits, chain, epifuse, random_array, run_program

INPUTS = Path(__file__).parents[1] / "frontend" / "mlir" / "inputs"
FUNCTIONS = [
    (path.name, function)
    for path in sorted(INPUTS.glob("*.mlir"))
    if not path.name.startswith("tosa")
    for function in re.findall(r"func\.func @(\w+)", path.read_text())
]

STRIDED = """
!a = memref<?x5xf32, strided<[64, 1], offset: 3>>
!b = memref<5x3xf32, strided<[8, 1], offset: ?>>
!c = memref<?x3xf32, strided<[?, 1], offset: ?>>
func.func @f(%a: !a, %b: !b, %c: !c) {
  linalg.matmul ins(%a, %b : !a, !b) outs(%c : !c)
  return
}
"""

POWERS = """
func.func @f(%x: tensor<9xf32>, %scale: tensor<9xf32>) -> tensor<9xf32> {
  %whole = arith.constant dense<EXPONENT> : tensor<9xi64>
  %real = arith.constant dense<EXPONENT.0> : tensor<9xf32>
  %0 = math.fpowi %x, %whole : tensor<9xf32>, tensor<9xi64>
  %1 = math.powf %scale, %real : tensor<9xf32>
  %y = arith.mulf %0, %1 : tensor<9xf32>
  return %y : tensor<9xf32>
}
"""

SCALAR_RESOURCE = """
func.func @f(%x: tensor<?xf32>) -> tensor<?xf32> {
  %k = arith.constant dense_resource<k> : tensor<f32>
  %y = linalg.broadcast ins(%k : tensor<f32>) outs(%x : tensor<?xf32>) dimensions = [0]
  %z = arith.addf %x, %y : tensor<?xf32>
  return %z : tensor<?xf32>
}
{-# dialect_resources: { builtin: { k: "0x0400000000000040" } } #-}
"""

# Most sizes that verify tries for this are not allowed, and would overrun %x.
REGROUPED = """
func.func @f(%x: tensor<?xf32>, %y: tensor<?x64xf32>) -> tensor<?xf32> {
  %flat = tensor.collapse_shape %y [[0, 1]] : tensor<?x64xf32> into tensor<?xf32>
  %z = linalg.add ins(%flat, %x : tensor<?xf32>, tensor<?xf32>) outs(%x : tensor<?xf32>)
      -> tensor<?xf32>
  return %z : tensor<?xf32>
}
"""

# Each reads a buffer that it, or a later op, writes.
OVERWRITING = {
    "left": "linalg.matmul ins(%x, %w : !m, !m) outs(%x : !m)",
    "right": "linalg.matmul ins(%w, %x : !m, !m) outs(%x : !m)",
    "transpose": """
      linalg.transpose ins(%x : !m) outs(%x : !m) permutation = [1, 0]
      linalg.add ins(%x, %w : !m, !m) outs(%x : !m)""",
    "view": """
      %v = memref.cast %x : !m to memref<?x9xf32>
      linalg.matmul ins(%v, %w : memref<?x9xf32>, !m) outs(%x : !m)""",
    "tensor": """
      %old = bufferization.to_tensor %x : !m to tensor<9x9xf32>
      linalg.abs ins(%w : !m) outs(%x : !m)
      %twice = arith.addf %old, %old : tensor<9x9xf32>
      %t = bufferization.to_buffer %twice : tensor<9x9xf32> to !m
      linalg.sub ins(%x, %t : !m, !m) outs(%x : !m)""",
}


def assert_agrees(*arguments):
    (machine,) = json.loads(epifuse("verify", *arguments, "--json").stdout)["machines"]
    assert machine["cases"] > 0
    assert machine["agreement"] == "bit for bit"
    return machine


def saved(folder, text):
    path = folder / "program.mlir"
    path.write_text(text)
    return path


@pytest.mark.parametrize(("file", "function"), FUNCTIONS)
def test_every_form(file, function):
    assert_agrees(INPUTS / file, "--function", function)


def test_fixed_strides_and_offsets(tmp_path, rng):
    program = saved(tmp_path, STRIDED)
    assert_agrees(program)
    np.save(tmp_path / "b.npy", random_array(rng, 5, 3))
    assert_agrees(program, f"arg1={tmp_path / 'b.npy'}")


@pytest.mark.parametrize("exponent", [-8, -3, -1, 0, 1, 2, 3, 6, 7, 8])
def test_powers(exponent, tmp_path):
    assert_agrees(saved(tmp_path, POWERS.replace("EXPONENT", str(exponent))))


def test_resource_of_rank_zero(tmp_path):
    assert_agrees(saved(tmp_path, SCALAR_RESOURCE))


@pytest.mark.parametrize("function", ["fmax", "fmin"])
def test_extrema_of_zeros_and_nans(function):
    # x * 0 is a zero of either sign, and half of the square roots are NaN.
    assert_agrees(f"{function}(x * 0, y * 0)", "x=Nxf32", "y=Nxf32")
    assert_agrees(f"{function}(sqrt(x), sqrt(y))", "x=Nxf32", "y=Nxf32")


def test_sizes_that_disagree_stay_within_the_buffers(tmp_path):
    assert assert_agrees(saved(tmp_path, REGROUPED))["refused"] > 0


@pytest.mark.parametrize("case", OVERWRITING)
def test_an_op_reads_the_old_contents_of_a_buffer(case, tmp_path, rng):
    text = f"!m = memref<9x9xf32> func.func @f(%x: !m, %w: !m) {{ {OVERWRITING[case]}\n return }}"
    program = saved(tmp_path, text)
    assert_agrees(program)
    x, w = random_array(rng, 2, 9, 9)
    expected = {"right": chain(w, x, x), "transpose": x.T + w, "tensor": abs(w) - (x + x)}
    result = run_program(program, {"arg0": x, "arg1": w})
    assert_same_bits(result, expected.get(case, chain(x, w, x)))


@pytest.mark.parametrize("kind", ["bf16", "f16"])
def test_a_narrow_scalar_needs_no_library(kind):
    assert_agrees("x / s", "x=Nxu8", f"s={kind}")
