"""Bochs executes the x86 kernels that a CPU may lack, and sees their faults, on any CPU."""

import re

import numpy as np
import pytest

from harness import DENSE, Layout, Pool, Program, build, mkn
from harness.kernel import Kernel
from support import saturate, wrapping_product
from support.commands import execute

BYTES = Program("a @ b", "a=MxK:u8 b=KxN:i8", "out=MxN:i32", wrapping_product)


@pytest.fixture(autouse=True)
def _under_bochs(monkeypatch):
    monkeypatch.setenv("EPIFUSE_TEST_BOCHS", "1")


@pytest.mark.parametrize(
    ("program", "machine", "instruction"),
    [
        (DENSE, "x86-64-v4", r"vfmadd.*zmm"),
        (BYTES, "x86-64-v4 --cpu cascadelake", r"vpdpbusd.*zmm"),
        (BYTES, "x86-64-v3 --cpu alderlake", r"vpdpbusd.*ymm"),
    ],
    ids=["avx512", "avx512-vnni", "avx-vnni"],
)
def test_kernels_run(program, machine, instruction):
    kernel = build(program, *machine.split(), pack="b")
    assert re.search(instruction, kernel.assembly)
    with kernel.start() as runner:
        assert runner.is_under_bochs
        runner.sweep(mkn((0, 3, 5), (1, 9, 150), (13, 18, 37), (7, 5, 65)))
        runner.check(runner.random_operands(M=130, K=140, N=150), pool=Pool(3, reverse=True))
        assert runner.reply.most_tasks > 1
        assert runner.reply.stack_bytes > 0


def _flip(index, bits):
    return lambda code: code[:index] + bytes([code[index] ^ bits]) + code[index + 1 :]


def _unmask(code):
    """The fourth byte of an EVEX prefix has the zeroing bit and the number of the mask."""
    return code[:3] + bytes([code[3] & 0x78]) + code[4:]


@pytest.mark.parametrize(
    ("instruction", "change", "symptom"),
    [
        # vminps has the opcode 0x5d, and vmaxps 0x5f.
        (r"vmaxps .*zmm", _flip(4, 0x02), "elements differ"),
        (r"vmovups .*\),%zmm\d+\{%k", _unmask, "SIGSEGV .* of (b|bias) "),
        (r"vmovups %zmm.*\{%k", _unmask, "SIGSEGV .* of out "),
        # No instruction has the opcode 0x4f in this map.
        (r"vmaxps .*zmm", _flip(4, 0x10), "SIGILL"),
    ],
    ids=["minimum", "read-past-the-end", "write-past-the-end", "no-instruction"],
)
def test_faults_in_a_generated_kernel_are_seen(instruction, change, symptom):
    kernel = Kernel(DENSE.with_static(M=3, K=5, N=21), "x86-64-v4", (), (), {}, "kernel")
    with kernel.start() as runner:
        runner.check(runner.random_operands(), Layout("end"))

    listing = execute("objdump", "-d", "--insn-width=15", kernel.object).stdout
    encodings = set(re.findall(rf":\t(62 [0-9a-f ]+)\t{instruction}", listing))
    assert encodings
    image = kernel.executable.read_bytes()
    for code in map(bytes.fromhex, encodings):
        image = image.replace(code, change(code))
    kernel.executable.write_bytes(image)
    with kernel.start() as runner, pytest.raises(AssertionError, match=symptom):
        runner.check(runner.random_operands(), Layout("end"))


@pytest.mark.parametrize("columns", [17, 33])
def test_a_last_single_byte_is_stored_alone(columns):
    layer = Program(
        "u8(f32(a @ b) * 0.002)",
        "a=MxK:u8 b=KxN:i8",
        "out=MxN:u8",
        lambda a, b: saturate(wrapping_product(a, b).astype("f4") * np.float32(0.002), "u8"),
    )
    with build(layer.with_static(M=1, K=54, N=columns), "x86-64-v4").start() as runner:
        runner.sweep([{}])
