"""The Markdown report, written from the stored results."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from . import convolutions_rvv, quantized_rvv
from .goals import GOALS, judge
from .plot import draw
from .results import Result, Table
from .runtimes import OPENVINO_VERSION
from .rvv import BASELINE
from .tables import markdown_table, to_markdown

# The heading and introduction of each suite, in the report's order.
SECTIONS = {
    "host": ("One thread", "The shapes that the planner's rules were tuned on."),
    "held-out": (
        "Held-out shapes",
        "The same kernels on other shapes. The tile of three rows was made for 3×768×768. The "
        "rules for plain weights and dot products with AVX-512 were chosen with 4096×64×3, "
        "613×401×211 and those of 2 to 197 rows in view. The rest are not tuned on.",
    ),
    "sweep": (
        "Random shapes and layouts",
        "Each size is drawn from 1 to 4096, and each matrix may be stored transposed. The weights "
        "are plain unless a row says `packed`. [The method](benchmark-method.md#the-sweep) has "
        "the details.",
    ),
    "cliffs": (
        "Cliffs",
        "Programs that are several times slower unless the compiler knows their kind. An operand "
        "whose name ends in `_t` is the transposed view of a dense array. The cycles come from "
        "LLVM's models of the cores, with every load an L1 hit; no board was measured.",
    ),
    "avx2": ("AVX2", "Kernels for `--target x86-64-v3`, with every peer held to AVX2."),
    "threads": (
        "Two threads",
        "epifuse and oneDNN share one OpenMP pool. `peak×2 /one` is how far the machine itself "
        "scales. Where a kernel stays on one thread, its ratio to one thread is 1 but for noise.",
    ),
    "static": ("Static sizes", "The one kernel against a kernel compiled for each shape."),
    "fusion": ("Fusion", "Both sides are epifuse kernels."),
    "epilogues": (
        "Other epilogues and layouts",
        "oneDNN fuses the same operations as post-ops. The gated layer takes it two primitives, "
        "the second of which multiplies by the result of the first; it is timed with the gate "
        "first and with `up` first, and the faster order counts.",
    ),
    "low-precision": (
        "Low precision",
        "In the first table the weights keep to 7 bits: without VNNI, oneDNN adds pairs of "
        "products in 16 bits, which saturate on wider ones, while epifuse is exact on any. bf16 "
        "is measured only on a CPU that has bf16 instructions. Where a column is named by one "
        "type, that is the type of the weights and `a` is f32: i8 has a scale for each column, "
        "and i4 one for every 32 weights, as has ONNX Runtime's MatMulNBits, which computes in "
        "f32.",
    ),
    "quantized": (
        "Quantized products",
        "The rows are rounded to eight bits in groups of 32, within the timed call, and each group "
        "is summed in integers. `ORT` is ONNX Runtime on the same file. In the last table the "
        "weights keep to 7 bits, and `constant` has them compiled in, so that the compiler sees "
        "that. [The method](benchmark-method.md#quantized-products) has the details.",
    ),
    "reassociate": (
        "Matrix-vector products",
        "`ordered` keeps the order of the sum, and `reassoc` is compiled with `--reassociate`.",
    ),
    "python": (
        "From Python",
        "`relu(a @ b + bias)` against `np.maximum(a @ b + bias, 0)` on the BLAS of NumPy's wheel. "
        "`bound` holds `b` and `bias`. Each call allocates its result, unless it has `out`.",
    ),
    "transformers": (
        "Transformers as one C function",
        f"Milliseconds for one call at batch 1, against ONNX Runtime (`ORT`) and OpenVINO "
        f"{OPENVINO_VERSION} on the same file. `1 after 16` is one new token after a cache of 16. "
        "BERT and RoBERTa are the base models, SmolLM2 has 135M parameters, and ViT and Whisper "
        "are the tiny ones. ViT and the modelled layer have random weights. The cycles come from "
        "LLVM's model of the core, with every load an L1 hit; no board was measured.",
    ),
    "networks": (
        "Convolutional and recurrent networks",
        f"Milliseconds for one call at batch 1, against ONNX Runtime (`ORT`) and OpenVINO "
        f"{OPENVINO_VERSION} on the same file. The two ResNets are trained, and the others have "
        "random weights. [The method](benchmark-method.md#networks) describes each.",
    ),
    "models": (
        "Whole models in PyTorch",
        "Forward passes a second, on one text of the given length. `Inductor` has freezing on. "
        '`epifuse` is `torch.compile(model, backend="epifuse")`, which reads the weights in place, '
        'and `frozen` adds `options={"freeze": True}`, which packs them once. Both leave the rest '
        "of the graph to eager PyTorch.",
    ),
    "onnx": (
        "A whole model in ONNX Runtime",
        "Runs a second of Xenova/all-MiniLM-L6-v2 on one text of the given length. `ORT` is the "
        "original model and `epifuse` the result of `epifuse accelerate`, both at ONNX Runtime's "
        "highest optimization level.",
    ),
    "llama": (
        "llama.cpp",
        "`llama-bench`, built for this CPU, without the plug-in (`ggml`) and with it (`epifuse`): "
        "a prompt of 512 tokens, and 128 tokens decoded. SmolLM2 has 135M parameters. `Wide` has "
        "random weights, and widths that are multiples of 256. "
        "[The method](benchmark-method.md#llamacpp) has the details.",
    ),
    "limits": ("Compile time, code and workspace", "One layer's time is the median of three runs."),
    "rvv": (
        "RISC-V, modelled",
        "These are cycles in LLVM's models of the cores, with every load an L1 hit; no board was "
        "measured. Peak is 16 flops a cycle. `speed /X` is X's cycles over those in the first "
        "column. The figures for {library} are recorded, not modelled anew in each run: commit "
        "{commit} ({date}), {kernel}, built by {compiler}.".format(**BASELINE),
    ),
    "rvv-conv": (
        "Convolutions on RISC-V, modelled",
        "These are cycles in LLVM's model of the core, with every load an L1 hit; no board was "
        "measured. An image is H×W×C. Peak is that of f32, 16 flops a cycle, for i8 too. The "
        "figures for {library} are recorded: commit {commit} ({date}), {kernel}, built by "
        "{compiler}.".format(**convolutions_rvv.BASELINE),
    ),
    "rvv-quantized": (
        "Narrow types on RISC-V, modelled",
        "These are cycles in LLVM's models of the cores; no board was measured. Every load is an "
        "L1 hit, so they show what decoding costs, and not what fewer bytes save. `Q4_0` and "
        "`Q8_0` are recorded figures for {library}: {kernel}. In the tables of each type, a column "
        "that is named by one type has weights of that type and an `a` of f32, which is not "
        "quantized. There i8 has a scale for each column, and i4 one for every 32 "
        "weights.".format(**quantized_rvv.BASELINE),
    ),
}

_INTRODUCTION = """\
# Benchmarks

