"""The suite of random shapes and layouts, each against the fastest peer on it."""

import math
import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from statistics import median

from . import programs, timed
from .experiments import Experiment, Ours, apply_options, prepare, ratio
from .kernels import Kernel
from .options import Options
from .results import Column, Row, Table, paired_ratio
from .shapes import Shape
from .tables import fill_and_print
from .tools import BenchError

CASES = 200
WORST = 10
# Keeps a call to a few milliseconds, and so the sweep to about a minute.
_MOST_FLOPS = 1 << 28
_SHARE_OF_SECONDS = 0.1


@dataclass(frozen=True)
class Case:
    shape: Shape
    layout: str  # A key of programs.LAYOUTS.
    pack: bool = False

    def __str__(self) -> str:
        return f"{self.shape} {self.layout}" + (", packed" if self.pack else "")


def _draw_size(generator: random.Random) -> int:
    """Every octave up to 4096 is as likely as any other, and one size in three is round."""
    size = 2 ** generator.uniform(0, 12)
    if generator.random() < 1 / 3:
        unit = 2 ** max(int(math.log2(size)) - 1, 0)
        return int(round(size / unit) * unit)
    return int(size)


def draw_cases(seed: int) -> list[Case]:
    generator = random.Random(seed)
    cases: dict[Case, None] = {}
    while len(cases) < CASES:
        m, k, n = (_draw_size(generator) for _ in range(3))
        shape = Shape(m, k, n)
        (layout,) = generator.choices(list(programs.LAYOUTS), weights=[4, 3, 2, 1])
        case = Case(shape, layout, pack=generator.random() < 1 / 3)
        if shape.flops <= _MOST_FLOPS:
            cases[case] = None
    return list(cases)


def _prepare(case: Case, options: Options) -> Callable[[], Row]:
    kernel = Kernel(options.epifuse, programs.LAYOUTS[case.layout], case.pack)
    peers = timed.all_peers(case.pack, has_vector=1 in (case.shape.m, case.shape.n))
    whole = Experiment("", "", (case.shape,), [Ours("epifuse", kernel)], peers, [])
    experiment = apply_options(whole, replace(options, shapes=()))
    if not experiment.others:
        raise BenchError("this table needs one of oneDNN, OpenBLAS and MKL")
    measure = prepare(experiment, options)

    def measure_against_best() -> Row:
        samples = measure(case.shape).samples
        names = (peer.name for peer in experiment.others)
        best = min(names, key=lambda name: paired_ratio(samples["epifuse"], samples[name]))
        return Row(str(case), f"against {best}", samples | {"best peer": samples[best]})

    return measure_against_best


def race(key: str, title: str, cases: Iterable[Case], options: Options) -> Table:
    """A row for each case, with the peer that does best on it."""
    # Everything is built first, so that nothing runs beside the timing.
    measures = [_prepare(case, options) for case in cases]
    columns = [Column(name, name) for name in ("epifuse", "best peer")]
    columns.append(ratio("epifuse /best", "epifuse", "best peer"))
    for variant in options.variants:
        columns.append(ratio(f"{variant.name} /epifuse", f"{variant.name} epifuse", "epifuse"))
    rows = (measure() for measure in measures)
    return fill_and_print(Table(key, title, columns), rows, label_width=32)


def measure(options: Options) -> Iterator[Table]:
    cases = draw_cases(options.seed)
    if options.shapes:
        cases = [Case(shape, layout) for shape in options.shapes for layout in programs.LAYOUTS]
    brief = replace(options, seconds=options.seconds * _SHARE_OF_SECONDS)
    title = f"`relu(a @ b + bias)` in {len(cases)} shapes and layouts, GFLOPS on one thread"
    table = race("sweep", title, cases, brief)
    ratios = table.values("epifuse /best")
    title = f"The worst {WORST} of seed {options.seed}; the median of all is "
    title += f"{median(ratios.values()):.2f} times the best peer"
    worst = sorted(table.rows, key=lambda row: ratios[row.label])[:WORST]
    yield fill_and_print(Table("worst", title, table.columns), worst, label_width=32)
    yield table
