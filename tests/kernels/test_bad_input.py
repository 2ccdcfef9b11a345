"""Bad input is refused before sampling starts, by an error that names the site or argument."""

import re

import pyro
import pyro.distributions as dist
import pytest
import torch

from pyro_riemann import RMHMC, Hierarchical, SoftAbs

from . import models
from .runs import refusal


@pytest.mark.parametrize(
    ("argument", "value", "error"),
    [
        ("step_size", 0.0, ValueError),
        ("step_size", -1.0, ValueError),
        ("step_size", float("nan"), ValueError),
        ("step_size", float("inf"), ValueError),
        ("step_size", "small", TypeError),
        ("metric", "euclid", ValueError),
        ("metric", 3, TypeError),
        ("potential_fn", models.quadratic_potential, ValueError),
    ],
)
def test_argument_of_either_kernel(kernel_class, argument, value, error):
    message = refusal(lambda: kernel_class(models.normal, **{argument: value}), error=error)
    assert argument in message


@pytest.mark.parametrize(
    ("argument", "value", "error"),
    [
        ("integrator", "euler", ValueError),
        ("num_steps", 0, ValueError),
        ("num_steps", 2.5, TypeError),
        ("trajectory_length", -1.0, ValueError),
        ("max_solver_iterations", 0, ValueError),
        ("max_tree_depth", -1, ValueError),
        ("target_accept_prob", 0.0, ValueError),
        ("target_accept_prob", 1.5, ValueError),
        ("full_mass", [("x", "missing")], ValueError),
    ],
)
def test_argument_of_rmhmc(argument, value, error):
    assert argument in refusal(lambda: RMHMC(models.normal, **{argument: value}), error=error)


def test_no_model(kernel_class):
    assert "potential_fn" in refusal(kernel_class)


def test_model_that_is_not_callable(kernel_class):
    assert "model" in refusal(lambda: kernel_class("normal"), error=TypeError)


@pytest.mark.parametrize("alpha", [0.0, -1.0, float("nan")])
def test_softabs_alpha(alpha):
    assert "alpha" in refusal(lambda: RMHMC(models.normal, metric=SoftAbs(alpha=alpha)))


def test_unknown_scale_site(kernel_class):
    message = refusal(
        lambda: kernel_class(models.two_sites, metric=Hierarchical(scale_sites=["spread"]))
    )
    assert "spread" in message


def test_potential_fn_without_initial_params(kernel_class):
    message = refusal(lambda: kernel_class(potential_fn=models.quadratic_potential))
    assert "initial_params" in message


def test_potential_fn_that_is_not_scalar(kernel_class):
    message = refusal(
        lambda: kernel_class(potential_fn=lambda parameters: parameters["x"] ** 2),
        initial_params={"x": torch.ones(2)},
    )
    assert "potential_fn" in message


def slope_model():
    pyro.sample("slope", dist.Normal(torch.zeros(2), 1.0).to_event(1))


@pytest.mark.parametrize(
    ("start", "site"),
    [
        ({"slope": [0.0, 0.0, 0.0]}, "slope"),
        ({"slope": [0.0, float("nan")]}, "slope"),
        ({"slope": [0.0, 0.0], "intercept": 0.0}, "intercept"),
    ],
    ids=["shape", "nan", "unknown_site"],
)
def test_initial_params(kernel_class, start, site):
    start = {name: torch.tensor(value) for name, value in start.items()}
    assert site in refusal(lambda: kernel_class(slope_model), initial_params=start)


def test_an_init_strategy_that_leaves_the_support(kernel_class):
    def model():
        pyro.sample("x", dist.Normal(0.0, pyro.sample("spread", dist.HalfNormal(1.0))))

    strategy = pyro.infer.autoguide.init_to_value(values={"spread": torch.tensor(-1.0)})
    message = refusal(lambda: kernel_class(model, init_strategy=strategy))
    assert "`init_strategy` starts site 'spread' at -1.0" in message


def test_unknown_save_params(kernel_class):
    assert "intercept" in refusal(lambda: kernel_class(slope_model), save_params=["intercept"])


