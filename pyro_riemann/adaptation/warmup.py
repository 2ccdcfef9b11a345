"""A kernel's warm-up: its schedule, and the adapters that act between stages."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..options import Options
from ..sampler.parameters import SamplerParameters
from .bench import Bench
from .inheritance import settle
from .initialisation import begin, end_approach, is_falling, leave_neck, repeat_transient
from .mass_matrix import refit_walk
from .metric_selection import keep_settled, reconsider
from .schedule import Adapted, Stage, State, growing_windows, walk_windows
from .trajectory import end_idling, finish
from .window import WindowStats

# From the state, the stage that has ended and its parameters, to those for the next stage. It gives
# None where it has nothing to say, and changes none of its arguments.
Adapter = Callable[[State, WindowStats, SamplerParameters, Bench], Adapted | None]


class Warmup(NamedTuple):
    """``schedule`` takes the number of steps and the dimension; ``kept_draws`` a stage's length."""

    schedule: Callable[[int, int, Options], list[Stage]]
    kept_draws: Callable[[int, int, Options], int]
    adapters: tuple[Adapter, ...]

    def begin(self, steps: int, start: np.ndarray, bench: Bench, pilot: bool = False) -> Adapted:
        """A ``pilot`` has its early stages on top of the steps that the user asked for."""
        settings, options = bench.settings, bench.options
        total = max(steps, options.min_warmup) if settings.tunes_step_size else steps
        ends = np.cumsum([stage.length for stage in self.schedule(total, bench.size, options)])
        early = math.ceil(options.early_share * total)
        if pilot:
            early = int(ends[np.searchsorted(ends, max(early, options.shortest_pilot))])
            total += early
        total = 0 if settings.proposal else total
        schedule, extra = tuple(self.schedule(total, bench.size, options)), max(total - steps, 0)
        whitens = settings.adapt_mass_matrix and len(schedule) > 1
        repeats, spread = options.max_repeats if whitens else 0, np.ones(bench.size)
        return begin(
            State(None, schedule, total, extra, whitens, repeats, start, spread, early), bench
        )

    def window(self, state: State, bench: Bench) -> WindowStats | None:
        if state.stage is None:
            return None
        length, size, options = state.stage.length, bench.size, bench.options
        return WindowStats(length, size, self.kept_draws(length, size, options), options)

    def adapt(
        self, state: State, window: WindowStats, parameters: SamplerParameters, bench: Bench
    ) -> Adapted:
        """What the first adapter with something to say makes of a stage."""
        if state.is_settling:
            return self._settled(state, window, parameters, bench)
        outcomes = (adapter(state, window, parameters, bench) for adapter in self.adapters)
        return next(filter(None, outcomes))

    def _settled(
        self, state: State, window: WindowStats, parameters: SamplerParameters, bench: Bench
    ) -> Adapted:
        if window.moves >= 2 and not is_falling(window, bench):
            return settle(state, window, parameters, bench)
        return self.begin_again(state.total - state.extra, window.length, state.draw, bench)

    def begin_again(self, steps: int, made: int, start: np.ndarray, bench: Bench) -> Adapted:
        """What a warm start brought is of no use, and it has ``made`` hidden transitions."""
        longer = max(steps, bench.options.fresh_warmup)
        state, parameters = self.begin(longer, start, bench)
        return state._replace(extra=state.extra + longer - steps + made), parameters


def _enough_for_a_fit(length: int, size: int, options: Options) -> int:
    return max(options.kept_draws, options.kept_a_dimension * size)


def _about_independent(length: int, size: int, options: Options) -> int:
    """A walk's draws add little until they are a quarter of the dimension apart."""
    return length // (1 + size // 4)


WITH_GRADIENTS = Warmup(
    growing_windows,
    _enough_for_a_fit,
    (end_idling, leave_neck, repeat_transient, finish, keep_settled, end_approach, reconsider),
)
FOR_A_WALK = Warmup(walk_windows, _about_independent, (repeat_transient, finish, refit_walk))
