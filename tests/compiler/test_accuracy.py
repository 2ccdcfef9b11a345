"""Our own elementary functions against 40-digit values, and how rounding differs."""

import mpmath
import numpy as np
import pytest
import torch
import torch.nn.functional as F

from pyro_riemann.compiler.function import build
from pyro_riemann.compiler.passes import derivatives

from .rig import compiled, eager, trace

_RNG = np.random.default_rng(0)
POSITIVE = np.concatenate(
    [2.0 ** _RNG.uniform(-1074, 1023.9, 600), _RNG.uniform(0, 3, 600), [5e-324]]
)
REAL = np.concatenate(
    [POSITIVE[POSITIVE < 700], -POSITIVE[POSITIVE < 1e4], _RNG.uniform(-746, 709.78, 600)]
)
MODERATE = 10.0 ** _RNG.uniform(-30, 30, 100), _RNG.uniform(0, 30, 100)
FUNCTIONS = {
    "exp": (torch.exp, mpmath.exp, REAL, 3),
    "expm1": (torch.expm1, mpmath.expm1, REAL, 3),
    "log": (torch.log, mpmath.log, np.append(POSITIVE, 1 + _RNG.normal(0, 1e-9, 50)), 3),
    "log1p": (torch.log1p, mpmath.log1p, np.append(POSITIVE, -POSITIVE[POSITIVE < 1]), 4),
    "softplus": (F.softplus, lambda x: mpmath.log1p(mpmath.exp(x)), REAL, 4),
    "sigmoid": (torch.sigmoid, lambda x: 1 / (1 + mpmath.exp(-x)), REAL, 4),
    "tanh": (torch.tanh, mpmath.tanh, REAL, 4),
    "trigamma": (lambda x: x.polygamma(1), lambda x: mpmath.psi(1, x), np.hstack(MODERATE), 16),
    "tetragamma": (lambda x: x.polygamma(2), lambda x: mpmath.psi(2, x), np.hstack(MODERATE), 16),
    "reflected": (lambda x: x.polygamma(1), lambda x: mpmath.psi(1, x), -MODERATE[1], 16),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_within_a_few_units_in_the_last_place(name):
    function, exact, points, allowed = FUNCTIONS[name]
    with mpmath.workdps(40):
        expected = np.array([float(exact(mpmath.mpf(x))) for x in points])
    one_by_one = compiled(function, points[0])
    for ours in (compiled(function, points)(points), np.hstack([one_by_one(x) for x in points])):
        assert (abs(ours - expected) / np.spacing(abs(expected))).max() <= allowed


def test_exponentials_overflow_and_vanish_where_torch_does():
    points = np.array([709.78, 709.79, 1e3, 1e308, -745.0, -745.2, -1e308])
    for function in (torch.exp, torch.expm1):
        np.testing.assert_allclose(
            compiled(function, points)(points), eager(function, points), 1e-15
        )


@pytest.mark.parametrize(
    ("function", "point"),
    [
        (lambda x: x.floor() / 49.0, 49.5),
        (lambda x: torch.where(x > 0, 3.0, 1.0) / 10, 1.0),
        (lambda x: x // 0.1, 1.0),
        (lambda x: x // -0.1, -1.0),
        (lambda x: 1 / x.abs(), -0.0),
    ],
)
def test_where_one_rounding_would_change_a_result_it_is_torchs(function, point):
    assert compiled(function, 0.5)(point) == eager(function, point)


def test_division_through_a_reciprocal_is_within_one_and_a_half_units():
    pairs = _RNG.uniform(1, 100, (2, 1000))
    with mpmath.workdps(40):
        ours = compiled(lambda x: x[0] / x[1], pairs)(pairs)
        errors = [abs(q - mpmath.mpf(x) / y) / np.spacing(q) for q, x, y in zip(ours, *pairs)]
    assert max(errors) <= 1.5


def test_the_exponential_of_a_stiff_matrix_and_of_one_past_the_limit():
    rates = np.array([[-3e4, 3e4, 0.0], [1.0, -1.5, 0.5], [0.0, 0.0, -60.0]])
    with mpmath.workdps(40):
        expected = np.array(mpmath.expm(mpmath.matrix(rates)).tolist(), float).ravel()
    ours = compiled(torch.linalg.matrix_exp, rates)
    np.testing.assert_allclose(ours(rates), expected, 1e-10)
    assert np.isnan(ours(1e3 * rates)).all()


def test_a_kink_takes_its_derivative_from_the_right():
    leaf, (output,) = trace(lambda x: x[0].abs() + x[1].relu() + x[2].clamp(max=0.0), np.ones(3))
    slope = build([leaf], [derivatives.gradient(output, leaf)]).instance()
    assert list(slope(np.zeros(3))) == [1.0, 1.0, 0.0]


def test_many_powers_at_once_have_torchs_special_values():
    special = [0.0, 1.0, -1.0, 2.0, -2.0, 3.0, -3.0, 0.5, -0.5, 1e-200, np.inf, -np.inf, np.nan]
    pairs = np.reshape(np.meshgrid(special, special), (2, -1))
    pairs = np.hstack([pairs, [10 ** _RNG.uniform(-20, 20, 200), _RNG.normal(0, 5, 200)]])

    def power(x):
        return x[0] ** x[1]

    np.testing.assert_allclose(compiled(power, pairs)(pairs), eager(power, pairs), 2e-13)
