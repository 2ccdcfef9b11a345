"""How long trajectories are, where warm-up knows better than the no-U-turn rule."""

import math

from ..sampler.parameters import NoUTurn, SamplerParameters, Static
from .bench import Bench
from .schedule import Adapted, Stage, State
from .step_size import averaged_step, next_stage, tunes_step
from .window import WindowStats


def _length_is_free(bench: Bench) -> bool:
    """The user has fixed neither the number of steps nor their size."""
    return isinstance(bench.settings.trajectory, NoUTurn) and bench.settings.adapt_step_size


def with_steps(parameters: SamplerParameters, bench: Bench, count: int) -> SamplerParameters:
    """With this many steps of a jittered size, unless the user has fixed their number or size."""
    if not _length_is_free(bench):
        return parameters
    count = min(count, 2**bench.settings.max_tree_depth - 1)
    depth = parameters.trajectory.max_depth
    return parameters._replace(trajectory=Static(depth, count, jitter=bench.options.jitter))


def lengthened(
    parameters: SamplerParameters, bench: Bench, window: WindowStats
) -> SamplerParameters:
    """With enough steps to move the slowest coordinate, if that only diffuses."""
    options, trajectory, steps = bench.options, parameters.trajectory, window.steps / window.length
    if window.length < options.draws_for_mobility or window.non_finite:
        return parameters
    mobility = max(window.mobility, options.least_mobility)
    if bench.sampler(parameters.metric).geometry.flat:
        if not isinstance(trajectory, NoUTurn) or mobility > options.diffusing_mobility:
            return parameters
        wanted = min(steps * math.sqrt(options.explicit_mobility / mobility), options.max_set_steps)
        depth = round(math.log2(1 + wanted))
        return parameters._replace(trajectory=NoUTurn(trajectory.max_depth, min_depth=depth))
    stretch = math.sqrt(options.wanted_mobility / mobility)
    count = min(math.ceil(options.useful_share * stretch * steps), options.max_set_steps)
    return with_steps(parameters, bench, count) if stretch > options.min_stretch else parameters


def coast(
    state: State, parameters: SamplerParameters, bench: Bench, step: float, steps: float
) -> Adapted:
    """The fit is done: up to the last stage, trajectories of half as many ``steps`` will do."""
    *windows, last = state.schedule
    merged = Stage(sum(stage.length for stage in windows))
    state = state._replace(settled=True, schedule=(merged, last))
    return next_stage(state, parameters, bench, step, depth=max(round(math.log2(1 + steps)) - 1, 1))


def _transitions(
    state: State, window: WindowStats, parameters: SamplerParameters, bench: Bench
) -> int:
    """As many for each draw as make a run of the usual length enough, if those are cheap."""
    options, hamiltonian = bench.options, bench.sampler(parameters.metric).hamiltonian
    affordable = options.draw_work / (hamiltonian.work * max(window.steps / window.length, 1.0))
    wanted = options.wanted_efficiency / max(state.efficiency, 1e-6)
    return max(int(min(wanted + 0.5, affordable, options.max_transitions)), 1)


def measured(
    state: State, window: WindowStats, parameters: SamplerParameters, bench: Bench
) -> State:
    """With the efficiency of a long window, where the sampler chooses its own trajectories."""
    options = bench.options
    if not _length_is_free(bench) or window.length < options.draws_for_efficiency:
        return state
    return state._replace(efficiency=window.efficiency(options.watched_coordinates))


def finish(
    state: State, window: WindowStats, parameters: SamplerParameters, bench: Bench
) -> Adapted | None:
    """After the last stage, take a shorter step if that fits a sufficient length better.

    One bad step rejects a set length whole, so that is only for a stage in which none failed.
    """
    if state.schedule:
        return None
    options, settings, trajectory = bench.options, bench.settings, parameters.trajectory
    step, misfit = averaged_step(state, parameters, bench), parameters.transforms.misfit
    if (
        tunes_step(state, bench)
        and isinstance(trajectory, NoUTurn)
        and trajectory.max_length < math.inf
    ):
        quarter = options.quarter_period * misfit
        count = math.ceil(quarter / (options.end_point_step * step))
        smooth = not (window.failures or window.non_finite)
        if smooth and misfit < options.gaussian_misfit and count < 2**settings.max_tree_depth:
            parameters, step = with_steps(parameters, bench, count), quarter / count
        else:
            points = 2 ** max(math.ceil(math.log2(trajectory.max_length / step)), 2)
            step = min(step, options.overshoot * trajectory.max_length / points)
        step = max(step, settings.min_stepsize)
    parameters = parameters._replace(transitions=_transitions(state, window, parameters, bench))
    return next_stage(state.counted(), parameters, bench, step)
