"""The suite of programs that take a slow path unless the compiler knows their kind."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import version

from . import programs, rvv, sweep
from .experiments import ratio
from .kernels import Kernel
from .options import Options
from .python import time_in_process
from .results import Column, Table
from .shapes import parse_shape
from .tables import fill_and_print

_Shapes = dict[str, tuple[int, ...]]

# The key and title of each table, and its programs with the shapes of their operands. An operand
# whose name ends in `_t` is given as the transposed view of a dense array.
AGAINST_NUMPY: dict[str, tuple[str, list[tuple[str, _Shapes]]]] = {
    "column": (
        "A transposed matrix times one column",
        [
            ("a.T @ v", {"a": (k, m), "v": (k, 1)})
            for k, m in ((1024, 1024), (4096, 200), (100, 3000))
        ],
    ),
    "dots": (
        "Many dot products",
        [
            ("a @ b", {"a": (count, 1, k), "b": (count, k, 1)})
            for count, k in ((100_000, 3), (20_000, 16), (4096, 100), (512, 768))
        ],
    ),
    "short-rows": (
        "Elementwise loops on very many short rows",
        [
            (program, {"x": (200_000, columns), "y": other})
            for columns in (2, 3, 4)
            for program, other in (
                ("x + y", (200_000, columns)),
                ("x * y", (columns,)),
                ("x * y", (200_000, 1)),
            )
        ],
    ),
    "views": (
        "Transposed views as operands",
        [
            ("a @ b_t", {"a": (1, 1024), "b_t": (1024, 1024)}),
            ("a @ b_t", {"a": (16, 768), "b_t": (768, 3072)}),
            ("a_t @ b", {"a_t": (1024, 1024), "b": (1024, 16)}),
            ("a_t @ b", {"a_t": (500, 700), "b": (700, 300)}),
            ("x_t + y", {"x_t": (1000, 1000), "y": (1000, 1000)}),
        ],
    ),
}

_AGAINST_PEERS = {
    "left-stride": (
        "`relu(a.T @ b + bias)`, where the rows of `a` lie a power of two apart",
        "a.T @ b",
        ("1024x1024x64", "2048x512x256", "512x512x512", "4096x256x16"),
    ),
    "one-row": (
        "`relu(a @ b.T + bias)` on one row, with the sums in order",
        "a @ b.T",
        ("1x384x1536", "1x768x3072", "1x2048x2048", "1x4096x4096"),
    ),
}


def _label(program: str, operands: _Shapes) -> str:
    shapes = ", ".join("×".join(map(str, shape)) for shape in operands.values())
    return f"`{program}` of {shapes}"


def _against_numpy(key: str, options: Options, cache: str) -> Table:
    title, cases = AGAINST_NUMPY[key]
    title += f", calls a second from Python on one thread, beside NumPy {version('numpy')}"
    columns = [Column(name, name, style="count") for name in ("epifuse", "NumPy")]
    table = Table(key, title, [*columns, ratio("epifuse /NumPy", "epifuse", "NumPy")])
    table.label_title = "Program"
    rows = (
        time_in_process(_label(*case), cache, "program", *case, options.seconds, options.rounds)
        for case in cases
    )
    return fill_and_print(table, rows, label_width=42)


def _ten_columns(cpu: str, options: Options) -> Table:
    kernel = Kernel(options.epifuse, programs.RELU, True, ("--target", "riscv64", "--cpu", cpu))
    title = f"`relu(a @ b + bias)` with `--pack b --cpu {cpu}`, modelled cycles"
    shapes = (parse_shape("128x100x10"),)
    study = rvv.Study(f"narrow-{cpu}", title, cpu, shapes, {"epifuse": kernel})
    return rvv.run_study(study, options)


def measure(options: Options) -> Iterator[Table]:
    options = replace(options, seconds=options.seconds / 2)
    with tempfile.TemporaryDirectory() as cache:
        for key in filter(options.wants, AGAINST_NUMPY):
            yield _against_numpy(key, options, cache)
    for key in filter(options.wants, _AGAINST_PEERS):
        title, layout, sizes = _AGAINST_PEERS[key]
        cases = [sweep.Case(shape, layout) for shape in options.shapes or map(parse_shape, sizes)]
        yield sweep.race(key, f"{title}, GFLOPS on one thread", cases, options)
    for cpu in options.cpus or rvv.BASELINE["cycles"]:
        if options.wants(f"narrow-{cpu}"):
            yield _ten_columns(cpu, options)
