"""The verdict's statistics, and that `run` itself speaks under every runner."""

import warnings

import arviz as az
import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.infer import MCMC
from pyro.infer.mcmc import StreamingMCMC
from scipy.signal import lfilter

from pyro_riemann import RMHMC, ParallelMCMC, SamplingWarning
from pyro_riemann.convergence import convergence
from pyro_riemann.kernels.sampler_stats import SamplerStats, Trail
from pyro_riemann.kernels.verdict import verdict
from pyro_riemann.sampler.sampler import TRANSITION_INFO
from pyro_riemann.target.sites import Sites

from . import models


def autoregressive(rho, shape, seed=0):
    noise = np.random.default_rng(seed).standard_normal(shape)
    return lfilter([(1 - rho**2) ** 0.5], [1, -rho], noise, axis=1)


@pytest.mark.parametrize("rho", [0.0, 0.6, 0.9])
def test_the_statistics_are_arvizs(rho):
    draws = np.sinh(3 * autoregressive(rho, (4, 2000))) * np.array([1, 1, 1, 1.5])[:, None]
    r_hat, bulk, tail = convergence(draws[..., None])
    assert r_hat[0] == pytest.approx(az.rhat(draws), abs=1e-6)
    assert bulk[0] == pytest.approx(az.ess(draws, method="bulk"), rel=0.05)
    assert tail[0] == pytest.approx(az.ess(draws, method="tail", prob=(0.05, 0.95)), rel=0.05)


def sentences(draws):
    records, tallies = np.zeros(draws.shape[1], TRANSITION_INFO), [SamplerStats() for _ in draws]
    records["accepted"] = 1
    for tally, chain in zip(tallies, draws):
        tally.add(chain, records)
    sites = Sites({"many": torch.zeros(draws.shape[2] - 1), "odd": torch.zeros(())})
    return " ".join(verdict(tallies, sites, True))


def sticky_tail(x):
    x[1, 300:450] = -4 + 0.01 * x[1, 300:450]
    return x


CHAINS = np.arange(4)[:, None]
FLAWS = {
    "one chain is shifted": lambda x: x + 0.6 * (CHAINS == 2),
    "one chain is wider": lambda x: x * (1 + (CHAINS == 2)),
    "shifted under heavy tails": lambda x: np.sinh(9 * (x + 0.6 * (CHAINS == 2))),
    "far from zero": lambda x: 1e9 + 1e-3 * (x + 0.6 * (CHAINS == 2)),
    "only the sign flips": lambda x: (1 + CHAINS) * (-1.0) ** np.arange(x.shape[1]),
    "each chain is stuck": lambda x: 0 * x + CHAINS,
    "slow": lambda x: autoregressive(0.95, x.shape),
    "a sticky tail": sticky_tail,
}


@pytest.mark.parametrize("name", FLAWS)
def test_one_bad_coordinate_among_many_is_found(name):
    draws = autoregressive(0.3, (4, 1000, 800))
    draws[..., 5] = 2.0
    assert not sentences(draws)
    draws[..., -1] = FLAWS[name](draws[..., -1].copy())
    assert "'odd'" in sentences(draws)
    assert name != "slow" or "modes" not in sentences(draws)


def test_a_trail_is_bounded_and_even_however_the_draws_come():
    trail, draws = Trail(), np.arange(70_000.0)[:, None]
    for batch in np.array_split(draws, 333):
        trail.add(batch)
    np.testing.assert_array_equal(trail.offsets, draws[::8])


def two_modes():
    x = pyro.sample("x", dist.Normal(0.0, 30.0))
    pyro.sample("y", dist.Normal(x.abs(), 0.1), obs=torch.tensor(20.0))


@pytest.mark.parametrize(
    ("runner", "cpus"),
    [(ParallelMCMC, 1), (MCMC, 1), (MCMC, 8), (StreamingMCMC, 1)],
    ids=["threads", "pyro_sequential", "pyro_processes", "stream"],
)
def test_run_warns_once_of_chains_that_disagree(runner, cpus, monkeypatch):
    def warnings_of(model):
        options = {} if runner is StreamingMCMC else {"mp_context": "fork"}
        starts = {"x": torch.tensor([-20.0, 20.0])}
        mcmc = runner(RMHMC(model), 400, 100, starts, num_chains=2, disable_progbar=True, **options)
        with warnings.catch_warnings(record=True, action="always") as caught:
            mcmc.run()
        return [str(x.message) for x in caught if x.category is SamplingWarning]

    monkeypatch.setattr(torch.multiprocessing, "cpu_count", lambda: cpus)
    (message,) = warnings_of(two_modes)
    assert message.startswith("R-hat is 1.8") and "no estimate of its weight" in message
    assert not warnings_of(models.normal)


@pytest.mark.filterwarnings("error::pyro_riemann.SamplingWarning")
def test_a_hook_may_ask_for_diagnostics_before_the_chain_has_converged():
    steps = []
    hook = lambda kernel, *_: steps.append(kernel.diagnostics()["steps"])  # noqa: E731
    MCMC(RMHMC(models.normal), 400, 100, hook_fn=hook, disable_progbar=True).run()
    assert steps[99] == 0 < steps[100] < steps[-1]
