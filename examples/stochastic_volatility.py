"""Stochastic volatility: the log variance of each day's return follows an AR(1) process.

The model is written in its natural, centred form, in which the size of the shocks sets the scale
of hundreds of latents. The returns are simulated with the parameters of Girolami and Calderhead
(2011).
"""

import argparse
import math
from collections.abc import Sequence

import pyro
import pyro.distributions as dist
import torch
from matplotlib.figure import Figure

from pyro_riemann import RMHMC, ParallelMCMC

TRUTH = {"scale": 0.65, "persistence": 0.98, "shock": 0.15}


def model(returns: torch.Tensor) -> None:
    scale = pyro.sample("scale", dist.LogNormal(0.0, 1.0))
    persistence = pyro.sample("persistence", dist.Beta(20.0, 1.5))
    shock = pyro.sample("shock", dist.HalfNormal(0.5))
    # The masked site only declares the path. The next two give its density, without a Python loop.
    path = pyro.sample("path", dist.Normal(torch.zeros(len(returns)), 1.0).to_event(1).mask(False))
    pyro.sample("first", dist.Normal(0.0, shock / (1 - persistence**2).sqrt()), obs=path[0])
    pyro.sample("later", dist.Normal(persistence * path[:-1], shock).to_event(1), obs=path[1:])
    pyro.sample("returns", dist.Normal(0.0, scale * (path / 2).exp()).to_event(1), obs=returns)


def simulate_volatility(days: int) -> torch.Tensor:
    path = TRUTH["shock"] * torch.randn(days)
    path[0] /= math.sqrt(1 - TRUTH["persistence"] ** 2)
    for day in range(1, days):
        path[day] += TRUTH["persistence"] * path[day - 1]
    return TRUTH["scale"] * (path / 2).exp()


def main(argv: Sequence[str] | None = None) -> ParallelMCMC:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="take a few draws on a short series")
    parser.add_argument(
        "--output", default="stochastic_volatility.png", help="where to save the figure"
    )
    options = parser.parse_args(argv)
    torch.set_default_dtype(torch.float64)
    pyro.set_rng_seed(0)

    days, warmup, draws = (30, 300, 1000) if options.quick else (1000, 1000, 2000)
    volatility = simulate_volatility(days)
    returns = volatility * torch.randn(days)
    mcmc = ParallelMCMC(RMHMC(model), draws, warmup, disable_progbar=options.quick)
    mcmc.run(returns)
    samples, diagnostics = mcmc.get_samples(), mcmc.diagnostics()

    print(f"metric: {diagnostics['metric']['chain 0']}")
    print("               truth    mean      sd     ESS")
    for site, truth in TRUTH.items():
        values, effective = samples[site], diagnostics[site]["n_eff"]
        print(f"{site:12}{truth:8.3f}{values.mean():8.3f}{values.std():8.3f}{effective:8.0f}")

    inferred = samples["scale"][:, None] * (samples["path"] / 2).exp()
    low, median, high = inferred.quantile(torch.tensor([0.05, 0.5, 0.95]), dim=0)
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.plot(returns.abs(), ".", color="0.7", markersize=3, label="absolute return")
    axes.fill_between(range(days), low, high, alpha=0.3, label="90% interval")
    axes.plot(median, label="posterior median")
    axes.plot(volatility, "k", linewidth=1, label="truth")
    axes.set(xlabel="day", ylabel="volatility")
    axes.legend()
    figure.savefig(options.output, dpi=150)
    print(f"Saved {options.output}")
    return mcmc


if __name__ == "__main__":
    main()
