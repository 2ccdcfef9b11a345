"""The structured posteriors in Pyro, as a user would first write them."""

import pyro
import pyro.distributions as dist
import torch

from benchmarks.harness.jobs import Data
from benchmarks.problems.corpus.in_pyro import effects, observe
from benchmarks.problems.structures import JITTER


def spatial_counts(data: Data) -> None:
    amplitude = pyro.sample("amplitude", dist.LogNormal(-1.0, 0.5))
    r = 3**0.5 * data["distance"] / pyro.sample("length", dist.LogNormal(-1.0, 1.0))
    covariance = amplitude**2 * (1 + r) * torch.exp(-r) + JITTER * torch.eye(len(r))
    field = pyro.sample("field", dist.MultivariateNormal(torch.zeros(len(r)), covariance))
    observe("counts", dist.Poisson((2 + field).exp()), data["counts"])


def walk_counts(data: Data) -> None:
    start = pyro.sample("start", dist.Normal(0.0, 5.0))
    steps = pyro.sample("step", dist.HalfNormal(0.5)) * effects("z", 0.0, 1.0, len(data["y"]))
    observe("y", dist.Poisson((start + steps.cumsum(0)).exp()), data["y"])


def local_level(data: Data) -> None:
    drift, noise = (pyro.sample(name, dist.LogNormal(-3.0, 2.0)) for name in ("drift", "noise"))
    steps = drift * effects("z", 0.0, 1.0, len(data["y"]))
    level = pyro.sample("start", dist.Normal(0.0, 10.0)) + steps.cumsum(0)
    observe("y", dist.Normal(level, noise), data["y"])


def horseshoe(data: Data) -> None:
    width = data["x"].shape[1]
    tau = pyro.sample("tau", dist.HalfCauchy(0.002))
    slab = pyro.sample("slab", dist.InverseGamma(2.0, 8.0))
    spike = (tau * pyro.sample("local", dist.HalfCauchy(1.0).expand([width]).to_event(1))) ** 2
    beta = effects("z", 0.0, 1.0, width) * (slab * spike / (slab + spike)).sqrt()
    sigma = pyro.sample("sigma", dist.HalfNormal(2.0))
    observe("y", dist.Normal(data["x"] @ beta, sigma), data["y"])
