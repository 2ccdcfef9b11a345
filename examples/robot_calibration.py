"""Calibrate a planar arm of three links from measurements of its tip.

The links' lengths differ from the drawing, and each joint's encoder has an offset. The arm is
measured in a small part of its workspace, so the parameters trade off against one another. The
posterior then says how far the calibration can be trusted elsewhere. Lengths are in millimetres.
"""

import argparse
import math
from collections.abc import Sequence

import pyro
import pyro.distributions as dist
import torch
from matplotlib.figure import Figure
from pyro.infer.autoguide import init_to_mean

from pyro_riemann import RMHMC, ParallelMCMC

DRAWING = torch.tensor([400.0, 300.0, 150.0], dtype=torch.float64)
LENGTHS = torch.tensor([403.0, 297.5, 151.0], dtype=torch.float64)
OFFSETS = torch.tensor([0.01, -0.02, 0.015], dtype=torch.float64)
NOISE = 0.5


def tip(angles: torch.Tensor, lengths: torch.Tensor, offsets: torch.Tensor) -> torch.Tensor:
    headings = (angles + offsets).cumsum(-1)
    return torch.stack([(lengths * headings.cos()).sum(-1), (lengths * headings.sin()).sum(-1)], -1)


def model(angles: torch.Tensor, measured: torch.Tensor) -> None:
    lengths = pyro.sample("lengths", dist.Normal(DRAWING, 5.0).to_event(1))
    offsets = pyro.sample("offsets", dist.Normal(torch.zeros(3), 0.03).to_event(1))
    noise = pyro.sample("noise", dist.LogNormal(0.0, 1.0))
    with pyro.plate("poses", len(angles)):
        position = tip(angles, lengths, offsets)
        pyro.sample("measured", dist.Normal(position, noise).to_event(1), obs=measured)


def main(argv: Sequence[str] | None = None) -> ParallelMCMC:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="take only a few draws")
    parser.add_argument(
        "--output", default="robot_calibration.png", help="where to save the figure"
    )
    options = parser.parse_args(argv)
    torch.set_default_dtype(torch.float64)
    pyro.set_rng_seed(0)

    warmup, draws = (200, 400) if options.quick else (1000, 2000)
    angles = torch.tensor([0.5, 0.8, -0.4]) + 0.25 * torch.randn(20, 3)
    measured = tip(angles, LENGTHS, OFFSETS) + NOISE * torch.randn(20, 2)
    kernel = RMHMC(model, metric="fisher", init_strategy=init_to_mean)
    mcmc = ParallelMCMC(kernel, draws, warmup, disable_progbar=options.quick)
    mcmc.run(angles, measured)
    print(f"truth: lengths {LENGTHS.tolist()}, offsets {OFFSETS.tolist()}, noise {NOISE}")
    mcmc.summary()

    samples = mcmc.get_samples()
    anywhere = dist.Uniform(-math.pi, math.pi).sample((300, 3))
    truth = tip(anywhere, LENGTHS, OFFSETS)
    predicted = tip(anywhere, samples["lengths"][:, None], samples["offsets"][:, None])
    misses = {
        "error of the drawing": tip(anywhere, DRAWING, torch.zeros(3)) - truth,
        "error after calibration": predicted.mean(0) - truth,
        "error that the posterior expects": predicted.std(0),
    }
    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes = figure.subplots()
    for label, miss in misses.items():
        distances = miss.norm(dim=-1).sort().values
        print(f"{label:34}{distances.square().mean().sqrt():6.2f} mm RMS")
        axes.semilogx(distances, torch.linspace(0, 1, len(distances)), label=label)
    axes.set(xlabel="distance at the tip (mm)", ylabel="share of poses within it")
    axes.legend()
    figure.savefig(options.output, dpi=150)
    print(f"Saved {options.output}")
    return mcmc


if __name__ == "__main__":
    main()
