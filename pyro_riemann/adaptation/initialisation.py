"""The way in from a start. Early in warm-up a chain may be moved: nothing is invariant yet."""

import numpy as np

from ..metrics import Constant
from ..sampler.parameters import SamplerParameters
from .bench import Bench
from .mass_matrix import entered, refitted
from .neck import out_of_neck
from .schedule import Adapted, State
from .step_size import afresh, averaged_step, next_stage, tunes_step
from .window import WindowStats


class NoValidMetric(ValueError):
    """A chain cannot set out from where it stands."""


def enter_first(state: State, bench: Bench, draws: np.ndarray) -> Adapted:
    """Under "auto", the rungs below the first are there to fall back on."""
    first, rungs = bench.model.first, [bench.model.first]
    if bench.settings.metric is None:
        rungs = [*bench.model.ladder.charts, Constant.name]
    for metric in rungs[rungs.index(first) :]:
        state = state.trying(metric)
        if parameters := entered(state, bench, metric, draws):
            return state, parameters
        state = state.leaving(metric, bench.obstacle(metric))
    raise NoValidMetric(
        f"metric={metric!r} is not finite and positive definite where the chain stands, or the "
        "gradient there is not finite. Try metric='auto', or other `initial_params`"
    )


def _rescued(state: State, parameters: SamplerParameters, bench: Bench) -> Adapted | None:
    if not (state.repeats_left and tunes_step(state, bench) and state.may_move):
        return None
    draw = out_of_neck(parameters, bench, state.draw, far=state.stage is None)
    if draw is None:
        return None
    state = state._replace(draw=draw)
    return state, refitted(state, parameters, bench, draw[None])


def begin(state: State, bench: Bench) -> Adapted:
    """Implicit steps fail far out in the tails, so plain ones find the posterior first."""
    geometry, parameters = bench.model.geometry(bench.model.first), None
    if geometry is not None and not geometry.flat and len(state.schedule) > 1:
        state = state._replace(tried=("constant",))
        parameters = entered(state, bench, "constant", state.draw[None])
    if parameters is None:
        state, parameters = enter_first(state, bench, state.draw[None])
    state, parameters = _rescued(state, parameters, bench) or (state, parameters)
    return next_stage(state, parameters, bench, bench.settings.step_size, wide=True)


def leave_neck(
    state: State, window: WindowStats, parameters: SamplerParameters, bench: Bench
) -> Adapted | None:
    step, rescued = averaged_step(state, parameters, bench), _rescued(state, parameters, bench)
    return rescued and afresh(rescued[0].repeating(), rescued[1], bench, step)


def is_falling(window: WindowStats, bench: Bench) -> bool:
    fixed, by_dimension = bench.options.transient_drop
    return window.energy_drop > fixed + by_dimension * bench.size**0.5


def repeat_transient(
    state: State, window: WindowStats, parameters: SamplerParameters, bench: Bench
) -> Adapted | None:
    """A window does not count if the energy fell far in it, or if the chain could not move."""
    stuck, falling = window.moves < 2, is_falling(window, bench)
    early = state.repeats_left and tunes_step(state, bench) and state.is_early
    if not (early and (falling or stuck)):
        return None
    step, state = averaged_step(state, parameters, bench), state.repeating()
    if stuck or not bench.settings.transition.uses_gradient:
        return next_stage(state, parameters, bench, step, wide=True)
    later = np.array_split(window.draws, 2)[1]
    return afresh(state, refitted(state, parameters, bench, later), bench, step)


def end_approach(
    state: State, window: WindowStats, parameters: SamplerParameters, bench: Bench
) -> Adapted | None:
    """Go over from plain steps to the metric that the user named."""
    step, state = averaged_step(state, parameters, bench), state.counted()
    early = state.is_early and len(state.schedule) > 1
    if bench.model.first in state.tried or early:
        return None
    return afresh(*enter_first(state, bench, window.draws), bench, step)
