"""The suite of llama.cpp's own tools, with the plug-in and without it."""

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from .gguf_files import TOOLS, TRAINED, WIDE, gguf_file
from .options import Options
from .results import Column, Row, Table
from .tables import fill_and_print
from .tools import ROOT, BenchError, note, run

_PLUGIN = TOOLS.parent / "libggml-epifuse.so"
_TIMED = ("Q4_0", "Q8_0", "Q4_K_M")
_SCORED = ("Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q4_K_M", "Q5_K_M", "Q6_K", "F16", "BF16")
_TEXT = Path("/usr/share/common-licenses/GPL-3")
_SIDES = ("ggml", "epifuse")
_LABEL_WIDTH = 28


@dataclass
class _Outcome:
    output: str
    log: str
    peak_mebibytes: float


def _run_tool(side: str, tool: str, *words: str | Path) -> _Outcome:
    environment = {name: value for name, value in os.environ.items() if name != "GGML_BACKEND_PATH"}
    if side == "epifuse":
        environment["GGML_BACKEND_PATH"] = str(_PLUGIN)
    with tempfile.NamedTemporaryFile("r") as memory:
        command = ["/usr/bin/time", "--format=%M", "--output", memory.name, TOOLS / tool, *words]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        if done.returncode:
            raise BenchError(f"{tool} ended with status {done.returncode}\n{done.stderr}")
        # llama.cpp goes on without a plug-in that it cannot load.
        if ("EPIFUSE" in done.stdout + done.stderr) != (side == "epifuse"):
            raise BenchError(f"{tool} did not run on {side}'s kernels\n{done.stderr}")
        return _Outcome(done.stdout, done.stderr, int(memory.read()) / 1024)


def _timed_row(model: str, kind: str, threads: int, rounds: int) -> Row:
    row = Row(f"{model} {kind}, {threads} thread{'s' * (threads > 1)}")
    words = ["-m", str(gguf_file(model, kind)), "-t", str(threads), "-r", "1", "-o", "json"]
    for _, side in product(range(rounds), _SIDES):
        outcome = _run_tool(side, "llama-bench", *words)
        prompt, decoding = (test["avg_ts"] for test in json.loads(outcome.output))
        figures = {"prompt": prompt, "decoding": decoding, "MiB": outcome.peak_mebibytes}
        for measure, figure in figures.items():
            row.samples.setdefault(f"{side} {measure}", []).append(figure)
    return row


def _scored_row(kind: str) -> Row:
    row = Row(kind)
    words = ["-m", str(gguf_file(TRAINED, kind)), "-f", str(_TEXT), "--chunks", "8", "-v"]
    for side in _SIDES:
        outcome = _run_tool(side, "llama-perplexity", *words)
        (final,) = re.findall(r"Final estimate: PPL = (\S+)", outcome.output + outcome.log)
        row.samples[side] = [float(final)]
    return row


def _timed_columns() -> Iterator[Column]:
    for measure in ("prompt", "decoding", "MiB"):
        theirs, ours = (f"{side} {measure}" for side in _SIDES)
        yield Column(theirs, theirs, style="count")
        yield Column(ours, ours, style="count")
        yield Column(f"{measure} /ggml", ours, [theirs], "ratio")


def measure(options: Options) -> Iterator[Table]:
    note("Building llama.cpp and the plug-in")
    run("make", "-C", ROOT, "ggml", "TARGET=host", "LLAMA_CPP=")
    if options.wants(key := "llama"):
        table = Table(key, "Tokens a second, and peak memory", [*_timed_columns()], [], "Model")
        cases = product((TRAINED, WIDE), _TIMED, (1, 2))
        rows = (_timed_row(*case, options.rounds) for case in cases)
        yield fill_and_print(table, rows, _LABEL_WIDTH)
    if options.wants(key := "llama-perplexity"):
        columns = [Column(side, side, style="fine") for side in _SIDES]
        columns.append(Column("epifuse /ggml", "epifuse", ["ggml"], "ratio"))
        table = Table(key, f"The perplexity of {TRAINED}", columns, [], "File")
        yield fill_and_print(table, map(_scored_row, _SCORED))
