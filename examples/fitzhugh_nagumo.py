"""The parameters of the FitzHugh-Nagumo equations, from a noisy trace of one spike.

    dV/dt = c (V - V³/3 + R),    dR/dt = -(V - a + b R) / c

The solver is a plain Python loop. The Fisher metric needs the solution's sensitivities to a, b and
c, which are derived from that loop.
"""

import argparse
from collections.abc import Sequence

import pyro
import pyro.distributions as dist
import torch
from matplotlib.figure import Figure
from pyro.infer.autoguide import init_to_mean

from pyro_riemann import RMHMC, ParallelMCMC

TRUTH = {"a": 0.2, "b": 0.2, "c": 3.0}
TIME_STEP = 0.125
NOISE = 0.25


def solve(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor, steps: int) -> torch.Tensor:
    """V and R after each step of the explicit midpoint rule, with shape (..., 2, steps)."""

    def slope(voltage: torch.Tensor, recovery: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return c * (voltage - voltage**3 / 3 + recovery), (a - voltage - b * recovery) / c

    voltage, recovery = torch.tensor(-1.0), torch.tensor(1.0)
    voltages, recoveries = [], []
    for _ in range(steps):
        rise, drift = slope(voltage, recovery)
        rise, drift = slope(voltage + TIME_STEP / 2 * rise, recovery + TIME_STEP / 2 * drift)
        voltage, recovery = voltage + TIME_STEP * rise, recovery + TIME_STEP * drift
        voltages.append(voltage)
        recoveries.append(recovery)
    return torch.stack([torch.stack(voltages, -1), torch.stack(recoveries, -1)], -2)


def model(trace: torch.Tensor) -> None:
    a = pyro.sample("a", dist.Normal(0.0, 0.5))
    b = pyro.sample("b", dist.Normal(0.0, 0.5))
    c = pyro.sample("c", dist.LogNormal(1.0, 0.25))
    solution = solve(a, b, c, trace.shape[-1])
    pyro.sample("trace", dist.Normal(solution, NOISE).to_event(2), obs=trace)


def main(argv: Sequence[str] | None = None) -> ParallelMCMC:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="take a few draws on a short trace")
    parser.add_argument("--output", default="fitzhugh_nagumo.png", help="where to save the figure")
    options = parser.parse_args(argv)
    torch.set_default_dtype(torch.float64)
    pyro.set_rng_seed(0)

    steps, warmup, draws = (4, 200, 400) if options.quick else (56, 500, 2000)
    truth = solve(**{site: torch.tensor(value) for site, value in TRUTH.items()}, steps=steps)
    trace = truth + NOISE * torch.randn_like(truth)
    kernel = RMHMC(model, metric="fisher", init_strategy=init_to_mean)
    mcmc = ParallelMCMC(kernel, draws, warmup, disable_progbar=options.quick)
    mcmc.run(trace)
    print(f"truth: {TRUTH}")
    mcmc.summary()

    solutions = solve(**mcmc.get_samples(), steps=steps)
    low, high = solutions.quantile(torch.tensor([0.05, 0.95]), dim=0)
    times = TIME_STEP * torch.arange(1, steps + 1)
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    for index, axes in enumerate(figure.subplots(1, 2)):
        axes.plot(times, trace[index], ".", color="0.5", label="data")
        axes.fill_between(times, low[index], high[index], alpha=0.5, label="90% interval")
        axes.plot(times, truth[index], "k", linewidth=1, label="truth")
        axes.set(xlabel="time", ylabel=("voltage V", "recovery R")[index])
        axes.legend()
    figure.savefig(options.output, dpi=150)
    print(f"Saved {options.output}")
    return mcmc


if __name__ == "__main__":
    main()
