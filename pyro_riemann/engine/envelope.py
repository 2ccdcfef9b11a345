"""The Cholesky factorisation of a matrix stored by its envelope, and the adjoint of that.

Each row keeps its entries from the first nonzero one up to the diagonal, and the factor fills in
nowhere else. Under a good ordering this serves diagonal, banded, arrow-shaped, nested and dense
matrices alike, with contiguous inner loops.
"""

import math

import numpy as np

from .native import internal, reordered, shifted
from .structs import Integers, Reals, Struct
from .vectors import add_product, add_scaled, dot, multiply_by

# Deep in a funnel's neck, cancellation leaves only rounding error in a pivot. This share of the
# diagonal entry is added to it, which is a smooth floor.
_PIVOT_FLOOR = 1e-12


class Envelope(Struct):
    """A matrix is its diagonal, and then entry (i, j) at ``start[i] + j`` for first[i] ≤ j < i.

    Row i is coordinate ``order[i]``. The first ``leading`` rows hold only their diagonal entry.
    """

    size: int
    entries: int
    leading: int
    first: Integers
    start: Integers
    order: Integers

    @classmethod
    def of(cls, first: np.ndarray, order: np.ndarray) -> "Envelope":
        size = len(first)
        lengths = np.arange(size) - first
        return cls(
            size=size,
            entries=size + int(lengths.sum()),
            leading=int(np.append(lengths, 1).nonzero()[0][0]),
            first=first.astype(np.int64),
            start=(size + np.cumsum(lengths) - lengths - first).astype(np.int64),
            order=order.astype(np.int64),
        )

    @property
    def factorisation_work(self) -> float:
        """A bound on the multiplications: each entry needs a dot product over two rows' overlap."""
        lengths = (np.arange(self.size) - self.first).astype(float)
        before = np.cumsum(lengths) - lengths
        overlaps = np.minimum(before - before[self.first], lengths**2 / 2)
        return float((overlaps + 2 * lengths + 4).sum())

    def slots(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Where the entries with rows ≥ columns are stored."""
        return np.where(rows == columns, rows, self.start[rows] + columns)


@internal
def _dot(x: Reals, y: Reals, size: int) -> float:
    """Banded rows are short, and each waits for the one before: keep their latency low."""
    if size > 2:
        return dot(x, y, size)
    total = x[0] * y[0] if size > 0 else 0.0
    return total + x[1] * y[1] if size == 2 else total


@reordered
def log_product(x: Reals, size: int) -> float:
    """One logarithm for each block of factors, unless their product might leave the range."""
    total = 0.0
    for start in range(0, size, 64):
        block, count, product, bound = shifted(x, start), min(size - start, 64), 1.0, 1.0
        for i in range(count):
            product *= block[i]
            bound *= block[i] + 1.0
        # No partial product, in any order, lies above `bound` or below `product / bound`.
        if product > 1e-290 * bound and bound < 1e290:
            total += math.log(product)
        else:
            for i in range(count):
                total += math.log(block[i])
    return total


@internal
def factorise(shape: Envelope, matrix: Reals) -> float:
    """Overwrite the matrix with L, whose diagonal is stored inverted, and return log det L.

    The result is not finite if the matrix is not positive semi-definite with a positive diagonal.
    """
    leading, first, start = shape.leading, shape.first, shape.start
    for i in range(leading):
        matrix[i] = 1.0 / math.sqrt(matrix[i])
    for i in range(leading, shape.size):
        row, begin = shifted(matrix, start[i]), first[i]
        multiply_by(shifted(matrix, begin), shifted(row, begin), max(leading - begin, 0))
        for j in range(max(begin, leading), i):
            other, k = shifted(matrix, start[j]), max(begin, first[j])
            if k < j:
                row[j] -= _dot(shifted(row, k), shifted(other, k), j - k)
            row[j] *= matrix[j]
        pivot = matrix[i] - _dot(shifted(row, begin), shifted(row, begin), i - begin)
        matrix[i] = 1.0 / math.sqrt(pivot + _PIVOT_FLOOR * matrix[i])
    return -log_product(matrix, shape.size)


@internal
def solve_lower(shape: Envelope, factor: Reals, x: Reals) -> None:
    """x becomes L⁻¹x."""
    multiply_by(factor, x, shape.leading)
    for i in range(shape.leading, shape.size):
        k = shape.first[i]
        x[i] = (x[i] - _dot(shifted(factor, shape.start[i] + k), shifted(x, k), i - k)) * factor[i]


@internal
def solve_upper(shape: Envelope, factor: Reals, x: Reals) -> None:
    """x becomes L⁻ᵀx."""
    for i in range(shape.size - 1, shape.leading - 1, -1):
        k = shape.first[i]
        x[i] *= factor[i]
        add_scaled(-x[i], shifted(factor, shape.start[i] + k), shifted(x, k), i - k)
    multiply_by(factor, x, shape.leading)


@internal
def subtract_outer(shape: Envelope, x: Reals, y: Reals, matrix: Reals) -> None:
    """Subtract the part of x yᵀ that lies in the envelope."""
    add_product(-1.0, x, y, matrix, shape.size)
    for i in range(shape.leading, shape.size):
        k = shape.first[i]
        add_scaled(-x[i], shifted(y, k), shifted(matrix, shape.start[i] + k), i - k)


@internal
def pull_back(shape: Envelope, factor: Reals, adjoint: Reals) -> None:
    """Turn a derivative in L's entries into one in the matrix's, by ``factorise`` run backwards.

    The derivative of log det L is added to it first.
    """
    leading, first, start = shape.leading, shape.first, shape.start
    for i in range(shape.size - 1, leading - 1, -1):
        row, change, begin = shifted(factor, start[i]), shifted(adjoint, start[i]), first[i]
        adjoint[i] = 0.5 * (adjoint[i] + factor[i]) * factor[i]
        add_scaled(-2.0 * adjoint[i], shifted(row, begin), shifted(change, begin), i - begin)
        for j in range(i - 1, max(begin, leading) - 1, -1):
            value = change[j] = change[j] * factor[j]
            adjoint[j] -= value * row[j]
            k = max(begin, first[j])
            if k < j:
                add_scaled(-value, shifted(factor, start[j] + k), shifted(change, k), j - k)
                add_scaled(-value, shifted(row, k), shifted(adjoint, start[j] + k), j - k)
        row, change, count = shifted(row, begin), shifted(change, begin), max(leading - begin, 0)
        multiply_by(shifted(factor, begin), change, count)
        add_product(-1.0, change, row, shifted(adjoint, begin), count)
    for i in range(leading):
        adjoint[i] = 0.5 * (adjoint[i] + factor[i]) * factor[i]
