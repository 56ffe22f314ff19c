"""Writes a subgraph's terms as one program, and lists the operands that it takes."""

import re
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node

from .analysis import Analysis, is_element
from .dtypes import INTEGERS, NAMES
from .nodes import example
from .promotion import cast
from .rules.table import permute, reshape_to, spell_size
from .sizes import Sizes, formula_of, is_same_size, memory_order
from .terms import Argument, Role, Term
from .weights import frozen_order


@dataclass(eq=False)
class Operand:
    node: Node
    # The order in which the kernel takes its axes.
    axes: list[int]
    # Whether it is a right-hand matrix or a filter that is packed once.
    is_frozen: bool
    name: str


def _axes_in_place(value: Any) -> list[int]:
    """A kernel reads an operand where it is if its last axis is contiguous."""
    if not isinstance(value, torch.Tensor):
        return []
    order = list(range(value.dim()))
    strides = {axis: value.stride(axis) for axis in order if not is_same_size(value.shape[axis], 1)}
    contiguous = [axis for axis, stride in strides.items() if is_same_size(stride, 1)]
    if contiguous and contiguous[-1] != max(strides):
        order.append(order.pop(contiguous[-1]))
    return order


class Writer:
    def __init__(
        self,
        members: set[Node],
        analysis: Analysis,
        sizes: Sizes,
        frozen: set[Node],
        rounds_halves: bool,
    ) -> None:
        self._members = members
        self._analysis = analysis
        self._sizes = sizes
        self._frozen = frozen
        self._rounds_halves = rounds_halves
        self._statements: list[str] = []
        self._names: dict[Argument, str] = {}
        self._packed: dict[tuple[Node, tuple[str, ...]], Argument] = {}
        self.operands: list[Operand] = []
        # By operand, as in "S0x768xf32".
        self.types: dict[str, str] = {}
        # The symbols whose values no operand has as a size. Each is given as the shape of an empty
        # operand `n0`, `n1`, ...
        self.loose_symbols: list[Node] = []
        self._size_names: dict[Any, str] = {}
        self._symbols: dict[str, str] = {}

    def write(self, results: list[tuple[Argument, torch.Tensor]]) -> str:
        """The program that gives these tensors, each with its axes in the order of its memory."""
        names = []
        for term, value in results:
            is_wide = value.dtype in (torch.float32, *INTEGERS)
            stored = permute(term if is_wide else cast(term, value.dtype), memory_order(value))
            names.append(self._spell(stored))
        return self._spell_symbols("; ".join([*self._statements, ", ".join(names)]))

    def _spell(self, root: Argument) -> str:
        # A model's terms nest too deeply for recursion.
        stack: list[tuple[Argument, list[Argument] | None]] = [(root, None)]
        while stack:
            argument, parts = stack.pop()
            if argument in self._names:
                continue
            if isinstance(argument, str):
                self._names[argument] = argument
            elif parts is None:
                parts = self._parts_of(argument)
                stack += [(argument, parts), *((each, None) for each in reversed(parts))]
            else:
                self._names[argument] = self._state(argument, [self._names[each] for each in parts])
        return self._names[root]

    def _parts_of(self, argument: Term | Node) -> list[Argument]:
        if isinstance(argument, Node):
            return [self._definition_of(argument) or self._read(argument)]
        if argument.role is Role.PRODUCT:
            left, *right = argument.arguments
            return [left, *(self._as_frozen(each) or each for each in right)]
        if weight := self._frozen_filter(argument):
            return [self._read_frozen(weight)]
        return argument.arguments

    def _state(self, argument: Term | Node, parts: list[str]) -> str:
        if isinstance(argument, Node) or self._frozen_filter(argument):
            return parts[0]
        if argument.role is Role.ROUNDING and not self._rounds_halves:
            return parts[0]
        name = f"t{len(self._statements)}"
        self._statements.append(f"{name} = {argument.form.format(*parts)}")
        return name

    def _computes(self, node: Node) -> bool:
        """A view costs nothing, so each kernel takes it for itself."""
        if not self._analysis.is_translated(node):
            return False
        if is_element(node):
            return self._computes(node.all_input_nodes[0])
        return node in self._members or self._analysis.traces[node].is_view

    def _definition_of(self, node: Node) -> Argument | None:
        terms = self._analysis.traces[node].terms if self._computes(node) else None
        return terms[0] if terms else None

    def _as_frozen(self, right: Argument) -> Argument | None:
        """The same matrix, from a packed copy of its weight. Others, such as a tied embedding,
        still read the weight itself."""
        forms = []
        while right not in self._frozen:
            if isinstance(right, Term) and right.role is Role.KEEPS_WEIGHT:
                forms.append(right.form)
                right = right.arguments[0]
            elif isinstance(right, Node) and (definition := self._definition_of(right)):
                right = definition
            else:
                return None
        assert isinstance(right, Node)
        return self._read_frozen(right, *forms) if example(right).dim() == 2 else None

    def _frozen_filter(self, term: Term) -> Node | None:
        weight = term.arguments[0] if term.role is Role.FILTER else None
        return weight if isinstance(weight, Node) and weight in self._frozen else None

    def _read_frozen(self, weight: Node, *forms: str) -> Argument:
        key = (weight, forms)
        if key not in self._packed:
            self._packed[key] = self._read(weight, is_frozen=True)
            for form in reversed(forms):
                self._packed[key] = Term(form, self._packed[key])
        return self._packed[key]

    def _read(self, node: Node, is_frozen: bool = False) -> Argument:
        """Makes the node an operand. A frozen filter is given in the language's order."""
        value = example(node)
        axes = frozen_order(value.dim()) if is_frozen else _axes_in_place(value)
        name = f"{'w' if is_frozen else 'x'}{len(self.operands)}"
        self.operands.append(Operand(node, axes, is_frozen, name))
        if not isinstance(value, torch.Tensor):
            self.types[name] = "i64" if isinstance(value, torch.SymInt) else "f32"
            return name
        formulas = [formula_of(value.shape[axis]) for axis in axes]
        # Only a packed copy can have two values in a byte.
        element = "i4" if is_frozen and node.meta.get("has_nibbles") else NAMES[value.dtype]
        self.types[name] = "x".join([*map(self._name_size, formulas), element])
        for axis, formula in enumerate(formulas):
            if formula.is_Symbol:
                self._symbols.setdefault(formula.name, f"{name}.shape[{axis}]")
        # A size such as s + 1 has a name of its own in the type, and this ties the two.
        is_plain = all(each.is_Symbol or each.is_Integer for each in formulas)
        term = name if is_plain else reshape_to(name, [value.shape[axis] for axis in axes])
        return term if is_frozen else permute(term, sorted(range(len(axes)), key=axes.__getitem__))

    def _name_size(self, formula: Any) -> str:
        if formula.is_Integer:
            return str(formula)
        return self._size_names.setdefault(formula, f"S{len(self._size_names)}")

    def _spell_symbols(self, text: str) -> str:
        return re.sub(r"\$(\w+)", lambda match: self._spell_symbol(match[1]), text)

    def _spell_symbol(self, symbol: str) -> str:
        if symbol not in self._symbols:
            node = self._sizes.input_for(symbol)
            if (formula := spell_size(example(node))) != f"${symbol}":
                return self._spell_symbols(formula)
            name = f"n{len(self.loose_symbols)}"
            self.loose_symbols.append(node)
            self.types[name] = f"{name.upper()}x0xf32"
            self._symbols[symbol] = f"{name}.shape[0]"
        return self._symbols[symbol]
