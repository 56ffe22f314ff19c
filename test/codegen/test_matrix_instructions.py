"""Arm's i8mm and SpacemiT's smt.vmadot: bit for bit, between guard pages."""

import itertools
import re
from dataclasses import dataclass

import numpy as np
import pytest

from harness import Pool, Program, Status, around, build, mkn, tiles_of, windows
from harness.assembly import blocks_of
from support import DTYPES, epifuse, quantized_product, relu, saturate, wrapping_product
from support.numerics import range_of


@dataclass(frozen=True)
class Unit:
    target: str
    options: str
    vlens: tuple
    # For a left matrix of i8, and of u8.
    names: tuple

    def build(self, program, *options, **named):
        return build(program, self.target, *self.options.split(), *options, **named)

    def runners(self, *arguments, **named):
        return self.build(*arguments, **named).runners(self.vlens)


NEON = Unit("aarch64", "--cpu neoverse-v1", (), ("smmla", "usmmla"))
SVE = Unit("aarch64-sve", "--cpu neoverse-n2", (128, 512), ("smmla", "usmmla"))
SPACEMIT = Unit(
    "riscv64",
    "--cpu spacemit-x60 --march rv64gcv_xsmtvdot",
    (256, 1024),
    ("smt.vmadot", "smt.vmadotsu"),
)
UNITS = pytest.mark.parametrize("unit", [NEON, SVE, SPACEMIT], ids=["neon", "sve", "spacemit"])


def integers(left, right):
    return Program("a @ b", f"a=MxK:{left} b=KxN:{right}", "out=MxN:i32", wrapping_product)


def requantize(a, b, za, zb, scale):
    sums = wrapping_product(a.astype(int) - za, b.astype(int) - zb).astype(np.float32)
    return saturate(relu(sums * scale / 512) + 3, "u8")


REQUANTIZED = Program(
    "u8(relu((a - za) @ (b - zb) * scale / 512) + 3)",
    "a=MxK:u8 b=KxN:i8 za=Mx1:u8 zb=N:i8 scale=N",
    "out=MxN:u8",
    requantize,
)
TRANSPOSED = Program(
    "(a - za) @ b.T + c",
    "a=MxK:i8 b=NxK:u8 za=:i32 c=MxN:i32",
    "out=MxN:i32",
    lambda a, b, za, c: wrapping_product(a.astype(int) - za, b.T) + c,
)
GATED = Program(
    "(a @ b) * (a @ c)",
    "a=MxK:u8 b=KxN:i8 c=KxN:i8",
    "out=MxN:i32",
    lambda a, b, c: wrapping_product(a, b) * wrapping_product(a, c),
)
# Each with the operands to pack.
PROGRAMS = {"requantized": (REQUANTIZED, "b"), "transposed": (TRANSPOSED, "")}


