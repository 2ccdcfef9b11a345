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


def whitened_step(bench: Bench) -> float:
    return bench.options.whitened_step * bench.size**-0.25


def searching(step: float, shrinkage: float) -> StepSize:
    """Dual averaging that sets out from this step, and is drawn back to it."""
    return StepSize(step, True, shrinkage, math.log(step), math.log(step))


def _max_halvings(state: State, metric: str, bench: Bench) -> int:
    """An explicit step is not halved early in the search for its size, or if that is set.

    Nor is it uncompiled, where hundreds of parts would take seconds.
    """
    settings, options = bench.settings, bench.options
    if not bench.sampler(metric).geometry.flat:
        return options.implicit_halvings
    adapts = settings.transition.has_trajectories and settings.adapt_step_size
    if not (adapts and bench.model.target.compiled):
        return 0
    if not state.schedule:
        return options.explicit_halvings
    return 0 if state.is_early else min(options.warmup_halvings, options.explicit_halvings)


def next_stage(
    state: State,
    parameters: SamplerParameters,
    bench: Bench,
    step: float,
    wide: bool = False,
    depth: int | None = None,
) -> Adapted:
    """Search from ``step``, and ``wide`` of it if it is only a guess."""
    options, schedule, limit = bench.options, state.schedule, bench.settings.max_tree_depth
    depth = min(depth or limit, limit)
    if state.is_early and len(schedule) > 1:
        depth = min(depth, options.early_depth if state.done else options.first_depth)
    caution = 0.0 if state.may_move else parameters.step_size.caution
    step_size = StepSize(parameters.step_size.value, caution=caution)
    if tunes_step(state, bench):
        step_size = searching(step, options.wide_search if wide else options.narrow_search)
        step_size = step_size._replace(adapting=bool(schedule), caution=caution)
    trajectory = parameters.trajectory._replace(max_depth=depth)
    parameters = parameters._replace(max_halvings=_max_halvings(state, parameters.metric, bench))
    return (
        state._replace(stage=schedule[0] if schedule else None, schedule=schedule[1:]),
        parameters._replace(step_size=step_size, trajectory=trajectory, exact=len(schedule) <= 1),
    )


def afresh(
    state: State, parameters: SamplerParameters, bench: Bench, step: float, depth: int | None = None
) -> Adapted:
    """After a large change of metric, the last ``step`` is no guide."""
    guess = whitened_step(bench) if state.whitens else step
    return next_stage(state, parameters, bench, guess, True, depth)
