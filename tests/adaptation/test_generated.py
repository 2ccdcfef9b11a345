"""The default on generated models."""

import warnings

import torch
from scipy import stats

from pyro_riemann import RMHMC, ParallelMCMC

from .generated import generated

MODELS = 24


def test_they_converge_and_the_truth_has_uniform_ranks():
    """One run in twenty may miss the verdict's limits; the ranks alarm falsely at 0.2%."""
    ranks, warned = [], 0
    for seed in range(MODELS):
        model, truth = generated(seed)
        mcmc = ParallelMCMC(RMHMC(model), 1000, 500, num_chains=2, disable_progbar=True)
        with warnings.catch_warnings(record=True, action="always") as caught:
            mcmc.run()
        warned += bool(caught)
        draws = mcmc.get_samples()
        below = draws["scale"] < truth["scale"], draws["slopes"][:, 0] < truth["slopes"][0]
        ranks.append([x.double().mean() for x in below])
    assert warned <= 3
    for column in torch.tensor(ranks).T:
        assert stats.kstest(column, "uniform").pvalue > 1e-3
