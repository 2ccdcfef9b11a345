"""A fill-reducing order of the coordinates, and the panels of the Cholesky factor under it."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spilu

from ..compiler.passes.sparsity import Pattern
from ..engine.supernodal import Supernodal
from .ordering import hubs_last

# A panel may hold this share of zeros, and a few more, to take in another column.
_PADDING, _FEW_ZEROS = 0.15, 4
# The adjoint of a panel's own triangle costs nine times its factorisation, so wide ones are cut up
# to this width, or into this many.
_WIDTH, _PARTS = 32, 8


def _minimum_degree(pattern: Pattern) -> np.ndarray:
    """SciPy offers the order only with a factorisation, from which this drops all the fill."""
    matrix = pattern + sparse.eye_array(pattern.shape[0]) * float(pattern.shape[0]) ** 2
    order = {"permc_spec": "MMD_AT_PLUS_A", "options": {"SymmetricMode": True}}
    return np.argsort(spilu(matrix.tocsc(), 1.0, diag_pivot_thresh=0.0, **order).perm_c)


def _filled_columns(pattern: Pattern, most: float) -> list[np.ndarray] | None:
    """The rows below each diagonal entry of the factor, unless it takes ``most`` products."""
    lower = sparse.triu(pattern, 1, "csr")
    parts = [[rows] for rows in np.split(lower.indices, lower.indptr[1:-1])]
    columns = []
    for own in parts:
        rows = np.unique(np.concatenate(own))
        if (most := most - len(rows) ** 2 / 2) < 0:
            return None
        if len(rows):
            parts[rows[0]].append(rows[1:])
        columns.append(rows)
    return columns


def _postorder(columns: list[np.ndarray]) -> np.ndarray:
    """Of the elimination tree, with each column straight after its longest child."""
    children: list[list[int]] = [[] for _ in range(len(columns) + 1)]
    for column in sorted(range(len(columns)), key=lambda j: len(columns[j])):
        children[columns[column][0] if len(columns[column]) else -1].append(column)
    order, stack = [], children[-1]
    while stack:
        order.append(stack.pop())
        stack += children[order[-1]]
    return np.array(order[::-1])


def _panel_starts(columns: list[np.ndarray]) -> list[int]:
    starts, filled = [0], len(columns[0]) + 1
    for j, (before, rows) in enumerate(zip(columns, columns[1:]), 1):
        width, filled = j - starts[-1] + 1, filled + len(rows) + 1
        zeros = width * (width + 1) // 2 + width * len(rows) - filled
        if not (len(before) and before[0] == j and zeros <= _PADDING * filled + _FEW_ZEROS):
            starts.append(j)
            filled = len(rows) + 1
    return [*starts, len(columns)]


def supernodal(pattern: Pattern, coordinates: np.ndarray, most: float) -> Supernodal | None:
    """For a symmetric pattern with a full diagonal. None if it takes ``most`` multiplications."""
    order = hubs_last(pattern, _minimum_degree)
    columns = _filled_columns(pattern[order][:, order], most)
    if columns is None:
        return None
    again = _postorder(columns)
    rank = np.argsort(again)
    columns, order = [np.sort(rank[columns[j]]) for j in again], order[again]
    starts, first, rows = _panel_starts(columns), [], []
    for begin, end in zip(starts, starts[1:]):
        count = min(-(-(end - begin) // _WIDTH), _PARTS)
        for start in (begin + (end - begin) * i // count for i in range(count)):
            first.append(start)
            rows.append(np.append(np.arange(start, end), columns[end - 1]))
    return Supernodal.of(np.append(first, len(order)), rows, coordinates[order])
