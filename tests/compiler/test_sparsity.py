"""Sparse Jacobians and products equal dense ones."""

import numpy as np
import pytest
import torch

from pyro_riemann.compiler.function import build
from pyro_riemann.compiler.ir import algebra, views
from pyro_riemann.compiler.ir.node import variable
from pyro_riemann.compiler.ir.sparse_matrix import SparseMatrix, product
from pyro_riemann.compiler.passes.sparsity import jacobian

from .rig import assert_close, trace

SIZE = 36
GROUPS = torch.arange(90) ** 2 % SIZE
INDICATORS = torch.eye(SIZE, dtype=torch.float64)[GROUPS]


def blocks(x):
    return x.view(4, 3, 3) + 5 * torch.eye(3)


# Each function, and the most entries that its pattern may have.
FUNCTIONS = {
    "constant": (lambda x: x.floor(), 0),
    "banded": (lambda x: x[1:] * x[:-1].sin(), 70),
    "arrow": (lambda x: x * x[0].exp(), 71),
    "groups": (lambda x: x[GROUPS].tanh() + x[-1], 180),
    "scatter": (lambda x: torch.zeros(5).index_add(0, GROUPS[:SIZE] % 5, x * x), 36),
    "indicators": (lambda x: INDICATORS @ x.sin(), 90),
    "indicators on the right": (lambda x: x.sin() @ INDICATORS.T, 90),
    "rows": (lambda x: x.view(6, 6).softmax(1), 216),
    "columns": (lambda x: x.view(6, 6).cumsum(0), 216),
    "choice": (lambda x: torch.cat([x.where(x.flip(0) > 0, 0.0), x[:3].square()]), 39),
    "product": (lambda x: x[GROUPS].view(9, 10) @ x[GROUPS].view(10, 9), 81 * 20),
    "solve": (lambda x: torch.linalg.solve_triangular(blocks(x), blocks(x * x), upper=False), 324),
    "inverse": (lambda x: blocks(x).inverse(), SIZE**2),
    "moving index": (lambda x: x[(x > 0).long()], SIZE**2),
}


def dense(matrix, leaf, point):
    result = np.zeros(matrix.shape)
    np.add.at(
        result, (matrix.rows, matrix.columns), build([leaf], [matrix.values]).instance()(point)
    )
    return result


@pytest.mark.parametrize("step", [1, 3])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_jacobian(name, step):
    function, most = FUNCTIONS[name]
    example, point = np.random.default_rng(0).standard_normal((2, SIZE))
    leaf, (output,) = trace(function, example)
    matrix = jacobian(views.flatten(output), leaf, np.arange(0, SIZE, step))
    expected = torch.autograd.functional.jacobian(function, torch.tensor(point)).reshape(-1, SIZE)
    assert_close(dense(matrix, leaf, point), expected.numpy() * (np.arange(SIZE) % step == 0))
    assert len(matrix.rows) <= most


@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("density, full_lines", [(0.0, 0), (0.05, 0), (0.05, 4), (0.6, 0), (1, 0)])
def test_product(density, full_lines, lower):
    rng, leaf = np.random.default_rng(0), variable("x", (SIZE,))

    def random_matrix():
        kept = rng.random((14, 40)) < density
        kept[rng.choice(14, full_lines, replace=False)] = True
        rows, columns = rng.permutation(np.argwhere(kept)).T
        scalar = algebra.take(leaf, np.array(0))
        values = scalar * algebra.take(leaf, rng.integers(SIZE, size=len(rows)))
        return SparseMatrix(rows, columns, values, kept.shape)

    left, right, point = random_matrix(), random_matrix().transposed, rng.standard_normal(SIZE)
    expected = dense(left, leaf, point) @ dense(right, leaf, point)
    ours = dense(product(left, right, lower), leaf, point)
    assert_close(ours, np.tril(expected) if lower else expected)
