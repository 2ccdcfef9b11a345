"""What the audits, the verdict and the fingerprint add to a first fit, set-up included."""

import argparse
import statistics
import time
import warnings
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest import mock

import pyro
from pyro.infer import MCMC

from benchmarks.harness.tables import print_table
from benchmarks.problems import posteriors
from benchmarks.samplers.with_pyro import bound_model
from pyro_riemann import RMHMC, ParallelMCMC
from pyro_riemann.compiler.codegen.machine import machine_code

CHECKS = (
    "target.audit.Audit.check",
    "target.audit.Extent.add",
    "target.fingerprint.Fingerprint.of",
    "kernels.sampler_stats.Trail.add",  # with no trail there is no verdict
)
RUNNERS = {"ParallelMCMC": partial(ParallelMCMC, num_workers=1), "pyro.infer.MCMC": MCMC}


def seconds(runner, model, seed: int, checked: bool) -> float:
    machine_code.cache_clear()
    pyro.set_rng_seed(seed)
    mcmc = runner(RMHMC(model), 1000, num_chains=4, disable_progbar=True)
    with ExitStack() as patches:
        for name in () if checked else CHECKS:
            patches.enter_context(mock.patch(f"pyro_riemann.{name}", lambda *_: None))
        start = time.process_time()
        mcmc.run()
        return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds one folder a posterior")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    # Pyro would otherwise put its chains in other processes, on a machine that has the cores.
    mock.patch("torch.multiprocessing.cpu_count", lambda: 1).start()
    rows = []
    for problem in posteriors.load_all(options.folder, None):
        model, row = bound_model(problem), [problem.name]
        for runner in RUNNERS.values():
            seconds(runner, model, 0, True)
            pairs = [
                [seconds(runner, model, seed, checked) for checked in (True, False)]
                for seed in range(1, options.seeds + 1)
            ]
            row += [
                statistics.median(x for x, _ in pairs),
                statistics.median(x / y for x, y in pairs),
            ]
        rows.append(row)
    means = map(statistics.geometric_mean, list(zip(*rows))[1:])
    header = [x for name in RUNNERS for x in (f"{name}, s", "over a run with no checks")]
    print_table(["posterior", *header], [*rows, ["geometric mean", *means]])


if __name__ == "__main__":
    main()
