"""The metrics that "auto" may use, from the cheapest up. Each rung is valid alone."""

import math
from collections.abc import Callable
from functools import cached_property, partial

from ..compiler.ir.node import ancestors
from ..metrics import NAMED, Constant, Hierarchical
from ..metrics.geometry import Geometry
from ..metrics.hierarchical import DECOUPLED, PRIORS_ALONE, Design, Designer
from ..target.target import Target
from .settings import SamplerSettings


class Ladder:
    """``obstacles`` says why a rung could not be built. Nothing that a rung raises gets further."""

    def __init__(self, target: Target, settings: SamplerSettings, gradient_work: float) -> None:
        self._target, self._settings, self.gradient_work = target, settings, gradient_work
        self.obstacles: dict[str, str] = {}
        self._designs: dict[str, Design | None] = {}
        self.geometries: dict[str, Geometry | None] = {}

    def _attempt[T](self, name: str, build: Callable[[], T]) -> T | None:
        try:
            return build()
        except Exception as error:
            self.obstacles[name] = f"it cannot be built ({type(error).__name__}: {error})"
            return None

    @cached_property
    def _designer(self) -> Designer | None:
        if self._target.energy is None:
            return None
        return self._attempt(Hierarchical.name, lambda: Designer(self._target))

    @cached_property
    def charts(self) -> list[str]:
        """Those that the model's structure calls for, the fullest first."""
        return self._designer.rungs if self._designer else []

    @cached_property
    def implicit(self) -> list[str]:
        """The implicit metrics that are cheap enough to be worth a try, the smoothest first."""
        target, options = self._target, self._settings.options
        if not target.is_one_graph or target.energy is None:
            return []
        small = (
            target.sites.size <= options.max_implicit_size
            and len(ancestors([target.energy])) <= options.max_implicit_nodes
            and self.gradient_work <= options.max_implicit_work
        )
        return ["fisher", "softabs"] if small else []

    def _design(self, name: str) -> Design | None:
        if name not in self._designs:
            assert self._designer is not None
            self._designs[name] = found = self._attempt(name, partial(self._designer.design, name))
            if found is None:
                self.obstacles.setdefault(
                    name, "it has no effects to standardise, or none of its own"
                )
        return self._designs[name]

    def step_work(self, name: str) -> float:
        """Of an explicit step, before anything is compiled. Infinite if it cannot be had."""
        if name == Constant.name:
            return self.gradient_work
        design = self._design(name)
        if design is None or name in self.obstacles:
            return math.inf
        return self.gradient_work + design.work

    @cached_property
    def first(self) -> str:
        """The fullest chart that costs no more than a chart usually saves."""
        options = self._settings.options
        gradients = {
            Hierarchical.name: options.affordable_gradients,
            DECOUPLED: options.affordable_gradients,
            PRIORS_ALONE: options.affordable_gradients_for_priors,
        }
        affordable = (
            x
            for x in self.charts
            if self.step_work(x) <= gradients[x] * self.gradient_work + options.affordable_work
            and self.geometry(x)
        )
        return next(affordable, Constant.name)

    def geometry(self, name: str) -> Geometry | None:
        if name not in self.geometries:
            if name in self.charts:
                design = self._design(name)
                built = design and self._attempt(name, design.build)
            else:
                derivative = self._settings.transition.derivative
                built = self._attempt(name, lambda: NAMED[name].build(self._target, derivative))
            self.geometries[name] = built
        return self.geometries[name]
