"""First fits and refits, with set-up included.

stan      beside the better of Stan's two metrics, in fresh processes that have loaded their engines
thousand  one model on simulated counts and group labels: compilations, memory and ranks
"""

import resource
import statistics
import warnings
from dataclasses import replace
from pathlib import Path
from time import process_time
from unittest import mock

import numpy as np
from scipy import stats

from benchmarks.harness import lineup
from benchmarks.harness.bench import Bench, option_parser
from benchmarks.harness.jobs import Problem, Result
from benchmarks.harness.tables import Cell, median, print_table
from benchmarks.problems import posteriors

ANOTHER_MODEL = Problem("small funnel", "posteriors.funnel_101", {"num_children": 3})
GROUPS, ROWS, COVARIATES = 20, 100, 2


def with_other_data(problem: Problem) -> Problem:
    """Labels and yes-or-no answers are shuffled, and all other arrays are disturbed."""
    rng = np.random.default_rng(0)

    def other(values: np.ndarray) -> np.ndarray:
        if values.dtype.kind == "i" or len(np.unique(values)) <= 2:
            return rng.permutation(values)
        return values * rng.uniform(0.999, 1.001, values.shape)

    data = {k: other(v) if isinstance(v, np.ndarray) else v for k, v in problem.data.items()}
    return replace(problem, data=data)


def speed(result: Result) -> float:
    """On the sites of the reference, since Stan's programs have others of their own."""
    ess = result.score.min_reference_ess
    return ess / result.cost.total_seconds if result.total_speed else 0.0


def stan(bench: Bench) -> None:
    rows: list[list[Cell]] = []
    ratios = []
    for problem in posteriors.load_all(bench.options.folder, bench.options.posteriors):
        if "noncentred" in problem.name:
            continue
        first = replace(problem, after=ANOTHER_MODEL)
        refit = replace(problem, name=f"{problem.name}, refit", after=with_other_data(problem))
        peers = {x.name: bench.run(first, x) for x in (lineup.STAN, lineup.STAN_DENSE)}
        best, peer = max((median(runs, speed), name) for name, runs in peers.items())
        ours = [bench.run(x, lineup.ours()) for x in (first, refit)]
        speeds = [median(runs, lambda x: speed(x) * x.score.right) for runs in ours]
        seconds = [median(runs, lambda x: x.cost.total_seconds) for runs in (peers[peer], *ours)]
        ratios.append([x / best for x in speeds])
        rows.append([problem.name, peer, best, *seconds, *ratios[-1]])
    rows.append(["geometric mean", *[""] * 5, *map(statistics.geometric_mean, zip(*ratios))])
    times = ["its seconds", "first fit, s", "refit, s"]
    print_table(["posterior", "peer", "its ESS / s", *times, "ratio: first fit", "refit"], rows)


def thousand(bench: Bench) -> None:
    import pyro
    import pyro.distributions as dist
    import torch

    from pyro_riemann import RMHMC, ParallelMCMC
    from pyro_riemann.compiler.codegen import machine

    def model(group: torch.Tensor, x: torch.Tensor, counts: torch.Tensor | None = None) -> None:
        mean = pyro.sample("mean", dist.Normal(1.0, 0.5))
        scale = pyro.sample("scale", dist.HalfNormal(0.5))
        slopes = pyro.sample("slopes", dist.Normal(0.0, 0.3).expand([COVARIATES]).to_event(1))
        with pyro.plate("groups", GROUPS):
            effects = pyro.sample("effects", dist.Normal(mean, scale))
        with pyro.plate("rows", ROWS):
            pyro.sample("counts", dist.Poisson((effects[group] + x @ slopes).exp()), obs=counts)

    ranks: dict[str, list[float]] = {}
    compiling, peaks, start = 0, [], process_time()
    warnings.simplefilter("ignore")
    for seed in range(bench.options.refits):
        pyro.set_rng_seed(seed)
        design = torch.randint(GROUPS, (ROWS,)), torch.randn(ROWS, COVARIATES)
        truth = pyro.poutine.trace(model).get_trace(*design).nodes
        mcmc = ParallelMCMC(RMHMC(model), 500, 500, disable_progbar=True)
        with mock.patch.object(machine, "object_code", wraps=machine.object_code) as compile:
            mcmc.run(*design, truth["counts"]["value"])
        compiling += compile.called
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3)
        for site, draws in mcmc.get_samples().items():
            below = (draws < truth[site]["value"]).reshape(len(draws), -1)[:, 0]
            ranks.setdefault(site, []).append(float(below.double().mean()))
    figures: dict[str, float] = {
        "fits that compiled": compiling,
        "seconds a fit": (process_time() - start) / len(peaks),
        "peak MB after a tenth": peaks[len(peaks) // 10],
        "at the end": peaks[-1],
        "least p of uniform ranks": min(stats.kstest(x, "uniform").pvalue for x in ranks.values()),
    }
    print_table(list(figures), [list(figures.values())])


def main() -> None:
    parts = {part.__name__: part for part in (stan, thousand)}
    parser = option_parser(__doc__)
    parser.add_argument("folder", type=Path, help="holds one folder a posterior")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--refits", type=int, default=1000)
    options = parser.parse_args()
    for name in options.parts:
        parts[name](Bench(options, fresh=True))


if __name__ == "__main__":
    main()
