"""What overflows or is NaN where nothing reads it touches neither value nor gradient."""

import math

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
import torch.nn.functional as F
from pyro.distributions.hmm import _logmatmulexp

from pyro_riemann import RMHMC

from ..kernels.runs import sample
from .rig import both_routes, potential_of

SEEN = torch.tensor([True, False, True, True])
DESIGN = torch.tensor([[1.0, 0.5], [2.0, 1.0], [-1.0, 0.3], [0.2, 0.9]], dtype=torch.float64)
COUNTS = torch.tensor([1.0, 0.0, 2.0, 0.0], dtype=torch.float64)


def log_of(*rows):
    return torch.tensor(rows).log()


# Each pair is one function of z near (3, 2), with and without something hidden in it.
PAIRS = {
    "elu": (lambda z: F.elu(300 * z).sum(), lambda z: 300 * z.sum()),
    "overflow": (lambda z: torch.where(z > 0, z, (900 * z).exp()).sum(), torch.sum),
    "root": (lambda z: torch.where(z > 0, z, (-z).sqrt()).sum(), torch.sum),
    "quotient": (lambda z: torch.where(z > 0, z, z.sum() / z.clamp(max=0)).sum(), torch.sum),
    "filled": (lambda z: (z[0] - 2 * z).log().masked_fill(z > 0, 0).sum() + z[1], lambda z: z[1]),
    "not picked": (lambda z: torch.stack([z[0], (-z[0]).sqrt()])[(z[1:] < 0).long()][0], max),
    "not sliced": (lambda z: (z[0] * torch.tensor([1.0, -1.0])).sqrt()[0] ** 2, max),
    "a row of a product": (
        lambda z: ((z[0] * torch.tensor([[1.0], [-1.0]]).expand(2, 400)).sqrt() @ z.repeat(200))[0],
        lambda z: 200 * z[0].sqrt() * z.sum(),
    ),
    "an impossible state": (
        lambda z: _logmatmulexp(z[None] + log_of([1.0, 0]), z + log_of([1.0, 0], [1, 1])).logsumexp(
            1
        ),
        lambda z: 2 * z[0],
    ),
    "a tempered impossibility": (
        lambda z: (z[0] * log_of(0.0, 2.0)).logsumexp(0),
        lambda z: z[0] * math.log(2),
    ),
}


def model_of(function):
    def model():
        z = pyro.sample("z", dist.Normal(torch.zeros(2), 1.0).to_event(1))
        pyro.factor("f", function(z).sum())

    return model


def starting_at(*values):
    return pyro.infer.autoguide.init_to_value(values={"z": torch.tensor(values)})


@both_routes
@pytest.mark.parametrize("name", PAIRS)
def test_a_hidden_value_changes_nothing(name, compile):
    hidden = model_of(PAIRS[name][0])
    start = starting_at(3.0, 2.0)
    z = torch.tensor([3.0, 2.0], requires_grad=True)
    energy = -(dist.Normal(0.0, 1.0).log_prob(z).sum() + PAIRS[name][1](z))
    expected = [energy.item(), *torch.autograd.grad(energy, z)[0]]
    found = potential_of(hidden, compile=compile, init_strategy=start)(3.0, 2.0)
    np.testing.assert_allclose(found, expected, 1e-10)


FAMILIES = {
    "normal": lambda eta: dist.Normal(eta, eta.exp()),
    "poisson": lambda eta: dist.Poisson(eta.exp()),
    "negative binomial": lambda eta: dist.GammaPoisson(eta.exp(), 2.0),
    "binomial": lambda eta: dist.Binomial(3, logits=eta),
    "ordinal": lambda eta: dist.OrderedLogistic(eta, torch.tensor([-1.0, 1.0])),
    "multivariate": lambda eta: dist.MultivariateNormal(
        eta[:, None], scale_tril=eta.exp()[:, None, None]
    ),
}


def regression(family, design, counts, seen):
    z = pyro.sample("z", dist.Normal(torch.zeros(2), 1.0).to_event(1))
    likelihood = FAMILIES[family](design @ z)
    with pyro.plate("rows", len(counts)), pyro.poutine.mask(mask=seen):
        pyro.sample("y", likelihood, obs=counts.reshape(-1, *likelihood.event_shape))


@both_routes
@pytest.mark.parametrize("filler", [math.nan, math.inf, -9999.0])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_masked_row_may_hold_anything(family, filler, compile):
    design, counts, seen = DESIGN.repeat(100, 1), COUNTS.repeat(100), SEEN.repeat(100)
    clean = potential_of(regression, family, design[seen], counts[seen], seen[seen])
    design[~seen] = counts[~seen] = filler
    padded = potential_of(regression, family, design, counts, seen, compile=compile)
    np.testing.assert_allclose(padded(0.3, -0.8), clean(0.3, -0.8), 1e-10)


@pytest.mark.parametrize("metric", ["auto", "softabs", "fisher"])
def test_nan_padding_gives_the_draws_of_any_other(metric):
    def model(y):
        scale = pyro.sample("scale", dist.HalfNormal(1.0))
        with pyro.plate("rows", 4):
            effect = pyro.sample("effect", dist.Normal(0.0, scale))
            pyro.sample("y", dist.Normal(effect, 1.0).mask(SEEN), obs=y)

    draws = []
    for filler in (math.nan, 1.0):
        pyro.set_rng_seed(0)
        draws.append(
            sample(RMHMC(model, metric=metric), 30, COUNTS.where(SEEN, filler), warmup=100)
        )
    assert len(draws[0]["scale"].unique()) > 15
    torch.testing.assert_close(*draws, rtol=0, atol=0)
