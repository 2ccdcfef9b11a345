"""Warm-up must reach the right posterior from bad starts, at any scale, and in few steps."""

import math

import pyro
import pyro.distributions as dist
import pytest
import torch

from examples import eight_schools, funnel
from pyro_riemann import MMALA, RMHMC, ParallelMCMC
from tests.kernels.monte_carlo import assert_follows, assert_mean, assert_moments
from tests.kernels.runs import diagnostic, may_warn_of_failures, run, sample

from .test_pilot import with_options

SCALES = torch.tensor([1e-6, 1e-3, 1.0, 1e3, 1e6], dtype=torch.float64)


@pytest.mark.parametrize("kernel_class", [RMHMC, MMALA])
def test_scales_over_twelve_orders_of_magnitude(kernel_class):
    normal = dist.Normal(3 * SCALES, SCALES)
    x = sample(kernel_class(lambda: pyro.sample("x", normal.to_event(1))), 4000, warmup=500)["x"]
    assert_follows(x, normal)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_a_hierarchy_in_any_unit(unit):
    def model():
        tau = pyro.sample("tau", dist.LogNormal(math.log(unit), 1.0))
        mu = pyro.sample("mu", dist.Normal(5 * unit, unit))
        pyro.sample("theta", dist.Normal(mu, tau).expand([6]).to_event(1))

    draws = sample(RMHMC(model), 2000, warmup=500)
    assert_moments(draws["tau"].log(), math.log(unit), 1.0)
    assert_moments((draws["theta"] - draws["mu"][:, None]) / draws["tau"][:, None], 0.0, 1.0)


@pytest.mark.parametrize(("v", "x"), [(25.0, 1e5), (-25.0, 1.0), (0.0, 1e4)])
def test_a_start_in_the_mouth_the_neck_or_far_outside(v, x):
    start = {"v": torch.tensor(v), "x": torch.full((10,), x)}
    draws = sample(RMHMC(funnel.model), 2000, warmup=500, initial_params=start)
    assert_moments(draws["v"], 0.0, 3.0)


def test_a_start_so_deep_in_the_neck_that_the_chart_loses_its_precision():
    start = {"mu": torch.tensor(4.0), "tau": torch.tensor(-18.0), "theta": torch.full((8,), 4.0)}
    mcmc = run(RMHMC(eight_schools.model), 2000, warmup=1000, initial_params=start)
    assert_mean(mcmc.get_samples()["tau"], 3.598)
    assert diagnostic(mcmc, "steps") < 2000 * 10


def counts(y):
    scale = pyro.sample("scale", dist.HalfNormal(1.0))
    effect = pyro.sample("effect", dist.Normal(4.0, scale).expand([len(y)]).to_event(1))
    pyro.sample("y", dist.Poisson(effect.exp()).to_event(1), obs=y)


def test_a_bad_start_under_a_likelihood_that_is_far_from_quadratic():
    y = torch.tensor([30.0, 80.0, 55.0, 0.0, 140.0, 61.0])
    start = {"scale": torch.tensor(-6.0), "effect": torch.tensor([30.0, -30.0] * 3)}
    bad = sample(RMHMC(counts), 2000, y, warmup=500, initial_params=start)["effect"]
    usual = sample(RMHMC(counts, metric="constant"), 2000, y, warmup=500)["effect"]
    assert_mean(bad - usual, 0.0)


def test_a_fixed_step_under_an_implicit_metric_still_finds_the_posterior():
    y = torch.tensor([30.0, 80.0, 55.0])

    def model():
        rate = pyro.sample("log_rate", dist.Normal(0.0, 10.0)).exp()
        pyro.sample("y", dist.Poisson(rate).expand([3]).to_event(1), obs=y)

    kernel = RMHMC(model, metric="fisher", step_size=0.5, adapt_step_size=False, num_steps=3)
    mcmc = run(kernel, 1000, initial_params={"log_rate": torch.tensor(-2.0)})
    assert diagnostic(mcmc, "step size") == 0.5
    assert_mean(mcmc.get_samples()["log_rate"].exp(), 55.0)


