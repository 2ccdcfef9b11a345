"""How "auto" changes its mind: one window under another metric, judged by counts alone."""

from typing import NamedTuple

from ..options import Options
from ..sampler.parameters import SamplerParameters
from .bench import Bench
from .mass_matrix import entered, refitted
from .schedule import Adapted, Stage, State
from .step_size import afresh, averaged_step, next_stage
from .trajectory import coast, lengthened, with_steps
from .window import WindowStats


class Performance(NamedTuple):
    """How a metric did in one window. ``work`` is for a step, and ``steps`` for a transition."""

    flat: bool
    failure_rate: float
    mobility: float
    jump_distance: float
    misfit: float
    work: float
    steps: float

    @classmethod
    def of(cls, window: WindowStats, parameters: SamplerParameters, bench: Bench) -> "Performance":
        hamiltonian = bench.sampler(parameters.metric).hamiltonian
        return cls(
            hamiltonian.geometry.flat,
            window.failures / window.length if window.failures > 1 else 0.0,
            window.mobility,
            window.jump_distance,
            parameters.transforms.misfit if bench.size > 1 else 1.0,
            hamiltonian.work,
            window.steps / window.length,
        )

    @property
    def cost(self) -> float:
        """Under a flat metric, the work for a draw that has moved a set distance."""
        return self.work * self.steps / self.mobility

    def struggles(self, options: Options) -> bool:
        failing = self.failure_rate > options.troubling_failures
        return failing or self.mobility < options.troubling_mobility

    def is_troubled(self, options: Options) -> bool:
        return self.struggles(options) or self.misfit > options.troubling_misfit

    def beats(self, old: "Performance", options: Options) -> bool:
        """Failures and mobility come first: a chain that never enters a neck is cheap and wrong."""
        if self.flat:
            return self.cost < options.clear_saving * old.cost and not self.is_troubled(options)
        reach = self.jump_distance / old.jump_distance
        safer = self.failure_rate < old.failure_rate / 2 and reach > options.safer_jump
        return safer or (reach > options.longer_jump and self.failure_rate < options.trial_failures)


def _candidate(state: State, now: Performance, progress: float, bench: Bench) -> str | None:
    model, options = bench.model, bench.options
    if bench.settings.metric is not None or progress < options.first_trial_share:
        return None
    costly, troubled = (
        now.work > options.costly_chart * model.density.work,
        now.is_troubled(options),
    )
    if model.cheaper and costly and model.cheaper not in state.tried and not troubled:
        return model.cheaper
    # A Langevin chain's mobility is low under any metric; and an implicit metric that has beaten
    # a flat one fails now and then, by design.
    due = bench.settings.transition.has_trajectories and progress > options.implicit_trial_share
    if troubled and now.flat and due:
        # A poor fit alone is worth one trial.
        names = model.implicit_candidates[: None if now.struggles(options) else 1]
        return next((name for name in names if name not in state.tried), None)
    return None


def keep_settled(
    state: State, window: WindowStats, parameters: SamplerParameters, bench: Bench
) -> Adapted | None:
    if not state.settled or window.failures:
        return None
    return next_stage(state.counted(), parameters, bench, averaged_step(state, parameters, bench))


def reconsider(
    state: State, window: WindowStats, parameters: SamplerParameters, bench: Bench
) -> Adapted:
    """Refit the metric, or change it if another has won a trial or is worth one."""
    options, ran, draws = bench.options, parameters.metric, window.draws
    step, state = averaged_step(state, parameters, bench), state.counted()
    now = Performance.of(window, parameters, bench)
    if state.incumbent is not None and not now.beats(state.incumbent[1], options):
        parameters, now = state.incumbent
    state, schedule = state._replace(incumbent=None), state.schedule
    room = len(schedule) > 1 and schedule[0].length >= 1.5 * options.trial_length
    if room and (name := _candidate(state, now, state.progress, bench)):
        state = state._replace(tried=(*state.tried, name))
        if trial := entered(state, bench, name, draws):
            if not bench.sampler(name).geometry.flat:
                trial = with_steps(trial, bench, options.trial_steps)
            split = Stage(options.trial_length), Stage(schedule[0].length - options.trial_length)
            state = state._replace(incumbent=(parameters, now), schedule=split + schedule[1:])
            return afresh(state, trial, bench, step)
    parameters = refitted(state, parameters, bench, draws)
    early = state.is_before(options.early_share) or window.length <= options.short_window
    if parameters.metric != ran or early:
        return afresh(state, parameters, bench, step)
    if len(schedule) == 1 and not now.flat:
        parameters = lengthened(parameters, bench, window)
    transforms = parameters.transforms
    enough = len(draws) >= options.settled_draws + 2 * len(transforms.affine.stretch)
    decided = room and not _candidate(state, now, 1.0, bench)
    if enough and decided and transforms.misfit < options.settled_misfit and not window.failures:
        return coast(state, parameters, bench, step, now.steps)
    return next_stage(state, parameters, bench, step)
