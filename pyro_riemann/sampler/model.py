"""A target and a settings, with the compiled geometries that all their chains share."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property

import numpy as np
import torch
from pyro.distributions import FoldedDistribution

from ..compiler.function import Function
from ..compiler.node import ancestors
from ..compiler.primitives import Untraceable
from ..compiler.sparsity import TooDense
from ..metrics import CANDIDATES, Hierarchical, HierarchicalPriors
from ..metrics.custom import Custom
from ..metrics.geometry import MAX_DENSE_SIZE, Geometry, wrong_derivative
from ..metrics.hierarchical import read_structure
from ..target.audit import Audit
from ..target.checks import WrongDerivative
from ..target.isolation import LOCK
from ..target.start import settle
from ..target.target import Distrust, Target
from .settings import SamplerSettings


class Stopwatch:
    """The ``seconds`` spent on tracing, compiling and loading."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds

    @contextmanager
    def running(self) -> Iterator[None]:
        """Graphs are shared by the whole process, so such work is done one piece at a time."""
        with LOCK:
            before, start = self.seconds, time.perf_counter()
            yield
            self.seconds = before + time.perf_counter() - start


class CompiledModel:
    """One run's own. ``first`` names the metric that chains start with."""

    def __init__(
        self, target: Target, settings: SamplerSettings, stopwatch: Stopwatch, random_starts: bool
    ) -> None:
        self.target, self.settings, self.random_starts = target, settings, random_starts
        self._stopwatch = stopwatch
        self._geometries: dict[str, Geometry | None] = {}
        self.blocks = self._blocks()
        # A cheaper metric, where the model's structure leaves it open whether the chart pays.
        self.cheaper: str | None = None

    def inherit(self, other: "CompiledModel") -> None:
        """Take over what was compiled for the same graph. A user's metric may have changed."""
        if self.target.inherit(other.target) and not isinstance(self.settings.metric, Custom):
            self.take_metrics(other)

    def take_metrics(self, other: "CompiledModel") -> None:
        """Any metric is valid for any density over the same coordinates."""
        if "first" in vars(other):
            self._geometries, self.cheaper = dict(other._geometries), other.cheaper
            self.first = other.first

    def distrusting(self, distrust: Distrust) -> "CompiledModel":
        """The same run on the live model."""
        old = self.target
        with self._stopwatch.running():
            target = Target(old.density, old.compile, distrust)
            settle(target, target.sites.convert(old.start, old.sites))
        return CompiledModel(target, self.settings, self._stopwatch, self.random_starts)

    @cached_property
    def density(self) -> Function:
        """What the sampler evaluates: the potential, with its gradient unless none is needed."""
        with self.building():
            return (
                self.target.value
                if not self.settings.transition.uses_gradient
                else self.target.potential
            )

    @cached_property
    def audit(self) -> Audit:
        return Audit(self.target, self.density)

    def _blocks(self) -> list[np.ndarray] | None:
        """The sets of coordinates that `full_mass` makes dense, or None to let warm-up choose."""
        sites, given = self.target.sites, self.settings.full_mass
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
        on_cpu = torch.device("cpu") if torch.get_default_device().type != "cpu" else nullcontext()
        with self._stopwatch.running(), on_cpu:
            yield

    @cached_property
    def first(self) -> str:
        target, metric = self.target, self.settings.metric
        with self.building():
            _ = self.density
            if metric is None:
                return self._from_structure()
            try:
                self._geometries[metric.name] = metric.build(
                    target, self.settings.transition.derivative
                )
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
            geometry = Hierarchical().build(
                self.target, self.settings.transition.derivative, structure
            )
        except (Untraceable, TooDense):
            return "constant"
        self._geometries[geometry.name] = geometry
        if structure.split.multiplied:
            self.cheaper = HierarchicalPriors.name if structure.split.centred else "constant"
        return "constant" if geometry.shape is None else geometry.name

    @cached_property
    def implicit_candidates(self) -> list[str]:
        """The implicit metrics that are cheap enough to be worth a try, the smoothest first."""
        target = self.target
        if (
            not target.compiled
            or target.sites.size > self.settings.options.max_implicit_size
            or target.energy is None
        ):
            return []
        small = len(ancestors([target.energy])) <= self.settings.options.max_implicit_nodes
        return (
            ["fisher", "softabs"]
            if small and target.potential.work <= self.settings.options.max_implicit_work
            else []
        )

    @cached_property
    def _is_mixture(self) -> bool:
        """Whether the density sums over components. A folded one has only itself, mirrored."""
        target = self.target
        parts = [
            target.trace.read(energy)
            for energy, site in target.trace.evaluation.factors
            if site is None or not isinstance(site["fn"], FoldedDistribution)
        ]
        return any(node.op in ("shift", "max") for node in ancestors(parts))

    @property
    def needs_scouts(self) -> bool:
        settings = self.settings
        if not (
            self.random_starts and settings.adapt_step_size and settings.transition.uses_gradient
        ):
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
                    self._geometries[name] = metric.build(
                        self.target, self.settings.transition.derivative
                    )
                except (WrongDerivative, Untraceable, TooDense):
                    self._geometries[name] = None
        return self._geometries[name]
