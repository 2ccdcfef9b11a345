"""Betancourt's 101-dimensional funnel. The full SoftAbs metric has α = 10⁶."""

from benchmarks.harness.bench import Bench
from benchmarks.harness.jobs import Sampler
from benchmarks.harness.lineup import NUMPYRO, PYRO_NUTS, ours
from benchmarks.harness.tables import print_comparison
from benchmarks.problems.funnel import funnel
from pyro_riemann import SoftAbs


def run(bench: Bench) -> None:
    full = Sampler("rmhmc/softabs", options={"metric": SoftAbs(alpha=1e6)})
    samplers = [full, ours(metric="diagonal_softabs"), ours()]
    print_comparison(bench, [funnel(101)], bench.samplers([*samplers, NUMPYRO, PYRO_NUTS]))
