"""A better place for a chain that has started, or fallen, where the chart cannot help it."""

import numpy as np

from .motion import FlatMotion, Motion

# Ratios of a diagonal entry to its pivot; and standardised effects this large are far out.
_LOST, _REGAINED, _MAX_LIFTS, _FAR = 1e10, 1e4, 400, 30.0


def _lifted(motion: FlatMotion, point: np.ndarray, draw: np.ndarray) -> np.ndarray | None:
    """Scales so widened that the chart keeps its precision; None if it does, or never will.

    A pivot that is a tiny share of its diagonal entry is mostly rounding error. So is an effect's
    deviation, when it is a tiny share of the effect.
    """
    assert motion.chart is not None
    conditional, pullback = motion.instances[-2:]
    size, point = motion.chart.shape.size, point.copy()
    magnitude = 1e-6 * np.square(draw[motion.chart.shape.order])
    for lifts in range(_MAX_LIFTS):
        motion.charted(point[None])
        diagonal = conditional(point)[:size]
        ratio = diagonal * np.maximum(motion.chart.factor[:size] ** 2, magnitude)
        lost = ratio > (_LOST if lifts == 0 else _REGAINED)
        if not lost.any():
            return point if lifts else None
        slope = pullback(point, np.pad(lost / diagonal, (0, conditional.size - size)))
        if not 0 < np.abs(slope).max() < np.inf:
            return None
        point -= slope / np.abs(slope).max()
    return None


def rescued(
    motion: Motion, draw: np.ndarray, rng: np.random.Generator, far: bool
) -> np.ndarray | None:
    """Another draw, if this one is deep in a neck or, with ``far``, far out."""
    if not isinstance(motion, FlatMotion) or motion.chart is None:
        return None
    point, effects = motion.charted(draw[None])[0], motion.chart.shape.order
    lifted = _lifted(motion, point, draw)
    if lifted is None and not (far and np.square(point[effects]).mean() > _FAR**2):
        return None
    point = point if lifted is None else lifted
    point[effects] = rng.standard_normal(len(effects))
    return point if np.isfinite(motion.evaluate(point[None])).all() else None
