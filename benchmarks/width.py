"""Time the whole package on six models of other kinds, small and at ten times the size.

  models    the default kernel under both runners, beside NumPyro's and Pyro's NUTS
  kernels   every kernel and metric, and the uncompiled route
  workflow  ParallelMCMC on one worker and on all cores, to_arviz and compare

These models have no reference, so only R-hat judges a run. The neural network's symmetric
modes make its R-hat large under any sampler.
"""

from collections.abc import Callable, Iterator
from functools import partial
from time import perf_counter

from benchmarks.harness import lineup
from benchmarks.harness.bench import Bench, option_parser, select
from benchmarks.harness.jobs import Job, Problem, Sampler
from benchmarks.harness.measuring import describe_failure, time_limit
from benchmarks.harness.tables import Cell, print_comparison, print_table
from benchmarks.problems.width import SIMULATORS, simulate
from benchmarks.samplers.with_pyro import bound_model, build_runner

UNCOMPILED = Sampler("rmhmc/auto/uncompiled", options={"compile": False})


def models(bench: Bench, problems: list[Problem]) -> None:
    samplers = [lineup.ours(), lineup.UNDER_PYRO_MCMC, lineup.NUMPYRO, lineup.PYRO_NUTS]
    print_comparison(bench, problems, bench.samplers(samplers))


def kernels(bench: Bench, problems: list[Problem]) -> None:
    samplers = [*lineup.pairings(bench.options.kernels, bench.options.metrics), UNCOMPILED]
    print_comparison(bench, problems, bench.samplers(samplers))


def workflow(bench: Bench, problems: list[Problem]) -> None:
    """Wall seconds in this process, for the first seed."""
    import arviz  # noqa: F401 (imported lazily otherwise, inside the timed part)

    from pyro_riemann import RMHMC, ParallelMCMC, compare

    def timed(action: Callable[[], object]) -> Cell:
        start = perf_counter()
        try:
            with time_limit(bench.options.time_limit):
                action()
        except Exception as error:
            return describe_failure(error, bench.options.time_limit)
        return perf_counter() - start

    def cells(job: Job) -> Iterator[Cell]:
        yield job.problem.name
        for workers in (1, None):
            mcmc = build_runner(job, RMHMC, ParallelMCMC, num_workers=workers)
            total = timed(mcmc.run)
            yield total if isinstance(total, str) else total - mcmc.kernel.setup_seconds
        yield timed(mcmc.to_arviz)
        lengths = {"num_samples": job.draws, "warmup_steps": job.warmup_steps}
        options = {"num_chains": job.chains, "disable_progbar": True, **lengths}
        yield timed(partial(compare, bound_model(job.problem), **options))

    jobs = [] if bench.options.tabulate else [bench.jobs(p, lineup.ours())[0] for p in problems]
    header = ["posterior", "sampling s, one worker", "all cores", "to_arviz s", "compare s"]
    print_table(header, (list(cells(job)) for job in jobs))


def main() -> None:
    parts = {part.__name__: part for part in (models, kernels, workflow)}
    parser = option_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--sizes", nargs="+", type=int, default=[1, 10])
    lineup.add_kernel_options(parser)
    parser.set_defaults(
        seeds=[1],
        time_limit=600.0,
        kernels=["rmhmc", "rmhmc-leapfrog", "mmala", "smmala", lineup.RANDOM_WALK.name],
        metrics=list(lineup.METRICS),
    )
    options = parser.parse_args()
    names = select(SIMULATORS, options.posteriors)
    problems = [simulate(name, size) for name in names for size in options.sizes]
    for name in options.parts:
        parts[name](Bench(options, fresh=True), problems)


if __name__ == "__main__":
    main()
