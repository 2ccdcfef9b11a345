"""Finding the posterior before any chain adapts to it.

Candidate starts are screened by their density, which only rules out the hopeless. Short runs from
the rest are then ranked by the mass around them, and the chains go on from those that hold any.
"""

import math
import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import cycle, islice
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .adaptation.initialisation import NoValidMetric
from .adaptation.warmup import Warmup
from .chain import Chain, ChainState
from .compiler.function import Flag
from .sampler.model import CompiledModel
from .target.sites import Sites

T = TypeVar("T")


class Candidates(NamedTuple):
    """A valid ``start`` and rows of draws from the prior, for a run of so many chains."""

    start: np.ndarray
    priors: np.ndarray
    chains: int
    seed: int


class Finding(NamedTuple):
    """Where a pilot run ended, and the work that it took."""

    state: ChainState
    work: float

    @property
    def log_mass(self) -> float:
        estimate = self.state.parameters.transforms.log_mass
        return estimate if math.isfinite(estimate) else -math.inf

    @property
    def draw(self) -> np.ndarray:
        return self.state.adaptation.draw


class Pilot:
    """One run's. What it finds depends on its candidates alone, and not on who asks first."""

    def __init__(self, candidates: Candidates, warmup: Warmup, warmup_steps: int) -> None:
        self._candidates, self._warmup, self._steps = candidates, warmup, warmup_steps
        self._locks: dict[int | None, threading.Lock] = {}
        self._known: dict[int | None, Any] = {}

    def __reduce__(self) -> Any:
        """Another process finds the same again."""
        return Pilot, (self._candidates, self._warmup, self._steps)

    def converted(self, sites: Sites, source: Sites) -> "Pilot":
        """A new one from the same candidates, for a model that may leave out other entries."""
        start, *priors = (
            sites.convert(x, source) for x in (self._candidates.start, *self._candidates.priors)
        )
        candidates = self._candidates._replace(start=start, priors=np.array(priors))
        return Pilot(candidates, self._warmup, self._steps)

    def _once(self, key: int | None, compute: Callable[[], T]) -> T:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._known:
                self._known[key] = compute()
            return self._known[key]

    def _screened(self, model: CompiledModel, flag: Flag) -> list[np.ndarray]:
        """A start for each pilot run, from the prior and from boxes of several radii in turn."""
        options, (start, priors, chains, seed) = model.settings.options, self._candidates
        density, rng = model.density.instance(flag), np.random.default_rng(seed)

        def energy(point: np.ndarray) -> float:
            with suppress(Exception):  # no chain need ever come here
                found = density(point)
                return found[0] if np.isfinite(found).all() else np.inf
            return np.inf

        count, size = max(options.max_pilots if model.target.compiled else 0, chains), len(start)
        spare, chosen = iter(priors), [start]
        for radius in islice(cycle(options.radii), 1, count):
            uniform = rng.uniform(-1.0, 1.0, size) * (radius or options.radii[0] or 1.0)
            chosen.append(uniform if radius else next(spare, uniform))
        near = [rng.uniform(-1.0, 1.0, size) * radius for radius in options.small_radii]
        everything = [*chosen, *near, *priors]
        energies = [energy(point) for point in everything]
        best = everything[int(np.argmin(energies))]
        limit = min(energies) + options.hopeless * (abs(min(energies)) + size)
        for i in range(count):
            for _ in range(options.max_shrinkages):
                if energies[i] <= limit:
                    break
                chosen[i] = (chosen[i] + best) / 2
                energies[i] = energy(chosen[i])
        return [point if value <= limit else best for point, value in zip(chosen, energies)]

    def _run(
        self, model: CompiledModel, flag: Flag, number: int, start: np.ndarray
    ) -> Finding | None:
        seed = np.random.SeedSequence([self._candidates.seed, number]).generate_state(1)[0]
        chain = Chain(model, self._warmup, start, int(seed), self._steps, flag, audited=False)
        try:
            work = chain.run_as_pilot()
        except NoValidMetric:
            return None
        return Finding(chain.state, work)

    def _holding_mass(self, model: CompiledModel, flag: Flag, index: int) -> list[Finding]:
        """The pilot runs whose mass is not negligible beside the best one's."""
        options, starts, chains = (
            model.settings.options,
            self._starts(model, flag),
            self._candidates.chains,
        )
        fixed, by_dimension = options.negligible_mass
        margin = fixed + by_dimension * len(starts[0]) ** 0.5

        def finding(number: int) -> Finding | None:
            return self._once(number, lambda: self._run(model, flag, number, starts[number]))

        finding(index % chains)  # so that chains on several threads share the work
        found: list[Finding] = []
        for count in range(1, len(starts) + 1):
            found += filter(None, [finding(count - 1)])
            best = max((x.log_mass for x in found), default=np.inf)
            holding = [x for x in found if x.log_mass >= best - margin]
            enough = count >= options.pilot_runs and len(holding) >= options.agreeing_pilots
            budget = options.confirming_work if 1 < len(holding) == count else options.pilot_work
            if count >= chains and (enough or sum(x.work for x in found) > budget):
                break
        return holding

    def _starts(self, model: CompiledModel, flag: Flag) -> list[np.ndarray]:
        return self._once(None, lambda: self._screened(model, flag))

    def start(self, model: CompiledModel, flag: Flag, index: int) -> np.ndarray | ChainState:
        """From where one chain sets out, or goes on. Uncompiled, pilots would cost too much."""
        settings, options = model.settings, model.settings.options
        adapts = settings.tunes_step_size and settings.adapt_mass_matrix
        runs = adapts and settings.transition.uses_gradient and model.target.compiled
        if not (runs and options.pilot_runs and self._steps >= options.min_warmup_for_pilots):
            starts = self._starts(model, flag)
            return starts[index % len(starts)]
        holding = self._holding_mass(model, flag, index)
        return _spread(holding)[index % len(holding)].state if holding else self._candidates.start


def _spread(findings: list[Finding]) -> list[Finding]:
    """The most massive first, and then always the one that is furthest from all those before it."""
    order = [int(np.argmax([x.log_mass for x in findings]))]
    draws = np.array([x.draw for x in findings])
    scale = np.median([x.state.adaptation.spread for x in findings], axis=0) + 1e-300
    nearest = np.full(len(findings), np.inf)
    while len(order) < len(findings):
        nearest = np.fmin(nearest, np.abs((draws - draws[order[-1]]) / scale).max(1))
        nearest[order] = -1.0
        order.append(int(nearest.argmax()))
    return [findings[i] for i in order]
