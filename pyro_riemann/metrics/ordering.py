"""An order of the coordinates under which a sparse matrix has a small envelope."""

import numpy as np
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee

from ..compiler.passes.sparsity import Pattern
from ..engine.envelope import Envelope


def _first_entries(pattern: Pattern, order: np.ndarray) -> np.ndarray:
    rank = np.argsort(order)
    return np.minimum.reduceat(rank[pattern.indices], pattern.indptr[:-1])[order]


def _nested(pattern: Pattern) -> np.ndarray:
    """Each coordinate follows the groups of less connected coordinates that it ties together."""
    level = np.log2(np.diff(pattern.indptr)).astype(int)
    low = np.flatnonzero(level <= np.median(level))
    banded = np.arange(len(level))
    banded[low] = np.argsort(reverse_cuthill_mckee(pattern[low][:, low], True))
    keys = [banded]
    for ceiling in np.unique(level):
        inside = np.flatnonzero(level <= ceiling)
        component = np.full(len(level), len(level))
        component[inside] = connected_components(pattern[inside][:, inside], directed=False)[1]
        keys.append(component)
    return np.lexsort(keys)


def best_envelope(pattern: Pattern, columns: np.ndarray) -> Envelope:
    """For a symmetric pattern with a full diagonal, whose i-th row is coordinate ``columns[i]``."""
    orders = [np.arange(len(columns)), _nested(pattern), reverse_cuthill_mckee(pattern, True)]
    shapes = [Envelope.of(_first_entries(pattern, order), columns[order]) for order in orders]
    return min(shapes, key=lambda shape: shape.factorisation_work)
