"""Translates one node of Dynamo's graph, by running it on its examples and watching ATen.

`x.softmax(-1)`, `F.softmax` and `nn.Softmax` all reach the dispatcher as one operation, so the
rules need to know only that. The same run shows what the node writes and what it is a view of.
"""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import torch
from torch import Tensor
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses import FakeTensor
from torch.fx import Node
from torch.fx.node import map_arg
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from .dtypes import why_unsupported
from .nodes import example
from .promotion import convert
from .rules import PRODUCTS, RULES
from .sizes import Sizes, formula_of, is_same_size
from .terms import Argument, Number, UntranslatableError, Value

_NEED_DATA = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}


@dataclass
class Trace:
    """What a node does."""

    # For each tensor that it gives. None if it stays with PyTorch, for this reason.
    terms: list[Argument] | None = None
    reason: str = ""
    has_product: bool = False
    # The inputs whose memory its result shares, and those whose memory it writes.
    aliases: list[Node] = field(default_factory=list)
    writes: list[Node] = field(default_factory=list)
    # Whether it may do anything else, such as draw random numbers or change a mode.
    is_opaque: bool = False

    @property
    def is_view(self) -> bool:
        return bool(self.aliases) and not self.writes


def tensors_in(value: Any) -> list[Tensor]:
    return [each for each in tree_leaves(value) if isinstance(each, Tensor)]


