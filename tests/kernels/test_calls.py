"""Calls that work with Pyro's NUTS work here. False-alarm rates are in `monte_carlo`."""

import inspect
import json

import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine
from pyro.infer import NUTS, Predictive, config_enumerate, infer_discrete
from pyro.infer.autoguide import init_to_value
from pyro.infer.mcmc import StreamingMCMC

from pyro_riemann import RMHMC, to_arviz

from . import models
from .monte_carlo import assert_follows, assert_moments, assert_moved
from .runs import diagnostic, run, sample


def test_rmhmc_takes_the_arguments_of_nuts():
    theirs = inspect.signature(NUTS).parameters
    ours = inspect.signature(RMHMC).parameters
    positional = [name for name, it in ours.items() if it.kind is it.POSITIONAL_OR_KEYWORD]
    assert positional == list(theirs)
    assert {name for name in theirs if ours[name].default != theirs[name].default} == {"full_mass"}


@pytest.mark.parametrize(
    "options",
    [
        {"full_mass": True},
        {"full_mass": False},
        {"full_mass": [("a", "b")]},
        {"adapt_mass_matrix": False, "max_plate_nesting": 0},
        {"jit_compile": True, "jit_options": {}, "ignore_jit_warnings": True},
        {"use_multinomial_sampling": False},
        {"trajectory_length": 1.5},
    ],
    ids=str,
)
def test_options_keep_the_posterior(options):
    samples = sample(RMHMC(models.two_sites, **options), 2000)
    assert_moments(samples["a"], 100.0, 1.0)
    assert_moments(samples["b"].log(), -3.0, 0.1)


def test_higher_target_acceptance_takes_smaller_steps():
    low, high = (run(RMHMC(models.gamma, target_accept_prob=it), 10) for it in (0.6, 0.99))
    assert diagnostic(high, "step size") < diagnostic(low, "step size")


def test_fixed_step_size_is_kept(kernel_class):
    mcmc = run(kernel_class(models.normal, step_size=0.37, adapt_step_size=False), 10)
    assert diagnostic(mcmc, "step size") == 0.37


def test_diagnostics_and_summary(kernel_class, capsys):
    mcmc = run(kernel_class(models.gamma, metric="softabs"), 200)
    assert diagnostic(mcmc, "metric") == "softabs"
    assert diagnostic(mcmc, "compiled") is True
    assert 0.3 < diagnostic(mcmc, "acceptance rate") <= 1
    mcmc.summary()
    divergences = len(diagnostic(mcmc, "divergences"))
    assert f"Number of divergences: {divergences}" in capsys.readouterr().out


def test_potential_fn(kernel_class, draws):
    kernel = kernel_class(potential_fn=models.quadratic_potential)
    assert_moments(sample(kernel, draws, initial_params={"x": torch.zeros(2)})["x"], 1.0, 1.0)


def test_potential_fn_with_transforms(kernel_class, draws):
    transforms = {"x": dist.transforms.ExpTransform().inv}
    kernel = kernel_class(potential_fn=models.quadratic_potential, transforms=transforms)
    x = sample(kernel, draws, initial_params={"x": torch.zeros(2)})["x"]
    assert_moments(x.log(), 1.0, 1.0)


def test_hook_sees_the_space_of_the_given_transforms(kernel_class, draws):
    softplus, calls = dist.transforms.SoftplusTransform(), []

    def hook(kernel, parameters, stage, index):
        calls.append((stage, index, parameters["x"], json.dumps(kernel.logging())))

    kernel = kernel_class(models.gamma, transforms={"x": softplus.inv})
    x = sample(kernel, draws, warmup=200, hook_fn=hook)["x"]
    assert_follows(x, models.gamma_posterior())
    stages, indices, seen, progress = zip(*calls, strict=True)
    assert stages == ("Warmup",) * 200 + ("Sample",) * draws
    assert indices == (*range(200), *range(draws))
    torch.testing.assert_close(softplus(torch.stack(seen[200:])), x)
    assert {"step size", "acc. prob"} <= set(json.loads(progress[-1]))


def creeping(kernel_class, **options):
    """A kernel whose first draws stay where the chain starts."""
    length = {"num_steps": 1} if kernel_class is RMHMC else {}
    return kernel_class(models.gamma, step_size=1e-6, adapt_step_size=False, **length, **options)


