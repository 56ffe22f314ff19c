"""Operands of every element type for `relu(a @ b + bias)` and its relatives, and their results."""

import math
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from .programs import Program
from .shapes import Shape
from .tools import BenchError

_FLOATS = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}
_RANGES = {"u8": (0, 256), "i8": (-128, 128), "i4": (-8, 8)}


@dataclass(frozen=True)
class Operands:
    a: NDArray[Any]
    b: NDArray[Any]
    scales: NDArray[Any]  # One row a group, and none for weights that are floats.
    bias: NDArray[np.float32]
    out: NDArray[Any]


def _draw(generator: np.random.Generator, kind: str, rows: int, columns: int) -> NDArray[Any]:
    if kind in _FLOATS:
        return generator.standard_normal((rows, columns), np.float32).astype(_FLOATS[kind])
    least, end = _RANGES[kind]
    return generator.integers(least, end, (rows, columns), np.uint8 if least == 0 else np.int8)


def make_operands(program: Program, shape: Shape) -> Operands:
    """The same ones in every run, scaled so that the sums are of a size that the result holds."""
    kinds = program.types
    generator = np.random.default_rng(1)
    a = _draw(generator, kinds["a"], shape.m, shape.k)
    b = _draw(generator, kinds["b"], shape.k, shape.n)
    if program.group_size and shape.k % program.group_size:
        raise BenchError(f"groups of {program.group_size} do not divide the K of {shape}")
    groups = shape.k // program.group_size if program.group_size else int("scales" in kinds)
    scales = generator.uniform(0.5, 1, (groups, shape.n)) / math.sqrt(shape.k)
    if groups:
        scales /= _RANGES[kinds["b"]][1]
    else:
        b = (b / math.sqrt(shape.k)).astype(b.dtype)
    is_byte = program.stages[-1].result_type == "u8"
    out = np.full((shape.m, shape.n), *((77, np.uint8) if is_byte else (np.nan, np.float32)))
    scales = scales.astype(_FLOATS[kinds.get("scales", "f32")])
    return Operands(a, b, scales, generator.standard_normal(shape.n, np.float32), out)


def seven_bit_weights(shape: Shape) -> NDArray[np.int8]:
    """Without VNNI, oneDNN is right only for these."""
    return np.random.default_rng(1).integers(-63, 64, (shape.k, shape.n), np.int8)


def _round_to_bytes(a: NDArray[np.float32], groups: int) -> NDArray[np.float64]:
    """The values that `quantize(a)` stands for."""
    parts = a.reshape(len(a), groups, -1)
    largest = np.abs(parts).max(axis=-1, keepdims=True)
    integers = np.rint(parts * (np.float32(127) / largest)).astype(np.float64)
    return np.reshape(integers * (largest / np.float32(127)), a.shape)


def compute_result(program: Program, operands: Operands) -> NDArray[np.float64]:
    weights = operands.b.astype(np.float64)
    if groups := len(operands.scales):
        weights *= np.repeat(operands.scales, len(weights) // groups, axis=0)
    is_grouped = program.problem == "grouped"
    x = (
        _round_to_bytes(operands.a, groups) if is_grouped else operands.a.astype(np.float64)
    ) @ weights
    if "bias" not in program.types:
        return np.asarray(x)
    x += operands.bias
    if program.problem == "gelu":
        return np.asarray(x / 2 * np.vectorize(math.erfc)(-x / math.sqrt(2)))
    return np.asarray(np.clip(x, 0, 255 if operands.out.dtype == np.uint8 else None))


def check_result(name: str, actual: NDArray[Any], expected: NDArray[np.float64]) -> None:
    rounding = 0.5 if actual.dtype == np.uint8 else 0
    if not np.allclose(actual.reshape(expected.shape), expected, rtol=1e-4, atol=1e-4 + rounding):
        raise BenchError(f"wrong result from {name}")
