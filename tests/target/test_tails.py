"""Bounded sites keep both tails, in the density and in the draws."""

import mpmath
import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from mpmath import exp, log
from scipy import stats
from torch.distributions import biject_to, constraints, transforms

from pyro_riemann import RMHMC
from pyro_riemann.target.bijections import onto

from ..kernels.monte_carlo import assert_mean
from ..kernels.runs import sample
from .rig import both_routes, potential_of

A, B = 2.0**-6, 2.0**-5


def site(make):
    return lambda: pyro.sample("x", make())


def uniform_with(factor, low=0.0, high=1.0):
    return lambda: pyro.factor("f", factor(pyro.sample("x", dist.Uniform(low, high))))


def observed(likelihood, value):
    def model():
        p = pyro.sample("x", dist.Beta(A, B))
        pyro.sample("y", likelihood(p), obs=torch.tensor(value))

    return model


def beta(a, b):
    return lambda p, q: a * log(p) + b * log(q)


def logit_normal():
    return dist.TransformedDistribution(dist.Normal(0.0, 64.0), transforms.SigmoidTransform())


# Each model, and its exact log density in the logit, as a function of p and 1 - p.
CASES = {
    "beta": (site(lambda: dist.Beta(A, B)), beta(A, B)),
    "stretched": (site(lambda: dist.AffineBeta(A, B, -1.0, 3.0)), beta(A, B)),
    "stretched, with rounded ends": (site(lambda: dist.AffineBeta(A, B, 0.1, 0.6)), beta(A, B)),
    "simplex": (site(lambda: dist.Dirichlet(torch.tensor([A, B]))), beta(A, B)),
    "logit-normal": (site(logit_normal), lambda p, q: -((log(p / q) / 64) ** 2) / 2),
    "logistic-normal": (
        site(lambda: dist.LogisticNormal(torch.zeros(1), 64.0).mask(torch.tensor(True))),
        lambda p, q: -((log(p / q) / 64) ** 2) / 2,
    ),
    "tanh-normal": (
        site(
            lambda: dist.TransformedDistribution(dist.Normal(0.0, 32.0), transforms.TanhTransform())
        ),
        lambda p, q: -((log(p / q) / 64) ** 2) / 2,
    ),
    "complement": (uniform_with(lambda x: (B - 1) * (1 - x).log()), beta(1, B)),
    "log1p": (uniform_with(lambda x: (B - 1) * (-x).log1p()), beta(1, B)),
    "odds": (uniform_with(lambda x: (x / (1 - x)).log() / 2), beta(1.5, 0.5)),
    "upper end at zero": (uniform_with(lambda x: (B - 1) * (-x).log(), -2.0, 0.0), beta(1, B)),
    "binomial": (observed(lambda p: dist.Binomial(5, p), 2.0), beta(A + 2, B + 3)),
    "geometric": (observed(dist.Geometric, 3.0), beta(A + 1, B + 3)),
    "a floor that the user set": (
        uniform_with(lambda x: (1 - x + 2.0**-20).log()),
        lambda p, q: log(p * q * (q + 2.0**-20)),
    ),
}


@both_routes
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", CASES)
def test_the_density_is_exact_at_both_ends(name, dtype, compile):
    torch.set_default_dtype(dtype)
    model, density = CASES[name]
    potential = potential_of(model, compile=compile)

    def exact(u):
        return -density(1 / (1 + exp(-u)), 1 / (1 + exp(u)))

    with mpmath.workdps(60):
        for u in (-2000.0, -60.0, -20.0, 3.0, 20.0, 60.0, 2000.0):
            expected = [exact(mpmath.mpf(u)) - exact(mpmath.mpf(0)), mpmath.diff(exact, u)]
            found = potential(u) - [potential(0.0)[0], 0.0]
            np.testing.assert_allclose(found, np.array(expected, float), 1e-6, 1e-5)


@both_routes
def test_an_interval_that_a_latent_shifts(compile):
    def model():
        pyro.sample("x", dist.AffineBeta(A, B, pyro.sample("a", dist.Normal(0.0, 1.0)), 1.0))

    potential = potential_of(model, compile=compile)
    np.testing.assert_allclose([potential(0.7, u)[1:] for u in (-90, 90)], [[0.7, -A], [0.7, B]])


@both_routes
def test_one_less_a_power_keeps_its_tail(compile):
    potential = potential_of(site(lambda: dist.Kumaraswamy(2.0, B)), compile=compile)
    assert potential(300.0)[0] - potential(100.0)[0] == pytest.approx(200 * B)


@both_routes
def test_every_component_of_a_simplex_and_of_a_correlation_factor(compile):
    simplex = potential_of(site(lambda: dist.Dirichlet(torch.full((4,), A))), compile=compile)
    np.testing.assert_allclose(simplex(900.0, -900.0, 900.0)[1:], [3 * A, -A, A])
    factor = potential_of(site(lambda: dist.LKJCholesky(3, A)), compile=compile)
    np.testing.assert_allclose(factor(90.0, -90.0, 90.0)[1:], [2 * A + 1, -2 * A - 1, 2 * A])


SUPPORTS = [
    (constraints.interval(torch.tensor([-1.0, 2.0]), 3.5), (3, 2)),
    (constraints.independent(constraints.half_open_interval(0.0, 2.0), 1), (3, 2)),
    (constraints.simplex, (2, 4)),
    (constraints.corr_cholesky, (2, 6)),
]


@pytest.mark.parametrize("for_draws", [False, True])
@pytest.mark.parametrize(("support", "shape"), SUPPORTS)
def test_the_bijections_are_torchs_where_those_are_precise(support, shape, for_draws):
    x = torch.randn(shape)
    ours, theirs = onto(support, for_draws), biject_to(support)
    torch.testing.assert_close(ours(x), theirs(x))
    torch.testing.assert_close(ours.inv(theirs(x)), x)
    torch.testing.assert_close(*(t.log_abs_det_jacobian(x, theirs(x)) for t in (ours, theirs)))


def test_float32_draws_keep_their_tails_and_stay_inside():
    """False-alarm rates are in `kernels.monte_carlo`."""
    torch.set_default_dtype(torch.float32)

    def model():
        pyro.sample("shares", dist.Dirichlet(torch.full((3,), A)))
        pyro.sample("negative", dist.AffineBeta(A, A, -1.0, 1.0))

    draws = sample(RMHMC(model), 8000, warmup=1000)
    assert (draws["shares"] > 0).all()
    assert ((draws["negative"] > -1) & (draws["negative"] < 0)).all()
    assert_mean(draws["shares"] < 1e-20, stats.beta(A, 2 * A).cdf(1e-20))
    assert_mean(draws["negative"] > -1e-20, stats.beta(A, A).cdf(1e-20))
