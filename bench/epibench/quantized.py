"""The suite of products that are summed in integers, timed on this machine."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from . import decode, programs, race, shapes
from .experiments import Ours, run_experiment
from .kernels import Kernel
from .low_precision import against_onednn
from .operands import Operands, check_result, compute_result, make_operands
from .options import Options
from .results import Row, Table
from .runtimes import open_session
from .shapes import Shape
from .tables import fill_and_print
from .tools import BenchError

# One row of the smallest layer takes a fraction of a millisecond, and a turn starts cold.
_MOST_CALLS = 100


def _write_nbits(operands: Operands, file: Path) -> None:
    # Imported late, because it takes longer than a short trial does.
    import onnx.parser

    k, n = operands.b.shape
    settings = f"K = {k}, N = {n}, bits = 4, block_size = {k // len(operands.scales)}"
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
        layer (float[M, {k}] a) => (float[M, {n}] out) {{
          out = com.microsoft.MatMulNBits <{settings}, accuracy_level = 4> (a, b, scales)
        }}"""
    )
    constants = {"b": decode.peer_weights(operands), "scales": operands.scales.T.astype("f4")}
    for name, array in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    onnx.save(model, file)


def _nbits_row(shape: Shape, options: Options) -> Row:
    program = programs.GROUPED["i4"]
    operands = make_operands(program, shape)
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "layer.onnx")
        _write_nbits(operands, file)
        ours = race.compile_variants("nbits", file, options)
        session = open_session(file, 1) if "onnxruntime" in options.peers else None
    inputs = race.on_own_pages({"a": operands.a})
    exact = compute_result(program, operands)
    for name, model in ours.items():
        check_result(f"{name} at {shape}", model(inputs)["out"], exact)
    expected = {"out": exact.astype(operands.out.dtype)}
    unquantized = {"out": compute_result(replace(program, problem="dequantized"), operands)}
    contenders = race.line_up(ours, session, None, inputs, expected, 1)
    speeds = race.check_and_time(
        str(shape), contenders, expected, unquantized, options, _MOST_CALLS
    )
    return replace(race.timed_row(str(shape), speeds), origin=shape.origin)


def measure(options: Options) -> Iterator[Table]:
    if any(shape.batch > 1 for shape in options.shapes):
        raise BenchError("'quantized' takes shapes without a batch, as MxKxN")
    if options.wants(key := "grouped-decode"):
        expression = programs.GROUPED["i4"].stages[0].expression
        title = f"`{expression}` against `a @ b` in f32, with the weights in memory, GOPS"
        yield decode.measure(key, title, {"f32": programs.PRODUCT} | programs.GROUPED, options)
    if options.wants(key := "nbits"):
        peers = tuple(peer for peer in options.peers if peer == "onnxruntime")
        columns = race.race_columns(replace(options, peers=peers), "fine")
        columns = [column for column in columns if column.title != "epifuse /best"]
        table = Table(
            key, "`MatMulNBits` of four bits at `accuracy_level=4`, on one thread", columns
        )
        rows = (_nbits_row(shape, options) for shape in options.shapes or shapes.GROUPED)
        yield fill_and_print(table, rows)
    if options.wants(key := "large-bytes"):
        kernel = Kernel(options.epifuse, programs.QUANTIZED, True)
        ours = [Ours("constant", kernel, constant=True), Ours("packed", kernel)]
        title = f"`{kernel.program.stages[0].expression}` of u8 and i8, GOPS on one thread"
        yield run_experiment(against_onednn(key, title, ours, shapes.BERT + shapes.SQUARE), options)
