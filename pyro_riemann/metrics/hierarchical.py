"""The hierarchical metric: a chart that standardises the effects, given the scales.

It is the pull-back of a constant metric through x = P(a)⁻¹h(a) + L(a)⁻ᵀz, where P and h are the
precision and the linear coefficient of a Gaussian approximation to the effects x given scales a.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch.distributions.transforms import identity_transform

from ..compiler.ir import algebra, views
from ..compiler.ir.algebra import release
from ..compiler.ir.node import Node, ancestors, lift, number
from ..compiler.ir.sparse_matrix import SparseMatrix, pick, place
from ..compiler.passes.linearity import FIXED, LINEAR, degrees, exchange
from ..compiler.passes.sparsity import TooDense
from ..compiler.passes.work import estimate_work
from ..engine.envelope import Envelope
from ..target.target import Target
from .approximation import Approximation, Term, term
from .geometry import Geometry, Metric, from_graph
from .information import Square, site_information
from .precision import Linearised, envelope_of, gathered, linearise, stored
from .split import Split, find_split

# Couplings are dropped until a factorisation needs fewer multiplications than this many for each
# nanosecond of a gradient, or than the minimum.
_FILL_BUDGET, _MIN_FILL_BUDGET = 8.0, 50_000.0
_MAX_PAIRS = 3e7

PRIORS_ALONE = "hierarchical priors"


class Structure(NamedTuple):
    """``priors`` pairs the energy of each latent site that has a rule with its first square."""

    priors: list[tuple[Node, Square]]
    factors: list[Node]
    likelihoods: list[Node]
    whole: Split
    of_priors: Split


class Design(NamedTuple):
    """A chart whose P and h are known as a graph, and so is its cost, but not yet compiled."""

    name: str
    target: Target
    values: Node
    shape: Envelope
    approximation: Approximation
    scale_sites: list[str]

    @property
    def work(self) -> float:
        """Of P and h, and of their adjoint, which takes about half as much again."""
        return 2.5 * estimate_work([self.values])

    def build(self) -> Geometry:
        functions = from_graph(self.target, self.values, "vjp", flat=True)
        fit = self.approximation.compile()
        return Geometry(self.name, True, *functions, self.shape, fit, self.scale_sites)


def read_structure(target: Target) -> Structure:
    priors, owners, factors, likelihoods = [], [], [], []
    for energy, site in target.trace.evaluation.factors:
        node = target.trace.read(energy)
        latent = site is not None and site["name"] in target.sites.by_name
        squares = site_information(target, site) if site is not None and latent else None
        if site is not None and squares:
            priors.append((node, squares[0]))
            owners.append(np.r_[target.sites.by_name[site["name"]].span])
        # A `pyro.factor` has an empty value, and a site may observe what other latents give it.
        elif (
            site is None
            or target.trace.recording.follows(site["value"])
            or not torch.as_tensor(site["value"]).numel()
        ):
            factors.append(node)
        else:
            likelihoods.append(node)
    splits = find_split(
        target.position, [square for _, square in priors], owners, factors, likelihoods
    )
    return Structure(priors, factors, likelihoods, *splits)


def _is_real(bijection: torch.distributions.Transform) -> bool:
    return getattr(bijection, "base_transform", bijection) == identity_transform


def _decoupled(
    whole: Linearised, approximation: Approximation, target: Target, offset: Node
) -> Linearised:
    """The term with only the diagonal of its curvature, and its slope at the effects' mean."""
    (_, weight, pull), outer = whole.term, whole.outer
    middle = target.position if whole.middle is None else whole.middle
    centre, used = approximation.mean_of(middle), np.unique(outer.columns)
    diagonal = place(outer.scale_rows(weight).values * outer.values, outer.columns, middle.size)
    slope = outer.transposed.times(weight * outer.times(centre) + weight * offset - pull)
    parts = (middle, diagonal, diagonal * centre - slope)
    selection = SparseMatrix(
        np.arange(len(used)), used, views.full(used.shape, 1.0), (len(used), middle.size)
    )
    return Linearised(Term(*(algebra.take(x, used) for x in parts)), selection, [], whole.inner)


def _obviously_fills(matrix: SparseMatrix, budget: float) -> bool:
    thin = np.bincount(matrix.columns)[matrix.columns] <= matrix.shape[0] // 4
    pairs = np.square(np.bincount(matrix.rows[thin]), dtype=float).sum()
    return float(np.bincount(matrix.rows).max()) ** 3 / 6 > budget or pairs > _MAX_PAIRS


