"""The corpus in Pyro, as a user would first write it."""

import pyro
import pyro.distributions as dist
import torch
from torch.nn.functional import pad

from benchmarks.harness.jobs import Data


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


def election88(data: Data) -> None:
    beta = effects("beta", 0.0, 100.0, 5)
    black, female = data["black"], data["female"]
    logits = beta[0] + beta[1] * black + beta[2] * female + beta[3] * data["v_prev_full"]
    logits = logits + beta[4] * (female * black)
    for group in ("age", "edu", "age_edu", "state", "region_full"):
        scale = pyro.sample(f"sigma_{group}", dist.Uniform(0.0, 100.0))
        logits = logits + effects(group, 0.0, scale, data[f"n_{group}"])[data[group] - 1]
    observe("y", dist.Bernoulli(logits=logits), data["y"])


def seeds(data: Data) -> None:
    alpha = effects("alpha", 0.0, 1000.0, 4)
    tau = pyro.sample("tau", dist.Gamma(1e-3, 1e-3))
    b = effects("b", 0.0, 1 / tau.sqrt(), data["I"])
    x1, x2 = data["x1"], data["x2"]
    logits = alpha[0] + alpha[1] * x1 + alpha[2] * x2 + alpha[3] * x1 * x2 + b
    observe("n", dist.Binomial(data["N"], logits=logits), data["n"])


def surgical(data: Data) -> None:
    mu = pyro.sample("mu", dist.Normal(0.0, 1000.0))
    variance = pyro.sample("variance", dist.InverseGamma(1e-3, 1e-3))
    b = effects("b", mu, variance.sqrt(), data["N"])
    observe("r", dist.Binomial(data["n"], logits=b), data["r"])


def glmm_poisson(data: Data) -> None:
    alpha = pyro.sample("alpha", dist.Uniform(-20.0, 20.0))
    with pyro.plate("powers", 3):
        beta = pyro.sample("beta", dist.Uniform(-10.0, 10.0))
    sigma = pyro.sample("sigma", dist.Uniform(0.0, 5.0))
    eps, t = effects("eps", 0.0, sigma, data["n"]), data["year"]
    log_rate = alpha + beta[0] * t + beta[1] * t**2 + beta[2] * t**3 + eps
    observe("C", dist.Poisson(log_rate.exp()), data["C"])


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


def prophet(data: Data) -> None:
    k = pyro.sample("k", dist.Normal(0.0, 5.0))
    m = pyro.sample("m", dist.Normal(0.0, 5.0))
    with pyro.plate("changes", data["S"]):
        delta = pyro.sample("delta", dist.Laplace(0.0, data["tau"]))
    sigma = pyro.sample("sigma", dist.HalfNormal(0.5))
    beta = effects("beta", 0.0, real(data["sigmas"]), data["K"])
    hinges = (data["t"][:, None] - data["t_change"]).clamp(min=0)
    observe(
        "y", dist.Normal(m + k * data["t"] + hinges @ delta + data["X"] @ beta, sigma), data["y"]
    )


def losscurve(data: Data) -> None:
    omega = pyro.sample("omega", dist.LogNormal(0.0, 0.5))
    theta = pyro.sample("theta", dist.LogNormal(0.0, 0.5))
    mu = pyro.sample("mu", dist.Normal(0.0, 0.5))
    spread = pyro.sample("spread", dist.LogNormal(0.0, 0.5))
    noise = pyro.sample("noise", dist.LogNormal(0.0, 0.7))
    with pyro.plate("cohorts", data["n_cohort"]):
        ratio = pyro.sample("ratio", dist.LogNormal(mu, spread))
    growth = 1 - torch.exp(-((data["t_value"] / theta) ** omega))
    cohort = data["cohort_id"] - 1
    premium = data["premium"][cohort]
    observe(
        "loss",
        dist.Normal(ratio[cohort] * premium * growth[data["t_idx"] - 1], noise * premium),
        data["loss"],
    )


