"""One chain's copy of a geometry, wired into the engine."""

from typing import Any, NamedTuple

import numpy as np

from ..compiler.function import Flag, Function, Instance, Parameters
from ..engine import chart, curved, flat, halving, implicit, langevin
from ..engine.anderson import Anderson
from ..engine.cholesky import Cholesky
from ..engine.eigen import Eigensolver
from ..engine.native import Call, load
from ..engine.spectral import Spectral
from ..engine.state import Point, System
from ..metrics.geometry import Geometry
from ..target.target import Target
from .affine import Affine
from .method import Method
from .skew import NO_SKEW, Skew


class Tuning(NamedTuple):
    """All that warm-up has fitted for one geometry, besides the step size."""

    parameters: Parameters
    affine: Affine
    skew: Skew = NO_SKEW
    # No-U-turn trajectories stop once they are this long.
    length: float = np.inf
    misfit: float = np.nan


class Motion:
    """``work`` is the counted cost of one evaluation of everything that a step needs."""

    system: System
    tuning: Tuning

    def __init__(self, geometry: Geometry, potential: Function, flag: Flag) -> None:
        self.geometry, self._flag = geometry, flag
        self.instances: list[Instance] = []
        self.work = 0.0
        self._potential = self._call(potential)

    def _call(self, function: Function | None) -> Any:
        if function is None:
            return 0
        instance = function.instance(self._flag)
        self.instances.append(instance)
        self.work += function.work
        return Call(address=instance.address, frame=instance.frame)

    def set_potential(self, potential: Function) -> None:
        """Follow another density under the same metric."""
        self.instances[0] = instance = potential.instance(self._flag)
        self._potential.address, self._potential.frame = instance.address, instance.frame

    def point(self) -> Point:
        return Point.allocate(self.system.size)

    def set_parameters(self, parameters: Parameters) -> None:
        for instance in self.instances:
            instance.set(parameters)

    def tune(self, tuning: Tuning) -> None:
        self.tuning = tuning
        self.set_parameters(tuning.parameters)

    def set_exact(self, exact: bool) -> None:
        """Allow a cheaper, approximate motion, or go back to the exact one."""

    def position_of(self, draw: np.ndarray) -> np.ndarray:
        return draw


class FlatMotion(Motion):
    system: flat.Flat

    def __init__(
        self,
        geometry: Geometry,
        target: Target,
        method: Method,
        flag: Flag,
        rng: np.random.Generator,
    ) -> None:
        walks, size = method.family == "metropolis", target.sites.size
        super().__init__(geometry, target.value if walks else target.potential, flag)
        self.system = flat.Flat(size=size, target=self._potential, locate=flat.locate.address)
        self.work += 60 + 4 * size
        if method.proposal is not None:
            self.system.proposal = self._call(method.proposal(target, rng))
            self.system.propose = flat.given_proposal.address
        elif walks:
            self.system.propose = flat.random_walk.address
        else:
            load(flat.gradients)
            self.system.refresh, self.system.step = flat.refresh.address, flat.leapfrog.address
        if geometry.mass:
            self.system.is_fixed = True
            _, self.system.shape, self.system.factor = geometry.mass
            self.work += geometry.mass.shape.entries / 2
        self.chart, shape = None, geometry.shape
        if shape is not None:
            self.chart = chart.Chart(
                size=size,
                potential=self._potential,
                conditional=self._call(geometry.values),
                pullback=self._call(geometry.derivative),
                shape=shape,
                **{name: np.zeros(shape.entries + shape.size) for name in ("factor", "adjoint")},
                **{name: np.zeros(size) for name in ("effects", "slope", "correction")},
            )
            load(chart.invert)
            self.system.target = Call(address=chart.potential.address, frame=self.chart)
            self.work += shape.factorisation_work / 2 + 4 * shape.entries

    def tune(self, tuning: Tuning) -> None:
        super().tune(tuning)
        for name, array in (tuning.affine._asdict() | tuning.skew._asdict()).items():
            setattr(self.system, name, array)
        self.system.rank = len(tuning.affine.stretch)
        self.system.skewed = len(tuning.skew.coordinates)
        self.system.slopes, self.system.bends = np.zeros((2, self.system.skewed))
        self.system.weights = np.zeros(self.system.rank)

    def charted(self, draws: np.ndarray) -> np.ndarray:
        points = np.array(draws)
        if self.chart is not None:
            chart.invert(self.chart, points, len(points))
        return points

    def evaluate(self, points: np.ndarray) -> np.ndarray:
        """The potential and the gradient at each row, which becomes the draw that it stands for."""
        count, size = points.shape
        out = np.empty((count, size + 1))
        flat.gradients(self.system.target, points, out, count, size)
        self._flag.check()
        return out

    def position_of(self, draw: np.ndarray) -> np.ndarray:
        if self.geometry.mass:
            return self.geometry.mass.root.T @ draw
        return self.tuning.affine.whiten(self.tuning.skew.straighten(self.charted(draw[None])[0]))


class CurvedMotion(Motion):
    def __init__(self, geometry: Geometry, target: Target, method: Method, flag: Flag) -> None:
        super().__init__(geometry, target.potential, flag)
        assert geometry.values is not None
        size, self._langevin = target.sites.size, method.family == "langevin"
        self._solver = Eigensolver.allocate(size) if geometry.shape is None else None
        self._factors: list[Spectral] = []
        fields = {
            "size": size,
            "target": self._potential,
            "metric": self._call(geometry.values),
            "derivative": self._call(geometry.derivative),
            "change": np.zeros(geometry.values.size),
            **{x: np.zeros(2 * size) for x in ("unknown", "residual", "forward", "white", "force")},
        }
        if self._langevin:
            routines = {"locate": langevin.locate.address, "propose": langevin.propose.address}
            self.system = langevin.Langevin(**fields, **routines, simplified=method.simplified)
            return
        step, first, second = implicit.INTEGRATORS[method.integrator]
        self.system = implicit.Implicit(
            **fields,
            locate=curved.locate.address,
            refresh=curved.refresh.address,
            step=halving.step.address,
            whole_step=step.address,
            first_equation=first.address,
            second_equation=second.address,
            exact=True,
            max_halvings=halving.MAX_HALVINGS,
            saved=np.zeros(2 + 5 * size),
            max_iterations=method.max_solver_iterations,
            history=Anderson.allocate(2 * size),
        )
        self.system.trial, self.system.origin = self.point(), self.point()

    def set_exact(self, exact: bool) -> None:
        self.system.exact = exact

    def point(self) -> Point:
        point = super().point()
        if self.geometry.shape is not None:
            point.factor = Cholesky.allocate(self.geometry.shape, self._langevin)
        elif self._solver is not None:
            point.factor = Spectral.allocate(self._solver, self._langevin)
            self._factors.append(point.factor)
        return point

    def tune(self, tuning: Tuning) -> None:
        super().tune(tuning)
        if self._solver is not None:
            scaling = tuning.parameters["scaling"]
            inverse = np.linalg.inv(scaling)
            precision = inverse.T @ inverse
            self._solver.scale_by(scaling)
            for factor in self._factors:
                factor.alpha, factor.precision = float(tuning.parameters["alpha"]), precision
