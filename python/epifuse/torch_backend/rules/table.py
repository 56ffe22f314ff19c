"""What all rules are written with."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import torch

from ..dtypes import FLOATS
from ..sizes import Shape, Size, is_same_shape, spell
from ..terms import Argument, Number, Role, Term, UntranslatableError

# It gives an argument for each result of the operation, or None for one that it cannot give.
Rule: TypeAlias = Callable[..., Any]
_Rule = TypeVar("_Rule", bound=Rule)


class Table(dict[str, Rule]):
    def add(self, names: str) -> Callable[[_Rule], _Rule]:
        """Makes a function the rule of all overloads of these operations."""

        def add(rule: _Rule) -> _Rule:
            self.update(dict.fromkeys(names.split(), rule))
            return rule

        return add


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise UntranslatableError(otherwise)


def require_float(dtype: torch.dtype) -> None:
    require(dtype in FLOATS, f"it computes in {dtype}")


def as_size(number: Size | Number) -> Size:
    size = number.example if isinstance(number, Number) else number
    if not isinstance(size, int | torch.SymInt):
        raise UntranslatableError("a position is no integer")
    return size


def spell_size(size: Size) -> str:
    text = spell(size)
    if text is None:
        raise UntranslatableError("a size is no sum, product or quotient of others")
    return text


def spell_shape(shape: Shape) -> str:
    return f"({', '.join(map(spell_size, shape))}{',' * (len(shape) == 1)})"


def reshape(term: Argument, before: Shape, after: Shape) -> Argument:
    return term if is_same_shape(before, after) else reshape_to(term, after)


def reshape_to(term: Argument, shape: Shape) -> Term:
    return Term("reshape({}, {})", term, spell_shape(shape))


def broadcast(term: Argument, before: Shape, after: Shape) -> Argument:
    if is_same_shape(before, after):
        return term
    return Term("broadcast_to({}, {})", term, spell_shape(after))


def permute(term: Argument, order: list[int]) -> Argument:
    if order == sorted(order):
        return term
    if order == swapped(len(order), -2, -1):
        return Term("{}.mT", term, role=Role.KEEPS_WEIGHT)
    return Term("transpose({}, {})", term, spell_shape(order))


def channels_last(term: Argument, rank: int) -> Argument:
    return permute(term, [0, *range(2, rank), 1])


def channels_first(term: Argument, rank: int) -> Argument:
    return permute(term, [0, rank - 1, *range(1, rank - 1)])


def filter_order(rank: int) -> list[int]:
    """The axes of a convolution's weights, in the order in which the language takes them."""
    return [*range(2, rank), 1, 0]


def swapped(rank: int, first: int, second: int) -> list[int]:
    order = list(range(rank))
    order[first], order[second] = order[second], order[first]
    return order
