"""An op on many sets of arguments at once, which lie along a new first axis."""

import math
from collections.abc import Sequence

import numpy as np

from ...ir.algebra import apply, assemble, make, matmul, reduce, scatter, take
from ...ir.node import Node, contents
from ...ir.ops import OPS, POINTWISE
from ...ir.strides import Layout
from ...ir.views import reshape, view
from .tiles import Form, Input, Instruction


def is_batchable(form: Form) -> bool:
    """A computed index is checked against its own array's length, which a batch would lose."""
    tables = (x.args[1] for x in form if type(x) is Instruction and x.op in ("take", "scatter"))
    return all(type(entry := form[i]) is Input and not entry.stage for i in tables)


def _shifted(table: Node, size: int) -> np.ndarray:
    count, *rest = table.shape
    return contents(table) + size * np.arange(count).reshape(count, *[1] * len(rest))


def batched(instruction: Instruction, args: Sequence[Node]) -> Node:
    (op, own, attr, _), (first, *rest) = instruction, args
    count, size = first.shape[0], math.prod(own)
    shape = (count, *own)
    if op in POINTWISE:
        return apply(op, *args)
    if op == "view":
        return view(first, shape, Layout((first.size // count, *attr.strides), attr.offset))
    if op == "take":
        return take(first, _shifted(rest[0], first.size // count))
    if op == "scatter":
        return scatter(first, _shifted(rest[0], size), shape)
    if op == "assemble":
        return assemble(zip(args, (Layout((size, *x.strides), x.offset) for x in attr)), shape)
    if op in ("sum", "max"):
        return reduce(op, first, [axis + 1 for axis in attr])
    if op == "matmul":
        return matmul(*args)
    assert OPS[op].is_batched
    merged = tuple(reshape(arg, (count * arg.shape[1], *arg.shape[2:])) for arg in args)
    return reshape(make(op, (count * own[0], *own[1:]), merged, attr), shape)
