"""How "auto" changes its mind: one window under another metric, judged by counts alone."""

from typing import NamedTuple

from .motion import Motion
from .program import Program
from .windows import Window

# A metric is in trouble above this share of failed trajectories, or below this mobility. A chain
# that stays on the straight part of a curved ridge shows neither, but no linear map fits it.
_FAILURES, _MOBILITY, _MISFIT = 0.008, 0.15, 2.2
# A trial starts with an untuned step size, so many of its trajectories fail.
_TRIAL_FAILURES = 0.35
# Unless a step in the chart is this many gradients' work, doing without cannot repay a trial.
_COSTLY_CHART = 2.5


class Showing(NamedTuple):
    """How a metric did in one window. ``work`` is for a step, and ``steps`` for a transition."""

    flat: bool
    failure_rate: float
    mobility: float
    jump: float
    misfit: float
    work: float
    steps: float

    @classmethod
    def of(cls, motion: Motion, window: Window) -> "Showing":
        failure_rate = window.failures / window.length if window.failures > 1 else 0.0
        misfit = motion.tuning.misfit if motion.system.size > 1 else 1.0
        flat, work, steps = motion.geometry.flat, motion.work, window.steps / window.length
        return cls(flat, failure_rate, window.mobility, window.jump, misfit, work, steps)

    @property
    def cost(self) -> float:
        """Under a flat metric, the work for a draw that has moved a set distance."""
        return self.work * self.steps / self.mobility

    @property
    def struggles(self) -> bool:
        return self.failure_rate > _FAILURES or self.mobility < _MOBILITY

    @property
    def troubled(self) -> bool:
        return self.struggles or self.misfit > _MISFIT


def next_candidate(program: Program, now: Showing, progress: float, tried: set[str]) -> str | None:
    """``progress`` is the share of warm-up that is done."""
    if program.method.metric is not None or progress < 0.15:
        return None
    costly = now.work > _COSTLY_CHART * program.target.potential.work
    if program.cheaper and costly and program.cheaper not in tried and not now.troubled:
        return program.cheaper
    # A Langevin chain's mobility is low under any metric; and an implicit metric that has beaten
    # a flat one fails now and then, by design.
    if now.troubled and now.flat and program.method.family == "hamiltonian" and progress > 0.3:
        # A poor fit alone is worth one trial.
        names = program.curved_candidates[: None if now.struggles else 1]
        return next((name for name in names if name not in tried), None)
    return None


def prefers(new: Showing, old: Showing) -> bool:
    """Failures and mobility decide first: a chain that never enters a neck is cheap and wrong."""
    if new.flat:
        return new.cost < 0.7 * old.cost and not new.troubled
    safer = new.failure_rate < old.failure_rate / 2 and new.jump > old.jump / 1.5
    return safer or (new.jump > 1.2 * old.jump and new.failure_rate < _TRIAL_FAILURES)
