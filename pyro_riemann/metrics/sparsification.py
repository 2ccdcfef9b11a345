"""A fixed precision matrix without its negligible entries. That of a rough field has few others."""

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from ..compiler.ir.node import constant, contents
from ..compiler.ir.sparse_matrix import SparseMatrix

# What is dropped from a row adds up to this share of the least eigenvalue, at most. So no variance
# changes by more, and the matrix stays positive definite.
_SHARE = 0.3
_ITERATIONS = 12


def _least_eigenvalue(matrix: np.ndarray) -> float:
    """By inverse iteration, or 0 unless it is positive definite."""
    try:
        factor = cho_factor(matrix, check_finite=False)
    except LinAlgError:
        return 0.0
    vector = np.random.default_rng(0).standard_normal(len(matrix))
    for _ in range(_ITERATIONS):
        vector = cho_solve(factor, vector / np.linalg.norm(vector), check_finite=False)
    return float(1 / np.linalg.norm(vector))


def sparsified(triangle: SparseMatrix) -> SparseMatrix:
    """The same lower triangle, unless it is constant and mostly full."""
    used = np.flatnonzero(np.bincount(triangle.rows))
    if triangle.values.stage or 4 * len(triangle.rows) < len(used) ** 2:
        return triangle
    used = np.union1d(used, np.flatnonzero(np.bincount(triangle.columns)))
    size, rank = len(used), np.cumsum(np.isin(range(triangle.shape[0]), used)) - 1
    places = rank[triangle.rows] * size + rank[triangle.columns]
    lower = np.bincount(places, contents(triangle.values), size * size).reshape(size, size)
    matrix = lower + np.tril(lower, -1).T
    ordered = np.sort(np.abs(matrix), 1)
    dropped = (ordered.cumsum(1) <= _SHARE * _least_eigenvalue(matrix)).sum(1)
    least = ordered[np.arange(size), dropped.clip(max=size - 1)]
    rows, columns = np.nonzero(np.tril(np.abs(lower) >= np.minimum.outer(least, least)))
    return SparseMatrix(used[rows], used[columns], constant(lower[rows, columns]), triangle.shape)
