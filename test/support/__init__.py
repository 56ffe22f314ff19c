"""What the tests share: the programs under test, the targets, and the right answers."""

from .commands import BUILD, EPIFUSE, LLVM_BIN, ROOT, epifuse, run_program, tool
from .numerics import (
    DTYPES,
    assert_same_bits,
    chain,
    dequant,
    maximum,
    quantized_product,
    random_array,
    relu,
    saturate,
    seeded,
    wrapping_product,
)
from .targets import EXECUTED, MACHINES, NOT_EXECUTED, TARGETS, Machine, if_executed, machines_of

__all__ = [
    "BUILD",
    "DTYPES",
    "EPIFUSE",
    "EXECUTED",
    "LLVM_BIN",
    "MACHINES",
    "NOT_EXECUTED",
    "ROOT",
    "TARGETS",
    "Machine",
    "assert_same_bits",
    "chain",
    "dequant",
    "epifuse",
    "if_executed",
    "machines_of",
    "maximum",
    "quantized_product",
    "random_array",
    "relu",
    "run_program",
    "saturate",
    "seeded",
    "tool",
    "wrapping_product",
]
