"""Anderson acceleration of a fixed-point iteration x ← x + r(x) (Sampler and Ni 2011)."""

import math

import numpy as np

from .native import internal, shifted
from .structs import Reals, Struct
from .vectors import add_scaled, copy, dot

MEMORY = 12


class Anderson(Struct):
    """``residuals`` holds orthonormalised changes of r, and ``updates`` those of x + r to match."""

    stored: int
    residuals: Reals
    updates: Reals
    last_residual: Reals
    last_update: Reals

    @classmethod
    def allocate(cls, size: int) -> Anderson:
        return cls(
            residuals=np.zeros((MEMORY, size)),
            updates=np.zeros((MEMORY, size)),
            last_residual=np.zeros(size),
            last_update=np.zeros(size),
        )


@internal
def accelerate(history: Anderson, iteration: int, x: Reals, residual: Reals, size: int) -> None:
    """Move x to the combination of past iterates that would have had the least residual.

    Iteration 0 forgets all history, so a solve depends on nothing but its own equation.
    """
    add_scaled(1.0, residual, x, size)
    if iteration == 0 or history.stored == MEMORY:
        history.stored = 0
    if iteration > 0:
        new = shifted(history.residuals, history.stored * size)
        update = shifted(history.updates, history.stored * size)
        for i in range(size):
            new[i], update[i] = (
                residual[i] - history.last_residual[i],
                x[i] - history.last_update[i],
            )
        before = dot(new, new, size)
        for k in range(history.stored):
            overlap = dot(shifted(history.residuals, k * size), new, size)
            add_scaled(-overlap, shifted(history.residuals, k * size), new, size)
            add_scaled(-overlap, shifted(history.updates, k * size), update, size)
        after = dot(new, new, size)
        if after > 1e-6 * before:
            scale = 1.0 / math.sqrt(after)
            for i in range(size):
                new[i], update[i] = new[i] * scale, update[i] * scale
            history.stored += 1
        else:
            history.stored = 0
    copy(residual, history.last_residual, size)
    copy(x, history.last_update, size)
    for k in range(history.stored):
        overlap = dot(shifted(history.residuals, k * size), residual, size)
        add_scaled(-overlap, shifted(history.updates, k * size), x, size)
