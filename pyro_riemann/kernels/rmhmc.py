"""Riemannian manifold Hamiltonian Monte Carlo."""

from collections.abc import Callable, Mapping
from typing import Any

from pyro.infer import MCMC
from pyro.infer.autoguide.initialization import init_to_uniform
from torch.distributions import Transform

from ..metrics import Metric, resolve
from ..sampler.settings import FullMass, SamplerSettings
from ..sampler.transition import HAMILTONIAN
from .base import Kernel


class RMHMC(Kernel):
    """Hamiltonian Monte Carlo under H = U(q) + ½ log det G(q) + ½ pᵀG(q)⁻¹p.

    The positional arguments are those of Pyro's ``NUTS``, with the same meanings, except that
    ``full_mass=None`` lets warm-up choose, and that ``use_multinomial_sampling`` and the three
    ``jit`` arguments have no effect.

    :param metric: "auto", "constant", "hierarchical", "softabs", "diagonal_softabs", "fisher",
        a :class:`SoftAbs` or :class:`Hierarchical`, or a function from the dict of unconstrained
        parameters to a positive-definite matrix or its diagonal.
    :param integrator: "midpoint" or "leapfrog", for the metrics that need implicit steps.
    :param num_steps: take this many steps, rather than a no-U-turn trajectory or a number
        that warm-up sets.
    :param trajectory_length: or take steps that add up to this length.
    :param max_solver_iterations: an implicit step that needs more is halved, up to four times,
        and is then a counted rejection.
    :param compile: with False, torch evaluates the model and its derivatives.
    :param warm_start: an earlier run, from whose draws and adaptation the chains set out.
    """

    def __init__(
        self,
        model: Callable[..., Any] | None = None,
        potential_fn: Callable[..., Any] | None = None,
        step_size: float | None = 1,
        adapt_step_size: bool = True,
        adapt_mass_matrix: bool = True,
        full_mass: FullMass = None,
        use_multinomial_sampling: bool = True,
        transforms: Mapping[str, Transform] | None = None,
        max_plate_nesting: int | None = None,
        jit_compile: bool = False,
        jit_options: Mapping[str, Any] | None = None,
        ignore_jit_warnings: bool = False,
        target_accept_prob: float = 0.8,
        max_tree_depth: int = 10,
        init_strategy: Callable[..., Any] = init_to_uniform,
        *,
        metric: str | Metric | Callable[..., Any] = "auto",
        integrator: str = "midpoint",
        num_steps: int | None = None,
        trajectory_length: float | None = None,
        max_solver_iterations: int = 30,
        min_stepsize: float = 1e-10,
        max_stepsize: float = 1e10,
        compile: bool = True,
        warm_start: MCMC | None = None,
    ) -> None:
        settings = SamplerSettings(
            HAMILTONIAN,
            resolve(metric),
            step_size=step_size,
            adapt_step_size=adapt_step_size,
            adapt_mass_matrix=adapt_mass_matrix,
            full_mass=full_mass,
            target_accept_prob=target_accept_prob,
            min_stepsize=min_stepsize,
            max_stepsize=max_stepsize,
            max_tree_depth=max_tree_depth,
            num_steps=num_steps,
            trajectory_length=trajectory_length,
            integrator=integrator,
            max_solver_iterations=max_solver_iterations,
        )
        super().__init__(
            settings, model, potential_fn, transforms, max_plate_nesting, init_strategy, compile
        )
        self._start_from(warm_start)
