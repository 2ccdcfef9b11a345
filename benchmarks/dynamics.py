"""Time loops, scans, ODE solves and convolutions.

models  two ODE models beside NumPyro, and a carry-over by a convolution and by a loop
setup   CPU seconds to the first draw of exponential smoothing, by a Python loop and by `scan`
"""

import warnings
from collections.abc import Callable
from time import process_time

from benchmarks.harness import lineup
from benchmarks.harness.bench import Bench, option_parser
from benchmarks.harness.tables import print_comparison, print_table
from benchmarks.problems.dynamics import problems

OPS_A_PASS = 3


def models(bench: Bench) -> None:
    *solves, convolution, loop = problems()
    print_comparison(bench, solves, bench.samplers([lineup.ours(), lineup.NUMPYRO]))
    print_comparison(bench, [convolution, loop], bench.samplers([lineup.ours()]))


def setup(bench: Bench) -> None:
    import pyro
    import pyro.distributions as dist
    import torch

    from pyro_riemann import RMHMC, ParallelMCMC, scan

    def by_loop(gain: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        levels = [y[0]]
        for value in y[:-1]:
            levels.append(levels[-1] + gain * (value - levels[-1]))
        return torch.stack(levels)

    def by_scan(gain: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return scan(lambda level, x: (level + gain * (x - level), level), y[0], y)[1]

    def seconds(smooth: Callable, length: int, dtype: torch.dtype = torch.float64) -> float:
        torch.set_default_dtype(dtype)

        def model(y: torch.Tensor) -> None:
            levels = smooth(pyro.sample("gain", dist.Beta(2.0, 2.0)), y)
            pyro.sample("y", dist.Normal(levels, 1.0).to_event(1), obs=y)

        y, start = torch.randn(length).cumsum(0), process_time()
        with warnings.catch_warnings(action="ignore"):  # one draw is too few to judge
            ParallelMCMC(RMHMC(model), 1, 0, disable_progbar=True).run(y)
        return process_time() - start

    seconds(by_scan, 10)  # which loads the engine
    rows = []
    for length in (200, 2_000, 20_000):
        looped = [seconds(by_loop, length, dtype) for dtype in (torch.float64, torch.float32)]
        each = [1e6 * x / length / OPS_A_PASS for x in looped]
        rows.append([length, looped[0], *each, seconds(by_scan, length)])
    print_table(["passes", "loop, s", "µs a tensor op", "in float32", "scan, s"], rows)


def main() -> None:
    parts = {part.__name__: part for part in (models, setup)}
    parser = option_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.set_defaults(seeds=[1], time_limit=600.0)
    options = parser.parse_args()
    for name in options.parts:
        parts[name](Bench(options, fresh=True))


if __name__ == "__main__":
    main()
