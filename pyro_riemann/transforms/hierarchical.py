"""The chart x = P(a)⁻¹h(a) + L(a)⁻ᵀz, which standardises the effects x given the scales a.

Its P and h are compiled functions, whose parameters the metric's own ``fit`` supplies.
"""

import numpy as np

from ..engine import chart
from ..engine.envelope import Envelope
from ..engine.native import Call, load

# Counted nanoseconds for a multiplication, for an entry, and for one that waits on those before it.
_PRODUCT_WORK, _ENTRY_WORK, _WAITING_WORK = 0.55, 1.4, 11.0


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
        rows = np.arange(shape.leading, shape.size)
        waiting = len(rows) + (rows - np.maximum(shape.first[rows], shape.leading)).sum()
        entries = _ENTRY_WORK * shape.entries + _WAITING_WORK * (shape.size + waiting)
        return float(_PRODUCT_WORK * shape.factorisation_work + entries)

    def inverse(self, draws: np.ndarray) -> np.ndarray:
        points = np.array(draws)
        chart.invert(self._native, points, len(points))
        return points

    def inverse_pivots(self, point: np.ndarray) -> np.ndarray:
        """One over the diagonal of L, at these scales."""
        self.inverse(point[None])
        return self._native.factor[: self.shape.size].copy()
