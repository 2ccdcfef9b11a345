"""A warm-up that sets out from what an earlier run's chain has learnt.

Only its draws and its choices carry over. Every map is fitted again, to the new model's gradients
at those draws, which for a Gaussian is exact even if more data have moved and narrowed it.
"""

from typing import NamedTuple

import numpy as np

from ..metrics import Constant
from ..sampler.parameters import SamplerParameters
from .bench import Bench
from .mass_matrix import entered
from .schedule import Adapted, Stage, State, later_windows
from .step_size import afresh, averaged_step, next_stage
from .window import WindowStats


class Inheritance(NamedTuple):
    """``left`` pairs the metrics given up with the reasons. A None ``start`` keeps the chain's."""

    draws: np.ndarray
    start: np.ndarray | None
    metric: str | None = None
    step_size: float = 1.0
    transitions: int = 1
    left: tuple[tuple[str, str], ...] = ()


def inherit(steps: int, start: np.ndarray, old: Inheritance, bench: Bench) -> Adapted | None:
    """Open a hidden stage that shows whether the posterior is still where it was."""
    settings, options, model = bench.settings, bench.options, bench.model
    offered = [*model.ladder.charts, Constant.name, *model.ladder.implicit]
    metric = old.metric if settings.metric is None and old.metric in offered else model.first
    total = max(steps, options.min_warmup) if settings.tunes_step_size else steps
    schedule = (Stage(options.settling_length), *later_windows(total, options))
    total += options.settling_length
    draw = start if old.start is None else old.start
    state = State(None, schedule, total, total - steps, True, 0, draw, old.draws.std(0), 0)
    if (parameters := entered(state, bench, metric, old.draws)) is None:
        return None
    left = tuple(pair for pair in old.left if pair[0] != metric and settings.metric is None)
    state = state._replace(
        whitens=settings.adapt_mass_matrix,
        tried=(model.first, metric, *dict(left)),
        left=left,
        is_settling=True,
    )
    step = old.step_size if metric == old.metric else settings.step_size
    parameters = parameters._replace(step_size=parameters.step_size._replace(value=step))
    if metric != old.metric:
        return afresh(state, parameters, bench, step)
    return next_stage(state._replace(transitions=old.transitions), parameters, bench, step)


def settle(state: State, window: WindowStats, old: SamplerParameters, bench: Bench) -> Adapted:
    step = averaged_step(state, old, bench)
    return next_stage(state.counted()._replace(is_settling=False), old, bench, step)
