"""What is known about a node of Dynamo's graph: its name, its value, and what it may change."""

import operator
from typing import Any

import torch
from torch.fx import Node

_NAMESPACES = (operator, torch, torch.nn.functional, torch._C._nn, torch.Tensor, torch.ops.aten)
_PREFIXED = (torch._C._linalg, torch._C._special)  # type: ignore[attr-defined]


def example(node: object) -> Any:
    """The fake tensor or symbolic number that stood for the node while it was traced."""
    return node.meta.get("example_value") if isinstance(node, Node) else None


def name_of(node: Node) -> str:
    """One name for `x + y`, `x.add(y)`, `torch.add` and `aten.add`; empty if not PyTorch's own."""
    target = node.target
    if isinstance(target, str):
        is_method = node.op == "call_method" and isinstance(example(node.args[0]), torch.Tensor)
        return target if is_method else ""
    target = getattr(target, "overloadpacket", target)
    name = getattr(target, "__name__", "")
    spaces = (*_NAMESPACES, *_PREFIXED, torch.ops.epifuse)
    return name if any(getattr(space, name, None) is target for space in spaces) else ""


def is_weight(node: Node) -> bool:
    """A matrix or a filter that is a parameter or a buffer of integers, and is not written."""
    value = example(node)
    is_held = "_dynamo_static_input_type" in node.meta.get("tensor_dict", {})
    return (
        node.op == "placeholder"
        and isinstance(value, torch.Tensor)
        and value.dim() >= 2
        and (isinstance(value, torch.nn.Parameter) or (is_held and not value.is_floating_point()))
        and (value.is_inference() or value._version == 0)
    )


def why_examples_mislead(node: Node) -> str | None:
    """A reason why this node makes other nodes' examples, or their meaning, unreliable."""
    module = getattr(node.target, "__module__", None) or ""
    if "functorch" in module or "forward_ad" in module:
        return "the graph uses torch.func or forward-mode differentiation"
    name = name_of(node)
    is_in_place = name.endswith("_") and not name.endswith("__")
    packet = getattr(torch.ops.aten, name, None) if is_in_place else None
    overloads = [getattr(packet, overload) for overload in packet.overloads()] if packet else []
    # An example is a live object, so a later `transpose_` rewrites the earlier node's too.
    if any(torch.Tag.inplace_view in overload.tags for overload in overloads):
        return f"the graph changes a tensor's layout in place, with {name}"
    return None
