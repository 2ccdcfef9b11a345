"""The chart x = P(a)⁻¹h(a) + L(a)⁻ᵀz, which standardises the effects x given the scales a.

Its P and h are compiled functions, whose parameters the metric's own ``fit`` supplies.
"""

import numpy as np

from ..engine import chart
from ..engine.envelope import Envelope
from ..engine.native import Call, load


class Chart:
    """``charted`` is the potential in the chart's coordinates. It maps its argument forward."""

    def __init__(
        self, size: int, shape: Envelope, potential: Call, conditional: Call, vjp: Call
    ) -> None:
        self.shape = shape
        self._native = chart.Chart(
            size=size,
            potential=potential,
            conditional=conditional,
            pullback=vjp,
            shape=shape,
            **{name: np.zeros(shape.entries + shape.size) for name in ("factor", "adjoint")},
            **{name: np.zeros(size) for name in ("effects", "slope", "correction")},
        )
        load(chart.invert)
        self.charted = Call(address=chart.potential.address, frame=self._native)

    @staticmethod
    def work(shape: Envelope) -> float:
        """Of the factorisation, the solves and their adjoints in one step."""
        return shape.factorisation_work / 2 + 4 * shape.entries

    def inverse(self, draws: np.ndarray) -> np.ndarray:
        points = np.array(draws)
        chart.invert(self._native, points, len(points))
        return points

    def inverse_pivots(self, point: np.ndarray) -> np.ndarray:
        """One over the diagonal of L, at these scales."""
        self.inverse(point[None])
        return self._native.factor[: self.shape.size].copy()
