"""Sparse matrices with a fixed pattern, whose values are nodes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .algebra import join, matmul, scatter, split_scalar, take
from .node import Node
from .views import flatten, reshape

# A row or column with more than this share of entries is full. One of a few groups seldom is, so
# what is built does not change with the labels.
FULL_SHARE = 0.75
# From this share on a dense product is faster too, if there are more such than groupings make.
_DENSE_SHARE, _MANY_DENSE = 0.25, 8


class SparseMatrix(NamedTuple):
    """Entry i adds ``values[i]`` at ``(rows[i], columns[i])``."""

    rows: np.ndarray
    columns: np.ndarray
    values: Node
    shape: tuple[int, int]

    @property
    def transposed(self) -> SparseMatrix:
        return SparseMatrix(self.columns, self.rows, self.values, self.shape[::-1])

    def select(self, keep: np.ndarray) -> SparseMatrix:
        if keep.all():
            return self
        values = pick(self.values, np.flatnonzero(keep))
        return SparseMatrix(self.rows[keep], self.columns[keep], values, self.shape)

    def scale_rows(self, weights: Node) -> SparseMatrix:
        return self._replace(values=self.values * pick(weights, self.rows))

    def times(self, vector: Node) -> Node:
        return place(self.values * pick(vector, self.columns), self.rows, self.shape[0])

    def dense(self, rows: np.ndarray, columns: np.ndarray) -> Node:
        """The block of these sorted rows and columns, which must hold every entry."""
        table = np.searchsorted(rows, self.rows) * len(columns) + np.searchsorted(
            columns, self.columns
        )
        shape = (len(rows), len(columns))
        if table.size == len(rows) * len(columns):
            return pick(self.values, np.argsort(table, kind="stable").reshape(shape))
        return reshape(place(self.values, table, len(rows) * len(columns)), shape)


def pick(values: Node, table: np.ndarray) -> Node:
    """``take``, with a scalar factor left outside: what remains is often computed only once."""
    scalar, rest = split_scalar(values)
    return take(values, table) if scalar is None else scalar * take(rest, table)


def place(values: Node, table: np.ndarray, size: int) -> Node:
    """``scatter``, likewise."""
    scalar, rest = split_scalar(values)
    if scalar is None or rest.stage == scalar.stage or size > 4 * values.size:
        return scatter(values, table, (size,))
    return scalar * scatter(rest, table, (size,))


def _combine(parts: Sequence[SparseMatrix], room: np.ndarray) -> SparseMatrix:
    """The sum of the parts, with one entry for each position, and for those in ``room``."""
    shape = parts[0].shape
    keys = np.concatenate([part.rows * shape[1] + part.columns for part in parts])
    unique, slots = np.unique(keys, return_inverse=True)
    values = join(part.values for part in parts)
    if len(room):
        unique = np.union1d(unique, room)
        slots = np.searchsorted(unique, keys)
    elif len(unique) == len(keys):
        return SparseMatrix(*np.divmod(keys, shape[1]), values, shape)
    return SparseMatrix(*np.divmod(unique, shape[1]), place(values, slots, len(unique)), shape)


def _pairs(left: SparseMatrix, right: SparseMatrix, lower: bool) -> SparseMatrix:
    """One entry for each pair of entries that meet in the product."""
    order = np.argsort(right.rows, kind="stable")
    counts = np.bincount(right.rows, minlength=right.shape[0])
    repeats = counts[left.columns]
    first = np.repeat(np.arange(len(repeats)), repeats)
    rank = np.arange(len(first)) - np.repeat(np.cumsum(repeats) - repeats, repeats)
    second = order[(np.cumsum(counts) - counts)[left.columns[first]] + rank]
    if lower:
        keep = left.rows[first] >= right.columns[second]
        first, second = first[keep], second[keep]
    values = pick(left.values, first) * pick(right.values, second)
    shape = (left.shape[0], right.shape[1])
    return SparseMatrix(left.rows[first], right.columns[second], values, shape)


def _dense(counts: np.ndarray, length: int) -> np.ndarray:
    full, dense = (counts > max(share * length, 3) for share in (FULL_SHARE, _DENSE_SHARE))
    return dense if dense.sum() - full.sum() >= _MANY_DENSE else full


def _room_for_groups(matrix: SparseMatrix, spans: Sequence[np.ndarray], lower: bool) -> np.ndarray:
    """The positions in its Gram matrix that groups with no rows would fill, if it has groups."""
    size, counts = matrix.shape[1], np.bincount(matrix.columns, minlength=matrix.shape[1])
    is_full = _dense(counts, int(np.count_nonzero(np.bincount(matrix.rows))))
    thin = [span[~is_full[span]] for span in spans]
    # The columns of a path have up to two entries each.
    grouped = [x for x in thin if counts[x].max(initial=0) > 2 and np.mean(counts[x] > 0) >= 0.5]
    groups = np.concatenate([np.zeros(0, np.int64), *grouped])
    one, other = (np.append(x, groups) for x in np.meshgrid(groups, np.flatnonzero(is_full)))
    rows, columns = np.append(one, other), np.append(other, one)
    return (rows * size + columns)[(rows >= columns) | (not lower)]


def gram(
    matrix: SparseMatrix, weights: Node, spans: Sequence[np.ndarray], lower: bool
) -> SparseMatrix:
    """JᵀWJ, with the same pattern whichever groups have rows, in any of some spans of columns."""
    room = _room_for_groups(matrix, spans, lower)
    return product(matrix.transposed, matrix.scale_rows(weights), lower, room)


def product(
    left: SparseMatrix, right: SparseMatrix, lower: bool = False, room: ArrayLike = ()
) -> SparseMatrix:
    """``left @ right``, or its lower triangle. Rows and columns that are mostly full go to BLAS."""
    (outer, values), (inner, others) = split_scalar(left.values), split_scalar(right.values)
    left, right = left._replace(values=values), right._replace(values=others)
    scalars = [scalar for scalar in (outer, inner) if scalar is not None]
    shared = np.union1d(left.columns, right.rows)
    tall = _dense(np.bincount(left.rows, minlength=left.shape[0]), len(shared))
    wide = _dense(np.bincount(right.columns, minlength=right.shape[1]), len(shared))
    if tall.sum() * wide.sum() < 9:
        parts = [_pairs(left, right, lower)]
    else:
        rows, columns = np.flatnonzero(tall), np.flatnonzero(wide)
        full_left, full_right = left.select(tall[left.rows]), right.select(wide[right.columns])
        values = flatten(matmul(full_left.dense(rows, shared), full_right.dense(shared, columns)))
        shape = (left.shape[0], right.shape[1])
        block = SparseMatrix(
            np.repeat(rows, len(columns)), np.tile(columns, len(rows)), values, shape
        )
        parts = [
            block.select(block.rows >= block.columns) if lower else block,
            _pairs(left.select(~tall[left.rows]), right, lower),
            _pairs(full_left, right.select(~wide[right.columns]), lower),
        ]
    result = _combine(parts, np.asarray(room))
    for scalar in scalars:
        result = result._replace(values=scalar * result.values)
    return result
