"""The `torch.compile` backend, for inference on the CPU.

    model = torch.compile(model, backend="epifuse")

It fuses nothing itself. `tracing` and `rules` translate ATen's operations one by one into the
expression language, `partition` chooses the largest subgraphs of those that hold a product, and
`rewrite` hands each to the compiler as one program. The rest of the graph stays with PyTorch.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from torch.fx import GraphModule

from .. import _native
from .analysis import Analysis, analyse
from .nodes import is_weight, why_examples_mislead
from .partition import partition
from .quantized import opened_weights
from .rewrite import Rewriter, log
from .sizes import Sizes
from .weights import forget_weights

__all__ = ["NothingFusedWarning", "backend", "forget_weights"]

_DEFAULTS = {"pack": True, "inductor": False, "freeze": False}
_warned: set[str] = set()


class NothingFusedWarning(UserWarning):
    """A graph was left to PyTorch as it is."""


def _why_nothing_is_fused(analysis: Analysis, refusals: list[str]) -> str:
    if refusals:
        return f"the compiler refused it: {refusals[-1]}"
    reasons = (found.reason for found in analysis.traces.values() if found.has_product)
    return next(
        filter(None, reasons), "it has no Linear, addmm, mm, bmm, matmul, attention or convolution"
    )


def _fuse(
    module: GraphModule, inputs: Sequence[Any], packs: bool, for_inductor: bool
) -> str | None:
    """Rewrites the graph, or says why nothing in it can be fused."""
    graph = module.graph
    if reason := next(filter(None, map(why_examples_mislead, graph.nodes)), None):
        return reason
    given = dict(zip(graph.find_nodes(op="placeholder"), inputs, strict=True))
    weights = {node: tensor for node, tensor in given.items() if is_weight(node)}
    sizes = Sizes(graph)
    sizes.detach_from_tensors()
    with opened_weights(graph, given) as parts:
        analysis = analyse(graph, sizes)
        for node, found in analysis.traces.items():
            if found.reason:
                log.info("%s stays with PyTorch, because %s", node, found.reason)
        weights |= {part: tensor for part, tensor in parts.items() if part.args[0] in weights}
        rewriter = Rewriter(graph, analysis, sizes, weights if packs else {}, for_inductor)
        for nodes in partition(graph, analysis):
            rewriter.replace(nodes)
    if not rewriter.has_replaced:
        return _why_nothing_is_fused(analysis, rewriter.refusals)
    rewriter.erase_leftovers()
    return None


def _read_options(options: Mapping[str, bool], mode: str | None) -> dict[str, bool]:
    settings = _DEFAULTS | dict(options)
    if unknown := [key for key in settings if key not in _DEFAULTS]:
        raise ValueError(f"'{unknown[0]}' is no option; epifuse has {', '.join(_DEFAULTS)}")
    if mode not in (None, "default"):
        raise ValueError(f"epifuse has no mode '{mode}'; its options are {', '.join(_DEFAULTS)}")
    # A string such as "false" would be taken for the promise.
    if settings["freeze"] not in (True, False):
        raise ValueError(f"'freeze' is True or False, not {settings['freeze']!r}")
    return settings


def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, bool] | None = None,
    mode: str | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """Compiles one of Dynamo's graphs. `torch.compile` passes its `options` on:

    - `"freeze": True` promises that no weight changes, so each is copied and packed once. Otherwise
      every call reads the weights where they are.
    - `"inductor": True` has Inductor compile the rest of the graph, which needs a C++ compiler.
    - `"pack": False` keeps no copy even of frozen weights.
    """
    settings = _read_options(options or {}, mode)
    packs = settings["freeze"] and settings["pack"]
    # The graph's numbers are rounded here, and outlast the caller's mode.
    reason = _native.call_in_default_float_mode(
        lambda: _fuse(module, example_inputs, packs, settings["inductor"])
    )
    if reason and reason not in _warned:
        _warned.add(reason)
        message = f"epifuse fused nothing in a graph, because {reason}"
        warnings.warn(message, NothingFusedWarning, stacklevel=1)
    module.recompile()
    if settings["inductor"]:
        from torch._inductor.compile_fx import compile_fx

        return cast(Callable[..., Any], compile_fx(module, example_inputs))
    return module.forward


# torch.compiler.reset() calls this.
backend.reset = _warned.clear  # type: ignore[attr-defined]
