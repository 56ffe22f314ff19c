"""Weights in blocks, with high bits, offsets and two levels of scales: bit for bit."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from harness import Program, build, tiles_of
from support import epifuse
from support.numerics import fma, saturate

K = 128
MAPS = ", ".join(
    f"affine_map<(m, n, k, g) -> ({axes})>" for axes in ("m, k", "k, n", "g, n", "m, n")
)


@dataclass(frozen=True)
class Blocks:
    kind: str = "u4"
    group: int = 32
    high_bits: int = 0
    zero_point: int = 0
    block_depth: int = 0
    has_offsets: bool = False

    def arrays(self):
        """The rows and the type of each, in the op's order."""
        of_groups = K // self.group, "i8" if self.block_depth else "f16"
        of_blocks = self.block_depth and (K // self.block_depth, "f16")
        arrays = {
            "w": (K, self.kind),
            "scales": of_groups,
            "high": self.high_bits and (K * self.high_bits // 32, "i32"),
            "block_scales": of_blocks,
            "offsets": self.has_offsets and of_groups,
            "block_offsets": self.has_offsets and of_blocks,
        }
        return {name: array for name, array in arrays.items() if array}

    def reference(self, **operands):
        x, *rest = operands.values()
        arrays = dict(zip(self.arrays(), rest, strict=True))
        w = arrays["w"].astype(np.int64) - self.zero_point
        if bits := self.high_bits:
            row, i = np.divmod(np.arange(K), 32 // bits)
            w += 16 * (arrays["high"][row] >> (i % 4 * 8 + i // 4 * bits)[:, None] & 2**bits - 1)

        def floats(name, k):
            own = arrays[name][k // self.group].astype("f4")
            return own * arrays[f"block_{name}"][k // self.block_depth] if self.block_depth else own

        total, most = np.zeros((len(x), w.shape[1]), "f4"), np.float32(127)
        for k in range(0, K, self.group):
            part = x[:, k : k + self.group]
            m = np.abs(part).max(axis=1, keepdims=True)
            q = saturate(np.clip(part * (most / m), -most, most), "i8").astype(np.int64)
            sums = (q @ w[k : k + self.group]).astype("f4")
            total = fma(m / most * floats("scales", k), sums, total)
            if self.has_offsets:
                row_sums = q.sum(axis=1, keepdims=True).astype("f4")
                total = fma(m / most * row_sums, floats("offsets", k), total)
        return total

    def program(self):
        arrays = list(self.arrays().values())
        names = [f"%arg{number + 1}" for number in range(len(arrays))]
        types = [f"tensor<{rows}x?x{kind.replace('u', 'i')}>" for rows, kind in arrays]
        arguments = [f"{name}: {kind}" for name, kind in zip(names, types, strict=True)]
        is_unsigned = self.kind == "u4"
        arguments[0] += " {epifuse.unsigned}" * is_unsigned
        planes = f"planes({', '.join(names[2:])} : {', '.join(types[2:])})" * (len(names) > 2)
        source = f"""
        func.func @blocks(%x: tensor<?x{K}xf32>, {", ".join(arguments)}) -> tensor<?x?xf32> {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %m = tensor.dim %x, %c0 : tensor<?x{K}xf32>
          %n = tensor.dim %arg1, %c1 : {types[0]}
          %empty = tensor.empty(%m, %n) : tensor<?x?xf32>
          %y = epifuse.grouped_product lhs(%x : tensor<?x{K}xf32>) rhs(%arg1 : {types[0]})
            scales(%arg2 : {types[1]}) {planes} outs(%empty : tensor<?x?xf32>) maps [{MAPS}]
            {{quantizes, group_depth = {self.group}, epifuse.high_bits = {self.high_bits},
             epifuse.zero_point = {self.zero_point}, epifuse.block_depth = {self.block_depth}
             {", epifuse.has_offsets" * self.has_offsets} {", is_unsigned" * is_unsigned}}}
          return %y : tensor<?x?xf32>
        }}"""
        shapes = [f"arg{i + 1}={rows}xN:{kind}" for i, (rows, kind) in enumerate(arrays)]
        return Program(source, f"arg0=Mx{K} {' '.join(shapes)}", "out=MxN", self.reference)


FIVE_BITS = Blocks(high_bits=1, block_depth=64, has_offsets=True)
SIX_BITS = Blocks(group=16, high_bits=2, zero_point=32, block_depth=128)
FOUR_BITS = Blocks(block_depth=64, has_offsets=True)
FORMATS = {"five-bits": FIVE_BITS, "six-bits": SIX_BITS, "four-bits": FOUR_BITS}
MACHINES = {
    "rvv": ("riscv64", []),
    "zvfh": ("riscv64", ["--cpu", "spacemit-x60"]),
    "scalar": ("riscv64", ["--march", "rv64gc"]),
    "avx2": ("x86-64-v3", []),
    "avx512": ("x86-64-v4", []),
    "vnni": ("x86-64-v4", ["--cpu", "cascadelake"]),
    "sdot": ("aarch64", ["--cpu", "cortex-a76"]),
    "i8mm": ("aarch64", ["--cpu", "neoverse-v1"]),
    "sve": ("aarch64-sve", []),
}


def check(blocks, target, *options, packs=True):
    program = blocks.program()
    pack = " ".join(list(program.operands)[1 : None if packs else 2])
    kernel = build(program, target, *options, pack=pack)
    with kernel.start(256 if "spacemit-x60" in options else None) as runner:
        tiles = tiles_of(runner)
        wide = 2 * max(tiles.widths) + 3
        shapes = [(1, wide), (tiles.rows + 2, tiles.columns + 1), (3, 1)]
        runner.sweep([{"M": m, "N": n} for m, n in shapes])
        # The largest sums, which must not overflow an i16 on their way.
        operands = runner.random_operands(M=2, N=5)
        operands["arg0"][:] = [[1], [-1]]
        operands["arg1"][:] = 15 if blocks.kind == "u4" else -8
        if blocks.high_bits:
            operands["arg3"][:] = -1
        runner.check(operands)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("machine", MACHINES)
def test_every_instruction(machine, name):
    target, options = MACHINES[machine]
    check(FORMATS[name], target, *options)


OTHERS = {
    "offsets": Blocks("i8", has_offsets=True),
    "signed": Blocks("i4", block_depth=32, has_offsets=True),
    "zero-point": Blocks(zero_point=5),
    "two-words": Blocks(high_bits=2, zero_point=32),
}


@pytest.mark.parametrize("target", ["x86-64-v3", "riscv64"])
@pytest.mark.parametrize("name", OTHERS)
def test_planes_that_are_packed_in_the_call(name, target):
    check(OTHERS[name], target, packs=False)


@pytest.mark.parametrize("name", FORMATS)
def test_the_reference_agrees(name, tmp_path):
    (tmp_path / "blocks.mlir").write_text(FORMATS[name].program().source)
    epifuse("verify", tmp_path / "blocks.mlir")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (replace(FIVE_BITS, group=16).program().source, "fill an i32 in a group"),
        (replace(FIVE_BITS, kind="i8").program().source, "only for unsigned i4"),
        (replace(FOUR_BITS, group=64).program().source, "groups of 16 or 32"),
        (FOUR_BITS.program().source.replace(", epifuse.has_offsets", ""), "for each plane"),
        (FOUR_BITS.program().source.replace("quantizes,", ""), "only with quantizes"),
        (FOUR_BITS.program().source.replace("depth = 64", "depth = 32"), "128"),
    ],
    ids=["word", "bytes", "group", "planes", "floats", "rows"],
)
def test_refusals(source, message, tmp_path):
    (tmp_path / "blocks.mlir").write_text(source)
    assert message in epifuse("explain", tmp_path / "blocks.mlir", status=2).stderr
