"""A log-Gaussian Cox process on a 32 x 32 grid: recover an intensity from counts of points.

The field has an exponential covariance with fixed parameters, so its curvature hardly changes over
the posterior. A constant metric is then the right one, and RMHMC's steps are explicit. The 1,024
latents are the white noise that the covariance's Cholesky factor turns into the field.
"""

import argparse
import math
from collections.abc import Sequence

import pyro
import pyro.distributions as dist
import torch
from matplotlib.figure import Figure
from pyro.infer.autoguide import init_to_feasible

from pyro_riemann import RMHMC, ParallelMCMC

VARIANCE = 1.91
CORRELATION_LENGTH = 0.15
EXPECTED_POINTS = 1000


def covariance_factor(side: int) -> torch.Tensor:
    centres = (torch.arange(side) + 0.5) / side
    cells = torch.cartesian_prod(centres, centres)
    distances = (cells[:, None] - cells).norm(dim=-1)
    return torch.linalg.cholesky(VARIANCE * (-distances / CORRELATION_LENGTH).exp())


def log_intensity(noise: torch.Tensor, factor: torch.Tensor) -> torch.Tensor:
    return math.log(EXPECTED_POINTS / len(factor)) - VARIANCE / 2 + noise @ factor.T


def model(factor: torch.Tensor, counts: torch.Tensor) -> None:
    noise = pyro.sample("noise", dist.Normal(torch.zeros(len(counts)), 1.0).to_event(1))
    pyro.sample("counts", dist.Poisson(log_intensity(noise, factor).exp()).to_event(1), obs=counts)


def main(argv: Sequence[str] | None = None) -> ParallelMCMC:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="take a few draws on an 8 x 8 grid")
    parser.add_argument("--output", default="cox_process.png", help="where to save the figure")
    options = parser.parse_args(argv)
    torch.set_default_dtype(torch.float64)
    pyro.set_rng_seed(0)

    side, warmup, draws = (8, 300, 500) if options.quick else (32, 400, 600)
    factor = covariance_factor(side)
    truth = log_intensity(torch.randn(side**2), factor)
    counts = torch.poisson(truth.exp())
    kernel = RMHMC(model, metric="constant", init_strategy=init_to_feasible)
    mcmc = ParallelMCMC(kernel, draws, warmup, disable_progbar=options.quick)
    mcmc.run(factor, counts)
    field = log_intensity(mcmc.get_samples()["noise"], factor)

    low, high = field.quantile(torch.tensor([0.05, 0.95]), dim=0)
    covered = ((low < truth) & (truth < high)).double().mean()
    print(f"{counts.sum():.0f} points in {side**2} cells")
    print(f"90% intervals cover the true log intensity in {covered:.0%} of the cells")
    print(f"least ESS of {draws} draws: {mcmc.diagnostics()['noise']['n_eff'].min():.0f}")

    shared = {"vmin": truth.min(), "vmax": truth.max()}
    images = [
        ("true log intensity", truth, shared),
        ("counts", counts, {"cmap": "Greys"}),
        ("posterior mean", field.mean(0), shared),
        ("posterior sd", field.std(0), {"cmap": "magma"}),
    ]
    figure = Figure(figsize=(12, 2.8), layout="constrained")
    for axes, (title, values, colours) in zip(figure.subplots(1, 4), images, strict=True):
        figure.colorbar(axes.imshow(values.reshape(side, side), **colours))
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(options.output, dpi=150)
    print(f"Saved {options.output}")
    return mcmc


if __name__ == "__main__":
    main()
