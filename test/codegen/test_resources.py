"""What an object needs: of the linker, of memory, and of the processor."""

import functools
import itertools
import json
import re

import numpy as np
import pytest

from harness import (
    DENSE,
    GATED,
    RESIDUAL,
    Layout,
    Program,
    block_edges,
    build,
    mkn,
    some_edges,
    toolchain,
)
from harness.programs import activation
from support import Machine, assert_same_bits, chain, epifuse, random_array, run_program, tool
from support.commands import execute

MIB = 2**20
HUGE = mkn(*itertools.product([1, 7, 1000, 16000], repeat=3))


def workspace_max(kernel):
    """The header's bound as the preprocessor sees it, or None."""
    macros = tool("clang", "-E", "-dM", "-x", "c", kernel.header)
    found = re.search(r"#define KERNEL_WORKSPACE_MAX \D*(\d+)", macros)
    return found and int(found[1])


def test_objects_link_into_one_shared_library(target, tmp_path):
    """`-z text` refuses code that is not position-independent."""
    constant = DENSE.with_static(K=11, N=139)
    kernels = [
        build(DENSE, target),
        build(constant, target, constants="b bias", name="first"),
        build(constant, target, constants="b bias", name="second"),
    ]
    library = tmp_path / "libkernels.so"
    tool("ld.lld", "--shared", "-z", "text", *(k.object for k in kernels), "-o", library)
    exported = tool("llvm-nm", "--dynamic", "--defined-only", "-j", library).split()
    assert set(exported) == {f.symbol for kernel in kernels for f in kernel.functions.values()}


@pytest.mark.parametrize("language", ["c99", "c++11"])
def test_many_kernels_in_one_program(language, tmp_path):
    kernels = [build(DENSE, "host"), build(DENSE, "host", pack="b", name="other")]
    source = tmp_path / ("main.c" if language == "c99" else "main.cpp")
    source.write_text(
        "".join(f'#include "{kernel.header}"\n' for kernel in kernels * 2)
        + """
        static double workspace[4096], packed[4096];
        int main(void) {
          const float a = 2, b = 3, bias = 1;
          float x = 0, y = 0;
          return kernel(1, 1, 1, &a, 1, &b, 1, &bias, &x, 1, workspace, sizeof workspace, NULL) ||
                 other_pack_b(1, 1, &b, 1, packed) ||
                 other(1, 1, 1, &x, 1, packed, &bias, &y, 1, workspace, sizeof workspace, NULL) ||
                 y != 22;
        }
        """.replace("static double", "__attribute__((aligned(16))) static double")
    )
    flags = f"-std={language}", "-pedantic", "-Wall", "-Wextra", "-Werror", "-Wl,--fatal-warnings"
    tool("clang", *flags, source, *(kernel.object for kernel in kernels), "-o", tmp_path / "main")
    execute(tmp_path / "main")


@pytest.mark.parametrize("pack", ["", "b"], ids=["plain", "packed"])
def test_rvv_code_fits_32_kib(pack):
    sections = tool("llvm-size", "-A", build(DENSE, "riscv64", pack=pack).object)
    sizes = [int(line.split()[1]) for line in sections.splitlines() if line.startswith(".text")]
    assert 0 < sum(sizes) <= 32 * 1024


def test_workspace_is_bounded(target):
    for kernel in build(DENSE, target), build(RESIDUAL, target), build(GATED, target):
        for runner in kernel.runners():
            beyond = mkn((10**8,) * 3, (1, 10**9, 10**9)) if runner.pointer_bits == 64 else []
            for sizes, threads in itertools.product(HUGE + beyond, [1, 8]):
                assert runner.workspace_size(sizes, threads) <= threads * 4 * MIB


@pytest.mark.parametrize(("cap", "pack"), [(4096, ""), (0, "b")], ids=["4096", "0-packed"])
def test_max_workspace(target, cap, pack):
    kernel = build(DENSE, target, "--max-workspace", cap, pack=pack)
    bound = workspace_max(kernel)
    assert bound is not None
    assert bound <= cap
    for runner in kernel.runners():
        for sizes, threads in itertools.product(HUGE, [1, 3]):
            assert runner.workspace_size(sizes, threads) <= threads * bound
        runner.sweep(some_edges(runner) + mkn((50, 150, 70)))


