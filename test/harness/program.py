"""A program, its right answer, and the C interface that it must get.

The interface is worked out here from the documented rules and never read from the compiler.
"""

import enum
import functools
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

C_TYPES = {
    "f32": "float",
    "f16": "uint16_t",
    "bf16": "uint16_t",
    "i64": "int64_t",
    "i32": "int32_t",
    "i8": "int8_t",
    "u8": "uint8_t",
    "i4": "int8_t",
    "u4": "uint8_t",
}


class Status(enum.IntEnum):
    OK = 0
    INVALID_SIZE = 1
    MISSING_POINTER = 2
    SHORT_WORKSPACE = 3
    OVERLAPPING_ROWS = 4
    ALIASED_RESULT = 5
    WRONG_PACKING = 6
    SHAPE_ASSERTION = 7
    INDEX_OUT_OF_RANGE = 8
    WRONG_VECTOR_LENGTH = 9


@dataclass(frozen=True)
class Program:
    """`source` is an expression or MLIR text. Shapes are written "a=MxK b=KxN:i8 alpha=".

    A result's extent may be a formula in brackets, as in "out=(M//2+1)xN".
    """

    source: str
    operand_shapes: str
    result_shapes: str
    reference: Callable

    @property
    def is_mlir(self):
        return "func.func" in self.source

    @property
    def operands(self):
        return _parse(self.operand_shapes)

    @property
    def results(self):
        return _parse(self.result_shapes)

    def kind_of(self, name):
        """The element type of an operand or a result."""
        words = f"{self.operand_shapes} {self.result_shapes}".split()
        return (
            next(word for word in words if word.startswith(f"{name}=")).partition(":")[2] or "f32"
        )

    @property
    def sizes(self):
        """The run-time sizes in order of first appearance."""
        dimensions = [size for shape in self.operands.values() for size in shape]
        return list(dict.fromkeys(size for size in dimensions if isinstance(size, str)))

    def with_static(self, **sizes):
        def narrow(shapes):
            return " ".join(
                f"{name}={'x'.join(map(str, evaluate(shape, sizes)))}:{self.kind_of(name)}"
                for name, shape in shapes.items()
            )

        return replace(
            self, operand_shapes=narrow(self.operands), result_shapes=narrow(self.results)
        )


def evaluate(shape, sizes):
    """A name that `sizes` lacks stays, and so does a formula that has one."""

    def value(size):
        text = re.sub(r"[A-Z]\w*", lambda name: str(sizes.get(name[0], name[0])), size)
        return text if re.search("[A-Z]", text) else eval(text)

    return tuple(
        value(size) if str(size).startswith("(") else sizes.get(size, size) for size in shape
    )


@functools.cache
def _parse(text):
    pairs = (word.partition(":")[0].split("=") for word in text.split())
    return {
        name: tuple(int(size) if size.isdigit() else size for size in shape.split("x") if size)
        for name, shape in pairs
    }


@dataclass(frozen=True)
class Function:
    """One C function: its parameters are pairs of a type and the test's name for it."""

    symbol: str
    result: str
    parameters: list


def c_functions(program, name, packed, constants, has_weight_file=False):
    """The functions of a kernel, by their suffix."""

    def sizes(names):
        return [("int64_t", size) for size in program.sizes if size in names]

    def array(pointer, array, shape):
        strides = [("int64_t", f"{array}_stride{axis}") for axis in range(len(shape) - 1)]
        return [(pointer, array), *strides]

    functions = {}

    def add(suffix, result, parameters):
        functions[suffix] = Function(name + suffix, result, parameters)

    parameters = sizes(program.sizes)
    if has_weight_file:
        parameters.append(("const void *", "weights"))
        add("_check_weights", "int", [("const void *", "weights"), ("size_t", "bytes")])
    for operand, shape in program.operands.items():
        element = C_TYPES[program.kind_of(operand)]
        if operand in packed:
            parameters.append(("const void *", operand))
            source = array(f"const {element} *", operand, shape)
            add(f"_pack_{operand}_size", "size_t", sizes(shape))
            add(f"_pack_{operand}", "int", [*sizes(shape), *source, ("void *", "packed")])
        elif operand not in constants and operand not in program.results:
            parameters += (
                array(f"const {element} *", operand, shape) if shape else [(element, operand)]
            )
    for result, shape in program.results.items():
        parameters += array(f"{C_TYPES[program.kind_of(result)]} *", result, shape)
    parameters += [("void *", "workspace"), ("size_t", "workspace_bytes")]
    add("", "int", [*parameters, ("const epifuse_threads *", "threads")])
    add("_workspace_size", "size_t", [*sizes(program.sizes), ("int", "thread_count")])
    add("_result_sizes", "int", [*sizes(program.sizes), ("int64_t *", "extents")])
    return functions


def write_adapter(header, functions):
    """C that compiles only if the header declares exactly these prototypes."""

    def argument(index, kind):
        word = f"request->arguments[{index}]"
        if kind == "const epifuse_threads *":
            return "threads.count ? &threads : NULL"
        if kind == "float":
            return f"floatFromBits({word})"
        return f"({kind})(uintptr_t){word}" if kind.endswith("*") else f"({kind}){word}"

    lines = [
        f'#include "{header}"',
        '#include "harness.h"',
        "uint64_t callFunction(const Request *request) {",
        "  const epifuse_threads threads = {(int)request->threadCount, (void *)request, runTasks};",
    ]
    for number, function in enumerate(functions.values()):
        kinds = [kind for kind, _ in function.parameters]
        arguments = ", ".join(argument(index, kind) for index, kind in enumerate(kinds))
        lines += [
            f"  if (request->function == {number}) {{",
            f"    {function.result} (*function)({', '.join(kinds) or 'void'}) = {function.symbol};",
            f"    return (uint64_t)function({arguments});",
            "  }",
        ]
    return "\n".join([*lines, "  __builtin_trap();", "}", ""])
