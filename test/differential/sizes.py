"""Draws the sizes of a call: at the edges of tiles and cache blocks, within a budget of work."""

import math
import re

from harness import around
from harness.program import evaluate

# In multiply-adds. An element of an epilogue counts as this many.
ELEMENT_WORK = 12


def _edges(part, schedules):
    """Static sizes are chosen before there is a schedule, so these start with the usual ones."""
    edges = {"rows": [4, 6, 8, 12], "columns": [4, 8, 16, 24, 32, 64], "depth": [4, 8, 16, 32]}[
        part
    ]
    for tiles in schedules:
        edges += {
            "rows": [
                *(tiles.rows, 2 * tiles.rows, tiles.most_rows, tiles.stream_rows),
                *(tiles.shallow_rows, tiles.block_rows, 2 * tiles.block_rows),
            ],
            "columns": [
                *(tiles.lanes, tiles.columns + tiles.lanes, 2 * tiles.columns, 8 * tiles.columns),
                *(*tiles.widths, tiles.block_columns, 2 * tiles.block_columns),
            ],
            "depth": [
                *(2 * tiles.unroll, tiles.stream_depth, 2 * tiles.stream_depth),
                *(tiles.shallow_depth, tiles.block_depth, tiles.block_depth, 2 * tiles.block_depth),
            ],
        }[part]
    return around(*edges)


def _size(draw, part, schedules, has_rows_steps):
    if part == "batch":
        return draw.weighted({0: 1, 1: 8, 2: 14, 3: 10, 5: 3})
    source = draw.weighted({"empty": 3, "few": 30 if part == "rows" else 12, "edge": 55, "any": 25})
    if source == "edge" and has_rows_steps and draw.chance(0.5):
        # The chains of a sum, and bands of rows.
        return draw.choice(around(32, 48, 64, 96, 192))
    if source == "edge":
        return draw.choice(_edges(part, schedules))
    return {"empty": 0, "few": draw.randint(1, 3), "any": draw.magnitude(4, 400)}[source]


def work_of(expression, sizes):
    def volume(shape):
        # What is beside an empty size may still be walked.
        return math.prod(max(size, 1) for size in evaluate(shape, sizes))

    arrays = [operand.shape for operand in expression.operands.values()]
    written = [
        *expression.results,
        *expression.between,
        *(extents[:-1] for extents in expression.products),
    ]
    weighted = (1, expression.products), (2, arrays), (ELEMENT_WORK, written)
    return sum(weight * volume(shape) for weight, shapes in weighted for shape in shapes)


def _fit_groups(draw, expression, sizes, fixed):
    for depth in expression.groups.values():
        if depth not in fixed:
            counts = [fixed.get(each, 1) for each, its in expression.groups.items() if its == depth]
            # Real groups are a multiple of 8 deep, and some tiles take only those.
            unit = math.lcm(*counts) * draw.choice([1, 1, 8, 16])
            sizes[depth] = -(-sizes[depth] // unit) * unit
    for groups, depth in expression.groups.items():
        counts = [count for count in range(1, sizes[depth] + 1) if sizes[depth] % count == 0]
        usual = [count for count in counts if sizes[depth] // count % 8 == 0]
        sizes[groups] = fixed.get(groups) or draw.choice([*counts, *usual * 3] or [1, 2])


def meet_needs(expression, sizes, fixed=()):
    """Raises sizes until every slice, index and extremum of the program has its elements."""
    for extent, least in expression.needs:
        free = [name for name in re.findall(r"[A-Z]\w*", extent) if name not in fixed]
        while evaluate([extent], sizes)[0] < least:
            sizes[min(free, key=sizes.get)] += 1
    return sizes


def draw_sizes(draw, expression, fixed, budget, schedules=(), *, fills_budget=False):
    """Every size by name, with those of `fixed` as they are."""
    parts = {size: draw.choice(parts) for size, parts in expression.parts.items()}
    free = [size for size, part in parts.items() if size not in fixed and part != "groups"]
    sizes = dict.fromkeys(parts, 1) | fixed
    sizes |= {
        size: _size(draw, parts[size], schedules, "arrays" in expression.features) for size in free
    }
    growing = [size for size in free if parts[size] != "batch"]
    if fills_budget and growing:
        growing = draw.sample(growing, draw.randint(min(2, len(growing)), len(growing)))
        sizes |= {size: max(sizes[size], 1) for size in free}
        # A size that is only sliced away may never add enough work.
        while work_of(expression, sizes) < budget / 2 and max(sizes.values()) < budget:
            size = draw.choice(growing)
            sizes[size] += draw.randint(1, sizes[size])
    # The largest goes last, since it is the one that has reached a cache block.
    while work_of(expression, sizes) > budget and any(sizes[size] > 1 for size in free):
        large = sorted((size for size in free if sizes[size] > 1), key=sizes.get)
        size = draw.choice(large[:-1] or large) if draw.chance(0.9) else large[-1]
        sizes[size] = draw.randint(sizes[size] // 3 or 1, sizes[size] - 1)
    meet_needs(expression, sizes, fixed)
    _fit_groups(draw, expression, sizes, fixed)
    return sizes
