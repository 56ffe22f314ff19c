"""Weights in groups, with and without `quantize`: bit for bit, between guard pages."""

import itertools
import json
import re

import numpy as np
import pytest

from harness import Pool, Program, Status, build, tiles_of
from harness.programs import activation
from support import (
    chain,
    dequant,
    epifuse,
    quantized_product,
    relu,
)
from support.numerics import range_of
from support.targets import SCALAR_CORES


def layer(kind, group=None, zeros=None, x="f32", scales="f16", quantizes=True):
    """`zeros` is the shape and type of the zero points."""
    arguments = "w, s" + (", z" if zeros else "") + (f", group={group}" if group else "")

    def reference(x, w, s, bias, z=0):
        if quantizes:
            return relu(quantized_product(x, w, s, z, group) + bias)
        return relu(chain(x, dequant(w, s, z, group)) + bias)

    return Program(
        f"relu({'quantize(x)' if quantizes else 'x'} @ dequant({arguments}) + bias)",
        f"x=MxK:{x} w=KxN:{kind} s=GxN:{scales} {f'z={zeros}' if zeros else ''} bias=N",
        "out=MxN",
        reference,
    )


GATED = Program(
    "q = quantize(x); silu(q @ dequant(w, s, group=32)) * (q @ dequant(u, t, group=32))",
    "x=MxK w=KxN:i4 s=GxN:f16 u=KxN:i4 t=GxN:f16",
    "out=MxN",
    lambda x, w, s, u, t: (
        activation("silu", quantized_product(x, w, s, group=32))
        * quantized_product(x, u, t, group=32)
    ),
)
TRANSPOSED = Program(
    "quantize(x) @ dequant(w.T, s.T, 3)",
    "x=MxK:bf16 w=NxK:u8 s=NxG",
    "out=MxN",
    lambda x, w, s: quantized_product(x, w.T, s.T, 3),
)

# Each with the length of its groups, if it states one, and the operands to pack.
FORMS = {
    "i4": (layer("i4", 32), 32, "w s"),
    "i8": (layer("i8", 32, scales="f32"), 32, "w"),
    "u4-zeros": (layer("u4", 64, "GxN:u8", x="f16"), 64, "w s z"),
    "i4-any-groups": (layer("i4", zeros="N:i32", scales="bf16"), None, "w"),
    "i4-16": (layer("i4", 16), 16, "w"),
    "u8-transposed": (TRANSPOSED, None, ""),
    "gated": (GATED, 32, "w u s"),
    "floats-u4": (layer("u4", 32, "GxN:u4", quantizes=False), 32, "w z"),
    "floats-u8": (layer("u8", zeros="N:u8", quantizes=False), None, ""),
}


