"""Products with very few rows or columns, and batches of tiny ones, which run as dot products."""

import re

import numpy as np
import pytest

from harness import DENSE, GATED, LINEAR, RESIDUAL, Pool, Program, around, build, mkn, tiles_of
from harness.assembly import k_loops
from support import chain

LEFT_TRANSPOSED = Program(
    "a.T @ b + r", "a=KxM b=KxN r=MxN", "out=MxN", lambda a, b, r: chain(a.T, b) + r
)
BATCHED = Program(
    "a @ b * s", "a=BxHxMxK b=BxHxKxN s=Hx1xN", "out=BxHxMxN", lambda a, b, s: chain(a, b) * s
)
DOTS = Program("a @ b", "a=BxHx1xK b=BxHxKx1", "out=BxHx1x1", chain)
SCORES = Program("a @ b.mT", "a=HxMxK b=HxNxK", "out=HxMxN", lambda a, b: chain(a, b.mT))
BATCH_LAST = Program(
    "transpose(a, (1, 0))[:, None] @ transpose(b, (1, 0))[..., None]",
    "a=KxH b=KxH",
    "out=Hx1x1",
    lambda a, b: chain(a.T[:, None], b.T[..., None]),
)
POSITIONS = Program(
    """
    #all = affine_map<(h, m, n) -> (h, m, n)>
    !array = tensor<?x?x?xf32>
    func.func @kernel(%a: !array {epifuse.name = "a", epifuse.size_names = ["H", "M", "K"]},
                      %b: !array {epifuse.name = "b", epifuse.size_names = ["H", "K", "N"]})
        -> !array {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %zero = arith.constant 0.0 : f32
      %h = tensor.dim %a, %c0 : !array
      %m = tensor.dim %a, %c1 : !array
      %n = tensor.dim %b, %c2 : !array
      %empty = tensor.empty(%h, %m, %n) : !array
      %zeros = linalg.fill ins(%zero : f32) outs(%empty : !array) -> !array
      %sums = linalg.batch_matmul ins(%a, %b : !array, !array) outs(%zeros : !array) -> !array
      %out = linalg.generic
          {indexing_maps = [#all, #all], iterator_types = ["parallel", "parallel", "parallel"]}
          ins(%sums : !array) outs(%empty : !array) {
      ^bb0(%sum: f32, %old: f32):
        %hundred = arith.constant 100 : index
        %i = linalg.index 0 : index
        %j = linalg.index 1 : index
        %k = linalg.index 2 : index
        %0 = arith.muli %i, %hundred : index
        %1 = arith.addi %0, %j : index
        %2 = arith.muli %1, %hundred : index
        %3 = arith.addi %2, %k : index
        %4 = arith.index_cast %3 : index to i32
        %5 = arith.sitofp %4 : i32 to f32
        %6 = arith.addf %sum, %5 : f32
        linalg.yield %6 : f32
      } -> !array
      return %out : !array
    }
    """,
    "a=HxMxK b=HxKxN",
    "out=HxMxN",
    lambda a, b: (
        (sums := chain(a, b))
        + np.tensordot([10000, 100, 1], np.indices(sums.shape), 1).astype(np.float32)
    ),
)

targets = pytest.mark.parametrize(
    "target", ["x86-64-v3", "x86-64-v4", "aarch64", "aarch64-sve", "riscv64"]
)
DEPTHS = [0, 1, 3, 4, 5, 9, 15, 18]


def runners_of(kernel):
    """RVV runs at its shortest and at a long vector length, and SVE at one."""
    return kernel.runners([128, 512] if kernel.target == "riscv64" else [256])


def functions_of(program, target, *options, **keywords):
    """The last part of the name of each function that a kernel's steps are tiled into."""
    tiled = build(program, target, *options, **keywords).emit("mlir", "--stage", "tiled")
    return set(re.findall(r'epifuse\.outline "\S+\.(\w+)"', tiled))


def thin_shapes(lanes):
    """Every count of the few that has a loop of its own, with the many around a vector."""
    counts = [*around(lanes, 2 * lanes), 24, 4 * lanes + 33]
    pairs = [(few, many) for few in (1, 2, 3) for many in counts]
    pairs += [(few, 4 * lanes + 33) for few in range(4, 14)]
    return [(*pair, DEPTHS[number % len(DEPTHS)]) for number, pair in enumerate(pairs)]


