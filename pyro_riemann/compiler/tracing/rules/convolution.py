"""Convolutions in any number of dimensions, as products with windows of the padded input."""

import math
from collections.abc import Sequence

from ...ir.algebra import assemble, matmul, reduce
from ...ir.node import Node
from ...ir.strides import Layout, Shape, layout, row_major
from ...ir.views import reshape, transpose, view
from .table import NoRule, rule

# With fewer channels than this to compute from each window, copying windows for BLAS does not pay.
_MANY_CHANNELS = 4


def _windows(
    whole: Shape, kernel: Shape, places: Shape, stride: Sequence[int], dilation: Sequence[int]
) -> tuple[Shape, Layout]:
    """Of (batch, channel, ...): for each entry of the kernel, what it meets at each place."""
    batch, channel, *steps = row_major(whole)
    within, between = ([s * k for s, k in zip(steps, x)] for x in (dilation, stride))
    shape = (*whole[:2], *kernel, *places)
    return shape, layout(shape, (batch, channel, *within, *between))


def _inside(whole: Shape, shape: Shape, padding: Sequence[int]) -> Layout:
    strides = row_major(whole)
    return layout(shape, strides, sum(s * k for s, k in zip(strides[2:], padding)))


def _product(weights: Node, columns: Node) -> Node:
    """Of (group, row, inner) and (batch, group, inner, place)."""
    if weights.shape[1] >= _MANY_CHANNELS:
        return matmul(weights, columns)
    spread = reshape(columns, (*columns.shape[:2], 1, *columns.shape[2:]))
    return reduce("sum", reshape(weights, (*weights.shape, 1)) * spread, [3])


@rule("convolution")
def _convolution(
    x: Node,
    weight: Node,
    bias: Node | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Node:
    if not x.size or not weight.size:
        raise NoRule
    (batch, channels, *sizes), kernel = x.shape, weight.shape[2:]
    stride, padding, dilation, output_padding = (
        list(values) * (len(sizes) // len(values))
        for values in (stride, padding, dilation, output_padding)
    )
    reaches = [d * (k - 1) + 1 for d, k in zip(dilation, kernel)]
    weights = reshape(weight, (groups, weight.shape[0] // groups, math.prod(weight.shape[1:])))
    if transposed:
        ends = zip(sizes, stride, reaches, output_padding)
        whole = (batch, weight.shape[1] * groups, *((n - 1) * s + r + e for n, s, r, e in ends))
        shape, place = _windows(whole, kernel, tuple(sizes), stride, dilation)
        columns = reshape(x, (batch, groups, channels // groups, math.prod(sizes)))
        padded = assemble([(reshape(_product(transpose(weights), columns), shape), place)], whole)
        shape = (*whole[:2], *(n - 2 * p for n, p in zip(whole[2:], padding)))
        result = view(padded, shape, _inside(whole, shape, padding))
    else:
        whole = (batch, channels, *(n + 2 * p for n, p in zip(sizes, padding)))
        padded = assemble([(x, _inside(whole, x.shape, padding))], whole)
        places = tuple((n - r) // s + 1 for n, r, s in zip(whole[2:], reaches, stride))
        windows = view(padded, *_windows(whole, kernel, places, stride, dilation))
        columns = reshape(windows, (batch, groups, weights.shape[2], math.prod(places)))
        result = reshape(_product(weights, columns), (batch, weight.shape[0], *places))
    return result if bias is None else result + reshape(bias, (bias.size, *[1] * len(sizes)))
