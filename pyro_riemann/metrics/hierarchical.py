"""The hierarchical metric: a chart that standardises the effects, given the scales.

It is the pull-back of a constant metric through x = P(a)⁻¹h(a) + L(a)⁻ᵀz, where P and h are the
precision and the linear coefficient of a Gaussian approximation to the effects x given scales a.
Layers inside that one make P sparse and precise, and one outside it serves scales that have scales.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from torch.distributions.transforms import identity_transform

from ..compiler.function import Parameters
from ..compiler.ir.sparse_matrix import SparseMatrix
from ..compiler.passes.work import estimate_work
from ..target.target import Target
from .conditional import GaussianConditional, Plan
from .geometry import MAX_DENSE_SIZE, Bijection, Conditional, Geometry, Metric, thinned
from .levels import relative_to_location, upper_level
from .paths import centred_path
from .recognition import recognised
from .reparameterisation import Reparameterisation
from .split import Split
from .structure import Structure, read_structure

DECOUPLED, PRIORS_ALONE = "hierarchical decoupled", "hierarchical priors"

# Below the full chart, couplings are dropped until the factor takes no more than this many times
# the potential's work or than the least budget, and this many more nanoseconds for each effect.
_BUDGET, _LEAST_BUDGET, _ROW_BUDGET = 5.0, 8_000.0, 50.0
# If that drops none, the decoupled chart gets this many, unless its factor takes fewer nanoseconds
# than this, which would not repay a trial.
_LEAN_BUDGET, _DEAR_FACTOR = 1.5, 60_000.0
# The full chart may take this many more, with which a run takes minutes.
_FULL_BUDGET = 5e6
# A user who names the metric gets the full chart if it takes up to this many potentials' work.
_NAMED_BUDGET = 200.0
# A layer's parameters are fitted to up to this many draws.
_MAX_DRAWS = 160


def _fit(
    layers: Sequence[Conditional | Bijection], draws: np.ndarray, rng: np.random.Generator
) -> Parameters:
    """The layers outside a conditional one read only the scales, which it leaves as they are."""
    parameters: dict[str, np.ndarray] = {}
    for layer in layers:
        parameters |= layer.fit(draws, rng)
        if isinstance(layer, Bijection) and layer is not layers[-1]:
            draws = np.array([*map(layer.inverse.instance(), thinned(draws, _MAX_DRAWS))])
    return parameters


class Design(NamedTuple):
    """A chart whose layers are known as graphs, and so is its cost, but not yet compiled."""

    name: str
    target: Target
    inner: list[Reparameterisation]
    plan: Plan
    outer: list[Reparameterisation]
    priors: list[SparseMatrix]
    scale_sites: list[str]

    @property
    def work(self) -> float:
        size = self.target.sites.size
        return self.plan.work + sum(layer.work(size) for layer in self.inner + self.outer)

    def build(self) -> Geometry:
        inner, outer = ([x.build(self.target) for x in some] for some in (self.inner, self.outer))
        layers: list[Conditional | Bijection] = [*inner, self.plan.build(self.target), *outer]
        names = {*recognised(self.plan, self.priors), *(x.name for x in self.inner + self.outer)}
        geometry = Geometry(self.name, True, fit=partial(_fit, layers), layers=layers)
        return geometry._replace(scale_sites=self.scale_sites, structures=sorted(names))


def _is_real(bijection: torch.distributions.Transform) -> bool:
    return getattr(bijection, "base_transform", bijection) == identity_transform


class Designer:
    """Designs a model's charts. ``scale_sites`` names the scales, or is None to find them."""

    def __init__(self, target: Target, scale_sites: Sequence[str] | None = None) -> None:
        self._target, self._scale_sites = target, scale_sites
        sites, bijections = target.sites, target.density.bijections
        self._bounded = sites.mask(name for name in bijections if not _is_real(bijections[name]))
        self._named = sites.mask(sites.checked(scale_sites or (), "scale_sites"))
        self._written = read_structure(target)
        self._conditionals: dict[bool, GaussianConditional] = {}

    @property
    def rungs(self) -> list[str]:
        """The charts that the model's structure calls for, the fullest first."""
        written, names = self._written, [Hierarchical.name, DECOUPLED, PRIORS_ALONE]
        if written.whole.centred or written.has_dense_prior:
            return names
        return names[:2] if written.whole.multiplied or self._rewritten[0] else []

    def _effects(self, split: Split) -> np.ndarray:
        scales = split.scales if self._scale_sites is None else self._named
        return ~scales & ~split.held & (split.carried | ~self._bounded)

    @cached_property
    def _rewritten(self) -> tuple[list[Reparameterisation], Structure]:
        """The inner layers, and the graph in their coordinates."""
        layers, structure = [], self._written
        if found := relative_to_location(self._target, structure, self._effects(structure.whole)):
            layers.append(found[0])
            structure = found[1]
        while found := centred_path(structure, self._effects(structure.whole) & ~self._bounded):
            layers.append(found[0])
            structure = found[1]
        return layers, structure

    def _budget(self, potentials: float, effects: np.ndarray) -> float:
        assert self._target.energy is not None
        work = max(potentials * estimate_work([self._target.energy]), _LEAST_BUDGET)
        return work + _ROW_BUDGET * effects.sum()

    def design(self, name: str, potentials: float | None = None) -> Design | None:
        """None if there are no effects, or if the rung above is the same."""
        (inner, structure), priors_alone = self._rewritten, name == PRIORS_ALONE
        split = structure.of_priors if priors_alone else structure.whole
        effects, target = self._effects(split), self._target
        if priors_alone not in self._conditionals:
            found = GaussianConditional(target, structure, effects, priors_alone)
            self._conditionals[priors_alone] = found
        conditional, budget = self._conditionals[priors_alone], self._budget(_BUDGET, effects)
        if is_fixed := structure.has_dense_prior and not (split.scales | self._named).any():
            budget = MAX_DENSE_SIZE**3 / 6  # it is factorised once a window
        elif name == Hierarchical.name:
            budget = self._budget(potentials, effects) if potentials else budget + _FULL_BUDGET
        plan = conditional.plan(budget, is_fixed)
        if plan is not None and name == DECOUPLED and not plan.dropped and not is_fixed:
            plan = conditional.plan(max(self._budget(_LEAN_BUDGET, effects), _DEAR_FACTOR), False)
        if plan is None or (name == DECOUPLED and not plan.dropped):
            return None
        outer = upper_level(target, structure, effects)
        scales = target.sites.owning(split.scales if self._scale_sites is None else self._named)
        layers = inner, plan, [outer] if outer else []
        return Design(name, target, *layers, conditional.prior_triangles, scales)


@dataclass(frozen=True)
class Hierarchical(Metric):
    """``scale_sites`` names the sites that set scales. With None they are found from the model."""

    scale_sites: Sequence[str] | None = None
    name = "hierarchical"

    def __post_init__(self) -> None:
        if self.scale_sites is not None:
            names = [self.scale_sites] if isinstance(self.scale_sites, str) else self.scale_sites
            object.__setattr__(self, "scale_sites", tuple(names))

    def build(self, target: Target, derivative: str) -> Geometry:
        if target.energy is None:
            raise ValueError(
                f"metric='hierarchical' needs the model's graph, but {target.obstacle}. "
                "Use metric='auto'"
            )
        design = Designer(target, self.scale_sites).design(self.name, _NAMED_BUDGET)
        return design.build() if design else Geometry(self.name, flat=True)
