"""The corpus in PyMC, in the same forms as for NumPyro."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from benchmarks.harness.jobs import Data


def noncentred(name, loc, scale, size):
    return pm.Deterministic(name, loc + scale * pm.Normal(f"{name}_raw", shape=size))


def poisson_log(name, log_rate, counts):
    pm.Potential(name, counts * log_rate - pt.exp(log_rate))


def normal_term(name, value, loc, scale):
    pm.Potential(name, pm.logp(pm.Normal.dist(loc, scale), value))


def increasing(name, prior, size):
    value = pm.HalfFlat(f"{name}_gaps", shape=size, initval=np.ones(size)).cumsum()
    pm.Potential(f"{name}_prior", pm.logp(prior, value))
    return value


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


def election88(data: Data) -> None:
    black, female = data["black"], data["female"]
    columns = np.stack([np.ones(data["N"]), black, female, data["v_prev_full"], female * black])
    logits = pm.Normal("beta", 0.0, 100.0, shape=5) @ columns
    for group in ("age", "edu", "age_edu", "state", "region_full"):
        scale = pm.Uniform(f"sigma_{group}", 0.0, 100.0, initval=0.5)
        logits += noncentred(group, 0.0, scale, data[f"n_{group}"])[data[group] - 1]
    pm.Potential("y", data["y"] * logits - pt.softplus(logits))


def binomial_logit(name, logits, trials, successes):
    pm.Potential(name, successes * logits - trials * pt.softplus(logits))


def seeds(data: Data) -> None:
    x1, x2 = data["x1"], data["x2"]
    alpha = pm.Normal("alpha", 0.0, 1000.0, shape=4)
    b = noncentred("b", 0.0, pm.Gamma("tau", 1e-3, 1e-3) ** -0.5, data["I"])
    logits = alpha @ np.stack([np.ones(data["I"]), x1, x2, x1 * x2]) + b
    binomial_logit("n", logits, data["N"], data["n"])


def surgical(data: Data) -> None:
    mu, variance = pm.Normal("mu", 0.0, 1000.0), pm.InverseGamma("variance", 1e-3, 1e-3, initval=1)
    binomial_logit("r", noncentred("b", mu, pt.sqrt(variance), data["N"]), data["n"], data["r"])


def glmm_poisson(data: Data) -> None:
    alpha, beta = pm.Uniform("alpha", -20.0, 20.0), pm.Uniform("beta", -10.0, 10.0, shape=3)
    eps = noncentred("eps", 0.0, pm.Uniform("sigma", 0.0, 5.0), data["n"])
    powers = data["year"][:, None] ** np.arange(1, 4)
    poisson_log("C", alpha + pt.dot(powers, beta) + eps, data["C"])


def hierarchical_gp(data: Data) -> None:
    n = data["N_years"]
    var = 17 * pm.Gamma("total", 3.0, 3.0) * pm.Dirichlet("shares", np.full(17, 2.0))
    mu, sd = pm.Normal("mu", 0.5, 0.5), pt.sqrt(var)
    length = pm.Weibull("length", 30.0, np.array([8.0, 8.0, 3.0, 3.0]))
    year = noncentred("year", 0.0, sd[0], data["N_years_obs"])
    region = noncentred("region", 0.0, sd[1], data["N_regions"])
    state = noncentred("state", 0.0, sd[2:12][data["state_region_ind"] - 1], data["N_states"])
    gaps = np.arange(n)[:, None] - np.arange(n)

    def curves(name, k, size):
        kernel = sum(var[12 + j] * pt.exp(-0.5 * (gaps / length[j]) ** 2) for j in (k, k + 2))
        root = pt.linalg.cholesky(kernel + 1e-6 * np.eye(n))
        return pm.Deterministic(name, pm.Normal(f"{name}_raw", shape=(size, n)) @ root.T)

    y, r, s = (data[f"{k}_ind"] - 1 for k in ("year", "region", "state"))
    loc = mu + year[y] + region[r] + state[s] + curves("gp_region", 0, data["N_regions"])[r, y]
    pm.Normal("y", loc + curves("gp_state", 1, data["N_states"])[s, y], sd[16], observed=data["y"])


def uk_drivers(data: Data) -> None:
    n, sigma = data["n"], increasing("sigma", pm.StudentT.dist(nu=4.0), 3)
    beta = pm.Normal("beta", 0.0, 10.0, shape=2)
    level, season = pm.Flat("level", shape=n), pm.Flat("season", shape=n)
    normal_term("start", pt.concatenate([level[:1], season[:11]]), 0.0, 10.0)
    normal_term("walk", level[1:], level[:-1], sigma[1])
    totals = pt.concatenate([[0.0], season.cumsum()])
    normal_term("cycle", totals[12:] - totals[:-12], 0.0, sigma[0])
    loc = level + season + beta[0] * data["x"] + beta[1] * data["w"]
    pm.Normal("y", loc, sigma[2], observed=data["y"])


def prophet(data: Data) -> None:
    k, m = (pm.Normal(name, 0.0, 5.0) for name in "km")
    delta = pm.Laplace("delta", 0.0, data["tau"], shape=data["S"])
    beta = pm.Normal("beta", 0.0, 1.0 * data["sigmas"])
    hinges = (data["t"][:, None] - data["t_change"]).clip(0)
    loc = m + k * data["t"] + pt.dot(hinges, delta) + pt.dot(data["X"], beta)
    pm.Normal("y", loc, pm.HalfNormal("sigma", 0.5), observed=data["y"])


def losscurve(data: Data) -> None:
    omega, theta, spread = (pm.LogNormal(k, 0.0, 0.5) for k in ("omega", "theta", "spread"))
    mu, noise = pm.Normal("mu", 0.0, 0.5), pm.LogNormal("noise", 0.0, 0.7)
    ratio = pm.LogNormal("ratio", mu, spread, shape=data["n_cohort"])
    growth, cohort = -pt.expm1(-((data["t_value"] / theta) ** omega)), data["cohort_id"] - 1
    shares = data["loss"] / data["premium"][cohort]
    pm.Normal("loss", ratio[cohort] * growth[data["t_idx"] - 1], noise, observed=shares)


def dogs_hierarchical(data: Data) -> None:
    y, (a, b) = data["y"], (pm.Uniform(k) for k in "ab")
    shocks, escapes = y.cumsum(1) - y, (1 - y).cumsum(1) - (1 - y)
    log_p = shocks[:, 1:] * pt.log(a) + escapes[:, 1:] * pt.log(b)
    pm.Bernoulli("y", pt.exp(log_p), observed=y[:, 1:])


def dugongs(data: Data) -> None:
    alpha, beta = (pm.Normal(k, 0.0, 1000.0) for k in ("alpha", "beta"))
    decay, tau = pm.Uniform("decay", 0.5, 1.0), pm.Gamma("tau", 1e-4, 1e-4)
    pm.Normal("Y", alpha - beta * decay ** data["x"], tau**-0.5, observed=data["Y"])


def bones(data: Data) -> None:
    theta = pm.Normal("theta", 0.0, 36.0, shape=data["nChild"])
    child, item = np.nonzero(data["grade"] > 0)
    grade, slope = data["grade"][child, item], data["delta"][item]
    cuts = np.pad(data["gamma"], ((0, 0), (1, 1)))
    low = np.where(grade == 1, -1e3, cuts[item, grade - 1])
    high = np.where(grade == data["ncat"][item], 1e3, cuts[item, grade])
    gaps = low - theta[child], theta[child] - high
    pm.Potential("grade", -sum(pt.softplus(slope * gap) for gap in gaps))


def hmm_drive_0(data: Data) -> None:
    move, prior = pm.Dirichlet("theta", 1.0 * data["alpha"]), pm.Normal.dist([0.0, 3.0], 1.0)
    phi, lam = increasing("phi", prior, 2), increasing("lambda", prior, 2)
    emit = pt.log(phi * lam) - phi * data["u"][:, None] - lam * data["v"][:, None]

    def step(seen, forward, log_move):
        return pt.logsumexp(forward[:, None] + log_move, 0) + seen

    forward = pytensor.scan(step, [emit[1:]], [emit[0]], [pt.log(move)], return_updates=False)
    pm.Potential("likelihood", pt.logsumexp(forward[-1]))


def soil(data: Data) -> None:
    k1, k2, a21, a12 = (pm.HalfNormal(k, 1.0) for k in ("k1", "k2", "a21", "a12"))
    gamma, sigma, t = pm.Beta("gamma", 10.0, 1.0), pm.HalfCauchy("sigma", 1.0), data["ts"]
    mid, gap = -(k1 + k2) / 2, pt.sqrt((k1 - k2) ** 2 / 4 + a12 * a21 * k1 * k2)
    rate = gamma * k1 * (a21 - 1) + (1 - gamma) * k2 * (a12 - 1)
    weight = 0.5 + (rate - mid) / (2 * gap)
    left = weight * pt.exp((mid + gap) * t) + (1 - weight) * pt.exp((mid - gap) * t)
    pm.Normal("co2", data["totalC_t0"] * (1 - left), sigma, observed=data["eCO2mean"])


def sblrc(data: Data) -> None:
    beta = pm.Normal("beta", 0.0, 10.0, shape=data["D"])
    pm.Normal("y", pt.dot(data["X"], beta), pm.HalfNormal("sigma", 10.0), observed=data["y"])


def radon_slopes(data: Data) -> None:
    sigma_y, sigma_a, sigma_b = (pm.HalfNormal(f"sigma_{k}", 1.0) for k in "yab")
    a = noncentred("a", pm.Normal("mu_a", 0.0, 10.0), sigma_a, data["J"])
    b = noncentred("b", pm.Normal("mu_b", 0.0, 10.0), sigma_b, data["J"])
    county = data["county_idx"] - 1
    loc = a[county] + b[county] * data["floor_measure"]
    pm.Normal("y", loc, sigma_y, observed=data["log_radon"])
