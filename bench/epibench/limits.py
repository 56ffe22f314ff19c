"""The suite for what a kernel costs besides its run time: compile time, code and workspace."""

import ctypes
import itertools
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from . import chains, scaling
from .kernels import Kernel, build_shared_object, compile_stage
from .options import Options
from .programs import RELU
from .results import Column, Row, Table
from .tables import fill_and_print
from .tools import code_bytes

_WAYS = {"packed": True, "plain": False}
_SIZES = (1, 13, 1000, 4096, 65537, 1 << 20, 1 << 28)


def _compile_row(options: Options, label: str, *target: str) -> Row:
    row = Row(label)
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "dense.o")
        for way, pack in _WAYS.items():
            seconds = []
            for _ in range(3):
                start = time.perf_counter()
                compile_stage(Kernel(options.epifuse, RELU, pack, target), RELU.stages[0], output)
                seconds.append(time.perf_counter() - start)
            row.samples |= {f"{way} seconds": seconds, f"{way} bytes": [code_bytes(output)]}
    return row


def _compile_rows(options: Options) -> Iterator[Row]:
    yield _compile_row(options, "host")
    yield _compile_row(options, "riscv64", "--target", "riscv64")
    for cpu in ("spacemit-x60", "sifive-x280"):
        yield _compile_row(options, cpu, "--target", "riscv64", "--cpu", cpu)


def _largest_workspace(kernel: Kernel, threads: int) -> float:
    size = ctypes.CDLL(str(build_shared_object(kernel))).benchWorkspaceSize
    size.restype = ctypes.c_size_t
    # The function reads only the batch, M, K and N, with which struct BenchCall starts.
    calls = ((ctypes.c_int64 * 4)(1, *sizes) for sizes in itertools.product(_SIZES, repeat=3))
    return max(int(size(call, threads)) for call in calls) / threads


def _workspace_rows(options: Options) -> Iterator[Row]:
    for threads in (1, 2, 16):
        samples = {
            way: [_largest_workspace(Kernel(options.epifuse, RELU, pack), threads)]
            for way, pack in _WAYS.items()
        }
        yield Row(str(threads), samples=samples)


def measure(options: Options) -> Iterator[Table]:
    if options.wants("compile"):
        columns = [Column(f"{way} seconds", f"{way} seconds", style="seconds") for way in _WAYS]
        columns += [Column(f"{way} bytes", f"{way} bytes", style="count") for way in _WAYS]
        title = "`relu(a @ b + bias)`, wall time of `epifuse compile` and size of the code"
        table = Table("compile", title, columns, label_title="Target")
        yield fill_and_print(table, _compile_rows(options))
    if options.wants("workspace"):
        columns = [Column(way, way, style="count") for way in _WAYS]
        title = "The most workspace bytes a thread on the host, with M, K and N from 1 to 2^28"
        table = Table("workspace", title, columns, label_title="Threads")
        yield fill_and_print(table, _workspace_rows(options))
    yield from chains.measure(options)
    yield from scaling.measure(options)
