"""A costly function of data and one scalar, computed once for each distinct datum.

Counts take few values, so the ``lgamma(count + shape)`` of a negative binomial needs a few dozen
calls however many rows there are.
"""

import numpy as np

from ..ir import algebra, views
from ..ir.algebra import substitute
from ..ir.node import Node, ancestors, constant, contents

_COSTLY = ("lgamma", "digamma", "log", "log1p")
_MIN_SIZE, _SAVING = 100, 3
# A table has room for this many times the root of the rows, or some powers of the second number
# more. So other counts mostly get the same code.
_ROOM, _GROWTH = 2, 4


def _tabulated(node: Node) -> Node | None:
    inner = node.args[0]
    if inner.op not in ("add", "mul"):
        return None
    data, scalar = sorted(inner.args, key=lambda arg: arg.stage)
    if data.stage or views.varying_axes(scalar):
        return None
    distinct, places = np.unique(contents(data), return_inverse=True)
    length = round(_ROOM * node.size**0.5)
    while length < len(distinct):
        length *= _GROWTH
    if _SAVING * length > node.size:
        return None
    distinct = np.pad(distinct, (0, length - len(distinct)), "edge")
    table = algebra.apply(inner.op, constant(distinct), views.restrict(scalar, ()))
    return algebra.take(algebra.apply(node.op, table), places.reshape(node.shape))


def tabulate_repeats(output: Node) -> Node:
    costly = [x for x in ancestors([output]) if x.op in _COSTLY and x.size >= _MIN_SIZE]
    tables = {node: table for node in costly if (table := _tabulated(node)) is not None}
    return substitute([output], tables)[0] if tables else output
