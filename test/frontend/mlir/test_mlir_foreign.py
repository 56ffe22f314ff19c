"""Ops that MLIR 22 or the later passes lack: IREE's, those of older releases, and some of math."""

from pathlib import Path

import numpy as np
import pytest

import epifuse as library
from support import Machine, assert_same_bits, chain, epifuse, random_array, run_program

OLDER = Path(__file__).with_name("inputs") / "older.mlir"
# The operands' shapes, and the results.
FUNCTIONS = {
    "products": ([(7, 5), (4, 5)], lambda a, b: (chain(a, b.T), chain(a.T, a))),
    "batches": ([(2, 3, 5)], lambda a: (chain(a, a.mT), chain(a.mT, a))),
    "elements": ([(4,)], lambda x: [np.clip(abs(x) * np.float32(3), 0.5, 2) + x]),
    "reshapes": ([(4, 6)], lambda x: (x.reshape(2, 2, 6), x.reshape(8, 3))),
    "buffers": ([(4,)], lambda x: [-x.reshape(2, 2)]),
}


def saved(folder, text):
    path = folder / "program.mlir"
    path.write_text(text)
    return path


@pytest.mark.parametrize("name", FUNCTIONS)
def test_older_spellings(name, rng):
    shapes, function = FUNCTIONS[name]
    arrays = [random_array(rng, *shape) for shape in shapes]
    results = library.compile(OLDER, function=name)(*arrays)
    results = results if isinstance(results, tuple) else [results]
    for actual, expected in zip(results, function(*arrays), strict=True):
        assert_same_bits(actual, expected)


def test_what_only_looks_like_an_older_op_stays(tmp_path):
    text = """// util.func, and tensor.expand_shape
    func.func @util.func(%arith.maxf: tensor<2xf32>) -> tensor<2xf32> {
      return %arith.maxf : tensor<2xf32> loc("linalg.matmul_transpose_b")
    }"""
    x = np.float32([1, 2])
    assert_same_bits(library.compile(saved(tmp_path, text), function="util.func")(x), x)


def test_a_cast_from_an_aliased_type_is_not_an_older_one(tmp_path):
    text = """!buffer = memref<2xf32>
    func.func @f(%x: !buffer) -> tensor<2xf32> {
      %y = bufferization.to_tensor %x restrict : !buffer to tensor<2xf32>
      %z = arith.negf %y : tensor<2xf32>
      return %z : tensor<2xf32>
    }"""
    x = np.float32([1, 2])
    assert_same_bits(run_program(saved(tmp_path, text), {"arg0": x}), -x)


def with_views(body, globals=""):
    return f"""{globals}
    util.func public @f(%view: !hal.buffer_view) -> !hal.buffer_view {{
      %x = hal.tensor.import %view "x" : !hal.buffer_view -> tensor<2x2xf32>
      {body}
      %result = hal.tensor.export %y "y" : tensor<2x2xf32> -> !hal.buffer_view
      util.return %result : !hal.buffer_view
    }}"""


def attention(key="n, k", more=""):
    maps = ", ".join(
        f"affine_map<(m, d, k, n) -> ({each})>" for each in ["m, k", key, "n, d", "", "m, d"]
    )
    return with_views(f"""%one = arith.constant 1.0 : f32
      %y = iree_linalg_ext.attention {{indexing_maps = [{maps}] {more}}}
        ins(%x, %x, %x, %one : tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>, f32)
        outs(%x : tensor<2x2xf32>) -> tensor<2x2xf32>""")


def test_attention_has_the_bits_of_the_expression(tmp_path, rng):
    x = random_array(rng, 2, 2)
    expected = library.compile("attention(x, x, x, scale=1.0)")(x[None])[0]
    assert_same_bits(library.compile(saved(tmp_path, attention()))(x), expected)


