"""For each ATen operation, a function that spells it in the expression language.

A rule takes the example of the operation's result and then the operation's own arguments, with a
`Value` for each tensor. It sees one operation and never its neighbours: what is fused with what is
the compiler's business. A call that does not fit a rule's parameters has no translation.
"""

from . import elementwise, images, moves, products, reductions, windows
from .table import Rule

RULES: dict[str, Rule] = {
    name: rule
    for kind in (elementwise, images, moves, products, reductions, windows)
    for name, rule in kind.RULES.items()
}
# A subgraph is worth a kernel if it has one of these.
PRODUCTS = frozenset(
    [*products.RULES, "convolution", "conv1d", "conv2d", "conv_transpose1d", "conv_transpose2d"]
)
