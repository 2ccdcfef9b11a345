"""The warning after a run, and what `summary` prints."""

import re
import warnings

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.infer import MCMC
from pyro.infer.mcmc import util
from pyro.ops.stats import effective_sample_size
from torch.utils._python_dispatch import TorchDispatchMode

from pyro_riemann import MMALA, RMHMC, MetropolisHastings, ParallelMCMC, SamplingWarning
from pyro_riemann.sampler.sampler import TRANSITION_INFO
from pyro_riemann.workflow.health import advice

from ..kernels import models
from ..kernels.runs import may_warn_of_failures
from .runs import by_chain, run, schools, walled


def verdicts(action):
    with warnings.catch_warnings(record=True, action="always") as caught:
        action()
    return [str(x.message) for x in caught if x.category is SamplingWarning]


@pytest.mark.parametrize(
    ("runner", "cpus"),
    [(ParallelMCMC, 1), (MCMC, 1), (MCMC, 8)],
    ids=["threads", "pyro_sequential", "pyro_processes"],
)
def test_each_run_ends_with_one_warning(runner, cpus, monkeypatch):
    monkeypatch.setattr(torch.multiprocessing, "cpu_count", lambda: cpus)
    mcmc = runner(RMHMC(walled), 150, 100, num_chains=2, mp_context="fork", disable_progbar=True)
    for _ in range(2):
        (message,) = verdicts(mcmc.run)
        assert re.match(r"\d+ of \d+ transitions.*non-finite density: \d+.*'x'.*hard wall", message)
    assert not verdicts(runner(RMHMC(models.normal), 150, disable_progbar=True).run)


def test_the_verdict_covers_what_thinning_and_save_params_drop():
    full = verdicts(lambda: run(RMHMC(walled), draws=300))
    thin = verdicts(lambda: run(RMHMC(walled), draws=100, thinning=3, save_params=["bystander"]))
    assert full == thin
    assert "of 600 transitions" in thin[0]


@pytest.mark.parametrize(("chains", "draws"), [(1, 200), (3, 201)])
@may_warn_of_failures
def test_table_and_diagnostics_are_pyros(chains, draws, capsys):
    mcmc = run(RMHMC(schools), draws=draws, chains=chains)
    MCMC.summary(mcmc, 0.8)
    expected = capsys.readouterr().out
    mcmc.summary(0.8)
    found = capsys.readouterr().out.splitlines()
    assert all(found[i].startswith(line) for i, line in enumerate(expected.splitlines()))
    for name, statistics in util.diagnostics(by_chain(mcmc)).items():
        torch.testing.assert_close(mcmc.diagnostics()[name], dict(statistics))


def sentences(mcmc, capsys):
    mcmc.summary()
    return "\n".join(x for x in capsys.readouterr().out.splitlines() if x.startswith("Warning"))


def test_a_sound_run_has_no_warning_even_with_fixed_entries(capsys):
    kernel = RMHMC(lambda: pyro.sample("factor", dist.LKJCholesky(3, 2.0)))
    assert not sentences(run(kernel, draws=1000, warmup=300), capsys)


def two_modes():
    x = pyro.sample("x", dist.Normal(0.0, 30.0))
    pyro.sample("y", dist.Normal(x.abs(), 0.1), obs=torch.tensor(20.0))


def stuck(params):
    return params, -torch.inf


TINY_STEPS = {"step_size": 1e-3, "adapt_step_size": False}
TROUBLES = {
    "Warm-up was too short: 20 steps": lambda: run(RMHMC(models.normal), warmup=20),
    "too short to judge: 1 draws": lambda: run(RMHMC(models.normal), draws=1, chains=1),
    r"ESS is \d+ at 'x'": lambda: run(MMALA(models.normal, **TINY_STEPS)),
    r"R-hat is [\d.]+ at 'x'": lambda: run(
        MMALA(two_modes), initial_params={"x": torch.tensor([-20.0, 20.0])}
    ),
    "never moved": lambda: run(MetropolisHastings(models.normal, proposal=stuck)),
    "`max_tree_depth`": lambda: run(RMHMC(models.normal, max_tree_depth=3, **TINY_STEPS)),
    "transitions after warm-up failed": lambda: run(RMHMC(walled), draws=200),
}


@may_warn_of_failures
@pytest.mark.parametrize("sentence", TROUBLES)
def test_summary_names_the_trouble(sentence, capsys):
    assert re.search(sentence, sentences(TROUBLES[sentence](), capsys))


def test_one_chain_whose_energy_drifts_has_low_bfmi():
    records, method = np.zeros((2, 500), TRANSITION_INFO), RMHMC(models.normal).settings
    records["accepted"], records["energy"] = 1, np.random.default_rng(0).normal(size=(2, 500))
    assert not list(advice(records, method, 500))
    records["energy"][1] = records["energy"][1].cumsum()
    (sentence,) = advice(records, method, 500)
    assert sentence.startswith("E-BFMI is 0.0")


class Budget(TorchDispatchMode):
    """Fails at the first tensor with more entries than this, before it is filled."""

    def __init__(self, entries):
        super().__init__()
        self.entries = entries

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op is torch.ops.aten.repeat.default:
            assert args[0].numel() * np.prod(args[1]) <= self.entries
        result = op(*args, **(kwargs or {}))
        assert not isinstance(result, torch.Tensor) or result.numel() <= self.entries
        return result


@pytest.mark.parametrize(("size", "draws"), [(10_000, 200), (1, 50_000)])
def test_summary_needs_memory_linear_in_the_draws(size, draws, capsys):
    mcmc = run(MMALA(models.normal), torch.zeros(size), draws=draws, chains=1)
    with Budget(4 * size * draws):
        mcmc.summary()
        assert mcmc.diagnostics()["x"]["n_eff"].shape == (size,)
        with pytest.raises(AssertionError):
            effective_sample_size(by_chain(mcmc)["x"])
    assert f"x[{size - 1}]" in capsys.readouterr().out
