"""Models that tracing would freeze are sampled right. False-alarm rates are in `monte_carlo`."""

import pyro
import pyro.distributions as dist
import pytest
import torch

from pyro_riemann import UncompiledWarning
from tests.zoo.python_control import NumpySine

from . import models
from .monte_carlo import assert_follows, assert_follows_density
from .runs import diagnostic, may_run_uncompiled, may_warn_of_failures, run

# Each gives the mean of an observation from one real latent.
LINKS = {
    "branch": lambda x: 2 * x if x.item() > 0 else x / 2,
    "tolist": lambda x: x + 0.5 * x[None].tolist()[0],
    "legacy_constructor": lambda x: x + 0.25 * torch.Tensor([x, x]).sum(),
    "numpy_function": lambda x: x + NumpySine.apply(x),
}


def likelihood(mean):
    return dist.Normal(mean, 1.0)


def model(link):
    x = pyro.sample("x", dist.Normal(0.0, 1.0))
    pyro.sample("y", likelihood(link(x)), obs=torch.tensor(2.0))


@may_warn_of_failures
@pytest.mark.parametrize("link", LINKS.values(), ids=LINKS)
def test_posterior_is_right_and_the_user_is_told_once(kernel_class, draws, link):
    with pytest.warns(UncompiledWarning) as caught:
        mcmc = run(kernel_class(model), draws // 3, link, warmup=150)
    assert sum(warning.category is UncompiledWarning for warning in caught) == 1
    assert diagnostic(mcmc, "compiled") is False
    grid = torch.linspace(-6, 6, 601)
    means = torch.stack([link(x) for x in grid])
    log_density = -(grid**2) / 2 + likelihood(means).log_prob(torch.tensor(2.0))
    assert_follows_density(mcmc.get_samples()["x"], grid, log_density)


@may_run_uncompiled
def test_softabs_says_that_a_numpy_function_lacks_derivatives(kernel_class):
    with pytest.raises(ValueError, match=r"(?i)derivative|hessian"):
        run(kernel_class(model, metric="softabs"), 10, LINKS["numpy_function"])


@pytest.mark.filterwarnings("error::pyro_riemann.UncompiledWarning")
def test_compiler_switched_off(kernel_class, draws):
    mcmc = run(kernel_class(models.gamma, compile=False), draws // 3, warmup=150)
    assert diagnostic(mcmc, "compiled") is False
    assert_follows(mcmc.get_samples()["x"], models.gamma_posterior())
