"""The structured posteriors in Pyro, as a user would first write them."""

import pyro
import pyro.distributions as dist
import torch
from torch.nn.functional import pad

from benchmarks.harness.jobs import Data
from benchmarks.problems.structures import JITTER


def real(x):
    return x.to(torch.get_default_dtype())


def effects(name, loc, scale, size):
    with pyro.plate(f"{name}_plate", size):
        return pyro.sample(name, dist.Normal(loc, scale))


def observe(name, distribution, value):
    with pyro.plate(f"{name}_plate", len(value)):
        pyro.sample(name, distribution, obs=real(value))


def increasing(name, prior, size):
    """A positive, increasing vector whose density is ``prior``'s, sampled by its gaps."""
    gaps = pyro.sample(f"{name}_gaps", dist.HalfNormal(1.0).expand([size]).to_event(1).mask(False))
    value = gaps.cumsum(-1)
    pyro.factor(f"{name}_prior", prior.log_prob(value).sum())
    return value


def free_vector(name, size):
    return pyro.sample(name, dist.Normal(0.0, 1.0).expand([size]).to_event(1).mask(False))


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


def bym2(data: Data) -> None:
    n = data["N"]
    beta0 = pyro.sample("beta0", dist.Normal(0.0, 1.0))
    sigma = pyro.sample("sigma", dist.HalfNormal(1.0))
    rho = pyro.sample("rho", dist.Beta(0.5, 0.5))
    theta, phi = effects("theta", 0.0, 1.0, n), free_vector("phi", n)
    pyro.factor("icar", -0.5 * ((phi[data["node1"] - 1] - phi[data["node2"] - 1]) ** 2).sum())
    pyro.factor("sum_to_zero", dist.Normal(0.0, 0.001 * n).log_prob(phi.sum()))
    mixed = (1 - rho).sqrt() * theta + (rho / data["scaling_factor"]).sqrt() * phi
    observe("y", dist.Poisson(data["E"] * (beta0 + sigma * mixed).exp()), data["y"])


def hierarchical_gp(data: Data) -> None:
    n = data["N_years"]
    total = pyro.sample("total", dist.Gamma(3.0, 3.0))
    var = 17 * total * pyro.sample("shares", dist.Dirichlet(torch.full((17,), 2.0)))
    mu = pyro.sample("mu", dist.Normal(0.5, 0.5))
    length = pyro.sample(
        "length", dist.Weibull(torch.tensor([8.0, 8.0, 3.0, 3.0]), 30.0).to_event(1)
    )
    year = effects("year", 0.0, var[0].sqrt(), data["N_years_obs"])
    region = effects("region", 0.0, var[1].sqrt(), data["N_regions"])
    state = effects("state", 0.0, var[2:12].sqrt()[data["state_region_ind"] - 1], data["N_states"])
    t = real(torch.arange(n))

    def curves(name, k, size):
        kernel = sum(
            var[12 + j] * (-0.5 * ((t[:, None] - t) / length[j]) ** 2).exp() for j in (k, k + 2)
        )
        with pyro.plate(f"{name}_plate", size):
            return pyro.sample(
                name, dist.MultivariateNormal(torch.zeros(n), kernel + 1e-6 * torch.eye(n))
            )

    gp_region, gp_state = (
        curves("gp_region", 0, data["N_regions"]),
        curves("gp_state", 1, data["N_states"]),
    )
    y, r, s = (data[f"{k}_ind"] - 1 for k in ("year", "region", "state"))
    loc = mu + year[y] + region[r] + state[s] + gp_region[r, y] + gp_state[s, y]
    observe("y", dist.Normal(loc, var[16].sqrt()), data["y"])


def uk_drivers(data: Data) -> None:
    """Without posteriordb's box around the level."""
    n = data["n"]
    sigma = increasing("sigma", dist.StudentT(4.0, 0.0, 1.0), 3)
    beta = effects("beta", 0.0, 10.0, 2)
    level, season = free_vector("level", n), free_vector("season", n)
    wide = dist.Normal(0.0, 10.0)
    pyro.factor("start", wide.log_prob(level[0]) + wide.log_prob(season[:11]).sum())
    pyro.factor("walk", dist.Normal(level[:-1], sigma[1]).log_prob(level[1:]).sum())
    pyro.factor("cycle", dist.Normal(0.0, sigma[0]).log_prob(season.unfold(0, 12, 1).sum(-1)).sum())
    loc = level + season + beta[0] * data["x"] + beta[1] * data["w"]
    observe("y", dist.Normal(loc, sigma[2]), data["y"])


def lsat(data: Data) -> None:
    counts = torch.diff(data["culm"], prepend=torch.tensor([0]))
    answers = real(data["response"].repeat_interleave(counts, 0))
    alpha = effects("alpha", 0.0, 100.0, data["T"])
    beta = pyro.sample("beta", dist.HalfNormal(100.0))
    with pyro.plate("students", data["N"]):
        theta = pyro.sample("theta", dist.Normal(0.0, 1.0))
        pyro.sample(
            "r", dist.Bernoulli(logits=beta * theta[:, None] - alpha).to_event(1), obs=answers
        )


def irt_2pl(data: Data) -> None:
    sigma_theta = pyro.sample("sigma_theta", dist.HalfCauchy(2.0))
    sigma_a = pyro.sample("sigma_a", dist.HalfCauchy(2.0))
    sigma_b = pyro.sample("sigma_b", dist.HalfCauchy(2.0))
    mu_b = pyro.sample("mu_b", dist.Normal(0.0, 5.0))
    theta = effects("theta", 0.0, sigma_theta, data["J"])
    with pyro.plate("items", data["I"]):
        a = pyro.sample("a", dist.LogNormal(0.0, sigma_a))
        b = pyro.sample("b", dist.Normal(mu_b, sigma_b))
        logits = a[:, None] * (theta - b[:, None])
        pyro.sample("y", dist.Bernoulli(logits=logits).to_event(1), obs=real(data["y"]))


def grsm(data: Data) -> None:
    def sums_to_zero(name, size):
        free = effects(name, 0.0, 3.0, size - 1)
        pyro.factor(f"{name}_last", dist.Normal(0.0, 3.0).log_prob(free.sum()))
        return torch.cat([free, -free.sum(0, keepdim=True)])

    with pyro.plate("items", data["I"]):
        alpha = pyro.sample("alpha", dist.LogNormal(1.0, 1.0))
    beta, kappa = sums_to_zero("beta", data["I"]), sums_to_zero("kappa", 3)
    mean = pyro.sample("mean", dist.StudentT(3.0, 0.0, 1.0))
    theta = effects("theta", mean, 1.0, data["J"])
    item, person = data["ii"] - 1, data["jj"] - 1
    steps = (alpha[item] * theta[person] - beta[item])[:, None] - kappa
    with pyro.plate("answers", data["N"]):
        pyro.sample("y", dist.Categorical(logits=pad(steps, (1, 0)).cumsum(-1)), obs=data["y"])
