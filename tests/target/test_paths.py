"""Models that branch on their latents. False-alarm rates are in `kernels.monte_carlo`."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.util import warn_if_nan

from pyro_riemann import RMHMC, MetropolisHastings, ParallelMCMC
from pyro_riemann.target import paths
from tests.kernels.monte_carlo import assert_mean
from tests.kernels.runs import diagnostic, may_warn_of_failures, run

GRID = torch.linspace(-6, 6, 4801).double()[:-1] + 0.00125


def halved(z):
    while z.abs() > 0.7:
        z = z * 0.9
    return z


def asserted(z):
    assert (z.exp() > 0).all() and z < 1e300
    return z


def rarely_read(z):
    return z if z < 1.5 else z * 0 + float(z.detach())


MEANS = {
    "if": lambda z: 2 * z if z > 0 else 0.5 * z,
    "nested": lambda z: (z.sqrt() if z > 1 else z) if z > -0.5 else -0.5 + 0 * z,
    "while": halved,
    "int": lambda z: z * [0.5, 1.0, 1.5][int(z.sigmoid() * 2.999)],
    "item": lambda z: z * (1 + (z > 0.3).item()),
    "min": lambda z: min(z, z * z, 1.0 + 0 * z),
    "assert": asserted,
    "warn_if_nan": lambda z: warn_if_nan(z * 2),
    "tensor": lambda z: torch.tensor([[z, 1.0], [z * z, 2 * z]]).sum(),
    "a path that cannot be compiled": rarely_read,
}


def observing(mean):
    def model():
        z = pyro.sample("z", dist.Normal(0.0, 1.0))
        pyro.sample("y", dist.Normal(mean(z), 1.0), obs=torch.tensor(0.8))

    return model


def posterior_mean(mean):
    means = torch.stack([mean(z) for z in GRID])
    return float((-(GRID**2 + (means - 0.8) ** 2) / 2).softmax(0) @ GRID)


@may_warn_of_failures
@pytest.mark.parametrize("name", MEANS)
def test_it_is_compiled_and_right(name):
    mcmc = run(RMHMC(observing(MEANS[name])), 3000)
    assert diagnostic(mcmc, "compiled")
    assert_mean(mcmc.get_samples()["z"], posterior_mean(MEANS[name]))


def test_a_random_walk_takes_every_path_too():
    mcmc = run(MetropolisHastings(observing(MEANS["if"])), 8000)
    assert diagnostic(mcmc, "compiled")
    assert_mean(mcmc.get_samples()["z"], posterior_mean(MEANS["if"]))


@may_warn_of_failures
def test_the_draws_do_not_depend_on_which_chain_finds_a_path():
    def draws(workers):
        pyro.set_rng_seed(1)
        kernel = RMHMC(observing(MEANS["nested"]))
        mcmc = ParallelMCMC(
            kernel, 300, 300, num_chains=3, num_workers=workers, disable_progbar=True
        )
        mcmc.run()
        return mcmc.get_samples()["z"]

    assert draws(1).equal(draws(3))


def test_a_failed_assert_reaches_the_user():
    def bounded(z):
        assert z < 2.2, "z is too large"
        return z

    with pytest.raises(AssertionError, match="z is too large"):
        run(RMHMC(observing(bounded)), 3000)


@pytest.mark.parametrize("limit", [4, paths.MAX_PATHS])
def test_too_many_paths_run_uncompiled(limit, monkeypatch):
    """One kind shows at the start, and the other only as the chain moves."""

    def counted(z):
        return sum(0.1 * z if z > cut else 0.05 * z for cut in np.linspace(-1.5, 1.5, 12))

    def looked_up(z):
        return z * (1 + int(4 * z) * 0)

    monkeypatch.setattr(paths, "MAX_PATHS", limit)
    mean = looked_up if limit == 4 else counted
    with pytest.warns(UserWarning, match="make more than 32 paths"):
        mcmc = run(RMHMC(observing(mean)), 400, warmup=150)
    assert not diagnostic(mcmc, "compiled")
    assert_mean(mcmc.get_samples()["z"], posterior_mean(mean))


def test_data_that_only_another_path_reads_are_never_stale():
    slopes = torch.tensor([1.0, 1.0])
    kernel = RMHMC(observing(mean := lambda z: slopes[0] * z if z > 0 else slopes[1] * z))
    for change in ([1.0, 1.0], [3.0, 1.0], [3.0, -3.0]):
        slopes[:] = torch.tensor(change)
        assert_mean(run(kernel, 2000).get_samples()["z"], posterior_mean(mean))
        assert not kernel.compiled_model.target.has_changed()
    for i in range(2):
        slopes[i] += 1
        assert kernel.compiled_model.target.has_changed()
        slopes[i] -= 1


def test_a_funnel_with_a_guard_keeps_its_chart():
    def model():
        scale = pyro.sample("scale", dist.LogNormal(0.0, 1.5))
        assert scale > 0
        pyro.sample("x", dist.Normal(0.0, scale).expand([9]).to_event(1))

    mcmc = run(RMHMC(model), 2000)
    assert (diagnostic(mcmc, "compiled"), diagnostic(mcmc, "metric")) == (True, "hierarchical")
    assert_mean(mcmc.get_samples()["scale"].log().square(), 2.25)
