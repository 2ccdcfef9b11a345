"""Logistic regression under the Fisher metric, with RMHMC and both forms of MMALA.

The metric is XᵀΛX plus the prior's precision, as in Girolami and Calderhead (2011), and is derived
from the model. The simulated features are correlated and of very different scales, and are left so.
"""

import argparse
import time
from collections.abc import Sequence

import pyro
import pyro.distributions as dist
import torch
from matplotlib.figure import Figure
from pyro.infer.autoguide import init_to_feasible
from pyro.ops.stats import autocorrelation

from pyro_riemann import MMALA, RMHMC, ParallelMCMC


def model(features: torch.Tensor, labels: torch.Tensor) -> None:
    rows, columns = features.shape
    weights = pyro.sample("weights", dist.Normal(torch.zeros(columns), 10.0).to_event(1))
    with pyro.plate("rows", rows):
        pyro.sample("labels", dist.Bernoulli(logits=features @ weights), obs=labels)


def simulate(rows: int, columns: int) -> tuple[torch.Tensor, torch.Tensor]:
    scales = torch.logspace(-1, 1, columns)
    features = (0.5 * torch.randn(rows, columns) + torch.randn(rows, 1)) * scales
    return features, dist.Bernoulli(
        logits=features @ (0.5 * torch.randn(columns) / scales)
    ).sample()


def main(argv: Sequence[str] | None = None) -> list[ParallelMCMC]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="take a few draws on little data")
    parser.add_argument(
        "--output", default="logistic_regression.png", help="where to save the figure"
    )
    options = parser.parse_args(argv)
    torch.set_default_dtype(torch.float64)
    pyro.set_rng_seed(0)

    rows, columns, warmup, draws = (50, 3, 200, 1500) if options.quick else (500, 8, 1000, 5000)
    data = simulate(rows, columns)
    kernels = {
        "RMHMC": RMHMC(model, metric="fisher", init_strategy=init_to_feasible),
        "MMALA": MMALA(model, metric="fisher", init_strategy=init_to_feasible),
        "simplified MMALA": MMALA(
            model, metric="fisher", init_strategy=init_to_feasible, simplified=True
        ),
    }

    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes = figure.subplots()
    lines = [f"{f'{draws} draws':20}least ESS  acceptance  seconds"]
    runs = []
    for name, kernel in kernels.items():
        mcmc = ParallelMCMC(kernel, draws, warmup, disable_progbar=options.quick)
        began = time.perf_counter()
        mcmc.run(*data)
        seconds = time.perf_counter() - began
        runs.append(mcmc)
        diagnostics = mcmc.diagnostics()
        least, slowest = diagnostics["weights"]["n_eff"].min(0)
        acceptance = diagnostics["acceptance rate"]["chain 0"]
        lines.append(f"{name:20}{least:9.0f}{acceptance:12.2f}{seconds:9.1f}")
        axes.plot(autocorrelation(mcmc.get_samples()["weights"][:, slowest])[:30], label=name)
    print(*lines, sep="\n")
    axes.set(xlabel="lag", ylabel="autocorrelation of the slowest weight")
    axes.legend()
    figure.savefig(options.output, dpi=150)
    print(f"Saved {options.output}")
    return runs


if __name__ == "__main__":
    main()
