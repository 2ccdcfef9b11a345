"""Each derivative, up to the third, equals finite differences of the one before."""

import numpy as np
import pytest
import torch

from pyro_riemann.compiler.function import build
from pyro_riemann.compiler.ir import algebra
from pyro_riemann.compiler.ir.node import constant
from pyro_riemann.compiler.passes import derivatives
from pyro_riemann.compiler.passes.eigenvectors import native_eigenvectors

from .rig import assert_close, calls_torch, trace


def matrix(x):
    return x.view(3, 3) + 2 * torch.eye(3).roll(1, 0)


def test_an_array_of_whole_exponents_has_every_derivative_at_zero():
    leaf, (node,) = trace(lambda x: (x ** torch.arange(4)).sum(), np.array([0.3]))
    found = []
    for _ in range(4):
        node = derivatives.gradient(algebra.reduce("sum", node), leaf)
        found.append(build([leaf], [node]).instance()(np.zeros(1))[0])
    assert found == [1, 2, 6, 0]


def factor(x):
    return torch.linalg.cholesky(matrix(x) @ matrix(x).T)


FUNCTIONS = {
    "solve": lambda x: torch.linalg.solve(matrix(x), x[:3] + 1),
    "inverse": lambda x: matrix(x).inverse(),
    "slogdet": lambda x: torch.stack([matrix(x), -matrix(x * x)]).slogdet()[1],
    "det": lambda x: (-matrix(x)).det() / 8,
    "cholesky_inverse": lambda x: factor(x).cholesky_inverse(),
    "part of a column-major result": lambda x: factor(x)[1] + matrix(x).inverse()[2, 1],
    "power": lambda x: (x + 2) ** x.flip(0),
    "products": lambda x: x.cumprod(0) + x.logcumsumexp(0),
    "lgamma": lambda x: (x + 1).lgamma(),
    "eigvalsh": lambda x: torch.linalg.eigvalsh(matrix(x).cumsum(0) @ matrix(x).cumsum(0).T) / 9,
    "sort": lambda x: (x + torch.arange(9.0).cos()).sort()[0].cumsum(0),
    "convolution": lambda x: torch.conv1d(x.exp()[None], x[None, None, :3], padding=2),
    "layer_norm": lambda x: torch.layer_norm(matrix(x), (3,)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_three_orders(name):
    rng = np.random.default_rng(0)
    example, point, direction = 0.3 * rng.standard_normal((3, 9))
    leaf, (value,) = trace(lambda x: FUNCTIONS[name](x).sin().sum(), example)
    value = native_eigenvectors(value, leaf)
    hessian = derivatives.hessian(value, leaf)
    third = derivatives.jvp(hessian, leaf, constant(direction[None]))
    nodes = [value, derivatives.gradient(value, leaf), hessian, third]
    assert not calls_torch(nodes)
    call = build([leaf], nodes).instance()
    for centre in (point, np.zeros(9)):
        _, slope, curvature, change = np.split(call(centre), [1, 10, 91])
        differences = (call(centre + 1e-5 * direction) - call(centre - 1e-5 * direction)) / 2e-5
        exact = np.hstack([slope @ direction, curvature.reshape(9, 9) @ direction, change])
        assert_close(exact, differences[:91], 1e-7)
    assert_close(build([leaf], nodes, compile=False).instance()(point), call(point), 1e-8)
