"""Builds and runs the C++ harness, which checks and times contenders in one process."""

import functools
import tempfile
from collections.abc import Mapping
from pathlib import Path

from . import peers
from .programs import Program
from .results import Row
from .shapes import Shape
from .tools import OUTPUT, SOURCES, fingerprint, note, on_all_cores, run, run_binary

_FOLDER = SOURCES / "harness"


@functools.cache
def build(avx2_only: bool) -> Path:
    peers.install()
    # The BLAS epilogue and the peak use the widest vectors that the contenders may use.
    machine = ["-march=x86-64-v3"] if avx2_only else ["-march=native", "-mprefer-vector-width=512"]
    inputs = [SOURCES / "Adapter.h", *sorted(_FOLDER.iterdir()), peers.PREFIX / "lib/libdnnl.so"]
    harness = OUTPUT / "harness" / fingerprint(*machine, *inputs)
    if harness.exists():
        return harness

    note(f"Building the harness with {machine[0]}")
    harness.parent.mkdir(parents=True, exist_ok=True)
    flags = [*(_FOLDER / "compile_flags.txt").read_text().split(), "-O3", *machine]
    with tempfile.TemporaryDirectory() as scratch:

        def compile_source(source: Path) -> Path:
            output = Path(scratch, source.stem + ".o")
            run("clang++-22", "-working-directory", _FOLDER, *flags, "-c", source, "-o", output)
            return output

        objects = on_all_cores(compile_source, _FOLDER.glob("*.cpp"))
        libraries = peers.PREFIX / "lib"
        link = ["-fuse-ld=lld", f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-ldnnl", "-lomp"]
        run("clang++-22", *objects, *link, "-o", harness)
    return harness


def measure(
    program: Program,
    shape: Shape,
    contenders: Mapping[str, list[str]],
    *,
    seconds: float,
    rounds: int,
    threads: int,
    avx2_only: bool,
    weights: bytes,
) -> Row:
    words = [
        program.problem,
        program.layout,
        shape.batch,
        shape.m,
        shape.k,
        shape.n,
        seconds,
        rounds,
    ]
    for name, description in contenders.items():
        words += [name, *description]
    environment = peers.environment(threads, avx2_only)
    output = run_binary(build(avx2_only), *map(str, words), stdin=weights, environment=environment)
    row = Row(str(shape), shape.origin)
    for line in output.decode().splitlines():
        name, implementation, *speeds = line.split("\t")
        row.samples[name] = [float(speed) for speed in speeds]
        if implementation:
            row.implementations[name] = implementation
    return row
