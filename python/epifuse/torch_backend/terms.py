"""Pieces of the expression language, from which a program is put together later.

`Term("{} + {}", x, y)` is one statement. Its arguments are other terms, text such as `1.0`, and
the values of the graph's nodes. Whether such a value is computed in the kernel or is an operand
is decided only when the subgraphs are known.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import TypeAlias

import torch
from torch.fx import Node

from .sizes import Shape


class UntranslatableError(Exception):
    """Says why an operation stays with PyTorch."""


class Role(Enum):
    PLAIN = auto()
    # Its arguments after the first are a right-hand matrix or its scales, which may be packed.
    PRODUCT = auto()
    # A transposition or an exact conversion, which packing can do instead.
    KEEPS_WEIGHT = auto()
    # Transposes the weights of a convolution. A frozen copy is made in that order instead.
    FILTER = auto()
    # Where eager PyTorch rounds to a half. A kernel does so only if that can be seen.
    ROUNDING = auto()


class Term:
    def __init__(self, form: str, *arguments: "Argument | Value", role: Role = Role.PLAIN) -> None:
        self.form = form
        self.arguments = [each.term if isinstance(each, Value) else each for each in arguments]
        self.role = role


Argument: TypeAlias = Term | Node | str


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor, as the rules see it.

    In the program, float32, int32 and int64 have their own types. A half or a byte may also be
    held in f32 or i32, and a truth value is a 0 or 1 of any type.
    """

    term: Argument
    example: torch.Tensor

    @property
    def dtype(self) -> torch.dtype:
        return self.example.dtype

    @property
    def shape(self) -> Shape:
        return self.example.shape

    @property
    def rank(self) -> int:
        return self.example.dim()

    def axis(self, dim: int) -> int:
        """The axis that PyTorch calls `dim`, counted from the first."""
        if self.rank == 0:
            raise UntranslatableError("it works along an axis of a tensor that has none")
        return dim % self.rank


@dataclass(frozen=True)
class Number:
    """A number that is known only at run time."""

    term: Node
    example: torch.SymInt | torch.SymFloat
