"""Views: nodes that only rearrange or repeat another's entries, and so cost nothing."""

import math
from collections.abc import Sequence

from .node import Node, constant, contents, empty, intern
from .strides import Layout, Shape, compose, is_identity, layout, row_major


def full(shape: Shape, value: float) -> Node:
    return broadcast(constant(value), shape)


def view(source: Node, shape: Shape, where: Layout) -> Node:
    if shape == source.shape and is_identity(shape, where):
        return source
    if 0 in shape:
        return empty(shape)
    if source.op == "view":
        composed = compose(shape, where, source.shape, source.attr)
        if composed is not None:
            return view(source.args[0], shape, composed)
        if not source.stage and source.args[0].op == "view":
            return constant(contents(intern("view", shape, (source,), where)))
    if source.size > 1 and not source.stage and not any(where.strides):
        return full(shape, contents(source).flat[where.offset])
    return intern("view", shape, (source,), where)


def reshape(source: Node, shape: Shape) -> Node:
    return view(source, shape, Layout(row_major(shape), 0))


def flatten(source: Node) -> Node:
    return reshape(source, (source.size,))


def broadcast(source: Node, shape: Shape) -> Node:
    strides = (0,) * (len(shape) - len(source.shape)) + row_major(source.shape)
    return view(source, shape, Layout(strides, 0))


def permute(source: Node, order: Sequence[int]) -> Node:
    strides = row_major(source.shape)
    shape = tuple(source.shape[axis] for axis in order)
    return view(source, shape, Layout(tuple(strides[axis] for axis in order), 0))


def transpose(source: Node) -> Node:
    return permute(source, [*range(len(source.shape) - 2), -1, -2])


def narrow(source: Node, axis: int, start: int, length: int) -> Node:
    shape, strides = list(source.shape), row_major(source.shape)
    shape[axis] = length
    return view(source, tuple(shape), layout(tuple(shape), strides, start * strides[axis]))


def varying_axes(node: Node) -> list[int]:
    """The axes along which a node is not merely repeated."""
    repeats = node.op == "view" and len(node.shape) > 0
    strides = node.attr.strides if repeats else row_major(node.shape)
    return [axis for axis, stride in enumerate(strides) if stride]


def restrict(node: Node, axes: Sequence[int]) -> Node:
    """The node with only these axes, taking the first entry along the others."""
    strides = row_major(node.shape)
    shape = tuple([node.shape[axis] for axis in axes])
    return view(node, shape, Layout(tuple([strides[axis] for axis in axes]), 0))


def extend(node: Node, axes: Sequence[int], shape: Shape) -> Node:
    strides = dict(zip(axes, row_major(node.shape)))
    return view(node, shape, Layout(tuple([strides.get(a, 0) for a in range(len(shape))]), 0))


def is_rearrangement(node: Node) -> bool:
    """Whether a view shows each entry of its source exactly once."""
    reach = 1
    for stride, extent in sorted(zip(node.attr.strides, node.shape)):
        if extent > 1 and stride != reach:
            return False
        reach *= extent
    return reach == node.args[0].size


def batched(matrices: Node, batch: Shape) -> Node:
    """Matrices broadcast to ``batch``, which is then made one axis."""
    tail = matrices.shape[-2:]
    return reshape(broadcast(matrices, batch + tail), (math.prod(batch), *tail))
