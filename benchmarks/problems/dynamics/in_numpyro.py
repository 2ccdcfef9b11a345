"""Twins of the ODE models, by JAX's own Dormand-Prince solver."""

from collections.abc import Callable

import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from jax.experimental.ode import odeint
from numpyro import sample

from benchmarks.harness.jobs import Data
from benchmarks.problems.dynamics import POPULATION, TOLERANCES, infection, predation


def _positive(name: str, scale: float, *shape: int) -> Array:
    return sample(name, dist.LogNormal(0.0, scale).expand(shape))


def _path(slope: Callable, start: Array, data: Data, rates: Array) -> Array:
    times = jnp.asarray(data["t"])
    return odeint(
        lambda y, t, k: jnp.stack(slope(y, k)), start, times, rates, mxstep=2000, **TOLERANCES
    )


def lotka_volterra(data: Data) -> None:
    rates, start = _positive("rates", 0.3, 4), _positive("start", 0.7, 2)
    path, noise = _path(predation, start, data, rates), sample("noise", dist.HalfNormal(0.5))
    sample("y", dist.LogNormal(jnp.log(path), noise), obs=data["y"])


def sir(data: Data) -> None:
    rates, first = _positive("rates", 0.7, 2), sample("first", dist.Beta(2.0, 500.0))
    path = _path(infection, jnp.stack([1 - first, first]), data, rates)
    sample("y", dist.Poisson(POPULATION * path[:, 1]), obs=data["y"])
