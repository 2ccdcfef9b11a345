"""A map's factor stays sparse, and a dense prior loses only what is tiny."""

import numpy as np
import pytest
from scipy import sparse

from pyro_riemann.compiler.ir.node import constant, contents
from pyro_riemann.compiler.ir.sparse_matrix import SparseMatrix
from pyro_riemann.metrics.elimination import supernodal
from pyro_riemann.metrics.sparsification import sparsified


def lattice(side):
    line = sparse.diags_array([1.0, 1.0, 1.0], offsets=[-1, 0, 1], shape=(side, side))
    shuffle = np.random.default_rng(0).permutation(side * side)
    return sparse.csr_array(sparse.kronsum(line, line)).astype(bool)[shuffle][:, shuffle]


def test_the_work_of_a_lattice_grows_more_slowly_than_its_size_to_the_power_three_halves():
    small, large = (supernodal(lattice(n), np.arange(n * n), np.inf) for n in (24, 76))
    assert sorted(large.order) == list(range(76 * 76))
    assert large.work / small.work < (large.size / small.size) ** 1.5


def test_an_order_that_would_take_too_long_is_given_up():
    assert supernodal(lattice(24), np.arange(24 * 24), 1000) is None


@pytest.mark.parametrize(("power", "share"), [(1, 0.4), (1.9, 1.0)])
def test_sparsifying_changes_no_variance_much(power, share):
    cells = np.indices((14, 14)).reshape(2, -1).T
    distances = np.linalg.norm(cells[:, None] - cells, axis=2)
    precision = np.linalg.inv(np.exp(-((distances / 1.5) ** power)))
    rows, columns = np.tril_indices(len(cells))
    thin = sparsified(
        SparseMatrix(rows, columns, constant(precision[rows, columns]), precision.shape)
    )
    matrix = np.zeros(precision.shape)
    matrix[thin.rows, thin.columns] = matrix[thin.columns, thin.rows] = contents(thin.values)
    ratios = np.linalg.eigvals(np.linalg.solve(precision, matrix)).real
    assert 0.65 < ratios.min() <= ratios.max() < 1.35
    assert len(thin.rows) < share * len(rows)
