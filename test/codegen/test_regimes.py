"""The ways of working that only large or very thin products reach."""

import pytest

from harness import DENSE, GATED, LINEAR, Pool, around, build, mkn, tiles_of

packing = pytest.mark.parametrize("pack", ["", "b"], ids=["plain", "packed"])


@packing
def test_bands_and_strips(pack):
    for runner in build(DENSE, "host", pack=pack).runners():
        tiles = tiles_of(runner)
        depth = 4 * tiles.shallow_depth - 3
        rows = max(tiles.shallow_rows, 2 * tiles.band_elements // depth) + 5
        strip = max(tiles.strip_elements // depth // tiles.columns, 1) * tiles.columns
        widths = [*around(strip, 2 * strip), 2 * strip + tiles.lanes + 1, tiles.block_columns + 1]
        runner.sweep(mkn(*((rows, depth, n) for n in widths)))
        runner.sweep(mkn((tiles.block_rows + 1, tiles.block_depth + 1, tiles.columns + 1)))
        runner.sweep(mkn((rows, tiles.block_depth + 1, tiles.block_columns + 1)))


@pytest.mark.parametrize("program", [DENSE, LINEAR], ids=["rows", "columns"])
def test_shallow_blocks(program):
    for runner in build(program, "host").runners():
        tiles = tiles_of(runner)
        heights = [tiles.stream_rows + 1, tiles.shallow_rows // 3, *around(tiles.shallow_rows)]
        depths = [*around(tiles.shallow_depth), 2 * tiles.shallow_depth + 1]
        runner.sweep(mkn(*((m, k, 9 * tiles.columns + 3) for m in heights for k in depths)))


@pytest.mark.parametrize("program", [DENSE, GATED], ids=["one", "gated"])
@pytest.mark.parametrize("target", ["x86-64-v3", "x86-64-v4", "aarch64"])
def test_the_first_tiles_pack_the_weights(target, program):
    kernel = build(program, target)
    assert "copies(" in kernel.emit("mlir", "--stage", "tiled")
    for runner in kernel.runners():
        tiles = tiles_of(runner)
        rows, depth = tiles.stream_rows + 1, tiles.shallow_depth + 3
        # The last panel is whole, joins the one before it, has its own tile or takes the main one.
        for rest in 0, 3, tiles.lanes + 1, tiles.columns - 1:
            runner.sweep(mkn((rows, depth, 128 + rest)))
        runner.check(runner.random_operands(M=rows, K=depth, N=192), pool=Pool(64))


@pytest.mark.parametrize("program", [DENSE, LINEAR], ids=["rows", "columns"])
@pytest.mark.parametrize("target", ["x86-64-v3", "x86-64-v4", "aarch64"])
def test_dot_products_keep_their_order(target, program):
    for runner in build(program, target).runners():
        lanes = tiles_of(runner).lanes
        counts = [1, *around(lanes, 2 * lanes), 5 * lanes + 3]
        for depth in 31, 32, 33, 39, 47, 48:
            runner.sweep(mkn(*((1, depth, n) for n in counts), *((m, depth, 1) for m in counts)))


def test_weights_whose_rows_are_pages_apart():
    for runner in build(DENSE, "host").runners():
        tiles = tiles_of(runner)
        for m in 3, 4, *around(tiles.rows, 2 * tiles.rows), tiles.stream_rows:
            for k in around(32, 64):
                runner.check(runner.random_operands(M=m, K=k, N=1024))
