"""RISC-V without vectors: a sample of every kind of step, bit for bit, between guard pages.

The generators are those of the vector targets, so most programs run on only one of the cores.
"""

import itertools
import json
import re

import numpy as np
import pytest

from codegen import test_gathers, test_rows, test_types
from harness import DENSE, GATED, GELU, LINEAR, Pool, Program, Status, around, build
from harness.schedule import tiles_of
from harness.sizes import block_edges, mkn, some_edges, tile_edges
from support import assert_same_bits, chain, epifuse, random_array, run_program
from support.activations import ACTIVATIONS
from support.commands import BUILD, execute
from support.targets import RV32IMAFC, RV64GC, SCALAR_CORES, U74

EACH_CORE = pytest.mark.parametrize("core", SCALAR_CORES, ids=str)


def start(program, core, *options, **operands):
    return build(program, core.target, *core.refinement, *options, **operands).start()


def in_turn(name, values):
    pairs = zip(values, itertools.cycle(SCALAR_CORES))
    return pytest.mark.parametrize((name, "core"), list(pairs), ids=str)


@EACH_CORE
def test_tiles_and_blocks(core):
    with start(DENSE, core) as runner:
        assert tiles_of(runner).columns == 4
        runner.sweep(tile_edges(runner) + block_edges(runner, small_blocks=core is RV32IMAFC))
        runner.sweep(mkn((41, 70, 67)), pool=Pool(3))


FORMS = {
    "transposed": (LINEAR, "", []),
    "gated-packed": (GATED, "gate up", []),
    "gelu": (GELU, "", []),
    "static-edges": (DENSE, "", ["--edges", "static"]),
    "dynamic-edges": (DENSE, "b", ["--edges", "dynamic"]),
    "padded-edges": (DENSE, "", ["--edges", "padded"]),
    "no-workspace": (DENSE, "b", ["--max-workspace", 0]),
    **{name: (program, pack, []) for name, (program, pack) in test_types.PROGRAMS.items()},
}


@in_turn("name", FORMS)
def test_products(name, core):
    program, pack, options = FORMS[name]
    with start(program, core, *options, pack=pack) as runner:
        tiles = tiles_of(runner)
        cases = some_edges(runner) if tiles.direct_elements else mkn((9, 5, 11), (1, 300, 3))
        runner.sweep(list(test_types.with_groups(runner, cases)))


@pytest.mark.parametrize("core", [RV32IMAFC, RV64GC], ids=str)
@pytest.mark.parametrize("name", ["REDUCTIONS", "EXTREMA"])
def test_reductions(name, core):
    with start(getattr(test_rows, name), core) as runner:
        runner.sweep([{"M": 5, "N": n} for n in [1, 2, *around(16, 32, 64), 257]])


def test_a_norm_on_bands_of_a_product():
    with start(test_rows.NORMED, RV32IMAFC) as runner:
        runner.sweep(mkn((1, 3, 1), (5, 9, 33), (70, 5, 101)))


def test_attention():
    with start(test_rows.DECODER, U74) as runner:
        for sizes in {"M": 1, "P": 37}, {"M": 45, "P": 0}, {"M": 6, "P": 3}:
            runner.check(runner.random_operands(**sizes))


@pytest.mark.parametrize("core", [RV32IMAFC, RV64GC], ids=str)
def test_lookups_and_wide_integers(core, rng):
    with start(test_gathers.rows("i64"), core) as runner:
        operands = {"table": random_array(rng, 7, 5), "ids": test_gathers.indices(rng, 7, 2, 3)}
        runner.check(operands)
        operands["ids"][1, 1] = 2**32 + 1
        assert runner.status_of(operands) == Status.INDEX_OUT_OF_RANGE
    with start(test_gathers.WIDE, core) as runner:
        runner.sweep([{"N": 100}])


def test_activations_have_the_hosts_bits(rng):
    """On a core with no doubles, where LLVM would call a library for what it lacks."""
    source = ", ".join(f"{function}(x)" for function in [*ACTIVATIONS, "floor", "ceil"])
    any_bits = rng.integers(0, 2**32, 3000, np.uint32).view(np.float32)
    x = np.concatenate([any_bits, random_array(rng, 3000) * 8, np.float32([0, -0.0, np.inf])])
    results = [
        run_program(source, {"x": x}, machine, results=source.count(",") + 1)
        for machine in (RV32IMAFC, None)
    ]
    for pair in zip(*results, strict=True):
        assert_same_bits(*pair)


