"""Compiles a program with the command line and links it into the harness."""

import contextlib
import functools
import itertools
import re
import shlex

import numpy as np

import support
from support import epifuse
from support.commands import execute
from support.targets import SCALAR_CORES

from . import toolchain
from .program import c_functions, write_adapter
from .runner import Runner


class Kernel:
    """`packed` names operands, and `constants` has the data of those that are constant."""

    def __init__(self, program, target, options, packed, constants, name):
        self.program, self.target, self.packed, self.name = program, target, packed, name
        self.folder = toolchain.new_folder()
        self.c_flags = toolchain.c_flags(target)
        if any("xsmtvdot" in option for option in options):
            self.c_flags += ("-DEMULATES_VMADOT",)
        self.constants = constants
        self.has_weight_file = "--weights" in options
        self.functions = c_functions(program, name, packed, constants, self.has_weight_file)
        self.arguments = ["compile", *self._write_program(), "--target", target, *options]
        pairs = list(itertools.pairwise(options))
        self.scalar_core = next((core for core in SCALAR_CORES if core.refinement in pairs), None)
        for operand in packed:
            self.arguments += ["--pack", operand]

    def _write_program(self):
        if self.program.is_mlir:
            (self.folder / "program.mlir").write_text(self.program.source)
            return ["program.mlir"]
        words = [self.program.source]
        for operand, shape in self.program.operands.items():
            kind = self.program.kind_of(operand)
            if operand in self.constants:
                np.save(self.folder / f"{operand}.npy", self.constants[operand])
                words.append(f"{operand}={operand}.npy:{kind}")
            else:
                words.append(f"{operand}={'x'.join(map(str, [*shape, kind]))}")
        return words

    def __str__(self):
        return shlex.join(["epifuse", *self.arguments])

    def emit(self, *options):
        words = [*self.arguments, "--name", self.name, "--emit", *options, "-o", "-"]
        return epifuse(*words, cwd=self.folder).stdout

    @functools.cached_property
    def assembly(self):
        return self.emit("asm")

    @functools.cached_property
    def planned(self):
        return self.emit("mlir", "--stage", "planned")

    @functools.cached_property
    def object(self):
        """Every object that a test uses is also checked to stand alone and keep no state."""
        path = self.folder / f"{self.name}.o"
        epifuse(*self.arguments, "-o", path.name, cwd=self.folder)
        symbols = [words[:2] for words in toolchain.symbols_of(path)]
        undefined = {symbol for symbol, kind in symbols if kind == "U"}
        assert undefined <= {"memcpy", "memset"}, str(self)
        exported = {symbol for symbol, kind in symbols if kind.isupper()} - undefined
        assert exported == {function.symbol for function in self.functions.values()}, str(self)
        _, data, zeroed = execute("size", path).stdout.splitlines()[1].split()[:3]
        assert (data, zeroed) == ("0", "0"), f"writable data: {self}"
        return path

    @property
    def header(self):
        return self.object.with_suffix(".h")

    @property
    def weight_file(self):
        name = self.arguments[self.arguments.index("--weights") + 1]
        return self.object.with_name(name).read_bytes()

    @functools.cached_property
    def stack_bound(self):
        """The header's bytes and vector registers."""
        found = re.search(r"Stack: at most (\d+) bytes(?:, and (\d+))?", self.header.read_text())
        return int(found[1]), int(found[2] or 0)

    def _shared_buffers(self, rule):
        lines = re.findall(
            r"may not be the buffer.*|may be the very same.*| appends to .*",
            self.header.read_text(),
        )
        found = [re.search(rule, line) for line in lines]
        pairs = zip(found, self.program.results, strict=True)
        return [(name, result) for names, result in pairs if names for name in names[1].split(", ")]

    @functools.cached_property
    def overwritable(self):
        """The pairs of an operand and a result that the header lets share a buffer."""
        return self._shared_buffers(r"strides, as: (.*)\.")

    @functools.cached_property
    def appendable(self):
        """The pairs of an operand and a result that appends to it."""
        return self._shared_buffers(r"appends to (\w+)\.")

    @functools.cached_property
    def executable(self):
        adapter = self.folder / "adapter.c"
        adapter.write_text(write_adapter(self.header.name, self.functions))
        return toolchain.link_harness(adapter, self.object, self.c_flags)

    @property
    def machines(self):
        """Without vectors, a float register counts as a vector of 32 bits."""
        if self.scalar_core:
            return [support.Machine(self.target, 32)]
        return support.machines_of(self.target)

    def start(self, vlen=None, cpu=None):
        """A context manager for a Runner, by default at the shortest vector length."""
        vlen = vlen or self.machines[0].vlen
        cpu = cpu or (self.scalar_core and self.scalar_core.cpu)
        return contextlib.closing(Runner(self, support.Machine(self.target, vlen), cpu))

    def runners(self, vlens=None):
        """A Runner for each vector length, or for those of `vlens` that the target has."""
        lengths = [machine.vlen for machine in self.machines]
        chosen = [vlen for vlen in lengths if not (vlens and vlen) or vlen in vlens]
        assert chosen, f"{self.target} has none of the vector lengths {vlens}"
        for vlen in chosen:
            with self.start(vlen) as runner:
                yield runner


@functools.cache
def _cached_kernel(program, target, options, packed, constants, name):
    rng = support.seeded(program.source)
    data = {
        each: support.random_array(rng, *program.operands[each], kind=program.kind_of(each))
        for each in constants
    }
    return Kernel(program, target, options, packed, data, name)


def build(program, target, *options, pack="", constants="", name="kernel"):
    """`pack` and `constants` name operands. A constant gets random data."""
    options = tuple(map(str, options))
    operands = tuple(pack.split()), tuple(constants.split())
    return _cached_kernel(program, target, options, *operands, name)
