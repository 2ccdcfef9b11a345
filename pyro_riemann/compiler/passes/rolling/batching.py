"""An op on many sets of arguments at once, which lie along a new first axis."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ...ir.algebra import apply, assemble, make, matmul, reduce, scatter, take
from ...ir.foreign import Untraceable
from ...ir.node import Node, ancestors, contents
from ...ir.ops import OPS, POINTWISE
from ...ir.strides import Layout
from ...ir.views import broadcast, reshape, view
from .tiles import Form, Input, Instruction

_INDEXING = ("take", "scatter")


def is_batchable(form: Form) -> bool:
    """A computed index is checked against its own array's length, which a batch would lose."""
    tables = (x.args[1] for x in form if type(x) is Instruction and x.op in _INDEXING)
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


def all_passes(results: Sequence[Node], given: Mapping[Node, Node]) -> list[Node]:
    """The results of a body for all the values that are ``given`` of some of its nodes."""
    new, count = dict(given), next(iter(given.values())).shape[0]
    for node in (node for node in ancestors(results, given) if node not in given):
        if not node.stage:
            new[node] = broadcast(node, (count, *node.shape))
        elif node.op in ("scan", "foreign") or (node.op in _INDEXING and node.args[1].stage):
            raise Untraceable(f"its {node.op} cannot be done for all passes at once")
        else:
            instruction = Instruction(node.op, node.shape, node.attr, ())
            new[node] = batched(instruction, [new[arg] for arg in node.args])
    return [new[node] for node in results]
