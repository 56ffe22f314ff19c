"""The instructions that the kernels are made of."""

import re
from collections import Counter

import pytest

from harness import DENSE, GATED, GELU, LINEAR, PROPAGATING, build
from harness.assembly import instructions_of, k_loops

riscv = pytest.mark.parametrize("target", ["riscv64", "riscv32"])
packing = pytest.mark.parametrize("pack", ["", "b"], ids=["plain", "packed"])

VECTOR_MULTIPLY_ADDS = {
    "x86-64-v3": r"vfmadd\d+ps .*%ymm",
    "x86-64-v4": r"vfmadd\d+ps .*%zmm",
    "riscv64": r"vfmacc\.vf ",
    "riscv32": r"vfmacc\.vf ",
    "aarch64": r"fmla v\d+\.4s",
    "aarch64-sve": r"fmla z\d+\.s",
}


def names_in(instructions):
    return Counter(instruction.name for instruction in instructions)


@pytest.mark.parametrize("program", [DENSE, GELU, GATED], ids=["relu", "gelu", "gated"])
def test_k_loops_keep_their_vectors_in_registers(distinct_target, program):
    loops = k_loops(build(program, distinct_target).assembly)
    widest = max(loops.values(), key=lambda loop: sum(i.is_multiply_add for i in loop))
    assert any(re.match(VECTOR_MULTIPLY_ADDS[distinct_target], i.text) for i in widest)
    spills = {label: [i.text for i in loop if i.is_vector_spill] for label, loop in loops.items()}
    assert not {label: found for label, found in spills.items() if found}


@pytest.mark.parametrize("target", ["x86-64-v3", "x86-64-v4", "aarch64"])
@pytest.mark.parametrize(
    ("program", "options", "constants"),
    [
        (LINEAR, [], ""),
        (DENSE.with_static(K=21, N=19), [], "b"),
        (GATED, ["--edges", "dynamic"], ""),
    ],
    ids=["transposed", "constant", "masked"],
)
def test_other_k_loops_do_not_spill(target, program, options, constants):
    loops = k_loops(build(program, target, *options, constants=constants).assembly)
    assert loops
    assert not [i.text for loop in loops.values() for i in loop if i.is_vector_spill]


@riscv
@packing
def test_rvv_k_loop_is_vfmacc_vf(target, pack):
    loops = k_loops(build(DENSE, target, pack=pack).assembly)
    assert loops
    for label, loop in loops.items():
        arithmetic = {name for name in names_in(loop) if name.startswith(("vf", "vm"))}
        # A single row uses each loaded vector once, and LLVM may then put the sum in its place.
        loads = sum(instruction.name.startswith("vl") for instruction in loop)
        is_one_row = sum(instruction.is_multiply_add for instruction in loop) == loads
        # So it may at the last use of a strided load, which is not needed again either.
        is_strided = "vlse32.v" in names_in(loop)
        assert arithmetic == {"vfmacc.vf"} or (
            (is_one_row or is_strided) and arithmetic <= {"vfmacc.vf", "vfmadd.vf"}
        ), label
        assert not any(instruction.is_vector_spill for instruction in loop), label


@riscv
def test_rvv_relu_is_one_vfmax_for_each_accumulator(target):
    """An accumulator gets its bias once, so there are as many additions as accumulators."""
    names = names_in(instructions_of(build(DENSE, target).assembly))
    assert names["vfmax.vf"] == names["vfadd.vv"] + names["vfadd.vf"] > 0
    assert not [name for name in names if name.startswith(("vmf", "vmerge", "vfmerge", "vfmax.vv"))]


@riscv
def test_rvv_maximum_with_a_constant_is_a_compare_and_a_masked_maximum(target):
    assembly = build(PROPAGATING, target).assembly
    names = names_in(instructions_of(assembly))
    compares = sum(count for name, count in names.items() if name.startswith("vmf"))
    assert compares == len(re.findall(r"vfmax.*v0\.t", assembly))
    assert compares >= names["vfadd.vv"] + names["vfadd.vf"] > 0


def test_no_maximum_inside_a_k_loop(distinct_target):
    assembly = build(DENSE, distinct_target).assembly
    assert any("max" in name for name in names_in(instructions_of(assembly)))
    loops = k_loops(assembly)
    assert loops
    for label, loop in loops.items():
        assert not [name for name in names_in(loop) if re.match("v?f?max", name)], label


def test_three_rows_fill_every_register_of_avx2():
    """Twelve sums, three elements and one vector. A tile of four rows would waste a quarter."""
    loops = k_loops(build(DENSE, "x86-64-v3").assembly).values()
    ratios = {
        (sum(i.is_multiply_add for i in loop), names_in(loop)["vbroadcastss"]) for loop in loops
    }
    assert (12, 3) in ratios
