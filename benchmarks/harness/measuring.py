"""Run one job, and score it."""

import importlib
import re
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from math import nan
from pathlib import Path

from benchmarks.harness.jobs import Job, Result, Run
from benchmarks.harness.processes import call_in_fresh_process
from benchmarks.harness.scoring import score


def sample(job: Job) -> Run:
    """Run a job in this process. Sites that only serve a peer's parameterisation are dropped."""
    if job.problem.after:
        _sampler(job)(replace(job, problem=job.problem.after, seed=job.seed + 1))
    draws, cost = _sampler(job)(job)
    return Run({k: v for k, v in draws.items() if not k.endswith(("_raw", "__"))}, cost)


def measure(job: Job, python: str | None = None, seconds: float | None = None) -> Result:
    """Measure a job here, or in a fresh process of ``python``. A failure is a result too."""
    try:
        if python:
            return call_in_fresh_process(_measure_with_memory, job, python, seconds)
        with time_limit(seconds):
            draws, cost = sample(job)
        return Result(cost, score(draws, job.problem.reference))
    except Exception as error:
        return Result(failure=describe_failure(error, seconds))


def describe_failure(error: Exception, seconds: float | None) -> str:
    """Return a table's cell for a run that raised, and print the traceback of a real fault."""
    if isinstance(error, TimeoutError):
        return f"over {seconds:g} s"
    traceback.print_exception(error, file=sys.stderr)
    return "failed: " + " ".join(f"{type(error).__name__}: {error}".split())[:100]


@contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    """Raise ``TimeoutError`` once ``seconds`` have passed and Python has control."""

    def expire(*_: object) -> None:
        raise TimeoutError

    previous = signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds or 0)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def _sampler(job: Job) -> Callable[[Job], Run]:
    return importlib.import_module(f"benchmarks.samplers.with_{job.sampler.library}").sample


def _measure_with_memory(job: Job) -> Result:
    _sampler(job)  # its imports belong to the baseline
    baseline = _megabytes("VmRSS")
    draws, cost = sample(job)
    stored = sum(values.nbytes for values in draws.values()) / 1e6
    cost = replace(cost, peak_megabytes=_megabytes("VmHWM") - baseline - stored)
    return Result(cost, score(draws, job.problem.reference))


def _megabytes(name: str) -> float:
    """Read Linux's account of this process; ``ru_maxrss`` would include the parent's peak."""
    status = Path("/proc/self/status")
    found = re.search(rf"{name}:\s*(\d+) kB", status.read_text()) if status.exists() else None
    return int(found[1]) * 1024 / 1e6 if found else nan