def test_no_workspace_max_where_an_intermediate_grows():
    program = Program(
        "(a @ b) @ c", "a=MxK b=KxH c=HxN", "out=MxN", lambda a, b, c: chain(chain(a, b), c)
    )
    assert workspace_max(build(program, "host", "--max-workspace", 4096)) is None
    kernel = build(program.with_static(M=5, H=30), "host", "--max-workspace", 4096)
    with kernel.start() as runner:
        for sizes in HUGE:
            assert runner.workspace_size(sizes) <= workspace_max(kernel)
        runner.sweep(mkn((5, 300, 70)))


@pytest.mark.parametrize(("target", "vlen"), [("aarch64-sve", 2048), ("riscv64", 1024)])
def test_many_activations_fit_the_stack_with_the_longest_vectors(target, vlen):
    """The harness holds every call to 16 KiB, and to the bound in its header."""
    names = ["gelu", "tanh", "erf", "exp", "log", "silu", "gelu_tanh"]
    program = Program(
        functools.reduce(lambda inner, name: f"{name}({inner})", names, "a @ b"),
        "a=MxK b=KxN",
        "out=MxN",
        lambda a, b: functools.reduce(lambda x, name: activation(name, x), names, chain(a, b)),
    )
    with build(program, target, "--edges", "static").start(vlen) as runner:
        runner.sweep(mkn((7, 3, 300)))
        runner.kernel.stack_bound = runner.kernel.stack_bound[0], 0
        with pytest.raises(AssertionError, match="more stack than"):
            runner.sweep(mkn((7, 3, 300)))


@pytest.mark.parametrize("edges", ["static", "dynamic"])
def test_the_last_updates_of_a_static_depth_do_not_wait_on_the_stack(edges):
    """They are in no loop, so LLVM could put off each row's until that row's epilogue."""
    program = Program(
        "sin(cos(a @ b))",
        "a=MxK b=KxN",
        "out=MxN",
        lambda a, b: activation("sin", activation("cos", chain(a, b))),
    )
    static, dynamic = (
        build(each, "riscv64", "--edges", edges) for each in (program.with_static(K=15), program)
    )
    assert static.stack_bound[1] <= dynamic.stack_bound[1]
    with static.start() as runner:
        runner.sweep(mkn((13, 15, 60), (1, 15, 3)))


def fits_the_stack_and_gives(program, operands, expected, folder):
    shapes = {"a": "MxK", "b": "KxN"}
    types = [f"{name}={shapes.get(name, 'MxN')}xf32" for name in operands]
    epifuse("compile", program, *types, "--target", "riscv64", "-o", folder / "many.o")
    results = run_program(program, operands, results=len(expected))
    for pair in zip(results if len(expected) > 1 else [results], expected, strict=True):
        assert_same_bits(*pair)


@pytest.mark.parametrize("is_staged", [False, True])
def test_100_results_of_one_product(is_staged, tmp_path, rng):
    a, b = random_array(rng, 7, 5), random_array(rng, 5, 19)
    terms = [f"p * {number}.5" for number in range(100)]
    stages = "".join(f"t{number} = {term}; " for number, term in enumerate(terms) if is_staged)
    results = (f"tanh({f't{number}' if is_staged else term})" for number, term in enumerate(terms))
    expected = activation("tanh", chain(a, b) * np.arange(0.5, 100, 1, "f4")[:, None, None])
    program = f"p = a @ b; {stages}{', '.join(results)}"
    fits_the_stack_and_gives(program, {"a": a, "b": b}, expected, tmp_path)


def test_100_inputs_of_one_epilogue(tmp_path, rng):
    a, b = random_array(rng, 7, 5), random_array(rng, 5, 19)
    sides = {f"c{number}": random_array(rng, 7, 19) for number in range(100)}
    expected = functools.reduce(np.add, sides.values(), chain(a, b))
    program = " + ".join(["a @ b", *sides])
    fits_the_stack_and_gives(program, {"a": a, "b": b} | sides, [expected], tmp_path)


def test_one_array_that_is_read_often_does_not_cut_an_epilogue():
    polynomial = functools.reduce(lambda inner, i: f"({inner}) * c + {i}", range(40), "a @ b")
    report = epifuse("explain", polynomial, "a=MxKxf32", "b=KxNxf32", "c=MxNxf32", "--json")
    assert len(json.loads(report.stdout)["steps"]) == 1


def test_stack_does_not_grow_with_the_layers():
    def bound(layers):
        program = Program("x" + " @ w" * layers, "x=Mx64 w=64x64", "out=Mx64", None)
        return build(program, "host", "--edges", "static").stack_bound[0]

    assert bound(10) - bound(2) < 256


