"""A call that is wrong returns its code and writes nothing."""

import numpy as np
import pytest

from harness import DENSE, RESIDUAL, Layout, Program, Status, build
from support import assert_same_bits, chain

# Enough rows that the kernel wants a workspace to pack `b` in.
SIZES = {"M": 100, "K": 9, "N": 37}


def status_of(runner, call, **changes):
    """Everything is read-only during the call, so any write faults."""
    for buffer in runner.memory.buffers:
        buffer.writable = False
    return Status(runner.invoke("", call.arguments | changes))


def prepared(runner, **sizes):
    return runner.prepare(runner.random_operands(**SIZES | sizes))


def test_invalid_sizes(target):
    with build(DENSE, target).start() as runner:
        call = prepared(runner)
        for size in "MKN":
            for value in -1, -(2**32), -(2**63), 2**62, 2**63 - 1:
                assert status_of(runner, call, **{size: value}) == Status.INVALID_SIZE
                assert runner.workspace_size(SIZES | {size: value}) == runner.size_max
        assert status_of(runner, call, M=-1, K=-1, N=-1) == Status.INVALID_SIZE
        assert status_of(runner, call, M=0, K=-1) == Status.INVALID_SIZE
        huge = 2 ** (runner.pointer_bits // 2)
        assert status_of(runner, call, M=huge, N=huge, out_stride0=huge) == Status.INVALID_SIZE
        if runner.pointer_bits == 32:
            assert status_of(runner, call, M=2**32 + 1) == Status.INVALID_SIZE


def test_missing_pointers(target):
    for pack in "", "b":
        with build(DENSE, target, pack=pack).start() as runner:
            call = prepared(runner)
            for name in "a", "b", "bias", "out":
                assert status_of(runner, call, **{name: None}) == Status.MISSING_POINTER


def test_short_workspace(target):
    with build(DENSE, target).start() as runner:
        call = prepared(runner)
        needed = call.arguments["workspace_bytes"]
        assert needed > 0
        for count in 0, needed - 1:
            assert status_of(runner, call, workspace_bytes=count) == Status.SHORT_WORKSPACE
        assert status_of(runner, call, workspace=None) == Status.MISSING_POINTER


def test_overlapping_rows(target):
    with build(DENSE, target).start() as runner:
        call = prepared(runner)
        for stride in 0, 1, SIZES["N"] - 1, -1:
            assert status_of(runner, call, out_stride0=stride) == Status.OVERLAPPING_ROWS
        # A single row overlaps nothing.
        runner.check(runner.random_operands(M=1, K=3, N=5), strides={"out": [0]})


def test_overlapping_matrices(target):
    program = Program("a @ b", "a=BxMxK b=KxN", "out=BxMxN", chain)
    with build(program, target).start() as runner:
        call = prepared(runner, B=3)
        for stride in 0, SIZES["N"], SIZES["M"] * SIZES["N"] - 1:
            assert status_of(runner, call, out_stride0=stride) == Status.OVERLAPPING_ROWS


def test_result_over_an_operand(target):
    with build(RESIDUAL, target).start() as runner:
        call = prepared(runner, M=9, N=9)
        for name in "a", "b", "bias":
            assert status_of(runner, call, out=call.arguments[name]) == Status.ALIASED_RESULT
        # The residual may be the result, but only element for element.
        changes = {"out": call.arguments["r"], "out_stride0": 10}
        assert status_of(runner, call, **changes) == Status.ALIASED_RESULT


def test_result_over_a_residual_that_is_also_a_matrix(target):
    program = Program("x + x @ w", "x=MxK w=KxK", "out=MxK", lambda x, w: x + chain(x, w))
    with build(program, target).start() as runner:
        call = prepared(runner)
        assert status_of(runner, call, out=call.arguments["x"]) == Status.ALIASED_RESULT
        runner.sweep([SIZES])


@pytest.mark.parametrize("count", [2, 11])
def test_each_of_many_arrays_is_checked(count):
    """Beyond 30 pairs the checks use a table, and beyond 30 arrays they go in batches."""
    numbers = range(count)
    program = Program(
        ", ".join(f"a{i} + r{i}" for i in numbers),
        " ".join(f"a{i}=4 r{i}=Mx4" for i in numbers),
        " ".join(f"out{i}=Mx4" for i in numbers),
        lambda **x: tuple(x[f"a{i}"] + x[f"r{i}"] for i in numbers),
    )
    with build(program, "x86-64-v3").start() as runner:
        runner.sweep([{"M": 0}, {"M": 3}])
        call = runner.prepare(runner.random_operands(M=3))
        given = call.arguments
        in_place = {f"r{i}": given[f"out{i}"] for i in numbers}
        assert runner.invoke("", given | in_place) == Status.OK
        for i in numbers:
            out = f"out{i}"
            for name in out, f"a{i}":
                assert status_of(runner, call, **{name: None}) == Status.MISSING_POINTER
            assert status_of(runner, call, **{f"{out}_stride0": 3}) == Status.OVERLAPPING_ROWS
            for other in f"a{i}", f"out{(i + 1) % count}":
                # The pairs that are allowed do not make up for one that is not.
                changes = in_place | {other: given[out]}
                assert status_of(runner, call, **changes) == Status.ALIASED_RESULT


@pytest.mark.parametrize("count", [3, 33])
def test_a_result_may_overwrite_only_what_has_been_read(count, target):
    numbers = range(count)
    program = Program(
        ", ".join(f"-a{i}" for i in numbers),
        " ".join(f"a{i}=Mx3x4" for i in numbers),
        " ".join(f"out{i}=Mx3x4" for i in numbers),
        lambda **x: tuple(-x[f"a{i}"] for i in numbers),
    )
    with build(program, target).start() as runner:
        call = runner.prepare(runner.random_operands(M=2))
        given = call.arguments
        ends = sorted({0, 1, count - 4, count - 3, count - 1} & set(numbers))
        pairs = [(i, j, {f"a{i}": given[f"out{j}"]}) for i in ends for j in ends]
        for operand, result, shared in pairs:
            if operand <= result:
                assert runner.invoke("", given | shared) == Status.OK
        twice = dict.fromkeys(["a0", "a1"], given["out2"])
        assert runner.invoke("", given | twice) == Status.OK
        # With one matrix, the stride between matrices does not count.
        assert runner.invoke("", given | twice | {"M": 1, "a1_stride0": 99}) == Status.OK
        assert status_of(runner, call, **twice, a1_stride1=0) == Status.ALIASED_RESULT
        for operand, result, shared in pairs:
            if operand > result:
                assert status_of(runner, call, **shared) == Status.ALIASED_RESULT
            for axis in 0, 1:
                changes = shared | {f"a{operand}_stride{axis}": 0}
                assert status_of(runner, call, **changes) == Status.ALIASED_RESULT


def test_packed_for_other_sizes(target):
    with build(DENSE, target, pack="b").start() as runner:
        operands = runner.random_operands(**SIZES)
        k, n = operands["b"].shape
        wrong = [runner.pack("b", np.ones(s, np.float32)) for s in [(k + 1, n), (k, n - 1), (n, k)]]
        never_packed = [bytes(4096), operands["b"].tobytes()]
        for packed in wrong + never_packed:
            call = runner.prepare(operands, packed={"b": packed})
            assert status_of(runner, call) == Status.WRONG_PACKING


def test_packed_for_another_target(target):
    other = "aarch64" if not target.startswith("aarch64") else "riscv64"
    with build(DENSE, other, pack="b").start() as runner:
        operands = runner.random_operands(**SIZES)
        packed = runner.pack("b", operands["b"])
    with build(DENSE, target, pack="b").start() as runner:
        call = runner.prepare(operands, packed={"b": packed})
        assert status_of(runner, call) == Status.WRONG_PACKING


def test_wrong_calls_to_pack(target):
    with build(DENSE, target, pack="b").start() as runner:
        arguments = runner.prepare_packing("b", np.ones((9, 37), np.float32))
        arguments["packed"].writable = False
        for sizes in {"K": -1}, {"N": -1}, {"K": 2**40, "N": 2**40}, {"N": 2**63 - 1}:
            assert runner.invoke("_pack_b_size", arguments | sizes) == runner.size_max
            assert runner.invoke("_pack_b", arguments | sizes) == Status.INVALID_SIZE
        for name in "b", "packed":
            assert runner.invoke("_pack_b", arguments | {name: None}) == Status.MISSING_POINTER


def test_empty_arrays_may_be_null(target):
    with build(DENSE, target).start() as runner:
        for size, names in ("M", {"a", "out"}), ("K", {"a", "b"}), ("N", {"b", "bias", "out"}):
            operands = runner.random_operands(**SIZES | {size: 0})
            runner.check(operands, Layout("end"))
            assert names <= {buffer.name for buffer in runner.memory.buffers if buffer.is_null}


ASSERTING = """
func.func @f(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %limit = arith.constant 50 : index
  %m = tensor.dim %a, %c0 : tensor<?x?xf32>
  %n = tensor.dim %b, %c1 : tensor<?x?xf32>
  %few = arith.cmpi slt, %m, %limit : index
  cf.assert %few, "too many rows"
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty(%m, %n) : tensor<?x?xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x?xf32>) -> tensor<?x?xf32>
  %y = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x?xf32>)
                     outs(%zeros : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}
"""


def test_shape_assertion(target):
    with build(Program(ASSERTING, "a=MxK b=KxN", "out=MxN", chain), target).start() as runner:
        assert status_of(runner, prepared(runner, M=50)) == Status.SHAPE_ASSERTION
        operands = runner.random_operands(**SIZES | {"M": 49})
        assert_same_bits(runner.run(operands), chain(**operands))
