"""The structured posteriors in NumPyro, each in the form that suits NUTS best."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import factor, sample
from numpyro.distributions import constraints

from benchmarks.harness.jobs import Data
from benchmarks.problems.corpus.in_numpyro import correlated_effects, flat, poisson_log
from benchmarks.problems.structures import JITTER


def spatial_counts(data: Data) -> None:
    amplitude = sample("amplitude", dist.LogNormal(-1.0, 0.5))
    r = 3**0.5 * data["distance"] / sample("length", dist.LogNormal(-1.0, 1.0))
    root = jnp.linalg.cholesky(amplitude**2 * (1 + r) * jnp.exp(-r) + JITTER * np.eye(len(r)))
    poisson_log("counts", 2 + correlated_effects("field", 0.0, root, 1)[0], data["counts"])


def centred_walk(start, step, length):
    """The data inform each step well."""
    path = sample("path", flat(constraints.real, (length,)))
    factor("steps", dist.Normal(0.0, step).log_prob(jnp.diff(path, prepend=start[None])))
    return path


def walk_counts(data: Data) -> None:
    start, step = sample("start", dist.Normal(0.0, 5.0)), sample("step", dist.HalfNormal(0.5))
    poisson_log("y", centred_walk(start, step, len(data["y"])), data["y"])


def local_level(data: Data) -> None:
    drift, noise = (sample(name, dist.LogNormal(-3.0, 2.0)) for name in ("drift", "noise"))
    level = centred_walk(sample("start", dist.Normal(0.0, 10.0)), drift, len(data["y"]))
    sample("y", dist.Normal(level, noise), obs=data["y"])


def horseshoe(data: Data) -> None:
    width = data["x"].shape[1]
    tau, slab = sample("tau", dist.HalfCauchy(0.002)), sample("slab", dist.InverseGamma(2.0, 8.0))
    spike = (tau * sample("local", dist.HalfCauchy(1.0).expand([width]))) ** 2
    beta = sample("z", dist.Normal().expand([width])) * jnp.sqrt(slab * spike / (slab + spike))
    sample("y", dist.Normal(data["x"] @ beta, sample("sigma", dist.HalfNormal(2.0))), obs=data["y"])