def test_a_kernel_that_needs_too_much_stack_is_refused_but_runs(tmp_path):
    """Fusion would cut an expression with so many live values, but not the body of one op."""
    lines = [f"%c{i} = arith.constant {i + 3}.0 : f32" for i in range(70)]
    lines += [f"%t{i} = arith.divf %in, %c{i} : f32" for i in range(70)]
    lines += ["%s1 = arith.addf %t0, %t1 : f32"]
    lines += [f"%s{i} = arith.addf %s{i - 1}, %t{i} : f32" for i in range(2, 70)]
    lines += [f"%s{i} = arith.subf %s{i - 1}, %t{i - 70} : f32" for i in range(70, 140)]
    source = tmp_path / "wide.mlir"
    source.write_text(f"""
      func.func @wide(%x: tensor<?xf32>) -> tensor<?xf32> {{
        %y = linalg.map ins(%x : tensor<?xf32>) outs(%x : tensor<?xf32>) (%in: f32, %out: f32) {{
          {" ".join(lines)}
          linalg.yield %s139 : f32
        }}
        return %y : tensor<?xf32>
      }}""")
    words = ["compile", source, "-o", "wide.o", "--target", "riscv64"]
    message = epifuse(*words, cwd=tmp_path, status=2).stderr
    assert re.search(r"could take \d+ bytes of stack with 2048-bit vectors.* under 16384", message)
    assert list(tmp_path.iterdir()) == [source]

    x = np.float32([1, -7, 1e9])
    parts = [x / np.float32(number) for number in range(3, 73)]
    expected = functools.reduce(np.subtract, parts, functools.reduce(np.add, parts))
    assert_same_bits(run_program(source, {"arg0": x}, Machine("riscv64", 1024)), expected)


@pytest.mark.parametrize("pack", ["", "b"], ids=["plain", "packed"])
@pytest.mark.parametrize("target", ["host", "x86-64-v3", "x86-64-v4"])
def test_default_blocks_at_full_size(target, pack):
    for runner in build(DENSE, target, pack=pack).runners():
        runner.sweep(block_edges(runner, small_blocks=True) + mkn((1000, 1000, 1000)))


@pytest.mark.parametrize("target", toolchain.PLAINEST_CPUS)
def test_only_the_named_extensions_are_used(target):
    for kernel in build(DENSE, target, pack="b"), build(GATED, target):
        with kernel.start(cpu=toolchain.PLAINEST_CPUS[target]) as runner:
            for sizes in some_edges(runner):
                # qemu's AVX2 masked loads touch the masked lanes, unlike the hardware's.
                layout = Layout("start" if target == "x86-64-v3" else "end")
                runner.check(runner.random_operands(**sizes), layout)


@pytest.mark.parametrize(
    ("machine", "cpu"),
    [
        (Machine("riscv64", 128), "spacemit-x60"),
        (Machine("riscv64", 128), "sifive-x280"),
        (Machine("riscv64", 128), "sifive-p670"),
        (Machine("aarch64-sve", 128), "neoverse-v1"),
        (Machine("aarch64"), "neoverse-n1"),
        (Machine("x86-64-v3"), "haswell"),
    ],
    ids=str,
)
@pytest.mark.parametrize("pack", ["", "b"], ids=["plain", "packed"])
def test_tuned_code_is_right_at_any_vector_length(machine, cpu, pack):
    for runner in build(DENSE, machine.target, "--cpu", cpu, pack=pack).runners(
        [machine.vlen, 512]
    ):
        runner.sweep(some_edges(runner))


@pytest.mark.parametrize(
    ("target", "march", "mabi"),
    [
        ("riscv32", "rv32imaf_zve32f", "ilp32"),
        ("riscv32", "rv32imafdcv", "ilp32d"),
        ("riscv64", "rv64imafc_zve32f", "lp64f"),
    ],
)
def test_march_and_mabi(target, march, mabi):
    """lld refuses to mix ABIs, and the scalar shows that a float arrives in the right register."""
    program = Program(
        "a @ b * scale", "a=MxK b=KxN scale=", "out=MxN", lambda a, b, scale: chain(a, b) * scale
    )
    kernel = build(program, target, "--march", march, "--mabi", mabi)
    kernel.c_flags += (f"-march={march.removesuffix('_zve32f').removesuffix('v')}", f"-mabi={mabi}")
    extensions = re.sub("^rv..i", "", march).split("_")
    cpu = [march[:5], *(f"{name}=true" for name in [*extensions[0], *extensions[1:], "zicsr"])]
    with kernel.start(cpu=",".join(cpu)) as runner:
        runner.sweep(some_edges(runner))