@pytest.mark.parametrize("parallel", [False, True])
def test_each_chain_starts_at_its_initial_params(kernel_class, parallel, monkeypatch):
    monkeypatch.setattr(torch.multiprocessing, "cpu_count", lambda: 8 if parallel else 3)
    starts = torch.tensor([-1.0, 0.5, 2.0])
    options = {"num_chains": 3, "initial_params": {"x": starts}, "mp_context": "fork"}
    mcmc = run(creeping(kernel_class), 4, warmup=0, **options)
    first = mcmc.get_samples(group_by_chain=True)["x"][:, 0]
    torch.testing.assert_close(first, starts.exp(), rtol=1e-3, atol=0)


def test_init_strategy(kernel_class):
    kernel = creeping(kernel_class, init_strategy=init_to_value(values={"x": torch.tensor(9.0)}))
    assert sample(kernel, 4, warmup=0)["x"][0] == pytest.approx(9.0, rel=1e-3)


@pytest.mark.parametrize("names", [["b", "a"], ["b"]], ids=str)
def test_save_params(kernel_class, draws, names):
    samples = sample(kernel_class(models.two_sites), draws, save_params=names)
    assert set(samples) == set(names)
    assert_moments(samples["b"].log(), -3.0, 0.1)
    if "a" in names:
        assert_moments(samples["a"], 100.0, 1.0)


def test_keyword_arguments(kernel_class, draws):
    x = sample(kernel_class(models.normal), draws, model_kwargs={"mean": 4.0, "sd": 0.5})["x"]
    assert_moments(x, 4.0, 0.5)


def test_streaming_mcmc_sees_the_draws_of_mcmc(kernel_class):
    pyro.set_rng_seed(1)
    x = sample(kernel_class(models.gamma), 200, warmup=100)["x"]
    assert_moved(x)
    pyro.set_rng_seed(1)
    streaming = StreamingMCMC(kernel_class(models.gamma), 200, 100, disable_progbar=True)
    streaming.run()
    statistics = streaming.get_statistics(group_by_chain=False)["x"]
    assert statistics["count"] == 200
    torch.testing.assert_close(statistics["mean"], x.mean())


def test_predictive(kernel_class, draws):
    data = torch.tensor([1.0, 2.0, 3.0])
    samples = sample(kernel_class(models.unknown_mean), draws, data)
    predictive = Predictive(poutine.uncondition(models.unknown_mean), samples, parallel=True)
    assert_moments(predictive(data)["readings"].reshape(draws, 3), 1.5, 1.25**0.5)


def test_infer_discrete(kernel_class):
    data = torch.tensor([-6.0, 6.0, 7.0])
    weight = sample(kernel_class(models.mixture), 100, data)["weight"]
    assert_moved(weight)
    conditioned = config_enumerate(poutine.condition(models.mixture, {"weight": weight[-1]}))
    decoder = infer_discrete(conditioned, first_available_dim=-2, temperature=0)
    assert poutine.trace(decoder).get_trace(data).nodes["component"]["value"].tolist() == [0, 1, 1]


def test_arviz(kernel_class):
    mcmc = run(kernel_class(models.unknown_mean), 50, torch.ones(3))
    result = to_arviz(mcmc, log_likelihood=True)
    assert result.posterior["mean"].values[0].tolist() == mcmc.get_samples()["mean"].tolist()
    assert result.log_likelihood["readings"].shape == (1, 50, 3)
    assert result.sample_stats["diverging"].sum() == len(diagnostic(mcmc, "divergences"))


def test_no_grad(kernel_class, draws):
    with torch.no_grad():
        x = sample(kernel_class(models.gamma), draws)["x"]
    assert_follows(x, models.gamma_posterior())


def test_validation_left_on(kernel_class, draws):
    with pyro.validation_enabled(True):
        mcmc = run(kernel_class(models.gamma, metric="softabs"), draws, disable_validation=False)
    assert diagnostic(mcmc, "compiled") is True
    assert_follows(mcmc.get_samples()["x"], models.gamma_posterior())


def test_float32_draws_come_back_in_float32(kernel_class, draws):
    torch.set_default_dtype(torch.float32)
    data = torch.tensor([1.0, 2.0, 3.0])
    mean = sample(kernel_class(models.unknown_mean), draws, data)["mean"]
    assert (mean.dtype, mean.requires_grad) == (torch.float32, False)
    assert_follows(mean, models.unknown_mean_posterior(data))


@pytest.mark.parametrize(
    "model", [lambda: None, lambda: pyro.sample("coin", dist.Bernoulli(0.3))], ids=["empty", "coin"]
)
def test_no_continuous_latent(kernel_class, model):
    assert sample(kernel_class(model), 10) == {}