@targets
@pytest.mark.parametrize(
    ("program", "pack"),
    [(RESIDUAL, ""), (DENSE, "b"), (LINEAR, ""), (LEFT_TRANSPOSED, "")],
    ids=["plain", "packed", "bT", "aT"],
)
def test_few_rows_or_columns(target, program, pack):
    for runner in runners_of(build(program, target, pack=pack)):
        tiles = tiles_of(runner)
        for few, many, depth in thin_shapes(tiles.lanes):
            runner.sweep(mkn((many, depth, few), (few, depth + 1, many)))
        # A last panel of few columns; more sums than a chunk; rows that lie pages apart.
        runner.sweep(mkn(*((35, 7, 2 * tiles.columns + rest) for rest in (1, 2, 5))))
        runner.sweep(mkn((4100, 3, 1), (1, 3, 4100), (1400, 2, 3), (25, 1024, 1), (1, 1024, 25)))


@pytest.mark.parametrize("target", ["x86-64-v3", "x86-64-v4", "aarch64"])
def test_rows_that_evict_each_other_are_staggered(target):
    for runner in build(LINEAR, target).runners():
        lanes = tiles_of(runner).lanes
        counts = [lanes + 1, 2 * lanes, 3 * lanes, 4 * lanes + 3, 5 * lanes]
        # The lag is nothing, half of K and its most.
        for columns, depth in zip(counts, [7, 37, 1, 512, 533], strict=True):
            runner.check(runner.random_operands(M=1, K=depth, N=columns), strides={"b": [1024]})
        runner.sweep(mkn((1, 1024, 3 * lanes + 1), (3, 1024, 2 * lanes + 1)))


@pytest.mark.parametrize("target", ["x86-64-v3", "x86-64-v4", "aarch64"])
def test_lanes_lie_far_apart_in_a_large_matrix(target):
    """Its halves overlap by nothing, by a few rows and by the most."""
    for runner in build(LINEAR, target).runners():
        runner.sweep(mkn((1, 261, 1072), (1, 261, 1069), (2, 259, 1041), (1, 1024, 1030)))


@pytest.mark.parametrize("target", ["x86-64-v3", "x86-64-v4"])
@pytest.mark.parametrize(("program", "pack"), [(DENSE, "b"), (LINEAR, "")], ids=["packed", "bT"])
def test_few_rows_share_a_transposition(target, program, pack):
    for runner in build(program, target, pack=pack).runners():
        shapes = [(2, 64, 128), (2, 37, 33), (3, 79, 113), (4, 16, 9)]
        for few, depth, many in *shapes, *((few, 135, 65) for few in range(4, 10)):
            runner.sweep(mkn((many, depth, few), (few, depth, many)))
    for runner in build(program.with_static(K=75, N=3), target, pack=pack).runners():
        runner.sweep([{"M": 121}])


@pytest.mark.parametrize(("program", "pack"), [(DENSE, "b"), (LINEAR, "")], ids=["packed", "bT"])
def test_segments_of_rows(program, pack):
    kernel = build(program, "riscv64", "--cpu", "sifive-x280", pack=pack)
    assert "vlsseg4e32.v" in kernel.assembly
    for runner in runners_of(kernel):
        for few, many, depth in thin_shapes(tiles_of(runner).lanes):
            runner.sweep(mkn((many, depth, few), (few, depth + 5, many)))


@pytest.mark.parametrize("target", ["x86-64-v3", "riscv64"])
def test_two_matrices(target):
    for runner in runners_of(build(GATED, target)):
        runner.sweep(mkn((70, 9, 1), (70, 9, 2), (1, 9, 70), (2, 9, 37)))


@pytest.mark.parametrize("target", ["x86-64-v3", "riscv64"])
@pytest.mark.parametrize("columns", [1, 2, 9, 65])
def test_static_columns(target, columns):
    for runner in runners_of(build(DENSE.with_static(K=13, N=columns), target, pack="b")):
        runner.sweep([{"M": rows} for rows in (1, 8, 24, 45)])


@targets
@pytest.mark.parametrize(
    "program", [DOTS, BATCHED, SCORES, BATCH_LAST], ids=["dots", "any", "scores", "batch-last"]
)
def test_batches_of_tiny_products(target, program):
    sizes = [(1, 1)] if program in (DOTS, BATCH_LAST) else [(1, 1), (3, 1), (1, 2), (2, 4)]
    for runner in runners_of(build(program, target)):
        counts = [2, *around(tiles_of(runner).lanes, 16), 300]
        runner.sweep(
            [
                {"B": 1 + number % 3, "H": count, "M": m, "K": DEPTHS[number], "N": n}
                for number, count in enumerate(counts)
                for m, n in sizes
            ]
        )


