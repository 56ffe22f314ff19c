"""The suite for the Python package: the cost of a call, NumPy, and the kernel cache."""

import json
import os
import sys
import tempfile
from collections.abc import Iterator
from importlib.metadata import version

from . import shapes
from .experiments import ratio
from .options import Options
from .results import Column, Row, Table
from .tables import fill_and_print
from .tools import SOURCES, run


def time_in_process(label: str, cache: str, *request: object) -> Row:
    """Each row has a process of its own, in which NumPy's BLAS keeps to one thread."""
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(SOURCES), os.getenv("PYTHONPATH")])),
        "OPENBLAS_NUM_THREADS": "1",
        "EPIFUSE_CACHE_DIR": cache,
    }
    environment.pop("EPIFUSE_CACHE_BYTES", None)
    command = [sys.executable, "-m", "epibench.python_timer", json.dumps(request)]
    return Row(label, samples=json.loads(run(*command, environment=environment)))


def _cache_hits(cache: str, rounds: int) -> Iterator[Row]:
    label = "8x8x8"
    time_in_process(label, cache, "first_call")
    hits = [time_in_process(label, cache, "first_call").samples["ms"][0] for _ in range(rounds)]
    yield Row(label, samples={"ms": hits})


def _numpy(cache: str, options: Options) -> Iterator[Row]:
    for shape in options.shapes or shapes.MAIN:
        sizes = [shape.batch, shape.m, shape.k, shape.n]
        row = time_in_process(
            str(shape), cache, "against_numpy", sizes, options.seconds, options.rounds
        )
        row.origin = shape.origin
        yield row


def measure(options: Options) -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as cache:
        if options.wants("cache"):
            title = "From `epifuse.compile` to the first result in a new process, on a cache hit"
            table = Table("cache", title, [Column("milliseconds", "ms")])
            yield fill_and_print(table, _cache_hits(cache, options.rounds))
        if options.wants("call"):
            title = "Microseconds for a whole call, the kernel included"
            names = ("bound", "with out", "unbound", "NumPy")
            table = Table("call", title, [Column(name, name, style="seconds") for name in names])
            row = time_in_process("8x8x8", cache, "calls", options.seconds, options.rounds)
            yield fill_and_print(table, [row])
        if options.wants("numpy"):
            title = f"GFLOP/s on one thread, beside NumPy {version('numpy')}"
            ways = ("bound", "unbound")
            columns = [Column(name, name) for name in (*ways, "NumPy")]
            columns += [ratio(f"{way} /NumPy", way, "NumPy") for way in ways]
            yield fill_and_print(Table("numpy", title, columns), _numpy(cache, options))