def _memory_of(tensor: Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


def _written_by(operation: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Tensor]:
    parameters = operation._schema.arguments
    given = dict(zip((each.name for each in parameters), args, strict=False)) | kwargs
    names = [each.name for each in parameters if each.alias_info and each.alias_info.is_write]
    # Its schema does not admit this.
    if given.get("training" if "batch_norm" in operation.name() else "use_input_stats"):
        names += ["running_mean", "running_var"]
    return tensors_in([given.get(name) for name in names])


class _Tracer(TorchDispatchMode):
    def __init__(self, node: Node, sizes: Sizes) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._sizes = sizes
        self._inputs = node.all_input_nodes
        # By id. A value holds its tensor, so that no other can get that id.
        self._values = {
            id(example(each)): Value(each, example(each))
            for each in self._inputs
            if isinstance(example(each), Tensor)
        }
        self.written: list[Tensor] = []
        self.trace = Trace()
        self.has_dispatched = False

    def __torch_dispatch__(
        self, operation: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if operation.namespace == "prim" or operation.name().startswith("aten::sym_"):
            return operation(*args, **kwargs)
        self.has_dispatched = True
        name = operation.overloadpacket.__name__
        written = _written_by(operation, args, kwargs)
        is_in_place = name.endswith("_") and len(written) == 1 and written[0] is args[0]
        name = name[:-1] if is_in_place else name
        if name not in RULES:
            with self:
                result = operation.decompose(*args, **kwargs)
            if result is not NotImplemented:
                return result
        # Running it would make a new symbol, which the graph does not have.
        if self._needs_data(operation, name, args):
            raise UntranslatableError(f"{name} depends on the values of a tensor")

        self.written += written
        self.trace.has_product |= name in PRODUCTS
        result = operation(*args, **kwargs)
        try:
            if name not in RULES:
                raise UntranslatableError(f"epifuse has no {name}")
            if written and not is_in_place:
                raise UntranslatableError(f"a call of {name} has `out=`")
            if is_in_place:
                self._overwrite(name, args, kwargs)
            else:
                self._apply(name, result, args, kwargs)
        except UntranslatableError as error:
            self.trace.reason = self.trace.reason or str(error)
            self.trace.is_opaque |= torch.Tag.nondeterministic_seeded in operation.tags
        return result

    @staticmethod
    def _needs_data(operation: Any, name: str, args: Sequence[Any]) -> bool:
        if name == "index":
            return any(index.element_size() == 1 for index in tensors_in(args[1]))
        return not _NEED_DATA.isdisjoint(operation.tags)

    def value_of(self, argument: Any) -> Any:
        if isinstance(argument, Tensor):
            self._check(argument)
            if id(argument) not in self._values:
                raise UntranslatableError("it takes or gives a tensor that no rule computes")
            return self._values[id(argument)]
        if not isinstance(argument, torch.SymInt | torch.SymFloat):
            return argument
        formula = argument.node.expr
        if formula.is_number:
            return int(formula) if isinstance(argument, torch.SymInt) else float(formula)
        if isinstance(argument, torch.SymInt) and self._sizes.knows([argument]):
            return Number(cast(Node, self._sizes.node_for(argument)), argument)
        for node in self._inputs:
            if type(example(node)) is type(argument) and formula_of(example(node)) == formula:
                return Number(node, argument)
        raise UntranslatableError("it takes a number that is not in the graph")

    def _check(self, tensor: Tensor) -> None:
        if reason := why_unsupported(tensor, self._sizes):
            raise UntranslatableError(reason)

    def _apply(self, name: str, result: Any, args: Any, kwargs: dict[str, Any]) -> None:
        if name == "cat":  # A cache of keys starts as an empty tensor, of any rank.
            args = ([each for each in args[0] if not is_same_size(each.numel(), 0)], *args[1:])
        args, kwargs = tree_map(self.value_of, (args, kwargs))
        results = tensors_in(result)
        for each in results:
            self._check(each)
        try:
            inspect.signature(RULES[name]).bind(result, *args, **kwargs)
        except TypeError:
            raise UntranslatableError(f"epifuse has no {name} with these arguments") from None
        terms = RULES[name](result, *args, **kwargs)
        for tensor, term in zip(results, tree_leaves(terms), strict=True):
            if term is not None:
                self._values[id(tensor)] = Value(term, tensor)

    def _overwrite(self, name: str, args: Any, kwargs: dict[str, Any]) -> None:
        """`x.add_(y)` is `x.add(y)`, which may have a wider type, converted to that of `x`."""
        target = args[0]
        wide = getattr(torch.ops.aten, name)(*args, **kwargs)
        self._apply(name, wide, args, kwargs)
        term = convert(self.value_of(wide), target.dtype)
        self._values = {
            key: value
            for key, value in self._values.items()
            if _memory_of(value.example) != _memory_of(target)
        }
        self._values[id(target)] = Value(term, target)


def _run(node: Node) -> Any:
    args, kwargs = map_arg((node.args, node.kwargs), example)
    if isinstance(node.target, str):
        return getattr(args[0], node.target)(*args[1:], **kwargs)
    return node.target(*args, **kwargs)


def trace(node: Node, sizes: Sizes) -> Trace:
    """For a node that calls a function of PyTorch's own, on plain tensors."""
    expected = tensors_in(example(node))
    assert isinstance(expected[0], FakeTensor)
    tracer = _Tracer(node, sizes)
    try:
        # In this mode, `linear` and attention arrive whole, and not as what autograd makes of them.
        with torch.inference_mode(), expected[0].fake_mode, enable_python_dispatcher(), tracer:
            results = tensors_in(_run(node))
    except Exception as error:  # Whatever cannot run on examples is left to PyTorch.
        return Trace(reason=str(error), has_product=tracer.trace.has_product, is_opaque=True)

    def inputs_sharing(tensors: list[Tensor]) -> list[Node]:
        memory = set(map(_memory_of, tensors))
        return [
            each
            for each in node.all_input_nodes
            if not memory.isdisjoint(map(_memory_of, tensors_in(example(each))))
        ]

    found = tracer.trace
    found.aliases, found.writes = inputs_sharing(results), inputs_sharing(tracer.written)
    # Such as `requires_grad_`.
    found.is_opaque |= not tracer.has_dispatched and str(node.target).endswith("_")
    if [each.dtype for each in results] != [each.dtype for each in expected]:
        found.reason = found.reason or "its type depends on a mode that the graph sets"
    if not found.reason and not found.is_opaque:
        try:
            found.terms = [tracer.value_of(each).term for each in results]
        except UntranslatableError as error:
            found.reason = str(error)
    return found
