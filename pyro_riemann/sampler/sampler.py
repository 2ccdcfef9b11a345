"""A sampler in the engine: a Hamiltonian, a transition and a current point."""

import ctypes
import math

import numpy as np

from ..compiler.function import Flag
from ..engine import state, transitions
from ..engine.native import load
from ..engine.no_u_turn import STRETCH, no_u_turn
from ..metrics.geometry import Geometry
from .hamiltonian import Euclidean, Hamiltonian, Riemannian
from .model import CompiledModel
from .parameters import NoUTurn, SamplerParameters, StepSize, Transforms

TRANSITION_INFO = np.dtype([(name, np.float64) for name in state.TransitionInfo.native.fields])


class Sampler:
    """One chain's, under one metric. ``configure`` is the one writer of the engine's settings."""

    def __init__(
        self, model: CompiledModel, geometry: Geometry, flag: Flag, rng: np.random.Generator
    ) -> None:
        settings, size = model.settings, model.target.sites.size
        self._model, self._flag, self.geometry = model, flag, geometry
        self._rng = rng  # the engine holds only the address of its state
        self.hamiltonian: Hamiltonian = (
            Euclidean(model, geometry, flag, rng)
            if geometry.flat
            else Riemannian(model, geometry, flag)
        )
        self._step_size = state.StepSize(
            target=settings.acceptance_target(size),
            smallest=settings.min_stepsize,
            largest=settings.max_stepsize,
            max_caution=settings.transition.max_caution * settings.options.heeds_failures,
        )
        load(transitions.place, transitions.advance)
        record, generator = state.TransitionInfo(), rng.bit_generator.ctypes
        doubles = isinstance(settings.trajectory, NoUTurn)
        self.native = state.Sampler(
            system=self.hamiltonian.system,
            **{name: self.hamiltonian.point() for name in ("current", "left", "right")},
            candidate=np.zeros(2 + 3 * size),
            stack=np.zeros((settings.max_tree_depth + 2) * STRETCH * size * doubles),
            step_size=self._step_size,
            record=record,
            record_values=record,
            next_uniform=ctypes.cast(generator.next_double, ctypes.c_void_p).value,
            generator=generator.state_address,
            flag=flag.cell,
        )
        self._transforms: Transforms | None = None
        self._kind: type | None = None

    def configure(self, parameters: SamplerParameters) -> None:
        """After new transforms, the current point is stale until ``place`` or ``move_to``."""
        self._parameters, trajectory = parameters, parameters.trajectory
        if parameters.transforms is not self._transforms:
            self._transforms = parameters.transforms
            self.hamiltonian.set_transforms(parameters.transforms)
        self.hamiltonian.set_steps(parameters.max_halvings, parameters.exact, parameters.group)
        for name, value in parameters.step_size._asdict().items():
            setattr(self._step_size, name, value)
        native = self.native
        native.max_depth, native.jitter = trajectory.max_depth, trajectory.jitter
        if isinstance(trajectory, NoUTurn):
            routine, native.trajectory_length = no_u_turn, trajectory.max_length
            native.min_depth = trajectory.min_depth
        else:
            routine, native.trajectory_length = transitions.fixed_length, trajectory.length
            native.num_steps = trajectory.num_steps
        if type(trajectory) is not self._kind:
            routine = transitions.metropolis_hastings if native.system.propose else routine
            with self._model.building():
                self._kind, native.transition = type(trajectory), routine.address

    @property
    def parameters(self) -> SamplerParameters:
        """Those configured, with the step size that dual averaging has reached since."""
        step_size = StepSize(*(getattr(self._step_size, name) for name in StepSize._fields))
        return self._parameters._replace(step_size=step_size)

    @property
    def step_size(self) -> float:
        return self._step_size.value

    @property
    def transitions(self) -> int:
        return self._parameters.transitions

    @property
    def draw(self) -> np.ndarray:
        return self.native.current.draw.copy()

    @property
    def position(self) -> np.ndarray:
        return self.native.current.position.copy()

    def place(self, position: np.ndarray) -> bool:
        """Move to a position in the sampler's coordinates, and say whether it is valid."""
        self.native.current.position[:] = position
        failed = transitions.place(self.native)
        self._flag.check()
        return not failed and bool(np.isfinite(self.native.current.state).all())

    def move_to(self, draw: np.ndarray) -> bool:
        """The same for a point in the model's coordinates."""
        return self.place(self.hamiltonian.position_of(draw))

    def run(self, noise: np.ndarray) -> np.ndarray:
        """Overwrite rows of noise with draws, until the flag is raised. Return their records."""
        records = np.empty(len(noise), TRANSITION_INFO)
        records = records[: transitions.advance(self.native, noise, records, len(noise))]
        if (group := self._parameters.group) > 1:  # the engine counts doublings of groups
            records["depth"] += math.log2(group)
        return records
