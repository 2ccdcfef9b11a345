"""The structured posteriors in PyMC, in the same forms as for NumPyro."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from benchmarks.harness.jobs import Data
from benchmarks.problems.structures import JITTER


def noncentred(name, loc, scale, size):
    return pm.Deterministic(name, loc + scale * pm.Normal(f"{name}_raw", shape=size))


def poisson_log(name, log_rate, counts):
    pm.Potential(name, counts * log_rate - pt.exp(log_rate))


def centred_walk(start, step, length):
    path = pm.Flat("path", shape=length)
    steps = path - pt.concatenate([start[None], path[:-1]])
    pm.Potential("steps", pm.logp(pm.Normal.dist(0.0, step), steps))
    return path


def spatial_counts(data: Data) -> None:
    size, amplitude = len(data["counts"]), pm.LogNormal("amplitude", -1.0, 0.5)
    r = 3**0.5 * data["distance"] / pm.LogNormal("length", -1.0, 1.0)
    root = pt.linalg.cholesky(amplitude**2 * (1 + r) * pt.exp(-r) + JITTER * np.eye(size))
    field = pm.Deterministic("field", root @ pm.Normal("field_raw", shape=size))
    poisson_log("counts", 2 + field, data["counts"])


def walk_counts(data: Data) -> None:
    start, step = pm.Normal("start", 0.0, 5.0), pm.HalfNormal("step", 0.5)
    poisson_log("y", centred_walk(start, step, len(data["y"])), data["y"])


def local_level(data: Data) -> None:
    drift, noise = (pm.LogNormal(name, -3.0, 2.0) for name in ("drift", "noise"))
    level = centred_walk(pm.Normal("start", 0.0, 10.0), drift, len(data["y"]))
    pm.Normal("y", level, noise, observed=data["y"])


def horseshoe(data: Data) -> None:
    width = data["x"].shape[1]
    tau, slab = pm.HalfCauchy("tau", 0.002), pm.InverseGamma("slab", 2.0, 8.0)
    spike = (tau * pm.HalfCauchy("local", 1.0, shape=width)) ** 2
    beta = pm.Normal("z", shape=width) * pt.sqrt(slab * spike / (slab + spike))
    pm.Normal("y", pt.dot(data["x"], beta), pm.HalfNormal("sigma", 2.0), observed=data["y"])


def bym2(data: Data) -> None:
    n = data["N"]
    beta0, sigma, rho = pm.Normal("beta0"), pm.HalfNormal("sigma", 1.0), pm.Beta("rho", 0.5, 0.5)
    theta, phi = pm.Normal("theta", shape=n), pm.Flat("phi", shape=n)
    pm.Potential("icar", -0.5 * (phi[data["node1"] - 1] - phi[data["node2"] - 1]) ** 2)
    pm.Potential("sum_to_zero", -0.5 * (phi.sum() / (0.001 * n)) ** 2)
    mixed = pt.sqrt(1 - rho) * theta + pt.sqrt(rho / data["scaling_factor"]) * phi
    poisson_log("y", np.log(data["E"]) + beta0 + sigma * mixed, data["y"])


def lsat(data: Data) -> None:
    answers = np.repeat(data["response"], np.diff(data["culm"], prepend=0), 0)
    alpha, beta = pm.Normal("alpha", 0.0, 100.0, shape=data["T"]), pm.HalfNormal("beta", 100.0)
    theta = pm.Normal("theta", shape=data["N"])
    logits = beta * theta[:, None] - alpha
    pm.Potential("r", answers * logits - pt.softplus(logits))


def irt_2pl(data: Data) -> None:
    sigma_theta, sigma_a, sigma_b = (pm.HalfCauchy(f"sigma_{k}", 2.0) for k in ("theta", "a", "b"))
    theta = noncentred("theta", 0.0, sigma_theta, data["J"])
    a = pm.Deterministic("a", pt.exp(sigma_a * pm.Normal("a_raw", shape=data["I"])))
    b = pm.Normal("b", pm.Normal("mu_b", 0.0, 5.0), sigma_b, shape=data["I"])
    pm.Bernoulli("y", logit_p=a[:, None] * (theta - b[:, None]), observed=data["y"])


def grsm(data: Data) -> None:
    def sums_to_zero(name, size):
        free = pm.Normal(name, 0.0, 3.0, shape=size - 1)
        pm.Potential(f"{name}_last", -0.5 * (free.sum() / 3.0) ** 2)
        return pt.concatenate([free, -free.sum()[None]])

    alpha = pm.LogNormal("alpha", 1.0, 1.0, shape=data["I"])
    beta, kappa = sums_to_zero("beta", data["I"]), sums_to_zero("kappa", 3)
    theta = noncentred("theta", pm.StudentT("mean", nu=3.0), 1.0, data["J"])
    item, person = data["ii"] - 1, data["jj"] - 1
    eta, cuts = alpha[item] * theta[person] - beta[item], pt.concatenate([[0.0], kappa.cumsum()])
    logits = np.arange(4.0)[:, None] * eta - cuts[:, None]
    pm.Potential("y", data["y"] * eta - cuts[data["y"]] - pt.logsumexp(logits, 0))
