"""A better place for a chain that has started, or fallen, where the chart cannot help it."""

import numpy as np

from ..options import Options
from ..sampler.hamiltonian import Euclidean
from ..sampler.parameters import SamplerParameters
from ..transforms.hierarchical import Chart
from .bench import Bench

# An effect's deviation from its mean is mostly rounding error below this share of the effect.
_RESOLUTION = 1e-3


def _lifted(
    chart: Chart, point: np.ndarray, draw: np.ndarray, options: Options
) -> np.ndarray | None:
    """Scales so widened that the chart keeps its precision; None if it does, or never will.

    A pivot that is a tiny share of its diagonal entry is mostly rounding error. So is an effect's
    deviation, when it is a tiny share of the effect.
    """
    conditional, vjp = chart.conditional, chart.conditional.adjoint
    size, point = chart.shape.size, point.copy()
    magnitude = _RESOLUTION**2 * np.square(draw[chart.shape.order])
    for lifts in range(options.max_lifts):
        diagonal = conditional(point)[:size]
        ratio = diagonal * np.maximum(chart.inverse_pivots(point) ** 2, magnitude)
        lost = ratio > (options.regained_precision if lifts else options.lost_precision)
        if vjp is None or not lost.any():
            return point if lifts else None
        slope = vjp(point, np.pad(lost / diagonal, (0, conditional.size - size)))
        if not 0 < np.abs(slope).max() < np.inf:
            return None
        point -= slope / np.abs(slope).max()
    return None


def out_of_neck(
    parameters: SamplerParameters, bench: Bench, draw: np.ndarray, far: bool
) -> np.ndarray | None:
    """Another draw, if this one is deep in a neck or, with ``far``, far out."""
    sampler, options = bench.sampler(parameters.metric), bench.options
    hamiltonian = sampler.hamiltonian
    if not (options.leave_necks and isinstance(hamiltonian, Euclidean) and hamiltonian.layers):
        return None
    sampler.configure(parameters)
    for chart in hamiltonian.layers:
        point = chart.inverse(draw[None])[0]
        if isinstance(chart, Chart):
            break
        draw = point
    assert isinstance(chart, Chart)
    lifted, effects = _lifted(chart, point, draw, options), chart.shape.order
    if lifted is None and not (far and np.square(point[effects]).mean() > options.far_effects**2):
        return None
    point = point if lifted is None else lifted
    point[effects] = bench.rng.standard_normal(len(effects))
    return point if np.isfinite(hamiltonian.evaluate(point[None], chart.potential)).all() else None
