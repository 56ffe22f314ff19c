"""The suite of modelled cycles for narrow types: against ggml's kernels, and against f32."""

import json
from collections.abc import Iterator

from . import programs, rvv, shapes
from .experiments import ratio
from .kernels import Kernel
from .operands import make_operands
from .options import Options
from .results import Column, Row, Table
from .shapes import Shape
from .tables import fill_and_print
from .tools import SOURCES, BenchError

BASELINE = json.loads((SOURCES / "rvv/ggml.json").read_text())
_MARCH = "rv64gcv_zba_zbb_zfh_zvfh"
# ggml's name for each type of weights.
_RIVALS = {"i4": "Q4_0", "i8": "Q8_0"}


def _row(cpu: str, shape: Shape, options: Options) -> Row:
    row = Row(str(shape))
    words = ("--target", "riscv64", "--march", _MARCH, "--cpu", cpu)
    for kind, rival in _RIVALS.items():
        operands = make_operands(programs.GROUPED[kind], shape)
        usual = Kernel(options.epifuse, programs.GROUPED[kind], options=words)
        usual = usual.with_constants(shape, b=operands.b, scales=operands.scales)
        variants = {f"{each.name} {kind}": each.apply(usual) for each in options.variants}
        for name, kernel in ({kind: usual} | variants).items():
            row.samples[name] = [*rvv.kernel_cycles(kernel, cpu, [shape])]
        if cycles := BASELINE["cycles"][cpu][rival].get(row.label):
            row.samples[rival] = [cycles]
    return row


def _against_ggml(key: str, cpu: str, options: Options) -> Table:
    columns = []
    for kind, rival in _RIVALS.items():
        names = [kind, *(f"{variant.name} {kind}" for variant in options.variants), rival]
        columns += [Column(name, name, style="count") for name in names]
        # The samples are cycles, so a speed over a rival's is the rival's figure over ours.
        columns.append(ratio(f"{kind} /{rival}", rival, kind))
    expression = programs.GROUPED["i4"].stages[0].expression
    title = f"`{expression}` with constant weights and `--cpu {cpu}`, modelled cycles"
    rows = (_row(cpu, shape, options) for shape in options.shapes or shapes.RVV_GROUPED)
    return fill_and_print(Table(key, title, columns), rows)


def _against_f32(key: str, cpu: str, options: Options) -> Table:
    kinds = programs.WEIGHT_TYPES | {
        "f16×f16": programs.F16,
        "bf16×bf16": programs.BF16,
        "u8×i8": programs.QUANTIZED,
    }
    words = ("--target", "riscv64", "--cpu", cpu)
    kernels = {name: Kernel(options.epifuse, kind, True, words) for name, kind in kinds.items()}
    title = f"Each type with `--pack b --cpu {cpu}`, modelled cycles"
    study = rvv.Study(key, title, cpu, shapes.RVV_TYPES, kernels, compares_types=True)
    return rvv.run_study(study, options)


def measure(options: Options) -> Iterator[Table]:
    if any(shape.batch > 1 for shape in options.shapes):
        raise BenchError("'rvv-quantized' takes shapes without a batch, as MxKxN")
    for prefix, compare, cpus in (
        ("ggml", _against_ggml, BASELINE["cycles"]),
        ("types", _against_f32, ("spacemit-x60", "sifive-x280")),
    ):
        for cpu in cpus:
            if options.wants(key := f"{prefix}-{cpu}") and cpu in (options.cpus or cpus):
                yield compare(key, cpu, options)