def dogs_hierarchical(data: Data) -> None:
    y = real(data["y"])
    a = pyro.sample("a", dist.Uniform(0.0, 1.0))
    b = pyro.sample("b", dist.Uniform(0.0, 1.0))
    shocks, escapes = y.cumsum(1) - y, (1 - y).cumsum(1) - (1 - y)
    pyro.sample("y", dist.Bernoulli(a**shocks * b**escapes).to_event(2), obs=y)


def dugongs(data: Data) -> None:
    alpha = pyro.sample("alpha", dist.Normal(0.0, 1000.0))
    beta = pyro.sample("beta", dist.Normal(0.0, 1000.0))
    decay = pyro.sample("decay", dist.Uniform(0.5, 1.0))
    tau = pyro.sample("tau", dist.Gamma(1e-4, 1e-4))
    observe("Y", dist.Normal(alpha - beta * decay ** data["x"], 1 / tau.sqrt()), data["Y"])


def bones(data: Data) -> None:
    theta = effects("theta", 0.0, 36.0, data["nChild"])
    for j in range(data["nInd"]):
        cuts = data["gamma"][j, : data["ncat"][j] - 1]
        grade, slope = data["grade"][:, j], data["delta"][j]
        graded = dist.OrderedLogistic(slope * theta, slope * cuts).mask(grade > 0)
        pyro.sample(f"grade_{j}", graded.to_event(1), obs=(grade - 1).clamp(min=0))


def hmm_drive_0(data: Data) -> None:
    theta = pyro.sample("theta", dist.Dirichlet(real(data["alpha"])).to_event(1))
    prior = dist.Normal(torch.tensor([0.0, 3.0]), 1.0)
    phi, lam = increasing("phi", prior, 2), increasing("lambda", prior, 2)
    emit = dist.Exponential(phi).log_prob(data["u"][:, None]) + dist.Exponential(lam).log_prob(
        data["v"][:, None]
    )
    forward, move = emit[0], theta.log()
    for t in range(1, data["N"]):
        forward = torch.logsumexp(forward[:, None] + move, 0) + emit[t]
    pyro.factor("likelihood", torch.logsumexp(forward, 0))


def soil(data: Data) -> None:
    k1, k2, a21, a12 = (pyro.sample(k, dist.HalfNormal(1.0)) for k in ("k1", "k2", "a21", "a12"))
    gamma = pyro.sample("gamma", dist.Beta(10.0, 1.0))
    sigma = pyro.sample("sigma", dist.HalfCauchy(1.0))
    flow = torch.stack([-k1, a12 * k2, a21 * k1, -k2]).reshape(2, 2)
    pools = torch.linalg.matrix_exp(data["ts"][:, None, None] * flow) @ torch.stack(
        [gamma, 1 - gamma]
    )
    observe("co2", dist.Normal(data["totalC_t0"] * (1 - pools.sum(-1)), sigma), data["eCO2mean"])


def sblrc(data: Data) -> None:
    beta = effects("beta", 0.0, 10.0, data["D"])
    sigma = pyro.sample("sigma", dist.HalfNormal(10.0))
    observe("y", dist.Normal(data["X"] @ beta, sigma), data["y"])


def radon_slopes(data: Data) -> None:
    sigma_y, sigma_a, sigma_b = (pyro.sample(f"sigma_{k}", dist.HalfNormal(1.0)) for k in "yab")
    mu_a, mu_b = (pyro.sample(f"mu_{k}", dist.Normal(0.0, 10.0)) for k in "ab")
    a, b = effects("a", mu_a, sigma_a, data["J"]), effects("b", mu_b, sigma_b, data["J"])
    county = data["county_idx"] - 1
    observe(
        "y", dist.Normal(a[county] + b[county] * data["floor_measure"], sigma_y), data["log_radon"]
    )