def block_edges(runner):
    """Every count of rows up to two tiles, of k up to two instructions, and of column blocks."""
    tiles = tiles_of(runner)
    depths = itertools.cycle([*range(1, 18), 24, 33])
    columns = around(*range(tiles.lanes // 2, tiles.columns + 1, tiles.lanes // 2), *tiles.widths)
    rows = [*range(1, tiles.rows + 6), *around(2 * tiles.rows)]
    pairs = [*zip(rows, itertools.cycle(reversed(columns))), *zip(itertools.cycle([1, 5]), columns)]
    return mkn((0, 3, 5), (5, 0, 5), (5, 3, 0), *((m, next(depths), n) for m, n in pairs))


@UNITS
@pytest.mark.parametrize("name", PROGRAMS)
def test_edges(unit, name):
    program, pack = PROGRAMS[name]
    for runner in unit.runners(program, pack=pack):
        runner.sweep(block_edges(runner))
        depth = tiles_of(runner).block_depth
        runner.sweep(mkn((1, depth + 1, 5), (29, depth + 5, 5)))


@UNITS
def test_small_blocks_and_threads(unit):
    for runner in unit.runners(REQUANTIZED, "--max-workspace", 8192):
        runner.sweep(mkn((70, 75, 70), (2, 300, 150), (1, 1500, 9)), pool=Pool(3, reverse=True))


@UNITS
def test_two_matrices_of_constants(unit):
    for runner in unit.runners(GATED.with_static(K=21, N=43), constants="b c"):
        runner.sweep([{"M": m} for m in (0, 1, 3, 14)])


@pytest.mark.parametrize(
    ("unit", "rows", "options"),
    [
        (NEON, 1, "--edges static"),
        (NEON, 7, "--edges dynamic"),
        (SVE, 13, "--edges padded"),
        (SPACEMIT, 1, ""),
        (SPACEMIT, 7, "--edges static --tile 3x16"),
    ],
)
def test_static_rows_that_are_no_whole_block(unit, rows, options):
    for runner in unit.runners(TRANSPOSED.with_static(M=rows), *options.split()):
        runner.sweep([{"K": 13, "N": 37}, {"K": 8, "N": 1}])


@UNITS
def test_convolution(unit):
    program = Program(
        "conv2d(x, w, padding=1)",
        "x=BxHxWx8:u8 w=3x3x8x17:u8",
        "out=BxHxWx17:i32",
        lambda x, w: windows.conv2d(x, w, padding=1),
    )
    for runner in unit.runners(program, constants="w"):
        runner.sweep([{"B": b, "H": h, "W": w} for b, h, w in [(1, 1, 1), (2, 3, 5), (1, 2, 19)]])


@UNITS
@pytest.mark.parametrize(("left", "right"), [("i8", "u8"), ("u8", "i8")])
def test_the_largest_sums(unit, left, right):
    kernel = unit.build(integers(left, right), pack="b")
    assert f"\t{unit.names[left == 'u8']}\t" in kernel.assembly

    def extremes(kind, depth):
        limits = np.iinfo(DTYPES[kind])
        return np.array([[limits.min], [limits.max]], DTYPES[kind]).repeat(depth, axis=1)

    for runner in kernel.runners(unit.vlens):
        # The last wraps around.
        for depth in 2, 8, 70000:
            runner.check({"a": extremes(left, depth), "b": extremes(right, depth).T})


@pytest.mark.parametrize("unit", [SVE, SPACEMIT], ids=["sve", "spacemit"])
def test_packed_at_one_vector_length_and_run_at_another(unit):
    kernel = unit.build(REQUANTIZED, pack="b")
    for packing, running in itertools.permutations(unit.vlens):
        with kernel.start(packing) as packer, kernel.start(running) as runner:
            for m, k, n in (1, 18, 150), (13, 6, 37):
                operands = runner.random_operands(M=m, K=k, N=n)
                runner.check(operands, packed={"b": packer.pack("b", operands["b"])})


def quantized(kind, group, zeros=""):
    arguments = "w, s" + (", z" if zeros else "") + (f", group={group}" if group else "")
    return Program(
        f"quantize(x) @ dequant({arguments})",
        f"x=MxK w=KxN:{kind} s=GxN:f16 {zeros}",
        "out=MxN",
        lambda x, w, s, z=0: quantized_product(x, w, s, z, group),
    )


@UNITS
@pytest.mark.parametrize(
    ("kind", "group", "zeros", "pack"),
    [("i4", 32, "", "w s"), ("u4", None, "z=GxN:u8", "w"), ("u8", 64, "z=N:u8", "")],
)
def test_quantized_rows(unit, kind, group, zeros, pack):
    kernel = unit.build(quantized(kind, group, zeros), pack=pack)
    assert f"\t{unit.names[0]}\t" in kernel.assembly
    # Groups that are whole instructions, and groups that begin and end within one.
    groups = (
        [(k, -(-k // group)) for k in (128, 73, 3, 191)] if group else [(64, 4), (153, 3), (7, 7)]
    )
    for runner in kernel.runners(unit.vlens):
        columns = [1, *around(tiles_of(runner).columns), 37]
        shapes = zip(range(1, 10), itertools.cycle(columns), itertools.cycle(groups))
        runner.sweep([{"M": m, "N": n, "K": k, "G": g} for m, n, (k, g) in shapes])

        operands = runner.random_operands(M=7, N=5, K=groups[0][0], G=groups[0][1])
        x, w = operands["x"], operands["w"]
        x[0], x[1], x[2, :64], x[3, 40], x[4, -1] = 1, -1, 0, np.nan, np.inf
        w[:, 0], w[:, 1] = range_of(kind)
        runner.check(operands)


@UNITS
def test_quantized_rows_and_constants(unit):
    for runner in unit.runners(quantized("i4", 16).with_static(K=41, G=3, N=19), constants="w s"):
        runner.sweep([{"M": m} for m in (1, 6)])


@UNITS
def test_two_matrices_and_quantized_rows(unit):
    program = Program(
        "q = quantize(x); (q @ dequant(w, s, group=32)) * (q @ dequant(u, s, group=32))",
        "x=MxK w=KxN:i8 u=KxN:i8 s=GxN",
        "out=MxN",
        lambda x, w, u, s: (
            quantized_product(x, w, s, group=32) * quantized_product(x, u, s, group=32)
        ),
    )
    for runner in unit.runners(program, pack="w"):
        runner.sweep([{"M": m, "K": 75, "G": 3, "N": 41} for m in (1, 7)], pool=Pool(2))


@UNITS
def test_no_loop_spills(unit):
    loops = [
        block.instructions
        for block in blocks_of(unit.build(REQUANTIZED, pack="b").assembly)
        if "Inner Loop Header" in block.remarks
        and any(each.name in unit.names for each in block.instructions)
    ]
    assert loops
    assert not [each for loop in loops for each in loop if each.is_vector_spill]


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_registers_of_vmadot_are_legal(name):
    """LLVM's assembler accepts an overlap."""
    program, pack = PROGRAMS[name]
    lines = [line.strip() for line in SPACEMIT.build(program, pack=pack).assembly.splitlines()]
    uses = [pair for pair in itertools.pairwise(lines) if pair[1].startswith("smt.vmadot")]
    assert uses
    for before, line in uses:
        assert re.match(r"smt\.vmadot|vsetvli\s+(?!zero)\w+, zero, e8, m1,", before), line
        vd, vs1, vs2 = map(int, re.findall(r"\bv(\d+)", line))
        assert vd % 2 == 0, line
        assert not {vd, vd + 1} & {vs1, vs2}, line


def test_vmadot_is_refused_where_it_has_no_shape():
    kernel = SPACEMIT.build(REQUANTIZED, pack="b")
    assert "EPIFUSE_WRONG_VECTOR_LENGTH = 9" in kernel.header.read_text()
    for runner in kernel.runners([128, 512]):
        call = runner.prepare(runner.random_operands(M=5, K=9, N=7))
        assert runner.invoke("", call.arguments) == Status.WRONG_VECTOR_LENGTH
        assert not call.results[0].changed().any()


def test_a_kernel_without_vmadot_runs_at_any_length():
    words = ["a @ b", "a=3x5xf32", "b=5x7xf32", "--target", "riscv64", *SPACEMIT.options.split()]
    assert epifuse("verify", *words, "--vlen", 128).returncode == 0


@pytest.mark.parametrize("options", ["--cpu spacemit-x60", "--march rv64gc_zve32f_xsmtvdot"])
def test_vmadot_needs_to_be_named_beside_v(options):
    program = integers("i8", "i8").with_static(M=4, K=8, N=4)
    assert "smt" not in build(program, "riscv64", *options.split()).assembly


def test_qemu_is_not_given_vmadot():
    words = ["a @ b", "a=3x5xi8", "b=5x7xi8", "--target", "riscv64", *SPACEMIT.options.split()]
    assert "qemu has no xsmtvdot" in epifuse("verify", *words, status=2).stderr
