"""The suites of quantized products check their contenders, and give each goal its figure."""

import numpy as np
import pytest

from epibench import programs, quantized, quantized_rvv, shapes
from epibench.goals import GOALS
from epibench.operands import check_result, compute_result, make_operands
from epibench.options import Options
from epibench.shapes import Shape
from epibench.tools import BUILD, BenchError
from support import quantized_product


def figures(suite, table, shape):
    """What the goals on that table make of one shape."""
    options = Options(
        epifuse=BUILD / "bin/epifuse",
        seconds=0,
        rounds=1,
        peers=("onnxruntime",),
        shapes=(shape,),
        tables=(table,),
        cpus=(),
        variants=(),
    )
    (result,) = suite.measure(options)
    return [goal.measure({table: result}) for goal in GOALS if goal.table == table]


@pytest.mark.unit
@pytest.mark.parametrize("kind", programs.GROUPED)
def test_the_reference_rounds_the_rows_as_the_definition_does(kind):
    operands = make_operands(programs.GROUPED[kind], Shape(5, 96, 7))
    expected = compute_result(programs.GROUPED[kind], operands)
    check_result("exact", quantized_product(operands.a, operands.b, operands.scales), expected)
    weights = operands.b * np.repeat(operands.scales.astype(np.float32), 32, axis=0)
    with pytest.raises(BenchError, match="wrong result"):
        check_result("unrounded", operands.a @ weights, expected)


@pytest.mark.unit
def test_every_modelled_shape_has_a_baseline():
    for kinds in quantized_rvv.BASELINE["cycles"].values():
        assert [list(cycles) for cycles in kinds.values()] == 2 * [[*map(str, shapes.RVV_GROUPED)]]


def test_one_modelled_row_is_right_and_faster_than_ggml():
    ratios = figures(quantized_rvv, "ggml-spacemit-x60", Shape(1, 256, 256))
    assert len(ratios) == 4
    assert min(ratios) > 1


@pytest.mark.parametrize(
    ("table", "shape"), [("grouped-decode", Shape(1, 512, 512)), ("nbits", Shape(3, 64, 40))]
)
def test_a_timed_table_is_right_and_has_the_columns_of_its_goals(table, shape):
    ratios = figures(quantized, table, shape)
    assert len(ratios) == 2
    assert min(ratios) > 0
