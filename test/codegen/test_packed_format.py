"""Packed weights are stored data.

These buffers are written from docs/c-interface.md and docs/low-precision-kernels.md alone.
"""

import struct

import numpy as np
import pytest

from harness import DENSE, Program, build
from support import DTYPES, chain, dequant, wrapping_product

TAGS = {"riscv64": 1, "riscv32": 2, "x86-64-v3": 3, "x86-64-v4": 4, "aarch64": 5, "aarch64-sve": 6}
TYPES = {"f32": 1, "f16": 2, "bf16": 3, "i32": 4, "i8": 5, "u8": 6, "i4": 7}
TRAILER = bytes(256)


def version_1(matrix, target, width, offset, kind="f32", each=1, *, has_sums=False):
    """An element of a panel holds `each` values of k."""
    depth, columns = matrix.shape
    layout = 1 | (each.bit_length() - 1) << 1 | has_sums << 3
    identity = b"EPFW", 1, TAGS[target], TYPES[kind], layout
    header = struct.pack("<4s4B2I3q", *identity, offset, width, 1, depth, columns)
    if kind == "u8":
        matrix = (matrix.astype(int) - 128).astype(np.int8)
    deep = np.pad(matrix, [(0, -depth % each), (0, 0)])
    padded = np.pad(deep + 8 if kind == "i4" else deep, [(0, 0), (0, -columns % width)])
    panels = padded.reshape(-1, each, padded.shape[1] // width, width).transpose(2, 0, 3, 1)
    if kind == "i4":
        panels = panels[..., 0::2] | panels[..., 1::2] << 4
    data = panels.tobytes()
    if has_sums:
        data += bytes(-len(data) % 4) + padded.sum(axis=0).astype("<i4").tobytes()
    return header.ljust(offset, b"\0") + data + bytes(-len(data) % 4) + TRAILER


@pytest.mark.parametrize("target", TAGS)
def test_version_1_opens_at_any_panel_width(target):
    for runner in build(DENSE, target, pack="b").runners():
        for width, offset in (1, 40), (4, 48), (16, 64), (32, 96), (256, 104):
            for rows in 1, 15:
                operands = runner.random_operands(M=rows, K=9, N=150)
                runner.check(
                    operands, packed={"b": version_1(operands["b"], target, width, offset)}
                )


def halves(kind):
    return Program("a @ b", f"a=MxK:{kind} b=KxN:{kind}", "out=MxN", chain)


def quantized(kind):
    shapes = f"a=MxK b=KxN:{kind} s=N"
    return Program("a @ dequant(b, s)", shapes, "out=MxN", lambda a, b, s: chain(a, dequant(b, s)))


def integers(kind):
    """The zero point needs the stored sums of the columns."""
    shapes = f"a=MxK:u8 b=KxN:{kind}"
    return Program(
        "(a - 3) @ b", shapes, "out=MxN:i32", lambda a, b: wrapping_product(a.astype(int) - 3, b)
    )


# Every layout, by the values of k in an element.
NARROW = [
    (halves, "f16", 1, "x86-64-v3"),
    (halves, "f16", 1, "riscv64 --march rv64gcv_zvfh"),
    (halves, "bf16", 1, "riscv32"),
    (halves, "bf16", 2, "aarch64 --cpu neoverse-v1 --reassociate"),
    (quantized, "i8", 1, "aarch64"),
    (quantized, "i4", 8, "x86-64-v3"),
    (quantized, "i4", 8, "riscv64"),
    (integers, "i8", 1, "riscv64"),
    (integers, "u8", 1, "aarch64"),
    (integers, "i8", 2, "x86-64-v3"),
    (integers, "u8", 4, "aarch64-sve"),
    (integers, "i8", 4, "aarch64 --cpu neoverse-v1"),
    (integers, "u8", 4, "aarch64-sve --cpu neoverse-n2"),
    (integers, "u8", 8, "riscv64 --march rv64gcv_xsmtvdot"),
]


@pytest.mark.parametrize(("form", "kind", "each", "machine"), NARROW)
def test_version_1_of_narrow_types_is_read_and_written(form, kind, each, machine):
    target, *options = machine.split()

    def stored(matrix, width, offset):
        return version_1(matrix, target, width, offset, kind, each, has_sums=form is integers)

    vlen = 256 if "xsmtvdot" in machine else None
    with build(form(kind), target, *options, pack="b").start(vlen) as runner:
        for width, offset in (8, 40), (16, 64), (32, 96), (256, 104):
            for rows, depth in (1, 16), (15, 11):
                operands = runner.random_operands(M=rows, K=depth, N=150)
                if "--reassociate" in options:
                    # Whole numbers have one sum in any order.
                    operands = {name: np.ceil(abs(x)) for name, x in operands.items()}
                runner.check(operands, packed={"b": stored(operands["b"], width, offset)})

        # Whole panels, since what lies beyond the last column is not part of the format.
        matrix = runner.random_operands(M=0, K=11, N=128)["b"]
        written = runner.pack("b", matrix)
        offset, width = struct.unpack_from("<2I", written, 8)
        assert written.startswith(stored(matrix, width, offset))


@pytest.mark.parametrize(
    ("kind", "values", "each", "stored"),
    [
        ("f16", [1, -2], 1, "0201 003c 00c0"),
        ("bf16", [1, -2, 3], 2, "0303 803f00c0 40400000"),
        ("i4", [-8, 7, 1], 8, "0707 f0898888"),
        ("u8", [0, 255, 130], 4, "060d 807f0200 01000000"),
    ],
)
def test_the_description_gives_these_bytes(kind, values, each, stored):
    """The type and the layout, then the data of one column."""
    column = np.array(values, DTYPES[kind])[:, None]
    buffer = version_1(column, "riscv64", 1, 40, kind, each, has_sums=kind == "u8")
    assert buffer[6:8] + buffer[40:] == bytes.fromhex(stored) + TRAILER