@pytest.mark.parametrize("target", ["x86-64-v3", "riscv64"])
def test_epilogue_that_reads_its_position(target):
    for runner in runners_of(build(POSITIONS, target)):
        shapes = (40, 1, 1), (40, 3, 1), (2, 50, 2), (2, 1, 50), (2, 50, 65)
        runner.sweep([{"H": h, "M": m, "K": 5, "N": n} for h, m, n in shapes])


@pytest.mark.parametrize(
    ("program", "cases"),
    [
        (LEFT_TRANSPOSED, mkn((3001, 700, 1), (1, 700, 3001), (203, 200, 129))),
        (LINEAR, mkn((3001, 700, 1), (2, 700, 3001), (20, 900, 129))),
        (BATCHED, [{"B": 7, "H": 301, "M": m, "K": 800, "N": 1} for m in (1, 5)]),
    ],
    ids=["aT", "bT", "batch"],
)
def test_on_threads(program, cases):
    for runner in build(program, "x86-64-v3").runners():
        runner.sweep(cases, pool=Pool(3, reverse=True))


@pytest.mark.parametrize("target", ["x86-64-v3", "riscv64"])
def test_plans(target):
    assert functions_of(LEFT_TRANSPOSED.with_static(N=1), target) == {"dots", "sums"}
    assert "dots" in functions_of(DENSE.with_static(K=100, N=1), target, pack="b")
    assert functions_of(DOTS.with_static(B=1, H=99, K=9), target) >= {"batch"}
    # Sizes that rule dot products out cost neither code nor workspace.
    assert "dots" not in functions_of(DENSE.with_static(K=64, N=96), target, pack="b")
    for runner in runners_of(build(DENSE.with_static(M=4, K=16, N=10), target, pack="b")):
        assert runner.workspace_size({}) == 0


def test_ten_columns_fill_the_lanes_of_an_in_order_core():
    program = DENSE.with_static(K=100, N=10)
    assembly = build(program, "riscv64", "--cpu", "spacemit-x60", pack="b").assembly
    loops = [[step.name for step in loop] for loop in k_loops(assembly).values()]
    strided = max((names for names in loops if "vlse32.v" in names), key=len)
    assert sum(name.startswith("vfma") for name in strided) == 10 * strided.count("vlse32.v")
    assert not any(name.startswith("vset") for name in strided)


@targets
def test_transposed_left_matrix_is_copied_in_bands(target):
    assert "left" in functions_of(LEFT_TRANSPOSED, target)
    for runner in runners_of(build(LEFT_TRANSPOSED, target)):
        depth = tiles_of(runner).block_depth
        runner.sweep(mkn(*((m, k, 23) for m in (3, 4, 9, 41) for k in (1, 7, 17))))
        runner.sweep(mkn((7, depth + 3, 23), (1024, 5, 15), (190, depth, 15)))


def test_transposed_left_matrix_without_a_workspace():
    program = Program("a.T @ b", "a=KxM b=KxN", "out=MxN", lambda a, b: chain(a.T, b))
    for runner in build(program, "host", "--max-workspace", "0", pack="b").runners():
        assert runner.workspace_size({"M": 64, "K": 500, "N": 1}) == 0
        runner.sweep(mkn((64, 500, 1), (64, 500, 20)))


@pytest.mark.parametrize("target", ["x86-64-v3", "aarch64"])
def test_streams_at_every_alignment(target):
    """An array that ends with its page starts wherever its width puts it."""
    for runner in build(LEFT_TRANSPOSED, target).runners():
        for rows in range(152, 160):
            operands = runner.random_operands(M=rows, K=11, N=2)
            runner.check(operands, strides={"a": [160]})
        # Short rows of a matrix that exceeds the cache are prefetched.
        runner.sweep(mkn((200, 1501, 1)))


def test_squares_at_every_alignment():
    for runner in build(LINEAR, "x86-64-v4").runners():
        for depth in range(144, 160):
            operands = runner.random_operands(M=1 + depth % 3, K=depth, N=35)
            runner.check(operands, strides={"b": [160]})


@pytest.mark.parametrize("target", ["x86-64-v3", "riscv64"])
def test_batch_of_dot_products_in_any_order(target):
    for runner in runners_of(build(DOTS, target, "--reassociate")):
        for count, depth in (9, 63), (9, 64), (2, 77), (300, 100):
            # Sums of small integers are exact in any order.
            drawn = runner.random_operands(B=1, H=count, K=depth)
            runner.check({name: np.round(value * 4) + 0 for name, value in drawn.items()})
