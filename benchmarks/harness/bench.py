"""The options that all benchmarks take, and the loop over seeds that obeys them."""

import argparse
import json
import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from benchmarks.harness.jobs import Cost, Job, Problem, Result, Sampler
from benchmarks.harness.measuring import measure
from benchmarks.harness.scoring import Score


def option_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--posteriors", nargs="+", metavar="NAME", help="default: all")
    add("--samplers", nargs="+", metavar="NAME", help="default: all")
    add("--seeds", nargs="+", type=int, default=[1, 2, 3])
    add("--chains", type=int, default=4)
    add("--draws", type=int, default=1000)
    add("--warmup", type=int, help="default: 1000; nutpie: its own")
    add("--time-limit", type=float, metavar="SECONDS", help="for one run")
    add("--cpu-time", action="store_true", help="for a busy machine; default: wall time")
    add("--results", type=Path, help="JSON lines; runs found here are not repeated")
    add("--tabulate", action="store_true", help="run nothing, and show what --results holds")
    add("--peer-python", default=sys.executable, help="has benchmarks/requirements.txt installed")
    return parser


def select(available: Iterable[str], wanted: Sequence[str] | None) -> list[str]:
    names = list(available)
    unknown = [name for name in wanted or () if name not in names]
    if unknown:
        sys.exit(f"unknown: {', '.join(unknown)}. Choose from: {', '.join(names)}")
    return list(wanted or names)


class Bench:
    """Measures jobs, each in a process of its own with warm disk caches if ``fresh``."""

    def __init__(self, options: argparse.Namespace, fresh: bool = False) -> None:
        self.options = options
        self.fresh = fresh
        self._recorded: dict[str, Result] = {}
        self._cached: set[tuple[str, bool]] = set()
        if options.results and options.results.exists():
            for row in map(json.loads, options.results.read_text().splitlines()):
                result = Result(Cost(**row["cost"]), Score(**row["score"]), row["failure"])
                self._recorded[row["job"]] = result

    def samplers(self, available: Iterable[Sampler]) -> list[Sampler]:
        by_name = {sampler.name: sampler for sampler in available}
        return [by_name[name] for name in select(by_name, self.options.samplers)]

    def jobs(self, problem: Problem, sampler: Sampler, **lengths: int) -> list[Job]:
        """One job a seed. ``lengths`` overrides ``chains``, ``draws`` or ``warmup``."""
        shared = ("chains", "draws", "warmup", "cpu_time")
        settings = {name: getattr(self.options, name) for name in shared} | lengths
        return [Job(problem, sampler, seed, **settings) for seed in self.options.seeds]

    def run(self, problem: Problem, sampler: Sampler, **lengths: int) -> list[Result]:
        jobs = self.jobs(problem, sampler, **lengths)
        pending = [job for job in jobs if job.key not in self._recorded]
        if pending and not self.options.tabulate:
            python = self.options.peer_python if sampler.needs_peer_python else sys.executable
            process = python if self.fresh or python != sys.executable else None
            if self.fresh and sampler.library == "nutpie":
                self._fill_cache(pending[0], process)
            for job in pending:
                result = measure(job, process, self.options.time_limit)
                if self.fresh and result.cost.cold:
                    result = measure(job, process, self.options.time_limit)
                self._record(job, result)
        return [self._recorded[job.key] for job in jobs if job.key in self._recorded]

    def _fill_cache(self, job: Job, python: str | None) -> None:
        """nutpie keeps each compiled model on disk."""
        if (model := (job.problem.name, job.sampler.noncentred)) not in self._cached:
            self._cached.add(model)
            short = replace(job, chains=1, draws=10, warmup=20)
            measure(short, python, self.options.time_limit)

    def _record(self, job: Job, result: Result) -> None:
        self._recorded[job.key] = result
        print(f"{job.key}: {result.verdict}, {result.cost.total_seconds:.1f} s", file=sys.stderr)
        if self.options.results and not result.failure.startswith("failed"):
            with self.options.results.open("a") as file:
                print(json.dumps({"job": job.key, **asdict(result)}), file=file)