@pytest.mark.parametrize("warmup", [0, 20, 100])
@pytest.mark.parametrize("metric", ["auto", "softabs"])
@may_warn_of_failures
def test_short_warm_ups(warmup, metric):
    mcmc = run(RMHMC(eight_schools.model, metric=metric), 3000, warmup=warmup)
    assert_mean(mcmc.get_samples()["tau"], 3.598)
    assert diagnostic(mcmc, "acceptance rate") > 0.6


def test_no_chain_of_a_mixture_stays_where_one_component_covers_everything():
    y = torch.cat([torch.randn(300) - 3, torch.randn(200) + 3])

    def model():
        centres = pyro.sample("centres", dist.Normal(0.0, 2.0).expand([2]).to_event(1))
        widths = pyro.sample("widths", dist.HalfNormal(2.0).expand([2]).to_event(1))
        weights = dist.Categorical(pyro.sample("weights", dist.Dirichlet(torch.full((2,), 5.0))))
        mixture = dist.MixtureSameFamily(weights, dist.Normal(centres, widths))
        pyro.sample("y", mixture.expand([500]).to_event(1), obs=y)

    mcmc = ParallelMCMC(RMHMC(model), 10, 200, num_chains=60, disable_progbar=True)
    mcmc.run()
    draws = mcmc.get_samples(group_by_chain=True)
    assert draws["widths"].max() < 1.5
    # The two labellings have equal mass, and both must still be found.
    assert 10 < (draws["centres"][:, -1, 0] > 0).sum() < 50


def ridge():
    correlation = torch.full((4, 4), 0.9999).fill_diagonal_(1.0)
    pyro.sample("x", dist.MultivariateNormal(torch.zeros(4), correlation))
    pyro.sample("other", dist.Normal(0.0, 10.0))


@pytest.mark.parametrize(
    ("full_mass", "dense"), [(None, True), (True, True), ([("x",)], True), (False, False)]
)
def test_full_mass_decides_whether_a_ridge_is_whitened(full_mass, dense):
    mcmc = run(RMHMC(ridge, full_mass=full_mass), 500)
    assert (diagnostic(mcmc, "steps") < 500 * 10) == dense


def test_without_mass_adaptation_the_narrowest_scale_sets_the_step():
    def model():
        pyro.sample("x", dist.Normal(0.0, torch.tensor([0.01, 1.0])).to_event(1))

    assert diagnostic(run(RMHMC(model, adapt_mass_matrix=False), 10), "step size") < 0.02
    assert diagnostic(run(RMHMC(model), 10), "step size") > 0.5


def test_a_low_rank_metric_finds_a_wide_direction_among_more_coordinates_than_draws():
    wide = dist.LowRankMultivariateNormal(torch.zeros(600), torch.ones(600, 1), torch.ones(600))
    kernel = with_options(RMHMC(lambda: pyro.sample("x", wide)), max_transitions=1)
    mcmc = run(kernel, 3000, warmup=600)
    assert_moments(mcmc.get_samples()["x"].mean(1), 0.0, (1 + 1 / 600) ** 0.5)
    assert diagnostic(mcmc, "steps") < 3000 * 32


@pytest.mark.parametrize("target", [0.6, 0.95])
def test_a_higher_acceptance_target_gives_smaller_steps(target):
    def step_size(probability):
        kernel = RMHMC(eight_schools.model, target_accept_prob=probability)
        return diagnostic(run(kernel, 10, warmup=1000), "step size")

    assert (step_size(target) < step_size(0.8)) == (target > 0.8)


def test_a_normal_posterior_gets_a_quarter_period_of_steps():
    mcmc = run(RMHMC(lambda: pyro.sample("x", dist.Normal(torch.zeros(100), 3.0))), 2000)
    assert diagnostic(mcmc, "steps") in (2000 * 4, 2000 * 5)
    assert_follows(mcmc.get_samples()["x"][:, :5], dist.Normal(0.0, 3.0))


@pytest.mark.parametrize("warmup", [0, 30, 300])
def test_implicit_steps_are_exact_after_warm_up(warmup):
    exact = []

    def hook(kernel, params, stage, i):
        if stage == "Sample":
            exact.append(kernel._buffer.chain.sampler.hamiltonian.system.exact)

    run(RMHMC(eight_schools.model, metric="fisher"), 5, warmup=warmup, hook_fn=hook)
    assert exact == [1] * 5