@EACH_CORE
@pytest.mark.parametrize(
    "words",
    [
        "gelu(a@b+bias) a=MxKxf32 b=KxNxf32 bias=Nxf32",
        "i8((a-z)@b*scale) a=MxKxu8 z=u8 b=KxNxi8 scale=Nxf32 --pack b",
    ],
    ids=["f32", "i8"],
)
def test_k_loops_do_not_spill(words, core):
    report = json.loads(epifuse("explain", *words.split(), *core.options, "--json").stdout)
    variants = report["steps"][0]["variants"]
    assert variants[0]["rows"][0] * variants[0]["vectors"] >= 12
    # Saved registers count, so this shows that spills are seen at all.
    assert variants[0]["spills_elsewhere"] > 0
    assert {variant["spills_in_k_loops"] for variant in variants} == {0}


@pytest.mark.parametrize(
    ("march", "mabi", "flags"),
    [
        ("rv32imafc", None, "RVC, single-float ABI"),
        ("rv32imf", "ilp32", None),
        ("rv32imafc_zve32x", None, "RVC, single-float ABI"),
        ("rv64gc", None, "RVC, double-float ABI"),
        ("rv64imafc", None, "RVC, single-float ABI"),
    ],
)
def test_the_abi_follows_the_extensions(march, mabi, flags):
    """The scalar shows that a float arrives in the right register."""
    program = Program("a @ b * s", "a=3x5 b=5x6 s=", "out=3x6", lambda a, b, s: chain(a, b) * s)
    core = RV32IMAFC if "32i" in march else RV64GC
    kernel = build(program, core.target, "--march", march, *(["--mabi", mabi] if mabi else []))
    header = execute("readelf", "-h", kernel.object).stdout
    assert re.search(r"Flags: +0x\d+(?:, (.*))?", header)[1] == flags
    abi = re.search(r"Target: +\w+, (\w+), no vectors", kernel.header.read_text())[1]
    kernel.c_flags += (f"-march={march.removesuffix('_zve32x')}", f"-mabi={abi}")
    with kernel.start(32, core.cpu) as runner:
        runner.sweep([{}])


WINDOWS = {
    "convolution": "relu(conv2d(x,w,padding=1)) x=1xHxWx5xf32 w=3x3x5x7xf32 --pack w",
    "depthwise": "conv2d(x,w,stride=2,groups=6,padding=1) x=Nx9xWx6xi8 w=3x3x1x6xi8",
    "pools": "max_pool2d(x,3,stride=2,padding=1),avg_pool2d(x,2) x=1xHxWx3xf32",
}


@in_turn("name", WINDOWS)
def test_windows(name, core):
    assert "bit for bit" in epifuse("verify", *WINDOWS[name].split(), *core.options).stdout


def test_verify_and_the_self_test(tmp_path):
    words = ["relu(a @ b)", "a=Mx9xf32", "b=9xNxf32"]
    assert "bit for bit" in epifuse("verify", *words, *U74.options).stdout
    epifuse("compile", *words, *RV32IMAFC.options, "--emit", "selftest", "-o", tmp_path / "test")
    qemu = [BUILD / "qemu/qemu-riscv32", "-cpu", RV32IMAFC.cpu]
    assert "GFLOPS" in execute(*qemu, tmp_path / "test", "M=3", "N=5").stdout


def test_weights_packed_for_vectors_are_refused(rng):
    operands = {"a": random_array(rng, 2, 3), "b": random_array(rng, 3, 5)}
    operands["bias"] = random_array(rng, 5)
    with build(DENSE, "riscv64", pack="b").start() as runner:
        packed = {"b": runner.pack("b", operands["b"])}
    with start(DENSE, RV64GC, pack="b") as runner:
        call = runner.prepare(operands, packed=packed)
        assert runner.invoke("", call.arguments) == Status.WRONG_PACKING


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--target riscv32 --march rv32imac", "lacks f; kernels need i, m and f"),
        ("--target riscv64 --march rv64gc --vlen 128", "--vlen is for a target with vectors"),
        ("--target riscv64 --march rv32imafc", "is for --target riscv32"),
    ],
)
def test_refusals(options, message):
    assert message in epifuse("verify", "x + 1", "x=Nxf32", *options.split(), status=2).stderr
