"""What a step in a chart costs, in gradients of the model alone, at sizes ten times apart."""

import time
from collections.abc import Callable

import numpy as np
import pyro
import pyro.distributions as dist
import torch

from benchmarks.harness.tables import Cell, print_table
from benchmarks.problems import structures
from benchmarks.samplers.with_pyro import bound_model
from pyro_riemann import RMHMC
from pyro_riemann.adaptation.bench import Bench
from pyro_riemann.adaptation.mass_matrix import fit, initial_parameters
from pyro_riemann.compiler.function import Flag

Model = Callable[[], None]
POINTS, REPEATS = 8, 7


def lattice(cells: int) -> Model:
    side = round(cells**0.5)
    counts = torch.poisson(torch.full((side, side), 5.0))

    def model() -> None:
        scale = pyro.sample("scale", dist.HalfNormal(1.0))
        field = pyro.sample("field", dist.Normal(0 * counts, 10.0).to_event(2))
        for axis in (0, 1):
            pyro.factor(f"rough {axis}", -field.diff(dim=axis).square().sum() / 2)
        pyro.sample("counts", dist.Poisson(5 * (scale * field).exp()).to_event(2), obs=counts)

    return model


KINDS: dict[str, tuple[Callable[[int], Model], int]] = {
    "path": (lambda n: bound_model(structures.walk_counts(n)), 300),
    "Gaussian process": (lambda n: bound_model(structures.spatial_counts(n)), 40),
    "wide regression": (lambda n: bound_model(structures.horseshoe(200, n)), 300),
    "map": (lattice, 400),
}


def microseconds(bench: Bench, metric: str) -> float:
    points = 0.1 * np.random.default_rng(0).standard_normal((POINTS, bench.size))
    sampler, times = bench.sampler(metric), []
    sampler.configure(initial_parameters(bench, metric, fit(bench, metric, points[:1], False)))
    for _ in range(REPEATS):
        start = time.process_time()
        sampler.hamiltonian.evaluate(points.copy())
        times.append(time.process_time() - start)
    return 1e6 * min(times) / POINTS


def main() -> None:
    torch.set_default_dtype(torch.float64)
    rows: list[list[Cell]] = []
    for name, (make, least) in KINDS.items():
        for size in (least, 10 * least):
            kernel = RMHMC(make(size))
            model = kernel.prepare((), {}, None)
            kernel.draw_start(model, None)
            bench, ladder = Bench(model, Flag(), np.random.default_rng(0)), model.ladder
            chart = ladder.first if name == "wide regression" else "hierarchical"
            gradient, step = (microseconds(bench, x) for x in ("constant", chart))
            rows.append([name, size, chart, gradient, step, step / gradient])
    print_table(["structure", "size", "rung", "gradient, µs", "step, µs", "ratio"], rows)


if __name__ == "__main__":
    main()
