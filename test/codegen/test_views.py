"""Slices, reshapes, transposes and concatenations, against unmapped pages."""

import numpy as np
import pytest

from harness import AT_END, ELSEWHERE, Layout, Pool, Program, Status, around, build
from support import chain

VLENS = [128, 1024]

SLICES = Program(
    "x[1:, ::2] + 1, x[::-1, -3:], x[-1, 1:-1]",
    "x=MxN",
    "even=(M-1)x((N+1)//2) last=Mx3 inner=(N-2)",
    lambda x: (x[1:, ::2] + 1, x[::-1, -3:], x[-1, 1:-1]),
)
SLICED_FACTORS = Program(
    "a[:, 1::2] @ b[::2, 2:]",
    "a=Mx12 b=12xN",
    "out=Mx(N-2)",
    lambda a, b: chain(a[:, 1::2], b[::2, 2:]),
)
HEADS = Program(
    "transpose(reshape(x @ w, (B, M, 3, 8)), (0, 2, 1, 3))",
    "x=BxMxK w=Kx24",
    "out=Bx3xMx8",
    lambda x, w: chain(x, w).reshape(*x.shape[:2], 3, 8).transpose(0, 2, 1, 3),
)
JOINED = Program(
    "concat((a @ b, -c[:, ::-1], c), axis=-1)",
    "a=MxK b=KxN c=MxW",
    "out=Mx(N+2*W)",
    lambda a, b, c: np.concatenate((chain(a, b), -c[:, ::-1], c), -1),
)


def appending(axis, kind):
    def shape(size):
        return "x".join(size if i == axis else other for i, other in enumerate("BMN")) + f":{kind}"

    return Program(
        f"concat((old, new), axis={axis})",
        f"old={shape('P')} new={shape('S')}",
        f"out={shape('(P+S)')}",
        lambda old, new: np.concatenate((old, new), axis),
    )


def test_slices(distinct_target):
    for runner in build(SLICES, distinct_target).runners(VLENS):
        runner.sweep([{"M": 1 + n % 5, "N": n} for n in [3, 4, *around(8, 32, 64), 259]])


@pytest.mark.parametrize(("m", "n"), [(0, 5), (4, 2), (4, 0)])
def test_a_slice_that_leaves_its_array_is_refused(m, n, distinct_target):
    with build(SLICES, distinct_target).start() as runner:
        runner.memory.clear()
        arguments = {"M": m, "N": n, "workspace": None, "workspace_bytes": 0}
        arguments |= runner.place("x", (m, n), Layout("start"))
        # Nothing may be written.
        for name, shape in SLICES.results.items():
            arguments |= runner.place(name, (8,) * len(shape), Layout())
        count = runner.workspace_size({"M": 8, "N": 8})
        workspace = runner.allocate_bytes("workspace", count, "end", writable=False)
        arguments |= {"workspace": workspace, "workspace_bytes": count}
        assert runner.invoke("", arguments) in (Status.SHAPE_ASSERTION, Status.INVALID_SIZE)


FROM_ROW_3 = """
func.func @f(%x: tensor<?x2xf32>, %y: tensor<?xf32>) -> (tensor<?x2xf32>, tensor<3x2xf32>) {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %y, %c0 : tensor<?xf32>
  %three = tensor.cast %x : tensor<?x2xf32> to tensor<3x2xf32>
  %rows = tensor.extract_slice %x[3, 0] [%n, 2] [1, 1] : tensor<?x2xf32> to tensor<?x2xf32>
  return %rows, %three : tensor<?x2xf32>, tensor<3x2xf32>
}
"""


def test_a_slice_at_the_end_of_an_axis_that_turns_out_static():
    program = Program(FROM_ROW_3, "x=3x2 y=N", "rows=Nx2 all=3x2", lambda x, y: (x[3:], x))
    with build(program, "host").start() as runner:
        runner.sweep([{"N": 0}])
        assert runner.status_of(runner.random_operands(N=1)) == Status.SHAPE_ASSERTION


def test_a_product_reads_slices(distinct_target):
    for runner in build(SLICED_FACTORS, distinct_target).runners(VLENS):
        runner.sweep([{"M": m, "N": n} for m in (0, 1, 13) for n in (2, 3, 18, 67)])


def test_a_product_writes_heads(distinct_target):
    for runner in build(HEADS, distinct_target).runners(VLENS):
        cases = [(1, 1, 5), (2, 7, 3), (3, 49, 9), (0, 2, 2), (2, 0, 2), (2, 2, 0)]
        runner.sweep([dict(zip("BMK", case, strict=True)) for case in cases])


def test_pieces_are_written_side_by_side(distinct_target):
    for runner in build(JOINED, distinct_target).runners(VLENS):
        cases = [
            (1, 3, 17, 1),
            (7, 2, 1, 33),
            (5, 4, 0, 3),
            (5, 4, 3, 0),
            (0, 1, 2, 3),
            (2, 0, 2, 2),
        ]
        runner.sweep([dict(zip("MKNW", case, strict=True)) for case in cases])


@pytest.mark.parametrize(("axis", "kind"), [(0, "i8"), (1, "f32"), (2, "f16"), (2, "i64")])
def test_appending_in_place(axis, kind, distinct_target):
    kernel = build(appending(axis, kind), distinct_target)
    assert kernel.appendable == [("old", "out")]
    lengths = [(5, 1), (0, 3), (9, 2), (4, 0), (1, 33), (0, 0), (2100, 1), (3, 3), (7, 1)]
    with kernel.start() as runner:
        for (p, s), layout in zip(lengths, AT_END + ELSEWHERE, strict=True):
            operands = runner.random_operands(B=2, M=3, N=5, P=p, S=s)
            runner.check(operands, layout)
            runner.check(operands, layout, appends=kernel.appendable, pool=Pool(2))


def test_a_write_to_the_old_part_would_be_found():
    """This program writes the very values that are there, so only the pages can tell."""
    program = Program(
        "concat((abs(old), new))", "old=PxN new=SxN", "out=(P+S)xN", lambda old, new: None
    )
    with build(program, "host").start() as runner:
        operands = {"old": np.ones((3, 4), np.float32), "new": np.ones((1, 4), np.float32)}
        call = runner.prepare(operands, Layout(rows="fenced"))
        call.results[0].keep(operands["old"])
        with pytest.raises(AssertionError, match="SIGSEGV"):
            runner.invoke("", call.arguments)
