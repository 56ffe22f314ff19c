"""Finds out, for every node, whether a kernel can compute it and what must precede it."""

import operator
from dataclasses import dataclass, field

import torch
from torch.fx import Graph, Node

from .dtypes import is_plain, why_unsupported
from .nodes import example, name_of
from .rules import PRODUCTS
from .sizes import Sizes, is_same_size, memory_order
from .tracing import Trace, tensors_in, trace

_QUESTIONS = ("dim", "is_contiguous", "item", "numel", "size", "storage_offset", "stride")


def is_element(node: Node) -> bool:
    """Whether the node picks one of the several results of another."""
    return node.target is operator.getitem and isinstance(example(node.args[0]), tuple | list)


def _only_computes_numbers(node: Node) -> bool:
    if name_of(node).removeprefix("sym_") in _QUESTIONS:
        return True
    is_arithmetic = (
        getattr(node.target, "__module__", None) in ("_operator", "math")
        or name_of(node).lstrip("_").startswith("sym_")
        or node.target is torch.Size
    )
    return is_arithmetic and not tensors_in(list(map(example, (node, *node.all_input_nodes))))


def _is_dense(value: torch.Tensor) -> bool:
    stride = 1
    for axis in reversed(memory_order(value)):
        if not is_same_size(value.shape[axis], 1) and not is_same_size(value.stride(axis), stride):
            return False
        stride = stride * value.shape[axis]
    return True


def _why_results_cannot_leave(node: Node, found: Trace, sizes: Sizes) -> str | None:
    """A kernel gives each result memory of its own. A view is taken by PyTorch, if it is needed."""
    value = example(node)
    results = tensors_in(value)
    if isinstance(value, tuple | list) and any(isinstance(each, tuple | list) for each in value):
        return "its results are nested"
    if reason := next(filter(None, (why_unsupported(each, sizes) for each in results)), None):
        return reason
    memories = {each.untyped_storage()._cdata for each in results}
    if found.is_view:
        return "only some of its results are views" if len(memories) > 1 else None
    if any(each.requires_grad for each in results):
        return "the results need gradients; run the model under torch.no_grad()"
    if len(memories) < len(results) or not all(map(_is_dense, results)):
        return "its results have gaps, or overlap"
    return None


@dataclass
class Analysis:
    traces: dict[Node, Trace] = field(default_factory=dict)
    # No node moves across one of these, which may write what others can see.
    barriers: set[Node] = field(default_factory=set)
    # For any other write, the nodes that read what it overwrites.
    readers: dict[Node, list[Node]] = field(default_factory=dict)

    def is_translated(self, node: Node) -> bool:
        return node in self.traces and self.traces[node].terms is not None

    def is_product(self, node: Node) -> bool:
        return self.is_translated(node) and self.traces[node].has_product


class _Analyser:
    def __init__(self, sizes: Sizes) -> None:
        self._sizes = sizes
        self._autocast = [torch.is_autocast_enabled("cpu")]
        # For a node whose memory the graph is known to allocate, all nodes that share it.
        self._sharing: dict[Node, list[Node]] = {}
        self.found = Analysis()

    def add(self, node: Node) -> None:
        found = self.found.traces[node] = self._trace(node)
        if found.is_opaque or (found.writes and not self._take_private_write(node, found)):
            self.found.barriers.add(node)
            found.terms, found.reason = None, found.reason or "others can see what it writes"
        elif not found.is_view:
            self._sharing[node] = [node]
        elif len(found.aliases) == 1 and found.aliases[0] in self._sharing:
            self._sharing[node] = self._sharing[found.aliases[0]]
            self._sharing[node].append(node)
        else:
            for source in found.aliases:
                for alias in self._sharing.get(source, []):
                    del self._sharing[alias]

    def _trace(self, node: Node) -> Trace:
        if node.target is torch._C._log_api_usage_once or _only_computes_numbers(node):
            return Trace()
        if is_element(node):
            return self._trace_element(node)
        self._follow_autocast(node)
        inputs = tensors_in([example(each) for each in node.all_input_nodes])
        results = tensors_in(example(node))
        if not results or not (name_of(node) or node.target is getattr):
            reason = "it is none of PyTorch's operations on tensors"
        elif any(example(each) is None for each in node.all_input_nodes):
            reason = "nothing is known of one of its arguments"
        elif not all(map(is_plain, inputs + results)):
            reason = "an operand is sparse or of a tensor subclass"
        elif self._autocast[-1]:
            reason = "autocast is on"
        else:
            found = trace(node, self._sizes)
            if found.terms and (refusal := _why_results_cannot_leave(node, found, self._sizes)):
                found.terms, found.reason = None, refusal
            return found
        return Trace(reason=reason, has_product=name_of(node) in PRODUCTS, is_opaque=True)

    def _trace_element(self, node: Node) -> Trace:
        source, index = node.args
        assert isinstance(source, Node)
        found = Trace(aliases=[source])
        terms = self.found.traces[source].terms if source in self.found.traces else None
        if terms and isinstance(example(node), torch.Tensor) and isinstance(index, int):
            found.terms = [terms[len(tensors_in(example(source)[:index]))]]
        return found

    def _follow_autocast(self, node: Node) -> None:
        if node.target is torch.amp._enter_autocast:  # type: ignore[attr-defined]
            device, _, is_enabled = (*node.args, None, True)[:3]
            self._autocast.append(bool(is_enabled) if device == "cpu" else self._autocast[-1])
        elif node.target is torch.amp._exit_autocast:  # type: ignore[attr-defined]
            self._autocast.pop()

    def _take_private_write(self, node: Node, found: Trace) -> bool:
        """Whether nothing sees the write but those who later use the very tensor it returns."""
        target = found.writes[0]
        if found.writes != [target] or example(node) is not example(target):
            return False
        if target not in self._sharing:
            return False
        readers = [
            user
            for alias in self._sharing[target]
            for user in alias.users
            if user is not node and (alias is not target or user < node)
        ]
        if any(user > node or user in self.found.barriers for user in readers):
            return False
        target.replace_all_uses_with(node, lambda user: user > node)
        self.found.readers[node] = readers
        return True


def analyse(graph: Graph, sizes: Sizes) -> Analysis:
    analyser = _Analyser(sizes)
    for node in list(graph.nodes):
        if node.op.startswith("call") and not node.meta.get("is_part_of_weight"):
            analyser.add(node)
    return analyser.found
