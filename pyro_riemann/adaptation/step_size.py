"""Opening the next stage: where dual averaging starts, and how deep trajectories may go."""

import math

from ..sampler.parameters import SamplerParameters, StepSize
from .bench import Bench
from .schedule import Adapted, State


def tunes_step(state: State, bench: Bench) -> bool:
    """A step size that the user has fixed is for their metric, not for the approach to it."""
    return bench.settings.tunes_step_size or bench.model.first not in state.tried


def averaged_step(state: State, parameters: SamplerParameters, bench: Bench) -> float:
    step_size = parameters.step_size
    return math.exp(step_size.log_average) if tunes_step(state, bench) else step_size.value


def next_stage(
    state: State, parameters: SamplerParameters, bench: Bench, step: float, wide: bool = False
) -> Adapted:
    """Search from ``step``, and ``wide`` of it if it is only a guess."""
    options, schedule, depth = bench.options, state.schedule, bench.settings.max_tree_depth
    if state.is_before(options.early_share) and len(schedule) > 1:
        depth = min(depth, options.early_depth if state.done else options.first_depth)
    caution = 0.0 if state.is_before(2 * options.early_share) else parameters.step_size.caution
    step_size = StepSize(parameters.step_size.value, caution=caution)
    if tunes_step(state, bench):
        search, centre = options.wide_search if wide else options.narrow_search, math.log(step)
        step_size = StepSize(step, bool(schedule), search, centre, centre, caution=caution)
    trajectory = parameters.trajectory._replace(max_depth=depth)
    return (
        state._replace(stage=schedule[0] if schedule else None, schedule=schedule[1:]),
        parameters._replace(step_size=step_size, trajectory=trajectory, exact=len(schedule) <= 1),
    )


def afresh(state: State, parameters: SamplerParameters, bench: Bench, step: float) -> Adapted:
    """After a large change of metric, the last ``step`` is no guide."""
    guess = bench.options.whitened_step * bench.size**-0.25 if state.whitens else step
    return next_stage(state, parameters, bench, guess, wide=True)
