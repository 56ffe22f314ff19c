"""Transformers for RISC-V: what compiling one costs, and the modelled cycles of a layer."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .cycles import PEAK_FLOPS_PER_CYCLE, model_cycles
from .model_files import model_file
from .options import Options
from .results import Column, Row, Table
from .runtimes import open_session, run_session
from .rvv import trace_layer
from .tables import fill_and_print
from .tools import BenchError, code_bytes, run

_CPU = "spacemit-x60"
_TOKENS, _WIDTH = 64, 384


def _compile_row(epifuse: Path, folder: Path) -> Row:
    programs: dict[str, list[str | Path]] = {
        "dense": ["relu(a @ b + bias)", "a=MxKxf32", "b=KxNxf32", "bias=Nxf32", "--pack", "b"],
        "model": [model_file("MiniLM")],
    }
    row = Row("MiniLM", samples={name: [] for name in programs})
    for name, words in 3 * [*programs.items()]:
        start = time.perf_counter()
        run(epifuse, "compile", *words, "--target", "riscv64", "-o", folder / f"{name}.o")
        row.samples[name].append(time.perf_counter() - start)
    row.samples["bytes"] = [code_bytes(folder / "model.o")]
    return row


def layer_row(epifuse: Path, folder: Path, tokens: int) -> Row:
    file, code = model_file("layer"), folder / "layer.o"
    run(epifuse, "compile", file, "--target", "riscv64", "--cpu", _CPU, "-o", code)
    hidden = np.random.default_rng(0).standard_normal((1, tokens, _WIDTH), np.float32)
    mask = np.zeros((1, 1, 1, tokens), np.float32)
    expected = run_session(open_session(file, 1), {"hidden": hidden, "mask": mask})["out"]
    rows = f"{tokens * _WIDTH}, {_WIDTH}"
    arrays = f"call->a, {rows}, call->bias, {tokens}, {tokens}, {tokens}, call->out, {rows}"
    actual, call = trace_layer(code, _CPU, (1, tokens), arrays, hidden, mask, expected)
    if not np.abs(actual - expected).max() <= 1e-4 * abs(expected).max():
        raise BenchError("the encoder layer gives other results on RISC-V")

    # Four projections, two products of four times their size, and the two of attention.
    flops = 2 * tokens * _WIDTH * (12 * _WIDTH + 2 * tokens)
    (cycles,) = model_cycles([call], _CPU)
    return Row(str(tokens), samples={"epifuse": [cycles], "ideal": [flops / PEAK_FLOPS_PER_CYCLE]})


def measure(options: Options) -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as scratch:
        if options.wants(key := "compile-model"):
            columns = [
                Column(f"{name} seconds", name, style="seconds") for name in ("model", "dense")
            ]
            columns.append(Column("model /dense", "model", ["dense"], "ratio"))
            columns.append(Column("code bytes", "bytes", style="count"))
            title = "Compiling for `riscv64`, against `relu(a @ b + bias)` with `--pack b`"
            table = Table(key, title, columns, label_title="Model")
            yield fill_and_print(table, [_compile_row(options.epifuse, Path(scratch))])
        if options.wants(key := "encoder-layer"):
            columns = [Column("cycles", "epifuse", style="count")]
            columns.append(Column("epifuse /peak", "ideal", ["epifuse"], "share"))
            title = f"One encoder layer of MiniLM's sizes with `--cpu {_CPU}`, modelled"
            table = Table(key, title, columns, label_title="Tokens")
            lengths = [shape.m for shape in options.shapes] or [_TOKENS]
            yield fill_and_print(
                table, (layer_row(options.epifuse, Path(scratch), n) for n in lengths)
            )
