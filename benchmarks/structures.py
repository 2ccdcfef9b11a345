"""Structured posteriors beside NumPyro and nutpie, in ESS a second of total time.

A run has no speed if its moments are wrong or its R-hat is too high.
"""

import math
from pathlib import Path

from benchmarks.harness import lineup
from benchmarks.harness.bench import Bench, option_parser, select
from benchmarks.harness.jobs import Result
from benchmarks.harness.tables import Cell, median, print_results, print_table
from benchmarks.problems import structures

WITHOUT_PEERS = ("hierarchical_gp", "uk_drivers")


def speed(result: Result) -> float:
    return result.total_speed if result.is_sound else 0.0


def main() -> None:
    parser = option_parser(__doc__)
    parser.add_argument("corpus", type=Path, help="holds data/ and reference/")
    parser.set_defaults(seeds=[1], time_limit=600.0)
    options = parser.parse_args()
    bench, ours = Bench(options, fresh=True), lineup.ours()
    by_name = {problem.name: problem for problem in structures.problems(options.corpus)}
    runs, ratios = [], list[list[Cell]]()
    for name in select(by_name, options.posteriors):
        speeds = {}
        for sampler in bench.samplers([ours, lineup.NUMPYRO, lineup.NUTPIE]):
            if sampler is ours or name not in WITHOUT_PEERS:
                runs.append((by_name[name], sampler, bench.run(by_name[name], sampler)))
                speeds[sampler.name] = median(runs[-1][2], speed)
        own, best = speeds.pop(ours.name, math.nan), max(speeds.values(), default=0.0)
        ratios.append([name, own, best, own / best if best else math.nan])
    print_results(runs)
    print_table(["posterior", "our ESS / s", "the better peer's", "ratio"], ratios)


if __name__ == "__main__":
    main()