REFUSALS = {
    "parameters": (
        with_views(
            "%y = util.global.load @w : tensor<2x2xf32>",
            'util.global private @w = #flow.parameter.named<"model"::"w"> : tensor<2x2xf32>',
        ),
        "without external parameters",
    ),
    "state": (with_views("util.global.store %x, @w : tensor<2x2xf32>"), "nor keep state"),
    "two types": (
        with_views("""%z = hal.tensor.import %view : !hal.buffer_view -> tensor<4xf32>
          %y = arith.negf %x : tensor<2x2xf32>"""),
        "always as one type",
    ),
    "transposed keys": (attention(key="k, n"), "without transposed operands"),
    "causal": (attention(more=", is_causal = true"), "further attributes"),
    "runs": (
        with_views("%y = tensor.expand_shape %x [[0, 7]] : tensor<2x2xf32> into tensor<2x2xf32>"),
        "a run of the result's axes",
    ),
    "sizes that a cast has hidden": (
        """func.func @f(%x: tensor<4xf32>, %w: tensor<3xf32>, %y: tensor<9xf32>) -> tensor<9xf32> {
          %open = tensor.cast %x : tensor<4xf32> to tensor<?xf32>
          %z = linalg.conv_1d ins(%open, %w : tensor<?xf32>, tensor<3xf32>)
                              outs(%y : tensor<9xf32>) -> tensor<9xf32>
          return %z : tensor<9xf32>
        }""",
        "program.mlir:3:16: slice along dimension 2 runs out-of-bounds",
    ),
    "torch": ("func.func @f(%x: !torch.vtensor<[2],f32>) { return }", "--compile-to=input"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_refusals(name, tmp_path):
    text, words = REFUSALS[name]
    assert words in epifuse("explain", saved(tmp_path, text), status=2).stderr


def elementwise(folder, names, kind, operands="%x"):
    array = f"tensor<?x{kind}>"
    lines = "".join(f"%{i} = {name} {operands} : {array}\n" for i, name in enumerate(names))
    types = ", ".join([array] * len(names))
    results = ", ".join(f"%{i}" for i in range(len(names)))
    arguments = ", ".join(f"{operand}: {array}" for operand in operands.split(", "))
    return saved(
        folder, f"func.func @f({arguments}) -> ({types}) {{ {lines} return {results} : {types} }}"
    )


def test_functions_that_are_formulas(tmp_path):
    names = "tan asin acos atan sinh cosh asinh acosh atanh exp2 log2 log10".split()  # noqa: SIM905
    x = np.float32([-np.inf, -3, -0.3, 0, 1e-42, 1e-5, 0.7, 0.99999, 1, 1.4, 1.5, 80, np.nan])
    kernel = library.compile(elementwise(tmp_path, [f"math.{name}" for name in names], "f32"))
    for name, actual in zip(names, kernel(x), strict=True):
        with np.errstate(all="ignore"):
            exact = getattr(np, name)(x.astype(np.float64))
        np.testing.assert_allclose(actual, exact, rtol=8 * 2**-23, atol=2**-149, err_msg=name)


def test_functions_with_exact_results(tmp_path):
    kernel = library.compile(
        elementwise(tmp_path, ["math.log2", "math.trunc", "math.round"], "f32")
    )
    exponents = np.arange(-149, 128, dtype=np.float32)
    assert_same_bits(kernel(np.exp2(exponents.astype(np.float64)).astype(np.float32))[0], exponents)
    x = np.float32([-2.5, -0.3, 0.49999997, 0.5, 1.7, 2**23 + 1, np.inf])
    logarithms, truncated, rounded = kernel(x)
    assert_same_bits(truncated, np.trunc(x))
    assert_same_bits(rounded, np.float32([-3, -0.0, 0, 1, 2, 2**23 + 1, np.inf]))
    assert logarithms[-1] == np.inf


@pytest.mark.parametrize("machine", [None, Machine("riscv32", 128)], ids=str)
def test_divisions_that_round_down_and_up(machine, tmp_path):
    x, y = (grid.ravel() for grid in np.meshgrid([-7, -6, 0, 1, 6, 7 << 40], [-3, -1, 2, 3]))
    path = elementwise(tmp_path, ["arith.floordivsi", "arith.ceildivsi"], "i64", "%x, %y")
    down, up = run_program(path, {"arg0": x, "arg1": y}, machine, results=2)
    assert_same_bits(down, x // y)
    assert_same_bits(up, -(-x // y))


def test_a_list_of_sizes_is_data_and_a_shape(tmp_path, rng):
    text = """
    #same = affine_map<(i) -> (i)>
    func.func @f(%x: tensor<?x6xf32>) -> (tensor<?x3xf32>, tensor<2xi64>) {
      %c0 = arith.constant 0 : index
      %two = arith.constant dense<2> : tensor<1xi64>
      %three = arith.constant dense<3> : tensor<1xi64>
      %six = arith.constant 6 : i64
      %0 = tensor.dim %x, %c0 : tensor<?x6xf32>
      %1 = arith.index_cast %0 : index to i64
      %2 = tensor.from_elements %six, %1 : tensor<2xi64>
      %3 = tensor.extract_slice %2[1] [1] [1] : tensor<2xi64> to tensor<1xi64>
      %4 = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel"]}
          ins(%3 : tensor<1xi64>) outs(%two : tensor<1xi64>) {
      ^bb0(%a: i64, %b: i64):
        %product = arith.muli %a, %b : i64
        linalg.yield %product : i64
      } -> tensor<1xi64>
      %5 = tensor.concat dim(0) %4, %three : (tensor<1xi64>, tensor<1xi64>) -> tensor<2xi64>
      %6 = tensor.reshape %x(%5) : (tensor<?x6xf32>, tensor<2xi64>) -> tensor<?x3xf32>
      return %6, %5 : tensor<?x3xf32>, tensor<2xi64>
    }"""
    x = random_array(rng, 5, 6)
    reshaped, shape = library.compile(saved(tmp_path, text))(x)
    assert_same_bits(reshaped, x.reshape(10, 3))
    assert shape.tolist() == [10, 3]
