"""What happens between warm-up's windows: refitting, and trying other metrics."""

import math

import numpy as np

from ..compiler.function import Flag
from ..engine.step_size import restart
from .affine import from_draws
from .choice import Showing, next_candidate, prefers
from .motion import Tuning
from .program import Program
from .rescue import rescued
from .walker import Walker
from .windows import MIN_STEPS, Window, window_lengths

# While the metric is still poor, trajectories are kept short and the step size searches widely.
_EARLY_SHARE, _EARLY_DEPTH = 0.1, 6
# A chain that falls from its start gains speed, and a long trajectory would fling it far out again.
_FIRST_DEPTH = 3
_WIDE_SEARCH, _NARROW_SEARCH = 0.08, 0.25
_MAX_REPEATS = 40
_TRIAL_LENGTH, _TRIAL_STEPS = 100, 16
_MAX_DENSE_WALK = 200
# With a misfit this low over enough draws, more fitting can gain next to nothing.
_SETTLED_MISFIT, _SETTLED_DRAWS = 1.05, 55


class Warmup:
    """``walker`` makes the transitions, and ``observe`` takes those of the current ``window``.

    The next ``hidden`` transitions do not count among the warm-up steps that the user asked for.
    """

    walker: Walker

    def __init__(self, program: Program, steps: int, flag: Flag, rng: np.random.Generator) -> None:
        self._program, self._flag, self._rng = program, flag, rng
        method = self._method = program.method
        self._size, self._walks = program.target.sites.size, method.family == "metropolis"
        self._adapts_step = method.adapt_step_size and method.proposal is None
        self.hidden = max(MIN_STEPS - steps, 0) if self._adapts_step else 0
        self._total, self._done = 0 if method.proposal else steps + self.hidden, 0
        self._lengths = window_lengths(self._total, self._size, method)
        self._whitens = method.adapt_mass_matrix and len(self._lengths) > 1
        self._repeats = _MAX_REPEATS if self._whitens else 0
        self._set_aside: tuple[Walker, Showing] | None = None
        self._walked: list[Window] = []
        self._tried: set[str] = set()
        self._settled = False
        self.window: Window | None = None

    @property
    def _early(self) -> bool:
        return self._done < _EARLY_SHARE * self._total

    @property
    def _tunes_step(self) -> bool:
        """A step size that the user has fixed is for their metric, not for the approach to it."""
        return self._adapts_step or self._program.first not in self._tried

    def new_walker(self, name: str) -> Walker | None:
        geometry = self._program.geometry(name)
        if geometry is None:
            return None
        with self._program.building():
            return Walker(self._program, geometry, self._flag, self._rng)

    def retarget(self, program: Program) -> None:
        """Go on with all that has been fitted, under another density over the same coordinates."""
        program.take_metrics(self._program)
        self._program = program
        if self._tried:
            for walker in (self.walker, *(self._set_aside or ())[:1]):
                walker.retarget(program)

    def _enter(self, name: str, draws: np.ndarray, draw: np.ndarray) -> bool:
        """Go over to a metric, fitted to these draws, if it is valid at the current one."""
        self._tried.add(name)
        walker, whiten = self.new_walker(name), self._whitens and not self._walks
        if walker is None or not walker.retune(walker.fit(draws, whiten), draw):
            return False
        self.walker = walker
        return True

    def _enter_first(self, draws: np.ndarray, draw: np.ndarray) -> None:
        if not self._enter(self._program.first, draws, draw):
            raise ValueError(
                f"metric={self._program.first!r} is not finite and positive definite where the "
                "chain stands, or the gradient there is not finite. Try metric='auto', or other "
                "`initial_params`"
            )

    def begin(self, start: np.ndarray) -> None:
        geometry = self._program.geometry(self._program.first)
        # Implicit steps fail far out in the tails, so plain ones find the posterior first.
        approach = geometry is not None and not geometry.flat and len(self._lengths) > 1
        if not (approach and self._enter("constant", start[None], start)):
            self._enter_first(start[None], start)
        self._rescue()
        self._next_window(self._method.step_size, _WIDE_SEARCH)

    def _next_window(self, step_size: float, search: float) -> None:
        tuner, method, lengths = self.walker.step_size, self._method, self._lengths
        early = _EARLY_DEPTH if self._done else _FIRST_DEPTH
        limit = early if self._early and len(lengths) > 1 else method.max_tree_depth
        self.walker.sampler.max_depth = min(method.max_tree_depth, limit)
        self.walker.motion.set_exact(len(lengths) <= 1)
        if self._tunes_step:
            restart(tuner, step_size, search)
        if self._done < 2 * _EARLY_SHARE * self._total:
            tuner.caution = 0.0
        tuner.adapting = self._tunes_step and bool(lengths)
        self.window = Window(lengths.pop(0), self._size, self._walks) if lengths else None

    def _start_afresh(self, step_size: float) -> None:
        """After a large change of metric, the last step size is no guide."""
        self._next_window(0.7 * self._size**-0.25 if self._whitens else step_size, _WIDE_SEARCH)

    def observe(self, draws: np.ndarray, records: np.ndarray) -> None:
        window = self.window
        if window is None:
            return
        window.add(draws, records)
        if window.seen < window.length:
            return
        tuner = self.walker.step_size
        step_size = math.exp(tuner.log_average) if self._tunes_step else tuner.value
        if self._rescue():
            self._repeat(window)
            return self._start_afresh(step_size)
        if self._repeats and self._tunes_step and self._early and window.is_transient:
            self._repeat(window)
            if window.moves < 2 or self._walks:
                return self._next_window(step_size, _WIDE_SEARCH)
            self._refit(np.array_split(window.draws, 2)[1], self.walker.draw)
            return self._start_afresh(step_size)
        self._done += window.length
        if not self._lengths:
            smooth = not (window.failures or window.walls)
            tuned = self.walker.in_step(step_size, smooth) if self._tunes_step else step_size
            self._next_window(tuned, _NARROW_SEARCH)
        elif self._walks:
            self._refit_walk(window, step_size)
        elif self._settled and not window.failures:
            self._next_window(step_size, _NARROW_SEARCH)
        else:
            self._reconsider(window, step_size)

    def _repeat(self, window: Window) -> None:
        """The chain is still on its way in from a bad start, so this window does not count."""
        self._repeats, self.hidden = self._repeats - 1, self.hidden + window.length
        self._lengths.insert(0, window.length)

    def _rescue(self) -> bool:
        """Early in warm-up, a chain may be moved: nothing has to be invariant yet."""
        if not (self._repeats and self._tunes_step and self._done < 2 * _EARLY_SHARE * self._total):
            return False
        draw = rescued(self.walker.motion, self.walker.draw, self._rng, self.window is None)
        if draw is not None:
            self._refit(draw[None], draw)
        return draw is not None

    def _refit(self, draws: np.ndarray, draw: np.ndarray) -> None:
        walker = self.walker
        before = walker.motion.tuning
        if not walker.retune(walker.fit(draws, self._whitens), draw):
            walker.retune(before, draw)

    def _refit_walk(self, window: Window, step_size: float) -> None:
        walker, optimal = self.walker, 2.38 / math.sqrt(self._size)
        if self._whitens:
            full_mass = self._method.full_mass
            dense = self._size <= _MAX_DENSE_WALK if full_mass is None else bool(full_mass)
            before, ratio = walker.motion.tuning.affine, (step_size / optimal) ** 2
            # One window holds too few independent draws, so the later half of them all is used.
            self._walked.append(window)
            recent = self._walked[len(self._walked) // 2 :]
            draws, moves = np.concatenate([x.draws for x in recent]), sum(x.moves for x in recent)
            affine = from_draws(draws, before, ratio, moves, dense)
            walker.retune(Tuning({}, affine), walker.draw)
        self._next_window(optimal if self._whitens else step_size, _NARROW_SEARCH)

    def _reconsider(self, window: Window, step_size: float) -> None:
        """Refit the metric, or change it if another is due or worth a try."""
        program, ran, draws, draw = self._program, self.walker, window.draws, self.walker.draw
        if program.first not in self._tried and not (self._early and len(self._lengths) > 1):
            self._enter_first(draws, draw)
            return self._start_afresh(step_size)
        showing = Showing.of(ran.motion, window)
        if self._set_aside is not None and not prefers(showing, self._set_aside[1]):
            self.walker, showing = self._set_aside
        self._set_aside, kept = None, self.walker
        room = len(self._lengths) > 1 and self._lengths[0] >= 1.5 * _TRIAL_LENGTH
        name = (
            next_candidate(program, showing, self._done / self._total, self._tried)
            if room
            else None
        )
        if name is not None and self._enter(name, draws, draw):
            self._set_aside = kept, showing
            # A curved ridge trips the U-turn test long before a trajectory has run along it.
            if not self.walker.geometry.flat:
                self.walker.fix_steps(_TRIAL_STEPS)
            self._lengths[:1] = _TRIAL_LENGTH, self._lengths[0] - _TRIAL_LENGTH
        else:
            self._refit(draws, draw)
        if self.walker is not ran or self._early or window.length <= 30:
            return self._start_afresh(step_size)
        last = len(self._lengths) == 1
        if last and not ran.geometry.flat and window.length >= 50 and not window.walls:
            ran.lengthen(showing.steps, showing.mobility)
        tuning = ran.motion.tuning
        enough = len(draws) >= _SETTLED_DRAWS + 2 * len(tuning.affine.stretch)
        decided = room and not next_candidate(program, showing, 1.0, self._tried)
        if enough and decided and tuning.misfit < _SETTLED_MISFIT and not window.failures:
            return self._coast(step_size, showing.steps)
        self._next_window(step_size, _NARROW_SEARCH)

    def _coast(self, step_size: float, steps: float) -> None:
        """The fit is done: up to the last window, trajectories of half the length will do."""
        self._settled, self._lengths[:-1] = True, [sum(self._lengths[:-1])]
        self._next_window(step_size, _NARROW_SEARCH)
        self.walker.sampler.max_depth = max(round(math.log2(1 + steps)) - 1, 1)
