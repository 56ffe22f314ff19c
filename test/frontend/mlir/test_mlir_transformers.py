"""The parts of a transformer, as torch-mlir and others write them."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from harness import layers
from support import assert_same_bits, epifuse, random_array, run_program

EXPORTED = Path(__file__).with_name("inputs") / "torch-mlir"

SOFTMAX = """
func.func @f(%x: tensor<?x?x37xTYPE>) -> tensor<?x?x37xTYPE> {
  %y = linalg.softmax dimension(AXIS) ins(%x : tensor<?x?x37xTYPE>)
      outs(%x : tensor<?x?x37xTYPE>) -> tensor<?x?x37xTYPE>
  return %y : tensor<?x?x37xTYPE>
}
"""

# The rows of %x may be as many as those of %like, or one.
BROADCAST = """
#id = affine_map<(i, j) -> (i, j)>
func.func @f(%x: tensor<?x3xf32>, %like: tensor<?xf32>) -> tensor<?x3xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %own = tensor.dim %x, %c0 : tensor<?x3xf32>
  %rows = tensor.dim %like, %c0 : tensor<?xf32>
  %empty = tensor.empty(%rows) : tensor<?x3xf32>
  %y = linalg.generic {indexing_maps = [#id], iterator_types = ["parallel", "parallel"]}
      outs(%empty : tensor<?x3xf32>) {
  ^bb0(%out: f32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %single = arith.cmpi eq, %own, %c1 : index
    %row = arith.select %single, %c0, %i : index
    %element = tensor.extract %x[%row, %j] : tensor<?x3xf32>
    linalg.yield %element : f32
  } -> tensor<?x3xf32>
  return %y : tensor<?x3xf32>
}
"""

VIEWS = """
func.func @f(%x: tensor<?x6xi64>) -> (tensor<?xi64>, tensor<?x2x3xi64>, tensor<?x9xi64>) {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %seven = arith.constant 7 : i64
  %n = tensor.dim %x, %c0 : tensor<?x6xi64>
  %column = tensor.extract_slice %x[0, 4] [%n, 1] [1, 1] : tensor<?x6xi64> to tensor<?xi64>
  %shape = tensor.from_elements %n, %c2, %c3 : tensor<3xindex>
  %split = tensor.reshape %x(%shape) : (tensor<?x6xi64>, tensor<3xindex>) -> tensor<?x2x3xi64>
  %padded = tensor.pad %x low[2, 0] high[1, 3] {
  ^bb0(%i: index, %j: index):
    tensor.yield %seven : i64
  } : tensor<?x6xi64> to tensor<?x9xi64>
  return %column, %split, %padded : tensor<?xi64>, tensor<?x2x3xi64>, tensor<?x9xi64>
}
"""

RESULTS = """
func.func @f(%x: tensor<?xf32>) -> (tensor<?xf32>, tensor<?xf32>, tensor<?xf32>) {
  %0 = arith.negf %x : tensor<?xf32>
  %1 = math.cbrt %x : tensor<?xf32>
  %2 = math.absf %x : tensor<?xf32>
  return %0, %1, %2 : tensor<?xf32>, tensor<?xf32>, tensor<?xf32>
}
"""

COMPARISON = """
func.func @f(%x: tensor<?xf32>) -> tensor<?xf32> {
  %bound = arith.constant 0.1 : f64
  %y = linalg.map ins(%x : tensor<?xf32>) outs(%x : tensor<?xf32>) (%in: f32, %out: f32) {
    %wide = arith.extf %in : f32 to f64
    %holds = arith.cmpf PREDICATE, %wide, %bound : f64
    %number = arith.uitofp %holds : i1 to f32
    linalg.yield %number : f32
  }
  return %y : tensor<?xf32>
}
"""


def saved(folder, text):
    path = folder / "program.mlir"
    path.write_text(text)
    return path


def run(program, *arrays, **options):
    return run_program(program, {f"arg{i}": array for i, array in enumerate(arrays)}, **options)


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def layer_norm(x, gain, bias):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * gain + bias


def attention(q, k, v):
    scores = q @ k.swapaxes(-1, -2) / 2
    return softmax(np.where(np.tri(q.shape[-2], dtype=bool), scores, -np.inf)) @ v


IDS = np.int64([[4, 0, 2], [1, 0, 0]])
# The operands, as shapes or as arrays, and the function.
CASES = {
    "layer_norm": ([(2, 5, 40), (40,), (40,)], layer_norm),
    "embedding": ([IDS, (5, 4), (16, 4)], lambda ids, table, places: table[ids] + places[:3]),
    "index": ([(5, 4), IDS - 2], lambda x, ids: x[ids]),
    "masked_softmax": (
        [(2, 3, 3), IDS],
        lambda x, mask: softmax(np.where(mask[:, None] == 0, -np.inf, x)),
    ),
    "attention": ([(3, 2, 35, 4)] * 3, attention),
    "argmax": ([(5, 37)], lambda x: x.argmax(-1)),
    "pad": ([(2, 5)], lambda x: np.pad(x, ((0, 0), (1, 2)), constant_values=1.5)),
}


@pytest.mark.parametrize("name", CASES)
def test_what_torch_mlir_writes(name, rng):
    given, function = CASES[name]
    arrays = [x if isinstance(x, np.ndarray) else random_array(rng, *x) for x in given]
    exact = function(*(x.astype(np.float64) if x.dtype == np.float32 else x for x in arrays))
    np.testing.assert_allclose(run(EXPORTED / f"{name}.mlir", *arrays), exact, atol=2e-6, rtol=0)


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[pytest.mark.slow] * (x == "attention")) for x in CASES]
)
def test_the_reference_agrees(name):
    report = json.loads(epifuse("verify", EXPORTED / f"{name}.mlir", "--json").stdout)
    assert report["machines"][0]["cases"] > 20


def test_an_embedding_refuses_what_pytorch_refuses(rng):
    tables = random_array(rng, 5, 4), random_array(rng, 16, 4)
    for ids, message in (IDS + 1, "range"), (IDS - 1, "range"), (np.tile(IDS, 6), "assertion"):
        with pytest.raises(AssertionError, match=f"(?s)exit status 2.*{message}"):
            run(EXPORTED / "embedding.mlir", ids, *tables)


def test_other_arithmetic_in_f64_is_refused(tmp_path):
    text = (EXPORTED / "layer_norm.mlir").read_text()
    changed = re.sub(r"arith.mulf(.*: f64)", r"arith.divf\1", text)
    assert changed != text
    assert "f64" in epifuse("explain", saved(tmp_path, changed), status=2).stderr


@pytest.mark.parametrize(("axis", "kind"), [(2, "f32"), (1, "f32"), (2, "f16")])
def test_softmax_has_the_bits_of_the_expression(axis, kind, tmp_path, rng):
    x = random_array(rng, 2, 5, 37, kind=kind)
    program = saved(tmp_path, SOFTMAX.replace("AXIS", str(axis)).replace("TYPE", kind))
    assert_same_bits(run(program, x), layers.softmax(x.astype(np.float32), axis).astype(x.dtype))


@pytest.mark.parametrize("rows", [1, 4])
def test_a_size_that_is_tested_for_one_broadcasts(rows, tmp_path, rng):
    x = random_array(rng, rows, 3)
    result = run(saved(tmp_path, BROADCAST), x, random_array(rng, 4))
    assert_same_bits(result, np.broadcast_to(x, (4, 3)))


def test_views_of_i64(tmp_path, rng):
    x = random_array(rng, 5, 6, kind="i64")
    expected = x[:, 4], x.reshape(5, 2, 3), np.pad(x, ((2, 1), (0, 3)), constant_values=7)
    for pair in zip(run(saved(tmp_path, VIEWS), x, results=3), expected, strict=True):
        assert_same_bits(*pair)


def test_results_are_chosen_by_name_or_position(tmp_path, rng):
    program, x = saved(tmp_path, RESULTS), random_array(rng, 9)
    assert "math.cbrt" in epifuse("explain", program, status=2).stderr
    magnitude, negated = run(program, x, options=["--output", "out2", "--output", "0"], results=2)
    assert_same_bits(magnitude, abs(x))
    assert_same_bits(negated, -x)
    for outputs, message in (
        (["3"], "'out0', 'out1'"),
        (["y"], "no result"),
        (["0", "out0"], "twice"),
    ):
        words = [word for output in outputs for word in ("--output", output)]
        assert message in epifuse("explain", program, *words, status=2).stderr


@pytest.mark.parametrize(
    ("predicate", "test"),
    [
        ("ogt", np.greater),
        ("oge", np.greater_equal),
        ("olt", np.less),
        ("ole", np.less_equal),
        ("oeq", np.equal),
        ("une", np.not_equal),
    ],
)
def test_a_comparison_in_f64_is_exact(predicate, test, tmp_path):
    nearest = np.float32(0.1)
    x = np.float32([np.nextafter(nearest, -1), nearest, np.nextafter(nearest, 1), np.nan])
    result = run(saved(tmp_path, COMPARISON.replace("PREDICATE", predicate)), x)
    assert_same_bits(result, test(x.astype(np.float64), 0.1).astype(np.float32))
