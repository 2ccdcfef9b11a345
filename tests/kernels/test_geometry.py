"""Posteriors whose shape defeats other samplers. False-alarm rates are in `monte_carlo`."""

import pyro
import pyro.distributions as dist
import pytest
import torch

from examples import eight_schools, funnel
from pyro_riemann import MMALA, RMHMC, SamplingWarning, SoftAbs
from tests.zoo import ZOO

from . import models
from .monte_carlo import assert_mean, assert_moments, assert_moved
from .runs import diagnostic, may_warn_of_failures, repeats, run, sample


def assert_funnel(v):
    assert_moments(v, 0.0, 3.0)
    assert_mean(v < -5, 0.0478)


def test_centred_eight_schools(kernel_class, draws):
    tau = sample(kernel_class(eight_schools.model), 3 * draws, warmup=1000)["tau"]
    assert_moments(tau, 3.598, 3.220)
    grid, weights = eight_schools.exact_posterior()
    assert_mean(tau < 0.5, weights[grid < 0.5].sum())


def test_funnel(kernel_class, draws):
    assert_funnel(sample(kernel_class(funnel.model), 2 * draws, warmup=1000)["v"])


@may_warn_of_failures
def test_funnel_under_softabs():
    assert_funnel(sample(RMHMC(funnel.model, metric="softabs"), 4000, warmup=500)["v"])


def assert_small_steps_from_zero_are_accepted(kernel_class, model, args=()):
    """A wrong or NaN derivative of the metric is refused at set-up, or spoils the energy."""
    start, *_ = pyro.infer.mcmc.util.initialize_model(model, args)
    length = {"num_steps": 20} if kernel_class is RMHMC else {}
    kernel = kernel_class(
        model, metric=SoftAbs(alpha=1.0), step_size=0.03, adapt_step_size=False, **length
    )
    zero = {site: torch.zeros_like(value) for site, value in start.items()}
    mcmc = run(kernel, 100, *args, warmup=0, initial_params=zero)
    assert diagnostic(mcmc, "divergences") == []
    assert diagnostic(mcmc, "acceptance rate") > 0.9
    for values in mcmc.get_samples().values():
        assert_moved(values)


def test_softabs_where_eigenvalues_coincide(kernel_class):
    assert_small_steps_from_zero_are_accepted(kernel_class, funnel.model)


@pytest.mark.parametrize(
    "name", ["binomial_logits_likelihood", "gaussian_hmm", "logdet", "polynomial_features"]
)
def test_softabs_where_torch_has_wrong_higher_derivatives(kernel_class, name):
    assert_small_steps_from_zero_are_accepted(kernel_class, ZOO[name].model, ZOO[name].args)


def banana():
    x = pyro.sample("x", dist.Normal(0.0, 1.0))
    pyro.sample("y", dist.Normal(x**2 / 2, 1.0))


def large_steps_on_the_banana(kernel_class, draws, **options):
    kernel = kernel_class(
        banana, metric=SoftAbs(alpha=1.0), step_size=0.7, adapt_step_size=False, **options
    )
    start = {"x": torch.tensor(0.3), "y": torch.tensor(0.2)}
    return run(kernel, draws, warmup=0, initial_params=start)


def assert_banana(samples):
    assert_moments(samples["x"], 0.0, 1.0)
    assert_moments(samples["y"] - samples["x"] ** 2 / 2, 0.0, 1.0)


@pytest.mark.parametrize("integrator", ["midpoint", "leapfrog"])
def test_unconverged_steps_are_rejected_and_counted(integrator):
    with pytest.warns(SamplingWarning) as caught:
        mcmc = large_steps_on_the_banana(
            RMHMC, 300, integrator=integrator, num_steps=2, max_solver_iterations=3
        )
    assert sum(warning.category is SamplingWarning for warning in caught) == 1
    failed = diagnostic(mcmc, "divergences")
    unconverged = diagnostic(mcmc, "solver failures")
    assert 100 < unconverged <= len(failed) - diagnostic(mcmc, "reversibility failures")
    assert set(failed) - {0} <= repeats(mcmc.get_samples()["x"])


@may_warn_of_failures
@pytest.mark.parametrize("integrator", ["midpoint", "leapfrog"])
def test_unconverged_steps_leave_the_moments_right(integrator):
    """Three iterations almost never converge, so this cap is higher: the chain has to move."""
    mcmc = large_steps_on_the_banana(
        RMHMC, 8000, integrator=integrator, num_steps=2, max_solver_iterations=5
    )
    assert diagnostic(mcmc, "solver failures") > 0
    assert_banana(mcmc.get_samples())


@pytest.mark.parametrize("simplified", [False, True])
def test_large_langevin_steps_leave_the_moments_right(simplified):
    mcmc = large_steps_on_the_banana(MMALA, 15000, simplified=simplified)
    assert repeats(mcmc.get_samples()["x"])
    assert_banana(mcmc.get_samples())


@pytest.mark.parametrize("metric", ["auto", "softabs"])
@pytest.mark.parametrize("sd", [1e3, 1e-3])
def test_one_scalar_of_extreme_scale(kernel_class, draws, metric, sd):
    x = sample(kernel_class(models.normal, metric=metric), draws, 0.0, sd)["x"]
    assert x.shape == (draws,)
    assert_moments(x, 0.0, sd)


def test_support_that_depends_on_another_latent(kernel_class, draws):
    samples = sample(kernel_class(ZOO["nested_uniforms"].model), draws)
    assert (samples["b"] < samples["a"]).all()
    assert_moments(samples["a"], 0.5, 12**-0.5)
    assert_moments(samples["b"], 0.25, 7**0.5 / 12)


def test_diagonal_softabs_reaches_the_mouth_of_a_funnel():
    def funnel():
        v = pyro.sample("v", dist.Normal(0.0, 3.0))
        pyro.sample("x", dist.Normal(torch.zeros(30), (v / 2).exp()).to_event(1))

    v = sample(RMHMC(funnel, metric="diagonal_softabs"), 2000, warmup=500)["v"]
    assert_moments(v, 0.0, 3.0)
    assert v.max() > 7.0
