"""The suite of narrow types, timed on this machine."""

from collections.abc import Iterator
from pathlib import Path

from . import decode, programs, shapes
from .experiments import Experiment, Other, Ours, ratio, run_experiment
from .kernels import Kernel
from .options import Options
from .results import Table
from .shapes import Shape
from .tools import BenchError, note


def against_onednn(
    key: str, title: str, ours: list[Ours], sizes: tuple[Shape, ...] = shapes.MODEL
) -> Experiment:
    rivals = [
        Other("oneDNN packed", ("onednn", "reordered", "gate-first"), "onednn"),
        Other("oneDNN", ("onednn", "plain", "gate-first"), "onednn"),
    ]
    names = [rival.name for rival in rivals]
    comparisons = [ratio(f"{item.name} /best", item.name, *names) for item in ours]
    return Experiment(key, title, sizes, ours, rivals, comparisons)


def _has_bf16_instructions() -> bool:
    return not {"avx512_bf16", "bf16"}.isdisjoint(Path("/proc/cpuinfo").read_text().split())


def measure(options: Options) -> Iterator[Table]:
    if any(shape.batch > 1 for shape in options.shapes):
        raise BenchError("'low-precision' takes shapes without a batch, as MxKxN")
    if options.wants("quantized"):
        kernel = Kernel(options.epifuse, programs.QUANTIZED, True)
        title = f"`{kernel.program.stages[0].expression}` of u8 and i8, GOPS on one thread"
        yield run_experiment(against_onednn("quantized", title, [Ours("packed", kernel)]), options)
    if "bf16" in options.tables or (options.wants("bf16") and _has_bf16_instructions()):
        kernel = Kernel(options.epifuse, programs.BF16, True, ("--reassociate",))
        title = "`relu(a @ b + bias)` of bf16 with `--reassociate`, GFLOPS on one thread"
        yield run_experiment(against_onednn("bf16", title, [Ours("packed", kernel)]), options)
    elif options.wants("bf16"):
        note("bf16 is not measurable here: this CPU has no bf16 instructions")
    if options.wants("decode"):
        title = "`relu(a @ b + bias)` by the type of `b`, with the weights in memory, GFLOPS"
        yield decode.measure("decode", title, programs.WEIGHT_TYPES, options)
