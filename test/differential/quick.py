"""The quick trial: static sizes on the host, compiled and called in this process, against NumPy."""

import contextlib
import ctypes
import functools
import mmap

import numpy as np

import epifuse
from harness import AT_END, ELSEWHERE
from harness.memory import Memory
from support import DTYPES

from . import meaning
from .draw import Draw
from .programs import draw_expression
from .settings import draw_settings
from .sizes import work_of
from .trial import SMALL_WORK, Trial

CALLS = 2
LARGE_WORK = 2**21

_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


@functools.cache
def _memory():
    return Memory(2**32)


@contextlib.contextmanager
def _guarded(memory):
    """Only the pages of its buffers can be touched, and only those of results written."""

    def protect(first, end, access):
        assert _mprotect(memory.words.ctypes.data + 4 * first, 4 * (end - first), access) == 0

    protect(0, memory.free, 0)
    try:
        for buffer in memory.buffers:
            for first, end, writable in buffer.regions():
                protect(first, end, mmap.PROT_READ | mmap.PROT_WRITE * writable)
        yield
    finally:
        protect(0, memory.free, mmap.PROT_READ | mmap.PROT_WRITE)


class QuickTrial(Trial):
    kind = "quick"

    def __init__(self, seed):
        # Not the program of the thorough trial with this seed.
        draw = Draw(f"quick {seed}")
        expression = draw_expression(draw)
        settings = draw_settings(draw, expression, "host")
        # Static sizes need few variants of a tile, and so compile in a third of the time.
        settings.static = list(expression.parts)
        # The package has no constants. It packs the matrices that are bound.
        settings.packed, settings.constant = settings.packed + settings.constant, []
        super().__init__(seed, draw, expression, settings, LARGE_WORK)
        self.kernel = self.options = None

    def __str__(self):
        source, bound = self.expression.source, self.settings.packed
        return f"epifuse.compile({source!r}, **{self.options}), with {bound} bound"

    def _compile(self):
        program, options = self.program, self.settings.options
        self.options = {
            "types": {
                name: "x".join(map(str, [*shape, program.kind_of(name)]))
                for name, shape in program.operands.items()
            },
            "edges": options.get("--edges", "auto"),
            "tile": tuple(map(int, options.get("--tile", "0x0").split("x"))),
            "max_workspace": options.get("--max-workspace"),
            "reassociate": "--reassociate" in options,
        }
        self.kernel = epifuse.compile(program.source, **self.options)
        # The first call generates the code.
        self._call()

    def _results_of(self, operands, layout, threads):
        memory = _memory()
        memory.clear()

        def allocate(name, shape, *, writable):
            dtype = DTYPES[self.program.kind_of(name)]
            strides = layout.strides(shape, self.draw.arrays, dtype)
            return memory.allocate(
                name, shape, strides, layout.edge, writable=writable, dtype=dtype
            )

        arrays = {}
        for name, shape in self.program.operands.items():
            arrays[name] = allocate(name, shape, writable=False).elements
            arrays[name][...] = operands[name]
        results = [allocate(*each, writable=True) for each in self.program.results.items()]
        with _guarded(memory):
            layer = self.kernel.bind(**{name: arrays.pop(name) for name in self.settings.packed})
            layer(**arrays, out=tuple(each.elements for each in results), threads=threads)
        for result in results:
            # Poison is a NaN, which would pass for any other.
            is_written = result.elements.dtype != np.float32 or result.changed().all()
            assert is_written, f"{result.name} is not written whole"
        return [result.take() for result in results]

    def _call(self):
        draw, expression, sizes = self.draw, self.expression, self.static
        operands = self._operands(sizes)
        expected = meaning.evaluate(expression.source, operands)
        layout = draw.choice(AT_END + ELSEWHERE)
        is_large = work_of(expression, sizes) > SMALL_WORK
        threads = draw.randint(1, 2) if is_large else 1
        where = f"at {sizes}, {layout}, on {threads} thread(s)"
        actual = self._results_of(operands, layout, threads)
        for name, ours, right in zip(self.program.results, actual, expected, strict=True):
            self._assert_right(ours, right, f"{name}: the kernel against NumPy {where}")
        self._count_call(sizes, expected, {"calls with two threads": threads > 1})
        if draw.chance(0.3) and (spoiled := self._spoil_an_index(sizes, operands)):
            with contextlib.suppress(IndexError):
                self._results_of(operands | spoiled, layout, threads)
                raise AssertionError(f"{spoiled} is not refused {where}")
            self.counts["calls with an index out of range"] += 1

    def _execute(self):
        for _ in range(CALLS - 1):
            self._call()
