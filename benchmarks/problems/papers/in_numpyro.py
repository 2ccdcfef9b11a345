"""The papers' models in NumPyro."""

import jax.numpy as jnp
import numpyro.distributions as dist
from jax.lax import stop_gradient
from numpyro import factor, sample

from benchmarks.harness.jobs import Data
from benchmarks.problems.numpyro_parts import flat
from benchmarks.problems.papers import ELIMINATION_NOISE, banana_ridge, elimination_curve


def cox_process(data: Data) -> None:
    field = sample("field", flat(dist.constraints.real, data["y"].shape))
    deviation = field - data["mean"]
    # Written so that the value and the gradient share one product.
    pull = stop_gradient(data["precision"] @ deviation)
    factor("prior", -(deviation - stop_gradient(deviation) / 2) @ pull)
    sample("y", dist.Poisson(data["area"] * jnp.exp(field)), obs=data["y"])


def banana(data: Data) -> None:
    first, second = (sample(name, dist.Normal()) for name in ("first", "second"))
    sample("y", dist.Normal(banana_ridge(first, second), 1.0), obs=data["y"])


def elimination(data: Data) -> None:
    rate = jnp.exp(sample("log_rate", dist.Normal()))
    saturation = jnp.exp(sample("log_saturation", dist.Normal()))
    curve = jnp.stack(elimination_curve(rate, saturation))
    sample("y", dist.Normal(curve, ELIMINATION_NOISE), obs=data["y"])
