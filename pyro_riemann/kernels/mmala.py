"""The manifold Metropolis-adjusted Langevin algorithm."""

from collections.abc import Callable, Mapping
from typing import Any

from pyro.infer import MCMC
from pyro.infer.autoguide.initialization import init_to_uniform
from torch.distributions import Transform

from ..metrics import Metric, resolve
from ..sampler.settings import FullMass, SamplerSettings
from ..sampler.transition import LANGEVIN, SIMPLIFIED_LANGEVIN
from .base import Kernel


class MMALA(Kernel):
    """Proposes N(q + ½h²(-A∇U + div A), h²A), with A = G(q)⁻¹, and corrects by Metropolis-Hastings.

    Under the constant and hierarchical metrics this is preconditioned MALA, in the chart's
    coordinates. The arguments mean what they do for :class:`RMHMC`.

    :param simplified: leave out the curvature term div A, and with it all third derivatives.
    """

    def __init__(
        self,
        model: Callable[..., Any] | None = None,
        potential_fn: Callable[..., Any] | None = None,
        step_size: float | None = 1,
        adapt_step_size: bool = True,
        adapt_mass_matrix: bool = True,
        full_mass: FullMass = None,
        *,
        metric: str | Metric | Callable[..., Any] = "auto",
        simplified: bool = False,
        transforms: Mapping[str, Transform] | None = None,
        max_plate_nesting: int | None = None,
        target_accept_prob: float = 0.574,
        init_strategy: Callable[..., Any] = init_to_uniform,
        compile: bool = True,
        warm_start: MCMC | None = None,
    ) -> None:
        adaptation = (step_size, adapt_step_size, adapt_mass_matrix, full_mass, target_accept_prob)
        settings = SamplerSettings(
            SIMPLIFIED_LANGEVIN if simplified else LANGEVIN, resolve(metric), *adaptation
        )
        super().__init__(
            settings, model, potential_fn, transforms, max_plate_nesting, init_strategy, compile
        )
        self._start_from(warm_start)
