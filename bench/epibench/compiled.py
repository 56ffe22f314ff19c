"""A model as the C function that `epifuse compile` makes of it, called through ctypes."""

import ctypes
import functools
import math
import mmap
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .feeds import Arrays, present_name, signature
from .tools import SOURCES, BenchError, fingerprint, run

_POOL = SOURCES / "pool/Pool.c"
_DTYPES = {"float": np.float32, "int64_t": np.int64}


def aligned(shape: Sequence[int], dtype: Any) -> NDArray[Any]:
    """Zeros on ordinary pages. NumPy's large arrays ask for huge ones, and the peers do not."""
    count = math.prod(shape)
    pages = mmap.mmap(-1, max(1, count * np.dtype(dtype).itemsize), mmap.MAP_PRIVATE)
    return np.frombuffer(pages, dtype, count).reshape(shape)


class _Threads(ctypes.Structure):
    _fields_ = (("count", ctypes.c_int), ("pool", ctypes.c_void_p), ("run", ctypes.c_void_p))


@dataclass
class _Array:
    name: str
    dtype: Any
    rank: int = 1


@dataclass
class Call:
    """Everything is allocated. `run` makes one call and returns its status."""

    run: Callable[[], int]
    results: Arrays


def _parameters(header: str) -> tuple[list[str], list[_Array], list[_Array]]:
    """The sizes, operands and results in the prototype of `model`."""
    sizes: list[str] = []
    operands: list[_Array] = []
    results: list[_Array] = []
    prototype = header.partition("\nint model(")[2]
    for const, kind, pointer, name in re.findall(r"(const )?(\w+)( \*)? /\* (.*?) \*/", prototype):
        if pointer and kind in _DTYPES:
            (operands if const else results).append(_Array(name, _DTYPES[kind]))
        elif kind == "int64_t" and operands:
            (results or operands)[-1].rank += 1
        elif kind == "int64_t":
            sizes.append(name)
    return sizes, operands, results


def _arguments(array: NDArray[Any]) -> list[object]:
    strides = (ctypes.c_int64(stride // array.itemsize) for stride in array.strides[:-1])
    return [array.ctypes.data_as(ctypes.c_void_p), *strides]


class CompiledModel:
    """Compiles into `folder`, unless that holds the work of the same compiler on the same file."""

    def __init__(
        self,
        epifuse: Path,
        file: Path,
        folder: Path,
        options: Sequence[str] = (),
        environment: Mapping[str, str] | None = None,
    ) -> None:
        compiler = [epifuse, *epifuse.parents[1].glob("lib/libepifuse.so")]
        steering = {name: text for name, text in (environment or {}).items() if "EPIFUSE" in name}
        library = folder / f"{fingerprint(*compiler, file, _POOL, options, steering)}.so"
        code, weights = folder / "model.o", folder / "model.weights"
        if not library.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            words: list[str | Path] = [file, *options, "--weights", weights, "-o", code]
            run(epifuse, "compile", *words, environment=environment)
            link = ["-O2", "-shared", "-fPIC", "-fuse-ld=lld", "-l:libgomp.so.1"]
            run("clang-22", code, _POOL, *link, "-o", library)
        self.inputs = signature(file)
        self.header = code.with_suffix(".h").read_text()
        self._sizes, self._operands, self._results = _parameters(self.header)
        self._library = ctypes.CDLL(str(library))
        self._library.model_workspace_size.restype = ctypes.c_size_t
        self._weights = aligned([weights.stat().st_size], np.uint8)
        with weights.open("rb") as stream:
            stream.readinto(self._weights.data)

    def _size_arguments(self, inputs: Arrays) -> list[ctypes.c_int64]:
        values = {
            size: extent
            for name, array in inputs.items()
            for size, extent in zip(self.inputs[name], array.shape, strict=True)
        }
        return [ctypes.c_int64(values[name]) for name in self._sizes]

    def _allocate_results(self, sizes: list[ctypes.c_int64]) -> Arrays:
        extents = (ctypes.c_int64 * sum(result.rank for result in self._results))()
        if status := self._library.model_result_sizes(*sizes, extents):
            raise BenchError(f"the sizes {sizes} are refused with status {status}")
        rest = iter(extents)
        return {
            result.name: aligned([next(rest) for _ in range(result.rank)], result.dtype)
            for result in self._results
        }

    def workspace_bytes(self, inputs: Arrays, threads: int = 1) -> int:
        return int(self._library.model_workspace_size(*self._size_arguments(inputs), threads))

    def prepare(self, inputs: Arrays, threads: int = 1, in_place: bool = False) -> Call:
        """With `in_place`, each past is first moved to the start of its present's buffer."""
        sizes = self._size_arguments(inputs)
        inputs, results = dict(inputs), self._allocate_results(sizes)
        for name, past in inputs.items():
            if in_place and present_name(name) in results:
                inputs[name] = results[present_name(name)][:, :, : past.shape[2]]
                inputs[name][...] = past
        workspace = aligned([self.workspace_bytes(inputs, threads)], np.uint8)
        pool = _Threads(threads, None, ctypes.cast(self._library.parallelFor, ctypes.c_void_p))
        arrays = [self._weights, *(inputs[each.name] for each in self._operands), *results.values()]
        arguments = [*sizes, *(word for each in [*arrays, workspace] for word in _arguments(each))]
        arguments += [ctypes.c_size_t(workspace.size), ctypes.byref(pool) if threads > 1 else None]
        return Call(functools.partial(self._library.model, *arguments), results)

    def __call__(self, inputs: Arrays, threads: int = 1, in_place: bool = False) -> Arrays:
        call = self.prepare(inputs, threads, in_place)
        if status := call.run():
            raise BenchError(f"the model returned status {status}")
        return call.results
