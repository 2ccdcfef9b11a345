"""The kinds of transition that a kernel can name."""

import math
from typing import Literal, NamedTuple


class Transition(NamedTuple):
    """``acceptance`` is the optimal rate in one dimension and in more (Roberts and Rosenthal 2001).

    ``derivative`` is what a Riemannian metric must supply besides its values. Failures may cut the
    rejection rate that dual averaging aims at by the exponential of ``max_caution``.
    """

    uses_gradient: bool
    has_trajectories: bool
    derivative: Literal["vjp", "jvp", "none"]
    acceptance: tuple[float, float]
    max_caution: float


HAMILTONIAN = Transition(True, True, "vjp", (0.8, 0.8), math.log(20.0))
LANGEVIN = Transition(True, False, "jvp", (0.574, 0.574), math.log(2.0))
SIMPLIFIED_LANGEVIN = LANGEVIN._replace(derivative="none")
METROPOLIS = Transition(False, False, "none", (0.44, 0.234), 0.0)
