"""Pointwise work on an array of which few entries are then picked, done on those entries alone.

A categorical likelihood takes the logarithm of every class's probability, and keeps one a row.
"""

from collections import Counter

from ..ir import algebra
from ..ir.algebra import substitute
from ..ir.node import Node, ancestors
from ..ir.ops import POINTWISE

# A gather costs about as much as two entries' arithmetic, and small arrays cost nothing.
_SAVING, _MIN_SIZE = 2, 64


def _picked_early(picked: Node, uses: Counter[Node]) -> Node:
    """The gather is moved past every pointwise op whose result nothing else reads."""
    source, table = picked.args
    reads, region = Counter([source]), []
    for node in reversed(ancestors([source])):
        if node.stage and node.op in POINTWISE and reads[node] == uses[node]:
            region.append(node)
            reads.update(node.args)
    new: dict[Node, Node] = {}
    for node in reversed(region):
        args = (new[arg] if arg in new else algebra.take(arg, table) for arg in node.args)
        new[node] = algebra.apply(node.op, *args)
    return new.get(source, picked)


def select_early(output: Node) -> Node:
    order = ancestors([output])
    uses = Counter(arg for node in order for arg in node.args)
    gathers = [
        node
        for node in order
        if node.op == "take"
        and not node.args[1].stage
        and node.args[0].op in POINTWISE
        and node.args[0].size >= max(_SAVING * node.size, _MIN_SIZE)
    ]
    return substitute([output], {node: _picked_early(node, uses) for node in gathers})[0]
