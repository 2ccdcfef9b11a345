"""The Fisher metric: the likelihood's expected information plus that of the priors."""

from dataclasses import dataclass

import numpy as np

from ..compiler.ir.node import lift
from ..compiler.passes.sparsity import TooDense
from ..compiler.tracing.rules.elementwise import maximum
from ..target.target import Target
from .approximation import Approximation, Term, term
from .geometry import (
    MAX_DENSE_SIZE,
    Geometry,
    Metric,
    check_size,
    exact_graph,
    from_graph,
    verified,
)
from .information import site_information
from .precision import envelope_of, gathered, linearise, stored
from .squares import split_squares


@dataclass(frozen=True)
class Fisher(Metric):
    """A site whose family has no rule contributes a constant term that warm-up fits."""

    name = "fisher"

    def build(self, target: Target, derivative: str) -> Geometry:
        check_size(self.name, target, derivative, dense=False)
        exact_graph(self.name, target)
        position, every = target.position, np.ones(target.sites.size, bool)
        terms: list[Term] = []
        rest = lift(0.0)
        for energy, site in target.trace.evaluation.factors:
            squares = None if site is None else site_information(target, site)
            if squares is None:
                rest = rest + target.trace.read(energy)
            terms += [term(residual, lift(weight)) for residual, weight, _ in squares or ()]
        plain, rest = split_squares(rest)
        terms += plain
        approximation = Approximation(target, rest, every)
        # A concave square belongs in a chart's Gaussian, but would make a metric indefinite.
        terms += [x._replace(weight=maximum(x.weight, 0.0)) for x in approximation.terms]
        parts = [linearise(x, position, every) for x in gathered(terms, position, every)]
        if any(np.bincount(x.outer.rows, minlength=1).max() > MAX_DENSE_SIZE for x in parts):
            raise TooDense
        triangles = [part.lower_triangle() for part in parts]
        shape = envelope_of(triangles, np.arange(position.size))
        if shape.factorisation_work > MAX_DENSE_SIZE**3 / 6:
            raise TooDense
        functions = from_graph(target, stored(triangles, shape), derivative)
        geometry = Geometry(self.name, False, *functions, shape, approximation.compile())
        return verified(geometry, target, derivative)
