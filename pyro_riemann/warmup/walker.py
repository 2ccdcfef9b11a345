"""A sampler in the engine: a motion, a transition, a step size and a current point."""

import ctypes
import math

import numpy as np

from ..compiler.function import Flag
from ..engine import transitions
from ..engine.native import load
from ..engine.no_u_turn import STRETCH, no_u_turn
from ..engine.state import Record, Sampler, StepSize
from ..metrics.geometry import Geometry
from .affine import Affine, from_gradients, remaining_misfit
from .motion import CurvedMotion, FlatMotion, Motion, Tuning
from .program import Program
from .skew import NO_SKEW, fit_skew

RECORD = np.dtype([(name, np.float64) for name in Record.native.fields])
# Failures may cut the rejection rate that dual averaging aims at by this factor.
_MAX_CAUTION = {"hamiltonian": math.log(20.0), "langevin": math.log(2.0), "metropolis": 0.0}
# Under a standard normal, a draw is independent of the last after a quarter period, and lies on
# average half a trajectory away. A U-turn takes up to twice that long, and brings the squares back.
_SHORTEST, _OVERSHOOT, _NEARLY_GAUSSIAN = 2.4, 1.42, 1.5
# Closer still to a normal, a trajectory can simply end a little past the quarter period. That is
# where the energy error is largest, so its steps are shorter than those that warm-up tuned.
_QUARTER, _END_POINT, _GAUSSIAN = 1.75, 0.85, 1.2
_WANTED_MOBILITY, _MAX_FIXED_STEPS = 1.5, 128
_FEW_DRAWS = 30


class Walker:
    def __init__(self, program: Program, geometry: Geometry, flag: Flag, rng: np.random.Generator):
        target, method, size = program.target, program.method, program.target.sites.size
        self._program, self._rng, self._flag, self.geometry = program, rng, flag, geometry
        self.motion: Motion = (
            FlatMotion(geometry, target, method, flag, rng)
            if geometry.flat
            else CurvedMotion(geometry, target, method, flag)
        )
        num_steps = 1 if method.family == "langevin" else method.num_steps or 0
        if self.motion.system.propose:
            transition = transitions.metropolis_hastings
        else:
            fixed = num_steps or method.trajectory_length
            transition = transitions.fixed_length if fixed else no_u_turn
        self._doubles = transition is no_u_turn
        self.step_size = StepSize(
            value=method.step_size,
            target=method.acceptance_target(size),
            smallest=method.min_stepsize,
            largest=method.max_stepsize,
            max_caution=_MAX_CAUTION[method.family],
        )
        load(transitions.place, transitions.advance)
        record, generator = Record(), rng.bit_generator.ctypes
        stack = (method.max_tree_depth + 2) * STRETCH * size if self._doubles else 0
        self.sampler = Sampler(
            transition=transition.address,
            system=self.motion.system,
            **{name: self.motion.point() for name in ("current", "left", "right")},
            candidate=np.zeros(2 + 3 * size),
            stack=np.zeros(stack),
            max_depth=method.max_tree_depth,
            num_steps=num_steps,
            jitter=0.2 * (method.adapt_step_size and num_steps != 1),
            step_size=self.step_size,
            record=record,
            record_values=record,
            next_uniform=ctypes.cast(generator.next_double, ctypes.c_void_p).value,
            generator=generator.state_address,
            flag=flag.cell,
        )

    @property
    def draw(self) -> np.ndarray:
        return self.sampler.current.draw.copy()

    def place(self, position: np.ndarray) -> bool:
        """Move to a position in the sampler's coordinates, and say whether it is valid."""
        self.sampler.current.position[:] = position
        failed = transitions.place(self.sampler)
        self._flag.check()
        return not failed and bool(np.isfinite(self.sampler.current.state).all())

    def retarget(self, program: Program) -> None:
        self._program = program
        self.motion.set_potential(program.density)

    def tune(self, tuning: Tuning) -> None:
        self.motion.tune(tuning)
        self.sampler.trajectory_length = self._program.method.trajectory_length or tuning.length

    def retune(self, tuning: Tuning, draw: np.ndarray) -> bool:
        self.tune(tuning)
        return self.place(self.motion.position_of(draw))

    def fit(self, draws: np.ndarray, whiten: bool) -> Tuning:
        """Fit the geometry to draws, or to the start alone. ``retune`` must follow."""
        motion, size = self.motion, draws.shape[1]
        parameters = self.geometry.fit(draws, self._rng)
        plain = Tuning(parameters, Affine.diagonal(np.zeros(size), np.ones(size)))
        if not (whiten and isinstance(motion, FlatMotion)) or self.geometry.mass:
            return plain
        motion.set_parameters(parameters)
        if not self._program.target.compiled:  # each draw costs a gradient through torch
            draws = draws[:: max(len(draws) // max(_FEW_DRAWS, 3 * size), 1)]
        points = motion.charted(draws)
        gradients = motion.evaluate(points.copy())[:, 1:]
        finite = np.isfinite(gradients).all(1)
        points, gradients = points[finite], gradients[finite]
        if not len(points):
            return plain
        blocks = self._program.blocks if len(draws) > 1 else []
        skew = fit_skew(points, gradients) if self._program.blocks is None else NO_SKEW
        affine = from_gradients(points, gradients, blocks, motion.work)
        misfit = remaining_misfit(affine, points, gradients)
        length = _SHORTEST * misfit if misfit < _NEARLY_GAUSSIAN else math.inf
        return Tuning(parameters, affine, skew, length, misfit)

    def in_step(self, step_size: float, smooth: bool) -> float:
        """The final step size: a shorter one, if that fits a sufficient length better.

        One bad step rejects a set length whole, so that is only for a ``smooth`` run.
        """
        length, misfit = self.motion.tuning.length, self.motion.tuning.misfit
        if not (self._doubles and length < math.inf):
            return step_size
        count = math.ceil(_QUARTER * misfit / (_END_POINT * step_size))
        if smooth and misfit < _GAUSSIAN and count < 2**self._program.method.max_tree_depth:
            self.fix_steps(count)
            return max(_QUARTER * misfit / count, self.step_size.smallest)
        points = 2 ** max(math.ceil(math.log2(length / step_size)), 2)
        return max(min(step_size, _OVERSHOOT * length / points), self.step_size.smallest)

    def fix_steps(self, count: int) -> None:
        """Go over from no-U-turn trajectories to ones of this many steps, of a jittered size."""
        if self._doubles and self.sampler.jitter:
            with self._program.building():
                self.sampler.transition = transitions.fixed_length.address
            self.sampler.num_steps = min(count, 2**self._program.method.max_tree_depth - 1)

    def lengthen(self, steps: float, mobility: float) -> None:
        """Where the slowest coordinate diffuses, its mobility grows as the length squared.

        A no-U-turn draw lies half its trajectory away on average, so a set length halves the work.
        """
        stretch = math.sqrt(_WANTED_MOBILITY / max(mobility, 0.01))
        if stretch > 1.5:
            self.fix_steps(min(math.ceil(0.7 * stretch * steps), _MAX_FIXED_STEPS))

    def run(self, noise: np.ndarray) -> np.ndarray:
        """Overwrite rows of noise with draws, until the flag is raised. Return their records."""
        records = np.empty(len(noise), RECORD)
        return records[: transitions.advance(self.sampler, noise, records, len(noise))]
