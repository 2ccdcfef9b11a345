"""Python loops are rolled up, and give what torch gives to the third derivative."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pyro_riemann.compiler.function import build
from pyro_riemann.compiler.ir.node import ancestors, constant
from pyro_riemann.compiler.passes import derivatives
from pyro_riemann.compiler.passes.rolling import roll
from pyro_riemann.compiler.passes.strong_zeros import with_strong_zeros

from .rig import assert_agrees, assert_close, trace

SIZE = 6


def data(length):
    return torch.tensor(np.random.default_rng(0).standard_normal((length, 3)))


def labels(length, count):
    return np.random.default_rng(1).integers(count, size=length).tolist()


def smoothing(x, length):
    levels = [x[1]]
    for value in data(length)[:, 0]:
        levels.append(levels[-1] + x[0].sigmoid() * (value - levels[-1]))
    return torch.stack(levels).square().sum()


def only_the_end(x, length):
    state = x[:3]
    for row in data(length):
        state = (0.9 * state + row * x[3:]).tanh()
    return state.sum()


def several_lags_in_a_buffer(x, length):
    path = torch.zeros(length + 3)
    for t, value in enumerate(data(length)[:, 0], 3):
        path[t] = 0.2 * path[t - 3 : t].clone() @ x[:3].tanh() + value * x[3]
    return path.sin().sum()


def choices_and_rewards(x, length):
    """Each pass reads the last one that had its label, and zeros and ones simplify some."""
    values, total = [x[0], x[1], x[2]], 0.0
    for choice, reward in zip(labels(length, 3), labels(length + 1, 2)[1:]):
        total = total + (torch.stack(values) * x[3]).log_softmax(0)[choice]
        values[choice] = values[choice] + x[4].sigmoid() * (reward - values[choice])
    return total


def runge_kutta(x, length):
    def slope(u, v):
        return u * (x[0] - v), v * (u - 1) * x[1].exp()

    u, v, path = x[2].exp(), x[3].exp(), []
    for _ in range(length):
        du, dv = slope(u, v)
        du, dv = slope(u + du / 100, v + dv / 100)
        u, v = u + du / 50, v + dv / 50
        path.append(u.log() * v)
    return torch.stack(path).sum()


def forward_algorithm(x, length):
    moves, weights = x[:4].view(2, 2).log_softmax(1), torch.zeros(2)
    for row in data(length):
        weights = (weights[:, None] + moves).logsumexp(0) - (row[0] - x[4:]).square()
    return weights.logsumexp(0)


def kalman_filter(x, length):
    move, mean, covariance, total = 0.5 * x[:4].view(2, 2).tanh(), x[4:], torch.eye(2), 0.0
    for row in data(length):
        covariance = move @ covariance @ move.T + torch.eye(2)
        root = torch.linalg.cholesky(covariance + torch.eye(2))
        gap = torch.cholesky_solve((row[:2] - mean)[:, None], root)[:, 0]
        total = total + gap @ (row[:2] - mean) + root.diagonal().log().sum()
        mean = move @ (mean + covariance @ gap)
        covariance = covariance - covariance @ torch.cholesky_solve(covariance, root)
    return total


def two_loops(x, length):
    state, path = smoothing(x, length) / length, []
    for row in data(length):
        state = (state * x[2]).cos() + row[1]
        path.append(state)
    return torch.stack(path).var()


def rows(x, length):
    total = 0.0
    for row, label in zip(data(length), labels(length, 3)):
        total = total - torch.nn.functional.softplus(row @ x[:3] + x[3 + label])
    return total


def small_matrices(x, length):
    results = []
    for row in data(length):
        matrix = torch.outer(row + x[:3], row + x[:3]) + torch.eye(3)
        solved = torch.linalg.solve_triangular(matrix.tril(), x[3:, None], upper=False)
        results += [matrix.logdet() + matrix.inverse()[0, 1] * solved.cumsum(0).amax()]
    return torch.stack(results).square().sum()


def gathers_and_special_functions(x, length):
    terms = []
    for row in data(length):
        picked = x[row.argsort()[[0, 2, 2, 1]]].exp() + row[0].abs()
        terms.append(picked.polygamma(1).sum() * picked.lgamma().index_add(0, row.argsort(), row))
    return torch.stack(terms).sum()


RECURRENCES = [
    smoothing,
    only_the_end,
    several_lags_in_a_buffer,
    choices_and_rewards,
    runge_kutta,
    forward_algorithm,
    kalman_filter,
    two_loops,
]
INDEPENDENT = [rows, small_matrices, gathers_and_special_functions]
EXAMPLE, POINT = 0.5 * np.random.default_rng(2).standard_normal((2, SIZE))


def size(outputs):
    nodes = ancestors(outputs)
    bodies = [body for node in nodes if node.op == "scan" for body in node.attr.bodies]
    return len(nodes) + sum(size(body.results) for body in bodies)


@pytest.mark.parametrize("loop", RECURRENCES + INDEPENDENT)
def test_a_loop_equals_torch_and_is_rolled(loop):
    _, slope = assert_agrees(lambda x: loop(x, 150), EXAMPLE, [POINT], tolerance=1e-9)
    assert any(node.op == "scan" for node in ancestors([slope])) == (loop in RECURRENCES)
    _, outputs = trace(lambda x: loop(x, 450), EXAMPLE)
    assert size(roll(outputs)) < size(outputs) / 10


@pytest.mark.parametrize("loop", [smoothing, choices_and_rewards, forward_algorithm, rows])
def test_higher_derivatives_equal_torchs(loop):
    def hessian(x):
        return torch.autograd.functional.hessian(lambda q: loop(q, 80), x, create_graph=True)

    weights = np.random.default_rng(0).standard_normal((SIZE, SIZE))
    leaf, (output,) = trace(lambda x: loop(x, 80), EXAMPLE)
    second = derivatives.hessian(output, leaf)
    outputs = [
        second,
        derivatives.vjp([second], [constant(weights)], [leaf])[0],
        derivatives.jvp(second, leaf, constant(weights[:2])),
    ]
    point = torch.tensor(POINT, requires_grad=True)
    expected = hessian(point)
    third = np.array(
        [torch.autograd.grad(x, point, retain_graph=True)[0].numpy() for x in expected.ravel()]
    )
    expected = [expected.detach().numpy(), weights.ravel() @ third, weights[:2] @ third.T]
    ours = build([leaf], with_strong_zeros(outputs)).instance()(POINT)
    assert_close(ours, np.concatenate([x.ravel() for x in expected]), 1e-8)


def test_a_scan_runs_in_torch_too():
    leaf, (output,) = trace(lambda x: choices_and_rewards(x, 80), EXAMPLE)
    outputs = [derivatives.gradient(output, leaf)]
    assert any(node.op == "scan" for node in ancestors(outputs))
    assert_close(*(build([leaf], outputs, x).instance()(POINT) for x in (True, False)))


def test_a_branch_that_is_not_taken_spoils_no_gradient():
    def function(x, safe):
        state = x[0]
        for row in data(60):
            gap = state + row[0]
            state = torch.where(gap > 0, (gap.abs() if safe else gap).sqrt(), x[1] * gap)
        return state + x.sum()

    leaf, (output,) = trace(lambda x: function(x, False), EXAMPLE)
    slope = with_strong_zeros([derivatives.gradient(output, leaf)])
    expected = torch.func.grad(function)(torch.tensor(POINT), True)
    assert_close(build([leaf], slope).instance()(POINT), expected)


STEPS = [
    lambda a, b, x: (a * b).tanh(),
    lambda a, b, x: 0.5 * a + x[:2],
    lambda a, b, x: a.flip(0) * b[0].sigmoid(),
    lambda a, b, x: torch.stack([a.sum().sin(), b[1] * x[3].tanh()]),
    lambda a, b, x: torch.where(a > b, a, -b) * 0.9,
    lambda a, b, x: x[2:][(a.sum() > 0.1).long().expand(2)] + b.cos(),
]


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(STEPS), min_size=1, max_size=3), st.integers(0, 999), st.booleans())
def test_irregular_loops_equal_torch(steps, seed, periodic):
    def function(x):
        rng, values = np.random.default_rng(seed), [x[:2], x[2:4].sin(), x[4:].cos()]
        for i, row in enumerate(data(90)):
            step = steps[i % len(steps) if periodic else rng.integers(len(steps))]
            a, b = (values[-lag] for lag in ((1, 3) if periodic else rng.integers(1, 4, 2)))
            values.append(step(a, b + row[:2].round(), x))
        return torch.stack(values[:: 1 + seed % 7]), values[-1]

    assert_agrees(function, EXAMPLE, [POINT], tolerance=1e-8)
