"""A total that a loop accumulates, as one node over terms that no longer wait on each other."""

from collections import Counter
from collections.abc import Sequence

from ...ir.algebra import assemble, rebuild
from ...ir.node import Node
from ...ir.strides import Layout, row_major
from .tiles import MAX_HEIGHT


def collected_sums(outputs: Sequence[Node], order: Sequence[Node]) -> list[Node]:
    """``order`` holds the outputs' ancestors."""
    uses = Counter([*outputs, *(arg for node in order for arg in node.args)])
    sums = [node for node in order if node.op == "add"]
    partial = {arg for node in sums for arg in node.args if arg.op == "add" and uses[arg] == 1}
    counts: dict[Node, int] = {}
    for node in sums:
        counts[node] = sum([counts[arg] if arg in partial else 1 for arg in node.args])
    terms: dict[Node, list[Node]] = {}
    skipped: set[Node] = set()
    for total in (x for x in sums if counts[x] > MAX_HEIGHT and x not in partial):
        stack, terms[total] = list(total.args[::-1]), []
        while stack:
            if (node := stack.pop()) in partial:
                skipped.add(node)
                stack += node.args[::-1]
            else:
                terms[total].append(node)
    new: dict[Node, Node] = {}
    for node in order if terms else ():
        if node in terms:
            place = Layout(row_major(node.shape), 0)
            new[node] = assemble([(new.get(x, x), place) for x in terms[node]], node.shape)
        elif node not in skipped and not new.keys().isdisjoint(node.args):
            new[node] = rebuild(node, [new.get(arg, arg) for arg in node.args])
    return [new.get(output, output) for output in outputs]
