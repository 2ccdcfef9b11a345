"""A density as the sampler sees it: traced, checked against the live model, and compiled."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import cached_property
from typing import Any

import numpy as np
import torch
from pyro.ops.integrator import _EXCEPTION_HANDLERS
from torch import Tensor
from torch.distributions import Transform
from torch.distributions.transforms import identity_transform

from ..compiler import derivatives
from ..compiler.function import Callback, Function, build
from ..compiler.least_squares import shorten_sums
from ..compiler.node import Node, variable
from ..compiler.primitives import Untraceable
from ..compiler.repeats import tabulate_repeats
from ..compiler.tracer import Tracer
from .checks import is_derivative
from .density import Evaluation, FunctionDensity, ModelDensity
from .isolation import Promotion, isolated
from .sites import Sites

# Python loops unroll. Past this many tensor operations, compiling would take minutes.
MAX_OPERATIONS = 100_000


def _is_numerical(error: Exception) -> bool:
    """Whether the point is at fault, rather than the model."""
    numerical = torch.linalg.LinAlgError, np.linalg.LinAlgError, OverflowError, FloatingPointError
    return isinstance(error, numerical) or any(h(error) for h in _EXCEPTION_HANDLERS.values())


class Target:
    """``energy`` is the potential's graph, or None. ``obstacle`` says why it cannot be trusted.

    A site whose support depends on other latents is in ``dependent``. No fixed transform describes
    it, so it is exchanged with Pyro in its constrained form, laid out as ``boundary`` says.
    """

    def __init__(self, density: ModelDensity | FunctionDensity, compile: bool) -> None:
        self.density, self.sites, self.compile = density, density.sites, compile
        self.position = variable("position", (self.sites.size,))
        self.energy: Node | None = None
        self.obstacle: str | None = None
        self.start = np.zeros(0)
        self.probes: list[np.ndarray] = []
        self._promote = True
        example = self.sites.join(density.example, "the initial values").detach()
        self.dependent: set[str] = set()
        self._trace(example.nan_to_num(0.0, 0.0, 0.0))
        if self.obstacle:
            self._probe_supports(example)
        if any(site.device.type != "cpu" for site in self.sites):
            self.obstacle = "it is not on the CPU"
        bijections = density.bijections
        self.boundary = Sites(
            {k: bijections[k](v) if k in self.dependent else v for k, v in density.example.items()}
        )

    def _trace(self, example: Tensor) -> None:
        self.tracer = tracer = Tracer(MAX_OPERATIONS)
        tracer.bind(example, self.position)
        try:
            with isolated(), torch.no_grad(), tracer, Promotion(tracer) as promotion:
                self.traced = self.density.evaluate(self.sites.split(example))
                energy = self.traced.energy
                self.dependent = {
                    k for k, v in self._images(self.traced).items() if tracer.follows(v)
                }
            self.energy, self._promote = tracer.read(energy), promotion.needed
            self.obstacle = next(iter(tracer.frozen), None)
        except Untraceable as reason:
            self.obstacle = str(reason)
        except (RuntimeError, IndexError, OverflowError) as error:
            # If the model itself is at fault, running it live will say so.
            self.obstacle = f"tracing it raised {error!r}"

    @staticmethod
    def _images(evaluation: Evaluation) -> dict[str, Tensor]:
        """Where each site's bijection sends one fixed point."""
        return {
            name: bijection(torch.full_like(evaluation.unconstrained[name], 0.5))
            for name, bijection in evaluation.bijections.items()
        }

    def _probe_supports(self, example: Tensor) -> None:
        """With no complete graph, a moving support shows only by moving the latents."""
        rng, first = np.random.default_rng(0), None
        for spread in (0.0, 0.1, 1.0, 1.0, 2.0, 2.0) if self.density.bijections else ():
            point = example + spread * torch.from_numpy(rng.standard_normal(self.sites.size))
            images = self.live(lambda q: self._images(self.evaluate(q)), point)
            first = first or images
            self.dependent.update(k for k in images or () if not images[k].equal(first[k]))

    @property
    def transforms(self) -> dict[str, Transform]:
        """From constrained to unconstrained, as Pyro expects."""
        return {
            name: identity_transform if name in self.dependent else bijection.inv
            for name, bijection in self.density.bijections.items()
        }

    @property
    def compiled(self) -> bool:
        return self.compile and self.obstacle is None

    def is_same(self, other: "Target") -> bool:
        """Whether code that was compiled for this target serves the other too."""
        same = self.energy is other.energy and list(self.sites) == list(other.sites)
        return same and self.energy is not None and self.tracer.frozen == other.tracer.frozen

    def adopt(self, other: "Target") -> None:
        """Take the model of a target that ``is_same``: its deterministic sites may still differ."""
        self.density = other.density
        self.tracer, self.traced = other.tracer, other.traced

    def evaluate(self, position: Tensor) -> Evaluation:
        return self.density.evaluate(self.sites.split(position))

    def live(self, function: Callable[..., Any], *args: Any) -> Any:
        """Run a function that runs the model. A numerical failure gives None."""
        try:
            with isolated(), Promotion() if self._promote else nullcontext():
                return function(*args)
        except Exception as error:
            if _is_numerical(error):
                return None
            raise

    def callback(
        self, arguments: Sequence[Node], size: int, function: Callable[..., Tensor]
    ) -> Function:
        """A function of tensors that runs the live model, as one that the engine can call."""

        def run(values: dict[Node, Tensor]) -> Tensor:
            tensors = [values[node] for node in arguments]
            result = self.live(function, *tensors) if tensors[0].isfinite().all() else None
            return torch.full((size,), torch.nan) if result is None else result.reshape(-1)

        return Callback(arguments, size, run)

    def build(self, arguments: Sequence[Node], outputs: Sequence[Node]) -> Function:
        return build(arguments, outputs, self.compile)

    def live_gradient(self, position: Tensor, again: bool = False) -> Tensor:
        """The potential and then its gradient. With ``again``, they can be differentiated."""
        with torch.enable_grad():
            energy = self.evaluate(position.requires_grad_()).energy.cpu()
            if not energy.requires_grad:
                return torch.cat([energy[None], torch.zeros_like(position)])
            (slope,) = torch.autograd.grad(
                energy, position, create_graph=again, materialize_grads=True
            )
        return torch.cat([energy[None], slope])

    def _differenced_gradient(self, position: Tensor) -> Tensor:
        def energy(point: Tensor) -> Tensor:
            return self.evaluate(point).energy.cpu()

        steps = torch.diag(1e-6 * (1.0 + position.abs()))
        slopes = [(energy(position + s) - energy(position - s)) / (2 * s.sum()) for s in steps]
        return torch.stack([energy(position), *slopes])

    @cached_property
    def fast_energy(self) -> Node:
        """The same function as ``energy``, with less work but less of the model's structure."""
        assert self.energy is not None
        return tabulate_repeats(shorten_sums(self.energy, self.position))

    @cached_property
    def live_value(self) -> Function:
        return self.callback([self.position], 1, lambda q: self.evaluate(q).energy)

    def _compile(self, outputs: Callable[[Node], list[Node]]) -> Function | None:
        """Compile, and trust the result only if its potential is that of the live model."""
        if self.energy is None or not self.compiled:
            return None
        try:
            function = self.build([self.position], outputs(self.fast_energy))
        except Untraceable as reason:
            self.obstacle = str(reason)
            return None
        ours, theirs = function.instance(), self.live_value.instance()
        if all(np.isclose(ours(q)[0], theirs(q)[0], rtol=1e-7, atol=1e-6) for q in self.probes):
            return function
        self.obstacle = "its trace does not give the density that running it gives"
        return None

    @cached_property
    def value(self) -> Function:
        return self._compile(lambda energy: [energy]) or self.live_value

    @cached_property
    def potential(self) -> Function:
        """The value and then the gradient, from the fastest route whose gradient is right."""
        position, size = self.position, 1 + self.sites.size
        function = self._compile(lambda energy: [energy, derivatives.gradient(energy, position)])
        self.gradient_is_exact = True
        if function is not None and self._has_gradient(function):
            return function
        self.obstacle = self.obstacle or ("its traced gradient is wrong" if function else None)
        function = self.callback([position], size, self.live_gradient)
        if self._has_gradient(function):
            return function
        # Leapfrog is exact under any force, but crawls under one that is far off.
        self.gradient_is_exact = False
        self.obstacle = f"{self.obstacle}; its gradient is taken by finite differences"
        return self.callback([position], size, self._differenced_gradient)

    def _has_gradient(self, function: Function) -> bool:
        call = function.instance()
        return is_derivative(lambda q: call(q)[0], lambda q, v: call(q)[1:] @ v, self.probes)

    def function_of(
        self, extract: Callable[[Evaluation], Mapping[str, Tensor]], size: int
    ) -> Function:
        """From a position to some tensors of the model's run there, joined in sorted order."""

        def joined(evaluation: Evaluation) -> Tensor:
            tensors = extract(evaluation)
            return torch.cat([tensors[name].reshape(-1).double() for name in sorted(tensors)])

        if not self.compiled:
            return self.callback([self.position], size, lambda q: joined(self.evaluate(q)))
        with isolated(), self.tracer, Promotion():
            tensor = joined(self.traced)
        return self.build([self.position], [self.tracer.read(tensor)])

    @cached_property
    def export(self) -> Function | None:
        """From a position to the values that Pyro gets, if they differ."""

        def values(evaluation: Evaluation) -> dict[str, Tensor]:
            maps, free = evaluation.bijections, evaluation.unconstrained
            return {k: maps[k](v) if k in self.dependent else v for k, v in free.items()}

        return self.function_of(values, self.boundary.size) if self.dependent else None
