"""Calls one kernel on one machine."""

import contextlib
import itertools
import math
import warnings
from dataclasses import dataclass

import numpy as np

import support

from . import toolchain
from .bochs_process import BochsProcess
from .memory import AT_END, ELSEWHERE, Buffer, Layout
from .process import Process
from .program import evaluate

DENSE_AT_END = Layout()
# Multiply-adds. Bochs takes about half a second for so many.
MOST_WORK_UNDER_BOCHS = 2**24


def _affordable(cases):
    kept = [sizes for sizes in cases if _work(sizes) <= MOST_WORK_UNDER_BOCHS]
    if len(kept) < len(cases):
        warnings.warn("Under Bochs, a sweep leaves out its largest sizes", stacklevel=1)
    return kept


def _work(sizes):
    return math.prod(sizes.get(name, 1) for name in "BMKN")


@dataclass
class Call:
    """The arguments of a call by name, which a test may spoil before it is made."""

    arguments: dict
    results: list[Buffer]
    workspace: Buffer


class Runner:
    def __init__(self, kernel, machine, cpu):
        self.kernel, self.program, self.machine = kernel, kernel.program, machine
        self.pointer_bits = 32 if machine.target == "riscv32" else 64
        self.size_max = 2**self.pointer_bits - 1
        self.malloc_alignment = self.pointer_bits // 4
        memory_bytes = 2**30 if self.pointer_bits == 32 else 2**35
        self.is_under_bochs = not cpu and toolchain.needs_bochs(machine.target, kernel.arguments)
        if self.is_under_bochs:
            self.process = BochsProcess(kernel.executable, memory_bytes)
        else:
            command = [*toolchain.emulator(machine, cpu), kernel.executable]
            self.process = Process(command, memory_bytes)
        self.memory = self.process.memory
        self.rng = support.seeded(f"{kernel} on {machine}")
        self._at_end, self._elsewhere = itertools.cycle(AT_END), itertools.cycle(ELSEWHERE)
        self.reply = None

    def close(self):
        self.process.close()

    @contextlib.contextmanager
    def _explaining(self, *details):
        try:
            yield
        except AssertionError as error:
            error.add_note(f"{self.kernel}\non {self.machine}: {' '.join(map(str, details))}")
            raise

    def invoke(self, suffix, arguments, pool=None):
        """Calls a function with those of `arguments` that it takes, and returns its value."""
        functions = self.kernel.functions
        names = [name for _, name in functions[suffix].parameters if name != "threads"]
        values = [arguments[name] for name in names]
        self.reply = self.process.call(list(functions).index(suffix), values, pool)
        fixed, registers = self.kernel.stack_bound
        # The adapter passes the arguments, and the pool has a frame.
        ours = 8 * len(values) + 128
        if len(values) > 64:
            # It loads so many into its own frame before it passes them.
            ours += 8 * len(values)
        if self.kernel.scalar_core:
            # This bound is exact, so the registers that the adapter saves show too.
            ours += 13 * 8
        allowed = fixed + registers * (self.machine.vlen or 0) // 8 + ours
        assert self.reply.stack_bytes <= allowed, "the call takes more stack than its header says"
        return self.reply.value

    def workspace_size(self, sizes, thread_count=1):
        return self.invoke("_workspace_size", {**sizes, "thread_count": thread_count})

    def allocate_bytes(self, name, count, edge, *, writable):
        assert count < self.memory.size, f"{name} needs {count} bytes"
        shape, alignment = (-(-count // 4),), self.malloc_alignment
        return self.memory.allocate(name, shape, [], edge, writable=writable, alignment=alignment)

    def place_bytes(self, name, data, edge="end"):
        buffer = self.allocate_bytes(name, len(data), edge, writable=False)
        buffer.elements[...] = np.frombuffer(data, np.float32)
        return buffer

    def result_sizes(self, sizes):
        """The status, and the extents if it is 0."""
        count = sum(map(len, self.program.results.values()))
        extents = self.allocate_bytes("extents", 8 * count, "end", writable=True)
        status = self.invoke("_result_sizes", {**sizes, "extents": extents})
        return status, None if status else np.frombuffer(extents.take(), np.int64).tolist()

    def dtype_of(self, name):
        return support.DTYPES[self.program.kind_of(name)]

    def place(self, name, shape, layout, *, values=None, strides=None, writable=False):
        """The arguments for one array. What NumPy broadcasts gets a stride of 0."""
        dtype = self.dtype_of(name)
        if strides is None:
            strides = layout.strides(shape, self.rng, dtype)
            if values is not None and values.size and not writable:
                strides = [
                    ours * bool(its) for ours, its in zip(strides, values.strides, strict=False)
                ]
        buffer = self.memory.allocate(
            name, shape, strides, layout.edge, writable=writable, dtype=dtype
        )
        if values is not None:
            buffer.elements[...] = values
        return {name: buffer} | {f"{name}_stride{i}": s for i, s in enumerate(strides)}

    def prepare_packing(self, name, values, layout=DENSE_AT_END):
        sizes = dict(zip(self.program.operands[name], values.shape, strict=True))
        count = self.invoke(f"_pack_{name}_size", sizes)
        packed = self.allocate_bytes("packed", count, layout.edge, writable=True)
        return sizes | self.place(name, values.shape, layout, values=values) | {"packed": packed}

    def pack(self, name, values, layout=DENSE_AT_END):
        with self._explaining("packing", name, values.shape, layout):
            arguments = self.prepare_packing(name, values, layout)
            assert self.invoke(f"_pack_{name}", arguments) == 0
            return arguments["packed"].take().tobytes()

    def sizes_of(self, operands):
        return {
            size: length
            for name, values in operands.items()
            for size, length in zip(self.program.operands[name], np.shape(values), strict=True)
            if isinstance(size, str)
        }

    def prepare(
        self,
        operands,
        layout=DENSE_AT_END,
        *,
        threads=1,
        packed=None,
        in_place=None,
        appends=(),
        strides=None,
    ):
        """`packed` gives bytes packed elsewhere.

        `in_place` is the operand that is also `out`, or a pair of an operand and another result.
        `appends` has pairs of an operand and the longer result at whose start it lies.
        """
        self.memory.clear()
        sizes, strides = self.sizes_of(operands), strides or {}
        in_place, result = in_place if isinstance(in_place, tuple) else (in_place, "out")
        arguments = dict(sizes)
        if self.kernel.has_weight_file:
            arguments["weights"] = self.place_bytes("weights", self.kernel.weight_file, layout.edge)
        for name, values in operands.items():
            if name in self.kernel.packed:
                # The bytes always move to another address between packing and use.
                data = packed[name] if packed else self.pack(name, values, layout)
                edge = self.rng.choice([layout.edge, layout.edge, "inside"])
                arguments[name] = self.place_bytes(name, data, edge)
            elif not self.program.operands[name]:
                arguments[name] = self.dtype_of(name)(values)
            elif result_of := dict(appends).get(name):
                shape = evaluate(self.program.results[result_of], sizes)
                placed = self.place(result_of, shape, layout, writable=True)
                placed[result_of].keep(values)
                arguments |= placed | {
                    key.replace(result_of, name, 1): placed[key] for key in placed
                }
            elif name not in self.kernel.constants:
                writable = name == in_place or name in self.program.results
                options = {"values": values, "strides": strides.get(name), "writable": writable}
                arguments |= self.place(name, values.shape, layout, **options)
        if in_place:
            shared = [key for key in arguments if key.partition("_stride")[0] == in_place]
            arguments |= {key.replace(in_place, result, 1): arguments[key] for key in shared}
        for name, shape in self.program.results.items():
            if name not in arguments:
                options = {"strides": strides.get(name), "writable": True}
                arguments |= self.place(name, evaluate(shape, sizes), layout, **options)
        count = self.workspace_size(sizes, threads)
        workspace = self.allocate_bytes("workspace", count, layout.edge, writable=True)
        arguments |= {"workspace": workspace, "workspace_bytes": count}
        return Call(arguments, [arguments[name] for name in self.program.results], workspace)

    def run(self, operands, layout=DENSE_AT_END, *, pool=None, **options):
        """Makes a call that must succeed, and returns its result, or a tuple of several."""
        with self._explaining(self.sizes_of(operands), layout, pool or "", *options):
            call = self.prepare(operands, layout, threads=pool.count if pool else 1, **options)
            assert self.invoke("", call.arguments, pool) == 0
            assert self.reply.most_tasks <= (pool.count if pool else 0)
            call.workspace.take()
            # A narrow element can be right and yet look like poison.
            for result in (item for item in call.results if item.elements.dtype == np.float32):
                unwritten = np.argwhere(~result.changed())
                assert not len(unwritten), f"{result.name}{unwritten[0].tolist()} is not written"
            # In place, the buffer has its operand's type.
            dtypes = map(self.dtype_of, self.program.results)
            results = tuple(x.take().view(y) for x, y in zip(call.results, dtypes, strict=True))
        return results if len(results) > 1 else results[0]

    def status_of(self, operands, layout=DENSE_AT_END, *, pool=None):
        """Makes a call that may fail, but must stay within its buffers."""
        with self._explaining(self.sizes_of(operands), layout, pool or ""):
            call = self.prepare(operands, layout, threads=pool.count if pool else 1)
            status = self.invoke("", call.arguments, pool)
            for buffer in [call.workspace, *call.results]:
                buffer.take()
        return status

    def random_operands(self, **sizes):
        return {
            name: support.random_array(
                self.rng, *evaluate(shape, sizes), kind=self.program.kind_of(name)
            )
            for name, shape in self.program.operands.items()
        } | self.kernel.constants

    def check(self, operands, layout=DENSE_AT_END, **options):
        """Compares a call with the program's reference, bit for bit."""
        with np.errstate(all="ignore"):
            expected = self.program.reference(**operands)
        actual = self.run(operands, layout, **options)
        pairs = (
            zip(actual, expected, strict=True) if type(actual) is tuple else [(actual, expected)]
        )
        with self._explaining(self.sizes_of(operands), layout, options.get("pool", ""), *options):
            for pair in pairs:
                support.assert_same_bits(*pair)

    def sweep(self, cases, **options):
        """Checks each dict of sizes twice on random data: at the end of its pages, and elsewhere.

        The second time, a first operand of floats with rows to spare gets one of NaN and of -0.
        """
        if self.is_under_bochs:
            cases = _affordable(cases)
        assert cases
        for sizes in cases:
            operands = self.random_operands(**sizes)
            self.check(operands, next(self._at_end), **options)
            name, first = next(iter(operands.items()))
            has_spare_rows = first.ndim > 1 and first.shape[-2] > 3
            if (
                has_spare_rows
                and first.dtype.kind not in "iu"
                and name not in self.kernel.constants
            ):
                nan_row, zero_row = self.rng.choice(first.shape[-2], 2, replace=False)
                first[..., nan_row, :], first[..., zero_row, :] = np.nan, -0.0
            self.check(operands, next(self._elsewhere), **options)
