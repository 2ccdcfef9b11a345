"""Rules for ops that put entries in order. Equal entries keep theirs, and NaN is the largest."""

from typing import Any

import numpy as np

from ...ir.algebra import make, take
from ...ir.node import Node
from ...ir.views import narrow, permute, reshape
from .table import NoRule, rule


@rule("sort")
def _sort(x: Node, dim: int = -1, descending: bool = False, stable: Any = None) -> list[Node]:
    if not x.shape or not x.size:
        raise NoRule
    dim %= len(x.shape)
    axes = [*(axis for axis in range(len(x.shape)) if axis != dim), dim]
    moved = permute(x, axes)
    rows = reshape(moved, (x.size // x.shape[dim], x.shape[dim]))
    order = make("argsort", rows.shape, (rows,), descending)
    values = take(rows, order + x.shape[dim] * np.arange(rows.shape[0])[:, None])
    return [permute(reshape(y, moved.shape), np.argsort(axes).tolist()) for y in (values, order)]


@rule("topk")
def _top(x: Node, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> list[Node]:
    if not sorted:  # torch's own order is then arbitrary
        raise NoRule
    return [narrow(y, dim, 0, k) for y in _sort(x, dim, largest)]
