"""Products of f16, bf16, bytes and quantized weights: bit for bit, between guard pages."""

import numpy as np
import pytest

from harness import Layout, Pool, Program, block_edges, build, mkn, some_edges, tiles_of
from harness.kernel import Kernel
from harness.toolchain import PLAINEST_CPUS
from support import (
    DTYPES,
    assert_same_bits,
    chain,
    dequant,
    relu,
    saturate,
    wrapping_product,
)


def wide(x):
    return np.asarray(x).astype(np.float32)


def halves(kind, left=None):
    return Program(
        f"{kind}(relu(a @ b + bias))",
        f"a=MxK:{left or kind} b=KxN:{kind} bias=N:{kind}",
        f"out=MxN:{kind}",
        lambda a, b, bias: relu(chain(a, b) + wide(bias)).astype(DTYPES[kind]),
    )


def integers(left, right):
    return Program("a @ b", f"a=MxK:{left} b=KxN:{right}", "out=MxN:i32", wrapping_product)


def quantized(kind, scales="GxN:f32"):
    return Program(
        "a @ dequant(b, s) + bias",
        f"a=MxK b=KxN:{kind} s={scales} bias=N",
        "out=MxN",
        lambda a, b, s, bias: chain(a, dequant(b, s)) + bias,
    )


TRANSPOSED = Program(
    "a @ b.T * alpha + r",
    "a=MxK:f16 b=NxK:bf16 alpha=:f16 r=MxN:bf16",
    "out=MxN",
    lambda a, b, alpha, r: chain(a, b.T) * wide(alpha) + wide(r),
)
REQUANTIZED = Program(
    "u8(relu((a - za) @ (b - zb) * scale / 512 + bias) + 3)",
    "a=MxK:u8 b=KxN:i8 za=Mx1:u8 zb=N:i8 scale=N bias=N:i8",
    "out=MxN:u8",
    lambda a, b, za, zb, scale, bias: saturate(
        relu(wide(wrapping_product(a.astype(int) - za, b.astype(int) - zb)) * scale / 512 + bias)
        + 3,
        "u8",
    ),
)
# Zero points of any size are exact modulo 2^32.
WIDE_ZEROS = Program(
    "(a - za) @ (b.T - zb) + c",
    "a=MxK:i8 b=NxK:u8 za=:i32 zb=:i8 c=N:i32",
    "out=MxN:i32",
    lambda a, b, za, zb, c: wrapping_product(a.astype(int) - za, b.T.astype(int) - zb) + c,
)

# Each with the operands to pack.
PROGRAMS = {
    "f16": (halves("f16"), ""),
    "bf16-packed": (halves("bf16"), "b"),
    "f32-f16-packed": (halves("f16", "f32"), "b"),
    "f16-bf16-transposed": (TRANSPOSED, ""),
    "i8-i8": (integers("i8", "i8"), ""),
    "u8-u8-packed": (integers("u8", "u8"), "b"),
    "requantized-packed": (REQUANTIZED, "b"),
    "wide-zeros": (WIDE_ZEROS, ""),
    "i8-weights": (quantized("i8", "N:f32"), ""),
    "i4-weights": (quantized("i4", "GxN:f16"), "b"),
}


def build_named(name, target, *options):
    program, pack = PROGRAMS[name]
    return build(program, target, *options, pack=pack)


def runners(kernel, extensions=None):
    """On a CPU with only what the target names, then with longer vectors if it has such."""
    if kernel.target.startswith("x86"):
        yield from kernel.runners()
        return
    with kernel.start(cpu=extensions or PLAINEST_CPUS[kernel.target]) as runner:
        yield runner
    if runner.machine.vlen:
        yield from kernel.runners([512])


def with_groups(runner, cases):
    """Gives each case one of the group counts that divide its K."""
    for sizes in cases:
        counts = [count for count in range(1, sizes["K"] + 1) if sizes["K"] % count == 0]
        yield sizes | {"G": int(runner.rng.choice(counts or [0, 1]))}


def sweep_edges(runner):
    """Every remainder of a 2- or 4-deep packing, and a sum that spans two cache blocks."""
    tiles = tiles_of(runner)
    depths = mkn(*((m, k, tiles.columns + 1) for k in range(1, 10) for m in (1, tiles.rows + 1)))
    runner.sweep(list(with_groups(runner, some_edges(runner) + depths)))


@pytest.mark.parametrize("name", PROGRAMS)
def test_edges(distinct_target, name):
    for runner in runners(build_named(name, distinct_target)):
        sweep_edges(runner)


