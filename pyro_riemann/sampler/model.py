"""A target and its settings, with the compiled geometries that all their chains share."""

import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property

import numpy as np
import torch

from ..compiler.function import Function
from ..compiler.ir.foreign import Untraceable
from ..compiler.passes.sparsity import TooDense
from ..metrics import Constant
from ..metrics.custom import Custom
from ..metrics.geometry import MAX_DENSE_SIZE, Geometry, wrong_derivative
from ..target.audit import Audit
from ..target.isolation import LOCK
from ..target.start import settle
from ..target.target import Distrust, Target
from .ladder import Ladder
from .settings import SamplerSettings


@contextmanager
def _without_full_collections() -> Iterator[None]:
    """As a long graph grows, they would go through it and all of torch again and again."""
    thresholds = gc.get_threshold()
    gc.set_threshold(*thresholds[:2], 2**30)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


class Stopwatch:
    """The ``seconds`` spent on tracing, compiling and loading."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds

    @contextmanager
    def running(self) -> Iterator[None]:
        """Graphs are shared by the whole process, so such work is done one piece at a time."""
        with LOCK, _without_full_collections():
            before, start = self.seconds, time.perf_counter()
            yield
            self.seconds = before + time.perf_counter() - start


class CompiledModel:
    """One run's own. ``first`` names the metric that chains start with."""

    def __init__(self, target: Target, settings: SamplerSettings, stopwatch: Stopwatch) -> None:
        self.target, self.settings = target, settings
        self._stopwatch = stopwatch
        self.blocks = self._blocks()

    def inherit(self, other: CompiledModel) -> None:
        """Take over what was compiled for the same graph. A user's metric may have changed."""
        if self.target.inherit(other.target) and not isinstance(self.settings.metric, Custom):
            self.take_metrics(other)

    def take_metrics(self, other: CompiledModel) -> None:
        """Any metric is valid for any density over the same coordinates."""
        if "first" in vars(other):
            self.ladder, self.first = other.ladder, other.first

    def distrusting(self, distrust: Distrust) -> CompiledModel:
        """The same run on the live model."""
        old = self.target
        with self._stopwatch.running():
            target = Target(old.density, old.compile, distrust)
            settle(target, target.sites.convert(old.start, old.sites))
        return CompiledModel(target, self.settings, self._stopwatch)

    @cached_property
    def density(self) -> Function:
        """What the sampler evaluates: the potential, with its gradient unless none is needed."""
        with self.building():
            target = self.target
            return target.potential if self.settings.transition.uses_gradient else target.value

    @cached_property
    def audit(self) -> Audit:
        return Audit(self.target, self.density)

    def _blocks(self) -> list[np.ndarray] | None:
        """The sets of coordinates that `full_mass` makes dense, or None to let warm-up choose."""
        sites, given = self.target.sites, self.settings.full_mass
        if self.settings.arrowhead:  # a dense matrix holds one, and a low-rank one much of it
            given = True if sites.size <= self.settings.options.few_coordinates else None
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
    def ladder(self) -> Ladder:
        with self.building():
            return Ladder(self.target, self.settings, self.density.work)

    @cached_property
    def first(self) -> str:
        target, metric, ladder = self.target, self.settings.metric, self.ladder
        with self.building():
            if metric is None:
                return ladder.first
            try:
                geometry = metric.build(target, self.settings.transition.derivative)
            except Untraceable as error:
                raise wrong_derivative(metric.name, f"a derivative ({error})", target) from error
            except TooDense as error:
                raise ValueError(
                    f"metric={metric.name!r} is too dense for this model's {target.sites.size:,} "
                    "dimensions and its data. Use metric='auto'"
                ) from error
            ladder.geometries.update(
                {"constant": Constant().build(target, ""), metric.name: geometry}
            )
            return metric.name

    def geometry(self, name: str) -> Geometry | None:
        """None if it cannot be built, or its derivatives fail their checks."""
        with self.building():
            return self.ladder.geometry(name)
