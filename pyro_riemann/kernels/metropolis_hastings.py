"""Metropolis-Hastings, which needs no gradients."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from pyro.infer.autoguide.initialization import init_to_uniform
from torch.distributions import Distribution, Transform

from ..adaptation.warmup import FOR_A_WALK
from ..metrics import Constant
from ..sampler.settings import FullMass, SamplerSettings
from ..sampler.transition import METROPOLIS
from .base import Kernel
from .proposals import Proposal, callback


class MetropolisHastings(Kernel):
    """By default, a Gaussian random walk whose covariance and scale are learned in warm-up.

    :param proposal: ``{site: distribution}`` for the independence sampler, with densities in the
        constrained space. Or a function from the dict of unconstrained parameters to a candidate
        and ``log q(current | candidate) - log q(candidate | current)``. The global generators of
        torch, NumPy and Python draw from the chain's own stream while it runs.
    :param target_accept_prob: by default 0.234, or 0.44 in one dimension.
    """

    warmup = FOR_A_WALK

    def __init__(
        self,
        model: Callable[..., Any] | None = None,
        potential_fn: Callable[..., Any] | None = None,
        *,
        proposal: Mapping[str, Distribution] | Proposal | None = None,
        step_size: float = 1,
        adapt_step_size: bool = True,
        adapt_mass_matrix: bool = True,
        full_mass: FullMass = None,
        target_accept_prob: float | None = None,
        transforms: Mapping[str, Transform] | None = None,
        max_plate_nesting: int | None = None,
        init_strategy: Callable[..., Any] = init_to_uniform,
        compile: bool = True,
    ) -> None:
        if isinstance(proposal, Distribution) or not (
            proposal is None or isinstance(proposal, Mapping) or callable(proposal)
        ):
            raise TypeError(
                f"`proposal` must be None, a dict of distributions or a function, not {proposal!r}"
            )
        adaptation = (step_size, adapt_step_size, adapt_mass_matrix, full_mass, target_accept_prob)
        given = None if proposal is None else partial(callback, proposal)
        settings = SamplerSettings(METROPOLIS, Constant(), *adaptation, proposal=given)
        super().__init__(
            settings, model, potential_fn, transforms, max_plate_nesting, init_strategy, compile
        )