@pytest.mark.parametrize("value", [-2.5, float("nan")])
def test_impossible_observation(kernel_class, value):
    def model(data):
        centre = pyro.sample("centre", dist.Normal(0.0, 1.0))
        with pyro.plate("data", 3):
            pyro.sample("lifetimes", dist.LogNormal(centre, 1.0), obs=data)

    message = refusal(lambda: kernel_class(model), torch.tensor([1.0, value, 3.0]))
    assert "lifetimes" in message
    assert str(value) in message.lower()


SPOILED = torch.tensor([1.0, torch.nan, 2.0])
LIKELIHOODS = {
    "`loc` = nan at index [1]": lambda z: dist.Normal(z * SPOILED, 1.0),
    "`scale` = -1 at index [2]": lambda z: dist.Normal(z, torch.tensor([1.0, 1.0, -1.0])),
    "`loc` = inf at index [0]": lambda z: dist.Normal(z + 1 / torch.arange(3.0), 1.0),
    "`rate` = nan at index [1]": lambda z: dist.Poisson((z * SPOILED).exp()),
    "`logits` = nan at index [1]": lambda z: dist.Bernoulli(logits=z * SPOILED).to_event(1),
    "`high` = nan at index [1]": lambda z: dist.Uniform(0.0, 2 + z.exp() * SPOILED),
    "`loc` = [": lambda z: dist.MultivariateNormal(z * SPOILED, torch.eye(3)),
}


@pytest.mark.parametrize("words", LIKELIHOODS)
def test_a_bad_parameter_is_blamed_and_not_the_observation(words):
    def model():
        likelihood = LIKELIHOODS[words](pyro.sample("z", dist.Normal(0.0, 1.0)))
        pyro.sample("y", likelihood, obs=torch.ones(3))

    message = refusal(lambda: RMHMC(model))
    assert f"site 'y' has the parameter {words}" in message
    assert "observes" not in message


def test_density_that_is_nowhere_finite(kernel_class):
    def model():
        x = pyro.sample("x", dist.Normal(0.0, 1.0))
        pyro.factor("penalty", (-1 - x**2).log())

    assert "penalty" in refusal(lambda: kernel_class(model))


@pytest.mark.parametrize(
    "prior",
    [lambda: dist.Poisson(3.0), lambda: dist.ProjectedNormal(torch.ones(2))],
    ids=["unbounded_count", "no_bijection"],
)
def test_latent_that_cannot_be_sampled(kernel_class, prior):
    def model():
        models.normal()
        pyro.sample("awkward", prior())

    assert "awkward" in refusal(lambda: kernel_class(model))


@pytest.mark.parametrize(
    "subsample",
    [lambda: {"subsample_size": 5}, lambda: {"subsample": torch.randperm(20)[:5]}],
    ids=["by_size", "by_random_indices"],
)
def test_subsampled_plate(kernel_class, subsample):
    def model(data):
        mean = pyro.sample("mean", dist.Normal(0.0, 1.0))
        with pyro.plate("rows", 20, **subsample()) as rows:
            pyro.sample("y", dist.Normal(mean, 1.0), obs=data[rows])

    assert re.search("(?i)subsampl", refusal(lambda: kernel_class(model), torch.randn(20)))


def test_dropout_left_on(kernel_class):
    def model(data):
        weights = pyro.sample("weights", dist.Normal(torch.zeros(20), 1.0).to_event(1))
        kept = torch.nn.functional.dropout(weights, 0.5)
        pyro.sample("y", dist.Normal(kept, 1.0).to_event(1), obs=data)

    assert re.search("(?i)dropout", refusal(lambda: kernel_class(model), torch.randn(20)))


def test_dense_metric_in_50000_dimensions(kernel_class):
    def model():
        pyro.sample("x", dist.Normal(torch.zeros(50_000), 1.0).to_event(1))

    message = refusal(lambda: kernel_class(model, metric="softabs"))
    assert re.search("50,?000", message)
    assert re.search("auto|constant|diagonal_softabs|hierarchical", message)
