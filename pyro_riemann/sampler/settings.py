"""All that a kernel's arguments say about how to sample."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..compiler.function import Function
from ..metrics.geometry import Metric
from ..options import Options
from ..target.target import Target
from .parameters import NoUTurn, Static
from .transition import Transition

FullMass = bool | Sequence[Sequence[str]] | None


def check_number(
    name: str, value: Any, low: float, high: float = math.inf, whole: bool = False
) -> Any:
    """``value`` as a Python number, which must lie strictly between the bounds."""
    value = value.item() if getattr(value, "ndim", None) == 0 else value
    kind = "an integer" if whole else "a number"
    if isinstance(value, bool) or not isinstance(value, Integral if whole else Real):
        raise TypeError(f"`{name}` must be {kind}, not {value!r}")
    if not low < float(value) < high:
        limit = f" and below {high:g}" if high < math.inf else ""
        raise ValueError(f"`{name}` must be {kind} above {low:g}{limit}, not {value!r}")
    return value


@dataclass
class SamplerSettings:
    transition: Transition
    metric: Metric | None
    step_size: Any = 1.0
    adapt_step_size: bool = True
    adapt_mass_matrix: bool = True
    full_mass: FullMass = None
    target_accept_prob: float | None = None
    min_stepsize: float = 1e-10
    max_stepsize: float = 1e10
    max_tree_depth: int = 10
    num_steps: int | None = None
    trajectory_length: float | None = None
    integrator: str = "midpoint"
    max_solver_iterations: int = 30
    proposal: Callable[[Target, np.random.Generator], Function] | None = None
    options: Options = Options()
    arrowhead: bool = False

    def __post_init__(self) -> None:
        self.step_size = 1.0 if self.step_size is None else self.step_size  # as NUTS takes it
        limits: dict[str, tuple[Any, ...]] = {
            "step_size": (0,),
            "min_stepsize": (0,),
            "max_stepsize": (self.min_stepsize,),
            "trajectory_length": (0,),
            "target_accept_prob": (0, 1),
            "max_tree_depth": (0, 31, True),
            "num_steps": (0, math.inf, True),
            "max_solver_iterations": (0, math.inf, True),
        }
        for name, bounds in limits.items():
            if getattr(self, name) is not None:
                setattr(self, name, check_number(name, getattr(self, name), *bounds))
        if self.num_steps and self.trajectory_length:
            raise ValueError("give `num_steps` or `trajectory_length`, not both")
        if self.integrator not in ("midpoint", "leapfrog"):
            raise ValueError(
                f"`integrator` must be 'midpoint' or 'leapfrog', not {self.integrator!r}"
            )
        blocks = self.full_mass
        listed = isinstance(blocks, list | tuple) and all(
            isinstance(x, list | tuple) for x in blocks
        )
        if not (listed or blocks is None or isinstance(blocks, bool)):
            raise TypeError(
                f"`full_mass` must be None, a bool or a list of tuples of sites, not {blocks!r}"
            )

    @property
    def tunes_step_size(self) -> bool:
        return self.adapt_step_size and self.proposal is None

    @property
    def trajectory(self) -> NoUTurn | Static:
        """The one with which warm-up starts. A transition that has none takes a single step."""
        num_steps = (self.num_steps or 0) if self.transition.has_trajectories else 1
        if not (num_steps or self.trajectory_length):
            return NoUTurn(self.max_tree_depth)
        jitter = self.options.jitter * (self.adapt_step_size and num_steps != 1)
        return Static(self.max_tree_depth, num_steps, self.trajectory_length or math.inf, jitter)

    def acceptance_target(self, size: int) -> float:
        return self.target_accept_prob or self.transition.acceptance[size > 1]
