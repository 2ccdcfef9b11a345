"""The structured posteriors in NumPyro, each in the form that suits NUTS best."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.nn import logsumexp
from numpyro import deterministic, factor, sample
from numpyro.distributions import constraints

from benchmarks.harness.jobs import Data
from benchmarks.problems.structures import JITTER


def flat(support, shape=()):
    return dist.ImproperUniform(support, (), shape)


def normal_effects(name, loc, scale, size, centred):
    if centred:
        return sample(name, dist.Normal(loc, scale).expand([size]))
    raw = sample(f"{name}_raw", dist.Normal().expand([size]))
    return deterministic(name, loc + scale * raw)


def correlated_effects(name, loc, tril, size):
    raw = sample(f"{name}_raw", dist.Normal().expand([size, len(tril)]))
    return deterministic(name, loc + raw @ tril.T)


def poisson_log(name, log_rate, counts):
    factor(name, counts * log_rate - jnp.exp(log_rate))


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


def bym2(data: Data) -> None:
    n = data["N"]
    beta0, sigma = sample("beta0", dist.Normal()), sample("sigma", dist.HalfNormal(1.0))
    rho = sample("rho", dist.Beta(0.5, 0.5))
    theta, phi = (
        sample("theta", dist.Normal().expand([n])),
        sample("phi", flat(constraints.real, (n,))),
    )
    factor("icar", -0.5 * (phi[data["node1"] - 1] - phi[data["node2"] - 1]) ** 2)
    factor("sum_to_zero", dist.Normal(0.0, 0.001 * n).log_prob(phi.sum()))
    mixed = jnp.sqrt(1 - rho) * theta + jnp.sqrt(rho / data["scaling_factor"]) * phi
    poisson_log("y", np.log(data["E"]) + beta0 + sigma * mixed, data["y"])


def lsat(data: Data) -> None:
    answers = np.repeat(data["response"], np.diff(data["culm"], prepend=0), 0)
    alpha = sample("alpha", dist.Normal(0.0, 100.0).expand([data["T"]]))
    beta = sample("beta", dist.HalfNormal(100.0))
    theta = sample("theta", dist.Normal().expand([data["N"]]))
    sample("r", dist.BernoulliLogits(beta * theta[:, None] - alpha), obs=answers)


def irt_2pl(data: Data) -> None:
    sigma_theta, sigma_a, sigma_b = (
        sample(f"sigma_{k}", dist.HalfCauchy(2.0)) for k in ("theta", "a", "b")
    )
    mu_b = sample("mu_b", dist.Normal(0.0, 5.0))
    theta = normal_effects("theta", 0.0, sigma_theta, data["J"], False)
    a = deterministic("a", jnp.exp(sigma_a * sample("a_raw", dist.Normal().expand([data["I"]]))))
    b = normal_effects("b", mu_b, sigma_b, data["I"], True)
    sample("y", dist.BernoulliLogits(a[:, None] * (theta - b[:, None])), obs=data["y"])


def grsm(data: Data) -> None:
    def sums_to_zero(name, size):
        free = sample(name, dist.Normal(0.0, 3.0).expand([size - 1]))
        factor(f"{name}_last", dist.Normal(0.0, 3.0).log_prob(free.sum()))
        return jnp.append(free, -free.sum())

    alpha = sample("alpha", dist.LogNormal(1.0, 1.0).expand([data["I"]]))
    beta, kappa = sums_to_zero("beta", data["I"]), sums_to_zero("kappa", 3)
    theta = normal_effects("theta", sample("mean", dist.StudentT(3.0)), 1.0, data["J"], False)
    item, person = data["ii"] - 1, data["jj"] - 1
    eta, cuts = alpha[item] * theta[person] - beta[item], jnp.append(0.0, kappa.cumsum())
    logits = np.arange(4.0)[:, None] * eta - cuts[:, None]
    factor("y", data["y"] * eta - cuts[data["y"]] - logsumexp(logits, 0))
