"""Every example gives the right posterior. False-alarm rates are in `monte_carlo`."""

import importlib
from pathlib import Path

import pytest
import torch
from pyro.distributions import Bernoulli, Beta, HalfNormal, LogNormal, Normal

from examples import cox_process, eight_schools, fitzhugh_nagumo, robot_calibration

from .monte_carlo import assert_mean, assert_moments
from .runs import may_warn_of_failures

pytestmark = may_warn_of_failures

WITH_EXACT_PROBABILITIES = ["localisation", "polynomial_order"]
SCRIPTS = {path.stem for path in Path(eight_schools.__file__).parent.glob("*.py")}


def run_quickly(name, folder):
    figure = folder / "figure.png"
    result = importlib.import_module(f"examples.{name}").main(["--quick", "--output", str(figure)])
    assert figure.read_bytes().startswith(b"\x89PNG")
    return result


def test_every_example_has_a_test():
    tested = {name.removeprefix("test_") for name in globals()}
    assert tested.union(WITH_EXACT_PROBABILITIES) >= SCRIPTS


def assert_weighted(draws, candidates, log_weights):
    """Against importance sampling, whose own error is small beside the chain's."""
    weights = log_weights.softmax(0)
    assert 1 / weights.square().sum() > 5 * len(draws)
    mean = weights @ candidates
    assert_moments(draws, mean, (weights @ (candidates - mean) ** 2).sqrt())


def assert_no_mean_force(potential, draws):
    """Stein's identities: the slope of U has mean 0, and its product with the position mean 1."""
    slopes = torch.func.vmap(torch.func.grad(potential))(draws)
    assert_mean(slopes, 0.0)
    assert_mean(slopes * (draws - draws.mean(0)), 1.0)


def test_funnel(tmp_path):
    assert_moments(run_quickly("funnel", tmp_path).get_samples()["v"], 0.0, 3.0)


def test_eight_schools(tmp_path):
    grid, weights = eight_schools.exact_posterior()
    tau = run_quickly("eight_schools", tmp_path).get_samples()["tau"]
    assert_mean(tau.log(), weights @ grid.log())


def test_logistic_regression(tmp_path):
    for mcmc in run_quickly("logistic_regression", tmp_path):
        (features, labels), draws = mcmc._args, mcmc.get_samples()["weights"]
        proposal = Normal(draws.mean(0), 2 * draws.std(0))
        weights = proposal.sample((200_000,))
        log_density = Bernoulli(logits=weights @ features.T).log_prob(labels).sum(1)
        ratio = Normal(0.0, 10.0).log_prob(weights) - proposal.log_prob(weights)
        assert_weighted(draws, weights, log_density + ratio.sum(1))


def test_fitzhugh_nagumo(tmp_path):
    mcmc = run_quickly("fitzhugh_nagumo", tmp_path)
    prior = [*Normal(0.0, 0.5).sample((2, 200_000)), LogNormal(1.0, 0.25).sample((200_000,))]
    fit = Normal(fitzhugh_nagumo.solve(*prior, 4), fitzhugh_nagumo.NOISE).log_prob(mcmc._args[0])
    draws = torch.stack([mcmc.get_samples()[name] for name in "abc"], 1)
    assert_weighted(draws, torch.stack(prior, 1), fit.sum((1, 2)))


def test_stochastic_volatility(tmp_path):
    mcmc, count = run_quickly("stochastic_volatility", tmp_path), (2_000_000,)
    priors = LogNormal(0.0, 1.0), Beta(20.0, 1.5), HalfNormal(0.5)
    scale, persistence, shock = (prior.sample(count) for prior in priors)
    level, fit = shock / (1 - persistence**2).sqrt() * torch.randn(count), 0.0
    for value in mcmc._args[0]:
        fit += Normal(0.0, scale * (level / 2).exp(), validate_args=False).log_prob(value)
        level = persistence * level + shock * torch.randn(count)
    draws = torch.stack([mcmc.get_samples()[name] for name in ("persistence", "shock")], 1)
    assert_weighted(draws, torch.stack([persistence, shock], 1), fit.nan_to_num(-torch.inf))


def test_cox_process(tmp_path):
    mcmc = run_quickly("cox_process", tmp_path)
    factor, counts = mcmc._args

    def potential(noise):
        field = cox_process.log_intensity(noise, factor)
        return (noise**2 / 2 + field.exp() - counts * field).sum()

    assert_no_mean_force(potential, mcmc.get_samples()["noise"])


def test_robot_calibration(tmp_path):
    mcmc = run_quickly("robot_calibration", tmp_path)
    (angles, measured), found = mcmc._args, mcmc.get_samples()

    def potential(q):
        misses = (robot_calibration.tip(angles, q[:3], q[3:6]) - measured) / q[6].exp()
        gaps = torch.cat([(q[:3] - robot_calibration.DRAWING) / 5, q[3:6] / 0.03, q[6:]])
        return (misses.square().sum() + gaps.square().sum()) / 2 + misses.numel() * q[6]

    draws = torch.cat([found["lengths"], found["offsets"], found["noise"].log()[:, None]], 1)
    assert_no_mean_force(potential, draws)


@pytest.mark.parametrize("name", WITH_EXACT_PROBABILITIES)
def test_example_matches_the_exact_probabilities(name, tmp_path):
    result = run_quickly(name, tmp_path)
    visits = torch.nn.functional.one_hot(result.draws, len(result.exact)).double()
    torch.testing.assert_close(result.estimate, visits.mean(0))
    # A short chain visits the rare outcomes too seldom to give them a standard error.
    likely = result.exact > 0.1
    assert likely.sum() >= 2
    assert_mean(visits[:, likely], result.exact[likely])


def test_eight_schools_quadrature():
    grid, weights = eight_schools.exact_posterior()
    mean = weights @ grid
    assert mean == pytest.approx(3.598, abs=1e-3)
    assert (weights @ (grid - mean) ** 2).sqrt() == pytest.approx(3.220, abs=1e-3)
