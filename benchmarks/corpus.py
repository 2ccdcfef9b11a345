"""The real corpus beside NumPyro, nutpie and Stan: how often each is right, and how fast.

A posterior on which no peer is right leaves the means.
"""

import math
from pathlib import Path
from statistics import geometric_mean

from benchmarks.harness import lineup
from benchmarks.harness.bench import Bench, option_parser, select
from benchmarks.harness.jobs import Result, Sampler
from benchmarks.harness.tables import Cell, median, print_table
from benchmarks.problems import corpus


def speeds(runs: list[Result]) -> tuple[float, float]:
    """The median ESS a second, of total time and of sampling time."""
    total = median(runs, lambda x: x.total_speed if x.is_sound else 0.0)
    return total, median(runs, lambda x: x.sampling_speed if x.is_sound else 0.0)


def ratio(own: float, peers: list[float]) -> float:
    best = max((x for x in peers if x > 0), default=math.nan)
    return own / best


def summary(label: str, ratios: list[float]) -> list[Cell]:
    known = [x for x in ratios if not math.isnan(x)]
    mean = geometric_mean(known) if min(known, default=0.0) > 0 else 0.0
    return [label, len(known), mean, min(known, default=math.nan)]


def main() -> None:
    parser = option_parser(__doc__)
    parser.add_argument("corpus", type=Path, help="holds data/ and reference/")
    parser.set_defaults(time_limit=600.0)
    options = parser.parse_args()
    bench, ours = Bench(options, fresh=True), lineup.ours()
    lineups: list[Sampler] = [ours, lineup.NUMPYRO, lineup.NUTPIE, lineup.STAN]
    chosen, verdicts = bench.samplers(lineups), {x.name: list[bool]() for x in lineups}
    rows: list[list[Cell]] = []
    totals, samplings = [], []
    for name in select(corpus.names(options.corpus), options.posteriors):
        problem, found = corpus.real(options.corpus, name), []
        for sampler in lineups:
            runs = bench.run(problem, sampler) if sampler in chosen else []
            verdicts[sampler.name] += [run.is_sound for run in runs]
            found.append(speeds(runs) if runs else (math.nan, math.nan))
        total, sampling = zip(*found)
        totals.append(ratio(total[0], list(total[1:3])))
        samplings.append(ratio(sampling[0], list(sampling[1:])))
        rows.append([name, *total, totals[-1], samplings[-1]])
    rows.append(["right", *(f"{sum(x)} of {len(x)}" for x in verdicts.values()), "", ""])
    print_table(["ESS / total s", *verdicts, "ratio: total", "sampling"], rows)
    means = [
        summary("total time, over NumPyro and nutpie", totals),
        summary("sampling time, over all three", samplings),
    ]
    print_table(["our speed", "posteriors", "geometric mean", "lowest"], means)


if __name__ == "__main__":
    main()
