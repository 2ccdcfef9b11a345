"""Whether a start leads to a mode that is known, for a small part of a pilot run's cost."""

import math
from typing import NamedTuple

import numpy as np

from ..sampler.parameters import SamplerParameters, StepSize
from .bench import Bench


class Descent(NamedTuple):
    """Where a chain came to rest, or None if in the known mode, with its energy and its work."""

    end: np.ndarray | None
    energy: float
    work: float


def descend(start: np.ndarray, known: SamplerParameters, bench: Bench) -> Descent:
    """It borrows the metric that is ``known`` to whiten one mode, and so fits nothing."""
    options, sampler = bench.options, bench.sampler(known.metric)
    step = options.whitened_step * bench.size**-0.25
    search = StepSize(step, True, options.wide_search, math.log(step), math.log(step))
    depth = min(options.first_depth, bench.settings.max_tree_depth)
    trajectory = bench.settings.trajectory._replace(max_depth=depth)
    sampler.configure(SamplerParameters(known.metric, known.transforms, search, trajectory))
    if not sampler.move_to(start):
        return Descent(start, math.inf, 0.0)
    work = 0.0
    for _ in range(options.descent_legs):
        records = sampler.run(bench.rng.standard_normal((options.leg_length, bench.size)))
        bench.flag.check()
        work += sampler.hamiltonian.work * records["steps"].sum()
        before, energy = records["energy"][[0, -1]]
        if np.abs(sampler.position).max() < options.known_distance:
            return Descent(None, energy, work)
        if energy >= before:
            break
    return Descent(sampler.draw, energy, work)