@pytest.mark.parametrize("name", ["f32-f16-packed", "i8-i8", "i8-weights", "i4-weights"])
def test_few_rows_on_an_in_order_core(name):
    """Each count of rows widens its weights in batches of another size, or decodes them twice."""
    with build_named(name, "riscv64", "--cpu", "spacemit-x60").start(cpu="max") as runner:
        columns = 3 * tiles_of(runner).columns + 1
        cases = mkn(*((m, k, columns) for m in range(1, 12) for k in (4, 15, 24)))
        runner.sweep(list(with_groups(runner, cases)))


@pytest.mark.parametrize("name", ["f16", "bf16-packed", "requantized-packed", "i4-weights"])
def test_avx2_is_enough(name):
    """Apart from the rest, since qemu's masked loads touch the guard page, unlike a CPU's."""
    with build_named(name, "x86-64-v3").start(cpu=PLAINEST_CPUS["x86-64-v3"]) as runner:
        for sizes in with_groups(runner, mkn((1, 10, 99), (3, 6, 5), (13, 18, 21))):
            runner.check(runner.random_operands(**sizes), Layout("start"))


RVV = PLAINEST_CPUS["riscv64"]


@pytest.mark.parametrize(
    ("target", "options", "extensions", "name", "instruction"),
    [
        ("riscv64", "--march rv64gcv_zvfh", f"{RVV},zvfh=true,zfhmin=true", "f16", "vfwmacc.v"),
        ("riscv64", "--cpu spacemit-x60", "max", "f32-f16-packed", "vfwmul.vf"),
        ("riscv64", "--cpu spacemit-x60", "max", "i8-weights", "vfwmul.vf"),
        (
            "riscv64",
            "--march rv64gcv_zvfbfwma",
            f"{RVV},zvfbfwma=true,zvfbfmin=true,zfbfmin=true",
            "bf16-packed",
            "vfwmaccbf16.v",
        ),
        ("riscv64", "--cpu spacemit-x60", "max", "requantized-packed", "vwmacc"),
        ("aarch64", "--cpu neoverse-n1", "neoverse-n1", "i8-i8", "sdot"),
        ("aarch64", "--cpu neoverse-n1", "neoverse-n1", "requantized-packed", "sdot"),
        ("aarch64", "--cpu neoverse-n1", "neoverse-n1", "u8-u8-packed", "dot"),
        ("x86-64-v3", "--cpu alderlake", None, "i8-i8", "vpdpbusd"),
        ("x86-64-v3", "--cpu alderlake", None, "requantized-packed", "vpdpbusd"),
        ("x86-64-v4", "--cpu cascadelake", None, "i8-i8", "vpdpbusd"),
        ("x86-64-v4", "--cpu cascadelake", None, "requantized-packed", "vpdpbusd"),
        ("x86-64-v4", "--cpu cascadelake", None, "wide-zeros", "vpdpbusd"),
    ],
)
def test_extensions(target, options, extensions, name, instruction):
    kernel = build_named(name, target, *options.split())
    assert instruction in kernel.assembly
    for runner in runners(kernel, extensions):
        sweep_edges(runner)


@pytest.mark.parametrize(
    ("target", "options", "name", "instruction"),
    [
        ("riscv64", "", "i8-i8", "vwmacc"),
        ("riscv32", "", "i8-i8", "vwmacc"),
        ("aarch64-sve", "", "i8-i8", "sdot"),
        ("x86-64-v3", "", "requantized-packed", "vpmaddwd"),
    ],
)
def test_instructions(target, options, name, instruction):
    kernel = build_named(name, target, *options.split())
    assert instruction in kernel.assembly
    with kernel.start() as runner:
        runner.sweep(mkn((7, 9, 37)))


@pytest.mark.parametrize("name", ["bf16-packed", "requantized-packed"])
def test_avx512_without_extensions_has_none_of_theirs(name):
    assembly = build_named(name, "x86-64-v4").assembly
    assert not [word for word in ("vpdpbusd", "vpdpwssd", "bf16") if f"\t{word}" in assembly]
    assert "vcvtneps2bf16" not in assembly


BF16_PRODUCT = Program("a @ b", "a=MxK:bf16 b=KxN:bf16", "out=MxN", chain)
BF16_CORES = pytest.mark.parametrize(
    ("target", "core", "instruction"),
    [
        ("aarch64", "neoverse-v1", "bfdot"),
        ("aarch64-sve", "neoverse-v1", "bfdot"),
        ("x86-64-v4", "znver4", "vdpbf16ps"),
    ],
)


@BF16_CORES
def test_bf16_dot_products_need_reassociate(target, core, instruction):
    assert instruction not in build(BF16_PRODUCT, target, "--cpu", core).assembly
    assert instruction in build(BF16_PRODUCT, target, "--cpu", core, "--reassociate").assembly