def cases_for(runner, group):
    """Each count of rows, around the widths of the tiles, with whole and short last groups."""
    tiles = tiles_of(runner)
    widest = max(tiles.widths)
    rows = [*range(1, tiles.rows + 2), 2 * tiles.rows + 3]
    columns = [2 * widest + 3, 1, tiles.columns - 1, widest, tiles.columns + 1]
    if group:
        depths = [5 * group, group + 9, 3, 4 * group + 1, 2 * group - 1, group]
        groups = [(k, -(-k // group)) for k in depths]
    else:
        groups = [(160, 5), (51, 3), (45, 1), (64, 4), (200, 2), (7, 7)]
    shapes = [*zip(rows, itertools.cycle(columns), itertools.cycle(groups))]
    shapes += [(1, n, sizes) for n, sizes in zip(columns[::-1], groups[1:], strict=True)]
    shapes += [(0, 5, groups[0]), (3, 0, groups[0]), (2, 5, (0, 0))]
    return [{"M": m, "N": n, "K": k, "G": g} for m, n, (k, g) in shapes]


@pytest.mark.parametrize("name", FORMS)
def test_edges(distinct_target, name):
    program, group, pack = FORMS[name]
    kernel = build(program, distinct_target, pack=pack)
    for runner in kernel.runners() if name == "i4" else itertools.islice(kernel.runners(), 1):
        runner.sweep(cases_for(runner, group))


def check_extremes(runner, kind):
    """Every product is as large as it can be, and rows have groups that are not ordinary."""
    operands = runner.random_operands(M=13, K=200, G=7, N=37)
    x, w = operands["x"], operands["w"]
    x[0], x[1] = 1, -1
    x[2, 32:64] = 0
    x[3, 40], x[4, 199], x[5, 0] = np.nan, np.inf, -np.inf
    x[6] *= 1e-39
    x[7, 64:96] *= 1e-37
    x[8, :32] = np.finfo(np.float32).max
    x[9, :64] = np.arange(64) - 31.5
    x[9, [0, 32]] = 127  # The others are ties.
    x[10] = -0.0
    w[:, 0], w[:, 1] = range_of(kind)
    runner.check(operands)
    for row in x[:11]:
        runner.check(operands | {"x": row[None]})


def bare(kind):
    """No relu hides a NaN."""
    return Program(
        "quantize(x) @ dequant(w, s, group=32)",
        f"x=MxK w=KxN:{kind} s=GxN",
        "out=MxN",
        lambda x, w, s: quantized_product(x, w, s, group=32),
    )


EXTENSIONS = {
    "rvv": ("riscv64", ["--cpu", "spacemit-x60"]),
    "rvv32": ("riscv32", []),
    "avx2": ("x86-64-v3", []),
    "avx512": ("x86-64-v4", []),
    "vnni": ("x86-64-v4", ["--cpu", "cascadelake"]),
    "neon": ("aarch64", []),
    "sdot": ("aarch64", ["--cpu", "neoverse-n1"]),
    "sve": ("aarch64-sve", []),
}


@pytest.mark.parametrize("kind", ["i4", "u4", "i8", "u8"])
@pytest.mark.parametrize("name", EXTENSIONS)
def test_largest_sums_zeros_nan_and_infinity(name, kind):
    target, options = EXTENSIONS[name]
    with build(bare(kind), target, *options, pack="w").start(256 if "rvv" in name else None) as run:
        check_extremes(run, kind)


@pytest.mark.parametrize(
    ("core", "kind"), list(zip(SCALAR_CORES, ["i4", "u8", "u4"], strict=True)), ids=str
)
def test_without_vectors(core, kind):
    with build(bare(kind), core.target, *core.refinement, pack="w").start(32, core.cpu) as runner:
        runner.sweep(cases_for(runner, 32))
        check_extremes(runner, kind)


@pytest.mark.parametrize("target", ["x86-64-v3", "riscv64", "aarch64-sve"])
def test_constants_at_every_vector_length(target):
    program = layer("i4", zeros="GxN:i4").with_static(K=128, G=4, N=150)
    for runner in build(program, target, constants="w s z").runners():
        runner.sweep([{"M": 1}, {"M": 7}])


@pytest.mark.parametrize("target", ["x86-64-v3", "riscv64"])
@pytest.mark.parametrize("options", [[], ["--tile", "5x40"], ["--edges", "padded"]], ids=str)
def test_blocks_and_threads(target, options):
    with build(layer("i8", 32), target, *options).start() as runner:
        sizes = [{"M": 1, "K": 1000, "G": 32, "N": 2100}, {"M": 70, "K": 1030, "G": 33, "N": 150}]
        runner.sweep(sizes, pool=Pool(3))


@pytest.mark.parametrize("name", ["i4", "i4-any-groups"])
def test_scales_of_halves_on_the_x60(name):
    program, group, pack = FORMS[name]
    for runner in build(program, "riscv64", "--cpu", "spacemit-x60", pack=pack).runners([256, 512]):
        runner.sweep(cases_for(runner, group))


def test_batches():
    program = Program(
        "quantize(x) @ dequant(w, s), quantize(x) @ dequant(u, c), quantize(v) @ dequant(w, s)",
        "x=BxMx64 w=Bx64x9:i8 s=Bx2x9 u=64x9:i4 c=9 v=64",
        "out0=BxMx9 out1=BxMx9 out2=Bx9",
        lambda x, w, s, u, c, v: (
            quantized_product(x, w, s),
            quantized_product(x, u, c),
            quantized_product(v[None], w, s)[:, 0],
        ),
    )
    with build(program, "host", pack="u").start() as runner:
        runner.sweep([{"B": 3, "M": 5}, {"B": 2, "M": 1}])


@pytest.mark.parametrize(("group", "k", "g"), [(32, 65, 2), (32, 64, 3), (None, 65, 2)])
def test_the_kernel_checks_the_groups(group, k, g):
    with build(layer("i8", group), "host").start() as runner:
        operands = runner.random_operands(M=2, K=k, G=g, N=3)
        assert runner.status_of(operands) == Status.SHAPE_ASSERTION


NORMED = "q = quantize(rms_norm(x, g)); q @ dequant(w, s), q @ dequant(u, t)"


def test_rows_are_quantized_once_and_with_their_norm():
    types = ["x=Mx64xf32", "g=64xf32", "w=64x8xi4", "s=2x8xf16", "u=64x24xi8", "t=2x24xf32"]
    steps = json.loads(epifuse("explain", NORMED, *types, "--json").stdout)["steps"]
    (quantizer,) = (step for step in steps if step["operations"] == ["epifuse.quantize"])
    assert quantizer["rows"] == steps[0]["rows"]
    assert [step["products"] for step in steps[-2:]] == [1, 1]
    epifuse("verify", NORMED, *types)


def test_a_product_in_a_rows_step():
    source = "quantize(layer_norm(quantize(x) @ dequant(w, s) + x)) @ dequant(w, s)"
    epifuse("verify", source, "x=Mx64xf32", "w=64x64xi4", "s=2x64xf16", "--pack", "s")


@pytest.mark.parametrize("source", ["quantize(x)", "x"])
def test_the_reference_agrees(source):
    types = ["x=MxKxf16", "w=KxNxu4", "s=GxNxbf16", "z=GxNxu8"]
    epifuse("verify", f"{source} @ dequant(w, s, z, group=24)", *types)


def mnemonics(assembly):
    return re.findall(r"^\t([a-z]\w*)", assembly.read_text(), re.MULTILINE)


@pytest.mark.parametrize("stage", ["linalg", "fused"])
def test_a_printed_stage_compiles_again(stage, tmp_path):
    types = ["x=Mx64xf32", "g=64xf32", "w=64x8xi4", "s=2x8xf16", "u=64x24xu8", "t=2x24xf32"]
    text, first, second = (tmp_path / name for name in ("text.mlir", "first.s", "second.s"))
    epifuse("compile", NORMED, *types, "--emit", "mlir", "--stage", stage, "-o", text)
    epifuse("compile", NORMED, *types, "--target", "x86-64-v3", "--emit", "asm", "-o", first)
    epifuse("compile", text, "--target", "x86-64-v3", "--emit", "asm", "-o", second)
    assert first.read_text().count("vpmaddubsw") > 0
    assert mnemonics(first) == mnemonics(second)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("quantize(x) x=2x8xf32", "left side of a '@'"),
        ("quantize(x)@w x=2x8xf32 w=8x4xf32", "left side of a '@'"),
        ("quantize(x)@dequant(w,s) x=2x80xf32 w=80x4xi4 s=3x4xf32", "group=32"),
        ("x@dequant(w,s,group=32) x=2x80xf32 w=80x4xi4 s=2x4xf32", "need 3 rows"),
        ("x@dequant(w,s,group=0) x=2x80xf32 w=80x4xi4 s=2x4xf32", "a whole number from 1"),
        ("x@dequant(w,s,s) x=2x8xf32 w=8x4xi4 s=2x4xf32", "are integers, not f32"),
        ("x@dequant(w,s,z) x=2x8xf32 w=8x4xi4 s=2x4xf32 z=4x4xi8", "sizes of the scales"),
    ],
)
def test_errors(words, message):
    assert message in epifuse("explain", *words.split(), status=2).stderr


def test_the_sums_before_an_epilogue_are_not_stored():
    types = ["x=MxKxf32", "w=KxNxi4", "s=GxNxf16", "bias=Nxf32"]
    source = "quantize(x) @ dequant(w, s, group=32) + bias"
    fused = epifuse("compile", source, *types, "--emit", "mlir", "--stage", "fused").stdout
    assert re.search(r"%\w+ = epifuse.matmul", fused), "one result"
