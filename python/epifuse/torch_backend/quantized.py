"""Linear layers whose weights torchao has quantized.

Such a weight is a tensor subclass, which no kernel can take. While the graph is rewritten, its
layer is an operator on the plain tensors inside it, which `rules.products` translates.
"""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, Node

from .nodes import example

# It has no implementation, since a layer that no kernel takes gets its own call back.
_NAME = "epifuse::quantized_linear"
torch.library.define(
    _NAME,
    "(Tensor x, Tensor? bias, bool rounds_rows, Tensor values, Tensor scales, Tensor? zeros=None)"
    " -> Tensor",
)
torch.library.register_fake(
    _NAME, lambda x, bias, rounds_rows, values, *_: x.new_empty((*x.shape[:-1], values.shape[0]))
)
_OPERATOR = torch.ops.epifuse.quantized_linear.default
_NIBBLES = [getattr(torch, f"int{bits}") for bits in range(1, 5)]


class _Form(NamedTuple):
    # The attributes that hold the values, the scales, and any zero points that count.
    parts: tuple[str, ...] = ("qdata", "scale", "zero_point")
    has_nibbles: bool = False
    rounds_rows: bool = False


def _form_of_bytes(weight: Any) -> _Form | None:
    if weight.act_pre_scale is not None or weight.act_quant_scale is not None:
        return None
    has_groups = weight.block_size[-1] < weight.shape[-1]
    if (asked := weight.act_quant_kwargs) is None:
        # Without groups, torchao's own product leaves the zero points out.
        return (
            _Form() if has_groups and weight.zero_point is not None else _Form(("qdata", "scale"))
        )
    is_by_row = type(asked.granularity).__name__ == "PerRow" and asked.granularity.dim == -1
    is_ours = is_by_row and asked.mapping_type.name == "SYMMETRIC" and not asked.reduce_range
    return _Form(("qdata", "scale"), rounds_rows=True) if is_ours and not has_groups else None


def _form_of(weight: Any) -> _Form | None:
    """By the names of the classes, so that torchao need not be installed."""
    kind = type(weight)
    if not kind.__module__.startswith("torchao.") or weight.dim() != 2:
        return None
    if kind.__name__ == "Int8Tensor":
        return _form_of_bytes(weight)
    if kind.__name__ == "IntxUnpackedToInt8Tensor" and weight.activation_quantization is None:
        return _Form(has_nibbles=weight.target_dtype in _NIBBLES)
    return None


def _take_part(graph: Graph, weight: Node, name: str, form: _Form) -> Node:
    with graph.inserting_before(next(each for each in graph.nodes if each.op != "placeholder")):
        part = graph.call_function(getattr, (weight, name))
    part.meta["example_value"] = getattr(example(weight), name)
    part.meta["is_part_of_weight"] = True
    part.meta["has_nibbles"] = form.has_nibbles and name == "qdata"
    return part


@contextlib.contextmanager
def opened_weights(graph: Graph, given: dict[Node, Any]) -> Iterator[dict[Node, torch.Tensor]]:
    """Gives the nodes that stand for the tensors inside the weights, and those tensors."""
    parts: dict[tuple[Node, str], Node] = {}
    layers: dict[Node, Node] = {}
    for node in graph.find_nodes(op="call_function", target=torch.nn.functional.linear):
        if len(node.args) < 2 or example(node).requires_grad:
            continue
        x, weight, bias = (*node.args, node.kwargs.get("bias"))[:3]
        if weight not in given or not (form := _form_of(example(weight))):
            continue
        for name in form.parts:
            if (weight, name) not in parts:
                parts[weight, name] = _take_part(graph, weight, name, form)
        layers[node] = weight
        node.target, node.kwargs = _OPERATOR, {}
        node.args = (x, bias, form.rounds_rows, *(parts[weight, name] for name in form.parts))

    yield {part: getattr(given[weight], name) for (weight, name), part in parts.items()}

    for node in graph.nodes:
        if node.target is _OPERATOR:
            node.target = torch.nn.functional.linear
            node.args = (node.args[0], layers[node], node.args[1])
    for part in parts.values():
        if not part.users:
            graph.erase_node(part)
