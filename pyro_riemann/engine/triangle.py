"""What a chart asks of a sparse Cholesky factor, however it is stored."""

from typing import Any

import numpy as np

from .structs import Integers, Struct

# Deep in a funnel's neck, cancellation leaves only rounding error in a pivot. This share of the
# diagonal entry is added to it, which is a smooth floor.
PIVOT_FLOOR = 1e-12

# FACTORISE overwrites P with L, and writes log det L to x. That is not finite if P is not positive
# definite. The next three overwrite x with L⁻¹x, L⁻ᵀx and Lᵀx. PULL_BACK takes pairs of vectors,
# and writes to `adjoint` the derivative in P's entries of log det L - x₁ᵀL y₁ - x₂ᵀL y₂.
FACTORISE, SOLVE_LOWER, SOLVE_UPPER, MULTIPLY, PULL_BACK = range(5)


class Triangle(Struct):
    """The layout of a lower triangle, whose row i is coordinate ``order[i]``.

    Its ``entries`` begin with the diagonal, which a factor holds inverted. One vector follows them,
    and then ``spare`` room.
    """

    size: int
    entries: int
    spare: int
    order: Integers

    @property
    def routine(self) -> Any:
        """``operate(shape, what, factor, adjoint, x, y)``."""
        raise NotImplementedError

    @property
    def work(self) -> float:
        """The counted nanoseconds of the factorisation, four solves and their adjoint."""
        raise NotImplementedError

    def slots(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Where the entries with rows ≥ columns are stored."""
        raise NotImplementedError
