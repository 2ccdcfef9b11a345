"""Centred eight schools: RMHMC beside Pyro's NUTS, against the exact posterior.

When the spread of the schools, tau, is small, their effects are squeezed into a narrow neck that
a constant metric cannot enter. The data are from Rubin (1981), "Estimation in parallel randomized
experiments". Nearly all of the running time is NUTS's.
"""

import argparse
import time
from collections.abc import Sequence

import pyro
import pyro.distributions as dist
import torch
from matplotlib.figure import Figure
from pyro.infer import MCMC, NUTS
from pyro.ops.stats import effective_sample_size

from pyro_riemann import RMHMC

EFFECTS = torch.tensor([28, 8, -3, 7, -1, 1, 18, 12], dtype=torch.float64)
ERRORS = torch.tensor([15, 10, 16, 11, 9, 11, 10, 18], dtype=torch.float64)
PRIOR_SCALE = 5.0


def model() -> None:
    mu = pyro.sample("mu", dist.Normal(0.0, PRIOR_SCALE))
    tau = pyro.sample("tau", dist.HalfCauchy(PRIOR_SCALE))
    with pyro.plate("schools", 8):
        theta = pyro.sample("theta", dist.Normal(mu, tau))
        pyro.sample("effect", dist.Normal(theta, ERRORS), obs=EFFECTS)


def exact_posterior() -> tuple[torch.Tensor, torch.Tensor]:
    """Values of tau and their probabilities. Given tau, mu and theta integrate out exactly."""
    tau = torch.linspace(-12, 7, 20001).exp()
    covariance = torch.diag_embed(ERRORS**2 + tau[:, None] ** 2) + PRIOR_SCALE**2
    likelihood = dist.MultivariateNormal(torch.zeros(8), covariance).log_prob(EFFECTS)
    return tau, (likelihood + dist.HalfCauchy(PRIOR_SCALE).log_prob(tau) + tau.log()).softmax(0)


def describe(tau: torch.Tensor, weights: torch.Tensor) -> str:
    mean = weights @ tau
    sd = (weights @ (tau - mean) ** 2).sqrt()
    return f"{mean:8.2f}{sd:8.2f}{weights[tau < 0.5].sum():14.3f}"


def main(argv: Sequence[str] | None = None) -> MCMC:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="take only a few draws")
    parser.add_argument("--output", default="eight_schools.png", help="where to save the figure")
    options = parser.parse_args(argv)
    torch.set_default_dtype(torch.float64)
    pyro.set_rng_seed(0)

    if options.quick:
        runs = {"NUTS": (NUTS(model, max_tree_depth=4), 20, 20), "RMHMC": (RMHMC(model), 200, 500)}
    else:
        runs = {"NUTS": (NUTS(model), 300, 1000), "RMHMC": (RMHMC(model), 1000, 4000)}

    grid, weights = exact_posterior()
    rows = [f"{'exact':6}{describe(grid, weights)}"]
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, (name, (kernel, warmup, draws)) in zip(panels, runs.items(), strict=True):
        mcmc = MCMC(kernel, draws, warmup, disable_progbar=options.quick)
        start = time.perf_counter()
        mcmc.run()
        seconds = time.perf_counter() - start
        tau = mcmc.get_samples()["tau"]
        divergences = len(mcmc.diagnostics()["divergences"]["chain 0"])
        effective = effective_sample_size(tau.log()[None])
        rows.append(
            f"{name:6}{describe(tau, torch.ones(draws) / draws)}"
            f"{draws:8}{effective:14.0f}{divergences:13}{seconds:9.1f}"
        )
        axes.hist(tau.log().numpy(), bins=50, range=(-6, 4), density=True, alpha=0.6, label="draws")
        axes.plot(grid.log(), weights / grid.log().diff().mean(), "k", label="exact")
        axes.set(title=f"{name}, {draws:,} draws", xlabel="log tau", xlim=(-6, 4))
        axes.legend()
    panels[0].set_ylabel("posterior density")

    print("tau       mean      sd  P(tau < 0.5)   draws  ESS(log tau)  divergences  seconds")
    print(*rows, sep="\n")
    figure.savefig(options.output, dpi=150)
    print(f"Saved {options.output}")
    return mcmc


if __name__ == "__main__":
    main()
