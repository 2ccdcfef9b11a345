"""Index arithmetic: affine maps from loop counters to positions in a row-major array."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

Shape = tuple[int, ...]


class Layout(NamedTuple):
    """Entry ``i`` lies at ``offset + strides . i``. Axes of length one have stride zero."""

    strides: Shape
    offset: int


@lru_cache(4096)
def row_major(shape: Shape) -> Shape:
    strides, step = [], 1
    for extent in reversed(shape):
        strides.append(step if extent > 1 else 0)
        step *= extent
    return tuple(reversed(strides))


def layout(shape: Shape, strides: Sequence[int], offset: int = 0) -> Layout:
    return Layout(tuple([s if n > 1 else 0 for n, s in zip(shape, strides)]), offset)


def merge_axes(shape: Shape, strides: Shape) -> list[tuple[int, int]]:
    """(extent, stride) of each run of axes that one counter can walk, innermost first."""
    runs: list[tuple[int, int]] = []
    for extent, stride in zip(reversed(shape), reversed(strides)):
        if runs and stride == runs[-1][0] * runs[-1][1]:
            runs[-1] = (runs[-1][0] * extent, runs[-1][1])
        elif extent > 1:
            runs.append((extent, stride))
    return runs


def compose(shape: Shape, outer: Layout, inner_shape: Shape, inner: Layout) -> Layout | None:
    """The layout of a view of a view, or None where it is not affine."""
    strides, offset = [0] * len(shape), inner.offset
    remaining, start = list(outer.strides), outer.offset
    for extent, stride in merge_axes(inner_shape, inner.strides):
        start, reach = divmod(start, extent)
        offset += reach * stride
        for axis, length in enumerate(shape):
            remaining[axis], digit = divmod(remaining[axis], extent)
            strides[axis] += digit * stride
            reach += digit * (length - 1)
        if reach >= extent:
            return None
    return Layout(tuple(strides), offset)


def positions(shape: Shape, where: Layout) -> np.ndarray:
    """The position of each entry."""
    table = np.array(where.offset)
    for extent, stride in zip(shape, where.strides):
        table = table[..., None] + stride * np.arange(extent)
    return table


def positions_of(entries: np.ndarray, shape: Shape, where: Layout) -> np.ndarray:
    """The positions of some entries, which are numbered in row-major order.

    NumPy 2.4's ``unravel_index`` is wrong on a large array whose last axis has length 1.
    """
    table = np.full(entries.shape, where.offset)
    for extent, stride in merge_axes(shape, where.strides):
        entries, counter = np.divmod(entries, extent)
        table += counter * stride
    return table


def find_layout(table: np.ndarray) -> Layout | None:
    """The layout whose ``positions`` are ``table``, if there is one."""
    offset = int(table.flat[0])
    strides = tuple(int(table.flat[step]) - offset for step in row_major(table.shape))
    last = offset + sum(s * (n - 1) for s, n in zip(strides, table.shape))
    if min(strides, default=0) < 0 or last != table.flat[-1]:
        return None
    found = Layout(strides, offset)
    return found if np.array_equal(positions(table.shape, found), table) else None


def is_identity(shape: Shape, where: Layout) -> bool:
    return where.offset == 0 and where.strides == row_major(shape)
