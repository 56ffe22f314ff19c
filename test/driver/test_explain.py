"""What `epifuse explain` says, against what the assembly and the object show."""

import json
import re

import numpy as np
import pytest

from support import epifuse, tool

OPERANDS = ["a=MxKxf32", "b=KxNxf32", "bias=Nxf32"]
DENSE = ["relu(a @ b + bias)", *OPERANDS]


def explain(*arguments):
    return json.loads(epifuse("explain", *arguments, "--json").stdout)


def count(variant, pattern):
    return sum(n for name, n in variant["epilogue_counts"].items() if re.match(pattern, name))


def test_the_epilogue_is_that_of_a_full_tile(target):
    (step,) = explain(*DENSE, "--target", target)["steps"]
    assert step["extents"] == ["M", "N", "K"]
    assert "arith.addf" in step["operations"]
    for variant in step["variants"]:
        accumulators = variant["rows"][0] * variant["vectors"]
        assert count(variant, r"v?fadd|vaddps") == accumulators, variant
        assert count(variant, r"v?fmax|vmaxps") == accumulators, variant
        assert count(variant, r"vfmacc|vfmadd|fmla|fmad") == 0, variant
        assert variant["spills_in_k_loops"] == 0


def test_the_epilogue_of_integers_is_their_stores(target):
    main = explain("a @ b", "a=MxKxi8", "b=KxNxi8", "--target", target)["steps"][0]["variants"][0]
    stores = count(main, "vse32|vmovdq|st1w|str|stur") + 2 * count(main, "stp")
    assert stores >= main["rows"][0] * main["vectors"], main
    assert count(main, "vwmacc|vpmadd|vpdp|smlal|sdot") == 0, main


def test_an_activation_keeps_its_multiply_adds():
    (step,) = explain("exp(a @ b + bias)", *OPERANDS, "--target", "riscv64")["steps"]
    main = step["variants"][0]
    assert count(main, "vfmacc|vfmadd") > main["rows"][0]
    assert count(main, "vse32") == main["rows"][0] * main["vectors"]


def test_spills_are_those_of_the_assembly():
    arguments = ["gelu(a @ b + bias)", *OPERANDS, "--target", "x86-64-v3"]
    assembly = epifuse("compile", *arguments, "--emit", "asm").stdout
    for variant in explain(*arguments)["steps"][0]["variants"]:
        body = assembly.split(f"\n{variant['symbol']}:")[1].split(".Lfunc_end")[0]
        spills = re.findall(r"%[xy]mm.*(?:Spill|Reload)", body)
        assert variant["spills_in_k_loops"] + variant["spills_elsewhere"] == len(spills)


def test_the_code_size_is_that_of_the_object(tmp_path):
    epifuse("compile", *DENSE, "--target", "riscv64", "-o", tmp_path / "kernel.o")
    sections = tool("llvm-size", "-A", tmp_path / "kernel.o")
    size = sum(int(size) for size in re.findall(r"^\.text\S*\s+(\d+)", sections, re.MULTILINE))
    assert explain(*DENSE, "--target", "riscv64")["code_bytes"] == size


@pytest.mark.parametrize(
    "options", ["riscv32 --march rv32imafc", "riscv64 --cpu sifive-u74", "riscv64", "x86-64-v3"]
)
def test_flash_and_ram_are_those_of_the_object_and_its_header(options, tmp_path, rng):
    np.save(tmp_path / "w.npy", rng.standard_normal((24, 24), np.float32))
    words = ["gelu(x @ w) @ w", "x=5x24xf32", f"w={tmp_path}/w.npy", "--target", *options.split()]
    report = explain(*words)
    epifuse("compile", *words, "-o", tmp_path / "kernel.o")

    sections = re.findall(r"^(\.\S+) +(\d+)", tool("llvm-size", "-A", tmp_path / "kernel.o"), re.M)
    # The others are not loaded, or only tell a debugger how to unwind.
    unloaded = (".comment", ".eh_frame", ".note", ".riscv.attributes")
    loaded = [int(size) for name, size in sections if not name.startswith(unloaded)]
    assert report["flash_bytes"] == sum(loaded) > 24 * 24 * 4

    header = (tmp_path / "kernel.h").read_text()
    workspace = int(re.search(r"#define KERNEL_WORKSPACE_MAX (\d+)", header)[1])
    stack, registers = re.search(r"Stack: at most (\d+) bytes(?:, and (\d+))?", header).groups(0)
    assert report["stack_bytes"] == int(stack) + int(registers) * report["vector_bits"] // 8
    assert report["ram_bytes"] == workspace + report["stack_bytes"]

    text = epifuse("explain", *words).stdout
    assert re.search(rf"flash +{report['flash_bytes']} bytes", text)
    assert re.search(rf"RAM +{report['ram_bytes']} bytes", text)


@pytest.mark.parametrize(
    ("arguments", "saved"),
    [
        (DENSE, "8*M*N"),
        (["relu(a @ b)", "a=3x10x7xf32", "b=3x7x20xf32"], 8 * 3 * 10 * 20),
        (["silu(x @ g) * (x @ u)", "x=Mx8xf32", "g=8x32xf32", "u=8x32xf32"], "512*M"),
        (["a @ b", *OPERANDS[:2]], 0),
    ],
)
def test_traffic_saved(arguments, saved):
    assert explain(*arguments)["steps"][0]["bytes_saved"] == saved


def test_a_loop_says_why_it_is_not_fused():
    arguments = ["a @ b + c", "a=MxKxf32", "b=Kx1xf32", "c=MxNxf32"]
    product, loop = explain(*arguments)["steps"]
    assert product["operations"] == []
    assert loop["operations"] == ["arith.addf"]
    assert loop["reason"]
    assert loop["reason"] in epifuse("explain", *arguments).stdout


def test_the_workspace_is_bounded_only_without_intermediates():
    assert explain(*DENSE)["workspace_max"] > 0
    assert explain(*DENSE, "--max-workspace", "8192")["workspace_max"] <= 8192
    chain = ["relu(x @ v) @ w", "x=MxKxf32", "v=KxHxf32", "w=HxNxf32"]
    assert explain(*chain)["workspace_max"] is None
    assert explain(*chain)["ram_bytes"] is None


def test_the_text_has_every_part():
    text = epifuse("explain", *DENSE, "--target", "riscv64").stdout
    parts = ["fused", "tile", "LMUL 4", "cache blocks", "variants", "0 in K loops", "vfmax.vf"]
    for part in [*parts, "traffic saved", "workspace", "code size"]:
        assert part in text
