"""A run owns its model and data. False-alarm rates are in `monte_carlo`."""

import pickle
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch

from pyro_riemann import RMHMC, MetropolisHastings, ParallelMCMC, UncompiledWarning

from ..workflow.runs import assert_same_draws, run
from . import models
from .monte_carlo import assert_follows, assert_mean, assert_moments
from .runs import may_run_uncompiled, sample


def sweep(kernel, count, change):
    params, draws = kernel.initial_params, []
    for i in range(count):
        change(i, params)
        kernel.clear_cache()
        params = kernel.sample(params)
        draws.append({name: kernel.transforms[name].inv(x) for name, x in params.items()})
    return {name: torch.stack([x[name] for x in draws]) for name in params}


def test_a_gibbs_sweep_that_changes_the_data_every_time(kernel_class):
    """x and y are standard normal with correlation 0.6, and the kernel updates x."""
    y = torch.zeros(())
    kernel = kernel_class(lambda: pyro.sample("x", dist.Normal(0.6 * y, 0.8)))
    kernel.setup(100)
    with pytest.warns(UncompiledWarning, match="data change"):
        x = sweep(kernel, 1500, lambda _, now: y.copy_(0.6 * now["x"] + 0.8 * torch.randn(())))["x"]
    assert_moments(x[100:], 0.0, 1.0)
    assert (x[100:] ** 2).mean() > 0.8


@may_run_uncompiled
def test_a_support_that_changes_between_sweeps_and_a_chart_that_stays():
    upper = torch.ones(())

    def model():
        scale = pyro.sample("scale", dist.Uniform(0.0, upper))
        pyro.sample("x", dist.Normal(torch.zeros(3), scale).to_event(1))

    kernel = RMHMC(model)
    kernel.setup(100)
    draws = sweep(kernel, 450, lambda i, _: upper.fill_(1.0 if i < 110 else 7.0))
    assert draws["scale"][:110].max() < 1
    assert_follows(draws["scale"][120:], dist.Uniform(0.0, 7.0))
    assert kernel.diagnostics()["metric"] == "hierarchical"


def test_clearing_the_cache_with_the_same_data_keeps_the_machine_code():
    kernel = RMHMC(models.normal)
    kernel.setup(60)
    sweep(kernel, 90, lambda *_: None)
    assert kernel.diagnostics()["compiled"]


def bounded(upper):
    pyro.sample("x", dist.Uniform(0.0, upper))


def test_one_kernel_serves_runs_on_several_threads():
    kernel, uppers = RMHMC(bounded), [1.0, 10.0, 100.0, 1.0]

    def fit(upper):
        mcmc = ParallelMCMC(kernel, 500, 200, disable_progbar=True)
        mcmc.run(upper)
        mcmc.extend(500)
        return mcmc.get_samples()["x"]

    with ThreadPoolExecutor(4) as pool:
        for upper, x in zip(uppers, pool.map(fit, uppers)):
            assert_follows(x, dist.Uniform(0.0, upper))


def test_one_kernel_is_driven_by_hand_on_several_threads():
    kernel, uppers, all_set_up = RMHMC(bounded), [1.0, 10.0, 100.0], threading.Barrier(3)

    def fit(upper):
        kernel.setup(200, upper)
        all_set_up.wait()
        draws = [kernel.sample({})["x"] for _ in range(1200)]
        return kernel.transforms["x"].inv(torch.stack(draws[200:]))

    with ThreadPoolExecutor(3) as pool:
        for upper, x in zip(uppers, pool.map(fit, uppers)):
            assert_follows(x, dist.Uniform(0.0, upper))


SETTINGS = {}


def reads_globals():
    x = pyro.sample("x", dist.Normal(0.0, SETTINGS["scale"]))
    pyro.sample("y", dist.Normal(x, 1.0).expand([500]).to_event(1), obs=SETTINGS["data"])
    pyro.factor("rare", torch.where(x > SETTINGS["threshold"], 1.0, 0.0))


@pytest.fixture
def settings():
    SETTINGS.update(scale=1.0, data=torch.randn(500), threshold=50.0)
    return SETTINGS


CHANGES = {
    "a prior": lambda x: x.update(scale=1.001),
    "one datum": lambda x: x["data"][77].add_(0.01),
    "where no chain has been": lambda x: x.update(threshold=40.0),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_saved_run_refuses_other_data(name, settings):
    saved = pickle.dumps(run(RMHMC(reads_globals)))
    pickle.loads(saved).extend(5)
    CHANGES[name](settings)
    loaded = pickle.loads(saved)
    for call in (lambda: loaded.extend(5), loaded.to_arviz):
        with pytest.raises(RuntimeError, match="changed"):
            call()
    assert loaded.get_samples()["x"].shape == (120,)


def test_a_run_in_memory_goes_on_with_its_own_data_or_refuses(settings):
    whole, part = run(RMHMC(reads_globals), draws=80), run(RMHMC(reads_globals))
    live = run(RMHMC(reads_globals, compile=False, max_tree_depth=1), draws=5, warmup=5, chains=1)
    settings["data"].add_(3.0)
    part.extend(20)
    assert_same_draws(part, whole)
    with pytest.raises(RuntimeError, match="changed"):
        live.extend(5)


def test_the_generators_that_a_proposal_sees_are_independent():
    coins = []

    def proposal(params):
        coins.append(
            [torch.randint(2, ()).item(), np.random.randint(2), random.getrandbits(32) & 1]
        )
        return {"x": params["x"] + torch.randn(())}, 0.0

    sample(MetropolisHastings(models.normal, proposal=proposal), 600, warmup=0)
    coins = torch.tensor(coins)
    assert_mean(coins == coins.roll(1, 1), 0.5)
