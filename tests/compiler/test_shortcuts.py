"""Rewrites that rest on the values of constants give the same results with less work."""

import numpy as np
import pytest
import torch

from pyro_riemann.compiler import derivatives
from pyro_riemann.compiler.function import build
from pyro_riemann.compiler.node import ancestors
from pyro_riemann.compiler.repeats import tabulate_repeats

from .rig import assert_agrees, assert_close, eager, eager_pull, trace

SIZE = 120
SQUARE = torch.tensor(np.random.default_rng(0).standard_normal((SIZE, SIZE)))
EXAMPLE, *POINTS = np.random.default_rng(1).standard_normal((3, 2 * SIZE))
MATRICES = {
    "symmetric": SQUARE + SQUARE.T,
    "lower": SQUARE.tril(),
    "upper": SQUARE.triu(),
    "nearly symmetric": SQUARE + SQUARE.T + torch.eye(SIZE).roll(1, 0) * 1e-3,
}


@pytest.mark.parametrize("name", MATRICES)
def test_products_with_a_patterned_matrix(name):
    matrix = MATRICES[name]

    def products(x):
        head, strided = x[:SIZE], x[::2]
        plain = [matrix @ head, strided @ matrix, matrix.T @ strided, head @ matrix.T]
        return [*plain, matrix[1:] @ head, matrix[:, 1:] @ head[1:], matrix @ x.reshape(SIZE, 2)]

    assert_agrees(products, EXAMPLE, POINTS)


def test_a_quadratic_form_and_its_gradient_take_one_product():
    leaf, (form,) = trace(lambda x: -x @ (MATRICES["symmetric"] @ x) / 2, EXAMPLE[:SIZE])
    nodes = ancestors([form, derivatives.gradient(form, leaf)])
    assert sum(node.op == "matmul" for node in nodes) == 1


def test_lgamma_is_taken_once_for_each_distinct_count():
    counts = torch.arange(600.0).reshape(200, 3) % 7

    def total(x):
        return (torch.lgamma(counts + x[0].exp()) * x[1:]).sum()

    leaf, (output,) = trace(total, EXAMPLE[:4])
    output = tabulate_repeats(output)
    assert [node.size for node in ancestors([output]) if node.op == "lgamma"] == [7]
    point, function = POINTS[0][:4], build([leaf], [output, derivatives.gradient(output, leaf)])
    expected = np.append(eager(total, point), eager_pull(total, point, np.ones(1)))
    assert_close(function.instance()(point), expected)