@dataclass(frozen=True)
class Hierarchical(Metric):
    """``scale_sites`` names the sites that set scales. With None they are found from the model."""

    scale_sites: Sequence[str] | None = None
    name = "hierarchical"

    def __post_init__(self) -> None:
        if self.scale_sites is not None:
            names = [self.scale_sites] if isinstance(self.scale_sites, str) else self.scale_sites
            object.__setattr__(self, "scale_sites", tuple(names))

    def _effects(self, target: Target, split: Split) -> np.ndarray:
        sites, bijections = target.sites, target.density.bijections
        scales = split.scales
        if self.scale_sites is not None:
            scales = sites.mask(sites.checked(self.scale_sites, "scale_sites"))
        bounded = sites.mask(name for name in bijections if not _is_real(bijections[name]))
        return ~scales & ~split.held & (split.carried | ~bounded)

    def build(self, target: Target, derivative: str) -> Geometry:
        if target.energy is None:
            raise ValueError(
                f"metric='hierarchical' needs the model's graph, but {target.obstacle}. "
                "Use metric='auto'"
            )
        design = self.design(target, read_structure(target), priors_alone=False)
        return design.build() if design else Geometry(self.name, flat=True)

    def design(self, target: Target, structure: Structure, priors_alone: bool) -> Design | None:
        """None if there are no effects.

        With ``priors_alone``, the likelihood's part is held at its warm-up mean. Then no step
        passes over the data a second time.
        """
        assert target.energy is not None
        priors, factors, likelihoods, *splits = structure
        split, others = splits[priors_alone], factors + likelihoods
        position, effects = target.position, self._effects(target, split)
        squares = release([lift(x) for _, square in priors for x in square[:2]])
        degree, terms, rest = degrees(squares, position, effects), [], list(others)
        for (energy, _), residual, weight in zip(priors, squares[::2], squares[1::2]):
            if degree[residual] <= LINEAR and degree[weight] == FIXED:
                terms.append(term(residual, weight))
            else:
                rest.append(energy)
        approximation = Approximation(target, sum(rest, lift(0.0)), effects)
        mean = approximation.mean_of(position) if priors_alone else position
        elsewhere = set(ancestors(rest[len(others) :] + factors if priors_alone else []))
        for each, origin in zip(approximation.terms, approximation.origins):
            if priors_alone and origin not in elsewhere:
                each = Term(*(exchange(x, position, ~effects, mean) for x in each))
            terms.append(each)

        parts = []
        for each in gathered(terms, position, effects):
            try:
                parts.append(linearise(each, position, effects))
            except TooDense:  # leaving a term out costs speed, never exactness
                continue
        parts = [part for part in parts if part.outer.rows.size]
        if not parts:
            return None

        def offset(part: Linearised) -> Node:
            return exchange(part.term.residual, position, effects, views.full(position.shape, 0.0))

        budget = max(_FILL_BUDGET * 2 * estimate_work([target.energy]), _MIN_FILL_BUDGET)
        for i, part in enumerate(parts):
            if _obviously_fills(part.outer, budget):
                parts[i] = _decoupled(part, approximation, target, offset(part))
        triangles = [part.lower_triangle() for part in parts]
        columns = np.unique(np.concatenate([triangle.rows for triangle in triangles]))
        shape = envelope_of(triangles, columns)
        for i in np.argsort([-(x.rows != x.columns).sum() for x in triangles], kind="stable"):
            if shape.factorisation_work <= budget + 50 * len(columns):
                break
            parts[i] = _decoupled(parts[i], approximation, target, offset(parts[i]))
            triangles[i] = parts[i].lower_triangle()
            shape = envelope_of(triangles, columns)

        linear = algebra.take(-approximation.slope, shape.order)
        for part in parts:
            for scale, force in ((1.0, part.term.pull), (-part.term.weight, offset(part))):
                if number(algebra.split_scalar(force)[1]) != 0:
                    linear = linear + pick(part.pull_back(scale * force), shape.order)
        values = algebra.join([stored(triangles, shape), linear])
        if split.held.any():
            values = exchange(values, position, split.held, mean)
        scales = target.sites.owning(split.scales) if self.scale_sites is None else self.scale_sites
        name = PRIORS_ALONE if priors_alone else self.name
        return Design(name, target, values, shape, approximation, list(scales))
