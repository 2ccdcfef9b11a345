"""A small regression for every seed, with data from its own prior."""

import random

import pyro
import pyro.distributions as dist
import torch
from pyro import poutine

LIKELIHOODS = {
    "normal": lambda eta: dist.Normal(eta, pyro.sample("noise", dist.LogNormal(-1.0, 0.5))),
    "bernoulli": lambda eta: dist.Bernoulli(logits=eta),
    "poisson": lambda eta: dist.Poisson((1 + eta).exp()),
    "gamma": lambda eta: dist.Gamma(3.0, 3 / eta.exp()),
}
# How a vector of effects enters the predictor, given a label for each row.
TERMS = {
    "groups": lambda effects, labels: effects[labels],
    "walk": lambda effects, labels: effects.cumsum(0)[labels] / 3,
    "ramps": lambda effects, labels: (
        (labels[:, None] - torch.arange(len(effects))).clamp(0, 3) / 6.0 @ effects
    ),
    "saturating": lambda effects, labels: effects[labels].tanh(),
}


def generated(seed):
    """The model, and the values from which its data came."""
    pick = random.Random(seed)
    torch.manual_seed(seed)
    likelihood, term = pick.choice([*LIKELIHOODS.values()]), pick.choice([*TERMS.values()])
    rows, count, centred = pick.choice([30, 200]), pick.choice([4, 15]), pick.random() < 0.5
    units = 10 ** torch.tensor([pick.uniform(-1, 3) for _ in range(2)])
    covariates, labels = (1 + torch.randn(rows, 2)) * units, torch.randint(count, (rows,))

    def joint():
        slopes = pyro.sample("slopes", dist.Normal(0.0, 0.3 / units).to_event(1))
        scale = pyro.sample("scale", dist.HalfNormal(0.5))
        with pyro.plate("levels", count):
            effects = pyro.sample("effects", dist.Normal(0.0, scale if centred else 1.0))
        eta = covariates @ slopes + term(effects if centred else scale * effects, labels)
        pyro.sample("y", likelihood(eta).to_event(1))

    nodes = poutine.trace(joint).get_trace().nodes
    truth = {name: site["value"] for name, site in nodes.items() if site["type"] == "sample"}
    return poutine.condition(joint, {"y": truth["y"]}), truth
