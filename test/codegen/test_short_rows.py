"""Elementwise loops on very many rows of a few elements."""

import pytest

from harness import Pool, Program, build
from harness.assembly import instructions_of

SUM = Program("x * 2 + y", "x=BxMxN y=BxMxN", "out=BxMxN", lambda x, y: x * 2 + y)
BROADCAST = Program(
    "x * row + column", "x=MxN row=N column=Mx1", "out=MxN", lambda x, row, column: x * row + column
)
SHARED_MATRIX = Program("x + y", "x=BxMxN y=MxN", "out=BxMxN", lambda x, y: x + y)


@pytest.mark.parametrize("program", [SUM, BROADCAST, SHARED_MATRIX], ids=["sum", "rows", "matrix"])
def test_values_with_and_without_gaps(distinct_target, program):
    for runner in build(program, distinct_target).runners([128, 512]):
        # A sweep takes each case in another layout, and only some of those are dense.
        runner.sweep([{"B": 2, "M": m, "N": n} for n in range(6) for m in (0, 1, 15, 16, 300)])


@pytest.mark.parametrize("target", ["x86-64-v3", "riscv64"])
@pytest.mark.parametrize("program", [SUM, BROADCAST], ids=["sum", "rows"])
def test_static_rows_on_threads(target, program):
    for runner in build(program.with_static(N=3), target).runners([256]):
        runner.sweep([{"B": 2, "M": m} for m in (1, 40_001, 40_002)], pool=Pool(3, reverse=True))


def test_dense_rows_of_three_fill_whole_vectors():
    steps = instructions_of(build(SUM.with_static(N=3), "x86-64-v3").assembly)
    assert any(step.name == "vmovups" and "ymm" in step.text for step in steps)


def test_vectors_run_down_the_columns_on_rvv():
    def names(columns):
        assembly = build(BROADCAST.with_static(N=columns), "riscv64").assembly
        return {step.name for step in instructions_of(assembly)}

    assert "vsse32.v" in names(3)
    assert "vsse32.v" not in names(32)
