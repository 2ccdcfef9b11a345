"""The records that describe a run and what came of it."""

import importlib
import time
from dataclasses import dataclass, field
from math import nan
from typing import Any, NamedTuple

import numpy as np

from benchmarks.harness.reference import Draws, Reference
from benchmarks.harness.scoring import MAX_RHAT, Score

Data = dict[str, Any]
DEFAULT_WARMUP = 1000


@dataclass(frozen=True)
class Problem:
    """A model and its data. ``model`` is ``family.function`` under ``benchmarks.problems``."""

    name: str
    model: str
    data: Data
    reference: Reference = field(default_factory=dict)
    start: dict[str, np.ndarray] | None = None  # unconstrained; Pyro's kernels only
    is_potential: bool = False  # the function is ``potential(data, parameters)``
    after: Problem | None = None  # is fitted first, in the same process and off the clock

    def function(self, library: str) -> Any:
        family, name = self.model.split(".")
        return getattr(importlib.import_module(f"benchmarks.problems.{family}.in_{library}"), name)


@dataclass(frozen=True)
class Sampler:
    """A module of ``benchmarks.samplers``, and the keyword arguments of its kernel."""

    name: str
    library: str = "pyro_riemann"
    options: dict[str, Any] = field(default_factory=dict)
    kernel: str = "RMHMC"
    runner: str = "ParallelMCMC"
    noncentred: bool = False

    @property
    def is_ours(self) -> bool:
        return self.library == "pyro_riemann"

    @property
    def needs_peer_python(self) -> bool:
        return not self.library.startswith("pyro")


@dataclass(frozen=True)
class Job:
    problem: Problem
    sampler: Sampler
    seed: int = 1
    chains: int = 4
    draws: int = 1000
    warmup: int | None = None  # nutpie's own default, or DEFAULT_WARMUP
    cpu_time: bool = False

    @property
    def key(self) -> str:
        return (
            f"{self.problem.name}; {self.sampler.name}; seed {self.seed}; "
            f"{self.chains} x ({'default' if self.warmup is None else self.warmup} + {self.draws})"
            + ("; CPU time" if self.cpu_time else "")
        )

    @property
    def warmup_steps(self) -> int:
        return DEFAULT_WARMUP if self.warmup is None else self.warmup

    def clock(self) -> float:
        return time.process_time() if self.cpu_time else time.perf_counter()


@dataclass(frozen=True)
class Cost:
    """Seconds exclude imports. Steps and divergences are counted after warm-up."""

    total_seconds: float = nan
    setup_seconds: float = nan  # tracing and compiling
    draw_seconds: float = nan  # after warm-up; known under pyro.infer.MCMC only
    steps: float = nan
    divergences: float = nan
    metric: str = ""
    peak_megabytes: float = nan  # beyond imports, data and stored draws; fresh processes only
    cold: bool = False  # whether this process had to compile our engine

    @property
    def sampling_seconds(self) -> float:
        return self.total_seconds - self.setup_seconds


class Run(NamedTuple):
    draws: Draws
    cost: Cost


@dataclass(frozen=True)
class Result:
    cost: Cost = Cost()
    score: Score = Score()
    failure: str = ""

    @property
    def verdict(self) -> str:
        if self.failure:
            return self.failure
        if self.score.wrong_moments:
            return f"no: {self.score.wrong_moments}"
        if self.score.max_rhat > MAX_RHAT:
            return f"no: R-hat {self.score.max_rhat:.3f}"
        return "yes" if self.score.right else "no reference"

    @property
    def is_sound(self) -> bool:
        """Right, or with no reference, converged."""
        return self.verdict in ("yes", "no reference")

    @property
    def sampling_speed(self) -> float:
        return self._speed(self.cost.sampling_seconds)

    @property
    def total_speed(self) -> float:
        return self._speed(self.cost.total_seconds)

    def _speed(self, seconds: float) -> float:
        """ESS per second. A run that failed, or whose moments are wrong, has no speed."""
        return 0.0 if self.failure or self.score.wrong_moments else self.score.min_ess / seconds
