"""The random walk and users' proposals. False-alarm rates are in `monte_carlo`."""

import math

import pyro
import pyro.distributions as dist
import pytest
import torch

from pyro_riemann import MetropolisHastings

from . import models
from .monte_carlo import assert_follows, assert_mean, assert_moments, assert_moved
from .runs import diagnostic, may_run_uncompiled, refusal, repeats, run, sample


@pytest.mark.parametrize(("dimension", "rate"), [(1, 0.44), (20, 0.234)])
def test_random_walk_is_tuned_to_the_optimal_acceptance_rate(dimension, rate):
    """The margin is the promised one, and more than 10 binomial standard errors of these draws."""

    def model():
        pyro.sample("x", dist.Normal(torch.zeros(dimension), 3.0).to_event(1))

    mcmc = run(MetropolisHastings(model), 20000, warmup=10000)
    assert diagnostic(mcmc, "acceptance rate") == pytest.approx(rate, abs=0.05)
    assert_moments(mcmc.get_samples()["x"], 0.0, 3.0)


def test_random_walk_learns_the_covariance():
    """A round proposal would need millions of steps to cross this ridge."""
    ridge = dist.MultivariateNormal(
        torch.zeros(2), scale_tril=torch.tensor([[10.0, 0.0], [10.0, 0.02]])
    )
    x = sample(MetropolisHastings(lambda: pyro.sample("x", ridge)), 5000, warmup=5000)["x"]
    assert_follows(x, ridge)
    assert_moments(x[:, 1] - x[:, 0], 0.0, 0.02)


def test_a_rejection_repeats_the_draw():
    mcmc = run(MetropolisHastings(models.gamma), 2000)
    x = mcmc.get_samples()["x"]
    assert_moved(x)
    # Whether the first draw was accepted cannot be seen from the draws.
    rejections = 2000 * (1 - diagnostic(mcmc, "acceptance rate"))
    assert len(repeats(x)) == pytest.approx(rejections, abs=1.01)


@pytest.mark.parametrize("offset", [-1e6, 1e6])
def test_densities_beyond_the_range_of_exp(offset):
    kernel = MetropolisHastings(potential_fn=lambda it: models.quadratic_potential(it) + offset)
    assert_moments(sample(kernel, 4000, initial_params={"x": torch.zeros(())})["x"], 1.0, 1.0)


@may_run_uncompiled
def test_black_box_likelihood():
    def model():
        x = pyro.sample("x", dist.Uniform(-20.0, 20.0))
        pyro.factor("simulator", torch.tensor(-math.fabs(float(x) - 2)))

    assert_follows(sample(MetropolisHastings(model), 3000)["x"], dist.Laplace(2.0, 1.0))


def test_independence_proposal_is_a_density_in_the_constrained_space():
    kernel = MetropolisHastings(models.gamma, proposal={"x": dist.Exponential(0.5)})
    assert_follows(sample(kernel, 3000)["x"], models.gamma_posterior())


def test_proposing_from_the_posterior_is_always_accepted():
    posterior = dist.Dirichlet(torch.tensor([2.0, 3.0, 4.0]))
    kernel = MetropolisHastings(lambda: pyro.sample("x", posterior), proposal={"x": posterior})
    mcmc = run(kernel, 500, warmup=0)
    assert diagnostic(mcmc, "acceptance rate") == 1
    assert_follows(mcmc.get_samples()["x"], posterior)


def drifting(parameters):
    """Propose N(x + 1/2, 1), whose log Hastings ratio is minus the move."""
    move = 0.5 + torch.randn_like(parameters["x"])
    return {"x": parameters["x"] + move}, -move


def test_asymmetric_proposal_in_the_unconstrained_space():
    x = sample(MetropolisHastings(models.gamma, proposal=drifting), 5000)["x"]
    assert_follows(x, models.gamma_posterior())


def test_asymmetric_proposal_is_biased_without_its_ratio():
    kernel = MetropolisHastings(models.gamma, proposal=lambda it: (drifting(it)[0], 0.0))
    x = sample(kernel, 3000)["x"]
    with pytest.raises(AssertionError, match="standard errors"):
        assert_mean(x, models.gamma_posterior().mean)


@pytest.mark.filterwarnings("ignore:num_chains")
@pytest.mark.parametrize("proposal", [None, drifting], ids=["random_walk", "callable"])
def test_chains_differ_and_a_seed_repeats_them(proposal):
    def chains():
        pyro.set_rng_seed(1)
        kernel = MetropolisHastings(models.normal, proposal=proposal)
        options = {"num_chains": 2, "initial_params": {"x": torch.zeros(2)}}
        return run(kernel, 200, warmup=50, **options).get_samples(group_by_chain=True)["x"]

    first = chains()
    assert_moved(first.T)
    assert not torch.equal(first[0], first[1])
    assert torch.equal(first, chains())


def test_an_exception_in_a_proposal_reaches_the_user():
    def proposal(parameters):
        raise LookupError("no candidate")

    with pytest.raises(LookupError, match="no candidate"):
        run(MetropolisHastings(models.normal, proposal=proposal), 10)


@pytest.mark.parametrize(
    ("proposal", "error", "name"),
    [
        ("gaussian", TypeError, "proposal"),
        ({"mean": 1.0}, TypeError, "mean"),
        ({"mean": dist.Normal(0.0, 1.0), "slope": dist.Normal(0.0, 1.0)}, ValueError, "slope"),
        ({"mean": dist.Normal(torch.zeros(3), 1.0)}, ValueError, "mean"),
        (lambda parameters: ({}, 0.0), ValueError, "mean"),
        (lambda parameters: ({"mean": torch.zeros(3)}, 0.0), ValueError, "mean"),
        (lambda parameters: parameters, TypeError, "proposal"),
    ],
    ids=[
        "wrong_type",
        "not_a_distribution",
        "unknown_site",
        "wrong_shape",
        "candidate_lacks_a_site",
        "candidate_of_wrong_shape",
        "no_hastings_ratio",
    ],
)
def test_bad_proposal(proposal, error, name):
    message = refusal(
        lambda: MetropolisHastings(models.unknown_mean, proposal=proposal),
        torch.ones(3),
        error=error,
    )
    assert name in message


def test_a_float32_proposal_reaches_tails_that_only_float64_holds():
    torch.set_default_dtype(torch.float32)
    proposal = {"z": dist.Gamma(0.01, 1.0).expand([1])}
    kernel = MetropolisHastings(
        lambda: pyro.sample("z", dist.Gamma(0.02 * torch.ones(1), 1.0)), proposal=proposal
    )
    assert_mean(sample(kernel, 3000)["z"] < 1e-30, 0.254)


def test_a_proposal_whose_tail_even_float64_cuts_off_is_refused():
    kernel = MetropolisHastings(
        lambda: pyro.sample("z", dist.Beta(0.1, 0.1)), proposal={"z": dist.Beta(0.05, 0.05)}
    )
    with pytest.raises(ValueError, match=r"proposal\['z'\].*too near a bound"):
        sample(kernel, 500)
