"""Latent entries with no density. False-alarm rates are in `kernels.monte_carlo`."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.infer import MCMC

from pyro_riemann import RMHMC, MetropolisHastings, ParallelMCMC

from ..kernels.monte_carlo import assert_follows
from ..kernels.runs import may_run_uncompiled, sample
from .rig import both_routes, target_of

REAL = torch.tensor([True, False, True])
pytestmark = pytest.mark.filterwarnings("error::pyro_riemann.SamplingWarning")

PRIORS = {
    "real": (lambda a: dist.Normal(0.0, a), 0.0),
    "positive": (lambda a: dist.Gamma(2.0, a), 1.0),
    "interval": (lambda a: dist.Beta(a + 1, 2.0), 0.5),
    "simplex": (lambda a: dist.Dirichlet(1 + a * torch.ones(4)), 0.25),
}


def padded(prior):
    a = pyro.sample("a", dist.LogNormal(0.0, 0.3))
    with pyro.plate("slots", 3), pyro.poutine.mask(mask=REAL):
        pyro.sample("x", prior(a))


@pytest.mark.parametrize("runner", [MCMC, ParallelMCMC])
@pytest.mark.parametrize("name", PRIORS)
def test_padding_holds_the_image_of_zero_and_disturbs_nothing(name, runner):
    prior, value = PRIORS[name]
    mcmc = runner(RMHMC(padded), 1500, 400, disable_progbar=True)
    mcmc.run(prior)
    draws = mcmc.get_samples()
    assert_follows(draws["a"], dist.LogNormal(0.0, 0.3))
    torch.testing.assert_close(draws["x"][:, 1], torch.full_like(draws["x"][:, 1], value))
    assert draws["x"][:, REAL].std(0).min() > 0.05


def test_padding_in_a_moving_support_adds_no_jacobian():
    draws = sample(RMHMC(padded), 2000, lambda a: dist.Uniform(0.0, a))
    assert_follows(draws["a"], dist.LogNormal(0.0, 0.3))
    torch.testing.assert_close(draws["x"][:, 1], draws["a"] / 2)


def imputed(link=lambda x: x):
    mean = pyro.sample("mean", dist.Normal(0.0, 1.0))
    with pyro.plate("rows", 3):
        y = torch.tensor([1.0, np.nan, 2.0])
        pyro.sample("y", dist.Normal(link(mean), 1.0), obs=y, obs_mask=REAL)


@may_run_uncompiled
@pytest.mark.parametrize("link", [lambda x: x, lambda x: x if x > 0 else 1.0 * x], ids=["", "if"])
def test_only_the_unseen_entries_are_imputed(link):
    kernel = RMHMC(imputed)
    draws = sample(kernel, 600, link, warmup=150)
    assert kernel.compiled_model.target.sites.size == 2
    assert_follows(draws["y_unobserved"][:, 1], dist.Normal(1.0, (4 / 3) ** 0.5))


def flat(use, prior=lambda: dist.Normal(torch.zeros(3), 1.0).to_event(1).mask(False)):
    pyro.factor("f", -use(pyro.sample("x", prior())).square().sum())


USES = {
    "none but the first": (lambda x: x[0], [True, False, False]),
    "a comparison": (lambda x: x[0] + (x[2] > 40), [True, False, True]),
    "an index": (lambda x: x[:2][(x[2:] > 40).long()], [True, True, True]),
    "a running sum": (lambda x: x.cumsum(0)[1], [True, True, False]),
    "weights of zero": (lambda x: torch.tensor([[0.0, 1.0, 2.0]]).expand(300, 3) @ x, [0, 1, 1]),
    "a mask": (lambda x: torch.where(REAL, x, 0.0), REAL.tolist()),
}


@both_routes
@pytest.mark.parametrize("name", USES)
def test_a_flat_prior_is_sampled_wherever_a_factor_depends_on_it(name, compile):
    use, kept = USES[name]
    assert target_of(flat, use, compile=compile).sites.kept.tolist() == kept


def test_a_simplex_is_kept_whole_and_so_is_an_unmasked_prior():
    def simplex():
        return dist.Dirichlet(torch.ones(3)).mask(False)

    assert target_of(flat, lambda x: x[0], simplex).sites.size == 2
    assert target_of(lambda: pyro.sample("x", dist.Uniform(0.0, 1.0))).sites.size == 1


@pytest.mark.parametrize("runner", [MCMC, ParallelMCMC])
def test_a_model_that_is_all_padding(runner):
    mcmc = runner(RMHMC(lambda: pyro.sample("x", dist.Gamma(2.0, 1.0).mask(False))), 5)
    mcmc.run()
    assert mcmc.get_samples()["x"].tolist() == [1.0] * 5


@may_run_uncompiled
@pytest.mark.filterwarnings("ignore::pyro_riemann.SamplingWarning")
def test_an_entry_that_matters_only_on_another_path_is_taken_back():
    def model():
        z = pyro.sample("z", dist.Normal(30.0, 1.0))
        x = pyro.sample("x", dist.Uniform(-9.0, 9.0).expand([3]).mask(REAL).to_event(1))
        if z > 20:
            # Without the constant, a chain can be held at the foot of a cliff.
            pyro.factor("f", 70 + dist.Normal(2.0, 1.0).log_prob(x[1]))

    assert_follows(sample(RMHMC(model), 400, warmup=100)["x"][:, 1], dist.Normal(2.0, 1.0))


def test_proposals_and_metrics_that_cover_the_padding():
    wide = {"mean": dist.Normal(1.0, 1.0), "y_unobserved": dist.Normal(1.0, 2.0)}
    kernels = (
        MetropolisHastings(imputed, proposal=wide),
        RMHMC(imputed, metric=lambda _: torch.ones(4)),
    )
    for kernel in kernels:
        assert_follows(sample(kernel, 3000)["mean"], dist.Normal(1.0, 3**-0.5))
    drift = MetropolisHastings(imputed, proposal=lambda x: ({k: v + 1 for k, v in x.items()}, -1.0))
    with pytest.raises(ValueError, match="'y_unobserved'.*padding"):
        sample(drift, 10)
