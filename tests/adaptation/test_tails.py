"""Mass far out along a scale. False-alarm rates are in `kernels.monte_carlo`."""

import pyro
import pyro.distributions as dist
import torch

from pyro_riemann import RMHMC
from tests.kernels.monte_carlo import assert_mean
from tests.kernels.runs import diagnostic, may_warn_of_failures, run


def local_level(y):
    drift, noise = (pyro.sample(name, dist.LogNormal(-3.0, 2.0)) for name in ("drift", "noise"))
    shocks = pyro.sample("shocks", dist.Normal(0 * y, 1.0).to_event(1))
    pyro.sample("y", dist.Normal((drift * shocks).cumsum(0), noise).to_event(1), obs=y)


def mass_below(y, limit):
    """Of the noise, by quadrature over both scales."""
    logs, times = torch.linspace(-12, -1, 80), torch.arange(1.0, len(y) + 1)
    spectrum, basis = torch.linalg.eigh(torch.minimum(times, times[:, None]))
    variances = (2 * logs[:, None, None]).exp() * spectrum + (2 * logs[:, None]).exp()
    prior, fit = (
        -((logs + 3) ** 2) / 8,
        -((y @ basis) ** 2 / variances + variances.log()).sum(2) / 2,
    )
    return (fit + prior + prior[:, None]).logsumexp(0).softmax(0)[logs.exp() < limit].sum()


def series(low, high):
    """The first whose noise has between these shares of its mass on the shelf."""
    while True:
        y = 0.1 * torch.randn(100).cumsum(0) + 0.1 * torch.randn(100)
        if low <= (mass := mass_below(y, 0.02)) < high:
            return y, mass


@may_warn_of_failures
def test_a_shelf_gets_more_transitions_and_its_mass():
    """The probe finds it in three chains of four, so fewer than 4 of 10 have a chance of 0.4%."""
    y, mass = series(0.05, 0.1)
    runs = [run(RMHMC(local_level), 400, y, warmup=1000) for _ in range(10)]
    assert sum(diagnostic(mcmc, "transitions a draw") == 16 for mcmc in runs) >= 4
    low = (torch.cat([mcmc.get_samples()["noise"] for mcmc in runs]) < 0.02).double()
    assert_mean(low + 1e-9 * torch.randn(len(low)), mass)


def test_with_no_shelf_one_transition_does():
    mcmc = run(RMHMC(local_level), 500, series(0.0, 1e-4)[0], warmup=1000)
    assert diagnostic(mcmc, "transitions a draw") <= 2
