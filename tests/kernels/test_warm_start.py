"""A run that sets out from an earlier one."""

import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.infer import NUTS

from pyro_riemann import MMALA, RMHMC, ParallelMCMC, load

from .monte_carlo import assert_follows, assert_moments
from .runs import diagnostic, may_warn_of_failures, refusal, run

pytestmark = may_warn_of_failures


def regression(x, y):
    weights = pyro.sample("weights", dist.Normal(0.0, 100.0).expand([x.shape[1]]).to_event(1))
    pyro.sample("y", dist.Normal(x @ weights, 1.0).to_event(1), obs=y)


def collinear(rows):
    x = (torch.randn(rows, 1) + 0.01 * torch.randn(rows, 8)) * torch.logspace(-2, 2, 8)
    return x, x.sum(1) + torch.randn(rows)


def assert_exact(draws, x, y):
    covariance = (x.T @ x + torch.eye(8) / 100**2).inverse()
    assert_moments(draws, covariance @ x.T @ y, covariance.diag().sqrt())


def funnel(size):
    scale = pyro.sample("scale", dist.LogNormal(0.0, 1.5))
    with pyro.plate("groups", size):
        pyro.sample("x", dist.Normal(0.0, scale))


@pytest.mark.parametrize("kernel", [RMHMC, MMALA])
def test_more_data_need_no_warm_up(kernel):
    x, y = collinear(400)
    earlier = run(RMHMC(regression), 300, x[:200], y[:200])
    mcmc = run(kernel(regression, warm_start=earlier), 2000, x, y, warmup=0)
    assert_exact(mcmc.get_samples()["weights"], x, y)
    assert diagnostic(mcmc, "steps") < 8 * 2000
    assert (
        mcmc.kernel.adapted[0].parameters.transforms.misfit
        < mcmc.kernel.settings.options.settled_misfit
    )


@pytest.mark.parametrize("warmup", [0, 100, 700])
def test_a_posterior_that_has_moved_far_is_found(warmup):
    x, y = collinear(200)
    earlier, stages = run(RMHMC(regression), 300, x, y), []
    options = {"warmup": warmup, "hook_fn": lambda *given: stages.append(given[0].step_size)}
    mcmc = run(RMHMC(regression, warm_start=earlier), 1000, x * 30, -50 * y, **options)
    assert_exact(mcmc.get_samples()["weights"], x * 30, -50 * y)
    assert len(stages) == warmup + 1000
    assert len(set(stages[warmup:])) == 1, "Warm-up ran on among the draws."


@pytest.mark.parametrize("size", [3, 14])
def test_a_saved_run_with_other_groups_and_fewer_chains(size, tmp_path):
    earlier = ParallelMCMC(RMHMC(funnel), 300, num_chains=2, disable_progbar=True)
    earlier.run(8)
    earlier.save(tmp_path / "run")
    kernel = RMHMC(funnel, warm_start=load(tmp_path / "run"))
    mcmc = ParallelMCMC(kernel, 1000, 0, num_chains=3, disable_progbar=True)
    mcmc.run(size)
    assert set(mcmc.diagnostics()["metric"].values()) == {"hierarchical"}
    for chain in mcmc.get_samples(group_by_chain=True)["scale"]:
        assert_follows(chain.log(), dist.Normal(0.0, 1.5))


def test_with_no_adaptation_it_keeps_the_step_size():
    earlier = run(RMHMC(funnel), 300, 5)
    kernel = RMHMC(funnel, adapt_step_size=False, adapt_mass_matrix=False, warm_start=earlier)
    mcmc = run(kernel, 1000, 5, warmup=0)
    assert diagnostic(mcmc, "step size") == diagnostic(earlier, "step size")
    assert_follows(mcmc.get_samples()["scale"].log(), dist.Normal(0.0, 1.5))


def test_from_nuts_to_a_named_metric():
    def model():
        pyro.sample("x", dist.Gamma(3.0, 20.0))

    kernel = RMHMC(model, metric="fisher", warm_start=run(NUTS(model), 40, warmup=40))
    mcmc = run(kernel, 1000, warmup=0)
    assert diagnostic(mcmc, "metric") == "fisher"
    assert_follows(mcmc.get_samples()["x"], dist.Gamma(3.0, 20.0))


def test_what_does_not_fit_is_named():
    earlier = run(RMHMC(funnel), 50, 3)

    def other(name, distribution):
        return lambda: RMHMC(lambda: pyro.sample(name, distribution), warm_start=earlier)

    assert "['z']" in refusal(other("z", dist.Normal(0.0, 1.0)))
    assert "'x' has shape ()" in refusal(other("x", dist.Normal(0.0, 1.0)))
    assert "support of the sites ['scale']" in refusal(other("scale", dist.Pareto(1e3, 1.0)))
    assert "warm_start" in refusal(lambda: RMHMC(funnel, warm_start="run"), error=TypeError)
    assert "has 5" in refusal(lambda: RMHMC(funnel, warm_start=run(RMHMC(funnel), 5, 3)))