`build/venv/bin/python bench/run.py --publish` measures everything and writes this page; do not \
edit it. [The method](benchmark-method.md) says how the figures are taken.

Shapes are M×K×N in f32. Unless a table says otherwise, epifuse runs one kernel with all sizes \
known only at run time: `packed` is compiled with `--pack`, and `plain` reads the weights as they \
are. A column `A /B` is the speed of A over that of B, so above 1 favours A. `/best` is against \
the fastest peer on that shape: any of them for `packed`, and those that read plain weights \
otherwise."""


def _cells_of(section: str) -> dict[str, list[str]]:
    """The rows of a section's table, by their first cell."""
    rows = [line[2:-2].split(" | ") for line in section.splitlines() if line.startswith("| ")]
    return {row[0]: row for row in rows[2:]}


def _setting(results: Sequence[Result], published: str, kept: Sequence[str]) -> str:
    """One line for each fact; where suites differ, it says which had which."""
    lines = []
    for name in results[0].setting:
        values = {result.suite: result.setting[name] for result in results}
        for part in _cells_of(published)[name][1].split("; ") if kept else []:
            value, _, listed = part.removesuffix(")").rpartition(" (")
            named = set(listed.split(", "))
            if not named <= SECTIONS.keys():
                value, named = part, set(kept)
            values |= dict.fromkeys(named.intersection(kept), value)
        suites: dict[str, list[str]] = {}
        for suite in filter(values.__contains__, SECTIONS):
            suites.setdefault(values[suite], []).append(suite)
        parts = [f"{value} ({', '.join(names)})" for value, names in suites.items()]
        lines.append([name, "; ".join(parts if len(parts) > 1 else suites)])
    return markdown_table(["Setting", "Value"], lines, 2)


def _table(table: Table) -> Iterator[str]:
    yield f"{table.title}:"
    yield to_markdown(table)
    chosen = sorted({name for row in table.rows for name in row.implementations.values()})
    if chosen:
        yield f"oneDNN chose {', '.join(f'`{name}`' for name in chosen)}."


def _section(result: Result) -> str:
    parts = [f"{SECTIONS[result.suite][1]} Command: `{result.command}`."]
    parts.append(f"Processor: {result.setting['Processor']}.")
    return "\n\n".join(parts + [part for table in result.tables for part in _table(table)])


def write_report(results: Sequence[Result], folder: Path) -> Path:
    """Suites that are not among the results keep what an existing report says of them."""
    path, plot = folder / "benchmarks.md", folder / "benchmarks.png"
    opening, *rest = re.split(
        r"\n\n## (.*)\n\n", path.read_text().rstrip() if path.exists() else ""
    )
    published = dict(zip(rest[::2], rest[1::2], strict=True))
    sections = {
        suite: published[name] for suite, (name, _) in SECTIONS.items() if name in published
    }
    measured = {result.suite: _section(result) for result in results}
    kept = [suite for suite in sections if suite not in measured]
    sections |= measured

    tables = {table.key: table for result in results for table in result.tables}
    parts = [_INTRODUCTION, _setting(results, opening, kept)]
    if not {"host", "rvv"}.intersection(kept):
        draw(tables, results[0].setting["Processor"], plot)
    if plot.exists():
        parts.append("![The speed of epifuse and its peers on each shape](benchmarks.png)")
    judged = _cells_of(published.get("Goals", ""))
    verdicts = [judge(goal, tables, judged.get(goal.description, ())) for goal in GOALS]
    parts += ["## Goals", "Each figure is from its suite's section, which names the processor."]
    parts += [markdown_table(["Measure", "Goal", "Measured", "Verdict"], verdicts, 1)]
    for suite in filter(sections.__contains__, SECTIONS):
        parts += [f"## {SECTIONS[suite][0]}", sections[suite]]
    path.write_text("\n\n".join(parts) + "\n")
    return path
