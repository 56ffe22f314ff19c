"""What a chain of layers costs: compile time, code, the compiler's memory, and workspace."""

import ctypes
import itertools
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .options import Options
from .results import Column, Row, Table
from .tables import fill_and_print
from .tools import code_bytes, run

_LENGTHS = (10, 100)
_LARGE = (2048,) * 33  # 32 layers of 16 MiB.
_WIDTHS = {
    "equal": (256,) * 13,
    "funnel": (784, 1024, 512, 256, 128, 64, 10),
    "waist": (1024, 512, 64, 16, 64, 512, 2048, 1024),
    "expand": (384, 1536, 384, 1536, 384, 1536, 384),
    "uneven": (100, 3000, 20, 20, 2500, 700, 30, 4000, 10),
}
_BATCHES = (1, 7, 128, 4096)
# A process inherits its parent's peak, so a small one starts the compiler.
_PRINT_COST = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


def cost_of(*command: str | Path) -> tuple[float, float]:
    """The seconds of CPU time that a command takes, and its peak memory in MiB."""
    seconds, peak = run(sys.executable, "-c", _PRINT_COST, *command).split()
    return float(seconds), int(peak) / 2**10


def _model(
    nodes: list[onnx.NodeProto], weights: list[onnx.TensorProto], kind: int, widths: Sequence[int]
) -> onnx.ModelProto:
    first, last = (
        helper.make_tensor_value_info(f"h{i}", kind, ["M", widths[i]]) for i in (0, len(widths) - 1)
    )
    graph = helper.make_graph(nodes, "chain", [first], [last], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])


def _save_chain(path: Path, widths: Sequence[int], external: bool = False) -> Path:
    """Layers of `relu(h @ w + b)` on M rows, each with weights of its own."""
    rng = np.random.default_rng(0)
    nodes, weights = [], []
    for i, shape in enumerate(itertools.pairwise(widths)):
        weights.append(numpy_helper.from_array(rng.random(shape, np.float32), f"w{i}"))
        weights.append(numpy_helper.from_array(rng.random(shape[1], np.float32), f"b{i}"))
        nodes.append(helper.make_node("Gemm", [f"h{i}", f"w{i}", f"b{i}"], [f"sum{i}"]))
        nodes.append(helper.make_node("Relu", [f"sum{i}"], [f"h{i + 1}"]))
    model = _model(nodes, weights, onnx.TensorProto.FLOAT, widths)
    onnx.save(model, path, save_as_external_data=external)
    return path


def _save_quantized_chain(path: Path, layers: int, width: int) -> Path:
    """Integer layers, each with weights, scales and a zero point of its own."""
    rng = np.random.default_rng(0)
    constants = {"no zero": np.array(0, np.int8)}
    for i in range(layers + 1):
        constants[f"scale{i}"] = np.array(rng.uniform(0.01, 0.1), np.float32)
        constants[f"zero{i}"] = np.array(rng.integers(1, 256), np.uint8)
    nodes = []
    for i in range(layers):
        constants[f"w{i}"] = rng.integers(-127, 128, (width, width), np.int8)
        constants[f"unit{i}"] = np.array(rng.uniform(0.001, 0.01), np.float32)
        inputs = [f"h{i}", f"scale{i}", f"zero{i}", f"w{i}", f"unit{i}", "no zero"]
        inputs += [f"scale{i + 1}", f"zero{i + 1}"]
        nodes.append(helper.make_node("QLinearMatMul", inputs, [f"h{i + 1}"]))
    weights = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    onnx.save(_model(nodes, weights, onnx.TensorProto.UINT8, (width,) * (layers + 1)), path)
    return path


def _length_rows(options: Options, folder: Path) -> Iterator[Row]:
    kinds = {
        "f32": {n: _save_chain(folder / f"f{n}.onnx", (64,) * (n + 1)) for n in _LENGTHS},
        "u8": {n: _save_quantized_chain(folder / f"u{n}.onnx", n, 64) for n in _LENGTHS},
    }
    output = folder / "chain.o"
    for target, (kind, models) in itertools.product(("host", "riscv64"), kinds.items()):
        row = Row(f"{target}, {kind}")
        for _, (layers, model) in itertools.product(range(5), models.items()):
            start = time.perf_counter()
            run(options.epifuse, "compile", model, "--target", target, "-o", output)
            row.samples.setdefault(f"{layers} seconds", []).append(time.perf_counter() - start)
            row.samples[f"{layers} bytes"] = [code_bytes(output)]
        yield row


