"""Neal's funnel: NUTS against RMHMC, with divergent draws marked.

The log variance v of ten coordinates is N(0, 3²), so 4.78% of the draws belong below v = -5.
No single step size suits both the mouth and the neck. Both samplers get the same model, warm-up
and number of draws. Nearly all of the running time is NUTS's.
"""

import argparse
from collections.abc import Sequence

import pyro
import pyro.distributions as dist
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pyro.infer import MCMC, NUTS

from pyro_riemann import RMHMC

NECK = -5.0


def model() -> None:
    v = pyro.sample("v", dist.Normal(0.0, 3.0))
    with pyro.plate("children", 10):
        pyro.sample("x", dist.Normal(0.0, (v / 2).exp()))


def draw_funnel(axes: Axes, x: torch.Tensor, v: torch.Tensor, divergences: list[int]) -> None:
    heights = torch.linspace(-10, 10, 200)
    width = 2 * (heights / 2).exp()
    axes.fill_betweenx(heights, -width, width, color="0.92", label="exact ±2 sd given v")
    axes.axhline(NECK, color="0.5", linestyle=":", linewidth=1)
    axes.scatter(x, v, s=6, alpha=0.5, color="#0072B2", linewidths=0, label="draws")
    label = f"divergences ({len(divergences)})"
    axes.scatter(x[divergences], v[divergences], s=24, marker="x", color="#D55E00", label=label)
    # The widths span four orders of magnitude: a linear axis would hide the neck.
    axes.set_xscale("asinh", linear_width=0.3)
    ticks = [-100, -10, -1, 0, 1, 10, 100]
    axes.set_xticks(ticks, [str(tick) for tick in ticks])
    axes.set(xlim=(-200, 200), ylim=(-10, 10), xlabel="x[0]")
    axes.legend(loc="lower right", frameon=False, fontsize="small")


def main(argv: Sequence[str] | None = None) -> MCMC:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="take only a few draws")
    parser.add_argument("--output", default="funnel.png", help="where to save the figure")
    options = parser.parse_args(argv)
    torch.set_default_dtype(torch.float64)
    pyro.set_rng_seed(0)

    exact = dist.Normal(0.0, 3.0).cdf(torch.tensor(NECK))
    rows = [f"{'exact':10}{3:8.2f}{exact:11.4f}"]
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, kernel_class in zip(panels, (NUTS, RMHMC), strict=True):
        is_cut = options.quick and kernel_class is NUTS
        warmup, draws, depth = (20, 20, 4) if is_cut else (500, 800, 10)
        kernel = kernel_class(model, max_tree_depth=depth)
        mcmc = MCMC(kernel, draws, warmup, disable_progbar=options.quick)
        mcmc.run()
        x, v = mcmc.get_samples()["x"], mcmc.get_samples()["v"]
        divergences = mcmc.diagnostics()["divergences"]["chain 0"]
        name, in_neck = kernel_class.__name__, (v < NECK).double().mean()
        rows.append(f"{name:10}{v.std():8.2f}{in_neck:11.4f}{len(divergences):13}")
        draw_funnel(axes, x[:, 0], v, divergences)
        axes.set_title(f"{name}: {in_neck:.1%} below v = {NECK:.0f} (exact: {exact:.1%})")
    panels[0].set_ylabel("v")

    print("           sd of v  P(v < -5)  divergences")
    print(*rows, sep="\n")
    figure.savefig(options.output, dpi=150)
    print(f"Saved {options.output}")
    return mcmc


if __name__ == "__main__":
    main()
