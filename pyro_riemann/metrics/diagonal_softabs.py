"""SoftAbs of the Hessian's diagonal alone, which needs no eigendecomposition."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..compiler.function import Function, Parameters
from ..compiler.ir.algebra import apply, take, where
from ..compiler.ir.node import PARAMETER, variable
from ..compiler.passes import derivatives
from ..compiler.passes.sparsity import colour, compressed, dependence
from ..compiler.tracing.rules.elementwise import lt
from ..engine.envelope import Envelope
from ..target.target import Target
from .geometry import Geometry, Metric, check_size, exact_graph, from_graph, thinned, verified
from .softabs import MAX_DRAWS, fit_floor

_LOWEST_FLOOR = 1e-8


def _fit(
    metric: Function, colours: np.ndarray, draws: np.ndarray, rng: np.random.Generator
) -> Parameters:
    variance, evaluate = np.where(draws.var(0) > 0, draws.var(0), 1.0), metric.instance()
    if len(draws) == 1:
        return {"alpha": variance}
    # With so large an α, the metric is the curvature's magnitude.
    evaluate.set({"alpha": 1e12 * variance})
    curvatures = np.array([evaluate(q) for q in thinned(draws, MAX_DRAWS)])
    floor = fit_floor(np.nan_to_num(curvatures * variance, posinf=0.0))
    # A coordinate that is Gaussian given the others has no inflection for a floor to smooth, and
    # any floor would keep the chain out of a funnel's mouth.
    for mask in (colours == shade for shade in np.unique(colours)):
        moved = evaluate(draws[0] + mask * np.sqrt(variance))
        gaussian = mask & (moved == curvatures[0]) & (curvatures.min(0) * variance > _LOWEST_FLOOR)
        floor[gaussian] = _LOWEST_FLOOR
    return {"alpha": variance / np.minimum(floor, 1.0)}


@dataclass(frozen=True)
class DiagonalSoftAbs(Metric):
    """Warm-up fits each coordinate's α, which is at least its posterior variance."""

    name = "diagonal_softabs"

    def build(self, target: Target, derivative: str) -> Geometry:
        check_size(self.name, target, derivative, dense=False)
        position, every = target.position, np.arange(target.sites.size)
        gradient = derivatives.gradient(exact_graph(self.name, target), position)
        # Coordinates that do not interact can share one Hessian-vector product.
        pattern = dependence(gradient, position, every)
        colours = colour(pattern + pattern.T)
        diagonal = take(compressed(gradient, position, colours), colours * len(every) + every)
        alpha = variable("alpha", position.shape, PARAMETER)
        x = alpha * diagonal
        square = x * x
        small = lt(square, 1e-3)
        series = 1.0 + square * (1 / 3 - square * (1 / 45 - square * (2 / 945)))
        softened = where(small, series, x / apply("tanh", where(small, 1.0, x))) / alpha
        functions = from_graph(target, softened, derivative)
        shape, fit = Envelope.of(every, every), partial(_fit, functions[0], colours)
        return verified(Geometry(self.name, False, *functions, shape, fit), target, derivative)