def _memory_rows(options: Options, folder: Path) -> Iterator[Row]:
    size = sum(4 * (depth + 1) * columns for depth, columns in itertools.pairwise(_LARGE))
    for label, external in (("one file", False), ("external data", True)):
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            model = _save_chain(Path(scratch, "large.onnx"), _LARGE, external)
            command: list[str | Path] = [options.epifuse, "compile", model, "--target", "riscv64"]
            command += ["-o", f"{scratch}/large.o"]
            row = Row(label, samples={"model": [size / 2**20]})
            for way, more in (("object", []), ("file", ["--weights", f"{scratch}/large.weights"])):
                _, peak = cost_of(*command, *more)
                row.samples[way] = [peak]
            yield row


def _workspaces(options: Options, folder: Path, widths: Sequence[int]) -> list[int]:
    """What the generated size function answers for each of the batches."""
    stem = folder / "-".join(map(str, widths))
    if not stem.with_suffix(".so").exists():
        model = _save_chain(stem.with_suffix(".onnx"), widths)
        run(options.epifuse, "compile", model, "--name", "chain", "-o", stem.with_suffix(".o"))
        run("clang-22", "-shared", stem.with_suffix(".o"), "-o", stem.with_suffix(".so"))
    size = ctypes.CDLL(str(stem.with_suffix(".so"))).chain_workspace_size
    size.restype = ctypes.c_size_t
    return [size(ctypes.c_int64(rows), 1) for rows in _BATCHES]


def _workspace_rows(options: Options, folder: Path) -> Iterator[Row]:
    for name, widths in _WIDTHS.items():
        # A layer by itself needs only its scratch memory. The chain's two ends are the caller's.
        scratch = [_workspaces(options, folder, layer) for layer in itertools.pairwise(widths)]
        alive = [4 * sum(pair) for pair in itertools.pairwise((0, *widths[1:-1], 0))]
        for index, used in enumerate(_workspaces(options, folder, widths)):
            rows = _BATCHES[index]
            needed = max(rows * each + own[index] for each, own in zip(alive, scratch, strict=True))
            yield Row(f"{name}, {rows}", samples={"used": [used], "needed": [needed]})


def measure(options: Options) -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if options.wants("chain"):
            columns = [
                *(Column(f"{n} seconds", f"{n} seconds", style="seconds") for n in _LENGTHS),
                Column("seconds 100/10", "100 seconds", ["10 seconds"], "ratio"),
                *(Column(f"{n} bytes", f"{n} bytes", style="count") for n in _LENGTHS),
                Column("bytes 100/10", "100 bytes", ["10 bytes"], "ratio"),
            ]
            title = "Time to compile 10 and 100 layers of 64×64, and the size of their code"
            table = Table("chain", title, columns, label_title="Target")
            yield fill_and_print(table, _length_rows(options, folder))
        if options.wants("memory"):
            columns = [
                Column("model MiB", "model", style="count"),
                Column("object MiB", "object", style="count"),
                Column("object /model", "object", ["model"], "ratio"),
                Column("--weights MiB", "file", style="count"),
                Column("--weights /model", "file", ["model"], "ratio"),
            ]
            title = "Peak resident memory to compile 32 layers of 2048×2048 for riscv64"
            table = Table("memory", title, columns, label_title="ONNX")
            yield fill_and_print(table, _memory_rows(options, folder))
        if options.wants("chain-workspace"):
            columns = [
                Column("used bytes", "used", style="count"),
                Column("needed bytes", "needed", style="count"),
                Column("used /needed", "used", ["needed"], "ratio"),
            ]
            title = "Workspace of a chain on the host, and the most that one of its steps needs"
            table = Table("chain-workspace", title, columns, label_title="Chain, rows")
            yield fill_and_print(table, _workspace_rows(options, folder))
