"""Sparse patterns get an envelope that is linear in their size, however they are numbered."""

import numpy as np
import pytest

from pyro_riemann.compiler.passes.sparsity import pattern_of
from pyro_riemann.metrics.ordering import best_envelope


def band(size, width):
    return [(i, i - k) for k in range(1, width + 1) for i in range(k, size)]


def arrow(size, hubs):
    return [(i, hub) for hub in range(hubs) for i in range(size)]


def nested(size):
    """One root, groups of 20 under it, and in each group 19 members under its first."""
    return arrow(size, 1) + [(i, i - i % 20) for i in range(size)]


# The edges, and the entries a row that the best order needs.
PATTERNS = {
    "diagonal": (lambda size: [], 1),
    "banded": (lambda size: band(size, 3), 4),
    "arrow": (lambda size: arrow(size, 3), 4),
    "banded arrow": (lambda size: band(size, 1) + arrow(size, 2), 4),
    "nested": (nested, 3),
}


@pytest.mark.parametrize("size", [200, 4000])
@pytest.mark.parametrize("name", PATTERNS)
def test_the_envelope_is_linear_and_holds_every_entry(name, size):
    edges, per_row = PATTERNS[name]
    shuffle = np.random.default_rng(0).permutation(size)
    rows, columns = shuffle[np.array(edges(size) + [(i, i) for i in range(size)]).T]
    rows, columns = np.append(rows, columns), np.append(columns, rows)
    shape = best_envelope(pattern_of(rows, columns, (size, size)), np.arange(size))
    rank = np.argsort(shape.order)
    assert sorted(shape.order) == list(range(size))
    assert (shape.first[rank[rows]] <= rank[columns]).all()
    assert shape.entries <= 1.1 * per_row * size
    assert shape.factorisation_work <= 10 * per_row**2 * size