@BF16_CORES
def test_bf16_dot_products(target, core, instruction):
    for runner in build(BF16_PRODUCT, target, "--cpu", core, "--reassociate").runners([128, 512]):
        for sizes in some_edges(runner):
            # Every order of summation is exact on small integers, but for the sign of a zero.
            operands = {
                name: np.rint(2 * wide(values)).astype(values.dtype)
                for name, values in runner.random_operands(**sizes).items()
            }
            assert_same_bits(runner.run(operands) + 0, chain(**operands) + 0)


@pytest.mark.parametrize("name", ["f16", "requantized-packed", "wide-zeros", "i4-weights"])
@pytest.mark.parametrize("target", ["host", "riscv64"])
def test_cache_blocks_and_threads(target, name):
    kernel = build_named(name, target, "--max-workspace", 16384)
    with kernel.start() as runner:
        runner.sweep(list(with_groups(runner, block_edges(runner, small_blocks=False))))
        large = mkn((70, 96, 150), (2, 320, 1100))
        runner.sweep(list(with_groups(runner, large)), pool=Pool(3, reverse=True))


@pytest.mark.parametrize("edges", ["static", "dynamic", "padded"])
@pytest.mark.parametrize(("target", "name"), [("host", "wide-zeros"), ("riscv64", "i4-weights")])
def test_forced_edges(target, name, edges):
    with build_named(name, target, "--edges", edges).start() as runner:
        sweep_edges(runner)


@pytest.mark.parametrize("name", ["bf16-packed", "requantized-packed", "i4-weights"])
def test_packed_at_one_vector_length_and_run_at_another(name):
    kernel = build_named(name, "riscv64")
    for packing, running in (128, 512), (512, 128):
        with kernel.start(packing) as packer, kernel.start(running) as runner:
            for m, k, n in (1, 18, 150), (9, 6, 37):
                operands = runner.random_operands(M=m, K=k, N=n, G=3)
                runner.check(operands, packed={"b": packer.pack("b", operands["b"])})


@pytest.mark.parametrize("name", ["f16", "requantized-packed", "i4-weights"])
@pytest.mark.parametrize("target", ["host", "riscv64", "aarch64-sve"])
def test_constant_weights(target, name):
    program = PROGRAMS[name][0].with_static(K=15, N=43, G=3)
    for runner in build(program, target, constants="b").runners([256]):
        runner.sweep([{"M": m} for m in (0, 1, 3, 14)])


@pytest.mark.parametrize(
    ("weights", "transposed", "k", "n"),
    [("b, s", False, 8, 5), ("b.T, s.T", True, 8, 5), ("b, s", False, 0, 5), ("b, s", False, 8, 0)],
)
def test_constant_i4_weights_may_all_be_equal(weights, transposed, k, n):
    def stored(rows):
        return f"{n}x{rows}" if transposed else f"{rows}x{n}"

    def reference(a, b, s):
        return chain(a, dequant(b.T, s.T) if transposed else dequant(b, s))

    shapes = f"a=Mx{k} b={stored(k)}:i4 s={stored(2)}"
    program = Program(f"a @ dequant({weights})", shapes, f"out=Mx{n}", reference)
    constants = {"b": np.full(program.operands["b"], -3, np.int8)}
    with Kernel(program, "host", (), (), constants, "kernel").start() as runner:
        runner.sweep([{"M": 3}])


def test_groups_that_do_not_divide_the_depth_are_refused():
    shape_assertion = 7
    with build_named("i4-weights", "host").start() as runner:
        for groups in 0, 3, 16:
            call = runner.prepare(runner.random_operands(M=2, K=8, N=5, G=groups))
            assert runner.invoke("", call.arguments) == shape_assertion
            assert not call.results[0].changed().any()


def test_sums_of_pairs_do_not_saturate(target):
    for runner in build(integers("u8", "i8"), target).runners([128]):
        for weight, k, expected in (127, 2, 64770), (-128, 2, -65280), (-128, 70000, 2010167296):
            operands = {"a": np.full((1, k), 255, np.uint8), "b": np.full((k, 1), weight, np.int8)}
            assert runner.run(operands).tolist() == [[expected]]


def test_sums_are_not_held_in_the_storage_type(target):
    for runner in build_named("bf16-packed", target).runners([128]):
        ones = np.ones((1024, 1024), DTYPES["bf16"])
        result = runner.run({"a": ones[:7], "b": ones[:, :9], "bias": 0 * ones[0, :9]})
        assert_same_bits(result, np.full((7, 9), 1024, DTYPES["bf16"]))
