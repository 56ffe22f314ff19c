"""A timed experiment: some contenders on some shapes, and the comparisons drawn between them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from . import harness
from .kernels import Kernel, build_shared_object
from .operands import seven_bit_weights
from .options import Options
from .results import PEAK, Column, Row, Table
from .shapes import Shape
from .tables import fill_and_print
from .tools import BenchError, on_all_cores


@dataclass(frozen=True)
class Ours:
    """An epifuse kernel as a contender."""

    name: str
    kernel: Kernel
    threads: int = 1
    static: bool = False
    padding: int = 0
    constant: bool = False  # Whether its weights, which are bytes, are compiled in.

    def kernel_for(self, shape: Shape) -> Kernel:
        if self.constant:
            return self.kernel.with_constants(shape, b=seven_bit_weights(shape))
        return replace(self.kernel, static_shape=shape) if self.static else self.kernel

    def describe(self, library: Path) -> list[str]:
        agreement = "same-bits" if self.kernel.gives_reference_bits else "close"
        return ["epifuse", str(library), str(self.threads), str(self.padding), agreement]


@dataclass(frozen=True)
class Other:
    """A peer or the FMA peak, in the harness's words."""

    name: str
    words: tuple[str, ...]
    peer: str | None = None


@dataclass(frozen=True)
class Experiment:
    key: str
    title: str
    shapes: tuple[Shape, ...]
    ours: list[Ours]
    others: list[Other]
    comparisons: list[Column]
    avx2_only: bool = False


def ratio(title: str, subject: str, *rivals: str) -> Column:
    return Column(title, subject, rivals, "ratio")


def share_of_peak(subject: str) -> Column:
    return Column(f"{subject} /peak", subject, [PEAK], "share")


def apply_options(experiment: Experiment, options: Options) -> Experiment:
    """Takes out the peers that are not wanted, and puts in the variants."""
    others = [other for other in experiment.others if other.peer in (None, *options.peers)]
    present = {item.name for item in others} | {item.name for item in experiment.ours}
    comparisons = [
        replace(column, rivals=rivals)
        for column in experiment.comparisons
        if (rivals := [rival for rival in column.rivals if rival in present])
    ]
    ours = list(experiment.ours)
    for variant in options.variants:
        for usual in experiment.ours:
            name = f"{variant.name} {usual.name}"
            ours.append(replace(usual, name=name, kernel=variant.apply(usual.kernel)))
            comparisons.append(ratio(f"{variant.name} /{usual.name}", name, usual.name))
    shapes = options.shapes or experiment.shapes
    return replace(experiment, shapes=shapes, ours=ours, others=others, comparisons=comparisons)


def prepare(experiment: Experiment, options: Options) -> Callable[[Shape], Row]:
    """Builds the contenders, and returns what measures them on one of the shapes."""
    ours, others = experiment.ours, experiment.others
    program = ours[0].kernel.program
    if "B" not in program.stages[0].result_sizes and any(s.batch > 1 for s in experiment.shapes):
        raise BenchError(f"'{experiment.key}' takes shapes without a batch, as MxKxN")

    # Everything is built first, so that nothing runs beside the timing.
    harness.build(experiment.avx2_only)
    kernels = list({item.kernel_for(shape) for item in ours for shape in experiment.shapes})
    libraries = dict(zip(kernels, on_all_cores(build_shared_object, kernels), strict=True))

    def measure(shape: Shape) -> Row:
        contenders = {item.name: item.describe(libraries[item.kernel_for(shape)]) for item in ours}
        contenders |= {item.name: list(item.words) for item in others}
        return harness.measure(
            program,
            shape,
            contenders,
            seconds=options.seconds,
            rounds=options.rounds,
            threads=max(item.threads for item in ours),
            avx2_only=experiment.avx2_only,
            weights=seven_bit_weights(shape).tobytes() if program.problem == "quantized" else b"",
        )

    return measure


def run_experiment(experiment: Experiment, options: Options) -> Table:
    experiment = apply_options(experiment, options)
    measure = prepare(experiment, options)
    names = [item.name for item in experiment.ours] + [item.name for item in experiment.others]
    columns = [Column(name, name) for name in names] + experiment.comparisons
    table = Table(experiment.key, experiment.title, columns)
    return fill_and_print(table, map(measure, experiment.shapes))
