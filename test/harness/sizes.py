"""Test sizes, derived from the tiles and blocks that the compiler has planned."""

from .schedule import tiles_of


def around(*sizes):
    return sorted({max(0, size + step) for size in sizes for step in (-1, 0, 1)})


def mkn(*triples):
    return [dict(zip("MKN", triple, strict=True)) for triple in triples]


def _empty(tiles):
    m, n = tiles.rows + 1, tiles.columns + 1
    return mkn((0, 3, n), (m, 3, 0), (m, 0, n), (1, 0, 1), (0, 0, 0))


def _depths(tiles):
    return range(1, 2 * tiles.unroll + 4)


def _row_regimes(tiles):
    """A row count for each way that the kernel may choose to work."""
    return [1, 2, 3, tiles.rows, tiles.rows + 1, 2 * tiles.rows + 1, 8 * tiles.rows + 1]


def _large_weights(tiles, m, n, extra_depth):
    """Too large to be read in place as they are: streamed for a few rows if wide, else packed."""
    return mkn((m, tiles.direct_elements // max(n, 1) + extra_depth, n))


def tile_edges(runner):
    """Every row count, column count and depth at which a register tile starts or ends."""
    tiles, pick = tiles_of(runner), lambda values: int(runner.rng.choice(values))
    cases = _empty(tiles)
    for m in range(1, 2 * tiles.most_rows + 2):
        for n in (pick(range(1, tiles.lanes + 1)), tiles.columns + pick(range(tiles.columns))):
            cases += mkn((m, pick(_depths(tiles)), n))
    vectors = range(tiles.lanes, 2 * tiles.columns + 1, tiles.lanes)
    for n in {*range(1, 9), *around(*vectors)}:
        for m in (pick([1, 2, 3]), pick(_row_regimes(tiles)[3:])):
            cases += mkn((m, pick(_depths(tiles)), n))
    for n in around(*tiles.widths, 2 * max(tiles.widths)):
        cases += mkn(*((m, pick(_depths(tiles)), n) for m in (1, 2, 3)))
    for k in {*_depths(tiles), *around(tiles.lanes, 2 * tiles.lanes)}:
        m = pick(_row_regimes(tiles))
        cases += mkn((1, k, max(tiles.widths) + 1), (m, k, tiles.columns + 1), (m, k, 2))
    for m in {1, 2, 3, *around(tiles.stream_rows), tiles.stream_rows + tiles.rows}:
        for n in around(pick([0, 8 * tiles.columns]) + pick(vectors)):
            cases += _large_weights(tiles, m, n, pick(range(1, tiles.stream_depth + 2)))
    for k in around(tiles.stream_depth, 2 * tiles.stream_depth):
        n = max(tiles.direct_elements // max(k, 4), 8 * tiles.columns) + pick(range(1, 9))
        cases += mkn((pick([1, 2, 3]), k, n))
    return cases


def some_edges(runner, **choices):
    """A few cases of every regime. `choices` has the values to draw any other size from."""
    tiles, pick = tiles_of(runner), lambda values: int(runner.rng.choice(values))
    cases = _empty(tiles)
    depths = [*_depths(tiles), tiles.lanes + 1]
    for m in _row_regimes(tiles):
        widest = max(tiles.widths) if m <= 3 else 2 * tiles.columns
        narrow = pick(range(1, tiles.columns))
        for n in (pick([1, 2, 3]), narrow, tiles.columns, widest + pick([1, narrow])):
            cases += mkn((m, pick(depths), n))
    for m, panels in (pick([1, 2, 3]), 8), (tiles.stream_rows + 1, 2):
        n = panels * tiles.columns + pick(range(tiles.columns))
        cases += _large_weights(tiles, m, n, tiles.stream_depth + 1)
    cases += mkn((1, tiles.block_depth + 1, 5), (tiles.rows + 1, tiles.block_depth + 1, 5))
    return [case | {name: pick(values) for name, values in choices.items()} for case in cases]


def block_edges(runner, *, small_blocks):
    """The edges of the cache blocks. Those of M and N are affordable only if they are small."""
    tiles = tiles_of(runner)
    m, n = tiles.rows + 1, tiles.columns + 1
    cases = mkn((8 * tiles.rows + 1, tiles.block_depth + 1, 3))
    for k in [*around(tiles.block_depth), 2 * tiles.block_depth + 1]:
        cases += mkn((1, k, n), (m, k, n if small_blocks or k == tiles.block_depth + 1 else 3))
    if small_blocks:
        for rows in [*around(tiles.block_rows), 2 * tiles.block_rows + 1]:
            cases += mkn((rows, 3, n), (rows, tiles.block_depth + 1, 2))
        for columns in [*around(tiles.block_columns), 2 * tiles.block_columns + 1]:
            cases += mkn((2, 3, columns), (8 * tiles.rows + 1, 3, columns))
        cases += mkn((tiles.block_rows + 1, tiles.block_depth + 1, tiles.block_columns + 1))
        # A shallow block is wider, and a streamed one is as wide as its partial sums allow.
        for k in 8, 2 * tiles.stream_depth + 1:
            cases += mkn((tiles.stream_rows + 1, k, tiles.block_elements // k + 1))
            cases += mkn((1, k, tiles.stream_sums + 1), (3, k, tiles.stream_sums // 3 + 1))
    return cases
