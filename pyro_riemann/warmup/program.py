"""A target and a method, with the compiled geometries that all their chains share."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property

import numpy as np
import torch
from pyro.distributions import FoldedDistribution

from ..compiler.node import ancestors
from ..compiler.primitives import Untraceable
from ..compiler.sparsity import TooDense
from ..metrics import CANDIDATES, Hierarchical, HierarchicalPriors
from ..metrics.geometry import MAX_DENSE_SIZE, Geometry, wrong_derivative
from ..metrics.hierarchical import read_structure
from ..target.checks import WrongDerivative
from ..target.isolation import LOCK
from ..target.target import Target
from .method import Method

# An implicit metric is a candidate for "auto" up to this dimension, this many nodes and
# this much work for a gradient. Its draws cost some hundred times as much as a flat metric's.
_MAX_CURVED_SIZE = 16
_MAX_CURVED_NODES = 600
_MAX_CURVED_WORK = 1500


class Program:
    """``first`` names the metric that chains start with. ``seconds`` is the time spent building."""

    def __init__(self, target: Target, method: Method) -> None:
        self.target, self.method, self.seconds = target, method, 0.0
        self._geometries: dict[str, Geometry | None] = {}
        self.blocks = self._blocks()
        # A cheaper metric, where the model's structure leaves it open whether the chart pays.
        self.cheaper: str | None = None
        self.random_starts = False

    def _blocks(self) -> list[np.ndarray] | None:
        """The sets of coordinates that `full_mass` makes dense, or None to let warm-up choose."""
        sites, given = self.target.sites, self.method.full_mass
        if given is None:
            return None
        blocks = [list(sites.by_name)] * given if isinstance(given, bool) else given
        names = [name for block in blocks for name in block]
        wrong = sorted(
            {name for name in names if name not in sites.by_name or names.count(name) > 1}
        )
        if wrong:
            raise ValueError(
                f"`full_mass` must name continuous latent sites once each, not {wrong}"
            )
        if sites.mask(names).sum() > MAX_DENSE_SIZE:
            raise ValueError(
                f"`full_mass` has a limit of {MAX_DENSE_SIZE:,} dimensions, and covers "
                f"{sites.mask(names).sum():,}. Use full_mass=None, which fits a low-rank matrix"
            )
        return [np.flatnonzero(sites.mask(block)) for block in blocks if block]

    @contextmanager
    def building(self) -> Iterator[None]:
        """Tracing, compiling and loading happen one at a time, and on the CPU."""
        with (
            LOCK,
            torch.device("cpu") if torch.get_default_device().type != "cpu" else nullcontext(),
        ):
            start = time.perf_counter()
            yield
            self.seconds += time.perf_counter() - start

    @cached_property
    def first(self) -> str:
        target, metric = self.target, self.method.metric
        with self.building():
            _ = target.value if self.method.family == "metropolis" else target.potential
            if metric is None:
                return self._from_structure()
            try:
                self._geometries[metric.name] = metric.build(target, self.method.derivative)
            except Untraceable as error:
                raise wrong_derivative(metric.name, f"a derivative ({error})", target) from error
            except TooDense as error:
                raise ValueError(
                    f"metric={metric.name!r} is too dense for this model's {target.sites.size:,} "
                    "dimensions and its data. Use metric='auto'"
                ) from error
            return metric.name

    def _from_structure(self) -> str:
        if self.target.energy is None:
            return "constant"
        try:
            structure = read_structure(self.target)
            if not (structure.split.centred or structure.split.multiplied):
                return "constant"
            geometry = Hierarchical().build(self.target, self.method.derivative, structure)
        except (Untraceable, TooDense):
            return "constant"
        self._geometries[geometry.name] = geometry
        if structure.split.multiplied:
            self.cheaper = HierarchicalPriors.name if structure.split.centred else "constant"
        return "constant" if geometry.shape is None else geometry.name

    @cached_property
    def curved_candidates(self) -> list[str]:
        """The implicit metrics that are cheap enough to be worth a try, the smoothest first."""
        target = self.target
        if not target.compiled or target.sites.size > _MAX_CURVED_SIZE or target.energy is None:
            return []
        small = len(ancestors([target.energy])) <= _MAX_CURVED_NODES
        return ["fisher", "softabs"] if small and target.potential.work <= _MAX_CURVED_WORK else []

    @cached_property
    def _is_mixture(self) -> bool:
        """Whether the density sums over components. A folded one has only itself, mirrored."""
        target = self.target
        parts = [
            target.tracer.read(energy)
            for energy, site in target.traced.factors
            if site is None or not isinstance(site["fn"], FoldedDistribution)
        ]
        return any(node.op in ("shift", "max") for node in ancestors(parts))

    @property
    def needs_scouts(self) -> bool:
        method = self.method
        if not (self.random_starts and method.adapt_step_size and method.family != "metropolis"):
            return False
        flat = self.first in ("constant", "hierarchical")
        with self.building():
            return flat and self.target.compiled and self._is_mixture

    def geometry(self, name: str) -> Geometry | None:
        """None if the metric's derivatives fail their checks."""
        with self.building():
            if name not in self._geometries:
                try:
                    metric = CANDIDATES[name]
                    self._geometries[name] = metric.build(self.target, self.method.derivative)
                except (WrongDerivative, Untraceable, TooDense):
                    self._geometries[name] = None
        return self._geometries[name]
