"""The suite of modelled cycles on RISC-V cores."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import programs, shapes
from .adapter import stage_names
from .cycles import PEAK_FLOPS_PER_CYCLE, VECTOR_BITS, model_cycles, trace_calls
from .kernels import Kernel, link_kernel
from .operands import Operands, check_result, compute_result, make_operands
from .options import Options
from .results import Column, Row, Table
from .shapes import Shape
from .tables import fill_and_print
from .tools import SOURCES, BenchError, on_all_cores, run

BASELINE = json.loads((SOURCES / "rvv/xnnpack.json").read_text())
# What clang needs to make a program of an adapter and its kernels.
_DRIVER: tuple[str | Path, ...] = (
    *("--target=riscv64-unknown-linux-gnu", "-march=rv64gcv", "-ffreestanding"),
    *("-nostdlib", "-static", "-Wl,--entry=start", "-Wl,--no-relax-gp"),
    # The trace finds the end of a call by the return to its caller.
    "-fno-optimize-sibling-calls",
    SOURCES / "rvv/Driver.c",
)
_LAYER_ADAPTER = """
#include "Adapter.h"
#include "layer.h"

size_t benchWorkspaceSize(const struct BenchCall *call, int threadCount) {{
  return layer_workspace_size({sizes}threadCount);
}}
size_t benchPackedSize(const struct BenchCall *call) {{ return 0; }}
int benchPack(const struct BenchCall *call) {{ return 0; }}
int benchRun(const struct BenchCall *call) {{
  return layer({sizes}{arrays}, call->workspace, call->workspaceBytes, call->threads);
}}
"""


@dataclass(frozen=True)
class Study:
    key: str
    title: str
    cpu: str
    shapes: tuple[Shape, ...]
    kernels: dict[str, Kernel]  # All are compared with the first.
    has_baseline: bool = False
    compares_types: bool = False


def link_driver(kernel: Kernel) -> Path:
    return link_kernel(kernel, *_DRIVER)


def trace_layer(
    code: Path,
    cpu: str,
    sizes: Sequence[int],
    arrays: str,
    a: NDArray[Any],
    bias: NDArray[Any],
    like: NDArray[Any],
) -> tuple[NDArray[Any], list[str]]:
    """Calls the function in `layer.o`, which holds its weights. Returns its result, which has the
    shape and type of `like`, and its instructions.

    `arrays` are its pointers and strides, in C, made of `call->a`, `call->bias` and `call->out`.
    """
    adapter, program = code.with_name("adapter.c"), code.with_suffix("")
    leading = "".join(f"{size}, " for size in sizes)
    adapter.write_text(_LAYER_ADAPTER.format(sizes=leading, arrays=arrays))
    run("clang-22", "-O2", "-fuse-ld=lld", f"-I{SOURCES}", *_DRIVER, adapter, code, "-o", program)
    header = np.array([0, 0, 0, 0, a.nbytes, 0, 0, bias.nbytes, like.nbytes], np.int64)
    stdin = b"".join(array.tobytes() for array in (header, a, bias, np.zeros_like(like)))
    output, (call,) = trace_calls(program, ["layer"], cpu, stdin)
    return np.frombuffer(output, like.dtype).reshape(like.shape), call


def _driver_input(shape: Shape, operands: Operands) -> bytes:
    arrays = operands.a, operands.b, operands.scales, operands.bias, operands.out
    sizes = [shape.m, shape.k, shape.n, len(operands.scales), *(array.nbytes for array in arrays)]
    return b"".join(array.tobytes() for array in (np.array(sizes, np.int64), *arrays))


def kernel_cycles(kernel: Kernel, cpu: str, sizes: Sequence[Shape]) -> list[int]:
    program, stages = kernel.program, stage_names(kernel.program)
    problems = [make_operands(program, shape) for shape in sizes]
    stdin = b"".join(map(_driver_input, sizes, problems))
    output, calls = trace_calls(link_driver(kernel), stages, cpu, stdin)
    ends = np.cumsum([shape.m * shape.n for shape in sizes])
    results = np.split(np.frombuffer(output, problems[0].out.dtype), ends[:-1])
    for shape, operands, actual in zip(sizes, problems, results, strict=True):
        name = f"`{program.stages[0].expression}` on RISC-V at {shape}"
        check_result(name, actual, compute_result(program, operands))
    cycles = np.reshape(model_cycles(calls, cpu), (len(sizes), len(stages)))
    return [int(total) for total in cycles.sum(axis=1)]


def _studies(epifuse: Path) -> Iterator[Study]:
    def tuned(cpu: str, program: programs.Program = programs.RELU) -> Kernel:
        return Kernel(epifuse, program, True, ("--target", "riscv64", "--cpu", cpu))

    for cpu in VECTOR_BITS:
        kernels = {"epifuse": tuned(cpu)}
        title = f"`relu(a @ b + bias)` with `--pack b --cpu {cpu}`, modelled cycles"
        yield Study(cpu, title, cpu, shapes.RVV, kernels, cpu in BASELINE["cycles"])

    cpu = "spacemit-x60"
    kernels = {"epifuse": Kernel(epifuse, programs.RELU, True, ("--target", "riscv64"))}
    title = f"`relu(a @ b + bias)` with `--pack b` and no `--cpu`, modelled cycles on {cpu}"
    yield Study("generic", title, cpu, shapes.RVV, kernels, has_baseline=True)

    kernels = {"fused": tuned(cpu, programs.GELU), "unfused": tuned(cpu, programs.UNFUSED_GELU)}
    title = f"`gelu(a @ b + bias)` against `a @ b + bias` then `gelu(x)`, modelled cycles on {cpu}"
    yield Study("rvv-gelu", title, cpu, shapes.RVV, kernels)

    for cpu in BASELINE["cycles"]:
        title = f"Held-out shapes with `--pack b --cpu {cpu}`, modelled cycles"
        yield Study(f"held-out-{cpu}", title, cpu, shapes.RVV_HELD_OUT, {"epifuse": tuned(cpu)})


def run_study(study: Study, options: Options) -> Table:
    usual = next(iter(study.kernels.values()))
    variants = {variant.name: variant.apply(usual) for variant in options.variants}
    study = replace(study, shapes=options.shapes or study.shapes, kernels=study.kernels | variants)
    on_all_cores(link_driver, set(study.kernels.values()))
    rows = [Row(str(shape)) for shape in study.shapes]
    for name, kernel in study.kernels.items():
        for row, cycles in zip(rows, kernel_cycles(kernel, study.cpu, study.shapes), strict=True):
            row.samples[name] = [cycles]
    for row, shape in zip(rows, study.shapes, strict=True):
        row.samples["ideal"] = [shape.flops / PEAK_FLOPS_PER_CYCLE]
        if study.has_baseline and row.label in BASELINE["cycles"][study.cpu]:
            row.samples["XNNPACK"] = [BASELINE["cycles"][study.cpu][row.label]]

    # The samples are cycles, so a speed over a rival's is the rival's figure over the subject's.
    first, *rest = names = [*study.kernels, *(["XNNPACK"] if study.has_baseline else [])]
    columns = [Column(name, name, style="count") for name in names]
    if study.compares_types:
        columns += [Column(f"{name} /{first}", first, [name], "ratio") for name in rest]
    else:
        columns += [Column(f"{name} /peak", "ideal", [name], "share") for name in names]
        columns += [Column(f"speed /{name}", name, [first], "ratio") for name in rest]
    return fill_and_print(Table(study.key, study.title, columns), rows)


def measure(options: Options) -> Iterator[Table]:
    if any(shape.batch > 1 for shape in options.shapes):
        raise BenchError("'rvv' takes shapes without a batch, as MxKxN")
    for study in _studies(options.epifuse):
        # --cpu alone picks a core's main table; with --tables, those of them on that core.
        place = study.cpu if options.tables else study.key
        if not options.wants(study.key) or (options.cpus and place not in options.cpus):
            continue
        yield run_study(study, options)
