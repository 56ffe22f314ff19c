"""The programs that are measured, and where the harness keeps their operands."""

from dataclasses import dataclass, replace
from pathlib import Path


@dataclass(frozen=True)
class Operand:
    name: str
    sizes: str  # One letter a dimension, out of B, M, K, N and G, for groups.
    member: str  # Its pointer in struct BenchCall.
    type: str = "f32"
    constant: Path | None = None  # The .npy file that is compiled in, in place of the pointer.

    @property
    def is_weight(self) -> bool:
        return self.member.startswith("weights")


@dataclass(frozen=True)
class Stage:
    """One compiled kernel."""

    expression: str
    operands: tuple[Operand, ...]
    result_sizes: str = "MN"
    result_type: str = "f32"


@dataclass(frozen=True)
class Program:
    stages: tuple[Stage, ...]
    problem: str  # The harness's name for what the stages compute together.
    group_size: int | None = None  # The weights that share a scale, unless it is a whole column.

    @property
    def has_exact_reference(self) -> bool:
        """Activations have no one right rounding; sums and relu do."""
        return self.problem in ("relu", "residual", "product", "quantized", "bf16")

    @property
    def layout(self) -> str:
        """Whether each matrix is stored transposed, in the letters of a BLAS."""
        left, right, *_ = self.stages[0].operands
        return "nt"[left.sizes.endswith("KM")] + "nt"[right.sizes.endswith("NK")]

    @property
    def types(self) -> dict[str, str]:
        return {operand.name: operand.type for operand in self.stages[0].operands}


_A = Operand("a", "MK", "a")
_B = Operand("b", "KN", "weights[0]")
_A_T = replace(_A, sizes="KM")
_B_T = replace(_B, sizes="NK")
_BIAS = Operand("bias", "N", "bias")


def _fused(problem: str, expression: str, *operands: Operand, result_sizes: str = "MN") -> Program:
    return Program((Stage(expression, operands, result_sizes),), problem)


RELU = _fused("relu", "relu(a @ b + bias)", _A, _B, _BIAS)
GELU = _fused("gelu", "gelu(a @ b + bias)", _A, _B, _BIAS)
SILU = _fused("silu", "silu(a @ b + bias)", _A, _B, _BIAS)
RESIDUAL = _fused(
    "residual",
    "relu(a @ b + bias + residual)",
    *(_A, _B, _BIAS, Operand("residual", "MN", "residual")),
)
GATED = _fused(
    "gated",
    "silu(x @ gate) * (x @ up)",
    Operand("x", "MK", "a"),
    Operand("gate", "KN", "weights[0]"),
    Operand("up", "KN", "weights[1]"),
)
TRANSPOSED = _fused("product", "a @ b.T", _A, _B_T)
LAYOUTS = {
    "a @ b": RELU,
    "a @ b.T": _fused("relu", "relu(a @ b.T + bias)", _A, _B_T, _BIAS),
    "a.T @ b": _fused("relu", "relu(a.T @ b + bias)", _A_T, _B, _BIAS),
    "a.T @ b.T": _fused("relu", "relu(a.T @ b.T + bias)", _A_T, _B_T, _BIAS),
}
ATTENTION = _fused(
    "product",
    "q @ k.mT",
    Operand("q", "BMK", "a"),
    Operand("k", "BNK", "weights[0]"),
    result_sizes="BMN",
)


def _narrow(problem: str, a: str, b: str) -> Program:
    return _fused(problem, "relu(a @ b + bias)", replace(_A, type=a), replace(_B, type=b), _BIAS)


def _dequantized(b: str, group_size: int | None = None) -> Program:
    operands = _A, replace(_B, type=b), Operand("scales", "GN" if group_size else "N", "scales")
    stage = Stage("relu(a @ dequant(b, scales) + bias)", (*operands, _BIAS))
    return Program((stage,), "dequantized", group_size)


F16 = _narrow("f16", "f16", "f16")
BF16 = _narrow("bf16", "bf16", "bf16")
_BYTES = replace(_A, type="u8"), replace(_B, type="i8"), Operand("scales", "N", "scales"), _BIAS
QUANTIZED = Program((Stage("u8(relu(a @ b * scales + bias))", _BYTES, "MN", "u8"),), "quantized")
WEIGHT_TYPES = {
    "f32": RELU,
    "f16": _narrow("f16", "f32", "f16"),
    "bf16": _narrow("bf16", "f32", "bf16"),
    "i8": _dequantized("i8"),
    "i4": _dequantized("i4", 32),
}


def _grouped(b: str) -> Program:
    operands = _A, replace(_B, type=b), Operand("scales", "GN", "weights[1]", "f16")
    stage = Stage("quantize(a) @ dequant(b, scales, group=32)", operands)
    return Program((stage,), "grouped", 32)


PRODUCT = _fused("product", "a @ b", _A, _B)
GROUPED = {kind: _grouped(kind) for kind in ("i8", "i4")}

# The second pass works in place, which is the cheapest way not to fuse.
_PRODUCT = Operand("x", "MN", "out")
UNFUSED_RELU = Program(
    (Stage("a @ b", (_A, _B)), Stage("relu(x + bias)", (_PRODUCT, _BIAS))), "relu"
)
UNFUSED_GELU = Program(
    (Stage("a @ b + bias", (_A, _B, _BIAS)), Stage("gelu(x)", (_PRODUCT,))), "gelu"
)
