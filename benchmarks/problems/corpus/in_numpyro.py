"""The corpus in NumPyro, non-centred where the data inform the effects weakly."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import lax
from jax.nn import log_sigmoid, logsumexp
from numpyro import deterministic, factor, sample
from numpyro.distributions import constraints

from benchmarks.harness.jobs import Data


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


def increasing(name, prior, size):
    value = sample(f"{name}_gaps", flat(constraints.positive, (size,))).cumsum()
    factor(f"{name}_prior", prior.log_prob(value))
    return value


def poisson_log(name, log_rate, counts):
    factor(name, counts * log_rate - jnp.exp(log_rate))


def election88(data: Data) -> None:
    beta = sample("beta", dist.Normal(0.0, 100.0).expand([5]))
    black, female = data["black"], data["female"]
    logits = beta @ np.stack(
        [np.ones(data["N"]), black, female, data["v_prev_full"], female * black]
    )
    for group in ("age", "edu", "age_edu", "state", "region_full"):
        scale = sample(f"sigma_{group}", dist.Uniform(0.0, 100.0))
        logits += normal_effects(group, 0.0, scale, data[f"n_{group}"], False)[data[group] - 1]
    sample("y", dist.BernoulliLogits(logits), obs=data["y"])


def seeds(data: Data) -> None:
    alpha = sample("alpha", dist.Normal(0.0, 1000.0).expand([4]))
    b = normal_effects("b", 0.0, sample("tau", dist.Gamma(1e-3, 1e-3)) ** -0.5, data["I"], False)
    x1, x2 = data["x1"], data["x2"]
    logits = alpha @ np.stack([np.ones(data["I"]), x1, x2, x1 * x2]) + b
    sample("n", dist.BinomialLogits(logits, data["N"]), obs=data["n"])


def surgical(data: Data) -> None:
    mu = sample("mu", dist.Normal(0.0, 1000.0))
    variance = sample("variance", dist.InverseGamma(1e-3, 1e-3))
    b = normal_effects("b", mu, jnp.sqrt(variance), data["N"], False)
    sample("r", dist.BinomialLogits(b, data["n"]), obs=data["r"])


def glmm_poisson(data: Data) -> None:
    alpha = sample("alpha", dist.Uniform(-20.0, 20.0))
    beta = sample("beta", dist.Uniform(-10.0, 10.0).expand([3]))
    eps = normal_effects("eps", 0.0, sample("sigma", dist.Uniform(0.0, 5.0)), data["n"], False)
    poisson_log("C", alpha + (data["year"][:, None] ** np.arange(1, 4)) @ beta + eps, data["C"])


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


def hierarchical_gp(data: Data) -> None:
    n = data["N_years"]
    var = (
        17
        * sample("total", dist.Gamma(3.0, 3.0))
        * sample("shares", dist.Dirichlet(np.full(17, 2.0)))
    )
    mu, sd = sample("mu", dist.Normal(0.5, 0.5)), jnp.sqrt(var)
    length = sample("length", dist.Weibull(np.array([8.0, 8.0, 3.0, 3.0]), 30.0))
    year = normal_effects("year", 0.0, sd[0], data["N_years_obs"], False)
    region = normal_effects("region", 0.0, sd[1], data["N_regions"], False)
    state = normal_effects(
        "state", 0.0, sd[2:12][data["state_region_ind"] - 1], data["N_states"], False
    )
    gaps = np.arange(n)[:, None] - np.arange(n)

    def curves(name, k, size):
        kernel = sum(var[12 + j] * jnp.exp(-0.5 * (gaps / length[j]) ** 2) for j in (k, k + 2))
        return correlated_effects(name, 0.0, jnp.linalg.cholesky(kernel + 1e-6 * np.eye(n)), size)

    gp_region, gp_state = (
        curves("gp_region", 0, data["N_regions"]),
        curves("gp_state", 1, data["N_states"]),
    )
    y, r, s = (data[f"{k}_ind"] - 1 for k in ("year", "region", "state"))
    loc = mu + year[y] + region[r] + state[s] + gp_region[r, y] + gp_state[s, y]
    sample("y", dist.Normal(loc, sd[16]), obs=data["y"])


def uk_drivers(data: Data, centred: bool = True) -> None:
    n = data["n"]
    sigma = increasing("sigma", dist.StudentT(4.0), 3)
    beta = sample("beta", dist.Normal(0.0, 10.0).expand([2]))
    level = sample("level", flat(constraints.real, (n,)))
    factor("start", dist.Normal(0.0, 10.0).log_prob(level[0]))
    factor("walk", dist.Normal(level[:-1], sigma[1]).log_prob(level[1:]))
    if centred:
        season = sample("season", flat(constraints.real, (n,)))
        factor("first", dist.Normal(0.0, 10.0).log_prob(season[:11]))
        factor(
            "cycle", dist.Normal(0.0, sigma[0]).log_prob(jnp.convolve(season, np.ones(12), "valid"))
        )
    else:
        first = sample("first_raw", dist.Normal(0.0, 10.0).expand([11]))
        shocks = sigma[0] * sample("season_raw", dist.Normal().expand([n - 11]))
        # Sums of twelve are the shocks, so each month is a random walk in their differences.
        steps = jnp.concatenate([first, jnp.diff(shocks, prepend=first.sum()[None])])
        season = deterministic("season", steps.reshape(-1, 12).cumsum(0).ravel())
    loc = level + season + beta[0] * data["x"] + beta[1] * data["w"]
    sample("y", dist.Normal(loc, sigma[2]), obs=data["y"])


def prophet(data: Data) -> None:
    k, m = (sample(name, dist.Normal(0.0, 5.0)) for name in "km")
    delta = sample("delta", dist.Laplace(0.0, data["tau"]).expand([data["S"]]))
    sigma = sample("sigma", dist.HalfNormal(0.5))
    beta = sample("beta", dist.Normal(0.0, 1.0 * data["sigmas"]))
    hinges = (data["t"][:, None] - data["t_change"]).clip(0)
    sample(
        "y",
        dist.Normal(m + k * data["t"] + hinges @ delta + data["X"] @ beta, sigma),
        obs=data["y"],
    )


def losscurve(data: Data) -> None:
    omega, theta, spread = (
        sample(k, dist.LogNormal(0.0, 0.5)) for k in ("omega", "theta", "spread")
    )
    mu, noise = sample("mu", dist.Normal(0.0, 0.5)), sample("noise", dist.LogNormal(0.0, 0.7))
    ratio = sample("ratio", dist.LogNormal(mu, spread).expand([data["n_cohort"]]))
    growth = -jnp.expm1(-((data["t_value"] / theta) ** omega))
    cohort = data["cohort_id"] - 1
    sample(
        "loss",
        dist.Normal(ratio[cohort] * growth[data["t_idx"] - 1], noise),
        obs=data["loss"] / data["premium"][cohort],
    )


def dogs_hierarchical(data: Data) -> None:
    y = data["y"]
    a, b = (sample(k, dist.Uniform()) for k in "ab")
    shocks, escapes = y.cumsum(1) - y, (1 - y).cumsum(1) - (1 - y)
    log_p = shocks[:, 1:] * jnp.log(a) + escapes[:, 1:] * jnp.log(b)  # the first trial is certain
    sample("y", dist.BernoulliProbs(jnp.exp(log_p)), obs=y[:, 1:])


def dugongs(data: Data) -> None:
    alpha, beta = (sample(k, dist.Normal(0.0, 1000.0)) for k in ("alpha", "beta"))
    decay, tau = sample("decay", dist.Uniform(0.5, 1.0)), sample("tau", dist.Gamma(1e-4, 1e-4))
    sample("Y", dist.Normal(alpha - beta * decay ** data["x"], tau**-0.5), obs=data["Y"])


def bones(data: Data) -> None:
    theta = sample("theta", dist.Normal(0.0, 36.0).expand([data["nChild"]]))
    child, item = np.nonzero(data["grade"] > 0)
    grade, slope = data["grade"][child, item], data["delta"][item]
    cuts = np.pad(data["gamma"], ((0, 0), (1, 1)))
    low = np.where(grade == 1, -1e3, cuts[item, grade - 1])
    high = np.where(grade == data["ncat"][item], 1e3, cuts[item, grade])
    # A difference of two sigmoids is, up to a constant, a product of two.
    factor(
        "grade",
        log_sigmoid(slope * (theta[child] - low)) + log_sigmoid(slope * (high - theta[child])),
    )


def hmm_drive_0(data: Data) -> None:
    move = jnp.log(sample("theta", dist.Dirichlet(1.0 * data["alpha"])))
    prior = dist.Normal(np.array([0.0, 3.0]), 1.0)
    phi, lam = increasing("phi", prior, 2), increasing("lambda", prior, 2)
    emit = dist.Exponential(phi).log_prob(data["u"][:, None]) + dist.Exponential(lam).log_prob(
        data["v"][:, None]
    )
    forward, _ = lax.scan(
        lambda f, e: (logsumexp(f[:, None] + move, 0) + e, None), emit[0], emit[1:]
    )
    factor("likelihood", logsumexp(forward))


def soil(data: Data) -> None:
    k1, k2, a21, a12 = (sample(k, dist.HalfNormal(1.0)) for k in ("k1", "k2", "a21", "a12"))
    gamma, sigma = sample("gamma", dist.Beta(10.0, 1.0)), sample("sigma", dist.HalfCauchy(1.0))
    # The flow's eigenvalues are mid +- gap, so the carbon left is a sum of two exponentials.
    mid, gap = -(k1 + k2) / 2, jnp.sqrt((k1 - k2) ** 2 / 4 + a12 * a21 * k1 * k2)
    rate = gamma * k1 * (a21 - 1) + (1 - gamma) * k2 * (a12 - 1)
    weight = 0.5 + (rate - mid) / (2 * gap)
    left = weight * jnp.exp((mid + gap) * data["ts"]) + (1 - weight) * jnp.exp(
        (mid - gap) * data["ts"]
    )
    sample("co2", dist.Normal(data["totalC_t0"] * (1 - left), sigma), obs=data["eCO2mean"])


def sblrc(data: Data) -> None:
    beta = sample("beta", dist.Normal(0.0, 10.0).expand([data["D"]]))
    sample(
        "y", dist.Normal(data["X"] @ beta, sample("sigma", dist.HalfNormal(10.0))), obs=data["y"]
    )


def radon_slopes(data: Data) -> None:
    sigma_y, sigma_a, sigma_b = (sample(f"sigma_{k}", dist.HalfNormal(1.0)) for k in "yab")
    mu_a, mu_b = (sample(f"mu_{k}", dist.Normal(0.0, 10.0)) for k in "ab")
    a = normal_effects("a", mu_a, sigma_a, data["J"], False)
    b = normal_effects("b", mu_b, sigma_b, data["J"], False)
    county = data["county_idx"] - 1
    sample(
        "y",
        dist.Normal(a[county] + b[county] * data["floor_measure"], sigma_y),
        obs=data["log_radon"],
    )
