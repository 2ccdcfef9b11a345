"""An order of the coordinates under which a sparse matrix has a small envelope."""

from collections.abc import Callable

import numpy as np
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee

from ..compiler.passes.sparsity import Pattern
from ..engine.envelope import Envelope

# A hub has more neighbours than this times the root of their number, or than half of them.
_HUB = 10.0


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


def hubs_last(pattern: Pattern, arrange: Callable[[Pattern], np.ndarray]) -> np.ndarray:
    """The other coordinates come in the order that ``arrange`` gives them."""
    degrees, size = np.diff(pattern.indptr), pattern.shape[0]
    is_hub = degrees > min(_HUB * size**0.5, size / 2)
    rest, hubs = np.flatnonzero(~is_hub), np.flatnonzero(is_hub)
    rest = rest[arrange(pattern[rest][:, rest])] if len(rest) else rest
    return np.append(rest, hubs[np.argsort(degrees[hubs], kind="stable")])


def _banded(pattern: Pattern) -> np.ndarray:
    """Those with no neighbours come first."""
    order = reverse_cuthill_mckee(pattern, True)
    return order[np.argsort(np.diff(pattern.indptr)[order] > 1, kind="stable")]


def best_envelope(pattern: Pattern, columns: np.ndarray) -> Envelope:
    """For a symmetric pattern with a full diagonal, whose i-th row is coordinate ``columns[i]``."""
    orders = [np.arange(len(columns))]
    if len(columns) < pattern.nnz < len(columns) ** 2:
        orders += [_nested(pattern), hubs_last(pattern, _banded)]
    shapes = [Envelope.of(_first_entries(pattern, order), columns[order]) for order in orders]
    return min(shapes, key=lambda shape: shape.work)
